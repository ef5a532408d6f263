//! The values that an instruction makes one lane's result from.

use wavetank_engine::{Access, lanes_of, source_lane};
use wavetank_isa::{Inst, MatrixPlace, Register, Role, Shuffle, Touch, Unit, Value, Verb};

use crate::{
    Result,
    subject::flat,
    values::{Number, Place, Scope, is_vector, register_at_row, register_name},
};

/// Where a value is, as far as one instruction can have written it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cell {
    Register(Register),
    /// A flat address.
    Memory(u64),
}

/// A value whose origin can be looked for.
#[derive(Clone)]
pub(crate) struct Lead {
    pub cell: Cell,
    pub thread: Option<u64>,
    pub lane: usize,
    /// It was there at this time.
    pub time: u64,
    pub name: String,
    pub bytes: Vec<u8>,
    /// Its type, if that is known.
    pub number: Option<Number>,
}

/// One input of an instruction.
#[derive(Clone)]
pub(super) struct Input {
    pub lead: Lead,
    /// The result is this value, moved or converted.
    pub is_copied: bool,
    pub is_address: bool,
}

impl Input {
    pub fn copied(lead: Lead) -> Self {
        Self { lead, is_copied: true, is_address: false }
    }
}

impl Lead {
    /// What an expression names.
    pub fn of(scope: &Scope, time: u64, name: &str, place: &Place, number: Number) -> Result<Self> {
        let (cell, lane) = match place {
            Place::Bytes(_) => return Err("that is neither in a register nor in memory".to_owned()),
            Place::Memory(address) => (Cell::Memory(*address), scope.lane()),
            Place::Registers { registers, lane, offset } => {
                let register = *registers.get(offset / 4).ok_or("that is beyond the end of the value")?;
                (Cell::Register(register), if is_vector(register) { *lane } else { scope.lane() })
            }
        };
        let bytes = scope.read(place, number.bytes())?;
        let number = Some(number).filter(|number| !matches!(number, Number::Bits(_)));
        Ok(Self { cell, thread: scope.thread().ok(), lane, time, name: name.to_owned(), bytes, number })
    }

    fn in_registers(scope: &Scope, time: u64, registers: Vec<Register>, number: Option<Number>) -> Option<Self> {
        let first = *registers.first()?;
        let mut name = register_name(first);
        if let ([_, .., last], Some(digits)) = (&registers[..], name.find(|letter: char| letter.is_ascii_digit())) {
            name = format!("{}[{}:{}]", &name[..digits], &name[digits..], &register_name(*last)[digits..]);
        }
        let size = 4 * registers.len() as u64;
        let bytes = scope.read(&scope.place_of(registers), size).ok()?;
        Some(Self {
            cell: Cell::Register(first),
            thread: scope.thread().ok(),
            lane: scope.lane(),
            time,
            name,
            bytes,
            number,
        })
    }

    /// Up to a dword, so many bytes into what the scope's lane accesses.
    fn in_memory(scope: &Scope, time: u64, access: &Access, lane: usize, offset: u64) -> Option<Self> {
        let address = flat(access.space, access.address(lane).wrapping_add(offset));
        let (name, number) = scope.subject.describe(address);
        let size = u64::from(access.size).checked_sub(offset)?.min(number.map_or(4, |number| number.bytes().max(4)));
        let bytes = scope.read(&Place::Memory(address), size).ok().filter(|bytes| !bytes.is_empty())?;
        Some(Self {
            cell: Cell::Memory(address),
            thread: scope.thread().ok(),
            lane: scope.lane(),
            time,
            name,
            bytes,
            number,
        })
    }
}

fn registers_of(touch: Touch) -> Vec<Register> {
    (0..touch.count.into()).map(|index| touch.first.plus(index)).collect()
}

/// The operand of `inst` that writes `register`, and how many registers into it that is.
pub(super) fn written_operand(inst: &Inst, register: Register) -> Option<(Option<Role>, usize)> {
    let mut found = None;
    inst.touches(|touch| {
        let index = (0..touch.count).position(|index| touch.writes && touch.first.plus(index.into()) == register);
        found = found.or(index.map(|index| (touch.role, index)));
    });
    found
}

/// What an operand holds in a lane.
pub(super) fn operand_value(scope: &Scope, inst: &Inst, role: Role, lane: usize) -> u32 {
    match inst.operand(role).map(|operand| operand.value) {
        Some(Value::Int(value)) => value as u32,
        Some(Value::Literal(value)) => value,
        other => {
            other.and_then(Register::named_by).and_then(|register| scope.register(register, lane).ok()).unwrap_or(0)
        }
    }
}

/// The operand whose value becomes the result, if one does. `written` is the operand that has the result.
fn copied_role(scope: &Scope, inst: &Inst, written: Option<Role>) -> Option<Role> {
    let opcode = inst.opcode();
    match (opcode.shuffle(), opcode.verb()) {
        (Some(Shuffle::SwapRows | Shuffle::SwapHalves), _) | (_, Some(Verb::Swap)) => {
            Some(if written == Some(Role::Dst) { Role::Src0 } else { Role::Dst })
        }
        (Some(_), _) => [Role::Data0, Role::Addr, Role::Src0].into_iter().find(|&role| inst.operand(role).is_some()),
        (_, Some(Verb::Mov)) => Some(Role::Src0),
        (_, Some(Verb::Cselect)) => Some(if scope.wave().ok()?.scc() { Role::Src0 } else { Role::Src1 }),
        (_, Some(Verb::Cndmask)) => {
            let first =
                inst.operand(Role::Src2).and_then(|mask| Register::named_by(mask.value)).unwrap_or(Register::VccLo);
            let half = if scope.lane() < 32 {
                first
            } else if first == Register::VccLo {
                Register::VccHi
            } else {
                first.plus(1)
            };
            let is_set = scope.register(half, 0).ok()? >> (scope.lane() % 32) & 1 != 0;
            Some(if is_set { Role::Src1 } else { Role::Src0 })
        }
        _ => None,
    }
}

