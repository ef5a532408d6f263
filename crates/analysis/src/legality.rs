//! The rules that span the operands of one instruction. Decoding and building have checked each operand alone.

use wavetank_isa::{Element, Field, Inst, Opcode, Operand, Role, Special, Value, Verb, hazard::RegisterRange};

/// Why an instruction that can be encoded does not work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Illegal {
    #[error("it reads {used} scalar registers or literals, and the constant bus carries {limit}")]
    ConstantBus { used: usize, limit: usize },
    #[error("its result overlaps its source {0}")]
    ResultOverlapsSource(RegisterRange),
    #[error("its addend {0} overlaps its result in part")]
    AddendOverlapsResult(RegisterRange),
    #[error("its two halves read v{0} and v{1} through the same port of one register bank")]
    DualBanks(u16, u16),
    #[error("its two halves both write {0}")]
    DualResults(RegisterRange),
    #[error("its lane mask is not in scalar registers")]
    MaskSource,
    #[error("with DPP, this GPU takes its second source only from a vector register")]
    DppSource,
    #[error("this GPU's dot products cannot select halves")]
    DotSelect,
}

impl Illegal {
    /// The rule's name in reports.
    pub fn rule(&self) -> &'static str {
        match self {
            Self::ConstantBus { .. } => "constant-bus",
            Self::ResultOverlapsSource(_) => "result-overlaps-source",
            Self::AddendOverlapsResult(_) => "addend-overlaps-result",
            Self::DualBanks(..) => "dual-issue-banks",
            Self::DualResults(_) => "dual-issue-results",
            Self::MaskSource => "mask-source",
            Self::DppSource => "dpp-source",
            Self::DotSelect => "dot-op-sel",
        }
    }

    /// What to do about it.
    pub fn fix(&self) -> &'static str {
        match self {
            Self::ConstantBus { .. } => "move one of the scalar operands into a vector register first",
            Self::ResultOverlapsSource(_) => "give the result registers of its own",
            Self::AddendOverlapsResult(_) => "make the addend the same registers as the result, or wholly other ones",
            Self::DualBanks(..) => "renumber one of the two registers, or issue the halves apart",
            Self::DualResults(_) => "give each half a result of its own",
            Self::MaskSource => "make the mask with a compare, into VCC or scalar registers",
            Self::DppSource => "move the second source into a vector register first",
            Self::DotSelect => "leave out op_sel and op_sel_hi, and arrange the halves first",
        }
    }
}

/// Every rule that `inst` breaks.
pub fn illegalities(inst: &Inst) -> Vec<Illegal> {
    if !inst.opcode().unit().is_vector_alu() {
        return Vec::new();
    }
    let banks = inst.dual().and_then(|halves| dual_results(halves).or_else(|| dual_banks(halves)));
    [constant_bus(inst), overlap(inst), banks, source_kinds(inst), dot_select(inst)].into_iter().flatten().collect()
}

fn source_kinds(inst: &Inst) -> Option<Illegal> {
    let value = |role| inst.operand(role).map(|operand| operand.value);
    let has_mask = inst.operand_type(Role::Src2).is_some_and(|ty| ty.element == Element::LaneMask);
    if has_mask && !matches!(value(Role::Src2)?, Value::Sgpr(_) | Value::Ttmp(_) | Value::Special(_)) {
        return Some(Illegal::MaskSource);
    }

    let is_scalar = !matches!(value(Role::Src1)?, Value::Vgpr(_));
    (inst.has_dpp() && is_scalar && !inst.target().info().dpp_takes_scalars).then_some(Illegal::DppSource)
}

fn dot_select(inst: &Inst) -> Option<Illegal> {
    let selects = inst.field(Field::OpSel)? != 0 || inst.field(Field::OpSelHi)? != 0b111;
    let is_dot = inst.opcode().verb().is_some_and(Verb::is_dot);
    (is_dot && selects && !inst.target().info().dot_selects_halves).then_some(Illegal::DotSelect)
}

const SOURCES: [Role; 5] = [Role::Src0, Role::Src1, Role::Src2, Role::ScaleA, Role::ScaleB];

