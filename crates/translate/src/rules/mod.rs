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
use wavetank_isa::{Encoding, Target};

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

/// The table's entry for a mnemonic. An instruction that has none is refused.
pub fn treatment(mnemonic: &str, host: Target) -> Option<Treatment> {
    Some(match table::rule(mnemonic, host)? {
        Rule::Same => Treatment::Same,
        Rule::As(_) => Treatment::Reencoded,
        Rule::Expand(_) => Treatment::Expanded,
        Rule::Refuse(reason) => Treatment::Refused(reason),
    })
}

/// What the names of loads and stores of this many dwords end in.
pub(crate) fn dwords_suffix(count: u32) -> &'static str {
    match count {
        1 => "dword",
        2 => "dwordx2",
        3 => "dwordx3",
        4 => "dwordx4",
        _ => "dwordx8",
    }
}

/// Writes what does the work of `op` on the host.
pub(crate) fn lower(e: &mut Emitter, op: &Op) {
    let Some(rule) = table::rule(op.name(), e.host) else { return e.refuse("there is no rule for it") };
    match (rule, op.inst().encoding()) {
        (Rule::Refuse(reason), _) => e.refuse(reason),
        _ if op.kind() == Kind::LoadToLds && !lds_loads::is_native(e, op) => lds_loads::through_registers(e, op),
        _ if virtual_lds::lower(e, op) => {}
        (Rule::Same, _) => e.keep(op),
        (_, Encoding::Sdwa) => modifiers::without_sdwa(e, op),
        (Rule::As(name), _) => rdna::reencode(e, op, name),
        (_, Encoding::Dpp16) => modifiers::without_dpp(e, op),
        (Rule::Expand(expand), _) => expand(e, op),
    }
}
