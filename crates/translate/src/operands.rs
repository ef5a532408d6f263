//! Operands for rules to name, and questions about them.

use wavetank_backend::ir::{Arg, Class, Op};
use wavetank_isa::{
    Access, Direction, Element, Field, Opcode, Operand, Predicate, Role, Space, Special, Unit, Value, Verb,
};

pub(crate) const EXEC: Arg = Arg::value(Value::Special(Special::ExecLo), 2);
pub(crate) const M0: Arg = Arg::value(Value::Special(Special::M0), 1);
pub(crate) const SOURCES: [Role; 3] = [Role::Src0, Role::Src1, Role::Src2];

/// A 32-bit constant.
pub(crate) fn imm(bits: u32) -> Arg {
    Arg::number(bits as i32)
}

/// A small integer, for an operand of several dwords.
pub(crate) const fn wide(number: i8, dwords: u32) -> Arg {
    Arg::value(Value::Int(number), dwords)
}

pub(crate) fn width(arg: Arg) -> u32 {
    arg.operand.dwords.into()
}

/// Each dword of a register operand.
pub(crate) fn dwords(arg: Arg) -> impl DoubleEndedIterator<Item = Arg> + Clone {
    (0..width(arg)).map(move |index| dword(arg, index))
}

/// One dword of a register operand, named or numbered.
pub(crate) fn dword(arg: Arg, index: u32) -> Arg {
    match (arg.operand.value, index) {
        (Value::Special(Special::VccLo), 1) => Arg::value(Value::Special(Special::VccHi), 1),
        (Value::Special(Special::ExecLo), 1) => Arg::value(Value::Special(Special::ExecHi), 1),
        (Value::Ttmp(first), _) => Arg::value(Value::Ttmp(first + index as u16), 1),
        _ => arg.part(index, 1),
    }
}

/// `arg` without its modifiers.
pub(crate) fn plain(arg: Arg) -> Arg {
    Arg { operand: Operand::new(arg.operand.value, arg.operand.dwords), ..arg }
}

pub(crate) fn class(arg: Arg) -> Option<Class> {
    arg.span().map(|span| span.0)
}

pub(crate) fn has_lanes(arg: Arg) -> bool {
    matches!(class(arg), Some(Class::Vgpr | Class::Agpr))
}

pub(crate) fn is_constant(arg: Arg) -> bool {
    matches!(arg.operand.value, Value::Int(_) | Value::Float(_) | Value::Literal(_))
}

pub(crate) fn overlap(a: Arg, b: Arg) -> bool {
    a.span().zip(b.span()).is_some_and(|((_, a), (_, b))| a.overlaps(b))
}

/// The operand that plays `role`. Every rule is listed only for instructions that have those which it asks for.
pub(crate) fn arg(op: &Op, role: Role) -> Arg {
    op.arg(role).unwrap_or_else(|| panic!("{} has no {role:?}", op.name()))
}

pub(crate) fn element(op: &Op, role: Role) -> Element {
    op.inst().operand_type(role).map_or(Element::B32, |holds| holds.element)
}

/// The facts of a load, a store or an atomic. Every rule that asks is listed only for those.
pub(crate) fn access_of(op: &Op) -> Access {
    *op.opcode().access().unwrap_or_else(|| panic!("{} is no access", op.name()))
}

/// The vector operation that computes `verb` on floats of a type that a guest's instruction has.
pub(crate) fn float_arithmetic(verb: Verb, element: Element) -> Opcode {
    Opcode::computing(Unit::Vector, verb, element).unwrap_or_else(|| panic!("nothing computes {verb:?} of {element}"))
}

/// The vector compare for a type that a guest's instruction has.
pub(crate) fn vector_compare(predicate: Predicate, element: Element) -> Opcode {
    let found = Opcode::comparing(Unit::Vector, predicate, element);
    found.unwrap_or_else(|| panic!("nothing tests {predicate:?} of {element}"))
}

/// The plain load or store of as many dwords as `registers` has.
pub(crate) fn moving(unit: Unit, direction: Direction, space: Space, registers: Arg) -> Opcode {
    let found = Opcode::moving_dwords(unit, direction, space, width(registers));
    found.unwrap_or_else(|| panic!("no access to {space:?} moves {} dwords", width(registers)))
}

/// Whether the scalar unit runs `op`, so that neither VSKIP nor EXEC affects it.
pub(crate) fn is_scalar(op: &Op) -> bool {
    op.opcode().unit().is_scalar()
}

/// A field's value, or zero if the instruction lacks it.
pub(crate) fn field(op: &Op, field: Field) -> u32 {
    op.inst().field(field).unwrap_or(0) as u32
}

pub(crate) fn field_bit(op: &Op, name: Field, index: usize) -> bool {
    field(op, name) >> index & 1 != 0
}

/// Those of `names` that are set in `op`.
pub(crate) fn set_fields(op: &Op, names: &[Field]) -> Vec<(Field, i32)> {
    op.inst().fields().filter(|(name, value)| *value != 0 && names.contains(name)).collect()
}

/// Whether the old value of the destination matters in an active lane.
pub(crate) fn reads_dst(op: &Op) -> bool {
    let mut reads = false;
    op.uses(|used| reads |= used.role == Some(Role::Dst) && used.reads);
    reads
}

/// What a constant stands for in an operand that holds `element`.
pub(crate) fn constant_bits(arg: Arg, element: Element) -> Option<u64> {
    Some(match (arg.operand.value, element) {
        (Value::Int(number), _) => number as u64,
        (Value::Literal(bits), Element::F64) => u64::from(bits) << 32,
        (Value::Literal(bits), Element::I64) => bits as i32 as u64,
        (Value::Literal(bits), _) => bits.into(),
        (Value::Float(float), _) => float.bits(element),
        _ => return None,
    })
}
