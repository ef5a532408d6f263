//! Operations, and what each one does. The build makes [`Opcode`] and its facts from `tables/operations.txt`.
//!
//! An operation is one meaning, whatever each GPU calls it: `ds_read_b32` and `ds_load_b32` are both
//! [`Opcode::DsLoadB32`]. It works the other way too: `s_waitcnt` is [`Opcode::SWaitAll`] on the GPUs that ignore its
//! operand. So code never reads a mnemonic. It matches on the opcode, or on the [`Class`] in [`Opcode::info`].

mod access;
mod arithmetic;
mod control;

use std::{fmt, sync::LazyLock};

use rustc_hash::FxHashMap;

pub use access::{Access, Atomic, Cache, Direction, Form, Half, Space};
pub use arithmetic::{Arithmetic, Compare, Indexed, Predicate, SavedExec, Shuffle, SmallFloat, Verb};
pub use control::{Barrier, Condition, Flow, Wait};

use crate::{counter::Counter, fidelity::Evidence, matrix::MatrixShape, operand::Element, selection::Part};

include!(concat!(env!("OUT_DIR"), "/operations.rs"));

/// An operation's row of the table.
#[derive(Debug)]
pub struct OpcodeInfo {
    /// Its name in the table, for messages that concern no one GPU. [`Target::spell`](crate::Target::spell) gives a
    /// GPU's own.
    pub name: &'static str,
    /// What executes it.
    pub unit: Unit,
    /// What it does.
    pub class: Class,
    pub(crate) raises: Raises,
    pub(crate) evidence: Evidence,
}

/// The part of a compute unit that executes an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// Scalar arithmetic and control.
    Scalar,
    /// Vector arithmetic.
    Vector,
    /// Matrix products.
    Matrix,
    /// Scalar loads, stores and atomics, and the scalar cache.
    ScalarMemory,
    /// The local data share, and the shuffles that go through it.
    Lds,
    /// Buffer, flat, global and scratch accesses, and their caches.
    VectorMemory,
}

/// What an operation does, with the facts that tell it from the others of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// It computes registers from registers, within each lane.
    Arithmetic(Arithmetic),
    /// It tests its sources, for SCC or for a lane mask.
    Compare(Compare),
    /// It converts to or from a float of at most eight bits, or rounds stochastically.
    SmallFloat(SmallFloat),
    /// It multiplies matrices that are spread over the wave.
    Matrix(MatrixShape),
    /// It moves values between lanes.
    Shuffle(Shuffle),
    /// A load, a store or an atomic.
    Access(Access),
    /// A request to a cache, which moves no value to or from a register.
    Cache(Cache),
    /// It may go on elsewhere than at the next instruction.
    Flow(Flow),
    /// It waits for memory counters.
    Wait(Wait),
    /// It synchronises waves.
    Barrier(Barrier),
    /// It sends a message to the hardware or the host.
    Message,
    /// It only spaces or groups the instructions around it.
    Padding,
    /// It can change how fast a wave runs or what a profiler sees, but no result.
    Hint,
    /// A VOPD pair. Its [halves](crate::Inst::dual) have operations of their own.
    Pair,
    /// One of a kind: code that cares matches on its opcode, and other code must assume any effect.
    Other,
}

/// How an operation moves values between lanes. DPP is no part of this: it belongs to an encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lanes {
    /// Each lane's result comes from that lane's sources, or from scalars.
    Own,
    /// By a [`Shuffle`].
    Shuffled,
    /// A load hands each lane elements that other lanes addressed.
    Transposed,
    /// Each element of a product needs a row and a column.
    Matrix,
}

/// The counter that an operation raises, before targets merge some of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Raises {
    Nothing,
    Always(Counter),
    /// That of loads if it returns a value, and otherwise that of stores.
    ByResult,
}

