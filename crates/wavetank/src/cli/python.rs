//! The Python package that this program carries: torch's device and the pytest plugin.

/// Each file's path under `python/`, with its text.
macro_rules! files {
    ($($path:literal)*) => {
        [$(($path, include_str!(concat!("../../../../python/", $path)))),*]
    };
}

const SOURCES: &[(&str, &str)] = &files! {
    "sitecustomize.py"
    "wavetank/__init__.py"
    "wavetank/_errors.py"
    "wavetank/_library.py"
    "wavetank/_matrix.py"
    "wavetank/_tinygrad.py"
    "wavetank/_torch/__init__.py"
    "wavetank/_torch/bindings.py"
    "wavetank/_torch/build.py"
    "wavetank/_torch/collectives.py"
    "wavetank/_torch/data_parallel.py"
    "wavetank/_torch/distributed.py"
    "wavetank/_torch/extensions.py"
    "wavetank/_torch/graphs.py"
    "wavetank/_torch/inductor.py"
    "wavetank/_torch/memory.py"
    "wavetank/_torch/native.py"
    "wavetank/_torch/native/aliases.h"
    "wavetank/_torch/native/capture.h"
    "wavetank/_torch/native/emulator.h"
    "wavetank/_torch/native/hooks.h"
    "wavetank/_torch/native/library.cpp"
    "wavetank/_torch/native/memory.h"
    "wavetank/_torch/native/node.h"
    "wavetank/_torch/native/operator.h"
    "wavetank/_torch/native/plan.h"
    "wavetank/_torch/native/precision.h"
    "wavetank/_torch/native/random.h"
    "wavetank/_torch/native/registration.h"
    "wavetank/_torch/native/streams.h"
    "wavetank/_torch/native/timer.h"
    "wavetank/_torch/native/unset.h"
    "wavetank/_torch/operators.py"
    "wavetank/_torch/self_test.py"
    "wavetank/_torch/sharing.py"
    "wavetank/_torch/streams.py"
    "wavetank/_triton.py"
    "wavetank/_views.py"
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
    fn every_source_is_carried() {
        for folder in ["wavetank", "wavetank/_torch", "wavetank/_torch/native"] {
            for entry in std::fs::read_dir(format!("{}/../../python/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
                let path = format!("{folder}/{}", entry.unwrap().file_name().display());
                let is_source = [".py", ".h", ".cpp"].iter().any(|suffix| path.ends_with(suffix));
                assert!(!is_source || super::files().any(|(listed, _)| listed == path), "{path} is not listed");
            }
        }
    }
}
