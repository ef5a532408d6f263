//! Tells an observer what a memory instruction is about to access, a wave at a time.

use super::{Addressing, Element, Place, Route, Transfer, general::lds_destination, resource};
use crate::{
    fault::AccessKind,
    guest_memory::{PRIVATE_APERTURE, SHARED_APERTURE},
    observer::{Access, Dropped, LaneBytes, Space},
    ops::{Body, Context, Emitter, Flow, Op, handler},
    simd::Simd,
    wave::{Row, RowId, Wave, lanes_of, row},
};

/// A run of bytes that every active lane accesses.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub kind: AccessKind,
    pub(super) addressing: Addressing,
    pub offset: i32,
    pub size: u32,
    pub data: RowId,
}

/// Some lanes' places.
#[derive(Clone, Copy)]
pub(super) struct Places<'a> {
    pub space: Space,
    pub lanes: u64,
    pub base: u64,
    pub offsets: &'a Row,
}

impl Places<'_> {
    /// The one place of the scalar unit, or of a whole wave.
    pub fn single(space: Space, base: u64) -> Places<'static> {
        Places { space, lanes: 1, base, offsets: &Row::ZERO }
    }

    pub fn tell(
        self,
        wave: &Wave,
        cx: &mut Context,
        kind: AccessKind,
        size: u32,
        data: RowId,
        stored: &dyn Fn(usize) -> LaneBytes,
    ) {
        let Self { space, lanes, base, offsets: Row(offsets) } = self;
        if lanes != 0 && cx.events.include(kind) {
            let register = data.checked_sub(row::V0);
            let memory = &*cx.kernel.memory;
            cx.tell(wave, Access { kind, space, lanes, base, offsets, size, register, stored, lds: &[], memory });
        }
    }
}

pub(super) fn bytes_of(dwords: impl IntoIterator<Item = u32>) -> LaneBytes {
    let mut bytes = LaneBytes::default();
    bytes.as_chunks_mut().0.iter_mut().zip(dwords).for_each(|(to, dword)| *to = dword.to_le_bytes());
    bytes
}

#[inline(always)]
fn shifted(row: &Row, shift: u32) -> Row {
    let mut row = *row;
    for offset in &mut row.0 {
        *offset = offset.wrapping_add(shift);
    }
    row
}

#[inline(always)]
fn lanes_where(lanes: u64, row: &Row, test: impl Fn(u32) -> bool) -> u64 {
    if row.0.iter().fold(true, |all, &value| all & test(value)) {
        return lanes;
    }
    lanes_of(lanes).filter(|&lane| test(row[lane])).map(|lane| 1 << lane).sum()
}

/// Lanes whose addresses have the same upper half.
struct Group {
    high: u32,
    lanes: u64,
}

/// Takes the group of the first of `lanes` out of them.
#[inline(always)]
fn take_group(lanes: &mut u64, highs: &Row) -> Option<Group> {
    let high = highs[lanes_of(*lanes).next()?];
    let mut differences = 0;
    for other in highs.0 {
        differences |= other ^ high;
    }
    let alike = if differences == 0 { *lanes } else { lanes_where(*lanes, highs, |other| other == high) };
    *lanes &= !alike;
    Some(Group { high, lanes: alike })
}

struct Announce;

impl Body for Announce {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let run: &Run = op.detail();
        run.announce(wave, cx);
        Flow::Next
    }
}

impl Run {
    pub fn emit(self, e: &mut Emitter) {
        self.bound(e);
        if e.observed.include(self.kind) {
            e.charge(8);
            e.push(Op::new(handler::<Announce>(e.level)).with_detail(self));
        }
    }

    fn tell(self, wave: &Wave, cx: &mut Context, places: Places) {
        let rows = self.data..self.data + self.size.div_ceil(4) as RowId;
        let stored = |lane| bytes_of(rows.clone().map(|row| wave.row(row)[lane]));
        places.tell(wave, cx, self.kind, self.size, self.data, &stored);
    }

