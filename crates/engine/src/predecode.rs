//! Pre-decodes one trace: straight-line code that runs on through conditional branches until an unconditional one.

use std::sync::{
    Arc, PoisonError,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use wavetank_isa::{Class, Fidelity, Inst, Opcode, Target, Unit};
use wavetank_object::KernelDescriptor;

use crate::{
    fault::{DispatchError, FaultKind},
    guest_memory::AddressSpace,
    matrix, memory,
    observer::Events,
    ops::{
        Announcer, Body, Context, Emitter, Flow, Kernel, Lowered, Op, Pace, TraceKey, announce, call_builtin,
        keep_in_step, plain_handler, unsupported,
    },
    scalar,
    simd::{Simd, VectorLevel},
    vector,
    wave::Wave,
};

/// Bounds the stack depth where handlers are not tail calls, and how much code overlapping traces repeat.
const MOST_OPS: usize = 256;

impl Kernel {
    /// The kernel whose descriptor lies at `descriptor_address`. Its code must be mapped as executable in `memory`,
    /// and must not change while the kernel lives.
    pub fn new(
        target: Target,
        level: VectorLevel,
        memory: Arc<AddressSpace>,
        descriptor: KernelDescriptor,
        descriptor_address: u64,
    ) -> Result<Self, DispatchError> {
        Self::predecoded_by(build, target, level, memory, descriptor, descriptor_address)
    }
}

fn build(kernel: &Kernel, key: TraceKey) -> Vec<Op> {
    let mut e = Emitter::new(kernel, key);
    let mut announcer = Announcer::default();
    let mut seen = Vec::new();
    while !e.has_ended() {
        if e.len() >= MOST_OPS && announcer.is_between_blocks() {
            e.begin(0);
            scalar::jump(&mut e, 0);
            break;
        }
        let decoded = kernel.instruction_in(e.mode, e.next_address());
        e.begin(decoded.as_ref().map_or(0, Inst::size));
        match decoded {
            Ok(inst) if e.mode.skips_vectors() && !inst.opcode().unit().is_scalar() => {}
            Ok(inst) => {
                announcer.begin(&mut e, kernel);
                if !e.has_ended() {
                    add_instruction(&mut e, kernel, &inst, &mut seen);
                }
            }
            Err(fault) => end_with(&mut e, fault),
        }
    }
    e.finish()
}

/// `seen` has the operations that the trace has so far.
fn add_instruction(e: &mut Emitter, kernel: &Kernel, inst: &Inst, seen: &mut Vec<Opcode>) {
    // A wave that comes to an access in this way has been kept in step already.
    if e.pace != Pace::AtAccess {
        keep_in_step(e, inst);
    }
    let before = e.len();
    let observed = e.observed;
    if announce(e, kernel, inst) {
        e.observed = Events::NONE;
    }
    for half in inst.dual().unwrap_or([*inst; 2]) {
        // A trace is entered at its start, so the first use of an operation speaks for the rest.
        if !seen.contains(&half.opcode()) {
            seen.push(half.opcode());
            mark_if_approximate(e, kernel, &half);
        }
    }
    if let Err(fault) = call_builtin(e, kernel).and_then(|()| lower(e, inst)) {
        e.truncate(before);
        end_with(e, fault);
    }
    e.observed = observed;
}

/// The fault is only raised if a wave gets here: what follows a branch may be data.
fn end_with(e: &mut Emitter, fault: FaultKind) {
    e.action(move |_, cx| cx.fail(fault.clone(), None));
    e.end();
}

fn mark_if_approximate(e: &mut Emitter, kernel: &Kernel, inst: &Inst) {
    let (fidelity, _) = kernel.target.fidelity(inst.opcode(), kernel.has_exact_sums);
    if fidelity == Fidelity::Approximate {
        let approximation = Approximation { name: inst.name(), has_run: false.into() };
        e.push(Op::new(plain_handler::<Mark>()).with_detail(approximation));
        e.compile_as(|_, op| op.detail::<Approximation>().has_run.load(Relaxed).then_some(()));
    }
}

struct Approximation {
    name: &'static str,
    has_run: AtomicBool,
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
        let Approximation { name, has_run } = op.detail();
        if !has_run.load(Relaxed) {
            has_run.store(true, Relaxed);
            tell(cx.kernel, name);
        }
        Flow::Next
    }
}

/// Whether it is float arithmetic on scalar registers, which is the vector unit's in all but name.
fn is_uniform_float(opcode: Opcode) -> bool {
    let is_scalar = opcode.unit() == Unit::Scalar;
    match opcode.class() {
        Class::Arithmetic(facts) => {
            facts.is_uniform || is_scalar && (facts.source.is_float() || facts.result.is_float())
        }
        Class::Compare(facts) => is_scalar && facts.element.is_float(),
        _ => false,
    }
}

/// Hands an instruction to its family.
fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    if let Some(halves) = inst.dual() {
        return vector::lower_dual(e, &halves);
    }
    let opcode = inst.opcode();
    // The second only works as a prefix, and the last in a mode that no descriptor can ask for.
    if matches!(opcode, Opcode::VIllegal | Opcode::VMfmaLdScaleB32 | Opcode::SCodeEnd | Opcode::SAllocVgpr) {
        return Err(FaultKind::IllegalInstruction(format!("{} cannot run here", inst.name())));
    }
    match (opcode.unit(), *opcode.class()) {
        _ if is_uniform_float(opcode) => vector::lower_uniform(e, inst),
        (Unit::Scalar, _) | (Unit::ScalarMemory, Class::Other) => scalar::lower(e, inst),
        (Unit::ScalarMemory, _) => memory::lower_scalar(e, inst),
        (Unit::Vector, _) => vector::lower(e, inst),
        (Unit::Matrix, Class::Matrix(shape)) => matrix::lower(e, inst, shape),
        (Unit::Matrix, _) => Err(unsupported(inst)),
        (Unit::Lds, _) => memory::lower_lds(e, inst),
        (Unit::VectorMemory, _) => memory::lower(e, inst),
    }?;
    e.confine_exec(inst);
    Ok(())
}
