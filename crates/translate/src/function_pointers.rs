//! Whether an address of code can pass between one kernel and another.
//!
//! Even a direct call goes through registers: the code builds the callee's address, and calls that. So this follows the
//! registers that hold such an address, in each function. No pointer comes in if each call's registers *must* hold one,
//! on every path. None gets out if only calls and jumps read the registers that *may* hold one.

use wavetank_backend::ir::{Function, Kind, Module, Op, Reference, RegisterSet, Span};
use wavetank_isa::Role;

/// The registers that hold a half of an address that this function has built.
#[derive(Clone, Copy, Default, PartialEq)]
struct Holders {
    may: RegisterSet,
    must: RegisterSet,
}

impl Holders {
    fn join(mut self, other: Self) -> Self {
        self.may.add_all(&other.may);
        self.must = self.must.iter().filter(|&unit| other.must.contains(unit)).collect();
        self
    }

    fn set(&mut self, span: Span, holds: bool) {
        for unit in span.units() {
            self.may.set(unit, holds);
            self.must.set(unit, holds);
        }
    }

    /// Steps over `op`, and says whether it passes a pointer in or out. `links` are where calls leave their way back.
    fn pass(&mut self, op: &Op, links: &[Span]) -> bool {
        let destination = op.span(Role::Src0).filter(|_| matches!(op.kind(), Kind::Call | Kind::SetPc));
        let has_pointer = match destination {
            // A far branch, whose registers are of no further use.
            Some(pair) if op.target().is_some() => {
                self.set(pair, false);
                false
            }
            Some(pair) if op.kind() == Kind::SetPc && links.contains(&pair) => false,
            Some(pair) => !pair.units().all(|unit| self.must.contains(unit)),
            None => self.may.iter().any(|unit| op.reads(Span::new(unit, 1))),
        };
        op.uses(|used| {
            if used.writes {
                self.set(used.span, false);
            }
        });
        if let (Some(Reference::Distance { .. }), Some(half)) = (op.reference.as_deref(), op.span(Role::Dst)) {
            self.set(half, true);
        }
        has_pointer
    }
}

fn passes_pointers(function: &Function, links: &[Span]) -> bool {
    let Ok(cfg) = function.cfg() else { return true };
    let mut starts = vec![None; function.blocks.len()];
    starts[0] = Some(Holders::default());
    let mut waiting = vec![0];
    while let Some(block) = waiting.pop() {
        let mut holders: Holders = starts[block].unwrap_or_default();
        if function.blocks[block].ops.iter().any(|op| holders.pass(op, links)) {
            return true;
        }
        for &next in &cfg.successors[block] {
            let joined = starts[next].map_or(holders, |start| start.join(holders));
            if starts[next].replace(joined) != Some(joined) {
                waiting.push(next);
            }
        }
    }
    false
}

/// Whether `module`, which has no data, may call an address that it was given, or give one away.
pub(crate) fn has_function_pointers(module: &Module) -> bool {
    let calls = module.functions.iter().flat_map(Function::ops).filter(|op| op.kind() == Kind::Call);
    let mut links: Vec<Span> = calls.filter_map(|call| call.span(Role::Dst)).collect();
    links.dedup();
    module.functions.iter().any(|function| passes_pointers(function, &links))
}
