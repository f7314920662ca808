//! Slim forms of the objects that drydock reads: only the fields that a decision needs.

mod custom;
mod event;
mod job;
mod machine;
mod meta;
mod node;
mod placement;
mod pod;
mod pod_spec;
mod pod_volumes;
mod resources;
mod seldom;
mod selecting;
mod shared;
mod start;
mod storage;
mod workload;

pub use custom::*;
pub use event::*;
pub use job::*;
pub use machine::*;
pub use meta::*;
pub use node::*;
pub use placement::*;
pub use pod::*;
pub use pod_volumes::*;
pub use resources::*;
pub use seldom::*;
pub use selecting::*;
pub use start::*;
pub use storage::*;
pub use workload::*;

pub trait Object: serde::de::DeserializeOwned + Clone + std::fmt::Debug + Send + Sync + 'static {
    /// The full type, which knows the URL.
    type Api: kube::Resource<DynamicType = ()>;

    fn meta(&self) -> &Meta;

    /// The node that the object is on or about.
    fn node(&self) -> Option<&Text> {
        None
    }

    /// Different keys, for [`Table::by`](super::Table::by).
    fn index_keys(&self) -> impl Iterator<Item = &Text> {
        self.node().into_iter()
    }
}

/// Implements [`Object`] for a struct with a `meta` field and no index.
macro_rules! object {
    ($slim:ty, $api:ty) => {
        impl $crate::cluster::model::Object for $slim {
            type Api = $api;

            fn meta(&self) -> &$crate::cluster::model::Meta {
                &self.meta
            }
        }
    };
}
pub(crate) use object;
