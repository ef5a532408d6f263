//! The counters of unfinished memory operations: what raises them, and what waits for them.

use crate::{
    inst::Inst,
    operand::{Encoding, Field, Operand, Role, Value},
    syntax::wait_counts,
    table::allow,
    target::{Family, Target},
};

/// A count of a wave's unfinished operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Counter {
    /// Vector memory loads, and on CDNA its stores too.
    Load,
    /// Vector memory stores, on RDNA.
    Store,
    /// LDS operations, and before gfx12 scalar memory and messages too.
    Lds,
    /// Scalar memory and messages, on gfx12.
    Scalar,
}

impl Counter {
    /// Every counter.
    pub const ALL: [Self; 4] = [Self::Load, Self::Store, Self::Lds, Self::Scalar];

    /// LLVM's name for it on `target`.
    pub fn name(self, target: Target) -> &'static str {
        let names = match target.info().family {
            Family::Gfx9 => ["vmcnt", "vmcnt", "lgkmcnt", "lgkmcnt"],
            Family::Gfx11 => ["vmcnt", "vscnt", "lgkmcnt", "lgkmcnt"],
            Family::Gfx12 => ["loadcnt", "storecnt", "dscnt", "kmcnt"],
        };
        names[self as usize]
    }

    /// The counter that does its job on `target`: itself, or the one that it is a part of there.
    pub fn shared_as(self, target: Target) -> Self {
        match (self, target.info().family) {
            (Self::Store, Family::Gfx9) => Self::Load,
            (Self::Scalar, Family::Gfx9 | Family::Gfx11) => Self::Lds,
            _ => self,
        }
    }

    /// The most that it can count. A wave stalls rather than exceed it, and a wait for this count waits for nothing.
    pub fn limit(self, target: Target) -> u32 {
        match (self, target.info().family) {
            (Self::Lds | Self::Scalar, Family::Gfx9) => 15,
            (Self::Scalar, Family::Gfx12) => 31,
            _ => 63,
        }
    }

    /// The instruction that waits until at most `count` are unfinished, in LLVM's syntax.
    pub fn wait_text(self, target: Target, count: u32) -> String {
        match (target.info().family, self) {
            (Family::Gfx12, _) => format!("s_wait_{} {count:#x}", self.name(target)),
            (Family::Gfx11, Self::Store) => format!("s_waitcnt_vscnt null, {count:#x}"),
            _ => format!("s_waitcnt {}({count})", self.name(target)),
        }
    }
}

/// An instruction's part in one counter.
///
/// An operation is known to be over, as far as this counter goes, after a wait for zero. One that is `in_order` is
/// also over after a wait for `n` if at least `n` in-order ones have followed it, or once the counter's limit have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// The counter that it raises.
    pub counter: Counter,
    /// It finishes after the earlier in-order operations on that counter, and before the later ones.
    pub in_order: bool,
}

impl Inst {
    /// The counters that it raises: none, one, or two for a flat access, which is over only when it is over for both.
    pub fn tickets(&self) -> impl Iterator<Item = Ticket> + use<> {
        let (family, name) = (self.target.info().family, self.name());
        let ticket = |counter, in_order| Some(Ticket { counter, in_order });
        let scalar = ticket(if family == Family::Gfx12 { Counter::Scalar } else { Counter::Lds }, false);
        let returns = self.operand(Role::Dst).is_some() || name.contains("_load_") || name == "global_inv";
        let vector = if returns || family == Family::Gfx9 { Counter::Load } else { Counter::Store };
        let tickets = match self.encoding() {
            Encoding::ScalarMemory => [scalar, None],
            Encoding::Scalar if name.starts_with("s_sendmsg") || name == "s_get_barrier_state" => [scalar, None],
            Encoding::Lds if name != "ds_nop" => [ticket(Counter::Lds, !self.is_set(Field::Gds)), None],
            // LLVM does not count an invalidation.
            Encoding::Buffer if name.starts_with("buffer_") && name.contains("inv") => [None, None],
            Encoding::Buffer | Encoding::Global | Encoding::Scratch => [ticket(vector, true), None],
            // On CDNA the part that has nothing to do reports at once, ahead of earlier operations.
            Encoding::Flat => [vector, Counter::Lds].map(|counter| ticket(counter, family != Family::Gfx9)),
            _ => [None, None],
        };
        tickets.into_iter().flatten()
    }

