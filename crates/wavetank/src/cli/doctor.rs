//! `wavetank doctor`: what this machine has, and what to do about the rest.

use std::{
    io::{self, Write},
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, ensure};
use wavetank_comgr::Clang;
use wavetank_device::Config;
use wavetank_sdk::{SELF_TEST, Toolchain};
use wavetank_system::printable;

use crate::{hipcc, library};

/// A distribution, the releases that wavetank is tested with, and how to get one.
const CLIENTS: [(&str, &[&str], &str); 5] = [
    ("triton", &["3.8.", "3.9."], "pip install triton"),
    ("torch", &[], "pip install torch, which brings Triton"),
    ("pytest", &[], "pip install pytest"),
    ("tinygrad", &["0.14."], "pip install tinygrad==0.14.0"),
    ("iree-base-runtime", &["3.14."], "pip install iree-base-compiler==3.14.0 iree-base-runtime==3.14.0"),
];

/// Prints the interpreter, whether its headers are there, and the version of each argument, a line each.
const SURVEY: &str = "
import importlib.metadata as metadata, os, platform, sys, sysconfig
print(platform.python_version(), 'at', sys.executable)
print(os.path.exists(os.path.join(sysconfig.get_path('include'), 'Python.h')))
for name in sys.argv[1:]:
    print(next((found.version for found in metadata.distributions(name=name)), ''))
";

/// Triton reads a kernel's source from its file.
const TRIAL: &str = "
import torch, triton, triton.language as tl

@triton.jit
def double(values):
    at = values + tl.arange(0, 4)
    tl.store(at, 2 * tl.load(at))

values = torch.arange(4.0, device='cuda')
double[(1,)](values)
assert values.tolist() == [0, 2, 4, 6], f'the kernel gave {values.tolist()}'
";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "G", help = crate::help::any_gpu("The GPU that the compilers must know"))]
    gpu: Option<String>,
}

/// What was found, or what to do.
type Finding = Result<String, String>;

fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let ran = Command::new(program).args(arguments).stdin(Stdio::null()).output().ok()?;
    ran.status.success().then(|| String::from_utf8_lossy(&ran.stdout).into_owned())
}

fn python() -> Vec<(&'static str, Finding)> {
    let arguments: Vec<_> = ["-c", SURVEY].into_iter().chain(CLIENTS.map(|(name, ..)| name)).collect();
    let Some(survey) = output("python3", &arguments) else {
        return vec![("python3", Err("install Python 3.10 or later, for Triton, tinygrad and IREE".into()))];
    };
    let mut lines = survey.lines();
    let mut findings = vec![("python3", Ok(lines.next().unwrap_or_default().to_owned()))];
    if lines.next() != Some("True") {
        findings.push(("Python.h", Err("Triton builds an extension with it: install python3-dev".into())));
    }
    findings.extend(CLIENTS.into_iter().zip(lines).map(|((name, tested, advice), version)| {
        let is_tested = tested.is_empty() || tested.iter().any(|release| version.starts_with(release));
        let remark =
            if is_tested { String::new() } else { format!(", which is untested; try {}x", tested.join("x or ")) };
        (name, if version.is_empty() { Err(advice.to_owned()) } else { Ok(format!("{version}{remark}")) })
    }));
    findings
}

/// A version says little about whether torch can be given a GPU, so this tries.
fn launch_a_kernel(config: &Config) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let program = folder.path().join("trial.py");
    std::fs::write(&program, TRIAL)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["run", "--quiet", "--gpu", &config.target.to_string(), "--", "python3"]).arg(program);
    let ran = command.stdin(Stdio::null()).output().context("cannot start a run")?;
    let errors = String::from_utf8_lossy(&ran.stderr);
    // What follows Python's last traceback.
    let cause = errors.rsplit("\n  File ").next().unwrap_or_default().lines().skip(1);
    let cause: Vec<_> = cause.skip_while(|line| line.starts_with(' ')).collect();
    ensure!(ran.status.success(), "a kernel does not run ({}): {}", ran.status, printable(&cause.join(" ")));
    Ok(format!("a kernel ran on {}, and gave the right values", config.target))
}

/// A compiler and headers can each be fine, and not fit together, so this tries.
fn build_and_run_hip(config: &Config) -> Result<String> {
    let gpu = config.target.to_string();
    let toolchain = Toolchain::find(&gpu, &library::unpack()?.cache)?;
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("trial.hip"), SELF_TEST)?;
    let steps = [("build", ["hipcc", "trial.hip", "-o", "trial"]), ("run", ["run", "--quiet", "--", "./trial"])];
    for (verb, arguments) in steps {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(arguments).env(Config::variable("gpu"), &gpu).current_dir(&folder);
        let ran = command.stdin(Stdio::null()).output().context("cannot start wavetank")?;
        let errors = String::from_utf8_lossy(&ran.stderr);
        let cause = errors.lines().find(|line| line.contains("error")).or(errors.lines().next()).unwrap_or_default();
        let advice = "`wavetank setup-hip` installs tools that work, which serve once ROCM_PATH is unset";
        ensure!(ran.status.success(), "a kernel does not {verb} ({}): {}; {advice}", ran.status, printable(cause));
    }
    Ok(format!("a kernel was built and ran on {gpu}: {}", hipcc::describe(&toolchain)?))
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let config = Config::from_settings(args.gpu.iter().map(|gpu| ("gpu", gpu.as_str())))?;
    let library =
        library::unpack().map(|unpacked| unpacked.folder.display().to_string()).map_err(|error| format!("{error:#}"));
    let can_run = library.is_ok();
    let host_compiler = ["c++", "g++", "clang++"].into_iter().find_map(|name| output(name, &["--version"]));
    let mut findings = vec![
        ("vector level", Ok(config.vector.to_string())),
        ("cores", Ok(config.threads.to_string())),
        ("HIP library", library),
        (
            "C++ compiler",
            host_compiler
                .and_then(|text| text.lines().next().map(String::from))
                .ok_or("torch and Triton need one: install g++".into()),
        ),
        (
            "GPU compiler",
            Clang::find(&config.target.to_string())
                .map(|clang| format!("{}, for {}", clang.0.display(), config.target))
                .map_err(|advice| format!("tinygrad needs one: {advice}")),
        ),
    ];
    findings.push(("HIP C++", build_and_run_hip(&config).map_err(|error| format!("{error:#}"))));
    findings.extend(python());
    let has = |wanted| findings.iter().any(|(name, finding)| *name == wanted && finding.is_ok());
    if can_run && has("torch") && has("triton") {
        findings.push(("Triton on torch", launch_a_kernel(&config).map_err(|error| format!("{error:#}"))));
    }
    let mut out = io::stdout().lock();
    for (name, finding) in findings {
        let (state, text) = finding.map_or_else(|advice| ("missing", advice), |found| ("ok", found));
        writeln!(out, "{state:<8} {name:<18} {text}")?;
    }
    // Everything else is only needed by some programs.
    Ok(if can_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
