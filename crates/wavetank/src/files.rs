//! Reading a command's input, and writing its output whole or not at all. The library and the command both include this.

use std::{
    io::{self, Write},
    path::Path,
};

use wavetank_backend::{Error, Result};
use wavetank_system::{read_stream, read_whole, write_whole};

pub(crate) fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call the input, and its bytes.
pub(crate) fn read(path: &Path) -> Result<(String, Vec<u8>)> {
    let name = if is_standard(path) { "<stdin>".to_owned() } else { path.display().to_string() };
    let outcome = if is_standard(path) { read_stream(io::stdin()) } else { read_whole(path) };
    let bytes = outcome.map_err(|error| Error::new(format_args!("cannot read {name}: {error}")))?;
    Ok((name, bytes))
}

/// Replaces the file at `path` in one step, or for `-` writes to `out`.
pub(crate) fn write(path: &Path, bytes: &[u8], out: &mut dyn Write) -> Result {
    let outcome = if is_standard(path) { out.write_all(bytes) } else { write_whole(path, bytes) };
    outcome.map_err(|error| Error::new(format_args!("cannot write {}: {error}", path.display())))
}
