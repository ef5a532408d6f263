//! From an instruction to the way in which undefined bits pass through it.

use std::ops::Range;

use wavetank_isa::{
    Arithmetic, Class, Compare, Condition, Element, Field, Flow, Form, Half, Inst, Operand, Predicate, Register, Rest,
    Role, SavedExec, Shuffle, Space, Unit, Value, Verb,
};

use super::{
    bits::{self, Details, EQUALITY, LENIENT, MOVE, Operation, STRICT},
    matrix::Product,
};
use crate::watch::registers::{EXEC, Id, M0, Numbering, SCC, VCC};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Constant(u64),
    Register(Id),
    /// The lane's own bit of a pair of scalars.
    Mask(Id),
}

/// Some bits of one or two registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub holder: Holder,
    pub shift: u32,
    pub width: u32,
    pub is_signed: bool,
}

impl Part {
    const ZERO: Self = Self::whole(Holder::Constant(0), 32);

    const fn whole(holder: Holder, width: u32) -> Self {
        Self { holder, shift: 0, width, is_signed: false }
    }

    fn register(id: Id, width: u32) -> Self {
        Self::whole(Holder::Register(id), width)
    }

    fn field(self, shift: u32, width: u32) -> Self {
        Self { shift: self.shift + shift, width, ..self }
    }

    /// The bits of this operand that an instruction selects. Only the first two registers of a wider one are followed.
    fn selected(self, part: wavetank_isa::Part) -> Self {
        self.field(part.offset.into(), u32::from(part.bits).min(64))
    }

    /// One of two equal parts.
    fn half(self, is_high: bool, width: u32) -> Self {
        self.field(width * u32::from(is_high), width)
    }
}

/// How a second result follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    /// It depends on every bit of the sources.
    Carry,
    NotZero,
}

/// What the defined bits of its sources mean to an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Values {
    /// The same bits of the result are undefined, whatever they are.
    Ignored,
    Summed,
    /// The product of two is added to the third.
    MultipliedAndSummed,
    Heeded,
}

impl Values {
    /// For an operation that [`bits::integer`] follows bit by bit.
    fn of(verb: Verb) -> Self {
        match verb {
            Verb::Mov | Verb::Sext | Verb::Swap | Verb::Pack | Verb::Not | Verb::Brev => Self::Ignored,
            Verb::Xor | Verb::Xnor | Verb::Xor3 => Self::Ignored,
            Verb::Add | Verb::Add3 | Verb::Addc | Verb::Sub | Verb::Subb => Self::Summed,
            Verb::Mad => Self::MultipliedAndSummed,
            _ => Self::Heeded,
        }
    }
}

/// One operation, done in each lane.
#[derive(Clone, Copy)]
pub struct Formula {
    pub operation: Operation,
    pub values: Values,
    pub details: Details,
    pub sources: [Part; 3],
    pub dst: Part,
    /// The destination's other bits are written too.
    pub fills: bool,
    pub flag: Option<(Flag, Part)>,
}

/// The registers that a memory instruction depends on.
pub struct Transfer {
    pub address: Vec<Id>,
    pub data: Range<Id>,
    /// Where in its register a narrow value lies, and whether a load leaves the other half alone.
    pub shift: u32,
    pub keeps_half: bool,
    /// Its data certainly go to global memory, and its result may replace them.
    pub is_global_atomic: bool,
}

pub enum Rule {
    /// The results are defined, whatever the sources.
    Defines,
    /// All are worked out before any is written.
    Formulas(Vec<Formula>),
    Shuffle(Shuffle),
    Product(Box<Product>),
    Transfer(Transfer),
    /// The way that the wave takes depends on `part`, or only on whether that is zero.
    Branch {
        part: Part,
        tests_zero: bool,
    },
}

impl Formula {
    /// `operation`, which ignores values, on `sources`, into `dst` and nothing else.
    fn new(operation: Operation, sources: [Part; 3], dst: Part) -> Self {
        let details = Details { width: dst.width, is_signed: false, constant: 0 };
        Self { operation, values: Values::Ignored, details, sources, dst, fills: false, flag: None }
    }
}

const SCC_BIT: Part = Part::whole(Holder::Register(SCC), 1);

/// Reads the rule off one instruction.
struct Reader<'a> {
    inst: &'a Inst,
    numbering: Numbering,
}

