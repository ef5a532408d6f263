//! Which launches `--capture-launch` saves, and where.

use std::{collections::HashMap, path::PathBuf, process, str::FromStr, sync::Mutex};

use wildmatch::WildMatch;

use wavetank_system::lock;

use crate::Function;

/// `NAME` or `NAME@N`: of each kernel whose name matches, the first launch or the Nth.
#[derive(Debug)]
pub struct Selection {
    pattern: WildMatch,
    wanted: u64,
    launches: Mutex<HashMap<String, u64>>,
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (pattern, wanted) = text.rsplit_once('@').unwrap_or((text, "1"));
        let wanted = wanted.parse().ok().filter(|&wanted| wanted > 0 && !pattern.is_empty());
        let wanted = wanted.ok_or("expected a kernel's name, or NAME@N with N from 1")?;
        Ok(Self { pattern: WildMatch::new(pattern), wanted, launches: Mutex::default() })
    }
}

impl Selection {
    /// Counts a launch, and gives the name of its file if it is to be saved.
    pub(crate) fn choose(&self, function: &Function) -> Option<PathBuf> {
        let name = function.name();
        let symbol = &function.info().name;
        let bare = name.split(['(', '<']).next().and_then(|head| head.rsplit(' ').next()).unwrap_or_default();
        [&name, bare, symbol].into_iter().find(|name| self.pattern.matches(name))?;
        let mut launches = lock(&self.launches);
        let count = launches.entry(symbol.clone()).or_default();
        *count += 1;
        (*count == self.wanted).then(|| {
            let stem: String = bare.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
            let saved = launches.values().filter(|&&count| count >= self.wanted).count();
            format!("{stem}-{}-{saved}.launch", process::id()).into()
        })
    }
}
