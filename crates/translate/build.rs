//! Gives the cache a name for this build: a hash of the sources that decide what a translation is.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
};

fn hash_folder(folder: &Path, hasher: &mut DefaultHasher) {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    for path in paths {
        if path.is_dir() { hash_folder(&path, hasher) } else { fs::read(&path).ok().hash(hasher) }
    }
}

fn main() {
    let mut hasher = DefaultHasher::new();
    // A published crate has no neighbours, and its version says what they are.
    for folder in ["src", "../backend/src", "../analysis/src", "../object/src", "../isa/src", "../isa/tables"] {
        if Path::new(folder).is_dir() {
            println!("cargo::rerun-if-changed={folder}");
            hash_folder(Path::new(folder), &mut hasher);
        }
    }
    println!("cargo::rustc-env=WAVETANK_TRANSLATOR_BUILD={}-{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
}