/// The registers that `inst` reads for the scope's lane, where it writes `register`, if it writes one.
pub(super) fn register_inputs(scope: &Scope, time: u64, inst: &Inst, register: Option<Register>) -> Vec<Input> {
    let (written, index) = register.and_then(|register| written_operand(inst, register)).unwrap_or((None, 0));
    let copied = copied_role(scope, inst, written);
    let exec = scope.wave().map_or(0, |wave| wave.exec());
    let source = source_lane(inst, scope.lane(), exec, |role, lane| operand_value(scope, inst, role, lane));
    let mut inputs = Vec::new();
    inst.touches(|touch| {
        let is_condition = matches!(touch.first, Register::Scc | Register::VccLo | Register::VccHi);
        let is_address =
            matches!(touch.role, Some(Role::Addr | Role::Base | Role::ScalarOffset)) && touch.role != copied;
        // The lanes' own part of an address is the one that can be wrong in an interesting way.
        let is_common = is_address && touch.role != Some(Role::Addr) && inst.operand(Role::Addr).is_some();
        if !touch.reads || touch.role.is_none() && !is_condition || is_common {
            return;
        }
        let is_copied = touch.role.is_some() && touch.role == copied;
        let is_moved = if inst.has_dpp() { touch.role == Some(Role::Src0) } else { is_copied };
        let Some(lane) = (if is_moved { source } else { Some(scope.lane()) }) else { return };
        let mut registers = registers_of(touch);
        if is_copied && index < registers.len() {
            registers = vec![registers[index]];
        }
        let element = touch.role.and_then(|role| inst.operand_type(role)).filter(|_| !is_copied);
        let number = element.and_then(|ty| Number::of_element(ty.element, inst.target()));
        let lead = Lead::in_registers(&scope.in_lane(lane), time, registers, number);
        inputs.extend(lead.map(|lead| Input { lead, is_copied, is_address }));
    });
    // A conversion, or any other function of one value.
    if let [only] = &mut inputs[..] {
        only.is_copied |= inst.opcode().access().is_none() && inst.operands().count() == 2;
    }
    inputs
}

/// The memory that a load or an atomic puts into `register` of the scope's lane, if this access has it.
pub(super) fn loaded_input(
    scope: &Scope,
    time: u64,
    inst: &Inst,
    register: Register,
    access: &Access,
) -> Option<Input> {
    let kernel = &scope.subject.program.kernel;
    let facts = inst.opcode().access()?;
    let (_, mut index) = written_operand(inst, register)?;
    let mut lane = if inst.opcode().unit() == Unit::ScalarMemory { 0 } else { scope.lane() };
    // One of several accesses has only some of the registers.
    let is_part = access.size < 4 * u32::from(inst.operand(Role::Dst)?.dwords);
    if let Some(first) = access.register.filter(|_| is_part) {
        index = (0..access.size.div_ceil(4)).position(|row| register_at_row(kernel, first + row as u16) == register)?;
    }
    let mut offset = 4 * index;
    if facts.item_bits > 0 {
        let bits = usize::from(facts.item_bits);
        let source = facts.transposed_from(MatrixPlace { item: 32 * index / bits, lane });
        lane = source.lane;
        offset = source.item * bits / 8;
    }
    lanes_of(access.lanes).find(|&active| active == lane)?;
    Lead::in_memory(scope, time, access, lane, offset as u64).map(Input::copied)
}

/// What the lanes of a copy between two memories have read, which may then be written.
pub(super) fn copied_inputs(scope: &Scope, time: u64, access: &Access) -> Vec<(usize, u64, Lead)> {
    let dwords = lanes_of(access.lanes)
        .flat_map(|lane| (0..u64::from(access.size)).step_by(4).map(move |offset| (lane, offset)));
    dwords
        .filter_map(|(lane, offset)| Some((lane, offset, Lead::in_memory(scope, time, access, lane, offset)?)))
        .collect()
}

/// The inputs of a store or an atomic, of which the scope's lane writes the byte at `offset`.
pub(super) fn stored_inputs(scope: &Scope, time: u64, inst: &Inst, access: &Access, offset: u64) -> Vec<Input> {
    let mut inputs = register_inputs(scope, time, inst, None);
    let Some(data) = inst.operand(Role::Data0).and_then(|operand| Register::named_by(operand.value)) else {
        return inputs;
    };
    if inst.opcode().atomic().is_some() {
        let old = Lead::in_memory(scope, time, access, scope.lane(), offset);
        inputs.extend(old.map(|lead| Input { lead, is_copied: false, is_address: false }));
        return inputs;
    }
    let index = offset as u16 / 4;
    let kernel = &scope.subject.program.kernel;
    let register = access.register.map_or(data.plus(index), |first| register_at_row(kernel, first + index));
    let others =
        [Role::Data0, Role::Data1].map(|role| inst.operand(role).and_then(|operand| Register::named_by(operand.value)));
    inputs.retain(|input| !others.iter().flatten().any(|&first| input.lead.cell == Cell::Register(first)));
    let stored = Lead::in_registers(scope, time, vec![register], None);
    inputs.splice(0..0, stored.map(Input::copied));
    inputs
}
