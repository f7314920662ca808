//! The writes for one node, in the order that makes a crash between any two harmless.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use kube::api::ListParams;

use super::{
    Controller, events,
    observe::{LiveRead, View},
    standing::{State, wanted_marks},
    status::{self, Facts, Urgency},
};
use crate::{
    api::{NodeMaintenanceStatus, marks::CLAIM_FINALIZER},
    cluster::{
        self, Event, error,
        model::{Claim, Node, Text},
        queue::Reconciled,
    },
    drain::node_marks,
    metrics::METRICS,
};

/// Counts and wording are written at most this often while pods move.
const PROGRESS_PACE: Duration = Duration::from_secs(1);
/// A live read that disagrees with the cache means that a watch event is on its way. This is only a backstop.
const PROOF_RETRY: Duration = Duration::from_secs(1);
const CRD_RETRY: Duration = Duration::from_secs(5);

impl Controller {
    pub(super) async fn reconcile(&self, name: Text) -> Reconciled {
        let mut view = self.observe(&name, None);
        // One claim that can't be written must not hold up the others, so errors wait until the end.
        let adopted = self.adopt(&view).await;
        self.look_again(&name, &mut view, &adopted);
        let committed = self.report(&name, &view, Urgency::BeforeNodeChanges).await;
        self.look_again(&name, &mut view, &committed);
        let marked = self.mark(&view).await;
        self.look_again(&name, &mut view, &marked);

        let proof = self.read_live(&name, &view).await;
        if let Ok(Some(live)) = &proof {
            view = self.observe(&name, Some(live));
        }
        let failure = marked.as_ref().err().or(proof.as_ref().err()).filter(|cause| !error::is_outdated(cause));
        let has_old_crd = self.notes.lock().get(&name).is_some_and(|notes| notes.has_old_crd);
        let problem = failure.map(error::explain).or(has_old_crd.then(|| error::UPDATE_CRDS.into()));
        view.claims.iter_mut().for_each(|facts| facts.failure = problem.clone());
        let is_done = |facts: &Facts| facts.standing.state == State::Returning(None);
        let any_done = view.claims.iter().any(is_done);
        // A claim that is about to go needs no last status.
        view.claims.retain(|facts| !is_done(facts) || view.unsettled || failure.is_some());
        let report_due = self.next_report(&name, &view);
        let urgency = if report_due <= view.now { Urgency::Paced } else { Urgency::Now };
        let (reported, conditioned) = tokio::join!(self.report(&name, &view, urgency), self.set_node_conditions(&view));
        adopted.and(committed).and(marked).and(proof).and(reported).and(conditioned)?;

        if any_done {
            self.let_go(&name).await?;
        } else if view.claims.is_empty() {
            self.notes.lock().remove(&name);
        }
        let crd_recheck = has_old_crd.then(|| view.now + CRD_RETRY);
        let rechecks = view.claims.iter().flat_map(|facts| {
            let withheld = facts.change(view.now).is_some_and(|(_, needed)| needed < urgency);
            let unproven = facts.wants_proof() && !facts.proven;
            [withheld.then_some(report_due), unproven.then(|| view.now + PROOF_RETRY), facts.next_deadline(view.now)]
        });
        Ok(rechecks.chain([view.recheck_at, crd_recheck]).flatten().min())
    }

    fn look_again(&self, name: &Text, view: &mut View, wrote: &kube::Result<bool>) {
        if !matches!(wrote, Ok(false)) {
            *view = self.observe(name, None);
        }
    }

    /// Puts the finalizer on each claim before anything is done for it.
    async fn adopt(&self, view: &View) -> kube::Result<bool> {
        let claims = view.claims.iter().map(|facts| &facts.standing.claim).filter(|claim| !is_adopted(claim));
        let writes = claims
            .map(|claim| self.cluster.set_finalizer::<Claim>(&claim.meta, &claim.finalizers, CLAIM_FINALIZER, true));
        any_written(join_all(writes).await)
    }

    /// Writes each status whose change is at least this urgent.
    async fn report(&self, name: &Text, view: &View, urgency: Urgency) -> kube::Result<bool> {
        let changes = view.claims.iter().filter(|facts| is_adopted(&facts.standing.claim)).filter_map(|facts| {
            let (status, needed) = facts.change(view.now)?;
            (needed >= urgency).then(|| self.write_status(name, facts, status))
        });
        any_written(join_all(changes).await)
    }

