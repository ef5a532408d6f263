//! The `.amdhsa_` directives, and the bits of a kernel descriptor that they stand for.

use wavetank_isa::{Family, Target, TargetInfo, WaveSize};
use wavetank_object::KernelDescriptor;

use crate::{
    Error, Result,
    error::suggestion,
    ir::{Builtin, Expr, Function, Location, Operator},
};

/// Whether a target has a field.
type Has = fn(&TargetInfo) -> bool;

/// A field: its directive without the prefix, the byte that its word starts at, its lowest bit, its width, its
/// default, and the targets that have it.
struct Row(&'static str, usize, u32, u32, u32, Has);

const RSRC3: usize = 44;
const RSRC1: usize = 48;
const RSRC2: usize = 52;
const PROPERTIES: usize = 56;

const ALL: Has = |_| true;
const RDNA: Has = |it| it.family != Family::Gfx9;
const GFX11: Has = |it| it.family == Family::Gfx11;
const GFX12: Has = |it| it.family == Family::Gfx12;
const OWN_SCRATCH: Has = |it| !it.architected_scratch;

const ROWS: [Row; 44] = [
    Row("group_segment_fixed_size", 0, 0, 32, 0, ALL),
    Row("private_segment_fixed_size", 4, 0, 32, 0, ALL),
    Row("kernarg_size", 8, 0, 32, 0, ALL),
    Row("user_sgpr_count", RSRC2, 1, 5, 0, ALL),
    Row("user_sgpr_private_segment_buffer", PROPERTIES, 0, 1, 0, OWN_SCRATCH),
    Row("user_sgpr_dispatch_ptr", PROPERTIES, 1, 1, 0, ALL),
    Row("user_sgpr_queue_ptr", PROPERTIES, 2, 1, 0, ALL),
    Row("user_sgpr_kernarg_segment_ptr", PROPERTIES, 3, 1, 0, ALL),
    Row("user_sgpr_dispatch_id", PROPERTIES, 4, 1, 0, ALL),
    Row("user_sgpr_flat_scratch_init", PROPERTIES, 5, 1, 0, OWN_SCRATCH),
    Row("user_sgpr_kernarg_preload_length", PROPERTIES, 16, 7, 0, |it| it.argument_preload),
    Row("user_sgpr_kernarg_preload_offset", PROPERTIES, 23, 9, 0, |it| it.argument_preload),
    Row("user_sgpr_private_segment_size", PROPERTIES, 6, 1, 0, ALL),
    Row("wavefront_size32", PROPERTIES, 10, 1, 1, RDNA),
    Row("uses_dynamic_stack", PROPERTIES, 11, 1, 0, ALL),
    Row("system_sgpr_private_segment_wavefront_offset", RSRC2, 0, 1, 0, OWN_SCRATCH),
    Row("enable_private_segment", RSRC2, 0, 1, 0, |it| it.architected_scratch),
    Row("system_sgpr_workgroup_id_x", RSRC2, 7, 1, 1, ALL),
    Row("system_sgpr_workgroup_id_y", RSRC2, 8, 1, 0, ALL),
    Row("system_sgpr_workgroup_id_z", RSRC2, 9, 1, 0, ALL),
    Row("system_sgpr_workgroup_info", RSRC2, 10, 1, 0, ALL),
    Row("system_vgpr_workitem_id", RSRC2, 11, 2, 0, ALL),
    Row("float_round_mode_32", RSRC1, 12, 2, 0, ALL),
    Row("float_round_mode_16_64", RSRC1, 14, 2, 0, ALL),
    Row("float_denorm_mode_32", RSRC1, 16, 2, 0, ALL),
    Row("float_denorm_mode_16_64", RSRC1, 18, 2, 3, ALL),
    Row("dx10_clamp", RSRC1, 21, 1, 1, |it| it.has_ieee_mode),
    Row("ieee_mode", RSRC1, 23, 1, 1, |it| it.has_ieee_mode),
    Row("round_robin_scheduling", RSRC1, 21, 1, 0, GFX12),
    Row("fp16_overflow", RSRC1, 26, 1, 0, ALL),
    Row("tg_split", RSRC3, 16, 1, 0, |it| it.has_agprs),
    Row("workgroup_processor_mode", RSRC1, 29, 1, 1, RDNA),
    Row("memory_ordered", RSRC1, 30, 1, 1, RDNA),
    Row("forward_progress", RSRC1, 31, 1, 1, RDNA),
    Row("shared_vgpr_count", RSRC3, 0, 4, 0, GFX11),
    Row("inst_pref_size", RSRC3, 4, 6, 0, GFX11),
    Row("inst_pref_size", RSRC3, 4, 8, 0, GFX12),
    Row("exception_fp_ieee_invalid_op", RSRC2, 24, 1, 0, ALL),
    Row("exception_fp_denorm_src", RSRC2, 25, 1, 0, ALL),
    Row("exception_fp_ieee_div_zero", RSRC2, 26, 1, 0, ALL),
    Row("exception_fp_ieee_overflow", RSRC2, 27, 1, 0, ALL),
    Row("exception_fp_ieee_underflow", RSRC2, 28, 1, 0, ALL),
    Row("exception_fp_ieee_inexact", RSRC2, 29, 1, 0, ALL),
    Row("exception_int_div_zero", RSRC2, 30, 1, 0, ALL),
];

/// The directives that the register counts are worked out from.
const COUNTS: [(&str, Has); 6] = [
    ("next_free_vgpr", ALL),
    ("next_free_sgpr", ALL),
    ("accum_offset", |it| it.has_agprs),
    ("reserve_vcc", ALL),
    ("reserve_flat_scratch", OWN_SCRATCH),
    ("reserve_xnack_mask", ALL),
];

const PREFIX: &str = ".amdhsa_";
/// VCC, the XNACK mask and the scratch base, which CDNA allots after the numbered scalar registers.
const RESERVED_SGPRS: u32 = 6;

fn directives() -> impl Iterator<Item = (&'static str, Has)> {
    ROWS.iter().map(|row| (row.0, row.5)).chain(COUNTS)
}

fn row(target: Target, name: &str) -> Option<&'static Row> {
    ROWS.iter().find(|row| row.0 == name && row.5(target.info()))
}

