//! Seeded random programs give the interpreter's bits when they are compiled. Each workgroup has other data, and some
//! break the patterns that earlier ones showed.

use std::{collections::BTreeSet, sync::Arc};

use fastrand::Rng;
use wavetank_engine::*;
use wavetank_isa::{Opcode, Target, WaveSize, assemble_line};
use wavetank_object::KernelDescriptor;

use crate::harness::*;

/// Mnemonics and their operands. `v` and `s` are registers, `x` any source, `y` any scalar source, `f` a source that
/// may have modifiers, and `m` a lane mask. A capital is 64 bits wide.
const ARITHMETIC: &[(&str, &str)] = &[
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

/// A workgroup's memory holds its scalars, then its rows, then what its program loads and stores.
const BLOCK: usize = 32 << 10;
const ROWS: usize = 64;
const BUFFER: usize = 20 << 10;
const WORKGROUPS: usize = 24;
/// The bytes from lane to lane in the address registers, from v48 on, and from one sixteen lanes to the next.
const STRIDES: [(u32, u32); 10] =
    [(4, 64), (4, 200), (0, 0), (0, 36), (8, 128), (16, 256), (16, 0), (2, 32), (1, 16), (12, 192)];

struct Writer {
    rng: Rng,
    target: Target,
    wave: WaveSize,
    level: VectorLevel,
    /// The registers that it uses. Few give long chains, and many give spills.
    vgprs: u32,
    used: BTreeSet<&'static str>,
}

impl Writer {
    fn is_rdna(&self) -> bool {
        self.target.info().has_workgroup_processors
    }

    /// One text for each wave size.
    fn sized(&self, wave32: &str, wave64: &str) -> String {
        (if self.wave == WaveSize::Wave32 { wave32 } else { wave64 }).to_owned()
    }

    fn operand(&mut self, kind: &str) -> String {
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
            "selectors" => format!("{:#x}", self.rng.choice([0x0504_0100, 0x0c07_0c02, 0x0306_0d00]).unwrap()),
            "table" => format!("~bitop3:{:#x}", self.rng.u8(1..)),
            "shift" => {
                let control =
                    ["row_shr:1", "row_bcast:15", "wave_shl:1", "row_bcast:31", "quad_perm:[1,0,3,3]", "row_mirror"];
                let rest = ["0x7 bank_mask:0xe", "0xf bank_mask:0xf bound_ctrl:1", "0xf bank_mask:0xf"];
                format!("~{} row_mask:{}", control[choice as usize % 6], rest[vgpr as usize % 3])
            }
            "swizzle" => format!("~offset:swizzle(SWAP,{})", 1 << (choice % 5)),
            "parts" => "~dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE src0_sel:WORD_1 src1_sel:BYTE_2".into(),
            _ => unreachable!("{kind}"),
        }
    }

    fn arithmetic(&mut self) -> String {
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

    fn access(&mut self) -> String {
        let pattern = self.rng.usize(..STRIDES.len());
        let offset = self.rng.u32(..40);
        let data = self.rng.u32(..8) * 4;
        // Mostly the size that makes the pattern dense.
        let size = Some(STRIDES[pattern].0).filter(|&size| size > 0 && self.rng.u32(..4) > 0);
        let size = size.unwrap_or_else(|| 4 << self.rng.u32(..3));
        let address = format!("v{}", 48 + pattern);
        let stores = self.rng.bool();
        let registers =
            |count: u32| if count > 1 { format!("v[{data}:{}]", data + count - 1) } else { format!("v{data}") };
        let data = registers(size / 4);
        let sign = self.rng.choice(["u", "i"]).unwrap();
        let sized = format!("{}{}", if size < 4 && !stores { sign } else { "b" }, 8 * size);
        let name = match (size, stores, sign) {
            _ if self.is_rdna() => sized.clone(),
            (4, ..) => "dword".into(),
            (8.., ..) => format!("dwordx{}", size / 4),
            (_, _, sign) => {
                let sign = if stores { "" } else { &sign.replace('i', "s") };
                format!("{sign}{}", ["byte", "short"][size as usize - 1])
            }
        };
        let (verb, lds_verb) = match (stores, self.is_rdna()) {
            (true, is_rdna) => ("store", if is_rdna { "store" } else { "write" }),
            (false, is_rdna) => ("load", if is_rdna { "load" } else { "read" }),
        };
        let both = |address: &str| if stores { format!("{address}, {data}") } else { format!("{data}, {address}") };
        match self.rng.u32(..8) {
            0 => format!("global_{verb}_{name} {}, s[16:17] offset:{}", both(&address), offset as i32 - 8),
            1 => format!("buffer_{verb}_{name} {data}, {address}, s[44:47], s20 offen offset:{offset}"),
            2 => {
                let carry = self.sized("s22", "s[22:23]");
                let add = ["v_addc_co_u32", "v_add_co_ci_u32"];
                format!(
                    "v_add_co_u32 v60, {carry}, s16, {address}; v_mov_b32 v61, s17; \
                     {} v61, {carry}, 0, v61, {carry}; global_{verb}_{name} {}, off offset:{offset}",
                    add[usize::from(self.is_rdna())],
                    both("v[60:61]")
                )
            }
            3 => {
                let name = if self.is_rdna() { "ds_load_2addr_b32" } else { "ds_read2_b32" };
                format!("{name} {}, {address} offset0:{} offset1:{offset}", registers(2), offset % 3)
            }
            4 => {
                format!("s_load_{} s[8:11], s[16:17], {}", if self.is_rdna() { "b128" } else { "dwordx4" }, 4 * offset)
            }
            5 => format!("scratch_{verb}_{name} {}, s20 offset:{}", both("off"), offset % 9 * 4 + offset / 39),
            _ => format!("ds_{lds_verb}_{sized} {} offset:{offset}", both(&address)),
        }
    }

    /// Code with branches, changes of EXEC and barriers, nested `depth` deep.
    fn body(&mut self, depth: u32, labels: &mut u32) -> String {
        let mut text = String::new();
        let width = self.sized("b32", "b64");
        let exec = self.sized("exec_lo", "exec");
        for _ in 0..self.rng.u32(1..40 >> depth) {
            *labels += 1;
            let label = *labels;
            let counter = 24 + 2 * depth;
            let saved = self.sized(&format!("s{counter}"), &format!("s[{counter}:{}]", counter + 1));
            let line = match self.rng.u32(if depth < 2 { 0..50 } else { 4..50 }) {
                0 => {
                    let test = self.rng.choice(["scc0", "scc1", "vccz", "vccnz", "execz"]).unwrap();
                    format!("s_cbranch_{test} @{label}; {} {label}:", self.body(depth + 1, labels))
                }
                1 => format!(
                    "s_mov_b32 s{counter}, 3; {label}:; {} s_sub_u32 s{counter}, s{counter}, 1; s_cbranch_scc0 @{label}",
                    self.body(depth + 1, labels)
                ),
                2 | 3 => {
                    let logic = self.rng.choice(["and", "and", "or", "xor"]).unwrap();
                    let mask = self.operand("m");
                    let inner = self.body(depth + 1, labels);
                    format!("s_{logic}_saveexec_{width} {saved}, {mask}; {inner} s_mov_{width} {exec}, {saved}")
                }
                4 if self.target.has(Opcode::SBarrierSignal) => "s_barrier_signal -1; s_barrier_wait 0xffff".into(),
                4 => "s_barrier".into(),
                5..14 => self.access(),
                _ => self.arithmetic(),
            };
            text += &format!("{line};");
        }
        text.replace("s_sub_u32", self.target.spell(Opcode::SSubU32).unwrap())
    }

    fn program(&mut self) -> String {
        let id = if self.target.info().architected_ids { "ttmp9" } else { "s2" };
        let width = self.sized("b32", "b64");
        let exec = self.sized("exec_lo", "exec");
        let vcc = self.sized("vcc_lo", "vcc");
        let each_row = |access: &dyn Fn(usize) -> String| -> String {
            let step = |row| format!("v_add_u32 v70, {}, v71; {}, s[40:41];", 256 * (row + 1), access(row));
            (0..ROWS).map(step).collect()
        };
        let in_lds = |access: &dyn Fn(usize) -> String| -> String {
            (0..16).map(|row| format!("{} offset:{};", access(row), row * 4 * self.wave.lanes() as usize)).collect()
        };
        let start = format!(
            "s_mul_i32 s3, {id}, {BLOCK}; s_add_u32 s40, s0, s3; s_addc_u32 s41, s1, 0; v_lshlrev_b32 v71, 2, v0; {} {}\
             s_load_dwordx16 s[0:15], s[40:41], 0; s_load_dwordx8 s[16:23], s[40:41], 64; \
             s_mov_b64 s[44:45], s[16:17]; s_mov_b64 s[46:47], s[18:19]; s_and_b32 s17, s17, 0xffff; \
             s_mov_{width} {vcc}, {}; s_mov_{width} {exec}, {};",
            each_row(&|row| format!("global_load_dword v{row}, v70")),
            in_lds(&|row| format!("ds_write_b32 v71, v{row}")),
            self.sized("s12", "s[12:13]"),
            self.sized("s14", "s[14:15]"),
        );
        let scalars: String = (0..16).map(|index| format!("v_writelane_b32 v72, s{index}, {index};")).collect();
        let end = format!(
            "s_cselect_b32 s15, 1, 0; s_mov_b32 s14, exec_lo; s_mov_b64 s[12:13], vcc; s_mov_{width} {exec}, -1; \
             v_mov_b32 v72, 0; {scalars} global_store_dword v71, v72, s[40:41]; {} {} {} s_endpgm",
            in_lds(&|row| format!("ds_read_b32 v{}, v71", 80 + row)),
            (0..16).map(|row| format!("v_xor_b32 v{0}, v{0}, v{1};", 48 + row, 80 + row)).collect::<String>(),
            each_row(&|row| format!("global_store_dword v70, v{row}")),
        );
        let mut frame = [start, end];
        let mut renames = vec![("_dwordx16", "_b512"), ("_dwordx8", "_b256"), ("_dword", "_b32")];
        renames.extend([("v_add_u32", "v_add_nc_u32"), ("ds_read", "ds_load"), ("ds_write", "ds_store")]);
        if self.target.spell(Opcode::SAddU32) == Some("s_add_co_u32") {
            renames.extend([("s_add_u32", "s_add_co_u32"), ("s_addc_u32", "s_add_co_ci_u32")]);
        }
        for (old, new) in renames.into_iter().filter(|_| self.is_rdna()) {
            frame = frame.map(|text| text.replace(old, new));
        }
        frame.join(&self.body(0, &mut 0))
    }

    /// The first workgroups keep to the patterns, and have all lanes active if `starts_whole`.
    fn block(&mut self, workgroup: usize, starts_whole: bool) -> Vec<u32> {
        let is_rdna = self.is_rdna();
        let rng = &mut self.rng;
        let mut block: Vec<_> = (0..BLOCK / 4).map(|_| edgy(rng)).collect();
        let mut strays = || workgroup > 3 && rng.u32(..12) == 0;
        if starts_whole && !strays() {
            block[14..16].fill(u32::MAX);
        }
        let buffer = DATA + (BLOCK * workgroup + BUFFER) as u64;
        let records = if strays() { 200 } else { 8192 };
        let flags = if is_rdna { 3 << 28 } else { 0 };
        let format = if strays() { 0 } else { 0x27000 };
        let idle_swizzle = (workgroup as u32 % 4) << 30;
        let high = (buffer >> 32) as u32 | idle_swizzle;
        block[16..21].copy_from_slice(&[buffer as u32, high, records, flags | format, 24]);
        for (index, (stride, pitch)) in STRIDES.into_iter().enumerate() {
            // The second start lies beyond the LDS.
            let stray = strays().then_some(7 * workgroup as u32 % 64);
            let start = if strays() { 4000 } else { 16 };
            let offset =
                |lane: u32| start + lane / 16 * pitch + lane % 16 * stride + 4 * u32::from(stray == Some(lane));
            block[64 * (49 + index)..][..64].copy_from_slice(&row(offset));
        }
        block
    }
}

/// The memory afterwards, and the compiler's counts.
fn run(writer: &Writer, code: &[u8], memory: &[u8], mode: u32, after: Option<u32>) -> (Vec<u8>, Outcome, (usize, u64)) {
    let properties = descriptor().properties | u16::from(writer.wave == WaveSize::Wave32) << 10;
    let descriptor = KernelDescriptor { properties, rsrc1: descriptor().rsrc1 ^ mode, ..descriptor() };
    let Machine { space, kernel } = Machine::new(writer.target, writer.level, descriptor, code, memory);
    let machine = Machine { space, kernel: Arc::new(Arc::into_inner(kernel).unwrap().compiling_after(after)) };
    let dispatch = machine.dispatch(WORKGROUPS as u64, writer.wave.lanes());
    let outcome =
        finish(&Grid::new(Dispatch { lds_bytes: 64 * writer.wave.lanes(), scratch_bytes: 80, ..dispatch }).unwrap());
    (machine.read(DATA), outcome, machine.kernel.compiler_counts())
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "only x86-64 has a compiler")]
fn compiled_programs_give_the_interpreters_bits() {
    const FLUSHES: u32 = 3 << 16;
    const NOT_IEEE: u32 = 1 << 23;
    let count = std::env::var("WAVETANK_TEST_PROGRAMS").map_or(240, |count| count.parse().unwrap());
    let mut used = BTreeSet::new();
    let mut compiled = 0;
    let mut retreats = 0;
    let mut faults = 0;
    for seed in 0..count {
        use {Target::*, WaveSize::*};
        let (target, wave) = [(Gfx950, Wave64), (Gfx1201, Wave32), (Gfx950, Wave64), (Gfx1100, Wave64)][seed % 4];
        // A CPU with AVX-512 tests both kinds of code.
        let level =
            if seed / 4 % 2 == 0 { VectorLevel::detect() } else { VectorLevel::detect().min(VectorLevel::Avx2) };
        let mut writer =
            Writer { rng: Rng::with_seed(seed as u64), target, wave, level, vgprs: [4, 10, 48][seed % 3], used };
        let text = writer.program();
        let mode = [0, 0, FLUSHES | NOT_IEEE, FLUSHES, NOT_IEEE][seed % 5];
        let mut memory = bytes((0..WORKGROUPS).flat_map(|workgroup| writer.block(workgroup, seed % 7 < 4)));
        // Now and then, the last workgroup's buffer is cut short.
        memory.truncate(memory.len() - if seed % 11 == 0 { BLOCK - BUFFER - 100 } else { 0 });
        let code = assemble_for(target, wave, &text);
        let (expected, outcome, _) = run(&writer, &code, &memory, mode, None);
        let (got, compiled_outcome, counts) = run(&writer, &code, &memory, mode, Some(1));
        let listing = text.replace(';', "\n");
        assert_eq!(compiled_outcome, outcome, "seed {seed}:\n{listing}");
        let got = words(&got);
        let expected = words(&expected);
        if let Some(at) = (0..got.len()).find(|&at| got[at] != expected[at]) {
            let place =
                format!("workgroup {}, row {}, lane {}", at * 4 / BLOCK, (at % (BLOCK / 4) / 64) as i32 - 1, at % 64);
            panic!("{listing}\nseed {seed}, {place}: {:#x}, not {:#x}", got[at], expected[at]);
        }
        used = writer.used;
        compiled += counts.0;
        retreats += counts.1;
        faults += usize::from(outcome != Outcome::Completed);
    }
    let unused: Vec<_> = ARITHMETIC.iter().flat_map(|it| it.0.split(' ')).filter(|name| !used.contains(name)).collect();
    assert_eq!(unused, [""; 0]);
    assert!((1..count / 5).contains(&faults), "{faults} programs faulted");
    assert!(
        compiled > 250 * count && retreats > count as u64,
        "{compiled} ops compiled, {retreats} retreats; is there AVX2?"
    );
}
