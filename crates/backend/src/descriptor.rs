//! The `.amdhsa_` directives, and the bits of a kernel descriptor that they stand for.

use wavetank_isa::{Target, TargetInfo, WaveSize};
use wavetank_object::KernelDescriptor;

use crate::{
    Error, Result,
    error::suggestion,
    ir::{Builtin, Expr, Function, Location, Operator},
};

/// Whether a target has a field.
type Has = fn(&TargetInfo) -> bool;

/// Some bits of the descriptor.
#[derive(Clone, Copy)]
struct Bits {
    /// The byte that their word starts at.
    word: usize,
    low: u32,
    width: u32,
}

/// A field of the descriptor.
struct Row {
    /// Its directive, without the prefix.
    name: &'static str,
    bits: Bits,
    default: u32,
    has: Has,
}

const fn field(name: &'static str, word: usize, low: u32, width: u32, default: u32, has: Has) -> Row {
    Row { name, bits: Bits { word, low, width }, default, has }
}

const RSRC3: usize = 44;
const RSRC1: usize = 48;
const RSRC2: usize = 52;
const PROPERTIES: usize = 56;

const VGPR_GRANULES: Bits = Bits { word: RSRC1, low: 0, width: 6 };
const SGPR_GRANULES: Bits = Bits { word: RSRC1, low: 6, width: 4 };
const ACCUM_OFFSET: Bits = Bits { word: RSRC3, low: 0, width: 6 };

const ALL: Has = |_| true;
const HAS_WAVE32: Has = |info| info.default_wave == WaveSize::Wave32;
const OWN_SCRATCH: Has = |info| !info.architected_scratch;

const ROWS: [Row; 46] = [
    field("group_segment_fixed_size", 0, 0, 32, 0, ALL),
    field("private_segment_fixed_size", 4, 0, 32, 0, ALL),
    field("kernarg_size", 8, 0, 32, 0, ALL),
    field("user_sgpr_count", RSRC2, 1, 5, 0, |info| info.user_sgprs == 16),
    field("user_sgpr_count", RSRC2, 1, 6, 0, |info| info.user_sgprs == 32),
    field("user_sgpr_private_segment_buffer", PROPERTIES, 0, 1, 0, OWN_SCRATCH),
    field("user_sgpr_dispatch_ptr", PROPERTIES, 1, 1, 0, ALL),
    field("user_sgpr_queue_ptr", PROPERTIES, 2, 1, 0, ALL),
    field("user_sgpr_kernarg_segment_ptr", PROPERTIES, 3, 1, 0, ALL),
    field("user_sgpr_dispatch_id", PROPERTIES, 4, 1, 0, ALL),
    field("user_sgpr_flat_scratch_init", PROPERTIES, 5, 1, 0, OWN_SCRATCH),
    field("user_sgpr_kernarg_preload_length", PROPERTIES, 16, 7, 0, |info| info.argument_preload),
    field("user_sgpr_kernarg_preload_offset", PROPERTIES, 23, 9, 0, |info| info.argument_preload),
    field("user_sgpr_private_segment_size", PROPERTIES, 6, 1, 0, ALL),
    field("wavefront_size32", PROPERTIES, 10, 1, 1, HAS_WAVE32),
    field("uses_dynamic_stack", PROPERTIES, 11, 1, 0, ALL),
    field("system_sgpr_private_segment_wavefront_offset", RSRC2, 0, 1, 0, OWN_SCRATCH),
    field("enable_private_segment", RSRC2, 0, 1, 0, |info| info.architected_scratch),
    field("system_sgpr_workgroup_id_x", RSRC2, 7, 1, 1, ALL),
    field("system_sgpr_workgroup_id_y", RSRC2, 8, 1, 0, ALL),
    field("system_sgpr_workgroup_id_z", RSRC2, 9, 1, 0, ALL),
    field("system_sgpr_workgroup_info", RSRC2, 10, 1, 0, ALL),
    field("system_vgpr_workitem_id", RSRC2, 11, 2, 0, ALL),
    field("float_round_mode_32", RSRC1, 12, 2, 0, ALL),
    field("float_round_mode_16_64", RSRC1, 14, 2, 0, ALL),
    field("float_denorm_mode_32", RSRC1, 16, 2, 0, ALL),
    field("float_denorm_mode_16_64", RSRC1, 18, 2, 3, ALL),
    field("dx10_clamp", RSRC1, 21, 1, 1, |info| info.has_ieee_mode),
    field("ieee_mode", RSRC1, 23, 1, 1, |info| info.has_ieee_mode),
    field("round_robin_scheduling", RSRC1, 21, 1, 0, |info| info.has_round_robin),
    field("fp16_overflow", RSRC1, 26, 1, 0, ALL),
    field("tg_split", RSRC3, 16, 1, 0, |info| info.has_agprs),
    field("workgroup_processor_mode", RSRC1, 29, 1, 1, |info| info.has_workgroup_processors),
    field("memory_ordered", RSRC1, 30, 1, 1, HAS_WAVE32),
    field("forward_progress", RSRC1, 31, 1, 1, HAS_WAVE32),
    field("named_barrier_count", RSRC3, 14, 3, 0, |info| info.named_barriers > 0),
    field("shared_vgpr_count", RSRC3, 0, 4, 0, |info| info.has_shared_vgprs),
    field("inst_pref_size", RSRC3, 4, 6, 0, |info| info.prefetch_size_bits == 6),
    field("inst_pref_size", RSRC3, 4, 8, 0, |info| info.prefetch_size_bits == 8),
    field("exception_fp_ieee_invalid_op", RSRC2, 24, 1, 0, ALL),
    field("exception_fp_denorm_src", RSRC2, 25, 1, 0, ALL),
    field("exception_fp_ieee_div_zero", RSRC2, 26, 1, 0, ALL),
    field("exception_fp_ieee_overflow", RSRC2, 27, 1, 0, ALL),
    field("exception_fp_ieee_underflow", RSRC2, 28, 1, 0, ALL),
    field("exception_fp_ieee_inexact", RSRC2, 29, 1, 0, ALL),
    field("exception_int_div_zero", RSRC2, 30, 1, 0, ALL),
];

