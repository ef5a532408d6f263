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

/// Gives each node a branch, so that every node follows the one before it on its branch.
pub(crate) fn assign(nodes: &[GraphNode]) -> Vec<u32> {
    struct Branch {
        last: Option<usize>,
        /// Branches that have ended in this one, each with the node that joined it.
        spares: Vec<(usize, usize)>,
    }
    let (mut branches, mut assigned): (Vec<Branch>, Vec<usize>) = Default::default();
    for (index, GraphNode { parents, .. }) in nodes.iter().enumerate() {
        let is_last = |&&parent: &&usize| branches[assigned[parent]].last == Some(parent);
        let ended: Vec<_> = parents.iter().filter(is_last).map(|&parent| assigned[parent]).collect();
        let spare = |&parent: &usize| branches[assigned[parent]].spares.pop_if(|spare| spare.1 <= parent);
        let own =
            ended.iter().copied().min().or_else(|| Some(parents.iter().find_map(spare)?.0)).unwrap_or_else(|| {
                branches.push(Branch { last: None, spares: Vec::new() });
                branches.len() - 1
            });
        for other in ended.into_iter().filter(|&other| other != own) {
            if branches[other].last.take().is_some() {
                branches[own].spares.push((other, index));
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
        let nodes = parents.map(|it| GraphNode { work: Work::Marker(None), parents: it.to_vec(), after: Vec::new() });
        assert_eq!(assign(&nodes), [0, 0, 1, 0, 0, 1, 0, 2]);
    }
}
