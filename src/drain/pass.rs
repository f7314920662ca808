//! One look at a node's pods: what has been worked out so far, and what has been decided.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    ops::Deref,
    rc::Rc,
};

use super::{Drain, Wait, budget::Covered, clock::Clock, rule::Subject, shortfall::Shortfall, workload::Workload};
use crate::cluster::model::{Budget, Pod, PodPhase, ReplicaSet, Text};

type Memo<T> = RefCell<HashMap<Text, Rc<T>>>;

pub(super) struct Pass<'a> {
    drain: &'a Drain<'a>,
    pub clock: Clock<'a>,
    /// By UID: pods that this pass evicts or deletes, and pods that it releases.
    pub taken: HashSet<Text>,
    pub released: HashSet<Text>,
    /// Pods that it tries to release once more.
    pub retried: HashSet<Text>,
    /// Workloads whose controllers now have a pod to make.
    pub touched: HashSet<Text>,
    /// Budgets that this pass sends an eviction under.
    pub lanes: HashSet<Text>,
    workloads: Memo<Workload<'a>>,
    budgets: Memo<Covered<'a>>,
    shortfalls: Memo<Shortfall<'a>>,
}

impl<'a> Deref for Pass<'a> {
    type Target = Drain<'a>;

    fn deref(&self) -> &Drain<'a> {
        self.drain
    }
}

fn memoized<T>(memo: &Memo<T>, uid: &Text, work_out: impl FnOnce() -> T) -> Rc<T> {
    let known = memo.borrow().get(uid).cloned();
    known.unwrap_or_else(|| {
        let found = Rc::new(work_out());
        memo.borrow_mut().insert(uid.clone(), found.clone());
        found
    })
}

impl<'a> Pass<'a> {
    pub fn new(drain: &'a Drain<'a>) -> Self {
        Self {
            drain,
            clock: Clock::new(drain.now, drain.ledger.timers(&drain.node.meta.name)),
            taken: HashSet::new(),
            released: HashSet::new(),
            retried: HashSet::new(),
            touched: HashSet::new(),
            lanes: HashSet::new(),
            workloads: Memo::default(),
            budgets: Memo::default(),
            shortfalls: Memo::default(),
        }
    }

    pub fn subject(&self, pod: &'a Pod) -> Subject<'_, 'a> {
        let may_move = pod.is_active() && !pod.mirror && !self.world.is_daemon(pod);
        let workload = if may_move && !self.world.is_unmanaged(pod) { self.workload(pod) } else { None };
        // Pending pods pass every budget.
        let has_budgets = may_move && pod.phase != PodPhase::Pending;
        let cover = |budget: &'a Budget| memoized(&self.budgets, &budget.meta.uid, || Covered::of(budget, pod, self));
        let budgets = if has_budgets { self.world.budgets_of(pod).map(|it| cover(it)).collect() } else { Vec::new() };
        let is_replica = workload.is_some() && pod.ready && !pod.lifecycle.is_task;
        Subject { pass: self, pod, workload, budgets, is_preserved: is_replica && self.is_careful_with(pod) }
    }

    pub fn workload(&self, pod: &'a Pod) -> Option<Rc<Workload<'a>>> {
        let maker = pod.maker()?;
        Some(memoized(&self.workloads, &maker.uid, || Workload::of(pod, maker, self.drain, &self.clock)))
    }

    pub fn shortfall(&self, workload: &Workload<'a>) -> Rc<Shortfall<'a>> {
        if self.touched.contains(workload.uid) {
            return Rc::new(Shortfall { wait: Some(Wait::Creation), ..Shortfall::default() });
        }
        memoized(&self.shortfalls, workload.uid, || self.find_shortfall(workload))
    }

    /// Whether some drain has asked the pod to leave, and expects it to.
    pub fn is_going(&self, pod: &Pod) -> bool {
        self.taken.contains(&pod.meta.uid) || self.ledger.is_going(pod)
    }

    /// Also true while a request that will probably be refused is under way. No floor counts such a pod.
    pub fn may_be_going(&self, pod: &Pod) -> bool {
        self.taken.contains(&pod.meta.uid) || self.ledger.may_be_going(pod)
    }

    pub fn is_released(&self, pod: &Pod) -> bool {
        pod.handover.is_some() || self.released.contains(&pod.meta.uid) || self.ledger.is_being_released(pod)
    }

    /// Also true while a release that was refused before is tried again. Such a pod uses up surge.
    pub fn may_be_released(&self, pod: &Pod) -> bool {
        self.is_released(pod) || self.retried.contains(&pod.meta.uid) || self.ledger.may_be_released(pod)
    }

    /// How many pods a ReplicaSet counts as its own, or is about to.
    pub fn pods_in(&self, set: &ReplicaSet) -> usize {
        let pods = self.world.pods.by(&set.meta.uid).iter().filter(|pod| pod.is_active());
        pods.filter(|pod| !self.is_released(pod) || self.ledger.may_be_restored(pod)).count()
    }
}
