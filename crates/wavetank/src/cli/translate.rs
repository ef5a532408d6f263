//! `wavetank translate`: a code object or a fat binary, for another GPU.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use wavetank_isa::Target;
use wavetank_translate::{Options, translate_file};

use crate::files;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "G", help = crate::help::any_host("The GPU that is to run the code"))]
    to: Target,
    /// The GPU whose code is taken from a fat binary [default: gfx950 if it is there, or else gfx942]
    #[arg(long, value_name = "G")]
    from: Option<Target>,
    /// A code object or a fat binary; - is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, whole or not at all; - is standard output
    #[arg(short, long, value_name = "OUT", required_unless_present = "explain")]
    output: Option<PathBuf>,
    /// Print each changed instruction beside its replacement
    #[arg(long)]
    explain: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let is_piped = args.output.as_deref().is_some_and(files::is_standard);
    ensure!(!(args.explain && is_piped), "--explain and -o - would both write to standard output");
    let (name, input) = files::read(&args.input)?;
    let translation = translate_file(&name, &input, args.from, args.to, Options { explain: args.explain })?;
    if let Some(path) = &args.output {
        files::write(path, &translation.object, &mut io::stdout())?;
    }
    Ok(io::stdout().write_all(wavetank_system::printable_lines(&translation.explanation).as_bytes())?)
}
