//! The house rules, as tests of the first tier. `CONTRIBUTING.md` gives their reasons.

mod layers;
mod manual;
mod source;
mod style;
mod targets;

/// Fails with every offence, one to a line.
fn assert_none(rule: &str, offences: &[String]) {
    assert!(offences.is_empty(), "{rule}:\n{}", offences.join("\n"));
}
