//! Verdicts in words: what is wrong, with which object, and what to do.

use std::fmt;

use super::{ClosedBudget, Cost, NoHandover, Obstacle, Task, Verdict, Wait, rule::Subject};
use crate::{
    api::{Availability, Blocker, BlockerReason as Reason, Effect, Outage, Remedy},
    cluster::model::{Budget, EmptyDir},
    placement::Fit,
    text::{quote, some_of},
};

impl Subject<'_, '_> {
    pub(super) fn explain(&self, verdict: &Verdict) -> Option<Blocker> {
        match verdict {
            Verdict::Wait(wait) => Some(self.explain_wait(wait)),
            Verdict::Stuck(obstacle) => Some(self.explain_obstacle(obstacle).needs_action(true)),
            _ => None,
        }
    }

    fn explain_wait(&self, wait: &Wait) -> Blocker {
        let mut reason = Reason::WaitingForReplacement;
        let detail = match wait {
            Wait::Completion { why, until } => {
                let until = until.map(|until| format!(", or until {until:.0}")).unwrap_or_default();
                return self.left_to_finish_for(why, &format!("Waiting until it finishes{until}."));
            }
            Wait::Owner => {
                let title = self.title();
                let message = format!("{title} is scaling or rolling out. Waiting to see which pods it keeps.");
                return Blocker::new(reason, message).object(title);
            }
            Wait::Answer => return Blocker::new(reason, "waiting for an answer from the API server."),
            Wait::Recount => return self.of_budget("has changed. Waiting for the controller manager to count it."),
            Wait::Creation => "Waiting for a new pod to be created.".into(),
            Wait::Scheduling { pod } => format!("Waiting for the scheduler to place {pod}."),
            Wait::Start { pod } => format!("Waiting for {pod} to become Ready."),
            Wait::MinReadySeconds { pod, until } => {
                format!("Waiting for the minReadySeconds of {pod}, until {until:.0}.")
            }
            Wait::Stop { pod } => format!("Waiting for {pod} to stop, so that its successor can start."),
            Wait::Surge { pod } => format!("Waiting for {pod} to leave, so that another replacement may start."),
            Wait::Room { node } => format!("Waiting for pods that are stopping to make room on node {node}."),
            Wait::Return { node } => format!("Waiting for node {node} to come back from its maintenance."),
            Wait::Recovery { node, from, until } => format!("Waiting until {until:.0} for node {node}, which {from}."),
            Wait::Partner { pod } => format!("Its pod affinity asks for {pod}. Waiting for that to move first."),
            Wait::Operator { until } => format!("Waiting until {until:.0} for its operator to open it."),
            Wait::Autoscaler { pod, scheduler, answered, until } => {
                reason = Reason::ReplacementUnschedulable;
                let what = if *answered { "the node that an autoscaler is adding" } else { "an autoscaler to answer" };
                format!("The scheduler finds no node for {pod}: {scheduler} Waiting until {until:.0} for {what}.")
            }
        };
        let waits_for_node = if let Wait::Return { node } = wait { Some(node.to_string()) } else { None };
        Blocker { waits_for_node, ..self.short_of_pods(reason, &detail) }
    }

    fn explain_obstacle(&self, obstacle: &Obstacle) -> Blocker {
        let (reason, detail) = match obstacle {
            Obstacle::Unmanaged => {
                let gone = self.pod.maker().map(|owner| format!("its {} {} is gone, so ", owner.kind, owner.name));
                let message = format!("{}no controller would re-create it.", gone.unwrap_or_default());
                return Blocker::new(Reason::Unmanaged, message).remedy(Remedy::EvictUnmanaged);
            }
            Obstacle::LocalData(names) => {
                let volumes = self.pod.volumes.empty_dirs.iter().filter(|volume| names.contains(&volume.name));
                let message = format!("its emptyDir data ({}) would be lost.", some_of(volumes));
                return Blocker::new(Reason::LocalData, message).remedy(Remedy::DiscardEmptyDir);
            }
            Obstacle::KeepsReturning { foreseen } => {
                let what = match foreseen {
                    true => "its replacement can only run on this node",
                    false => "its controller keeps putting pods on this node",
                };
                let message = format!("{what}. Remove its template's nodeName or its toleration of the cordon.");
                return Blocker::new(Reason::KeepsReturning, message).remedy(Remedy::SkipRule);
            }
            Obstacle::NeverFinishes(why) => return self.left_to_finish_for(why, "It is no task, and never finishes."),
            Obstacle::CannotStart(why, cause) => {
                return self.left_to_finish_for(why, &format!("It cannot run ({cause}), so it will not finish."));
            }
            Obstacle::Budget(why) => return self.offer(self.explain_budget(why), Some(Remedy::DeleteRule)),
            Obstacle::Unschedulable { pod, scheduler } => (
                Reason::ReplacementUnschedulable,
                format!(
                    "The scheduler finds no node for {pod}: {scheduler} Add a node that it can use, or put one back into service."
                ),
            ),
            Obstacle::Failing { pod, why } => {
                (Reason::ReplacementFailing, format!("{pod} is not available ({why}). Fix it."))
            }
            Obstacle::NotCreated { why: Some(why) } => {
                (Reason::ReplacementFailing, format!("Its ReplicaSet cannot create a pod: {why}. Lift that limit."))
            }
            Obstacle::NotCreated { why: None } if self.workload.as_ref().is_some_and(|it| it.is_counted) => (
                Reason::ReplacementFailing,
                "Its controller has not created a missing pod, or it was scaled down, which drydock can't read.".into(),
            ),
            Obstacle::NotCreated { why: None } => {
                (Reason::ReplacementFailing, "Its controller has not created a missing pod. See its Events.".into())
            }
            Obstacle::HandoverRefused(words) => (
                Reason::HandoverRefused,
                format!("A replacement can't be started first: {words}. Let drydock change this pod's labels."),
            ),
            Obstacle::NoSurgeLeft => (
                Reason::ReplacementFailing,
                "Its maxSurge is used up, so no replacement can be started first. Let its rollout finish.".into(),
            ),
        };
        let remedy = if self.closed_budget().is_some() { Remedy::DeleteRule } else { Remedy::EvictRule };
        self.offer(self.short_of_pods(reason, &detail), Some(remedy))
    }

