//! Instrumented kernels against their answers without probes, and against the emulator's own counts.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Session;
use crate::{
    corpus,
    tools::{self, output},
};

/// A probe serves one size of wave.
const GPUS: [(&str, u32); 8] = [
    ("gfx950", 64),
    ("gfx90a", 64),
    ("gfx942", 64),
    ("gfx1100", 32),
    ("gfx1100", 64),
    ("gfx1201", 32),
    ("gfx1201", 64),
    ("gfx1250", 32),
];

/// With a probe in it, the checker does not take this kernel's loop for a poll, and so misses the order that it gives.
const HIDDEN_POLL: &str = "missing-wait lds_barrier\nlds-race lds_barrier\n";

/// Runs the corpus's cases under `wavetank run` with `flags`, and returns its two outputs.
type Cases<'a> = dyn Fn(&[&str]) -> Result<(String, String)> + 'a;

fn wave_size(object: &Path) -> Option<u32> {
    let notes = output(Command::new("llvm-readelf-22").arg("--notes").arg(object)).ok()?;
    notes.split_once(".wavefront_size:")?.1.split_whitespace().next()?.parse().ok()
}

fn is_unchanged(cases: &Cases, gpu: &str, lanes: u32, folder: &Path) -> Result<String> {
    let probe = folder.join(format!("{gpu}.o"));
    let source = tools::root().join("xtask/programs/clobber.c");
    let mut clang = Command::new("clang-22");
    clang.args(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={gpu}"), "-nogpulib", "-O2", "-c"]);
    let (wave_flag, suffix) = if lanes == 64 { ("-mwavefrontsize64", "+wave64") } else { ("-mno-wavefrontsize64", "") };
    output(clang.args([wave_flag, &format!("-DWAVE={lanes}")]).arg(source).arg("-o").arg(&probe))?;
    let suppressions = folder.join("suppressions.txt");
    fs::write(&suppressions, HIDDEN_POLL)?;
    let clobbering = [
        "--check",
        &format!("--suppressions={}", suppressions.display()),
        "--at=memory",
        &format!("--instrument={}{suffix}", probe.display()),
    ];
    let plain = cases(&[])?.0;
    for flags in [&clobbering[..], &["--instrument=trace"]] {
        ensure!(cases(flags)?.0 == plain, "{flags:?} changes an output");
    }
    Ok(plain.lines().last().unwrap_or_default().to_owned())
}

fn counts_agree(cases: &Cases, folder: &Path) -> Result<String> {
    let report = folder.join("stats.json");
    cases(&["--stats", &format!("--report={}", report.display())])?;
    let stats = serde_json::from_slice::<Value>(&fs::read(report)?)?;
    let table = cases(&["--instrument=counts"])?.1;
    let kernels = stats["stats"].as_array().into_iter().flatten();
    let expected: u64 = kernels.filter_map(|kernel| kernel["instructions"].as_u64()).sum();
    let counted: u64 = table.lines().filter_map(|line| line.split_whitespace().next()?.parse::<u64>().ok()).sum();
    ensure!(counted == expected && counted > 0, "probes count {counted} instructions, and the emulator {expected}");
    Ok(format!("{counted} instructions"))
}

/// The probes go into the guest's code, so they count its instructions whichever GPU runs it.
fn counts_agree_on_a_host(cases: &Cases) -> Result<&'static str> {
    let own = cases(&["--instrument=counts"])?.1;
    let translated = cases(&["--instrument=counts", "--host=gfx1201"])?.1;
    ensure!(own == translated, "the guest counts\n{own}\nand the host\n{translated}");
    Ok("the same table")
}

pub fn run(session: &mut Session) -> Result<()> {
    let corpus = corpus::cases()?;
    tools::require_llvm()?;
    let wavetank = tools::wavetank()?;
    let python = tools::python(&["numpy"])?;
    let folder = tools::cache("instrument")?;
    for (gpu, lanes) in [&GPUS[..1], &session.sample(GPUS[1..].into(), 3)].concat() {
        let mut files = tools::files(&corpus, "hsaco")?;
        files.retain(|path| path.file_stem().is_some_and(|stem| stem == gpu) && wave_size(path) == Some(lanes));
        let files = session.sample(files, 12);
        let cases = |flags: &[&str]| {
            let mut command = Command::new(&wavetank);
            command.args(["run", "--quiet", "--timeout=120", "--threads=1", "--gpu", gpu]).args(flags).arg("--");
            command.arg(&python).arg(corpus::runner()).arg("--digest");
            let ran = command.args(files.iter().filter_map(|file| file.parent())).output()?;
            let [out, error] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            ensure!(ran.status.success(), "{flags:?} ended with {}\n{out}{error}", ran.status);
            Ok((out, error))
        };
        session.record(format!("{gpu} wave{lanes} outputs"), is_unchanged(&cases, gpu, lanes, &folder));
        session.record(format!("{gpu} wave{lanes} counts"), counts_agree(&cases, &folder));
        if gpu == "gfx950" {
            session.record("counts on a host", counts_agree_on_a_host(&cases));
        }
    }
    Ok(())
}
