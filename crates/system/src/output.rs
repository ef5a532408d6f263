//! Files that are written whole or not at all.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

const PLAIN: u32 = 0o666;
const EXECUTABLE: u32 = 0o777;
/// How much of a file [`occupant`] looks at.
const START_BYTES: u64 = 1024;

fn draft_with(folder: &Path, mode: u32) -> io::Result<NamedTempFile> {
    // The draft's own name would only confuse a message.
    Ok(tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)
        .map_err(|error| error.kind())?)
}

/// A file in `folder` that is removed unless it is given its name.
pub fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    draft_with(folder, PLAIN)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Puts `parts`, joined, at `path` in one step.
pub fn replace(path: &Path, parts: &[&[u8]], mode: u32) -> io::Result<()> {
    let mut file = draft_with(folder_of(path), mode)?;
    parts.iter().try_for_each(|part| file.as_file_mut().write_all(part))?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// The file that writing to `path` replaces. A device, a pipe or an open stream such as `/dev/stdout` has none.
fn destination(path: &Path) -> io::Result<Option<PathBuf>> {
    let is_stream = |name: &Path| ["/dev/fd", "/proc/self/fd"].iter().any(|folder| name.starts_with(folder));
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() || is_stream(path) || fs::read_link(path).is_ok_and(|to| is_stream(&to)) => {
            Ok(None)
        }
        _ => Ok(Some(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()))),
    }
}

/// Fails if [`write_whole`] is sure to, so that long work is not done in vain.
pub fn check_writable(path: &Path) -> io::Result<()> {
    destination(path)?.map_or(Ok(()), |file| draft_in(folder_of(&file)).map(drop))
}

fn write_with(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    match destination(path)? {
        Some(file) => replace(&file, &[bytes], mode),
        None => fs::OpenOptions::new().append(true).open(path)?.write_all(bytes),
    }
}

/// Leaves either the old file or the whole new one. A link stays, and leads to the new one.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_with(path, bytes, PLAIN)
}

/// The same, for a file that is to be run.
pub fn write_executable(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_with(path, bytes, EXECUTABLE)
}

/// Who has a name that wavetank has chosen in a folder of the user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occupant {
    /// The name is free.
    Nobody,
    /// A file that wavetank wrote, and may replace.
    Ours,
    /// Anything else, which must stay. wavetank makes no links, folders or pipes there.
    Foreign,
}

/// What is at `path`. `is_ours` judges a plain file by its first kilobyte.
pub fn occupant(path: &Path, is_ours: impl FnOnce(&[u8]) -> bool) -> io::Result<Occupant> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Occupant::Nobody),
        Err(error) => return Err(error),
        Ok(found) if !found.is_file() => return Ok(Occupant::Foreign),
        Ok(_) => {}
    }
    let mut start = Vec::new();
    File::open(path)?.take(START_BYTES).read_to_end(&mut start)?;
    Ok(if is_ours(&start) { Occupant::Ours } else { Occupant::Foreign })
}
