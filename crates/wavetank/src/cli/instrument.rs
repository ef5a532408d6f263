//! `wavetank instrument`, and the table that `wavetank run --instrument` prints.

use std::{collections::BTreeMap, fmt::Write, io, path::PathBuf};

use anyhow::{Result, ensure};
use wavetank_device::{Note, RunLog};
use wavetank_instrument::{Reading, Request, Selector, instrument_file};
use wavetank_object::demangle;
use wavetank_system::{printable, short_name};

use crate::files;

#[derive(clap::Args)]
pub struct Args {
    /// A code object or a fat binary; - is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, whole or not at all; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What to call: counts, trace[:RECORDS], or FILE[:FUNCTION][+wave64] for a compiled device function [default name: probe]
    #[arg(long, value_name = "P")]
    probe: String,
    /// Where: entry, block, a class such as memory, a mnemonic or FILE:LINE, each perhaps as after:WHERE
    #[arg(long, value_name = "WHERE", value_delimiter = ',')]
    at: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let at = args.at.iter().map(|text| text.parse::<Selector>()).collect::<Result<_, _>>()?;
    let request = Request { probe: args.probe.parse()?, at };
    let (name, input) = files::read(&args.input)?;
    let (output, sites) = instrument_file(&name, &input, &request)?;
    ensure!(sites > 0, "{name}: --at picks no instruction");
    Ok(files::write(&args.output, &output, &mut io::stdout())?)
}

/// What the probes of a run have found, by function and source line.
pub fn table(log: &RunLog) -> io::Result<String> {
    let mut rows = BTreeMap::<_, Reading>::new();
    for reading in log.lines(Note::Probed)?.iter().flat_map(|line| serde_json::from_str::<Reading>(line)) {
        let (file, line) = reading.place.rsplit_once(':').unwrap_or((&reading.place, ""));
        let key = (reading.function.clone(), file.to_owned(), line.parse::<u32>().ok(), reading.place.clone());
        rows.entry(key).and_modify(|row| row.add(&reading)).or_insert(reading);
    }
    let mut text = String::new();
    let mut last = None;
    for Reading { function, place, count, addresses } in rows.values() {
        if last.replace(function) != Some(function) {
            let _ = writeln!(text, "wavetank: probes in `{}`", printable(&short_name(&demangle(function))));
        }
        let addresses = addresses.map(|[low, high]| format!(", at {low:#x} to {high:#x}")).unwrap_or_default();
        let _ = writeln!(text, "{count:>14}  {}{addresses}", printable(place));
    }
    Ok(text)
}
