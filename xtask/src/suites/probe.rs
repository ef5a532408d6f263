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

fn gate(name: &str, target: &str, llvm: &str, expected: &str) -> Result<String> {
    let file = tools::root().join("crates/probe/tests").join(name);
    let (passed, report) = probe("gate", &file, &format!("--strict {llvm} --targets {target}"))?;
    ensure!(passed == (expected == "1 green") && report.contains(expected), "{report}");
    Ok(expected.into())
}

/// Sweeps an intrinsic that AMD's manuals give to gfx950 alone, and one that is made up.
fn sweep_with(llvm: &str) -> Result<String> {
    let folder = tools::cache("probe-sweep")?;
    let declarations = folder.join("declarations.ll");
    let swap = "declare { i32, i32 } @llvm.amdgcn.permlane32.swap(i32, i32, i1, i1)";
    fs::write(&declarations, format!("{swap}\ndeclare i32 @llvm.amdgcn.made.up()\n"))?;
    let mut command = Command::new(tools::wavetank()?);
    command.args(["probe", "sweep", llvm, "--targets", "gfx90a,gfx950", "--decls"]).arg(declarations);
    let summary = tools::output(command.arg("-o").arg(folder.join("table.json")))?;
    ensure!(summary.contains("1 ok, 1 arch_absent, 2 name_absent"), "{summary}");
    Ok(summary.trim().to_owned())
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
    session.record("gate, a good module", gate("convert.ll", "gfx950", "--llvm 22", "1 green"));
    session.record("gate, an illegal encoding", gate("convert.ll", "gfx942", "--llvm 22", "it links, but"));
    session
        .record("gate, a made-up intrinsic", gate("made_up.ll", "gfx950", "--llvm 22", "symbol: llvm.amdgcn.made.up"));

    let triton = format!("--triton={}", torch_env::python()?.display());
    session.record("Triton's LLVM, a good module", gate("convert.ll", "gfx950", &triton, "1 green"));
    session.record(
        "Triton's LLVM, a made-up intrinsic",
        gate("made_up.ll", "gfx950", &triton, "symbol: llvm.amdgcn.made.up"),
    );
    session.record("Triton's LLVM, a sweep", sweep_with(&triton));
    for module in &triton_modules()? {
        let test = format!("gate, Triton's {}", module.file_stem().unwrap_or_default().display());
        let (is_green, report) = probe("gate", module, &format!("--strict {triton} --targets gfx950"))?;
        session.record(&test, if is_green { Ok("green") } else { Err(anyhow!(report)) });
        // LLVM 22 cannot parse all that a newer one prints, which says nothing against the module.
        let (passes, report) = probe("gate", module, "--llvm 22 --targets gfx950")?;
        session.record(format!("{test}, with LLVM 22"), if passes { Ok("not failed") } else { Err(anyhow!(report)) });
    }
    Ok(())
}
