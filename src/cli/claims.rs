//! The command line's view of NodeMaintenances: one watch, followed claim by claim, and the writes it makes.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::bail;
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    runtime::watcher::Event,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    api::NodeMaintenance,
    cluster::{
        self, error,
        model::{Claim, Text},
        watch::{Pulse, Wire, follow},
    },
};

/// By UID. A claim that is gone keeps an empty slot, so that a late answer cannot bring it back.
#[derive(Default)]
struct Slots(Mutex<HashMap<Text, watch::Sender<Option<Arc<Claim>>>>>);

impl Slots {
    fn store(&self, claim: Claim) -> Tracked {
        let (mut slots, claim) = (self.0.lock(), Arc::new(claim));
        let slot = slots.entry(claim.meta.uid.clone()).or_insert_with(|| watch::Sender::new(Some(claim.clone())));
        slot.send_if_modified(|known| {
            let older = known.as_mut().filter(|known| known.meta.version < claim.meta.version);
            older.map(|older| *older = claim.clone()).is_some()
        });
        Tracked { updates: slot.subscribe(), first: claim }
    }

    fn remove(&self, uid: Text) {
        self.0.lock().entry(uid).or_default().send_replace(None);
    }

    fn apply(&self, event: Event<Wire<Claim>>, unlisted: &mut HashSet<Text>) {
        match event {
            Event::Init => *unlisted = self.0.lock().keys().cloned().collect(),
            Event::InitApply(wire) | Event::Apply(wire) => {
                if let Ok(claim) = wire.object {
                    unlisted.remove(&claim.meta.uid);
                    self.store(claim);
                }
            }
            Event::InitDone => unlisted.drain().for_each(|uid| self.remove(uid)),
            Event::Delete(wire) => self.remove(wire.object.map_or_else(|meta| meta.uid, |claim| claim.meta.uid)),
        }
    }
}

/// One claim, by UID: a successor of the same name is not it.
#[derive(Clone)]
pub struct Tracked {
    /// As it was when tracking began.
    pub first: Arc<Claim>,
    updates: watch::Receiver<Option<Arc<Claim>>>,
}

impl Tracked {
    /// Nothing once it is gone.
    pub fn now(&self) -> Option<Arc<Claim>> {
        self.updates.borrow().clone()
    }

