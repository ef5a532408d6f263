//! The committed instruction tables are what the sweep measures.

use anyhow::Result;
use wavetank_isa::Target;

use super::Session;
use crate::{tables, tools};

pub fn run(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    for target in session.sample(Target::ALL.into(), 3) {
        session.record(target, tables::check(target).map(|()| "no drift"));
    }
    if session.full {
        session.record("aliases", tables::check_aliases().map(|()| "no drift"));
    }
    Ok(())
}
