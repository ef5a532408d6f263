//! What LLVM's text does not show: the role and the type of each operand.

use wavetank_isa::{
    Encoding, Role,
    layout::{Coding, Format, Slot},
};

use super::matches;

/// The role of the operand in each of `slots`, which are in printed order.
pub fn roles(format: &Format, name: &str, slots: &[&Slot]) -> Vec<Role> {
    let mut sources = [Role::Src0, Role::Src1, Role::Src2].into_iter();
    let role = |(index, slot): (usize, &&Slot)| match (slot.role, slot.coding, index) {
        (_, Coding::Vcc, 0) => Role::Dst,
        (_, Coding::Vcc, 1) => Role::CarryOut,
        (Role::Dst, ..) if name.contains("_async_to_lds") => Role::Data0,
        (Role::Data0, ..) if format.encoding != Encoding::Lds && matches("*_load* s_mem*time", name) => Role::Dst,
        (Role::Addr, ..) if name.starts_with("ds_gws_") => Role::Data0,
        (Role::Dst, ..) if !matches("s_cmpk_* s_setreg_* s_cbranch_i_fork s_waitcnt_*", name) => Role::Dst,
        (Role::Dst | Role::Src0, ..) => sources.next().expect("at most three sources"),
        (role, ..) => role,
    };
    slots.iter().enumerate().map(role).collect()
}

/// Whether an atomic's old value replaces the data that it sent.
pub fn returns_in_place(format: &Format) -> bool {
    matches!(format.encoding, Encoding::Buffer | Encoding::ScalarMemory)
}

/// The types of `Dst`, `Src0`, `Src1` and `Src2` where a name does not give them. `_` leaves one to later rows, and in
/// the end to the name. `pk` packs the name's type.
const EXCEPTIONS: &[(&str, &str)] = &[
    ("v_cmp*_class_f16", "mask _ u16"),
    ("v_cmp*_class_*", "mask _ u32"),
    ("v_cmp*", "mask"),
    ("v_cndmask_* v_dual_cndmask_* v_addc_* v_subb_* v_subbrev_* v_*_co_ci_*", "_ _ _ mask"),
    ("v_ldexp_f16", "_ _ i16"),
    ("v_ldexp_*", "_ _ i32"),
    ("v_trig_preop_f64 v_lshl_add_u64", "_ _ u32"),
    ("v_pk_ashrrev_i16 v_pk_lsh*rev_b16", "_ pk_u16"),
    ("v_lsh*rev_b16 v_ashrrev_i16", "_ u16"),
    ("v_lsh*rev_b* v_dual_lsh*rev_b32 v_*ashrrev_i32 v_ashrrev_*", "_ u32"),
    ("s_lsh*_b* s_ashr_* s_bfe_* s_bitcmp* v_readlane_b32 v_writelane_b32", "_ _ u32"),
    ("v_bfe_*", "_ _ u32 u32"),
    ("s_bfm_* s_bitset*", "_ u32 u32"),
    ("v_*qsad_pk_u16_u8", "pk_u16 b64 pk_u8 pk_u16"),
    ("v_mqsad_u32_u8", "u32 b64 pk_u8 u32"),
    ("v_sad_u8 v_sad_hi_u8 v_msad_u8 v_sad_u16", "u32 pk pk u32"),
    ("v_lerp_u8", "pk pk pk pk"),
    ("v_sat_pk_u8_i16 v_sat_pk4_*", "b16 pk"),
    ("v_perm_pk16_*", "b32 b32 b32 pk_u4"),
    ("v_*_mix_f32_bf16", "f32 bf16 bf16 bf16"),
    ("v_*mma*_bf16f32_*", "_ pk_bf16 pk_bf16"),
    ("v_wmma_bf16f32_*", "pk_bf16 _ _ pk_f32"),
    ("v_cvt_scale_pk*", "pk pk pk_u8"),
    ("v_cvt_sr_pk_*", "pk f32 f32 u32"),
    ("v_cvt_pk_f16_*8", "_ pk"),
    ("v_cvt_pk_*8_f16", "b16 pk"),
    ("v_cvt_scalef32_pk8_* v_cvt_scalef32_pk16_*", "pk pk f32"),
    ("v_ashr_pk_*", "b16 _ _ u32"),
    ("v_pack_b32_f16", "pk_f16"),
    ("s_pack_*", "b32 b32 b32"),
    ("s_sext_i32_*", "_ b32"),
    ("s_cvt_hi_f32_f16", "_ pk"),
    ("v_*_mix_f32", "f32 f16 f16 f16"),
    ("v_cvt_f32_ubyte*", "_ pk_u8"),
    ("v_cvt_off_f32_i4", "_ b32"),
    ("v_cvt_pk_u8_f32 v_cvt_pkaccum_u8_f32", "pk_u8 f32 u32 pk_u8"),
    ("v_cvt_scalef32_sr_pk*", "pk pk u32 f32"),
    ("v_cvt_scalef32_sr_*", "_ _ u32 f32"),
    ("v_cvt_sr_*", "_ _ u32"),
    ("v_cvt_scalef32_pk_*_f32 v_cvt_scalef32_2xpk16_*", "pk f32 f32 f32"),
    ("v_cvt_scalef32_pk*", "pk pk f32"),
    ("v_cvt_scalef32_*", "_ _ f32"),
    ("v_cvt_pk_f32_*8", "_ pk"),
    ("*_cvt_pk*", "pk"),
    ("v_smfmac_* v_swmmac_*", "_ _ _ b32"),
    ("v_mfma_* v_smfmac_* v_*wmma* v_dot* v_dual_dot*", "_ pk pk"),
    ("v_pk_*", "pk pk pk pk"),
];

