//! `wavetank isa`: a GPU's instructions, by how far the emulator's version of each can be trusted.

use std::io::{self, Write};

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
    let names = mnemonics(config.target).filter(|name| name.contains(&part));
    let mut rows: Vec<_> = names
        .filter_map(|name| {
            Some((config.target.fidelity(config.target.opcode_named(name)?, config.has_exact_sums), name))
        })
        .collect();
    rows.sort();
    let mut out = io::stdout().lock();
    writeln!(out, "{}: {} instructions", config.target, rows.len())?;
    for level in Fidelity::ALL {
        let count = rows.iter().filter(|row| row.0.0 == level).count();
        writeln!(out, "  {:<12}{count:>5}{}", level.name(), if level.is_refused() { "  refused by name" } else { "" })?;
    }
    for group in rows.chunk_by(|a, b| a.0 == b.0) {
        let (level, reason) = group[0].0;
        if !reason.is_empty() || args.all || args.part.is_some() {
            writeln!(out, "\n{}: {}", level.name(), if reason.is_empty() { "by the manual" } else { reason })?;
            group.iter().try_for_each(|row| writeln!(out, "  {}", row.1))?;
        }
    }
    Ok(())
}
