//! Findings, and the forms in which they are shown and stored.

mod finding;
mod kind;
mod sarif;
mod source;
mod suppress;

use std::{collections::HashMap, path::Path};

pub use finding::{Finding, Located, Witness};
pub use kind::{Check, Checks, Kind};
use serde_json::json;
pub use source::Source;
pub(crate) use source::Wording;
pub use suppress::{Leniency, Suppressions};

/// The version of the JSON report.
const VERSION: u32 = 1;

/// Findings in the order in which they came, one for each site.
#[derive(Debug, Default)]
pub struct Findings {
    list: Vec<Finding>,
    sites: HashMap<String, usize>,
}

impl Findings {
    /// Adds a finding, or its count to the one from the same site. Says whether the site is new.
    pub fn add(&mut self, finding: Finding) -> bool {
        let index = *self.sites.entry(finding.site()).or_insert(self.list.len());
        match self.list.get_mut(index) {
            Some(first) => first.count += finding.count,
            None => {
                self.list.push(finding);
                return true;
            }
        }
        false
    }

    /// Every finding and note.
    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.list.iter()
    }

    /// How many are not notes.
    pub fn errors(&self) -> usize {
        self.iter().filter(|finding| !finding.kind.is_note()).count()
    }

    /// How many are notes.
    pub fn notes(&self) -> usize {
        self.list.len() - self.errors()
    }

    /// The report's members. Notes are kept apart, so that an empty `findings` means a clean run.
    pub fn to_json(&self) -> serde_json::Value {
        let (notes, findings): (Vec<_>, Vec<_>) = self.iter().partition(|finding| finding.kind.is_note());
        json!({ "version": VERSION, "findings": findings, "notes": notes })
    }

    /// The same, as a SARIF 2.1.0 log. Paths within `folder` become relative, and a finding with no file is put in `program`.
    pub fn to_sarif(&self, folder: &Path, program: &Path) -> serde_json::Value {
        sarif::Writer { folder, program }.log(&self.list)
    }
}

impl FromIterator<Finding> for Findings {
    fn from_iter<T: IntoIterator<Item = Finding>>(all: T) -> Self {
        let mut findings = Self::default();
        all.into_iter().for_each(|finding| _ = findings.add(finding));
        findings
    }
}
