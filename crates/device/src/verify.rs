//! Running a translated launch both ways.
//!
//! The original runs first, and what it stores is noted and undone. Then the translation runs from the same memory, and
//! what it leaves is compared with that.
//!
//! RDNA's dot products have errors that no tolerance bounds: on gfx1100, 1 + 1 - 2 is not 0. So the original runs with
//! the host's sums for those that the translation keeps, and the verdict only says that a real guest would differ.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use wavetank_engine::{Access, AccessKind, Dispatch, Observer, Position, Site, Space, Step, Turn, Wave, lanes_of};
use wavetank_system::lock;
use wavetank_translate::Note;

use crate::{Fault, Function, Launch, Listener, MemoryKind, Module, memory::Memory};

/// How far a regrouped sum may move, as a share of the largest value near it: as an f32, and as a 16-bit float.
const TOLERANCES: [f32; 2] = [1.0 / 256.0, 1.0 / 64.0];
/// How many dwords count as near.
const NEIGHBOURHOOD: u64 = 64;

/// What a launch did to one dword.
#[derive(Clone, Copy)]
struct Written {
    before: u32,
    /// Its last store: which of the launch's it was, where, and by which lane.
    order: u64,
    position: Position,
    lane: u32,
    is_atomic: bool,
}

/// Notes the stores of one launch, by the address of each dword, and passes everything on to any other observer.
struct Stores {
    memory: Arc<Memory>,
    other: Option<Arc<Mutex<dyn Observer>>>,
    address: u64,
    count: u64,
    has_f16_dots: bool,
    written: HashMap<u64, Written>,
}

/// Copies between a dword of the program's memory and `bytes`, as far as its allocation goes. Says whether there is one.
fn exchange(memory: &Memory, address: u64, bytes: &mut [u8; 4], is_write: bool) -> bool {
    let found = memory.find(address).filter(|it| it.kind != MemoryKind::Runtime);
    let Some(found) = found else { return false };
    let (offset, ours) = (address - found.address, bytes.as_mut_ptr());
    let length = (found.size - offset).min(4);
    let Some(theirs) = found.host(offset, length) else { return false };
    let (from, to) = if is_write { (ours, theirs) } else { (theirs, ours) };
    // SAFETY: both have `length` bytes, and `found` keeps its own alive.
    unsafe { std::ptr::copy(from, to, length as usize) };
    true
}

fn read(memory: &Memory, address: u64) -> Option<u32> {
    let mut bytes = [0; 4];
    exchange(memory, address, &mut bytes, false).then(|| u32::from_le_bytes(bytes))
}

fn write(memory: &Memory, address: u64, value: u32) {
    exchange(memory, address, &mut value.to_le_bytes(), true);
}

impl Stores {
    fn attach(dispatch: &mut Dispatch, memory: &Arc<Memory>) -> Arc<Mutex<Self>> {
        let (memory, other) = (memory.clone(), dispatch.observer.take());
        let stores = Arc::new(Mutex::new(Self {
            memory,
            other,
            address: 0,
            count: 0,
            has_f16_dots: false,
            written: HashMap::new(),
        }));
        dispatch.observer = Some(stores.clone());
        stores
    }

    fn pass_on<T>(&self, call: impl FnOnce(&mut dyn Observer) -> T) -> Option<T> {
        self.other.as_ref().map(|other| call(&mut *other.lock().unwrap_or_else(|it| it.into_inner())))
    }
}

impl Observer for Stores {
    fn start(&mut self, workgroup: u64, waves: usize) {
        self.pass_on(|other| other.start(workgroup, waves));
    }

    fn resume(&mut self, workgroup: u64, wave: usize) {
        self.pass_on(|other| other.resume(workgroup, wave));
    }

    fn instruction(&mut self, wave: &Wave, site: &Site) -> Step {
        self.address = site.address;
        self.has_f16_dots |= matches!(site.inst.name(), "v_dot2_f32_f16" | "v_dot2c_f32_f16");
        self.pass_on(|other| other.instruction(wave, site)).unwrap_or(Step::Continue)
    }