    /// Shows `look` the present state and each later one, until it has an answer.
    pub async fn until<T>(&self, mut look: impl FnMut(Option<&Claim>) -> Option<T>) -> T {
        let mut updates = self.updates.clone();
        loop {
            let claim = updates.borrow_and_update().clone();
            if let Some(answer) = look(claim.as_deref()) {
                return answer;
            }
            if updates.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    pub async fn gone(&self) {
        self.until(|claim| claim.is_none().then_some(())).await;
    }
}

pub struct Claims {
    client: Client,
    slots: Arc<Slots>,
    pulse: Arc<Pulse>,
    _watching: DropGuard,
}

impl Claims {
    /// Returns once every claim has been listed and the watch is open. Nothing means that the CRD is missing.
    pub async fn watch(client: &Client) -> anyhow::Result<Option<Self>> {
        // The watch would retry a refusal for some seconds.
        match cluster::list::<Claim>(client, "", &ListParams::default().limit(1)).await {
            Err(cause) if error::is_not_found(&cause) => return Ok(None),
            listed => listed.map_err(error::explained)?,
        };
        let (slots, pulse, stop) = (Arc::<Slots>::default(), Arc::<Pulse>::default(), CancellationToken::new());
        let watching =
            tokio::spawn(
                stop.clone().run_until_cancelled_owned({
                    let (client, slots, pulse, mut unlisted) =
                        (client.clone(), slots.clone(), pulse.clone(), HashSet::new());
                    async move {
                        follow(&client, Default::default(), &pulse, |event| slots.apply(event, &mut unlisted)).await
                    }
                }),
            );
        let claims = Self { client: client.clone(), slots, pulse, _watching: stop.drop_guard() };
        while !claims.is_fresh() {
            if watching.is_finished() {
                bail!(watching.await?.unwrap_or_else(|| anyhow::anyhow!("cannot watch nodemaintenances")));
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(Some(claims))
    }

    pub fn is_fresh(&self) -> bool {
        self.pulse.is_fresh()
    }

    /// In order of name.
    pub fn all(&self) -> Vec<Tracked> {
        let slots = self.slots.0.lock();
        let present = slots.values().filter_map(|slot| Some((slot.borrow().clone()?, slot.subscribe())));
        let mut all: Vec<_> = present.map(|(first, updates)| Tracked { first, updates }).collect();
        all.sort_by(|a, b| a.first.meta.name.cmp(&b.first.meta.name));
        all
    }

    /// A live read.
    pub async fn get(&self, name: &str) -> kube::Result<Option<Tracked>> {
        Ok(cluster::get(&self.client, "", name).await?.map(|claim| self.slots.store(claim)))
    }

    pub async fn create(&self, claim: &NodeMaintenance) -> kube::Result<Tracked> {
        let params = PostParams { field_manager: Some("drydock-cli".into()), ..Default::default() };
        let body = serde_json::to_vec(claim).map_err(kube::Error::SerdeError)?;
        self.send(Self::request().create(&params, body)).await
    }

    /// A merge patch of this very claim.
    pub async fn patch(&self, claim: &Claim, mut patch: Value) -> kube::Result<Tracked> {
        patch["metadata"]["uid"] = json!(claim.meta.uid);
        let params = PatchParams { field_manager: Some("drydock-cli".into()), ..Default::default() };
        self.send(Self::request().patch(&claim.meta.name, &params, &Patch::Merge(patch))).await
    }

    /// Deletes this very claim, unless it has gone already.
    pub async fn delete(&self, claim: &Claim) -> kube::Result<()> {
        let same = Preconditions { uid: Some(claim.meta.uid.to_string()), resource_version: None };
        let api = Api::<NodeMaintenance>::all(self.client.clone());
        match api.delete(&claim.meta.name, &DeleteParams::default().preconditions(same)).await {
            Err(cause) if !error::is_outdated(&cause) => Err(cause),
            _ => Ok(()),
        }
    }

    fn request() -> kube::core::Request {
        kube::core::Request::new(<NodeMaintenance as kube::Resource>::url_path(&(), None))
    }

    async fn send(&self, request: Result<http::Request<Vec<u8>>, kube::core::request::Error>) -> kube::Result<Tracked> {
        Ok(self.slots.store(self.client.request(request.map_err(kube::Error::BuildRequest)?).await?))
    }
}

/// The name of `owner`'s claim on a node. An owner has no dot, so no two pairs share a name.
pub fn claim_name(node: &str, owner: &str) -> String {
    const LONGEST: usize = 253;
    if node.len() + 1 + owner.len() <= LONGEST {
        return format!("{node}.{owner}");
    }
    let digest = digest([node]);
    let start = &node[..node.floor_char_boundary(LONGEST - digest.len() - 1 - owner.len())];
    format!("{start}{digest}.{owner}")
}

/// FNV-1a. Unlike the standard hasher it is the same in every release, which names kept in the API need.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let bytes = parts.into_iter().flat_map(|part| part.bytes().chain([0]));
    let hash =
        bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    format!("{hash:016x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(uid: &str, version: u64) -> Claim {
        let mut claim = Claim::default();
        (claim.meta.uid, claim.meta.version) = (uid.into(), version);
        claim
    }

    #[test]
    fn a_late_answer_neither_rewinds_nor_revives_a_claim() {
        let slots = Slots::default();
        slots.store(claim("a", 5));
        assert_eq!(slots.store(claim("a", 4)).now().unwrap().meta.version, 5);
        slots.remove("b".into());
        assert!(slots.store(claim("b", 9)).now().is_none());
    }

    #[test]
    fn a_claim_that_a_relist_leaves_out_is_gone() {
        let (slots, mut unlisted) = (Slots::default(), HashSet::new());
        let old = slots.store(claim("old", 1));
        slots.apply(Event::Init, &mut unlisted);
        let made_meanwhile = slots.store(claim("new", 2));
        slots.apply(Event::InitDone, &mut unlisted);
        assert!(old.now().is_none() && made_meanwhile.now().is_some());
    }

    #[test]
    fn the_longest_node_names_get_distinct_valid_claim_names() {
        let [a, b] = ["a", "b"].map(|last| claim_name(&format!("{}{last}", "n".repeat(252)), "drain"));
        assert!(a != b && a.len() == 253 && a.ends_with(".drain"));
        assert_eq!(claim_name("worker-3", "drain"), "worker-3.drain");
    }
}
