//! The rules, and the choice among them.

pub(crate) mod atomic;
mod bits;
pub(crate) mod floats;
pub(crate) mod lanes;
mod lds_loads;
pub(crate) mod matrix;
pub(crate) mod modifiers;
mod small_floats;
mod table;

use table::Rule;
use wavetank_backend::ir::{Kind, Op};
use wavetank_isa::{Encoding, Opcode, Target};

use crate::{emitter::Emitter, rdna, virtual_lds};

/// What becomes of a guest's instruction on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// It keeps its bits.
    Same,
    /// The host has it, in other bits. Forms that the host lacks, such as SDWA, are expanded.
    Reencoded,
    /// Several instructions do its work.
    Expanded,
    /// An object that has it is refused, for this reason.
    Refused(&'static str),
}

/// What `host` does with a guest's operation. One that has no rule is refused.
pub fn treatment(opcode: Opcode, host: Target) -> Option<Treatment> {
    Some(match table::rule(opcode, host)? {
        Rule::Same => Treatment::Same,
        Rule::As(_) => Treatment::Reencoded,
        Rule::Expand(_) => Treatment::Expanded,
        Rule::Refuse(reason) => Treatment::Refused(reason),
    })
}

/// Writes what does the work of `op` on the host.
pub(crate) fn lower(e: &mut Emitter, op: &Op) {
    let Some(rule) = table::rule(op.opcode(), e.host) else { return e.refuse("there is no rule for it") };
    match (rule, op.inst().encoding()) {
        (Rule::Refuse(reason), _) => e.refuse(reason),
        _ if op.kind() == Kind::LoadToLds && !lds_loads::is_native(e, op) => lds_loads::through_registers(e, op),
        _ if virtual_lds::lower(e, op) => {}
        (Rule::Same, _) => e.keep(op),
        (_, Encoding::Sdwa) => modifiers::without_sdwa(e, op),
        (Rule::As(opcode), _) => rdna::reencode(e, op, opcode),
        (_, Encoding::Dpp16) => modifiers::without_dpp(e, op),
        (Rule::Expand(expand), _) => expand(e, op),
    }
}
