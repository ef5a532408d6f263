//! Made-up programs, recorded and replayed. The answers come from a byte map and a closure over all pairs.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    ops::Range,
    path::{Path, PathBuf},
    thread,
};

use serde_json::Value;
use wavetank_trace::*;

const SIZE: u64 = 48;

/// A task's reads and writes of each buffer.
type Uses = Vec<[Vec<Range<u64>>; 2]>;

#[derive(Default)]
struct Program {
    events: Vec<Event>,
    last: BTreeMap<u64, u64>,
    /// For each node, all the nodes before it.
    before: Vec<BTreeSet<u64>>,
    seen: BTreeSet<u64>,
    /// Each task's node number.
    tasks: Vec<(u64, Uses)>,
}

impl Program {
    fn closure(&self, number: u64) -> impl Iterator<Item = u64> {
        self.before[number as usize - 1].clone().into_iter().chain([number])
    }

    fn submit(&mut self, stream: u64, waits: &[u64], uses: Option<Uses>) -> u64 {
        let number = self.before.len() as u64 + 1;
        let previous = self.last.insert(stream, number).map(|previous| (previous, Wait::Stream));
        let after: Vec<_> = previous.into_iter().chain(waits.iter().map(|&earlier| (earlier, Wait::Event))).collect();
        self.before.push(after.iter().flat_map(|earlier| self.closure(earlier.0)).chain(self.seen.clone()).collect());
        let work = uses.as_ref().map(|_| Work::kernel(format!("k{number}"), [1; 3], [1; 3], &[], [].into_iter()));
        self.events.push(Event::Submitted(Submission { number, stream, branch: 0, time: number, after, work }));
        if let Some(uses) = uses {
            let access = |(id, ranges): (u64, [Vec<Range<u64>>; 2])| {
                let [reads, writes] = ranges.map(|ranges| RangesBuilder::from_iter(ranges).finish().0);
                let buffer = Buffer { id, address: 0x1000 * id, size: SIZE, kind: "buffer".into() };
                Access { buffer, argument: None, reads, writes, is_atomic: false, is_conservative: false }
            };
            let accesses = (0..).zip(uses.clone()).map(access).collect();
            let start = 100 * number;
            self.events.push(Event::Finished(Completion {
                number,
                start,
                end: start + 10,
                status: Status::Completed,
                accesses,
            }));
            self.tasks.push((number, uses));
        }
        number
    }

    /// A task that reads all of some buffers and writes all of others.
    fn task(&mut self, stream: u64, waits: &[u64], reads: &[usize], writes: &[usize]) -> u64 {
        let whole = |chosen: &[usize], buffer| chosen.contains(&buffer).then_some(0..SIZE).into_iter().collect();
        self.submit(stream, waits, Some((0..4).map(|buffer| [whole(reads, buffer), whole(writes, buffer)]).collect()))
    }

    fn random(seed: u64, steps: usize) -> Self {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut program = Self::default();
        let range =
            |rng: &mut fastrand::Rng| Some(rng.u64(..SIZE)).map(|start| start..SIZE.min(start + rng.u64(1..20)));
        for _ in 0..steps {
            let made = program.before.len() as u64;
            let earlier: Vec<_> = (0..rng.u64(..3).min(made)).map(|_| made - rng.u64(..made.min(8))).collect();
            let mut ranges = || (0..rng.u32(..3)).flat_map(|_| range(rng)).collect();
            let uses = (0..2).map(|_| [ranges(), ranges()]).collect();
            match rng.u32(..12) {
                0 => {
                    program.seen.extend(earlier.iter().flat_map(|&number| program.closure(number)).collect::<Vec<_>>());
                    program.events.push(Event::Awaited(earlier));
                }
                1..5 => _ = program.submit(rng.u64(..5), &earlier, None),
                choice => _ = program.submit(rng.u64(..5), if choice == 5 { &earlier } else { &[] }, Some(uses)),
            }
        }
        program
    }

    fn is_ordered(&self, pred: usize, succ: usize) -> bool {
        self.before[self.tasks[succ].0 as usize - 1].contains(&self.tasks[pred].0)
    }

