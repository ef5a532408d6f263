//! A launch by instruction and by source line, as `profile.json` has it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wavetank_check::{Scene, Source};
use wavetank_timing::{ByCause, Calibration, Cause, Cost, Estimate, Parameters, Pipe};

use crate::{Measured, counts::Counts, launch::Occupancy, picture::Picture};

/// How many of the worst lines are named, and how many accesses for each wait.
const WORST: usize = 3;
/// A line that loses less of the waves' time is not named.
const LEAST_LOSS: f64 = 0.005;
/// What a unit's vector pipes do in a cycle, with packed multiply-adds.
const VECTOR_FLOPS_PER_CYCLE: f64 = 256.0;

/// By the name of the cause, a fraction of all the waves' time.
type Shares = BTreeMap<String, f64>;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Instruction {
    /// As `symbol+offset`.
    place: String,
    text: String,
    /// Its index in the lines.
    line: Option<usize>,
    #[serde(flatten)]
    counts: Counts,
    /// The time that waves spend at it.
    time: Shares,
    /// The accesses that it waits longest for, each by its index and with that time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    waits_for: Vec<(u32, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SourceLine {
    file: String,
    line: u32,
    text: Option<String>,
    #[serde(flatten)]
    counts: Counts,
    /// The time that its instructions cost, there or at a wait.
    time: Shares,
}

/// A line, or without a line table an instruction, at which waves lose time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Loss {
    pub place: String,
    pub share: f64,
    pub cause: String,
    pub advice: String,
}

/// Everything here comes from the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Modelled {
    pub ns: u64,
    cycles: u64,
    pub bound: String,
    pub advice: String,
    pub losses: Vec<Loss>,
    /// For each pipe, the fraction of the time that it works.
    utilisation: Shares,
    /// For the roofline: the whole launch's work, and the GPU's limits for such work.
    flops: u64,
    memory_bytes: u64,
    peak_flops_per_ns: f64,
    peak_bytes_per_ns: f64,
    timeline: Picture,
}

/// What launches that behave alike have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Details {
    pub(crate) workgroups: u64,
    pub(crate) counted_workgroups: u64,
    pub(crate) compute_units: u64,
    pub(crate) idle_units_in_last_round: u64,
    pub(crate) cache_line_bytes: u64,
    pub(crate) occupancy: Occupancy,
    pub(crate) counts: Counts,
    pub(crate) estimate: Option<Modelled>,
    lines: Vec<SourceLine>,
    instructions: Vec<Instruction>,
}

fn rounded(fraction: f64) -> f64 {
    (fraction * 1e5).round() / 1e5
}

fn shares(parts: impl Iterator<Item = (Cause, f64)>, whole: f64) -> Shares {
    let shares = parts.map(|(cause, part)| (cause.name().to_owned(), rounded(part / whole)));
    shares.filter(|&(_, share)| share > 0.0).collect()
}

fn worst_losses(places: impl Iterator<Item = (String, ByCause)>, estimate: &Estimate) -> Vec<Loss> {
    let whole = estimate.stalls.total().total();
    let loss = |(place, mut time): (String, ByCause)| {
        time[Cause::Issue] = 0.0;
        let cause = time.worst()?;
        Some(Loss {
            place,
            share: rounded(time.total() / whole),
            cause: cause.name().to_owned(),
            advice: estimate.advice_on(cause).to_owned(),
        })
    };
    let mut losses: Vec<_> = places.filter_map(loss).filter(|loss| loss.share >= LEAST_LOSS).collect();
    losses.sort_by(|one, other| other.share.total_cmp(&one.share));
    losses.truncate(WORST);
    losses
}

impl Measured {
    /// What the GPU would do in a nanosecond if it ran nothing but this launch's kind of arithmetic.
    fn peak_flops_per_ns(&self, parameters: &Parameters) -> f64 {
        let info = self.recording.target.info();
        let mut flops = 0;
        let mut cycles = 0;
        for (site, counts) in self.recording.sites.iter().zip(&self.counts) {
            let cost = Cost::of(&site.inst);
            if cost.pipe == Pipe::Matrix {
                flops += counts.flops;
                cycles += counts.instructions * u64::from(cost.busy);
            }
        }
        let per_cycle = if cycles == 0 {
            VECTOR_FLOPS_PER_CYCLE
        } else {
            flops as f64 / cycles as f64 * f64::from(info.simds_per_unit)
        };
        per_cycle * f64::from(info.compute_units) * parameters.clock_ghz
    }

