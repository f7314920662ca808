//! Many nodes and many requesters: who may go, and when.

mod conflicts;
mod limits;
mod own_pod;
mod policies;
mod spreading;
mod windows;

use drydock_e2e::prelude::*;
use futures::future::join_all;

async fn claim_all(lab: &Lab, nodes: &[String]) -> Vec<Claim> {
    join_all(nodes.iter().map(|node| lab.claim(node, json!({})))).await
}

/// Does to each claim what a maintenance script would: waits for Ready, takes a moment, gives the node back.
async fn work_through(claims: &[Claim]) {
    join_all(claims.iter().map(async |claim| {
        claim.ready().await;
        claim.stays(millis(500), "it is Ready", |claim| claim.is("Ready")).await;
        claim.release().await;
    }))
    .await;
}

/// Checks that the claim is queued and stays so, and returns the reason that it gives.
async fn is_queued(lab: &Lab, claim: &Claim) -> String {
    claim.reaches("Queued").await;
    claim.stays(secs(1), "it is queued", |claim| claim.phase() == "Queued" && claim.is_not("Admitted")).await;
    let status = claim.get().await;
    assert!(!lab.node(status.node()).await.is_cordoned());
    status.message("Admitted").into()
}
