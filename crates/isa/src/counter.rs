//! The counters of unfinished memory operations: what raises them, and what waits for them.

use crate::{
    inst::Inst,
    operand::{Field, Operand, Role, Value},
    operation::{Class, Direction, Half, Opcode, Raises, Space, Unit, Wait},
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
    /// Asynchronous loads to LDS, on CDNA5.
    AsyncLoad,
    /// Asynchronous stores from LDS. Hardware counts them with those loads, but they keep their order only among
    /// themselves. So a wait for `n` says of each kind only that at most `n` of it are left.
    AsyncStore,
    /// The tensor data mover's copies.
    Tensor,
}

/// How a family of GPUs keeps one [`Counter`].
#[derive(Clone, Copy)]
struct Kept {
    name: &'static str,
    limit: u32,
    /// The counter that it is a part of, or itself.
    shared_as: Counter,
}

const fn kept(name: &'static str, limit: u32, shared_as: Counter) -> Kept {
    Kept { name, limit, shared_as }
}

/// A row for each family, in the order of [`Counter::ALL`]. A further counter is a variant and a column here.
#[rustfmt::skip]
static COUNTERS: [[Kept; Counter::ALL.len()]; 3] = {
    use Counter::*;
    const fn with_copies([load, store, lds, scalar]: [Kept; 4]) -> [Kept; Counter::ALL.len()] {
        [load, store, lds, scalar, kept("asynccnt", 63, AsyncLoad), kept("asynccnt", 63, AsyncStore), kept("tensorcnt", 63, Tensor)]
    }
    [
        with_copies([kept("vmcnt", 63, Load), kept("vmcnt", 63, Load), kept("lgkmcnt", 15, Lds), kept("lgkmcnt", 15, Lds)]),
        with_copies([kept("vmcnt", 63, Load), kept("vscnt", 63, Store), kept("lgkmcnt", 63, Lds), kept("lgkmcnt", 63, Lds)]),
        with_copies([kept("loadcnt", 63, Load), kept("storecnt", 63, Store), kept("dscnt", 63, Lds), kept("kmcnt", 31, Scalar)]),
    ]
};

impl Counter {
    /// Every counter.
    pub const ALL: [Self; 7] =
        [Self::Load, Self::Store, Self::Lds, Self::Scalar, Self::AsyncLoad, Self::AsyncStore, Self::Tensor];

    /// Whether it counts copies between LDS and global memory, which no barrier or fence waits for.
    pub fn counts_copies(self) -> bool {
        matches!(self, Self::AsyncLoad | Self::AsyncStore | Self::Tensor)
    }

