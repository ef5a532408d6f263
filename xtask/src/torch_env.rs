//! Python environments with PyTorch, Triton and pytest.
//!
//! Most suites use conda-forge's CPU build, with transformers. PyPI's wheels bring gigabytes of NVIDIA's libraries, so
//! only the tests of the torch device use those.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use anyhow::{Result, ensure};

use crate::tools::{self, output};

/// Names an environment to use as it is.
pub const VARIABLE: &str = "WAVETANK_TEST_TORCH_ENV";

/// The releases on PyPI that are tested, the newest first.
pub const WHEELS: [&str; 2] = ["2.16.0", "2.13.0"];

const CONDA: [&str; 4] = ["python=3.11", "pytorch-cpu=2.13.0", "pip", "numpy"];
const BESIDE_CONDA: [&str; 3] = ["triton==3.8.0", "transformers==5.27.1", "accelerate"];
const FOR_TESTS: [&str; 4] = ["numpy", "pytest==9.2.0", "pytest-xdist", "expecttest"];

/// The interpreter of the environment `name`, which `create` makes unless it was last made with `packages`.
fn environment(name: &str, packages: &[&str], create: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    // wavetank builds its device for torch, and Triton an extension.
    tools::require(&[("g++", "g++")])?;
    let prefix = tools::cache("torch")?.join(name);
    let python = prefix.join("bin/python");
    let stamp = prefix.join("installed");
    let wanted = packages.join("\n");
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
        eprintln!("installing {}", packages.join(" "));
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        create(&prefix)?;
        // Compiling every module takes longer than the tests that import a few of them.
        output(Command::new(&python).args(["-m", "pip", "install", "--quiet", "--no-compile"]).args(packages))?;
        fs::write(stamp, wanted)?;
    }
    Ok(python)
}

/// The interpreter with the CPU build. The first call installs about 3 GB.
pub fn python() -> Result<PathBuf> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = tools::lock(&LOCK);
    let packages = [&BESIDE_CONDA[..], &FOR_TESTS].concat();
    if let Some(prefix) = env::var_os(VARIABLE) {
        let python = std::path::absolute(prefix)?.join("bin/python");
        ensure!(python.exists(), "{VARIABLE} names no Python environment: {} is missing", python.display());
        return Ok(python);
    }
    environment("env", &packages, |prefix| {
        ensure!(
            output(Command::new("micromamba").arg("--version")).is_ok(),
            "install micromamba, or set {VARIABLE} to a Python environment with torch and {}",
            packages.join(", ")
        );
        tools::conda_create(prefix, &CONDA)
    })
}

/// The same, with more packages on top of it.
pub fn with_packages(packages: &[&str]) -> Result<PathBuf> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = tools::lock(&LOCK);
    environment("libraries", packages, |prefix| {
        output(Command::new(python()?).args(["-m", "venv", "--system-site-packages"]).arg(prefix)).map(drop)
    })
}

/// The interpreter of a new virtual environment after `pip install torch`, which brings Triton. It takes about 6 GB.
pub fn wheel(release: &str) -> Result<PathBuf> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = tools::lock(&LOCK);
    let torch = format!("torch=={release}");
    environment(&format!("wheel-{release}"), &[&[torch.as_str()][..], &FOR_TESTS].concat(), |prefix| {
        output(Command::new("python3").args(["-m", "venv"]).arg(prefix)).map(drop)
    })
}

/// Variables that keep Triton's and Inductor's compilations under `target`.
pub fn caches() -> Result<[(&'static str, PathBuf); 2]> {
    Ok([("TRITON_CACHE_DIR", tools::cache("triton")?), ("TORCHINDUCTOR_CACHE_DIR", tools::cache("inductor")?)])
}
