//! Puts a dependency's shared library inside a program. Internal to wavetank: no stable interface.
//!
//! `cargo install` copies only programs, so the `wavetank` command carries its HIP library. Cargo builds every crate
//! type of a dependency in one pass, but stable Cargo tells no build script where the shared library went, and the
//! name has a hash when the source is git or a registry. The compiler's own `--extern` argument does say.

use std::{
    env, fs,
    hash::{DefaultHasher, Hasher},
    path::{Path, PathBuf},
};

use proc_macro::TokenStream;

/// `shared_library!(name)` is the shared library of dependency `name`, whose crate types are `cdylib` and `rlib`, as
/// `(bytes, hash of the bytes)`. When the compiler only checks, there is no such file and the bytes are empty.
#[proc_macro]
pub fn shared_library(name: TokenStream) -> TokenStream {
    let expression = match rlib(&name.to_string()).map(|rlib| embed(&rlib.with_extension("so"))) {
        None => "(&[], 0)".to_owned(),
        Some(Ok(expression)) => expression,
        Some(Err(message)) => format!("compile_error!({message:?})"),
    };
    expression.parse().expect("each of these is an expression")
}

fn rlib(name: &str) -> Option<PathBuf> {
    let prefix = format!("{name}=");
    let paths = env::args_os().filter_map(|argument| Some(PathBuf::from(argument.to_str()?.strip_prefix(&prefix)?)));
    paths.into_iter().find(|path| path.extension().is_some_and(|extension| extension == "rlib"))
}

fn embed(library: &Path) -> Result<String, String> {
    let problem = |error| format!("cannot read {}: {error}", library.display());
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(library).map_err(problem)?);
    Ok(format!("(include_bytes!({:?}), {}u64)", std::path::absolute(library).map_err(problem)?, hasher.finish()))
}
