//! An instruction as the hazard rules see it: its kinds, and what it does with each range of registers.

use super::{
    cure::{AluCounter, LONGEST_NOP},
    range::{RegisterRange, file},
};
use crate::{
    effects::Touch,
    inst::Inst,
    matrix::MatrixShape,
    operand::{Element, Encoding, Field, Role, Special, Value},
    operation::{Barrier, Class, Flow, Form, Opcode, Shuffle, Space, Unit, Verb},
    table::implicit,
    target::{Family, Generation, Target},
};

/// The kinds of instruction that rules tell apart, as bits. An instruction has several.
pub mod kind {
    /// Every instruction.
    pub const ANY: u64 = 1;
    /// Scalar arithmetic and control.
    pub const SALU: u64 = 1 << 1;
    /// Vector arithmetic, matrix instructions included.
    pub const VALU: u64 = 1 << 2;
    /// A scalar memory instruction.
    pub const SMEM: u64 = 1 << 3;
    /// A buffer instruction.
    pub const BUFFER: u64 = 1 << 4;
    /// A flat, global or scratch instruction.
    pub const FLAT: u64 = 1 << 5;
    /// An LDS instruction.
    pub const LDS: u64 = 1 << 6;
    /// An MFMA or SMFMAC that the matrix core runs: on gfx90a all but f64, and later all but f32 and f64.
    pub const XDL: u64 = 1 << 7;
    /// An f32 MFMA, after gfx90a.
    pub const SGEMM: u64 = 1 << 8;
    /// The 4x4 f64 MFMA.
    pub const DGEMM_4: u64 = 1 << 9;
    /// The 16x16 f64 MFMA.
    pub const DGEMM_16: u64 = 1 << 10;
    /// WMMA or SWMMAC.
    pub const WMMA: u64 = 1 << 11;
    /// A dot product.
    pub const DOT: u64 = 1 << 12;
    /// A transcendental.
    pub const TRANS: u64 = 1 << 13;
    /// It has DPP.
    pub const DPP: u64 = 1 << 14;
    /// `v_readlane` or `v_readfirstlane`.
    pub const READ_LANE: u64 = 1 << 15;
    /// `v_writelane`.
    pub const WRITE_LANE: u64 = 1 << 16;
    /// `v_permlane*`.
    pub const PERMLANE: u64 = 1 << 17;
    /// `v_div_fmas`.
    pub const DIV_FMAS: u64 = 1 << 18;
    /// An f64 fused multiply-add.
    pub const FMA_F64: u64 = 1 << 19;
    /// A vector compare.
    pub const COMPARE: u64 = 1 << 20;
    /// `v_nop`.
    pub const V_NOP: u64 = 1 << 21;
    /// SDWA or `op_sel` puts its result in a part of the register.
    pub const PARTIAL_RESULT: u64 = 1 << 22;
    /// What only LLVM takes for a partial result: bit 0 of a packed instruction's `op_sel_hi`, or `_sr_` FP4 in byte 0.
    pub const PACKED_HIGH: u64 = 1 << 23;
    /// It writes memory.
    pub const STORE: u64 = 1 << 24;
    /// It sends more than two dwords to vector memory, and has no scalar offset register to delay it.
    pub const WIDE_STORE: u64 = 1 << 25;
    /// A memory instruction whose result overwrites one of its own sources.
    pub const OVERWRITES_SOURCE: u64 = 1 << 26;
    /// It takes M0 without waiting for the scalar unit.
    pub const EARLY_M0: u64 = 1 << 27;
    /// `s_setreg`.
    pub const SETREG: u64 = 1 << 28;
    /// `s_getreg`.
    pub const GETREG: u64 = 1 << 29;
    /// `s_setvskip`.
    pub const SETVSKIP: u64 = 1 << 30;
    /// An `s_setreg` that covers MODE's VSKIP bit.
    pub const SETREG_VSKIP: u64 = 1 << 31;
    /// A return from a trap.
    pub const RFE: u64 = 1 << 32;
    /// A call.
    pub const CALL: u64 = 1 << 33;
    /// `s_nop`.
    pub const S_NOP: u64 = 1 << 34;
    /// The message that gives up the wave's vector registers.
    pub const DEALLOC: u64 = 1 << 35;
    /// A buffer load into LDS.
    pub const BUFFER_TO_LDS: u64 = 1 << 36;
    /// A scalar or vector memory instruction that has a result register.
    pub const RETURNS: u64 = 1 << 37;
    /// A WMMA that CDNA5's matrix core runs: all but that of f32.
    pub const DENSE_WMMA: u64 = 1 << 38;
    /// An SWMMAC of CDNA5.
    pub const SPARSE_WMMA: u64 = 1 << 39;
    /// An `s_setreg` of MODE.
    pub const SETREG_MODE: u64 = 1 << 40;
    /// `s_set_vgpr_msb`.
    pub const SET_MSBS: u64 = 1 << 41;
    /// A dual-issue pair.
    pub const PAIR: u64 = 1 << 42;

