//! `--verify`: runs a translated launch both ways.
//!
//! The original runs first, and each dword that it stores is noted and then undone. The translation runs from the same
//! memory, and what it leaves is compared with what the original left. Each module has its own variables, so addresses
//! and pointers into the original's are moved to the same place in the translation's. Only global memory is compared,
//! and a launch that races with other work can differ for that reason alone.
//!
//! RDNA's dot products have errors that no tolerance bounds: on gfx1100, 1 + 1 - 2 is not 0. So the original runs with
//! the host's sums for those that the translation keeps, and the verdict only says that a real guest would differ.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Once, OnceLock},
};

use wavetank_engine::{Access, AccessKind, Events, Observer, Position, Site, SliceEnd, Space, Step, Wave, lanes_of};
use wavetank_isa::Opcode;
use wavetank_system::lock;

use super::strays;
use crate::{
    Error, Fault, Function, Launch, Listener, MemoryKind,
    launches::{Attachment, Prelude, Preparation, Stop, TimeSlice},
    memory::Memory,
    reports::{Difference, Left, Scene},
};

/// How far a regrouped sum of f32 may move, as a share of the largest value near it.
const F32_TOLERANCE: f32 = 1.0 / 256.0;
/// The same for floats of 16 bits.
const SHORT_TOLERANCE: f32 = 1.0 / 64.0;
/// How many dwords count as near.
const NEIGHBOURHOOD: u64 = 64;
const INEXACT: &str = "--verify let floats differ slightly, where matrix sums regroup, dot products round otherwise or atomics come in another order";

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

/// Notes the stores of one launch, by the address of each dword.
struct Stores {
    memory: Arc<Memory>,
    instruction_address: u64,
    count: u64,
    has_f16_dots: bool,
    written: HashMap<u64, Written>,
}

/// Calls `copy` with the host's address of a dword of the program's memory, and how much of it its allocation holds.
fn with_dword(memory: &Memory, address: u64, copy: impl FnOnce(*mut u8, usize)) -> Option<()> {
    let allocation = memory.find(address).filter(|found| found.kind != MemoryKind::Runtime)?;
    let offset = address - allocation.address;
    let length = (allocation.size - offset).min(4);
    copy(allocation.host(offset, length)?, length as usize);
    Some(())
}

fn read(memory: &Memory, address: u64) -> Option<u32> {
    let mut bytes = [0; 4];
    // SAFETY: `host` has `length` bytes, which are at most 4.
    with_dword(memory, address, |host, length| unsafe { host.copy_to(bytes.as_mut_ptr(), length) })?;
    Some(u32::from_le_bytes(bytes))
}

fn write(memory: &Memory, address: u64, value: u32) {
    // SAFETY: as above.
    with_dword(memory, address, |host, length| unsafe { host.copy_from(value.to_le_bytes().as_ptr(), length) });
}

/// The aligned 64 bits around a dword, which may be a pointer.
fn word_around(memory: &Memory, address: u64) -> u64 {
    let [low, high] = [address & !7, address & !7 | 4].map(|half| u64::from(read(memory, half).unwrap_or(0)));
    high << 32 | low
}

/// The half of an aligned `word` that lies at `address`.
fn half_at(word: u64, address: u64) -> u32 {
    (word >> (8 * (address & 4))) as u32
}

impl Stores {
    fn new(memory: &Arc<Memory>) -> Arc<Mutex<Self>> {
        let memory = memory.clone();
        let stores = Self { memory, instruction_address: 0, count: 0, has_f16_dots: false, written: HashMap::new() };
        Arc::new(Mutex::new(stores))
    }
}

impl Observer for Stores {
    fn events(&self) -> Events {
        Events { instructions: true, writes: true, ..Events::NONE }
    }

    fn instruction(&mut self, _wave: &Wave, site: &Site) -> Step {
        self.instruction_address = site.address;
        self.has_f16_dots |= matches!(site.inst.opcode(), Opcode::VDot2F32F16 | Opcode::VDot2cF32F16);
        Step::Continue
    }

