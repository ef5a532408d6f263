//! Atomics through a [`Window`]. `atomic` defines them.
//!
//! A locked instruction costs the host more than all the rest, so each is made to serve as many lanes as it can. Lanes
//! that lie side by side fill a *cell* of 16 bytes, which one compare-and-swap replaces. Lanes that follow each other to
//! one address take their turns on a copy, and only the last value is swapped in. Either is what would happen if nothing
//! came between those lanes, so it stays atomic against other threads and the host. Memory that no other thread uses,
//! such as LDS, is simply read and written.

use std::{
    marker::PhantomData,
    sync::{
        LazyLock,
        atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
    },
};

use portable_atomic::AtomicU128;
use wavetank_isa::Atomic;
use wavetank_num::{Format, bf16_from_f32, f16_from_f32, f16_to_f32};

use super::{
    atomic::{Number, Update, VectorAtomic},
    window::{FromBase, InLds, Locate, Locator, RawBuffer, Wide, Window},
};
use crate::{
    fault::AccessKind,
    ops::{Body, Context, Emitter, Flow, Op, hot_handler},
    simd::{Simd, has_nan, store_row},
    wave::{LANES, Row, RowId, Wave, lanes_of},
};

type Cell = [u32; 4];
const CELL_BYTES: usize = size_of::<Cell>();

/// Without this, a cell would be swapped under a lock that the host does not take.
static SWAPS_CELLS: LazyLock<bool> = LazyLock::new(AtomicU128::is_lock_free);

/// What an update makes of one value: the new one, and whether that is right. If not, [`Update::apply`] is asked.
trait Change: Fn(u64, u64, u64) -> (u64, bool) + Copy {}

impl<F: Fn(u64, u64, u64) -> (u64, bool) + Copy> Change for F {}

#[inline(always)]
fn float_sum(old: u64, data: u64) -> f32 {
    f32::from_bits(old as u32) + f32::from_bits(data as u32)
}

#[inline(always)]
fn add_floats(old: u64, data: u64, _: u64) -> (u64, bool) {
    let sum = float_sum(old, data);
    (sum.to_bits().into(), !sum.is_nan())
}

/// The same where denormals are flushed.
#[inline(always)]
fn add_normal_floats(old: u64, data: u64, _: u64) -> (u64, bool) {
    let sum = float_sum(old, data);
    let is_denormal = |bits: u32| (bits << 1).wrapping_sub(1) < (1 << 24) - 1;
    let is_flushed = is_denormal(old as u32) | is_denormal(data as u32) | is_denormal(sum.to_bits());
    (sum.to_bits().into(), !sum.is_nan() & !is_flushed)
}

#[inline(always)]
fn add_doubles(old: u64, data: u64, _: u64) -> (u64, bool) {
    let sum = f64::from_bits(old) + f64::from_bits(data);
    (sum.to_bits(), !sum.is_nan())
}

#[inline(always)]
fn add_halves(old: u64, data: u64, _: u64) -> (u64, bool) {
    let low = f16_to_f32(old as u32) + f16_to_f32(data as u32);
    let high = f16_to_f32(old as u32 >> 16) + f16_to_f32(data as u32 >> 16);
    ((f16_from_f32(low) | f16_from_f32(high) << 16).into(), !low.is_nan() & !high.is_nan())
}

#[inline(always)]
fn add_brain_halves(old: u64, data: u64, _: u64) -> (u64, bool) {
    let low = float_sum(old << 16, data << 16);
    let high = float_sum(old & 0xffff_0000, data & 0xffff_0000);
    ((bf16_from_f32(low) | bf16_from_f32(high) << 16).into(), !low.is_nan() & !high.is_nan())
}

/// A minimum, a maximum or a compare-and-swap of two floats. That is simple if they are numbers, and neither is a denormal or -0.
#[inline(always)]
fn choose_float<const DWORDS: usize>(verb: Atomic, old: u64, data: u64, second: u64) -> (u64, bool) {
    let value = |bits: u64| if DWORDS == 1 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
    let smallest = if DWORDS == 1 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    let is_plain = |bits: u64| (value(bits).abs() >= smallest) | (bits == 0);
    let takes_data = match verb {
        Atomic::Min => value(data) < value(old),
        Atomic::Max => value(data) > value(old),
        _ => old == second,
    };
    (if takes_data { data } else { old }, is_plain(old) & is_plain(data) & is_plain(second))
}

