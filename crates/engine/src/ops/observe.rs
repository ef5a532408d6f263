//! The ops that tell an observer of instructions, or hold a workgroup to a script, and where they go in a trace.

use std::{mem::offset_of, sync::Arc};

use wavetank_isa::{Atomic, Class, Direction, Form, Inst, Opcode, Register, Role, Unit};
use wavetank_jit::{Condition, Int, Mask, Shape};

use super::{
    Body, Context, Emitter, Flow, Kernel, Link, Op, OpPtr, Stop, TraceKey,
    compile::{Compared, Segment},
    plain_handler,
    script::{Cue, Part, tag},
};
use crate::{
    observer::{Block, Site, Step},
    simd::Simd,
    wave::Wave,
};

const MOST_BLOCK_SITES: usize = 64;

/// How a trace deals with its observer. The paces of one kernel jump to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pace {
    /// It announces each instruction: always, or for one block that the observer did not take whole.
    Steps,
    /// It offers each block.
    Blocks,
    /// The same, but it starts at the access that ends a block, which the observer knows of already.
    AtAccess,
    /// It compares each block, and the addresses of each LDS instruction, with a script.
    Script,
}

fn ends_block(inst: &Inst) -> bool {
    let opcode = inst.opcode();
    let computes = matches!(
        opcode.class(),
        Class::Arithmetic(_)
            | Class::Compare(_)
            | Class::SmallFloat(_)
            | Class::Matrix(_)
            | Class::Shuffle(_)
            | Class::Wait(_)
            | Class::Padding
            | Class::Hint
            | Class::Pair
    );
    !computes && opcode != Opcode::SSetVgprMsb
        || inst.tickets().next().is_some()
        || inst.effects().writes.contains(&Register::Mode)
}

/// The block that starts with the instruction in hand.
fn block_here(e: &Emitter, kernel: &Kernel) -> Arc<Block> {
    let mut sites = Vec::new();
    let mut address = e.address();
    let mut has_other_exec = false;
    let mut mode = e.mode;
    while let Ok(inst) = kernel.instruction_at(address) {
        let inst = inst.under(mode.msbs());
        let opcode = inst.opcode();
        let ignores_exec = opcode.unit() == Unit::Scalar && !matches!(opcode.class(), Class::Barrier(_));
        if has_other_exec && !ignores_exec {
            break;
        }
        sites.push(kernel.site(address, inst, mode));
        mode = inst.msbs_after(Some(mode.msbs())).map_or(mode, |msbs| mode.with_msbs(msbs));
        if ends_block(&inst) || sites.len() == MOST_BLOCK_SITES || e.mode.skips_vectors() {
            break;
        }
        has_other_exec |= inst.effects().writes.iter().any(|it| matches!(it, Register::ExecLo | Register::ExecHi));
        address += inst.size() as u64;
    }
    kernel.block(sites)
}

fn flow_after(step: Step, cx: &mut Context) -> Flow {
    let reason = match step {
        Step::Continue => return Flow::Next,
        Step::Suspend => Stop::Preempted,
        Step::Poll => Stop::Polling,
    };
    // Those who follow would not stop here.
    cx.part = Part::Nothing;
    cx.stop(reason)
}

struct Announce;

impl Body for Announce {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let site: &Site = op.detail();
        let step = cx.observer.as_mut().map_or(Step::Continue, |observer| observer.instruction(wave, site));
        flow_after(step, cx)
    }
}

struct OfferHalt;

impl Body for OfferHalt {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let site: &Site = op.detail();
        if !cx.observer.as_mut().is_some_and(|observer| observer.halts(wave, site, &cx.lds)) {
            return Flow::Next;
        }
        cx.is_halted = true;
        cx.budget = 0;
        cx.floor = i64::MAX;
        Flow::Jump(OpPtr::within_trace(op))
    }
}

/// The way to the same place at another pace.
struct Hop {
    link: Link,
    /// The work from the start of the trace to here.
    cost: u32,
}

impl Hop {
    fn to(e: &Emitter, pace: Pace) -> Self {
        Self { link: Link::new(TraceKey { pace, ..e.key(e.address()) }), cost: e.cost() }
    }

