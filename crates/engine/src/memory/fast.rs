//! Loads and stores through a [`Window`]. The lanes are consecutive, uniform, or gathered.

use std::marker::PhantomData;

use super::{
    Addressing, Element, Route, Transfer,
    general::lds_destination,
    pattern, rules,
    scratch::ScratchOrGeneral,
    window::{FromBase, InLds, Locate, Locator, RawBuffer, Wide, Window},
};
use crate::{
    fault::AccessKind,
    ops::{Body, Context, Emitter, Flow, Handler, Op, handler, hot_handler, lane_handler, run_as},
    simd::{Level, Simd, chunk_mask, prefetch, store_chunk, store_row, table},
    wave::{LANES, Row, RowId, Wave, lanes_of},
};

/// Where a pair keeps the distance to its second half.
const GAP: usize = 1;

/// The byte offsets of 16 consecutive dwords.
const DWORD_STEPS: [u32; 16] = [0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60];

#[cold]
#[inline(never)]
fn general(wave: &mut Wave, op: &Op, cx: &mut Context) -> bool {
    run_as::<ScratchOrGeneral>(wave, op, cx)
}

#[inline(always)]
fn fall_back(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
    if general(wave, op, cx) { Flow::Next } else { Flow::Stop }
}

/// What is done with a window.
trait Move {
    const KIND: AccessKind = AccessKind::Load;
    /// It is what tiled loops read with.
    const READS_TILES: bool = false;

    /// The bytes that each lane needs.
    fn size(op: &Op) -> u32;

    /// Says whether it could do the work.
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context, window: Window) -> bool;
}

struct Windowed<L, M>(PhantomData<(L, M)>);

impl<L: Locate, M: Move> Body for Windowed<L, M> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        if wave.exec() == 0 {
            return Flow::Next;
        }
        let window = L::locate::<V>(wave, op, cx, M::size(op), M::KIND);
        if let Some(window) = window.filter(|window| M::READS_TILES && L::IS_GLOBAL && window.lanes == V::ALL_LANES) {
            prefetch_next_tile::<V>(wave, op, &cx.offsets, window);
        }
        match window {
            Some(window) if M::run::<V>(wave, op, cx, window) => Flow::Next,
            _ => fall_back(wave, op, cx),
        }
    }
}

/// A loop moves its tile by the same distance each time, which the CPU's own prefetcher does not follow.
#[inline(always)]
fn prefetch_next_tile<V: Simd>(wave: &mut Wave, op: &Op, offsets: &Row, window: Window) {
    const FARTHEST: usize = 16 << 20;
    let here = window.base.addr() + offsets[0] as usize;
    let tiles = &mut wave.last_tiles;
    let distance = here.wrapping_sub(std::mem::replace(&mut tiles[usize::from(op.aux) % tiles.len()], here));
    if distance < FARTHEST {
        for lane in (0..V::LANES).step_by(4) {
            prefetch(window.base.wrapping_add(offsets[lane] as usize + distance));
        }
    }
}

/// Whether each four lanes lie side by side, `size` bytes apart. Where picks are slow, it does not look.
#[inline(always)]
fn in_fours<V: Simd>(offsets: &Row, size: u32) -> bool {
    let mut strays = V::splat(0);
    for chunk in 0..V::CHUNKS {
        let lanes = V::load(offsets.chunk(chunk));
        let firsts = table::<V>(|lane| lane & !3).pick_from_pair(lanes, lanes);
        strays = strays.max(lanes.xor(firsts.add(table(|lane| lane % 4 * size))));
    }
    V::QUADS == 4 && strays.equal(V::splat(0)) == u16::MAX
}

/// What [`Simd::gather`] gives for two or four dwords, when the lanes are [in fours](in_fours).
///
/// # Safety
/// As for that.
#[inline(always)]
unsafe fn gather_fours<V: Simd, const N: usize>(base: *const u8, offsets: &[u32; 16]) -> [V; N] {
    let at = |four: usize| base.wrapping_add(offsets[4 * four] as usize);
    let parities = [table::<V>(|lane| 2 * lane), table(|lane| 2 * lane + 1)];
    let mut result = [V::splat(0); N];
    for (dword, vector) in result.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *vector = unsafe {
            if N == 2 {
                parities[dword % 2].pick_from_pair(V::read_two(at(0), at(1)), V::read_two(at(2), at(3)))
            } else {
                let low = parities[dword % 2].pick_from_pair(V::read(at(0)), V::read(at(1)));
                let high = parities[dword % 2].pick_from_pair(V::read(at(2)), V::read(at(3)));
                parities[dword / 2 % 2].pick_from_pair(low, high)
            }
        };
    }
    result
}

