//! Where code has a form that its GPU gets wrong. [`Erratum`] says what each one is.

use wavetank_isa::{
    Counter, Direction, Element, Encoding, Erratum, Field, Inst, Opcode, Register, Role, Target, Value, WaveSize,
    hazard::RegisterRange,
};
use wavetank_object::KernelDescriptor;

use crate::{Analysis, Graph, Place, Program, in_flight::InFlight};

/// How many instructions after a trap are searched for the code that halts the wave.
pub const HALT_REACH: usize = 8;
/// The value of the field `scope` that stands for the whole system.
const SYSTEM_SCOPE: i32 = 3;
/// The counters that a store at system scope waits for.
pub const SYSTEM_STORE_COUNTERS: [Counter; 3] = [Counter::Load, Counter::Store, Counter::Scalar];

/// The erratum that `inst` has wherever it stands, if any.
pub fn erratum_of(inst: &Inst) -> Option<Erratum> {
    let has_form = |erratum: &Erratum| match erratum {
        Erratum::MadOverlap => overlaps_a_factor(inst),
        Erratum::PlainFp8Conversion => {
            matches!(inst.opcode(), Opcode::VCvtF32Fp8 | Opcode::VCvtF32Bf8) && inst.encoding() == Encoding::E32
        }
        Erratum::NegativeScratchOffset => {
            inst.encoding() == Encoding::Scratch && inst.operand(Role::Base).is_some() && offset_of(inst) < 0
        }
        Erratum::UniformF16Constant => {
            let facts = inst.opcode().arithmetic();
            let is_constant = |value| matches!(value, Value::Int(_) | Value::Float(_));
            facts.is_some_and(|facts| facts.is_uniform && facts.source == Element::F16)
                && inst.operand(Role::Src0).is_some_and(|source| is_constant(source.value))
        }
        _ => false,
    };
    inst.target().info().errata.iter().copied().find(has_form)
}

/// Whether `opcode` is one that [`Erratum::MadOverlap`] is about.
pub fn is_wide_mad(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::VMadU64U32 | Opcode::VMadI64I32)
}

fn overlaps_a_factor(inst: &Inst) -> bool {
    let registers = |role| inst.operand(role).and_then(RegisterRange::of_operand);
    let overlaps = |role| registers(role).zip(registers(Role::Dst)).is_some_and(|(factor, dst)| factor.overlaps(dst));
    is_wide_mad(inst.opcode()) && (overlaps(Role::Src0) || overlaps(Role::Src1))
}

fn offset_of(inst: &Inst) -> i32 {
    inst.field(Field::Offset).unwrap_or(0)
}

/// Whether `inst` is a trap that its GPU may pass over, and none of the instructions that `follow` it ends the wave.
pub fn trap_falls_through(inst: &Inst, follow: impl Iterator<Item = Inst>) -> bool {
    let is_halting = |next: Inst| matches!(next.opcode(), Opcode::SSendmsgRtnB32 | Opcode::SSethalt);
    inst.is_fatal_trap()
        && inst.target().suffers(Erratum::TrapFallsThrough)
        && !follow.take(HALT_REACH).take_while(|next| next.opcode().flow().is_none()).any(is_halting)
}

/// The register that holds the count of `inst`, if that is a 64-bit shift that goes wrong unless the wave has the next.
pub fn exposed_shift_count(inst: &Inst) -> Option<u32> {
    let is_wide_shift = matches!(inst.opcode(), Opcode::VLshlrevB64 | Opcode::VLshrrevB64 | Opcode::VAshrrevI64);
    if !is_wide_shift || !inst.target().suffers(Erratum::ShiftCountLast) {
        return None;
    }
    let Value::Vgpr(number) = inst.operand(Role::Src0)?.value else { return None };
    let count = u32::from(number);
    (count + 1).is_multiple_of(inst.target().info().vgpr_granule).then_some(count)
}

/// How many more scalar registers a kernel must start with.
pub fn missing_input_sgprs(descriptor: &KernelDescriptor, target: Target) -> u32 {
    if !target.suffers(Erratum::FewInputSgprs) || descriptor.wave_size(target) != WaveSize::Wave32 {
        return 0;
    }
    let ids = (0..3).filter(|&axis| descriptor.workgroup_id_enabled(axis)).count() as u32;
    let inputs = descriptor.user_sgpr_count() + ids + u32::from(descriptor.workgroup_info_enabled());
    Erratum::FEWEST_INPUT_SGPRS.saturating_sub(inputs)
}

/// Whether `inst` is a store that must wait for all earlier accesses.
pub fn is_exposed_system_store(inst: &Inst) -> bool {
    inst.target().suffers(Erratum::EarlySystemStore)
        && inst.opcode().access().is_some_and(|access| access.direction == Direction::Store)
        && inst.field(Field::Scope) == Some(SYSTEM_SCOPE)
}

/// Whether `inst` is a scratch access that goes wrong if the low bits of its two addresses carry.
pub fn has_two_scratch_addresses(inst: &Inst) -> bool {
    inst.encoding() == Encoding::Scratch
        && inst.target().suffers(Erratum::ScratchCarry)
        && inst.operand(Role::Addr).is_some()
        && inst.operand(Role::Base).is_some()
}

/// The last of `earlier` that writes the first register of the operand that plays `role` in `inst`.
fn writer_of<'a>(inst: &Inst, role: Role, earlier: &'a [Inst]) -> Option<&'a Inst> {
    let register = Register::named_by(inst.operand(role)?.value)?;
    earlier.iter().rev().find(|other| other.effects().writes.contains(&register))
}

