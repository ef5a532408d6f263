//! Finds HIP's headers, the device libraries and a compiler.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use wavetank_comgr::Clang;

const HEADER: &str = "include/hip/hip_runtime.h";
/// Where AMD's packages, Debian's, Fedora's and conda's keep each part, within the folder that has [`HEADER`].
const BITCODE_FOLDERS: [&str; 6] = [
    "amdgcn/bitcode",
    "lib/llvm/lib/clang/*/lib/amdgcn/bitcode",
    "lib/llvm-*/lib/clang/*/amdgcn/bitcode",
    "lib64/rocm/llvm/lib/clang/*/amdgcn/bitcode",
    "lib/*/amdgcn/bitcode",
    "lib/amdgcn/bitcode",
];
const COMPILERS: [&str; 4] =
    ["llvm/bin/clang++", "lib/llvm/bin/clang++", "lib64/rocm/llvm/bin/clang++", "bin/amdclang++"];
const LIBRARY_FOLDERS: [&str; 3] = ["lib", "lib64", "lib/x86_64-linux-gnu"];
const ADVICE: &str = "run `wavetank setup-hip`, which needs no root";

/// What builds HIP programs for one GPU.
pub struct Toolchain {
    /// The folder whose `include` has HIP's headers.
    pub root: PathBuf,
    /// The folder of the device libraries.
    pub bitcode: PathBuf,
    /// A clang.
    pub compiler: PathBuf,
    /// The folder of AMD's own HIP library, if the root has one.
    pub libraries: Option<PathBuf>,
}

/// The folder that `wavetank setup-hip` fills, within wavetank's cache.
pub(crate) fn cached_folder(cache: &Path) -> PathBuf {
    cache.join("sdk")
}

/// The part of that which is laid out as ROCm is. It comes last, so that it is there only when all else is.
pub(crate) fn cached_root(cache: &Path) -> PathBuf {
    cached_folder(cache).join("rocm")
}

/// The last path within `root` that matches the first of `patterns` to match any.
fn matching(root: &Path, patterns: &[&str], is_wanted: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    let root = glob::Pattern::escape(root.to_str()?);
    let last = |pattern| glob::glob(&format!("{root}/{pattern}")).ok()?.flatten().filter(|path| is_wanted(path)).last();
    patterns.iter().find_map(last)
}

pub(crate) fn bitcode_in(root: &Path, gpu: &str) -> Option<PathBuf> {
    let for_gpu = format!("oclc_isa_version_{}.bc", gpu.trim_start_matches("gfx"));
    matching(root, &BITCODE_FOLDERS, |folder| folder.join(&for_gpu).exists())
}

/// The folders that may hold an installed ROCm.
fn installed_roots() -> impl Iterator<Item = PathBuf> {
    let named = ["ROCM_HOME", "HIP_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let around_hipcc = |entry: PathBuf| Some(entry.join("hipcc").canonicalize().ok()?.parent()?.parent()?.to_owned());
    let by_path: Vec<_> = env::split_paths(&path).filter_map(around_hipcc).collect();
    named.chain(by_path).chain(["/opt/rocm".into(), "/usr".into()])
}

impl Toolchain {
    /// That of `ROCM_PATH`, or else of an installed ROCm that knows `gpu`, or else the one in wavetank's `cache`.
    pub fn find(gpu: &str, cache: &Path) -> Result<Self> {
        if let Some(root) = env::var_os("ROCM_PATH").filter(|root| !root.is_empty()) {
            let root = std::path::absolute(root)?;
            let complaint = |error| anyhow!("ROCM_PATH is {}, but {error:#}", root.display());
            return Self::at(&root, gpu).map_err(complaint);
        }
        let mut problem = None;
        for root in installed_roots().chain([cached_root(cache)]).filter(|root| root.join(HEADER).exists()) {
            match Self::at(&root, gpu) {
                Ok(toolchain) => return Ok(toolchain),
                Err(error) => problem = Some(format!("HIP's headers are in {}, but {error:#}", root.display())),
            }
        }
        bail!("{}; {ADVICE}", problem.unwrap_or_else(|| "HIP's headers are not installed".to_owned()))
    }

    pub(crate) fn at(root: &Path, gpu: &str) -> Result<Self> {
        if !root.join(HEADER).exists() {
            bail!("that has no {HEADER}; unset it, and if no ROCm is installed, {ADVICE}");
        }
        let bitcode = bitcode_in(root, gpu).with_context(|| format!("that has no device libraries for {gpu}"))?;
        // Debian keeps the libraries in the folder of the compiler that made them.
        let beside_bitcode =
            bitcode.ancestors().nth(5).filter(|it| it.starts_with(root)).map(|it| it.join("bin/clang++"));
        let own = matching(root, &COMPILERS, Path::exists).or(beside_bitcode.filter(|path| path.exists()));
        let compiler = match own.filter(|_| env::var_os(Clang::VARIABLE).is_none()) {
            Some(own) => own,
            None => Clang::find(gpu).map_err(|advice| anyhow!(advice))?.0.into(),
        };
        let libraries = matching(root, &LIBRARY_FOLDERS, |folder| folder.join("libamdhip64.so").exists());
        Ok(Self { root: root.to_owned(), bitcode, compiler, libraries })
    }

    /// The version of HIP that its headers have, such as `7.2.53211`.
    pub fn version(&self) -> Result<String> {
        let path = self.root.join("include/hip/hip_version.h");
        let header = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let part = |name| header.lines().find_map(|line| line.strip_prefix(&format!("#define HIP_VERSION_{name} ")));
        let parts: Option<Vec<_>> =
            ["MAJOR", "MINOR", "PATCH"].into_iter().map(|name| Some(part(name)?.trim())).collect();
        Ok(parts.with_context(|| format!("{} has no version", path.display()))?.join("."))
    }
}
