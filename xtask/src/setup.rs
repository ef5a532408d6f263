//! Does ahead of time the slow part of what the second tier would install and build for itself.

use std::{panic, thread};

use anyhow::Result;

use crate::{corpus, outside, rocm, suites, tools, torch_env};

pub fn run() -> Result<()> {
    // The largest download needs little else, so it runs beside the rest.
    let wheel = thread::spawn(|| torch_env::wheel(torch_env::WHEELS[0]));
    let rest = everything_else();
    wheel.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?;
    rest
}

fn everything_else() -> Result<()> {
    tools::require_llvm()?;
    tools::require_probed_llvms()?;
    tools::require_viewers()?;
    tools::aiter()?;
    tools::triton_sdk()?;
    torch_env::python()?;
    corpus::cases()?;
    rocm::install()?;
    outside::set_up()?;
    suites::build::set_up(&tools::wavetank()?)
}
