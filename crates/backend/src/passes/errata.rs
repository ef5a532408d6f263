//! Keeping clear of the forms that a GPU gets wrong.
//!
//! Those that need a temporary are avoided before allocation. Those that depend on register numbers, or need only
//! instructions around them, are mended after it. The translator has temporaries of its own, and runs only the second.

use wavetank_analysis::{errata, wait_instructions};
use wavetank_isa::{Element, Encoding, Erratum, Field, Opcode, Role, Special, Value};

use super::{entry, waits};
use crate::{
    Error, Result, descriptor,
    driver::{Context, Job},
    ir::{Arg, Block, Class, Function, Kind, Module, Op, Span, Virtuals},
};

const VCC: Arg = Arg::value(Value::Special(Special::VccLo), 2);

pub(super) fn avoid(function: &mut Function, _: &Context) -> Result {
    // A lifted device function has no register to spare, and its compiler knew its addresses.
    let can_add_registers = function.can_rearrange();
    function.rewrite(|_, _, mut op, virtuals, out| {
        if errata::is_wide_mad(op.opcode()) && op.inst().target().suffers(Erratum::MadOverlap) {
            copy_overlapping_factors(&mut op, virtuals, out)?;
        }
        match errata::erratum_of(op.inst()) {
            Some(Erratum::PlainFp8Conversion) => op = with_first_byte_selected(&op, virtuals, out)?,
            Some(Erratum::NegativeScratchOffset) => op = with_one_address(&op, virtuals, out)?,
            Some(Erratum::UniformF16Constant) => move_constant_to_register(&mut op, virtuals, out)?,
            _ if can_add_registers && may_carry(&op) => op = with_one_address(&op, virtuals, out)?,
            _ => {}
        }
        out.push(op);
        Ok(())
    })
}

/// The addresses of whole dwords are taken to be aligned.
fn may_carry(op: &Op) -> bool {
    let is_narrow = op.opcode().access().is_some_and(|access| access.bytes() < 4);
    errata::has_two_scratch_addresses(op.inst()) && (is_narrow || offset_of(op) % 4 != 0)
}

fn offset_of(op: &Op) -> i32 {
    op.inst().field(Field::Offset).unwrap_or(0)
}

fn replace_operand(op: &mut Op, role: Role, arg: Arg) -> Result {
    op.set_args(&[(role, arg)]).map_err(|error| Error::at(op.origin, error))
}

/// The allocator keeps different registers apart. This is for a factor that is a part of the result's own.
fn copy_overlapping_factors(op: &mut Op, virtuals: &mut Virtuals, out: &mut Vec<Op>) -> Result {
    for role in [Role::Src0, Role::Src1] {
        let overlaps = op.span(role).zip(op.span(Role::Dst)).is_some_and(|(factor, dst)| factor.overlaps(dst));
        if let Some(factor) = op.arg(role).filter(|_| overlaps) {
            let copy = virtuals.temporary(Class::Vgpr, 1);
            out.push(op.build_move(copy, factor)?);
            replace_operand(op, role, copy)?;
        }
    }
    Ok(())
}

fn with_first_byte_selected(op: &Op, virtuals: &mut Virtuals, out: &mut Vec<Op>) -> Result<Op> {
    let mut args: Vec<_> = op.args().collect();
    for (_, source) in args.iter_mut().filter(|(_, arg)| arg.span().is_none()) {
        let copy = virtuals.temporary(Class::Vgpr, 1);
        out.push(op.build_move(copy, *source)?);
        *source = copy;
    }
    op.build_as(op.opcode(), Encoding::Sdwa, &args, &[(Field::Src0Sel, 0)])
}

