//! Files that a release stored must open whole, for ever. `fixtures/released/write.sh` shows how they were made.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use wavetank::{Device, Gpu};
use wavetank_check::{Finding, Findings, KernelStats};
use wavetank_object::CodeObject;
use wavetank_trace::SavedLaunch;

use crate::{
    assert_mentions,
    guest::{Kernels, Outcome, folder, ok, program, upload, wavetank},
};

/// Each has a new version of captures and saved launches, and new members in graphs and reports.
const RELEASES: [&str; 2] = ["../0.1.0", "../0.2.0"];

/// `name` starts from the first release's folder.
fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../fixtures/released/0.1.0", name].iter().collect()
}

fn bytes(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap()
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

/// Runs the command among the stored files, which it must only read.
fn run(words: &str) -> Outcome {
    Outcome::of(wavetank().current_dir(path("")).args(words.split(' ')))
}

/// Later releases may add members to an object. All that was there must still be.
#[track_caller]
fn assert_keeps(today: &Value, released: &Value, place: &str) {
    match (today, released) {
        (Value::Object(_), Value::Object(members)) => {
            for (name, member) in members {
                let place = format!("{place}.{name}");
                assert_keeps(today.get(name).unwrap_or_else(|| panic!("{place} is gone")), member, &place);
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                assert_keeps(ours, theirs, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(today, released, "{place}"),
    }
}

/// Runs the kernel `mirror`, which reverses 64 dwords through the end of its LDS.
#[track_caller]
fn assert_mirrors(gpu: Gpu, object: &[u8], lds_bytes: u32) {
    let device = Device::new(gpu).unwrap();
    let data = device.upload(&(0..64).collect::<Vec<u32>>()).unwrap();
    let mirror = device.load(object).unwrap().kernel("mirror").unwrap();
    mirror.launch([1; 3], [64, 1, 1]).dynamic_lds(lds_bytes).buffer(&data).value(lds_bytes - 256).run().unwrap();
    assert_eq!(data.to_vec(), (0..64).rev().collect::<Vec<u32>>());
}

#[test]
fn a_capture_replays_to_the_graph_that_was_stored_with_it() {
    RELEASES.into_iter().for_each(replay_capture);
}

fn replay_capture(release: &str) {
    let folder = folder();
    for name in ["run.capture", "deps.json"] {
        fs::write(folder.path().join(name), bytes(&format!("{release}/{name}"))).unwrap();
    }
    let stderr = Outcome::of(wavetank().arg("replay").arg(folder.path())).exits_with(1);
    assert_mentions(
        stderr,
        &["`poke` overwrites what kernel `count_groups` writes", "7 tasks, 15 edges", "wrote deps"],
    );
    let graph = parse(&fs::read(folder.path().join("deps.json")).unwrap());
    assert_keeps(&graph, &parse(&bytes(&format!("{release}/deps.json"))), "deps");
    let names: Vec<_> = graph["tasks"].as_array().unwrap().iter().map(|task| &task["name"]).collect();
    assert_eq!(names, ["host to device", "memset", "add", "stack", "count_groups", "poke", "poke"]);
    assert_eq!(graph["tasks"][6]["status"], "faulted");
}

#[test]
fn a_saved_launch_runs_with_its_stack_beyond_its_static_scratch() {
    RELEASES.into_iter().for_each(replay_launch);
}

fn replay_launch(release: &str) {
    let saved = SavedLaunch::read(&path(&format!("{release}/stack.launch"))).unwrap();
    assert_eq!([&saved.gpu, &saved.symbol], ["gfx950", "stack"]);
    assert_eq!(saved.argument_names, ["out"]);
    assert_eq!(saved.stack_size, 1024);
    let out = u64::from_le_bytes(saved.arguments[..].try_into().unwrap());

    let folder = folder();
    let stderr = run(&format!("replay {release}/stack.launch --dump {}", folder.path().display())).exits_with(0);
    assert_mentions(stderr, &[&format!("the 8-byte buffer at {out:#x} ends as it did in the original run")]);
    let dumped = fs::read(folder.path().join(format!("{out:#x}.bin"))).unwrap();
    assert_eq!(dumped, [256 + 1024, 77].map(u32::to_le_bytes).concat());
}

#[test]
fn a_probe_table_gives_its_verdicts() {
    let outcome = run("probe query cvt.scalef32 --table probe-table.json");
    let verdicts = ["gfx942   illegal_encoding  cannot decode", "gfx950   ok                v_cvt_scalef32_pk_f32_fp8"];
    assert_mentions(&outcome.stdout, &verdicts);
    assert_mentions(&outcome.stdout, &["LLVM 22.1.8: declare <2 x float> @llvm.amdgcn.cvt.scalef32.pk.f32.fp8"]);
    outcome.exits_with(0);
}

#[test]
fn the_ir_compiles_to_kernels_that_run() {
    let mut object = Vec::new();
    wavetank::compile([path("ir.json").to_str().unwrap(), "-o", "-"], &mut object).unwrap();
    assert_mirrors(Gpu::Gfx950, &object, 512);
    let object = CodeObject::parse(&object).unwrap();
    let stack = object.kernels().unwrap().into_iter().find(|kernel| kernel.name == "stack").unwrap();
    assert!(stack.descriptor.uses_dynamic_stack() && stack.descriptor.private_segment_size == 256);
    assert_eq!(stack.explicit_arguments().next().unwrap().name.as_deref(), Some("out"));
    assert!(object.source_lines(stack.entry_address())[0].to_string().ends_with("kernels.s:5"));
}

#[test]
fn a_launch_description_is_simulated() {
    let outcome = run("compile ../kernels.s --gpu gfx950 --launch launch.json --pass simulate --emit asm -o /dev/null");
    assert_mentions(format!("{}{}", outcome.stdout, outcome.stderr), &["256 bytes: 0000003f 0000003e 0000003d"]);
    outcome.exits_with(0);
}

#[test]
fn a_translation_runs_with_its_lds_in_either_place() {
    for lds_bytes in [512, 160 << 10] {
        assert_mirrors(Gpu::Gfx942, &bytes("translated.hsaco"), lds_bytes);
    }
}

#[test]
fn an_instrumented_object_runs_and_names_its_sites() {
    let object = bytes("instrumented.hsaco");
    let note = wavetank_instrument::Note::read(&CodeObject::parse(&object).unwrap()).unwrap().unwrap();
    let load = json!({"function": "scale", "address": 6428, "text": "global_load_dword v2, v[0:1], off"});
    assert_keeps(&json!(note.sites[1]), &load, "site");

    let device = Device::new(Gpu::Gfx950).unwrap();
    let module = device.load(&object).unwrap();
    let data = device.upload(&[1u32, 2, 3, 4]).unwrap();
    module.kernel("scale").unwrap().launch([2, 1, 1], [2, 1, 1]).buffer(&data).value(3u32).run().unwrap();
    assert_eq!(data.to_vec(), [3, 6, 9, 12]);
    // Each of two waves passes the entry, the load and the store.
    assert_eq!(module.variable::<u64>("wavetank_counts").unwrap().to_vec(), [2; 3]);
}

#[test]
fn a_report_has_no_member_that_today_lacks() {
    RELEASES.into_iter().for_each(read_report);
}

fn read_report(release: &str) {
    let released = parse(&bytes(&format!("{release}/report.json")));
    let list = |name: &str| serde_json::from_value::<Vec<Finding>>(released[name].clone()).unwrap();
    let findings: Findings = list("findings").into_iter().chain(list("notes")).collect();
    let kinds: Vec<_> = findings.iter().map(|finding| finding.kind.name()).collect();
    assert_eq!(kinds, ["launch-race", "out-of-range", "leak"]);
    let mut today = findings.to_json();
    today["stats"] = json!(serde_json::from_value::<Vec<KernelStats>>(released["stats"].clone()).unwrap());
    assert_keeps(&today, &released, "report");
}

#[test]
fn written_suppressions_cover_their_finding() {
    let suppressions = wavetank_check::Suppressions::parse(&bytes("../0.2.0/suppressions.txt")).unwrap();
    let report = parse(&bytes("../0.2.0/report.json"));
    let findings: Vec<Finding> = serde_json::from_value(report["findings"].clone()).unwrap();
    assert_eq!(findings.iter().map(|finding| suppressions.cover(finding)).collect::<Vec<_>>(), [true, false]);
}

/// An estimate can change with the model, so only the names of members are compared.
#[track_caller]
fn assert_keeps_names(today: &Value, released: &Value, place: &str) {
    let members = released.as_object().into_iter().flatten();
    for (name, member) in members.filter(|_| !place.ends_with("time")) {
        let place = format!("{place}.{name}");
        assert_keeps_names(today.get(name).unwrap_or_else(|| panic!("{place} is gone")), member, &place);
    }
    if let Some(first) = released.get(0) {
        assert_keeps_names(&today[0], first, place);
    }
}

#[test]
fn a_profile_is_replaced_by_one_with_all_its_members() {
    let program = program(|| {
        let arguments = [(); 3].map(|()| upload(&[0; 64]));
        assert_eq!(Kernels::load().try_launch("add", [1, 64, 0], 0, &arguments), 0);
        ok!(hipDeviceSynchronize());
    });
    let released = bytes("../0.2.0/profile.json");
    let folder = folder();
    let file = folder.path().join("profile.json");
    fs::write(&file, &released).unwrap();
    Outcome::of(wavetank().args(["run", "--profile"]).arg(folder.path()).arg("--").args(program)).exits_with(0);
    let today = parse(&fs::read(file).unwrap());
    let released = parse(&released);
    assert_keeps_names(&today, &released, "profile");
    assert_keeps(&today["details"][0]["counts"], &released["details"][0]["counts"], "counts");
}
