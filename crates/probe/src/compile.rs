//! Compiles, links and decodes one module, and says whose fault a failure is.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, de::IntoDeserializer};
use wavetank_isa::Target;
use wavetank_object::{CodeObject, Location};

use crate::{
    data::rows,
    machine_code::{Decoded, decode_object},
    process::{self, End},
    table::Method,
    toolchain::{Toolchain, Tools},
    triton,
};

pub const COMPILE_FLAGS: &str = "--target=amdgcn-amd-amdhsa -O0 -nogpulib --no-default-config -fverify-intermediate-code \
                                 -fno-crash-diagnostics -Wno-override-module -c -x ir";
/// Without `--no-undefined`, a made-up intrinsic links.
pub const LINK_FLAGS: &str = "--no-undefined -shared --threads=1";

/// What a failure means. These are the kinds in `data/wordings.txt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    ArchAbsent,
    NameAbsent,
    TargetUnsupported,
    Immediate,
    Legalisation,
    Crash,
    Timeout,
    Killed,
    Host,
    ProbeError,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub blame: Blame,
    pub evidence: String,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self { blame: Blame::Host, evidence: format!("{error:#}") }
    }
}

pub struct Driver<'a> {
    tools: &'a Toolchain,
    limit: Duration,
    wordings: Vec<(Blame, String)>,
}

/// A diagnostic without what differs between hosts and runs: paths and addresses.
fn without_host_detail(line: &str) -> String {
    let message = ["error in backend: ", "error: ", "ERROR: "].iter().find_map(|lead| line.split_once(lead));
    let words = message.map_or(line, |(_, rest)| rest).split_whitespace();
    let words =
        words.filter(|word| !word.contains("0x") || !word.trim_start_matches(['(', '[', '<']).starts_with("0x"));
    let is_path = |word: &str| word.trim_start_matches(['\'', '"', '(']).starts_with('/');
    let words = words.map(|word| if is_path(word) { word.rsplit('/').next().unwrap_or(word) } else { word });
    words.collect::<Vec<_>>().join(" ").chars().take(240).collect()
}

impl<'a> Driver<'a> {
    pub fn new(tools: &'a Toolchain, method: &Method) -> Result<Self> {
        let text = method.extra_wordings.join("\n") + "\n" + include_str!("../data/wordings.txt");
        let wording = |(kind, text): (&str, &str)| {
            ensure!(!text.is_empty(), "the wording `{kind}` has no text");
            let blame: Result<_, serde::de::value::Error> = Blame::deserialize(kind.into_deserializer());
            Ok((blame.with_context(|| format!("in the wording `{kind} {text}`"))?, text.to_lowercase()))
        };
        let wordings = rows(&text).map(wording).collect::<Result<_>>()?;
        Ok(Self { tools, limit: Duration::from_secs(method.timeout_seconds), wordings })
    }

    /// Runs a tool, and returns what it printed.
    pub fn run(&self, tool: &Path, scratch: &Path, arguments: &str) -> Result<String, Failure> {
        let mut command = process::command(tool, scratch);
        command.args(arguments.split(' '));
        self.judge(command)
    }

    pub fn judge(&self, command: Command) -> Result<String, Failure> {
        let (end, output) = process::run(command, self.limit)?;
        let worded = self
            .wordings
            .iter()
            .find_map(|(blame, text)| Some((*blame, output.lines().find(|line| line.to_lowercase().contains(text))?)));
        let (blame, evidence) = match (end, worded) {
            // LLVM by itself only warns of a GPU that it does not know, and then compiles for none in particular.
            (_, Some((Blame::TargetUnsupported, line))) => (Blame::TargetUnsupported, without_host_detail(line)),
            (End::Success, _) => return Ok(output),
            (End::Timeout, _) => (Blame::Timeout, format!("no answer in {} s", self.limit.as_secs())),
            (End::Killed, _) => (Blame::Killed, "killed from outside".into()),
            (End::Crash, None) | (_, Some((Blame::Crash, _))) => (Blame::Crash, "the tool crashed".into()),
            // The verifier gives its reason on a line of its own.
            (_, Some((Blame::ProbeError, _))) | (End::Failure, None) => {
                let lines: Vec<_> = output.lines().take(3).map(without_host_detail).collect();
                (Blame::ProbeError, format!("the tool failed: {}", lines.join("; ")))
            }
            (_, Some((blame, line))) => (blame, without_host_detail(line)),
        };
        Err(Failure { blame, evidence })
    }

    /// A module that links is decoded, if we have the target's tables.
    pub fn build(&self, module: &str, target: &str) -> Result<Option<Decoded>, Failure> {
        let scratch = scratch_with(module)?;
        let scratch = scratch.path();
        match &self.tools.tools {
            Tools::Clang { clang, linker } => {
                self.run(clang, scratch, &format!("-mcpu={target} {COMPILE_FLAGS} probe.ll -o probe.o"))?;
                self.run(linker, scratch, &format!("{LINK_FLAGS} probe.o -o probe.hsaco"))?
            }
            Tools::Triton { python } => self.judge(triton::command(python, scratch, Some(target)))?,
        };
        let object = fs::read(scratch.join("probe.hsaco")).context("the linker wrote nothing")?;
        if let Some(name) = undefined_symbol(&object) {
            let blame = if name.starts_with("llvm.") { Blame::NameAbsent } else { Blame::ProbeError };
            return Err(Failure { blame, evidence: format!("undefined symbol: {name}") });
        }
        let decoded = known_target(target).map(|target| decode_object(target, &object));
        Ok(decoded.transpose().context("cannot read the linked object")?)
    }
}

/// Triton's linker leaves these to the loader.
fn undefined_symbol(object: &[u8]) -> Option<String> {
    let symbols = CodeObject::parse(object).ok()?.image().ok()?.symbols;
    Some(symbols.into_iter().find(|symbol| symbol.location == Location::Undefined && !symbol.weak)?.name)
}

/// The GPU in a name such as `gfx942:xnack-`, if we have its tables.
fn known_target(name: &str) -> Option<Target> {
    Target::ALL.into_iter().find(|target| name.split(':').next() == Some(target.info().name))
}

/// A scratch folder that holds `probe.ll`.
pub fn scratch_with(module: &str) -> Result<tempfile::TempDir> {
    let scratch = tempfile::tempdir().context("cannot make a scratch folder")?;
    fs::write(scratch.path().join("probe.ll"), module).context("cannot write to the scratch folder")?;
    Ok(scratch)
}
