//! Code that makes a kernel's mistakes show.

use wavetank_isa::{Element, Role, Special, Value};

use super::resources::extents;
use crate::{
    Error, Result,
    codegen::Encoder,
    driver::{Context, Job},
    ir::{Arg, Block, Class, Function, Kind, Module, Op, Span},
};

/// A NaN as f64, as f32, and in both halves as f16 or bf16. As an address or a count it is absurd.
const POISON: i32 = 0x7ffd_7fed;

fn exec(function: &Function) -> Arg {
    Arg::value(Value::Special(Special::ExecLo), function.mask_dwords())
}

/// Does `work` on each function that is not frozen, with the module at hand for new labels.
fn each_with_labels(job: &mut Job<'_>, work: impl Fn(&mut Function, &mut Module) -> Result) -> Result {
    let mut functions = std::mem::take(&mut job.module.functions);
    let result = functions
        .iter_mut()
        .filter(|function| !function.frozen)
        .try_for_each(|function| work(function, &mut job.module));
    job.module.functions = functions;
    result
}

pub(super) fn poison_registers(function: &mut Function, _: &Context) -> Result {
    let (model, entry, mut ops) = (function.first_op()?, function.entry_registers(), Vec::new());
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
    each_with_labels(job, |function, module| {
        let Some(bytes) =
            function.kernel.as_ref().map(|it| it.descriptor.group_segment_size & !3).filter(|&bytes| bytes > 0)
        else {
            return Ok(());
        };
        let (model, encoder, exec) = (function.first_op()?, Encoder::of(function.target), exec(function));
        let ([again, done], bits, width) =
            ([(); 2].map(|()| module.new_label()), function.wave.lanes(), function.mask_dwords());
        let [saved, inside, first_id, address, value] =
            [(Class::Sgpr, width), (Class::Sgpr, width), (Class::Sgpr, 1), (Class::Vgpr, 1), (Class::Vgpr, 1)]
                .map(|(class, width)| function.virtuals.temporary(class, width));
        let block = |labels: &[_], lines: &[&str], target| -> Result<Block> {
            let mut ops = lines
                .iter()
                .map(|line| model.expand(line, &[exec, saved, inside, first_id, address, value]))
                .collect::<Result<Vec<_>>>()?;
            let branch = Option::zip(target, ops.pop_if(|op| op.kind() == Kind::Branch))
                .map(|(label, op)| op.with_target(label));
            ops.extend(branch);
            Ok(Block { labels: labels.to_vec(), ops, tail: Vec::new() })
        };
        let (save, restore, widen) =
            (format!("s_mov_b{bits} %1, %0"), format!("s_mov_b{bits} %0, %1"), format!("s_mov_b{bits} %0, -1"));
        let (limit, fill, store) = (
            format!("s_mov_b32 %3, {bytes}"),
            format!("v_mov_b32 %5, {POISON}"),
            format!("{} %4, %5", encoder.lds_store),
        );
        let (step, narrow) = (format!("{} %4, {}, %4", encoder.add_u32, 4 * bits), format!("s_and_b{bits} %0, %0, %2"));
        let inside = ["v_cmp_gt_u32 %2, %3, %4", &narrow];
        let set_up = [
            &widen,
            &limit,
            &fill,
            "v_mbcnt_lo_u32_b32 %4, -1, 0",
            "v_mbcnt_hi_u32_b32 %4, -1, %4",
            "v_lshlrev_b32 %4, 2, %4",
        ];
        let wait = wavetank_isa::Counter::Lds.wait_text(function.target, 0);
        let blocks = [
            block(
                &std::mem::take(&mut function.blocks[0].labels),
                &[&save, "v_readfirstlane_b32 %3, v0", "s_cmp_lg_u32 %3, 0", "s_cbranch_scc1 0"],
                Some(done),
            )?,
            block(&[], &[&set_up[..], &inside].concat(), None)?,
            block(&[again], &[&[&store[..], &step], &inside[..], &["s_cbranch_execnz 0"]].concat(), Some(again))?,
            block(&[done], &[&[&restore[..], &wait], encoder.barrier].concat(), None)?,
        ];
        function.blocks.splice(0..0, blocks);
        Ok(())
    })
}

/// The float results of `op` that are worth a test, and their width in bits.
fn float_results(op: &Op) -> Vec<(Arg, u32)> {
    let only_moves = ["v_mov", "v_cndmask", "v_div_scale", "v_div_fmas", "v_rcp", "v_rsq"]
        .iter()
        .any(|it| op.name().starts_with(it));
    let result = op.arg(Role::Dst).filter(|it| {
        matches!(op.kind(), Kind::Vector | Kind::Matrix) && !only_moves && matches!(it.operand.value, Value::Vgpr(_))
    });
    let (Some(result), Some(holds)) = (result, op.inst().operand_type(Role::Dst)) else { return Vec::new() };
    let Some(dwords) = [Element::F32, Element::F64].iter().position(|&it| it == holds.element).map(|it| it as u32 + 1)
    else {
        return Vec::new();
    };
    (0..u32::from(result.operand.dwords) / dwords)
        .map(|index| (result.part(index * dwords, dwords), 32 * dwords))
        .collect()
}

pub(super) fn trap_on_nan(job: &mut Job<'_>) -> Result {
    each_with_labels(job, |function, module| {
        if function.is_modal() {
            return Err(Error::at(
                function.origin,
                "code that indexes registers or skips instructions cannot be tested for NaN",
            ));
        } else if function.kernel.is_none() {
            return Ok(());
        }
        let (bits, width) = (function.wave.lanes(), function.mask_dwords());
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
                    let (fine, line) = (module.new_label(), |text: &str| op.expand(text, &args));
                    block.ops.extend([
                        line(&format!("v_cmp_u_f{size} %1, %0, %0"))?,
                        line("s_cselect_b32 %2, 1, 0")?,
                        line(&format!("s_cmp_eq_u{bits} %1, 0"))?,
                    ]);
                    block.ops.push(line("s_cbranch_scc1 0")?.with_target(fine));
                    let next = Block { labels: vec![fine], ops: vec![line("s_cmp_lg_u32 %2, 0")?], tail: Vec::new() };
                    function.blocks.extend([
                        std::mem::replace(&mut block, next),
                        Block { ops: vec![line("s_trap 2")?], ..Block::default() },
                    ]);
                }
            }
            function.blocks.push(Block { tail, ..block });
        }
        Ok(())
    })
}