/// One run of an instruction.
struct Updates<'a> {
    update: Update,
    window: Window,
    offsets: &'a Row,
    /// The first and last dwords of the first datum, and then of the second.
    data: [[&'a Row; 2]; 2],
    olds: &'a mut [Row; 2],
}

impl Updates<'_> {
    #[inline(always)]
    fn datum<const DWORDS: usize>(&self, which: usize, lane: usize) -> u64 {
        let [low, high] = self.data[which];
        u64::from(low[lane]) | if DWORDS == 2 { u64::from(high[lane]) << 32 } else { 0 }
    }

    #[inline(always)]
    fn keep<const DWORDS: usize>(&mut self, lane: usize, old: u64) {
        self.olds[0][lane] = old as u32;
        if DWORDS == 2 {
            self.olds[1][lane] = (old >> 32) as u32;
        }
    }

    #[inline(always)]
    fn place(&self, lane: usize) -> *mut u8 {
        self.window.base.wrapping_add(self.offsets[lane] as usize)
    }

    /// Whether the lanes from `first` on fill a cell.
    #[inline(always)]
    fn fill_cell<const DWORDS: usize>(&self, first: usize) -> bool {
        let mut strays = !(self.window.lanes >> first) as u32 & ((1 << (4 / DWORDS)) - 1);
        for index in 0..4 / DWORDS {
            strays |= self.offsets[first + index] ^ self.offsets[first].wrapping_add((4 * DWORDS * index) as u32);
        }
        strays == 0 && (!self.window.is_shared || self.place(first).addr().is_multiple_of(CELL_BYTES) && *SWAPS_CELLS)
    }

    /// Updates the cell that the lanes from `first` on fill. It gives up at an unusual value or a lost race.
    #[inline(always)]
    fn update_cell<const DWORDS: usize>(&mut self, change: impl Change, first: usize) -> bool {
        let place = self.place(first).cast::<Cell>();
        // SAFETY: the window covers each lane of the cell. If this tears, the swap fails.
        let old = unsafe { place.read_unaligned() };
        let mut new = old;
        let mut is_right = true;
        for index in 0..4 / DWORDS {
            let dword = index * DWORDS;
            let value = u64::from(old[dword]) | if DWORDS == 2 { u64::from(old[dword + 1]) << 32 } else { 0 };
            let lane = first + index;
            let (changed, is_sure) = change(value, self.datum::<DWORDS>(0, lane), self.datum::<DWORDS>(1, lane));
            new[dword + DWORDS - 1] = (changed >> 32) as u32;
            new[dword] = changed as u32;
            is_right &= is_sure;
        }
        for (index, dword) in old.into_iter().enumerate() {
            self.olds[index % DWORDS][first + index / DWORDS] = dword;
        }
        if is_right && self.window.is_shared {
            // SAFETY: as above, and `fill_cell` found it aligned.
            let cell = unsafe { AtomicU128::from_ptr(place.cast()) };
            return cell.compare_exchange(bytemuck::cast(old), bytemuck::cast(new), SeqCst, SeqCst).is_ok();
        }
        if is_right {
            // SAFETY: as above.
            unsafe { place.write_unaligned(new) };
        }
        is_right
    }

    /// Updates the one place that all of `lanes` name.
    #[inline(always)]
    fn update_place<const DWORDS: usize>(&mut self, change: impl Change, lanes: u64) {
        let place = self.place(lanes.trailing_zeros() as usize % LANES);
        let is_shared = self.window.is_shared;
        let mut in_turn = |mut value: u64| {
            for lane in lanes_of(lanes) {
                self.keep::<DWORDS>(lane, value);
                let [data, second] = [self.datum::<DWORDS>(0, lane), self.datum::<DWORDS>(1, lane)];
                let (changed, is_sure) = change(value, data, second);
                let changed = if is_sure { changed } else { as_defined(self.update, value, data, second) };
                value = changed & u64::MAX >> (64 - 32 * DWORDS);
            }
            value
        };
        // SAFETY: the window covers the lanes, which have been found aligned.
        unsafe {
            match (DWORDS, is_shared) {
                (1, true) => {
                    _ = AtomicU32::from_ptr(place.cast()).update(SeqCst, SeqCst, |old| in_turn(old.into()) as u32)
                }
                (_, true) => _ = AtomicU64::from_ptr(place.cast()).update(SeqCst, SeqCst, in_turn),
                (1, false) => *place.cast::<u32>() = in_turn(place.cast::<u32>().read().into()) as u32,
                (_, false) => *place.cast::<u64>() = in_turn(place.cast::<u64>().read()),
            }
        }
    }

    #[inline(never)]
    fn run<const DWORDS: usize>(&mut self, change: impl Change) {
        let per_cell = 4 / DWORDS;
        let mut left = self.window.lanes;
        while let Some(first) = lanes_of(left).next() {
            if first + per_cell <= LANES && self.fill_cell::<DWORDS>(first) && self.update_cell::<DWORDS>(change, first)
            {
                left &= !(((1 << per_cell) - 1) << first);
                continue;
            }
            let alike = lanes_of(left).take_while(|&lane| self.offsets[lane] == self.offsets[first]);
            let lanes = alike.fold(0, |lanes, lane| lanes | 1 << lane);
            self.update_place::<DWORDS>(change, lanes);
            left &= !lanes;
        }
    }

    /// Gives each frequent verb a loop of its own, in which [`Update::apply`] has no choice left to make.
    fn run_integers<const DWORDS: usize>(&mut self) {
        let update = Update { dwords: DWORDS as u8, ..self.update };
        macro_rules! loops {
            ($($verb:ident $number:ident),*) => {
                match (update.verb, update.number) {
                    $((Atomic::$verb, Number::$number) => self.run::<DWORDS>(move |old, data, second| {
                        let known = Update { verb: Atomic::$verb, number: Number::$number, dwords: DWORDS as u8, ..update };
                        (known.apply(old, data, second), true)
                    }),)*
                    _ => self.run::<DWORDS>(|_, _, _| (0, false)),
                }
            };
        }
        loops!(
            Add Unsigned, Sub Unsigned, And Unsigned, Or Unsigned, Xor Unsigned, Swap Unsigned, CompareSwap Unsigned,
            Inc Unsigned, Dec Unsigned, Min Unsigned, Max Unsigned, Min Signed, Max Signed
        );
    }

    fn run_as_suits(&mut self) {
        let Update { verb, number, dwords, flushes, .. } = self.update;
        match (verb, number, flushes) {
            (_, Number::Unsigned | Number::Signed, _) if dwords == 1 => self.run_integers::<1>(),
            (_, Number::Unsigned | Number::Signed, _) => self.run_integers::<2>(),
            (Atomic::Add, Number::Float(Format::F32), false) => self.run::<1>(add_floats),
            (Atomic::Add, Number::Float(Format::F32), true) => self.run::<1>(add_normal_floats),
            (Atomic::Add, Number::Float(Format::F64), false) => self.run::<2>(add_doubles),
            (Atomic::Add, Number::TwoFloats(Format::F16), false) => self.run::<1>(add_halves),
            (Atomic::Add, Number::TwoFloats(Format::BF16), false) => self.run::<1>(add_brain_halves),
            (Atomic::Add, ..) if dwords == 1 => self.run::<1>(|_, _, _| (0, false)),
            (Atomic::Add, ..) => self.run::<2>(|_, _, _| (0, false)),
            _ if dwords == 1 => self.run::<1>(move |old, data, second| choose_float::<1>(verb, old, data, second)),
            _ => self.run::<2>(move |old, data, second| choose_float::<2>(verb, old, data, second)),
        }
    }
}

