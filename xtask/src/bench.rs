//! Installs what the benchmark in `bench/` needs, and runs it.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::tools;

pub fn run() -> Result<()> {
    tools::require_llvm()?;
    tools::require(&[("oclgrind", "oclgrind")])?;
    if !Path::new("/etc/OpenCL/vendors/pocl.icd").exists() {
        tools::apt_install(&["pocl-opencl-icd"])?;
    }
    let (python, wavetank) = (tools::python(&["numpy", "triton==3.9.0"])?, tools::wavetank()?);
    let script = tools::root().join("bench/run.py");
    let status =
        Command::new(python).arg("-B").arg(script).arg(&wavetank).arg(wavetank.with_file_name("matmul")).status()?;
    ensure!(status.success(), "the benchmark ended with {status}");
    Ok(())
}
