//! aiter's hand-written kernels for gfx1250, which only its repository has.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};

use super::{Choice, libraries::AITER};
use crate::{
    suites::Session,
    tools::{self, output},
};

pub const NAME: &str = "outside-aiter-gfx1250";

fn decodes_all(wavetank: &Path, folder: &Path) -> Result<String> {
    let files = tools::files(folder, "co")?;
    for file in &files {
        let listing = output(Command::new(wavetank).arg("disasm").arg(file))?;
        ensure!(!listing.contains("\t.long"), "{} has words that are not decoded", file.display());
    }
    ensure!(!files.is_empty(), "{} has no code object", folder.display());
    Ok(format!("every word of {} objects", files.len()))
}

pub fn run(session: &mut Session, choice: &Choice) -> Result<()> {
    let Some(checkout) = AITER.checkout(session)? else { return Ok(()) };
    let folder = checkout.join("hsa/gfx1250");
    let wavetank = choice.wavetank()?;
    session.record("decoding", decodes_all(&wavetank, &folder));
    let mut launches = Command::new(&wavetank);
    launches.args(["run", "--gpu=gfx1250", "--timeout=120"]).args(choice.flags());
    launches.arg("--suppressions").arg(super::suppressions());
    launches.arg("--").arg(tools::python(&["numpy"])?).arg("-B");
    launches.arg(tools::root().join("xtask/programs/aiter_gfx1250.py")).arg(&folder);
    session.record("launches", output(&mut launches).map(|text| text.trim().to_owned()));
    Ok(())
}
