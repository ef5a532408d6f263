//! Code that makes a kernel's mistakes show.

use wavetank_analysis::wait_instructions;
use wavetank_isa::{Counter, Element, Opcode, Role, Special, Value, Verb};

use super::resources::extents;
use crate::{
    Error, Result,
    driver::{Context, Job},
    ir::{Arg, Block, Class, Function, Kind, Op, Span},
};

/// A NaN as f64, as f32, and in both halves as f16 or bf16. As an address or a count it is absurd.
const POISON: i32 = 0x7ffd_7fed;

fn exec(function: &Function) -> Arg {
    Arg::value(Value::Special(Special::ExecLo), function.mask_dwords())
}

pub(super) fn poison_registers(function: &mut Function, _: &Context) -> Result {
    let model = function.first_op()?;
    let entry = function.entry_registers();
    let mut ops = Vec::new();
    let register = |unit| Arg::registers(Span::new(unit, 1), &function.virtuals);
    let [sgprs, vgprs, agprs] = extents(function);
    // An accumulation register takes no literal, so those are copied from a vector register.
    for (class, count) in [(Class::Sgpr, sgprs), (Class::Vgpr, vgprs.max(agprs.min(1) * 2)), (Class::Agpr, agprs)] {
        let source = if class == Class::Agpr { register(Class::Vgpr.unit(1)) } else { Arg::number(POISON) };
        for unit in (0..count).map(|number| class.unit(number)).filter(|&unit| !entry.contains(unit)) {
            ops.push(model.build_move(register(unit), source)?);
        }
    }
    function.blocks[0].ops.splice(0..0, ops);
    Ok(())
}

/// The first wave of each workgroup fills it, with all its lanes, while the others wait at a barrier.
pub(super) fn poison_lds(job: &mut Job<'_>) -> Result {
    job.each_with_labels(|function, module| {
        let Some(bytes) =
            function.kernel.as_ref().map(|kernel| kernel.descriptor.group_segment_size & !3).filter(|&bytes| bytes > 0)
        else {
            return Ok(());
        };
        let model = function.first_op()?;
        let exec = exec(function);
        let again = module.new_label();
        let done = module.new_label();
        let mask_dwords = function.mask_dwords();
        let saved = function.virtuals.temporary(Class::Sgpr, mask_dwords);
        let inside = function.virtuals.temporary(Class::Sgpr, mask_dwords);
        let scalar = function.virtuals.temporary(Class::Sgpr, 1);
        let address = function.virtuals.temporary(Class::Vgpr, 1);
        let value = function.virtuals.temporary(Class::Vgpr, 1);

        let choose_first_wave = vec![
            model.build_move(saved, exec)?,
            model.expand(Opcode::VReadfirstlaneB32, "%0, v0", &[scalar])?,
            model.expand(Opcode::SCmpLgU32, "%0, 0", &[scalar])?,
            model.expand(Opcode::SCbranchScc1, "0", &[])?.with_target(done),
        ];
        let keep_lanes_inside = [
            model.expand(Opcode::VCmpGtU32, "%0, %1, %2", &[inside, scalar, address])?,
            model.expand(model.for_masks(Opcode::SAndB32, Opcode::SAndB64), "%0, %0, %1", &[exec, inside])?,
        ];
        let mut set_up = vec![
            model.build_move(exec, Arg::value(Value::Int(-1), mask_dwords))?,
            model.build_move(scalar, Arg::number(bytes as i32))?,
            model.build_move(value, Arg::number(POISON))?,
            model.expand(Opcode::VMbcntLoU32B32, "%0, -1, 0", &[address])?,
            model.expand(Opcode::VMbcntHiU32B32, "%0, -1, %0", &[address])?,
            model.expand(Opcode::VLshlrevB32, "%0, 2, %0", &[address])?,
        ];
        set_up.extend(keep_lanes_inside.clone());
        let step = Arg::number(4 * function.wave.lanes() as i32);
        let mut fill = vec![
            model.expand(Opcode::DsStoreB32, "%0, %1", &[address, value])?,
            model.expand(Opcode::VAddU32, "%0, %1, %0", &[address, step])?,
        ];
        fill.extend(keep_lanes_inside);
        fill.push(model.expand(Opcode::SCbranchExecnz, "0", &[])?.with_target(again));
        let mut meet = vec![model.build_move(exec, saved)?];
        let waits = wait_instructions(function.target, function.wave, [(Counter::Lds, 0)]);
        meet.extend(waits.into_iter().map(|wait| model.sibling(wait)));
        meet.extend(model.build_barrier()?);

        let block = |labels, ops| Block { labels, ops, tail: Vec::new() };
        let blocks = [
            block(std::mem::take(&mut function.blocks[0].labels), choose_first_wave),
            block(Vec::new(), set_up),
            block(vec![again], fill),
            block(vec![done], meet),
        ];
        function.blocks.splice(0..0, blocks);
        Ok(())
    })
}

