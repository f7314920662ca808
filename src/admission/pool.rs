//! The nodes under one policy, and whether one more of them may go.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Hold, HoldReason, window};
use crate::{
    api::{Grant, Stage},
    cluster::model::{Node, Policy},
    text::{quote, some_of},
};

const DEFAULT_PERCENT: usize = 25;

pub struct Pool<'a> {
    /// Unset for the built-in limit on workers that no policy selects.
    pub policy: Option<&'a Policy>,
    pub size: usize,
    pub limit: usize,
    /// Why it admits nothing at all.
    pub closed: Option<Hold>,
    pub window_changes_at: Option<Timestamp>,
    /// In maintenance, cordoned by anyone, or not Ready; each with which.
    pub unavailable: BTreeMap<&'a str, &'static str>,
    pub in_maintenance: BTreeSet<&'a str>,
    pub queued: BTreeSet<&'a str>,
    /// Healthy nodes admitted to Drain.
    draining: BTreeSet<&'a str>,
    domains: BTreeMap<&'a str, BTreeSet<&'a str>>,
    last_admission: Option<Timestamp>,
}

impl<'a> Pool<'a> {
    pub fn new(policy: Option<&'a Policy>, nodes: impl Iterator<Item = &'a Node>, now: Timestamp) -> Self {
        let mut pool = Self {
            policy,
            size: 0,
            limit: 0,
            closed: None,
            window_changes_at: None,
            unavailable: BTreeMap::new(),
            in_maintenance: BTreeSet::new(),
            queued: BTreeSet::new(),
            draining: BTreeSet::new(),
            domains: BTreeMap::new(),
            last_admission: None,
        };
        for node in nodes {
            pool.size += 1;
            if !node.in_service() {
                pool.unavailable.insert(&node.meta.name, if node.ready { "cordoned" } else { "not Ready" });
            }
        }
        if let Err(problem) = pool.read_policy(now) {
            let message = format!("{} admits nothing until it is fixed: {problem}.", pool.title());
            pool.closed = Some(Hold::new(HoldReason::InvalidPolicy, message));
        }
        pool
    }

    fn read_policy(&mut self, now: Timestamp) -> Result<(), String> {
        self.limit = limit(self.policy.and_then(|policy| policy.spec.max_unavailable.as_ref()), self.size)?;
        let Some(policy) = self.policy else { return Ok(()) };
        if let Some(problem) = &policy.invalid {
            return Err(problem.clone());
        }
        let schedule = window::schedule(&policy.spec.windows, now)?;
        self.window_changes_at = schedule.changes_at;
        if policy.spec.paused {
            self.closed = Some(Hold::new(
                HoldReason::Paused,
                format!("{} is paused. Set spec.paused: false to go on.", self.title()),
            ));
        } else if !schedule.open {
            let next = schedule.changes_at.map(|at| format!(" The next one opens at {at}.")).unwrap_or_default();
            self.closed =
                Some(Hold::new(HoldReason::OutsideWindow, format!("{} has no window open.{next}", self.title())));
        }
        Ok(())
    }

    pub fn title(&self) -> String {
        match self.policy {
            Some(policy) => format!("MaintenancePolicy {}", policy.meta),
            None => format!("The built-in limit ({DEFAULT_PERCENT}% of the workers that no MaintenancePolicy selects)"),
        }
    }

    fn topology_key(&self) -> Option<&'a str> {
        self.policy?.spec.topology_key.as_deref()
    }

    /// Nodes without the label are a domain of their own.
    fn domain(&self, node: &'a Node) -> Option<&'a str> {
        self.topology_key().map(|key| node.labels.get(key).unwrap_or_default())
    }

    pub fn take(&mut self, node: &'a Node, grant: &Grant) {
        let name = &*node.meta.name;
        self.in_maintenance.insert(name);
        self.unavailable.insert(name, "in maintenance");
        self.last_admission = self.last_admission.max(Some(grant.at.0));
        if node.ready || grant.node_was_ready {
            self.draining.extend((grant.stage == Stage::Drain).then_some(name));
            if let Some(domain) = self.domain(node) {
                self.domains.entry(domain).or_default().insert(name);
            }
        }
    }

    /// Why the limits do not let this Ready node go to `stage`.
    pub fn objection(&self, node: &'a Node, stage: Stage) -> Option<Hold> {
        let (name, limit, size) = (&*node.meta.name, self.limit, self.size);
        let full = |used_by: String| match limit {
            0 => format!("{} lets no node out. Raise its maxUnavailable.", self.title()),
            _ => format!("{} lets {limit} of {size} nodes out at a time, used by {used_by}.", self.title()),
        };
        let elsewhere = || self.domains.iter().find(|(domain, _)| Some(**domain) != self.domain(node));
        let (reason, message) = if !self.unavailable.contains_key(name) && self.unavailable.len() >= limit {
            (
                HoldReason::MaxUnavailable,
                full(some_of(self.unavailable.iter().map(|(node, why)| format!("{node} ({why})")))),
            )
        } else if stage == Stage::Drain && self.draining.len() >= limit {
            (HoldReason::MaxUnavailable, full(some_of(&self.draining)))
        } else {
            let ((domain, nodes), key) = elsewhere().zip(self.topology_key())?;
            let message = format!(
                "{} takes one {} at a time, and \"{domain}\" is in progress on {}.",
                self.title(),
                quote(key),
                some_of(nodes)
            );
            (HoldReason::OtherDomain, message)
        };
        Some(Hold { moved_at: self.last_admission, ..Hold::new(reason, message) })
    }
}

fn limit(max_unavailable: Option<&IntOrString>, size: usize) -> Result<usize, String> {
    let share = |percent: usize| size.saturating_mul(percent).div_ceil(100);
    let limit = match max_unavailable {
        None => Some(share(DEFAULT_PERCENT)),
        Some(IntOrString::Int(count)) => usize::try_from(*count).ok(),
        Some(IntOrString::String(text)) => text.strip_suffix('%').and_then(|percent| percent.parse().ok()).map(share),
    };
    limit.ok_or_else(|| "maxUnavailable is neither a number of nodes nor a percentage".into())
}