    fn access(&mut self, wave: &Wave, access: &Access) {
        if access.space != Space::Global {
            return;
        }
        let position = Position { address: self.instruction_address, ..wave.position() };
        let is_atomic = access.kind == AccessKind::Atomic;
        for lane in lanes_of(access.lanes) {
            let start = access.address(lane);
            for address in (start & !3..start.saturating_add(access.size.into())).step_by(4) {
                let known = self.written.get(&address).map(|written| written.before);
                let Some(before) = known.or_else(|| read(&self.memory, address)) else { continue };
                self.count += 1;
                let written = Written { before, order: self.count, position, lane: lane as u32, is_atomic };
                self.written.insert(address, written);
            }
        }
    }
}

/// What the original left in one dword.
struct Expected {
    value: u32,
    store: Written,
}

struct Verification {
    memory: Arc<Memory>,
    original: Function,
    translation: Function,
    original_launch: Launch,
    original_stores: Arc<Mutex<Stores>>,
    translated_stores: Arc<Mutex<Stores>>,
    variables_copied: Once,
    /// By the translation's addresses, once the original has run.
    expected: OnceLock<HashMap<u64, Expected>>,
}

pub(super) fn prepare(launch: &mut Preparation) -> Result<(), Error> {
    let translation = launch.scene.function;
    let Some(original) = translation.original() else { return Ok(()) };
    let memory = &launch.device.memory;
    let original_stores = Stores::new(memory);
    let translated_stores = Stores::new(memory);
    // The original is only there to be compared with, so it is not checked, traced or saved.
    let mut attach = |original: &mut Preparation| {
        strays::prepare(original);
        original.observe(vec![original_stores.clone()]);
        Ok(())
    };
    let original_launch = Launch::new(
        launch.device,
        &original,
        *launch.scene.shape,
        launch.arguments,
        launch.scene.origin.clone(),
        &mut attach,
    )?;
    launch.observe(vec![translated_stores.clone()]);
    launch.attach(Verification {
        memory: memory.clone(),
        original,
        translation: translation.clone(),
        original_launch,
        original_stores,
        translated_stores,
        variables_copied: Once::new(),
        expected: OnceLock::new(),
    });
    Ok(())
}

impl Attachment for Verification {
    fn run_first(&self, slice: &mut TimeSlice, stop: Option<&Stop>) -> Prelude {
        if self.expected.get().is_some() {
            return Prelude::Done;
        }
        if let Some(stop) = stop {
            self.original_launch.stop(stop.clone());
        }
        self.variables_copied.call_once(|| self.copy_variables());
        let slice_end = self.original_launch.run(slice);
        if slice_end != SliceEnd::Finished {
            return Prelude::Running(slice_end);
        }
        if let Some(fault) = self.original_launch.conclude(slice.listener) {
            return Prelude::Failed(fault);
        }
        self.expected.get_or_init(|| self.undo_original());
        Prelude::Running(SliceEnd::Worked)
    }

