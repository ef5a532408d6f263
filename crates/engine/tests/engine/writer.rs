//! Writes random arithmetic for the compiler's tests.

use std::collections::BTreeSet;

use fastrand::Rng;
use wavetank_engine::VectorLevel;
use wavetank_isa::{Opcode, Target, WaveSize, assemble_line};

use crate::harness::edgy;

/// Mnemonics and their operands. `v` and `s` are registers, `x` any source, `y` any scalar source, `f` a source that
/// may have modifiers, and `m` a lane mask. A capital is 64 bits wide.
pub const ARITHMETIC: &[(&str, &str)] = &[
    ("v_mov_b32 v_not_b32 v_bfrev_b32 v_cvt_f32_i32 v_cvt_f32_u32 v_mov_b32 v_ffbh_u32", "v x"),
    ("v_rcp_f32 v_sqrt_f32 v_rndne_f32 v_floor_f32 v_ceil_f32 v_trunc_f32 v_cvt_u32_f32 v_cvt_i32_f32", "v f"),
    ("v_cvt_f32_f16 v_cvt_f32_bf16 v_cvt_u32_u16", "v h"),
    ("v_cvt_f16_f32", "h f"),
    ("v_mov_b16", "h h"),
    ("v_and_b32 v_or_b32 v_xor_b32 v_xnor_b32 v_lshlrev_b32 v_lshrrev_b32 v_ashrrev_i32 v_add_u32 v_sub_u32", "v x x"),
    ("v_add_nc_u32 v_subrev_u32 v_add_i32 v_sub_i32 v_mul_lo_u32 v_mul_hi_u32 v_mul_hi_i32 v_mul_u32_u24", "v x x"),
    ("v_mul_i32_i24 v_min_u32 v_max_u32 v_min_i32 v_max_i32", "v x x"),
    ("v_and_b16 v_or_b16 v_xor_b16 v_add_u16 v_sub_u16 v_lshlrev_b16 v_lshrrev_b16 v_pk_add_u16", "h h h"),
    ("v_add_f32 v_sub_f32 v_subrev_f32 v_mul_f32 v_fmac_f32 v_min_f32 v_max_f32 v_min_num_f32 v_max_num_f32", "v f f"),
    ("v_add_f16 v_sub_f16 v_mul_f16", "h h h"),
    ("v_fma_f16", "h h h h"),
    ("v_pk_add_f16 v_pk_mul_f16", "v v v"),
    ("v_pk_fma_f16", "v v v v"),
    ("v_mbcnt_lo_u32_b32 v_mbcnt_hi_u32_b32 v_bcnt_u32_b32", "v x x"),
    ("v_permlane16_b32 v_permlanex16_b32", "v v s s fetch"),
    ("v_permlane16_var_b32 v_permlanex16_var_b32", "v v v fetch"),
    ("v_permlane64_b32", "v v"),
    ("s_add_f32 s_mul_f32", "s y y"),
    ("s_cvt_f32_u32 v_s_rcp_f32", "s y"),
    ("v_minimum_f32 v_maximum_f32", "v f f"),
    ("v_minimum3_f32 v_maximum3_f32", "v f f f"),
    ("v_cvt_pk_f16_f32 v_cvt_pk_bf16_f32", "v f f"),
    ("v_or3_b32 v_xor3_b32 v_and_or_b32 v_lshl_or_b32 v_bfi_b32 v_bfe_u32 v_bfe_i32 v_alignbit_b32", "v x x x"),
    ("v_add3_u32 v_xad_u32 v_lshl_add_u32 v_add_lshl_u32 v_mad_u32_u24 v_mad_i32_i24 v_perm_b32", "v x x x"),
    ("v_bitop3_b32", "v x x x table"),
    ("v_perm_b32", "v v v selectors"),
    ("v_fma_f32 v_fma_mix_f32 v_min3_f32 v_max3_f32 v_max3_num_f32 v_div_fmas_f32 v_div_fixup_f32", "v f f f"),
    ("v_fma_mixlo_f16 v_fma_mixhi_f16", "v f f f"),
    ("v_div_scale_f32", "v m v v v"),
    ("v_ldexp_f32", "v f x"),
    ("ds_bpermute_b32", "v v v"),
    ("v_pk_add_f32 v_pk_mul_f32 v_pk_mov_b32", "V V V"),
    ("v_pk_fma_f32", "V V V V"),
    ("v_mov_b64", "V X"),
    ("v_lshlrev_b64 v_lshrrev_b64 v_ashrrev_i64", "V x X"),
    ("v_lshl_add_u64", "V X x X"),
    ("v_mad_u64_u32 v_mad_i64_i32 v_mad_co_u64_u32", "V m x x X"),
    ("v_add_co_u32 v_sub_co_u32", "v m x x"),
    ("v_addc_co_u32 v_subb_co_u32 v_add_co_ci_u32", "v m v v m"),
    ("v_cndmask_b32", "v x v m"),
    ("v_cndmask_b16", "h h h m"),
    ("v_cmp_eq_u32 v_cmp_ne_i32 v_cmp_lt_u32 v_cmp_ge_u32 v_cmp_gt_i32 v_cmp_le_i32", "m x x"),
    ("v_cmp_eq_u64 v_cmp_ne_u64 v_cmp_lt_u64 v_cmp_ge_u64 v_cmp_gt_i64 v_cmp_le_i64", "m X X"),
    ("v_cmp_eq_f32 v_cmp_neq_f32 v_cmp_lt_f32 v_cmp_ge_f32 v_cmp_ngt_f32 v_cmp_nle_f32 v_cmp_lg_f32", "m f f"),
    ("v_cmp_nlg_f32 v_cmp_o_f32 v_cmp_u_f32", "m f f"),
    ("v_add_f32_dpp v_mov_b32_dpp", "v v v shift"),
    ("v_readlane_b32", "s v y"),
    ("v_writelane_b32", "v y y"),
    ("v_permlane16_swap_b32 v_permlane32_swap_b32 v_swap_b32", "v v"),
    ("ds_swizzle_b32", "v v swizzle"),
    ("v_add_u32_sdwa", "v v v parts"),
    ("v_readfirstlane_b32", "s v"),
    ("s_mov_b32 s_not_b32 s_cmov_b32", "s y"),
    ("s_movk_i32 s_addk_i32 s_mulk_i32 s_cmovk_i32 s_cmpk_lt_i32 s_cmpk_ge_u32 s_cmpk_eq_i32", "s short"),
    ("s_and_b32 s_or_b32 s_xor_b32 s_nand_b32 s_nor_b32 s_xnor_b32 s_andn2_b32 s_orn2_b32 s_cselect_b32", "s y y"),
    (
        "s_lshl_b32 s_lshr_b32 s_ashr_i32 s_bfe_u32 s_mul_i32 s_add_u32 s_sub_u32 s_add_i32 s_sub_i32 s_addc_u32",
        "s y y",
    ),
    ("s_subb_u32 s_lshl1_add_u32 s_lshl2_add_u32 s_lshl3_add_u32 s_lshl4_add_u32 s_mul_hi_u32 s_mul_hi_i32", "s y y"),
    ("s_min_u32 s_min_i32 s_max_u32 s_max_i32 s_add_co_i32 s_add_co_ci_u32 s_and_not1_b32", "s y y"),
    ("s_mov_b64 s_not_b64 s_cmov_b64", "S Y"),
    ("s_and_b64 s_or_b64 s_xor_b64 s_andn2_b64 s_orn2_b64 s_cselect_b64 s_add_nc_u64 s_sub_nc_u64 s_mul_u64", "S Y Y"),
    ("s_lshl_b64 s_lshr_b64 s_ashr_i64", "S Y y"),
    (
        "s_cmp_eq_u32 s_cmp_lg_i32 s_cmp_lt_u32 s_cmp_le_u32 s_cmp_gt_u32 s_cmp_ge_u32 s_bitcmp0_b32 s_bitcmp1_b32",
        "y y",
    ),
    ("s_cmp_lt_i32 s_cmp_le_i32 s_cmp_gt_i32 s_cmp_ge_i32", "y y"),
    ("s_cmp_eq_u64 s_cmp_lg_u64", "Y Y"),
    ("s_bitcmp1_b64", "Y y"),
];

