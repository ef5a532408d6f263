//! `wavetank check`: the checks that need no launch.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use wavetank_check::{
    Check, Checks, Finding, Findings, Suppressions,
    statics::{Checked, Checker},
};
use wavetank_object::{CodeObject, code_objects};
use wavetank_system::printable;

use crate::{report, summary};

const STATIC: [Check; 3] = [Check::Hazards, Check::Waits, Check::Legality];

#[derive(clap::Args)]
pub struct Args {
    /// Code objects, fat binaries, or programs or libraries with HIP code in them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The checks to make, from hazards, waits and legality, joined by commas
    #[arg(long = "check", value_name = "CHECKS", default_value = "all", value_parser = static_checks)]
    checks: Checks,
    /// Also apply the hazard rules and errata that are only precautions, and those of XNACK unless it is off
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    report: report::Args,
}

fn static_checks(text: &str) -> Result<Checks, String> {
    for name in text.split(',') {
        let checks: Checks = name.parse()?;
        if !STATIC.into_iter().any(|check| checks.has(check)) {
            return Err(format!("{} needs a launch; use `wavetank run --check`", name.trim()));
        }
    }
    text.parse()
}

/// What has come of the files so far.
#[derive(Default)]
struct Tally {
    findings: Findings,
    suppressed: usize,
    /// What could not be checked, and why.
    unchecked: Vec<String>,
    bad_files: usize,
    objects: usize,
    kernels: usize,
    functions: usize,
    instructions: usize,
}

impl Tally {
    fn warn(&mut self, warning: String) {
        summary::complain(printable(&warning));
        self.unchecked.push(warning);
    }

    fn add(&mut self, title: &str, checked: Checked, suppressions: &Suppressions) {
        for finding in checked.findings {
            if suppressions.cover(&finding) {
                self.suppressed += 1;
            } else {
                self.findings.add(Finding { file: Some(title.to_owned()), ..finding });
            }
        }
        checked.unfollowed.iter().for_each(|gap| self.warn(format!("{title}: {gap}")));
        self.objects += 1;
        self.kernels += checked.kernels;
        self.functions += checked.functions;
        self.instructions += checked.instructions;
    }

    fn summary(&self) -> String {
        let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let unless_none = |count: usize, text: String| if count > 0 { text } else { String::new() };
        format!(
            "{} in {}{} of {}, {}{}{}",
            counted(self.findings.errors(), "finding"),
            counted(self.kernels, "kernel"),
            unless_none(self.functions, format!(" and {}", counted(self.functions, "uncalled function"))),
            counted(self.objects, "code object"),
            counted(self.instructions, "instruction"),
            unless_none(self.suppressed, format!("; {} suppressed", self.suppressed)),
            unless_none(self.unchecked.len(), format!("; {} not checked", counted(self.unchecked.len(), "part"))),
        )
    }
}

fn check_file(path: &Path, args: &Args, suppressions: &Suppressions, tally: &mut Tally) -> Result<()> {
    let file = wavetank_system::read_whole(path)?;
    let images = code_objects(&file)?;
    let objects = images.iter().map(|image| CodeObject::parse(image)).collect::<Result<Vec<_>, _>>()?;
    ensure!(!objects.is_empty(), "the fat binary holds no machine code for an AMD GPU");
    let any_known = objects.iter().any(|object| object.target().is_ok());
    for &object in &objects {
        let gpu = if objects.len() > 1 { format!("({})", object.machine()) } else { String::new() };
        let title = format!("{}{gpu}", path.display());
        if any_known && let Err(error) = object.target() {
            tally.warn(format!("{title} is left out: {error}"));
            continue;
        }
        let checker = Checker::new(object, args.checks).with_context(|| format!("its {} code", object.machine()))?;
        let checked = if args.strict { checker.strict() } else { checker }.all()?;
        let has_code = object.code_sections()?.iter().any(|section| !section.bytes.is_empty());
        ensure!(checked.kernels + checked.functions > 0 || !has_code, "no kernel or function symbol leads to its code");
        tally.add(&title, checked, suppressions);
    }
    Ok(())
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let suppressions = args.report.prepare()?;
    let mut tally = Tally::default();
    for path in &args.files {
        if let Err(error) = check_file(path, args, &suppressions, &mut tally) {
            tally.warn(format!("{}: {error:#}", path.display()));
            tally.bad_files += 1;
        }
    }
    args.report.write(&tally.findings, &args.files[0], [("unchecked", json!(tally.unchecked))])?;
    let mut out = io::BufWriter::new(io::stdout().lock());
    let printed = tally.findings.iter().try_for_each(|finding| writeln!(out, "{finding}\n"));
    match printed.and_then(|()| writeln!(out, "{}", tally.summary())).and_then(|()| out.flush()) {
        // The status still counts when a reader such as `head` has seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::from(u8::from(tally.findings.errors() + tally.bad_files > 0))),
    }
}
