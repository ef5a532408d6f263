//! `v_bitop3`: any function of three bits.

use wavetank_isa::{Field, Inst, Opcode, Role};

use super::{rules::Rule, sources, steps, write_part};
use crate::{
    ops::{Body, Context, Emitter, Flow, Kind, Lowered, Op, handler},
    simd::{Simd, store_row},
    wave::{LANES, Row, Wave},
};

struct Lookup;

impl Body for Lookup {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let a = wave.row(op.src[0]);
        let b = wave.row(op.src[1]);
        let c = wave.row(op.src[2]);
        let entry = |index: u32| (op.imm[0] >> index & 1).wrapping_neg();
        let choose = |selector: u32, clear: u32, set: u32| selector & set | !selector & clear;
        let mut result = Row::ZERO;
        for lane in 0..LANES {
            let by_c = |index| choose(c[lane], entry(index), entry(index + 1));
            result[lane] = choose(a[lane], choose(b[lane], by_c(0), by_c(2)), choose(b[lane], by_c(4), by_c(6)));
        }
        let exec = wave.exec();
        store_row::<V>(wave.row_mut(op.dst), &result, exec);
        Flow::Next
    }
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    let kind = if inst.opcode() == Opcode::VBitop3B16 { Kind::Int16 } else { Kind::Int32 };
    let [a, b, c] = sources(e, inst, [kind; 3])?;
    let src = [steps::in_rows(e, a, 1)?, steps::in_rows(e, b, 1)?, steps::in_rows(e, c, 1)?];
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let table = inst.field(Field::BitOp3).unwrap_or(0) as u32;
    write_part(e, inst, dst, Kind::Int32, |e, dst| {
        e.push(Op { dst, src, imm: [table, 0, 0], ..Op::new(handler::<Lookup>(e.level)) });
        e.compile_as(move |segment, op| {
            Rule::apply(Some(Rule::Table(table as u8)), None, segment, op, [Kind::Int32; 3], Kind::Int32)
        });
        Ok(())
    })
}
