//! The report on a launch that went wrong.

use std::{collections::BTreeMap, fmt, sync::Arc};

use wavetank_engine::{self as engine, FaultKind as Cause, Position, Region, WaveState};
use wavetank_object::{Hidden, SourceLine};

use crate::{Allocation, Function, Shape, kernarg, launch::has_hidden, memory::Memory};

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
    /// The user interrupted it.
    Interrupted,
    /// It was dropped because the program, or the work before it, was ending.
    Abandoned,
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
            Self::Interrupted => "interrupt",
            Self::Abandoned => "abandoned launch",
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
    details: Vec<(&'static str, String)>,
}

impl Fault {
    /// The report's first line.
    pub fn headline(&self) -> String {
        let place = self.source.first().map(|line| format!(" at {line}")).unwrap_or_default();
        format!("{} in kernel `{}`{place}", self.kind.noun(), self.kernel)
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
        Fault { kind, kernel: self.function.name(), source, details }
    }

    /// The report on a launch that was stopped from outside, with its waves grouped by where they were.
    pub fn stopped(
        &self,
        kind: FaultKind,
        cause: String,
        progress: (u64, u64),
        waves: &[(Position, WaveState)],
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
        let mut details = vec![("cause", cause), ("progress", progress)];
        for ((address, state), waves) in places.iter().take(PLACES_LISTED) {
            details.push(("waves", format!("{} {state}, the first being {}", waves.len(), wave_name(waves[0]))));
            details.push(("", self.instruction(*address)));
            details.extend(self.function.module.source_lines(*address).iter().map(|line| ("", format!("at {line}"))));
        }
        if let Some(rest @ [_, ..]) = places.get(PLACES_LISTED..) {
            details.push(("waves", format!("{} elsewhere", rest.iter().map(|place| place.1.len()).sum::<usize>())));
        }
        Fault { kind, kernel: self.function.name(), source: Vec::new(), details }
    }

    fn instruction(&self, address: u64) -> String {
        let place = self.function.module.symbolise(address).unwrap_or_else(|| format!("{address:#x}"));
        self.function
            .kernel()
            .instruction_at(address)
            .map_or_else(|_| place.clone(), |text| format!("{text}  ; {place}"))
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

    /// What lies around a bad address.
    fn surroundings(&self, address: u64, size: u64) -> Vec<(&'static str, String)> {
        let arguments = self.pointer_arguments();
        let describe = |noun: &str, start: u64, length: u64| {
            let inside = arguments.iter().filter(|argument| argument.1.wrapping_sub(start) <= length);
            let names: Vec<_> = inside.map(|argument| argument.0.as_str()).collect();
            let passed = if names.is_empty() { String::new() } else { format!(", passed as {}", names.join(" and ")) };
            format!("the {length}-byte {noun} at {start:#x}{passed}")
        };
        let relate = |allocation: &Allocation| {
            let end = allocation.address + allocation.size;
            let relation = match distance(allocation, address) {
                gap if address < allocation.address => format!("{gap} bytes before the start of"),
                gap if address >= end => format!("{gap} bytes past the end of"),
                _ => format!("runs {} bytes over the end of", (address + size).saturating_sub(end)),
            };
            ("address", format!("{relation} {}", describe(allocation.kind.noun(), allocation.address, allocation.size)))
        };

        if address < NEAR_NULL {
            let mut lines = vec![("address", format!("{address} bytes from a null pointer"))];
            if has_hidden(self.function, Hidden::Heap) {
                lines.push(("hint", "if the kernel calls malloc or new, that is not supported".to_owned()));
            }
            return lines;
        }
        let freed = self.memory.freed_at(address).filter(|_| self.memory.find(address).is_none()).map(|freed| {
            (
                "address",
                format!("was in {}, which has been freed", describe(freed.kind.noun(), freed.address, freed.size)),
            )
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