impl Reader<'_> {
    fn is_scalar(&self) -> bool {
        self.inst.opcode().unit().is_scalar()
    }

    fn holder(&self, operand: Operand) -> Holder {
        if let Some(id) = self.numbering.first(operand.value) {
            return Holder::Register(id);
        }
        Holder::Constant(match operand.value {
            Value::Int(value) => value as u64,
            Value::Literal(bits) => bits.into(),
            Value::Literal64([low, high]) => u64::from(high) << 32 | u64::from(low),
            Value::Float(float) => float.bits(Element::F32),
            _ => 0,
        })
    }

    /// An operand's registers, whatever the instruction selects of them.
    fn whole(&self, operand: Operand) -> Part {
        Part::whole(self.holder(operand), 32 * u32::from(operand.dwords.min(2)))
    }

    /// The `part` of an operand, or for a vector instruction's lane mask, the lane's own bit.
    fn part(&self, operand: Operand, element: Element, part: wavetank_isa::Part) -> Part {
        match self.holder(operand) {
            Holder::Register(id) if element == Element::LaneMask && !self.is_scalar() => {
                Part::whole(Holder::Mask(id), 1)
            }
            _ => self.whole(operand).selected(part),
        }
    }

    /// All that the instruction takes of a source. One that it does not have is zero.
    fn source(&self, index: usize) -> Part {
        match self.inst.source(index) {
            None => Part::ZERO,
            Some(source) if source.upper.is_some() => self.whole(source.operand),
            Some(source) => {
                Part { is_signed: source.is_signed, ..self.part(source.operand, source.ty.element, source.part) }
            }
        }
    }

    fn sources(&self) -> [Part; 3] {
        [0, 1, 2].map(|index| self.source(index))
    }

    fn dst(&self) -> Option<Part> {
        self.inst.destination().map(|dst| self.part(dst.operand, dst.ty.element, dst.part))
    }

    /// The 16-bit immediate, as a source of the given type.
    fn immediate(&self, element: Element) -> Part {
        let bits = self.inst.field(Field::Simm16).unwrap_or(0);
        let value = if element.is_signed() { bits as i16 as u64 } else { bits as u64 };
        Part::whole(Holder::Constant(value), 32)
    }

    /// Takes the first two sources for zeros if they are the same bits. That is how code makes a constant without one.
    fn cancel(&self, sources: &mut [Part; 3]) {
        if sources[0] == sources[1] && !self.inst.has_dpp() {
            sources[..2].fill(Part::ZERO);
        }
    }

    fn arithmetic(&self, arithmetic: &Arithmetic, mut sources: [Part; 3], dst: Part) -> Formula {
        let Arithmetic { verb, source: element, .. } = *arithmetic;
        let constant = match verb {
            Verb::ScaleAdd => arithmetic.shift.into(),
            Verb::Bitop3 => self.inst.field(Field::BitOp3).unwrap_or(0) as u32,
            _ => sources[0].width,
        };
        if arithmetic.is_reversed {
            sources.swap(0, 1);
        }
        if matches!(verb, Verb::Xor | Verb::Xnor | Verb::Sub | Verb::Subb) && !element.is_float() {
            self.cancel(&mut sources);
        }
        let is_exact = !element.is_float() && self.inst.field(Field::Clamp).unwrap_or(0) == 0;
        let by_bits = bits::integer(verb, self.is_scalar()).filter(|_| is_exact);
        let values = if by_bits.is_some() { Values::of(verb) } else { Values::Ignored };
        // SDWA writes a part of what the operation has computed.
        let has_sdwa = self.inst.field(Field::DstSel).is_some();
        let width = if has_sdwa { arithmetic.result.bits() } else { dst.width };
        let details = Details { width, is_signed: element.is_signed(), constant };
        Formula { details, values, ..Formula::new(by_bits.unwrap_or(STRICT), sources, dst) }
    }

    fn compare(&self, compare: &Compare) -> Vec<Formula> {
        let mut sources = self.sources();
        if compare.has_immediate {
            sources[1] = self.immediate(compare.element);
        }
        let mut operation = STRICT;
        let mut values = Values::Ignored;
        match compare.predicate {
            Predicate::Never | Predicate::Always => sources = [Part::ZERO; 3],
            Predicate::Eq | Predicate::Ne if !compare.element.is_float() => {
                self.cancel(&mut sources);
                operation = EQUALITY;
                values = Values::Heeded;
            }
            _ => {}
        }
        if self.is_scalar() {
            return vec![Formula { fills: true, values, ..Formula::new(operation, sources, SCC_BIT) }];
        }
        let exec = compare.writes_exec.then_some(Part::whole(Holder::Mask(EXEC), 1));
        self.dst()
            .into_iter()
            .chain(exec)
            .map(|dst| Formula { values, ..Formula::new(operation, sources, dst) })
            .collect()
    }

    fn flow(&self, flow: Flow) -> Rule {
        let vcc = Part::register(VCC, self.inst.wave().lanes());
        match flow {
            Flow::Branch(Condition::Scc0 | Condition::Scc1) => Rule::Branch { part: SCC_BIT, tests_zero: true },
            Flow::Branch(Condition::Vccz | Condition::Vccnz) => Rule::Branch { part: vcc, tests_zero: true },
            Flow::JumpIndirect | Flow::JumpBy | Flow::CallIndirect => {
                Rule::Branch { part: self.source(0), tests_zero: false }
            }
            _ => self.scalar(None),
        }
    }

    /// Logic on EXEC, which also leaves the old or the new EXEC in `dst`.
    fn exec_logic(&self, arithmetic: &Arithmetic, saved: SavedExec, dst: Part) -> Vec<Formula> {
        let exec = Part::register(EXEC, dst.width);
        let new = self.arithmetic(arithmetic, [self.source(0), exec, Part::ZERO], exec);
        let kept = match saved {
            SavedExec::Saved => Formula::new(MOVE, [exec; 3], dst),
            SavedExec::Copied => Formula { dst, ..new },
        };
        vec![kept, Formula { flag: Some((Flag::NotZero, SCC_BIT)), ..new }]
    }

    /// Each of the first two sources, through `operation`, into one half of `dst`.
    fn side_by_side(&self, operation: Operation, dst: Part) -> Vec<Formula> {
        let half = |index: usize| Formula::new(operation, [self.source(index); 3], dst.half(index == 1, 16));
        vec![half(0), half(1)]
    }

    /// Any instruction of the scalar ALU but a compare.
    fn scalar(&self, arithmetic: Option<&Arithmetic>) -> Rule {
        let writes_scc = self.inst.effects().writes.contains(&Register::Scc);
        let dst = self.dst();
        let Some(result) = dst.or(writes_scc.then_some(SCC_BIT)) else { return Rule::Defines };
        let [a, b, c] = self.sources();
        let mut formula = Formula::new(STRICT, [a, b, c], result);
        let mut flag = Flag::NotZero;
        if let Some(arithmetic) = arithmetic {
            if let Some(saved) = arithmetic.exec {
                return Rule::Formulas(self.exec_logic(arithmetic, saved, result));
            }
            let a = if arithmetic.has_immediate { self.immediate(arithmetic.source) } else { a };
            let sources = match arithmetic.verb {
                Verb::Pack => return Rule::Formulas(self.side_by_side(MOVE, result)),
                Verb::Cselect | Verb::Addc | Verb::Subb => [a, b, SCC_BIT],
                Verb::Cmov => [a, result, SCC_BIT],
                Verb::Bitset0 | Verb::Bitset1 => [a, result, Part::ZERO],
                Verb::Add | Verb::Mul if arithmetic.has_immediate => [a, result, Part::ZERO],
                _ => [a, b, c],
            };
            formula = self.arithmetic(arithmetic, sources, result);
            if let Verb::Add | Verb::Addc | Verb::ScaleAdd | Verb::Sub | Verb::Subb | Verb::Min | Verb::Max =
                arithmetic.verb
            {
                flag = Flag::Carry;
            }
        }
        let flag = (writes_scc && dst.is_some()).then_some((flag, SCC_BIT));
        Rule::Formulas(vec![Formula { flag, fills: true, ..formula }])
    }

    /// The two results of packed arithmetic.
    fn packed(&self, arithmetic: &Arithmetic, dst: Part) -> Vec<Formula> {
        let source = |index: usize, is_upper: bool| {
            let Some(source) = self.inst.source(index) else { return Part::ZERO };
            self.whole(source.operand).selected(source.upper.filter(|_| is_upper).unwrap_or(source.part))
        };
        let half = |is_upper: bool| {
            let sources = match arithmetic.verb {
                // A move takes each half from a source of its own.
                Verb::Mov => [source(usize::from(is_upper), false); 3],
                _ => [0, 1, 2].map(|index| source(index, is_upper)),
            };
            self.arithmetic(arithmetic, sources, dst.half(is_upper, dst.width / 2))
        };
        vec![half(false), half(true)]
    }

    /// For operations that use their sources irregularly.
    fn lenient(&self) -> Vec<Formula> {
        let (Some(dst), Some(first)) = (self.inst.operand(Role::Dst), self.inst.operand(Role::Src0)) else {
            return Vec::new();
        };
        vec![Formula::new(LENIENT, [self.whole(first), Part::ZERO, Part::ZERO], self.whole(dst))]
    }

    fn vector_arithmetic(&self, arithmetic: &Arithmetic) -> Vec<Formula> {
        use Verb::*;
        let (Some(destination), Some(dst)) = (self.inst.destination(), self.dst()) else { return Vec::new() };
        let whole = self.whole(destination.operand);
        match arithmetic.verb {
            _ if arithmetic.is_packed => return self.packed(arithmetic, whole),
            CvtInsertByte | AshrPk | Sad | SadHi | Msad | QsadPk | Mqsad | MqsadPk => return self.lenient(),
            Dot4 if arithmetic.source.is_float() => return self.lenient(),
            CvtPk | CvtPknorm | CvtPkrtz | Pack => return self.side_by_side(STRICT, whole),
            _ => {}
        }
        let sources = self.sources();
        let carry = self.inst.operand(Role::CarryOut).map(|carry| match self.holder(carry) {
            Holder::Register(id) => Part::whole(Holder::Mask(id), 1),
            _ => self.whole(carry),
        });
        let formula = Formula {
            flag: carry.map(|carry| (Flag::Carry, carry)),
            fills: destination.rest != Rest::Kept,
            ..self.arithmetic(arithmetic, sources, dst)
        };
        if arithmetic.verb == Swap {
            return vec![formula, Formula { sources: [dst; 3], dst: sources[0], ..formula }];
        }
        vec![formula]
    }

    /// What the vector ALU does within each lane.
    fn vector(&self) -> Vec<Formula> {
        match self.inst.opcode().class() {
            Class::Arithmetic(arithmetic) => self.vector_arithmetic(arithmetic),
            Class::Compare(compare) => self.compare(compare),
            Class::SmallFloat(_) => self.lenient(),
            _ => Vec::new(),
        }
    }

    fn transfer(&self) -> Transfer {
        let opcode = self.inst.opcode();
        let access = opcode.access();
        let range = |role| self.inst.operand(role).map_or(0..0, |operand| self.numbering.range(operand));
        let mut address: Vec<_> = [Role::Addr, Role::Base, Role::ScalarOffset].into_iter().flat_map(range).collect();
        let is_lds_by_lane = access.is_some_and(|access| access.space == Space::Lds && access.form == Form::ByLane);
        let mut data = range(Role::Data0);
        match access.map(|access| access.form) {
            Some(Form::AsyncCopy) => address.extend(std::mem::take(&mut data)),
            // Compilers leave the groups that a tile has no use for undefined.
            Some(Form::Tensor) => address.extend(range(Role::Src0)),
            _ if is_lds_by_lane || self.inst.goes_through_lds() => address.push(M0),
            _ => {}
        }
        let half = access.and_then(|access| access.half);
        let is_global = access.is_some_and(|access| matches!(access.space, Space::Global | Space::Buffer));
        Transfer {
            address,
            data,
            shift: if half == Some(Half::High) { 16 } else { 0 },
            keeps_half: self.inst.destination().is_some_and(|dst| dst.rest == Rest::Kept),
            is_global_atomic: is_global && opcode.atomic().is_some(),
        }
    }
}

