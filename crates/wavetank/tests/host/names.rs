//! A kernel's name stays text wherever it is shown, and never becomes a path.

use std::{fs, io, path::Path};

use serde_json::Value;

use crate::guest::{Kernels, Outcome, folder, get, guest, ok, upload, wavetank};

const NAME: &str = "../\x1b[2J</script><b&\"'\\\n$(x)";

/// The example kernel under that name, without its waits so that the checkers have something to say.
fn object() -> Vec<u8> {
    let (folder, stand_in, mut object) = (folder(), "N".repeat(NAME.len()), Vec::new());
    let source = folder.path().join("in.s");
    fs::write(&source, include_str!("../../../../examples/asm/scale.s").replace("scale", &stand_in)).unwrap();
    let flags = ["--gpu=gfx950", "--skip-pass=insert-waits,check-waits", "-o", "-"];
    wavetank::compile([source.to_str().unwrap()].into_iter().chain(flags), &mut object).unwrap();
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
    let is_saved = |path: &Path| path.extension().is_some_and(|it| it == "launch");
    let saved = fs::read_dir(&folder)?.flatten().map(|it| it.path()).find(|path| is_saved(path)).unwrap();
    assert_harmless(&Outcome::of(wavetank().arg("replay").arg(saved)).exits_with(0));
    Ok(())
}
