//! Gives values registers as the code is emitted. When none is free, the value that is needed last gives up its own.
//!
//! A value may also have a *home*: the state that it came from or was put in, a constant, or a spill slot.

use iced_x86::{Code as Opcode, OpKind, Register};
use rustc_hash::FxHashMap;

use crate::{
    Base, Frame, Place, SPILL_BYTES, Vectors,
    assembler::{Address, Assembler, Operand},
    graph::{Class, Graph, Id, Operation},
};

const NEVER: u32 = u32::MAX;

/// Those that need no saving come first. `rdi`, `rsi` and `rdx` are the bases.
const INTEGERS: [u8; 12] = [0, 1, 8, 9, 10, 11, 3, 5, 12, 13, 14, 15];
const FIRST_SAVED: usize = 6;
const MASKS: [u8; 7] = [1, 2, 3, 4, 5, 6, 7];
/// The upper sixteen come first, since older instructions are not slowed by what they hold.
const VECTORS: [u8; 32] = {
    let mut numbers = [0; 32];
    let mut index = 0;
    while index < 32 {
        numbers[index] = index as u8 ^ 16;
        index += 1;
    }
    numbers
};

pub(crate) fn address(Place { base, offset }: Place) -> Address {
    let base = match base {
        Base::Wave => Register::RDI,
        Base::Context => Register::RDX,
        Base::Rows => Register::RSI,
    };
    Address::new(base, offset)
}

/// The name of register `number` for a value of this class.
pub(crate) fn named(class: Class, number: u8) -> Register {
    let first = match class {
        Class::Word => Register::EAX,
        Class::Lanes => Register::ZMM0,
        Class::Half => Register::YMM0,
        Class::Mask => Register::K0,
        Class::Wide | Class::Nothing => Register::RAX,
    };
    first + u32::from(number)
}

#[derive(Clone, Copy, PartialEq)]
enum Home {
    None,
    Constant(u64),
    Table(u32),
    State(Place),
    Spill(i32),
}

#[derive(Clone, Copy)]
struct Value {
    class: Class,
    home: Home,
    /// Its place in its bank.
    held: Option<u8>,
    next_use: u32,
}

struct Bank {
    numbers: &'static [u8],
    holders: [Id; 32],
    /// The present instruction's, which must stay as they are.
    pinned: u32,
    ever_used: u32,
}

pub(crate) struct Registers {
    pub assembler: Assembler,
    values: Vec<Value>,
    banks: [Bank; 3],
    /// For each instruction, when each of its sources is next used.
    later_uses: Vec<[u32; 3]>,
    residents: FxHashMap<(Place, Class), Id>,
    tables: Vec<Address>,
    spills: Place,
    /// Lanes spill from the start of the area up, and the rest from its end down.
    spill_ends: [i32; 2],
    free_spills: [Vec<i32>; 2],
}

fn bank_of(class: Class) -> usize {
    match class {
        Class::Lanes | Class::Half => 1,
        Class::Mask => 2,
        _ => 0,
    }
}

impl Registers {
    pub fn new(graph: &Graph, order: &[Id], frame: &Frame, vectors: Vectors) -> Self {
        let mut assembler = Assembler::new();
        let tables = graph.tables.iter().map(|&table| assembler.table(table)).collect();
        let mut residents = FxHashMap::default();
        let values = (0..).zip(&graph.nodes).map(|(index, node)| {
            let home = match node.operation {
                Operation::Constant(value) => Home::Constant(value),
                Operation::Table(index) => Home::Table(index),
                Operation::Get(place) => {
                    residents.insert((place, node.class), Id(index));
                    Home::State(place)
                }
                _ => Home::None,
            };
            Value { class: node.class, home, held: None, next_use: NEVER }
        });
        let mut values: Vec<_> = values.collect();
        let mut later_uses = vec![[NEVER; 3]; order.len()];
        for (position, id) in order.iter().enumerate().rev() {
            let node = &graph.nodes[id.index()];
            later_uses[position] =
                node.sources.map(|source| values.get(source.index()).map_or(NEVER, |value| value.next_use));
            node.sources().for_each(|source| values[source.index()].next_use = position as u32);
        }
        let bank = |numbers| Bank { numbers, holders: [Id::NONE; 32], pinned: 0, ever_used: 0 };
        Self {
            assembler,
            values,
            banks: [
                bank(&INTEGERS),
                bank(if vectors == Vectors::Avx2 { &VECTORS[16..] } else { &VECTORS }),
                bank(&MASKS),
            ],
            later_uses,
            residents,
            tables,
            spills: frame.spills,
            spill_ends: [0, SPILL_BYTES as i32],
            free_spills: Default::default(),
        }
    }

    /// Starts on the instruction at `position` in the order.
    pub fn begin(&mut self, position: usize, sources: [Id; 3]) {
        self.banks.iter_mut().for_each(|bank| bank.pinned = 0);
        for (source, later) in sources.into_iter().zip(self.later_uses[position]) {
            let Some(value) = self.values.get_mut(source.index()) else { continue };
            value.next_use = later;
            self.banks[bank_of(value.class)].pinned |= value.held.map_or(0, |held| 1 << held);
        }
    }

