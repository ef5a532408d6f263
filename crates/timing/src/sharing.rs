//! How many workgroups want each line of a buffer, which decides how often a unit finds it in L2.
//!
//! Only one unit is played, so what the others bring into its L2 has to be inferred. The sample has the grid's first and
//! last workgroups, and so shows about how far the whole launch reaches into each buffer. If the workgroups together want
//! more lines than that range has, they share them.
//!
//! A line misses L2 once for all the workgroups of a die that want it at about the same time. If every workgroup wants it,
//! that is all the resident ones. If they are tiles of a product, a die's resident tiles are taken to form a square.

use crate::{Line, Parameters, Recording};

/// What becomes of a line of one buffer that a workgroup is the first on its unit to want.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sharing {
    /// The lines that the whole launch touches.
    pub lines: f64,
    /// How likely it is to miss L2.
    pub misses: f64,
    /// How likely it is that no other die has fetched it either.
    pub from_memory: f64,
    /// Most workgroups want it, so those on one unit help each other.
    pub is_common: bool,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    /// The sum of each workgroup's different lines.
    wanted: u64,
    /// The most of one workgroup.
    most: u64,
    /// The different lines of the whole sample.
    different: u64,
    extent: u64,
}

/// How the sample has used each buffer. It does not depend on the parameters.
#[derive(Clone)]
pub(crate) struct Survey(Vec<Seen>);

impl Survey {
    pub fn of(recording: &Recording) -> Self {
        let mut buffers = vec![Seen::default()];
        let mut all = Vec::new();
        let same_buffer = |one: &Line, other: &Line| one.buffer == other.buffer;
        for workgroup in &recording.sample {
            let mut lines: Vec<_> = workgroup.waves.iter().flat_map(|wave| &wave.lines).copied().collect();
            lines.sort_unstable();
            lines.dedup();
            for run in lines.chunk_by(same_buffer) {
                let index = run[0].buffer as usize;
                buffers.resize(buffers.len().max(index + 1), Seen::default());
                buffers[index].wanted += run.len() as u64;
                buffers[index].most = buffers[index].most.max(run.len() as u64);
            }
            all.extend(lines);
        }
        all.sort();
        all.dedup();
        for run in all.chunk_by(same_buffer) {
            let seen = &mut buffers[run[0].buffer as usize];
            seen.different = run.len() as u64;
            seen.extent = u64::from(run[run.len() - 1].number - run[0].number) + 1;
        }
        Self(buffers)
    }

    /// By buffer.
    pub fn sharing(&self, recording: &Recording, parameters: &Parameters) -> Vec<Sharing> {
        let workgroups = recording.workgroups as f64;
        let sampled = recording.sample.len() as f64;
        let resident_on_die = workgroups.min((recording.units() * recording.resident) as f64) / parameters.dies;
        let l2_lines = parameters.l2_bytes / recording.target.cache_line_bytes() as f64;
        let of_buffer = |(buffer, seen): (u32, &Seen)| {
            if buffer == Line::SCRATCH || seen.wanted == 0 {
                return Sharing { lines: 0.0, misses: 1.0, from_memory: 1.0, is_common: false };
            }
            let are_all_alike =
                seen.wanted == seen.different * recording.sample.len() as u64 && seen.most == seen.different;
            let scaled = if are_all_alike { 1.0 } else { workgroups / sampled } * seen.different as f64;
            let lines = scaled.min(seen.extent as f64);
            let fraction = seen.wanted as f64 / sampled / lines;
            let sharers = (fraction * workgroups).max(1.0);
            let on_die = sharers / parameters.dies;
            let at_once = (fraction * resident_on_die).max(on_die.min(resident_on_die.sqrt()));
            let stays_in_l2 = lines < l2_lines / 2.0;
            let served = if stays_in_l2 { on_die } else { at_once };
            Sharing { lines, misses: 1.0 / served.max(1.0), from_memory: 1.0 / sharers, is_common: fraction > 0.5 }
        };
        (0..).zip(&self.0).map(of_buffer).collect()
    }
}
