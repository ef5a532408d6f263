//! `wavetank probe` with real compilers: the committed tables against a fresh sample, and the gate.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, anyhow, ensure};

use super::{Session, Skip};
use crate::tools;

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

    // The suite `python` leaves Triton's IR in this cache.
    let modules = tools::files(&tools::cache("triton")?, "llir")?;
    for kernel in ["add_kernel", "peek_kernel", "follow_kernel"] {
        let is_wanted = |module: &&PathBuf| {
            let metadata = fs::read_to_string(module.with_extension("json")).unwrap_or_default();
            let is_ours = || fs::read_to_string(module).is_ok_and(|text| text.contains("filename: \"kernels.py\""));
            module.file_stem().is_some_and(|stem| stem == kernel)
                && is_ours()
                && metadata.contains("\"arch\": \"gfx950\"")
        };
        let test = format!("gate, Triton's {kernel}");
        let Some(module) = modules.iter().find(is_wanted) else {
            session.skip(test, Skip::Missing("run the suite `python` first".into()));
            continue;
        };
        match probe("gate", module, "--strict --llvm 22 --targets gfx950")? {
            (true, _) => session.record(test, Ok("green")),
            // Only the parser points at a column.
            (_, report) if report.contains("| ^") => {
                session.skip(test, Skip::NewerIr);
            }
            (_, report) => session.record(test, Err::<&str, _>(anyhow!(report))),
        }
    }
    Ok(())
}
