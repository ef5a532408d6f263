//! `--profile`: pairs of kernels that differ in one known way, counts worked out from their source, and the page.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Session, hip::Tools, rocm::prints};
use crate::tools::{self, output};

const EXAMPLE: &str = "examples/profile/pairs.hip";
const CALIBRATED: [&str; 2] = ["gfx950", "gfx942"];
const UNCALIBRATED: &str = "gfx1201";
/// What slows the first kernel of each pair.
const CAUSES: [&str; 6] = [
    "LDS bank conflicts",
    "uncoalesced accesses",
    "cache bandwidth",
    "register spills",
    "low occupancy",
    "memory latency",
];

struct Pairs {
    with: Tools,
    program: PathBuf,
    folder: PathBuf,
}

fn read_json(path: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

impl Pairs {
    fn command(&self, gpu: &str, flags: &[&str]) -> Command {
        let mut command = Command::new(&self.with.wavetank);
        command.args(["run", "--gpu", gpu, "--profile"]).arg(&self.folder).args(flags).arg("--").arg(&self.program);
        command
    }

    fn profile(&self, gpu: &str, flags: &[&str], said: &str) -> Result<Value> {
        prints(&mut self.command(gpu, flags), true, &[said])?;
        read_json(&self.folder.join("profile.json"))
    }

    fn ranking(&self, gpu: &str) -> Result<String> {
        let profile = self.profile(gpu, &[], "times are estimates")?;
        let launches = profile["launches"].as_array().context("no launches")?;
        ensure!(launches.len() == 2 * CAUSES.len(), "{} launches", launches.len());
        let mut ratios = Vec::new();
        for (pair, cause) in launches.chunks(2).zip(CAUSES) {
            let [slow, fast] = [0, 1].map(|index| pair[index]["estimated_ns"].as_f64().unwrap_or_default());
            ensure!(slow >= 2.0 * fast && fast > 0.0 && pair[0]["bound"] == cause, "for {cause}: {pair:?}");
            ratios.push(format!("{:.1}", slow / fast));
        }
        Ok(format!("each cause is named, and costs {} times the time", ratios.join(", ")))
    }

    /// The trace's costs repeat too.
    fn repetition(&self) -> Result<&'static str> {
        let trace = format!("--trace={}", self.folder.display());
        let run = |threads: &str| -> Result<_> {
            let profile = self.profile(CALIBRATED[0], &[threads, &trace], "by the timing model's estimates")?;
            let graph = read_json(&self.folder.join("deps.json"))?;
            // The first task is a fill.
            ensure!(graph["tasks"][1]["cost"] == profile["launches"][0]["estimated_ns"], "the trace has another cost");
            Ok((profile["details"].clone(), graph["processes"][0]["critical_path"]["cost"].clone()))
        };
        ensure!(run("--threads=1")? == run("--threads=3")?, "the threads change the profile");
        Ok("one thread and three give the same profile")
    }

    fn work(&self) -> Result<&'static str> {
        let costs = |flags: &[&str]| -> Result<Vec<_>> {
            let mut command = Command::new(&self.with.wavetank);
            output(command.args(["run", "--trace"]).arg(&self.folder).args(flags).arg("--").arg(&self.program))?;
            let graph = read_json(&self.folder.join("deps.json"))?;
            ensure!(graph["processes"][0]["measure"] == "work", "the costs are no count of work");
            Ok(graph["tasks"].as_array().context("no tasks")?.iter().map(|task| task["cost"].as_u64()).collect())
        };
        let [one, three] = [costs(&["--threads=1"])?, costs(&["--threads=3"])?];
        ensure!(one == three, "one thread gives {one:?}, and three {three:?}");
        Ok("without a profile, a trace's count of work repeats")
    }

    fn counts(&self) -> Result<&'static str> {
        let profile = self.profile(UNCALIBRATED, &[], "no calibration for gfx1201")?;
        ensure!(profile["launches"][0]["estimated_ns"].is_null(), "it has an estimate");
        let count = |launch: usize, name: &str| profile["details"][launch]["counts"][name].as_u64().unwrap_or(0);
        let workgroups = |launch: usize| profile["details"][launch]["counted_workgroups"].as_u64().unwrap_or(0);
        // Each of 8 waves makes 256 reads, whose 32 lanes meet in one bank.
        ensure!(count(0, "lds_bank_conflicts") == workgroups(0) * 8 * 256 * 31, "{}", profile["details"][0]["counts"]);
        ensure!(count(1, "lds_bank_conflicts") == 0, "the padded tile has conflicts");
        // By columns each of 256 work-items reads a line of its own. By rows each of 8 waves does.
        let lines_each = |launch| count(launch, "cache_lines") / workgroups(launch).max(1);
        ensure!(lines_each(2) - lines_each(3) == 256 - 8, "{} and {} lines", lines_each(2), lines_each(3));
        Ok("conflicts and cache lines are those of the source")
    }

    fn foreign_file(&self) -> Result<&'static str> {
        let path = self.folder.join("profile.json");
        fs::write(&path, "mine")?;
        prints(&mut self.command(CALIBRATED[0], &[]), false, &["profile.json was not written by wavetank"])?;
        ensure!(fs::read(&path)? == b"mine", "it was replaced");
        fs::remove_file(path)?;
        Ok("it is left alone")
    }

    fn page(&self) -> Result<String> {
        tools::require_viewers()?;
        let mut command = Command::new(tools::python(&["playwright"])?);
        command.arg("-B").arg(tools::root().join("xtask/programs/profile_page.py"));
        Ok(output(command.args([&self.with.wavetank, &self.program, &self.folder]))?.trim().to_owned())
    }
}

pub fn run(session: &mut Session) -> Result<()> {
    let with = Tools::install()?;
    let source = tools::root().join(EXAMPLE);
    let gpus = [CALIBRATED[0], CALIBRATED[1], UNCALIBRATED];
    let object = with.compile(&source.to_string_lossy(), "pairs", &gpus, &["-gline-tables-only"])?;
    let pairs = Pairs { program: with.link(&object, "pairs", None)?, folder: tools::cache("profile")?, with };
    session.record("a file of the user's", pairs.foreign_file());
    for gpu in CALIBRATED {
        session.record(format!("six pairs on {gpu}"), pairs.ranking(gpu));
    }
    session.record("repetition", pairs.repetition());
    session.record("counts of work", pairs.work());
    session.record("counts alone", pairs.counts());
    session.record("the page", pairs.page());
    session.record("clang-tidy", pairs.with.tidy(&[EXAMPLE]).map(|()| "it finds nothing"));
    Ok(())
}