    /// Any vector memory instruction.
    pub const VMEM: u64 = BUFFER | FLAT;
    /// Any f64 MFMA.
    pub const DGEMM: u64 = DGEMM_4 | DGEMM_16;
    /// Any MFMA or SMFMAC.
    pub const MFMA: u64 = XDL | SGEMM | DGEMM;
}

/// What an instruction does with a register, as bits.
pub mod usage {
    /// It is read, named or not.
    pub const READ: u16 = 1;
    /// It is written, named or not.
    pub const WRITE: u16 = 1 << 1;
    /// The result operand.
    pub const RESULT: u16 = 1 << 2;
    /// A source operand that is not one of the next three.
    pub const SOURCE: u16 = 1 << 3;
    /// The addend of a matrix instruction or a dot product.
    pub const ADDEND: u16 = 1 << 4;
    /// A carry in, or `v_cndmask`'s selector.
    pub const MASK: u16 = 1 << 5;
    /// The lane number of `v_readlane` or `v_writelane`.
    pub const LANE: u16 = 1 << 6;
    /// The first source.
    pub const FIRST: u16 = 1 << 7;
    /// What a store or an atomic sends.
    pub const DATA: u16 = 1 << 8;
    /// It is tested for zero, as `src_vccz` or `src_execz`.
    pub const ZERO_TEST: u16 = 1 << 9;
}

const LOW_HALF: u8 = 1;
const HIGH_HALF: u8 = 2;
const BOTH_HALVES: u8 = LOW_HALF | HIGH_HALF;
const MODE: u16 = 1;
const TRAPSTS: u16 = 3;
const VSKIP_BIT: i32 = 28;
const SDWA_DWORD: i32 = 6;

/// A bit for each pair of one of these [`usage`]s and one of these [`file`](mod@file)s.
pub(super) const fn summary(usage: u16, mut files: u8) -> u64 {
    let mut bits = 0;
    while files != 0 {
        bits |= (usage as u64) << ((usage::ZERO_TEST.ilog2() + 1) * files.trailing_zeros());
        files &= files - 1;
    }
    bits
}

/// A range of registers, and its [`usage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Use {
    pub registers: RegisterRange,
    pub usage: u16,
    file: u8,
}

/// All that the rules need to know about an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    /// The operation.
    pub opcode: Opcode,
    /// Its [`kind`]s.
    pub kinds: u64,
    /// How long an MFMA takes, in units of four cycles, or a WMMA of CDNA5, in cycles. Otherwise 0.
    pub passes: u8,
    /// How many wait states it stands for.
    pub wait_states: u8,
    /// A bit for each [`AluCounter`] that it waits for.
    drained: u8,
    reads_indexed: bool,
    writes_indexed: bool,
    uses: Vec<Use>,
    /// The [`summary`] of all its uses.
    pub(super) summary: u64,
    /// The halves of its vector result that it writes.
    pub halves_written: u8,
    /// The vector registers of which it names a half, each with the halves whose values it takes.
    halves_read: Vec<(RegisterRange, u8)>,
}

