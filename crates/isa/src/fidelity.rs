//! How far the emulator's version of each instruction can be trusted.

use crate::{
    matrix::MatrixShape,
    target::{Family, MatrixSums, Target},
};

/// The evidence for an instruction's semantics, or why it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fidelity {
    /// The manual, or a published model, fixes every bit.
    Exact,
    /// It follows a model that published results from hardware confirm.
    Captured,
    /// It follows published results from another GPU, where they differ from the manual or go beyond it.
    Inferred,
    /// Its last bits can differ from a GPU's.
    Approximate,
    /// Refused: it needs the graphics pipeline.
    Graphics,
    /// Refused: it is for a trap handler or a debugger.
    Privileged,
    /// Refused: LLVM encodes it, but the GPU's manual has no such instruction.
    Absent,
}

impl Fidelity {
    /// Every level, best first.
    pub const ALL: [Self; 7] = [
        Self::Exact,
        Self::Captured,
        Self::Inferred,
        Self::Approximate,
        Self::Graphics,
        Self::Privileged,
        Self::Absent,
    ];

    /// Its name in listings.
    pub fn name(self) -> &'static str {
        ["exact", "captured", "inferred", "approximate", "graphics", "privileged", "absent"][self as usize]
    }

    /// Whether reaching such an instruction stops the launch.
    pub fn is_refused(self) -> bool {
        self > Self::Approximate
    }
}

const FLOAT_DOTS: &[&str] = &["v_dot2_f", "v_dot2_bf", "v_dot2c_f", "dot2acc_f", "v_dot4_f"];

/// Parts of mnemonics, their level and its reason. The first match counts.
#[rustfmt::skip]
const LEVELS: &[(&[&str], Fidelity, &str)] = &[
    (&["image_", "_bvh_"], Fidelity::Graphics, "images and ray tracing"),
    (&["v_interp_", "_param_load", "_direct_load"], Fidelity::Graphics, "interpolation"),
    (&["_gs_reg_", "_ordered_", "v_screen_partition"], Fidelity::Graphics, "stream-out and pixel ordering"),
    (&["s_rfe_", "s_sethalt", "s_setkill", "s_sendmsghalt", "s_endpgm_saved"], Fidelity::Privileged, "there is no trap handler or debugger"),
    (&["s_subvector_loop", "s_barrier_init", "s_barrier_join", "s_barrier_leave"], Fidelity::Absent, "it belongs to another generation"),
    (&["_rcp_", "_rsq_", "_sqrt_", "v_exp_", "v_s_exp_", "_log_", "v_sin_", "v_cos_"], Fidelity::Approximate, "a transcendental, which can be a place or two from the captures"),
    (FLOAT_DOTS, Fidelity::Approximate, "the sum is rounded once"),
    (&["v_div_scale", "v_div_fmas", "v_div_fixup"], Fidelity::Captured, "by RDNA's captures, where the manuals' formulas fail"),
    (&["v_cvt_flr_", "v_cvt_floor_", "v_cvt_rpi_", "v_cvt_nearest_"], Fidelity::Captured, "a NaN saturates, as in RDNA's captures"),
    (&["v_cvt_pk_u8_f32", "v_cvt_pkaccum_u8_f32"], Fidelity::Captured, "it rounds by MODE, as in RDNA's captures"),
    (&["v_fma_mixlo", "v_fma_mixhi"], Fidelity::Captured, "it rounds once, as in RDNA's captures"),
    (&["v_pack_b32_f16", "v_cube", "v_fract_", "v_fma_dx9_", "v_fmac_dx9_"], Fidelity::Captured, "zeros, denormals and NaNs follow RDNA's captures"),
    (&["_sr_"], Fidelity::Approximate, "the use of the random bits is assumed"),
    (&["_format_"], Fidelity::Approximate, "the rounding of conversions is assumed"),
    (&["s_memtime", "s_memrealtime", "s_sendmsg_rtn"], Fidelity::Approximate, "clocks follow the host's"),
];

impl Target {
    /// The level of the instruction called `name`, and the reason for it unless that is the manual.
    pub fn fidelity(self, name: &'static str, has_exact_sums: bool) -> (Fidelity, &'static str) {
        if matches!(name, "exp" | "export") {
            return (Fidelity::Graphics, "exports");
        }
        let info = self.info();
        let has_any = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let shape = MatrixShape::of(name);
        let is_rdna_matrix = name.starts_with("v_wmma_") || name.starts_with("v_swmmac_");
        if shape.is_some_and(|shape| !matches!(shape.inputs[0], "f32" | "f64" | "i8"))
            || is_rdna_matrix && !name.contains("_i32_")
        {
            return match info.matrix_sums.filter(|_| shape.is_some_and(|shape| !shape.is_sparse)) {
                None if !is_rdna_matrix => (Fidelity::Approximate, "no model of its sums is known"),
                _ if !has_exact_sums => {
                    (Fidelity::Approximate, "summed by multiply-adds, unless `--matrix exact` is given")
                }
                None => (Fidelity::Captured, "by the model that rocjitsu fitted to captures"),
                Some(MatrixSums::Pairwise) => (Fidelity::Exact, "by MMA-Sim's model"),
                Some(MatrixSums::Aligned) => (Fidelity::Captured, "by MMA-Sim's model, which MI300X captures confirm"),
            };
        }
        if is_rdna_matrix {
            return (Fidelity::Captured, "`clamp` saturates after each step, as in the captures");
        }
        if info.dot_sums.is_some() && has_any(FLOAT_DOTS) {
            return (Fidelity::Captured, "by the model that rocjitsu fitted to captures");
        }
        if info.fp8_has_one_nan && name.starts_with("v_cvt_") && has_any(&["_fp8", "_bf8"]) {
            return (Fidelity::Captured, "NaNs and infinities follow the captures");
        }
        match LEVELS.iter().find(|level| has_any(level.0)) {
            // Nothing was captured on CDNA, which is taken to share RDNA's vector unit.
            Some((_, Fidelity::Captured, reason)) if info.family == Family::Gfx9 => (Fidelity::Inferred, reason),
            Some(&(_, level, reason)) => (level, reason),
            None => (Fidelity::Exact, ""),
        }
    }
}