    /// Frees what the sources had, if that was their last use.
    pub fn end(&mut self, sources: [Id; 3]) {
        for source in sources {
            let Some(value) = self.values.get_mut(source.index()).filter(|value| value.next_use == NEVER) else {
                continue;
            };
            if let Some(held) = value.held.take() {
                self.banks[bank_of(value.class)].holders[usize::from(held)] = Id::NONE;
            }
            if let Home::Spill(offset) = std::mem::replace(&mut value.home, Home::None) {
                self.free_spills[usize::from(!value.class.is_vector())].push(offset);
            }
        }
    }

    pub fn class(&self, id: Id) -> Class {
        self.values[id.index()].class
    }

    pub fn constant(&self, id: Id) -> Option<u64> {
        if let Home::Constant(value) = self.values[id.index()].home { Some(value) } else { None }
    }

    /// Where it is in memory, if it is in no register.
    pub fn only_in_memory(&mut self, id: Id) -> Option<Address> {
        let value = self.values[id.index()];
        match value.home {
            _ if value.held.is_some() => None,
            Home::State(place) => Some(address(place)),
            Home::Spill(offset) => Some(address(self.spills.plus(offset))),
            Home::Table(index) => Some(self.tables[index as usize]),
            Home::Constant(bits) if matches!(value.class, Class::Lanes | Class::Mask) => {
                Some(self.assembler.dword(bits as u32))
            }
            Home::Constant(_) | Home::None => None,
        }
    }

    /// The number of a register that holds it until the instruction ends.
    pub fn number(&mut self, id: Id) -> u8 {
        let Value { class, held, .. } = self.values[id.index()];
        let held = held.unwrap_or_else(|| {
            let held = self.vacate(class);
            self.copy(id, self.banks[bank_of(class)].numbers[usize::from(held)]);
            self.hold(id, held);
            held
        });
        self.banks[bank_of(class)].numbers[usize::from(held)]
    }

    pub fn register(&mut self, id: Id) -> Operand {
        named(self.class(id), self.number(id)).into()
    }

    /// A source that an instruction takes from a register of `class`, or from memory.
    pub fn source(&mut self, id: Id, class: Class, broadcasts: bool) -> Operand {
        let value = self.values[id.index()];
        let is_worth_loading = value.next_use != NEVER && class.is_vector();
        match self.only_in_memory(id) {
            Some(at) if value.class == class && !is_worth_loading && (broadcasts || !at.is_broadcast) => at.into(),
            _ => named(class, self.number(id)).into(),
        }
    }

    /// A register for a result. It may be that of one of `reusable`, which must have been read by then.
    pub fn result(&mut self, id: Id, reusable: &[Id]) -> u8 {
        let class = self.class(id);
        let dying = reusable.iter().find_map(|source| {
            let value = self.values.get_mut(source.index())?;
            value.held.take_if(|_| value.next_use == NEVER && bank_of(value.class) == bank_of(class))
        });
        let held = dying.unwrap_or_else(|| self.vacate(class));
        self.hold(id, held);
        self.banks[bank_of(class)].numbers[usize::from(held)]
    }

    /// A register for a result that starts as a copy of `first`. The other sources must have been found already.
    pub fn result_from(&mut self, id: Id, first: Id) -> u8 {
        let value = self.values[first.index()];
        let is_taken_over = value.held.is_some() && value.next_use == NEVER;
        let number = self.result(id, &[first]);
        if !is_taken_over {
            self.copy(first, number);
        }
        number
    }

    /// Writes `id` to `place`, after rescuing the values that live there.
    pub fn put(&mut self, place: Place, id: Id) {
        let class = self.class(id);
        let overlapping: &[_] = match class {
            Class::Lanes | Class::Half => &[(0, class)],
            Class::Word => &[(0, Class::Word), (0, Class::Wide), (-4, Class::Wide)],
            _ => &[(0, Class::Word), (4, Class::Word), (0, Class::Wide), (-4, Class::Wide), (4, Class::Wide)],
        };
        let constant = self.constant(id).filter(|_| !class.is_vector());
        let immediate = constant.and_then(|value| Operand::constant(value, class == Class::Wide));
        let source = immediate.unwrap_or_else(|| self.register(id));
        for &(distance, class) in overlapping {
            let at = place.plus(distance);
            let Some(resident) = self.residents.remove(&(at, class)) else { continue };
            let value = self.values[resident.index()];
            if value.home == Home::State(at) {
                if value.next_use != NEVER {
                    self.number(resident);
                }
                self.values[resident.index()].home = Home::None;
            }
        }
        let opcode = match (class, immediate) {
            (Class::Word, Some(_)) => Opcode::Mov_rm32_imm32,
            (_, Some(_)) => Opcode::Mov_rm64_imm32,
            _ => storing(class),
        };
        self.assembler.emit(opcode, &[address(place).into(), source]);
        if self.values[id.index()].home == Home::None {
            self.values[id.index()].home = Home::State(place);
            self.residents.insert((place, class), id);
        }
    }

