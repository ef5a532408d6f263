//! The subcommands of `wavetank probe`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::{
    catalogue::Catalogue,
    data::{read_text, rows},
    drift, gate, matrix, report,
    sweep::{refuse_errors, sweep},
    table::{Method, Table, write_file},
    toolchain::{Toolchain, is_release},
    triton,
};

/// The columns of the built-in tables. LLVM is asked about them, so they need not be GPUs that wavetank emulates.
pub const TARGETS: &str = include_str!("../data/targets.txt").trim_ascii();

/// What follows `wavetank probe`.
#[derive(clap::Parser)]
#[command(about = None, long_about = None)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Measure which intrinsics an LLVM can lower for each GPU
    Sweep {
        /// Probe the intrinsics that this file declares [default: all but the image ones]
        #[arg(long, value_name = "FILE.ll")]
        decls: Option<PathBuf>,
        /// The GPUs, by LLVM's names
        #[arg(long, value_delimiter = ',', value_name = "A,B", default_value = TARGETS, value_parser = target_name)]
        targets: Vec<String>,
        /// The table to write
        #[arg(short, long, value_name = "FILE.json")]
        output: PathBuf,
        #[command(flatten)]
        llvm: Llvm,
        #[command(flatten)]
        limits: Limits,
    },
    /// Compare stored tables with a fresh sweep
    Drift(drift::Args),
    /// Check that modules of LLVM IR compile, link and decode
    Gate(gate::Args),
    /// Show which GPUs and LLVM versions have an intrinsic
    Query {
        /// Its name, with or without `llvm.amdgcn.` and the suffix of types; a `__builtin_amdgcn_` name; or a mnemonic
        name: String,
        #[command(flatten)]
        tables: Tables,
    },
    /// List what changed between two tables
    Diff {
        /// A built-in table's LLVM version, or a file
        old: String,
        /// The same
        new: String,
    },
    /// Write the tables as one searchable HTML page
    Matrix {
        /// The page to write
        #[arg(short, long, value_name = "FILE.html")]
        output: PathBuf,
        #[command(flatten)]
        tables: Tables,
    },
}

#[derive(clap::Args)]
pub struct Llvm {
    /// Use the tools in this folder and no others [default: ROCm's, then the PATH's, then Triton's]
    #[arg(long, value_name = "DIR")]
    pub llvm_bin: Option<PathBuf>,
    /// Use the LLVM inside the Triton that this Python has [default: python3]
    #[arg(long, value_name = "PYTHON", num_args = 0..=1, require_equals = true, conflicts_with = "llvm_bin")]
    #[arg(default_missing_value = triton::PYTHON)]
    pub triton: Option<PathBuf>,
}

impl Llvm {
    /// The toolchain that the flags choose. It must be of `release`, if that is given.
    pub fn find(&self, release: Option<&str>) -> Result<Toolchain> {
        match (&self.triton, &self.llvm_bin) {
            (Some(python), _) => triton::find(python, release),
            (_, Some(folder)) => Toolchain::find(Some(folder), release),
            _ => Toolchain::find(None, release)
                .or_else(|error| triton::find(triton::PYTHON.as_ref(), release).map_err(|_| error)),
        }
    }
}

#[derive(clap::Args)]
pub struct Limits {
    /// The time limit for each run of a tool
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    /// More wordings of diagnostics, which come before the built-in ones
    #[arg(long, value_name = "FILE")]
    wordings: Option<PathBuf>,
}

impl Limits {
    pub fn method(&self, tools: &Toolchain) -> Result<Method> {
        let text = self.wordings.as_deref().map(read_text).transpose()?.unwrap_or_default();
        let wordings = rows(&text).map(|(kind, text)| format!("{kind} {text}")).collect();
        Ok(Method::current(tools.is_tritons(), self.timeout, wordings))
    }
}

#[derive(clap::Args)]
struct Tables {
    /// Use this table in place of the built-in ones; it may be repeated
    #[arg(long, value_name = "FILE.json")]
    table: Vec<PathBuf>,
}

impl Tables {
    fn load(&self) -> Result<Vec<Table>> {
        if self.table.is_empty() { Table::shipped() } else { self.table.iter().map(|path| Table::read(path)).collect() }
    }
}

pub fn target_name(text: &str) -> Result<String> {
    let name = text.trim();
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || ":+-".contains(c));
    ensure!(is_plain && !name.is_empty(), "a GPU's name looks like gfx942");
    Ok(name.into())
}

fn table_named(name: &str) -> Result<Table> {
    if Path::new(name).is_file() {
        return Table::read(name.as_ref());
    }
    let tables = Table::shipped()?;
    let versions = tables.iter().map(Table::version).collect::<Vec<_>>().join(", ");
    let found = tables.into_iter().find(|table| is_release(table.version(), name));
    found.with_context(|| format!("{name} is neither a file nor the version of a built-in table ({versions})"))
}

/// Adds the report to `out`, and says whether the checks passed. Progress goes to standard error.
pub fn run(command: &Command, out: &mut String) -> Result<bool> {
    match &command.action {
        Action::Sweep { decls, targets, output, llvm, limits } => write_file(output, || {
            let declared = decls.as_deref().map(Catalogue::read).transpose()?;
            let tools = llvm.find(None)?;
            let method = limits.method(&tools)?;
            let catalogue = declared.map_or_else(|| Catalogue::of(&tools), Ok)?;
            let mut seen = BTreeSet::new();
            let targets: Vec<String> = targets.iter().filter(|&target| seen.insert(target)).cloned().collect();
            let table = sweep(&tools, &catalogue, &targets, &method)?;
            refuse_errors(&table).context("nothing was written")?;
            *out += &format!("{} keys, LLVM {}: {}\n", table.keys.len(), table.version(), report::summary(&table));
            table.to_json()
        })?,
        Action::Drift(args) => return drift::run(args, out),
        Action::Gate(args) => return gate::run(args, out),
        Action::Query { name, tables } => *out += &report::query(&tables.load()?, name)?,
        Action::Diff { old, new } => *out += &report::diff(&table_named(old)?, &table_named(new)?),
        Action::Matrix { output, tables } => write_file(output, || Ok(matrix::page(&tables.load()?)))?,
    }
    Ok(true)
}