/// Whether the offsets of each 16 lanes are those of their first plus `steps`.
#[inline(always)]
fn follow<V: Simd>(offsets: &Row, steps: V) -> bool {
    let mut greatest = V::splat(0);
    for chunk in 0..V::CHUNKS {
        let lanes = offsets.chunk(chunk);
        greatest = greatest.max(V::load(lanes).xor(V::splat(lanes[0]).add(steps)));
    }
    greatest.equal(V::splat(0)) == u16::MAX
}

/// Loads `RUNS` runs of `N` dwords.
struct Load<const N: usize, const RUNS: usize>;

impl<const N: usize, const RUNS: usize> Load<N, RUNS> {
    #[inline(always)]
    fn put<V: Simd>(wave: &mut Wave, op: &Op, window: Window, exec: u64, (run, chunk): (usize, usize), data: [V; N]) {
        for (index, dword) in data.into_iter().enumerate() {
            let to = wave.row_mut(op.dst + (run * N + index) as RowId).chunk_mut(chunk);
            if window.lanes == V::ALL_LANES {
                dword.store(to);
            } else {
                store_chunk(to, dword.select(chunk_mask(window.lanes, chunk), V::splat(0)), chunk_mask(exec, chunk));
            }
        }
    }

    #[inline(always)]
    fn gather_whole<V: Simd>(wave: &mut Wave, op: &Op, offsets: &Row, window: Window) {
        let gap = op.imm[GAP] as usize;
        for (run, rows) in wave.rows_mut(op.dst, N * RUNS).as_chunks_mut::<N>().0.iter_mut().enumerate() {
            for chunk in 0..V::CHUNKS {
                // SAFETY: the window has lanes, so it covers every offset.
                let data = unsafe { V::gather::<N>(window.base.wrapping_add(run * gap), offsets.chunk(chunk)) };
                for (row, dword) in rows.iter_mut().zip(data) {
                    dword.store(row.chunk_mut(chunk));
                }
            }
        }
    }

    /// The whole wave, when each 16 lanes read consecutive dwords or all the same ones.
    #[inline(always)]
    fn regular<V: Simd, const CONSECUTIVE: bool>(wave: &mut Wave, op: &Op, offsets: &Row, window: Window) {
        let exec = wave.exec();
        let gap = op.imm[GAP] as usize;
        for run in 0..RUNS {
            let mut rows = [Row::ZERO; N];
            for chunk in 0..V::CHUNKS {
                let from = window.base.wrapping_add(offsets[16 * chunk] as usize + run * gap).cast::<u32>();
                for (index, row) in rows.iter_mut().enumerate() {
                    // SAFETY: these are the dwords at the window's offsets.
                    let data = unsafe {
                        if CONSECUTIVE { V::read(from.cast()) } else { V::splat(from.add(index).read_unaligned()) }
                    };
                    data.store(row.chunk_mut(chunk));
                }
            }
            for (index, row) in rows.iter().enumerate() {
                store_row::<V>(wave.row_mut(op.dst + (run * N + index) as RowId), row, exec);
            }
        }
    }
}

impl<const N: usize, const RUNS: usize> Move for Load<N, RUNS> {
    const READS_TILES: bool = N == 4;

    #[inline(always)]
    fn size(op: &Op) -> u32 {
        4 * N as u32 + if RUNS == 2 { op.imm[GAP] } else { 0 }
    }

    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context, window: Window) -> bool {
        let exec = wave.exec();
        if N == 1 && window.lanes == exec && follow(&cx.offsets, V::load(&DWORD_STEPS)) {
            Self::regular::<V, true>(wave, op, &cx.offsets, window);
        } else if N.is_multiple_of(2)
            && RUNS == 1
            && window.lanes == V::ALL_LANES
            && in_fours::<V>(&cx.offsets, 4 * N as u32)
        {
            for chunk in 0..V::CHUNKS {
                // SAFETY: the window has lanes, so it covers every offset.
                let data = unsafe { gather_fours::<V, N>(window.base, cx.offsets.chunk(chunk)) };
                Self::put(wave, op, window, exec, (0, chunk), data);
            }
        } else if window.lanes == exec && cx.offsets[0] == cx.offsets[15] && follow(&cx.offsets, V::splat(0)) {
            Self::regular::<V, false>(wave, op, &cx.offsets, window);
        } else if window.lanes == V::ALL_LANES {
            Self::gather_whole::<V>(wave, op, &cx.offsets, window);
        } else {
            for chunk in (0..V::CHUNKS).filter(|&chunk| chunk_mask(exec, chunk) != 0) {
                for run in 0..RUNS {
                    let base = window.base.wrapping_add(run * op.imm[GAP] as usize);
                    let data = match chunk_mask(window.lanes, chunk) {
                        0 => [V::splat(0); N],
                        // SAFETY: the window has lanes, so it covers every offset.
                        _ => unsafe { V::gather(base, cx.offsets.chunk(chunk)) },
                    };
                    Self::put(wave, op, window, exec, (run, chunk), data);
                }
            }
        }
        true
    }
}

