//! Reads the JSON reports of `wavetank check` and `wavetank run --check`.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// What one command found.
pub struct Report {
    pub findings: Vec<Value>,
    /// What it could not check.
    pub unchecked: Vec<String>,
    pub stdout: String,
}

impl Report {
    /// Runs `command`, which has been told to write its report to `path`.
    pub fn of(command: &mut Command, path: &Path) -> Result<Self> {
        _ = fs::remove_file(path);
        let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        let json =
            fs::read(path).with_context(|| format!("it ended with {} and no report\n{stderr}", output.status))?;
        let mut json: Value = serde_json::from_slice(&json)?;
        let findings: Vec<Value> = serde_json::from_value(json["findings"].take())?;
        ensure!(findings.is_empty() || !output.status.success(), "it has findings, yet succeeded");
        let unchecked = serde_json::from_value::<Option<_>>(json["unchecked"].take())?.unwrap_or_default();
        Ok(Self { findings, unchecked, stdout: String::from_utf8_lossy(&output.stdout).into_owned() })
    }

    /// The last line of its output.
    pub fn summary(&self) -> &str {
        self.stdout.lines().last().unwrap_or_default()
    }
}

/// The text of a member of a finding.
pub fn text<'a>(finding: &'a Value, member: &str) -> &'a str {
    finding[member].as_str().unwrap_or_default()
}

/// The rule that a finding names, or else its kind.
pub fn rule(finding: &Value) -> &str {
    let named = text(finding, "message").split_once("(rule ").and_then(|(_, rest)| rest.split([',', ')']).next());
    named.unwrap_or(text(finding, "kind"))
}
