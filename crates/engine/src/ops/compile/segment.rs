//! The state of a wave, as values, while a run of ops is turned into dataflow. It is written back when a block ends.
//!
//! Compiled code is fast because it assumes things: that EXEC is full, that addresses follow the sampled pattern, that
//! they lie in the allocation used last. A *guard* tests one such assumption. The invariant is that within a block all
//! guards run before anything is written, so when one fails the wave is exactly as it was at the block's first op, and
//! the interpreter can start there. That is also why compiled code never faults: what would fault fails a guard first.
//!
//! A guard can depend on a load, so loads must not follow a store to the same space within a block. `will_access` ends
//! the block there, and a conditional branch ends one too. Guards know nothing of other threads: a launch that races
//! may see other values than the interpreter would, as it may from one run to the next.

use std::{collections::BTreeMap, mem::offset_of, sync::atomic::Ordering::Relaxed};

use wavetank_jit::{Base, Builder, Condition, Exit, Frame, Function, Int, Lanes, Mask, Place};

use super::{Profile, Retreat};
use crate::{
    observer::Space,
    ops::{Context, Kernel, Link, Op, OpPtr, Stop},
    wave::{CHUNKS, Row, RowId, Scalar, Slot, Wave, row, slot},
};

const MOST_STORES: usize = 4;

const FRAME: Frame = Frame {
    rows: in_wave(offset_of!(Wave, middle_row)),
    spills: in_context(offset_of!(Context, spills)),
    budget: in_context(offset_of!(Context, budget)),
    floor: in_context(offset_of!(Context, floor)),
};

const fn in_wave(offset: usize) -> Place {
    Place { base: Base::Wave, offset: offset as i32 }
}

const fn in_context(offset: usize) -> Place {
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

pub(crate) struct Segment<'a> {
    pub builder: &'a Builder,
    /// The chunks of a row that the wave has.
    pub chunks: usize,
    kernel: &'a Kernel,
    /// From the segment's first op to the end of the trace.
    ops: &'a [OpPtr],
    /// The op in hand, and the first of its block.
    index: usize,
    block_start: usize,
    /// Dwords of the wave, by their offset.
    fields: BTreeMap<usize, Held<Int<'a>>>,
    rows: BTreeMap<(RowId, usize), Held<Lanes<'a>>>,
    flags: Vec<Flags<'a>>,
    guarded: Vec<Int<'a>>,
    /// The spaces that the block stores to.
    stored_to: Vec<Space>,
    retreats: Vec<Box<[Op]>>,
    /// The start of the block that the last of those is for.
    last_guarded_block: Option<usize>,
    exit: Option<Exit>,
}

impl<'a> Segment<'a> {
    pub(super) fn new(builder: &'a Builder, kernel: &'a Kernel, ops: &'a [OpPtr]) -> Self {
        Self {
            builder,
            chunks: kernel.wave_size.lanes() as usize / 16,
            kernel,
            ops,
            index: 0,
            block_start: 0,
            fields: BTreeMap::new(),
            rows: BTreeMap::new(),
            flags: Vec::new(),
            guarded: Vec::new(),
            stored_to: Vec::new(),
            retreats: Vec::new(),
            last_guarded_block: None,
            exit: None,
        }
    }

    /// Takes in up to `most` ops, and says how many it could.
    pub(super) fn translate(&mut self, most: usize) -> usize {
        while self.index < most && self.exit.is_none() {
            let op = self.ops[self.index].get();
            let Some(rule) = &Profile::of(op).rule else { break };
            if Profile::of(op).shows_all_lanes() {
                self.assume_all_lanes();
            }
            if rule(self, op).is_none() {
                break;
            }
            self.index += 1;
            if self.ops.get(self.index).is_some_and(|next| next.get().address != op.address) {
                self.forget_temporaries();
            }
        }
        self.index
    }

    pub(super) fn finish(mut self) -> Option<(Function, impl Iterator<Item = Box<[Op]>> + use<>)> {
        let exit = self.exit.unwrap_or_else(|| Exit::Continue(self.ops[self.index].location()));
        self.write_back();
        for trace in &self.retreats {
            trace[0].detail::<Retreat>().len.store(self.index, Relaxed);
        }
        Some((self.builder.finish(exit, FRAME, super::vectors(self.kernel.level)?)?, self.retreats.into_iter()))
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
        self.fields.entry(offset).or_insert(Held { value: stored, stored })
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
        let is_untouched = !self.fields.contains_key(&offset) && !self.fields.contains_key(&(offset + 4));
        if is_untouched && !matches!(source.slot, slot::ZERO | slot::SCC) {
            let whole = self.builder.get_wide(in_wave(offset));
            for (offset, stored) in [(offset, whole.low()), (offset + 4, whole.high())] {
                self.fields.insert(offset, Held { value: stored, stored });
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
        self.flags.push(Flags { bits, exec, masks });
        self.set(slot, bits);
    }

    /// A mask that agrees with a chunk of `bits` in the active lanes.
    pub fn flags(&self, bits: Int<'a>, exec: Int<'a>, chunk: usize) -> Mask<'a> {
        let made = self.flags.iter().rfind(|flags| flags.bits == bits && flags.exec == exec);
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
        self.rows.insert((id, chunk), Held { value: mask.choose(value, old.value), ..old });
    }

    fn held_lanes(&self, id: RowId, chunk: usize) -> Held<Lanes<'a>> {
        self.rows.get(&(id, chunk)).copied().unwrap_or_else(|| {
            let stored =
                if id == row::ZERO { self.builder.word(0).splat() } else { self.builder.get_lanes(in_row(id, chunk)) };
            Held { value: stored, stored }
        })
    }

