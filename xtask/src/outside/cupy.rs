//! CuPy's wheel for ROCm, on Debian's libraries, beside numpy.

use std::{fs, process::Command};

use anyhow::{Result, ensure};

use super::{
    Choice, Install,
    program::{Program, Setup},
};
use crate::{
    suites::Session,
    tools::{self, output},
};

pub const NAME: &str = "outside-cupy";
/// Debian builds these libraries for it.
const GPU: &str = "gfx942";
const PACKAGES: [&str; 19] = [
    "libamdhip64-dev",
    "libhipblas3",
    "libhipcub-dev",
    "libhipfft0",
    "libhiprand1",
    "libhiprtc-builtins7",
    "libhiprtc7",
    "libhipsparse4",
    "libhsa-runtime-dev",
    "librocblas5",
    "librocfft0",
    "librocprim-dev",
    "librocrand-dev",
    "librocrand1",
    "librocsolver0",
    "librocsparse1",
    "librocthrust-dev",
    "libsqlite3-0",
    "rocm-device-libs-22",
];

/// Debian has no roctracer. CuPy loads it, and calls it only in order to profile.
fn build_stand_in_for_roctracer(install: &Install) -> Result<()> {
    fs::write(install.work.join("roctracer.c"), "void roctracer_start(void) {}\nvoid roctracer_stop(void) {}\n")?;
    fs::write(install.work.join("roctracer.map"), "ROCTRACER_4.0 { global: roctracer_*; };\n")?;
    let mut clang = Command::new("clang-22");
    clang.args(["-shared", "-Wl,--version-script=roctracer.map", "roctracer.c", "-o", "libroctracer64.so.4"]);
    output(clang.current_dir(&install.work)).map(drop)
}

pub fn run(session: &mut Session, choice: &Choice) -> Result<()> {
    tools::require_llvm()?;
    let install = Install::with_packages(&PACKAGES, &[])?;
    build_stand_in_for_roctracer(&install)?;
    let wheel = tools::unpacked_wheel("cupy-rocm-7-0", "14.2.0")?;
    let arguments = vec![tools::root().join("xtask/programs/clients/with_cupy.py").into()];
    let python = Program { arguments, ..Program::google_test(tools::python(&["numpy"])?) };
    let wavetank = choice.wavetank()?;
    let gpu = choice.gpus.first().map_or(GPU, String::as_str);
    let setup = Setup { wavetank: &wavetank, install: &install, gpu, flags: &choice.flags() };

    let mut command = python.command(&setup);
    command.env("PYTHONPATH", wheel).env("CUPY_CACHE_DIR", tools::cache("outside/cupy")?);
    command.env("ROCM_HOME", install.path("usr")).env("ROCFFT_RTC_CACHE_PATH", install.work.join("rocfft.db"));
    let outcome = output(&mut command).and_then(|text| {
        let agreeing: Vec<_> = text.lines().filter_map(|line| line.strip_suffix(" agrees")).collect();
        ensure!(!agreeing.is_empty(), "it printed {text}");
        Ok(format!("the same as numpy: {}", agreeing.join(", ")))
    });
    session.record(setup.label(), outcome);
    Ok(())
}