pub(crate) fn is_directive(name: &str) -> bool {
    directives().any(|it| name.strip_prefix(PREFIX) == Some(it.0))
}

pub(crate) fn check_directive(target: Target, name: &str) -> std::result::Result<(), String> {
    let field = name.strip_prefix(PREFIX).unwrap_or_default();
    if directives().any(|it| it.0 == field && it.1(target.info())) {
        Ok(())
    } else if is_directive(name) {
        Err(format!("{target} has no {name}"))
    } else {
        Err(format!("{name} is not a field of a kernel descriptor{}", suggestion(field, directives().map(|it| it.0))))
    }
}

fn put(descriptor: &mut KernelDescriptor, (at, low, width): (usize, u32, u32), value: u32) {
    let (mut bytes, mask) = (descriptor.to_bytes(), u32::MAX >> (32 - width) << low);
    let word = u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index])) & !mask | value << low & mask;
    bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
    *descriptor = KernelDescriptor::parse(&bytes);
}

/// The field that `.amdhsa_<name>` sets, if `target` has it.
pub fn get(descriptor: &KernelDescriptor, target: Target, name: &str) -> Option<u32> {
    let (&Row(_, at, low, width, ..), bytes) = (row(target, name)?, descriptor.to_bytes());
    Some(u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index])) >> low & u32::MAX >> (32 - width))
}

/// Sets the field of `.amdhsa_<name>`.
pub fn set(
    descriptor: &mut KernelDescriptor,
    target: Target,
    name: &str,
    value: i64,
) -> std::result::Result<(), String> {
    let &Row(_, at, low, width, ..) = row(target, name).ok_or_else(|| format!("{target} has no {PREFIX}{name}"))?;
    if !(0..1 << width).contains(&value) {
        return Err(format!("{PREFIX}{name} must be from 0 to {}, not {value}", (1u64 << width) - 1));
    }
    put(descriptor, (at, low, width), value as u32);
    Ok(())
}