    fn access(&mut self, wave: &Wave, access: &Access) {
        self.pass_on(|other| other.access(wave, access));
        if access.space != Space::Global || access.kind == AccessKind::Load {
            return;
        }
        let (position, is_atomic) =
            (Position { address: self.address, ..wave.position() }, access.kind == AccessKind::Atomic);
        for lane in lanes_of(access.lanes) {
            let start = access.address(lane);
            for address in (start & !3..start.saturating_add(access.size.into())).step_by(4) {
                let known = self.written.get(&address).map(|it| it.before);
                let Some(before) = known.or_else(|| read(&self.memory, address)) else { continue };
                self.count += 1;
                self.written
                    .insert(address, Written { before, order: self.count, position, lane: lane as u32, is_atomic });
            }
        }
    }
}

/// A dword that the two runs leave unlike.
pub(crate) struct Difference {
    pub address: u64,
    /// What the original and the translation leave.
    pub values: [u32; 2],
    /// The last store to it of each, with its lane.
    pub stores: [Option<(Position, u32)>; 2],
}

/// How the two runs compare.
pub(crate) enum Verdict {
    Same,
    /// Some floats differ as far as another way of summing can make them.
    Close,
    /// The first difference, and how many there are.
    Differs(Difference, usize),
}

impl Verdict {
    pub const REMARK: &str = "--verify let floats differ slightly, where matrix sums regroup, dot products round otherwise or atomics come in another order";
}

/// The original's part in a launch that is verified.
pub(crate) struct Verification {
    pub original: Launch,
    /// The original and the translation.
    pub functions: [Function; 2],
    pub fault_of_original: OnceLock<Arc<Fault>>,
    memory: Arc<Memory>,
    stores: [Arc<Mutex<Stores>>; 2],
    /// What the original left, by the translation's addresses, once it has run.
    expected: Mutex<Option<HashMap<u64, (u32, Written)>>>,
}

/// The half of a dword at `shift` as a bf16 and as an f16.
fn short_floats(bits: u32, shift: u32) -> [f32; 2] {
    [f32::from_bits(bits >> shift << 16), wavetank_num::f16_to_f32(bits >> shift)]
}

/// Whether `got` is near `expected` when the dwords are read as one f32, or as two floats of 16 bits.
fn is_close(expected: u32, got: u32, around: &[u32]) -> bool {
    let passes = |tolerance: f32, read: &dyn Fn(u32) -> [f32; 2]| {
        let sizes = around.iter().flat_map(|&bits| read(bits)).map(f32::abs).filter(|size| size.is_finite());
        let margin = tolerance * sizes.fold(0.0, f32::max);
        read(expected)
            .into_iter()
            .zip(read(got))
            .all(|(a, b)| (a - b).abs() <= margin || a == b || a.is_nan() && b.is_nan())
    };
    passes(TOLERANCES[0], &|bits| [f32::from_bits(bits); 2])
        || (0..2).any(|format| passes(TOLERANCES[1], &|bits| [0, 16].map(|shift| short_floats(bits, shift)[format])))
}

impl Verification {
    /// Watches `dispatch`, which is the translation's. `prepare` makes the original's launch, and is given what watches that.
    pub fn attach(
        dispatch: &mut Dispatch,
        memory: &Arc<Memory>,
        functions: [&Function; 2],
        prepare: impl FnOnce(&mut dyn FnMut(&mut Dispatch)) -> Result<Launch, crate::Error>,
    ) -> Result<Self, crate::Error> {
        let own = Stores::attach(dispatch, memory);
        let mut of_original = own.clone();
        let original = prepare(&mut |dispatch| of_original = Stores::attach(dispatch, memory))?;
        let (functions, memory, (fault_of_original, expected)) =
            (functions.map(Function::clone), memory.clone(), Default::default());
        Ok(Self { original, functions, fault_of_original, memory, stores: [of_original, own], expected })
    }

    /// Gives the original a turn. The launch is finished only if the original has failed.
    pub fn turn(&self, run: impl FnOnce(&Launch) -> Turn, listener: &dyn Listener) -> Turn {
        if self.original.began().is_none() {
            self.copy_variables();
        }
        match run(&self.original) {
            Turn::Finished => {}
            unfinished => return unfinished,
        }
        if let Some(fault) = self.original.conclude(listener) {
            self.fault_of_original.get_or_init(|| fault);
            return Turn::Finished;
        }
        self.undo_original();
        Turn::Worked
    }

