//! What the model is given: the instructions and cache lines of a few workgroups, and the size of their launch.

use wavetank_isa::{Inst, Target};

/// A cache line, by its buffer and its place there. Unlike an address, that is the same in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    /// Buffers count from 1.
    pub buffer: u32,
    /// Lines count from the buffer's start.
    pub number: u32,
}

impl Line {
    /// The buffer that stands for a wave's own scratch.
    pub const SCRATCH: u32 = 0;
}

/// One instruction that one wave has run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    /// Its place in [`Recording::sites`].
    pub site: u32,
    /// How many of the wave's lines are its own.
    pub lines: u16,
    /// How many different bytes of them it accesses.
    pub bytes: u16,
    /// Its passes through LDS.
    pub lds_passes: u16,
    /// Those of them that are conflicts.
    pub lds_conflicts: u16,
    /// The most lanes that name one address in global memory.
    pub most_alike: u8,
    /// The lanes that are active.
    pub lanes: u8,
}

/// What one wave has done.
#[derive(Clone, Debug, Default)]
pub struct WaveTrace {
    /// In order.
    pub steps: Vec<Step>,
    /// Those of each step in turn.
    pub lines: Vec<Line>,
}

/// What one workgroup has done.
#[derive(Clone, Debug, Default)]
pub struct WorkgroupTrace {
    /// At least one.
    pub waves: Vec<WaveTrace>,
    /// The instructions that came after those in the traces, for which there was no room.
    pub omitted: u64,
}

impl WorkgroupTrace {
    pub(crate) fn steps(&self) -> u64 {
        self.waves.iter().map(|wave| wave.steps.len() as u64).sum()
    }
}

/// An instruction in the code.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    /// Where it stands.
    pub address: u64,
    /// What it is.
    pub inst: Inst,
}

/// A sample of a launch.
#[derive(Clone, Debug)]
pub struct Recording {
    /// The GPU that it has run on.
    pub target: Target,
    /// The instructions that have run, by address.
    pub sites: Vec<Placed>,
    /// Workgroups that are spread over the grid, from its first to its last.
    pub sample: Vec<WorkgroupTrace>,
    /// How many the grid has.
    pub workgroups: u64,
    /// How many of them a compute unit holds at once.
    pub resident: u64,
}

impl Recording {
    pub(crate) fn units(&self) -> u64 {
        self.target.info().compute_units.into()
    }

    /// The workgroups that the busiest unit runs.
    pub(crate) fn share(&self) -> u64 {
        self.workgroups.div_ceil(self.units())
    }

    /// The units that are at work, on average.
    pub(crate) fn active_units(&self) -> f64 {
        self.workgroups as f64 / self.share() as f64
    }

    /// How many times as many instructions the sample has run as were recorded.
    pub(crate) fn stretch(&self) -> f64 {
        let recorded: u64 = self.sample.iter().map(WorkgroupTrace::steps).sum();
        let omitted: u64 = self.sample.iter().map(|workgroup| workgroup.omitted).sum();
        (recorded + omitted) as f64 / recorded.max(1) as f64
    }
}
