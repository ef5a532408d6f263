//! Guesses from the code around an access what it is for, where its encoding does not say.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use wavetank_engine::Kernel;
use wavetank_isa::{Atomic, Barrier, Class, Encoding, Field, Flow, Inst, Reach, Register, Role, Unit, Value, Verb};

/// How far a spin loop can reach, in instructions.
const LONGEST_PATH: usize = 40;
const MOST_STEPS: usize = 300;
/// What an LDS instruction can add to its address.
pub const MOST_LDS_IMMEDIATE: u64 = 0xffff;
/// Where a load into LDS starts if M0 is -1, which is how Triton switches off a whole wave's.
const LAST_LDS_DESTINATION: u32 = 0x3_fffc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Data,
    /// It is repeated, with nothing done in between. No compiler would do that to ordinary data.
    Polls,
    /// It gives a compare-and-swap its first guess.
    Seeds,
}

/// What a kernel can synchronise through. What it cannot is not tracked.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    pub lds_flags: bool,
    pub global_flags: bool,
    /// It can make use of the order that a flag gives it with another workgroup.
    pub across_workgroups: bool,
}

/// Whether each lane moves no more than an atomic could.
pub fn is_narrow(inst: &Inst) -> bool {
    let dwords = |role| inst.operand(role).map(|operand| operand.dwords);
    let is_single = inst.field(Field::Offset1).is_none() && !inst.goes_through_lds();
    is_atomic(inst) || is_single && matches!(dwords(Role::Dst).or(dwords(Role::Data0)), Some(..=2))
}

/// Whether it goes to memory that waves share.
fn is_memory(inst: &Inst) -> bool {
    inst.opcode().access().is_some() && inst.encoding() != Encoding::Scratch
}

fn is_load(inst: &Inst) -> bool {
    is_memory(inst) && inst.opcode().is_load()
}

fn is_atomic(inst: &Inst) -> bool {
    inst.opcode().atomic().is_some()
}

pub fn is_compare_swap(inst: &Inst) -> bool {
    inst.opcode().atomic() == Some(Atomic::CompareSwap)
}

pub fn is_swap(inst: &Inst) -> bool {
    matches!(inst.opcode().atomic(), Some(Atomic::Swap | Atomic::SwapIfMarked))
}

pub fn successors(inst: &Inst, address: u64) -> impl Iterator<Item = u64> + use<> {
    let ends = matches!(inst.opcode().flow(), Some(Flow::Jump | Flow::JumpBy | Flow::JumpIndirect | Flow::End));
    (!ends).then_some(address + inst.size() as u64).into_iter().chain(inst.branch_target(address))
}

/// The instruction at `address`, with the registers that it has when it runs right after `previous`.
pub fn instruction_after(kernel: &Kernel, previous: &Inst, address: u64) -> Option<Inst> {
    let msbs = previous.msbs_after(Some(previous.msbs())).unwrap_or(previous.msbs());
    Some(kernel.instruction_at(address).ok()?.under(msbs))
}

/// Whether `register` holds the same value each time round `path`.
fn is_steady(register: Register, path: &[Inst], depth: u8) -> bool {
    let last_write =
        path.iter().rev().map(|inst| (inst, inst.effects())).find(|(_, effects)| effects.writes.contains(&register));
    last_write.is_none_or(|(inst, effects)| {
        let mut sources = effects.reads.into_iter().filter(|read| !matches!(read, Register::ExecLo | Register::ExecHi));
        let is_copy = inst.opcode().arithmetic().is_some_and(|copy| copy.verb == Verb::Mov && copy.indexed.is_none());
        is_copy && depth > 0 && sources.all(|source| is_steady(source, path, depth - 1))
    })
}

/// Whether `again`, at the end of `path`, does just what the path's first instruction did.
fn repeats(path: &[Inst], again: &Inst) -> bool {
    let first = &path[0];
    let is_kept = |role| {
        let registers = |operand: wavetank_isa::Operand| {
            (0..operand.dwords).filter_map(move |index| match operand.value {
                Value::Vgpr(first) => Some(Register::Vgpr(first + u16::from(index))),
                Value::Sgpr(first) => Some(Register::Sgpr(first + u16::from(index))),
                _ => None,
            })
        };
        first.operand(role) == again.operand(role)
            && again.operand(role).into_iter().flat_map(registers).all(|register| is_steady(register, path, 2))
    };
    first.opcode() == again.opcode()
        && first.field(Field::Offset) == again.field(Field::Offset)
        && [Role::Addr, Role::Base, Role::ScalarOffset, Role::Data0, Role::Data1].into_iter().all(is_kept)
}

