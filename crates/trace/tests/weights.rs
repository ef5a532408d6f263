//! Costs, labels, and what a partial capture may claim.

use std::fs;

use serde_json::{Value, json};
use wavetank_trace::{
    Completion, Event, Label, Measure, Options, Process, Recorder, Status, Submission, Wait, Weight, Work, replay,
};

/// Tasks 1 and 2 are in streams of their own, and task 3 waits for both. The first costs more, and the second takes longer.
fn graph(has_weights: bool, is_whole: bool) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let recorder = Recorder::create(folder.path(), Process { began: 0, ..Process::current("gfx950") }).unwrap();
    recorder.record(Event::Label(Label { arguments: vec!["out".into()], launched_at: Some("main.py:7".into()) }));
    for (number, time, cost) in [(1, 0..10, 700), (2, 0..90, 200), (3, 100..105, 100)] {
        let after = if number == 3 { vec![(1, Wait::Event), (2, Wait::Event)] } else { Vec::new() };
        let work = Some(Work::kernel("k".into(), [1; 3], [1; 3], &[], std::iter::empty()));
        recorder.record(Event::Submitted(Submission { number, stream: number, branch: 0, time: 0, after, work }));
        let end =
            Completion { number, start: time.start, end: time.end, status: Status::Completed, accesses: Vec::new() };
        let weight = Weight { cost, measure: Measure::Work, label: Some(0) };
        recorder.record(if has_weights { Event::Weighed(end, weight) } else { Event::Finished(end) });
    }
    if is_whole {
        recorder.close(3).unwrap()
    } else {
        recorder.flush()
    }
    replay(folder.path(), Options { partial: !is_whole, ..Options::default() }, |_| {}).unwrap();
    serde_json::from_slice(&fs::read(folder.path().join("deps.json")).unwrap()).unwrap()
}

#[test]
fn the_critical_path_follows_costs_and_keeps_its_time() {
    let graph = graph(true, true);
    assert_eq!(
        graph["processes"][0]["critical_path"],
        json!({"ns": 15, "cost": 800, "parallelism": 1.25, "tasks": [0, 2]})
    );
    assert_eq!(graph["tasks"][2]["argument_names"], json!(["out"]));
    assert_eq!(graph["tasks"][2]["launched_at"], "main.py:7");
}

#[test]
fn without_costs_it_follows_times() {
    let process = &graph(false, true)["processes"][0];
    assert_eq!(process["measure"], "ns");
    assert_eq!(process["critical_path"]["tasks"], json!([1, 2]));
}

#[test]
fn a_partial_capture_calls_no_wait_needless() {
    assert_eq!(graph(true, true)["edges"][0]["needed"], false);
    assert_eq!(graph(true, false)["edges"][0].get("needed"), None);
}
