//! How far the emulator's version of each instruction can be trusted.

use crate::{
    matrix::MatrixShape,
    target::{MatrixSums, Target},
};

/// The evidence for an instruction's semantics, or why it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fidelity {
    /// The manual, or a published model, fixes every bit.
    Exact,
    /// It follows a model that published results from hardware confirm.
    Captured,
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
    pub const ALL: [Self; 6] =
        [Self::Exact, Self::Captured, Self::Approximate, Self::Graphics, Self::Privileged, Self::Absent];

    /// Its name in listings.
    pub fn name(self) -> &'static str {
        ["exact", "captured", "approximate", "graphics", "privileged", "absent"][self as usize]
    }

    /// Whether reaching such an instruction stops the launch.
    pub fn is_refused(self) -> bool {
        self > Self::Approximate
    }
}

/// Parts of mnemonics, their level and its reason. The first match counts.
#[rustfmt::skip]
const LEVELS: &[(&[&str], Fidelity, &str)] = &[
    (&["image_", "_bvh_"], Fidelity::Graphics, "images and ray tracing"),
    (&["v_interp_", "_param_load", "_direct_load"], Fidelity::Graphics, "interpolation"),
    (&["_gs_reg_", "_ordered_", "v_screen_partition"], Fidelity::Graphics, "stream-out and pixel ordering"),
    (&["s_rfe_", "s_sethalt", "s_setkill", "s_sendmsghalt", "s_endpgm_saved"], Fidelity::Privileged, "there is no trap handler or debugger"),
    (&["s_subvector_loop", "s_barrier_init", "s_barrier_join", "s_barrier_leave"], Fidelity::Absent, "it belongs to another generation"),
    (&["_rcp_", "_rsq_", "_sqrt_", "v_exp_", "v_s_exp_", "_log_", "v_sin_", "v_cos_"], Fidelity::Approximate, "a transcendental, whose bits are not published"),
    (&["v_dot2_f", "v_dot2_bf", "v_dot2c_f", "dot2acc_f", "v_dot4_f"], Fidelity::Approximate, "the sum is rounded once"),
    (&["v_div_scale"], Fidelity::Approximate, "only the whole division sequence is exact"),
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
        let shape = MatrixShape::of(name);
        let is_rdna_matrix = name.starts_with("v_wmma_") || name.starts_with("v_swmmac_");
        if shape.is_some_and(|shape| !matches!(shape.inputs[0], "f32" | "f64" | "i8"))
            || is_rdna_matrix && !name.contains("_i32_")
        {
            return match self.info().matrix_sums.filter(|_| shape.is_some_and(|shape| !shape.is_sparse)) {
                None => (Fidelity::Approximate, "no model of its sums is known"),
                Some(_) if !has_exact_sums => {
                    (Fidelity::Approximate, "summed by multiply-adds, unless `--matrix exact` is given")
                }
                Some(MatrixSums::Pairwise) => (Fidelity::Exact, "by MMA-Sim's model"),
                Some(MatrixSums::Aligned) => (Fidelity::Captured, "by MMA-Sim's model, which MI300X captures confirm"),
            };
        }
        let found = LEVELS.iter().find(|level| level.0.iter().any(|part| name.contains(part)));
        found.map_or((Fidelity::Exact, ""), |level| (level.1, level.2))
    }
}
