//! What each host does with each of the guests' operations.
//!
//! An operation that the host has with the same meaning needs no entry: it keeps its bits, or is encoded anew. The
//! entries here are for those that the host lacks, and for those that it has with another meaning.

use std::sync::OnceLock;

use wavetank_backend::ir::Op;
use wavetank_isa::{
    Access, Atomic, Barrier, Cache, Class, Condition, Direction, Element, Erratum, Flow, Form, MatrixShape, Opcode,
    Predicate, Space, Target, Unit, Verb,
};

use super::{atomic, bits, floats, lanes, lds_loads, matrix, small_floats};
use crate::{
    PAIRS,
    emitter::{Emitter, VOCABULARY},
    rdna::{self, errata, memory, scalar, vector},
};

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// It keeps its bits.
    Same,
    /// It is encoded anew, as this operation.
    As(Opcode),
    Expand(fn(&mut Emitter, &Op)),
    Refuse(&'static str),
}
use Rule::*;

const SCALAR_WRITE: Rule = Refuse("RDNA's scalar unit cannot write memory");
const DEBUGGING: Rule = Refuse("it belongs to the guest's debugger or trap handler");

/// The rule for `opcode` on `host`, unless no guest has that operation or there is no rule for it.
pub(super) fn rule(opcode: Opcode, host: Target) -> Option<Rule> {
    static BY_HOST: [OnceLock<Vec<Option<Rule>>>; Target::ALL.len()] = [const { OnceLock::new() }; _];
    let rules = BY_HOST[host as usize].get_or_init(|| {
        let mut rules = vec![None; Opcode::all().len()];
        for opcode in PAIRS.iter().flat_map(|(guest, _)| guest.opcodes()) {
            rules[opcode as usize] = choose(opcode, host);
        }
        rules
    });
    rules[opcode as usize]
}

fn choose(opcode: Opcode, host: Target) -> Option<Rule> {
    if let Some(rule) = on_every_host(opcode, host) {
        Some(rule)
    } else if host.shares_encodings_with(VOCABULARY) {
        host.has(opcode).then_some(Same)
    } else {
        on_rdna(opcode, host).or(host.has(opcode).then_some(As(opcode)))
    }
}

/// What is new in gfx950, and what has FP8, which is OCP's on gfx950 and FNUZ on gfx942.
fn on_every_host(opcode: Opcode, host: Target) -> Option<Rule> {
    use Opcode::*;
    Some(match opcode {
        VCvtPkBf16F32 => Expand(floats::pack_bf16),
        VCvtPkF16F32 => Expand(floats::pack_f16),
        VCvtF32Bf16 => Expand(floats::widen_bf16),
        VDot2F32Bf16 | VDot2cF32Bf16 => Expand(floats::dot_bf16),
        VMinimum3F32 | VMaximum3F32 | VPkMinimum3F16 | VPkMaximum3F16 => Expand(floats::extreme),
        VBitop3B16 | VBitop3B32 => Expand(bits::truth_table),
        VPrngB32 => Expand(bits::random),
        VAshrPkI8I32 | VAshrPkU8I32 => Expand(bits::shift_and_pack),
        VPermlane16SwapB32 | VPermlane32SwapB32 => Expand(lanes::swap_rows),
        VMfmaLdScaleB32 => Refuse("it is not followed by the product that it scales"),
        SGetregB32 | SSetregB32 | SSetregImm32B32 => Expand(scalar::hardware_register),
        _ => match opcode.class() {
            Class::SmallFloat(_) => Expand(small_floats::convert),
            Class::Matrix(shape) => product(opcode, shape, host),
            Class::Access(access) => match (access.form, access.direction) {
                (Form::Transposed, _) => Expand(lds_loads::transposed),
                (Form::ThroughLds, _) if !host.has(opcode) => Expand(lds_loads::through_registers),
                (_, Direction::Atomic(Atomic::Add)) if access.element.is_float() && !host.has(opcode) => {
                    Expand(atomic::in_a_loop)
                }
                _ => return None,
            },
            _ => return None,
        },
    })
}

