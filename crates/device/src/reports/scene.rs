//! From what the engine knows of a fault to the user's terms: source lines, work-items, buffers and arguments.

use std::{cmp::Reverse, collections::BTreeMap, fmt, ops::Range, sync::Arc};

use wavetank_check::{Finding, Kind, Leniency, Located, Scene as _, Source, Witness};
use wavetank_engine::{self as engine, AccessKind, FaultKind as Cause, Position, Space, WaveState};
use wavetank_system::{printable, short_name};

use super::fault::Detail;
use crate::{
    Allocation, Fault, FaultKind, Function, MemoryKind, Origin, Pedigree, Shape,
    launches::{Block, Stop},
    memory::{Freed, Memory},
};

const PLACES_LISTED: usize = 8;
/// An address below this is taken for an offset from a null pointer.
const NEAR_NULL: u64 = 1 << 24;
const GIVE_ACCESS: &str = "give the GPU access with hipDeviceEnablePeerAccess, hipMemPoolSetAccess or hipMemSetAccess";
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
    pub origin: &'a Origin,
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

/// How `size` bytes at `address` lie outside `range`.
fn relation(address: u64, size: u64, range: &Range<u64>) -> String {
    if address < range.start {
        format!("{} bytes before the start of", range.start - address)
    } else if address >= range.end {
        format!("{} bytes past the end of", address - range.end)
    } else {
        format!("runs {} bytes over the end of", (address + size).saturating_sub(range.end))
    }
}

fn stray_address(cause: &Cause) -> Option<u64> {
    match *cause {
        Cause::OutOfBounds { address, .. }
        | Cause::Dropped { address, .. }
        | Cause::InvalidFree { address }
        | Cause::OutsideVariable { address, .. } => Some(address),
        _ => None,
    }
}

/// A buffer, as reports name it.
pub(crate) fn describe_buffer(kind: MemoryKind, start: u64, length: u64, pedigree: &Pedigree) -> String {
    let tensor = pedigree.tensor.as_ref().map(|tensor| format!(" ({} {:?})", tensor.element, tensor.shape));
    format!("the {length}-byte {}{} at {start:#x}", kind.noun(), tensor.unwrap_or_default())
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
        variable.unwrap_or_else(|| format!("byte {} of {}", address - found.address, self.allocation(&found)))
    }

    fn launched_at(&self) -> Vec<Source> {
        self.origin.call.as_ref().map(|call| call.frames()).unwrap_or_default()
    }

    /// For an address outside every allocation, it is the one that was there, or else the one most likely meant.
    fn allocated_at(&self, address: u64) -> Vec<Source> {
        let freed = self.freed_at(address).map(|freed| freed.pedigree);
        // A kernel is not passed the blocks that it allocates.
        let meant = |mut near: Vec<Arc<Allocation>>| match near.first() {
            Some(block) if block.kind == MemoryKind::Heap => Some(block.clone()),
            _ => near.pop(),
        };
        let live = || self.memory.find(address).or_else(|| meant(self.nearest(address))).map(|it| it.pedigree.clone());
        freed.or_else(live).and_then(|pedigree| pedigree.call).map(|call| call.frames()).unwrap_or_default()
    }
}

