//! The timing model's costs, for one wave alone. Addresses are not known here, so every load hits in L2.

use wavetank_timing::Cost;

use crate::ir::Op;

/// The cycles for which an instruction holds its wave, and those after which its result can be used.
pub fn issue_and_latency(op: &Op) -> (u32, u32) {
    let cost = Cost::of(op.inst());
    (cost.busy, cost.latency)
}

/// The cycles that `ops` take, if all that came before them is ready.
pub fn cycles(ops: &[Op]) -> u64 {
    let mut now = 0;
    let mut ready = rustc_hash::FxHashMap::default();
    for op in ops {
        let (issue, latency) = issue_and_latency(op);
        op.uses(|used| now = used.span.units().filter_map(|unit| ready.get(&unit).copied()).fold(now, u64::max));
        op.uses(|used| {
            ready.extend(used.span.units().filter(|_| used.writes).map(|unit| (unit, now + u64::from(latency))))
        });
        now += u64::from(issue);
    }
    now
}
