//! The timing model beside times from real GPUs: `timing AITER_CHECKOUT [--fit]`.
//!
//! Each family's kernels, in the order of their numbers of rows, go in turn to the half that is fitted to and the half that
//! judges. The rival is a constant, plus flops over a rate, plus bytes over a rate. It is fitted to the same rows, once for
//! all of them and once for each family.

mod fit;
mod gemms;

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    num::NonZeroUsize,
    path::Path,
    sync::{Arc, Mutex},
};

use fit::Pair;
use gemms::{Argument, Family, Gemm, Result};
use wavetank_check::Scene;
use wavetank_device::{Arguments, Config, Device, Listener, MemoryKind, Origin, Output, Request, Scope, Shape, Work};
use wavetank_isa::Target;
use wavetank_profile::{Coverage, Entry, Measured};
use wavetank_system::{lock, parallel_map};
use wavetank_timing::{Calibration, Estimate, Parameters, Recording};

/// Of each family, at most so many rows are fitted to, and so many judge. They are chosen with a fixed seed.
const ROWS_FITTED: usize = 40;
const ROWS_JUDGING: usize = 100;
const SEED: u64 = 1;
/// Nanoseconds, flops in a nanosecond, and bytes in a nanosecond.
const FORMULA_START: [f64; 3] = [5e3, 2e6, 4e3];

#[derive(Default)]
struct Keeper(Mutex<Option<Recording>>);

impl Listener for Keeper {
    fn print(&self, _output: Output, _text: &[u8]) {}

    fn profiling(&self) -> Option<Coverage> {
        Some(Coverage::Sample)
    }

    fn profiled(&self, _entry: Entry, measured: Option<Measured>, _scene: &dyn Scene) {
        *lock(&self.0) = measured.map(|measured| measured.recording);
    }
}

fn record(gemm: &Gemm, target: Target) -> Result<Recording> {
    let keeper = Arc::<Keeper>::default();
    let device =
        Device::new(Config { threads: NonZeroUsize::MIN, memory: 1 << 40, ..Config::new(target) }, keeper.clone())?;
    let function = device.load(&fs::read(&gemm.object)?)?.function(&gemm.kernel)?;
    let mut segment = Vec::new();
    for argument in gemm.arguments() {
        let value = match argument {
            Argument::Buffer(bytes) => device.allocate(Request::new(bytes, MemoryKind::Device))?.address,
            Argument::Number(number) => number,
        };
        segment.extend(u128::from(value).to_le_bytes());
    }
    segment.resize(function.info().kernarg_size as usize, 0);
    let shape = Shape::new(gemm.grid(), [256, 1, 1], 0);
    let launch = device.prepare(&function, shape, Arguments::Packed(&segment), Origin::default())?;
    device.submit(device.create_stream(false), Work::Launch(launch))?;
    device.wait(Scope::Device).map_err(|error| format!("{gemm:?}: {error}"))?;
    Ok(lock(&keeper.0).take().ok_or("the launch was not profiled")?)
}

/// The rows to fit to, and those that judge.
fn split(gemms: Vec<Gemm>, is_fitted: bool) -> [Vec<Gemm>; 2] {
    let mut by_family = BTreeMap::<Family, BTreeMap<String, Vec<Gemm>>>::new();
    for gemm in gemms {
        by_family.entry(gemm.family).or_default().entry(gemm.kernel.clone()).or_default().push(gemm);
    }
    let mut halves = [Vec::new(), Vec::new()];
    for kernels in by_family.into_values() {
        let mut kernels: Vec<_> = kernels.into_values().collect();
        kernels.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
        for (half, most) in [ROWS_FITTED, ROWS_JUDGING].into_iter().enumerate() {
            let is_in_half = |(index, _): &(usize, _)| half == if is_fitted { index % 2 } else { 1 };
            let mut rows: Vec<_> =
                kernels.iter().enumerate().filter(is_in_half).flat_map(|(_, rows)| rows.clone()).collect();
            fastrand::Rng::with_seed(SEED).shuffle(&mut rows);
            halves[half].extend(rows.into_iter().take(most));
        }
    }
    halves
}

fn formula(values: &[f64], gemm: &Gemm) -> Pair {
    (values[0] + gemm.flops() / values[1] + gemm.bytes() / values[2], gemm.measured_ns)
}