impl Profile {
    /// The profile of `inst`.
    pub fn of(inst: &Inst) -> Self {
        let opcode = inst.opcode();
        let mut profile = Self {
            opcode,
            kinds: kind::ANY | kinds(inst) | when(opcode.class() == &Class::Pair, kind::PAIR),
            passes: 0,
            wait_states: 1,
            drained: 0,
            reads_indexed: inst.shape().reads & implicit::INDEXED != 0,
            writes_indexed: inst.shape().writes & implicit::INDEXED != 0,
            uses: Vec::with_capacity(10),
            summary: 0,
            halves_written: BOTH_HALVES,
            halves_read: Vec::new(),
        };
        if let Some(shape) = opcode.mfma() {
            let matrix_kind = matrix_kind(inst.target(), &shape);
            // Its `op_sel` picks scales, not halves.
            profile.kinds = profile.kinds & !kind::PACKED_HIGH | matrix_kind;
            profile.passes = passes(inst, &shape);
        }
        let is_cdna5 = inst.target().info().generation == Generation::Cdna5;
        if let Some(shape) = opcode.matrix().filter(|shape| is_cdna5 && shape.inputs[0] != Element::F32) {
            profile.kinds |= if shape.is_sparse { kind::SPARSE_WMMA } else { kind::DENSE_WMMA };
            profile.passes = wmma_cycles(inst, &shape);
        }
        if profile.is(kind::S_NOP) {
            profile.wait_states += inst.field(Field::Simm16).unwrap_or(0) as u8 % LONGEST_NOP;
        }
        if matches!(opcode, Opcode::SWaitAlu | Opcode::SWaitIdle) {
            let drained = AluCounter::ALL.into_iter().filter(|counter| counter.is_drained_by(inst));
            profile.drained = drained.fold(0, |bits, counter| bits | 1 << counter as u8);
        }
        match inst.dual() {
            Some(halves) => halves.iter().for_each(|half| profile.add_operands(half)),
            None => profile.add_operands(inst),
        }
        if profile.is(kind::DIV_FMAS) {
            profile.add(RegisterRange::VCC, usage::MASK);
        }
        profile.add_effects(inst);
        profile.add_hardware_register(inst);
        if profile.is(kind::VALU) && inst.target().info().has_true16 {
            profile.add_halves(inst);
        }
        let is_source =
            |result: RegisterRange| profile.registers(usage::SOURCE, !0).any(|source| source.overlaps(result));
        let result = profile.registers(usage::RESULT, !0).next().filter(|_| profile.is(kind::SMEM | kind::VMEM));
        profile.kinds |= result.map_or(0, |result| kind::RETURNS | when(is_source(result), kind::OVERWRITES_SOURCE));
        profile
    }

    /// Whether it has any of `kinds`.
    #[inline]
    pub fn is(&self, kinds: u64) -> bool {
        self.kinds & kinds != 0
    }

    /// Whether it waits until `counter` is zero.
    #[inline]
    pub fn drains(&self, counter: AluCounter) -> bool {
        self.drained >> counter as u8 & 1 != 0
    }

