//! LDS in global memory, for launches that have more than the host.
//!
//! Each workgroup has a slice of one buffer, and reaches it through a buffer resource. The resource's range check gives
//! what LDS does beyond its end: reads of zero, and dropped writes.
//!
//! A gfx950 kernel can ask for 160 KiB, and dynamic LDS is known only at the launch. So a kernel that may need this
//! gets a second version, and each launch picks one. In that version every LDS access becomes a buffer access, and a
//! flat one is split by aperture. The invariant is that the guest's waits still mean what they did: a wait for LDS
//! becomes one for all of vector memory, and the workgroup stays on one compute unit, whose cache keeps its waves'
//! accesses coherent. A device function serves both versions, and tests whether the slice has a size.
//!
//! Kernels that split their workgroups between compute units are refused, and so is the global data share.

mod access;
pub(crate) mod second;

pub(crate) use access::lower;
use wavetank_backend::{
    Error, Result,
    ir::{Arg, Class, Function, Kind, Module, Op, RegisterSet},
};
use wavetank_isa::{Encoding, Opcode, Space, Special, Target, Value, buffer::ResourceLayout};

use crate::{
    emitter::Emitter,
    operands::{dword, dwords, imm},
};

/// The last word of a resource for plain bytes: the format of a dword, and on RDNA the range check by bytes.
pub(crate) const fn raw_resource_flags(host: Target) -> u32 {
    match host.info().resource_layout {
        ResourceLayout::Cdna => 0x0002_7000,
        ResourceLayout::Rdna3 | ResourceLayout::Rdna4 => 0x3102_7000,
        ResourceLayout::Cdna5 => 0,
    }
}

/// Where a function finds LDS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Real,
    Virtual,
    /// It can be called from both kinds of kernel, and tells by whether the slice has a size.
    Either,
}

/// Where the resource is kept. The guest's code names none of these registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// Whole, in four registers from this one on.
    Resource(u32),
    /// Its base and size.
    Scattered([u32; 3]),
    /// The same, at the start of the translator's scratch.
    Scratch,
}

impl Home {
    pub fn choose(named: &RegisterSet, limit: u32) -> Self {
        // The host's inputs can reach further than the guest's.
        const PAST_INPUTS: u32 = 20;
        let is_unused = |number: u32| number < limit && !named.contains(Class::Sgpr.unit(number));
        let whole = (PAST_INPUTS..limit).step_by(4).find(|&first| (first..first + 4).all(is_unused));
        let singles: Vec<u32> = (PAST_INPUTS..limit).filter(|&number| is_unused(number)).collect();
        whole.map(Self::Resource).or(singles.first_chunk().copied().map(Self::Scattered)).unwrap_or(Self::Scratch)
    }

    pub fn takes(self, sgpr: u32) -> bool {
        match self {
            Self::Resource(first) => (first..first + 4).contains(&sgpr),
            Self::Scattered(registers) => registers.contains(&sgpr),
            Self::Scratch => false,
        }
    }
}

/// Keeps the two halves of the slice's address, and its size.
fn store(e: &mut Emitter, words: [Arg; 3]) {
    let registers = match e.scope.lds_home {
        None => return,
        Some(Home::Resource(first)) => {
            let flags = e.fixed_sgprs(first + 3, 1);
            e.copy(flags, imm(raw_resource_flags(e.host)));
            [first, first + 1, first + 2]
        }
        Some(Home::Scattered(registers)) => registers,
        Some(Home::Scratch) => {
            return e.whole_wave(|e| {
                let held = e.vgprs(3);
                dwords(held).zip(words).for_each(|(to, word)| e.copy(to, word));
                e.scratch(false, held, e.scope.frame.start);
            });
        }
    };
    for (number, word) in registers.into_iter().zip(words) {
        let register = e.fixed_sgprs(number, 1);
        e.copy(register, word);
    }
}

/// The resource of the workgroup's slice, in the host's format.
fn resource(e: &mut Emitter) -> Arg {
    let words = match e.scope.lds_home {
        Some(Home::Resource(first)) => return e.fixed_sgprs(first, 4),
        Some(Home::Scattered(registers)) => registers.map(|number| e.fixed_sgprs(number, 1)),
        _ => e.whole_wave(|e| {
            let held = e.vgprs(3);
            e.scratch(true, held, e.scope.frame.start);
            [0, 1, 2].map(|index| e.scalar(Opcode::VReadfirstlaneB32, &[dword(held, index)]))
        }),
    };
    let resource = e.sgprs(4);
    let flags = imm(raw_resource_flags(e.host));
    dwords(resource).zip(words.into_iter().chain([flags])).for_each(|(to, word)| e.copy(to, word));
    resource
}