struct Store<const N: usize>;

impl<const N: usize> Move for Store<N> {
    const KIND: AccessKind = AccessKind::Store;

    #[inline(always)]
    fn size(_: &Op) -> u32 {
        4 * N as u32
    }

    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context, window: Window) -> bool {
        if N == 1 && window.lanes != 0 && follow(&cx.offsets, V::load(&DWORD_STEPS)) {
            for chunk in 0..V::CHUNKS {
                let data = V::load(wave.row(op.dst).chunk(chunk));
                let to = cx.offsets[16 * chunk] as usize;
                // SAFETY: these are the window's lanes, at their own offsets.
                unsafe { data.write(window.base.add(to), chunk_mask(window.lanes, chunk)) };
            }
            return true;
        }
        for chunk in (0..V::CHUNKS).filter(|&chunk| chunk_mask(window.lanes, chunk) != 0) {
            let mut data = [V::splat(0); N];
            for (index, dword) in data.iter_mut().enumerate() {
                *dword = V::load(wave.row(op.dst + index as RowId).chunk(chunk));
            }
            // SAFETY: these are the window's lanes, at their own offsets.
            unsafe { V::scatter(data, window.base, cx.offsets.chunk(chunk), chunk_mask(window.lanes, chunk)) };
        }
        true
    }
}

struct LoadNarrow<T>(PhantomData<T>);

impl<T: Copy + Into<i32>> Move for LoadNarrow<T> {
    #[inline(always)]
    fn size(_: &Op) -> u32 {
        size_of::<T>() as u32
    }

    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context, window: Window) -> bool {
        let exec = wave.exec();
        let row = wave.row_mut(op.dst);
        let read = |lane: usize| {
            // SAFETY: only called for the window's lanes, and `T` is an integer.
            unsafe { window.base.add(cx.offsets[lane] as usize).cast::<T>().read_unaligned() }.into() as u32
        };
        if window.lanes == V::ALL_LANES {
            (0..V::LANES).for_each(|lane| row[lane] = read(lane));
        } else {
            lanes_of(exec).for_each(|lane| row[lane] = if window.lanes >> lane & 1 != 0 { read(lane) } else { 0 });
        }
        true
    }
}

struct StoreNarrow<const BYTES: usize>;

impl<const BYTES: usize> Move for StoreNarrow<BYTES> {
    const KIND: AccessKind = AccessKind::Store;

    #[inline(always)]
    fn size(_: &Op) -> u32 {
        BYTES as u32
    }

    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context, window: Window) -> bool {
        let row = wave.row(op.dst);
        for lane in lanes_of(window.lanes) {
            // SAFETY: this is one of the window's lanes, at its own offset.
            unsafe { window.base.add(cx.offsets[lane] as usize).copy_from((&raw const row[lane]).cast(), BYTES) };
        }
        true
    }
}

struct ToLds<const BYTES: usize>;

impl<const BYTES: usize> Move for ToLds<BYTES> {
    const READS_TILES: bool = true;

    #[inline(always)]
    fn size(_: &Op) -> u32 {
        BYTES as u32
    }

    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context, window: Window) -> bool {
        let start = lds_destination(wave, op.imm[0] as i32) as usize;
        let Some(to) = cx.lds.get_mut(start..start + V::LANES * BYTES) else { return false };
        let to = to.as_chunks_mut::<BYTES>().0;
        // SAFETY: only called for the window's lanes.
        let read = |lane: usize| unsafe { window.base.add(cx.offsets[lane] as usize).cast::<[u8; BYTES]>().read() };
        if window.lanes == V::ALL_LANES && in_fours::<V>(&cx.offsets, BYTES as u32) {
            for (four, to) in to.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                // SAFETY: these are four of the window's lanes.
                *to = unsafe { window.base.add(cx.offsets[4 * four] as usize).cast::<[[u8; BYTES]; 4]>().read() };
            }
        } else if window.lanes == V::ALL_LANES {
            (0..V::LANES).for_each(|lane| to[lane] = read(lane));
        } else {
            lanes_of(wave.exec())
                .for_each(|lane| to[lane] = if window.lanes >> lane & 1 != 0 { read(lane) } else { [0; BYTES] });
        }
        true
    }
}

/// The rarer loads into LDS, which leave a gap after each lane or widen its element.
struct OtherToLds;

