//! Triton's own tutorials and a sample of its `test_core.py`, from a checkout that the user names.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{Session, Skip};
use crate::{
    outside,
    sample::{self, Outcome},
    tools::{self, output},
    torch_env,
};

const VARIABLE: &str = "WAVETANK_TEST_TRITON_SOURCE";
const TUTORIALS: [&str; 5] =
    ["01-vector-add", "02-fused-softmax", "03-matrix-multiplication", "05-layer-norm", "06-fused-attention"];
const SHORT_SAMPLE: usize = 60;
const FULL_SAMPLE: usize = 1600;

struct Tools {
    gpu: String,
    wavetank: PathBuf,
    python: PathBuf,
    source: PathBuf,
    scratch: PathBuf,
}

/// The cases of a sample that did not skip.
struct Sample {
    passed: Vec<String>,
    /// Each with its reason.
    failed: Vec<String>,
}

impl Sample {
    fn describe(&self) -> String {
        let all = self.passed.iter().chain(&self.failed);
        let functions: BTreeSet<_> = all.clone().filter_map(|case| case.split(['[', '\t']).next()).collect();
        format!("{} of {} cases from {} functions pass", self.passed.len(), all.count(), functions.len())
    }
}

impl Tools {
    fn python(&self) -> Command {
        let mut command = Command::new(&self.wavetank);
        command.args(["run", "--gpu", &self.gpu, "--timeout", "120"]);
        command.arg("--suppressions").arg(outside::suppressions());
        command.arg("--").arg(&self.python);
        command.current_dir(&self.scratch).env("TRITON_CACHE_DIR", &self.scratch);
        command.env("PYTHONPATH", tools::root().join("xtask/programs"));
        command
    }

    fn tutorial(&self, name: &str, autotune: &str) -> Result<&'static str> {
        let mut command = self.python();
        command.args(["-m", "tutorial"]).arg(self.source.join(format!("python/tutorials/{name}.py")));
        output(command.env("WAVETANK_AUTOTUNE", autotune).env("WAVETANK_CHECK", "all"))
            .map(|_| "its values are right, and it is clean")
    }

    fn sample(&self, name: &str, size: usize, seed: u64, options: &[&str]) -> Result<Sample> {
        let mut command = self.python();
        command.args(["-m", "pytest"]).args(options).arg(self.source.join("python/test/unit/language/test_core.py"));
        let mut sample = Sample { passed: Vec::new(), failed: Vec::new() };
        for case in sample::run(&mut command, &self.scratch.join(format!("{name}.tsv")), size, seed)? {
            match case.outcome {
                Outcome::Passed | Outcome::Idle => sample.passed.push(case.name),
                Outcome::Failed => sample.failed.push(format!("{}\t{}", case.name, case.reason)),
                _ => {}
            }
        }
        ensure!(sample.passed.len() + sample.failed.len() == size, "only {}", sample.describe());
        Ok(sample)
    }
}

fn judge(sample: &Sample) -> Result<String> {
    let report = [sample.describe()].iter().chain(&sample.failed).cloned().collect::<Vec<_>>().join("\n          ");
    ensure!(99 * sample.failed.len() <= sample.passed.len(), "{report}");
    Ok(report)
}

pub fn run(session: &mut Session) -> Result<()> {
    let Some(source) = env::var_os(VARIABLE) else {
        for part in ["tutorials", "test_core.py"] {
            session.skip(part, Skip::NoTritonCheckout(VARIABLE));
        }
        return Ok(());
    };
    let source = Path::new(&source).canonicalize().with_context(|| format!("{VARIABLE}={}", source.display()))?;
    ensure!(source.join("python/tutorials").is_dir(), "{} has no python/tutorials", source.display());
    let with = Tools {
        gpu: env::var("WAVETANK_GPU").unwrap_or("gfx950".to_owned()),
        wavetank: tools::wavetank()?,
        python: torch_env::python()?,
        source,
        scratch: tools::cache("triton")?,
    };

    let (size, autotune) = if session.full { (FULL_SAMPLE, "once") } else { (SHORT_SAMPLE, "first") };
    for (name, result) in TUTORIALS.iter().zip(tools::parallel(&TUTORIALS, |name| with.tutorial(name, autotune))) {
        session.record(name, result);
    }
    let sample = with.sample("test_core", size, session.seed, &[])?;
    session.record("test_core.py", judge(&sample));
    // Many cases check only what the compiler does, so the share that passes means little without this one.
    let baseline = with.sample("baseline", size, session.seed, &["--do-nothing"]).and_then(|baseline| {
        ensure!(baseline.passed.len() < sample.passed.len(), "as many cases pass as when kernels run");
        Ok(baseline.describe())
    });
    session.record("test_core.py when kernels do nothing", baseline);
    Ok(())
}
