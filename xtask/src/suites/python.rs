//! The Python package's own tests: the torch device, Triton's reports and the pytest plugin.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};

use super::Session;
use crate::{
    tools::{self, output},
    torch_env,
};

const NATIVE: &str = "python/wavetank/_torch/native";

/// The line in which pytest counts the results of `arguments`.
fn pytest(session: &Session, python: &Path, flags: &[&str], arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(tools::wavetank()?);
    command.args(["run", "--timeout=120"]).args(flags).arg("--").arg(python);
    command.args(["-m", "pytest", "-q", "--show-capture=no", "-p", "no:cacheprovider"]).args(arguments);
    command.current_dir(tools::root()).envs(torch_env::caches()?).env("WAVETANK_TEST_SEED", session.seed.to_string());
    command.envs(session.full.then_some(("WAVETANK_TEST_FULL", "1")));
    let text = output(&mut command)?;
    Ok(text.lines().filter(|line| line.contains(" passed") && line.contains(" in ")).collect())
}

pub fn run(session: &mut Session) -> Result<()> {
    let python = torch_env::python()?;
    let all = ["python/tests", "--ignore=python/tests/test_transformers.py"];
    session.record("on gfx950", pytest(session, &python, &[], &all));
    session.record("on gfx942", pytest(session, &python, &["--gpu=gfx942"], &["python/tests/test_triton.py"]));
    let models = ["python/tests/test_transformers.py"];
    session.record("transformers", pytest(session, &python, &[], &models));
    if session.full {
        session.record("transformers, translated", pytest(session, &python, &["--host=gfx942"], &models));
    }
    session.record("the plugin with an old pytest", with_old_pytest());
    session.record("clang-format and clang-tidy", lint(&python));
    Ok(())
}

/// The device's tests on PyPI's builds of torch, which are for CUDA.
pub fn wheels(session: &mut Session) -> Result<()> {
    for release in &torch_env::WHEELS[..if session.full { torch_env::WHEELS.len() } else { 1 }] {
        let python = torch_env::wheel(release)?;
        let others = ["--ignore=python/tests/test_plugin.py", "--ignore=python/tests/test_transformers.py"];
        let tests = [&["python/tests"][..], &others].concat();
        session.record(format!("torch {release}"), pytest(session, &python, &[], &tests));
        session.record(format!("doctor on torch {release}"), doctor(&python));
    }
    Ok(())
}

fn doctor(python: &Path) -> Result<String> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = python.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&inherited));
    let mut command = Command::new(tools::wavetank()?);
    let text = output(command.arg("doctor").env("PATH", std::env::join_paths(path)?).envs(torch_env::caches()?))?;
    let line = text.lines().find(|line| line.contains("Triton on torch")).unwrap_or_default();
    ensure!(line.starts_with("ok"), "{text}");
    Ok(line.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn lint(python: &Path) -> Result<&'static str> {
    tools::require(&[("clang-format-22", "clang-format-22"), ("clang-tidy-22", "clang-tidy-22")])?;
    let folder = tools::root().join(NATIVE);
    let sources = [tools::files(&folder, "h")?, tools::files(&folder, "cpp")?].concat();
    output(Command::new("clang-format-22").args(["--dry-run", "--Werror"]).args(sources))?;
    let mut flags = Command::new(python);
    flags.args(["-Bc", "from wavetank._torch import build; print(*build.compile_flags(), sep='\\n')"]);
    let flags = output(flags.current_dir(tools::root().join("python")))?;
    output(
        Command::new("clang-tidy-22").args(["--quiet", "library.cpp", "--"]).args(flags.lines()).current_dir(folder),
    )?;
    Ok("nothing in the torch device")
}

/// The plugin's own tests need no torch. They also run on the oldest pytest that `pyproject.toml` allows.
fn with_old_pytest() -> Result<String> {
    let python = tools::python(&[])?;
    let packages = tools::cache("old-pytest")?;
    let mut pip = Command::new(&python);
    pip.args(["-m", "pip", "install", "--quiet", "--upgrade", "--target"]).arg(&packages);
    output(pip.args(["pytest==7.0.0", "pluggy==1.0.0", "pytest-xdist==3.1.0"]))?;
    let mut pytest = Command::new(tools::wavetank()?);
    pytest.args(["run", "--"]).arg(python).args(["-m", "pytest", "-q", "-p", "no:cacheprovider"]);
    pytest.args(["python/tests/test_plugin.py"]).current_dir(tools::root());
    Ok(output(pytest.env("PYTHONPATH", packages))?.lines().last().unwrap_or_default().to_owned())
}
