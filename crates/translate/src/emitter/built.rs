//! Instructions that have been built before. Until temporaries get registers, replacements are nearly all alike.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use wavetank_backend::{
    Result,
    ir::{Arg, Op, Unit},
};
use wavetank_isa::{Encoding, Field, Opcode, Operand, Role, Target};

struct Entry {
    head: (Target, Option<Encoding>),
    operands: Vec<(Role, Operand)>,
    fields: Vec<(Field, i32)>,
    op: Op,
}

/// By the hash of what was asked for, so that a lookup allocates nothing. Two that collide take turns.
#[derive(Default)]
pub(crate) struct Built(FxHashMap<u64, Entry>);

impl Built {
    /// What [`Op::build_as`] gives, or with no encoding [`Op::build`].
    pub fn like(
        &mut self,
        model: &Op,
        opcode: Opcode,
        encoding: Option<Encoding>,
        args: &[(Role, Arg)],
        fields: &[(Field, i32)],
    ) -> Result<Op> {
        let head = (model.inst().target(), encoding);
        let operands = || args.iter().map(|&(role, arg)| (role, arg.operand));
        let hash = operands()
            .fold(FxBuildHasher.hash_one((head, opcode, fields)), |hash, part| FxBuildHasher.hash_one((hash, part)));
        let is_it = |entry: &&Entry| {
            (entry.head, entry.op.opcode(), &entry.fields[..]) == (head, opcode, fields)
                && operands().eq(entry.operands.iter().copied())
        };
        if let Some(entry) = self.0.get(&hash).filter(is_it) {
            let mut op = entry.op.clone();
            op.origin = model.origin;
            op.line = model.line;
            args.iter().for_each(|&(role, arg)| op.set_virtual(role, arg.unit.unwrap_or(Unit(0))));
            return Ok(op);
        }
        let op = match encoding {
            Some(encoding) => model.build_as(opcode, encoding, args, fields),
            None => model.build(opcode, args, fields),
        }?;
        self.0.insert(hash, Entry { head, operands: operands().collect(), fields: fields.to_vec(), op: op.clone() });
        Ok(op)
    }
}
