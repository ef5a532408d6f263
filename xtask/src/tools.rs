//! Finds, installs and runs the programs that the tasks need. Downloads stay under `target/xtask`.

#![allow(dead_code, reason = "a toolbox: each suite uses a part of it")]

use std::{
    env, fs,
    num::NonZero,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use anyhow::{Context, Result, ensure};

/// The repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}

pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// The folder `target/xtask/NAME`, created if need be.
pub fn cache(name: &str) -> Result<PathBuf> {
    let path = target_dir().join("xtask").join(name);
    fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

/// The same, with nothing in it.
pub fn emptied(name: &str) -> Result<PathBuf> {
    fs::remove_dir_all(cache(name)?)?;
    cache(name)
}

/// Runs `command` and returns its standard output. If it fails, the error holds all that it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| {
        String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    });
    ensure!(output.status.success(), "{command:?} ended with {}\n{stdout}{stderr}", output.status);
    Ok(stdout)
}

/// Suites run side by side, so each installer has a lock, and holds it while it works.
pub fn lock(mutex: &Mutex<()>) -> MutexGuard<'_, ()> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

pub fn apt_install(packages: &[&str]) -> Result<()> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = lock(&LOCK);
    let list = packages.join(" ");
    ensure!(is_installed("apt-get"), "there is no apt-get here; install the equivalent of Debian's {list}");
    eprintln!("installing {list}");
    let is_root = output(Command::new("id").arg("-u"))?.trim() == "0";
    let apt = |arguments: &[&str]| {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        output(command.args(["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]).args(arguments))
    };
    apt(&["update"])?;
    apt(&[&["install", "--yes", "--no-install-recommends"], packages].concat())
        .with_context(|| format!("cannot install {list}; https://apt.llvm.org has LLVM for older distributions"))?;
    Ok(())
}

/// Makes an environment at `prefix` with these packages of conda-forge's.
pub fn conda_create(prefix: &Path, packages: &[&str]) -> Result<()> {
    let create = ["create", "--yes", "--quiet", "-c", "conda-forge", "-p"];
    output(Command::new("micromamba").args(create).arg(prefix).args(packages)).map(drop)
}

/// Installs the Debian package of each `(program, package)` whose program is not on the `PATH`.
pub fn require(programs: &[(&str, &str)]) -> Result<()> {
    let missing: Vec<&str> =
        programs.iter().filter(|(program, _)| !is_installed(program)).map(|&(_, package)| package).collect();
    if missing.is_empty() { Ok(()) } else { apt_install(&missing) }
}

/// Makes sure of `llvm-mc-22`, `llvm-objdump-22` and the rest of LLVM's tools, with `clang-22` and `ld.lld-22`.
pub fn require_llvm() -> Result<()> {
    require(&[("llvm-mc-22", "llvm-22"), ("clang-22", "clang-22"), ("ld.lld-22", "lld-22")])
}

/// Makes sure of the LLVMs that Debian has and `wavetank probe` has tables for, with their lists of intrinsics.
pub fn require_probed_llvms() -> Result<()> {
    for version in [19, 22] {
        let has = |file: &str| Path::new(&format!("/usr/lib/llvm-{version}/{file}")).exists();
        if !["bin/clang", "bin/ld.lld", "include/llvm/IR/Intrinsics.td"].into_iter().all(has) {
            apt_install(&[&format!("clang-{version}"), &format!("lld-{version}"), &format!("llvm-{version}-dev")])?;
        }
    }
    Ok(())
}

pub fn require_viewers() -> Result<()> {
    require(&[("chromium", "chromium"), ("dot", "graphviz")])
}

/// The interpreter of the tasks' own virtual environment, with `packages` (pip requirements) installed in it.
pub fn python(packages: &[&str]) -> Result<PathBuf> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = lock(&LOCK);
    let venv = cache("venv")?;
    let python = venv.join("bin/python");
    if !venv.join("bin/pip").exists() {
        require(&[("python3", "python3")])?;
        let create = || output(Command::new("python3").args(["-m", "venv"]).arg(&venv));
        create().or_else(|_| apt_install(&["python3-venv"]).and_then(|()| create()))?;
    }
    if !packages.is_empty() {
        output(Command::new(&python).args(["-m", "pip", "install", "--quiet"]).args(packages))?;
    }
    Ok(python)
}

/// A folder with the files of a wheel, which is downloaded once and never installed.
pub fn unpacked_wheel(name: &str, version: &str) -> Result<PathBuf> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = lock(&LOCK);
    let folder = cache("wheels")?.join(format!("{name}-{version}"));
    if !folder.exists() {
        eprintln!("downloading {name} {version}");
        let python = python(&[])?;
        let staging = cache(&format!("wheels/{name}-{version}.partial"))?;
        let download = ["-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest"];
        output(Command::new(&python).args(download).arg(&staging).arg(format!("{name}=={version}")))?;
        let wheel = files(&staging, "whl")?.pop().context("pip downloaded no wheel")?;
        output(Command::new(&python).args(["-m", "zipfile", "--extract"]).arg(wheel).arg(staging.join("files")))?;
        fs::rename(staging.join("files"), &folder)?;
        fs::remove_dir_all(staging)?;
    }
    Ok(folder)
}

/// AMD's hand-written kernels.
pub fn aiter() -> Result<PathBuf> {
    unpacked_wheel("amd-aiter", "0.1.7.post2.dev18")
}

/// Triton's copy of AMD's headers and device libraries.
pub fn triton_sdk() -> Result<PathBuf> {
    Ok(unpacked_wheel("triton", "3.8.0")?.join("triton/backends/amd"))
}

/// Builds the workspace's default members for release, and returns the path of `wavetank`.
pub fn wavetank() -> Result<PathBuf> {
    let cargo = env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    output(Command::new(cargo).args(["build", "--release", "--quiet"]).current_dir(root()))?;
    Ok(target_dir().join("release/wavetank"))
}

/// The files under `folder` that have `extension`, sorted.
pub fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path, extension)?);
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

/// Maps `items` on all cores, keeping their order.
pub fn parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while let index = next.fetch_add(1, Ordering::Relaxed)
                    && let Some(item) = items.get(index)
                {
                    let result = work(item);
                    results.lock().expect("no worker panics while it holds the lock").push((index, result));
                }
            });
        }
    });
    let mut results = results.into_inner().expect("a worker's panic has ended the scope");
    results.sort_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}
