//! Findings as SARIF 2.1.0, which CI services show beside the source.

use std::path::Path;

use serde_json::{Value, json};

use super::{Finding, Kind, Located, Source};

/// A path as a URI reference. Relative paths stay relative, so that a service can find them in its checkout.
fn uri(path: &str) -> String {
    let escape = |byte: u8| match byte {
        b'/' | b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("{}{}", if path.starts_with('/') { "file://" } else { "" }, path.bytes().map(escape).collect::<String>())
}

/// Square brackets would make a link, and braces a placeholder.
fn message(text: &str) -> Value {
    let text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({ "text": text.replace('{', "{{").replace('}', "}}") })
}

/// GitHub refuses a whole log in which any result has no file, so each gets the best that is known.
pub(super) struct Writer<'a> {
    pub folder: &'a Path,
    pub program: &'a Path,
}

impl Writer<'_> {
    fn physical_location(&self, finding: &Finding, frames: &[Source]) -> Value {
        let stacks = [frames, &finding.called_at, &finding.launched_at, &finding.allocated_at];
        let source = Source::own(stacks.into_iter().flatten());
        let file = source.map(|source| &source.file).or(finding.file.as_ref()).map_or(self.program, Path::new);
        let file = file.strip_prefix(self.folder).or(file.strip_prefix(".")).unwrap_or(file);
        json!({
            "artifactLocation": { "uri": uri(&file.to_string_lossy()) },
            "region": { "startLine": source.map_or(1, |source| source.line) },
        })
    }

    fn location(&self, finding: &Finding, id: usize, instruction: &Located) -> Value {
        json!({
            "id": id,
            "message": message(&format!("{}: {}", instruction.role, instruction.text)),
            "logicalLocations": [{ "name": finding.kernel, "fullyQualifiedName": instruction.symbol, "kind": "function" }],
            "physicalLocation": self.physical_location(finding, &instruction.source),
        })
    }

    fn result(&self, finding: &Finding) -> Value {
        let mut locations = finding.instructions.iter().enumerate().map(|(id, it)| self.location(finding, id, it));
        let first =
            locations.next().unwrap_or_else(|| json!({ "physicalLocation": self.physical_location(finding, &[]) }));
        json!({
            "ruleId": finding.kind,
            "level": if finding.kind.is_note() { "note" } else { "error" },
            "message": message(&format!("{}. Likely fix: {}.", finding.message, finding.fix)),
            "locations": [first],
            "relatedLocations": locations.collect::<Vec<_>>(),
            "occurrenceCount": finding.count.max(1),
        })
    }

    pub fn log(&self, findings: &[Finding]) -> Value {
        let rules: Vec<_> =
            Kind::all().map(|kind| json!({ "id": kind, "shortDescription": { "text": kind.summary() } })).collect();
        json!({
            "version": "2.1.0",
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "runs": [{
                "tool": { "driver": { "name": "wavetank", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
                "results": findings.iter().map(|finding| self.result(finding)).collect::<Vec<_>>(),
            }],
        })
    }
}