impl Rule {
    /// Whether `inst`, whose rule this is, only moves bits about.
    pub fn only_copies(&self, inst: &Inst) -> bool {
        use Verb::*;
        let moves = |half: &Inst| {
            let verb = half.opcode().arithmetic().map(|arithmetic| arithmetic.verb);
            matches!(
                verb,
                Some(Mov | Cndmask | Cselect | Swap | And | Or | AndOr | LshlOr | Lshl | Lshr | Bfi | Bfe | Perm)
            )
        };
        matches!(self, Self::Shuffle(_) | Self::Transfer(_)) || inst.dual().unwrap_or([*inst; 2]).iter().any(moves)
    }

    pub fn new(inst: &Inst, numbering: Numbering) -> Self {
        if let Some(halves) = inst.dual() {
            return Self::Formulas(halves.iter().flat_map(|half| Reader { inst: half, numbering }.vector()).collect());
        }
        let reader = Reader { inst, numbering };
        match (inst.opcode().unit(), *inst.opcode().class()) {
            (_, Class::Shuffle(shuffle)) => Self::Shuffle(shuffle),
            (_, Class::Matrix(shape)) => Self::Product(Product::new(inst, shape, numbering)),
            (Unit::Scalar, Class::Flow(flow)) => reader.flow(flow),
            (Unit::Scalar, Class::Compare(compare)) => Self::Formulas(reader.compare(&compare)),
            (Unit::Scalar, _) => reader.scalar(inst.opcode().arithmetic()),
            (Unit::Vector | Unit::Matrix, _) => Self::Formulas(reader.vector()),
            (Unit::ScalarMemory | Unit::Lds | Unit::VectorMemory, _) => Self::Transfer(reader.transfer()),
        }
    }
}
