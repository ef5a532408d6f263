//! Removing what no store, branch or other effect depends on, cycles through loops included.

use super::blocks::clear_unreachable;
use crate::{
    Result,
    driver::Context,
    flow::{Liveness, Webs},
    ir::{Function, Kind, Op},
};

pub(super) fn run(function: &mut Function, _: &Context) -> Result {
    if function.is_modal() {
        return Ok(());
    }
    let cfg = clear_unreachable(function)?;
    let liveness = Liveness::of(function, &cfg);
    let mut webs = Webs::of(function, &cfg, &liveness);
    // A load that a compiler has left in is there for its effect on a cache.
    let loads_can_go = !function.ordered && !function.counts_on_memory_order();
    let has_effect = |op: &Op| {
        let mut changes_state = false;
        op.uses(|used| {
            changes_state |=
                used.writes && used.span.units().any(|unit| unit.is_shared_state() || function.pinned.contains(unit))
        });
        changes_state
            || !(op.kind().is_pure()
                || op.kind() == Kind::GetPc
                || op.kind() == Kind::Load && loads_can_go && !op.is_coherent())
    };
    let mut is_needed: Vec<Vec<bool>> =
        function.blocks.iter().map(|block| block.ops.iter().map(has_effect).collect()).collect();
    let mut writers = Vec::new();
    let mut waiting = Vec::new();
    for (block, flags) in is_needed.iter().enumerate() {
        for (index, &is_root) in flags.iter().enumerate() {
            waiting.extend(is_root.then_some((block, index)));
            for access in
                liveness.accesses(block, index).iter().filter(|access| access.writes && access.live_after && !is_root)
            {
                writers.extend(
                    webs.sides(&liveness, block, index, access.unit).map(|[_, web]| (webs.root(web), block, index)),
                );
            }
        }
    }
    writers.sort_unstable();
    let mut is_read = vec![false; webs.count()];
    while let Some((block, index)) = waiting.pop() {
        for access in liveness.accesses(block, index).iter().filter(|access| access.reads) {
            let Some(web) = webs.sides(&liveness, block, index, access.unit).map(|[web, _]| webs.root(web)) else {
                continue;
            };
            if !std::mem::replace(&mut is_read[web as usize], true) {
                let found = writers[writers.partition_point(|&(written, _, _)| written < web)..]
                    .iter()
                    .take_while(|&&(written, _, _)| written == web);
                waiting.extend(
                    found
                        .map(|&(_, block, index)| (block, index))
                        .filter(|&(block, index)| !std::mem::replace(&mut is_needed[block][index], true)),
                );
            }
        }
    }
    for (block, flags) in function.blocks.iter_mut().zip(is_needed) {
        let mut flags = flags.into_iter();
        block.ops.retain(|_| flags.next() == Some(true));
    }
    Ok(())
}