    /// Its registers that have any of these [`usage`]s and lie in any of these [`file`](mod@file)s.
    #[inline]
    pub fn registers(&self, usage: u16, files: u8) -> impl Iterator<Item = RegisterRange> + use<'_> {
        self.uses
            .iter()
            .filter(move |used| used.usage & usage != 0 && used.file & files != 0)
            .map(|used| used.registers)
    }

    /// Whether it touches `registers` only by naming halves of them, and takes the value of none of these `halves`.
    #[inline]
    pub fn ignores_halves(&self, registers: RegisterRange, halves: u8) -> bool {
        let ignored = self
            .halves_read
            .iter()
            .filter(|&&(register, read)| registers.contains(register) && read & halves == 0)
            .count();
        let read = || self.registers(usage::READ, file::VECTOR).map(|read| read.intersection(registers).len());
        ignored > 0 && read().sum::<usize>() <= ignored
    }

    /// A bit for each scalar register whose earlier read as a mask no longer matters after it.
    pub fn renewed_scalars(&self) -> u128 {
        // When LLVM reloads a spilled VCC, it takes the first of the two lane reads to renew both halves.
        let whole = |registers: RegisterRange| {
            if registers.file() == file::VCC && self.is(kind::READ_LANE) { RegisterRange::VCC } else { registers }
        };
        self.registers(usage::WRITE, file::SCALAR).fold(0, |bits, written| bits | whole(written).scalar_bits())
    }

    /// The vector operands whose values it takes.
    pub fn vector_inputs(&self) -> impl Iterator<Item = RegisterRange> + use<'_> {
        let result = if self.takes_result() { usage::RESULT } else { 0 };
        self.registers(usage::SOURCE | usage::ADDEND | result, file::VECTOR)
    }

    /// Whether the old value of its result is an input, and not only a part to be kept.
    fn takes_result(&self) -> bool {
        let keeps_lanes = match self.opcode.shuffle() {
            Some(Shuffle::OtherHalf) | None => self.is(kind::DPP),
            Some(shuffle) => shuffle == Shuffle::Write || shuffle.is_permlane(),
        };
        let merges = matches!(self.opcode, Opcode::VFmaMixloF16 | Opcode::VFmaMixhiF16);
        keeps_lanes || merges || self.opcode.accumulates() || self.opcode.verb() == Some(Verb::Swap)
    }

    /// Takes each register that is indexed at run time to be any from its base up. `vectors_are_indexed` says that
    /// `s_set_gpr_idx_on` is in force.
    pub fn widen_indexed(&mut self, vectors_are_indexed: bool) {
        let is_in_mode = vectors_are_indexed && self.is(kind::VALU);
        let indexed_file = if self.is(kind::VALU) { file::VECTOR } else { file::SGPR };
        for indexed in self.uses.iter_mut().filter(|used| used.file == indexed_file) {
            let is_written = indexed.usage & (usage::WRITE | usage::RESULT) != 0;
            if is_in_mode || if is_written { self.writes_indexed } else { self.reads_indexed } {
                indexed.registers = indexed.registers.and_above();
            }
        }
    }

    fn add(&mut self, registers: RegisterRange, usage: u16) {
        self.uses.push(Use { registers, usage, file: registers.file() });
        self.summary |= summary(usage, registers.file());
    }

    fn add_operands(&mut self, inst: &Inst) {
        let has_addend = self.is(kind::MFMA | kind::WMMA | kind::DOT);
        // The third source of a sparse product is its index.
        let is_sparse = self.opcode.matrix().is_some_and(|shape| shape.is_sparse);
        let adds_to_result = has_addend && (is_sparse || inst.operand_type(Role::Src2).is_none());
        for (role, operand) in inst.operands() {
            let is_mask = || inst.operand_type(role).is_some_and(|ty| ty.element == Element::LaneMask);
            let usage = match role {
                Role::Dst if adds_to_result => usage::RESULT | usage::ADDEND,
                Role::Dst | Role::CarryOut => usage::RESULT,
                Role::Src0 => usage::SOURCE | usage::FIRST,
                Role::Src1 if self.is(kind::READ_LANE | kind::WRITE_LANE) => usage::LANE,
                Role::Src2 if has_addend && !is_sparse => usage::ADDEND,
                Role::Src2 if is_mask() => usage::MASK,
                // An instruction of its own fetches these, ahead of the product.
                Role::ScaleA | Role::ScaleB if self.is(kind::WMMA) => continue,
                Role::Data0 | Role::Data1 => usage::SOURCE | usage::DATA,
                _ => usage::SOURCE,
            };
            match (operand.value, RegisterRange::of_operand(operand)) {
                (Value::Special(Special::Vccz), _) => self.add(RegisterRange::VCC, usage::ZERO_TEST),
                (Value::Special(Special::Execz), _) => self.add(RegisterRange::EXEC, usage::ZERO_TEST),
                (_, Some(registers)) => self.add(registers, usage),
                (_, None) => {}
            }
        }
    }

    fn add_halves(&mut self, inst: &Inst) {
        let named = |role| inst.half(role).map_or(BOTH_HALVES, |is_high| if is_high { HIGH_HALF } else { LOW_HALF });
        // Where halves are registers of their own, a mixed product takes only the half of its result that it keeps.
        let has_halves = inst.target().info().family != Family::Gfx9;
        let halves = |role| match (role, inst.opcode()) {
            (Role::Dst, Opcode::VFmaMixloF16) if has_halves => HIGH_HALF,
            (Role::Dst, Opcode::VFmaMixhiF16) if has_halves => LOW_HALF,
            _ => named(role),
        };
        let registers =
            || inst.operands().filter_map(|(role, operand)| Some((role, RegisterRange::of_operand(operand)?)));
        let reads_result = self.takes_result();
        self.halves_written = if self.opcode.verb() == Some(Verb::Swap) { BOTH_HALVES } else { named(Role::Dst) };
        for (_, register) in
            registers().filter(|&(role, register)| register.file() == file::VECTOR && halves(role) != BOTH_HALVES)
        {
            let sources =
                registers().filter(|&(role, other)| other.overlaps(register) && (role != Role::Dst || reads_result));
            self.halves_read.push((register, sources.fold(0, |read, (role, _)| read | halves(role))));
        }
        self.halves_read.sort_unstable();
        self.halves_read.dedup();
    }

    fn add_effects(&mut self, inst: &Inst) {
        let mut touches = Vec::with_capacity(12);
        inst.touches(|touch| touches.push(touch));
        touches.sort_unstable_by_key(|touch| touch.first);
        self.add_runs(touches.iter().filter(|touch| touch.reads), usage::READ);
        self.add_runs(touches.iter().filter(|touch| touch.writes), usage::WRITE);
    }

    fn add_runs<'t>(&mut self, touches: impl Iterator<Item = &'t Touch>, usage: u16) {
        let first_run = self.uses.len();
        for next in touches.filter_map(|touch| RegisterRange::of_run(touch.first, touch.count)) {
            if !self.uses[first_run..].last_mut().is_some_and(|run| run.registers.extend(next)) {
                self.add(next, usage);
            }
        }
    }

    fn add_hardware_register(&mut self, inst: &Inst) {
        if self.is(kind::SETREG | kind::GETREG) {
            let bits = inst.field(Field::Simm16).unwrap_or(0);
            let number = bits as u16 & 63;
            let first_bit = bits >> 6 & 31;
            let extent = bits >> 11 & 31;
            self.add(RegisterRange::hardware(number), if self.is(kind::SETREG) { usage::WRITE } else { usage::READ });
            self.kinds |= when(self.is(kind::SETREG) && number == MODE, kind::SETREG_MODE);
            if self.is(kind::SETREG_MODE) && (first_bit..=first_bit + extent).contains(&VSKIP_BIT) {
                self.kinds |= kind::SETREG_VSKIP;
            }
        } else if self.is(kind::SETVSKIP) {
            self.add(RegisterRange::hardware(MODE), usage::WRITE);
        } else if self.is(kind::RFE) {
            self.add(RegisterRange::hardware(TRAPSTS), usage::READ);
        }
    }
}

