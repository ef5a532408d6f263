//! The transposing loads. From LDS, each lane addresses 64 or 96 bits; the 16 lanes of a group together hold a matrix of 16
//! columns, row after row, and lane `n` of the group receives column `n`.

use wavetank_isa::{Field, Inst, Role};

use super::{Addressing, Element, Route, Transfer, fast};
use crate::{
    fault::FaultKind,
    ops::{Body, Context, Emitter, Flow, Lowered, Op, handler},
    simd::{Simd, table},
    wave::{CHUNKS, LANES, RowId, Wave, slot},
};

/// Transposes, in place, the two rows that a plain 64-bit read gave.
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

/// Loads `loaded` dwords in the lanes of `lanes`, and fills the destination with elements of `bits` bits. `source` takes
/// a lane and an element's number there, and gives the same for where that was loaded.
fn gather(
    e: &mut Emitter,
    inst: &Inst,
    load: Transfer,
    lanes: u64,
    bits: usize,
    source: fn(usize, usize) -> (usize, usize),
) -> Lowered {
    let dwords = inst.operand(Role::Dst).map_or(0, |dst| dst.dwords);
    let dst = e.rows_of(inst, Role::Dst, dwords)?;
    let all = u64::MAX >> (64 - inst.wave().lanes());
    let items = 32 * usize::from(dwords) / bits;
    // For each element of the result, lane after lane, the lane that loaded it and its first bit there.
    let origin = |index: usize| {
        let (lane, item) = source(index / items, index % items);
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

pub(super) fn lower_six_bits(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32) -> Lowered {
    let load = Transfer { addressing, offset, element: Element::Dwords(3), route: Route::Load, data: e.temporary(3)? };
    gather(e, inst, load, u64::MAX, 6, |lane, item| (lane / 16 * 16 + item, lane % 16))
}

/// Each eight of the first 32 lanes load a matrix of eight by eight. A wave64's upper lanes get its last four rows.
pub(super) fn lower_global(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32, dwords: u8) -> Lowered {
    let load = Transfer {
        addressing,
        offset,
        element: Element::Dwords(dwords),
        route: Route::Load,
        data: e.temporary(dwords)?,
    };
    gather(e, inst, load, u32::MAX.into(), 4 * usize::from(dwords), |lane, item| {
        (lane % 32 / 8 * 8 + lane / 32 * 4 + item, lane % 8)
    })
}
