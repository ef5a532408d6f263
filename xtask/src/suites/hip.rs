//! A HIP C++ program built by clang against AMD's headers, and our exports beside those of AMD's library.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{Session, Skip};
use crate::{
    rocm::Rocm,
    tools::{self, output},
};

const GPUS: [&str; 3] = ["gfx90a", "gfx942", "gfx950"];
const GREETING: &str = "a name that needs more than one packet of fifty-six bytes:";

pub struct Tools {
    pub wavetank: PathBuf,
    /// AMD's headers and device libraries, which the Triton wheel carries.
    pub sdk: PathBuf,
    scratch: PathBuf,
}

impl Tools {
    pub fn install() -> Result<Self> {
        tools::require_llvm()?;
        tools::require(&[("clang-offload-bundler-22", "clang-tools-22"), ("g++", "g++")])?;
        let sdk = tools::triton_sdk()?;
        Ok(Self { wavetank: tools::wavetank()?, sdk, scratch: tools::cache("hip")? })
    }

    pub fn run(&self, gpu: &str, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(&self.wavetank);
        command.args(["run", "--timeout=120", "--gpu", gpu, "--"]).arg(program.as_ref());
        command
    }

    /// What clang needs in order to read a HIP program.
    fn include_flags(&self) -> Vec<OsString> {
        let mut flags = ["-x", "hip", "-std=c++20", "-nogpuinc", "-isystem"].map(OsString::from).to_vec();
        flags.push(self.sdk.join("include").into());
        flags.extend(["-include", "__clang_hip_runtime_wrapper.h", "-include"].map(OsString::from));
        flags.push(tools::root().join("xtask/programs/controls.h").into());
        flags
    }

    /// Lints HIP programs, whose paths start from the checkout.
    pub fn tidy(&self, sources: &[&str]) -> Result<()> {
        tools::require(&[("clang-tidy-22", "clang-tidy-22")])?;
        let mut tidy = Command::new("clang-tidy-22");
        tidy.args(["--quiet", "--checks=bugprone-*,-bugprone-easily-swappable-parameters", "--warnings-as-errors=*"]);
        tidy.args(sources).args(["--", "--offload-host-only"]).args(self.include_flags());
        output(tidy.current_dir(tools::root())).map(drop)
    }

    pub fn compile(&self, source: &str, name: &str, gpus: &[&str], flags: &[&str]) -> Result<PathBuf> {
        let object = self.scratch.join(format!("{name}.o"));
        let sources = tools::root().join("xtask/programs");
        let mut clang = Command::new("clang++-22");
        clang
            .args(self.include_flags())
            .args(["-O2", "-c"])
            .args(flags)
            .arg(format!("--offload-arch={}", gpus.join(",")));
        clang.arg(format!("--hip-device-lib-path={}", self.sdk.join("lib").display()));
        clang.args(["--hip-device-lib=ocml.bc", "--hip-device-lib=ockl.bc"]);
        output(clang.arg(sources.join(source)).arg("-o").arg(&object))?;
        Ok(object)
    }

    /// Links against `library`, or against ours, which `wavetank run` puts on the linker's path.
    pub fn link(&self, object: &Path, name: &str, library: Option<&Path>) -> Result<PathBuf> {
        self.link_with(object, name, &[library.unwrap_or(Path::new("-lamdhip64"))])
    }

    pub fn link_with(&self, object: &Path, name: &str, libraries: &[&Path]) -> Result<PathBuf> {
        let program = self.scratch.join(name);
        let mut link = self.run("gfx950", "clang++-22");
        link.arg(object).args(libraries).arg("-Wl,--allow-shlib-undefined");
        output(link.arg("-o").arg(&program))?;
        Ok(program)
    }

    fn check(&self, program: &Path, gpu: &str, soname: &str) -> Result<String> {
        ensure!(
            output(Command::new("llvm-readelf-22").arg("-d").arg(program))?.contains(soname),
            "it needs no {soname}"
        );
        let text = output(self.run(gpu, program).arg(gpu))?;
        ensure!(text == output(self.run(gpu, program).arg(gpu).env("WAVETANK_CHECK", "all"))?, "checks change it");
        let expected = format!("before\n{GREETING} -1 of 2, 0.25\n{GREETING} 0 of 2, 0.25\nafter\n");
        ensure!(text == expected, "it printed {text:?}");
        Ok(format!("its own checks pass, through {soname}"))
    }

    fn failure(&self, program: &Path, gpu: &str, mode: &str, parts: &[&str]) -> Result<String> {
        let result = self.run(gpu, program).arg(mode).output()?;
        let text = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
        ensure!(!result.status.success() && parts.iter().all(|part| text.contains(part)), "it printed\n{text}");
        Ok(format!("fails with {parts:?}"))
    }

