//! Giving each value a virtual register of its own.
//!
//! Values that one operand spans, or that one instruction updates in place, share a register. Those that the function
//! starts with, that a call or a return uses, or that are pinned, keep their physical ones.

use wavetank_isa::{Encoding, Opcode, Role};

use super::blocks::clear_unreachable;
use crate::{
    Error, Result,
    driver::Context,
    flow::{Liveness, Webs},
    ir::{Arg, Function, Kind, Op, Reference, Span, Unit, Virtual, Virtuals},
};

/// The values that share a register.
#[derive(Clone, Copy)]
struct Group {
    /// The first and the last of the units that they have now.
    low: Unit,
    high: Unit,
    stays: bool,
    /// The new register's first unit.
    renamed: Option<Unit>,
}

/// An operand of an instruction, and one of the webs in it.
struct Mention {
    block: u32,
    index: u32,
    role: Option<Role>,
    span: Span,
    web: u32,
}

/// Whether a result must stay where the operand that it replaces was.
fn updates_in_place(op: &Op) -> bool {
    // An address that is built in one pair of registers can be recognised again.
    matches!(op.reference.as_deref(), Some(Reference::Distance { .. }))
        || op.opcode() == Opcode::SSextI32I16
        || op.kind() == Kind::Matrix
        || op.kind() == Kind::Atomic && matches!(op.inst().encoding(), Encoding::Buffer | Encoding::ScalarMemory)
}

pub(super) fn run(function: &mut Function, _: &Context) -> Result {
    let cfg = clear_unreachable(function)?;
    let liveness = Liveness::of(function, &cfg);
    let mut webs = Webs::of(function, &cfg, &liveness);
    let mut mentions = Vec::new();
    for (block, contents) in function.blocks.iter().enumerate() {
        for (index, op) in contents.ops.iter().enumerate() {
            function.uses(op, |used| {
                let mut first = None;
                for unit in used.span.units().filter(|&unit| function.virtuals.class(unit).is_some()) {
                    let Some([read, written]) = webs.sides(&liveness, block, index, unit) else { continue };
                    let own = if used.writes { written } else { read };
                    webs.join(*first.get_or_insert(own), own);
                    if used.writes && (used.reads || updates_in_place(op)) {
                        webs.join(read, written);
                    }
                }
                let role = used.role.filter(|_| op.inst().dual().is_none());
                mentions.extend(first.map(|web| Mention {
                    block: block as u32,
                    index: index as u32,
                    role,
                    span: used.span,
                    web,
                }));
            });
        }
    }
    let mut groups = vec![Group { low: Unit(u32::MAX), high: Unit(0), stays: false, renamed: None }; webs.count()];
    webs.at_entry.clone().into_iter().for_each(|web| groups[webs.root(web) as usize].stays = true);
    for mention in &mut mentions {
        mention.web = webs.root(mention.web);
        let group = &mut groups[mention.web as usize];
        let span = mention.span;
        group.low = group.low.min(span.first);
        group.high = group.high.max(span.first.plus(span.count - 1));
        group.stays |= mention.role.is_none() || span.units().any(|unit| function.pinned.contains(unit));
    }
    let old = std::mem::take(&mut function.virtuals);
    let mut new = Virtuals::default();
    for mentions in mentions.chunk_by(|a, b| a.block == b.block && a.index == b.index) {
        let op = &mut function.blocks[mentions[0].block as usize].ops[mentions[0].index as usize];
        let mut args = Vec::new();
        let mut moved = Vec::new();
        for Mention { role, span, web, .. } in mentions {
            let group = &mut groups[*web as usize];
            let Some(role) = role.filter(|_| !group.stays || span.first.is_virtual()) else { continue };
            let width = group.high.0 - group.low.0 + 1;
            let first = *group.renamed.get_or_insert_with(|| {
                new.add(match group.low.numbered() {
                    Some((class, number)) => Virtual { former: Some(number), ..Virtual::new(class, width) },
                    None => {
                        let whole = old.of(group.low);
                        Virtual {
                            width,
                            former: whole.former.map(|former| former + old.column(group.low)),
                            home: None,
                            ..whole.clone()
                        }
                    }
                })
                .first
            });
            let arg = Arg::registers(Span::new(first.plus(span.first.0 - group.low.0), span.count), &new);
            if span.first.is_virtual() { &mut moved } else { &mut args }.push((role, arg));
        }
        moved.iter().for_each(|(role, arg)| op.set_virtual(*role, arg.unit.unwrap_or(Unit(0))));
        if !args.is_empty() {
            op.set_args(&args).map_err(|error| Error::at(op.origin, error))?;
        }
    }
    function.virtuals = new;
    Ok(())
}
