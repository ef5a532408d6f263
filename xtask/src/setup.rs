//! Does ahead of time the slow part of what the second tier would install and build for itself.

use anyhow::Result;

use crate::{corpus, outside, rocm, tools, torch_env};

pub fn run() -> Result<()> {
    tools::require_llvm()?;
    tools::require_probed_llvms()?;
    tools::require_viewers()?;
    tools::aiter()?;
    tools::triton_sdk()?;
    torch_env::python()?;
    corpus::cases()?;
    rocm::install()?;
    outside::set_up()?;
    tools::wavetank().map(drop)
}