/// The directives that the register counts are worked out from.
const COUNTS: [(&str, Has); 6] = [
    ("next_free_vgpr", ALL),
    ("next_free_sgpr", ALL),
    ("accum_offset", |info| info.has_agprs),
    ("reserve_vcc", ALL),
    ("reserve_flat_scratch", OWN_SCRATCH),
    ("reserve_xnack_mask", ALL),
];

const PREFIX: &str = ".amdhsa_";
/// VCC, the XNACK mask and the scratch base, which CDNA allots after the numbered scalar registers.
const RESERVED_SGPRS: u32 = 6;

fn directives() -> impl Iterator<Item = (&'static str, Has)> {
    ROWS.iter().map(|row| (row.name, row.has)).chain(COUNTS)
}

fn row(target: Target, name: &str) -> Option<&'static Row> {
    ROWS.iter().find(|row| row.name == name && (row.has)(target.info()))
}

pub(crate) fn is_directive(name: &str) -> bool {
    directives().any(|(known, _)| name.strip_prefix(PREFIX) == Some(known))
}

pub(crate) fn check_directive(target: Target, name: &str) -> std::result::Result<(), String> {
    let field = name.strip_prefix(PREFIX).unwrap_or_default();
    if directives().any(|(known, applies)| known == field && applies(target.info())) {
        Ok(())
    } else if is_directive(name) {
        Err(format!("{target} has no {name}"))
    } else {
        Err(format!(
            "{name} is not a field of a kernel descriptor{}",
            suggestion(field, directives().map(|(known, _)| known))
        ))
    }
}

fn put(descriptor: &mut KernelDescriptor, Bits { word: at, low, width }: Bits, value: u32) {
    let mut bytes = descriptor.to_bytes();
    let mask = u32::MAX >> (32 - width) << low;
    let word = u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index])) & !mask | value << low & mask;
    bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
    *descriptor = KernelDescriptor::parse(&bytes);
}

/// The field that `.amdhsa_<name>` sets, if `target` has it.
pub fn get(descriptor: &KernelDescriptor, target: Target, name: &str) -> Option<u32> {
    let Bits { word: at, low, width } = row(target, name)?.bits;
    let bytes = descriptor.to_bytes();
    Some(u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index])) >> low & u32::MAX >> (32 - width))
}

/// Sets the field of `.amdhsa_<name>`.
pub fn set(
    descriptor: &mut KernelDescriptor,
    target: Target,
    name: &str,
    value: i64,
) -> std::result::Result<(), String> {
    let &Row { bits, .. } = row(target, name).ok_or_else(|| format!("{target} has no {PREFIX}{name}"))?;
    if !(0..1 << bits.width).contains(&value) {
        return Err(format!("{PREFIX}{name} must be from 0 to {}, not {value}", (1u64 << bits.width) - 1));
    }
    put(descriptor, bits, value as u32);
    Ok(())
}

/// How many scalar registers can be named.
pub const fn sgpr_limit(target: Target) -> u32 {
    target.info().addressable_sgprs
}

/// Sets the register counts. `vgprs` includes the accumulation registers, which start at `accum_offset`.
fn put_counts(descriptor: &mut KernelDescriptor, target: Target, sgprs: u32, vgprs: u32, accum_offset: u32) {
    put(descriptor, VGPR_GRANULES, 0);
    let granule = descriptor.vgpr_count(target);
    put(descriptor, VGPR_GRANULES, vgprs.max(1).div_ceil(granule) - 1);
    if target.info().sgprs_per_simd.is_some() {
        put(descriptor, SGPR_GRANULES, sgprs.max(1).div_ceil(8) - 1);
    }
    if target.info().has_agprs {
        put(descriptor, ACCUM_OFFSET, accum_offset / 4 - 1);
    }
}

