//! From what the engine knows of a fault to the user's terms: source lines, work-items, buffers and arguments.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use wavetank_check::{Finding, Kind, Located, Scene as _, Witness};
use wavetank_engine::{self as engine, FaultKind as Cause, Position, Space, WaveState};
use wavetank_object::Hidden;
use wavetank_system::{printable, short_name};

use super::fault::Detail;
use crate::{
    Allocation, Fault, FaultKind, Function, MemoryKind, Shape,
    launches::{Block, Stop},
    memory::{Freed, Memory},
};

const PLACES_LISTED: usize = 8;
/// An address below this is taken for an offset from a null pointer.
const NEAR_NULL: u64 = 1 << 24;
const AT_BARRIER: &str = "at a barrier";

/// A launch, as its reports and its attachments see it.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    /// The kernel that the program launched.
    pub function: &'a Function,
    /// That, or the second descriptor of a translation whose LDS is in memory.
    pub running: &'a Function,
    pub memory: &'a Memory,
    pub block: &'a Block,
    pub shape: &'a Shape,
}

/// What one run of a launch leaves in a dword.
pub(crate) struct Left {
    pub value: u32,
    /// The wave and the lane that stored to it last.
    pub by: Option<(Position, u32)>,
}

/// A dword that a translation leaves unlike its original.
pub(crate) struct Difference {
    pub address: u64,
    pub original: Left,
    pub translation: Left,
}

/// A word of an explicit argument that could be a pointer.
struct Pointer {
    argument: String,
    address: u64,
}

fn detail(label: &'static str, text: impl Into<String>) -> Detail {
    Detail { label, text: text.into() }
}

fn triple<T: fmt::Display>([x, y, z]: [T; 3]) -> String {
    format!("({x}, {y}, {z})")
}

fn wave_name(position: &Position) -> String {
    format!("workgroup {}, wave {}", triple(position.workgroup), position.wave)
}

/// The number of bytes between `address` and the allocation.
fn distance(allocation: &Allocation, address: u64) -> u64 {
    allocation.address.saturating_sub(address).max(address.saturating_sub(allocation.address + allocation.size))
}

impl wavetank_check::Scene for Scene<'_> {
    fn kernel(&self) -> String {
        self.function.name()
    }

    fn locate(&self, address: u64) -> Located {
        self.function.locate(address)
    }

    fn describe(&self, address: u64) -> String {
        let Some(found) = self.memory.find(address) else { return format!("{address:#x}") };
        let variable = self.function.module.symbolise(address);
        variable.unwrap_or_else(|| {
            format!("byte {} of {}", address - found.address, self.buffer(found.kind, found.address, found.size))
        })
    }
}

