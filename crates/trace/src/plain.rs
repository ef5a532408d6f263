//! The plain routine for data edges, which shares no logic with the fast one and must agree with it.
//!
//! Each buffer is cut beforehand at every offset where any range begins or ends. A cell is then always touched whole,
//! and is treated as one byte would be.

use std::collections::BTreeMap;

use crate::{
    capture::{Capture, Index},
    ranges::expand,
    shadow::{Hazard, Overlap},
};

#[derive(Clone, Default)]
struct Cell {
    writer: Option<Index>,
    readers: Vec<Index>,
}

/// A task's edges, by buffer, earlier task and hazard.
pub type Edges = BTreeMap<(Index, Index, Hazard), Overlap>;

fn cuts(capture: &Capture) -> Vec<Vec<u64>> {
    let tidy = |cuts: &mut Vec<u64>| {
        cuts.sort_unstable();
        cuts.dedup();
        cuts.reserve(cuts.len());
    };
    let mut all = vec![Vec::new(); capture.buffers.len()];
    for each in capture.tasks.iter().flat_map(|task| capture.uses(task)) {
        let cuts = &mut all[each.buffer as usize];
        for range in expand(capture.reads(each)).chain(expand(capture.writes(each))) {
            if cuts.len() + 2 > cuts.capacity() {
                tidy(cuts);
            }
            cuts.extend([range.start, range.end]);
        }
    }
    all.iter_mut().for_each(tidy);
    all
}

/// The edges into each task, in order.
pub fn edges(capture: &Capture) -> impl Iterator<Item = Edges> {
    let cuts = cuts(capture);
    let mut cells: Vec<_> = cuts.iter().map(|cuts| vec![Cell::default(); cuts.len()]).collect();
    capture.tasks.iter().zip(0..).map(move |(task, this)| {
        let mut edges = Edges::new();
        for each in capture.uses(task) {
            let cuts = &cuts[each.buffer as usize];
            let cells = &mut cells[each.buffer as usize];
            let within = |range: std::ops::Range<u64>| {
                (cuts.partition_point(|&cut| cut < range.start)..).take_while(move |&cell| cuts[cell] < range.end)
            };
            let mut add = |earlier: Index, hazard, cell: usize| {
                let start = cuts[cell];
                let end = cuts[cell + 1];
                let overlap = edges.entry((each.buffer, earlier, hazard)).or_insert(Overlap { bytes: 0, start, end });
                overlap.bytes += end - start;
                overlap.end = end;
            };
            for cell in expand(capture.reads(each)).flat_map(within) {
                if let Some(writer) = cells[cell].writer {
                    add(writer, Hazard::Raw, cell);
                }
                cells[cell].readers.push(this);
            }
            for cell in expand(capture.writes(each)).flat_map(within) {
                if let Some(writer) = cells[cell].writer.replace(this) {
                    add(writer, Hazard::Waw, cell);
                }
                for reader in cells[cell].readers.drain(..).filter(|&reader| reader != this) {
                    add(reader, Hazard::War, cell);
                }
            }
        }
        edges
    })
}