    #[inline(always)]
    fn announce(self, wave: &Wave, cx: &mut Context) {
        let lanes = wave.exec();
        let offset = self.offset;
        let narrow = |cx: &mut Context, space, lanes, row: RowId, shift: u32| {
            let offsets = &shifted(wave.row(row), shift.wrapping_add_signed(offset));
            self.tell(wave, cx, Places { space, lanes, base: 0, offsets });
        };
        let global = |cx: &mut Context, lanes, base: u64, row: RowId| {
            let base = base.wrapping_add_signed(offset.into());
            self.tell(wave, cx, Places { space: Space::Global, lanes, base, offsets: wave.row(row) });
        };
        match self.addressing {
            Addressing::Lds { address } => narrow(cx, Space::Lds, lanes, address, 0),
            Addressing::Scratch { base, offsets } => narrow(cx, Space::Scratch, lanes, offsets, wave.read(base)),
            Addressing::Based { base, offsets } => global(cx, lanes, wave.pair(base), offsets),
            Addressing::Wide { address, is_flat } => {
                let mut left = lanes;
                while let Some(Group { high, lanes }) = take_group(&mut left, wave.row(address + 1)) {
                    match u64::from(high) << 32 {
                        SHARED_APERTURE if is_flat => narrow(cx, Space::Lds, lanes, address, 0),
                        PRIVATE_APERTURE if is_flat => narrow(cx, Space::Scratch, lanes, address, 0),
                        base => global(cx, lanes, base, address),
                    }
                }
            }
            Addressing::Buffer { resource, layout, scalar_offset, index, offsets } => {
                let resource = resource::read(wave, resource, layout);
                let skipped = wave.read(scalar_offset);
                if let Some(start) = resource::scratch_offset(resource, skipped) {
                    return narrow(cx, Space::Scratch, lanes, offsets, start);
                }
                let offsets = &shifted(wave.row(offsets), offset as u32);
                if !resource.is_raw() || index.is_some() {
                    return self.by_dwords(wave, cx, lanes);
                }
                let room = resource.room_after(skipped);
                let whole = room.checked_sub(self.size).map_or(0, |last| lanes_where(lanes, offsets, |at| at <= last));
                let base = resource.base() + u64::from(skipped);
                self.tell(wave, cx, Places { space: Space::Global, lanes: whole, base, offsets });
                if whole == lanes {
                    return;
                }
                let dropped = lanes_where(lanes, offsets, |at| at >= room);
                if whole | dropped != lanes {
                    self.by_dwords(wave, cx, lanes & !whole & !dropped);
                }
                if dropped == 0 || resource.is_unbounded() {
                    return;
                }
                let Row(offsets) = offsets;
                let dropped = Dropped { kind: self.kind, lanes: dropped, base, offsets, room };
                cx.tell_unscripted(wave, |observer| observer.dropped(wave, &dropped));
            }
        }
    }

    /// For a buffer's lanes whose dwords may be dropped one by one, or lie apart.
    fn by_dwords(self, wave: &Wave, cx: &mut Context, lanes: u64) {
        let size = if self.kind == AccessKind::Atomic { self.size } else { self.size.min(4) };
        for part in 0..self.size / size {
            let mut low = Row::ZERO;
            let mut high = Row::ZERO;
            let mut kept = 0;
            for lane in lanes_of(lanes) {
                let place = self.addressing.place_of_part(wave, lane, self.offset, 4 * part as i32, size);
                if let Some(Place::Global(at)) = place {
                    low[lane] = at as u32;
                    high[lane] = (at >> 32) as u32;
                    kept |= 1 << lane;
                }
            }
            let run = Self { size, data: self.data + part as RowId, ..self };
            while let Some(Group { high, lanes }) = take_group(&mut kept, &high) {
                run.tell(wave, cx, Places { space: Space::Global, lanes, base: u64::from(high) << 32, offsets: &low });
            }
        }
    }
}

impl Transfer {
    pub(super) fn as_run(self) -> Run {
        let Self { addressing, offset, element, route, data } = self;
        let kind = if route == Route::Store { AccessKind::Store } else { AccessKind::Load };
        Run { kind, addressing, offset, size: element.part_size() * u32::from(element.dwords()), data }
    }

    /// Carries out a load or store whose shape was not known until now.
    pub(super) fn run_announced(self, wave: &mut Wave, cx: &mut Context) -> Flow {
        if cx.observer.is_some() {
            self.as_run().announce(wave, cx);
        }
        self.run(wave, cx, 0)
    }

    pub(super) fn announce(self, e: &mut Emitter) {
        let Self { offset, element, route, data, .. } = self;
        let run = self.as_run();
        if let Element::Pair { dwords, gap } = element {
            let first = Run { size: run.size / 2, ..run };
            first.emit(e);
            return Run { offset: offset + gap, data: data + RowId::from(dwords), ..first }.emit(e);
        }
        run.emit(e);
        if route == Route::ToLds && e.observed.writes {
            e.action(move |wave, cx| {
                self.announce_arrival(wave, cx);
                Flow::Next
            });
        }
    }

    /// The second half of a load into LDS.
    fn announce_arrival(self, wave: &Wave, cx: &mut Context) {
        let Self { addressing, offset, element, .. } = self;
        let memory = &cx.kernel.memory;
        let loaded = |lane, part: u8| {
            let size = element.part_size();
            let mut bytes = [0; 4];
            if let Some(Place::Global(at)) = addressing.place_of_part(wave, lane, offset, 4 * i32::from(part), size) {
                memory.find(at).map(|region| region.read(at, &mut bytes[..size as usize]));
            }
            element.extend(u32::from_le_bytes(bytes))
        };
        let stored = |lane| bytes_of((0..element.dwords()).map(|part| loaded(lane, part)));
        let start = lds_destination(wave, offset);
        let stride = element.lds_stride();
        let offsets = &Row::from_fn(|lane| start.wrapping_add(stride * lane as u32));
        let places = Places { space: Space::Lds, lanes: wave.exec(), base: 0, offsets };
        places.tell(wave, cx, AccessKind::Store, 4 * u32::from(element.dwords()), row::ZERO, &stored);
    }
}
