//! The nodes of a HIP graph, and the branches that they run on.

use crate::{Task, Work};

/// A node of a graph that is being launched.
pub struct GraphNode {
    /// What it does.
    pub work: Work,
    /// The earlier nodes that it follows, by index.
    pub parents: Vec<usize>,
    /// The tasks of events that it waits for.
    pub after: Vec<Task>,
}

/// A branch that has ended in another.
struct Spare {
    branch: usize,
    /// The node that joined it.
    joined_at: usize,
}

#[derive(Default)]
struct Branch {
    /// Its last node, unless it has been joined to another branch since.
    last: Option<usize>,
    spares: Vec<Spare>,
}

/// Gives each node a branch, so that every node follows the one before it on its branch.
///
/// Faults and traces treat a branch as a stream, so that order must hold, and few branches make for a readable picture.
/// A node continues the lowest branch that ends in one of its parents, and any others that do become spares of that
/// one. A node with none to continue takes a spare that was joined no later than one of its parents, since it follows
/// all of that branch, or else a new branch. This is greedy, and need not find the fewest.
pub(super) fn assign(nodes: &[GraphNode]) -> Vec<u32> {
    let mut branches: Vec<Branch> = Vec::new();
    let mut assigned: Vec<usize> = Vec::new();
    for (index, GraphNode { parents, .. }) in nodes.iter().enumerate() {
        let ends_its_branch = |&&parent: &&usize| branches[assigned[parent]].last == Some(parent);
        let ended: Vec<_> = parents.iter().filter(ends_its_branch).map(|&parent| assigned[parent]).collect();
        let take_spare = |&parent: &usize| {
            let spare = branches[assigned[parent]].spares.pop_if(|spare| spare.joined_at <= parent)?;
            Some(spare.branch)
        };
        let existing = ended.iter().copied().min().or_else(|| parents.iter().find_map(take_spare));
        let own = existing.unwrap_or(branches.len());
        if existing.is_none() {
            branches.push(Branch::default());
        }
        for other in ended.into_iter().filter(|&other| other != own) {
            if branches[other].last.take().is_some() {
                branches[own].spares.push(Spare { branch: other, joined_at: index });
            }
        }
        branches[own].last = Some(index);
        assigned.push(own);
    }
    assigned.into_iter().map(|branch| branch as u32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_of_diamonds_needs_two_branches() {
        let parents: [&[usize]; 8] = [&[], &[0], &[0], &[1, 2], &[3], &[3], &[4, 5], &[0]];
        let nodes =
            parents.map(|parents| GraphNode { work: Work::Marker(None), parents: parents.to_vec(), after: Vec::new() });
        assert_eq!(assign(&nodes), [0, 0, 1, 0, 0, 1, 0, 2]);
    }
}
