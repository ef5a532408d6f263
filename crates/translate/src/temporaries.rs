//! Registers for one replacement's temporaries: dead ones, unused ones, or else live ones that are saved around it.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use wavetank_backend::ir::{Arg, Class, Op, RegisterSet, Unit, Virtuals};
use wavetank_isa::{BuildError, Inst, InstKey, Opcode, Role, Value};

use crate::{
    emitter::{Emitter, Item},
    operands::{EXEC, imm},
};

/// The most vector registers that one replacement saves.
pub(crate) const MOST_SPILLS: u32 = 96;
/// Saves are written in the rules' vocabulary, which names this many scalar registers.
const NAMED_SGPRS: u32 = 102;

/// What a replacement finds around it.
pub(crate) struct Surroundings<'a> {
    /// Whether a register of the host's holds nothing.
    pub is_free: &'a dyn Fn(Class, u32) -> bool,
    /// Whether SCC is live before the replacement, and after it.
    pub scc: [bool; 2],
}

/// The first and the last item that need a temporary.
#[derive(Clone, Copy)]
struct Life {
    first: usize,
    last: usize,
}

/// One class of registers.
struct File {
    class: Class,
    /// For each register, the first item at which it can be taken. `usize::MAX` if it holds something.
    ready: Vec<usize>,
    /// The live registers that have been taken.
    borrowed: Vec<u32>,
}

impl File {
    fn take(&mut self, count: u32, Life { first, last }: Life, can_borrow: impl Fn(u32) -> bool) -> Option<u32> {
        let alignment = match (self.class, count) {
            (_, 1) => 1,
            (Class::Sgpr, 3..) => 4,
            _ => 2,
        };
        let starts = (0..(self.ready.len() as u32 + 1).saturating_sub(count)).step_by(alignment);
        let is_ready = |number: u32| self.ready[number as usize] <= first;
        let is_borrowed = |number: u32| self.borrowed.contains(&number);
        let is_usable = |number: u32| is_ready(number) && (!is_borrowed(number) || can_borrow(number));
        let start = starts.clone().find(|&start| (start..start + count).all(is_usable)).or_else(|| {
            let cost = |number: u32| match self.ready[number as usize] {
                usize::MAX => can_borrow(number).then_some(1),
                _ => is_usable(number).then_some(0),
            };
            let costs =
                starts.filter_map(|start| Some(((start..start + count).map(cost).sum::<Option<u32>>()?, start)));
            costs.min().map(|(_, start)| start)
        })?;
        for number in start..start + count {
            if std::mem::replace(&mut self.ready[number as usize], last + 1) == usize::MAX {
                self.borrowed.push(number);
            }
        }
        Some(start)
    }
}

fn lives(e: &Emitter) -> Vec<Life> {
    let mut lives = vec![Life { first: usize::MAX, last: 0 }; e.virtuals.list.len()];
    let mut labels = Vec::new();
    let mut loops = Vec::new();
    for (index, item) in e.items.iter().enumerate() {
        match item {
            Item::Op(op) => op.virtual_units().for_each(|unit| {
                let life = &mut lives[e.virtuals.owner(unit)];
                *life = Life { first: life.first.min(index), last: index };
            }),
            Item::Label(label) => labels.push((*label, index)),
            Item::Branch(_, to) => {
                loops.extend(labels.iter().find(|&&(label, _)| label == *to).map(|&(_, start)| (start, index)))
            }
            _ => {}
        }
    }
    for (top, bottom) in loops {
        lives
            .iter_mut()
            .filter(|life| life.first < top && life.last > top)
            .for_each(|life| life.last = life.last.max(bottom));
    }
    lives
}

/// Gives every temporary a register. Returns how many vector registers are saved in scratch.
pub(crate) fn assign(e: &mut Emitter, around: &Surroundings) -> u32 {
    let lives = lives(e);
    let position = |wanted: fn(&Item) -> bool| e.items.iter().position(wanted).unwrap_or(0);
    let inside = Life {
        first: position(|item| matches!(item, Item::Saves)),
        last: position(|item| matches!(item, Item::Restores)),
    };
    let named = std::cell::OnceCell::new();
    let is_named = |unit: Unit| {
        let all = named.get_or_init(|| {
            let mut named = RegisterSet::default();
            for item in &e.items {
                if let Item::Op(op) = item {
                    op.uses(|used| named.extend(used.span.units()));
                }
            }
            named
        });
        all.contains(unit)
    };
    let mut homes: Vec<_> = e.virtuals.list.iter().map(|register| register.home).collect();
    let mut files = Vec::<File>::new();
    let mut holder = None;
    for class in [Class::Sgpr, Class::Vgpr] {
        let mut wanted: Vec<usize> = (0..lives.len())
            .filter(|&index| e.virtuals.list[index].class == class && homes[index].is_none())
            .filter(|&index| lives[index].first != usize::MAX)
            .collect();
        wanted.sort_by_key(|&index| lives[index].first);
        let needs_holder = files.first().is_some_and(|scalars| !scalars.borrowed.is_empty());
        let limit = if wanted.is_empty() && !needs_holder { 0 } else { e.scope.limit(class) };
        let is_free = |number| !e.scope.is_reserved(class, number) && (around.is_free)(class, number);
        let ready = (0..limit).map(|number| if is_free(number) { 0 } else { usize::MAX }).collect();
        let mut file = File { class, ready, borrowed: Vec::new() };
        let mut take = |count, life: Life| {
            file.take(count, life, |number| {
                (inside.first <= life.first && life.last <= inside.last && !e.forbids_spills)
                    && (class != Class::Sgpr || number < NAMED_SGPRS)
                    && !e.scope.is_reserved(class, number)
                    && !is_named(class.unit(number))
            })
        };
        holder = needs_holder.then(|| take(1, inside));
        wanted.iter().for_each(|&index| homes[index] = take(e.virtuals.list[index].width, lives[index]));
        let is_short = holder == Some(None) || wanted.iter().any(|&index| homes[index].is_none());
        if is_short || file.borrowed.len() as u32 > if class == Class::Sgpr { 64 } else { MOST_SPILLS } {
            e.refuse(format_args!("no {} can be freed for its temporaries", class.name().to_uppercase()));
            return 0;
        }
        files.push(file);
    }
    e.virtuals.list.iter_mut().zip(homes).for_each(|(register, home)| register.home = home);
    if files.iter().any(|file| !file.borrowed.is_empty()) {
        save_and_restore(e, &files[0], &files[1].borrowed, holder.flatten(), inside, around);
    }
    write_registers(e);
    files[1].borrowed.len() as u32
}

