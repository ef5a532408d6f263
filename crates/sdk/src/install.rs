//! Puts HIP's headers, the device libraries and, if need be, a compiler into the user's cache.
//!
//! Only Debian packages the first two apart from the rest of ROCm. Its compiler needs a newer C library than most
//! systems have, so that comes from conda-forge.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    Invocation, Libraries, Toolchain,
    debian::Packages,
    output,
    toolchain::{bitcode_in, cached_folder, cached_root},
};

/// The device libraries are bitcode of this version, which no earlier clang reads.
const LLVM: u32 = 22;
/// HIP's and HSA's, and the libraries that are only headers. torch's own headers need Thrust's.
const HEADERS: [&str; 5] =
    ["libamdhip64-dev", "libhsa-runtime-dev", "libhipcub-dev", "librocprim-dev", "librocthrust-dev"];
const CONDA_COMMANDS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// A program that succeeds if a kernel gives the right values.
pub const SELF_TEST: &str = include_str!("self_test.hip");

/// Fails unless the tools in `root` can build a program.
fn try_out(root: &Path, gpu: &str, own: &Libraries) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let source = folder.path().join("self_test.hip");
    fs::write(&source, SELF_TEST)?;
    let arguments = [source.into(), "-o".into(), folder.path().join("self_test").into()];
    output(&mut Invocation::of_clang(&arguments, gpu, true).command(&Toolchain::at(root, gpu)?, root, own)).map(drop)
}

fn install_compiler(prefix: &Path) -> Result<()> {
    let is_there = |name: &&str| output(Command::new(name).arg("--version")).is_ok();
    let conda = CONDA_COMMANDS.into_iter().find(is_there).with_context(|| {
        format!("install clang and lld {LLVM} with clang's tools, or micromamba to fetch them, and run this again")
    })?;
    eprintln!("installing clang {LLVM} with {conda}");
    // An earlier attempt may have stopped halfway.
    let _ = fs::remove_dir_all(prefix);
    let mut create = Command::new(conda);
    create.args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge", "-p"]).arg(prefix);
    output(create.args(["clangxx", "clang-tools", "lld", "llvm-tools"].map(|package| format!("{package}={LLVM}"))))
        .map(drop)
}

/// Fills wavetank's `cache`, and checks that the result builds a program for `gpu`. `mirror` is one of Debian's.
pub fn install(cache: &Path, gpu: &str, mirror: Option<String>, own: &Libraries) -> Result<Toolchain> {
    let folder = cached_folder(cache);
    fs::create_dir_all(&folder)?;
    let in_use = File::open(&folder)?;
    // Without locks, as on some network file systems, two installs at once are not kept apart.
    let _ = in_use.lock();
    let root = cached_root(cache);
    if try_out(&root, gpu, own).is_ok() {
        return Toolchain::at(&root, gpu);
    }

    let device_libraries = format!("rocm-device-libs-{LLVM}");
    let packages = [&HEADERS[..], &[&device_libraries]].concat();
    let fetched = Packages::in_folder(&folder).with_mirror(mirror).add(&packages);
    fetched.context("cannot fetch HIP's headers from Debian; without apt, install ROCm's and set ROCM_PATH")?;
    // The lists of packages are larger than what was wanted of them.
    let _ = fs::remove_dir_all(folder.join("apt"));
    let unpacked = folder.join("root/usr");
    let bitcode = bitcode_in(&unpacked, gpu).with_context(|| format!("Debian has no device libraries for {gpu}"))?;

    let draft = tempfile::tempdir_in(&folder)?;
    fs::create_dir(draft.path().join("amdgcn"))?;
    symlink(bitcode, draft.path().join("amdgcn/bitcode"))?;
    for part in ["include", "share"] {
        symlink(unpacked.join(part), draft.path().join(part))?;
    }
    if try_out(draft.path(), gpu, own).is_err() {
        install_compiler(&folder.join("compiler"))?;
        symlink(folder.join("compiler"), draft.path().join("llvm"))?;
        try_out(draft.path(), gpu, own).context("the compiler that was installed builds no program")?;
    }
    let _ = fs::remove_dir_all(&root);
    fs::rename(draft.keep(), &root)?;
    Toolchain::at(&root, gpu)
}
