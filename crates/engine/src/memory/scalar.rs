//! Scalar loads, stores and atomics.

use wavetank_isa::{Cache, Class, Field, Inst, Role, buffer::ResourceLayout};

use super::{
    Access, Direction, Element, LaneAccess, Place,
    address::offset_scale,
    announce::{Places, bytes_of},
    atomic, fence,
    general::exchange,
    is_coherent, polling, resource, rules, stray,
};
use crate::{
    fault::{AccessKind, FaultKind},
    observer::Space,
    ops::{Action, Body, Context, Emitter, Flow, Kind, Lowered, Op, plain_handler, unsupported},
    simd::Simd,
    wave::{Scalar, Slot, Wave, row, slot},
};

#[derive(Clone, Copy)]
struct Address {
    base: Slot,
    is_buffer: bool,
    layout: ResourceLayout,
    scalar_offset: Scalar,
    offset: i32,
}

impl Address {
    /// The address of the dword `at` bytes in, unless a buffer's range check drops it.
    fn of(self, wave: &Wave, at: u32) -> Option<u64> {
        self.aligned(wave, at, !3)
    }

    /// The same for any unit. `kept` has the bits of an address that its alignment leaves.
    fn aligned(self, wave: &Wave, at: u32, kept: u64) -> Option<u64> {
        let offset = (u64::from(wave.read(self.scalar_offset)) + u64::from(at)).wrapping_add_signed(self.offset.into());
        if !self.is_buffer {
            return Some(wave.pair(self.base).wrapping_add(offset) & kept);
        }
        let resource = resource::read(wave, self.base, self.layout);
        ((offset & kept) < resource.scalar_size()).then(|| (resource.base() & kept) + (offset & kept))
    }

    /// Holds an access of `size` bytes to its variable, and tells any observer. It stores the registers from `data` on.
    fn announce(self, e: &mut Emitter, kind: AccessKind, size: u32, data: Slot) {
        if let Some(bounds) = e.bounds() {
            e.action(move |wave, cx| {
                let address = self.aligned(wave, 0, !u64::from(size.min(4) - 1));
                let outside = stray::outside_variable(wave, cx, &bounds, kind, size, address.as_slice());
                outside.map_or(Flow::Next, |(_, fault)| cx.fail(fault, None))
            });
        }
        if !e.observed.include(kind) {
            return;
        }
        let unit = size.min(4);
        e.action(move |wave, cx| {
            let at = |part: u32| self.aligned(wave, unit * part, !u64::from(unit - 1));
            let kept = (0..size / unit).take_while(|&part| !self.is_buffer || at(part).is_some()).count() as u32;
            if let Some(first) = at(0) {
                let stored = |_| bytes_of(wave.scalars[data.into()..].iter().copied());
                Places::single(Space::Global, first).tell(wave, cx, kind, unit * kept, row::ZERO, &stored);
            }
            Flow::Next
        });
    }
}

/// A load that lies within the allocation that it used last. Anything else is left to the op's action.
struct Load<const DWORDS: usize>;

impl<const DWORDS: usize> Body for Load<DWORDS> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let offset = u64::from(wave.read(op.scalar(2))).wrapping_add(op.imm[0] as i32 as u64);
        let span = cx.regions.recent(op.aux);
        let within = (wave.split_pair(op.src[0] as Slot).wrapping_add(offset) & !3).wrapping_sub(span.start);
        if within >= span.len || span.len - within < 4 * DWORDS as u64 {
            return if general(wave, op, cx) { Flow::Next } else { Flow::Stop };
        }
        // SAFETY: the bytes were just found to be in a held region.
        let data = unsafe { span.host.add(within as usize).cast::<[u32; DWORDS]>().read_unaligned() };
        wave.scalars[usize::from(op.dst as Slot)..][..DWORDS].copy_from_slice(&data);
        cx.regions.mark(AccessKind::Load, span.start + within, 4 * DWORDS as u32);
        Flow::Next
    }
}

#[cold]
#[inline(never)]
fn general(wave: &mut Wave, op: &Op, cx: &mut Context) -> bool {
    let action: &Action = op.detail();
    wave.position.address = op.address;
    matches!(action(wave, cx), Flow::Next)
}