/// For an instruction and the homes of its temporaries, the instruction with those registers.
pub(crate) type Assigned = FxHashMap<(InstKey, [u16; 6]), Inst>;

fn write_registers(e: &mut Emitter) {
    let mut failure = None;
    for item in &mut e.items {
        let Item::Op(op) = item else { continue };
        if !op.has_virtuals() {
            continue;
        }
        let homes = op.virtual_slots().map(|unit| unit.and_then(|unit| e.virtuals.home(unit)));
        match e.assigned.entry((op.inst().key(), homes.map(|home| home.map_or(u16::MAX, |unit| unit.0 as u16)))) {
            Entry::Occupied(known) => op.make_physical(*known.get()),
            Entry::Vacant(new) => match put_in_homes(op, &e.virtuals) {
                Ok(()) => drop(new.insert(*op.inst())),
                Err(error) => failure = failure.or(Some(error)),
            },
        }
    }
    failure.into_iter().for_each(|error| e.refuse(error));
}

fn put_in_homes(op: &mut Op, virtuals: &Virtuals) -> Result<(), BuildError> {
    let mut args = [(Role::Dst, EXEC); 8];
    let mut count = 0;
    for (role, arg) in op.args() {
        if let Some((class, number)) = arg.unit.and_then(|unit| virtuals.home(unit)?.numbered()) {
            args[count] = (role, Arg::value(class.value(number as u16), arg.operand.dwords.into()));
            count += 1;
        }
    }
    op.set_args(&args[..count])
}

/// Scalar registers wait in the lanes of `holder`, and vector registers in scratch.
fn save_and_restore(
    e: &mut Emitter,
    scalars: &File,
    vectors: &[u32],
    holder: Option<u32>,
    inside: Life,
    around: &Surroundings,
) {
    let register = |class: Class, number: u32| Arg::value(class.value(number as u16), 1);
    let start = e.scope.frame.spills;
    let is_far = !vectors.is_empty() && start + 4 * vectors.len() as u32 > 4096;
    let is_idle = |&number: &u32| {
        (around.is_free)(Class::Sgpr, number)
            && !e.scope.is_reserved(Class::Sgpr, number)
            && scalars.ready.get(number as usize).is_none_or(|&ready| ready == 0)
    };
    let mut idle = (0..NAMED_SGPRS).filter(is_idle).map(|number| register(Class::Sgpr, number));
    let base = if is_far { idle.next() } else { None };
    let for_scc = idle.next();
    if is_far && base.is_none() {
        return e.refuse("no SGPR is free for the address of its spills");
    }
    let all_lanes = |e: &mut Emitter, is_load: bool| {
        base.into_iter().for_each(|base| e.copy(base, imm(start)));
        for _ in 0..2 {
            for (offset, &number) in (if is_far { 0 } else { start }..).step_by(4).zip(vectors) {
                e.scratch_access(is_load, register(Class::Vgpr, number), base.map(|base| (Role::Base, base)), offset);
            }
            e.set(EXEC, Opcode::SNotB64, &[EXEC]);
        }
    };
    let vector_part = |e: &mut Emitter, is_load: bool| match around.scc[usize::from(is_load)] {
        _ if vectors.is_empty() => {}
        false => all_lanes(e, is_load),
        true if let Some(held) = for_scc => {
            e.set(held, Opcode::SCselectB32, &[imm(1), imm(0)]);
            all_lanes(e, is_load);
            e.compare(Opcode::SCmpLgU32, held, imm(0));
        }
        // There is no register to keep SCC in, so the program counter keeps it.
        true => {
            let end = e.label();
            e.unless(Opcode::SCbranchScc1, |e| {
                all_lanes(e, is_load);
                e.compare(Opcode::SCmpLgU32, imm(0), imm(0));
                e.branch(Opcode::SBranch, end);
            });
            all_lanes(e, is_load);
            e.compare(Opcode::SCmpEqU32, imm(0), imm(0));
            e.place(end);
        }
    };
    let lanes = || (0..).zip(&scalars.borrowed).map(|(lane, &number)| (imm(lane), register(Class::Sgpr, number)));
    let holder = Arg::value(Value::Vgpr(holder.unwrap_or(0) as u16), 1);
    let after = e.items.split_off(inside.last);
    let body = e.items.split_off(inside.first);
    vector_part(e, false);
    lanes().for_each(|(lane, scalar)| e.set(holder, Opcode::VWritelaneB32, &[scalar, lane]));
    e.items.extend(body);
    lanes().for_each(|(lane, scalar)| e.set(scalar, Opcode::VReadlaneB32, &[holder, lane]));
    vector_part(e, true);
    e.items.extend(after);
}
