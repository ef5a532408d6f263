//! Pre-decodes one trace: straight-line code that runs on through conditional branches until an unconditional one.

use std::sync::{
    PoisonError,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use wavetank_isa::{Fidelity, Inst};

use super::{Body, Detail, Emitter, Flow, Kernel, Lowered, Op, TraceKey, canonical_name, plain_handler, unsupported};
use crate::{
    FaultKind, Step, Wave, matrix, memory, scalar,
    schedule::{Context, Stop, keep_in_step},
    simd::Simd,
    vector,
};

/// Bounds the stack depth where handlers are not tail calls, and how much code overlapping traces repeat.
const MOST_OPS: usize = 256;

pub(super) fn build(kernel: &Kernel, key: TraceKey) -> Vec<Op> {
    let mut e = Emitter::new(kernel, key);
    let mut marked = Vec::new();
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
        if let Ok(inst) = &inst {
            keep_in_step(&mut e, inst);
        }
        let before = e.len();
        if let (Ok(inst), true) = (&inst, key.observed.instructions) {
            let site = Box::new(kernel.site(e.address(), *inst, e.mode));
            e.charge(4);
            e.push(Op::new(plain_handler::<Announce>()).with_detail(Detail::Site(site)));
        }
        for half in inst.iter().flat_map(|inst| inst.dual().unwrap_or([*inst; 2])) {
            let name = half.name();
            // A trace is entered at its start, so the first of each name speaks for the rest.
            if !marked.contains(&name) {
                marked.push(name);
                if kernel.target.fidelity(half.opcode(), kernel.has_exact_sums).0 == Fidelity::Approximate {
                    e.push(Op::new(plain_handler::<Mark>()).with_detail(Detail::Approximation(name, false.into())));
                    e.compile_as(|_, op| has_run(op).1.load(Relaxed).then_some(()));
                }
            }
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

fn has_run(op: &Op) -> (&'static str, &AtomicBool) {
    let Some(Detail::Approximation(name, has_run)) = op.detail.as_deref() else { unreachable!() };
    (name, has_run)
}

struct Mark;

impl Body for Mark {
    #[inline(always)]
    fn run<V: Simd>(_: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        #[cold]
        #[inline(never)]
        fn tell(kernel: &Kernel, name: &'static str) {
            kernel.approximations.lock().unwrap_or_else(PoisonError::into_inner).push(name);
        }
        let (name, has_run) = has_run(op);
        if !has_run.load(Relaxed) {
            has_run.store(true, Relaxed);
            tell(cx.kernel, name);
        }
        Flow::Next
    }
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
        Some(("v", "illegal" | "mfma_ld_scale_b32") | ("s", "code_end" | "alloc_vgpr")) => {
            // The second only works as a prefix, and the last in a mode that no descriptor can ask for.
            Err(FaultKind::IllegalInstruction(format!("{name} cannot run here")))
        }
        Some(("s", rest)) if memory::is_scalar_access(rest) => memory::lower_scalar(e, inst, rest),
        Some(("s", rest)) if rest.contains("_f32") || rest.contains("_f16") => vector::lower_uniform(e, inst, rest),
        Some(("s", _)) => scalar::lower(e, inst, name),
        Some(("v", rest)) if rest.starts_with("mfma") || rest.starts_with("smfmac") => matrix::lower(e, inst),
        Some(("v", rest)) if rest.starts_with("wmma_") => matrix::lower_wmma(e, inst, &rest["wmma_".len()..]),
        Some(("v", rest)) if rest.starts_with("swmmac_") => matrix::lower_swmmac(e, inst, &rest["swmmac_".len()..]),
        Some(("v", rest)) if rest.starts_with("s_") => vector::lower_uniform(e, inst, &rest["s_".len()..]),
        Some(("v", _)) => vector::lower(e, inst, name),
        Some(("ds", rest)) => memory::lower_lds(e, inst, rest),
        Some((family @ ("global" | "flat" | "scratch" | "buffer" | "tbuffer"), rest)) => {
            memory::lower(e, inst, family, rest)
        }
        _ => Err(unsupported(inst)),
    }?;
    e.confine_exec(inst);
    Ok(())
}