fn fit_formula(gemms: &[&Gemm]) -> Vec<f64> {
    let loss = |values: &[f64]| fit::loss(&gemms.iter().map(|gemm| formula(values, gemm)).collect::<Vec<_>>());
    // It is cheap, so it descends until nothing more is gained.
    (0..10).fold(FORMULA_START.to_vec(), |values, _| fit::descend(values, loss))
}

fn fit_model(gemms: &[Gemm], target: Target, calibration: &Calibration) -> Result<Parameters> {
    let recordings = parallel_map(gemms, |gemm| record(gemm, target)).into_iter().collect::<Result<Vec<_>>>()?;
    let models: Vec<_> = recordings.iter().map(Estimate::by_parameters).zip(gemms).collect();
    let with = |values: &[f64]| {
        let mut parameters = calibration.parameters;
        for (name, value) in calibration.fitted.iter().zip(values) {
            parameters.get_mut(name).into_iter().for_each(|parameter| *parameter = *value);
        }
        parameters
    };
    let loss = |values: &[f64]| {
        let parameters = with(values);
        fit::loss(&parallel_map(&models, |(model, gemm)| (model(&parameters).unwrap_or(f64::NAN), gemm.measured_ns)))
    };
    let mut committed = calibration.parameters;
    let start = calibration.fitted.iter().filter_map(|name| committed.get_mut(name).copied()).collect();
    let values = fit::descend(start, loss);
    calibration.fitted.iter().zip(&values).for_each(|(name, value)| println!("{name:<20} {value:.2}"));
    Ok(with(&values))
}

fn judge(checkout: &Path, target: Target, calibration: &Calibration, refits: bool) -> Result<()> {
    let [fitted, judging] = split(Gemm::all(checkout, target)?, !calibration.fitted.is_empty());
    if judging.is_empty() {
        return Err(format!("{} has no timed GEMM for {target}", checkout.display()).into());
    }
    let refits = refits && !fitted.is_empty();
    let parameters = if refits { fit_model(&fitted, target, calibration)? } else { calibration.parameters };
    let estimate = |gemm: &Gemm| {
        let estimate = Estimate::by_parameters(&record(gemm, target)?)(&parameters);
        Ok((estimate.ok_or("the sample is empty")?, gemm.measured_ns))
    };
    let modelled = parallel_map(&judging, estimate).into_iter().collect::<Result<Vec<Pair>>>()?;

    let families: BTreeSet<_> = judging.iter().map(|gemm| gemm.family).collect();
    let mut columns = vec![("the model", modelled)];
    if !fitted.is_empty() {
        let common = fit_formula(&fitted.iter().collect::<Vec<_>>());
        let of_family = |&family: &Family| {
            (family, fit_formula(&fitted.iter().filter(|gemm| gemm.family == family).collect::<Vec<_>>()))
        };
        let own: BTreeMap<_, _> = families.iter().map(of_family).collect();
        columns.push(("one formula", judging.iter().map(|gemm| formula(&common, gemm)).collect()));
        columns.push((
            "a formula for each family",
            judging.iter().map(|gemm| formula(&own[&gemm.family], gemm)).collect(),
        ));
    }
    println!(
        "{target}, fitted to {} rows: the median and the 90th percentile of the error on other kernels",
        fitted.len()
    );
    for family in families.into_iter().map(Some).chain([None]) {
        let is_chosen = |gemm: &Gemm| family.is_none_or(|family| family == gemm.family);
        let name = family.map_or("All".to_owned(), |family| format!("{family:?}"));
        print!("  {name:<5} {:>3} rows", judging.iter().filter(|gemm| is_chosen(gemm)).count());
        for (label, pairs) in &columns {
            let chosen: Vec<_> =
                pairs.iter().zip(&judging).filter(|(_, gemm)| is_chosen(gemm)).map(|(pair, _)| *pair).collect();
            let [median, high] = fit::errors(&chosen).map(|error| 100.0 * error);
            print!("; {label} {median:4.1}%, {high:4.1}%");
        }
        println!();
    }
    Ok(())
}

fn main() -> Result<()> {
    let checkout =
        env::args().nth(1).filter(|argument| !argument.starts_with("--")).ok_or("name a checkout of ROCm/aiter")?;
    let refits = env::args().any(|argument| argument == "--fit");
    for target in Target::ALL {
        if let Some(calibration) = Calibration::of(target) {
            judge(Path::new(&checkout), target, calibration, refits)?;
        }
    }
    Ok(())
}
