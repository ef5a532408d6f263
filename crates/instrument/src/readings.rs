//! What probes have left in their variables, by source line.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Note, Site};

/// What was found at one source line, or at one site that has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// The symbol of the kernel or function.
    pub function: String,
    /// `file:line`, or the site's address and instruction.
    pub place: String,
    /// How many instructions waves have executed, or how many accesses lanes have made.
    pub count: u64,
    /// The lowest and the highest address of those accesses.
    pub addresses: Option<[u64; 2]>,
}

impl Reading {
    fn new(site: &Site, line: &str, count: u64, addresses: Option<[u64; 2]>) -> Self {
        let place = if line.is_empty() { format!("{:#010x} {}", site.address, site.text) } else { line.to_owned() };
        Self { function: site.function.clone(), place, count, addresses }
    }

    /// Takes in another reading from the same place.
    pub fn add(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.addresses = self.addresses.into_iter().chain(other.addresses).reduce(span);
    }
}

fn span(one: [u64; 2], other: [u64; 2]) -> [u64; 2] {
    [one[0].min(other[0]), one[1].max(other[1])]
}

impl Note {
    /// Interprets the contents of [`COUNTS`](crate::COUNTS).
    pub fn counted(&self, counts: impl Iterator<Item = u64>) -> Vec<Reading> {
        let mut found = Vec::new();
        for (site, waves) in self.sites.iter().zip(counts).filter(|&(_, waves)| waves > 0) {
            let reading =
                |(line, each): &(String, u32)| Reading::new(site, line, waves.saturating_mul((*each).into()), None);
            found.extend(site.lines.iter().map(reading));
        }
        found
    }

    /// Interprets records of [`TRACE`](crate::TRACE).
    pub fn traced(&self, records: impl Iterator<Item = [u64; 2]>) -> Vec<Reading> {
        let mut by_site = BTreeMap::new();
        for [address, site_and_lane] in records {
            let (count, addresses) = by_site.entry(site_and_lane as u32).or_insert((0, [address; 2]));
            *count += 1;
            *addresses = span(*addresses, [address; 2]);
        }
        let reading = |(number, (count, addresses)): (u32, _)| {
            let site = self.sites.get(number as usize)?;
            Some(Reading::new(site, &site.lines.first()?.0, count, Some(addresses)))
        };
        by_site.into_iter().filter_map(reading).collect()
    }
}