fn product(opcode: Opcode, shape: &MatrixShape, host: Target) -> Rule {
    let has_wmma = host.info().wmma_layout.is_some();
    match shape.inputs[0] {
        _ if has_wmma && shape.is_sparse => Refuse("sparse matrix products are translated only for CDNA hosts"),
        Element::Fp8 | Element::Bf8 | Element::F8f6f4 => Expand(matrix::in_steps),
        Element::F16 | Element::Bf16 | Element::I8 if has_wmma && shape.blocks == 1 => Expand(rdna::matrix::by_wmma),
        _ if has_wmma => Expand(rdna::matrix::by_elements),
        _ if host.has(opcode) => Same,
        _ if shape.is_sparse => Expand(matrix::in_steps),
        _ => Expand(matrix::in_halves),
    }
}

fn on_rdna(opcode: Opcode, host: Target) -> Option<Rule> {
    match opcode.unit() {
        Unit::Scalar => scalar_on_rdna(opcode),
        Unit::Vector | Unit::Matrix => vector_on_rdna(opcode, host),
        Unit::ScalarMemory => scalar_memory_on_rdna(opcode),
        Unit::Lds | Unit::VectorMemory => memory_on_rdna(opcode, host),
    }
}

fn scalar_on_rdna(opcode: Opcode) -> Option<Rule> {
    use Opcode::*;
    Some(match opcode {
        SFf0I32B32 | SFf0I32B64 => Expand(scalar::first_zero),
        SWaitcnt => Expand(rdna::wait_for_all),
        SBarrier => Expand(scalar::barrier),
        SSleep | SSendmsg => Expand(scalar::with_checked_immediate),
        SSetvskip => Expand(scalar::set_skip_flag),
        SSetGprIdxOn | SSetGprIdxOff | SSetGprIdxIdx | SSetGprIdxMode => Expand(scalar::set_index),
        SSethalt | SSetkill | SSendmsghalt | STtracedata | SEndpgmSaved | SEndpgmOrderedPsDone => DEBUGGING,
        _ => match opcode.class() {
            Class::Compare(compare) if compare.has_immediate => Expand(scalar::compare_with_immediate),
            Class::Flow(Flow::Fork | Flow::ForkIndirect | Flow::Join) => Refuse("RDNA has no stack of branches"),
            Class::Flow(Flow::Branch(Condition::Debugger) | Flow::ReturnFromTrap) => DEBUGGING,
            _ => return None,
        },
    })
}

fn vector_on_rdna(opcode: Opcode, host: Target) -> Option<Rule> {
    use Opcode::*;
    let is_extreme = |verb| matches!(verb, Verb::Min | Verb::Max | Verb::Min3 | Verb::Max3 | Verb::Med3);
    Some(match opcode {
        // These differ only in clearing the other half, which encoding anew sees to.
        VFmaLegacyF16 => As(VFmaF16),
        VDivFixupLegacyF16 => As(VDivFixupF16),
        VMadLegacyI16 => As(VMadI16),
        VMadLegacyU16 => As(VMadU16),
        VAccvgprReadB32 | VAccvgprWriteB32 | VAccvgprMovB32 | VMovB64 => Expand(vector::copy),
        VPkAddF32 | VPkMulF32 | VPkFmaF32 | VPkMovB32 => Expand(vector::pair_of_dwords),
        VLshlAddU64 => Expand(vector::shift_and_add),
        VMadU64U32 | VMadI64I32 if host.suffers(Erratum::MadOverlap) => Expand(errata::wide_mad),
        _ if vector::explicit_form(opcode).is_some() => Expand(vector::with_explicit_operands),
        VDot2I32I16 | VDot2U32U16 | VDot4I32I8 | VDot8I32I4 => Expand(vector::integer_dot),
        VMacF16 | VMadF16 | VMadakF16 | VMadmkF16 | VMadLegacyF16 => Refuse("RDNA has no unfused multiply-add"),
        VExpLegacyF32 | VLogLegacyF32 | VScreenPartition4seB32 => {
            Refuse("it serves graphics, and RDNA has no equal of it")
        }
        VClrexcp => DEBUGGING,
        _ => match opcode.class() {
            Class::Compare(compare) if compare.writes_exec => Expand(vector::compare_into_exec),
            Class::Compare(compare) if matches!(compare.predicate, Predicate::Never | Predicate::Always) => {
                Expand(vector::constant_compare)
            }
            Class::Arithmetic(arithmetic)
                if is_extreme(arithmetic.verb) && arithmetic.source.is_float() && !host.info().has_ieee_mode =>
            {
                Expand(vector::extreme)
            }
            _ => return None,
        },
    })
}

