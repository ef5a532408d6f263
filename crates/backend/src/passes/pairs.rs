//! RDNA's dual-issue pairs, whose halves constrain each other's registers.

use wavetank_analysis::illegalities;
use wavetank_isa::{Encoding, Inst, Role, WaveSize};

use crate::{
    Result,
    driver::Context,
    ir::{Class, Function, Op},
};

/// Whether `reader` uses the result of `writer`.
fn depends(reader: &Op, writer: &Op) -> bool {
    writer.span(Role::Dst).is_none_or(|result| reader.reads(result))
}

fn halves(pair: &Op) -> Option<[Op; 2]> {
    let plain = |half: Inst| {
        let args: Vec<_> = pair.sibling(half).args().collect();
        let fields: Vec<_> = half.fields().collect();
        pair.build(half.opcode(), &args, &fields).ok()
    };
    let [first, second] = pair.inst().dual().filter(|_| pair.reference.is_none())?;
    let first = plain(first)?;
    let second = plain(second)?;
    // Both halves read before either writes.
    match (depends(&second, &first), depends(&first, &second)) {
        (false, _) => Some([first, second]),
        (true, false) => Some([second, first]),
        (true, true) => None,
    }
}

pub(super) fn split(function: &mut Function, _: &Context) -> Result {
    if function.wave != WaveSize::Wave32 || function.is_modal() {
        return Ok(());
    }
    function.rewrite(|_, _, op, _, out| {
        match halves(&op) {
            Some(halves) => out.extend(halves),
            None => out.push(op),
        }
        Ok(())
    })
}

fn paired(first: &Op, second: &Op) -> Option<Inst> {
    let is_short = |op: &Op| op.inst().encoding() == Encoding::E32 && op.reference.is_none();
    let parity = |op: &Op| op.span(Role::Dst).map(|span| span.first.0 % 2);
    if !is_short(first)
        || !is_short(second)
        || parity(first) == parity(second)
        || depends(second, first)
        || depends(first, second)
    {
        return None;
    }
    // RDNA4 can read one register for both halves, but LLVM 22 would refuse the printed assembly.
    let is_shared = |role| {
        first.arg(role) == second.arg(role)
            && first.arg(role).and_then(|arg| arg.span()).is_some_and(|(class, _)| class == Class::Vgpr)
    };
    if is_shared(Role::Src0) || is_shared(Role::Src1) {
        return None;
    }
    let half = |op: &Op, encoding| {
        let args: Vec<_> = op.args().collect();
        Some(*op.build_as(op.opcode(), encoding, &args, &[]).ok()?.inst())
    };
    let pair = |(x, y)| {
        Inst::pair(half(x, Encoding::DualX)?, half(y, Encoding::DualY)?)
            .ok()
            .filter(|pair| illegalities(pair).is_empty())
    };
    [(first, second), (second, first)].into_iter().find_map(pair)
}

pub(super) fn make(function: &mut Function, _: &Context) -> Result {
    if function.wave != WaveSize::Wave32 || function.is_modal() {
        return Ok(());
    }
    function.rewrite(|_, _, op, _, out| {
        match out.last_mut().and_then(|last| Some((paired(last, &op)?, last))) {
            Some((pair, last)) => *last = last.sibling(pair),
            None => out.push(op),
        }
        Ok(())
    })
}
