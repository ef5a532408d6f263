//! One profiled launch: which of its workgroups are watched, and what comes of them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use serde::{Deserialize, Serialize};
use wavetank_engine::{AddressSpace, Dispatch, Kernel, Sample, SharedObserver};
use wavetank_system::lock;
use wavetank_timing::{Calibration, Estimate, Line, Placed, Recording, Step, WaveTrace, WorkgroupTrace};

use crate::{
    counts::Counts,
    recorder::{RawWave, Recorder, SCRATCH_BIT},
};

/// A launch of at most this many workgroups is its own sample. That of a larger one has no more.
const MOST_SAMPLED: u64 = 16;
const FEWEST_SAMPLED: u64 = 4;
/// Between those, one workgroup in so many is sampled.
const SAMPLING_RATE: u64 = 128;
/// The steps and lines in all the traces of a launch.
const ROOM: usize = 8 << 20;
/// Memory that was freed within the launch is taken in pieces of this size.
const FREED_PIECE: u64 = 1 << 20;

/// Which workgroups of a profiled launch run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// All of them.
    Whole,
    /// Only the sample, unless they may wait for others. The results are then incomplete, so this is for benchmarks.
    Sample,
}

/// What a launch takes of a compute unit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Occupancy {
    pub waves: u32,
    pub most_waves: u32,
    pub workgroups: u32,
    pub limited_by: String,
    pub vgprs: u32,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
}

impl Occupancy {
    fn of(dispatch: &Dispatch) -> Self {
        let kernel = &dispatch.kernel;
        let target = kernel.target();
        let items = dispatch.items();
        let waves_each = items.div_ceil(kernel.descriptor().wave_size(target).lanes());
        let most_waves = target.info().waves_per_simd * target.info().simds_per_unit;
        let workgroups = kernel.occupancy(items, dispatch.lds_bytes);
        let limited_by = if workgroups < kernel.occupancy(items, 0) {
            "LDS"
        } else if workgroups < most_waves / waves_each {
            "registers"
        } else {
            "wave slots"
        };
        Self {
            waves: workgroups * waves_each,
            most_waves,
            workgroups,
            limited_by: limited_by.to_owned(),
            vgprs: kernel.descriptor().vgpr_count(target),
            lds_bytes: dispatch.lds_bytes,
            scratch_bytes: dispatch.scratch_bytes,
        }
    }
}

/// All that is known of a launch that has ended.
pub struct Measured {
    /// Without a calibration, its sample is empty.
    pub recording: Recording,
    /// If the GPU has a calibration.
    pub estimate: Option<Estimate>,
    /// For each of the recording's sites.
    pub(crate) counts: Vec<Counts>,
    pub(crate) counted_workgroups: u64,
    pub(crate) occupancy: Occupancy,
}

/// Watches one launch.
pub struct Profiler {
    kernel: Arc<Kernel>,
    workgroups: u64,
    sample: Vec<u64>,
    occupancy: Occupancy,
    recorders: Vec<Arc<Mutex<Recorder>>>,
}

/// Workgroups at equal distances, from the first to the last.
fn spread_over(workgroups: u64) -> Vec<u64> {
    if workgroups <= MOST_SAMPLED {
        return (0..workgroups).collect();
    }
    let count = (workgroups / SAMPLING_RATE).clamp(FEWEST_SAMPLED, MOST_SAMPLED);
    (0..count).map(|index| (u128::from(index) * u128::from(workgroups - 1) / u128::from(count - 1)) as u64).collect()
}

/// Numbers buffers in the order in which the sample meets them.
struct Buffers<'a> {
    memory: &'a AddressSpace,
    line_bytes: u64,
    /// By the first line, the one after the last and the buffer's number.
    known: BTreeMap<u64, (u64, u32)>,
}