/// A lane of a register whose values mostly keep to one kind, so that compiled code comes to count on that.
pub fn ordinary(rng: &mut Rng, register: usize, may_stray: bool) -> u32 {
    let sign = rng.u32(..2) << 31;
    match register % 4 {
        _ if may_stray && rng.u32(..400) == 0 => edgy(rng),
        0 | 1 => sign | rng.u32(80 << 23..175 << 23),
        2 => sign | rng.choice([0, 0, 1, 0x3f80_0000, 0x7f80_0000]).unwrap(),
        _ if register % 8 == 3 => {
            u32::from_le_bytes([(); 4].map(|()| rng.choice([0, 1, 2, 3, 4, 5, 6, 7, 12]).unwrap()))
        }
        _ => rng.i32(-126..128) as u32,
    }
}

pub struct Writer {
    pub rng: Rng,
    pub target: Target,
    pub wave: WaveSize,
    pub level: VectorLevel,
    /// The registers that it uses. Few give long chains, and many give spills.
    pub vgprs: u32,
    pub used: BTreeSet<&'static str>,
}

impl Writer {
    pub fn is_rdna(&self) -> bool {
        self.target.info().has_workgroup_processors
    }

    /// One text for each wave size.
    pub fn sized(&self, wave32: &str, wave64: &str) -> String {
        (if self.wave == WaveSize::Wave32 { wave32 } else { wave64 }).to_owned()
    }