/// The lowest two bits of the constant among the sources of `inst`.
fn low_bits_of_constant(inst: &Inst) -> Option<i32> {
    [Role::Src0, Role::Src1].into_iter().find_map(|role| match inst.operand(role)?.value {
        Value::Int(number) => Some(i32::from(number) & 3),
        Value::Literal(bits) => Some(bits as i32 & 3),
        _ => None,
    })
}

/// Whether the `earlier` instructions of its block show that the addresses of `inst` can carry.
///
/// Compilers use this form wherever they know the low bits, and machine code does not say what they knew. So it is
/// reported only where the vector address has just been loaded, or masked in a way that keeps enough of those bits.
/// A scalar register is taken to be aligned, as the stack pointer is, unless a constant has just been added to it.
fn shows_scratch_carry(inst: &Inst, earlier: &[Inst]) -> bool {
    let most_in_lane = writer_of(inst, Role::Addr, earlier).and_then(|writer| match writer.opcode() {
        Opcode::VAndB32 => low_bits_of_constant(writer),
        opcode => opcode.is_load().then_some(3).filter(|_| writer.encoding() != Encoding::Scratch),
    });
    let addition = writer_of(inst, Role::Base, earlier).filter(|writer| writer.opcode() == Opcode::SAddI32);
    let scalar = (addition.and_then(low_bits_of_constant).unwrap_or(0) + offset_of(inst)) & 3;
    most_in_lane.is_some_and(|most| most + scalar > 3)
}

fn reads_vccz(inst: &Inst) -> bool {
    matches!(inst.opcode(), Opcode::SCbranchVccz | Opcode::SCbranchVccnz)
}

/// Whether `inst` writes only a half of VCC, or `None` if it writes none of it.
fn writes_half_of_vcc(inst: &Inst) -> Option<bool> {
    let mut dwords = 0;
    inst.touches(|touch| {
        if touch.writes && matches!(touch.first, Register::VccLo | Register::VccHi) {
            dwords += touch.count;
        }
    });
    (dwords > 0).then_some(dwords == 1)
}

/// Whether some of `insts` could make VCCZ stale, and others read it. It is much quicker than [`stale_vccz_branches`].
pub fn may_have_stale_vccz<'a>(mut insts: impl Iterator<Item = &'a Inst> + Clone) -> bool {
    insts.clone().any(|inst| reads_vccz(inst) && inst.target().suffers(Erratum::StaleVccz))
        && insts.any(|inst| writes_half_of_vcc(inst) == Some(true))
}

/// The branches on VCCZ before which, on some path, the last write to VCC was to a half of it.
pub fn stale_vccz_branches(graph: &Graph) -> Vec<Place> {
    if !may_have_stale_vccz(graph.blocks.iter().flat_map(|block| &block.insts)) {
        return Vec::new();
    }
    Analysis::new(graph).run(false, |is_stale, place, found| {
        let inst = &graph[place];
        found.extend((*is_stale && reads_vccz(inst)).then_some(place));
        *is_stale = writes_half_of_vcc(inst).unwrap_or(*is_stale);
    })
}

/// The volatile stores at system scope that can start while other accesses are unfinished.
///
/// A relaxed atomic store has the same bits and needs no wait. Only a volatile one is itself waited for at once.
fn early_system_stores(graph: &Graph) -> Vec<Place> {
    let is_volatile = |place: Place| {
        let next = graph.blocks[place.block].insts.get(place.index + 1);
        is_exposed_system_store(&graph[place]) && next.is_some_and(|next| next.waits().eq([(Counter::Store, 0)]))
    };
    if !graph.insts().any(|(place, _)| is_volatile(place)) {
        return Vec::new();
    }
    let analysis = Analysis::new(graph);
    // Keeping each operation tells those that are really unfinished from what a counter only might hold.
    analysis.run(InFlight::at_entry(&analysis, true), |state, place, found| {
        let mut unfinished = state.pending.iter().filter(|pending| pending.operation.is_some());
        if is_volatile(place) && unfinished.any(|pending| SYSTEM_STORE_COUNTERS.contains(&pending.ticket.counter)) {
            found.push(place);
        }
        state.pass(&analysis, place);
    })
}

impl Program {
    /// Each erratum in this code, with its instruction. `descriptor` is that of the kernel, if it is one.
    pub fn errata(&self, descriptor: Option<&KernelDescriptor>) -> Vec<(Erratum, Place)> {
        let graph = &self.graph;
        let mut found = Vec::new();
        for (place, inst) in graph.insts() {
            let mut note = |erratum| found.push((erratum, place));
            erratum_of(inst).into_iter().for_each(&mut note);
            let earlier = &graph.blocks[place.block].insts[..place.index];
            if has_two_scratch_addresses(inst) && shows_scratch_carry(inst, earlier) {
                note(Erratum::ScratchCarry);
            }
            if inst.is_fatal_trap() && self.open_traps.contains(&self.address(place)) {
                note(Erratum::TrapFallsThrough);
            }
            // A function that a pointer might lead to may be meant for another kernel.
            let Some(descriptor) = descriptor.filter(|_| self.is_certain[place.block]) else { continue };
            if exposed_shift_count(inst).is_some_and(|count| count + 1 == descriptor.vgpr_count(inst.target())) {
                note(Erratum::ShiftCountLast);
            }
            if place == (Place { block: 0, index: 0 }) && missing_input_sgprs(descriptor, inst.target()) > 0 {
                note(Erratum::FewInputSgprs);
            }
        }
        found.extend(stale_vccz_branches(graph).into_iter().map(|place| (Erratum::StaleVccz, place)));
        found.extend(early_system_stores(graph).into_iter().map(|place| (Erratum::EarlySystemStore, place)));
        found
    }
}
