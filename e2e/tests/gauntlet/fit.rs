//! Where a pod of a generated shape may run, room aside. It knows only what the generator can ask for.

use crate::scene::{Constraint, Node, Scene, Selector, Shape};

/// One pod's search for a node.
#[derive(Clone)]
pub struct Search<'a> {
    pub scene: &'a Scene,
    pub shape: &'a Shape,
    /// The nodes of the workload's other pods.
    pub siblings: Vec<&'a Node>,
    /// The nodes of the pods that it has an affinity to.
    pub companions: Vec<&'a Node>,
    /// The node on which its volume was made.
    pub volume_at: Option<&'a Node>,
    /// The cordoned node that it leaves.
    pub leaving: Option<&'a Node>,
}

impl<'a> Search<'a> {
    pub fn places(&self) -> Vec<&'a Node> {
        self.scene.nodes.iter().filter(|node| self.fits(node)).collect()
    }

    /// Whether it can be left with no place once `unplaced` other replicas have taken theirs.
    pub fn can_be_shut_out(&self, unplaced: usize) -> bool {
        if self.places().is_empty() {
            return true;
        }
        if unplaced == 0 || !self.shape.has_hard_constraint() {
            return false;
        }
        let sibling = Self { volume_at: None, ..self.clone() };
        sibling.places().into_iter().any(|taken| {
            let mut after = self.clone();
            after.siblings.push(taken);
            after.can_be_shut_out(unplaced - 1)
        })
    }

    fn fits(&self, node: &Node) -> bool {
        let reaches_volume = match (self.shape.volume, self.volume_at) {
            (Some(key), Some(home)) => home.domain(key) == node.domain(key),
            _ => true,
        };
        self.selects(node) && self.tolerates(node) && reaches_volume && self.meets_constraint(node)
    }

    fn selects(&self, node: &Node) -> bool {
        match &self.shape.selector {
            Selector::Any => true,
            Selector::Pool => node.in_pool,
            Selector::Affinity(key, value) => node.domain(key) == value,
        }
    }

    fn tolerates(&self, node: &Node) -> bool {
        let is_cordoned = self.leaving.is_some_and(|leaving| leaving.name == node.name);
        let is_reserved = node.in_pool && self.scene.dedicated_pool && self.shape.selector != Selector::Pool;
        !is_cordoned && !is_reserved
    }

    fn meets_constraint(&self, node: &Node) -> bool {
        match &self.shape.constraint {
            None | Some(Constraint::PreferredAntiAffinity) => true,
            Some(Constraint::AntiAffinity(key)) => count_beside(&self.siblings, node, key) == 0,
            Some(Constraint::HostPort(_)) => self.siblings.iter().all(|sibling| sibling.name != node.name),
            Some(Constraint::Affinity { key, .. }) => count_beside(&self.companions, node, key) > 0,
            Some(Constraint::Spread { key, honors_taints }) => {
                // Unless taints are honoured, a node that can take no pod is a domain all the same.
                let counts = |node: &&Node| self.selects(node) && (!honors_taints || self.tolerates(node));
                let counted: Vec<_> = self.siblings.iter().copied().filter(counts).collect();
                let domains = self.scene.nodes.iter().filter(counts);
                let fewest = domains.map(|domain| count_beside(&counted, domain, key)).min();
                Some(count_beside(&counted, node, key)) == fewest
            }
        }
    }
}

fn count_beside(pods: &[&Node], node: &Node, key: &str) -> usize {
    pods.iter().filter(|pod| pod.domain(key) == node.domain(key)).count()
}
