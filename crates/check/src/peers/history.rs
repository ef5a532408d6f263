//! The last write and the latest reads of each range of memory.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use super::access::Record;

/// More reads of one range than this, none of which comes before another, push out the oldest.
const MOST_READS: usize = 32;

#[derive(Clone, Default)]
pub(super) struct Cell {
    pub write: Option<Arc<Record>>,
    pub reads: Vec<Arc<Record>>,
}

impl Cell {
    pub fn add(&mut self, record: Arc<Record>) {
        if record.is_write {
            self.reads.clear();
            self.write = Some(record);
            return;
        }
        // Whatever races with a read of the same kind that comes before this one races with this one too.
        self.reads.retain(|read| {
            read.actor.task.gpu != record.actor.task.gpu || read.mark != record.mark || !record.follows(read)
        });
        if self.reads.len() >= MOST_READS {
            let of_same_gpu = self.reads.iter().position(|read| read.actor.task.gpu == record.actor.task.gpu);
            self.reads.remove(of_same_gpu.unwrap_or(0));
        }
        self.reads.push(record);
    }
}

/// Ranges that do not overlap, by their starts, each with its end.
#[derive(Default)]
pub(super) struct History(BTreeMap<u64, (u64, Cell)>);

impl History {
    fn split_at(&mut self, address: u64) {
        if let Some((_, (end, cell))) = self.0.range_mut(..address).next_back().filter(|(_, (end, _))| *end > address) {
            let upper = (std::mem::replace(end, address), cell.clone());
            self.0.insert(address, upper);
        }
    }

    /// Shows `change` each cell that `range` consists of, with its address.
    pub fn update(&mut self, range: Range<u64>, mut change: impl FnMut(u64, &mut Cell)) {
        self.split_at(range.start);
        self.split_at(range.end);
        let mut address = range.start;
        while address < range.end {
            let next = self.0.range(address..range.end).next().map_or(range.end, |(&start, _)| start);
            let (end, cell) = self.0.entry(address).or_insert((next, Cell::default()));
            change(address, cell);
            address = *end;
        }
    }

    /// The last writes of the bytes in `range`.
    pub fn writes_in(&self, range: Range<u64>) -> impl Iterator<Item = &Arc<Record>> {
        let cells = self.0.range(..range.end).rev().take_while(move |(_, (end, _))| *end > range.start);
        cells.filter_map(|(_, (_, cell))| cell.write.as_ref())
    }

    pub fn forget(&mut self, range: Range<u64>) {
        self.split_at(range.start);
        self.split_at(range.end);
        self.0.extract_if(range, |_, _| true).for_each(drop);
    }
}