/// Compilers widen a scalar load to its alignment, so only its first byte has to be in an allocation. The rest of a
/// dword or a range that runs past the end reads as zero.
fn read_dword(wave: &Wave, cx: &mut Context, hint: u8, first: u64, address: u64, size: u32) -> Result<u32, FaultKind> {
    let span = cx.regions.span(hint, first);
    if span.len == 0 {
        let whole = FaultKind::OutOfBounds { access: AccessKind::Load, address: first, size };
        return stray::load(wave, cx, address, 4, false).map_err(|_| whole);
    }
    let within = address.wrapping_sub(span.start);
    let count = span.len.saturating_sub(within).min(4) as usize;
    let mut bytes = [0; 4];
    if count > 0 {
        // SAFETY: `count` bytes from here lie in a held region.
        unsafe { span.host.add(within as usize).copy_to(bytes.as_mut_ptr(), count) };
        cx.regions.mark(AccessKind::Load, address, count as u32);
    }
    Ok(u32::from_le_bytes(bytes))
}

fn load(e: &mut Emitter, inst: &Inst, address: Address, dwords: u8) -> Lowered {
    let dst = e.slots_of(inst, Role::Dst, dwords)?;
    let hint = e.new_hint();
    address.announce(e, AccessKind::Load, 4 * u32::from(dwords), dst);
    let action = move |wave: &mut Wave, cx: &mut Context| {
        let mut data = [0; 16];
        for (index, dword) in (0..dwords.into()).zip(&mut data) {
            let (Some(first), Some(at)) = (address.of(wave, 0), address.of(wave, 4 * index)) else { continue };
            match read_dword(wave, cx, hint, first, at, 4 * u32::from(dwords)) {
                Ok(value) => *dword = value,
                Err(kind) => return cx.fail(kind, None),
            }
        }
        wave.scalars[dst.into()..][..dwords.into()].copy_from_slice(&data[..dwords.into()]);
        Flow::Next
    };
    let run = match dwords {
        _ if address.is_buffer || !e.has_fast_paths() => None,
        1 => Some(plain_handler::<Load<1>>()),
        2 => Some(plain_handler::<Load<2>>()),
        3 => Some(plain_handler::<Load<3>>()),
        4 => Some(plain_handler::<Load<4>>()),
        8 => Some(plain_handler::<Load<8>>()),
        16 => Some(plain_handler::<Load<16>>()),
        _ => None,
    };
    match run {
        Some(run) => {
            let op = Op {
                dst: dst.into(),
                src: [address.base.into(); 3],
                imm: [address.offset as u32; 3],
                aux: hint,
                ..Op::new(run)
            };
            e.push(op.with_scalar(2, address.scalar_offset).with_detail(Box::new(action) as Action));
            let is_traced = e.is_traced;
            e.compile_as(move |segment, op| rules::scalar_load(segment, op, dwords, is_traced));
        }
        None => e.action(action),
    }
    Ok(())
}

fn load_narrow(e: &mut Emitter, inst: &Inst, address: Address, element: Element) -> Lowered {
    let size = element.part_size();
    let dst = e.slots_of(inst, Role::Dst, 1)?;
    let hint = e.new_hint();
    address.announce(e, AccessKind::Load, size, dst);
    e.action(move |wave, cx| {
        let value = address.aligned(wave, 0, !u64::from(size - 1)).map_or(Ok(0), |at| {
            exchange(
                wave,
                cx,
                hint,
                LaneAccess { kind: AccessKind::Load, place: Place::Global(at), size, lane: None },
                0,
            )
        });
        match value {
            Ok(value) => wave.set_scalar(dst, element.extend(value)),
            Err(kind) => return cx.fail(kind, None),
        }
        Flow::Next
    });
    Ok(())
}

fn store(e: &mut Emitter, inst: &Inst, address: Address, dwords: u8) -> Lowered {
    let data = e.slots_of(inst, Role::Data0, dwords)?;
    let hint = e.new_hint();
    address.announce(e, AccessKind::Store, 4 * u32::from(dwords), data);
    e.action(move |wave, cx| {
        for index in 0..dwords {
            let Some(at) = address.of(wave, 4 * u32::from(index)) else { continue };
            let access = LaneAccess { kind: AccessKind::Store, place: Place::Global(at), size: 4, lane: None };
            if let Err(kind) = exchange(wave, cx, hint, access, wave.scalar(data + index)) {
                return cx.fail(kind, None);
            }
        }
        Flow::Next
    });
    Ok(())
}

