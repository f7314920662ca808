//! Everything that talks to the API server.
//!
//! ```text
//! connection -> watch -> cache (a World of slim objects) -> subscribers -> queue -> reconcile
//!      ^                   ^                                                            |
//!      +------- calls -----+-- each write's answer goes into the cache <----------------+
//! ```

pub mod cache;
mod calls;
pub mod connection;
pub mod error;
mod events;
pub mod leader;
mod lookup;
pub mod model;
pub mod queue;
pub mod retry;
mod table;
pub mod watch;
mod world;

pub use calls::{Cluster, get, list};
pub use events::Event;
pub use lookup::{Answer, LookedUp, Lookup};
pub use table::Table;
pub use world::{Kind, Stored, World};