    fn error_names(&self, program: &Path) -> Result<String> {
        let header = fs::read_to_string(self.sdk.join("include/hip/hip_runtime_api.h"))?;
        let ours = output(self.run("gfx950", program).arg("errors"))?;
        // The header gives its last name, `hipErrorTbd`, no number. The `rocm` suite compares that one with AMD's library.
        let has_number = |line: &&str| !line.starts_with("hipErrorUnknown") && !line.starts_with("hipErrorTbd");
        let known: Vec<_> = ours.lines().filter(has_number).collect();
        let wrong: Vec<_> = known.iter().filter(|line| !header.contains(&format!("{line},"))).collect();
        ensure!(wrong.is_empty() && known.len() > 70, "the header lacks {wrong:?}");
        Ok(format!("{} codes have the header's names", known.len()))
    }

    fn exports(&self, theirs: &Path) -> Result<String> {
        let symbols = |library: &Path| -> Result<BTreeSet<String>> {
            let listing = output(Command::new("llvm-nm-22").args(["-D", "--defined-only", "-j"]).arg(library))?;
            Ok(listing.lines().filter(|name| !name.starts_with("hip_")).map(|name| name.replace("@@", "@")).collect())
        };
        let ours = output(self.run("gfx950", "printenv").arg("TRITON_LIBHIP_PATH"))?;
        let ours = symbols(Path::new(ours.trim()))?;
        let theirs = symbols(theirs)?;
        let missing: Vec<_> = theirs.difference(&ours).collect();
        ensure!(missing.is_empty(), "ours lacks {missing:?}");
        Ok(format!("all {} of AMD's symbols, at their versions", theirs.len()))
    }
}

/// AMD's `libamdhip64.so.6`, from conda-forge, or `None` without micromamba.
fn amd_library() -> Result<Option<PathBuf>> {
    let has_micromamba = output(Command::new("micromamba").arg("--version")).is_ok();
    has_micromamba.then(|| Ok(Rocm::six()?.libraries.join("libamdhip64.so.6"))).transpose()
}

pub fn run(session: &mut Session) -> Result<()> {
    let with = Tools::install()?;

    let variants: [(&str, &[&str], &[&str]); 2] = [
        ("plain", &GPUS, &["-gline-tables-only"]),
        ("compressed", &["gfx950"], &["--offload-compress", "-fgpu-default-stream=per-thread"]),
    ];
    let mut objects =
        tools::parallel(&variants, |(name, gpus, flags)| with.compile("program.hip", name, gpus, flags)).into_iter();
    let [plain, compressed] = [(); 2].map(|()| objects.next().context("each variant gives an object").flatten());
    let object = plain?;
    let compressed = with.link(&compressed?, "compressed", None)?;
    let program = with.link(&object, "plain", None)?;

    for gpu in GPUS {
        session.record(format!("program on {gpu}"), with.check(&program, gpu, "libamdhip64.so.7"));
    }
    session.record("compressed, per-thread streams", with.check(&compressed, "gfx950", "libamdhip64.so.7"));
    session.record("wrong GPU", with.failure(&compressed, "gfx942", "gfx942", &["the code is built for gfx950"]));
    let report = ["value == 1", "failed assertion in kernel `insist(int)`", "hipErrorAssert"];
    session.record("assert", with.failure(&program, "gfx950", "assert", &report));
    session.record("error names", with.error_names(&program));
    let huge = output(with.run("gfx950", &program).arg("huge")).and_then(|last| {
        ensure!(last.trim().parse() == Ok((1u64 << 32) + 1023), "the last work-item was {last}");
        Ok("2^32 + 1024 work-items")
    });
    session.record("huge grid", huge);
    let info = output(Command::new(&with.wavetank).arg("info").arg(&program)).and_then(|text| {
        ensure!(text.matches("kernel void total<128>(int const*)").count() == GPUS.len(), "it printed\n{text}");
        Ok("finds the kernels inside an executable")
    });
    session.record("info", info);

    let Some(amd) = amd_library()? else {
        session.skip("AMD's own library", Skip::Missing("micromamba is not installed".into()));
        return Ok(());
    };
    session.record("exports", with.exports(&amd));
    let for_rocm_6 = with
        .compile("program.hip", "rocm6", &["gfx942"], &["-DROCM_6"])
        .and_then(|object| with.link(&object, "rocm6", Some(&amd)));
    session.record(
        "linked against AMD's library",
        for_rocm_6.and_then(|program| with.check(&program, "gfx942", "libamdhip64.so.6")),
    );
    Ok(())
}