#[inline(never)]
fn as_defined(update: Update, old: u64, data: u64, second: u64) -> u64 {
    update.apply(old, data, second)
}

#[cold]
#[inline(never)]
fn by_lane(wave: &mut Wave, op: &Op, cx: &mut Context) -> bool {
    wave.position.address = op.address;
    matches!(op.detail::<VectorAtomic>().run_by_lane(wave, cx, op.aux), Flow::Next)
}

/// The commonest update at full width: a sum of dwords that lie side by side, where no other thread is. Says whether
/// it was that.
#[inline(always)]
fn add_whole_row<V: Simd>(update: Update, window: Window, offsets: &Row, data: &Row, olds: &mut Row) -> bool {
    let is_float = update.number == Number::Float(Format::F32) && !update.flushes;
    let is_sum = update.verb == Atomic::Add && update.dwords == 1 && (is_float || update.number == Number::Unsigned);
    if !is_sum || window.is_shared || window.lanes != V::ALL_LANES {
        return false;
    }
    let place = window.base.wrapping_add(offsets[0] as usize);
    let mut strays = 0;
    for lane in 0..V::LANES {
        strays |= offsets[lane] ^ offsets[0].wrapping_add(4 * lane as u32);
    }
    if strays != 0 {
        return false;
    }
    let mut sums = Row::ZERO;
    for chunk in 0..V::CHUNKS {
        // SAFETY: these are the dwords at the window's offsets.
        let old = unsafe { V::read(place.add(64 * chunk)) };
        let addend = V::load(data.chunk(chunk));
        old.store(olds.chunk_mut(chunk));
        let sum = if is_float { old.fma(V::splat(1f32.to_bits()), addend) } else { old.add(addend) };
        sum.store(sums.chunk_mut(chunk));
    }
    if is_float && has_nan::<V>(&sums) {
        return false;
    }
    for chunk in 0..V::CHUNKS {
        // SAFETY: as above.
        unsafe { V::load(sums.chunk(chunk)).write(place.add(64 * chunk), u16::MAX) };
    }
    true
}

