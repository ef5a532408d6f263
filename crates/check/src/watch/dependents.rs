//! Which stores a loaded value can reach, by following the code from its load.
//!
//! A race is often seen only at the write, when the read is long past, so the value cannot be followed as it runs. This
//! follows sets of registers along every path instead, and leaves it to the launch to say which of the stores each
//! wave really made. It errs toward use: it knows no lanes, takes all of scratch for one register, and gives up at a
//! call. A vector register that is overwritten within a branch keeps the value in its other lanes, so it is set aside
//! until those come back.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavetank_analysis::ExecChange;
use wavetank_isa::{Class, Flow, Inst, Role, Space};

use super::{
    intent::{instruction_after, successors},
    plan::{Plan, Plans},
    registers::Set,
};

/// The ways by which a value counts as reaching a store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// As data, in an address, or by deciding a branch.
    Any,
    /// As data that stay in their lane, with no barrier in between.
    WithinLane,
}

#[derive(Default)]
pub struct Dependents {
    /// The guest addresses of the stores and atomics.
    pub stores: BTreeSet<u64>,
    /// The value is used in an address, or decides a branch.
    pub steers: bool,
    /// It goes where it cannot be followed.
    pub escapes: bool,
}

/// Where the value may be, at one point of the code.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Holders {
    registers: Set,
    /// Vector registers that hold it only in lanes that are switched off.
    set_aside: Set,
    in_scratch: bool,
    /// Some lanes that made the load may be switched off.
    is_narrowed: bool,
    /// It has decided which way the wave went.
    has_steered: bool,
}

impl Holders {
    fn joined(self, other: Self) -> Self {
        Self {
            registers: self.registers | other.registers,
            set_aside: self.set_aside | other.set_aside,
            in_scratch: self.in_scratch || other.in_scratch,
            is_narrowed: self.is_narrowed || other.is_narrowed,
            has_steered: self.has_steered || other.has_steered,
        }
    }

    fn is_empty(&self) -> bool {
        Self { is_narrowed: false, ..*self } == Self::default()
    }
}

/// An instruction, with the registers that matter.
struct Step {
    inst: Inst,
    reads: Set,
    writes: Set,
    address: Set,
    exec_change: Option<ExecChange>,
    is_indexed: bool,
}

impl Step {
    fn new(inst: Inst, plans: &Plans) -> Self {
        let effects = inst.effects();
        let set = |registers: &[_]| registers.iter().filter_map(|&register| plans.numbering.id(register)).collect();
        let address = [Role::Addr, Role::Base, Role::ScalarOffset].into_iter().flat_map(|role| inst.operand(role));
        Self {
            reads: set(&effects.reads),
            writes: set(&effects.writes),
            address: address.flat_map(|operand| plans.numbering.range(operand)).collect(),
            exec_change: ExecChange::of(&inst, &effects.writes),
            is_indexed: effects.reads_indexed || effects.writes_indexed,
            inst,
        }
    }

    fn crosses_lanes(&self) -> bool {
        self.inst.has_dpp() || matches!(self.inst.opcode().class(), Class::Shuffle(_) | Class::Matrix(_))
    }
}

impl Dependents {
    pub fn of(load: &Plan, plans: &Plans, route: Route) -> Self {
        // A load into LDS has no register to follow.
        let mut found = Self { escapes: load.dst.is_empty(), ..Self::default() };
        let loaded = Holders { registers: load.dst.clone().collect(), ..Holders::default() };
        let mut steps: FxHashMap<u64, Step> = FxHashMap::default();
        let mut states: FxHashMap<u64, Holders> = FxHashMap::default();
        let mut waiting = BTreeSet::new();
        let mut passed = (load.address, load.inst, loaded);
        loop {
            let (address, inst, after) = passed;
            for next in successors(&inst, address).filter(|_| !after.is_empty()) {
                let before = states.get(&next).copied();
                if before.is_none() {
                    let Some(next_inst) = instruction_after(&plans.kernel, &inst, next) else { continue };
                    steps.insert(next, Step::new(next_inst, plans));
                }
                let joined = before.map_or(after, |before| before.joined(after));
                if before != Some(joined) {
                    states.insert(next, joined);
                    waiting.insert(next);
                }
            }
            let Some(address) = waiting.pop_first() else { break };
            let step = &steps[&address];
            passed = (address, step.inst, found.pass(states[&address], step, address, route));
        }
        found
    }

    fn pass(&mut self, mut holders: Holders, step: &Step, address: u64, route: Route) -> Holders {
        let opcode = step.inst.opcode();
        let is_in_address = opcode.access().is_some() && holders.registers.meets(&step.address);
        let mut is_used = holders.registers.meets(&step.reads);
        if route == Route::WithinLane {
            if let Class::Barrier(_) = opcode.class() {
                return Holders::default();
            }
            is_used = holders.registers.meets(&step.reads.without(&step.address)) && !step.crosses_lanes();
            is_used &= step.exec_change.is_none();
        }
        let is_branch = matches!(opcode.flow(), Some(Flow::Branch(_))) || step.exec_change.is_some();
        if route == Route::Any {
            holders.has_steered |= is_used && is_branch;
            self.steers |= is_in_address || holders.has_steered;
        }
        let leaves = matches!(opcode.flow(), Some(Flow::Call | Flow::CallIndirect | Flow::JumpIndirect));
        self.escapes |= leaves || step.is_indexed;

        match opcode.access() {
            Some(access) if access.space == Space::Scratch && opcode.is_load() => is_used |= holders.in_scratch,
            Some(access) if access.space == Space::Scratch => holders.in_scratch |= is_used,
            Some(_) if !opcode.is_load() && (is_used || holders.has_steered) => _ = self.stores.insert(address),
            Some(_) => self.escapes |= is_used && step.inst.goes_through_lds(),
            None => {}
        }
        if is_used {
            holders.registers = holders.registers | step.writes;
        } else {
            if holders.is_narrowed {
                holders.set_aside = holders.set_aside | holders.registers.among(&step.writes).vectors();
            }
            holders.registers = holders.registers.without(&step.writes);
        }
        if let Some(change) = step.exec_change {
            holders.is_narrowed = change != ExecChange::Restores;
            if change != ExecChange::Narrows {
                holders.registers = holders.registers | std::mem::take(&mut holders.set_aside);
            }
        }
        holders
    }
}