    /// The bytes of each edge, by its ends, kind and buffer.
    fn byte_map(&self) -> BTreeMap<(usize, usize, &'static str, usize), Vec<u64>> {
        let mut edges = BTreeMap::<_, Vec<_>>::new();
        for (succ, buffer, byte) in
            (0..self.tasks.len()).flat_map(|t| (0..2).flat_map(move |b| (0..SIZE).map(move |at| (t, b, at))))
        {
            let does =
                |task: usize, mode: usize| self.tasks[task].1[buffer][mode].iter().any(|range| range.contains(&byte));
            let writer = (0..succ).rfind(|&task| does(task, 1));
            let readers = (writer.map_or(0, |writer| writer + 1)..succ).filter(|&task| does(task, 0));
            let raw = writer.filter(|_| does(succ, 0)).map(|pred| (pred, "raw"));
            let over = writer.map(|pred| (pred, "waw")).into_iter().chain(readers.map(|pred| (pred, "war")));
            for (pred, kind) in over.filter(|_| does(succ, 1)).chain(raw) {
                edges.entry((pred, succ, kind, buffer)).or_default().push(byte);
            }
        }
        edges
    }

    fn record(&self, counted: u64) -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let recorder = Recorder::create(folder.path(), Process::default()).unwrap();
        self.events.iter().for_each(|event| recorder.record(event.clone()));
        recorder.close(counted).unwrap();
        let file = folder.path().join("0.capture");
        (folder, file)
    }

    fn graph(&self) -> Value {
        graph(self.record(self.before.len() as u64).0.path(), false).unwrap()
    }
}

/// Fails the test unless there are all four files, or none.
fn graph(folder: &Path, partial: bool) -> Result<Value, String> {
    let outcome = replay(folder, Options { partial, first_task: 0 }, drop).map_err(|error| error.to_string());
    for name in ["deps.json", "timeline.json", "report.html", "deps.dot"] {
        assert_eq!(folder.join(name).exists(), outcome.is_ok(), "{name}");
    }
    outcome.map(|_| serde_json::from_slice(&fs::read(folder.join("deps.json")).unwrap()).unwrap())
}

fn ends(edge: &Value) -> (usize, usize) {
    (edge["pred"].as_u64().unwrap() as usize, edge["succ"].as_u64().unwrap() as usize)
}

#[test]
fn random_programs_agree_with_a_byte_map_and_a_closure() {
    for seed in 0..150 {
        let program = Program::random(seed, 50);
        let graph = program.graph();
        let expected = program.byte_map();
        let (data, explicit): (Vec<_>, Vec<_>) =
            graph["edges"].as_array().unwrap().iter().partition(|edge| edge["buffer"].is_u64());
        assert_eq!(data.len(), expected.len(), "seed {seed}");
        for edge in data {
            let (pred, succ) = ends(edge);
            let buffer = edge["buffer"].as_u64().unwrap();
            let bytes = &expected[&(pred, succ, edge["kind"].as_str().unwrap(), buffer as usize)];
            let [start, end] = [bytes[0], bytes[bytes.len() - 1] + 1].map(|at| format!("{:#x}", 0x1000 * buffer + at));
            assert_eq!(
                edge["overlap"],
                serde_json::json!({"start": start, "end": end, "bytes": bytes.len()}),
                "seed {seed}"
            );
            assert_eq!(edge["ordered"], program.is_ordered(pred, succ), "seed {seed}: {edge}");
        }

        // The explicit edges give exactly the runtime's order, and the needed ones alone still order the data.
        let reach = |is_kept: &dyn Fn(&Value) -> bool| {
            let mut before = vec![BTreeSet::new(); program.tasks.len()];
            for (pred, succ) in explicit.iter().filter(|edge| is_kept(edge)).map(|edge| ends(edge)) {
                let inherited = before[pred].clone();
                before[succ].extend(inherited.into_iter().chain([pred]));
            }
            before
        };
        let all = reach(&|_| true);
        let needed = reach(&|edge| edge["kind"] != "event" || edge["needed"] == true);
        for (pred, succ) in (0..program.tasks.len()).flat_map(|succ| (0..succ).map(move |pred| (pred, succ))) {
            assert_eq!(all[succ].contains(&pred), program.is_ordered(pred, succ), "seed {seed}: {pred} to {succ}");
        }
        let mut racers = BTreeSet::new();
        for &(pred, succ, ..) in expected.keys() {
            assert_eq!(needed[succ].contains(&pred), program.is_ordered(pred, succ), "seed {seed}: {pred} to {succ}");
            racers.extend((!program.is_ordered(pred, succ)).then(|| format!("k{}", program.tasks[succ].0)));
        }

        let mut live = Live::new(false);
        let found = program.events.iter().flat_map(|event| live.take(event.clone())).map(|found| found.race.name);
        assert_eq!(found.collect::<BTreeSet<_>>(), racers, "seed {seed}");
    }
}

