//! The Python package that this program carries: the torch adapter and the pytest plugin.

/// Each file's path under `python/`, with its text.
macro_rules! files {
    ($($path:literal)*) => {
        [$(($path, include_str!(concat!("../../../../python/", $path)))),*]
    };
}

const SOURCES: &[(&str, &str)] = &files! {
    "sitecustomize.py"
    "wavetank/__init__.py"
    "wavetank/_autocast.py"
    "wavetank/_autograd.py"
    "wavetank/_cuda.py"
    "wavetank/_errors.py"
    "wavetank/_library.py"
    "wavetank/_matrix.py"
    "wavetank/_mode.py"
    "wavetank/_storage.py"
    "wavetank/_tinygrad.py"
    "wavetank/_torch.py"
    "wavetank/_triton.py"
    "wavetank/py.typed"
    "wavetank/pytest_plugin.py"
};

/// pytest finds plugins through distributions. It loads a name once, even if pip has installed the package too.
const DISTRIBUTION: &[(&str, &str)] = &[
    (
        "wavetank_run.dist-info/METADATA",
        concat!("Metadata-Version: 2.1\nName: wavetank-run\nVersion: ", env!("CARGO_PKG_VERSION"), "\n"),
    ),
    ("wavetank_run.dist-info/entry_points.txt", "[pytest11]\nwavetank = wavetank.pytest_plugin\n"),
];

/// What belongs in a folder on `PYTHONPATH`.
pub fn files() -> impl Iterator<Item = (&'static str, &'static str)> {
    SOURCES.iter().chain(DISTRIBUTION).copied()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_module_is_carried() {
        for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../python/wavetank")).unwrap() {
            let path = format!("wavetank/{}", entry.unwrap().file_name().display());
            assert!(!path.ends_with(".py") || super::files().any(|(listed, _)| listed == path), "{path} is not listed");
        }
    }
}
