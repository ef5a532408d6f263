//! `wavetank isa`: a GPU's instructions, by how far the emulator's version of each can be trusted.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use anyhow::Result;
use wavetank_device::Config;
use wavetank_isa::{Fidelity, mnemonics};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "G", help = crate::help::any_gpu("The GPU"))]
    gpu: Option<String>,
    /// Give the levels under `wavetank run --matrix MODE`: fast or exact [default: fast]
    #[arg(long, value_name = "MODE")]
    matrix: Option<String>,
    /// List the exact instructions too
    #[arg(long)]
    all: bool,
    /// List only the instructions whose names hold this
    #[arg(value_name = "PART")]
    part: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let settings = [("gpu", &args.gpu), ("matrix", &args.matrix)];
    let config =
        Config::from_settings(settings.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))))?;
    let part = args.part.as_deref().unwrap_or_default().to_lowercase();
    // The mnemonics of each level of fidelity, by the reason for it.
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for name in mnemonics(config.target).filter(|name| name.contains(&part)) {
        if let Some(opcode) = config.target.opcode_named(name) {
            groups.entry(config.target.fidelity(opcode, config.has_exact_sums)).or_default().push(name);
        }
    }
    let mut out = io::stdout().lock();
    writeln!(out, "{}: {} instructions", config.target, groups.values().map(Vec::len).sum::<usize>())?;
    for level in Fidelity::ALL {
        let of_level = groups.iter().filter(|((other, _), _)| *other == level);
        let count: usize = of_level.map(|(_, names)| names.len()).sum();
        writeln!(out, "  {:<12}{count:>5}{}", level.name(), if level.is_refused() { "  refused by name" } else { "" })?;
    }
    for ((level, reason), mut names) in groups {
        if !reason.is_empty() || args.all || args.part.is_some() {
            writeln!(out, "\n{}: {}", level.name(), if reason.is_empty() { "by the manual" } else { reason })?;
            names.sort_unstable();
            names.iter().try_for_each(|name| writeln!(out, "  {name}"))?;
        }
    }
    Ok(())
}
