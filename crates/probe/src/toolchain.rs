//! Finds one LLVM's tools.

use std::{
    cmp::Reverse,
    env, fs,
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    process::{self, End},
    table::Compiler,
};

/// What compiles and links.
pub enum Tools {
    Clang {
        clang: PathBuf,
        linker: PathBuf,
    },
    /// The LLVM inside the Triton that this Python has.
    Triton {
        python: PathBuf,
    },
}

pub struct Toolchain {
    pub tools: Tools,
    pub compiler: Compiler,
}

fn ask(tool: &Path, question: &str) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let mut command = process::command(tool, scratch.path());
    command.arg(question);
    let (end, output) = process::run(command, Duration::from_secs(30))?;
    ensure!(end == End::Success, "`{} {question}` failed: {}", tool.display(), output.trim());
    Ok(output)
}

/// The release in a banner. One that is not recognised is unknown, and conflicts with none.
pub fn version_in(banner: &str) -> Option<String> {
    let after = ["clang version ", "LLVM version ", "LLD "].iter().find_map(|lead| banner.split_once(lead))?.1;
    let version = after.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    version.contains('.').then(|| version.to_owned())
}

/// Whether `version` is `wanted`, which may leave out the last parts.
pub fn is_release(version: &str, wanted: &str) -> bool {
    format!("{version}.").starts_with(&format!("{wanted}."))
}

/// ROCm's clang, then the one on the PATH, then those with a version in their names, newest first.
fn installed() -> Vec<PathBuf> {
    let rocm = env::var_os("ROCM_PATH").map(PathBuf::from).into_iter().chain(["/opt/rocm".into()]);
    let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let files = path.iter().flat_map(fs::read_dir).flatten().flatten();
    let mut numbered: Vec<(Reverse<u32>, PathBuf)> = files
        .filter_map(|file| {
            Some((Reverse(file.file_name().to_str()?.strip_prefix("clang-")?.parse().ok()?), file.path()))
        })
        .collect();
    numbered.sort_by_key(|&(version, _)| version);
    let folders = rocm.flat_map(|root| [root.join("llvm/bin"), root.join("lib/llvm/bin")]).chain(path);
    let all = folders.map(|folder| folder.join("clang")).chain(numbered.into_iter().map(|(_, path)| path));
    all.filter(|clang| clang.is_file()).filter_map(|clang| fs::canonicalize(clang).ok()).collect()
}

impl Toolchain {
    /// The tools in `folder` and no others. Without a folder, the first whole installation, of `release` if given.
    pub fn find(folder: Option<&Path>, release: Option<&str>) -> Result<Self> {
        let candidates = match folder {
            Some(folder) => {
                let clang = path::absolute(folder)?.join("clang");
                ensure!(clang.is_file(), "there is no clang in {}", folder.display());
                vec![clang]
            }
            None => installed(),
        };
        let mut first_error = None;
        for clang in candidates {
            match Self::around(clang, release) {
                Ok(tools) => return Ok(tools),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.context("there is no clang in a ROCm install or on the PATH; give --llvm-bin or --triton")?)
    }

    fn around(clang: PathBuf, release: Option<&str>) -> Result<Self> {
        let banner = ask(&clang, "--version")?;
        let compiler = Compiler { version: version_in(&banner), build: banner.lines().next().unwrap_or("").into() };
        if let (Some(version), Some(release)) = (&compiler.version, release) {
            ensure!(is_release(version, release), "{} is LLVM {version}, not {release}", clang.display());
        }
        let mut linker = clang.with_file_name("ld.lld");
        if !linker.is_file() {
            // A wrapper script has no linker beside it, but the clang behind it knows its own.
            linker = PathBuf::from(ask(&clang, "-print-prog-name=ld.lld").unwrap_or_default().trim());
            ensure!(linker.is_absolute() && linker.is_file(), "there is no ld.lld beside {}", clang.display());
        }
        let toolchain = Self { tools: Tools::Clang { clang, linker: linker.clone() }, compiler };
        toolchain.check_version(&linker)?;
        Ok(toolchain)
    }

    pub fn is_tritons(&self) -> bool {
        matches!(self.tools, Tools::Triton { .. })
    }

    /// Another tool of the same installation.
    pub fn beside(&self, name: &str) -> Result<PathBuf> {
        let Tools::Clang { clang, .. } = &self.tools else { bail!("Triton has no {name}") };
        let tool = clang.with_file_name(name);
        ensure!(tool.is_file(), "there is no {name} beside {}", clang.display());
        self.check_version(&tool)?;
        Ok(tool)
    }

    fn check_version(&self, tool: &Path) -> Result<()> {
        match (&self.compiler.version, version_in(&ask(tool, "--version")?)) {
            (Some(ours), Some(theirs)) if *ours != theirs => {
                bail!("the tools are from different versions: clang is {ours}, and {} is {theirs}", tool.display())
            }
            _ => Ok(()),
        }
    }
}