/// The scratch access `op`, with its whole address in one vector register.
fn with_one_address(op: &Op, virtuals: &mut Virtuals, out: &mut Vec<Op>) -> Result<Op> {
    let sum = virtuals.temporary(Class::Vgpr, 1);
    let Some(base) = op.arg(Role::Base).filter(|_| op.reference.is_none()) else { return Ok(op.clone()) };
    out.push(match op.arg(Role::Addr) {
        Some(address) => op.expand(Opcode::VAddU32, "%0, %1, %2", &[sum, base, address])?,
        None => op.build_move(sum, base)?,
    });
    if offset_of(op) != 0 {
        out.push(op.expand(Opcode::VAddU32, "%0, %1, %0", &[sum, Arg::number(offset_of(op))])?);
    }
    let data = op.args().filter(|(role, _)| !matches!(role, Role::Addr | Role::Base));
    let args: Vec<_> = data.chain([(Role::Addr, sum)]).collect();
    let fields: Vec<_> = op.inst().fields().filter(|&(field, _)| field != Field::Offset).collect();
    op.build(op.opcode(), &args, &fields)
}

fn move_constant_to_register(op: &mut Op, virtuals: &mut Virtuals, out: &mut Vec<Op>) -> Result {
    let bits = match op.arg(Role::Src0).map(|source| source.operand.value) {
        Some(Value::Float(float)) => float.bits(Element::F16) as i32,
        Some(Value::Int(number)) => number.into(),
        _ => return Ok(()),
    };
    let register = virtuals.temporary(Class::Sgpr, 1);
    out.push(op.build_move(register, Arg::number(bits))?);
    replace_operand(op, Role::Src0, register)
}

pub(super) fn mend(job: &mut Job<'_>) -> Result {
    job.each_function(|function, _| {
        function.target.info().errata.iter().try_for_each(|erratum| match erratum {
            Erratum::ShiftCountLast => move_shift_counts(function),
            Erratum::EarlySystemStore => wait_before_system_stores(function),
            Erratum::StaleVccz => refresh_vccz(function),
            Erratum::FewInputSgprs => pad_inputs(function),
            _ => Ok(()),
        })
    })?;
    if job.module.target.suffers(Erratum::TrapFallsThrough) { job.each_with_labels(halt_after_traps) } else { Ok(()) }
}

/// Exchanges the pair that holds an exposed count with one that the shift does not use, for that one instruction.
fn move_shift_counts(function: &mut Function) -> Result {
    if function.ops().all(|op| errata::exposed_shift_count(op.inst()).is_none()) {
        return Ok(());
    }
    let named = function.physical_registers().0.extent(Class::Vgpr);
    let is_modal = function.is_modal();
    function.rewrite(|_, _, mut op, _, out| {
        let Some(count) = errata::exposed_shift_count(op.inst()).filter(|count| count + 1 == named) else {
            out.push(op);
            return Ok(());
        };
        if is_modal {
            let why =
                "this shift's count is in the last register, which the GPU misreads, and registers may be indexed";
            return Err(Error::at(op.origin, why));
        }
        let pair = |first| Span::new(Class::Vgpr.unit(first), 2);
        let register = |number: u32, dwords| Arg::value(Value::Vgpr(number as u16), dwords);
        let own = count - 1;
        let is_unused = |&first: &u32| !op.reads(pair(first)) && !op.writes(pair(first));
        let spare = [0, 2, 4].into_iter().find(is_unused).expect("a shift has only two other operands");
        let swap = |half| op.expand(Opcode::VSwapB32, "%0, %1", &[register(own + half, 1), register(spare + half, 1)]);
        let swaps = [swap(0)?, swap(1)?];
        let moved = |(role, arg): (Role, Arg)| {
            let (_, span) = arg.span().filter(|(_, span)| span.overlaps(pair(own)))?;
            Some((role, register(spare + span.first.0 - pair(own).first.0, span.count)))
        };
        let args: Vec<_> = op.args().filter_map(moved).collect();
        op.set_args(&args).map_err(|error| Error::at(op.origin, error))?;
        out.extend(swaps.clone());
        out.push(op);
        out.extend(swaps);
        Ok(())
    })
}

