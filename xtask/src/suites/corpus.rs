//! Compiler-built kernels with answers from numpy, through `wavetank run` and the HIP library.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};
use wavetank_isa::Target;

use super::{Session, Skip};
use crate::{corpus, tools};

const LEVELS: [&str; 3] = ["portable", "avx2", "avx512"];

pub fn run(session: &mut Session) -> Result<()> {
    let corpus = corpus::cases()?;
    let wavetank = tools::wavetank()?;
    let python = tools::python(&["numpy"])?;
    // Returns the digests of the outputs, and the closing count.
    let cases = |flags: &str| -> Result<(String, String)> {
        let mut command = Command::new(&wavetank);
        command.args(["run", "--timeout=60"]).args(flags.split(' ')).arg("--").arg(&python);
        command.arg(corpus::runner()).arg(&corpus).arg("--digest");
        let text = tools::output(&mut command)?;
        let (digests, count) = text.trim_end().rsplit_once('\n').unwrap_or_default();
        Ok((digests.to_owned(), count.to_owned()))
    };
    for level in LEVELS.into_iter().filter(|level| !cpu_has(&wavetank, level)) {
        session.skip(level, Skip::CpuLacksIt);
    }
    let shuffled = format!("--check --schedule-seed={}", session.seed);
    for gpu in Target::ALL {
        let mut reference = None;
        for level in LEVELS.into_iter().filter(|level| cpu_has(&wavetank, level)) {
            for how in ["--threads=1", "--threads=2", "--check", &shuffled, "--engine=eager"] {
                if how == "--engine=eager" && level == "portable" {
                    continue;
                }
                let flags = format!("--gpu={gpu} --vector={level} {how}");
                let result = cases(&flags).and_then(|(digests, count)| {
                    let first: &String = reference.get_or_insert_with(|| digests.clone());
                    let differing: Vec<_> = digests.lines().filter(|line| !first.contains(line)).collect();
                    ensure!(differing.is_empty(), "the bits differ from the first run's:\n{}", differing.join("\n"));
                    Ok(count)
                });
                session.record(flags, result);
            }
        }
    }
    session.record("clang-tidy", lint());
    Ok(())
}

fn lint() -> Result<String> {
    const HIP: [&str; 4] = ["-xhip", "--offload-device-only", "-nogpuinc", "-nogpulib"];
    const OPENCL: [&str; 4] = ["-xcl", "-cl-std=CL2.0", "--target=amdgcn-amd-amdhsa", "-nogpulib"];
    tools::require(&[("clang-tidy-22", "clang-tidy-22")])?;
    let mut count = 0;
    for (extension, flags, gpu_flag) in [("hip", HIP, "--offload-arch"), ("cl", OPENCL, "-mcpu")] {
        let all = tools::files(&corpus::sources(), extension)?;
        let (newest, others): (Vec<_>, Vec<_>) = all.iter().partition(|file| corpus::needs_gfx1250(file));
        for (files, gpu) in [(others, "gfx950"), (newest, "gfx1250")].into_iter().filter(|(files, _)| !files.is_empty())
        {
            let mut tidy = Command::new("clang-tidy-22");
            tidy.arg("--quiet").args(&files).arg("--").args(flags).arg(format!("{gpu_flag}={gpu}"));
            tools::output(&mut tidy)?;
            count += files.len();
        }
    }
    Ok(format!("nothing in {count} kernels"))
}

fn cpu_has(wavetank: &Path, level: &str) -> bool {
    let probe = tools::output(Command::new(wavetank).args(["run", "--vector", level, "true"]));
    !probe.is_err_and(|error| error.to_string().contains("this CPU cannot run"))
}
