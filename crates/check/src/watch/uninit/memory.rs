//! Undefined bytes on their way into and out of LDS, scratch and global memory.

use wavetank_engine::{Access, AccessKind, Space, lanes_of};
use wavetank_isa::{Form, MatrixPlace};

use super::{
    Undefined, Use,
    cell::{Cell, Origin},
    rule::{Rule, Transfer},
};
use crate::watch::{
    Seen,
    buffers::Buffers,
    footprint::{LINE, Piece},
    intent::{self, Intent},
    log::Log,
    plan::{self, Plan, Plans},
    registers::{Id, V0, members},
};

/// What a copy between LDS and global memory has read, and is about to write.
pub struct Arrivals {
    /// For each lane, a bit for each byte that is undefined.
    missing: [u64; 64],
    origin: Origin,
}

/// Which bytes of LDS and global memory have been written.
pub struct Definedness<'a> {
    pub lds: &'a mut [u64],
    pub buffers: &'a mut Buffers,
}

impl Definedness<'_> {
    #[inline]
    fn missing(&mut self, space: Space, piece: Piece) -> u64 {
        piece.bytes
            & !match space {
                Space::Lds => self.lds.get(piece.line as usize).copied(),
                _ => self
                    .buffers
                    .at(piece.address())
                    .and_then(|found| Some(found.buffer().written.as_ref()?.line(piece.line))),
            }
            .unwrap_or(u64::MAX)
    }

    #[inline]
    fn mark(&mut self, space: Space, piece: Piece, is_written: bool) {
        let written = if is_written { piece.bytes } else { 0 };
        if space == Space::Lds {
            if let Some(line) = self.lds.get_mut(piece.line as usize) {
                *line = *line & !piece.bytes | written;
            }
        } else if let Some(bytes) = self.buffers.at(piece.address()).and_then(|found| found.buffer().written.as_ref()) {
            bytes.update(piece.line, piece.bytes, written);
        }
    }

    /// A bit for each of a lane's bytes that is unwritten.
    fn missing_in_lane(&mut self, access: &Access, lane: usize) -> u64 {
        (0..access.size).map(|at| u64::from(self.missing(access.space, byte(access, lane, at)) != 0) << at).sum()
    }
}

fn byte(access: &Access, lane: usize, at: u32) -> Piece {
    let address = access.address(lane).wrapping_add(at.into());
    Piece { line: address / LINE, bytes: 1 << (address % LINE) }
}

/// From four bits to four bytes.
fn widen(bytes: u64) -> u32 {
    (0..4).map(|at| (bytes >> at & 1) as u32 * (0xff << (8 * at))).sum()
}

/// The registers that an access fills or takes, and which of their bits.
struct Data {
    first: Id,
    dwords: Id,
    shift: u32,
    bits: u32,
}

impl Data {
    fn new(Seen { access, plan, .. }: &Seen, transfer: &Transfer) -> Option<Self> {
        let named = if access.kind == AccessKind::Store { &transfer.data } else { &plan.dst };
        let own = access.register.map(|register| V0 + register).filter(|_| access.kind != AccessKind::Atomic);
        let first = own.or(named.clone().next()).filter(|_| !named.is_empty())?;
        let bits = u32::MAX >> (32 - 8 * access.size.clamp(1, 4)) << transfer.shift;
        Some(Self { first, dwords: access.size.div_ceil(4) as Id, shift: transfer.shift, bits })
    }
}

impl Undefined {
    #[inline]
    pub fn access(&mut self, seen: &Seen, memory: &mut Definedness, log: &mut Log) {
        let Seen { access, footprint, .. } = *seen;
        if access.space == Space::Scratch {
            return self.access_scratch(seen);
        }
        let pieces = &footprint.pieces[..];
        let whole = (access.space == Space::Global).then(|| memory.buffers.aimed()).flatten();
        let is_full =
            whole.is_some_and(|found| found.buffer().written.as_ref().is_none_or(|written| written.is_full()));
        if access.kind != AccessKind::Store {
            self.undefined_arrivals = None;
            if !is_full && pieces.iter().any(|&piece| memory.missing(access.space, piece) != 0) {
                self.load_undefined(seen, memory, log);
            }
            // Nothing else that overhangs gets this far.
            if access.space == Space::Global
                && access.kind == AccessKind::Load
                && (access.size == 4 || seen.plan.is_scalar)
            {
                self.look_for_overhang(seen, memory);
            }
            return;
        } else if !is_full {
            pieces.iter().for_each(|&piece| memory.mark(access.space, piece, true));
        }
        if self.undefined_arrivals.is_some() || seen.plan.uses.iter().any(|part| part.reads & self.word(part.word) != 0)
        {
            self.store_undefined(seen, memory, log);
        }
    }

