//! The list of cases that are known to fail.

use std::fs;

use anyhow::{Context, Result, bail};
use wildmatch::WildMatch;

use crate::tools;

pub const PATH: &str = "xtask/known-failures.txt";

pub struct Entry {
    suite: String,
    gpu: WildMatch,
    case: WildMatch,
    /// What the output of such a case contains. Any other failure is a new one.
    symptom: String,
}

impl Entry {
    pub fn explains(&self, output: &str) -> bool {
        output.contains(&self.symptom)
    }
}

pub struct KnownFailures(Vec<Entry>);

impl KnownFailures {
    pub fn committed() -> Result<Self> {
        Self::parse(&fs::read_to_string(tools::root().join(PATH))?).context(PATH)
    }

    /// Each paragraph is a cause, in comments, and then lines of `SUITE GPU CASE SYMPTOM`.
    fn parse(text: &str) -> Result<Self> {
        let mut entries = Vec::new();
        let mut has_cause = false;
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                has_cause = !line.is_empty();
                continue;
            }
            let words: Vec<_> = line.split_whitespace().collect();
            let [suite, gpu, case, _, ..] = words[..] else { bail!("line {number} is not SUITE GPU CASE SYMPTOM") };
            if !has_cause {
                bail!("line {number} has no cause above it");
            }
            let symptom = words[3..].join(" ");
            entries.push(Entry { suite: suite.into(), gpu: WildMatch::new(gpu), case: WildMatch::new(case), symptom });
        }
        Ok(Self(entries))
    }

    pub fn find(&self, suite: &str, gpu: &str, case: &str) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.suite == suite && entry.gpu.matches(gpu) && entry.case.matches(case))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lower this when a line goes. It is never raised: a new failure is fixed instead.
    const MOST_ENTRIES: usize = 2;

    #[test]
    fn the_list_has_not_grown() {
        assert!(KnownFailures::committed().unwrap().0.len() <= MOST_ENTRIES);
    }

    #[test]
    fn an_entry_needs_a_cause_and_explains_only_its_symptom() {
        let known = KnownFailures::parse("# Textures.\nprim gfx9* *Texture* is not supported\n").unwrap();
        let entry = known.find("prim", "gfx942", "test:Texture/0").unwrap();
        assert!(entry.explains("hipCreateTextureObject is not supported") && !entry.explains("a wrong value"));
        assert!(known.find("prim", "gfx1100", "test:Texture/0").is_none());
        assert!(KnownFailures::parse("# Textures.\n\nprim * * fault").is_err());
    }
}
