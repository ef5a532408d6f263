//! The same C++ expressions, compiled by clang for the GPU and for this CPU, must give the same values, and
//! nothing for the checks to find.

use anyhow::Result;

use super::{Session, hip::Tools};
use crate::tools::{self, output};

/// Each build selects other instructions. A sample takes the first five. gfx1100 is not built at -O0, where
/// clang 22 moves each half of a 64-bit byte swap with `v_mov_b16`, and so loses bits.
const BUILDS: [(&str, &str); 10] = [
    ("gfx950", "-O3"),
    ("gfx90a", "-O1"),
    ("gfx1201", "-O3"),
    ("gfx1250", "-O3"),
    ("gfx1100", "-O2"),
    ("gfx942", "-O2"),
    ("gfx950", "-O0"),
    ("gfx90a", "-O0"),
    ("gfx1201", "-O0"),
    ("gfx1250", "-O0"),
];

pub fn run(session: &mut Session) -> Result<()> {
    let with = Tools::install()?;
    let seed = session.seed.to_string();
    let builds = &BUILDS[..if session.full { BUILDS.len() } else { 5 }];
    let results = tools::parallel(builds, |&(gpu, level)| {
        let name = format!("arithmetic-{gpu}{level}");
        let object = with.compile("arithmetic.hip", &name, &[gpu], &[level, "-Xarch_host", "-O0", "-fwrapv"])?;
        output(with.run(gpu, with.link(&object, &name, None)?).arg(&seed).env("WAVETANK_CHECK", "all"))
    });
    for ((gpu, level), result) in builds.iter().zip(results) {
        session.record(format!("{gpu} {level}"), result);
    }
    Ok(())
}