    /// The counters that it waits for, each with the count that may remain. Counts that wait for nothing are left out.
    pub fn waits(&self) -> impl Iterator<Item = (Counter, u32)> + use<> {
        let (target, immediate) = (self.target, self.field(Field::Simm16).unwrap_or(0));
        let mut counts = [None; Counter::ALL.len()];
        let mut wait = |counter: Counter, count: i32| counts[counter as usize] = Some(count as u32);
        match self.name() {
            "s_waitcnt" => wait_counts(target, immediate).for_each(|(name, count)| match name {
                "vmcnt" => wait(Counter::Load, count as i32),
                "lgkmcnt" => wait(Counter::Lds, count as i32),
                _ => {}
            }),
            "s_waitcnt_vmcnt" | "s_wait_loadcnt" => wait(Counter::Load, immediate),
            "s_waitcnt_vscnt" | "s_wait_storecnt" => wait(Counter::Store, immediate),
            "s_waitcnt_lgkmcnt" | "s_wait_dscnt" => wait(Counter::Lds, immediate),
            "s_wait_kmcnt" => wait(Counter::Scalar, immediate),
            name @ ("s_wait_loadcnt_dscnt" | "s_wait_storecnt_dscnt") => {
                wait(if name.contains("load") { Counter::Load } else { Counter::Store }, immediate >> 8 & 63);
                wait(Counter::Lds, immediate & 63);
            }
            "s_wait_idle" => Counter::ALL.into_iter().for_each(|counter| wait(counter, 0)),
            _ => {}
        }
        // gfx12 keeps the old instruction, but it ignores its operand and waits for everything.
        if self.name() == "s_waitcnt" && target.info().family == Family::Gfx12 {
            counts = [Some(0); _];
        }
        let counts = Counter::ALL.into_iter().zip(counts);
        counts
            .filter_map(move |(counter, count)| Some((counter, count.filter(|&count| count < counter.limit(target))?)))
    }

    /// Whether it can run while the unfinished `load` fills one half of a vector register, since it needs only the
    /// other half. Where registers have ECC, such a load writes both halves.
    pub fn keeps_off_half_loaded_by(&self, load: &Self) -> bool {
        let Some((register, loaded)) = load.operand(Role::Dst).zip(load.half(Role::Dst)) else { return false };
        let Value::Vgpr(number) = register.value else { return false };
        let names_it = |operand: &Operand| match operand.value {
            Value::Vgpr(first) => number.checked_sub(first).is_some_and(|index| index < operand.dwords),
            _ => false,
        };
        // On gfx11 the load puts the other half back as it found it, which would undo a write.
        let is_undone = |role| role == Role::Dst && self.target.info().family == Family::Gfx11;
        let mut uses = self.operands().filter(|(_, operand)| names_it(operand)).peekable();
        !self.target.info().register_ecc
            && uses.peek().is_some()
            && uses.all(|(role, _)| self.half(role) == Some(!loaded) && !is_undone(role))
    }

    /// If the operand is only half of a vector register, whether it is the high one.
    pub(crate) fn half(&self, role: Role) -> Option<bool> {
        let (name, operand) = (self.name(), self.operand(role).filter(|operand| operand.dwords == 1)?);
        match (self.encoding(), role) {
            (Encoding::Lds | Encoding::Buffer | Encoding::Flat | Encoding::Global | Encoding::Scratch, _) => {
                let is_narrow_store = name.contains("_store_") && (name.ends_with("_b8") || name.ends_with("_b16"));
                let is_half = name.contains("_d16") && !name.contains("_xy") || is_narrow_store;
                (is_half && matches!(role, Role::Dst | Role::Data0)).then(|| name.contains("_d16_hi"))
            }
            _ => self.spec(role)?.allows(allow::HALF).then_some(operand.high),
        }
    }

    /// Whether its result may go to a register that an unfinished operation with `ticket` is also going to write.
    pub fn overwrites_in_order_on(&self, ticket: Ticket) -> bool {
        let mut tickets = self.tickets();
        let only = tickets.next().filter(|own| own.in_order && tickets.next().is_none());
        only.is_some_and(|own| own.counter == ticket.counter)
            && match ticket.counter {
                // A flat load may report early, but what it has from memory comes in order. gfx12 counts its loads in
                // order, but may write their registers in another.
                Counter::Load => self.target.info().family != Family::Gfx12,
                _ => ticket.in_order,
            }
    }
}

#[cfg(test)]
mod tests {
    use super::{Counter::*, *};
    use crate::assemble_line;

    fn inst(target: Target, text: &str) -> Inst {
        assemble_line(target, target.info().default_wave, text).unwrap()
    }

    #[test]
    fn stores_have_a_counter_of_their_own_on_rdna() {
        let counters =
            |target, text| inst(target, text).tickets().map(|it| (it.counter, it.in_order)).collect::<Vec<_>>();
        assert_eq!(counters(Target::Gfx942, "global_store_dword v[0:1], v2, off"), [(Load, true)]);
        assert_eq!(counters(Target::Gfx942, "flat_load_dword v2, v[0:1]"), [(Load, false), (Lds, false)]);
        assert_eq!(counters(Target::Gfx1100, "global_store_b32 v[0:1], v2, off"), [(Store, true)]);
        assert_eq!(counters(Target::Gfx1100, "global_atomic_add_u32 v2, v[0:1], v2, off glc"), [(Load, true)]);
        assert_eq!(counters(Target::Gfx1100, "s_load_b32 s0, s[0:1], 0"), [(Lds, false)]);
        assert_eq!(counters(Target::Gfx1201, "s_load_b32 s0, s[0:1], 0"), [(Scalar, false)]);
    }

    #[test]
    fn a_full_field_waits_for_nothing() {
        let waits = |target, text| inst(target, text).waits().collect::<Vec<_>>();
        assert_eq!(waits(Target::Gfx950, "s_waitcnt vmcnt(17) lgkmcnt(15)"), [(Load, 17)]);
        assert_eq!(waits(Target::Gfx1100, "s_waitcnt_vscnt null, 0x1"), [(Store, 1)]);
        assert_eq!(waits(Target::Gfx1201, "s_wait_loadcnt_dscnt 0x302"), [(Load, 3), (Lds, 2)]);
    }
}
