//! Pre-decodes one trace: straight-line code that runs on through conditional branches until an unconditional one.

use wavetank_isa::Inst;

use super::{Body, Detail, Emitter, Flow, Kernel, Lowered, Op, TraceKey, canonical_name, plain_handler, unsupported};
use crate::{
    Step, Wave, matrix, memory, scalar,
    schedule::{Context, Stop},
    simd::Simd,
    vector,
};

/// Bounds the stack depth where handlers are not tail calls, and how much code overlapping traces repeat.
const MOST_OPS: usize = 256;

pub(super) fn build(kernel: &Kernel, key: TraceKey) -> Vec<Op> {
    let mut e = Emitter::new(kernel, key);
    while !e.has_ended() {
        if e.len() >= MOST_OPS {
            e.begin(0);
            scalar::jump(&mut e, 0);
            break;
        }
        let inst = kernel.instruction_at(e.next_address());
        e.begin(inst.as_ref().map_or(0, Inst::size));
        if e.mode.skips_vectors() && inst.as_ref().is_ok_and(|inst| !inst.name().starts_with("s_")) {
            continue;
        }
        let before = e.len();
        if let (Ok(inst), true) = (&inst, key.observed) {
            let site = Box::new(kernel.site(e.address(), *inst, e.mode));
            e.charge(4);
            e.push(Op::new(plain_handler::<Announce>()).with_detail(Detail::Site(site)));
        }
        // An error is only raised if a wave gets here: what follows a branch may be data.
        if let Err(kind) = inst.and_then(|inst| lower(&mut e, &inst)) {
            e.truncate(before);
            e.action(move |_, cx| cx.fail(kind.clone(), None));
            e.end();
        }
    }
    e.finish()
}

struct Announce;

impl Body for Announce {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let Some(Detail::Site(site)) = op.detail.as_deref() else { unreachable!() };
        match cx.observer.as_mut().map(|observer| observer.instruction(wave, site)) {
            Some(Step::Suspend) => cx.stop(Stop::Preempted),
            Some(Step::Poll) => cx.stop(Stop::Polling),
            _ => Flow::Next,
        }
    }
}

fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    if let Some(halves) = inst.dual() {
        return vector::lower_dual(e, &halves);
    }
    let name = &*canonical_name(inst);
    match name.split_once('_') {
        Some(("s", rest)) if memory::is_scalar_access(rest) => memory::lower_scalar(e, inst, rest),
        Some(("s", rest)) if rest.contains("_f32") || rest.contains("_f16") => vector::lower_uniform(e, inst, rest),
        Some(("s", _)) => scalar::lower(e, inst, name),
        Some(("v", rest)) if rest.starts_with("mfma") || rest.starts_with("smfmac") => matrix::lower(e, inst),
        Some(("v", rest)) if rest.starts_with("wmma_") => matrix::lower_wmma(e, inst, &rest["wmma_".len()..]),
        Some(("v", rest)) if rest.starts_with("s_") => vector::lower_uniform(e, inst, &rest["s_".len()..]),
        Some(("v", _)) => vector::lower(e, inst, name),
        Some(("ds", rest)) => memory::lower_lds(e, inst, rest),
        Some((family @ ("global" | "flat" | "scratch" | "buffer"), rest)) => memory::lower(e, inst, family, rest),
        _ => Err(unsupported(inst)),
    }?;
    e.confine_exec(inst);
    Ok(())
}
