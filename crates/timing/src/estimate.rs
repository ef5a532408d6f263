//! From one unit's cycles to the time of a launch, and to what bounds it.

use std::collections::BTreeMap;

use wavetank_isa::Unit as Executor;

use crate::{
    Cause, Parameters, Recording, Stalls,
    sharing::{Sharing, Survey},
    unit::{Plan, Played, Unit},
};

/// A unit plays no further round of workgroups once it has run so many instructions.
const MOST_STEPS: u64 = 200_000;
/// A pipe that works for this fraction of the time bounds the launch.
const SATURATED: f64 = 0.6;
/// So does a needless cause that takes this fraction of the waves' time.
const WASTEFUL: f64 = 0.25;
const NEEDLESS: [Cause; 3] = [Cause::BankConflicts, Cause::Uncoalesced, Cause::Spills];

/// What the model makes of a launch.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// From the launch's start to its end, with its overhead.
    pub nanoseconds: f64,
    /// Those of the busiest unit.
    pub cycles: f64,
    /// What keeps it from being faster.
    pub bound: Cause,
    /// For each pipe, under the name of its limit, the fraction of the time that it works.
    pub utilisation: BTreeMap<Cause, f64>,
    /// The different bytes of global memory that the launch touches, in whole lines.
    pub memory_bytes: f64,
    /// Of the workgroups that were played.
    pub stalls: Stalls,
}

/// Plays as much of a unit's share as is needed. Returns that, and how many times as much the share is.
fn play(
    recording: &Recording,
    parameters: &Parameters,
    buffers: &[Sharing],
    keeps_timeline: bool,
) -> Option<(Played, f64)> {
    let plans = Plan::all(&recording.sites);
    let unit = || Unit::new(recording, parameters, &plans, buffers);
    let sample = &recording.sample;
    let share = recording.share();
    if share < sample.len() as u64 {
        // The sample fills several units, and the launch ends with the slowest.
        let batches = sample.chunks(share as usize).map(|batch| batch.iter().cycle().take(share as usize));
        let played = batches.map(|batch| unit().play(batch, keeps_timeline));
        return Some((played.max_by(|one, other| one.cycles.total_cmp(&other.cycles))?, 1.0));
    }
    let mean_steps = sample.iter().map(|workgroup| workgroup.steps()).sum::<u64>().checked_div(sample.len() as u64)?;
    let affordable = (MOST_STEPS / mean_steps.max(1)).max(sample.len() as u64);
    let count = affordable.next_multiple_of(recording.resident).min(share);
    let played = unit().play(sample.iter().cycle().take(count as usize), keeps_timeline);
    Some((played, share as f64 / count as f64))
}

/// The fraction of the lanes that are active in vector instructions.
fn active_fraction(recording: &Recording) -> f64 {
    let mut active = 0u64;
    let mut all = 0u64;
    for step in recording.sample.iter().flat_map(|workgroup| &workgroup.waves).flat_map(|wave| &wave.steps) {
        let inst = &recording.sites[step.site as usize].inst;
        if inst.opcode().unit() == Executor::Vector {
            active += u64::from(step.lanes);
            all += u64::from(inst.wave().lanes());
        }
    }
    active as f64 / all.max(1) as f64
}

/// What bounds the waves of a launch, once it has started.
fn bound(recording: &Recording, stalls: &Stalls, utilisation: &BTreeMap<Cause, f64>) -> Cause {
    let mut time = stalls.total();
    let is_at_barriers = time.worst() == Some(Cause::Barrier);
    // Waves at a barrier wait for whatever holds up the others.
    time[Cause::Barrier] = 0.0;
    let needless = NEEDLESS.into_iter().max_by(|&one, &other| time[one].total_cmp(&time[other]));
    if let Some(cause) = needless.filter(|&cause| time[cause] >= WASTEFUL * time.total()) {
        return cause;
    }
    let busiest = utilisation.iter().max_by(|(_, one), (_, other)| one.total_cmp(other));
    let info = recording.target.info();
    let waves = recording.resident * recording.sample[0].waves.len() as u64;
    let is_sparse = 2 * waves <= u64::from(info.waves_per_simd * info.simds_per_unit);
    match busiest.filter(|&(_, &fraction)| fraction >= SATURATED).map(|(&cause, _)| cause) {
        Some(Cause::Vector) if active_fraction(recording) <= 0.5 => Cause::Divergence,
        Some(cause) => cause,
        None if 2 * recording.workgroups <= recording.units() => Cause::FewWorkgroups,
        None if is_sparse && recording.share() > recording.resident => Cause::Occupancy,
        None if is_at_barriers => Cause::Barrier,
        None => time.worst().unwrap_or(Cause::Issue),
    }
}

fn utilisation(played: &Played) -> BTreeMap<Cause, f64> {
    let mut fractions = BTreeMap::new();
    for &(cause, busy) in &played.loads {
        let fraction: &mut f64 = fractions.entry(cause).or_default();
        *fraction = fraction.max(busy / played.cycles.max(1.0));
    }
    fractions
}

fn running_ns(recording: &Recording, parameters: &Parameters, played: &Played, scale: f64) -> f64 {
    let matrix_load = utilisation(played)[&Cause::Matrix] * recording.active_units() / recording.units() as f64;
    let slowdown = 1.0 + parameters.matrix_slowdown * matrix_load;
    played.cycles * scale * recording.stretch() * slowdown / parameters.clock_ghz
}

impl Estimate {
    /// `None` if the sample is empty.
    pub fn of(recording: &Recording, parameters: &Parameters) -> Option<Self> {
        let buffers = Survey::of(recording).sharing(recording, parameters);
        let (played, scale) = play(recording, parameters, &buffers, true)?;
        let running = running_ns(recording, parameters, &played, scale);
        let utilisation = utilisation(&played);
        let is_brief = running < parameters.launch_ns;
        let lines: f64 = buffers.iter().map(|buffer| buffer.lines).sum();
        Some(Self {
            nanoseconds: parameters.launch_ns + running,
            cycles: played.cycles * scale * recording.stretch(),
            bound: if is_brief { Cause::Launch } else { bound(recording, &played.stalls, &utilisation) },
            utilisation,
            memory_bytes: lines * recording.target.cache_line_bytes() as f64,
            stalls: played.stalls,
        })
    }

    /// What to try where waves lose time to `cause`. To hide a latency gains nothing while a pipe is saturated.
    pub fn advice_on(&self, cause: Cause) -> &'static str {
        let is_saturated = self.utilisation.values().any(|&fraction| fraction >= SATURATED);
        let is_latency = matches!(cause, Cause::MemoryLatency | Cause::LdsLatency);
        if is_saturated && is_latency { self.bound.advice() } else { cause.advice() }
    }

    /// The nanoseconds alone, as a function of the parameters, for fitting them.
    pub fn by_parameters(recording: &Recording) -> impl Fn(&Parameters) -> Option<f64> {
        let survey = Survey::of(recording);
        move |parameters| {
            let (played, scale) = play(recording, parameters, &survey.sharing(recording, parameters), false)?;
            Some(parameters.launch_ns + running_ns(recording, parameters, &played, scale))
        }
    }
}