    /// The registers that the code must save for its caller.
    pub fn saved(&self) -> Vec<Register> {
        let used = (FIRST_SAVED..INTEGERS.len()).filter(|index| self.banks[0].ever_used >> index & 1 != 0);
        used.map(|index| named(Class::Wide, INTEGERS[index])).collect()
    }

    pub fn has_used_low_vectors(&self) -> bool {
        let Bank { numbers, ever_used, .. } = self.banks[1];
        ever_used >> (numbers.len() - 16) != 0
    }

    pub fn spills_fit(&self) -> bool {
        self.spill_ends[0] <= self.spill_ends[1]
    }

    fn hold(&mut self, id: Id, held: u8) {
        let value = &mut self.values[id.index()];
        let bank = &mut self.banks[bank_of(value.class)];
        value.held = Some(held);
        bank.holders[usize::from(held)] = id;
        bank.pinned |= 1 << held;
        bank.ever_used |= 1 << held;
    }

    /// Copies a value, from wherever it is, into register `number`. The flags stay as they are.
    fn copy(&mut self, id: Id, number: u8) {
        let Value { class, held, .. } = self.values[id.index()];
        let to = named(class, number).into();
        let (opcode, from) = match (self.only_in_memory(id), held, self.constant(id)) {
            (Some(at), ..) if at.is_broadcast => {
                let opcode = if class == Class::Mask {
                    Opcode::VEX_Kmovw_kr_km16
                } else {
                    Opcode::EVEX_Vpbroadcastd_zmm_k1z_xmmm32
                };
                (opcode, Address { is_broadcast: false, ..at }.into())
            }
            (Some(at), ..) => (loading(class), at.into()),
            (_, Some(held), _) => {
                (loading(class), named(class, self.banks[bank_of(class)].numbers[usize::from(held)]).into())
            }
            (.., Some(value)) if class == Class::Word => {
                (Opcode::Mov_r32_imm32, Operand::Immediate(OpKind::Immediate32, value))
            }
            (.., Some(value)) => match Operand::constant(value, true) {
                Some(short) => (Opcode::Mov_rm64_imm32, short),
                None => (Opcode::Mov_r64_imm64, Operand::Immediate(OpKind::Immediate64, value)),
            },
            _ => unreachable!("a live value is in a register or has a home"),
        };
        self.assembler.emit(opcode, &[to, from]);
    }

    /// An empty place in the bank.
    fn vacate(&mut self, class: Class) -> u8 {
        let bank = &mut self.banks[bank_of(class)];
        let holders = &mut bank.holders[..bank.numbers.len()];
        if let Some(free) = holders.iter().position(|&holder| holder == Id::NONE) {
            return free as u8;
        }
        let candidates = (0..holders.len()).filter(|index| bank.pinned >> index & 1 == 0);
        let held = candidates.max_by_key(|&index| self.values[holders[index].index()].next_use);
        let held = held.expect("no instruction needs every register");
        let value = &mut self.values[std::mem::replace(&mut holders[held], Id::NONE).index()];
        value.held = None;
        if value.home == Home::None {
            let is_small = !value.class.is_vector();
            let bytes = if value.class == Class::Half { 32 } else { 64 };
            let offset = self.free_spills[usize::from(is_small)].pop().unwrap_or_else(|| {
                let end = &mut self.spill_ends[usize::from(is_small)];
                *end += if is_small { -8 } else { bytes };
                if is_small { *end } else { *end - bytes }
            });
            value.home = Home::Spill(offset);
            let to = address(self.spills.plus(offset));
            self.assembler.emit(storing(value.class), &[to.into(), named(value.class, bank.numbers[held]).into()]);
        }
        held as u8
    }
}

pub(crate) fn loading(class: Class) -> Opcode {
    match class {
        Class::Word => Opcode::Mov_r32_rm32,
        Class::Lanes => Opcode::EVEX_Vmovdqu32_zmm_k1z_zmmm512,
        Class::Half => Opcode::VEX_Vmovdqu_ymm_ymmm256,
        Class::Mask => Opcode::VEX_Kmovq_kr_km64,
        Class::Wide | Class::Nothing => Opcode::Mov_r64_rm64,
    }
}

fn storing(class: Class) -> Opcode {
    match class {
        Class::Word => Opcode::Mov_rm32_r32,
        Class::Lanes => Opcode::EVEX_Vmovdqu32_zmmm512_k1z_zmm,
        Class::Half => Opcode::VEX_Vmovdqu_ymmm256_ymm,
        Class::Mask => Opcode::VEX_Kmovq_m64_kr,
        Class::Wide | Class::Nothing => Opcode::Mov_rm64_r64,
    }
}