    fn judge(&self, scene: &Scene, listener: &dyn Listener) -> Option<Fault> {
        let expected = self.expected.get()?;
        let translation = self.translation.translation()?;
        let translated = &lock(&self.translated_stores).written;
        let dots_differ = translation.module.guest.info().dot_sums != translation.module.host.info().dot_sums;
        let mut is_inexact = dots_differ && lock(&self.original_stores).has_f16_dots;

        let by_original = expected.iter().map(|(&address, dword)| (address, dword.value));
        let only_by_translation = translated.iter().filter(|(address, _)| !expected.contains_key(address));
        let mut differences = Vec::new();
        for (address, wanted) in by_original.chain(only_by_translation.map(|(&at, store)| (at, store.before))) {
            let Some(got) = read(&self.memory, address).filter(|&got| got != wanted) else { continue };
            let original_store = expected.get(&address).map(|dword| &dword.store);
            let translated_store = translated.get(&address);
            // Atomics can come in another order.
            let may_move = original_store.is_some_and(|store| store.is_atomic || translation.kernel.regroups);
            if may_move && translated_store.is_some() && is_close(wanted, got, &neighbours(expected, address)) {
                is_inexact = true;
                continue;
            }
            let left = |value, store: Option<&Written>| Left { value, by: store.map(|by| (by.position, by.lane)) };
            let order = [original_store, translated_store].map(|store| store.map_or(u64::MAX, |store| store.order));
            let original = left(wanted, original_store);
            differences.push((order, Difference { address, original, translation: left(got, translated_store) }));
        }
        if let Some((_, first)) = differences.iter().min_by_key(|(order, _)| order) {
            return Some(scene.differed(&self.original, first, differences.len()));
        }
        if is_inexact {
            listener.remark(INEXACT);
        }
        None
    }
}

impl Verification {
    /// Gives the original's variables the values of the translation's, which are the ones that the program sees.
    fn copy_variables(&self) {
        let original = &self.original.module;
        let translation = &self.translation.module;
        for (name, from) in &translation.data.variables {
            let Ok(to) = original.variable(name) else { continue };
            if !self.memory.space.find(to.address).is_some_and(|region| region.is_writable()) {
                continue;
            }
            for offset in (0..from.size.min(to.size)).step_by(4) {
                let word = word_around(&self.memory, from.address + offset);
                let moved =
                    if translation.holds(word) { translation.same_place_in(original, word) } else { Some(word) };
                if let Some(word) = moved {
                    write(&self.memory, to.address + offset, half_at(word, from.address + offset));
                }
            }
        }
    }

    /// Undoes the original's stores, and returns what they had left.
    fn undo_original(&self) -> HashMap<u64, Expected> {
        let moved = |address| self.original.module.same_place_in(&self.translation.module, address);
        let written = std::mem::take(&mut lock(&self.original_stores).written);
        let mut expected = HashMap::with_capacity(written.len());
        for (&address, &store) in &written {
            let word = word_around(&self.memory, address);
            let value = half_at(moved(word).unwrap_or(word), address);
            expected.insert(moved(address).unwrap_or(address), Expected { value, store });
        }
        for (&address, store) in &written {
            write(&self.memory, address, store.before);
        }
        expected
    }
}

/// What the original left near `address`.
fn neighbours(expected: &HashMap<u64, Expected>, address: u64) -> Vec<u32> {
    let start = address - address % (4 * NEIGHBOURHOOD);
    (0..NEIGHBOURHOOD).filter_map(|index| Some(expected.get(&(start + 4 * index))?.value)).collect()
}

/// Whether `got` is near `expected` when the dwords are read as one f32, as two bf16 or as two f16.
///
/// Nothing says which they are, and a sum's error goes with the size of its terms, not its own. So any reading may
/// pass, and the margin comes from the largest value `around`.
fn is_close(expected: u32, got: u32, around: &[u32]) -> bool {
    let passes = |tolerance: f32, floats: fn(u32) -> [f32; 2]| {
        let sizes = around.iter().flat_map(|&bits| floats(bits)).map(f32::abs).filter(|size| size.is_finite());
        let margin = tolerance * sizes.fold(0.0, f32::max);
        let mut pairs = floats(expected).into_iter().zip(floats(got));
        pairs.all(|(a, b)| (a - b).abs() <= margin || a == b || a.is_nan() && b.is_nan())
    };
    passes(F32_TOLERANCE, |bits| [f32::from_bits(bits); 2])
        || passes(SHORT_TOLERANCE, |bits| [bits << 16, bits & 0xffff_0000].map(f32::from_bits))
        || passes(SHORT_TOLERANCE, |bits| [bits, bits >> 16].map(wavetank_num::f16_to_f32))
}