impl Scene<'_> {
    pub fn faulted(&self, fault: &engine::Fault, wrote_to_stderr: bool) -> Fault {
        let lane = fault.lane.map(|lane| format!(", lane {lane}, work-item {}", self.work_item(&fault.position, lane)));
        let calls = fault.calls.iter().map(|&call| self.locate(call)).collect();
        let located = Located { calls, ..self.located("instruction", &fault.position, fault.lane) };
        let mut details =
            vec![detail("cause", self.cause(fault)), detail("instruction", self.instruction(fault.position.address))];
        details.extend(located.stack().into_iter().map(|line| detail("", line)));
        details.push(detail("where", wave_name(&fault.position) + &lane.unwrap_or_default()));
        if self.memory.gpus() > 1 {
            details.push(detail("", format!("on GPU {}", self.memory.ordinal)));
        }
        let kind = match fault.kind {
            Cause::OutOfBounds { address, .. } if self.owner_beyond_reach(address).is_some() => {
                details.push(detail("address", self.describe(address)));
                details.push(detail("hint", GIVE_ACCESS));
                FaultKind::Memory
            }
            Cause::OutOfBounds { address, size, .. } => {
                details.extend(self.surroundings(address, size.into()));
                FaultKind::Memory
            }
            Cause::Dropped { address, size, .. } => {
                if self.memory.find(address).is_some() {
                    details.push(detail("address", self.describe(address)));
                } else {
                    details.extend(self.surroundings(address, size.into()));
                }
                details.push(detail(
                    "hint",
                    "a GPU would read zero or store nothing, since the offset is negative or over 2 GiB",
                ));
                FaultKind::Memory
            }
            Cause::OutsideVariable { address, size, ref variable, .. } => {
                let symbol = self.function.module.symbolise(variable.start).unwrap_or_default();
                let name = printable(symbol.trim_end_matches("+0x0"));
                let relation = relation(address, size.into(), variable);
                details.push(detail(
                    "address",
                    format!("{relation} the {}-byte variable `{name}`", variable.end - variable.start),
                ));
                FaultKind::Memory
            }
            Cause::ReadOnly { address, .. } => {
                details.extend(self.function.module.symbolise(address).map(|symbol| detail("address", symbol)));
                FaultKind::Memory
            }
            Cause::InvalidFree { address } => {
                if self.memory.find(address).is_some() {
                    details.push(detail("address", self.describe(address)));
                } else {
                    details.extend(self.surroundings(address, 1));
                }
                FaultKind::Memory
            }
            Cause::MisalignedAtomic { .. } | Cause::NoCode { .. } => FaultKind::Memory,
            Cause::StackOverflow { .. } => {
                if self.function.info().descriptor.uses_dynamic_stack() {
                    details.push(detail("hint", "a deeper stack needs a larger stack size (hipLimitStackSize)"));
                }
                FaultKind::StackOverflow
            }
            Cause::IllegalInstruction(_) | Cause::TensorDescriptor(_) | Cause::RegisterOutOfRange { .. } => {
                FaultKind::Instruction
            }
            Cause::Unsupported(_) => FaultKind::Unsupported,
            Cause::Trap(_) if wrote_to_stderr => FaultKind::Assert,
            Cause::Trap(_) => FaultKind::Trap,
        };
        let source = located.source.clone();
        let finding = self.finding(fault, located, &details);
        Fault { kind, kernel: self.function.name(), source, address: stray_address(&fault.kind), finding, details }
    }

    /// The GPU that has the memory at `address`, if this one has no access to it.
    fn owner_beyond_reach(&self, address: u64) -> Option<usize> {
        self.memory.find(address).filter(|found| !found.readers().has(self.memory.ordinal)).map(|found| found.ordinal)
    }

    fn cause(&self, fault: &engine::Fault) -> String {
        let Cause::OutOfBounds { access, address, size } = fault.kind else { return fault.kind.to_string() };
        let Some(owner) = self.owner_beyond_reach(address) else { return fault.kind.to_string() };
        let own = self.memory.ordinal;
        format!("{size}-byte {access} at {address:#x} is in memory of GPU {owner}, to which GPU {own} has no access")
    }

    fn finding(&self, fault: &engine::Fault, instruction: Located, details: &[Detail]) -> Finding {
        let is_beyond_reach = stray_address(&fault.kind).and_then(|address| self.owner_beyond_reach(address)).is_some();
        let (kind, fix) = match fault.kind {
            Cause::OutOfBounds { .. } if is_beyond_reach => (Kind::OutOfRange, GIVE_ACCESS),
            Cause::OutOfBounds { address, .. } if self.freed_at(address).is_some() => {
                (Kind::UseAfterFree, "free the buffer after its last use has finished")
            }
            Cause::OutOfBounds { .. } | Cause::Dropped { .. } | Cause::OutsideVariable { .. } => {
                (Kind::OutOfRange, "check the index, the mask and the buffer's size")
            }
            Cause::InvalidFree { .. } => {
                (Kind::InvalidFree, "free each block once, by the pointer that malloc returned")
            }
            Cause::StackOverflow { .. } => (Kind::OutOfRange, "check the index, or raise the stack size"),
            Cause::IllegalInstruction(_) => (Kind::IllegalInstruction, ""),
            Cause::RegisterOutOfRange { .. } => (Kind::Descriptor, "declare more registers"),
            _ => (Kind::Fault, ""),
        };
        let lifted_by = match fault.kind {
            Cause::OutOfBounds { access: AccessKind::Load, .. } => Some(Leniency::StrayLoad),
            Cause::Dropped { .. } => Some(Leniency::DroppedAccess),
            Cause::OutsideVariable { .. } => Some(Leniency::VariableOverrun),
            _ => None,
        };
        let is_about_variable = lifted_by == Some(Leniency::VariableOverrun);
        let in_buffer = stray_address(&fault.kind).filter(|&address| address >= NEAR_NULL && !is_about_variable);
        Finding {
            instructions: vec![instruction],
            buffer: details.iter().find(|detail| detail.label == "address").map(|detail| detail.text.clone()),
            allocated_at: in_buffer.map(|address| self.allocated_at(address)).unwrap_or_default(),
            lifted_by,
            ..self.fault_finding(kind, self.cause(fault), fix)
        }
    }

    fn fault_finding(&self, kind: Kind, message: impl Into<String>, fix: &str) -> Finding {
        let finding = Finding::new(kind, self.function.name(), message, fix);
        Finding { is_fault: true, launched_at: self.launched_at(), ..finding }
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
                self.fault_finding(Kind::Hang, format!("the launch does not end: {cause}"), fix)
            }
            _ => self.fault_finding(Kind::Fault, &cause, ""),
        };
        let progress = format!("{finished} of {total} workgroups had finished");
        let mut details = vec![detail("cause", cause), detail("progress", progress)];
        for &((address, state), ref waves) in places.iter().take(PLACES_LISTED) {
            let first = waves[0];
            details.push(detail("waves", format!("{} {state}, the first being {}", waves.len(), wave_name(first))));
            details.push(detail("", self.instruction(address)));
            details.extend(self.locate(address).stack().into_iter().map(|line| detail("", line)));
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
        let mut finding = self.fault_finding(Kind::Fault, cause, "");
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
            source = function.locate(position.address).source;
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

    /// The words of its explicit arguments that could be pointers.
    pub fn pointers(&self) -> impl Iterator<Item = u64> {
        self.pointer_arguments().into_iter().map(|pointer| pointer.address)
    }

    fn allocation(&self, allocation: &Allocation) -> String {
        let buffer = self.buffer(allocation.kind, allocation.address, allocation.size, &allocation.pedigree);
        buffer + &self.memory.home_of(allocation)
    }

    /// A buffer, with the arguments that point into it.
    fn buffer(&self, kind: MemoryKind, start: u64, length: u64, pedigree: &Pedigree) -> String {
        let inside =
            self.pointer_arguments().into_iter().filter(|pointer| pointer.address.wrapping_sub(start) <= length);
        let names: Vec<_> = inside.map(|pointer| pointer.argument).collect();
        let passed = if names.is_empty() { String::new() } else { format!(", passed as {}", names.join(" and ")) };
        describe_buffer(kind, start, length, pedigree) + &passed
    }

    /// The allocation nearest to `address`, and then, if it is another, the nearest that the kernel was passed.
    fn nearest(&self, address: u64) -> Vec<Arc<Allocation>> {
        let neighbours = self.memory.space.neighbours(address);
        let neighbours = neighbours.iter().flatten().filter_map(|region| Allocation::of(region));
        let nearest = neighbours.min_by_key(|found| distance(found, address));
        let passed = self.pointers().filter_map(|pointer| self.memory.find(pointer));
        let passed = passed.min_by_key(|found| distance(found, address));
        let passed = passed.filter(|passed| nearest.as_ref().is_none_or(|nearest| nearest.id != passed.id));
        nearest.into_iter().chain(passed).collect()
    }

    /// What lies around a bad address: a freed buffer, the nearest one, and the nearest that the kernel was passed.
    fn surroundings(&self, address: u64, size: u64) -> Vec<Detail> {
        let mut lines = Vec::new();
        if address < NEAR_NULL {
            lines.push(detail("address", format!("{address} bytes from a null pointer")));
            return lines;
        }
        if let Some(freed) = self.freed_at(address) {
            let buffer = self.buffer(freed.kind, freed.address, freed.size, &freed.pedigree);
            lines.push(detail("address", format!("was in {buffer}, which has been freed")));
        }
        for allocation in self.nearest(address) {
            let relation = relation(address, size, &(allocation.address..allocation.address + allocation.size));
            lines.push(detail("address", format!("{relation} {}", self.allocation(&allocation))));
        }
        lines
    }
}
