//! What one instruction costs, whatever its addresses.
//!
//! On CDNA a SIMD has its turn every four cycles. The figures for issue are from AMD's thread traces of MI300 and MI350,
//! and those of the matrix cores from its manuals.

use wavetank_isa::{Barrier, Class, Element, Inst, Opcode, Role, Unit, WaveSize, hazard::Profile};

use crate::Calibration;

/// For a GPU with no calibration, latencies of the right size: of the scalar cache, LDS and global memory.
const ROUGH_LATENCIES: [u32; 3] = [40, 64, 400];
/// A transcendental takes so many times as long as an addition.
const TRANSCENDENTAL_TURNS: u32 = 4;

/// What an instruction occupies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Pipe {
    /// Only its wave.
    None,
    Branch,
    Wait,
    Barrier,
    Scalar,
    Vector,
    Matrix,
    Lds,
    ScalarMemory,
    VectorMemory,
}

/// The cycles of an instruction that meets no other.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// What it occupies.
    pub pipe: Pipe,
    /// For how long it holds its wave.
    pub issue: u32,
    /// For how long it holds its pipe.
    pub busy: u32,
    /// When its result can be used. A load from global memory is taken to hit in L2.
    pub latency: u32,
}

fn latencies(inst: &Inst) -> [u32; 3] {
    Calibration::of(inst.target()).map_or(ROUGH_LATENCIES, |Calibration { parameters, .. }| {
        [parameters.scalar_latency, parameters.lds_latency, parameters.l2_latency].map(|cycles| cycles as u32)
    })
}

fn dwords(inst: &Inst, role: Role) -> u32 {
    inst.operand(role).map_or(0, |operand| operand.dwords.into())
}

/// How many times as long as an addition a vector instruction takes.
fn vector_turns(inst: &Inst) -> u32 {
    match inst.opcode().class() {
        Class::Arithmetic(arithmetic) if arithmetic.verb.is_transcendental() => {
            TRANSCENDENTAL_TURNS * if arithmetic.result == Element::F64 { 2 } else { 1 }
        }
        Class::SmallFloat(_) => dwords(inst, Role::Dst).max(dwords(inst, Role::Src0)).div_ceil(2).max(1),
        _ => 1,
    }
}

impl Cost {
    /// That of `inst`, on its own GPU.
    pub fn of(inst: &Inst) -> Self {
        // A SIMD that runs wave32 takes 32 lanes a cycle, and has a turn in every cycle.
        let is_narrow = inst.target().info().default_wave == WaveSize::Wave32;
        let turn = if is_narrow { 1 } else { 4 };
        let vector = inst.wave().lanes() / if is_narrow { 32 } else { 16 };
        let [scalar_latency, lds_latency, global_latency] = latencies(inst);
        let plain = |pipe, issue, latency| Self { pipe, issue, busy: issue, latency };
        let opcode = inst.opcode();
        match (opcode.unit(), opcode.class()) {
            (Unit::Matrix, class) => {
                let busy = 4 * u32::from(Some(Profile::of(inst).passes).filter(|&passes| passes > 0).unwrap_or(4));
                // The scales are an instruction of their own.
                let is_scaled = matches!(class, Class::Matrix(shape) if shape.is_scaled);
                Self { pipe: Pipe::Matrix, issue: vector * (1 + u32::from(is_scaled)), busy, latency: busy }
            }
            (Unit::Vector, _) => {
                let issue = vector * vector_turns(inst);
                plain(Pipe::Vector, issue, issue.max(4))
            }
            (Unit::Lds, _) => {
                // The address, and then each register of data, goes over one bus.
                let sent = 1 + dwords(inst, Role::Data0) + dwords(inst, Role::Data1);
                plain(Pipe::Lds, vector * sent, lds_latency)
            }
            (Unit::ScalarMemory, _) => plain(Pipe::ScalarMemory, turn, scalar_latency),
            (Unit::VectorMemory, _) => plain(Pipe::VectorMemory, vector, global_latency),
            (Unit::Scalar, Class::Wait(_)) => plain(Pipe::Wait, turn, 0),
            (Unit::Scalar, Class::Barrier(Barrier::Whole)) => plain(Pipe::Barrier, 3 * turn, 0),
            (Unit::Scalar, Class::Flow(_)) => plain(Pipe::Branch, 2 * turn, 0),
            (Unit::Scalar, _) if opcode == Opcode::SNop => {
                plain(Pipe::None, turn * u32::from(Profile::of(inst).wait_states), 0)
            }
            (Unit::Scalar, Class::Padding | Class::Hint) => plain(Pipe::None, turn, 0),
            (Unit::Scalar, _) => plain(Pipe::Scalar, turn, turn.max(2)),
        }
    }
}
