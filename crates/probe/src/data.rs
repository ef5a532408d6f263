//! The line-based files under `data/`, and those that users write in the same form.

use std::path::Path;

use anyhow::{Context, Result, bail};

/// What the names in the data files leave out.
pub const PREFIX: &str = "llvm.amdgcn.";

/// Each line's first word and the rest, without blank lines and comments.
pub fn rows(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(char::is_whitespace).map_or((line, ""), |(first, rest)| (first, rest.trim())))
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(head)
        .is_some_and(|rest| (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|end| matches(tail, end)))
}

/// A user's text file, without a byte order mark, and with plain line ends.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = wavetank_system::read_whole(path).with_context(|| format!("cannot read {}", path.display()))?;
    if bytes.starts_with(b"BC\xc0\xde") {
        bail!("{} is bitcode; convert it with llvm-dis", path.display());
    }
    if bytes.contains(&0) {
        bail!("{} is binary or UTF-16; save it as UTF-8 text", path.display());
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
