//! One instruction of the IR.

use serde::{Deserialize, Serialize};
use wavetank_isa::{
    BuildError, Direction, Encoding, Field, Inst, Opcode, Operand, Role, Space, Value, WaveSize, assemble_line,
};

use super::{Class, Expr, Kind, Location, Span, SymbolId, Unit, Virtuals};
use crate::{Error, Result};

/// What an address is measured from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Anchor {
    /// The literal that holds the distance.
    Literal,
    /// The result of the `s_getpc_b64` before it. Instructions can come and go between the two.
    Pc,
}

/// A part of an instruction that is filled in once everything has its address.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    /// Where a branch or `s_call_b64` goes. On `s_setpc_b64`, where it is known to go; nothing is filled in.
    Target(SymbolId),
    /// The literal.
    Literal(Expr),
    /// The immediate offset of a memory access.
    Offset(Expr),
    /// The literal is half of the distance to `target`. A 64-bit one is all of it, and counts as the low half.
    #[allow(missing_docs)]
    Distance { target: Expr, high: bool, from: Anchor },
}

impl Reference {
    /// Its expression, if it has one.
    pub fn expr(&self) -> Option<&Expr> {
        match self {
            Self::Target(_) => None,
            Self::Literal(expr) | Self::Offset(expr) | Self::Distance { target: expr, .. } => Some(expr),
        }
    }

    /// The same, to change it.
    pub fn expr_mut(&mut self) -> Option<&mut Expr> {
        match self {
            Self::Target(_) => None,
            Self::Literal(expr) | Self::Offset(expr) | Self::Distance { target: expr, .. } => Some(expr),
        }
    }
}

/// A use or definition of a run of units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Use {
    /// The operand that names them, unless they are implicit.
    pub role: Option<Role>,
    pub span: Span,
    pub reads: bool,
    pub writes: bool,
}

/// An operand, for making an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arg {
    /// Its width and modifiers, and its value unless it is virtual.
    pub operand: Operand,
    /// Its first unit, if it is virtual.
    pub unit: Option<Unit>,
}

impl Arg {
    /// A constant or a named register.
    pub const fn value(value: Value, dwords: u32) -> Self {
        Self { operand: Operand::new(value, dwords as u8), unit: None }
    }

    /// A 32-bit constant: an inline integer if there is one for it.
    pub fn number(number: i32) -> Self {
        Self::value(
            if (-16..=64).contains(&number) { Value::Int(number as i8) } else { Value::Literal(number as u32) },
            1,
        )
    }

    /// Numbered or virtual registers.
    pub fn registers(span: Span, virtuals: &Virtuals) -> Self {
        match span.first.numbered() {
            Some((class, number)) => Self::value(class.value(number as u16), span.count),
            None => Self { unit: Some(span.first), ..Self::value(virtuals.of(span.first).class.value(0), span.count) },
        }
    }

    /// Its class and units, if it is in numbered or virtual registers.
    pub fn span(&self) -> Option<(Class, Span)> {
        let (class, number) = match self.operand.value {
            Value::Sgpr(number) => (Class::Sgpr, number),
            Value::Vgpr(number) => (Class::Vgpr, number % Unit::NAMED_VGPRS),
            Value::Agpr(number) => (Class::Agpr, number),
            _ => return None,
        };
        Some((class, Span::new(self.unit.unwrap_or(class.unit(number.into())), self.operand.dwords.into())))
    }

    /// Its value, if it is an integer constant with no modifiers.
    pub fn integer(&self) -> Option<i32> {
        match self.operand.value {
            Value::Int(number) => Some(number.into()),
            Value::Literal(bits) => Some(bits as i32),
            _ => None,
        }
        .filter(|_| self.is_plain())
    }

