//! Rewrites a graph for AVX2. Sixteen lanes become two halves of eight, and a mask becomes the signs of such halves.

mod arithmetic;
mod half;
mod logic;
mod picks;

use iced_x86::Code as Opcode;

use crate::{
    Builder, Int, Place, Shape,
    graph::{Class, Graph, Id, Node, Operation},
};
use half::{Half, Signs};

const LANES: usize = 8;

struct Halver<'a> {
    old: &'a Graph,
    new: &'a Builder,
    /// What each old node has become. An integer is its own two halves.
    made: Vec<[Signs<'a>; 2]>,
}

pub(crate) fn halved(old: &Graph) -> Graph {
    let new = Builder::default();
    new.0.borrow_mut().exits.clone_from(&old.exits);
    let mut halver = Halver { old, new: &new, made: Vec::with_capacity(old.nodes.len()) };
    for &end in &old.block_ends {
        for node in &old.nodes[halver.made.len()..end] {
            let made = halver.node(node);
            halver.made.push(made);
        }
        new.end_block();
    }
    new.0.into_inner()
}

impl Shape {
    fn lane_bytes(self) -> i32 {
        match self {
            Self::Dwords => 4,
            Self::U16 | Self::I16 => 2,
            Self::U8 | Self::I8 => 1,
        }
    }
}

impl<'a> Halver<'a> {
    fn node(&self, node: &Node) -> [Signs<'a>; 2] {
        let is_vector = |id: Id| matches!(self.old.nodes[id.index()].class, Class::Lanes | Class::Mask);
        self.new.set_turn(node.group, 0);
        let id = match (node.operation, node.class) {
            (Operation::MaskToInt(_), _) => self.bits(node),
            (Operation::Put(_) | Operation::Store(..), _) if node.sources().any(is_vector) => return self.halves(node),
            (_, Class::Lanes | Class::Mask) => return self.halves(node),
            _ => {
                let sources = node.sources.map(|id| self.made.get(id.index()).map_or(Id::NONE, |made| made[0].half.id));
                self.new.add(node.operation, node.class, &sources)
            }
        };
        [Half { builder: self.new, id }.into(); 2]
    }

    fn halves(&self, node: &Node) -> [Signs<'a>; 2] {
        [0, 1].map(|side| {
            self.new.set_turn(node.group, side as u8);
            self.half(node, side)
        })
    }