    /// Whether a global access leaves the wave's shadow as it is, and stores nothing undefined, if what it loads is defined.
    #[inline]
    pub fn ignores(&self, access: &Access, plan: &Plan) -> bool {
        let is_undefined = |part: &plan::Use| {
            let mut read = members(part.word, part.reads & self.word(part.word));
            read.any(|id| id < V0 || self.cell(id).lanes & access.lanes != 0)
        };
        self.undefined_arrivals.is_none() && (access.kind != AccessKind::Store || !plan.uses.iter().any(is_undefined))
    }

    /// Marks what a load gets from past the end of its buffer.
    #[inline]
    fn look_for_overhang(&mut self, seen: &Seen, memory: &mut Definedness) {
        let Seen { access, plan, plans, .. } = *seen;
        let Some(found) = memory.buffers.at(access.address(access.first_lane())) else { return };
        let end = found.buffer().range.end;
        let bytes_inside = |lane: usize| end.checked_sub(access.address(lane)).filter(|&it| it < access.size.into());
        if end.is_multiple_of(access.size.into()) || lanes_of(access.lanes).all(|lane| bytes_inside(lane).is_none()) {
            return;
        }
        // A narrow atomic puts back the rest of its dword as it found it.
        let Rule::Transfer(transfer) = plan.rule() else { return };
        let Some(data) = Data::new(seen, transfer).filter(|_| plan.intent(plans) != Intent::Seeds) else { return };
        let origin = Origin::Overhang { site: plan.id, address: end - 1 };
        for dword in 0..data.dwords {
            let bits = |lane| bytes_inside(lane).map_or(0, |inside| widen(u64::MAX << inside >> (4 * dword)));
            if !plan.is_scalar {
                self.edit(data.first + dword, |cell| cell.change(access.lanes, origin, |lane, old| old | bits(lane)));
            } else if bits(0) != 0 {
                self.set_scalar(data.first + dword, bits(0) | self.cell(data.first + dword).get(0), origin);
            }
        }
    }

    /// Whether what is undefined in a lane's store may be a struct's padding: whole bytes, only copied, after a value.
    fn may_be_padding(&self, data: &Data, lane: usize, plans: &Plans) -> bool {
        let undefined = |id| (self.cell(id).get(lane) & data.bits) >> data.shift;
        let is_whole_bytes = |id| undefined(id).to_le_bytes().iter().all(|&byte| byte == 0 || byte == u8::MAX);
        let is_copied = |id| !self.computed.has(id) && !matches!(self.origin(id), Origin::Overhang { .. });
        let mut ids = data.first..data.first + data.dwords;
        !plans.makers.triton
            && undefined(data.first) & 0xff == 0
            && ids.all(|id| undefined(id) == 0 || is_whole_bytes(id) && is_copied(id))
    }

    #[cold]
    fn load_undefined(&mut self, seen: &Seen, memory: &mut Definedness, log: &mut Log) {
        let Seen { access, plan, wave, table, .. } = *seen;
        let Rule::Transfer(transfer) = plan.rule() else { return };
        let mut missing = [0; 64];
        lanes_of(access.lanes).for_each(|lane| missing[lane] = memory.missing_in_lane(access, lane));
        let Some(lane) = missing.iter().position(|&bytes| bytes != 0) else { return };
        let address = access.address(lane) + u64::from(missing[lane].trailing_zeros());
        let origin = Origin::Load { site: plan.id, space: access.space, address };
        if access.kind == AccessKind::Atomic && (access.space == Space::Global || intent::is_swap(&plan.inst)) {
            seen.footprint.pieces.iter().for_each(|&piece| memory.mark(access.space, piece, true));
            if !intent::is_swap(&plan.inst) {
                return Use::Update.report(origin, plan, wave, Some(lane), table, log);
            }
        }
        let Some(data) = Data::new(seen, transfer) else {
            return self.undefined_arrivals =
                (access.kind == AccessKind::Load).then(|| Box::new(Arrivals { missing, origin }));
        };
        if let Some(load) = plan.inst.opcode().access().filter(|load| load.form == Form::Transposed) {
            return self.load_transposed(load, seen, &missing, origin);
        }
        for dword in 0..data.dwords {
            self.computed.set(data.first + dword, false);
            let bits = |lane: usize| widen(missing[lane] >> (4 * dword)) << data.shift;
            if plan.is_scalar {
                self.set_scalar(data.first + dword, bits(0), origin);
            } else {
                self.edit(data.first + dword, |cell| cell.change(access.lanes, origin, |lane, old| old | bits(lane)));
            }
        }
    }

