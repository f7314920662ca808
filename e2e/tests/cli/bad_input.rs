use drydock_e2e::prelude::*;

use crate::exits;

#[tokio::test]
async fn bad_input_is_refused_before_anything_is_claimed() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let (node, audit) = (&*node, lab.audit());
    let cases: &[(&[&str], i32, &str)] = &[
        (&["drain"], 2, "required"),
        (&["drain", ""], 2, "node's name"),
        (&["drain", "pod/web"], 2, "node's name"),
        (&["drain", node, "wroker-3"], 1, "wroker-3 not found"),
        (&["drain", "-l", ""], 2, "empty selector"),
        (&["drain", "-l", "pool=nowhere"], 1, "no node matches"),
        (&["drain", "-l", "a b c"], 2, "--selector"),
        (&["drain", node, "-l", "a=b"], 2, "cannot be used with"),
        (&["drain", node, "--timeout", "10"], 2, "not a duration"),
        (&["drain", node, "--timeout", "-5m"], 2, "not a duration"),
        (&["drain", node, "--timeout=0", "--on-timeout=force"], 2, "needs a timeout"),
        (&["drain", node, "--pod-selector", "app in web"], 2, "key in (a,b)"),
        (&["drain", node, "--pod-selector="], 2, "empty selector"),
        (&["drain", node, "--requestor", "A.B"], 2, "lower-case"),
        (&["drain", node, "--skip-wait-for-delete-timeout=60"], 2, "may still be running"),
        (&["roll", "-l", " ", "--", "true"], 2, "empty selector"),
        (&["roll", "-l", "pool=nowhere", "--", "true"], 1, "no node matches"),
        (&["roll", node], 2, "COMMAND"),
        (&["roll", node, "--", "ssh {} reboot"], 2, "No shell is used"),
        (&["roll", node, "--", "no-such-program"], 2, "not a program"),
        (&["roll", node, "--return-timeout=soon", "--", "true"], 2, "not a duration"),
        (&["roll", node, "--wait-for-kubelet=latest", "--", "true"], 2, "v1.34.3"),
        (&["release", "wroker-3"], 1, "wroker-3 not found"),
        (&["release", "-l", ""], 2, "empty selector"),
        (&["status", "wroker-3"], 1, "wroker-3 not found"),
        (&["port", "70000"], 2, "65535"),
    ];
    for (args, code, words) in cases {
        assert_contains!(exits(*code, lab.drydock(args).await), *words);
    }
    assert!(!audit.by(user::CLI).iter().any(|request| request.is_write()));
}