/// How many scalar registers can be named.
pub const fn sgpr_limit(target: Target) -> u32 {
    if matches!(target.info().family, Family::Gfx9) { 102 } else { 106 }
}

/// Sets the register counts. `vgprs` includes the accumulation registers, which start at `accum_offset`.
fn put_counts(descriptor: &mut KernelDescriptor, target: Target, sgprs: u32, vgprs: u32, accum_offset: u32) {
    put(descriptor, (RSRC1, 0, 6), 0);
    let granule = descriptor.vgpr_count(target);
    put(descriptor, (RSRC1, 0, 6), vgprs.max(1).div_ceil(granule) - 1);
    if target.info().family == Family::Gfx9 {
        put(descriptor, (RSRC1, 6, 4), sgprs.max(1).div_ceil(8) - 1);
    }
    if target.info().has_agprs {
        put(descriptor, (RSRC3, 0, 6), accum_offset / 4 - 1);
    }
}

/// Makes the descriptor provide these many scalar, vector and accumulation registers. Returns the counts of scalar
/// and vector registers as metadata gives them.
pub fn set_registers(descriptor: &mut KernelDescriptor, target: Target, [sgprs, vgprs, agprs]: [u32; 3]) -> [u32; 2] {
    let accum_offset = vgprs.max(1).next_multiple_of(4);
    let sgprs = sgprs + if target.info().family == Family::Gfx9 { RESERVED_SGPRS } else { 2 };
    let total = if agprs == 0 { vgprs } else { accum_offset + agprs };
    put_counts(descriptor, target, sgprs, total, accum_offset);
    [sgprs, total]
}

/// The user SGPRs that the enabled inputs and the preloaded arguments take.
pub fn implied_user_sgprs(descriptor: &KernelDescriptor) -> u32 {
    descriptor.user_sgprs().map(|it| it.dwords()).sum::<u32>() + descriptor.preload_dwords().len() as u32
}

/// The value of `.amdhsa_inst_pref_size` for code of this many bytes.
pub(crate) fn prefetch_size(target: Target, bytes: Expr) -> Expr {
    let most = row(target, "inst_pref_size").map_or(0, |row| (1 << row.3) - 1);
    Expr::call(
        Builtin::Min,
        vec![Expr::binary(Operator::Divide, bytes.plus(127), Expr::Number(128)), Expr::Number(most)],
    )
}

/// The scalar registers that are allotted beyond the numbered ones, given whether each of these three is used.
pub(crate) fn extra_sgprs(target: Target, [vcc, scratch, xnack]: [Expr; 3]) -> Expr {
    let when = |used, count| {
        Expr::binary(Operator::And, Expr::binary(Operator::Unequal, used, Expr::Number(0)), Expr::Number(count))
    };
    match target.info() {
        info if info.family != Family::Gfx9 => when(vcc, 2),
        info if info.architected_scratch => Expr::Number(RESERVED_SGPRS.into()),
        _ => Expr::call(Builtin::Max, vec![when(vcc, 2), when(xnack, 4), when(scratch, RESERVED_SGPRS.into())]),
    }
}

