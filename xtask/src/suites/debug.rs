//! `wavetank debug` on the examples, from a terminal and from Microsoft's client for editors; and the extension.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Session, hip::Tools};
use crate::{
    tools::{self, output},
    torch_env,
};

const GPUS: [&str; 2] = ["gfx950", "gfx1201"];
const PACKAGES: [&str; 5] = [
    "@vscode/debugadapter-testsupport@1.68.0",
    "@vscode/vsce@3.9.2",
    "eslint@9.39.5",
    "@eslint/js@9.39.5",
    "globals@17.15.1",
];

/// The folder that has npm's packages.
fn node_modules() -> Result<PathBuf> {
    tools::require(&[("node", "nodejs"), ("npm", "npm")])?;
    let folder = tools::cache("node")?;
    output(
        Command::new("npm")
            .args(["install", "--silent", "--no-audit", "--no-fund", "--prefix"])
            .arg(&folder)
            .args(PACKAGES),
    )?;
    Ok(folder.join("node_modules"))
}

fn in_terminal(scene: &str, gpu: &str, program: &[&Path]) -> Result<&'static str> {
    let mut driver = Command::new(tools::python(&[])?);
    driver.arg(tools::root().join("xtask/programs/debug/terminal.py")).arg(scene).arg(tools::wavetank()?);
    output(driver.args(["--gpu", gpu, "--"]).args(program).envs(torch_env::caches()?))?;
    Ok("each answer is as worked out from the source")
}

fn in_editor(modules: &Path, scene: &str, source: &Path, launch: &serde_json::Value) -> Result<&'static str> {
    let mut client = Command::new("node");
    client.arg(tools::root().join("xtask/programs/debug/client.js")).arg(scene).arg(tools::wavetank()?).arg(source);
    output(client.arg(launch.to_string()).env("NODE_PATH", modules).envs(torch_env::caches()?))?;
    Ok("it stops, reads, steps both ways, watches, and finds the cause")
}

fn packs(modules: &Path) -> Result<&'static str> {
    let file = tools::cache("node")?.join("wavetank.vsix");
    let mut vsce = Command::new(modules.join(".bin/vsce"));
    vsce.args(["package", "--allow-missing-repository", "--skip-license", "--no-dependencies", "--out"]).arg(&file);
    output(vsce.current_dir(tools::root().join("editors/vscode")))?;
    let listing = output(Command::new(tools::python(&[])?).args(["-m", "zipfile", "--list"]).arg(&file))?;
    ensure!(listing.contains("extension/extension.js"), "the package has\n{listing}");
    Ok("it packs into a .vsix")
}

fn lint(with: &Tools, modules: &Path) -> Result<&'static str> {
    output(Command::new(modules.join(".bin/eslint")).env("NODE_PATH", modules).current_dir(tools::root()))?;
    with.tidy(&["examples/debug/smooth.hip", "xtask/programs/debug/chatter.hip"])?;
    Ok("ESLint and clang-tidy find nothing")
}

pub fn run(session: &mut Session) -> Result<()> {
    let with = Tools::install()?;
    let python = torch_env::python()?;
    let modules = node_modules()?;
    let build = |source: &Path, name: &str| {
        let object = with.compile(&source.to_string_lossy(), name, &GPUS, &["-g", "-O0"])?;
        with.link(&object, name, None)
    };
    let hip_source = tools::root().join("examples/debug/smooth.hip");
    let script = tools::root().join("examples/debug/normalise.py");
    let smooth = build(&hip_source, "smooth")?;
    let chatter = build(&tools::root().join("xtask/programs/debug/chatter.hip"), "chatter")?;
    for gpu in GPUS {
        session.record(format!("HIP in a terminal, on {gpu}"), in_terminal("hip", gpu, &[&smooth]));
        session.record(format!("Triton in a terminal, on {gpu}"), in_terminal("triton", gpu, &[&python, &script]));
        session.record(format!("printf, malloc and assert, on {gpu}"), in_terminal("chatter", gpu, &[&chatter]));
        let launch = json!({"program": smooth, "gpu": gpu});
        session.record(format!("HIP in an editor, on {gpu}"), in_editor(&modules, "hip", &hip_source, &launch));
        let launch = json!({"program": script, "python": python, "gpu": gpu});
        session.record(format!("Triton in an editor, on {gpu}"), in_editor(&modules, "triton", &script, &launch));
    }
    session.record("the extension", packs(&modules));
    session.record("linters", lint(&with, &modules));
    Ok(())
}
