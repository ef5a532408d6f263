//! `cargo install` gives a `wavetank` that needs nothing from the checkout, and it runs the bundled example.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use super::Session;
use crate::tools::{self, output};

pub fn run(session: &mut Session) -> Result<()> {
    let built = tools::wavetank()?;
    let example = built.with_file_name("matmul");
    for gpu in ["gfx950", "gfx942", "gfx90a"] {
        session.record(format!("example on {gpu}"), run_example(&built, &example, gpu));
    }
    let crate_folder = tools::root().join("crates/wavetank");
    session.record("--path", install(&["--path", &crate_folder.display().to_string()], &example));
    // It builds everything again, from the last commit.
    if session.full {
        session
            .record("--git", install(&["--git", &format!("file://{}", tools::root().display()), "wavetank"], &example));
    }
    Ok(())
}

fn install(source: &[&str], example: &Path) -> Result<String> {
    let root = tools::cache("installed")?;
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    output(cargo.args(["install", "--quiet", "--locked", "--force"]).args(source).arg("--root").arg(&root))?;
    run_example(&root.join("bin/wavetank"), example, "gfx950")
}

/// Runs a lone copy of `wavetank` from another folder, with an empty cache and none of Cargo's environment.
fn run_example(wavetank: &Path, example: &Path, gpu: &str) -> Result<String> {
    fs::remove_dir_all(tools::cache("alone")?)?;
    let home = tools::cache("alone")?;
    fs::copy(wavetank, home.join("wavetank"))?;
    let mut command = Command::new(home.join("wavetank"));
    command.env_clear().env("HOME", &home).current_dir("/").args(["run", "--gpu", gpu, "--"]).arg(example);
    let text = output(&mut command)?;
    ensure!(text.contains("values are right"), "it printed {text:?}");
    Ok(text.trim().to_owned())
}
