//! The command line of `wavetank compile`.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use super::pass_flags::PassFlags;
use wavetank_isa::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    /// A loadable code object
    Object,
    /// Assembly in LLVM's syntax
    Asm,
    /// The IR as JSON
    Json,
}

/// Assemble, allocate, schedule and validate kernels, with no LLVM
#[derive(Parser)]
#[command(name = "wavetank compile", bin_name = "wavetank compile", no_binary_name = true, args_override_self = true)]
#[command(mut_arg("debug_after", |flag| flag.requires("launch")))]
pub(super) struct Arguments {
    /// Assembly, code objects, fat binaries or the IR as JSON; `-` is standard input
    #[arg(value_name = "IN", required_unless_present_any = ["list_passes", "dry_run"])]
    pub inputs: Vec<PathBuf>,
    /// The file to write; `-` is standard output
    #[arg(short, long, value_name = "OUT", required_unless_present_any = ["list_passes", "dry_run"])]
    pub output: Option<PathBuf>,
    /// What to write [default: asm for .s and .asm, json for .json, or else object]
    #[arg(long)]
    emit: Option<Format>,
    /// The GPU, where the input does not say
    #[arg(long)]
    pub gpu: Option<Target>,
    /// On RDNA, read assembly for waves of 64 lanes
    #[arg(long)]
    pub wave64: bool,
    /// Set a symbol before the first line
    #[arg(short = 'D', long, value_name = "NAME=NUMBER", value_parser = definition)]
    pub define: Vec<(String, i64)>,
    /// Look here for what .include names, after the including file's folder
    #[arg(short = 'I', long, value_name = "DIR")]
    pub include_dir: Vec<PathBuf>,
    /// List the passes, and stop
    #[arg(long)]
    pub list_passes: bool,
    /// Print the passes that would run, and stop
    #[arg(long)]
    pub dry_run: bool,
    /// Do the work in a child process
    #[arg(long)]
    pub isolate: bool,
    /// Write a shell script that repeats this call
    #[arg(long, value_name = "FILE")]
    pub replay_script: Option<PathBuf>,
    #[command(flatten)]
    pub passes: PassFlags,
    /// A launch for simulate, race-check, --enable-checker-after and --debug-after to run, as JSON
    #[arg(long, value_name = "FILE", help_heading = "Debugging")]
    pub launch: Option<PathBuf>,
    /// Plot the register pressure of the last memory analysis
    #[arg(long, value_name = "FILE", requires = "memory_analysis_after", help_heading = "Debugging")]
    pub memory_analysis_svg: Option<PathBuf>,
}

fn definition(text: &str) -> Result<(String, i64), String> {
    let (name, value) = text.split_once('=').unwrap_or((text, "1"));
    let number = match value.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).map(|bits| bits as i64),
        None => value.parse(),
    };
    Ok((name.to_owned(), number.map_err(|_| format!("`{value}` is not an integer"))?))
}

impl Arguments {
    pub fn format(&self) -> Format {
        let extension = self.output.as_deref().and_then(|path| path.extension()?.to_str()).map(str::to_ascii_lowercase);
        self.emit.unwrap_or(match extension.as_deref() {
            Some("s" | "asm") => Format::Asm,
            Some("json") => Format::Json,
            _ => Format::Object,
        })
    }
}
