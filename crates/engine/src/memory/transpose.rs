//! The transposing loads, in the arrangements of [`Access::transposed_from`].

use wavetank_isa::{Field, Inst, MatrixPlace, Role, Space};

use super::{Access, Addressing, Element, Route, Transfer, fast};
use crate::{
    fault::FaultKind,
    ops::{Body, Context, Emitter, Flow, Lowered, Op, handler},
    scalar::copy_pair,
    simd::{Simd, table},
    wave::{CHUNKS, LANES, Row, RowId, Scalar, Wave, row, slot},
};

/// Transposes, in place, the two rows that a plain 64-bit read gave on CDNA4. The 16 lanes of a group together hold a
/// matrix of 16 columns, row after row, and lane `n` of the group receives column `n`.
struct Transpose<const BITS: u32>;

impl<const BITS: u32> Transpose<BITS> {
    const PER_DWORD: u32 = 32 / BITS;

    /// For each lane of a group, the dword of the group that holds its element in matrix row `row`. A group's dwords
    /// are numbered as in memory, but the odd ones lie in the second register, 16 places on.
    #[inline(always)]
    fn picks(row: u32) -> [u32; 16] {
        let mut picks = [0; 16];
        for (lane, pick) in (0..).zip(&mut picks) {
            let dword = (16 * row + lane) / Self::PER_DWORD;
            *pick = dword / 2 + 16 * (dword % 2);
        }
        picks
    }
}

impl<const BITS: u32> Body for Transpose<BITS> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        if wave.exec() != u64::MAX {
            return if wave.exec() == 0 { Flow::Next } else { refuse(cx) };
        }
        for chunk in 0..CHUNKS {
            let even = V::load(wave.row(op.dst).chunk(chunk));
            let odd = V::load(wave.row(op.dst + 1).chunk(chunk));
            for register in 0..2 {
                let firsts = Self::picks(2 * register);
                let seconds = Self::picks(2 * register + 1);
                let halves =
                    |lane: u32| (firsts[lane as usize] | seconds[lane as usize] << 16) * 2 + lane % 2 * 0x1_0001;
                if BITS == 16
                    && let Some(result) = table::<V>(halves).pick_halves(even, odd)
                {
                    result.store(wave.row_mut(op.dst + register as RowId).chunk_mut(chunk));
                    continue;
                }
                let mut result = [0; 16];
                for place in 0..Self::PER_DWORD {
                    let mut picked = [0; 16];
                    V::load(&Self::picks(register * Self::PER_DWORD + place))
                        .pick_from_pair(even, odd)
                        .store(&mut picked);
                    for lane in 0..16 {
                        let element = picked[lane] >> (lane as u32 % Self::PER_DWORD * BITS) & ((1 << BITS) - 1);
                        result[lane] |= element << (place * BITS);
                    }
                }
                V::load(&result).store(wave.row_mut(op.dst + register as RowId).chunk_mut(chunk));
            }
        }
        Flow::Next
    }
}

#[cold]
fn refuse(cx: &mut Context) -> Flow {
    cx.fail(FaultKind::IllegalInstruction("a transposing load needs every lane active".into()), None)
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, addressing: Addressing, bits: u32) -> Lowered {
    let dst = e.rows_of(inst, Role::Dst, 2)?;
    let offset = inst.field(Field::Offset).unwrap_or(0);
    fast::emit(e, Transfer { addressing, offset, element: Element::Dwords(2), route: Route::Load, data: dst });
    let transpose = match bits {
        16 => handler::<Transpose<16>>,
        8 => handler::<Transpose<8>>,
        _ => handler::<Transpose<4>>,
    };
    e.push(Op { dst, ..Op::new(transpose(e.level)) });
    Ok(())
}

/// Any transposing load, an element at a time. From global memory, only the first 32 lanes have addresses.
pub(super) fn by_table(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32, access: &Access) -> Lowered {
    let element = Element::Dwords(access.count);
    let load = Transfer { addressing, offset, element, route: Route::Load, data: e.temporary(access.count)? };
    let bits = usize::from(access.item_bits);
    let dwords = inst.operand(Role::Dst).map_or(0, |dst| dst.dwords);
    let dst = e.rows_of(inst, Role::Dst, dwords)?;
    let all = u64::MAX >> (64 - inst.wave().lanes());
    let lanes = if access.space == Space::Lds { all } else { u32::MAX.into() };
    let items = 32 * usize::from(dwords) / bits;
    // For each element of the result, lane after lane, the lane that loaded it and its first bit there.
    let origin = |index: usize| {
        let MatrixPlace { lane, item } =
            access.transposed_from(MatrixPlace { lane: index / items, item: index % items });
        [lane as u8, (item * bits) as u8]
    };
    let origins: Vec<_> = (0..inst.wave().lanes() as usize * items).map(origin).collect();
    e.charge(100);
    e.action(move |wave, cx| {
        if wave.exec() != all {
            return if wave.exec() == 0 { Flow::Next } else { refuse(cx) };
        }
        wave.set_pair(slot::EXEC, lanes);
        let flow = load.run_announced(wave, cx);
        wave.set_pair(slot::EXEC, all);
        // A spare byte follows each lane's, so that any element is within two.
        let mut loaded = [[0; 20]; LANES];
        for dword in 0..usize::from(load.element.dwords()) {
            for (bytes, value) in loaded.iter_mut().zip(wave.row(load.data + dword as RowId).0) {
                bytes[4 * dword..][..4].copy_from_slice(&value.to_le_bytes());
            }
        }
        for (lane, origins) in origins.chunks_exact(items).enumerate() {
            let mut value = 0;
            for &[from, bit] in origins.iter().rev() {
                let bytes = &loaded[usize::from(from) % LANES][usize::from(bit / 8) % 16..];
                let element = u32::from_le_bytes([bytes[0], bytes[1], 0, 0]) >> (bit % 8) & ((1 << bits) - 1);
                value = value << bits | u128::from(element);
            }
            for dword in 0..RowId::from(dwords) {
                wave.row_mut(dst + dword)[lane] = (value >> (32 * dword)) as u32;
            }
        }
        flow
    });
    Ok(())
}

