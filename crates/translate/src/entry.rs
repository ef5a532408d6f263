//! A kernel's descriptor on the host, and the code that gives the guest the registers that it expects to start with.

use wavetank_backend::{
    descriptor,
    ir::{Arg, Class, Function, Kernel},
    passes::entry::{Input, inputs},
};
use wavetank_isa::{Direction, Field, Opcode, Role, Space, Target, Unit, Value};
use wavetank_object::{KernelDescriptor, UserSgpr};

use crate::{
    WRAPPER_BYTES,
    emitter::{Emitter, Item},
    operands::{dword, imm, moving, width},
    plan::wrapper,
    scope::SKIP_FLAG,
    temporaries::{self, Surroundings},
    virtual_lds::{self, Reach},
};

const KERNARG: Input = Input::User(UserSgpr::KernargSegmentPtr);
const IDS: [&str; 3] = ["system_sgpr_workgroup_id_x", "system_sgpr_workgroup_id_y", "system_sgpr_workgroup_id_z"];

fn set(e: &mut Emitter, descriptor: &mut KernelDescriptor, name: &str, value: u32) {
    descriptor::set(descriptor, e.host, name, value.into()).unwrap_or_else(|cause| e.refuse(cause));
}

/// The same settings in RDNA's bits. A workgroup stays on one compute unit, as the guest's memory ordering assumes.
fn for_rdna(e: &mut Emitter, old: &KernelDescriptor, guest: Target) -> KernelDescriptor {
    let mut new = KernelDescriptor::default();
    for (name, value) in descriptor::fields(old, guest) {
        match name {
            "system_sgpr_workgroup_info" if value != 0 => e.refuse("RDNA lays the workgroup's info word out otherwise"),
            "user_sgpr_kernarg_preload_length" | "user_sgpr_kernarg_preload_offset" | "tg_split" => {}
            // The rules make up for these.
            "dx10_clamp" | "ieee_mode" if !e.host.info().has_ieee_mode => {}
            _ => set(e, &mut new, name, value),
        }
    }
    ["memory_ordered", "forward_progress"].into_iter().for_each(|name| set(e, &mut new, name, 1));
    new
}

fn load(e: &mut Emitter, dst: Arg, base: Arg, offset: i32) {
    let opcode = moving(Unit::ScalarMemory, Direction::Load, Space::Global, dst);
    e.emit(opcode, None, &[(Role::Dst, dst), (Role::Base, base)], &[(Field::Offset, offset)]);
}

/// The workgroup's id along `axis`, in a new register.
fn workgroup_id(e: &mut Emitter, given: &[(Input, Arg)], axis: usize) -> Arg {
    let ttmp = |number| Arg::value(Value::Ttmp(number), 1);
    let id = e.sgprs(1);
    let (opcode, sources) = match (given.iter().find(|&&(input, _)| input == Input::WorkgroupId(axis)), axis) {
        (Some(&(_, register)), _) => (Opcode::SMovB32, vec![register]),
        (None, 0) => (Opcode::SMovB32, vec![ttmp(9)]),
        (None, 1) => (Opcode::SAndB32, vec![ttmp(7), imm(0xffff)]),
        (None, _) => (Opcode::SLshrB32, vec![ttmp(7), imm(16)]),
    };
    let args: Vec<_> = [Role::Dst, Role::Src0, Role::Src1].into_iter().zip([id].into_iter().chain(sources)).collect();
    e.native(opcode, None, &args, &[]);
    id
}

