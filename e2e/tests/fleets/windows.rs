use drydock_e2e::prelude::*;
use jiff::{ToSpan, Zoned};

use crate::is_queued;

/// Far from UTC and without daylight saving, so a window read in the wrong zone is simply shut.
const ZONE: &str = "Asia/Tokyo";

fn now() -> Zoned {
    jiff::Timestamp::now().in_tz(ZONE).unwrap()
}

fn window(start: &Zoned, end: &Zoned) -> Value {
    let (day, time) = (start.strftime("%a").to_string(), |at: &Zoned| at.strftime("%H:%M").to_string());
    json!({"days": [day], "start": time(start), "end": time(end), "timeZone": ZONE})
}

#[tokio::test]
async fn claims_are_admitted_only_inside_a_window_and_keep_their_node_when_it_closes() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let later = window(&(&now() + 2.hours()), &(&now() + 3.hours()));
    let this_hour_tomorrow = window(&(&now() + 23.hours()), &(&now() + 25.hours()));
    lab.policy(json!({"windows": [later, this_hour_tomorrow]})).await;

    let claim = lab.claim(&node, json!({})).await;

    assert_contains!(is_queued(&lab, &claim).await, lab.name, "window");
    lab.policy(json!({"windows": [later, window(&(&now() - 1.hour()), &(&now() + 1.hour()))]})).await;
    claim.ready().await;
    lab.policy(json!({"windows": [later]})).await;
    claim.stays(secs(1), "it is Ready", |claim| claim.is("Ready") && claim.is("Admitted")).await;
}

#[tokio::test]
async fn a_queued_claim_goes_by_itself_when_its_window_opens() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    // Windows start on the minute: this is the first one that leaves time to queue.
    let opens = (&now() + 68.seconds()).with().second(0).subsec_nanosecond(0).build().unwrap();
    lab.policy(json!({"windows": [window(&opens, &(&opens + 1.hour()))]})).await;
    let claim = lab.claim(&node, json!({})).await;
    claim.reaches("Queued").await;

    claim.becomes("Admitted").await;

    assert!(now() >= opens);
}

#[tokio::test]
async fn an_unknown_time_zone_is_reported_and_admits_nothing() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let all_day = |zone| json!({"windows": [{"start": "00:00", "end": "12:00", "timeZone": zone}, {"start": "12:00", "end": "00:00", "timeZone": zone}]});

    let policy = lab.policy(all_day("Europe/Atlantis")).await;

    assert!(policy.is_not("Valid"));
    assert_contains!(policy.message("Valid"), "Europe/Atlantis");
    let claim = lab.claim(&node, json!({})).await;
    assert_contains!(is_queued(&lab, &claim).await, "Europe/Atlantis");
    assert!(lab.policy(all_day("Europe/Berlin")).await.is("Valid"));
    claim.ready().await;
}