    fn explain_budget(&self, why: &ClosedBudget) -> Blocker {
        let detail = match why {
            ClosedBudget::Several(names) => {
                let message = format!(
                    "PodDisruptionBudgets {names} all select it, and Kubernetes evicts no pod that has more than one. Remove or narrow all but one."
                );
                return Blocker::new(Reason::MultipleBudgets, message).object(format!("PodDisruptionBudget {names}"));
            }
            ClosedBudget::SyncFailed(words) => {
                return self.of_budget(&format!("allows no disruption: SyncFailed, {words}. Fix the budget."));
            }
            ClosedBudget::Uncounted => {
                return self.of_budget(
                    "allows no disruption, as Kubernetes has not counted its pods. See `kubectl describe pdb`.",
                );
            }
            ClosedBudget::AtFullHealth(no_handover) => {
                let why = no_handover.as_ref().map(|why| format!(" A handover can't open it: {why}."));
                format!(
                    "It allows none even at full health: add a replica or relax the budget.{}",
                    why.unwrap_or_default()
                )
            }
            ClosedBudget::Unhealthy => {
                "This pod is not Ready. Fix the workload, or set unhealthyPodEvictionPolicy: AlwaysAllow on the budget."
                    .into()
            }
            ClosedBudget::NotOpened => {
                format!("It has not opened in {}. See whatever manages it.", self.pass.options.patience)
            }
        };
        self.of_budget(&format!("{} {detail}", self.budget_counts()))
    }

    /// The rule would let the pod go, and the budget's status does not agree yet.
    pub(super) fn explain_lag(&self, budget: &Budget, is_overdue: bool) -> Blocker {
        let detail = if is_overdue {
            "That is fewer than drydock counts. See `kubectl describe pdb`."
        } else if budget.counts.disrupted_pods.is_empty() {
            "Waiting for it to count the replacement."
        } else {
            "An eviction was cut off. Kubernetes frees the budget within 2 minutes."
        };
        let blocker = self.of_budget(&format!("{} {detail}", counts(budget, budget.counts.current_healthy)));
        self.offer(blocker.needs_action(is_overdue), is_overdue.then_some(Remedy::DeleteRule))
    }

    /// Adds a remedy, unless a policy forbids it.
    pub(super) fn offer(&self, blocker: Blocker, remedy: Option<Remedy>) -> Blocker {
        match remedy {
            Some(Remedy::DeleteRule) if self.pass.options.forbids_force => blocker,
            Some(remedy) => blocker.remedy(remedy),
            None => blocker,
        }
    }

    /// Says which floor holds the pod, before the detail.
    fn short_of_pods(&self, reason: Reason, detail: &str) -> Blocker {
        let (title, is_released) = (self.title(), self.pass.is_released(self.pod));
        let opening = match (&self.workload, self.closed_budget()) {
            (Some(workload), _) if is_released && self.serves_for_a_rollout(workload) => {
                "it keeps serving until its Deployment's rollout has enough Ready pods.".into()
            }
            _ if is_released => "it keeps serving until its replacement is Ready.".into(),
            (Some(workload), None) if workload.replicas > 1 => {
                let (floor, replicas) = (workload.floor(!self.budgets.is_empty()), workload.replicas);
                format!("{title} keeps {floor} of its {replicas} pods available.")
            }
            (Some(_), None) => format!("it is the only replica of {title}."),
            _ => return self.of_budget(&format!("{} {detail}", self.budget_counts())),
        };
        Blocker::new(reason, format!("{opening} {detail}")).object(title)
    }