fn scalar_memory_on_rdna(opcode: Opcode) -> Option<Rule> {
    Some(match opcode.class() {
        _ if opcode == Opcode::SDcacheInvVol => As(Opcode::SDcacheInv),
        _ if matches!(opcode, Opcode::SMemtime | Opcode::SMemrealtime) => Expand(scalar::clock),
        Class::Access(Access { direction: Direction::Atomic(_), space: Space::Global, .. }) => {
            Expand(atomic::scalar_in_one_lane)
        }
        Class::Access(Access { direction: Direction::Store | Direction::Atomic(_), .. }) => SCALAR_WRITE,
        Class::Access(Access { space: Space::Scratch, .. }) => Refuse("RDNA's scalar unit cannot read scratch"),
        Class::Cache(Cache::WriteBack | Cache::Discard) => SCALAR_WRITE,
        Class::Cache(Cache::Probe) => DEBUGGING,
        _ => return None,
    })
}

fn memory_on_rdna(opcode: Opcode, host: Target) -> Option<Rule> {
    use Opcode::*;
    let permutes_halves_apart = host.info().permute_lanes < 64;
    Some(match opcode {
        // Encoding anew exchanges their data.
        DsCmpstB32 => As(DsCmpstoreB32),
        DsCmpstB64 => As(DsCmpstoreB64),
        DsCmpstRtnB32 => As(DsCmpstoreRtnB32),
        DsCmpstRtnB64 => As(DsCmpstoreRtnB64),
        DsBpermuteB32 if permutes_halves_apart => Expand(rdna::lanes::pull_across_halves),
        DsPermuteB32 if permutes_halves_apart => Expand(rdna::lanes::push_across_halves),
        _ => match *opcode.class() {
            Class::Cache(_) => Expand(memory::cache),
            Class::Barrier(Barrier::Grid) => Refuse("RDNA's runtimes set up no global wave sync"),
            Class::Access(Access { form: Form::Formatted | Form::Typed, .. }) => {
                Refuse("RDNA numbers the formats of buffers otherwise")
            }
            Class::Access(access) => match access.direction {
                Direction::Load if access.half.is_some() => Expand(memory::load_half),
                Direction::Atomic(Atomic::Wrap) => Expand(atomic::in_a_loop),
                Direction::Atomic(Atomic::Min | Atomic::Max | Atomic::CompareSwap) if access.element.is_float() => {
                    Expand(atomic::in_a_loop)
                }
                Direction::Atomic(Atomic::Swap | Atomic::CompareSwap) => return None,
                Direction::Atomic(Atomic::Add) if !access.element.is_float() => return None,
                Direction::Atomic(_) if access.space != Space::Lds && !host.info().has_remote_atomics => {
                    Expand(atomic::on_any_memory)
                }
                _ => return None,
            },
            _ => return None,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operation_of_a_guest_has_a_rule_that_its_hosts_can_follow() {
        for (guest, hosts) in PAIRS {
            for &host in hosts {
                for opcode in guest.opcodes() {
                    match rule(opcode, host) {
                        None => panic!("{host} has no rule for {opcode:?}"),
                        Some(Same) => assert!(host.has(opcode), "{host} has no {opcode:?}"),
                        Some(As(new)) => assert!(host.has(new), "{host} has no {new:?}"),
                        Some(Expand(_) | Refuse(_)) => {}
                    }
                }
            }
        }
    }
}
