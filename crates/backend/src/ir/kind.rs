//! What sort of thing an instruction does, as far as passes care.

use wavetank_isa::{Encoding, Field, Inst, Role};

/// The sort of an instruction. One that fits nothing else is [`Kind::Effect`], which no pass moves or removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Scalar arithmetic, with no effect but on its registers.
    Scalar,
    /// Vector arithmetic, likewise.
    Vector,
    /// Matrix arithmetic, likewise.
    Matrix,
    /// A load into registers, or a shuffle through the LDS unit.
    Load,
    /// A load whose result goes to LDS.
    LoadToLds,
    /// A store.
    Store,
    /// An atomic, which may return a value.
    Atomic,
    /// A write-back, an invalidation, or another request to a memory unit.
    Cache,
    /// Any part of a workgroup barrier.
    Barrier,
    /// A wait for memory counters.
    Wait,
    /// An instruction that only spaces or groups the ones around it.
    Padding,
    /// `s_branch`.
    Jump,
    /// A conditional branch.
    Branch,
    /// The end of the wave.
    End,
    /// `s_setpc_b64`: a return, a tail call or a far jump.
    SetPc,
    /// A call.
    Call,
    /// `s_getpc_b64`.
    GetPc,
    /// Anything else.
    Effect,
}

/// The unit that executes an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Engine {
    Scalar,
    Vector,
    Matrix,
    Lds,
    Memory,
}

impl Engine {
    /// Every engine.
    pub const ALL: [Self; 5] = [Self::Scalar, Self::Vector, Self::Matrix, Self::Lds, Self::Memory];

    /// Its name in reports.
    pub const fn name(self) -> &'static str {
        ["scalar", "vector", "matrix", "lds", "memory"][self as usize]
    }

    /// The engine that executes `inst`.
    pub fn of(inst: &Inst) -> Self {
        match inst.encoding() {
            Encoding::Scalar => Self::Scalar,
            Encoding::Lds => Self::Lds,
            Encoding::ScalarMemory | Encoding::Buffer | Encoding::Flat | Encoding::Global | Encoding::Scratch => {
                Self::Memory
            }
            Encoding::Packed if starts_with_any(inst.name(), &["v_mfma", "v_smfmac", "v_wmma", "v_swmmac"]) => {
                Self::Matrix
            }
            _ => Self::Vector,
        }
    }
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

impl Kind {
    /// The sort of `inst`.
    pub fn of(inst: &Inst) -> Self {
        match (Engine::of(inst), inst.name()) {
            (Engine::Scalar, name) => Self::of_scalar(inst, name),
            (Engine::Matrix, _) => Self::Matrix,
            (Engine::Vector, "v_nop") => Self::Padding,
            (Engine::Vector, "v_pipeflush" | "v_illegal" | "v_clrexcp") => Self::Effect,
            (Engine::Vector, name) if starts_with_any(name, &["v_movrel", "v_swaprel"]) => Self::Effect,
            (Engine::Vector, _) => Self::Vector,
            (Engine::Lds, name) => match &name[3..] {
                _ if inst.field(Field::Gds) == Some(1) => Self::Atomic,
                rest if starts_with_any(rest, &["read", "load", "permute", "bpermute", "swizzle"]) => Self::Load,
                rest if starts_with_any(rest, &["write", "store_"]) => Self::Store,
                _ => Self::Atomic,
            },
            (Engine::Memory, name) if name.contains("_load_") => {
                if inst.operand(Role::Dst).is_some() {
                    Self::Load
                } else {
                    Self::LoadToLds
                }
            }
            (Engine::Memory, name) if name.contains("_store_") => Self::Store,
            (Engine::Memory, name) if name.contains("_atomic_") => Self::Atomic,
            (Engine::Memory, _) => Self::Cache,
        }
    }

    fn of_scalar(inst: &Inst, name: &str) -> Self {
        match &name[2..] {
            "branch" => Self::Jump,
            "setpc_b64" => Self::SetPc,
            "getpc_b64" => Self::GetPc,
            "swappc_b64" | "call_b64" => Self::Call,
            "nop" | "delay_alu" | "clause" | "waitcnt_depctr" | "wait_alu" => Self::Padding,
            "wait_event" => Self::Effect,
            rest if rest.starts_with("wait") => Self::Wait,
            rest if rest.starts_with("cbranch") => Self::Branch,
            rest if starts_with_any(rest, &["endpgm", "code_end"]) => Self::End,
            rest if rest.starts_with("barrier") => Self::Barrier,
            rest if starts_with_any(rest, &["get", "sendmsg", "movrel", "subvector"]) => Self::Effect,
            rest if starts_with_any(rest, &["cmp", "bitcmp"]) || inst.operand(Role::Dst).is_some() => Self::Scalar,
            _ => Self::Effect,
        }
    }

    /// Whether it has no effect but on the registers that it writes.
    pub fn is_pure(self) -> bool {
        matches!(self, Self::Scalar | Self::Vector | Self::Matrix)
    }

    /// Whether it goes to a memory unit.
    pub fn is_memory(self) -> bool {
        matches!(self, Self::Load | Self::LoadToLds | Self::Store | Self::Atomic | Self::Cache)
    }

    /// Whether it must be the last of its block.
    pub fn ends_block(self) -> bool {
        matches!(self, Self::Jump | Self::Branch | Self::End | Self::SetPc)
    }
}
