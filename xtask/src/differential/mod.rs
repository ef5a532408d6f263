//! The differential fuzzer: seeded random HIP kernels must give what the host's CPU computes from the same source.
//!
//! A seed picks a program and three GPUs. Each build runs on every engine, under `--check`, with probes, translated where
//! it can be, and after `wavetank compile` has allocated it again.

mod expression;
mod program;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use self::expression::pick;
use crate::{
    suites::Session,
    tools::{self, output},
};

const SOURCES: &str = "xtask/programs/differential";
/// With these, the source has one meaning.
const SEMANTICS: [&str; 5] = ["-std=c++20", "-fwrapv", "-ffp-contract=off", "-fno-strict-aliasing", "-w"];

#[derive(Clone, Copy)]
struct Gpu {
    name: &'static str,
    /// Those that its code can be translated for.
    hosts: &'static [&'static str],
}

const fn without_hosts(name: &'static str) -> Gpu {
    Gpu { name, hosts: &[] }
}

/// A seed takes one GPU from each row.
const GPUS: [&[Gpu]; 3] = [
    &[
        Gpu { name: "gfx950", hosts: &["gfx942", "gfx1100", "gfx1201"] },
        Gpu { name: "gfx942", hosts: &["gfx1100", "gfx1201"] },
    ],
    &[without_hosts("gfx1100"), without_hosts("gfx1151"), without_hosts("gfx90a")],
    &[without_hosts("gfx1201"), without_hosts("gfx1200"), without_hosts("gfx1250")],
];
const WAYS_TO_RUN: [&str; 6] = [
    "--engine=interpreter",
    "--engine=compiler",
    "--engine=eager",
    "--vector=portable",
    "--check",
    "--instrument=counts",
];
const WAYS_TO_ALLOCATE: [&str; 5] =
    ["-O2", "-O0", "-O2 --allocator=lsa", "-O0 --allocator=lsa --max-sgprs=48", "-O2 --max-vgprs=48 --max-sgprs=64"];

/// How many runs agreed with the CPU, and how many builds `wavetank compile` refused for want of registers.
#[derive(Clone, Copy, Default)]
struct Tally {
    runs: usize,
    refusals: usize,
}

/// One seed's program, in a folder that stays only if it fails.
struct Case<'a> {
    wavetank: &'a Path,
    folder: PathBuf,
    rng: Rng,
    tally: Tally,
}

impl Case<'_> {
    fn clang(&self, source: &str) -> Command {
        let mut clang = Command::new("clang++-22");
        clang.args(SEMANTICS).arg("-I").arg(&self.folder);
        clang.args(source.ends_with(".hip").then_some("-xhip")).arg(tools::root().join(SOURCES).join(source));
        clang
    }

    fn build_host(&self) -> Result<PathBuf> {
        let object = self.folder.join("host.o");
        output(self.clang("host.cpp").args(["-O1", "-march=native", "-c", "-o"]).arg(&object))?;
        let host = self.folder.join("host");
        let mut link = Command::new(self.wavetank);
        output(link.args(["run", "--", "clang++-22"]).arg(object).args(["-lamdhip64", "-o"]).arg(&host))?;
        Ok(host)
    }

    fn build_kernel(&mut self, gpu: &str) -> Result<PathBuf> {
        let level = pick(&mut self.rng, &["-O1", "-O2", "-O3", "-O3", "-Os"]);
        let has_both_wave_sizes = gpu.starts_with("gfx1") && gpu != "gfx1250";
        let is_wave64 = has_both_wave_sizes && self.rng.u8(..3) == 0;
        let object = self.folder.join(format!("{gpu}{level}{}.hsaco", if is_wave64 { "-wave64" } else { "" }));
        let mut clang = self.clang("kernel.hip");
        clang.args(["--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib", level]);
        clang.arg(format!("--offload-arch={gpu}")).args(is_wave64.then_some("-mwavefrontsize64"));
        output(clang.arg("-o").arg(&object))?;
        Ok(object)
    }

    fn compare(&mut self, host: &Path, object: &Path, gpu: &str, flags: &str) -> Result<()> {
        let mut command = Command::new(self.wavetank);
        command.args(["run", "--timeout=120", "--gpu", gpu]).args(flags.split(' ')).arg("--").args([host, object]);
        // Translations of random programs are never needed again.
        let text = output(command.env("XDG_CACHE_HOME", tools::cache("differential/cache")?))?;
        ensure!(text == "the same\n", "{command:?} printed {text:?}");
        self.tally.runs += 1;
        Ok(())
    }

    /// `None` if a limit on registers leaves too few.
    fn reallocated(&mut self, object: &Path) -> Result<Option<PathBuf>> {
        let flags = pick(&mut self.rng, &WAYS_TO_ALLOCATE);
        let again = object.with_extension("again.hsaco");
        let mut command = Command::new(self.wavetank);
        match output(command.arg("compile").args(flags.split(' ')).arg(object).arg("-o").arg(&again)) {
            Err(error) if flags.contains("--max") && error.to_string().contains("exit status: 1\n") => {
                self.tally.refusals += 1;
                Ok(None)
            }
            outcome => outcome.map(|_| Some(again)),
        }
    }

    fn run(&mut self) -> Result<()> {
        let host = self.build_host()?;
        for row in GPUS {
            let Gpu { name: gpu, hosts } = pick(&mut self.rng, row);
            let object = self.build_kernel(gpu)?;
            for flags in WAYS_TO_RUN {
                self.compare(&host, &object, gpu, flags)?;
            }
            for other in hosts {
                self.compare(&host, &object, gpu, &format!("--host={other} --check"))?;
            }
            if let Some(again) = self.reallocated(&object)? {
                self.compare(&host, &again, gpu, "--check")?;
            }
        }
        Ok(())
    }
}

