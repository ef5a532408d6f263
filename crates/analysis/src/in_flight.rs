//! The memory operations that may be unfinished at a point.
//!
//! A wave does not wait for a load by itself: it only counts its unfinished operations, and code must wait until a
//! counter is low enough. So for each operation that may be unfinished, the state keeps the registers that it will
//! write and the fewest in-order operations that have followed it on any path. The invariant is that a wait for that
//! many or fewer ends it on every path. An operation that can finish out of order ends only with a wait for zero.
//! Where paths join, the lists are merged and the lower number of followers stays.
//!
//! This is about registers. It does not know which accesses are to the same memory, and so cannot tell that a wait
//! orders them. It also takes every path to be possible.

use std::cmp::Reverse;

use wavetank_isa::{
    Class, Counter, Inst, Opcode, Role, Target, Ticket, Value,
    hazard::{Profile, RegisterBits, RegisterRange, file, kind, usage},
};

use crate::{
    dataflow::{Analysis, State, join_by_key},
    graph::{Boundary, Place},
};

/// One operation's part in one counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pending {
    /// `None` stands for whatever a caller left.
    pub operation: Option<Place>,
    /// The registers that it is going to write. Empty for a store.
    pub registers: RegisterRange,
    pub ticket: Ticket,
    /// The fewest in-order operations that have followed it on its counter.
    followers: u32,
    /// It has two counters.
    is_flat: bool,
    /// It may fill only half of its register, and so cannot stand for another load of that register.
    is_partial: bool,
    /// It was issued under the present VSKIP, so later operations are skipped only if it was.
    shares_skip: bool,
}

impl Pending {
    /// The greatest count whose wait ends it.
    pub fn count(&self) -> u32 {
        if self.ticket.in_order { self.followers } else { 0 }
    }

    pub fn is_ended_by(&self, (counter, count): (Counter, u32)) -> bool {
        self.ticket.counter == counter && count <= self.count()
    }
}

/// The state of a wave's counters.
#[derive(Clone, Debug)]
pub(crate) struct InFlight {
    target: Target,
    pub pending: Vec<Pending>,
    /// At least the registers that those own.
    owned: RegisterBits,
    /// The most that each counter can stand at.
    highest: [u32; Counter::ALL.len()],
    /// VSKIP may be set, in which case vector memory instructions are not issued and not counted.
    may_skip: bool,
    /// Operations are kept one by one, even those that write no register.
    keeps_all: bool,
}

impl InFlight {
    pub fn at_entry(analysis: &Analysis<'_>, keeps_all: bool) -> Self {
        let target = analysis.target;
        let mut state = Self {
            target,
            pending: Vec::new(),
            owned: RegisterBits::default(),
            highest: [0; _],
            may_skip: false,
            keeps_all,
        };
        if analysis.graph.is_function {
            state.highest = Counter::ALL.map(|counter| counter.limit(target));
            let owners = [
                (Counter::Load, RegisterRange::VECTORS),
                (Counter::Lds, RegisterRange::VECTORS),
                (Counter::Scalar.shared_as(target), RegisterRange::LOADABLE_SCALARS),
            ];
            for (counter, registers) in owners {
                state.push(None, registers, Ticket { counter, in_order: false }, None);
            }
        }
        state
    }

    /// Whether a wait for `count` could have anything to wait for.
    pub fn may_exceed(&self, (counter, count): (Counter, u32)) -> bool {
        self.highest[counter as usize] > count && counter == counter.shared_as(self.target)
    }

    pub fn wait(&mut self, (counter, count): (Counter, u32)) {
        self.pending.retain(|pending| !pending.is_ended_by((counter, count)));
        self.find_owned();
        self.highest[counter as usize] = self.highest[counter as usize].min(count);
    }

    fn find_owned(&mut self) {
        self.owned = RegisterBits::default();
        self.pending.iter().for_each(|pending| self.owned.add(pending.registers));
    }

    /// A quick test, without which there are no [`conflicts`](Self::conflicts).
    #[inline]
    pub fn may_conflict(&self, analysis: &Analysis<'_>, place: Place) -> bool {
        let mut touched = analysis.profile(place).registers(usage::READ | usage::WRITE, !0);
        !self.pending.is_empty() && touched.any(|registers| self.owned.overlaps(registers))
    }