/// Makes the descriptor provide these many scalar, vector and accumulation registers. Returns the counts of scalar
/// and vector registers as metadata gives them.
pub fn set_registers(descriptor: &mut KernelDescriptor, target: Target, [sgprs, vgprs, agprs]: [u32; 3]) -> [u32; 2] {
    let accum_offset = vgprs.max(1).next_multiple_of(4);
    let sgprs = sgprs + if target.info().sgprs_per_simd.is_some() { RESERVED_SGPRS } else { 2 };
    let total = if agprs == 0 { vgprs } else { accum_offset + agprs };
    put_counts(descriptor, target, sgprs, total, accum_offset);
    [sgprs, total]
}

/// The user SGPRs that the enabled inputs and the preloaded arguments take.
pub fn implied_user_sgprs(descriptor: &KernelDescriptor) -> u32 {
    descriptor.user_sgprs().map(|sgpr| sgpr.dwords()).sum::<u32>() + descriptor.preload_dwords().len() as u32
}

/// The value of `.amdhsa_inst_pref_size` for code of this many bytes.
pub(crate) fn prefetch_size(target: Target, bytes: Expr) -> Expr {
    let most = row(target, "inst_pref_size").map_or(0, |row| (1 << row.bits.width) - 1);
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
        info if info.sgprs_per_simd.is_none() => when(vcc, 2),
        info if info.architected_scratch => Expr::Number(RESERVED_SGPRS.into()),
        _ => Expr::call(Builtin::Max, vec![when(vcc, 2), when(xnack, 4), when(scratch, RESERVED_SGPRS.into())]),
    }
}

/// One `.amdhsa_` directive of a kernel.
pub(crate) struct GivenField {
    pub name: String,
    pub value: Expr,
    pub at: Location,
}

/// The descriptor of `function`, and the fields whose values depend on the layout.
pub(crate) fn from_directives(
    function: &Function,
    flags: u32,
    origin: Location,
    fields: Vec<GivenField>,
) -> Result<(KernelDescriptor, Vec<(String, Expr)>)> {
    let target = function.target;
    let info = function.target.info();
    let mut descriptor = KernelDescriptor::default();
    let mut late = Vec::new();
    let mut given = Vec::new();
    for &Row { name, bits, default, .. } in ROWS.iter().filter(|row| (row.has)(info)) {
        let is_off = name == "wavefront_size32" && function.wave == WaveSize::Wave64;
        put(&mut descriptor, bits, if is_off { 0 } else { default });
    }
    for GivenField { name, value, at } in &fields {
        let name = &name[PREFIX.len()..];
        match (value.number(), row(target, name)) {
            (Some(value), Some(_)) => {
                set(&mut descriptor, target, name, value).map_err(|error| Error::at(*at, error))?
            }
            (None, Some(_)) => late.push((name.to_owned(), value.clone())),
            (None, None) => return Err(Error::at(*at, format_args!("the value of {PREFIX}{name} is never known"))),
            (Some(_), None) => {}
        }
        given.extend(value.number().map(|value| (name, value, *at)));
    }
    // Allocation works the counts out for code with virtual registers.
    let count = |name: &str, default: Option<u32>, most: u32| match given.iter().find(|&&(known, ..)| known == name) {
        Some(&(_, value, _)) if (0..=most.into()).contains(&value) => Ok(value as u32),
        Some(&(_, value, at)) => {
            Err(Error::at(at, format_args!("{PREFIX}{name} must be from 0 to {most}, not {value}")))
        }
        None => default
            .or((!function.finished).then_some(4))
            .ok_or_else(|| Error::at(origin, format_args!("{PREFIX}{name} is missing"))),
    };
    let implied = implied_user_sgprs(&descriptor);
    let user_sgprs = count("user_sgpr_count", Some(implied), info.user_sgprs.max(31))?;
    if user_sgprs < implied || implied > info.user_sgprs {
        return Err(Error::at(
            origin,
            format_args!("the enabled user SGPRs take {implied} registers, of {}", user_sgprs.min(info.user_sgprs)),
        ));
    }
    set(&mut descriptor, target, "user_sgpr_count", user_sgprs.into()).map_err(|error| Error::at(origin, error))?;
    let vgprs = count("next_free_vgpr", None, info.vgprs_per_wave)?;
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
        reserved.map(|(name, default)| count(name, Some(default), 1).map(|value| Expr::Number(value.into())));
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
    let rows = ROWS.iter().filter(|row| (row.has)(target.info()));
    rows.filter_map(|row| Some((row.name, get(descriptor, target, row.name)?))).collect()
}

/// The directives that give `descriptor`, without their prefix.
pub(crate) fn to_directives(descriptor: &KernelDescriptor, target: Target) -> Vec<(&'static str, u32)> {
    let mut fields = fields(descriptor, target);
    let sgprs = match target.info().sgprs_per_simd {
        Some(_) => ((descriptor.rsrc1 >> 6 & 15) + 1) * 8 - RESERVED_SGPRS,
        None => u32::MAX,
    };
    fields
        .extend([("next_free_vgpr", descriptor.vgpr_count(target)), ("next_free_sgpr", sgprs.min(sgpr_limit(target)))]);
    fields.extend(descriptor.accum_offset(target).map(|offset| ("accum_offset", offset)));
    fields
}
