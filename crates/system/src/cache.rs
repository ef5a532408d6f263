//! Folders that hold code between runs.

use std::{
    env,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

fn user() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::geteuid() }
}

/// wavetank's folder in the user's cache if there is one, and the temporary folders that can stand in for it.
pub fn cache_folders() -> (Option<PathBuf>, impl Iterator<Item = PathBuf>) {
    let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let temporary = [absolute("TMPDIR"), Some("/tmp".into()), Some("/dev/shm".into())].into_iter().flatten();
    (cache.map(|cache| cache.join("wavetank")), temporary.map(|folder| folder.join(format!("wavetank-{}", user()))))
}

/// Makes `folder` if need be. Programs will run code from it, so this fails if anyone else can put any there.
pub fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let name = fs::symlink_metadata(folder)?;
    let found = fs::metadata(folder)?;
    if name.uid() != user() || found.uid() != user() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("others can write to it"));
    }
    Ok(())
}