    /// Its value in LLVM's syntax, which has only the low bits of a register's number.
    fn text(&self) -> String {
        let range = |file: &str, first: u16| {
            format!("{file}[{first}:{}]", u32::from(first) + u32::from(self.operand.dwords) - 1)
        };
        match self.operand.value {
            Value::Sgpr(first) => range("s", first),
            Value::Ttmp(first) => range("ttmp", first),
            Value::Vgpr(first) => range("v", first % Unit::NAMED_VGPRS),
            Value::Agpr(first) => range("a", first),
            Value::Special(special) => special.name(self.operand.dwords).unwrap_or("?").to_owned(),
            Value::Int(number) => number.to_string(),
            Value::Float(float) => {
                ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"][float as usize].to_owned()
            }
            Value::Literal(bits) => format!("{bits:#x}"),
            Value::Literal64([low, high]) => format!("lit64({high:#x}{low:08x})"),
        }
    }

    /// `count` of its dwords from `first` on. It must be in numbered or virtual registers.
    pub fn part(self, first: u32, count: u32) -> Self {
        let value = match self.operand.value {
            value if self.unit.is_some() => value,
            Value::Sgpr(number) => Value::Sgpr(number + first as u16),
            Value::Vgpr(number) => Value::Vgpr(number + first as u16),
            Value::Agpr(number) => Value::Agpr(number + first as u16),
            value => value,
        };
        Self { unit: self.unit.map(|unit| unit.plus(first)), ..Self::value(value, count) }
    }

    /// Whether it has no modifiers.
    pub fn is_plain(&self) -> bool {
        self.operand == Operand::new(self.operand.value, self.operand.dwords)
    }

    /// `other`, with this one's modifiers.
    pub fn holding(self, other: Self) -> Self {
        Self { operand: Operand { value: other.operand.value, ..self.operand }, unit: other.unit }
    }
}

/// No instruction has two operands that share a slot.
const fn slot(role: Role) -> usize {
    match role {
        Role::Dst => 0,
        Role::CarryOut | Role::ScaleA | Role::Data1 | Role::Base => 1,
        Role::Src0 | Role::Addr => 2,
        Role::Src1 => 3,
        Role::Src2 | Role::ScalarOffset => 4,
        Role::ScaleB | Role::Data0 => 5,
    }
}

/// A machine instruction, some of whose registers may be virtual.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Op {
    /// A virtual operand is register 0 of its class here.
    inst: Inst,
    kind: Kind,
    /// The first unit of each virtual operand, or zero.
    virtuals: [u32; 6],
    /// What is still to be filled in.
    pub reference: Option<Box<Reference>>,
    /// Where it is in the input, for messages.
    pub origin: Location,
    /// Where it is in the files of the line table.
    pub line: Location,
}

impl Op {
    /// An instruction with physical registers.
    pub fn new(inst: Inst, origin: Location) -> Self {
        Self { inst, kind: Kind::of(&inst), virtuals: [0; 6], reference: None, origin, line: Location::default() }
    }

    /// Its bits. They are final only if it has no virtual operand and no reference.
    pub fn inst(&self) -> &Inst {
        &self.inst
    }

    /// What sort of instruction it is.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// What it does.
    #[inline]
    pub fn opcode(&self) -> Opcode {
        self.inst.opcode()
    }

