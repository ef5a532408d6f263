//! The state of a wave, as values, while ops are turned into dataflow. This is all that a rule sees.
//!
//! Compiled code is fast because it assumes things: that EXEC is full, that addresses follow the sampled pattern, that
//! they lie in the allocation used last. A *guard* tests one such assumption. No guard runs after anything that it
//! protects has been written, so when one fails the interpreter can do the work instead. That is also why compiled code
//! never faults: what would fault fails a guard first. Guards know nothing of other threads: a launch that races may see
//! other values than the interpreter would, as it may from one run to the next.
//!
//! What happens at a guard, an access, a branch or a stop depends on the [`Course`].

use std::{collections::BTreeMap, mem::offset_of};

use wavetank_jit::{Base, Builder, Condition, Exit, Frame, Function, Int, Lanes, Mask, Place, Shape};

use super::{Profile, run::Run, workgroup::Unrolling};
use crate::{
    observer::Space,
    ops::{Context, Kernel, Link, Op, Stop},
    wave::{CHUNKS, Row, RowId, Scalar, Slot, Wave, row, slot},
};

const FRAME: Frame = Frame {
    rows: in_wave(offset_of!(Wave, middle_row)),
    spills: in_context(offset_of!(Context, spills)),
    budget: in_context(offset_of!(Context, budget)),
    floor: in_context(offset_of!(Context, floor)),
};

pub(super) const fn in_wave(offset: usize) -> Place {
    Place { base: Base::Wave, offset: offset as i32 }
}

pub(super) const fn in_context(offset: usize) -> Place {
    Place { base: Base::Context, offset: offset as i32 }
}

fn in_row(id: RowId, chunk: usize) -> Place {
    Place {
        base: Base::Rows,
        offset: (i32::from(id) - i32::from(row::MIDDLE)) * size_of::<Row>() as i32 + 64 * chunk as i32,
    }
}

fn offset_of_slot(slot: Slot) -> usize {
    offset_of!(Wave, scalars) + 4 * usize::from(slot)
}

/// A register's value, and what memory has for it.
#[derive(Clone, Copy)]
struct Held<T> {
    value: T,
    stored: T,
}

/// A lane mask that an op made, with the masks that it equals in the lanes that were active then.
struct Flags<'a> {
    bits: Int<'a>,
    exec: Int<'a>,
    masks: Vec<Mask<'a>>,
}

/// What the ops so far have read and written of one wave.
#[derive(Default)]
pub(super) struct Registers<'a> {
    /// Dwords of the wave, by their offset.
    fields: BTreeMap<usize, Held<Int<'a>>>,
    rows: BTreeMap<(RowId, usize), Held<Lanes<'a>>>,
    flags: Vec<Flags<'a>>,
    /// Addresses that move forward, such as that of a script's next cue, by their offset in the context.
    cursors: BTreeMap<usize, Held<Int<'a>>>,
}

/// What is being compiled.
pub(super) enum Course<'a> {
    Run(Run<'a>),
    Workgroup(Unrolling<'a>),
}

/// A write of some of sixteen lanes to the host's memory.
#[derive(Clone, Copy)]
pub(crate) struct Store<'a> {
    pub address: Int<'a>,
    pub offset: i32,
    pub shape: Shape,
    pub value: Lanes<'a>,
    pub mask: Mask<'a>,
}

impl Store<'_> {
    pub(super) fn emit(self, builder: &Builder) {
        builder.store(self.address, self.offset, self.shape, self.value, self.mask);
    }
}

/// A row of addresses that has been compared with one of the script's.
pub(crate) struct Compared<'a> {
    pub lanes: Vec<Lanes<'a>>,
    pub exec: Int<'a>,
    /// Which of the script's it was.
    pub row: Int<'a>,
}

pub(crate) struct Segment<'a> {
    pub builder: &'a Builder,
    /// The chunks of a row that the wave has.
    pub chunks: usize,
    pub compared: Vec<Compared<'a>>,
    /// Values that are known to have no NaN in any lane.
    pub numbers: Vec<Lanes<'a>>,
    pub(super) kernel: &'a Kernel,
    pub(super) registers: Registers<'a>,
    pub(super) course: Course<'a>,
    guarded: Vec<Int<'a>>,
}

