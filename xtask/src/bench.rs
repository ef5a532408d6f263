//! Installs what the benchmark in `bench/` needs, and runs it.

use std::{env, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{corpus, tools, torch_env};

const AITER_VARIABLE: &str = "WAVETANK_TEST_AITER_SOURCE";

pub fn run(part: Option<&str>, refits: bool) -> Result<()> {
    if refits {
        return beside_hardware(&["--fit"]);
    }
    tools::require_llvm()?;
    let parts = [
        ("run", kernels as fn() -> Result<()>),
        ("layers", layers),
        ("instructions", instructions),
        ("triton", triton),
        ("torch", torch),
        ("compile", compiler),
        ("trace", tracing),
        ("translate", translator),
        ("debug", debugger),
        ("gpus", idle_gpus),
        ("profile", profiler),
        ("timing", || beside_hardware(&[])),
    ];
    // The last needs a checkout, so it runs only if it is named.
    parts
        .into_iter()
        .filter(|&(name, _)| part.map_or(name != "timing", |part| part == name))
        .try_for_each(|(_, measure)| measure())
}

fn script(name: &str, arguments: &[&Path]) -> Result<()> {
    script_in(&tools::python(&["numpy", "triton==3.9.0"])?, name, arguments)
}

fn script_in(python: &Path, name: &str, arguments: &[&Path]) -> Result<()> {
    let status = Command::new(python).arg("-B").arg(tools::root().join("bench").join(name)).args(arguments).status()?;
    ensure!(status.success(), "the benchmark ended with {status}");
    Ok(())
}

fn layers() -> Result<()> {
    script_in(&torch_env::python()?, "layers.py", &[&tools::wavetank()?])
}

fn cargo_bench(package: &str, name: &str, arguments: &[&str]) -> Result<()> {
    let mut command = Command::new(env!("CARGO"));
    command.args(["bench", "--quiet", "--locked", "--package", package, "--bench", name, "--"]).args(arguments);
    let status = command.current_dir(tools::root()).status()?;
    ensure!(status.success(), "the benchmark ended with {status}");
    Ok(())
}

fn instructions() -> Result<()> {
    cargo_bench("wavetank-engine", "instructions", &[])
}

fn beside_hardware(flags: &[&str]) -> Result<()> {
    let checkout =
        env::var(AITER_VARIABLE).with_context(|| format!("set {AITER_VARIABLE} to a checkout of ROCm/aiter"))?;
    let checkout = std::path::absolute(checkout)?;
    cargo_bench("wavetank-device", "timing", &[&[&*checkout.to_string_lossy()], flags].concat())
}

fn profiler() -> Result<()> {
    script("profiler.py", &[&tools::wavetank()?])
}

fn triton() -> Result<()> {
    script_in(&torch_env::python()?, "triton_speed.py", &[&tools::wavetank()?])
}

fn torch() -> Result<()> {
    let mut command = Command::new(tools::wavetank()?);
    command.args(["run", "--quiet", "--"]).arg(torch_env::python()?).arg("-B");
    let status = command.arg(tools::root().join("bench/torch_operators.py")).status()?;
    ensure!(status.success(), "the benchmark ended with {status}");
    Ok(())
}

fn compiler() -> Result<()> {
    script("compiler.py", &[&tools::wavetank()?])
}

fn debugger() -> Result<()> {
    script("debugger.py", &[&tools::wavetank()?])
}

fn idle_gpus() -> Result<()> {
    script("gpus.py", &[&tools::wavetank()?])
}

fn tracing() -> Result<()> {
    script("tracing.py", &[&tools::wavetank()?, &torch_env::python()?])
}

fn translator() -> Result<()> {
    let corpus = corpus::cases()?;
    let aiter = tools::aiter()?.join("aiter_meta/hsa/gfx950");
    script("translator.py", &[&tools::wavetank()?, &corpus::runner(), &corpus, &aiter])
}

fn kernels() -> Result<()> {
    tools::require(&[("oclgrind", "oclgrind")])?;
    if !Path::new("/etc/OpenCL/vendors/pocl.icd").exists() {
        tools::apt_install(&["pocl-opencl-icd", "ocl-icd-libopencl1"])?;
    }
    let wavetank = tools::wavetank()?;
    script("run.py", &[&wavetank, &wavetank.with_file_name("matmul")])
}