impl Opcode {
    /// Every operation, each at the index of its number.
    pub fn all() -> &'static [Self] {
        &ALL
    }

    /// The first operation in the table that has these facts. It finds a relative of another: the same access with
    /// another width, or the same compare without its write to EXEC.
    pub fn find(unit: Unit, class: Class) -> Option<Self> {
        static BY_FACTS: LazyLock<FxHashMap<(Unit, Class), Opcode>> =
            LazyLock::new(|| ALL.iter().rev().map(|&opcode| ((opcode.unit(), *opcode.class()), opcode)).collect());
        BY_FACTS.get(&(unit, class)).copied()
    }

    /// The plainest arithmetic of `unit` that computes `verb` from and to one type, if there is any.
    pub fn computing(unit: Unit, verb: Verb, element: Element) -> Option<Self> {
        Self::find(unit, Class::Arithmetic(Arithmetic { verb, result: element, source: element, ..Arithmetic::PLAIN }))
    }

    /// The compare of `unit` that takes two operands and leaves EXEC alone, if there is one.
    pub fn comparing(unit: Unit, predicate: Predicate, element: Element) -> Option<Self> {
        Self::find(unit, Class::Compare(Compare { predicate, element, ..Compare::PLAIN }))
    }

    /// The plain load or store of this many dwords, if there is one.
    pub fn moving_dwords(unit: Unit, direction: Direction, space: Space, dwords: u32) -> Option<Self> {
        let count = u8::try_from(dwords).ok()?;
        Self::find(unit, Class::Access(Access { direction, space, count, ..Access::PLAIN }))
    }

    /// Its row of the table.
    #[inline]
    pub fn info(self) -> &'static OpcodeInfo {
        &INFOS[self as usize]
    }

    /// What executes it.
    #[inline]
    pub fn unit(self) -> Unit {
        self.info().unit
    }

    /// What it does.
    #[inline]
    pub fn class(self) -> &'static Class {
        &self.info().class
    }

    /// Its facts, if it is arithmetic.
    #[inline]
    pub fn arithmetic(self) -> Option<&'static Arithmetic> {
        match self.class() {
            Class::Arithmetic(arithmetic) => Some(arithmetic),
            _ => None,
        }
    }

    /// What it computes, if it is arithmetic.
    #[inline]
    pub fn verb(self) -> Option<Verb> {
        self.arithmetic().map(|arithmetic| arithmetic.verb)
    }

    /// Its facts, if it is a compare.
    #[inline]
    pub fn compare(self) -> Option<&'static Compare> {
        match self.class() {
            Class::Compare(compare) => Some(compare),
            _ => None,
        }
    }

    /// Its facts, if it converts small floats.
    #[inline]
    pub fn small_float(self) -> Option<&'static SmallFloat> {
        match self.class() {
            Class::SmallFloat(conversion) => Some(conversion),
            _ => None,
        }
    }

    /// Its shape, if it is any matrix product.
    #[inline]
    pub fn matrix(self) -> Option<MatrixShape> {
        match *self.class() {
            Class::Matrix(shape) => Some(shape),
            _ => None,
        }
    }

    /// Its shape, if it is an MFMA or SMFMAC.
    #[inline]
    pub fn mfma(self) -> Option<MatrixShape> {
        self.matrix().filter(|shape| !shape.is_wmma)
    }

    /// Its pattern, if it is a shuffle.
    #[inline]
    pub fn shuffle(self) -> Option<Shuffle> {
        match *self.class() {
            Class::Shuffle(shuffle) => Some(shuffle),
            _ => None,
        }
    }

    /// Its facts, if it is a load, a store or an atomic.
    #[inline]
    pub fn access(self) -> Option<&'static Access> {
        match self.class() {
            Class::Access(access) => Some(access),
            _ => None,
        }
    }

    /// What it does to memory, if it is an atomic.
    #[inline]
    pub fn atomic(self) -> Option<Atomic> {
        match self.access()?.direction {
            Direction::Atomic(atomic) => Some(atomic),
            Direction::Load | Direction::Store => None,
        }
    }

    /// Whether it is a load, to registers or to LDS.
    #[inline]
    pub fn is_load(self) -> bool {
        self.access().is_some_and(|access| access.direction == Direction::Load)
    }

    /// Whether it is a store.
    #[inline]
    pub fn is_store(self) -> bool {
        self.access().is_some_and(|access| access.direction == Direction::Store)
    }

    /// Where it goes on, if that need not be the next instruction.
    #[inline]
    pub fn flow(self) -> Option<Flow> {
        match *self.class() {
            Class::Flow(flow) => Some(flow),
            _ => None,
        }
    }

    /// How it moves values between lanes.
    pub fn lanes(self) -> Lanes {
        match self.class() {
            Class::Shuffle(_) => Lanes::Shuffled,
            Class::Matrix(_) => Lanes::Matrix,
            Class::Access(access) if access.form == Form::Transposed => Lanes::Transposed,
            _ => Lanes::Own,
        }
    }

    /// Whether it computes a result from the old value of its destination, rather than only keep a part of it.
    pub fn accumulates(self) -> bool {
        match self.class() {
            Class::Arithmetic(arithmetic) => arithmetic.accumulates,
            Class::Matrix(shape) => shape.is_sparse,
            _ => false,
        }
    }
}

impl Unit {
    /// Whether it is the vector ALU or the matrix core, which share their registers and most of their rules.
    #[inline]
    pub fn is_vector_alu(self) -> bool {
        matches!(self, Self::Vector | Self::Matrix)
    }

    /// Whether it works once for the wave, whatever EXEC holds.
    #[inline]
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::Scalar | Self::ScalarMemory)
    }
}

impl fmt::Debug for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.info().name)
    }
}
