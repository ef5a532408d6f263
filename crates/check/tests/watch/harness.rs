//! Runs a kernel under the checks. s[0:1] points at 64 KiB of device memory, and s2 is the workgroup.

use std::{collections::BTreeMap, sync::Arc, thread};

use wavetank_check::{
    Buffer, Checks, Finding, KernelStats, Kind, LaunchChecker, Located, Makers, Plans, Request, Scene, Written,
};
use wavetank_engine::*;
use wavetank_isa::{Target, WaveSize, assemble_line};
use wavetank_object::KernelDescriptor;

const CODE: u64 = 0x10_0000;
const DATA: u64 = 0x20_0000;
const SIZE: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub struct Launch {
    pub target: Target,
    pub checks: &'static str,
    pub workgroups: u64,
    pub waves: u32,
    /// How much of the memory the host has filled.
    pub filled: u64,
    pub seed: Option<u64>,
    pub is_triton: bool,
    /// Whether a race stays a note if the kernel does nothing with what it reads. Most tests are only about the order.
    pub asks_for_use: bool,
}

pub const LAUNCH: Launch = Launch {
    target: Target::Gfx950,
    checks: "all",
    workgroups: 1,
    waves: 1,
    filled: SIZE,
    seed: None,
    is_triton: false,
    asks_for_use: false,
};

/// How the checks are carried out, which must not show in what they find.
#[derive(Clone, Copy, Debug)]
pub struct Way {
    /// The checker is told of every instruction of every workgroup, and counts them.
    pub is_stepwise: bool,
    pub compiles: bool,
    pub threads: usize,
}

pub const STEPWISE: Way = Way { is_stepwise: true, compiles: false, threads: 1 };
pub const BY_BLOCKS: Way = Way { is_stepwise: false, ..STEPWISE };
pub const COMPILED: Way = Way { compiles: true, ..BY_BLOCKS };
pub const PARALLEL: Way = Way { threads: 3, ..COMPILED };

/// How often each finding occurred, by its kind and its instructions.
pub fn counts(findings: &[Finding]) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for finding in findings {
        *counts.entry(finding.site()).or_default() += finding.count;
    }
    counts
}

struct Code(Arc<Kernel>);

impl Scene for Code {
    fn kernel(&self) -> String {
        "test".to_owned()
    }

    fn locate(&self, address: u64) -> Located {
        let text = self.0.instruction_at(address).unwrap().to_string();
        Located { text, symbol: format!("{address:#x}"), ..Located::default() }
    }

    fn describe(&self, address: u64) -> String {
        format!("byte {}", address - DATA)
    }
}

fn wave_size(target: Target) -> WaveSize {
    if target == Target::Gfx1250 { WaveSize::Wave32 } else { WaveSize::Wave64 }
}

/// Instructions are separated by semicolons or lines. `@label` names the instruction that starts with `label:`.
fn assemble(target: Target, text: &str) -> Vec<u8> {
    let lines: Vec<_> = text.split(['\n', ';']).map(str::trim).filter(|line| !line.is_empty()).collect();
    let encode = |line: &str, dwords: i32| {
        let line = line.split_once(": ").map_or(line, |parts| parts.1);
        let line = line.split_once('@').map_or(line.to_owned(), |parts| format!("{}{}", parts.0, dwords as u16));
        assemble_line(target, wave_size(target), &line).unwrap_or_else(|error| panic!("{line}: {error}")).encode()
    };
    let start = |index: usize| lines[..index].iter().map(|line| encode(line, 0).len() as i32 / 4).sum::<i32>();
    let labelled = |label| lines.iter().position(|line| line.starts_with(&format!("{label}: "))).unwrap();
    let distance = |index: usize| lines[index].split_once('@').map_or(0, |it| start(labelled(it.1)) - start(index) - 1);
    (0..lines.len()).flat_map(|index| encode(lines[index], distance(index))).collect()
}

impl Launch {
    /// What it finds step by step. Each quicker way must find the same.
    pub fn run(self, text: &str) -> (Vec<Finding>, KernelStats) {
        let (findings, stats) = self.run_as(STEPWISE, text);
        for way in [COMPILED, PARALLEL] {
            let others = counts(&self.run_as(way, text).0);
            assert!(others.keys().eq(counts(&findings).keys()), "{way:?} finds {others:?}, not {findings:?}: {text}");
        }
        (findings, stats)
    }

