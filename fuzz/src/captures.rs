//! Captures of traced runs, and saved launches.

use std::fs;

use wavetank_trace::*;

const RECORD: usize = 64;
const LAUNCH: &[u8] = b"wavetank launch\n";
const VERSION_BYTES: usize = 4;

/// Checksums are put right first, or no change would get past them.
pub fn capture(input: &[u8]) -> bool {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let (path, mut bytes) = (folder.path().join("0.capture"), input.to_vec());
    if let Some(body) = input.strip_prefix(LAUNCH).and_then(|rest| rest.get(VERSION_BYTES..)) {
        bytes.extend(crc32fast::hash(body).to_le_bytes());
        return fs::write(&path, bytes).is_ok() && SavedLaunch::read(&path).is_ok();
    }
    for record in bytes.chunks_exact_mut(RECORD).skip(1) {
        let checksum = crc32fast::hash(&record[4..]);
        record[..4].copy_from_slice(&checksum.to_le_bytes());
    }
    fs::write(path, bytes).expect("the temporary folder has room");
    let outcome = replay(folder.path(), Options { partial: true, first_task: 0 }, drop);
    assert_eq!(outcome.is_ok(), folder.path().join("deps.json").exists());
    outcome.is_ok()
}

/// Tasks in three streams, each of which touches a part of one buffer and waits for an earlier task.
fn events(tasks: u64) -> impl Iterator<Item = Event> {
    (1..=tasks).flat_map(|number| {
        let after = [(3, Wait::Stream), (2, Wait::Event)].into_iter().filter(|it| number > it.0);
        let after = after.map(|(back, wait)| (number - back, wait)).collect();
        let work = (number % 5 != 0).then(|| Work::kernel(format!("k{number}"), [1; 3], [1; 3], &[], [].into_iter()));
        let [reads, writes] =
            [0, 4].map(|start| RangesBuilder::from_iter([start..8 + number, 32..40 + number]).finish().0);
        let buffer = Buffer { id: number % 2, address: 0x1000, size: 64, kind: "buffer".into() };
        let access = Access { buffer, argument: None, reads, writes, is_atomic: false, is_conservative: false };
        let (start, end) = (10 * number, 10 * number + 5);
        let finished = Completion { number, start, end, status: Status::Completed, accesses: vec![access] };
        let weight = Weight { cost: number, measure: Measure::Work, label: Some(0) };
        let finished = if number % 2 == 0 { Event::Weighed(finished, weight) } else { Event::Finished(finished) };
        let finished = work.is_some().then_some(finished);
        let label = (number == 1).then(|| Event::Label(Label { arguments: vec!["out".into()], launched_at: None }));
        let submitted = Submission { number, stream: number % 3, branch: 0, time: number, after, work };
        let awaited = (number % 4 == 0).then(|| Event::Awaited(vec![number - 1]));
        [Event::Submitted(submitted)].into_iter().chain(label).chain(finished).chain(awaited)
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    let recorded = |tasks| {
        let folder = tempfile::tempdir()?;
        let recorder = Recorder::create(folder.path(), Process::default())?;
        events(tasks).for_each(|event| recorder.record(event));
        recorder.close(tasks)?;
        fs::read(folder.path().join("0.capture"))
    };
    let captures = [1, 3, 9].map(|tasks| recorded(tasks).expect("the temporary folder has room"));
    let launches = [1u32, 2].map(|version| [LAUNCH, &version.to_le_bytes(), &[0; 17]].concat());
    captures.into_iter().chain(launches).collect()
}
