//! The report on a launch that went wrong.

use std::{collections::BTreeMap, fmt, sync::Arc};

use wavetank_check::{Finding, Kind, Located, Scene as _, Witness};
use wavetank_engine::{self as engine, FaultKind as Cause, Position, Region, Space, WaveState};
use wavetank_object::{Hidden, SourceLine};
use wavetank_system::{printable, short_name};

use crate::{
    Allocation, Function, MemoryKind, Shape, kernarg,
    launch::has_hidden,
    memory::{Freed, Memory},
    verify::Difference,
};

const PLACES_LISTED: usize = 8;
/// An address below this is taken for an offset from a null pointer.
const NEAR_NULL: u64 = 1 << 24;

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An access or a jump outside what the kernel may reach.
    Memory,
    /// An access past the end of a lane's scratch.
    StackOverflow,
    /// Words that are no instruction, or a register that the kernel does not have.
    Instruction,
    /// Something that wavetank does not implement.
    Unsupported,
    /// `s_trap`.
    Trap,
    /// A trap after a message to stderr, which is how an assertion fails.
    Assert,
    /// The launch ran past the device's timeout.
    Timeout,
    /// Its waves wait for something that cannot happen.
    Hang,
    /// The user interrupted it.
    Interrupted,
    /// It was dropped because the program, or the work before it, was ending.
    Abandoned,
    /// A translation stored something else than its original.
    Mistranslation,
    /// A bug in wavetank.
    Other,
}

impl FaultKind {
    fn noun(self) -> &'static str {
        match self {
            Self::Memory => "memory fault",
            Self::StackOverflow => "stack overflow",
            Self::Instruction => "illegal instruction",
            Self::Unsupported => "unsupported operation",
            Self::Trap => "trap",
            Self::Assert => "failed assertion",
            Self::Timeout => "timeout",
            Self::Hang => "hang",
            Self::Interrupted => "interrupt",
            Self::Abandoned => "abandoned launch",
            Self::Mistranslation => "difference from the original",
            Self::Other => "internal error",
        }
    }
}

/// Why a launch ended early. Its text is the whole report.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What kind it is.
    pub kind: FaultKind,
    /// The kernel's name as it was written.
    pub kernel: String,
    /// The line of the faulting instruction, then those of the calls that it was inlined through.
    pub source: Vec<SourceLine>,
    /// Of an access that is not within an allocation.
    pub address: Option<u64>,
    /// The report, as it is stored.
    pub finding: Finding,
    details: Vec<(&'static str, String)>,
}

impl Fault {
    /// The report's first line.
    pub fn headline(&self) -> String {
        let place = self.source.first().map(|line| format!(" at {line}")).unwrap_or_default();
        format!("{} in kernel `{}`{place}", self.kind.noun(), printable(&short_name(&self.kernel)))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        self.source.iter().skip(1).try_for_each(|line| write!(f, "\n  {:<13}{line}", "inlined at"))?;
        self.details.iter().try_for_each(|(label, text)| write!(f, "\n  {label:<13}{text}"))
    }
}

/// What a report can draw on.
pub(crate) struct Scene<'a> {
    pub function: &'a Function,
    pub memory: &'a Memory,
    pub block: &'a Region,
    pub shape: &'a Shape,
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

