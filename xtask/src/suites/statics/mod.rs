//! `wavetank check` finds nothing in what LLVM compiles, and only known things in AMD's hand-written aiter kernels.

mod compile;
mod errata;
mod legality;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use wavetank_isa::Target;

use self::compile::Job;
use super::Session;
use crate::{
    corpus,
    llvm::Machine,
    report::{self, Report},
    tools, torch_env,
};

/// What the aiter kernels break. `docs/internals/static-checks.md` says what each is.
const KNOWN_IN_AITER: [&str; 8] = [
    "missing-wait",
    "valu-sgpr-then-valu",
    "valu-sgpr-then-vmem",
    "valu-then-dpp",
    "valu-then-mfma",
    "valu-then-permlane",
    "xdl-then-read",
    "xdl-then-write",
];

fn check(wavetank: &Path, files: &[PathBuf], name: &str) -> Result<Report> {
    let path = tools::cache("static")?.join(format!("{name}.json"));
    let report = Report::of(Command::new(wavetank).arg("check").arg("--report").arg(&path).args(files), &path)?;
    // Random IR has paths that LLVM proves cannot be taken, and leaves open.
    let is_open_end = |part: &&String| name == "stress" && part.ends_with("past the end of the function");
    let unchecked: Vec<_> = report.unchecked.iter().filter(|part| !is_open_end(part)).collect();
    ensure!(unchecked.is_empty(), "some code was not checked: {unchecked:#?}");
    Ok(report)
}

fn is_clean(wavetank: &Path, files: &[PathBuf], name: &str) -> Result<String> {
    let report = check(wavetank, files, name)?;
    ensure!(report.findings.is_empty(), "{}", report.stdout.lines().take(60).collect::<Vec<_>>().join("\n"));
    errata::has_none(wavetank, files)?;
    Ok(report.summary().to_owned())
}

/// Some sources are for some GPUs only, and random IR can defeat `llc`. The count of those is shown.
fn compiles_clean(wavetank: &Path, jobs: &[Job], name: &str) -> Result<String> {
    let (built, failed): (Vec<_>, Vec<_>) = tools::parallel(jobs, Job::build).into_iter().partition(Result::is_ok);
    let files = built.into_iter().collect::<Result<Vec<_>>>()?;
    let count = failed.len();
    if let Some(Err(error)) = failed.into_iter().next().filter(|_| 2 * count > jobs.len()) {
        return Err(error.context(format!("{count} of {} builds failed", jobs.len())));
    }
    Ok(format!("{}; LLVM refused {count} more", is_clean(wavetank, &files, name)?))
}

fn triton(wavetank: &Path, seed: u64, count: usize) -> Result<String> {
    let folder = tools::cache(&format!("static/triton-{seed}-{count}"))?;
    let mut python = Command::new(torch_env::python()?);
    python.arg(tools::root().join("xtask/programs/triton_variants.py")).arg(&folder);
    tools::output(
        python
            .args([seed, count as u64].map(|number| number.to_string()))
            .env("TRITON_CACHE_DIR", tools::cache("static-triton")?),
    )?;
    is_clean(wavetank, &tools::files(&folder, "hsaco")?, "triton")
}

fn aiter(wavetank: &Path, files: &[PathBuf]) -> Result<String> {
    let report = check(wavetank, files, "aiter")?;
    let mut by_rule = BTreeMap::<_, Vec<_>>::new();
    for finding in &report.findings {
        by_rule.entry(report::rule(finding)).or_default().push(report::text(finding, "file"));
    }
    let unknown: Vec<_> = by_rule
        .iter()
        .filter(|(rule, _)| !KNOWN_IN_AITER.contains(rule))
        .map(|(rule, found)| (rule, found[0]))
        .collect();
    ensure!(unknown.is_empty(), "the docs do not account for {unknown:?}");
    let line = |(rule, files): (&&str, &Vec<&str>)| {
        format!("\n          {rule}: {} in {} objects", files.len(), BTreeSet::from_iter(files).len())
    };
    let objects: BTreeSet<_> = by_rule.values().flatten().collect();
    Ok(format!(
        "{}; {} objects have any{}",
        report.summary(),
        objects.len(),
        by_rule.iter().map(line).collect::<String>()
    ))
}

pub fn run(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    for machine in Target::ALL.into_iter().flat_map(Machine::of) {
        let test = format!("legality on {} wave{}", machine.target, machine.wave.lanes());
        session.record(test, legality::compare(machine, session.seed, session.full));
    }
    let wavetank = tools::wavetank()?;
    let cases = corpus::cases()?;
    let objects = tools::files(&cases, "hsaco")?;
    session.record("corpus", is_clean(&wavetank, &objects, "corpus"));
    session.record("errata in our own output", errata::has_none_in_ours(&wavetank, &session.sample(objects, 30)));
    let groups = [
        ("clang", compile::programs()?, 20),
        ("libraries", compile::device_libraries()?, 2),
        ("stress", compile::random_modules(session.seed), 4),
    ];
    for (name, jobs, count) in groups {
        session.record(name, compiles_clean(&wavetank, &session.sample(jobs, count), name));
    }
    session.record("triton", triton(&wavetank, session.seed, if session.full { 100 } else { 5 }));
    let files = tools::files(&tools::aiter()?, "co")?;
    session.record("aiter", aiter(&wavetank, &session.sample(files, 100)));
    Ok(())
}