impl Buffers<'_> {
    fn line(&mut self, raw: u64) -> Line {
        if raw >= SCRATCH_BIT {
            return Line { buffer: Line::SCRATCH, number: raw as u32 };
        }
        if let Some((&first, &(_, buffer))) = self.known.range(..=raw).next_back().filter(|(_, (end, _))| raw < *end) {
            return Line { buffer, number: (raw - first) as u32 };
        }
        let address = raw * self.line_bytes;
        let piece = address / FREED_PIECE * FREED_PIECE;
        let region = self.memory.find(address).or_else(|| self.memory.find(address + self.line_bytes - 1));
        let bytes = region.map_or(piece..piece + FREED_PIECE, |region| region.start()..region.end());
        let first = bytes.start / self.line_bytes;
        let buffer = self.known.len() as u32 + 1;
        self.known.insert(first, (bytes.end.div_ceil(self.line_bytes), buffer));
        Line { buffer, number: (raw - first) as u32 }
    }
}

impl Profiler {
    /// `threads` is the most that are to run the launch.
    pub fn new(dispatch: &Dispatch, threads: usize) -> Self {
        let target = dispatch.kernel.target();
        let workgroups = dispatch.workgroups().into_iter().fold(1, u64::saturating_mul);
        let sample = spread_over(workgroups);
        let occupancy = Occupancy::of(dispatch);
        let traced = if Calibration::of(target).is_some() { sample.clone() } else { Vec::new() };
        let room = ROOM / (sample.len() * (occupancy.waves / occupancy.workgroups.max(1)) as usize).max(1);
        let recorder = |_| Arc::new(Mutex::new(Recorder::new(target, traced.clone(), room)));
        let recorders = (0..workgroups.min(threads as u64)).map(recorder).collect();
        Self { kernel: dispatch.kernel.clone(), workgroups, sample, occupancy, recorders }
    }

    /// One for each thread. They count every workgroup that they are shown.
    pub fn observers(&self) -> Vec<SharedObserver> {
        self.recorders.iter().map(|recorder| recorder.clone() as SharedObserver).collect()
    }

    /// The workgroups that they have to be shown.
    pub fn sample(&self, coverage: Coverage) -> Sample {
        Sample { workgroups: self.sample.clone(), skips_rest: coverage == Coverage::Sample }
    }

    /// Joins what the observers have seen, in an order that does not depend on the threads, and runs the model.
    pub fn finish(&self) -> Measured {
        let mut by_address = BTreeMap::<u64, (Placed, Counts)>::new();
        let mut addresses = Vec::new();
        let mut traces = BTreeMap::new();
        let mut counted_workgroups = 0;
        for mut recorder in self.recorders.iter().map(|recorder| lock(recorder)) {
            addresses.resize(addresses.len().max(recorder.sites.len()), 0);
            for (address, site) in addresses.iter_mut().zip(&recorder.sites) {
                let Some((placed, counts)) = site else { continue };
                *address = placed.address;
                by_address.entry(placed.address).or_insert((*placed, Counts::default())).1.add(counts);
            }
            traces.append(&mut recorder.traces);
            counted_workgroups += recorder.workgroups;
        }
        let complete = |(placed, counts): (Placed, Counts)| (placed, counts.complete(&placed.inst));
        let (sites, counts): (Vec<_>, Vec<_>) = by_address.into_values().map(complete).unzip();
        let place = |&address: &u64| sites.partition_point(|site| site.address < address) as u32;
        let places: Vec<_> = addresses.iter().map(place).collect();

        let target = self.kernel.target();
        let mut buffers =
            Buffers { memory: self.kernel.memory(), line_bytes: target.cache_line_bytes(), known: BTreeMap::new() };
        let mut wave = |raw: RawWave| WaveTrace {
            steps: raw.steps.into_iter().map(|step| Step { site: places[step.site as usize], ..step }).collect(),
            lines: raw.lines.into_iter().map(|line| buffers.line(line)).collect(),
        };
        let workgroup = |waves: Vec<RawWave>| WorkgroupTrace {
            omitted: waves.iter().map(|raw| raw.omitted).sum(),
            waves: waves.into_iter().map(&mut wave).collect(),
        };
        let sample = traces.into_values().map(workgroup).collect();
        let recording = Recording {
            target,
            sites,
            sample,
            workgroups: self.workgroups,
            resident: self.occupancy.workgroups.into(),
        };
        let estimate =
            Calibration::of(target).and_then(|calibration| Estimate::of(&recording, &calibration.parameters));
        Measured { recording, estimate, counts, counted_workgroups, occupancy: self.occupancy.clone() }
    }
}