    fn modules(&self) -> [&Module; 2] {
        self.functions.each_ref().map(|function| &*function.module)
    }

    /// Whether the original has yet to end.
    pub fn is_at_original(&self) -> bool {
        lock(&self.expected).is_none()
    }

    /// Gives the original's variables the values of the translation's, which are the ones that the program sees.
    fn copy_variables(&self) {
        let ([original, translated], memory) = (self.modules(), &*self.memory);
        for (name, from) in translated.variables() {
            let Ok(to) = original.variable(name) else { continue };
            let is_writable = memory.space.find(to.address).is_some_and(|it| it.is_writable());
            for offset in (0..from.size.min(to.size)).step_by(4).filter(|_| is_writable) {
                let (aligned, shift) = ((from.address + offset) & !7, 8 * ((from.address + offset) & 4));
                let pair = [0, 4].map(|at| u64::from(read(memory, aligned + at).unwrap_or(0)) << (8 * at));
                let value = match pair[0] | pair[1] {
                    pointer if translated.holds(pointer) => translated.same_place_in(original, pointer),
                    other => Some(other),
                };
                value.into_iter().for_each(|value| write(memory, to.address + offset, (value >> shift) as u32));
            }
        }
    }

    /// Notes what the original has left, and undoes it.
    fn undo_original(&self) {
        let memory = &*self.memory;
        let ([original, translated], written) = (self.modules(), std::mem::take(&mut lock(&self.stores[0]).written));
        let now = |address: u64| read(memory, address).unwrap_or(0);
        let expected = written.iter().map(|(&address, &store)| {
            // A pointer into the module is expected to point to the same thing in the translation.
            let pair = u64::from(now(address & !7)) | u64::from(now(address | 4)) << 32;
            let moved = original.same_place_in(translated, pair).map(|pointer| (pointer >> (8 * (address & 4))) as u32);
            (
                original.same_place_in(translated, address).unwrap_or(address),
                (moved.unwrap_or_else(|| now(address)), store),
            )
        });
        *lock(&self.expected) = Some(expected.collect());
        written.iter().for_each(|(&address, store)| write(memory, address, store.before));
    }

    pub fn verdict(&self) -> Verdict {
        let (memory, regroups) = (&*self.memory, self.functions[1].note().is_some_and(|note| note.1.regroups));
        let (expected, own) = (lock(&self.expected), lock(&self.stores[1]));
        let Some(expected) = &*expected else { return Verdict::Same };
        let extra = own.written.iter().filter(|it| !expected.contains_key(it.0)).map(|(&at, it)| (at, it.before, None));
        let all = expected.iter().map(|(&address, (value, store))| (address, *value, Some(store))).chain(extra);
        let sums_differ = |(note, _): (&Note, _)| note.guest.info().dot_sums != note.host.info().dot_sums;
        let mut is_inexact = lock(&self.stores[0]).has_f16_dots && self.functions[1].note().is_some_and(sums_differ);
        let mut differences = Vec::new();
        for (address, wanted, store) in all {
            let Some(got) = read(memory, address).filter(|&got| got != wanted) else { continue };
            let stores = [store, own.written.get(&address)];
            // Atomics can come in another order.
            if let [Some(store), Some(_)] = stores
                && (regroups || store.is_atomic)
            {
                let start = address - address % (4 * NEIGHBOURHOOD);
                let around: Vec<u32> =
                    (0..NEIGHBOURHOOD).filter_map(|at| Some(expected.get(&(start + 4 * at))?.0)).collect();
                if is_close(wanted, got, &around) {
                    is_inexact = true;
                    continue;
                }
            }
            let order = stores.map(|store| store.map_or(u64::MAX, |it| it.order));
            let stores = stores.map(|store| store.map(|it| (it.position, it.lane)));
            differences.push((order, Difference { address, values: [wanted, got], stores }));
        }
        match (differences.len(), differences.into_iter().min_by_key(|it| it.0)) {
            (count, Some((_, first))) => Verdict::Differs(first, count),
            _ if is_inexact => Verdict::Close,
            _ => Verdict::Same,
        }
    }
}