    /// Sends the undefined bytes that each lane addressed, in `missing`, the way that `load` sends their values.
    fn load_transposed(&mut self, load: &wavetank_isa::Access, seen: &Seen, missing: &[u64; 64], origin: Origin) {
        let item_bits = usize::from(load.item_bits);
        let is_undefined = |lane: usize, bit: usize| {
            let from = load.transposed_from(MatrixPlace { item: bit / item_bits, lane });
            let byte = (from.item * item_bits + bit % item_bits) / 8;
            missing[from.lane] >> byte & 1 != 0
        };
        // Every lane receives data, even one that gives no address.
        let lanes = self.wave_lanes;
        for (dword, id) in seen.plan.dst.clone().enumerate() {
            let bits = |lane| (0..32).map(|bit| u32::from(is_undefined(lane, 32 * dword + bit)) << bit).sum();
            self.edit(id, |cell| cell.change(lanes, origin, |lane, _| bits(lane)));
        }
    }

    #[cold]
    fn store_undefined(&mut self, seen: &Seen, memory: &mut Definedness, log: &mut Log) {
        let Seen { access, plan, wave, table, .. } = *seen;
        let Rule::Transfer(transfer) = plan.rule() else { return };
        let Some(data) = Data::new(seen, transfer) else {
            let Some(Arrivals { missing, origin }) = self.undefined_arrivals.take().map(|it| *it) else { return };
            if access.space == Space::Global && seen.plans.makers.triton {
                return Use::Store.report(origin, plan, wave, missing.iter().position(|&it| it != 0), table, log);
            }
            for (lane, at) in lanes_of(access.lanes).flat_map(|lane| lanes_of(missing[lane]).map(move |at| (lane, at)))
            {
                memory.mark(access.space, byte(access, lane, at as u32), false);
            }
            return;
        };
        for (dword, id) in (0..).zip(data.first..data.first + data.dwords) {
            let cell = self.cell(id);
            for lane in lanes_of(cell.lanes_with(data.bits) & access.lanes) {
                let is_checked = access.space == Space::Global && memory.buffers.at(access.address(lane)).is_some();
                if is_checked && !self.may_be_padding(&data, lane, seen.plans) {
                    return Use::Store.report(self.origin(id), plan, wave, Some(lane), table, log);
                }
                let undefined =
                    (0..access.size.min(4)).filter(|at| cell.get(lane) >> data.shift >> (8 * at) & 0xff != 0);
                undefined.for_each(|at| memory.mark(access.space, byte(access, lane, 4 * dword + at), false));
            }
        }
    }

    /// Scratch keeps single bits, because lane masks are spilled there.
    fn access_scratch(&mut self, seen: &Seen) {
        let Seen { access, plan, .. } = *seen;
        let Rule::Transfer(transfer) = plan.rule() else { return };
        let Some(data) = Data::new(seen, transfer).filter(|_| access.kind != AccessKind::Atomic) else { return };
        let mut lanes = access.lanes;
        while let Some(lane) = lanes_of(lanes).next() {
            let offset = access.offsets[lane];
            let is_uniform = access.offsets.iter().fold(true, |all, &other| all & (other == offset));
            let alike = if is_uniform {
                lanes
            } else {
                lanes_of(lanes).filter(|&other| access.offsets[other] == offset).map(|lane| 1 << lane).sum()
            };
            lanes &= !alike;
            let end = (offset as usize + access.size as usize).div_ceil(4);
            if end > self.scratch_dwords {
                continue;
            }
            self.scratch.resize(self.scratch.len().max(end), Cell::undefined(Origin::Scratch));
            let origin = Origin::Load { site: plan.id, space: Space::Scratch, address: offset.into() };
            // Whole dwords move as they are, and anything else a byte at a time.
            let unit = if offset % 4 == 0 && access.size % 4 == 0 { 4 } else { 1 };
            for at in (0..access.size).step_by(unit) {
                let id = data.first + (at / 4) as Id;
                let slot = (offset + at) as usize / 4;
                let in_register = 8 * (at % 4) + data.shift;
                let in_slot = 8 * ((offset + at) % 4);
                let mut scratch = std::mem::take(&mut self.scratch);
                if access.kind == AccessKind::Store {
                    transfer_bits(&mut scratch[slot], in_slot, &self.snapshot(id), in_register, unit, alike);
                } else if scratch[slot].lanes & alike != 0 {
                    let mut from = scratch[slot].clone();
                    from.origin = if matches!(from.origin, Origin::Scratch) { origin } else { from.origin };
                    self.edit(id, |cell| transfer_bits(cell, in_register, &from, in_slot, unit, alike));
                }
                self.scratch = scratch;
            }
        }
    }
}

fn transfer_bits(to: &mut Cell, to_shift: u32, from: &Cell, from_shift: u32, bytes: usize, lanes: u64) {
    if bytes == 4 {
        return to.copy(lanes, from);
    }
    to.define(lanes, 0xff << to_shift);
    let undefined = from.lanes_with(0xff << from_shift) & lanes;
    if undefined != 0 {
        to.change(undefined, from.origin, |lane, old| old | (from.get(lane) >> from_shift & 0xff) << to_shift);
    }
}
