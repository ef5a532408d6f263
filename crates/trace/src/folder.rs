//! The folder of a trace, which can also hold the user's own files.
//!
//! A file is wavetank's only if it starts as wavetank's do. No other file is ever moved, replaced or removed: one that
//! is in the way is an error. The files of an earlier run must not pass for this run's, and must not be lost if this run
//! comes to nothing, so they get the suffix `.stale` until a replay has written their successors.

use std::{
    fs,
    path::{Path, PathBuf},
};

use wavetank_system::{Occupant, occupant};

use crate::{Error, output::FILES, record, replay::about};

const STALE: &str = "stale";

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension == wanted)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(about(folder))? {
        paths.push(entry.map_err(about(folder))?.path());
    }
    paths.sort();
    Ok(paths)
}

/// The files in `folder` that are named as captures are.
pub(crate) fn captures(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = entries(folder)?;
    paths.retain(|path| has_extension(path, record::EXTENSION));
    Ok(paths)
}

/// Whether any process has begun a capture in `folder`.
pub fn has_captures(folder: &Path) -> Result<bool, Error> {
    Ok(!captures(folder)?.is_empty())
}

/// Whose the file at `path` is, judged as the capture or the output that is called `name`.
fn owner(path: &Path, name: &Path) -> Result<Occupant, Error> {
    let output = FILES.iter().find(|file| name.ends_with(file.name));
    let is_ours = |start: &[u8]| match output {
        Some(output) => (output.recognise)(&String::from_utf8_lossy(start)),
        None => has_extension(name, record::EXTENSION) && record::is_capture(start),
    };
    occupant(path, is_ours).map_err(about(path))
}

/// Whether there is a file at `path`. It is an error if wavetank did not write it.
fn exists_and_is_ours(path: &Path, name: &Path) -> Result<bool, Error> {
    match owner(path, name)? {
        Occupant::Nobody => Ok(false),
        Occupant::Ours => Ok(true),
        Occupant::Foreign => Err(Error::foreign(path)),
    }
}

/// The outputs of an earlier replay. It is an error if another file has the name of one.
pub(crate) fn outputs(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut found = Vec::new();
    for path in FILES.iter().map(|file| folder.join(file.name)) {
        if exists_and_is_ours(&path, &path)? {
            found.push(path);
        }
    }
    Ok(found)
}

/// Files of wavetank's that have been marked as stale.
#[derive(Debug)]
pub struct SetAside {
    original_paths: Vec<PathBuf>,
}

impl SetAside {
    /// Makes room for a new run in `folder`. On failure, nothing has changed.
    pub fn earlier_run(folder: &Path) -> Result<Self, Error> {
        Self::files([outputs(folder)?, captures(folder)?].concat())
    }

    pub(crate) fn files(paths: Vec<PathBuf>) -> Result<Self, Error> {
        for path in &paths {
            exists_and_is_ours(path, path)?;
            exists_and_is_ours(&path.with_added_extension(STALE), path)?;
        }
        let mut moved = Self { original_paths: Vec::new() };
        for path in paths {
            if let Err(cause) = fs::rename(&path, path.with_added_extension(STALE)) {
                moved.put_back()?;
                return Err(Error::File { path, cause });
            }
            moved.original_paths.push(path);
        }
        Ok(moved)
    }

    /// Gives the files their names again.
    pub fn put_back(self) -> Result<(), Error> {
        for path in &self.original_paths {
            fs::rename(path.with_added_extension(STALE), path).map_err(about(path))?;
        }
        Ok(())
    }
}

/// Removes what was set aside, now that a replay has succeeded.
pub(crate) fn remove_stale(folder: &Path) -> Result<(), Error> {
    for path in entries(folder)?.iter().filter(|path| has_extension(path, STALE)) {
        if matches!(owner(path, &path.with_extension("")), Ok(Occupant::Ours)) {
            fs::remove_file(path).map_err(about(path))?;
        }
    }
    Ok(())
}