/// Moves the host's inputs to where the guest has its own, and loads the arguments that it has preloaded.
fn move_inputs(e: &mut Emitter, old: &KernelDescriptor, guest: Target, new: &KernelDescriptor) {
    let wanted = inputs(old, guest);
    let given = inputs(new, e.host);
    let is_wrapped = e.lds == Reach::Virtual;
    let find = |input| given.iter().find(|&&(known, _)| known == input).map(|&(_, register)| register);
    let mut arguments = find(KERNARG).filter(|_| is_wrapped || !old.preload_dwords().is_empty());
    arguments = arguments.map(|pointer| e.mask(Opcode::SMovB64, &[pointer]));
    let packet = arguments.filter(|_| is_wrapped);
    if let Some(packet) = packet {
        let slices = e.sgprs(8);
        let original = e.sgprs(2);
        load(e, slices, packet, wrapper::SLICES);
        load(e, original, packet, wrapper::KERNARG);
        let ids = [0, 1, 2].map(|axis| workgroup_id(e, &given, axis));
        virtual_lds::set_up(e, slices, ids);
        arguments = Some(original);
    }
    let mut moves = Vec::new();
    for &(input, to) in &wanted {
        let from = match (input, find(input)) {
            (KERNARG, _) if is_wrapped => arguments,
            (Input::User(UserSgpr::DispatchPtr), _) if is_wrapped => packet,
            (_, Some(from)) if from == to => None,
            (Input::WorkgroupId(axis), _) => Some(workgroup_id(e, &given, axis)),
            (_, from) => from.map(|from| {
                let copy = e.sgprs(width(from));
                e.copy(copy, from);
                copy
            }),
        };
        moves.extend(from.map(|from| (to, from)));
    }
    moves.into_iter().for_each(|(to, from)| e.copy(to, from));
    let first: u32 = old.user_sgprs().map(UserSgpr::dwords).sum();
    let registers = Arg::value(Value::Sgpr(first as u16), 1);
    for (index, position) in (0..).zip(old.preload_dwords()) {
        arguments.into_iter().for_each(|base| load(e, dword(registers, index), base, 4 * position as i32));
    }
}

/// Gives `function`, which has the guest's descriptor, the host's, and writes the code that it starts with.
pub(crate) fn rebuild(e: &mut Emitter, function: &mut Function, is_stub: bool) {
    let guest = function.target;
    let Some(Kernel { descriptor: old, preload_prologue, .. }) = function.kernel.take() else { return };
    let mut new = if e.reencodes() { for_rdna(e, &old, guest) } else { old.clone() };
    let is_wrapped = e.lds == Reach::Virtual;
    let keeps_inputs = !e.reencodes() && !is_wrapped && !is_stub;
    let mut prologue = Vec::new();
    if keeps_inputs {
        for mut block in preload_prologue {
            std::mem::take(&mut block.ops).iter().for_each(|op| e.keep(op));
            block
                .ops
                .extend(e.items.drain(..).filter_map(|item| if let Item::Op(op) = item { Some(op) } else { None }));
            prologue.push(block);
        }
    } else {
        new.preload = 0;
        if is_wrapped || !old.preload_dwords().is_empty() {
            set(e, &mut new, "user_sgpr_kernarg_segment_ptr", 1);
        }
        if is_wrapped {
            IDS.into_iter().for_each(|name| set(e, &mut new, name, 1));
            new.kernarg_size = WRAPPER_BYTES as u32;
            new.group_segment_size = 0;
        }
        let count = descriptor::implied_user_sgprs(&new);
        set(e, &mut new, "user_sgpr_count", count);
    }
    if new.group_segment_size > e.host.info().lds_bytes {
        new.group_segment_size = 0;
    }
    if is_stub {
        e.fail_visibly();
    } else {
        if !keeps_inputs {
            move_inputs(e, &old, guest, &new);
        }
        if e.scope.has_skip_flag {
            let flag = e.fixed_sgprs(SKIP_FLAG, 1);
            e.copy(flag, imm(0));
        }
        if !is_wrapped {
            virtual_lds::turn_off(e);
        }
    }
    // The user SGPRs are followed by at most three ids and the info word.
    let taken = old.user_sgpr_count().max(new.user_sgpr_count()) + 4;
    let is_free = |class, number| number >= if class == Class::Sgpr { taken } else { 1 };
    e.forbids_spills = true;
    temporaries::assign(e, &Surroundings { is_free: &is_free, scc: [false; 2] });
    function.kernel = Some(Kernel { descriptor: new, preload_prologue: prologue, ..Kernel::default() });
}