#[test]
fn a_wait_is_needed_only_if_data_passes_through_it() {
    let mut program = Program::default();
    let producer = program.task(1, &[], &[], &[0]);
    let bystander = program.task(2, &[producer], &[], &[1]);
    let stranger = program.task(3, &[], &[], &[2]);
    program.task(4, &[bystander, stranger], &[0], &[3]);
    let graph = program.graph();
    let waits = graph["edges"].as_array().unwrap().iter().filter(|edge| edge["kind"] == "event");
    let waits: Vec<_> = waits.map(|edge| (ends(edge), edge["needed"] == true)).collect();
    assert_eq!(waits, [((0, 1), true), ((1, 3), true), ((2, 3), false)]);
    let process = &graph["processes"][0];
    assert_eq!(
        process["critical_path"],
        serde_json::json!({"ns": 30, "cost": 30, "parallelism": 1.333, "tasks": [0, 1, 3]})
    );
    assert_eq!(process["data_path"], serde_json::json!({"ns": 20, "cost": 20, "parallelism": 2.0, "tasks": [0, 3]}));
}

#[test]
fn every_truncation_is_refused_and_then_recovered() {
    let program = Program::random(1, 8);
    let (folder, file) = program.record(program.before.len() as u64);
    let whole = program.graph();
    let bytes = fs::read(&file).unwrap();
    let mut recovered = 0;
    for length in 0..bytes.len() {
        fs::write(&file, &bytes[..length]).unwrap();
        let error = graph(folder.path(), false).unwrap_err();
        assert!(error.contains(&format!("record {}: the file is cut short", length / 64)), "{error}");
        let partial = graph(folder.path(), true).unwrap();
        let tasks = partial["tasks"].as_array().unwrap();
        assert!(partial["partial"] == true && tasks.len() >= recovered);
        for (task, original) in tasks.iter().zip(whole["tasks"].as_array().unwrap()) {
            assert!(
                task["name"] == original["name"]
                    && (task["status"] == "unfinished" || task["reads"] == original["reads"])
            );
        }
        recovered = tasks.len();
    }
    assert_eq!((recovered, &whole["partial"]), (program.tasks.len(), &Value::Bool(false)));
}

#[test]
fn a_record_that_is_damaged_missing_or_repeated_is_named() {
    let program = Program::random(2, 12);
    let (folder, file) = program.record(program.before.len() as u64);
    let bytes = fs::read(&file).unwrap();
    let refusal = |changed: Vec<u8>, partial| {
        fs::write(&file, changed).map(|()| graph(folder.path(), partial).unwrap_err()).unwrap()
    };
    let mut causes = String::new();
    for record in 1..bytes.len() / 64 {
        let head = &bytes[..64 * record];
        let tail = &bytes[64 * record..];
        let mut flipped = bytes.clone();
        flipped[64 * record + record % 64] ^= 4;
        assert!(refusal(flipped, true).contains(&format!("record {record}: it is damaged")));
        causes += &refusal([head, &tail[64..]].concat(), false);
        causes += &refusal([head, &tail[..64], tail].concat(), true);
    }
    for cause in ["an overflow chain breaks", "with no head", "is due", "the queues took", "after the end"] {
        assert!(causes.contains(cause), "{cause}: {causes}");
    }
    assert!(refusal([&bytes[..16], &[9], &bytes[17..]].concat(), true).contains("it has version 9"));
    assert!(graph(program.record(99).0.path(), true).unwrap_err().contains("the device counted 99 tasks"));
}

#[test]
fn full_queues_drop_nothing() {
    const TASKS: u64 = 20_000;
    let folder = tempfile::tempdir().unwrap();
    let recorder = &Recorder::create(folder.path(), Process::default()).unwrap();
    let end = |number| Completion { number, start: 0, end: 0, status: Status::Completed, accesses: Vec::new() };
    thread::scope(|scope| {
        for first in 1..=10 {
            scope.spawn(move || {
                (first..=TASKS).step_by(10).for_each(|number| recorder.record(Event::Finished(end(number))))
            });
        }
        for number in 1..=TASKS {
            let work = Some(Work::kernel(String::new(), [1; 3], [1; 3], &[], [].into_iter()));
            recorder.record(Event::Submitted(Submission {
                number,
                stream: number,
                branch: 0,
                time: 0,
                after: Vec::new(),
                work,
            }));
        }
    });
    recorder.close(TASKS).unwrap();
    let graph = graph(folder.path(), false).unwrap();
    assert_eq!(
        graph["tasks"].as_array().unwrap().iter().filter(|task| task["status"] == "completed").count(),
        TASKS as usize
    );
}