impl Move for OtherToLds {
    #[inline(always)]
    fn size(op: &Op) -> u32 {
        op.detail::<Transfer>().run_size()
    }

    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context, window: Window) -> bool {
        let element = op.detail::<Transfer>().element;
        let start = lds_destination(wave, op.imm[0] as i32) as usize;
        let stride = element.lds_stride() as usize;
        let Some(to) = cx.lds.get_mut(start..start + LANES * stride) else { return false };
        for lane in lanes_of(wave.exec()) {
            let from = window.base.wrapping_add(cx.offsets[lane] as usize);
            for (part, to) in to[lane * stride..][..4 * usize::from(element.dwords())].chunks_exact_mut(4).enumerate() {
                // SAFETY: only the window's lanes are read, at their own offsets.
                let bits = unsafe {
                    match element.part_size() {
                        _ if window.lanes >> lane & 1 == 0 => 0,
                        1 => from.read().into(),
                        2 => from.cast::<u16>().read_unaligned().into(),
                        _ => from.cast::<u32>().add(part).read_unaligned(),
                    }
                };
                to.copy_from_slice(&element.extend(bits).to_le_bytes());
            }
        }
        true
    }
}

fn handler_for<L: Locate>(level: Level, transfer: &Transfer) -> Option<Handler> {
    Some(match (transfer.route, transfer.element) {
        (Route::Load, Element::U8) => lane_handler::<Windowed<L, LoadNarrow<u8>>>(level),
        (Route::Load, Element::I8) => lane_handler::<Windowed<L, LoadNarrow<i8>>>(level),
        (Route::Load, Element::U16) => lane_handler::<Windowed<L, LoadNarrow<u16>>>(level),
        (Route::Load, Element::I16) => lane_handler::<Windowed<L, LoadNarrow<i16>>>(level),
        (Route::Load, Element::Dwords(1)) => hot_handler::<Windowed<L, Load<1, 1>>>(level),
        (Route::Load, Element::Dwords(2)) => hot_handler::<Windowed<L, Load<2, 1>>>(level),
        (Route::Load, Element::Dwords(3)) => lane_handler::<Windowed<L, Load<3, 1>>>(level),
        (Route::Load, Element::Dwords(4)) => hot_handler::<Windowed<L, Load<4, 1>>>(level),
        (Route::Store, Element::U8) => lane_handler::<Windowed<L, StoreNarrow<1>>>(level),
        (Route::Store, Element::U16) => lane_handler::<Windowed<L, StoreNarrow<2>>>(level),
        (Route::Store, Element::Dwords(1)) => hot_handler::<Windowed<L, Store<1>>>(level),
        (Route::Store, Element::Dwords(2)) => hot_handler::<Windowed<L, Store<2>>>(level),
        (Route::Store, Element::Dwords(3)) => lane_handler::<Windowed<L, Store<3>>>(level),
        (Route::Store, Element::Dwords(4)) => hot_handler::<Windowed<L, Store<4>>>(level),
        (Route::ToLds, Element::Dwords(1)) => lane_handler::<Windowed<L, ToLds<4>>>(level),
        (Route::ToLds, Element::Dwords(4)) => lane_handler::<Windowed<L, ToLds<16>>>(level),
        (Route::ToLds, _) => handler::<Windowed<L, OtherToLds>>(level),
        _ => return None,
    })
}

/// Emits a transfer with the fastest handler that can try it.
pub(super) fn emit(e: &mut Emitter, transfer: Transfer) {
    transfer.announce(e);
    let level = e.level;
    let mut op = Op { dst: transfer.data, aux: e.new_hint(), ..Op::new(handler::<ScratchOrGeneral>(level)) };
    let fast = match (Locator::prepare(&mut op, transfer.addressing, transfer.offset), transfer.element) {
        (Some(Locator::InLds), Element::Pair { dwords, gap }) => {
            op.imm[GAP] = gap as u32;
            let pair = if dwords == 1 {
                hot_handler::<Windowed<InLds, Load<1, 2>>>
            } else {
                hot_handler::<Windowed<InLds, Load<2, 2>>>
            };
            (gap >= 0).then(|| pair(level))
        }
        (Some(Locator::InLds), _) => handler_for::<InLds>(level, &transfer),
        (Some(Locator::Wide), _) => handler_for::<Wide>(level, &transfer),
        (Some(Locator::FromBase), _) => handler_for::<FromBase>(level, &transfer),
        (Some(Locator::RawBuffer), _) => handler_for::<RawBuffer>(level, &transfer),
        (None, _) => None,
    };
    let fast = fast.filter(|_| e.has_fast_paths()).inspect(|&fast| op.run.set(fast));
    e.charge(4 * u32::from(transfer.element.dwords()));
    e.push(op.with_detail(transfer));
    let is_marked = e.is_traced && !matches!(transfer.addressing, Addressing::Lds { .. });
    if fast.is_some() && transfer.route != Route::ToLds {
        e.sample_with(pattern::sample);
        e.compile_as(move |segment, op| rules::transfer(segment, op, transfer, is_marked));
    } else if e.has_fast_paths() {
        e.compile_as(move |segment, _| rules::spill(segment, transfer));
    }
}
