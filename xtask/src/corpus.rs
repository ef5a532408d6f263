//! The corpus: kernels that Triton and clang compile, with answers from numpy. It is built from `corpus/`.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use anyhow::Result;

use crate::tools;

const PACKAGES: [&str; 4] = ["numpy", "triton==3.9.0", "ml_dtypes==0.7.0", "msgpack==1.2.4"];

/// The kernels, and the Python that gives their inputs and answers.
pub fn sources() -> PathBuf {
    tools::root().join("corpus/src")
}

/// Whether the kernel in this file uses what no other GPU has.
pub fn needs_gfx1250(source: &Path) -> bool {
    source.starts_with(sources().join("cdna5"))
}

/// The program that runs cases through the HIP API, and compares what they give.
pub fn runner() -> PathBuf {
    tools::root().join("corpus/run_cases.py")
}

/// A Python that can compile the cases.
pub fn python() -> Result<PathBuf> {
    tools::python(&PACKAGES)
}

/// The folder with a folder for each case. It is built again when a source has changed.
pub fn cases() -> Result<PathBuf> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = tools::lock(&LOCK);
    let folder = tools::cache("corpus")?;
    let cases = folder.join("cases");
    let stamp = folder.join("built");
    let wanted = digest()?;
    if fs::read_to_string(&stamp).is_ok_and(|built| built == wanted) {
        return Ok(cases);
    }
    tools::require_llvm()?;
    eprintln!("building the corpus");
    if cases.exists() {
        fs::remove_dir_all(&cases)?;
    }
    let mut build = Command::new(python()?);
    build.arg("-B").arg(tools::root().join("corpus/build.py")).arg(&cases);
    tools::output(build.env("TRITON_CACHE_DIR", folder.join("triton-cache")))?;
    fs::write(stamp, wanted)?;
    Ok(cases)
}

fn digest() -> Result<String> {
    let mut hasher = DefaultHasher::new();
    PACKAGES.hash(&mut hasher);
    for extension in ["py", "hip", "cl", "h"] {
        for file in tools::files(&sources(), extension)? {
            fs::read(file)?.hash(&mut hasher);
        }
    }
    Ok(hasher.finish().to_string())
}