/// The width of an element, if `word` names one.
fn element_bits(word: &str) -> Option<u16> {
    let digits = ["bf", "fp", "b", "i", "u", "f"].iter().find_map(|prefix| word.strip_prefix(prefix));
    if word == "f8f6f4" { Some(8) } else { digits?.parse().ok().filter(|&bits| bits <= 64) }
}

/// The types that `name` mentions, in order.
fn mentioned(name: &str) -> Vec<String> {
    let words = name.split('_').map(|word| word.trim_start_matches(|it: char| it.is_ascii_digit() || it == 'x'));
    let respelt = |word: &str| match word {
        "f4" => "fp4".to_owned(),
        "bf16f32" => "f32".to_owned(),
        _ => word.replace("iu", "i"),
    };
    words.map(respelt).filter(|word| element_bits(word).is_some()).collect()
}

/// The type of the operand that plays `role`, as the tables write it.
pub fn operand_type(format: &Format, name: &str, role: Role, dwords: u16) -> String {
    let types = mentioned(name);
    if format.encoding == Encoding::Tensor || role == Role::Data0 && name.contains("_async_") {
        return "address".to_owned();
    }
    let is_memory = !name.starts_with("v_") && format.encoding != Encoding::Scalar;
    let (column, named) = match role {
        Role::CarryOut => return "mask".to_owned(),
        Role::Addr | Role::Base => return "address".to_owned(),
        Role::ScalarOffset => return "u32".to_owned(),
        Role::ScaleA | Role::ScaleB => return "pk_u8".to_owned(),
        // Narrow loads and stores move whole registers, or halves that are only bits.
        _ if is_memory => (None, types.last().filter(|ty| name.contains("_pk_") || element_bits(ty) >= Some(32))),
        Role::Src0 => (Some(1), types.get(1).or(types.first())),
        Role::Src1 => (Some(2), types.last()),
        // An addend has the type of the result.
        Role::Src2 => (Some(3), types.first()),
        Role::Dst | Role::Data0 | Role::Data1 => (Some(0), types.first()),
    };
    let named = named.map_or(if dwords == 2 && !is_memory { "b64" } else { "b32" }, String::as_str);
    let mut exceptions = EXCEPTIONS.iter().filter(|row| matches(row.0, name));
    let exception = exceptions.find_map(|row| row.1.split(' ').nth(column?).filter(|ty| *ty != "_"));
    let (element, wants_packing) = match exception {
        Some("mask") => return "mask".to_owned(),
        Some("pk") => (named, true),
        Some(ty) => ty.strip_prefix("pk_").map_or((ty, false), |element| (element, true)),
        None => (named, is_memory && name.contains("_pk_")),
    };
    let bits = element_bits(element).expect("only elements are named");
    if bits == 64 && dwords == 1 {
        return "b32".to_owned();
    }
    let is_packed = wants_packing && bits < 32 || dwords > bits.div_ceil(32);
    format!("{}{element}", if is_packed { "pk_" } else { "" })
}
