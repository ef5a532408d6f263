//! The observer that counts what workgroups do, and keeps the traces of those in the sample.

use std::collections::BTreeMap;

use wavetank_engine::{Access, Observer, Site, Space, Step as Next, Wave, lanes_of};
use wavetank_isa::Target;
use wavetank_timing::{Placed, Step};

use crate::counts::Counts;

/// Marks the number of a line as one in the wave's scratch.
pub const SCRATCH_BIT: u64 = 1 << 63;

/// A wave's trace. Its sites are still the engine's, and its lines are addresses over their size.
#[derive(Clone, Default)]
pub struct RawWave {
    pub steps: Vec<Step>,
    pub lines: Vec<u64>,
    pub omitted: u64,
}

pub struct Recorder {
    target: Target,
    /// The workgroups to keep traces of, in order.
    traced: Vec<u64>,
    /// The most steps and lines in one wave's trace.
    room: usize,
    /// By the engine's number of the site.
    pub sites: Vec<Option<(Placed, Counts)>>,
    pub traces: BTreeMap<u64, Vec<RawWave>>,
    pub workgroups: u64,
    /// The running wave. Its trace is in `trace` meanwhile.
    running: Option<(u64, usize)>,
    trace: RawWave,
    /// The instruction that it is at, and the lines of that so far.
    step: Option<Step>,
    lines: Vec<u64>,
    addresses: Vec<u64>,
}

fn add_to(count: &mut u16, amount: u64) {
    *count = count.saturating_add(amount.try_into().unwrap_or(u16::MAX));
}

impl Recorder {
    pub fn new(target: Target, traced: Vec<u64>, room: usize) -> Self {
        Self {
            target,
            traced,
            room,
            sites: Vec::new(),
            traces: BTreeMap::new(),
            workgroups: 0,
            running: None,
            trace: RawWave::default(),
            step: None,
            lines: Vec::new(),
            addresses: Vec::new(),
        }
    }

    fn counts(&mut self, site: u32) -> Option<&mut Counts> {
        self.sites[site as usize].as_mut().map(|(_, counts)| counts)
    }

    /// An instruction can make several accesses, so it is over only when the next one comes.
    fn end_step(&mut self) {
        let Some(mut step) = self.step.take() else { return };
        if !self.lines.is_empty() {
            self.lines.sort_unstable();
            self.lines.dedup();
            self.lines.truncate(u16::MAX.into());
            step.lines = self.lines.len() as u16;
            let global = self.lines.partition_point(|&line| line < SCRATCH_BIT);
            if let Some(counts) = self.counts(step.site) {
                counts.cache_lines += global as u64;
            }
        }
        if self.running.is_some() && self.trace.steps.len() + self.trace.lines.len() < self.room {
            self.trace.steps.push(step);
            self.trace.lines.extend(&self.lines);
        } else {
            self.trace.omitted += 1;
        }
        self.lines.clear();
    }

    fn swap_trace(&mut self) {
        let stored = self.running.and_then(|(workgroup, wave)| self.traces.get_mut(&workgroup)?.get_mut(wave));
        if let Some(stored) = stored {
            std::mem::swap(stored, &mut self.trace);
        }
    }

    /// Returns the different bytes, and the most lanes that name one address.
    fn add_global(&mut self, access: &Access) -> (u64, usize) {
        let shift = self.target.cache_line_bytes().ilog2();
        let size = u64::from(access.size);
        self.addresses.clear();
        self.addresses.extend(lanes_of(access.lanes).map(|lane| access.address(lane) & !SCRATCH_BIT));
        self.addresses.sort_unstable();
        let mut bytes = 0;
        let mut most_alike = 0;
        let mut covered_until = 0;
        for alike in self.addresses.chunk_by(u64::eq) {
            let end = alike[0] + size;
            bytes += end - alike[0].max(covered_until);
            covered_until = end;
            most_alike = most_alike.max(alike.len());
            for line in alike[0] >> shift..=(end - 1) >> shift {
                if self.lines.last() != Some(&line) {
                    self.lines.push(line);
                }
            }
        }
        (bytes, most_alike)
    }

    /// Scratch has a row for each dword, with a column for each lane.
    fn add_scratch(&mut self, access: &Access, row_dwords: u64) {
        let line_dwords = self.target.cache_line_bytes() / 4;
        for part in 0..u64::from(access.size.div_ceil(4)) {
            for lane in lanes_of(access.lanes) {
                let row = u64::from(access.address(lane) as u32) / 4 + part;
                let line = SCRATCH_BIT | ((row * row_dwords + lane as u64) / line_dwords);
                if self.lines.last() != Some(&line) {
                    self.lines.push(line);
                }
            }
        }
    }
}

impl Observer for Recorder {
    fn start(&mut self, workgroup: u64, waves: usize) {
        self.workgroups += 1;
        if self.traced.binary_search(&workgroup).is_ok() {
            self.traces.insert(workgroup, vec![RawWave::default(); waves]);
        }
    }

    fn resume(&mut self, workgroup: u64, wave: usize) {
        self.pause();
        self.running = self.traces.contains_key(&workgroup).then_some((workgroup, wave));
        self.swap_trace();
    }

    fn pause(&mut self) {
        self.end_step();
        self.swap_trace();
        self.running = None;
    }

    fn instruction(&mut self, wave: &Wave, site: &Site) -> Next {
        self.end_step();
        let index = site.id as usize;
        if index >= self.sites.len() {
            self.sites.resize(index + 1, None);
        }
        let first = || (Placed { address: site.address, inst: site.inst }, Counts::default());
        let (_, counts) = self.sites[index].get_or_insert_with(first);
        let lanes = wave.exec().count_ones();
        counts.instructions += 1;
        counts.active_lanes += u64::from(lanes);
        self.step = Some(Step { site: site.id, lanes: lanes as u8, ..Step::default() });
        Next::Continue
    }

    fn access(&mut self, _wave: &Wave, access: &Access) {
        let Some(mut step) = self.step else { return };
        let mut added = Counts::default();
        match access.space {
            Space::Lds => {
                let taken = access.lds_passes(self.target);
                added.lds_passes = taken.passes.into();
                added.lds_bank_conflicts = taken.conflicts.into();
            }
            Space::Global => {
                let (bytes, most_alike) = self.add_global(access);
                added.bytes_used = bytes;
                step.most_alike = step.most_alike.max(most_alike as u8);
            }
            Space::Scratch => {
                let lanes = self.sites[step.site as usize].map_or(64, |(placed, _)| placed.inst.wave().lanes());
                self.add_scratch(access, lanes.into());
                added.scratch_bytes = u64::from(access.lanes.count_ones() * access.size);
            }
        }
        add_to(&mut step.lds_passes, added.lds_passes);
        add_to(&mut step.lds_conflicts, added.lds_bank_conflicts);
        add_to(&mut step.bytes, added.bytes_used + added.scratch_bytes);
        self.step = Some(step);
        if let Some(counts) = self.counts(step.site) {
            counts.add(&added);
        }
    }
}