/// The float results of `op` that are worth a test, and their width in bits.
fn float_results(op: &Op) -> Vec<(Arg, u32)> {
    // These pass a NaN on, or give one on the way to a right quotient or root.
    use Verb::*;
    let only_moves = matches!(op.opcode().verb(), Some(Mov | Cndmask | DivScale | DivFmas | Rcp | Rsq));
    let result = op.arg(Role::Dst).filter(|dst| {
        matches!(op.kind(), Kind::Vector | Kind::Matrix) && !only_moves && matches!(dst.operand.value, Value::Vgpr(_))
    });
    let (Some(result), Some(holds)) = (result, op.inst().operand_type(Role::Dst)) else { return Vec::new() };
    let Some(dwords) =
        [Element::F32, Element::F64].iter().position(|&element| element == holds.element).map(|index| index as u32 + 1)
    else {
        return Vec::new();
    };
    (0..u32::from(result.operand.dwords) / dwords)
        .map(|index| (result.part(index * dwords, dwords), 32 * dwords))
        .collect()
}

pub(super) fn trap_on_nan(job: &mut Job<'_>) -> Result {
    job.each_with_labels(|function, module| {
        if function.is_modal() {
            return Err(Error::at(
                function.origin,
                "code that indexes registers or skips instructions cannot be tested for NaN",
            ));
        } else if function.kernel.is_none() {
            return Ok(());
        }
        let width = function.mask_dwords();
        for Block { labels, ops, tail } in std::mem::take(&mut function.blocks) {
            let mut block = Block { labels, ..Block::default() };
            for op in ops {
                block.ops.push(op.clone());
                for (result, size) in float_results(&op) {
                    let args = [
                        result,
                        function.virtuals.temporary(Class::Sgpr, width),
                        function.virtuals.temporary(Class::Sgpr, 1),
                    ];
                    let fine = module.new_label();
                    let line = |opcode, operands| op.expand(opcode, operands, &args);
                    block.ops.extend([
                        line(if size == 64 { Opcode::VCmpUF64 } else { Opcode::VCmpUF32 }, "%1, %0, %0")?,
                        line(Opcode::SCselectB32, "%2, 1, 0")?,
                        line(op.for_masks(Opcode::SCmpEqU32, Opcode::SCmpEqU64), "%1, 0")?,
                    ]);
                    block.ops.push(line(Opcode::SCbranchScc1, "0")?.with_target(fine));
                    let next =
                        Block { labels: vec![fine], ops: vec![line(Opcode::SCmpLgU32, "%2, 0")?], tail: Vec::new() };
                    function.blocks.extend([
                        std::mem::replace(&mut block, next),
                        Block { ops: vec![line(Opcode::STrap, "2")?], ..Block::default() },
                    ]);
                }
            }
            function.blocks.push(Block { tail, ..block });
        }
        Ok(())
    })
}