    pub fn run_as(self, way: Way, text: &str) -> (Vec<Finding>, KernelStats) {
        let space = Arc::new(AddressSpace::default());
        let code = assemble(self.target, &format!("{text}; s_endpgm"));
        space.map(Region::from_bytes(CODE, &code, Permission::Execute)).unwrap();
        space.map(Region::from_bytes(DATA, &[0; SIZE as usize], Permission::Write)).unwrap();
        // 256 registers, half of them for accumulation; and on RDNA, WGP mode.
        let (rsrc1, rsrc2) = (31 | 0xf0 << 12 | 1 << 29, 2 << 1 | 1 << 7);
        let lanes = wave_size(self.target).lanes();
        let properties = 1 << 3 | u16::from(lanes == 32) << 10;
        // Where there are named barriers, four of them.
        let rsrc3 = 31 | u32::from(self.target.info().named_barriers > 0) << 14;
        let descriptor = KernelDescriptor { rsrc1, rsrc2, rsrc3, properties, ..Default::default() };
        let kernel = Kernel::new(self.target, VectorLevel::detect(), space, descriptor, CODE).unwrap();
        let kernel = Arc::new(kernel.compiling_after(way.compiles.then_some(1)));
        let items = lanes * self.waves;
        let mut dispatch = Dispatch {
            lds_bytes: 4096,
            scratch_bytes: 64,
            schedule_seed: self.seed,
            ..Dispatch::new(kernel.clone(), [self.workgroups * u64::from(items), 1, 1], [items, 1, 1], DATA)
        };
        let written = Arc::new(Written::new(DATA..DATA + SIZE));
        written.copy(DATA, self.filled, None);
        let finder = move |_| {
            Some(Buffer {
                range: DATA..DATA + SIZE,
                is_private: false,
                written: Some(written.clone()),
                views: Vec::new(),
            })
        };
        let plans = Arc::new(Plans::new(kernel.clone(), Makers { triton: self.is_triton, translator: false }));
        let checks = self.checks.parse::<Checks>().unwrap();
        let request = Request { checks, counts: way.is_stepwise, threads: way.threads };
        let checker = LaunchChecker::new(&dispatch, plans, request, Box::new(finder));
        dispatch.observers = checker.observers();
        let grid = Grid::new(dispatch).unwrap();
        let work = || {
            let mut worker = Worker::default();
            while grid.outcome().is_none() {
                if grid.run_slice(&mut worker) == SliceEnd::Idle {
                    thread::yield_now();
                }
            }
        };
        thread::scope(|scope| {
            for _ in 1..way.threads {
                scope.spawn(work);
            }
            work();
        });
        assert_eq!(grid.outcome(), Some(Outcome::Completed), "{text}");
        let (mut findings, stats) = checker.finish(&Code(kernel));
        for unused in findings.iter_mut().filter(|it| it.kind == Kind::UnusedRace && !self.asks_for_use) {
            unused.kind = if unused.message.starts_with("LDS") { Kind::LdsRace } else { Kind::GlobalRace };
        }
        (findings, stats.unwrap_or_default())
    }

    /// The kinds that it finds, each once, joined by commas.
    pub fn kinds(self, text: &str) -> String {
        let kinds: std::collections::BTreeSet<_> = self.run(text).0.iter().map(|finding| finding.kind.name()).collect();
        Vec::from_iter(kinds).join(",")
    }

    /// Checks that the kernel is clean, and has `kind` without any one of the instructions marked `!`, in any order.
    #[track_caller]
    pub fn needs_each(self, kind: &str, text: &str) {
        for launch in [None, Some(1), Some(2)].map(|seed| Self { seed, ..self }) {
            let errors = |text: &str| -> Vec<_> {
                launch.run(&text.replace('!', "")).0.into_iter().filter(|it| !it.kind.is_note()).collect()
            };
            assert_eq!(errors(text), [], "{text}");
            for (at, _) in text.match_indices('!') {
                let end = text[at..].find([';', '\n']).map_or(text.len(), |length| at + length);
                let found = errors(&[&text[..at], "s_nop 0", &text[end..]].concat());
                assert!(found.iter().any(|it| it.kind.name() == kind), "without {}: {found:?}", &text[at..end]);
            }
        }
    }
}