/// CDNA5's loads of 16- and 8-bit elements from LDS. Each eight lanes of a register take the same element from each
/// of the eight that two or four lanes have addressed.
struct Interleave<const BYTES: usize>;

impl<const BYTES: usize> Interleave<BYTES> {
    /// The dwords of a register for the eight lanes from `first` on.
    ///
    /// # Safety
    /// Eight elements must be readable at each of the first 32 offsets.
    #[inline(always)]
    unsafe fn eight(base: *const u8, offsets: &Row, register: usize, first: usize) -> [u32; 8] {
        let per_dword = 4 / BYTES;
        let source = if BYTES == 2 { first + 2 * register } else { first / 16 * 16 + first / 8 % 2 * 4 + 8 * register };
        let mut dwords = [0; 8];
        for place in 0..per_dword {
            let from = base.wrapping_add(offsets[source + place] as usize);
            // SAFETY: the caller's promise.
            let elements = unsafe {
                if BYTES == 2 {
                    from.cast::<[u16; 8]>().read_unaligned().map(u32::from)
                } else {
                    from.cast::<[u8; 8]>().read().map(u32::from)
                }
            };
            for (dword, element) in dwords.iter_mut().zip(elements) {
                *dword |= element << (8 * BYTES * place);
            }
        }
        dwords
    }
}

impl<const BYTES: usize> Body for Interleave<BYTES> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let addresses = wave.row(op.src[0]).0[..32].iter().map(|address| address.wrapping_add(op.imm[0]));
        cx.offsets.0.iter_mut().zip(addresses).for_each(|(offset, address)| *offset = address);
        let greatest = cx.offsets.0[..32].iter().fold(0, |greatest, &offset| offset.max(greatest));
        let mut padded;
        let mut base = cx.lds.as_ptr();
        if greatest as usize + 8 * BYTES > cx.lds.len() {
            // Beyond the LDS, reads give zero.
            padded = [[0; 16]; 32];
            for ((bytes, offset), place) in padded.iter_mut().zip(&mut cx.offsets.0).zip((0..).step_by(16)) {
                bytes.iter_mut().zip(cx.lds.iter().skip(*offset as usize)).for_each(|(to, from)| *to = *from);
                *offset = place;
            }
            base = padded.as_ptr().cast();
        }
        for (register, row) in wave.rows_mut(op.dst, 2 * BYTES).iter_mut().enumerate() {
            for (group, lanes) in row.0.as_chunks_mut().0[..4].iter_mut().enumerate() {
                // SAFETY: each lane's elements were just found to be within the LDS, or were copied.
                *lanes = unsafe { Self::eight(base, &cx.offsets, register, 8 * group) };
            }
        }
        Flow::Next
    }
}

/// CDNA5's loads from LDS, for which every lane counts as active.
pub(super) fn for_wmma(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32, access: &Access) -> Lowered {
    let interleave = match access.item_bits {
        _ if !e.has_fast_paths() => None,
        16 => Some(handler::<Interleave<2>>(e.level)),
        8 => Some(handler::<Interleave<1>>(e.level)),
        _ => None,
    };
    let saved = (interleave.is_none() || e.observed.loads).then(|| e.temporary_pair());
    if let Some(saved) = saved {
        copy_pair(e, saved, Scalar::register(slot::EXEC));
        let all = e.wide_constant(u32::MAX.into());
        copy_pair(e, slot::EXEC, all);
        e.watch_next();
    }
    match interleave {
        Some(run) => {
            let element = Element::Dwords(access.count);
            Transfer { addressing, offset, element, route: Route::Load, data: row::ZERO }.announce(e);
            let dst = e.rows_of(inst, Role::Dst, access.count)?;
            let src = [e.rows_of(inst, Role::Addr, 1)?; 3];
            e.charge(8);
            e.push(Op { dst, src, imm: [offset as u32; 3], ..Op::new(run) });
        }
        None => by_table(e, inst, addressing, offset, access)?,
    }
    if let Some(saved) = saved {
        copy_pair(e, slot::EXEC, Scalar::register(saved));
        e.watch_next();
    }
    Ok(())
}