pub fn of(kernel: &Kernel, address: u64, first: &Inst) -> Intent {
    let may_be_flag = is_narrow(first) || first.reach() == Reach::Device;
    if !may_be_flag || first.operand(Role::Dst).is_none() || !is_load(first) && !is_atomic(first) {
        return Intent::Data;
    }
    let mut path = vec![*first];
    let mut visited = FxHashSet::default();
    let mut open: Vec<_> = successors(first, address).map(|next| (next, 1)).collect();
    for _ in 0..MOST_STEPS {
        let Some((address, length)) = open.pop() else { break };
        path.truncate(length);
        let next = instruction_after(kernel, &path[length - 1], address);
        let Some(inst) = next.filter(|_| visited.insert(address)) else { continue };
        if repeats(&path, &inst) {
            return Intent::Polls;
        } else if is_load(first) && is_narrow(first) && is_compare_swap(&inst) {
            return Intent::Seeds;
        }
        let does_more = matches!(inst.opcode().class(), Class::Barrier(_))
            || is_memory(&inst) && inst.operand(Role::Dst).is_none() && inst.operand(Role::Data0).is_some();
        if !does_more && length < LONGEST_PATH {
            path.push(inst);
            open.extend(successors(&inst, address).map(|next| (next, length + 1)));
        }
    }
    Intent::Data
}

/// Whether the load at `address` gives a compare-and-swap its first guess.
pub fn seeds_compare_swap(kernel: &Kernel, address: u64) -> bool {
    kernel.instruction_at(address).is_ok_and(|load| of(kernel, address, &load) == Intent::Seeds)
}

/// The constants before the access at `address` that lie beyond any LDS. No index that has gone wrong is spelt out
/// like that, but Tensile's kernels read there to get zeros, and write there to store nothing.
pub fn far_constants(kernel: &Kernel, address: u64, access: &Inst) -> Vec<u32> {
    let far = kernel.target().info().lds_bytes..1 << 28;
    let mut constants = Vec::from_iter(access.goes_through_lds().then_some(LAST_LDS_DESTINATION));
    let mut next = kernel.entry();
    while let (true, Ok(inst)) = (next < address, kernel.instruction_at(next)) {
        next += inst.size() as u64;
        let is_move = inst.opcode().arithmetic().is_some_and(|arithmetic| arithmetic.verb == Verb::Mov);
        if let (true, Some(Value::Literal(constant))) = (is_move, inst.operand(Role::Src0).map(|source| source.value)) {
            constants.extend(far.contains(&constant).then_some(constant));
        }
    }
    constants
}

/// The instructions that a kernel can reach without an indirect jump, by address.
pub fn reachable_code(kernel: &Kernel) -> BTreeMap<u64, Inst> {
    let mut code = BTreeMap::new();
    let mut open = Vec::from_iter(kernel.instruction_at(kernel.entry()).ok().map(|first| (kernel.entry(), first)));
    while let Some((address, inst)) = open.pop() {
        if code.insert(address, inst).is_none() {
            let unseen = successors(&inst, address).filter(|next| !code.contains_key(next));
            open.extend(unseen.filter_map(|next| Some((next, instruction_after(kernel, &inst, next)?))));
        }
    }
    code
}

pub fn habits(kernel: &Kernel) -> Habits {
    let mut habits = Habits::default();
    let code = reachable_code(kernel);
    for (&address, inst) in &code {
        if let Class::Flow(Flow::CallIndirect | Flow::JumpIndirect) | Class::Barrier(Barrier::Grid) =
            inst.opcode().class()
        {
            return Habits { lds_flags: true, global_flags: true, across_workgroups: true };
        }
        let joins_cluster =
            inst.opcode().class() == &Class::Barrier(Barrier::Signal) && inst.barrier_id() == Some(Barrier::CLUSTER_ID);
        habits.global_flags |= joins_cluster;
        habits.across_workgroups |= inst.invalidates() || joins_cluster;
        if is_atomic(inst) && inst.operand(Role::Dst).is_some() || is_load(inst) && inst.reach() > Reach::Wave {
            habits.add_flag(inst);
            // A wide load that passes the caches needs no invalidation.
            habits.across_workgroups |= !is_narrow(inst);
        }
        let start = inst.branch_target(address).filter(|&start| start <= address);
        let body =
            start.map(|start| code.range(start..address)).filter(|body| body.clone().nth(LONGEST_PATH).is_none());
        for (_, inst) in
            body.into_iter().flatten().filter(|(address, inst)| of(kernel, **address, inst) == Intent::Polls)
        {
            habits.add_flag(inst);
            habits.across_workgroups |= inst.opcode().unit() != Unit::Lds;
        }
    }
    habits
}

impl Habits {
    fn add_flag(&mut self, inst: &Inst) {
        self.lds_flags |= matches!(inst.encoding(), Encoding::Lds | Encoding::Flat);
        self.global_flags |= inst.opcode().unit() != Unit::Lds;
    }
}
