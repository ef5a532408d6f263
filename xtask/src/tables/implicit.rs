//! The state that instructions read and write without naming it, from AMD's manuals.

use wavetank_isa::{
    Encoding, Target,
    layout::{self, Family, Format},
};

use super::matches;

/// Instructions that use the state, and those among them that do not.
struct Rule {
    state: &'static str,
    used_by: &'static str,
    except: &'static str,
}

const fn rule(state: &'static str, used_by: &'static str, except: &'static str) -> Rule {
    Rule { state, used_by, except }
}

const READS: &[Rule] = &[
    rule(
        "exec",
        "v_* ds_* buffer_* tbuffer_* flat_* global_* scratch_* cluster_* s_*_saveexec_* s_*_wrexec_* s_cbranch_exec* \
         s_cbranch_*_fork s_subvector_*",
        "v_readlane_b32 v_writelane_b32 v_nop v_pipeflush v_illegal buffer_inv* buffer_wb* buffer_gl*_inv \
         global_inv global_wb*",
    ),
    rule("vcc", "v_div_fmas_* s_cbranch_vcc*", ""),
    rule("scc", "s_addc_u32 s_subb_u32 s_*_co_ci_u32 s_cselect_* s_cmov* s_cbranch_scc*", ""),
    rule(
        "m0",
        "*_movrel* v_swaprel_* s_set_gpr_idx_on s_set_gpr_idx_idx s_set_gpr_idx_mode s_sendmsg s_sendmsghalt \
         s_ttracedata *_load_lds_* *_block buffer_store_lds_* ds_*_addtid_* ds_append ds_consume ds_gws_* \
         ds_ordered_count cluster_*",
        "",
    ),
    rule(
        "mode",
        "v_*f16* v_*f32* v_*f64* s_*f16* s_*f32* ds_*_f32 ds_*_f64 ds_pk_add_*f16 s_getreg_b32 s_setreg_* \
         s_round_mode s_denorm_mode s_set_gpr_idx_* s_setvskip s_cbranch_*_fork s_cbranch_join",
        "v_cmp*_class_*",
    ),
    rule(
        "dst",
        "*_fmac_* v_mac_* v_dot*c_* v_dual_dot2acc_* v_smfmac_* v_swmmac_* v_writelane_b32 v_swap* v_permlane* \
         s_cmov* s_bitset* s_addk_* s_mulk_i32 v_cvt_pkaccum_* v_*_mixlo_* v_*_mixhi_* *_load*_d16* ds_read*_d16* \
         v_cvt_sr_* v_cvt_pk_*8_f32 v_cvt_scalef32_pk_*8_*f* v_cvt_scalef32_pk_fp4_* v_cvt_scalef32_sr_*8_* \
         v_cvt_scalef32_sr_pk_fp4_* v_cvt_scalef32_f16_* v_ashr_pk_* *_load_block s_subvector_*",
        "v_permlane64_b32 v_permlane_* v_cvt_sr_pk_* v_cvt_scalef32_sr_pk8_* v_cvt_scalef32_sr_pk16_* v_cvt_pk_u8_f32 \
         *_d16_format_xy *_d16_format_xyzw *_format_d16_xy *_format_d16_xyzw",
    ),
    rule("indexed", "*_movrels_* *_movrelsd* v_swaprel_* s_cbranch_join", ""),
];

const WRITES: &[Rule] = &[
    rule("exec", "v_cmpx_* s_*_saveexec_* s_*_wrexec_* s_cbranch_*_fork s_cbranch_join s_subvector_*", ""),
    rule(
        "scc",
        "s_add*_u32 s_add*_i32 s_sub*_u32 s_sub*_i32 s_abs* s_min_*32 s_max_*32 s_and* s_or* s_xor* s_nand* s_nor* \
         s_xnor* s_not_* s_lshl* s_lshr_* s_ashr_* s_bfe_* s_wqm_* s_bcnt* s_quadmask_* s_cmp* s_bitcmp* \
         s_barrier_signal_isfirst s_alloc_vgpr",
        "s_min_f32 s_max_f32 s_min_num_f32 s_max_num_f32",
    ),
    rule("m0", "s_set_gpr_idx_on s_set_gpr_idx_idx s_set_gpr_idx_mode", ""),
    rule(
        "mode",
        "s_setreg_* s_round_mode s_denorm_mode s_set_gpr_idx_on s_set_gpr_idx_off s_setvskip s_cbranch_*_fork \
         s_cbranch_join",
        "",
    ),
    rule("src0", "v_swap* v_permlane*_swap_*", ""),
    rule("indexed", "*_movreld_* *_movrelsd* v_swaprel_* s_cbranch_*_fork", ""),
];

/// What `name` reads and what it writes, each as a list with commas.
pub fn effects(target: Target, format: &Format, name: &str) -> [String; 2] {
    let states = |rules: &[Rule]| -> Vec<&str> {
        rules
            .iter()
            .filter(|rule| matches(rule.used_by, name) && !matches(rule.except, name))
            .map(|rule| rule.state)
            .collect()
    };
    let (mut reads, mut writes) = (states(READS), states(WRITES));
    let keeps_other_half = match (layout::family(target), format.encoding) {
        (Family::Gfx9, Encoding::E64) => {
            "v_mad_f16 v_mad_u16 v_mad_i16 v_fma_f16 v_div_fixup_f16 v_m*3_f16 v_m*3_i16 v_m*3_u16 v_add_i16 v_sub_i16 \
             v_bitop3_b16"
        }
        (Family::Gfx11, _) => "v_wmma_f16_* v_wmma_bf16_*",
        _ => "",
    };
    if name == "s_barrier_leave" && target.info().named_barriers > 0 {
        writes.push("scc");
    }
    if matches(keeps_other_half, name) {
        reads.push("dst");
    }
    [reads.join(","), writes.join(",")]
}