fn atomic(e: &mut Emitter, inst: &Inst, address: Address, facts: &Access) -> Lowered {
    let update = atomic::Update::of(facts).ok_or_else(|| unsupported(inst))?;
    let dwords = update.dwords;
    let hint = e.new_hint();
    let extra = if update.is_binary() { dwords } else { 0 };
    let data = e.slots_of(inst, Role::Data0, dwords + extra)?;
    let dst = if inst.operand(Role::Dst).is_some() { data } else { slot::SINK };
    address.announce(e, AccessKind::Atomic, 4 * u32::from(dwords), data);
    e.action(move |wave, cx| {
        let [first, second] = [data, data + extra].map(|slot| wave.pair(slot) & u64::MAX >> (64 - 32 * dwords));
        let old = address.of(wave, 0).map_or(Ok(0), |at| {
            let access = LaneAccess {
                kind: AccessKind::Atomic,
                place: Place::Global(at),
                size: 4 * u32::from(dwords),
                lane: None,
            };
            atomic::update(wave, cx, hint, access, |old| update.apply(old, first, second))
        });
        match old {
            Ok(old) if dwords == 2 => wave.set_pair(dst, old),
            Ok(old) => wave.set_scalar(dst, old as u32),
            Err(kind) => return cx.fail(kind, None),
        }
        Flow::Next
    });
    Ok(())
}

pub(crate) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    match inst.opcode().class() {
        Class::Access(facts) => lower_access(e, inst, facts),
        Class::Cache(Cache::Prefetch) => Ok(()),
        Class::Cache(_) => {
            fence(e);
            Ok(())
        }
        _ => Err(unsupported(inst)),
    }
}

fn lower_access(e: &mut Emitter, inst: &Inst, facts: &Access) -> Lowered {
    let is_buffer = facts.space == wavetank_isa::Space::Buffer;
    let is_scratch = facts.space == wavetank_isa::Space::Scratch;
    let mut address = Address {
        base: e.slots_of(inst, Role::Base, if is_buffer { 4 } else { 2 })?,
        is_buffer,
        layout: e.info.resource_layout,
        scalar_offset: inst
            .operand(Role::ScalarOffset)
            .map_or(Ok(Scalar::constant(0)), |offset| e.scalar(offset, Kind::Int32))?,
        offset: inst.field(Field::Offset).unwrap_or(0),
    };
    if is_scratch {
        // The register counts bytes of each lane.
        let given = address.scalar_offset;
        let scaled = e.temporary_pair();
        e.effect(move |wave| wave.set_scalar(scaled, wave.read(given) << 6));
        address.scalar_offset = Scalar::register(scaled);
    }
    if let (scale @ 2.., false) = (u64::from(offset_scale(inst)), is_buffer) {
        let Address { base, scalar_offset, .. } = address;
        let moved = e.temporary_pair();
        e.effect(move |wave| {
            wave.set_pair(moved, wave.pair(base).wrapping_add(u64::from(wave.read(scalar_offset)) * scale))
        });
        e.compile_as(move |segment, _| {
            let distance = segment.word(scalar_offset).widened() * scale;
            let sum = segment.split_pair(Scalar::register(base)) + distance;
            segment.set(moved, sum);
            Some(())
        });
        address = Address { base: moved, scalar_offset: Scalar::constant(0), ..address };
    }
    match (facts.direction, Element::of(facts)) {
        (Direction::Atomic(_), _) => polling::watch(e, inst, |e| atomic(e, inst, address, facts)),
        (Direction::Store, Element::Dwords(dwords)) => store(e, inst, address, dwords),
        (Direction::Store, _) => Err(unsupported(inst)),
        (Direction::Load, Element::Dwords(dwords)) if is_coherent(inst) => {
            polling::watch(e, inst, |e| load(e, inst, address, dwords))
        }
        (Direction::Load, Element::Dwords(dwords)) => load(e, inst, address, dwords),
        (Direction::Load, narrow) => load_narrow(e, inst, address, narrow),
    }
}