    /// Writes the active lanes of a row, given the value of each chunk.
    pub fn set_lanes(&mut self, id: RowId, value: impl Fn(usize) -> Lanes<'a>) {
        let exec = self.exec();
        self.builder.in_groups(self.chunks, |chunk| self.set_chunk(id, chunk, exec.mask(chunk), value(chunk)));
    }

    /// Leaves the block to the interpreter unless `holds` is other than zero.
    pub fn guard(&mut self, holds: Int<'a>) {
        if self.guarded.contains(&holds) {
            return;
        }
        self.guarded.push(holds);
        if self.last_guarded_block != Some(self.block_start) {
            self.last_guarded_block = Some(self.block_start);
            self.retreats.push(Retreat::trace(self.ops[0], self.ops[self.block_start]));
        }
        let retreat = self.retreats[self.retreats.len() - 1].as_ptr().expose_provenance();
        self.builder.guard(holds, Exit::Continue(retreat));
    }

    /// Comes before an op's guards and accesses, since a block does its loads before its stores. It also ends a block
    /// whose stores would otherwise keep too many values waiting.
    pub fn will_access(&mut self, space: Space, stores: bool) {
        let must_wait = if stores { self.stored_to.len() >= MOST_STORES } else { self.stored_to.contains(&space) };
        if must_wait {
            self.write_back();
            self.builder.end_block();
            self.block_start = self.index;
            self.stored_to = Vec::new();
        }
        self.stored_to.extend(stores.then_some(space));
    }

    /// Jumps if `taken` is other than zero.
    pub fn branch(&mut self, taken: Int<'a>, link: &Link, cost: u32) {
        if taken.constant() == Some(0) {
            return;
        }
        let target = link.follow(self.kernel);
        // Elsewhere, handlers that were not tail calls may have frames on the stack, which must not pile up.
        let exit = match target == self.ops[0] {
            true => Exit::Repeat(target.location(), cost),
            false if Profile::of(self.ops[0].get()).is_entry => Exit::Chain(target.location(), cost),
            false => Exit::Return(target.location(), cost),
        };
        if taken.constant().is_some() {
            self.exit = Some(exit);
            return;
        }
        self.write_back();
        self.builder.leave_if(taken, exit);
        self.block_start = self.index + 1;
        self.stored_to = Vec::new();
    }

    /// Ends the segment as [`Context::stop`] would.
    pub fn stop(&mut self, reason: Stop, cost: u32) -> Option<()> {
        let builder = self.builder;
        if reason == Stop::Ended {
            self.fields.clear();
            self.rows.clear();
        } else {
            builder.put(in_wave(offset_of!(Wave, position.address)), builder.wide(self.ops[self.index].get().address));
            builder
                .put(in_context(offset_of!(Context, resume)), builder.wide(self.ops[self.index + 1].location() as u64));
        }
        builder.put(in_context(offset_of!(Context, stopped)), builder.word(reason as u32));
        self.exit = Some(Exit::Return(0, cost));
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

    fn forget_temporaries(&mut self) {
        let slots = offset_of_slot(slot::FIRST_TEMPORARY)..=offset_of_slot(Slot::MAX);
        self.fields.range_mut(slots).for_each(|(_, held)| held.value = held.stored);
        self.rows.range_mut(..(row::V0, 0)).for_each(|(_, held)| held.value = held.stored);
    }

    fn write_back(&mut self) {
        let builder = self.builder;
        let changed = self.fields.iter().filter(|(_, held)| held.value != held.stored).map(|(&offset, _)| offset);
        let mut done = 0;
        for offset in changed.collect::<Vec<_>>() {
            // Handlers read pairs, and a wave32's EXEC too, with one load, which is quick only after one store.
            let first = offset / 8 * 8;
            let half = |offset| match self.fields.get(&offset) {
                _ if offset == offset_of_slot(slot::EXEC + 1) && self.chunks < CHUNKS => Some(builder.word(0)),
                held => held.map(|held| held.value),
            };
            match half(first).zip(half(first + 4)).and_then(|(low, high)| low.rejoined(high)) {
                Some(_) if offset < done => {}
                Some(whole) => builder.put(in_wave(first), whole),
                None => builder.put(in_wave(offset), self.fields[&offset].value),
            }
            done = first + 8;
        }
        self.fields.values_mut().for_each(|held| held.stored = held.value);
        builder.in_groups(self.chunks, |chunk| {
            for (&(id, _), held) in
                self.rows.iter_mut().filter(|((_, own_chunk), held)| *own_chunk == chunk && held.value != held.stored)
            {
                builder.put_lanes(in_row(id, chunk), held.value);
                held.stored = held.value;
            }
        });
    }
}
