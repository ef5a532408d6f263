//! The pictures of a trace, in a real browser and in Graphviz.

use std::process::Command;

use anyhow::Result;

use super::Session;
use crate::tools;

pub fn run(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    tools::require_viewers()?;
    let mut command = Command::new(tools::python(&["playwright"])?);
    command
        .arg("-B")
        .arg(tools::root().join("xtask/programs/trace_page.py"))
        .arg(tools::wavetank()?)
        .arg(tools::cache("trace")?);
    session.record(
        "the page, and names that look like markup",
        tools::output(&mut command).map(|text| text.trim().to_owned()),
    );
    Ok(())
}