    /// The operations that own a register which the instruction at `place` needs. With each come those registers, and
    /// whether the instruction reads them.
    pub fn conflicts<'a>(
        &'a self,
        analysis: &'a Analysis<'_>,
        place: Place,
    ) -> impl Iterator<Item = (&'a Pending, RegisterRange, bool)> {
        let inst = &analysis.graph[place];
        let profile = analysis.profile(place);
        // A load into half a register keeps the other half without reading it.
        let is_load = profile.is(kind::VMEM | kind::LDS) && !profile.is(kind::STORE);
        self.pending.iter().filter_map(move |pending| {
            let common = |usage, files| profile.registers(usage, files).find(|used| used.overlaps(pending.registers));
            let touched = common(usage::READ | usage::WRITE, !0)?;
            let read = match is_load {
                true => common(usage::SOURCE, file::VECTOR).or(common(usage::READ, file::SCALAR)),
                false => common(usage::READ, !0),
            };
            let follows = pending.operation.is_some() && inst.overwrites_in_order_on(pending.ticket);
            let keeps_off = |earlier| inst.keeps_off_half_loaded_by(&analysis.graph[earlier]);
            if read.is_none() && follows || pending.operation.is_some_and(keeps_off) {
                return None;
            }
            Some((pending, read.unwrap_or(touched).intersection(pending.registers), read.is_some()))
        })
    }

    /// Goes past the instruction at `place`.
    pub fn pass(&mut self, analysis: &Analysis<'_>, place: Place) {
        let inst = &analysis.graph[place];
        let profile = analysis.profile(place);
        if profile.is(kind::VALU) {
            return;
        }
        if matches!(profile.opcode.class(), Class::Wait(_)) {
            inst.waits().for_each(|wait| self.wait(wait));
        }
        if profile.is(kind::SETVSKIP | kind::SETREG_VSKIP) {
            self.may_skip = !clears_vskip(inst);
            self.pending.iter_mut().for_each(|pending| pending.shares_skip = false);
        }
        if profile.is(kind::CALL) && analysis.graph.boundary(place) == Some(Boundary::Call) {
            self.pending.retain(|pending| pending.ticket.counter == Counter::Store);
            self.highest = [0; _];
            self.highest[Counter::Store as usize] = Counter::Store.limit(self.target);
        }
        self.issue(inst, profile, place);
    }

    fn issue(&mut self, inst: &Inst, profile: &Profile, place: Place) {
        let registers = profile.registers(usage::RESULT, !0).next().unwrap_or_default();
        let mut tickets = inst.tickets().peekable();
        if tickets.peek().is_none() && profile.is(kind::VMEM) {
            // Nothing relies on a cache invalidation being counted, but a wait after one is not redundant.
            self.highest[Counter::Load as usize] = Counter::Load.limit(self.target);
        }
        for ticket in tickets {
            let limit = ticket.counter.limit(self.target);
            let highest = &mut self.highest[ticket.counter as usize];
            // A scalar load can count for more than one.
            *highest = if ticket.in_order { limit.min(*highest + 1) } else { limit };
            if ticket.in_order {
                let may_skip = self.may_skip;
                self.pending.retain_mut(|earlier| {
                    earlier.followers += u32::from(earlier.ticket == ticket && (!may_skip || earlier.shares_skip));
                    earlier.ticket != ticket || earlier.followers < limit
                });
            }
            if self.keeps_all || !registers.is_empty() {
                self.push(Some(place), registers, ticket, Some(inst));
            }
        }
    }

    fn push(&mut self, operation: Option<Place>, registers: RegisterRange, ticket: Ticket, inst: Option<&Inst>) {
        let is_flat = inst.is_some_and(|inst| inst.tickets().count() > 1);
        let is_partial = inst.and_then(|inst| inst.opcode().access()).is_some_and(|access| access.half.is_some());
        let shares_skip = self.may_skip;
        self.owned.add(registers);
        self.pending.push(Pending { operation, registers, ticket, followers: 0, is_flat, is_partial, shares_skip });
    }
}

/// Whether `inst` is an `s_setvskip` that tests a constant's clear bit.
fn clears_vskip(inst: &Inst) -> bool {
    let value = |role| inst.operand(role).map(|operand| operand.value);
    match (value(Role::Src0), value(Role::Src1)) {
        _ if inst.opcode() != Opcode::SSetvskip => false,
        (Some(Value::Int(0)), _) => true,
        (Some(Value::Int(bits)), Some(Value::Int(bit))) => i32::from(bits) >> (bit & 31) & 1 == 0,
        _ => false,
    }
}

impl State for InFlight {
    fn join(&mut self, other: &Self) -> bool {
        let keeps_all = self.keeps_all;
        let key = |pending: &Pending| {
            let operation = pending.operation.filter(|_| keeps_all || pending.is_partial);
            (
                pending.registers,
                pending.ticket.counter,
                pending.ticket.in_order,
                pending.is_flat,
                pending.shares_skip,
                operation,
            )
        };
        let mut is_changed = join_by_key(&mut self.pending, &other.pending, key, |pending| Reverse(pending.followers));
        self.find_owned();
        for (ours, theirs) in self.highest.iter_mut().zip(other.highest) {
            is_changed |= theirs > *ours;
            *ours = theirs.max(*ours);
        }
        self.may_skip.join(&other.may_skip) || is_changed
    }
}