    async fn write_status(&self, name: &Text, facts: &Facts, status: NodeMaintenanceStatus) -> kube::Result<()> {
        let claim = &facts.standing.claim;
        let written = self.cluster.set_status::<Claim>(&claim.meta, &status).await?;
        // An older CRD prunes what has to be stored before a pod may leave.
        let is_pruned =
            (&written.status.outages, &written.status.replica_counts) != (&status.outages, &status.replica_counts);
        if let (None, Some(ready), Some(grant)) =
            (&claim.status.first_ready_at, &status.first_ready_at, &status.admission)
        {
            METRICS.drain_seconds.observe(ready.0.duration_since(grant.at.0).as_secs_f64());
        }
        let mut notes = self.notes.lock();
        let notes = notes.entry(name.clone()).or_default();
        notes.has_old_crd = is_pruned;
        notes.reported_at = Some(Timestamp::now());
        let is_news = |reason| notes.announced_blockers.insert((claim.meta.uid.clone(), reason));
        events::between(&claim.status, &status, is_news).into_iter().for_each(|event| self.announce(claim, event));
        Ok(())
    }

    fn next_report(&self, name: &Text, view: &View) -> Timestamp {
        let draining = view.claims.iter().any(|facts| facts.standing.draining_since().is_some());
        let last = self.notes.lock().get(name).and_then(|notes| notes.reported_at);
        last.map_or(view.now, |last| last + if draining { PROGRESS_PACE } else { view.idle_pace })
    }

    /// Cordons, taints and labels the node, or undoes that.
    async fn mark(&self, view: &View) -> kube::Result<bool> {
        let Some((node, patch)) = pending_marks(view) else { return Ok(false) };
        let lifts_cordon = node.unschedulable && patch["spec"].get("unschedulable").is_some();
        // Nobody may still be reading Ready when pods can come back.
        if lifts_cordon && view.claims.iter().any(|facts| status::says_ready(&facts.standing.claim.status)) {
            return Ok(false);
        }
        let written = self.cluster.patch::<Node>(&node.meta, patch).await?;
        if written.unschedulable && !node.unschedulable {
            self.notes.lock().entry(node.meta.name.clone()).or_default().cordoned =
                Some((Timestamp::now(), written.meta.version));
        } else if lifts_cordon {
            tracing::info!(node = %node.meta, "uncordoned");
            self.cluster.publish(node, Event::normal("Uncordoned", "No NodeMaintenance holds the node any more."));
        }
        Ok(true)
    }

    async fn read_live(&self, name: &Text, view: &View) -> kube::Result<Option<LiveRead>> {
        if !view.claims.iter().any(Facts::wants_proof) {
            return Ok(None);
        }
        // A claim that wants proof is bound to a Node, so the name is one that the API server has accepted.
        let (client, on_node) = (&self.cluster.client, ListParams::default().fields(&format!("spec.nodeName={name}")));
        let (node, pods) = tokio::try_join!(cluster::get(client, "", name), cluster::list(client, "", &on_node))?;
        Ok(Some(LiveRead { node, pods }))
    }

    async fn set_node_conditions(&self, view: &View) -> kube::Result<()> {
        let Some(node) = &view.node else { return Ok(()) };
        let changes = node_marks::condition_changes(status::progress(&view.claims, view.now).as_ref(), node, view.now);
        if !changes.is_empty() {
            self.cluster.merge_conditions::<Node>(&node.meta, changes).await?;
        }
        Ok(())
    }

    /// Removes the finalizer of each deleted claim once nothing of it is left.
    async fn let_go(&self, name: &Text) -> kube::Result<()> {
        let view = self.observe(name, None);
        let drained_for_another = view.claims.iter().any(|facts| facts.standing.draining_since().is_some());
        if pending_marks(&view).is_some() || (view.unsettled && !drained_for_another) {
            return Ok(());
        }
        let done =
            view.claims.iter().map(|facts| &facts.standing).filter(|standing| standing.state == State::Returning(None));
        let writes = done.map(|done| {
            let (counts, until) = (&done.claim.status.replica_counts, done.options.patience.after(view.now));
            self.ledger.lock().keep_replica_counts(counts, view.now, until);
            self.cluster.set_finalizer::<Claim>(&done.claim.meta, &done.claim.finalizers, CLAIM_FINALIZER, false)
        });
        any_written(join_all(writes).await).map(drop)
    }

    pub(super) fn announce(&self, claim: &Claim, event: Event) {
        tracing::info!(claim = %claim.meta, node = %claim.node, reason = %event.reason, "{}", event.message);
        self.cluster.publish(claim, event);
    }
}

fn is_adopted(claim: &Claim) -> bool {
    claim.finalizers.iter().any(|finalizer| finalizer == CLAIM_FINALIZER)
}

fn pending_marks(view: &View) -> Option<(&Node, serde_json::Value)> {
    let node = view.node.as_deref()?;
    let standings = view.claims.iter().map(|facts| &facts.standing);
    let mut marks = wanted_marks(standings.clone());
    // Until admission has spoken, the taint stays as it is.
    if !marks.cordoned && { standings }.any(|standing| standing.state == State::Undecided) {
        marks.upcoming = node_marks::is_upcoming(node);
    }
    Some((node, marks.patch(node, view.now)?))
}

fn any_written(results: Vec<kube::Result<()>>) -> kube::Result<bool> {
    results.into_iter().try_fold(false, |_, result| result.map(|()| true))
}
