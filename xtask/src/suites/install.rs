//! Each way of installing gives a `wavetank` that needs nothing from the checkout, and it runs the bundled example.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use super::Session;
use crate::{
    tools::{self, emptied, output},
    wheel,
};

pub fn from_checkout(session: &mut Session) -> Result<()> {
    let built = tools::wavetank()?;
    let example = built.with_file_name("matmul");
    for gpu in ["gfx950", "gfx942", "gfx90a"] {
        session.record(format!("example on {gpu}"), run_example(&built, &example, gpu));
    }
    let folder = tools::root().join("crates/wavetank");
    session.record("cargo install --path", cargo(&["--path", &folder.display().to_string()], &example));
    let checkout = tools::root().display().to_string();
    session.record("pip install .", pip(&checkout, &example));
    session.record("the action and the workflows", lint_workflows());
    Ok(())
}

/// Builds the last commit from nothing.
pub fn from_git(session: &mut Session) -> Result<()> {
    let example = tools::wavetank()?.with_file_name("matmul");
    let repository = format!("file://{}", tools::root().display());
    let for_pip = format!("git+{repository}");
    session.record("the manylinux wheel", portable_wheel(&for_pip, &example, session.full));
    if session.full {
        session.record("cargo install --git", cargo(&["--git", &repository, "wavetank"], &example));
        session.record("pip install git+file", pip(&for_pip, &example));
    }
    Ok(())
}

fn cargo(source: &[&str], example: &Path) -> Result<String> {
    let root = tools::cache("installed")?;
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    output(cargo.args(["install", "--quiet", "--locked", "--force"]).args(source).arg("--root").arg(&root))?;
    run_example(&root.join("bin/wavetank"), example, "gfx950")
}

fn portable_wheel(source: &str, example: &Path, is_optimised: bool) -> Result<String> {
    let folder = emptied("manylinux/dist")?;
    // Cargo takes what it built from an earlier commit's checkout to be up to date.
    emptied("manylinux/target")?;
    let mut builder = wheel::builder(source, &folder)?;
    // This takes a third of the time, and packages and links the same files.
    if !is_optimised {
        builder.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0").env("CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS", "true");
    }
    output(&mut builder)?;
    let works = pip(&wheel::audited(&folder)?.display().to_string(), example)?;
    carries_nothing_newer(&tools::cache("installed-venv")?.join("bin/wavetank"))?;
    Ok(format!("it passes auditwheel; {works}"))
}

/// auditwheel cannot see the libraries that the command carries, and the linker leaves a symbol that it has not
/// found in them with no version.
fn carries_nothing_newer(wavetank: &Path) -> Result<()> {
    let cache = emptied("manylinux/cache")?;
    for words in ["run --rocm true", "hook"] {
        output(Command::new(wavetank).args(words.split(' ')).env("XDG_CACHE_HOME", &cache))?;
    }
    let carried = [tools::files(&cache, "so")?, tools::files(&cache, "7")?].concat();
    ensure!(carried.len() >= 6, "it unpacked only {carried:?}");
    for library in carried {
        let symbols = output(Command::new("llvm-nm-22").args(["--dynamic", "--undefined-only"]).arg(&library))?;
        let is_unversioned = |line: &&str| line.trim_start().starts_with("U ") && !line.contains('@');
        let lacking: Vec<_> = symbols.lines().filter(is_unversioned).collect();
        ensure!(lacking.is_empty(), "{} needs {lacking:?}, which glibc 2.17 lacks", library.display());
    }
    Ok(())
}

fn lint_workflows() -> Result<&'static str> {
    let prefix = tools::cache("actionlint")?.join("env");
    if !prefix.exists() {
        tools::conda_create(&prefix, &["actionlint", "shellcheck"])?;
    }
    let guide = fs::read_to_string(tools::root().join("docs/guides/triton-in-ci.md"))?;
    let example =
        guide.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).context("it has no workflow")?;
    let file = tools::cache("actionlint")?.join("guide.yml");
    fs::write(&file, example)?;
    let workflows = tools::files(&tools::root().join(".github/workflows"), "yml")?;
    let mut lint = Command::new(prefix.join("bin/actionlint"));
    output(
        lint.arg("-shellcheck").arg(prefix.join("bin/shellcheck")).args(workflows).arg(file).current_dir(tools::root()),
    )?;
    Ok("actionlint finds nothing")
}

fn pip(source: &str, example: &Path) -> Result<String> {
    let venv = emptied("installed-venv")?;
    output(Command::new(tools::python(&[])?).args(["-m", "venv"]).arg(&venv))?;
    output(Command::new(venv.join("bin/pip")).args(["install", "--quiet", "--no-cache-dir", source, "pytest"]))?;
    fs::write(venv.join("test_gpu.py"), "import os\ndef test_gpu(): assert os.environ['WAVETANK_GPU'] == 'gfx942'\n")?;
    let mut pytest = Command::new(venv.join("bin/pytest"));
    let text = output(pytest.args(["--wavetank-gpu", "gfx942", "test_gpu.py"]).current_dir(&venv))?;
    ensure!(text.contains("1 passed"), "pytest printed {text}");
    Ok(run_example(&venv.join("bin/wavetank"), example, "gfx950")? + ", and the pytest plugin works")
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