fn when(condition: bool, kinds: u64) -> u64 {
    if condition { kinds } else { 0 }
}

fn kinds(inst: &Inst) -> u64 {
    let opcode = inst.opcode();
    match opcode.unit() {
        Unit::Scalar => kind::SALU | scalar_kinds(inst),
        Unit::ScalarMemory => kind::SMEM | when(inst.operand(Role::Data0).is_some(), kind::STORE),
        Unit::Lds => {
            let is_global = inst.is_set(Field::Gds) || *opcode.class() == Class::Barrier(Barrier::Grid);
            let is_by_lane = opcode.access().is_some_and(|access| access.form == Form::ByLane);
            kind::LDS | when(is_global || is_by_lane, kind::EARLY_M0)
        }
        Unit::VectorMemory if inst.encoding() == Encoding::Buffer => kind::BUFFER | vector_memory_kinds(inst),
        Unit::VectorMemory => kind::FLAT | vector_memory_kinds(inst),
        Unit::Vector | Unit::Matrix if opcode == Opcode::VDual => kind::VALU,
        Unit::Vector | Unit::Matrix => kind::VALU | operation_kinds(opcode) | encoding_kinds(inst),
    }
}

fn scalar_kinds(inst: &Inst) -> u64 {
    match inst.opcode() {
        Opcode::SNop => kind::S_NOP,
        Opcode::SSetregB32 | Opcode::SSetregImm32B32 => kind::SETREG,
        Opcode::SGetregB32 => kind::GETREG,
        Opcode::SSetvskip => kind::SETVSKIP,
        Opcode::SSetVgprMsb => kind::SET_MSBS,
        Opcode::SSendmsg if inst.releases_vgprs() => kind::DEALLOC,
        Opcode::SSendmsg | Opcode::SSendmsghalt | Opcode::STtracedata => kind::EARLY_M0,
        opcode => match opcode.class() {
            Class::Flow(Flow::ReturnFromTrap) => kind::RFE,
            Class::Flow(Flow::Call | Flow::CallIndirect) => kind::CALL,
            Class::Arithmetic(arithmetic) => when(arithmetic.indexed.is_some(), kind::EARLY_M0),
            _ => 0,
        },
    }
}