impl Scene<'_> {
    pub fn faulted(&self, fault: &engine::Fault, wrote_to_stderr: bool) -> Fault {
        let lane = fault.lane.map(|lane| format!(", lane {lane}, work-item {}", self.work_item(&fault.position, lane)));
        let mut details = vec![
            detail("cause", fault.kind.to_string()),
            detail("instruction", self.instruction(fault.position.address)),
            detail("where", wave_name(&fault.position) + &lane.unwrap_or_default()),
        ];
        let kind = match fault.kind {
            Cause::OutOfBounds { address, size, .. } => {
                details.extend(self.surroundings(address, size.into()));
                FaultKind::Memory
            }
            Cause::ReadOnly { address, .. } => {
                details.extend(self.function.module.symbolise(address).map(|symbol| detail("address", symbol)));
                FaultKind::Memory
            }
            Cause::MisalignedAtomic { .. } | Cause::NoCode { .. } => FaultKind::Memory,
            Cause::StackOverflow { .. } => {
                if self.function.info().descriptor.uses_dynamic_stack() {
                    details.push(detail("hint", "a deeper stack needs a larger stack size (hipLimitStackSize)"));
                }
                FaultKind::StackOverflow
            }
            Cause::IllegalInstruction(_) | Cause::RegisterOutOfRange { .. } => FaultKind::Instruction,
            Cause::Unsupported(_) => FaultKind::Unsupported,
            Cause::Trap(_) if wrote_to_stderr => FaultKind::Assert,
            Cause::Trap(_) => FaultKind::Trap,
        };
        let source = self.function.module.source_lines(fault.position.address);
        let finding = self.finding(fault, &details);
        let address = if let Cause::OutOfBounds { address, .. } = fault.kind { Some(address) } else { None };
        Fault { kind, kernel: self.function.name(), source, address, finding, details }
    }

    fn finding(&self, fault: &engine::Fault, details: &[Detail]) -> Finding {
        let (kind, fix) = match fault.kind {
            Cause::OutOfBounds { address, .. } if self.freed_at(address).is_some() => {
                (Kind::UseAfterFree, "free the buffer after the launch has finished")
            }
            Cause::OutOfBounds { .. } => (Kind::OutOfRange, "check the index, the mask and the buffer's size"),
            Cause::StackOverflow { .. } => (Kind::OutOfRange, "check the index, or raise the stack size"),
            Cause::IllegalInstruction(_) => (Kind::IllegalInstruction, ""),
            Cause::RegisterOutOfRange { .. } => (Kind::Descriptor, "declare more registers"),
            _ => (Kind::Fault, ""),
        };
        Finding {
            instructions: vec![self.located("instruction", &fault.position, fault.lane)],
            buffer: details.iter().find(|detail| detail.label == "address").map(|detail| detail.text.clone()),
            ..Finding::new(kind, self.function.name(), fault.kind.to_string(), fix)
        }
    }

    fn located(&self, role: &str, position: &Position, lane: Option<u32>) -> Located {
        Located { role: role.to_owned(), witness: Some(Witness::new(*position, lane)), ..self.locate(position.address) }
    }

    fn freed_at(&self, address: u64) -> Option<Freed> {
        self.memory.freed_at(address).filter(|_| self.memory.find(address).is_none())
    }

    /// The report on a launch that was stopped from outside, with its waves grouped by where they were.
    pub fn stopped(
        &self,
        Stop { kind, cause }: Stop,
        (finished, total): (u64, u64),
        waves: &[(Position, WaveState)],
        polled_by: impl Fn(&Position) -> Option<(Space, u64)>,
    ) -> Fault {
        let mut places: BTreeMap<(u64, &str), Vec<&Position>> = BTreeMap::new();
        for (position, state) in waves {
            let state = match state {
                WaveState::Running => "running",
                WaveState::AtBarrier => AT_BARRIER,
                WaveState::Polling => "polling",
            };
            places.entry((position.address, state)).or_default().push(position);
        }
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_by_key(|(_, waves)| Reverse(waves.len()));

        let mut finding = match kind {
            FaultKind::Timeout | FaultKind::Hang | FaultKind::Interrupted => {
                let fix = "see what should end each wait; a workgroup cannot wait for one that is not yet resident";
                Finding::new(Kind::Hang, self.function.name(), format!("the launch does not end: {cause}"), fix)
            }
            _ => Finding::new(Kind::Fault, self.function.name(), &cause, ""),
        };
        let progress = format!("{finished} of {total} workgroups had finished");
        let mut details = vec![detail("cause", cause), detail("progress", progress)];
        for &((address, state), ref waves) in places.iter().take(PLACES_LISTED) {
            let first = waves[0];
            details.push(detail("waves", format!("{} {state}, the first being {}", waves.len(), wave_name(first))));
            details.push(detail("", self.instruction(address)));
            for line in self.function.module.source_lines(address) {
                details.push(detail("", format!("at {line}")));
            }
            if let Some((space, polled)) = polled_by(first).filter(|_| state != AT_BARRIER) {
                let place = self.place(space, polled);
                details.push(detail("", format!("waiting for a change to {place}")));
                finding.buffer.get_or_insert(place);
            }
            finding.instructions.push(self.located(state, first, None));
        }
        let elsewhere: usize = places.iter().skip(PLACES_LISTED).map(|(_, waves)| waves.len()).sum();
        if elsewhere > 0 {
            details.push(detail("waves", format!("{elsewhere} elsewhere")));
        }
        Fault { kind, kernel: self.function.name(), source: Vec::new(), address: None, finding, details }
    }

    /// The report on the first of `count` dwords that a translation leaves unlike its `original`.
    pub fn differed(&self, original: &Function, difference: &Difference, count: usize) -> Fault {
        let cause = format!("{count} dwords differ; the first is {}", self.describe(difference.address));
        let mut details = vec![detail("cause", &cause)];
        let mut finding = Finding::new(Kind::Fault, self.function.name(), cause, "");
        let mut source = Vec::new();
        let runs =
            [("original", original, &difference.original), ("translation", self.function, &difference.translation)];
        for (role, function, Left { value, by }) in runs {
            let Some((position, lane)) = by else {
                details.push(detail(role, format!("stores nothing there, and leaves {value:#010x}")));
                continue;
            };
            let scene = Scene { function, ..*self };
            details.push(detail(role, format!("stores {value:#010x} in {}, lane {lane}", wave_name(position))));
            details.push(detail("", scene.instruction(position.address)));
            finding.instructions.push(scene.located(role, position, Some(*lane)));
            source = function.module.source_lines(position.address);
        }
        Fault { kind: FaultKind::Mistranslation, kernel: self.function.name(), source, address: None, finding, details }
    }

    fn instruction(&self, address: u64) -> String {
        let Located { text, symbol, .. } = self.locate(address);
        let symbol = printable(&short_name(&symbol)).into_owned();
        if text.is_empty() { symbol } else { format!("{text}  ; {symbol}") }
    }

    fn work_item(&self, position: &Position, lane: u32) -> String {
        let Shape { items, group, .. } = self.shape;
        // The last workgroup along an axis can be narrower.
        let [width, height] = [0, 1].map(|axis| {
            let left = items[axis].saturating_sub(u64::from(position.workgroup[axis]) * u64::from(group[axis]));
            left.clamp(1, group[axis].into()) as u32
        });
        let index = position.wave * self.function.lanes() + lane;
        triple([index % width, index / width % height, index / width / height])
    }

    fn pointer_arguments(&self) -> Vec<Pointer> {
        let segment = self.block.segment(self.function.info().kernarg_size as usize);
        let (words, _) = segment.as_chunks::<8>();
        let mut pointers = Vec::new();
        for (index, argument) in self.function.info().explicit_arguments().enumerate() {
            let name = self.function.describe_argument(index);
            let range = argument.range();
            for at in range.clone().filter(|at| at % 8 == 0 && at + 8 <= range.end) {
                let part = if range.len() > 8 { format!("byte {} of ", at - range.start) } else { String::new() };
                pointers
                    .push(Pointer { argument: format!("{part}{name}"), address: u64::from_le_bytes(words[at / 8]) });
            }
        }
        pointers
    }

    /// A buffer, with the arguments that point into it.
    fn buffer(&self, kind: MemoryKind, start: u64, length: u64) -> String {
        let inside =
            self.pointer_arguments().into_iter().filter(|pointer| pointer.address.wrapping_sub(start) <= length);
        let names: Vec<_> = inside.map(|pointer| pointer.argument).collect();
        let passed = if names.is_empty() { String::new() } else { format!(", passed as {}", names.join(" and ")) };
        format!("the {length}-byte {} at {start:#x}{passed}", kind.noun())
    }

    /// What lies around a bad address: a freed buffer, the nearest one, and the nearest that the kernel was passed.
    fn surroundings(&self, address: u64, size: u64) -> Vec<Detail> {
        let mut lines = Vec::new();
        if address < NEAR_NULL {
            lines.push(detail("address", format!("{address} bytes from a null pointer")));
            if self.function.has_hidden(Hidden::Heap) {
                lines.push(detail("hint", "if the kernel calls malloc or new, that is not supported"));
            }
            return lines;
        }
        if let Some(freed) = self.freed_at(address) {
            let buffer = self.buffer(freed.kind, freed.address, freed.size);
            lines.push(detail("address", format!("was in {buffer}, which has been freed")));
        }
        let neighbours = self.memory.space.neighbours(address);
        let neighbours = neighbours.iter().flatten().filter_map(|region| Allocation::of(region));
        let nearest = neighbours.min_by_key(|found| distance(found, address));
        let passed = self.pointer_arguments().into_iter().filter_map(|pointer| self.memory.find(pointer.address));
        let passed = passed.min_by_key(|found| distance(found, address));
        let passed = passed.filter(|passed| nearest.as_ref().is_none_or(|nearest| nearest.id != passed.id));
        for allocation in nearest.into_iter().chain(passed) {
            let end = allocation.address + allocation.size;
            let relation = match distance(&allocation, address) {
                gap if address < allocation.address => format!("{gap} bytes before the start of"),
                gap if address >= end => format!("{gap} bytes past the end of"),
                _ => format!("runs {} bytes over the end of", (address + size).saturating_sub(end)),
            };
            let buffer = self.buffer(allocation.kind, allocation.address, allocation.size);
            lines.push(detail("address", format!("{relation} {buffer}")));
        }
        lines
    }
}
