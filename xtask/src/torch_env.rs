//! A Python environment with CPU PyTorch, Triton, pytest and transformers.
//!
//! torch comes from conda-forge, because the wheel on PyPI needs gigabytes of NVIDIA's libraries.

use std::{env, fs, path::PathBuf, process::Command, sync::Mutex};

use anyhow::{Result, ensure};

use crate::tools::{self, output};

/// Names an environment to use as it is.
pub const VARIABLE: &str = "WAVETANK_TEST_TORCH_ENV";

const CONDA: [&str; 4] = ["python=3.11", "pytorch-cpu=2.13.0", "pip", "numpy"];
const PIP: [&str; 4] = ["triton==3.8.0", "pytest==9.2.0", "pytest-xdist", "transformers==5.27.1"];

/// The environment's interpreter. The first call installs about 3 GB.
pub fn python() -> Result<PathBuf> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = tools::lock(&LOCK);
    // Triton builds a C extension on first use.
    tools::require(&[("gcc", "gcc")])?;
    if let Some(prefix) = env::var_os(VARIABLE) {
        let python = std::path::absolute(prefix)?.join("bin/python");
        ensure!(python.exists(), "{VARIABLE} names no Python environment: {} is missing", python.display());
        return Ok(python);
    }
    let prefix = tools::cache("torch")?.join("env");
    let python = prefix.join("bin/python");
    let stamp = prefix.join("installed");
    let wanted = [CONDA, PIP].concat().join("\n");
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
        ensure!(
            output(Command::new("micromamba").arg("--version")).is_ok(),
            "install micromamba, or set {VARIABLE} to a Python environment with torch and {}",
            PIP.join(", ")
        );
        eprintln!("installing torch and Triton");
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let create = ["create", "--yes", "--quiet", "-c", "conda-forge", "-p"];
        output(Command::new("micromamba").args(create).arg(&prefix).args(CONDA))?;
        output(Command::new(&python).args(["-m", "pip", "install", "--quiet"]).args(PIP))?;
        fs::write(stamp, wanted)?;
    }
    Ok(python)
}
