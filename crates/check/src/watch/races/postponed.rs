//! Reads of a buffer that no workgroup has written so far. They cannot race yet, and mostly never will.

use std::sync::Arc;

use super::history::Record;
use crate::watch::{
    footprint::{Footprint, Piece},
    shapes::Shape,
};

/// What the list may take: a part of the buffer's size, within these limits.
const LEAST_ROOM: u64 = 256 << 10;
const MOST_ROOM: u64 = 32 << 20;

/// Reads by one wave at one site, at even steps in address and time, as a loop makes them.
struct Series {
    first: Record,
    shape: Arc<Shape>,
    start: u64,
    stride: i32,
    period: u32,
    count: u32,
}

impl Series {
    #[inline]
    fn extend(&mut self, record: &Record, shape: &Arc<Shape>, start: u64) -> bool {
        if !self.first.repeats(record) || !Arc::ptr_eq(&self.shape, shape) || self.count == u32::MAX {
            return false;
        }
        if self.count == 1 {
            self.stride = start.wrapping_sub(self.start) as i32;
            self.period = record.time.wrapping_sub(self.first.time);
        }
        let is_next = self.start_of(self.count) == start && self.time_of(self.count) == record.time;
        self.count += u32::from(is_next);
        is_next
    }

    fn start_of(&self, index: u32) -> u64 {
        self.start.wrapping_add_signed(i64::from(self.stride) * i64::from(index))
    }

    fn time_of(&self, index: u32) -> u32 {
        self.first.time.wrapping_add(self.period.wrapping_mul(index))
    }
}

#[derive(Default)]
pub struct Postponed {
    series: Vec<Series>,
    /// Its reads have gone to the history, as all later ones must.
    is_over: bool,
}

impl Postponed {
    pub fn bytes(&self) -> u64 {
        size_of_val(&self.series[..]) as u64
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// Takes a read, and says whether there was room. `hint` is the series that this wave last had at this site.
    #[inline]
    pub fn add(&mut self, record: Record, shape: &Arc<Shape>, start: u64, hint: &mut usize, buffer_bytes: u64) -> bool {
        if self.series.get_mut(*hint).is_some_and(|series| series.extend(&record, shape, start)) {
            return true;
        }
        if self.is_over || self.bytes() >= (buffer_bytes / 3).clamp(LEAST_ROOM, MOST_ROOM) {
            return false;
        }
        *hint = self.series.len();
        self.series.push(Series { first: record, shape: shape.clone(), start, stride: 0, period: 0, count: 1 });
        true
    }

    /// Hands over what it has, and takes no more.
    pub fn end(&mut self) -> Self {
        std::mem::replace(self, Self { series: Vec::new(), is_over: true })
    }

    pub fn for_each(&self, mut visit: impl FnMut(Record, &[Piece])) {
        let mut footprint = Footprint::default();
        for series in &self.series {
            // Of reads at one place, the last stands for the rest.
            for index in if series.stride == 0 { series.count - 1 } else { 0 }..series.count {
                footprint.cover(series.start_of(index), &series.shape.runs);
                let mut record = series.first;
                record.time = series.time_of(index);
                visit(record, &footprint.pieces);
            }
        }
    }
}