    /// The low or the high half of a node.
    fn half(&self, node: &Node, side: usize) -> Signs<'a> {
        let both = |index: usize| self.made[node.sources[index].index()];
        let signs = |index: usize| both(index)[side];
        let source = |index: usize| both(index)[side].half;
        let add =
            |operation, class, sources: &[Id]| Half { builder: self.new, id: self.new.add(operation, class, sources) };
        let first_lane = LANES * side;
        let moved = |place: Place| place.plus(4 * first_lane as i32);
        let half = match node.operation {
            Operation::Constant(bits) if node.class == Class::Mask => {
                Half::table(self.new, |lane| (bits as u32 >> (first_lane + lane) & 1).wrapping_neg())
            }
            Operation::Constant(value) => Half::table(self.new, |_| value as u32),
            Operation::Table(index) => Half::table(self.new, |lane| self.old.tables[index as usize][first_lane + lane]),
            Operation::Get(place) => add(Operation::Get(moved(place)), Class::Half, &[]),
            Operation::Put(place) => add(Operation::Put(moved(place)), Class::Nothing, &[source(0).id]),
            Operation::Load(shape, offset) => {
                let offset = offset + shape.map_or(0, Shape::lane_bytes) * first_lane as i32;
                add(Operation::Load(shape, offset), Class::Half, &[source(0).id])
            }
            Operation::Store(shape, offset) => {
                let mask = (node.sources[2] != Id::NONE).then(|| signs(2).plain());
                let (value, mask) = match shape.lane_bytes() {
                    4 => (source(1), mask.map(|mask| mask.id)),
                    bytes => (source(1).packed(bytes as usize), mask.map(|mask| mask.bits().id)),
                };
                let store = Operation::Store(shape, offset + shape.lane_bytes() * first_lane as i32);
                add(store, Class::Nothing, &[source(0).id, value.id, mask.unwrap_or(Id::NONE)])
            }
            Operation::Splat | Operation::SplatFirst => add(node.operation, Class::Half, &[both(0)[0].half.id]),
            Operation::Vector(instruction) => {
                let second = (node.sources[1] != Id::NONE).then(|| source(1));
                return arithmetic::vector(instruction, source(0), second);
            }
            Operation::Accumulate(instruction) => match instruction.opcode {
                Opcode::EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32 => {
                    picks::pick([both(0)[0], both(0)[1], both(2)[0], both(2)[1]].map(|part| part.half), source(1))
                }
                Opcode::EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8 => {
                    logic::apply(instruction.immediate.unwrap_or_default(), [0, 1, 2].map(source))
                }
                Opcode::EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er => source(1).multiply_add(source(2), source(0)),
                other => unreachable!("{other:?} has no AVX2 form"),
            },
            Operation::Blend => signs(0).choose(source(1), source(2)),
            Operation::ToHalves => add(node.operation, Class::Half, &[source(0).id]),
            Operation::FromHalves => add(node.operation, Class::Half, &[source(0).packed(2).id]),
            Operation::Masks(Opcode::VEX_Kandw_kr_kr_kr) => return signs(0) & signs(1),
            Operation::Masks(Opcode::VEX_Korw_kr_kr_kr) => return !(!signs(0) & !signs(1)),
            // It is used only to invert.
            Operation::Masks(Opcode::VEX_Kxorw_kr_kr_kr) => return !signs(0),
            // Joined masks only ever become an integer, which is made of their parts.
            Operation::Masks(_) => source(0),
            Operation::MaskOf(index) => {
                let bits = Int::of(self.new, source(0).id);
                let word = if index < 2 { bits.low() } else { bits.high() };
                let lanes = match word.constant() {
                    Some(word) => Half::table(self.new, |_| word as u32),
                    None => add(Operation::Splat, Class::Half, &[word.id]),
                };
                let first_bit = 16 * usize::from(index % 2) + first_lane;
                let to_sign = Half::table(self.new, |lane| (31 - first_bit - lane) as u32);
                lanes.binary(Opcode::VEX_Vpsllvd_ymm_ymm_ymmm256, to_sign)
            }
            operation => unreachable!("{operation:?} is no operation on lanes"),
        };
        half.into()
    }

    /// The masks that were joined to make this one, lowest first.
    fn parts(&self, mask: Id) -> Vec<Id> {
        let node = &self.old.nodes[mask.index()];
        match node.operation {
            Operation::Masks(Opcode::VEX_Kunpckwd_kr_kr_kr | Opcode::VEX_Kunpckdq_kr_kr_kr) => {
                [self.parts(node.sources[1]), self.parts(node.sources[0])].concat()
            }
            _ => vec![mask],
        }
    }

    /// Each half adds its bits in its own turn, so that its register is free at once.
    fn bits(&self, node: &Node) -> Id {
        let zero = if node.class == Class::Wide { self.new.wide(0) } else { self.new.word(0) };
        let mut bits = zero;
        let mut inverted = 0;
        let mut place = 0;
        for part in self.parts(node.sources[0]) {
            for (side, signs) in (0..).zip(self.made[part.index()]) {
                self.new.set_turn(self.old.nodes[part.index()].group, side);
                let own = signs.half.bits();
                bits = bits | (if zero.is_wide { own.widened() } else { own }) << place;
                inverted |= if signs.is_inverted { 0xff << place } else { 0 };
                place += LANES as u64;
            }
        }
        (bits ^ inverted).id
    }
}