impl Scene<'_> {
    pub fn faulted(&self, fault: &engine::Fault, wrote_to_stderr: bool) -> Fault {
        let mut details = vec![("cause", fault.kind.to_string())];
        details.push(("instruction", self.instruction(fault.position.address)));
        let lane = fault.lane.map(|lane| format!(", lane {lane}{}", self.work_item(&fault.position, lane)));
        details.push(("where", wave_name(&fault.position) + &lane.unwrap_or_default()));
        let kind = match fault.kind {
            Cause::OutOfBounds { address, size, .. } => {
                details.extend(self.surroundings(address, size.into()));
                FaultKind::Memory
            }
            Cause::ReadOnly { address, .. } => {
                details.extend(self.function.module.symbolise(address).map(|symbol| ("address", symbol)));
                FaultKind::Memory
            }
            Cause::MisalignedAtomic { .. } | Cause::NoCode { .. } => FaultKind::Memory,
            Cause::StackOverflow { .. } => {
                if self.function.info().descriptor.uses_dynamic_stack() {
                    details.push(("hint", "a deeper stack needs a larger stack size (hipLimitStackSize)".to_owned()));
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

    fn finding(&self, fault: &engine::Fault, details: &[(&str, String)]) -> Finding {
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
            buffer: details.iter().find(|detail| detail.0 == "address").map(|detail| detail.1.clone()),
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
        kind: FaultKind,
        cause: String,
        progress: (u64, u64),
        waves: &[(Position, WaveState)],
        polled: impl Fn(&Position) -> Option<(Space, u64)>,
    ) -> Fault {
        let mut places: BTreeMap<(u64, &str), Vec<&Position>> = BTreeMap::new();
        for (position, state) in waves {
            let state = match state {
                WaveState::Running => "running",
                WaveState::AtBarrier => "at a barrier",
                WaveState::Polling => "polling",
            };
            places.entry((position.address, state)).or_default().push(position);
        }
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_by_key(|place| std::cmp::Reverse(place.1.len()));

        let progress = format!("{} of {} workgroups had finished", progress.0, progress.1);
        let mut finding = match kind {
            FaultKind::Timeout | FaultKind::Hang | FaultKind::Interrupted => {
                let fix = "see what should end each wait; a workgroup cannot wait for one that is not yet resident";
                Finding::new(Kind::Hang, self.function.name(), format!("the launch does not end: {cause}"), fix)
            }
            _ => Finding::new(Kind::Fault, self.function.name(), &cause, ""),
        };
        let mut details = vec![("cause", cause), ("progress", progress)];
        for ((address, state), waves) in places.iter().take(PLACES_LISTED) {
            details.push(("waves", format!("{} {state}, the first being {}", waves.len(), wave_name(waves[0]))));
            details.push(("", self.instruction(*address)));
            details.extend(self.function.module.source_lines(*address).iter().map(|line| ("", format!("at {line}"))));
            let awaited =
                polled(waves[0]).filter(|_| *state != "at a barrier").map(|(space, at)| self.place(space, at));
            details.extend(awaited.iter().map(|place| ("", format!("waiting for a change to {place}"))));
            finding.instructions.push(self.located(state, waves[0], None));
            finding.buffer = finding.buffer.or(awaited);
        }
        if let Some(rest @ [_, ..]) = places.get(PLACES_LISTED..) {
            details.push(("waves", format!("{} elsewhere", rest.iter().map(|place| place.1.len()).sum::<usize>())));
        }
        Fault { kind, kernel: self.function.name(), source: Vec::new(), address: None, finding, details }
    }

    /// The report on the first of `count` dwords that a translation leaves unlike its `original`.
    pub fn differed(&self, original: &Function, difference: &Difference, count: usize) -> Fault {
        let cause = format!("{count} dwords differ; the first is {}", self.describe(difference.address));
        let (mut details, mut source) = (vec![("cause", cause.clone())], Vec::new());
        let mut finding = Finding::new(Kind::Fault, self.function.name(), cause, "");
        for (index, (role, function)) in
            [("original", original), ("translation", self.function)].into_iter().enumerate()
        {
            let (scene, value) = (Scene { function, ..*self }, difference.values[index]);
            let Some((position, lane)) = &difference.stores[index] else {
                details.push((role, format!("stores nothing there, and leaves {value:#010x}")));
                continue;
            };
            details.push((role, format!("stores {value:#010x} in {}, lane {lane}", wave_name(position))));
            details.push(("", scene.instruction(position.address)));
            finding.instructions.push(scene.located(role, position, Some(*lane)));
            source = function.module.source_lines(position.address);
        }
        let (kind, address) = (FaultKind::Mistranslation, None);
        Fault { kind, kernel: self.function.name(), source, address, finding, details }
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
        format!(", work-item {}", triple([index % width, index / width % height, index / width / height]))
    }

    /// Each explicit argument's name, with each word of it that could be a pointer.
    fn pointer_arguments(&self) -> Vec<(String, u64)> {
        let mut pointers = Vec::new();
        for (index, argument) in self.function.info().explicit_arguments().enumerate() {
            let name = self.function.describe_argument(index);
            let range = argument.range();
            for at in range.clone().filter(|at| at % 8 == 0 && at + 8 <= range.end) {
                let mut word = [0; 8];
                self.block.read(self.block.start() + kernarg::KERNARG + at as u64, &mut word);
                let part = if range.len() > 8 { format!("byte {} of ", at - range.start) } else { String::new() };
                pointers.push((format!("{part}{name}"), u64::from_le_bytes(word)));
            }
        }
        pointers
    }

    /// A buffer, with the arguments that point into it.
    pub fn buffer(&self, kind: MemoryKind, start: u64, length: u64) -> String {
        let inside = self.pointer_arguments().into_iter().filter(|argument| argument.1.wrapping_sub(start) <= length);
        let names: Vec<_> = inside.map(|argument| argument.0).collect();
        let passed = if names.is_empty() { String::new() } else { format!(", passed as {}", names.join(" and ")) };
        format!("the {length}-byte {} at {start:#x}{passed}", kind.noun())
    }

    /// What lies around a bad address.
    fn surroundings(&self, address: u64, size: u64) -> Vec<(&'static str, String)> {
        let arguments = self.pointer_arguments();
        let relate = |allocation: &Allocation| {
            let end = allocation.address + allocation.size;
            let relation = match distance(allocation, address) {
                gap if address < allocation.address => format!("{gap} bytes before the start of"),
                gap if address >= end => format!("{gap} bytes past the end of"),
                _ => format!("runs {} bytes over the end of", (address + size).saturating_sub(end)),
            };
            ("address", format!("{relation} {}", self.buffer(allocation.kind, allocation.address, allocation.size)))
        };

        if address < NEAR_NULL {
            let mut lines = vec![("address", format!("{address} bytes from a null pointer"))];
            if has_hidden(self.function, Hidden::Heap) {
                lines.push(("hint", "if the kernel calls malloc or new, that is not supported".to_owned()));
            }
            return lines;
        }
        let freed = self.freed_at(address).map(|freed| {
            ("address", format!("was in {}, which has been freed", self.buffer(freed.kind, freed.address, freed.size)))
        });
        let nearest = |all: Vec<Arc<Allocation>>| all.into_iter().min_by_key(|found| distance(found, address));
        let any = nearest(
            self.memory.space.neighbours(address).iter().flatten().filter_map(|it| Allocation::of(it)).collect(),
        );
        let passed = nearest(arguments.iter().filter_map(|argument| self.memory.find(argument.1)).collect());
        let passed = passed.filter(|passed| any.as_ref().is_none_or(|any| any.id != passed.id));
        freed.into_iter().chain([any, passed].iter().flatten().map(|found| relate(found))).collect()
    }
}
