//! Takes in what earlier runs of a roll have done, or left half done.

use std::{cell::Cell, collections::BTreeMap};

use anyhow::bail;
use futures::future::select_all;
use jiff::Timestamp;

use super::{
    OWNER, Roll, record,
    turn::{HEARTBEAT, Rival, Step, Turn, heartbeat, is_left_to_return},
};
use crate::{
    cli::claims::{Tracked, claim_name},
    cluster::model::Node,
    text::{count, some_of},
};

impl Roll<'_> {
    /// Returns the nodes on which the command has yet to run.
    pub(super) async fn resume(&mut self, nodes: &[Node]) -> anyhow::Result<Vec<Node>> {
        let screen = &self.session.screen;
        let all: BTreeMap<_, _> =
            self.session.claims.all().into_iter().map(|claim| (claim.first.meta.name.clone(), claim)).collect();
        let claim_on = |node: &Node| all.get(&*claim_name(&node.meta.name, OWNER)).cloned();
        self.refuse_rival(nodes.iter().filter_map(claim_on).collect()).await?;
        let mut marks = self.record.read().await?;
        if !marks.is_empty() && (self.args.restart || record::is_abandoned(&marks, Timestamp::now())) {
            screen.say("Starting over: the nodes that an earlier run has done are done again.");
            self.record.clear().await?;
            marks.clear();
        }
        let (mut pending, mut skipped) = (Vec::new(), BTreeMap::new());
        for node in nodes {
            let (name, claim) = (&*node.meta.name, claim_on(node));
            let Some(mark) = marks.remove(name) else {
                if claim.is_some_and(|claim| heartbeat(&claim.first).is_some()) {
                    screen.warn(&format!(
                        "{name}: an earlier run was cut off while its command ran, so the command runs again. What \
                        that one started, such as the far end of an ssh, may still be running, and is not waited for."
                    ));
                }
                pending.push(node.clone());
                continue;
            };
            let boot_id = mark.awaited_since_boot;
            let claim = claim.filter(|claim| boot_id.is_some() && is_left_to_return(&claim.first));
            if claim.is_none() {
                if let Some(awaited) = boot_id.as_ref().and_then(|boot_id| self.args.still_awaited(boot_id, node)) {
                    screen.warn(&format!("{name}: it was given back, but has yet {awaited}, so it is done again."));
                    self.record.unmark(name).await?;
                    pending.push(node.clone());
                    continue;
                }
                skipped.insert(name, mark.at);
            }
            let step = Cell::new(if claim.is_some() { Step::Returning } else { Step::AlreadyDone });
            self.turns.push(Turn { node: name.into(), claim, step, boot_id });
        }
        if let Some(latest) = skipped.values().max() {
            let names = some_of(skipped.keys());
            screen.say(&format!("Skipping {names}: already done, the last at {latest}. --restart does them again."));
        }
        screen.say(&format!("Rolling {}.", count(pending.len(), "node")));
        Ok(pending)
    }

    /// A command that is marked as running belongs to a live run or to one that was killed. Only time tells which.
    async fn refuse_rival(&self, mut claims: Vec<Tracked>) -> anyhow::Result<()> {
        claims.retain(|claim| heartbeat(&claim.first).is_some());
        if claims.is_empty() {
            return Ok(());
        }
        self.session.screen.say("An earlier run left a command running. Checking whether that run is still alive.");
        let beats = claims.iter().map(|claim| {
            Box::pin(
                claim.until(|now| (now.and_then(heartbeat) != heartbeat(&claim.first)).then_some(&claim.first.node)),
            )
        });
        match tokio::time::timeout(HEARTBEAT * 4, select_all(beats)).await {
            Ok((node, ..)) => bail!("{node}: {Rival}"),
            Err(_) => Ok(()),
        }
    }
}
