//! A kernel's name stays text wherever it is shown, and never becomes a path.

use std::{fs, io, path::Path};

use serde_json::Value;

use crate::{
    assert_mentions,
    guest::{Kernels, Outcome, folder, get, guest, ok, upload, wavetank},
};

const NAME: &str = "../\x1b[2J</script><b&\"'\\\n$(x)";

/// The example kernel under another name, without its waits so that the checkers have something to say.
fn without_waits(name: &str) -> Vec<u8> {
    let folder = folder();
    let source = folder.path().join("in.s");
    fs::write(&source, include_str!("../../../../examples/asm/scale.s").replace("scale", name)).unwrap();
    let flags = ["--gpu=gfx950", "--skip-pass=insert-waits,check-waits", "-o", "-"];
    let mut object = Vec::new();
    wavetank::compile([source.to_str().unwrap()].into_iter().chain(flags), &mut object).unwrap();
    object
}

/// That kernel under [`NAME`], which no assembler would take.
fn object() -> Vec<u8> {
    let stand_in = "N".repeat(NAME.len());
    let mut object = without_waits(&stand_in);
    while let Some(at) = object.windows(NAME.len()).position(|bytes| bytes == stand_in.as_bytes()) {
        object[at..][..NAME.len()].copy_from_slice(NAME.as_bytes());
    }
    object
}

#[track_caller]
fn assert_harmless(text: &str) {
    assert!(text.contains("[2J") && !text.contains('\x1b'), "{text}");
}

fn has_name(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_name),
        Value::Object(members) => members.values().any(has_name),
        other => other.as_str().is_some_and(|text| text.contains(NAME)),
    }
}

fn json_has_name(path: &Path) -> bool {
    has_name(&serde_json::from_slice(&fs::read(path).unwrap()).unwrap())
}

#[test]
fn commands_that_read_a_file_show_it_escaped() {
    let folder = folder();
    fs::write(folder.path().join("in"), object()).unwrap();
    let commands = [
        "info in",
        "disasm in",
        "check in --report found.json --sarif found.sarif",
        "translate in --to gfx1201 --explain",
        "compile in -o out --print-after-all --memory-analysis-after schedule --memory-analysis-svg plot.svg",
    ];
    for words in commands {
        let outcome = Outcome::of(wavetank().current_dir(&folder).args(words.split(' ')));
        assert_harmless(&(outcome.stdout + &outcome.stderr));
    }
    assert!(json_has_name(&folder.path().join("found.json")) && json_has_name(&folder.path().join("found.sarif")));
    let plot = fs::read_to_string(folder.path().join("plot.svg")).unwrap();
    assert_harmless(&plot);
    assert!(!plot.contains("</script>") && !plot.contains("b&\""), "{plot}");
}

#[test]
fn a_run_shows_it_escaped_and_saves_the_launch_in_its_folder() -> io::Result<()> {
    let outer = folder();
    let folder = outer.path().join("trace");
    let outcome = guest(&format!("--check --stats --capture-launch * --trace {}", folder.display()), || {
        let kernels = Kernels(get!(hipModuleLoadData(&object()[..])));
        kernels.launch(NAME, 0, &[upload(&[1]), 0]);
        ok!(hipDeviceSynchronize());
    });
    assert_harmless(&outcome.exits_with(1));
    assert!(json_has_name(&folder.join("deps.json")) && json_has_name(&folder.join("timeline.json")));
    assert!(!fs::read_to_string(folder.join("report.html"))?.contains("</script><b"));
    assert_harmless(&fs::read_to_string(folder.join("deps.dot"))?);
    assert_eq!(fs::read_dir(&outer)?.count(), 1);
    let is_saved = |path: &Path| path.extension().is_some_and(|extension| extension == "launch");
    let saved = fs::read_dir(&folder)?.flatten().map(|entry| entry.path()).find(|path| is_saved(path)).unwrap();
    assert_harmless(&Outcome::of(wavetank().arg("replay").arg(saved)).exits_with(0));
    Ok(())
}

/// Two kernels laid out as Tensile's are: see `fixtures/labels.s`.
const LABELS: &[u8] = include_bytes!("../../../../fixtures/labels.hsaco");

#[test]
fn a_site_in_a_kernel_with_no_size_is_named_after_the_kernel() {
    let device = wavetank::Device::new(wavetank::Gpu::Gfx942).unwrap();
    let module = device.load(LABELS).unwrap();
    for (name, place) in [("typed", "; typed+0x10"), ("untyped", "; untyped+0x10")] {
        let fault = module.kernel(name).unwrap().launch([1; 3], [1; 3]).run().unwrap_err();
        assert_mentions(fault, &["global_store_dword", place]);
    }
}

#[test]
fn a_long_name_is_short_on_a_terminal_and_whole_in_files() {
    // `void scale<pack<unsigned long long, ...>, float>(float*)`
    let symbol = format!("_Z5scaleI4packIJ{}EEfEvPf", "y".repeat(20));
    let whole = format!("void scale<pack<{}>, float>(float*)", ["unsigned long long"; 20].join(", "));
    let short = "void scale<pack<...>, float>(float*)";
    let folder = folder();
    let [report, accepted] = ["report.json", "accepted"].map(|name| folder.path().join(name));
    let code = without_waits(&symbol);
    let outcome = guest(&format!("--check --stats --report {}", report.display()), || {
        let kernels = Kernels(get!(hipModuleLoadData(&code[..])));
        kernels.launch(&symbol, 0, &[upload(&[1]), 0]);
        kernels.launch(&symbol, 0, &[0, 0]);
    });
    let stderr = outcome.exits_with(1);
    assert_mentions(&stderr, &[&format!("fault in kernel `{short}`"), &format!("; {short}+0x")]);
    assert!(!stderr.contains("unsigned long long"), "{stderr}");
    let report: Value = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
    assert_eq!(report["findings"][0]["kernel"], whole);
    assert!(report["findings"][0]["instructions"][0]["symbol"].as_str().unwrap().starts_with(&whole));

    fs::write(folder.path().join("in"), code).unwrap();
    for (name, status) in [(short, 1), (&whole, 0)] {
        fs::write(&accepted, format!("* {}", name.replace(' ', "?"))).unwrap();
        let mut check = wavetank();
        check.current_dir(&folder).args(["check", "in", "--suppressions", "accepted"]);
        assert!(!Outcome::of(&mut check).exits_with(status).contains("unsigned long long"));
    }
}