fn try_seed(wavetank: &Path, seed: u64) -> Result<Tally> {
    let folder = tools::cache(&format!("differential/{seed}"))?;
    fs::write(folder.join("program.h"), program::generate(seed))?;
    let mut case = Case { wavetank, folder, rng: Rng::with_seed(!seed), tally: Tally::default() };
    case.run().with_context(|| format!("its files are in {}", case.folder.display()))?;
    fs::remove_dir_all(&case.folder)?;
    Ok(case.tally)
}

fn lint() -> Result<&'static str> {
    tools::require(&[("clang-tidy-22", "clang-tidy-22")])?;
    let folder = tools::cache("differential/lint")?;
    fs::write(folder.join("program.h"), program::generate(0))?;
    let for_gpu = ["-xhip", "--offload-device-only", "--offload-arch=gfx950", "-nogpuinc", "-nogpulib"];
    for (source, flags) in [("host.cpp", &[][..]), ("kernel.hip", &for_gpu)] {
        let mut tidy = Command::new("clang-tidy-22");
        tidy.args([
            "--quiet",
            "--checks=-*,bugprone-*,-bugprone-easily-swappable-parameters",
            "--warnings-as-errors=*",
        ]);
        tidy.arg("--header-filter=values.h").arg(tools::root().join(SOURCES).join(source));
        output(tidy.arg("--").args(flags).args(SEMANTICS).arg("-I").arg(&folder))?;
    }
    Ok("it finds nothing")
}

/// The second tier's sample.
pub fn sample(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    let wavetank = tools::wavetank()?;
    session.record("clang-tidy", lint());
    for seed in (session.seed..).take(if session.full { 100 } else { 3 }) {
        let tally = try_seed(&wavetank, seed);
        session.record(format!("program {seed}"), tally.map(|tally| format!("{} runs agree with the CPU", tally.runs)));
    }
    Ok(())
}

/// `cargo xtask differential`: one program after another, from `first_seed` on.
pub fn run(wavetank: Option<PathBuf>, first_seed: u64, minutes: u64) -> Result<()> {
    tools::require_llvm()?;
    let wavetank = wavetank.map_or_else(tools::wavetank, Ok)?;
    let end = Instant::now() + Duration::from_secs(60 * minutes);
    let mut total = Tally::default();
    let mut failed = Vec::new();
    let mut seed = first_seed;
    while seed == first_seed || Instant::now() < end {
        match try_seed(&wavetank, seed) {
            Ok(tally) => total = Tally { runs: total.runs + tally.runs, refusals: total.refusals + tally.refusals },
            Err(error) => {
                println!("FAILED  program {seed}: {error:#}");
                failed.push(seed);
            }
        }
        seed += 1;
    }
    let Tally { runs, refusals } = total;
    println!(
        "{} programs: {runs} runs agree with the CPU; {refusals} allocations within a limit were refused",
        seed - first_seed
    );
    ensure!(failed.is_empty(), "these seeds fail: {failed:?}");
    Ok(())
}
