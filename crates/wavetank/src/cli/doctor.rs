//! `wavetank doctor`: what this machine has, and what to do about the rest.

use std::{
    io::{self, Write},
    process::{Command, ExitCode, Stdio},
};

use anyhow::Result;
use wavetank_comgr::Clang;
use wavetank_device::Config;

use crate::library;

/// A distribution, the releases that wavetank is tested with, and how to get one.
const CLIENTS: [(&str, &[&str], &str); 5] = [
    ("triton", &["3.8.", "3.9."], "pip install triton"),
    ("torch", &[], "install a CPU build of torch, for Triton's tensors"),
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

pub fn run(args: &Args) -> Result<ExitCode> {
    let config = Config::from_settings(args.gpu.iter().map(|gpu| ("gpu", gpu.as_str())))?;
    let library =
        library::unpack().map(|unpacked| unpacked.folder.display().to_string()).map_err(|error| format!("{error:#}"));
    let can_run = library.is_ok();
    let c_compiler = ["gcc", "clang"].into_iter().find_map(|name| output(name, &["--version"]));
    let mut findings = vec![
        ("vector level", Ok(config.vector.to_string())),
        ("cores", Ok(config.threads.to_string())),
        ("HIP library", library),
        (
            "C compiler",
            c_compiler
                .and_then(|text| text.lines().next().map(String::from))
                .ok_or("Triton needs one: install gcc".into()),
        ),
        (
            "GPU compiler",
            Clang::find(&config.target.to_string())
                .map(|clang| format!("{}, for {}", clang.0.display(), config.target))
                .map_err(|advice| format!("tinygrad and HIP C++ need one: {advice}")),
        ),
    ];
    findings.extend(python());
    let mut out = io::stdout().lock();
    for (name, finding) in findings {
        let (state, text) = finding.map_or_else(|advice| ("missing", advice), |found| ("ok", found));
        writeln!(out, "{state:<8} {name:<18} {text}")?;
    }
    // Everything else is only needed by some programs.
    Ok(if can_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
