//! What may depend on what, among the crates and inside the engine.

use std::{collections::BTreeSet, fs};

use super::{assert_none, source::Source};
use crate::tools;

/// The crates in the order of the table in `docs/internals/architecture.md`.
fn documented_order() -> Vec<String> {
    let page = fs::read_to_string(tools::root().join("docs/internals/architecture.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Crates")).unwrap();
    let names = section.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    names.map(str::to_owned).collect()
}

/// What a crate needs in order to build. Our own crates go by their folders' names.
fn dependencies(name: &str) -> Vec<String> {
    let manifest = fs::read_to_string(tools::root().join(format!("crates/{name}/Cargo.toml"))).unwrap();
    let manifest: toml::Table = manifest.parse().unwrap();
    let tables = ["dependencies", "build-dependencies"].into_iter().filter_map(|key| manifest.get(key)?.as_table());
    tables.flat_map(|table| table.keys().cloned()).collect()
}

fn own_dependencies(name: &str) -> Vec<String> {
    let ours =
        |name: String| if name == "wavetank" { Some(name) } else { name.strip_prefix("wavetank-").map(str::to_owned) };
    dependencies(name).into_iter().filter_map(ours).collect()
}

fn needs(name: &str, other: &str) -> bool {
    own_dependencies(name).iter().any(|direct| direct == other || needs(direct, other))
}

#[test]
fn a_crate_depends_only_on_those_above_it_in_the_docs() {
    let order = documented_order();
    let present: BTreeSet<String> = Source::all().iter().map(|source| source.crate_name().to_owned()).collect();
    assert_eq!(present, order.iter().cloned().collect());
    for (place, name) in order.iter().enumerate() {
        for dependency in own_dependencies(name) {
            assert!(order[..place].contains(&dependency), "{name} depends on {dependency}, which is below it");
        }
    }
}

#[test]
fn what_the_engine_judges_does_not_depend_on_it() {
    assert!(needs("device", "engine"));
    for name in ["backend", "translate", "instrument", "probe", "timing", "trace", "hsa-hook"] {
        assert!(!needs(name, "engine"), "{name} depends on the engine");
    }
    assert!(!needs("jit", "isa"), "jit knows nothing of GPUs");
    assert!(!dependencies("backend").contains(&"clap".to_owned()), "backend has no command line");
}

#[test]
fn a_module_of_the_engine_uses_only_those_below_it() {
    const ORDER: [&str; 15] = [
        "bits",
        "fault",
        "mode",
        "wave",
        "simd",
        "guest_memory",
        "observer",
        "ops",
        "scalar",
        "vector",
        "memory",
        "matrix",
        "predecode",
        "schedule",
        "lib",
    ];
    let place_of = |module: &str| ORDER.iter().position(|&known| known == module);
    let mut offences = Vec::new();
    for source in Source::all().iter().filter(|source| source.crate_name() == "engine") {
        let module = source.path.split('/').nth(2).unwrap().trim_end_matches(".rs");
        let own = place_of(module).unwrap_or_else(|| panic!("{module} has no place in the order"));
        let used = paths_from_root(source);
        // What `lib.rs` exports has no place, so that it cannot hide where a name comes from.
        let is_above = |source: &Source, index| place_of(source.text(index)).is_none_or(|place| place > own);
        offences.extend(source.offences(|source, index| used.contains(&index) && is_above(source, index)));
    }
    assert_none("these lie above the module that uses them", &offences);
}

/// The first word of each path that starts at `crate::`.
fn paths_from_root(source: &Source) -> BTreeSet<usize> {
    let mut firsts = BTreeSet::new();
    for start in (0..source.tokens.len()).filter(|&index| source.has(index, &["crate", "::"])).map(|index| index + 2) {
        if source.text(start) != "{" {
            firsts.insert(start);
            continue;
        }
        let mut index = start + 1;
        while index < source.closing(start) {
            if source.text(index) == "{" {
                index = source.closing(index);
            } else if index == start + 1 || source.text(index - 1) == "," {
                firsts.insert(index);
            }
            index += 1;
        }
    }
    firsts
}

#[test]
fn the_core_does_no_input_or_output() {
    let does_io = |source: &Source, index: usize| {
        let is_module = ["fs", "env", "net", "process"].iter().any(|module| source.has(index, &[module, "::"]));
        let prints =
            ["print", "println", "eprint", "eprintln", "dbg"].iter().any(|name| source.has(index, &[name, "!"]));
        is_module || prints || matches!(source.text(index), "stdin" | "stdout" | "stderr")
    };
    let is_core = |source: &&Source| matches!(source.crate_name(), "num" | "isa" | "object" | "engine");
    let offences: Vec<_> = Source::all().iter().filter(is_core).flat_map(|source| source.offences(does_io)).collect();
    assert_none("num, isa, object and engine do no I/O", &offences);
}

#[test]
fn the_crates_that_read_users_files_have_no_unsafe_code() {
    const SAFE: [&str; 8] = ["num", "isa", "object", "analysis", "backend", "translate", "instrument", "embed"];
    let sources = Source::all();
    let safe = sources.iter().filter(|source| SAFE.contains(&source.crate_name()));
    let offences: Vec<_> =
        safe.flat_map(|source| source.offences(|source, index| source.text(index) == "unsafe")).collect();
    assert_none("unsafe code", &offences);
}
