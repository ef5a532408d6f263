//! The control-flow graph: the edges between blocks, their order for dataflow, and their loops.

/// The control flow between blocks that are numbered from 0, the entry. Those that it does not lead to have no edges.
#[derive(Clone, Debug)]
pub struct Cfg {
    /// By block.
    pub successors: Vec<Vec<usize>>,
    /// By block.
    pub predecessors: Vec<Vec<usize>>,
    /// The blocks that can run, each before its successors except along the back edges of loops.
    pub order: Vec<usize>,
    /// Each block's position in `order`, or `usize::MAX`.
    pub ranks: Vec<usize>,
}

impl Cfg {
    /// The control flow of `count` blocks. `successors_of` is asked once about each block that can be reached.
    pub fn new<E>(count: usize, mut successors_of: impl FnMut(usize) -> Result<Vec<usize>, E>) -> Result<Self, E> {
        struct Visit {
            block: usize,
            /// How many of its successors have been followed.
            followed: usize,
        }

        let mut cfg = Self {
            successors: vec![Vec::new(); count],
            predecessors: vec![Vec::new(); count],
            order: Vec::new(),
            ranks: vec![usize::MAX; count],
        };
        let mut is_seen = vec![false; count];
        let mut path = Vec::new();
        let mut entered = (count > 0).then_some(0);
        // A search in depth. Following the furthest successor first keeps the order near the layout's, with a loop's
        // body before what follows the loop.
        loop {
            if let Some(block) = entered.take() {
                is_seen[block] = true;
                let mut successors = successors_of(block)?;
                successors.sort_unstable();
                successors.dedup();
                cfg.successors[block] = successors;
                path.push(Visit { block, followed: 0 });
            }
            let Some(visit) = path.last_mut() else { break };
            if let Some(&next) = cfg.successors[visit.block].iter().rev().nth(visit.followed) {
                visit.followed += 1;
                cfg.predecessors[next].push(visit.block);
                entered = (!is_seen[next]).then_some(next);
            } else {
                cfg.order.push(visit.block);
                path.pop();
            }
        }
        cfg.order.reverse();
        for (rank, &block) in cfg.order.iter().enumerate() {
            cfg.ranks[block] = rank;
        }
        Ok(cfg)
    }

    /// Whether the entry leads to `block`.
    pub fn reaches(&self, block: usize) -> bool {
        self.ranks[block] != usize::MAX
    }

    /// For each rank, the last rank that has a back edge to it, or `None`.
    fn loop_ends(&self) -> impl Iterator<Item = Option<usize>> {
        self.order.iter().enumerate().map(|(rank, &block)| {
            self.predecessors[block].iter().map(|&earlier| self.ranks[earlier]).filter(|&from| from >= rank).max()
        })
    }

    /// For each block, how many loops it lies in.
    pub fn loop_depths(&self) -> Vec<u32> {
        let mut depths = vec![0; self.ranks.len()];
        let mut open = Vec::new();
        for (rank, end) in self.loop_ends().enumerate() {
            open.retain(|&end| end >= rank);
            open.extend(end);
            depths[self.order[rank]] = open.len() as u32;
        }
        depths
    }

    /// For each rank, the last rank of the loops around it. No later block leads back to it.
    pub fn horizons(&self) -> Vec<usize> {
        let mut furthest = 0;
        let mut horizons: Vec<usize> = self
            .loop_ends()
            .enumerate()
            .map(|(rank, end)| {
                furthest = end.unwrap_or(rank).max(furthest);
                furthest
            })
            .collect();
        for rank in (0..horizons.len()).rev() {
            horizons[rank] = horizons[horizons[rank]];
        }
        horizons
    }
}
