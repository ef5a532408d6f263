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
    session.record("the plugin with an old pytest", with_old_pytest());
    Ok(())
}

/// The plugin's own tests that need no torch, on the versions in Debian 12.
fn with_old_pytest() -> Result<String> {
    let python = tools::python(&[])?;
    let packages = tools::cache("old-pytest")?;
    let mut pip = Command::new(&python);
    pip.args(["-m", "pip", "install", "--quiet", "--upgrade", "--target"]).arg(&packages);
    output(pip.args(["pytest==7.2.1", "pluggy==1.0.0", "pytest-xdist==3.1.0"]))?;
    let mut pytest = Command::new(tools::wavetank()?);
    pytest.args(["run", "--"]).arg(python).args(["-m", "pytest", "-q", "-p", "no:cacheprovider"]);
    pytest.args(["python/tests/test_plugin.py", "-k", "not summary"]).current_dir(tools::root());
    Ok(output(pytest.env("PYTHONPATH", packages))?.lines().last().unwrap_or_default().to_owned())
}