impl<'a> Segment<'a> {
    pub(super) fn new(builder: &'a Builder, kernel: &'a Kernel, course: Course<'a>) -> Self {
        let chunks = kernel.wave_size.lanes() as usize / 16;
        Self {
            builder,
            chunks,
            compared: Vec::new(),
            numbers: Vec::new(),
            kernel,
            registers: Registers::default(),
            course,
            guarded: Vec::new(),
        }
    }

    /// Takes in one op, if it has a rule and that works.
    pub(super) fn take_in(&mut self, op: &Op) -> Option<()> {
        let rule = Profile::of(op).rule.as_ref()?;
        if Profile::of(op).shows_all_lanes() {
            self.assume_all_lanes();
        }
        rule(self, op)
    }

    pub(super) fn function(&self, exit: Exit) -> Option<Function> {
        self.builder.finish(exit, FRAME, super::vectors(self.kernel.level)?)
    }

    /// There if a whole workgroup is being compiled.
    pub fn workgroup(&mut self) -> Option<&mut Unrolling<'a>> {
        if let Course::Workgroup(unrolling) = &mut self.course { Some(unrolling) } else { None }
    }

    /// The address that the context has at this offset, which then moves on by `bytes`.
    pub fn advance(&mut self, cursor: usize, bytes: usize) -> Int<'a> {
        let stored = self.context(cursor);
        let held = self.registers.cursors.entry(cursor).or_insert(Held { value: stored, stored });
        let address = held.value;
        held.value = address + bytes as u64;
        address
    }

    /// The dword at this offset in the wave.
    pub fn field(&mut self, offset: usize) -> Int<'a> {
        self.held_field(offset).value
    }

    pub fn set_field(&mut self, offset: usize, value: Int<'a>) {
        self.held_field(offset).value = value.low();
    }

    fn held_field(&mut self, offset: usize) -> &mut Held<Int<'a>> {
        let stored = self.builder.get_word(in_wave(offset));
        self.registers.fields.entry(offset).or_insert(Held { value: stored, stored })
    }

    /// 64 bits of the context that no compiled op changes.
    pub fn context(&self, offset: usize) -> Int<'a> {
        self.builder.get_wide(in_context(offset))
    }

    pub fn word(&mut self, source: Scalar) -> Int<'a> {
        match source.slot {
            slot::ZERO => self.builder.word(source.constant),
            slot if slot == slot::ZERO + 1 || slot == slot::SCC + 1 => self.builder.word(0),
            slot => self.field(offset_of_slot(slot)),
        }
    }

    pub fn pair(&mut self, source: Scalar) -> Int<'a> {
        let offset = offset_of_slot(source.slot);
        let is_untouched =
            !self.registers.fields.contains_key(&offset) && !self.registers.fields.contains_key(&(offset + 4));
        if is_untouched && !matches!(source.slot, slot::ZERO | slot::SCC) {
            let whole = self.builder.get_wide(in_wave(offset));
            for (offset, stored) in [(offset, whole.low()), (offset + 4, whole.high())] {
                self.registers.fields.insert(offset, Held { value: stored, stored });
            }
        }
        self.split_pair(source)
    }

    /// A pair that was probably written a half at a time, where one wide load would stall.
    pub fn split_pair(&mut self, source: Scalar) -> Int<'a> {
        match source.slot {
            slot::ZERO => self.word(source).sign_extended(),
            slot => self.word(source).joined(self.word(Scalar::register(slot + 1))),
        }
    }

    /// A bit for each of the wave's lanes.
    pub fn mask(&mut self, source: Scalar) -> Int<'a> {
        if self.chunks == CHUNKS { self.pair(source) } else { self.word(source) }
    }

    pub fn exec(&mut self) -> Int<'a> {
        self.mask(Scalar::register(slot::EXEC))
    }

    /// Writes one or two scalars, as wide as the value is.
    pub fn set(&mut self, slot: Slot, value: Int<'a>) {
        if !(slot::SINK..slot::FIRST_TEMPORARY).contains(&slot) {
            self.set_field(offset_of_slot(slot), value);
            if value.bits() == 64 {
                self.set_field(offset_of_slot(slot) + 4, value.high());
            }
        }
    }

    /// Writes a lane mask, with the inactive lanes clear.
    pub fn set_flags(&mut self, slot: Slot, masks: Vec<Mask<'a>>) {
        let exec = self.exec();
        let bits = Mask::bits(&masks) & exec;
        self.registers.flags.push(Flags { bits, exec, masks });
        self.set(slot, bits);
    }

    /// A mask that agrees with a chunk of `bits` in the active lanes.
    pub fn flags(&self, bits: Int<'a>, exec: Int<'a>, chunk: usize) -> Mask<'a> {
        let made = self.registers.flags.iter().rfind(|flags| flags.bits == bits && flags.exec == exec);
        made.map_or_else(|| bits.mask(chunk), |flags| flags.masks[chunk])
    }

    /// A value that agrees with a chunk of a row in the active lanes.
    pub fn lanes(&self, id: RowId, exec: Int<'a>, chunk: usize) -> Lanes<'a> {
        self.all_lanes(id, chunk).within(exec.mask(chunk))
    }

    /// A chunk of a row, inactive lanes included.
    pub fn all_lanes(&self, id: RowId, chunk: usize) -> Lanes<'a> {
        self.held_lanes(id, chunk).value
    }

    /// Writes some lanes of a chunk, whatever EXEC is.
    pub fn set_chunk(&mut self, id: RowId, chunk: usize, mask: Mask<'a>, value: Lanes<'a>) {
        let old = self.held_lanes(id, chunk);
        self.registers.rows.insert((id, chunk), Held { value: mask.choose(value, old.value), ..old });
    }

    /// Writes constants to every lane of a row.
    pub fn set_row(&mut self, id: RowId, values: &Row) {
        let all = self.builder.word(u32::MAX).mask(0);
        for chunk in 0..self.chunks {
            self.set_chunk(id, chunk, all, self.builder.table(|lane| values.chunk(chunk)[lane as usize]));
        }
    }

    fn held_lanes(&self, id: RowId, chunk: usize) -> Held<Lanes<'a>> {
        self.registers.rows.get(&(id, chunk)).copied().unwrap_or_else(|| {
            // A whole workgroup's registers start with nothing in them.
            let is_zero = id == row::ZERO || matches!(self.course, Course::Workgroup(_));
            let stored = if is_zero { self.builder.word(0).splat() } else { self.builder.get_lanes(in_row(id, chunk)) };
            Held { value: stored, stored }
        })
    }

    /// Writes the active lanes of a row, given the value of each chunk.
    pub fn set_lanes(&mut self, id: RowId, value: impl Fn(usize) -> Lanes<'a>) {
        let exec = self.exec();
        self.builder.in_groups(self.chunks, |chunk| self.set_chunk(id, chunk, exec.mask(chunk), value(chunk)));
    }

    /// Leaves the work to the interpreter unless `holds` is other than zero.
    pub fn guard(&mut self, holds: Int<'a>) {
        if self.guarded.contains(&holds) {
            return;
        }
        self.guarded.push(holds);
        let otherwise = match &mut self.course {
            Course::Run(run) => run.retreat(),
            Course::Workgroup(unrolling) => unrolling.failure,
        };
        self.builder.guard(holds, otherwise);
    }

    /// Guards conditions on what earlier ops have computed. Those get a block of their own, or else all of their values
    /// would have to wait for the guards.
    pub fn guard_results(&mut self, conditions: &[Int<'a>]) {
        if let Course::Run(run) = &mut self.course
            && conditions.iter().any(|holds| !self.guarded.contains(holds))
            && run.ends_block_here()
        {
            self.write_back();
            self.builder.end_block();
        }
        conditions.iter().for_each(|&holds| self.guard(holds));
    }

    /// Comes before an op's guards and accesses.
    pub fn will_access(&mut self, space: Space, stores: bool) {
        if let Course::Run(run) = &mut self.course
            && run.ends_block_before(space, stores)
        {
            self.write_back();
            self.builder.end_block();
        }
    }

    /// Says which `size` bytes of the host's memory a global access stays within.
    pub fn will_touch(&mut self, start: Int<'a>, size: Int<'a>, stores: bool) {
        let conditions = self.workgroup().map(|unrolling| unrolling.keep_apart(start, size, stores));
        conditions.into_iter().flatten().for_each(|holds| self.guard(holds));
    }

    pub fn load_word(&mut self, address: Int<'a>, offset: i32) -> Int<'a> {
        let builder = self.builder;
        match self.workgroup() {
            Some(unrolling) => unrolling.load_word(builder, address, offset),
            None => builder.load_word(address, offset),
        }
    }

    pub fn store(&mut self, store: Store<'a>) {
        let builder = self.builder;
        match self.workgroup() {
            Some(unrolling) => unrolling.stores.push(store),
            None => store.emit(builder),
        }
    }

    /// Jumps if `taken` is other than zero. `usually` says whether it was nearly always taken, or nearly never.
    pub fn branch(&mut self, taken: Int<'a>, usually: Option<bool>, link: &Link, cost: u32) -> Option<()> {
        let known = taken.constant().map(|value| value != 0);
        if known == Some(false) {
            return Some(());
        }
        let target = link.follow(self.kernel);
        match &mut self.course {
            Course::Run(run) => {
                if let Some(exit) = run.branch(target, cost, known.is_some()) {
                    self.write_back();
                    self.builder.leave_if(taken, exit);
                }
            }
            Course::Workgroup(unrolling) => {
                let is_taken = known.or(usually)?;
                if is_taken {
                    unrolling.jump(target, cost);
                }
                self.guard(if is_taken { taken } else { taken.is_zero() });
            }
        }
        Some(())
    }

    /// Does what [`Context::stop`] would.
    pub fn stop(&mut self, reason: Stop, cost: u32) -> Option<()> {
        if reason == Stop::Ended {
            self.registers.fields.clear();
            self.registers.rows.clear();
        }
        match &mut self.course {
            Course::Run(run) => run.stop(self.builder, reason, cost),
            Course::Workgroup(unrolling) => unrolling.stop(reason, cost),
        }
        Some(())
    }

    fn assume_all_lanes(&mut self) {
        let exec = self.exec();
        if exec.constant().is_none() {
            self.guard(exec.is(Condition::Equal, exec.like(u64::MAX)));
            for half in 0..self.chunks / 2 {
                let ones = self.builder.word(u32::MAX);
                let held = self.held_field(offset_of_slot(slot::EXEC) + 4 * half);
                *held = Held { value: ones, stored: if held.stored == held.value { ones } else { held.stored } };
            }
        }
    }

    pub(super) fn forget_temporaries(&mut self) {
        let slots = offset_of_slot(slot::FIRST_TEMPORARY)..=offset_of_slot(Slot::MAX);
        self.registers.fields.range_mut(slots).for_each(|(_, held)| held.value = held.stored);
        self.registers.rows.range_mut(..(row::V0, 0)).for_each(|(_, held)| held.value = held.stored);
    }

    pub(super) fn write_back(&mut self) {
        let builder = self.builder;
        let changed =
            self.registers.fields.iter().filter(|(_, held)| held.value != held.stored).map(|(&offset, _)| offset);
        let mut done = 0;
        for offset in changed.collect::<Vec<_>>() {
            // Handlers read pairs, and a wave32's EXEC too, with one load, which is quick only after one store.
            let first = offset / 8 * 8;
            let half = |offset| match self.registers.fields.get(&offset) {
                _ if offset == offset_of_slot(slot::EXEC + 1) && self.chunks < CHUNKS => Some(builder.word(0)),
                held => held.map(|held| held.value),
            };
            match half(first).zip(half(first + 4)).and_then(|(low, high)| low.rejoined(high)) {
                Some(_) if offset < done => {}
                Some(whole) => builder.put(in_wave(first), whole),
                None => builder.put(in_wave(offset), self.registers.fields[&offset].value),
            }
            done = first + 8;
        }
        self.registers.fields.values_mut().for_each(|held| held.stored = held.value);
        for (&cursor, held) in self.registers.cursors.iter_mut().filter(|(_, held)| held.value != held.stored) {
            builder.put(in_context(cursor), held.value);
            held.stored = held.value;
        }
        builder.in_groups(self.chunks, |chunk| {
            for (&(id, _), held) in self
                .registers
                .rows
                .iter_mut()
                .filter(|((_, own_chunk), held)| *own_chunk == chunk && held.value != held.stored)
            {
                builder.put_lanes(in_row(id, chunk), held.value);
                held.stored = held.value;
            }
        });
    }
}
