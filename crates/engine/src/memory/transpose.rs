//! The transposing LDS reads. Each lane addresses 64 bits; the 16 lanes of a group together hold a matrix of 16
//! columns, row after row, and lane `n` of the group receives column `n`.

use wavetank_isa::{Field, Inst, Role};

use super::{Addressing, Direction, Element, Transfer, fast};
use crate::{
    FaultKind, Wave,
    code::{Body, Emitter, Flow, Lowered, Op, handler},
    schedule::Context,
    simd::Simd,
    wave::{CHUNKS, RowId},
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
            let (even, odd) = (V::load(wave.row(op.dst).chunk(chunk)), V::load(wave.row(op.dst + 1).chunk(chunk)));
            for register in 0..2 {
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
    cx.fail(FaultKind::IllegalInstruction("a transposing LDS read needs every lane active".into()), None)
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, addressing: Addressing, bits: u32) -> Lowered {
    let (dst, offset) = (e.rows_of(inst, Role::Dst, 2)?, inst.field(Field::Offset).unwrap_or(0));
    fast::emit(e, Transfer { addressing, offset, element: Element::Dwords(2), direction: Direction::Load, data: dst });
    let transpose = match bits {
        16 => handler::<Transpose<16>>,
        8 => handler::<Transpose<8>>,
        _ => handler::<Transpose<4>>,
    };
    e.push(Op { dst, ..Op::new(transpose(e.level)) });
    Ok(())
}
