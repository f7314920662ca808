//! Pods that are left to finish. Tasks are not replicas, and have no floor: what matters is whether the work is redone.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Obstacle, Task, Verdict, Wait, pass::Pass};
use crate::{
    api::RuleAction,
    cluster::model::{Job, OnEviction, Pod, PodPhase, Trouble},
    neighbours::MOVED_BY_EVICTION,
};

const JOB_FINALIZER: &str = "batch.kubernetes.io/job-tracking";

impl<'a> Pass<'a> {
    /// The verdict on a pod that a rule or an annotation asks to wait for. `action` is its rule's, if it has one.
    pub fn asked_to_wait(&self, pod: &Pod, action: Option<RuleAction>) -> Option<Verdict> {
        match (action, pod.lifecycle.do_not_disrupt) {
            (Some(RuleAction::Wait), _) => Some(self.await_completion(pod, Task::Rule, None)),
            (None, Some(asked)) if asked.until.is_none_or(|until| !self.clock.passed(until)) => {
                Some(self.await_completion(pod, Task::Annotation(asked.annotation), asked.until))
            }
            _ => None,
        }
    }

    /// The verdict on a task that is better not evicted now.
    pub fn spare_task(&self, pod: &Pod, has_budget: bool) -> Option<Verdict> {
        let owner = pod.maker().filter(|_| pod.lifecycle.is_task)?;
        if let Some(job) = self.job_of(pod) {
            let why = Task::WouldFailJob { job: job.meta.to_string() };
            return self.would_fail(job, pod).then(|| self.await_completion(pod, why, None));
        }
        let expects_it = has_budget || pod.lifecycle.safe_to_evict || MOVED_BY_EVICTION.contains(&&*owner.kind);
        if expects_it || self.cannot_start(pod).is_some() {
            return None;
        }
        let until = self.clock.within(self.started, self.options.patience.0)?;
        Some(self.await_completion(pod, Task::MayNotRunAgain, Some(until)))
    }

    fn await_completion(&self, pod: &Pod, why: Task, until: Option<Timestamp>) -> Verdict {
        match self.cannot_start(pod) {
            Some(cause) => Verdict::Stuck(Obstacle::CannotStart(why, cause)),
            None if !pod.lifecycle.is_task && until.is_none() => Verdict::Stuck(Obstacle::NeverFinishes(why)),
            None => Verdict::Wait(Wait::Completion { why, until }),
        }
    }

    fn cannot_start(&self, pod: &Pod) -> Option<String> {
        match pod.trouble.as_deref() {
            Some(Trouble::Waiting(why) | Trouble::Stopped(why) | Trouble::Unschedulable(why)) => Some(why.clone()),
            None if self.node.unreachable => Some("its node is unreachable".into()),
            // An init container may run for hours.
            None if pod.phase == PodPhase::Pending && pod.started.is_none() && !self.is_starting(pod) => {
                Some("it is still Pending".into())
            }
            None => None,
        }
    }

    pub fn job_of(&self, pod: &Pod) -> Option<&'a Arc<Job>> {
        self.world.jobs.owner(&pod.meta.namespace, pod.maker()?)
    }

    fn would_fail(&self, job: &Job, pod: &Pod) -> bool {
        match job.on_eviction {
            _ if job.meta.deleted.is_some() => false,
            OnEviction::Ignore => false,
            OnEviction::Fail => true,
            OnEviction::Count => {
                job.backoff_limit_per_index.is_some_and(|limit| pod.lifecycle.index_failures >= limit)
                    || self.failures_beside(job, pod) >= job.backoff_limit
            }
        }
    }

    /// The Job's failures so far, with every other pod that is about to be one.
    pub fn failures_beside(&self, job: &Job, pod: &Pod) -> usize {
        let is_about_to_count = |other: &&Arc<Pod>| {
            let is_tracked = other.finalizers.iter().any(|finalizer| finalizer == JOB_FINALIZER);
            let has_failed = is_tracked && !other.is_active() && other.phase != PodPhase::Succeeded;
            let is_evicted = other.is_active() && other.meta.uid != pod.meta.uid && self.may_be_going(other);
            (has_failed || is_evicted) && !job.uncounted.contains(&other.meta.uid)
        };
        let pods = self.world.pods.by(&job.meta.uid).iter();
        let seen = job.failed + job.uncounted.len() + pods.clone().filter(is_about_to_count).count();
        // An evicted pod can leave the cache before its Job there shows the failure.
        let unanswered = pods.filter(|other| other.meta.uid != pod.meta.uid && !self.ledger.is_removed(other));
        seen.max(self.ledger.job_failures(&job.meta.uid) + unanswered.filter(|other| self.may_be_going(other)).count())
    }
}