/// The descriptor of `function`, and the fields whose values depend on the layout.
pub(crate) fn from_directives(
    function: &Function,
    flags: u32,
    origin: Location,
    fields: Vec<(String, Expr, Location)>,
) -> Result<(KernelDescriptor, Vec<(String, Expr)>)> {
    let (target, info) = (function.target, function.target.info());
    let (mut descriptor, mut late, mut given) = (KernelDescriptor::default(), Vec::new(), Vec::new());
    for &Row(name, at, low, width, default, _) in ROWS.iter().filter(|row| row.5(info)) {
        let is_off = name == "wavefront_size32" && function.wave == WaveSize::Wave64;
        put(&mut descriptor, (at, low, width), if is_off { 0 } else { default });
    }
    for (name, value, at) in &fields {
        let name = &name[PREFIX.len()..];
        match (value.number(), row(target, name)) {
            (Some(value), Some(_)) => set(&mut descriptor, target, name, value).map_err(|it| Error::at(*at, it))?,
            (None, Some(_)) => late.push((name.to_owned(), value.clone())),
            (None, None) => return Err(Error::at(*at, format_args!("the value of {PREFIX}{name} is never known"))),
            (Some(_), None) => {}
        }
        given.extend(value.number().map(|value| (name, value, *at)));
    }
    // Allocation works the counts out for code with virtual registers.
    let count = |name: &str, default: Option<u32>, most: u32| match given.iter().find(|it| it.0 == name) {
        Some(&(_, value, _)) if (0..=most.into()).contains(&value) => Ok(value as u32),
        Some(&(_, value, at)) => {
            Err(Error::at(at, format_args!("{PREFIX}{name} must be from 0 to {most}, not {value}")))
        }
        None => default
            .or((!function.finished).then_some(4))
            .ok_or_else(|| Error::at(origin, format_args!("{PREFIX}{name} is missing"))),
    };
    let implied = implied_user_sgprs(&descriptor);
    let user_sgprs = count("user_sgpr_count", Some(implied), 31)?;
    if user_sgprs < implied || implied > 16 {
        return Err(Error::at(
            origin,
            format_args!("the enabled user SGPRs take {implied} registers, of {}", user_sgprs.min(16)),
        ));
    }
    put(&mut descriptor, (RSRC2, 1, 5), user_sgprs);
    let vgprs = count("next_free_vgpr", None, if info.has_agprs { 512 } else { 256 })?;
    let accum_offset = count("accum_offset", (!info.has_agprs).then_some(4), 256)?;
    if accum_offset == 0
        || accum_offset % 4 != 0
        || function.finished && accum_offset > vgprs.max(1).next_multiple_of(4)
    {
        return Err(Error::at(
            origin,
            format_args!("{PREFIX}accum_offset must be a multiple of 4 from 4 up to the vector registers' count"),
        ));
    }
    let may_replay = u32::from(matches!(flags >> 8 & 3, 1 | 3));
    let reserved = [("reserve_vcc", 1), ("reserve_flat_scratch", 1), ("reserve_xnack_mask", may_replay)];
    let [vcc, scratch, xnack] =
        reserved.map(|(name, default)| count(name, Some(default), 1).map(|it| Expr::Number(it.into())));
    let extra = extra_sgprs(target, [vcc?, scratch?, xnack?]).number().unwrap_or(0) as u32;
    put_counts(
        &mut descriptor,
        target,
        count("next_free_sgpr", None, sgpr_limit(target))? + extra,
        vgprs,
        accum_offset,
    );
    Ok((descriptor, late))
}

/// The fields of `descriptor` but for its register counts, named as for [`get`].
pub fn fields(descriptor: &KernelDescriptor, target: Target) -> Vec<(&'static str, u32)> {
    let rows = ROWS.iter().filter(|row| row.5(target.info()));
    rows.filter_map(|row| Some((row.0, get(descriptor, target, row.0)?))).collect()
}

/// The directives that give `descriptor`, without their prefix.
pub(crate) fn to_directives(descriptor: &KernelDescriptor, target: Target) -> Vec<(&'static str, u32)> {
    let mut fields = fields(descriptor, target);
    let sgprs = match target.info().family {
        Family::Gfx9 => ((descriptor.rsrc1 >> 6 & 15) + 1) * 8 - RESERVED_SGPRS,
        _ => u32::MAX,
    };
    fields
        .extend([("next_free_vgpr", descriptor.vgpr_count(target)), ("next_free_sgpr", sgprs.min(sgpr_limit(target)))]);
    fields.extend(descriptor.accum_offset(target).map(|offset| ("accum_offset", offset)));
    fields
}
