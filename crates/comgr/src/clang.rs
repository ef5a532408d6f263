//! Finds a clang that knows a GPU, and builds code objects with it.

use std::{
    env,
    ffi::OsString,
    fs, io,
    process::{Command, Stdio},
};

const VERSIONS: std::ops::RangeInclusive<u32> = 17..=30;

/// A clang program.
#[derive(Clone)]
pub struct Clang(pub OsString);

impl Clang {
    /// Names the compiler to use in place of searching.
    pub const VARIABLE: &str = "WAVETANK_CLANG";

    /// The newest clang on the `PATH` that can build and link for `gpu`. An error says what to do.
    pub fn find(gpu: &str) -> Result<Self, String> {
        let variable = Self::VARIABLE;
        if let Some(chosen) = env::var_os(variable) {
            let clang = Self(chosen);
            let complaint =
                |log| format!("{variable} names {}, which cannot build for {gpu}:\n{log}", clang.0.display());
            return clang.assemble(gpu, b"").map_err(complaint).map(|_| clang);
        }
        let names = VERSIONS.rev().map(|version| format!("clang-{version}")).chain(["clang".into(), "amdclang".into()]);
        names.map(|name| Self(name.into())).find(|clang| clang.assemble(gpu, b"").is_ok()).ok_or_else(|| {
            format!("no clang on the PATH can build and link for {gpu}; install clang and lld 20 or later, or set {variable}")
        })
    }

    /// Whether code is built as this option of comgr's asks: [`Self::compile`] gives it too, or it changes no result.
    pub(crate) fn honours(option: &str) -> bool {
        const GIVEN: [&str; 4] = ["-O3", "-mcumode", "-std=c++14", "-nogpuinc"];
        // These concern AMD's headers, which no source here includes, and the split into bitcode and code generation.
        const IDLE: [&str; 8] = [
            "",
            "-D__HIPCC_RTC__",
            "-Xclang",
            "-disable-llvm-passes",
            "-aux-triple",
            "x86_64-unknown-linux-gnu",
            "-mllvm",
            "-amdgpu-internalize-symbols",
        ];
        const IDLE_STARTS: [&str; 5] = ["--hip-version=", "-DHIP_VERSION_", "-Wno-", "--offload-arch=", "-I/opt/rocm"];
        GIVEN.contains(&option) || IDLE.contains(&option) || IDLE_STARTS.iter().any(|start| option.starts_with(start))
    }

    /// Builds HIP device code that includes no header. An error is the compiler's messages.
    pub(crate) fn compile(&self, gpu: &str, source: &[u8]) -> Result<Vec<u8>, String> {
        let flags = [
            "-x",
            "hip",
            "--offload-device-only",
            "--no-gpu-bundle-output",
            "-nogpuinc",
            "-O3",
            "-mcumode",
            "-std=c++14",
        ];
        let source = [include_bytes!("prelude.h"), &b"#line 1\n"[..], source].concat();
        self.build(Command::new(&self.0).args(flags).arg(format!("--offload-arch={gpu}")), &source)
    }

    pub(crate) fn assemble(&self, gpu: &str, source: &[u8]) -> Result<Vec<u8>, String> {
        let flags = ["-x", "assembler", "-target", "amdgcn-amd-amdhsa"];
        self.build(Command::new(&self.0).args(flags).arg(format!("-mcpu={gpu}")), source)
    }

    fn build(&self, command: &mut Command, source: &[u8]) -> Result<Vec<u8>, String> {
        let mut attempt = || -> io::Result<Result<Vec<u8>, String>> {
            let folder = tempfile::tempdir()?;
            let input = folder.path().join("kernel");
            let output = folder.path().join("kernel.hsaco");
            fs::write(&input, source)?;
            let ran = command.arg("-nogpulib").arg(input).arg("-o").arg(&output).stdin(Stdio::null()).output()?;
            Ok(if ran.status.success() {
                Ok(fs::read(output)?)
            } else {
                Err(String::from_utf8_lossy(&ran.stderr).into())
            })
        };
        attempt().unwrap_or_else(|error| Err(format!("cannot run {}: {error}", self.0.display())))
    }
}
