//! A place in the source, and the text that stands there.

use std::{fmt, fs, path::Path};

use serde::{Deserialize, Serialize};
use wavetank_object::Frame;
use wavetank_system::{printable, short_name};

/// A code object can name any file, and only these kinds are ever shown.
const SOURCE_EXTENSIONS: [&str; 16] =
    ["hip", "cu", "cuh", "cl", "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "inc", "inl", "py", "s", "S"];
/// A place in these folders is in a compiler's or a runtime's own code.
const LIBRARY_FOLDERS: [&str; 4] = ["/include/hip/", "/lib/clang/", "/include/c++/", "/triton/language/"];
const LONGEST_EXCERPT: usize = 200;

/// A line of source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// For host code with no line table, the program or library.
    pub file: String,
    /// Counted from 1, or 0 if it is not known.
    pub line: u32,
    /// Counted in bytes from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// The function that the line is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
}

/// Whether the source calls an access atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wording {
    Atomic,
    Plain,
    /// The source cannot be read, or a macro hides it.
    Unknown,
}

impl From<Frame> for Source {
    fn from(Frame { place, column, function }: Frame) -> Self {
        let column = Some(column).filter(|&column| column > 0);
        Self { file: place.file, line: place.line, column, function: Some(function).filter(|name| !name.is_empty()) }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl Source {
    /// Whether it is in the headers of HIP or of a compiler, which the user would rather look past.
    pub fn is_in_library(&self) -> bool {
        LIBRARY_FOLDERS.iter().any(|folder| self.file.contains(folder))
    }

    /// The innermost of `frames` that is the user's own, or else the innermost that has a line.
    pub fn own<'a>(frames: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        frames.into_iter().filter(|frame| frame.line > 0).min_by_key(|frame| frame.is_in_library())
    }

    /// `file:line`, with the file's name alone.
    pub fn short(&self) -> String {
        format!("{}:{}", self.file.rsplit('/').next().unwrap_or_default(), self.line)
    }

    /// The bytes of the line, if its file is here.
    pub fn text(&self) -> Option<Vec<u8>> {
        let path = Path::new(&self.file);
        let is_source = SOURCE_EXTENSIONS.contains(&path.extension()?.to_str()?) && path.is_file();
        let bytes = is_source.then(|| fs::read(path).ok())??;
        Some(bytes.split(|&byte| byte == b'\n').nth(self.line.checked_sub(1)? as usize)?.trim_ascii_end().to_vec())
    }

    /// A compiler gives an atomic access the column of the builtin that makes it, or of the macro around that.
    pub(crate) fn wording(&self) -> Wording {
        let Some((text, column)) = self.text().zip(self.column) else { return Wording::Unknown };
        let Some(rest) = text.get(column as usize - 1..) else { return Wording::Unknown };
        let rest = String::from_utf8_lossy(rest);
        let after_name = rest.trim_start_matches(|letter: char| letter.is_alphanumeric() || letter == '_');
        let name = &rest[..rest.len() - after_name.len()];
        if name.is_empty() || !after_name.trim_start().starts_with('(') {
            Wording::Plain
        } else if name.to_lowercase().contains("atomic") {
            Wording::Atomic
        } else {
            Wording::Unknown
        }
    }

    /// `file:line in function`, as far as those are known.
    fn with_function(&self) -> String {
        let place = if self.line == 0 { self.file.clone() } else { self.to_string() };
        let function = self.function.as_ref().map(|name| format!(" in {}", short_name(name))).unwrap_or_default();
        printable(&(place + &function)).into_owned()
    }

    /// The line as a compiler shows it, with a mark under the column.
    fn excerpt(&self) -> Vec<String> {
        let Some(text) = self.text().filter(|text| text.len() <= LONGEST_EXCERPT) else { return Vec::new() };
        let shown = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes).replace('\t', " ");
            printable(text.trim_start_matches('\u{feff}').trim_start()).into_owned()
        };
        let before_mark = self.column.and_then(|column| text.get(..column as usize - 1));
        let mark = before_mark.map(|before| format!("{:>6} | {}^", "", " ".repeat(shown(before).chars().count())));
        [format!("{:>6} | {}", self.line, shown(&text))].into_iter().chain(mark).collect()
    }

    /// The lines that show `frames`, innermost first. The first starts with `lead`, and the others with `link`. The
    /// first that is the user's own has its text.
    pub fn stack(frames: &[Self], lead: &str, link: &str) -> Vec<String> {
        let own = frames.iter().position(|frame| frame.line > 0 && !frame.is_in_library());
        let mut lines = Vec::new();
        for (index, frame) in frames.iter().enumerate() {
            lines.push(format!("{}{}", if index == 0 { lead } else { link }, frame.with_function()));
            if Some(index) == own {
                lines.extend(frame.excerpt());
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(name: &str, bytes: &[u8], line: u32, column: u32) -> (tempfile::TempDir, Source) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        (folder, Source { file: path.display().to_string(), line, column: Some(column), function: None })
    }

    #[test]
    fn the_mark_stands_under_its_column_however_the_file_was_saved() {
        let (_folder, source) = saved("a.hip", "\u{feff}// a\r\n\t/* é */ x[i] = 1;\r\n".as_bytes(), 2, 16);
        assert_eq!(source.excerpt(), ["     2 | /* é */ x[i] = 1;", "       |              ^"]);
        let (_folder, source) = saved("a.hip", b"x = 1; // \xe9\x1b[2J\n", 1, 3);
        assert!(source.excerpt()[0].starts_with("     1 | x = 1; //") && !source.excerpt()[0].contains('\x1b'));
    }

    #[test]
    fn a_file_that_is_no_source_is_not_shown() {
        assert_eq!(saved("id_rsa", b"secret\n", 1, 1).1.excerpt(), [""; 0]);
        assert_eq!(saved("notes.txt", b"secret\n", 1, 1).1.excerpt(), [""; 0]);
    }

    #[test]
    fn the_column_tells_an_atomic_from_its_arguments() {
        let line = b"__hip_atomic_store(&sum, bins[i] + LOAD(p), 0, 0);";
        let wordings = [1, 26, 36].map(|column| saved("a.hip", line, 1, column).1.wording());
        assert_eq!(wordings, [Wording::Atomic, Wording::Plain, Wording::Unknown]);
    }
}
