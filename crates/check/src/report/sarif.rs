//! Findings as SARIF 2.1.0, which CI services show beside the source.

use serde_json::{Value, json};

use super::{Finding, Kind, Located};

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

fn location(finding: &Finding, id: usize, instruction: &Located) -> Value {
    let mut location = json!({
        "id": id,
        "message": message(&format!("{}: {}", instruction.role, instruction.text)),
        "logicalLocations": [{ "name": finding.kernel, "fullyQualifiedName": instruction.symbol, "kind": "function" }],
    });
    if let Some(source) = instruction.source.iter().find(|source| source.line > 0) {
        location["physicalLocation"] =
            json!({ "artifactLocation": { "uri": uri(&source.file) }, "region": { "startLine": source.line } });
    } else if let Some(file) = &finding.file {
        location["physicalLocation"] = json!({ "artifactLocation": { "uri": uri(file) } });
    }
    location
}

fn result(finding: &Finding) -> Value {
    let mut locations = finding.instructions.iter().enumerate().map(|(id, located)| location(finding, id, located));
    let first: Vec<_> = locations.next().into_iter().collect();
    json!({
        "ruleId": finding.kind,
        "level": if finding.kind.is_note() { "note" } else { "error" },
        "message": message(&format!("{}. Likely fix: {}.", finding.message, finding.fix)),
        "locations": first,
        "relatedLocations": locations.collect::<Vec<_>>(),
        "occurrenceCount": finding.count.max(1),
    })
}

pub(super) fn log(findings: &[Finding]) -> Value {
    let rules: Vec<_> =
        Kind::all().map(|kind| json!({ "id": kind, "shortDescription": { "text": kind.summary() } })).collect();
    json!({
        "version": "2.1.0",
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "runs": [{
            "tool": { "driver": { "name": "wavetank", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "results": findings.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}
