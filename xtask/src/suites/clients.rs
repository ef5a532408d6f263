//! Unmodified tinygrad and IREE programs, and the language model example.

use std::process::Command;

use anyhow::{Result, ensure};

use super::Session;
use crate::{tools, torch_env};

const PACKAGES: [&str; 4] = ["numpy", "tinygrad==0.14.0", "iree-base-compiler==3.14.0", "iree-base-runtime==3.14.0"];

fn gpus(session: &Session) -> &'static [&'static str] {
    if session.full { &["gfx950", "gfx942", "gfx90a", "gfx1100", "gfx1201", "gfx1250"] } else { &["gfx950", "gfx942"] }
}

pub fn frameworks(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    let wavetank = tools::wavetank()?;
    let python = tools::python(&PACKAGES)?;
    for gpu in gpus(session) {
        for client in ["tinygrad", "iree"] {
            let mut command = Command::new(&wavetank);
            command.args(["run", "--check", "--timeout=60", "--gpu", gpu, "--"]).arg(&python);
            command.arg(tools::root().join(format!("xtask/programs/clients/with_{client}.py"))).arg(gpu);
            session
                .record(format!("{client} on {gpu}"), tools::output(&mut command).map(|text| text.trim().to_owned()));
        }
    }
    let mut doctor = Command::new(&wavetank);
    doctor.arg("doctor").env("PATH", python.parent().unwrap_or(&python));
    let report = tools::output(&mut doctor).and_then(|text| {
        let says = |state: &str, part: &str| text.lines().any(|line| line.starts_with(state) && line.contains(part));
        ensure!(
            says("ok", "0.14.0") && says("missing", "install clang and lld") && says("missing", "pip install torch"),
            "{text}"
        );
        Ok("finds what is there, and advises on what is not")
    });
    session.record("doctor", report);
    Ok(())
}

pub fn model(session: &mut Session) -> Result<()> {
    let wavetank = tools::wavetank()?;
    let python = torch_env::python()?;
    for (index, gpu) in gpus(session).iter().enumerate() {
        // The small models compile the most kernels, so a sample runs them on one GPU.
        let chosen = if session.full || index == 0 { "test" } else { "smollm2" };
        let mut command = Command::new(&wavetank);
        command
            .args(["run", "--timeout=60", "--gpu", gpu])
            .args((session.full || index == 0).then_some("--check"))
            .arg("--")
            .arg(&python);
        command
            .args(["-B", "-m", "pytest", "-qs", "-p", "no:cacheprovider", "-k", chosen])
            .arg(tools::root().join("examples/llm"));
        let summary = |text: String| {
            text.lines().filter(|line| line.contains("agree") || line.contains("passed")).collect::<Vec<_>>().join("; ")
        };
        session.record(gpu, tools::output(&mut command).map(summary));
    }
    Ok(())
}
