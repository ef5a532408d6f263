//! `run --trace`, `--capture-launch` and `replay`, on real launches. The analysis itself is tested in `trace`.

use std::{collections::BTreeMap, fs, os::unix::process::ExitStatusExt, path::Path};

use serde_json::{Value, json};

use crate::{
    assert_mentions,
    guest::{Kernels, Outcome, Word, folder, get, guest, non_blocking_stream, ok, program, wavetank},
};

pub struct Traced {
    pub graph: Value,
    pub stderr: String,
    folder: tempfile::TempDir,
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn replay(path: &Path, flags: &str) -> Outcome {
    Outcome::of(wavetank().arg("replay").arg(path).args(flags.split_whitespace()))
}

#[track_caller]
pub fn traced(status: i32, body: impl FnOnce()) -> Traced {
    let folder = folder();
    let stderr = guest(&format!("--trace {}", folder.path().display()), body).exits_with(status);
    assert!(read(&folder.path().join("timeline.json"))["traceEvents"].is_array());
    assert!(["report.html", "deps.dot"].iter().all(|name| folder.path().join(name).is_file()));
    Traced { graph: read(&folder.path().join("deps.json")), stderr, folder }
}

impl Traced {
    /// Each as `0>1 kind`, with a `!` if nothing orders it. Explicit edges come first.
    pub fn edges(&self) -> Vec<String> {
        let text = |edge: &Value| {
            let mark = if edge["ordered"] == true { "" } else { "!" };
            format!("{}>{} {}{mark}", edge["pred"], edge["succ"], edge["kind"].as_str().unwrap())
        };
        self.graph["edges"].as_array().unwrap().iter().map(text).collect()
    }
}

pub fn buffers<const N: usize>() -> [u64; N] {
    [(); N].map(|()| get!(hipMalloc(256)))
}

/// Makes `later` wait for what `earlier` holds.
pub fn chain(earlier: u64, later: u64) {
    let event = get!(hipEventCreate());
    ok!(hipEventRecord(event, earlier));
    ok!(hipStreamWaitEvent(later, event, 0));
}

/// Five launches, of which the third is in `side`.
pub fn diamond(kernels: Kernels, [x, a, b, c, d, e]: [u64; 6], main: u64, side: u64) {
    let add = |stream, arguments: [u64; 3]| assert_eq!(kernels.try_launch("add", [1, 64, 0], stream, &arguments), 0);
    add(main, [a, x, x]);
    chain(main, side);
    add(main, [b, a, x]);
    add(side, [c, x, a]);
    chain(side, main);
    add(main, [d, b, c]);
    add(main, [e, d, d]);
}

#[test]
fn a_diamond_has_exactly_its_edges() {
    let traced = traced(0, || diamond(Kernels::load(), buffers(), non_blocking_stream(), non_blocking_stream()));
    let explicit = ["0>1 stream", "0>2 event", "1>3 stream", "2>3 event", "3>4 stream"];
    assert_eq!(traced.edges(), [explicit, ["0>1 raw", "0>2 raw", "1>3 raw", "2>3 raw", "3>4 raw"]].concat());
    let graph = &traced.graph;
    let edge = &traced.graph["edges"][6];
    let task = &graph["tasks"][2];
    let buffer = &graph["buffers"][edge["buffer"].as_u64().unwrap() as usize];
    assert_eq!(
        json!([task["kind"], task["name"], task["stream"], task["workgroup"]]),
        json!(["kernel", "add", 2, [64, 1, 1]])
    );
    assert_eq!([&edge["argument"], &edge["pred_argument"], &edge["overlap"]["bytes"]], [2, 0, 256]);
    assert_eq!([&edge["overlap"]["start"], &task["arguments"][2]], [&buffer["address"]; 2]);
    assert_mentions(
        &traced.stderr,
        &["5 tasks, 10 edges, 0 racing edges, 0 waits that no data needs", "the emulator's"],
    );

    let path = traced.folder.path().join("deps.json");
    fs::remove_file(&path).unwrap();
    replay(traced.folder.path(), "").exits_with(0);
    assert_eq!(&read(&path), graph);
}

#[test]
fn a_join_keeps_a_thousand_dependencies() {
    let traced = traced(0, || {
        let kernels = Kernels::load();
        let data = get!(hipMalloc(1000));
        let last = non_blocking_stream();
        let streams: Vec<_> = (0..500).map(|_| non_blocking_stream()).collect();
        for (index, &stream) in (0..1000).zip(streams.iter().cycle()) {
            kernels.launch("poke", stream, &[data, index, 1]);
            chain(stream, last);
        }
        kernels.launch("empty", last, &[]);
    });
    let expected = (0..500).map(|pred| format!("{pred}>{} stream", pred + 500));
    assert_eq!(traced.edges(), expected.chain((0..1000).map(|pred| format!("{pred}>1000 event"))).collect::<Vec<_>>());
    assert_mentions(&traced.stderr, &["1000 waits that no data needs"]);
}

#[test]
fn halves_of_a_buffer_share_nothing() {
    let traced = traced(0, || {
        let kernels = Kernels::load();
        let [x, halves, stripes] = buffers();
        for half in 0..2 {
            assert_eq!(kernels.try_launch("add", [1, 32, 0], non_blocking_stream(), &[halves + 128 * half, x, x]), 0);
            ok!(hipMemset2DAsync(stripes + half, 2, 7, 1, 128, non_blocking_stream()));
        }
    });
    assert_eq!((traced.edges().len(), traced.graph["tasks"].as_array().unwrap().len()), (0, 4));
    assert_eq!(traced.graph["tasks"][3]["writes"], json!([{"buffer": 2, "offset": 1, "span": 255, "bytes": 128}]));
    assert_eq!(traced.graph["tasks"][3]["kind"], "fill");
}

#[test]
fn a_reused_address_is_a_new_buffer() {
    let traced = traced(0, || {
        let kernels = Kernels::load();
        let memory = &mut [0u8; 64];
        for _ in 0..2 {
            let stream = non_blocking_stream();
            ok!(hipHostRegister(&*memory, 64, 0));
            kernels.launch("poke", stream, &[memory.word(), 0, 1]);
            ok!(hipStreamDestroy(stream));
            ok!(hipHostUnregister(&*memory));
        }
    });
    assert_eq!(traced.edges(), ["0>1 sync"]);
    assert_eq!(traced.graph["buffers"][0]["address"], traced.graph["buffers"][1]["address"].as_str().unwrap());
}

fn forget_an_event() {
    let kernels = Kernels::load();
    let [data, out] = buffers();
    let streams = [(); 2].map(|()| non_blocking_stream());
    ok!(hipMemcpyHtoD(data, &[0u8; 256], 256));
    kernels.launch("poke", streams[0], &[data, 2, 1]);
    kernels.launch("add", streams[1], &[out, data, data]);
}

const RACE: &str = "error: kernel `add` reads what kernel `poke` writes, and nothing orders them [launch-race]";

#[test]
fn a_forgotten_event_is_a_race() {
    let traced = traced(1, || {
        forget_an_event();
    });
    assert_eq!(traced.edges(), ["0>1 sync", "0>2 sync", "0>1 waw", "0>2 raw", "1>2 raw!"]);
    assert_mentions(
        &traced.stderr,
        &[RACE, "1 bytes from byte 2 of the 256-byte device buffer", "argument 1 of task 2"],
    );
    let [report, accepted] = ["report.json", "accepted"].map(|name| traced.folder.path().join(name));
    assert_mentions(replay(traced.folder.path(), &format!("--report {}", report.display())).exits_with(1), &[RACE]);
    assert_eq!(read(&report)["findings"][0]["kind"], "launch-race");
    fs::write(&accepted, "launch-race add").unwrap();
    replay(traced.folder.path(), &format!("--suppressions {}", accepted.display())).exits_with(0);
}

#[test]
fn a_checked_run_finds_it_too() {
    let stderr = guest("--check", || {
        forget_an_event();
    });
    assert_mentions(stderr.exits_with(1), &[RACE, "1 finding", "launched at", "other launch", "Kernels::launch"]);
}

#[test]
fn each_process_has_its_own_capture() {
    let command = program(|| diamond(Kernels::load(), buffers(), 0, 0));
    let folder = folder();
    let twice = ["--", "sh", "-c", r#""$@" && "$@""#, "sh"];
    Outcome::of(wavetank().args(["run", "--trace"]).arg(folder.path()).args(twice).args(command)).exits_with(0);
    let graph = read(&folder.path().join("deps.json"));
    assert_eq!([&graph["tasks"][4]["process"], &graph["tasks"][5]["process"], &graph["tasks"][9]["id"]], [0, 1, 9]);

    Outcome::of(wavetank().args(["run", "--trace"]).arg(folder.path()).arg("true")).exits_with(0);
    assert_eq!(read(&folder.path().join("deps.json"))["tasks"], json!([]));
}

#[test]
fn a_killed_program_leaves_no_graph_until_asked() {
    let command = program(|| {
        diamond(Kernels::load(), buffers(), 0, 0);
        ok!(hipDeviceSynchronize());
        // SAFETY: it ends only this process.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    let folder = folder();
    let deps = folder.path().join("deps.json");
    run_traced(folder.path(), "true").exits_with(0);
    let earlier = fs::read(&deps).unwrap();
    let outcome = Outcome::of(wavetank().args(["run", "--trace"]).arg(folder.path()).arg("--").args(command));
    assert_eq!((outcome.status.signal(), deps.exists()), (Some(libc::SIGKILL), false));
    assert_eq!(fs::read(folder.path().join("deps.json.stale")).unwrap(), earlier);
    assert_mentions(outcome.stderr, &[".capture: record ", "--partial"]);
    assert_mentions(replay(folder.path(), "--partial").exits_with(0), &["5 tasks", "partial: "]);
    assert_eq!(json!([read(&deps)["partial"], read(&deps)["tasks"][4]["status"]]), json!([true, "completed"]));
    replay(folder.path(), "").exits_with(1);
    assert!(!deps.exists());
    assert_eq!(read(&folder.path().join("deps.json.stale"))["partial"], true);
}

fn run_traced(folder: &Path, program: &str) -> Outcome {
    Outcome::of(wavetank().args(["run", "--trace"]).arg(folder).arg(program))
}

fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn a_file_of_the_users_is_never_replaced() {
    for name in ["deps.json", "report.html", "timeline.json", "deps.dot", "mine.capture"] {
        let folder = folder();
        run_traced(folder.path(), "true").exits_with(0);
        fs::write(folder.path().join(name), r#"{"version":1}"#).unwrap();
        let before = contents(folder.path());
        assert_mentions(run_traced(folder.path(), "true").exits_with(1), &[name, "did not write this file"]);
        assert_eq!(contents(folder.path()), before);
        assert_mentions(replay(folder.path(), "").exits_with(1), &[name]);
        assert_eq!(contents(folder.path())[name], before[name]);
    }
}

#[test]
fn an_earlier_trace_stays_until_there_is_a_new_one() {
    let folder = folder();
    for name in ["notes.txt", "notes.stale", "mine.capture.stale"] {
        fs::write(folder.path().join(name), "mine").unwrap();
    }
    run_traced(folder.path(), "true").exits_with(0);
    let first = contents(folder.path());
    run_traced(folder.path(), "./no such program").exits_with(127);
    assert_eq!(contents(folder.path()), first);

    run_traced(folder.path(), "true").exits_with(0);
    let mut second = contents(folder.path());
    assert_eq!(second.len(), first.len());
    assert_ne!(second["deps.json"], first["deps.json"]);
    assert_eq!(second.values().filter(|bytes| bytes == &b"mine").count(), 3);

    for (name, _) in second.extract_if(.., |name, _| name.ends_with(".capture")) {
        fs::remove_file(folder.path().join(name)).unwrap();
    }
    assert_mentions(replay(folder.path(), "").exits_with(1), &["no capture"]);
    assert_eq!(contents(folder.path()), second);
}

#[test]
fn a_saved_launch_runs_alone() {
    let folder = folder();
    guest(&format!("--trace {} --capture-launch *@2", folder.path().display()), || {
        let kernels = Kernels::load();
        let data = crate::guest::upload(&[3, 4]);
        for _ in 0..3 {
            kernels.launch("use_globals", 0, &[]);
            kernels.launch("add", 0, &[data, data, data + 4]);
            assert_eq!(kernels.try_launch("poke", [2, 1, 0], 0, &[data, 5, 0]), 0);
        }
    })
    .exits_with(0);
    let file = |start: &str| {
        let mut paths = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
        paths.find(|path| path.file_name().unwrap().to_str().unwrap().starts_with(start)).unwrap()
    };
    let same = "ends as it did in the original run";
    assert_mentions(replay(&file("use_globals-"), "").exits_with(0), &[same]);
    assert_mentions(replay(&file("poke-"), "--check").exits_with(0), &["[same-value]"]);
    assert_mentions(replay(&file("add-"), &format!("--dump {}", folder.path().display())).exits_with(0), &[same]);
    let data = read(&file("deps.json"))["tasks"][2]["arguments"][0].take();
    assert_eq!(fs::read(file(data.as_str().unwrap())).unwrap(), [11, 0, 0, 0, 4, 0, 0, 0]);
    let dump = format!("--dump {}", folder.path().display());
    replay(&file("add-"), &dump).exits_with(0);
    fs::write(file(data.as_str().unwrap()), "mine").unwrap();
    assert_mentions(replay(&file("add-"), &dump).exits_with(1), &["is not a dump of this buffer"]);
    let launch = wavetank_trace::SavedLaunch::read(&file("add-")).unwrap();
    let in_clusters = wavetank_trace::SavedLaunch { cluster: Some([2, 1, 1]), ..launch.clone() };
    let path = folder.path().join("clusters.launch");
    in_clusters.write(&path).unwrap();
    assert_eq!(wavetank_trace::SavedLaunch::read(&path).unwrap(), in_clusters);
    assert_mentions(launch.write(&file(data.as_str().unwrap())).unwrap_err(), &["did not write this file"]);
    assert_eq!(fs::read(file(data.as_str().unwrap())).unwrap(), b"mine");
    let bytes = fs::read(file("add-")).unwrap();
    fs::write(file("add-"), &bytes[..bytes.len() - 1]).unwrap();
    assert_mentions(replay(&file("add-"), "").exits_with(1), &["truncated or damaged"]);
}
