//! Which accesses index a constant address in their own code object, such as that of a `__device__` array.
//!
//! Code forms such an address from `s_getpc_b64` and a literal, and that sum is the *root*. A kernel that was translated
//! apart from its data puts the whole address in the literal, and adds it to zero in place of the program counter. This follows the low dword
//! of each root through moves and additions, to the accesses that use it. The invariant is that a register has a root
//! only if it does on every path and in every active lane. So a root is forgotten where paths disagree, where lanes
//! come back that missed a vector write, and at any other operation.

use std::collections::BTreeMap;

use wavetank_isa::{Inst, Opcode, Operand, Register, Role, Space, Value, Verb};

use crate::{
    Analysis, ExecChange, Gap, Program,
    dataflow::State,
    graph::{Boundary, Place},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    /// This address of the code, as `s_getpc_b64` gave it.
    Code(u32),
    Root {
        address: u32,
        /// Something that is not a constant has been added.
        is_indexed: bool,
    },
    /// A difference of addresses, which can lead from one variable to another.
    Distance,
}

#[derive(Clone, Default)]
struct Origins(BTreeMap<Register, Origin>);

impl State for Origins {
    fn join(&mut self, other: &Self) -> bool {
        let before = self.0.clone();
        self.0.retain(|register, ours| match (ours, other.0.get(register)) {
            (Origin::Root { address, is_indexed }, Some(&Origin::Root { address: theirs, is_indexed: also })) => {
                *is_indexed |= also;
                *address == theirs
            }
            (ours, theirs) => Some(&*ours) == theirs,
        });
        self.0 != before
    }
}

fn is_register(operand: Operand) -> bool {
    Register::named_by(operand.value).is_some()
}

impl Origins {
    fn of(&self, operand: Operand) -> Option<Origin> {
        self.0.get(&Register::named_by(operand.value)?).copied()
    }

    /// The origin of a sum. `is_scaled` says that it has a further term, which is a product.
    fn sum(&self, terms: &[Operand], is_scaled: bool) -> Option<Origin> {
        let known: Vec<_> = terms.iter().filter_map(|&term| self.of(term)).collect();
        let has_index = is_scaled || terms.iter().filter(|&&term| is_register(term)).count() > 1;
        match known[..] {
            [] => None,
            [Origin::Code(code)] => terms.iter().find_map(|term| match term.value {
                Value::Literal(offset) | Value::Literal64([offset, _]) => {
                    Some(Origin::Root { address: code.wrapping_add(offset), is_indexed: false })
                }
                _ => None,
            }),
            [Origin::Root { address, is_indexed }] => {
                Some(Origin::Root { address, is_indexed: is_indexed || has_index })
            }
            _ => Some(Origin::Distance),
        }
    }

    fn result(&self, inst: &Inst, address: u64) -> Option<Origin> {
        if inst.opcode() == Opcode::SGetpcB64 {
            return Some(Origin::Code(address.wrapping_add(inst.size() as u64) as u32));
        }
        let arithmetic = inst.opcode().arithmetic().filter(|facts| !facts.is_packed && !facts.has_immediate)?;
        if arithmetic.source.is_float() || arithmetic.indexed.is_some() || inst.has_dpp() {
            return None;
        }
        let sources: Vec<_> =
            [Role::Src0, Role::Src1, Role::Src2].into_iter().flat_map(|it| inst.operand(it)).collect();
        match (arithmetic.verb, &sources[..]) {
            (Verb::Mov, &[source]) => self.of(source),
            (Verb::Add, &[Operand { value: Value::Int(0), .. }, Operand { value: Value::Literal(address), .. }])
                if matches!(inst.operand(Role::Dst).and_then(|dst| self.of(dst)), Some(Origin::Code(_))) =>
            {
                Some(Origin::Root { address, is_indexed: false })
            }
            (Verb::Add | Verb::Add3, terms) => self.sum(terms, false),
            (Verb::LshlAdd, &[first, shift, second]) if shift.value == Value::Int(0) => {
                self.sum(&[first, second], false)
            }
            (Verb::LshlAdd | Verb::Mad | Verb::ScaleAdd, &[.., addend]) => self.sum(&[addend], true),
            (Verb::Sub, terms) => terms.iter().find_map(|&term| self.of(term)).map(|_| Origin::Distance),
            _ => None,
        }
    }

    fn pass(&mut self, inst: &Inst, address: u64) {
        if self.0.is_empty() && inst.opcode() != Opcode::SGetpcB64 {
            return;
        }
        let result = |half: &Inst| Register::named_by(half.operand(Role::Dst)?.value).zip(self.result(half, address));
        let results = inst.dual().unwrap_or([*inst; 2]).each_ref().map(result);
        let effects = inst.effects();
        let widens = ExecChange::of(inst, &effects.writes).is_some_and(|change| change != ExecChange::Narrows);
        let is_vector = |register: &Register| matches!(register, Register::Vgpr(_) | Register::Agpr(_));
        let is_unknown = effects.writes_indexed || inst.opcode() == Opcode::SSetGprIdxOn;
        self.0
            .retain(|register, _| !(is_unknown || effects.writes.contains(register) || widens && is_vector(register)));
        self.0.extend(results.into_iter().flatten());
    }

    /// The root that `inst` indexes, if it is an access to global memory.
    fn indexed_root(&self, inst: &Inst) -> Option<u32> {
        inst.opcode().access().filter(|access| matches!(access.space, Space::Global | Space::Flat))?;
        let parts = [Role::Base, Role::Addr, Role::ScalarOffset].into_iter().flat_map(|role| inst.operand(role));
        match self.sum(&parts.collect::<Vec<_>>(), false)? {
            Origin::Root { address, is_indexed: true } => Some(address),
            _ => None,
        }
    }
}

impl Program {
    /// For each access that adds an index to a constant address in the code object: that address, by the access's own.
    pub fn indexed_roots(&self) -> BTreeMap<u64, u64> {
        let takes_address = self.graph.insts().any(|(_, inst)| inst.opcode() == Opcode::SGetpcB64);
        if !takes_address || self.gaps.iter().any(|(_, gap)| *gap == Gap::UnknownJump) {
            return BTreeMap::new();
        }
        let step = |origins: &mut Origins, place: Place, found: &mut Vec<_>| {
            let inst = &self.graph[place];
            let address = self.address(place);
            found.extend(origins.indexed_root(inst).map(|root| (address, u64::from(root))));
            origins.pass(inst, address);
            if self.graph.boundary(place) == Some(Boundary::Call) {
                origins.0.clear();
            }
        };
        Analysis::new(&self.graph).run(Origins::default(), step).into_iter().collect()
    }
}