    fn on(self, target: Target) -> &'static Kept {
        &COUNTERS[target.info().family.base() as usize][self as usize]
    }

    /// LLVM's name for it on `target`.
    pub fn name(self, target: Target) -> &'static str {
        self.on(target).name
    }

    /// The counter that does its job on `target`: itself, or the one that it is a part of there.
    pub fn shared_as(self, target: Target) -> Self {
        self.on(target).shared_as
    }

    /// The most that it can count. A wave stalls rather than exceed it, and a wait for this count waits for nothing.
    pub fn limit(self, target: Target) -> u32 {
        self.on(target).limit
    }

    /// The instruction that waits until at most `count` are unfinished, in LLVM's syntax.
    pub fn wait_text(self, target: Target, count: u32) -> String {
        match (target.info().family.base(), self) {
            (Family::Gfx12, _) => format!("s_wait_{} {count:#x}", self.name(target)),
            (Family::Gfx11, Self::Store) => format!("s_waitcnt_vscnt null, {count:#x}"),
            _ => format!("s_waitcnt {}({count})", self.name(target)),
        }
    }

    /// The one instruction that waits both for `count` of this counter and for `lds` of [`Counter::Lds`], if any does.
    pub fn wait_text_with_lds(self, target: Target, count: u32, lds: u32) -> Option<String> {
        match (target.info().family.base(), self) {
            (Family::Gfx12, Self::Load | Self::Store) => {
                Some(format!("s_wait_{}_dscnt {}", self.name(target), count << 8 | lds))
            }
            (_, Self::Load) => Some(format!("s_waitcnt vmcnt({count}) lgkmcnt({lds})")),
            _ => None,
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
        let info = self.opcode().info();
        let counter = match info.raises {
            Raises::Nothing => None,
            Raises::Always(counter) => Some(counter),
            Raises::ByResult if self.operand(Role::Dst).is_some() => Some(Counter::Load),
            Raises::ByResult => Some(Counter::Store),
        };
        let is_flat = matches!(info.class, Class::Access(access) if access.space == Space::Flat);
        let in_order = match info.unit {
            // On CDNA the part that has nothing to do reports at once, ahead of earlier operations.
            Unit::VectorMemory => !is_flat || self.target.info().family != Family::Gfx9,
            Unit::Lds => !self.is_set(Field::Gds),
            _ => false,
        };
        let target = self.target;
        let counters = counter.into_iter().chain(is_flat.then_some(Counter::Lds));
        counters.map(move |counter| Ticket { counter: counter.shared_as(target), in_order })
    }

    /// The counters that it waits for, each with the count that may remain. Counts that wait for nothing are left out.
    pub fn waits(&self) -> impl Iterator<Item = (Counter, u32)> + use<> {
        let target = self.target;
        let immediate = || self.field(Field::Simm16).unwrap_or(0) as u32;
        let mut counts = [None; Counter::ALL.len()];
        match *self.opcode().class() {
            Class::Wait(Wait::Fields) => {
                for (name, count) in wait_counts(target, immediate() as i32) {
                    if let Some(counter) = Counter::ALL.into_iter().find(|counter| counter.name(target) == name) {
                        counts[counter as usize] = Some(count);
                    }
                }
            }
            Class::Wait(Wait::One(counter)) => counts[counter as usize] = Some(immediate()),
            Class::Wait(Wait::WithLds(counter)) => {
                counts[counter as usize] = Some(immediate() >> 8 & 63);
                counts[Counter::Lds as usize] = Some(immediate() & 63);
            }
            Class::Wait(Wait::Async) => {
                counts[Counter::AsyncLoad as usize] = Some(immediate());
                counts[Counter::AsyncStore as usize] = Some(immediate());
            }
            Class::Wait(Wait::All) if target.has(Opcode::SWaitAsynccnt) => counts.fill(Some(0)),
            Class::Wait(Wait::All) => counts[..Counter::AsyncLoad as usize].fill(Some(0)),
            _ => {}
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
            Value::Vgpr(first) => number.checked_sub(first).is_some_and(|index| index < operand.dwords.into()),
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
        let operand = self.operand(role).filter(|operand| operand.dwords == 1)?;
        let Some(access) = self.opcode().access() else {
            return self.spec(role)?.allows(allow::HALF).then_some(operand.high);
        };
        let is_narrow_store = access.direction == Direction::Store && access.bytes() <= 2;
        let half = access.half.or(is_narrow_store.then_some(Half::Low))?;
        matches!(role, Role::Dst | Role::Data0).then_some(half == Half::High)
    }

    /// Whether its result may go to a register that an unfinished operation with `ticket` is also going to write.
    pub fn overwrites_in_order_on(&self, ticket: Ticket) -> bool {
        let mut tickets = self.tickets();
        let only = tickets.next().filter(|own| own.in_order && tickets.next().is_none());
        only.is_some_and(|own| own.counter == ticket.counter)
            && match ticket.counter {
                // A flat load may report early, but what it has from memory comes in order. gfx12 counts its loads in
                // order, but may write their registers in another.
                Counter::Load => self.target.info().family.base() != Family::Gfx12,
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
        let counters = |target, text| {
            inst(target, text).tickets().map(|ticket| (ticket.counter, ticket.in_order)).collect::<Vec<_>>()
        };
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
