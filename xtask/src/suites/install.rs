//! Each way of installing gives a `wavetank` that needs nothing from the checkout, and it runs the bundled example.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::Session;
use crate::tools::{self, output};

pub fn from_checkout(session: &mut Session) -> Result<()> {
    let built = tools::wavetank()?;
    let example = built.with_file_name("matmul");
    for gpu in ["gfx950", "gfx942", "gfx90a"] {
        session.record(format!("example on {gpu}"), run_example(&built, &example, gpu));
    }
    let folder = tools::root().join("crates/wavetank");
    session.record("cargo install --path", cargo(&["--path", &folder.display().to_string()], &example, true));
    session.record("pip install of a wheel", wheel().and_then(|wheel| pip(&wheel, &example, true)));
    Ok(())
}

/// Builds the last commit from nothing.
pub fn from_git(session: &mut Session) -> Result<()> {
    let example = tools::wavetank()?.with_file_name("matmul");
    // Cargo takes what it built from an earlier commit's checkout to be up to date.
    emptied("unoptimised")?;
    let repository = format!("file://{}", tools::root().display());
    session.record("cargo install --git", cargo(&["--git", &repository, "wavetank"], &example, session.full));
    session.record("pip install git+file", pip(&format!("git+{repository}"), &example, session.full));
    Ok(())
}

/// A sample builds without optimising, which takes a third of the time and packages the same files.
fn build(command: &mut Command, optimised: bool) -> Result<String> {
    if !optimised {
        command.env("CARGO_TARGET_DIR", tools::cache("unoptimised")?);
        command.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0").env("CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS", "true");
    }
    output(command)
}

fn cargo(source: &[&str], example: &Path, optimised: bool) -> Result<String> {
    let root = tools::cache("installed")?;
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    build(cargo.args(["install", "--quiet", "--locked", "--force"]).args(source).arg("--root").arg(&root), optimised)?;
    run_example(&root.join("bin/wavetank"), example, "gfx950")
}

fn wheel() -> Result<String> {
    let folder = emptied("dist")?;
    output(
        Command::new(tools::python(&[])?).args(["-m", "pip", "wheel", "--quiet", "-w"]).arg(&folder).arg(tools::root()),
    )?;
    Ok(tools::files(&folder, "whl")?.pop().context("pip built no wheel")?.display().to_string())
}

fn pip(source: &str, example: &Path, optimised: bool) -> Result<String> {
    let venv = emptied("installed-venv")?;
    output(Command::new(tools::python(&[])?).args(["-m", "venv"]).arg(&venv))?;
    build(
        Command::new(venv.join("bin/pip")).args(["install", "--quiet", "--no-cache-dir", source, "pytest"]),
        optimised,
    )?;
    fs::write(venv.join("test_gpu.py"), "import os\ndef test_gpu(): assert os.environ['WAVETANK_GPU'] == 'gfx942'\n")?;
    let mut pytest = Command::new(venv.join("bin/pytest"));
    let text = output(pytest.args(["--wavetank-gpu", "gfx942", "test_gpu.py"]).current_dir(&venv))?;
    ensure!(text.contains("1 passed"), "pytest printed {text}");
    Ok(run_example(&venv.join("bin/wavetank"), example, "gfx950")? + ", and the pytest plugin works")
}

fn emptied(name: &str) -> Result<PathBuf> {
    fs::remove_dir_all(tools::cache(name)?)?;
    tools::cache(name)
}

/// Runs a lone copy of `wavetank` from another folder, with an empty cache and none of Cargo's environment.
fn run_example(wavetank: &Path, example: &Path, gpu: &str) -> Result<String> {
    let home = emptied("alone")?;
    fs::copy(wavetank, home.join("wavetank"))?;
    let mut command = Command::new(home.join("wavetank"));
    command.env_clear().env("HOME", &home).current_dir("/").args(["run", "--gpu", gpu, "--"]).arg(example);
    let text = output(&mut command)?;
    ensure!(text.contains("values are right"), "it printed {text:?}");
    Ok(text.trim().to_owned())
}