    /// Its mnemonic, for messages.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.inst.name()
    }

    /// Whether any operand is virtual.
    pub fn has_virtuals(&self) -> bool {
        self.virtuals != [0; 6]
    }

    /// The first unit of the operand, if it is virtual. The instruction must have that operand.
    #[inline]
    pub fn virtual_unit(&self, role: Role) -> Option<Unit> {
        Some(Unit(self.virtuals[slot(role)])).filter(|unit| unit.is_virtual())
    }

    /// The first unit of each virtual operand.
    pub fn virtual_units(&self) -> impl Iterator<Item = Unit> + use<> {
        self.virtuals.into_iter().map(Unit).filter(|unit| unit.is_virtual())
    }

    /// The same, each in a place that depends only on its role.
    #[inline]
    pub fn virtual_slots(&self) -> [Option<Unit>; 6] {
        self.virtuals.map(|unit| Some(Unit(unit)).filter(|unit| unit.is_virtual()))
    }

    /// Becomes `inst`, which is this instruction with a physical register for each virtual one.
    #[inline]
    pub fn make_physical(&mut self, inst: Inst) {
        self.inst = inst;
        self.virtuals = [0; 6];
    }

    /// The operand that plays `role`.
    pub fn arg(&self, role: Role) -> Option<Arg> {
        Some(Arg { operand: self.inst.operand(role)?, unit: self.virtual_unit(role) })
    }

    /// Every operand, in printed order.
    pub fn args(&self) -> impl Iterator<Item = (Role, Arg)> {
        self.inst.operands().map(|(role, operand)| (role, Arg { operand, unit: self.virtual_unit(role) }))
    }

    /// The units of the operand that plays `role`, if it is in numbered or virtual registers.
    pub fn span(&self, role: Role) -> Option<Span> {
        Some(self.arg(role)?.span()?.1)
    }

    /// The label that it goes to.
    pub fn target(&self) -> Option<SymbolId> {
        if let Some(&Reference::Target(label)) = self.reference.as_deref() { Some(label) } else { None }
    }

    /// The size of its literal, were it to have one.
    pub fn literal_bytes(&self) -> u8 {
        let is_wide = self.inst.operands().any(|(_, operand)| matches!(operand.value, Value::Literal64(_)));
        if is_wide { 8 } else { 4 }
    }

    /// What its result is the address of, if it is the last step in building that.
    pub fn completed_address(&self) -> Option<&Expr> {
        match self.reference.as_deref()? {
            Reference::Distance { target, high, .. } if *high || self.literal_bytes() == 8 => Some(target),
            _ => None,
        }
    }

    /// Reports what it reads and writes. [`Function::uses`](super::Function::uses) adds what calls and returns do.
    #[inline]
    pub fn uses(&self, mut report: impl FnMut(Use)) {
        self.inst.touches(|touch| {
            let first = touch.role.and_then(|role| self.virtual_unit(role)).unwrap_or(touch.first.into());
            let span = Span::new(first, touch.count.into()).within_class();
            report(Use { role: touch.role, span, reads: touch.reads, writes: touch.writes });
        });
    }

    /// Whether it writes any unit of `span`.
    pub fn writes(&self, span: Span) -> bool {
        let mut found = false;
        self.uses(|used| found |= used.writes && used.span.overlaps(span));
        found
    }

    /// Whether it reads any unit of `span`.
    pub fn reads(&self, span: Span) -> bool {
        let mut found = false;
        self.uses(|used| found |= used.reads && used.span.overlaps(span));
        found
    }

    /// Whether it can read vector lanes that EXEC leaves out.
    pub fn crosses_lanes(&self) -> bool {
        self.inst.reaches_inactive_lanes()
    }

    /// Whether it reads or writes one lane that it names, whatever EXEC holds.
    pub fn picks_lane(&self) -> bool {
        matches!(self.opcode(), Opcode::VReadlaneB32 | Opcode::VWritelaneB32)
    }

    /// Whether it is a memory access with a cache policy, as atomic and volatile ones have.
    pub fn is_coherent(&self) -> bool {
        use Field::*;
        self.kind.is_memory()
            && self
                .inst
                .fields()
                .any(|(field, value)| value != 0 && matches!(field, Glc | Dlc | Scc | Sc0 | Sc1 | Scope))
    }

    /// Whether the operand that plays `role` is a plain 32-bit value, so that any source of those bits will do.
    pub fn takes_dword(&self, role: Role) -> bool {
        use wavetank_isa::Element::*;
        self.inst
            .operand_type(role)
            .is_some_and(|holds| !holds.packed && matches!(holds.element, B32 | I32 | U32 | I24 | U24 | F32))
            && self.inst.operand(role).is_some_and(|operand| operand.dwords == 1)
    }

    /// This instruction with other operands, if it can be encoded and is legal. It may get a longer encoding.
    pub fn with_args(&self, changes: &[(Role, Arg)]) -> Option<Self> {
        let mut op = self.clone();
        if op.set_args(changes).is_err() {
            op = self.widened()?;
            op.set_args(changes).ok()?;
        }
        wavetank_analysis::illegalities(&op.stand_in()).is_empty().then_some(op)
    }

    /// This instruction in the encoding that takes any operands, if it is in a shorter one.
    pub fn widened(&self) -> Option<Self> {
        let encoding = match self.inst.encoding() {
            Encoding::E32 => Encoding::E64,
            Encoding::Dpp16 => Encoding::E64Dpp16,
            Encoding::Dpp8 => Encoding::E64Dpp8,
            _ => return None,
        };
        let args: Vec<_> = self.args().collect();
        let fields: Vec<_> = self.inst.fields().collect();
        let op = self.build_as(self.opcode(), encoding, &args, &fields).ok()?;
        Some(Self { reference: self.reference.clone(), ..op })
    }

    /// The destination and the source, if it does nothing but copy one to the other.
    pub fn as_move(&self) -> Option<(Arg, Arg)> {
        let is_move = matches!(
            self.opcode(),
            Opcode::SMovB32
                | Opcode::SMovB64
                | Opcode::VMovB32
                | Opcode::VMovB64
                | Opcode::VAccvgprMovB32
                | Opcode::VAccvgprReadB32
                | Opcode::VAccvgprWriteB32
        );
        if !is_move || self.reference.is_some() || !self.is_plain() {
            return None;
        }
        self.arg(Role::Dst).zip(self.arg(Role::Src0))
    }

    /// Whether it is arithmetic on whole operands in its own lane, with no modifier of any kind.
    pub fn is_plain(&self) -> bool {
        matches!(self.inst.encoding(), Encoding::Scalar | Encoding::E32 | Encoding::E64 | Encoding::Packed)
            && self.inst.fields().all(|(field, value)| value == 0 || field == Field::Simm16)
            && self.args().all(|(_, arg)| arg.is_plain())
    }

    /// Marks an operand as virtual. The instruction must hold register 0 of the right class there.
    pub fn set_virtual(&mut self, role: Role, unit: Unit) {
        self.virtuals[slot(role)] = unit.0;
    }

    /// The same, for operands that are given by their positions in the text. Says whether each is an operand.
    pub fn set_written_virtuals(&mut self, virtuals: &[(usize, Unit)]) -> bool {
        if virtuals.is_empty() {
            return true;
        }
        let roles: Vec<Option<Role>> = self.inst.written_roles().collect();
        for &(position, unit) in virtuals {
            let Some(&Some(role)) = roles.get(position) else { return false };
            self.set_virtual(role, unit);
        }
        // The result of a buffer or scalar atomic is not written, since it replaces the data.
        if !roles.contains(&Some(Role::Dst)) && self.inst.operand(Role::Dst).is_some() {
            self.virtuals[slot(Role::Dst)] = self.virtuals[slot(Role::Data0)];
        }
        true
    }

    /// Gives each virtual operand the unit that `map` gives for its present one.
    pub fn map_virtuals(&mut self, mut map: impl FnMut(Unit) -> Unit) {
        self.virtuals.iter_mut().filter(|unit| **unit != 0).for_each(|unit| *unit = map(Unit(*unit)).0);
    }

    /// Changes the values of operands, keeping their widths and modifiers. On failure nothing is changed.
    pub fn set_args(&mut self, args: &[(Role, Arg)]) -> std::result::Result<(), BuildError> {
        let mut values = [(Role::Dst, Value::Int(0)); 8];
        args.iter().zip(&mut values).for_each(|(&(role, arg), value)| *value = (role, arg.operand.value));
        self.inst = self.inst.with_values(&values[..args.len()])?;
        args.iter().for_each(|&(role, arg)| self.virtuals[slot(role)] = arg.unit.map_or(0, |unit| unit.0));
        Ok(())
    }

    /// Changes a field. On failure nothing is changed.
    pub fn set_field(&mut self, field: Field, value: i32) -> std::result::Result<(), BuildError> {
        self.inst = self.inst.with_field(field, value)?;
        Ok(())
    }

    /// An instruction with physical registers that comes from the same place as this one.
    pub fn sibling(&self, inst: Inst) -> Self {
        Self { line: self.line, ..Self::new(inst, self.origin) }
    }

    /// This instruction in other bits, whose operands play the same roles.
    pub fn with_inst(&self, inst: Inst) -> Self {
        Self { inst, ..self.clone() }
    }

    fn lack(&self, opcode: Opcode) -> Error {
        Error::at(self.origin, format_args!("{} has no {opcode:?}", self.inst.target()))
    }

    /// A sibling whose operands are in LLVM's syntax. `%0` to `%9` stand for `args`, without their modifiers.
    pub fn expand(&self, opcode: Opcode, operands: &str, args: &[Arg]) -> Result<Self> {
        let mnemonic = self.inst.target().spell(opcode).ok_or_else(|| self.lack(opcode))?;
        let text = format!("{mnemonic} {operands}");
        let refuse =
            |problem: &dyn std::fmt::Display| Error::at(self.origin, format_args!("cannot make `{text}`: {problem}"));
        let mut parts = text.split('%');
        let mut plain = parts.next().unwrap_or_default().to_owned();
        let mut virtuals = Vec::new();
        let mut high = Vec::new();
        for part in parts {
            let arg = part.get(..1).and_then(|digit| args.get(digit.parse::<usize>().ok()?));
            let arg = arg.ok_or_else(|| refuse(&"an operand is missing"))?;
            let position = plain.matches(',').count();
            virtuals.extend(arg.unit.map(|unit| (position, unit)));
            if let Value::Vgpr(Unit::NAMED_VGPRS..) = arg.operand.value {
                high.push((position, *arg));
            }
            plain.extend([&arg.text(), &part[1..]]);
        }
        let mut op =
            self.sibling(assemble_line(self.inst.target(), self.inst.wave(), &plain).map_err(|error| refuse(&error))?);
        for (position, arg) in high {
            let role =
                op.inst.written_roles().nth(position).flatten().ok_or_else(|| refuse(&"a register is misplaced"))?;
            op.set_args(&[(role, arg)]).map_err(|error| refuse(&error))?;
        }
        if op.set_written_virtuals(&virtuals) { Ok(op) } else { Err(refuse(&"a register is misplaced")) }
    }

    /// An instruction that comes from the same place as this one, in the plainest encoding that holds it.
    pub fn build(&self, opcode: Opcode, args: &[(Role, Arg)], fields: &[(Field, i32)]) -> Result<Self> {
        let encodings = wavetank_isa::encodings(self.inst.target(), self.inst.wave(), opcode);
        let is_special = |encoding: &Encoding| {
            use Encoding::*;
            matches!(encoding, Sdwa | Dpp16 | Dpp8 | E64Dpp16 | E64Dpp8 | PackedDpp16 | PackedDpp8 | DualX | DualY)
        };
        let mut built = Err(self.lack(opcode));
        for encoding in encodings.filter(|encoding| !is_special(encoding)) {
            built = self.build_as(opcode, encoding, args, fields);
            if built.is_ok() {
                break;
            }
        }
        built
    }

    /// The same, in the given encoding.
    pub fn build_as(
        &self,
        opcode: Opcode,
        encoding: Encoding,
        args: &[(Role, Arg)],
        fields: &[(Field, i32)],
    ) -> Result<Self> {
        let operands: Vec<_> = args.iter().map(|&(role, arg)| (role, arg.operand)).collect();
        let inst = Inst::build(self.inst.target(), self.inst.wave(), opcode, encoding, &operands, fields);
        let mut op = self.sibling(inst.map_err(|error| Error::at(self.origin, error))?);
        args.iter().for_each(|&(role, arg)| op.virtuals[slot(role)] = arg.unit.map_or(0, |unit| unit.0));
        Ok(op)
    }

    /// A copy of one dword, or of a scalar pair, that comes from the same place as this one.
    pub fn build_move(&self, to: Arg, from: Arg) -> Result<Self> {
        let opcode = match (to.operand.value, from.operand.value) {
            (Value::Agpr(_), Value::Agpr(_)) => Opcode::VAccvgprMovB32,
            (Value::Agpr(_), _) => Opcode::VAccvgprWriteB32,
            (Value::Vgpr(_), Value::Agpr(_)) => Opcode::VAccvgprReadB32,
            (Value::Vgpr(_), _) => Opcode::VMovB32,
            _ if to.operand.dwords == 2 => Opcode::SMovB64,
            _ => Opcode::SMovB32,
        };
        self.build(opcode, &[(Role::Dst, to), (Role::Src0, from)], &[])
    }

    /// The instructions of a workgroup barrier, from the same place as this one.
    pub fn build_barrier(&self) -> Result<Vec<Self>> {
        if self.inst.target().has(Opcode::SBarrier) {
            return Ok(vec![self.expand(Opcode::SBarrier, "", &[])?]);
        }
        // The workgroup's own barrier has the number -1.
        [Opcode::SBarrierSignal, Opcode::SBarrierWait].into_iter().map(|half| self.expand(half, "-1", &[])).collect()
    }

    /// A load or store of up to four vector registers in scratch, at `offset` from a scalar `base` if there is one.
    pub fn build_scratch_access(
        &self,
        direction: Direction,
        registers: Arg,
        base: Option<Arg>,
        offset: u32,
    ) -> Result<Self> {
        let dwords = registers.operand.dwords.into();
        let opcode = Opcode::moving_dwords(wavetank_isa::Unit::VectorMemory, direction, Space::Scratch, dwords)
            .ok_or_else(|| Error::at(self.origin, format_args!("no access to scratch moves {dwords} dwords")))?;
        let data = if direction == Direction::Load { Role::Dst } else { Role::Data0 };
        let mut args = vec![(data, registers)];
        args.extend(base.map(|base| (Role::Base, base)));
        self.build(opcode, &args, &[(Field::Offset, offset as i32)])
    }

    /// Of two operations that differ only in width, the one that is as wide as a lane mask here.
    pub fn for_masks(&self, narrow: Opcode, wide: Opcode) -> Opcode {
        if self.inst.wave() == WaveSize::Wave64 { wide } else { narrow }
    }

    /// This instruction, going to `label`.
    pub fn with_target(self, label: SymbolId) -> Self {
        Self { reference: Some(Box::new(Reference::Target(label))), ..self }
    }

    /// The instruction with its virtual operands in registers that tell them apart, for asking whether it is legal.
    pub fn stand_in(&self) -> Inst {
        if !self.has_virtuals() {
            return self.inst;
        }
        let args: Vec<(Role, Arg)> = self.args().collect();
        let mut taken: Vec<(Option<Unit>, Span)> = args
            .iter()
            .filter(|(_, arg)| arg.unit.is_none())
            .filter_map(|(_, arg)| Some((None, arg.span()?.1)))
            .collect();
        let mut values = Vec::new();
        for (role, arg) in args {
            let (Some(_), Some((class, span))) = (arg.unit, arg.span()) else { continue };
            let free = (0..256).step_by(4).map(|number| Span::new(class.unit(number), span.count));
            let same = taken.iter().find(|&&(unit, _)| unit == arg.unit).map(|&(_, span)| span);
            let found =
                same.or_else(|| free.clone().find(|&span| taken.iter().all(|(_, other)| !other.overlaps(span))));
            taken.extend(found.map(|found| (arg.unit, found)));
            values.extend(
                found.and_then(|span| span.first.numbered()).map(|(_, number)| (role, class.value(number as u16))),
            );
        }
        self.inst.with_values(&values).unwrap_or(self.inst)
    }
}