    fn modelled(&self, estimate: &Estimate, flops: u64, losses: Vec<Loss>) -> Option<Modelled> {
        let parameters = &Calibration::of(self.recording.target)?.parameters;
        Some(Modelled {
            ns: estimate.nanoseconds.round() as u64,
            cycles: estimate.cycles.round() as u64,
            bound: estimate.bound.name().to_owned(),
            advice: estimate.bound.advice().to_owned(),
            losses,
            utilisation: shares(estimate.utilisation.clone().into_iter(), 1.0),
            flops: (flops as f64 * self.recording.workgroups as f64 / self.counted_workgroups as f64) as u64,
            memory_bytes: estimate.memory_bytes as u64,
            peak_flops_per_ns: self.peak_flops_per_ns(parameters).round(),
            peak_bytes_per_ns: parameters.memory_gb_per_s,
            timeline: Picture::of(&estimate.stalls.timeline),
        })
    }
}

impl Details {
    pub(crate) fn of(measured: &Measured, scene: &dyn Scene) -> Self {
        let Measured { recording, estimate, counts, .. } = measured;
        let stalls = estimate.as_ref().map(|estimate| &estimate.stalls);
        let whole = stalls.map_or(1.0, |stalls| stalls.total().total());
        let spent = |site: usize| stalls.map_or_else(ByCause::default, |stalls| stalls.spent[site]);
        let caused = |site: usize| stalls.map_or_else(ByCause::default, |stalls| stalls.caused[site]);

        let mut total = Counts::default();
        let mut instructions = Vec::new();
        let mut sites_by_line = BTreeMap::<(String, u32), Vec<usize>>::new();
        let mut places = Vec::new();
        let mut line = None;
        for (site, (placed, counts)) in recording.sites.iter().zip(counts).enumerate() {
            let located = scene.locate(placed.address);
            // A compiler gives no line to code that it has merged or added, such as spills. That goes with the code before it.
            line = Source::own(&located.source).map(|source| (source.file.clone(), source.line)).or(line);
            match &line {
                Some(line) => sites_by_line.entry(line.clone()).or_default().push(site),
                None => places.push((format!("{} at {}", placed.inst.name(), located.symbol), caused(site))),
            }
            total.add(counts);
            let time = shares(spent(site).iter(), whole);
            instructions.push(Instruction {
                place: located.symbol,
                text: located.text,
                line: None,
                counts: *counts,
                time,
                waits_for: Vec::new(),
            });
        }

        let mut awaited: Vec<_> = stalls.iter().flat_map(|stalls| &stalls.awaited).collect();
        awaited.sort_by(|(one, one_time), (other, other_time)| other_time.total_cmp(one_time).then(one.cmp(other)));
        for (&(wait, access), time) in awaited {
            let waits_for = &mut instructions[wait as usize].waits_for;
            waits_for.extend((waits_for.len() < WORST).then(|| (access, rounded(time / whole))));
        }

        let mut lines = Vec::new();
        for ((file, line), sites) in sites_by_line {
            let mut counts = Counts::default();
            let mut time = ByCause::default();
            for site in sites {
                instructions[site].line = Some(lines.len());
                counts.add(&instructions[site].counts);
                time.add(&caused(site));
            }
            let source = Source { file, line, ..Source::default() };
            places.push((source.short(), time));
            let text = source.text().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            lines.push(SourceLine { file: source.file, line, text, counts, time: shares(time.iter(), whole) });
        }

        let modelled = |estimate| measured.modelled(estimate, total.flops, worst_losses(places.into_iter(), estimate));
        let compute_units = u64::from(recording.target.info().compute_units);
        let in_last_round = (recording.workgroups - 1) % (compute_units * recording.resident) + 1;
        Self {
            workgroups: recording.workgroups,
            counted_workgroups: measured.counted_workgroups,
            compute_units,
            idle_units_in_last_round: compute_units.saturating_sub(in_last_round),
            cache_line_bytes: recording.target.cache_line_bytes(),
            occupancy: measured.occupancy.clone(),
            counts: total,
            estimate: estimate.as_ref().and_then(modelled),
            lines,
            instructions,
        }
    }
}