fn vector_memory_kinds(inst: &Inst) -> u64 {
    let data = inst.operand(Role::Data0);
    let has_offset_register = inst.operand(Role::ScalarOffset).and_then(RegisterRange::of_operand).is_some();
    let moves_lds = inst.goes_through_lds();
    let is_buffer_load =
        inst.opcode().is_load() && inst.opcode().access().is_some_and(|access| access.space == Space::Buffer);
    when(data.is_some() || moves_lds, kind::STORE)
        | when(data.is_some_and(|data| data.dwords > 2) && !has_offset_register, kind::WIDE_STORE)
        | when(moves_lds, if is_buffer_load { kind::BUFFER_TO_LDS } else { kind::EARLY_M0 })
}

fn operation_kinds(opcode: Opcode) -> u64 {
    match *opcode.class() {
        Class::Arithmetic(arithmetic) => match arithmetic.verb {
            Verb::DivFmas => kind::DIV_FMAS,
            Verb::Fma => when(arithmetic.result == Element::F64, kind::FMA_F64),
            verb => when(verb.is_transcendental(), kind::TRANS) | when(verb.is_dot(), kind::DOT),
        },
        Class::Compare(_) => kind::COMPARE,
        Class::Matrix(shape) => when(shape.is_wmma, kind::WMMA),
        Class::Shuffle(Shuffle::Read | Shuffle::ReadFirst) => kind::READ_LANE,
        Class::Shuffle(Shuffle::Write) => kind::WRITE_LANE,
        Class::Shuffle(shuffle) => when(shuffle.is_permlane(), kind::PERMLANE),
        Class::Padding => kind::V_NOP,
        _ => 0,
    }
}

fn encoding_kinds(inst: &Inst) -> u64 {
    let has_bits = |field, bits| inst.field(field).is_some_and(|value| value & bits != 0);
    match inst.encoding() {
        Encoding::Sdwa => when(inst.field(Field::DstSel).is_some_and(|part| part != SDWA_DWORD), kind::PARTIAL_RESULT),
        Encoding::E64 => {
            // Conversions to 8 and 4 bits choose a byte of the result with two bits of `op_sel`.
            let conversion = inst.opcode().small_float();
            let picks_byte = conversion.is_some_and(|conversion| conversion.result_bits() == 8);
            let selectors = if picks_byte { 0b1100 } else { 0b1000 };
            if has_bits(Field::OpSel, selectors) {
                kind::PARTIAL_RESULT
            } else {
                let is_random_fp4 =
                    conversion.is_some_and(|conversion| conversion.to == Element::Fp4 && conversion.is_stochastic);
                when(is_random_fp4, kind::PACKED_HIGH)
            }
        }
        Encoding::Packed => when(has_bits(Field::OpSelHi, 1), kind::PACKED_HIGH),
        _ => when(inst.has_dpp(), kind::DPP),
    }
}

fn matrix_kind(target: Target, shape: &MatrixShape) -> u64 {
    match (shape.inputs[0], shape.size) {
        (Element::F64, 4) => kind::DGEMM_4,
        (Element::F64, _) => kind::DGEMM_16,
        (Element::F32, _) if target.info().generation != Generation::Cdna2 => kind::SGEMM,
        _ => kind::XDL,
    }
}

fn passes(inst: &Inst, shape: &MatrixShape) -> u8 {
    let generation = inst.target().info().generation;
    let is_fast = match shape.inputs[0] {
        Element::F64 if shape.size == 4 => return 4,
        Element::F64 => return if generation == Generation::Cdna4 { 16 } else { 8 },
        Element::F32 => false,
        // Formats 0 and 1 have eight bits.
        Element::F8f6f4 => [Field::Cbsz, Field::Blgp].into_iter().all(|format| inst.field(format) > Some(1)),
        _ => shape.blocks == 1 && generation != Generation::Cdna2,
    };
    (shape.size / if is_fast { 4 } else { 2 }) as u8
}

fn wmma_cycles(inst: &Inst, shape: &MatrixShape) -> u8 {
    let is_fp4 = |format| inst.field(format).is_some_and(|code| Element::F8F6F4[code as usize] == Element::Fp4);
    match shape.inputs[0] {
        Element::Iu8 => 16,
        Element::Fp8 | Element::Bf8 if shape.depth == 64 => 4,
        Element::F8f6f4 if is_fp4(Field::Cbsz) && is_fp4(Field::Blgp) => 4,
        _ => 8,
    }
}
