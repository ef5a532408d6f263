//! The Python package's own tests: the torch adapter, Triton's reports and the pytest plugin.

use std::process::Command;

use anyhow::Result;

use super::Session;
use crate::{
    tools::{self, output},
    torch_env,
};

pub fn run(session: &mut Session) -> Result<()> {
    let mut pytest = Command::new(tools::wavetank()?);
    pytest.args(["run", "--"]).arg(torch_env::python()?).args(["-m", "pytest", "-q", "-p", "no:cacheprovider"]);
    pytest.args(["--wavetank-gpu", "gfx950,gfx942", "python/tests"]).current_dir(tools::root());
    let counts = output(pytest.env("TRITON_CACHE_DIR", tools::cache("triton")?)).map(|text| {
        text.lines().filter(|line| line.contains(" passed") && line.contains(" in ")).collect::<Vec<_>>().join("; ")
    });
    session.record("on gfx950 and gfx942", counts);
    Ok(())
}