    fn left_to_finish_for(&self, why: &Task, detail: &str) -> Blocker {
        let (opening, remedy) = match why {
            Task::Rule => ("a Wait rule asks not to evict it.".into(), Remedy::MoveRule),
            Task::Annotation(key) => (format!("its annotation {key} asks not to evict it."), Remedy::MoveRule),
            Task::WouldFailJob { job } => (format!("an eviction would fail Job {job} for good."), Remedy::EvictRule),
            Task::MayNotRunAgain => ("it is a task that its owner may not run again.".into(), Remedy::EvictRule),
        };
        // Under a Move rule, a task could still be left to finish.
        let remedy = if self.pod.lifecycle.is_task { Remedy::EvictRule } else { remedy };
        Blocker::new(Reason::WaitingForCompletion, format!("{opening} {detail}")).remedy(remedy)
    }

    fn of_budget(&self, predicate: &str) -> Blocker {
        let title = self.budgets.first().map(|covered| covered.budget.title()).unwrap_or_default();
        Blocker::new(Reason::DisruptionBudget, format!("{title} {predicate}")).object(title)
    }

    fn budget_counts(&self) -> String {
        let Some(covered) = self.budgets.first() else { return String::new() };
        counts(covered.budget, covered.available.iter().filter(|pod| !self.pass.is_going(pod)).count())
    }

    fn title(&self) -> String {
        self.workload.as_ref().map_or_else(|| self.pod.meta.to_string(), |workload| workload.title.clone())
    }

    pub(super) fn outage(&self, verdict: &Verdict) -> Option<Outage> {
        let (pass, pod) = (self.pass, self.pod);
        let is_removed = matches!(verdict, Verdict::Evict(_) | Verdict::Delete) && !pass.ledger.is_going(pod);
        let workload = self.workload.as_ref().filter(|_| is_removed && pod.ready && !pod.lifecycle.is_task)?;
        let left = self.left_elsewhere(workload);
        let keeps_one =
            self.is_preserved || self.budgets.iter().any(|covered| covered.budget.counts.desired_healthy > 0);
        let is_by_a_rule = !self.is_preserved && pass.options.availability == Availability::Preserve;
        let is_short = left < workload.floor(false);
        let why = match verdict {
            Verdict::Evict(Some(cost)) => cost.to_string(),
            Verdict::Evict(None) if is_by_a_rule && self.budgets.is_empty() && is_short => {
                "an Evict rule lets it go".into()
            }
            Verdict::Evict(None) if left == 0 && !keeps_one => "only its budgets are obeyed".into(),
            Verdict::Delete if left == 0 || is_short => "it is deleted past any budget".into(),
            _ => return None,
        };
        let (effect, state) = match left {
            0 => (Effect::Down, "down".into()),
            _ => (Effect::Degraded, format!("degraded to {left} of {} pods", workload.replicas)),
        };
        let message = format!("{state}: {why}.");
        Some(Outage { workload: workload.title.clone(), pod: pod.meta.to_string(), effect, message })
    }
}

fn counts(budget: &Budget, healthy: usize) -> String {
    let (expected, needed) = (budget.counts.expected_pods, budget.counts.desired_healthy);
    format!("allows no disruption ({healthy} of {expected} pods Ready, needs {needed}).")
}

fn no_other_node(why: &Option<Fit>) -> String {
    why.as_ref().map_or("there is no other node".into(), |why| format!("no other node fits it ({why})"))
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::LastFloor => f.write_str("its other pods have nowhere to run until this node is back"),
            Self::Tied(why) => write!(f, "{}, so it waits until this one is back", no_other_node(why)),
            Self::OnlyReplica(why) => write!(f, "it is the only replica, and {why}"),
            Self::Leader { lease } => write!(f, "its successor is not Ready while it holds Lease {lease}"),
        }
    }
}

impl fmt::Display for NoHandover {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotADeployment => f.write_str("only a Deployment's pod can be replaced first"),
            Self::Strategy => f.write_str("its Deployment's strategy allows no extra pod (Recreate, or maxSurge: 0)"),
            Self::SingleNodeVolume(volume) => write!(f, "only one node at a time can hold its volume {volume}"),
            Self::SelectsOnHash(object) => write!(f, "{object} selects on pod-template-hash"),
            Self::NoPlace(why) => {
                write!(f, "while it runs, {}", no_other_node(why).replace("fits it", "fits a second pod"))
            }
            Self::AlreadyReleased | Self::SurgeInUse => f.write_str("its maxSurge is used up"),
            Self::NoQuota => f.write_str("its namespace has no quota for one more pod"),
            Self::WouldNotOpenBudget => f.write_str("one more pod would not open its budget"),
            Self::Refused { words, .. } => f.write_str(words),
        }
    }
}

impl fmt::Display for EmptyDir {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.mount_paths[..] {
            [] => f.write_str(&self.name),
            paths => write!(f, "{} at {}", self.name, quote(&paths.join(" and "))),
        }
    }
}
