//! A snapshot of the cluster: what every pure decision reads.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};

use super::{LookedUp, Lookup, Table, cache::Cache, model::*};

/// A kind that has a table in the [`World`].
pub trait Stored: Object {
    const KIND: Kind;
    fn table(world: &World) -> &Table<Self>;
    fn table_mut(world: &mut World) -> &mut Table<Self>;
}

macro_rules! world {
    ($($table:ident: $kind:ident,)*) => {
        #[derive(Clone, Debug, Default)]
        pub struct World {
            $(pub $table: Table<$kind>,)*
            pub looked_up: LookedUp,
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind {
            $($kind,)*
        }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind,)*];

            pub(super) fn watch<'a>(self, cache: &'a Cache, client: &'a kube::Client) -> BoxFuture<'a, anyhow::Error> {
                match self {
                    $(Kind::$kind => cache.follow::<$kind>(client).boxed(),)*
                }
            }
        }

        $(impl Stored for $kind {
            const KIND: Kind = Kind::$kind;

            fn table(world: &World) -> &Table<Self> {
                &world.$table
            }

            fn table_mut(world: &mut World) -> &mut Table<Self> {
                &mut world.$table
            }
        })*
    };
}

world! {
    claims: Claim,
    policies: Policy,
    machines: Machine,
    nodes: Node,
    namespaces: Namespace,
    pods: Pod,
    budgets: Budget,
    deployments: Deployment,
    replica_sets: ReplicaSet,
    stateful_sets: StatefulSet,
    daemon_sets: DaemonSet,
    jobs: Job,
    services: Service,
    network_policies: NetworkPolicy,
    volume_claims: VolumeClaim,
    volumes: Volume,
    attachments: Attachment,
    csi_nodes: CsiNode,
}

impl World {
    /// The Node that a claim is about. Once the claim is bound, a successor of the same name is not it.
    pub fn node_of(&self, claim: &Claim) -> Option<&Arc<Node>> {
        let bound = claim.status.node_uid.as_deref();
        self.nodes.named(&claim.node).filter(|node| bound.is_none_or(|uid| *uid == *node.meta.uid))
    }

    pub fn policies_of<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Arc<Policy>> {
        self.policies.iter().filter(|policy| policy.selects(node))
    }

    pub fn budgets_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Budget>> {
        self.budgets.in_namespace(&pod.meta.namespace).filter(|budget| budget.selects(pod))
    }

    pub fn volume_claims_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<VolumeClaim>> {
        pod.volumes.claims.iter().filter_map(|name| self.volume_claims.get(&pod.meta.namespace, name))
    }

    /// The names of the PersistentVolumes that a pod has, its ephemeral ones included.
    pub fn volumes_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Text> {
        let claims = pod.volumes.claims.iter().chain(&pod.volumes.ephemeral_claims);
        claims.filter_map(|name| self.volume_claims.get(&pod.meta.namespace, name)?.volume.as_ref())
    }

    /// The quota and the limit that one more pod like this would exceed, after `pending` have been created. It knows only
    /// quotas that have been looked up.
    pub fn exceeded_quota(&self, pod: &Pod, pending: &[&Pod]) -> Option<String> {
        let namespace = &pod.meta.namespace;
        let present = self.pods.in_namespace(namespace).map(|pod| &**pod).filter(|pod| !pod.is_finished());
        let all = present.chain(pending.iter().copied());
        let mut quotas = self.looked_up.get(&Lookup::Quotas(namespace.clone()))?.quotas.iter();
        quotas.find_map(|quota| {
            Some(format!("{EXCEEDED_QUOTA}: {} ({})", quota.meta.name, quota.exceeded_by(pod, all.clone())?))
        })
    }

    pub fn node_of_pod(&self, pod: &Pod) -> Option<&Arc<Node>> {
        self.nodes.named(pod.node.as_ref()?)
    }

    pub fn replica_set_of(&self, pod: &Pod) -> Option<&Arc<ReplicaSet>> {
        self.replica_sets.owner(&pod.meta.namespace, pod.maker()?)
    }

    pub fn stateful_set_of(&self, pod: &Pod) -> Option<&Arc<StatefulSet>> {
        self.stateful_sets.owner(&pod.meta.namespace, pod.maker()?)
    }

    pub fn deployment_of(&self, pod: &Pod) -> Option<&Arc<Deployment>> {
        // A released pod names its Deployment itself, and may outlive its ReplicaSet.
        let owner =
            if pod.handover.is_some() { pod.controller() } else { self.replica_set_of(pod)?.controller.as_ref() };
        self.deployments.owner(&pod.meta.namespace, owner?)
    }

    /// Whether a DaemonSet keeps the pod on its node. Those of other API groups are taken at their word.
    pub fn is_daemon(&self, pod: &Pod) -> bool {
        pod.maker().is_some_and(|owner| {
            &*owner.kind == "DaemonSet"
                && (&*owner.api_version != "apps/v1" || self.daemon_sets.owner(&pod.meta.namespace, owner).is_some())
        })
    }

    /// Whether no controller would re-create the pod.
    pub fn is_unmanaged(&self, pod: &Pod) -> bool {
        pod.maker().is_none() || (pod.is_made_by("DaemonSet") && !self.is_daemon(pod))
    }
}