    pub fn operand(&mut self, kind: &str) -> String {
        let vgpr = self.rng.u32(..self.vgprs);
        let sgpr = self.rng.u32(..12);
        let choice = self.rng.u32(..12);
        match kind {
            "v" => format!("v{vgpr}"),
            "h" if self.is_rdna() => format!("v{vgpr}.{}", ["l", "h"][choice as usize % 2]),
            "h" => format!("v{vgpr}"),
            "V" => format!("v[{}:{}]", vgpr & !1, vgpr | 1),
            "s" => format!("s{sgpr}"),
            "S" => format!("s[{}:{}]", sgpr & !1, sgpr | 1),
            "m" if choice < 5 => self.sized("vcc_lo", "vcc"),
            "m" => self.operand(if self.wave == WaveSize::Wave32 { "s" } else { "S" }),
            "x" | "X" if choice < 8 => self.operand(if kind == "x" { "v" } else { "V" }),
            "x" | "X" => self.operand(if kind == "x" { "y" } else { "Y" }),
            "y" | "Y" if choice < 6 => self.operand(if kind == "y" { "s" } else { "S" }),
            "y" if choice == 6 => format!("{:#x}", edgy(&mut self.rng)),
            "y" | "Y" => self.rng.choice([-16, -1, -1, 0, 0, 1, 2, 3, 16, 31, 32, 33, 64]).unwrap().to_string(),
            "f" if choice < 2 => format!("-|v{vgpr}|"),
            "f" if choice < 4 => format!("-v{vgpr}"),
            "f" => self.operand("x"),
            "short" => format!("{:#x}", self.rng.u16(..)),
            "selectors" => {
                format!("{:#x}", self.rng.choice([0x0504_0100, 0x0c07_0c02, 0x0306_0d00, 0x0801_0203]).unwrap())
            }
            "table" => format!("~bitop3:{:#x}", self.rng.u8(1..)),
            "shift" => {
                let control =
                    ["row_shr:1", "row_bcast:15", "wave_shl:1", "row_bcast:31", "quad_perm:[1,0,3,3]", "row_mirror"];
                let rest = ["0x7 bank_mask:0xe", "0xf bank_mask:0xf bound_ctrl:1", "0xf bank_mask:0xf"];
                format!("~{} row_mask:{}", control[choice as usize % 6], rest[vgpr as usize % 3])
            }
            "fetch" => format!("~op_sel:[{},{}]", choice % 2, choice / 2 % 2),
            "swizzle" => format!("~offset:swizzle(SWAP,{})", 1 << (choice % 5)),
            "parts" => "~dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE src0_sel:WORD_1 src1_sel:BYTE_2".into(),
            _ => unreachable!("{kind}"),
        }
    }

    pub fn arithmetic(&mut self) -> String {
        loop {
            let (names, kinds) = ARITHMETIC[self.rng.usize(..ARITHMETIC.len())];
            let name = self.rng.choice(names.split(' ').collect::<Vec<_>>()).unwrap();
            let mut operands: Vec<_> = kinds.split(' ').map(|kind| self.operand(kind)).collect();
            if name == "v_mov_b32_dpp" {
                operands.remove(1);
            }
            let operands = operands.join(", ").replace(", ~", " ");
            let spellings = ["", "_e64"].map(|suffix| format!("{name}{suffix} {operands}"));
            if let Some(line) = spellings.into_iter().find(|line| assemble_line(self.target, self.wave, line).is_ok()) {
                self.used.insert(name);
                return line;
            }
        }
    }

    /// Gives CDNA's names for loads, stores and sums as this GPU spells them.
    pub fn respelt(&self, text: &str) -> String {
        let mut renames = vec![("_dwordx16", "_b512"), ("_dwordx8", "_b256"), ("_dwordx2", "_b64"), ("_dword", "_b32")];
        renames.extend([("v_add_u32", "v_add_nc_u32"), ("ds_read", "ds_load"), ("ds_write", "ds_store")]);
        if self.target.spell(Opcode::SAddU32) == Some("s_add_co_u32") {
            renames.extend([("s_add_u32", "s_add_co_u32"), ("s_addc_u32", "s_add_co_ci_u32")]);
        }
        let renames = renames.into_iter().filter(|_| self.is_rdna());
        renames.fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    }

    pub fn barrier(&self) -> &'static str {
        if self.target.has(Opcode::SBarrierSignal) { "s_barrier_signal -1; s_barrier_wait 0xffff" } else { "s_barrier" }
    }
}