    fn take(&self, cx: &mut Context) -> OpPtr {
        cx.budget -= i64::from(self.cost);
        self.link.follow(cx.kernel)
    }
}

struct Offer {
    block: Arc<Block>,
    to_steps: Hop,
}

impl Body for Offer {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let Self { block, to_steps } = op.detail();
        if let Part::Recording(recorder) = &mut cx.part {
            std::hint::cold_path();
            recorder.block(wave, block);
            if recorder.is_too_long() {
                cx.part = Part::Nothing;
            }
        }
        match cx.observer.as_mut().and_then(|observer| observer.block(wave, block)) {
            Some(step) => flow_after(step, cx),
            None => Flow::Jump(to_steps.take(cx)),
        }
    }
}

struct RecordAddresses;

impl Body for RecordAddresses {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        if let Part::Recording(recorder) = &mut cx.part {
            recorder.addresses(wave, wave.row(op.src[0]));
        }
        Flow::Next
    }
}

/// What a wave does when the script has something else next. Returns where it goes on.
#[cold]
fn miss_cue(wave: &Wave, op: &Op, cx: &mut Context) -> Flow {
    if cx.is_other_waves_turn(wave) {
        // It gives way, and then tries again.
        cx.floor = i64::MAX;
        return Flow::Jump(OpPtr::within_trace(op));
    }
    cx.depart(wave);
    Flow::Jump(op.detail::<Hop>().take(cx))
}

/// Constant 0 is the block's number.
struct ExpectBlock;

impl Body for ExpectBlock {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        if cx.follows_block(wave, op.imm[0]) { Flow::Next } else { miss_cue(wave, op, cx) }
    }
}

struct ExpectAddresses;

impl Body for ExpectAddresses {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        if cx.follows_addresses(wave, wave.row(op.src[0])) { Flow::Next } else { miss_cue(wave, op, cx) }
    }
}

/// Compiles the test of a cue's tag and lanes, and returns the cue's address.
fn guard_cue<'a>(segment: &mut Segment<'a>, kind: u32) -> Int<'a> {
    let builder = segment.builder;
    let cue = segment.advance(offset_of!(Context, cue), size_of::<Cue>());
    let exec = segment.exec();
    let has_all_lanes = exec.is(Condition::Equal, exec.like(u64::MAX));
    let wanted = segment.field(offset_of!(Wave, position.wave))
        | ((has_all_lanes * u64::from(tag::ALL_LANES)) | u64::from(kind));
    segment.guard(builder.load_word(cue, offset_of!(Cue, tag) as i32).is(Condition::Equal, wanted));
    // An LDS instruction has the EXEC of its block.
    if has_all_lanes.constant() != Some(1) && kind != tag::ADDRESSES {
        let halves = [exec.low(), exec.high()];
        for (half, own) in (0..).zip(&halves[..segment.chunks / 2]) {
            let lanes = builder.load_word(cue, offset_of!(Cue, lanes) as i32 + 4 * half);
            segment.guard(lanes.is(Condition::Equal, *own));
        }
    }
    cue
}

fn guard_addresses(segment: &mut Segment, op: &Op) -> Option<()> {
    let builder = segment.builder;
    let cue = guard_cue(segment, tag::ADDRESSES);
    let exec = segment.exec();
    let row = builder.load_word(cue, offset_of!(Cue, index) as i32);
    let lanes: Vec<_> = (0..segment.chunks).map(|chunk| segment.lanes(op.src[0], exec, chunk)).collect();
    // Many instructions share an address register, and the script holds each row once.
    if let Some(earlier) = segment.compared.iter().find(|earlier| earlier.lanes == lanes && earlier.exec == exec) {
        segment.guard(row.is(Condition::Equal, earlier.row));
        return Some(());
    }
    let start = segment.context(offset_of!(Context, script_rows)) + row;
    let zero = builder.word(0).splat();
    let mut differences = zero;
    for (chunk, &own) in lanes.iter().enumerate() {
        let expected = builder.load(start, 64 * chunk as i32, Some(Shape::Dwords));
        differences = differences | exec.mask(chunk).choose(own, zero) ^ expected;
    }
    segment.guard(Mask::bits(&[differences.is(Condition::NotEqual, zero)]).is_zero());
    segment.compared.push(Compared { lanes, exec, row });
    Some(())
}