fn constant_bus(inst: &Inst) -> Option<Illegal> {
    let opcode = inst.opcode();
    let is_wide_shift = matches!(opcode, Opcode::VLshlrevB64 | Opcode::VLshrrevB64 | Opcode::VAshrrevI64);
    let limit = if is_wide_shift { 1 } else { inst.target().info().constant_bus };

    let mut values = Vec::new();
    let mut carry = |value: (Value, u8)| {
        if !values.contains(&value) {
            values.push(value);
        }
    };
    let halves = inst.dual();
    for half in halves.as_ref().map_or(std::slice::from_ref(inst), |halves| halves) {
        for (role, Operand { value, dwords, .. }) in half.operands().filter(|(role, _)| SOURCES.contains(role)) {
            match value {
                Value::Vgpr(_) | Value::Agpr(_) | Value::Int(_) | Value::Float(_) | Value::Special(Special::Null) => {}
                // A lane number in M0 takes another way.
                Value::Special(Special::M0) if opcode == Opcode::VWritelaneB32 && role == Role::Src1 => {}
                _ => carry((value, dwords)),
            }
        }
    }
    let names_vcc =
        || inst.operands().any(|(_, operand)| operand.value == Value::Special(Special::VccLo) && operand.dwords == 2);
    if opcode.verb() == Some(Verb::DivFmas) && !names_vcc() {
        carry((Value::Special(Special::VccLo), (inst.wave().lanes() / 32) as u8));
    }
    if opcode.arithmetic().is_some_and(|arithmetic| arithmetic.indexed.is_some()) {
        carry((Value::Special(Special::M0), 1));
    }
    (values.len() > limit).then_some(Illegal::ConstantBus { used: values.len(), limit })
}

fn overlap(inst: &Inst) -> Option<Illegal> {
    let registers = |role| inst.operand(role).and_then(RegisterRange::of_operand);
    let has_block_scale = inst.opcode().small_float().is_some_and(|conversion| conversion.has_block_scale);
    if has_block_scale || matches!(inst.opcode().verb(), Some(Verb::QsadPk | Verb::Mqsad | Verb::MqsadPk)) {
        // These write their result in parts, while they still read.
        let result = registers(Role::Dst)?;
        return SOURCES
            .into_iter()
            .filter_map(registers)
            .find(|source| source.overlaps(result))
            .map(Illegal::ResultOverlapsSource);
    }
    if inst.opcode().mfma()?.is_sparse {
        return None;
    }
    // A result of up to four registers is written only after all of the addend has been read.
    let result = registers(Role::Dst)?;
    let addend = registers(Role::Src2)?;
    let is_shifted = inst.operand(Role::Dst)?.dwords > 4 && addend != result && addend.overlaps(result);
    is_shifted.then_some(Illegal::AddendOverlapsResult(addend))
}

/// The vector register that one half of a pair reads through each of the three ports.
fn ports(half: &Inst) -> [Option<u16>; 3] {
    let vgpr = |role| match half.operand(role)?.value {
        Value::Vgpr(number) => Some(number),
        _ => None,
    };
    let accumulates = half.opcode().accumulates();
    [vgpr(Role::Src0), vgpr(Role::Src1), vgpr(if accumulates { Role::Dst } else { Role::Src2 })]
}

fn dual_results(halves: [Inst; 2]) -> Option<Illegal> {
    let [first, second] = halves.map(|half| half.operand(Role::Dst).and_then(RegisterRange::of_operand));
    first?.overlaps(second?).then_some(Illegal::DualResults(second?))
}

fn dual_banks([first, second]: [Inst; 2]) -> Option<Illegal> {
    let shares_ports = first.target().info().pairs_share_ports;
    if shares_ports && [first, second].iter().all(|half| half.opcode() == Opcode::VMovB32) {
        return None;
    }
    let banks = [4, 4, if first.is_long_pair() { 4 } else { 2 }];
    ports(&first).into_iter().zip(ports(&second)).zip(banks).find_map(|((a, b), banks)| {
        let a = a?;
        let b = b?;
        (a % banks == b % banks && !(shares_ports && a == b)).then_some(Illegal::DualBanks(a, b))
    })
}
