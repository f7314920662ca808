//! What drydock knows about other projects' conventions. Data only: the rules that use it name no project.

/// Karpenter's pod annotation: "true", or a duration that runs from the pod's start.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Cluster Autoscaler's pod annotation: "true", "false" or "on-completion".
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const SAFE_TO_EVICT_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
/// Keeps the descheduler off a pod, where its policy makes that mandatory.
pub const PREFER_NO_EVICTION: &str = "descheduler.alpha.kubernetes.io/prefer-no-eviction";
/// Istio's pod annotation: JSON whose `volumes` are the ones that it injected.
pub const ISTIO_STATUS: &str = "sidecar.istio.io/status";

/// The reasons of Events on a pending pod that say a node is on its way: Cluster Autoscaler's, then Karpenter's.
pub const SCALING_UP: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
pub const NOT_SCALING_UP: &str = "NotTriggerScaleUp";

// In the lists of patterns below, a `*` at either end stands for anything.

/// Taints that go by themselves, so that the node is worth waiting for.
pub const PASSING_TAINTS: &[&str] = &[
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
    // Cilium, and the EBS and EFS drivers.
    "*/agent-not-ready",
    "readiness.k8s.io/*",
    "startup-taint.cluster-autoscaler.kubernetes.io/*",
    "ignore-taint.cluster-autoscaler.kubernetes.io/*",
    "status-taint.cluster-autoscaler.kubernetes.io/*",
];

/// Kinds of owner that take an eviction as the request to move their pod: KubeVirt's, then Strimzi's.
pub const MOVED_BY_EVICTION: &[&str] = &["VirtualMachineInstance", "StrimziPodSet"];

/// Kinds of owner whose operator opens their pod's PodDisruptionBudget without being named as its owner: Longhorn's.
pub const OPENS_ITS_BUDGET: &[&str] = &["InstanceManager"];

/// emptyDirs that admission webhooks and pod builders add to other people's pods.
pub const INJECTED_VOLUMES: &[&str] = &[
    "istio-data",
    "istio-envoy",
    "linkerd-*",
    "consul-connect-inject-data",
    "kuma-sidecar-*",
    "dapr-unix-domain-socket",
    "opentelemetry-auto-instrumentation*",
    "datadog-auto-instrumentation*",
    "tekton-internal-*",
    "tekton-creds-init-home-*",
    "spark-local-dir-*",
];

/// emptyDirs that a product fills again when it starts, by the last part of the name of the image that mounts them.
pub const PRODUCT_SCRATCH: &[(&str, &[&str])] = &[
    ("argocd", &["argocd-home", "gpg-keyring", "helm-working-dir", "plugins", "plugins-home", "styles", "extensions"]),
    // Argo CD copies its own binary there.
    ("dex", &["static-files"]),
    // Flux keeps copies of what it has fetched.
    ("source-controller", &["data"]),
    ("image-reflector-controller", &["data"]),
    // Kyverno keeps Sigstore's trust roots.
    ("kyverno", &["sigstore"]),
    ("reports-controller", &["sigstore"]),
    // These are rendered from Secrets.
    ("prometheus-config-reloader", &["config-out"]),
    ("prometheus", &["config-out"]),
    ("alertmanager", &["config-out"]),
];

pub fn matches(patterns: &[&str], text: &str) -> bool {
    patterns.iter().any(|pattern| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => text.ends_with(end),
        (_, Some(start)) => text.starts_with(start),
        _ => text == *pattern,
    })
}