struct Rejoin;

impl Body for Rejoin {
    #[inline(always)]
    fn run<V: Simd>(_: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        Flow::Jump(op.detail::<Hop>().take(cx))
    }
}

/// Puts the observer's ops into one trace.
#[derive(Default)]
pub(crate) struct Announcer {
    /// The instructions of the present block that are still to come.
    left_in_block: usize,
    has_begun: bool,
}

impl Announcer {
    /// Whether the trace could end here.
    pub fn is_between_blocks(&self) -> bool {
        self.left_in_block == 0
    }

    /// Comes first for each instruction. It may end the trace instead.
    pub fn begin(&mut self, e: &mut Emitter, kernel: &Kernel) {
        if !e.observed.blocks {
            return;
        }
        let has_begun = std::mem::replace(&mut self.has_begun, true);
        if self.left_in_block > 0 {
            self.left_in_block -= 1;
            return;
        }
        match e.pace {
            Pace::AtAccess if !has_begun => {}
            Pace::Steps if !has_begun => self.left_in_block = block_here(e, kernel).sites.len() - 1,
            Pace::Steps | Pace::AtAccess => {
                e.push(Op::new(plain_handler::<Rejoin>()).with_detail(Hop::to(e, Pace::Blocks)));
                e.end();
            }
            Pace::Blocks => {
                let block = block_here(e, kernel);
                self.left_in_block = block.sites.len() - 1;
                e.charge(4);
                e.push(
                    Op::new(plain_handler::<Offer>()).with_detail(Offer { block, to_steps: Hop::to(e, Pace::Steps) }),
                );
            }
            Pace::Script => {
                let block = block_here(e, kernel);
                self.left_in_block = block.sites.len() - 1;
                let op = Op { imm: [block.id; 3], ..Op::new(plain_handler::<ExpectBlock>()) };
                e.push(op.with_detail(Hop::to(e, Pace::Blocks)));
                e.compile_as(|segment, op| {
                    guard_cue(segment, tag::BLOCK | op.imm[0] << tag::NUMBER_SHIFT);
                    Some(())
                });
            }
        }
    }
}

/// Comes just before the ops of `inst`. Says whether a script vouches for its accesses, which then need no op.
pub(crate) fn announce(e: &mut Emitter, kernel: &Kernel, inst: &Inst) -> bool {
    if e.observed.instructions && e.pace == Pace::Steps {
        let site = kernel.site(e.address(), *inst, e.mode);
        e.charge(4);
        if e.observed.halts {
            e.push(Op::new(plain_handler::<OfferHalt>()).with_detail(site));
        }
        e.push(Op::new(plain_handler::<Announce>()).with_detail(site));
    }
    // One register and the instruction itself must settle all of its places, and it must announce them by an op.
    let is_simple = |access: &wavetank_isa::Access| {
        let is_gathered = access.item_bits == 6 || access.feeds_wmma && access.item_bits == 4;
        access.form != Form::ByLane && !is_gathered && access.direction != Direction::Atomic(Atomic::Arrive)
    };
    let is_expected =
        e.observed.blocks && inst.opcode().unit() == Unit::Lds && inst.opcode().access().is_some_and(is_simple);
    let Some(Ok(address)) = is_expected.then(|| e.rows_of(inst, Role::Addr, 1)) else { return false };
    if e.pace != Pace::Script {
        e.push(Op { src: [address; 3], ..Op::new(plain_handler::<RecordAddresses>()) });
        return false;
    }
    let op = Op { src: [address; 3], ..Op::new(super::handler::<ExpectAddresses>(e.level)) };
    e.push(op.with_detail(Hop::to(e, Pace::AtAccess)));
    e.compile_as(guard_addresses);
    true
}
