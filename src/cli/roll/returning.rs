//! The end of a node's turn: it is done once it has come back as asked.

use std::{cell::RefCell, time::Duration};

use anyhow::{anyhow, bail};
use tokio::time::{Instant, sleep};

use super::{Roll, turn::Step};
use crate::{
    cli::{
        claims::Tracked,
        outlook::Row,
        session::{expiry, persist},
    },
    cluster::{self, model::Node},
};

impl Roll<'_> {
    pub(super) async fn read_node(&self, name: &str) -> anyhow::Result<Option<Node>> {
        persist(async || cluster::get::<Node>(&self.session.client, "", name).await).await
    }

    /// `boot_id` is the node's from before the command.
    pub(super) async fn give_back(&self, claim: &Tracked, boot_id: &str) -> anyhow::Result<Step> {
        let (session, node) = (self.session, &*claim.first.node);
        let has_wait = self.args.return_when().is_some();
        // The operator waits for a reboot since the claim was first Ready, which an earlier try may have brought.
        let first_boot = claim.now().and_then(|now| now.status.boot_id.clone());
        let operator_waits = has_wait && (!self.args.wait_for_reboot || first_boot.as_deref() == Some(boot_id));
        let waiting = RefCell::new(String::new());
        let returning = async {
            let mut is_back = false;
            while !operator_waits && !is_back && claim.now().is_some() {
                match self.read_node(node).await?.and_then(|live| self.args.still_awaited(boot_id, &live)) {
                    None => is_back = true,
                    Some(awaited) => {
                        waiting.replace(format!("Waiting for node {node} {awaited}."));
                        session.screen.show(node, Row::new("Returning", &*waiting.borrow()));
                        sleep(Duration::from_secs(1)).await;
                    }
                }
            }
            session.delete(&[claim]).await?;
            session.follow_return(claim).await;
            // That the claim is gone proves nothing: `release --now` ends it too.
            if has_wait || !is_back {
                let Some(live) = self.read_node(node).await? else { return Ok(Step::Deleted) };
                if let Some(awaited) = self.args.still_awaited(boot_id, &live) {
                    bail!("it was given back, but has yet {awaited}");
                }
            }
            Ok(Step::Done)
        };
        tokio::select! {
            returned = returning => returned,
            limit = expiry(Some(self.args.return_timeout), Instant::now()) => {
                let deleted = claim.now().filter(|now| now.meta.deleted.is_some());
                let why = deleted.map_or_else(|| waiting.take(), |now| Row::of(&now).message);
                Err(anyhow!("did not come back within {limit}. {why}"))
            }
        }
    }
}
