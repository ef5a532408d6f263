//! `wavetank probe` with real compilers: the committed tables against a fresh sample, and the gate.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, anyhow, ensure};

use super::{Session, Skip};
use crate::{tools, torch_env};

const SAMPLED_KEYS: u32 = 6;

/// Whether it passed, and what it said.
fn probe(action: &str, file: &Path, flags: &str) -> Result<(bool, String)> {
    let mut command = Command::new(tools::wavetank()?);
    let output = command.args(["probe", action]).arg(file).args(flags.split(' ')).output()?;
    let report = String::from_utf8_lossy(if output.stdout.is_empty() { &output.stderr } else { &output.stdout });
    Ok((output.status.success(), report.replace(&format!("{}: ", file.display()), "").trim_end().into()))
}

fn gate(name: &str, target: &str, expected: &str) -> Result<String> {
    let file = tools::root().join("crates/probe/tests").join(name);
    let (passed, report) = probe("gate", &file, &format!("--strict --llvm 22 --targets {target}"))?;
    ensure!(passed == (expected == "1 green") && report.contains(expected), "{report}");
    Ok(expected.into())
}

/// LLVM IR from Triton. The folder is emptied first, so that nothing of an earlier run is taken for it.
fn triton_modules() -> Result<Vec<PathBuf>> {
    let folder = tools::cache("probe-triton")?;
    fs::remove_dir_all(&folder)?;
    fs::create_dir(&folder)?;
    let mut command = Command::new(torch_env::python()?);
    command.args(["-B", "xtask/programs/triton_modules.py", "python/tests/sample_kernels.py"]).arg(&folder);
    tools::output(command.current_dir(tools::root()).env("TRITON_CACHE_DIR", folder.join("cache")))?;
    let modules = tools::files(&folder, "ll")?;
    ensure!(!modules.is_empty(), "Triton wrote no module");
    Ok(modules)
}

pub fn run(session: &mut Session) -> Result<()> {
    tools::require_probed_llvms()?;
    let keys = if session.full { u32::MAX } else { SAMPLED_KEYS };
    for table in tools::files(&tools::root().join("crates/probe/tables"), "json")? {
        let name = table.file_name().unwrap_or_default().display();
        match probe("drift", &table, &format!("--sample {keys} --seed {}", session.seed))? {
            (true, report) if report.contains("skipped") => session.skip(name, Skip::OtherLlvm(report)),
            (true, report) => session.record(name, Ok(report)),
            (false, report) => session.record(name, Err::<&str, _>(anyhow!(report))),
        }
    }
    session.record("gate, a good module", gate("convert.ll", "gfx950", "1 green"));
    session.record("gate, an illegal encoding", gate("convert.ll", "gfx942", "it links, but"));
    session.record("gate, a made-up intrinsic", gate("made_up.ll", "gfx950", "symbol: llvm.amdgcn.made.up"));

    for module in &triton_modules()? {
        let test = format!("gate, Triton's {}", module.file_stem().unwrap_or_default().display());
        match probe("gate", module, "--strict --llvm 22 --targets gfx950")? {
            (true, _) => session.record(test, Ok("green")),
            (_, report) if report.contains("unvalidated: this LLVM cannot parse") => {
                session.skip(test, Skip::NewerIr);
            }
            (_, report) => session.record(test, Err::<&str, _>(anyhow!(report))),
        }
    }
    Ok(())
}