struct Windowed<L>(PhantomData<L>);

impl<L: Locate> Body for Windowed<L> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let exec = wave.exec();
        if exec == 0 {
            return Flow::Next;
        }
        let VectorAtomic { update, run, data, dst } = *op.detail();
        let window = L::locate::<V>(wave, op, cx, run.size, AccessKind::Atomic);
        let mut misalignment = window.map_or(1, |window| window.base.addr() as u32);
        for offset in &cx.offsets.0[..V::LANES] {
            misalignment |= offset;
        }
        let Some(window) = window.filter(|window| window.lanes == 0 || misalignment & (run.size - 1) == 0) else {
            return if by_lane(wave, op, cx) { Flow::Next } else { Flow::Stop };
        };
        let olds = cx.matrix.c.first_chunk_mut().expect("the workspace has more rows");
        if dst.is_some() && window.lanes != exec {
            // A lane that a buffer drops gets zero.
            *olds = [Row::ZERO; 2];
        }
        let last = RowId::from(update.dwords - 1);
        let data = [[wave.row(data[0]), wave.row(data[0] + last)], [wave.row(data[1]), wave.row(data[1] + last)]];
        if !add_whole_row::<V>(update, window, &cx.offsets, data[0][0], &mut olds[0]) {
            Updates { update, window, offsets: &cx.offsets, data, olds }.run_as_suits();
        }
        if let Some(dst) = dst {
            for dword in 0..=last {
                store_row::<V>(wave.row_mut(dst + dword), &olds[usize::from(dword)], exec);
            }
        }
        Flow::Next
    }
}

pub(super) fn emit(e: &mut Emitter, atomic: VectorAtomic) {
    let hint = e.new_hint();
    let mut op = Op { aux: hint, ..Op::new(hot_handler::<Windowed<InLds>>(e.level)) };
    e.charge(50);
    match Locator::prepare(&mut op, atomic.run.addressing, atomic.run.offset).filter(|_| e.has_fast_paths()) {
        None => return e.action(move |wave, cx| atomic.run_by_lane(wave, cx, hint)),
        Some(Locator::InLds) => {}
        Some(Locator::Wide) => op.run.set(hot_handler::<Windowed<Wide>>(e.level)),
        Some(Locator::FromBase) => op.run.set(hot_handler::<Windowed<FromBase>>(e.level)),
        Some(Locator::RawBuffer) => op.run.set(hot_handler::<Windowed<RawBuffer>>(e.level)),
    }
    e.push(op.with_detail(atomic));
}
