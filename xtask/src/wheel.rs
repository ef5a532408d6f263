//! The wheel for users with no Rust. It is linked against the C library of manylinux2014, so it needs none newer.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::tools::{self, output};

const POLICY: &str = "manylinux_2_17_x86_64";

/// The root of a system with glibc 2.17.
fn old_system() -> Result<PathBuf> {
    let prefix = tools::cache("manylinux")?.join("env");
    let root = prefix.join("x86_64-conda-linux-gnu/sysroot");
    if !root.exists() {
        tools::conda_create(&prefix, &["sysroot_linux-64=2.17"]).context("the wheel needs micromamba")?;
    }
    Ok(root)
}

/// `pip wheel` for `source`, which is a folder or a URL.
pub fn builder(source: &str, folder: &Path) -> Result<Command> {
    let root = old_system()?.display().to_string();
    // gcc would look in the machine's own folders before those of a sysroot.
    let sysroot = [format!("--sysroot={root}"), format!("-B{root}/usr/lib64"), format!("-L{root}/usr/lib64")];
    // The machine's libgcc_s needs a newer C library, but it is not the one that will be loaded.
    let link_flags = sysroot.into_iter().chain(["-Wl,--allow-shlib-undefined".to_owned()]);
    let rust_flags: Vec<_> = link_flags.map(|flag| format!("-Clink-arg={flag}")).collect();
    let mut pip = Command::new(tools::python(&[])?);
    pip.args(["-m", "pip", "wheel", "--quiet", "--no-cache-dir", "--wheel-dir"]).arg(folder).arg(source);
    pip.env("MATURIN_PEP517_ARGS", "--compatibility manylinux2014");
    pip.env("CARGO_ENCODED_RUSTFLAGS", rust_flags.join("\x1f"));
    pip.env("CARGO_TARGET_DIR", tools::cache("manylinux/target")?);
    Ok(pip)
}

/// The wheel in `folder`, if auditwheel agrees with its name.
pub fn audited(folder: &Path) -> Result<PathBuf> {
    let wheel = tools::files(folder, "whl")?.pop().context("pip built no wheel")?;
    let verdict = output(Command::new(tools::python(&["auditwheel"])?).args(["-m", "auditwheel", "show"]).arg(&wheel))?;
    let verdict = verdict.split_whitespace().collect::<Vec<_>>().join(" ");
    ensure!(verdict.contains(&format!("consistent with the following platform tag: \"{POLICY}\"")), "{verdict}");
    ensure!(wheel.to_string_lossy().contains(POLICY), "{} is not named for {POLICY}", wheel.display());
    Ok(wheel)
}

/// `cargo xtask wheel`.
pub fn run() -> Result<()> {
    let folder = tools::emptied("dist")?;
    output(&mut builder(&tools::root().display().to_string(), &folder)?)?;
    println!("{}", audited(&folder)?.display());
    Ok(())
}