/// Waits that have nothing to wait for are dropped later.
fn wait_before_system_stores(function: &mut Function) -> Result {
    if !function.ops().any(|op| errata::is_exposed_system_store(op.inst())) {
        return Ok(());
    }
    let counts = errata::SYSTEM_STORE_COUNTERS.map(|counter| (counter, 0));
    let waits = wait_instructions(function.target, function.wave, counts);
    function.rewrite(|_, _, op, _, out| {
        if errata::is_exposed_system_store(op.inst()) {
            out.extend(waits.iter().map(|&wait| op.sibling(wait)));
        }
        out.push(op);
        Ok(())
    })
}

fn refresh_vccz(function: &mut Function) -> Result {
    if !errata::may_have_stale_vccz(function.ops().map(Op::inst)) {
        return Ok(());
    }
    // A branch is the last of its block, so no insertion moves another.
    for branch in errata::stale_vccz_branches(&waits::graph(function)?) {
        let ops = &mut function.blocks[branch.block].ops;
        ops.insert(branch.index, ops[branch.index].build_move(VCC, VCC)?);
    }
    Ok(())
}

/// Counts unused user SGPRs, and moves the inputs that follow them back to where the code expects those.
fn pad_inputs(function: &mut Function) -> Result {
    let target = function.target;
    let model = function.first_op()?;
    let Some(kernel) = &mut function.kernel else { return Ok(()) };
    let missing = errata::missing_input_sgprs(&kernel.descriptor, target);
    let expected = entry::inputs(&kernel.descriptor, target);
    let count = kernel.descriptor.user_sgpr_count() + missing;
    descriptor::set(&mut kernel.descriptor, target, "user_sgpr_count", count.into()).map_err(Error::new)?;
    let mut moves = Vec::new();
    // Each moves down, and they come in rising order, so none is overwritten before it has moved.
    for ((_, to), (_, from)) in expected.into_iter().zip(entry::inputs(&kernel.descriptor, target)) {
        if to != from
            && to.span().is_some_and(|(_, span)| function.ops().any(|op| op.reads(span) || op.kind() == Kind::Call))
        {
            moves.push(model.build_move(to, from)?);
        }
    }
    function.blocks[0].ops.splice(0..0, moves);
    Ok(())
}

/// What the trap handler would have done: it tells the queue's doorbell that a wave has aborted.
fn abort_message(trap: &Op) -> Result<Vec<Op>> {
    let lines = [
        (Opcode::SSendmsgRtnB32, "s0, sendmsg(MSG_RTN_GET_DOORBELL)"),
        (Opcode::SAndB32, "s0, s0, 0x3ff"),
        (Opcode::SOrB32, "m0, s0, 0x400"),
        (Opcode::SSendmsg, "sendmsg(MSG_INTERRUPT)"),
    ];
    lines.into_iter().map(|(opcode, operands)| trap.expand(opcode, operands, &[])).collect()
}

/// The wave never goes on from there, so the code can use any register.
fn halt_after_traps(function: &mut Function, module: &mut Module) -> Result {
    let mut number = 0;
    while let Some(block) = function.blocks.get(number) {
        let is_open = |&index: &usize| {
            let later_blocks = function.blocks[number + 1..].iter().flat_map(|block| &block.ops);
            let later = block.ops[index + 1..].iter().chain(later_blocks);
            errata::trap_falls_through(block.ops[index].inst(), later.map(|op| *op.inst()))
        };
        if let Some(index) = (0..block.ops.len()).find(is_open) {
            let block = &mut function.blocks[number];
            let rest = Block {
                labels: Vec::new(),
                ops: block.ops.split_off(index + 1),
                tail: std::mem::take(&mut block.tail),
            };
            let trap = block.ops[index].clone();
            block.ops.extend(abort_message(&trap)?);
            let again = module.new_label();
            let halt = trap.expand(Opcode::SSethalt, "5", &[])?;
            let repeat = trap.expand(Opcode::SBranch, "0", &[])?.with_target(again);
            let halted = Block { labels: vec![again], ops: vec![halt, repeat], tail: Vec::new() };
            function.blocks.splice(number + 1..number + 1, [halted, rest]);
        }
        number += 1;
    }
    Ok(())
}
