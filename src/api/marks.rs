//! Every label, annotation, taint and finalizer that drydock writes or obeys.

/// On a NodeMaintenance, until its node has been given back.
pub const CLAIM_FINALIZER: &str = "drydock.dev/maintenance";
/// Node annotation: the cordon is drydock's to lift.
pub const CORDONED: &str = "drydock.dev/cordoned";
/// Node annotation: when drydock set [`EXCLUDE_FROM_BALANCERS`], which is then its to remove.
pub const EXCLUDED_AT: &str = "drydock.dev/excluded-from-balancers-at";
pub const EXCLUDE_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// `PreferNoSchedule` taint on a node that is next.
pub const UPCOMING_TAINT: &str = "drydock.dev/maintenance";
/// The reason on the Node conditions that drydock owns.
pub const NODE_CONDITION_REASON: &str = "DrydockNodeMaintenance";

/// Node annotation: when an unfinished `drydock roll` did this node, and which roll.
pub const ROLLED: &str = "drydock.dev/rolled";
/// Claim label: `drydock roll` is running its command for the node, or has.
pub const ROLL_COMMAND: &str = "drydock.dev/roll-command";

/// Pod annotation: what a handover changed, so that it can be put back.
pub const HANDOVER: &str = "drydock.dev/handover";
pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// Pod annotation: why the start guard stopped it.
pub const START_FAILURE: &str = "drydock.dev/start-failure";
/// Pod annotation: when it did.
pub const START_FAILURE_AT: &str = "drydock.dev/start-failure-at";
/// Label or annotation on a pod or namespace: "off" opts out of the start guard.
pub const START_GUARD: &str = "drydock.dev/start-guard";
/// The type of the Node condition that the start guard owns.
pub const START_FAILURES: &str = "StartFailures";
/// Claim label: the UID of the Node that the start guard has quarantined with it.
pub const QUARANTINE: &str = "drydock.dev/quarantine";

/// On a Machine, and on its Node from shutdown to proof. Such a Node is never uncordoned.
pub const MACHINE_FINALIZER: &str = "drydock.dev/machine";
/// Claim label: the UID of the Machine that retires the node.
pub const MACHINE: &str = "drydock.dev/machine";

/// The label, with its value, on the operator's own pods.
pub const OPERATOR_LABEL: (&str, &str) = ("app.kubernetes.io/name", "drydock");
