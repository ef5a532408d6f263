//! What instructions read and write. The expected sets follow AMD's manuals.

use wavetank_isa::{Effects, Register, Target, WaveSize, assemble_line};

fn effects(target: Target, wave: WaveSize, text: &str) -> Effects {
    assemble_line(target, wave, text).unwrap().effects()
}

fn names(registers: &[Register]) -> String {
    let name = |register: &Register| match register {
        Register::Sgpr(number) => format!("s{number}"),
        Register::Vgpr(number) => format!("v{number}"),
        Register::Agpr(number) => format!("a{number}"),
        other => format!("{other:?}"),
    };
    registers
        .iter()
        .map(name)
        .collect::<Vec<_>>()
        .join(" ")
        .replace("ExecLo ExecHi", "Exec")
        .replace("VccLo VccHi", "Vcc")
}

/// Each line is `instruction | reads | writes`.
fn check(target: Target, wave: WaveSize, lines: &str) {
    for line in lines.trim().lines().map(str::trim) {
        let text = line.split(" | ").next().unwrap();
        let Effects { reads, writes, .. } = effects(target, wave, text);
        assert_eq!(format!("{text} | {} | {}", names(&reads), names(&writes)).trim_end(), line);
    }
}

#[test]
fn cdna() {
    let lines = "
        s_addc_u32 s0, s1, 5 | s1 Scc | s0 Scc
        s_mul_i32 s0, s1, vcc_hi | s1 VccHi | s0
        s_cmov_b64 s[0:1], vcc | s0 s1 Vcc Scc | s0 s1
        s_cmpk_eq_u32 s3, 0x10 | s3 | Scc
        s_and_saveexec_b64 s[0:1], s[2:3] | s2 s3 Exec | s0 s1 Exec Scc
        s_cbranch_vccz 1 | Vcc |
        s_mov_b32 s0, src_execz | Exec | s0
        s_setreg_b32 hwreg(HW_REG_MODE), s1 | s1 Mode | Mode
        v_add_f32 v0, v1, v2 | v1 v2 Exec Mode | v0
        v_fmac_f32 v0, v1, v2 | v0 v1 v2 Exec Mode | v0
        v_addc_co_u32 v0, vcc, v1, v2, vcc | v1 v2 Vcc Exec | v0 Vcc
        v_div_fmas_f32 v0, v1, v2, v3 | v1 v2 v3 Vcc Exec Mode | v0
        v_cmpx_eq_u32 vcc, v1, v2 | v1 v2 Exec | Vcc Exec
        v_readlane_b32 s0, v1, s2 | s2 v1 | s0
        v_writelane_b32 v1, s0, m0 | s0 v1 M0 | v1
        v_swap_b32 v0, v1 | v0 v1 Exec | v0 v1
        v_mad_u16 v0, v1, v1, v1 | v0 v1 Exec | v0
        v_add_u16 v0, v1, v1 | v1 Exec | v0
        v_mov_b32 v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE | v0 v1 Exec | v0
        v_mov_b32 v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PAD | v1 Exec | v0
        v_mov_b32 v0, v1 row_shr:1 | v0 v1 Exec | v0
        v_mov_b32 v0, v1 row_shr:1 bound_ctrl:1 | v1 Exec | v0
        v_mov_b32 v0, v1 row_shr:1 row_mask:0x3 bound_ctrl:1 | v0 v1 Exec | v0
        v_mfma_i32_4x4x4_16b_i8 a[0:3], v0, a9, 0 | v0 a9 Exec | a0 a1 a2 a3
        ds_read_u16_d16_hi v0, v1 | v0 v1 Exec | v0
        buffer_load_dword v1, s[4:7], 0 offen lds | s4 s5 s6 s7 v1 Exec M0 |
        buffer_atomic_cmpswap v[0:1], off, s[4:7], 0 sc0 | s4 s5 s6 s7 v0 v1 Exec | v0
        global_atomic_add v[0:1], v2, off | v0 v1 v2 Exec |
        scratch_load_dword v0, v1, off | v1 Exec | v0";
    check(Target::Gfx950, WaveSize::Wave64, lines);
    check(
        Target::Gfx90a,
        WaveSize::Wave64,
        "scratch_load_dword v0, v1, off | v1 Exec FlatScratchLo FlatScratchHi | v0",
    );
}

#[test]
fn rdna() {
    let lines = "
        v_cmpx_eq_u32 v1, v2 | v1 v2 ExecLo | ExecLo
        v_add_co_u32 v0, null, v1, v2 | v1 v2 ExecLo | v0
        v_mov_b16 v0.h, v1.l | v0 v1 ExecLo | v0
        s_or_saveexec_b64 s[0:1], -1 | Exec | s0 s1 Exec Scc
        s_add_nc_u64 s[0:1], s[2:3], 1 | s2 s3 | s0 s1
        s_add_f32 s0, s1, s2 | s1 s2 Mode | s0
        v_dual_mov_b32 v0, v1 :: v_dual_cndmask_b32 v3, s4, v6 | s4 v1 v6 VccLo ExecLo | v0 v3";
    check(Target::Gfx1201, WaveSize::Wave32, lines);
    check(Target::Gfx1201, WaveSize::Wave64, "v_cmp_eq_u32 s[4:5], v1, v2 | v1 v2 Exec | s4 s5");
}

#[test]
fn indexed_registers_are_flagged() {
    let indexed = |text| {
        let effects = effects(Target::Gfx1100, WaveSize::Wave32, text);
        (effects.reads_indexed, effects.writes_indexed, effects.reads.contains(&Register::M0))
    };
    assert_eq!(indexed("v_movrels_b32 v0, v1"), (true, false, true));
    assert_eq!(indexed("v_movreld_b32 v0, v1"), (false, true, true));
    assert_eq!(indexed("v_mov_b32 v0, v1"), (false, false, false));
}