/// Finds the workgroup's slice, from that part of the wrapper and the workgroup's ids.
pub(crate) fn set_up(e: &mut Emitter, slices: Arg, ids: [Arg; 3]) {
    let word = |index| dword(slices, index);
    for (id, [low, high]) in ids.into_iter().zip([[word(3), imm(0)], [word(4), word(5)], [word(6), word(7)]]) {
        let bottom = e.scalar(Opcode::SMulI32, &[id, low]);
        let carried = e.scalar(Opcode::SMulHiU32, &[id, low]);
        let top = e.scalar(Opcode::SMulI32, &[id, high]);
        e.set(top, Opcode::SAddU32, &[top, carried]);
        e.set(word(0), Opcode::SAddU32, &[word(0), bottom]);
        e.set(word(1), Opcode::SAddcU32, &[word(1), top]);
    }
    e.set(word(1), Opcode::SAndB32, &[word(1), imm(0xffff)]);
    store(e, [0, 1, 2].map(word));
}

/// Tells the functions that a kernel calls that its LDS is real.
pub(crate) fn turn_off(e: &mut Emitter) {
    store(e, [imm(0); 3]);
}

fn is_lds_access(op: &Op) -> bool {
    op.kind() == Kind::LoadToLds || op.opcode().access().is_some_and(|access| access.space == Space::Lds)
}

/// Which code of a module can reach LDS.
pub(crate) struct Usage {
    /// Some launch can have more LDS than the host.
    can_overflow: bool,
    /// Some code knows where LDS lies among flat addresses.
    has_pointers: bool,
    pub in_callees: bool,
}

impl Usage {
    pub fn of(module: &Module, host: Target) -> Self {
        let is_aperture =
            |arg: Arg| matches!(arg.operand.value, Value::Special(Special::SharedBase | Special::SharedLimit));
        let knows_aperture = |function: &Function| {
            let arguments = module.kernel_metadata(function.symbol).and_then(|metadata| metadata[".args"].as_array());
            let is_given = |argument: &serde_json::Value| argument[".value_kind"] == "hidden_shared_base";
            let has_queue = function
                .kernel
                .iter()
                .flat_map(|kernel| kernel.descriptor.user_sgprs())
                .any(|input| input == wavetank_object::UserSgpr::QueuePtr);
            has_queue
                || arguments.into_iter().flatten().any(is_given)
                || function
                    .ops()
                    .any(|op| op.opcode() == Opcode::SGetregB32 || op.args().any(|(_, arg)| is_aperture(arg)))
        };
        let has_flat = module.functions.iter().flat_map(Function::ops).any(|op| op.inst().encoding() == Encoding::Flat);
        let mut usage = Self {
            can_overflow: module.target.info().lds_bytes > host.info().lds_bytes,
            has_pointers: has_flat && module.functions.iter().any(knows_aperture),
            in_callees: false,
        };
        usage.in_callees = module.functions.iter().any(|function| function.kernel.is_none() && usage.is_in(function));
        usage
    }

    fn is_in(&self, function: &Function) -> bool {
        function.ops().any(|op| is_lds_access(op) || self.has_pointers && op.inst().encoding() == Encoding::Flat)
    }

    /// Whether `function` is a kernel that needs a second descriptor. Nothing says which kernels use dynamic LDS.
    pub fn needs_second(&self, function: &Function, calls: bool) -> bool {
        self.can_overflow && function.kernel.is_some() && (calls && self.in_callees || self.is_in(function))
    }
}

/// Fails if `function` cannot have its LDS where `reach` says.
pub(crate) fn check_movable(function: &Function, reach: Reach, host: Target) -> Result {
    let Some(kernel) = function.kernel.as_ref().filter(|_| reach == Reach::Virtual) else { return Ok(()) };
    let is_copied = kernel.descriptor.group_segment_size <= host.info().lds_bytes;
    if kernel.descriptor.splits_workgroups(function.target) {
        Err(Error::at(function.origin, "its workgroups are split between compute units"))
    } else if is_copied && !function.taken_labels.is_empty() {
        Err(Error::at(function.origin, "a copy of the kernel would jump through the original's table"))
    } else {
        Ok(())
    }
}
