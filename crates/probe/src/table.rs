//! The stored table.

use std::{collections::BTreeMap, fmt, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    compile::{COMPILE_FLAGS, LINK_FLAGS},
    data::{PREFIX, read_text},
    triton,
};

pub const FORMAT: u32 = 1;

const SHIPPED: [&str; 3] = [
    include_str!("../tables/llvm-19.json"),
    include_str!("../tables/llvm-21.json"),
    include_str!("../tables/llvm-22.json"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    ArchAbsent,
    NameAbsent,
    IllegalEncoding,
    TargetUnsupported,
    ToolchainCrash,
    ToolchainTimeout,
    ProbeError,
}

impl Status {
    /// Whether a call works. `None` is no data, which is never a no.
    pub fn answer(self) -> Option<bool> {
        match self {
            Self::Ok => Some(true),
            Self::ArchAbsent | Self::NameAbsent | Self::IllegalEncoding => Some(false),
            _ => None,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(&mut *f)?;
        f.write_str(if self.answer().is_none() { " (no data)" } else { "" })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// The name that LLVM gave it, if that is not the declared one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_as: Option<String>,
    /// The literal operands of the probe that linked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub immediates: Vec<u64>,
    /// Those beyond the loads and stores that every probe has. `None` if it was not decoded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emulated: Option<bool>,
}

impl Cell {
    pub fn new(status: Status, evidence: Option<String>) -> Self {
        Self { status, evidence, resolved_as: None, immediates: Vec::new(), instructions: None, emulated: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiler {
    pub version: Option<String>,
    pub build: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Method {
    /// Raised whenever a change to the probes can change a cell.
    pub revision: u32,
    pub compile: String,
    pub link: String,
    pub immediates: Vec<u64>,
    pub timeout_seconds: u64,
    pub extra_wordings: Vec<String>,
}

impl Method {
    pub fn current(is_tritons: bool, timeout_seconds: u64, extra_wordings: Vec<String>) -> Self {
        let [compile, link] =
            if is_tritons { [triton::METHOD; 2] } else { [COMPILE_FLAGS, LINK_FLAGS] }.map(String::from);
        Self { revision: 1, compile, link, immediates: vec![0, 1, 4], timeout_seconds, extra_wordings }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Table {
    pub format: u32,
    pub compiler: Compiler,
    pub method: Method,
    pub targets: Vec<String>,
    /// Whether it lists all that the LLVM knows, rather than a user's declarations.
    pub complete: bool,
    pub overloaded: Vec<String>,
    pub left_out: BTreeMap<String, String>,
    pub declarations: BTreeMap<String, String>,
    pub keys: BTreeMap<String, BTreeMap<String, Cell>>,
}

/// JSON with a line for each entry of the outer `levels` of objects, so that a changed cell is a changed line.
fn lay_out(value: &Value, depth: usize, levels: usize) -> String {
    let Some(object) = value.as_object().filter(|object| depth < levels && !object.is_empty()) else {
        return value.to_string();
    };
    let indent = " ".repeat(depth);
    let line =
        |(key, value): (&String, _)| format!("{indent} {}: {}", Value::from(&**key), lay_out(value, depth + 1, levels));
    format!("{{\n{}\n{indent}}}", object.iter().map(line).collect::<Vec<_>>().join(",\n"))
}

/// Replaces `path` whole or not at all. If it cannot be written, that is found before `contents` is worked out.
pub fn write_file(path: &Path, contents: impl FnOnce() -> Result<String>) -> Result<()> {
    let context = || format!("cannot write {}", path.display());
    wavetank_system::check_writable(path).with_context(context)?;
    wavetank_system::write_whole(path, contents()?.as_bytes()).with_context(context)
}

impl Table {
    fn parse(text: &str) -> Result<Self> {
        let value: Value = serde_json::from_str(text)?;
        ensure!(value["format"] == FORMAT, "its format is {}, and this wavetank reads {FORMAT}", value["format"]);
        Ok(serde_json::from_value(value)?)
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).with_context(|| format!("{} is not a probe table", path.display()))
    }

    pub fn shipped() -> Result<Vec<Self>> {
        SHIPPED.into_iter().map(Self::parse).collect()
    }

    pub fn to_json(&self) -> Result<String> {
        Ok(lay_out(&serde_json::to_value(self)?, 0, 3) + "\n")
    }

    pub fn version(&self) -> &str {
        self.compiler.version.as_deref().unwrap_or("of unknown version")
    }

    /// What the table says of a name. Only a complete table can tell that a name which it lacks does not exist.
    pub fn status(&self, name: &str, target: &str) -> Option<Status> {
        if let Some(cells) = self.keys.get(name) {
            return cells.get(target).map(|cell| cell.status);
        }
        let is_stem =
            |stem: &String| name.strip_prefix(stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let is_covered = self.complete && name.strip_prefix(PREFIX).is_some_and(|short| !short.starts_with("image."));
        (is_covered && !self.overloaded.iter().chain(self.left_out.keys()).any(is_stem)).then_some(Status::NameAbsent)
    }
}
