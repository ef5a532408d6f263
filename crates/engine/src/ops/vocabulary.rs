//! RDNA renamed many operations. Each has one body, under its gfx9 name.

use std::borrow::Cow;

use wavetank_isa::{Family, Inst};

/// Parts of mnemonics and what gfx9 has in their place. They are replaced in this order.
const RENAMED: &[(&str, &str)] = &[
    ("v_dual_", "v_"),
    ("_nc_", "_"),
    ("_num_", "_"),
    ("_dx9_zero_", "_legacy_"),
    ("_not0_", "n1_"),
    ("_not1_", "n2_"),
    ("s_add_co_ci_", "s_addc_"),
    ("s_sub_co_ci_", "s_subb_"),
    ("s_add_co_", "s_add_"),
    ("s_sub_co_", "s_sub_"),
    ("s_addk_co_", "s_addk_"),
    ("s_ctz_", "s_ff1_"),
    ("s_clz_i32_u", "s_flbit_i32_b"),
    ("s_cls_", "s_flbit_"),
    ("v_add_co_ci_", "v_addc_co_"),
    ("v_sub_co_ci_", "v_subb_co_"),
    ("v_subrev_co_ci_", "v_subbrev_co_"),
    ("v_mad_co_", "v_mad_"),
    ("v_ctz_i32_", "v_ffbl_"),
    ("v_clz_i32_", "v_ffbh_"),
    ("v_cls_", "v_ffbh_"),
    ("_dot2acc_", "_dot2c_"),
    ("_cvt_floor_", "_cvt_flr_"),
    ("_cvt_nearest_", "_cvt_rpi_"),
    ("_pk_norm_", "_pknorm_"),
    ("_pk_rtz_", "_pkrtz_"),
    ("ds_load_2addr", "ds_read2"),
    ("ds_store_2addr", "ds_write2"),
    ("ds_storexchg_2addr", "ds_wrxchg2"),
    ("ds_storexchg", "ds_wrxchg"),
    ("_stride64", "st64"),
];

/// The name under which an instruction's semantics are written.
pub fn canonical_name(inst: &Inst) -> Cow<'static, str> {
    let name = Cow::Borrowed(inst.name());
    if inst.target().info().family == Family::Gfx9 {
        return name;
    }
    RENAMED.iter().fold(name, |name, (new, old)| if name.contains(new) { name.replace(new, old).into() } else { name })
}
