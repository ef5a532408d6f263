//! Each erratum beside the form that LLVM gives in its place, and beside a GPU that does not have it.

use wavetank_isa::{
    Erratum::{self, *},
    Target::{self, *},
};
use wavetank_object::KernelDescriptor;

use crate::kernel;

fn found(target: Target, text: &str, descriptor: Option<&KernelDescriptor>) -> Vec<Erratum> {
    kernel(target, text).errata(descriptor).into_iter().map(|(erratum, _)| erratum).collect()
}

#[test]
fn each_form_is_found_on_its_gpus_alone_and_its_workaround_is_not() {
    let store = "global_store_b32 v0, v1, s[0:1] scope:SCOPE_SYS; s_wait_storecnt 0";
    let masked = |mask| format!("v_and_b32 v0, {mask}, v0; scratch_load_u8 v1, v0, s2 offset:1");
    let cases: [(Erratum, Target, Option<Target>, &str, &str); 8] = [
        (
            MadOverlap,
            Gfx1100,
            Some(Gfx1151),
            "v_mad_u64_u32 v[0:1], null, v1, v2, 0",
            "v_mad_u64_u32 v[0:1], null, v3, v2, v[0:1]",
        ),
        (TrapFallsThrough, Gfx1100, Some(Gfx1201), "s_trap 2", "s_trap 2; halt:; s_sethalt 5; s_branch @halt"),
        (ScratchCarry, Gfx1100, Some(Gfx1201), &masked(7), &masked(6)),
        (
            PlainFp8Conversion,
            Gfx942,
            Some(Gfx950),
            "v_cvt_f32_fp8_e32 v0, v1",
            "v_cvt_f32_fp8_sdwa v0, v1 src0_sel:BYTE_0",
        ),
        (
            NegativeScratchOffset,
            Gfx942,
            None,
            "scratch_load_dword v0, off, s2 offset:-4",
            "scratch_load_dword v0, v1, off offset:-4",
        ),
        (
            EarlySystemStore,
            Gfx1201,
            None,
            &format!("global_load_b32 v2, v0, s[0:1]; {store}"),
            &format!("global_load_b32 v2, v0, s[0:1]; s_wait_loadcnt 0; {store}"),
        ),
        (
            StaleVccz,
            Gfx950,
            Some(Gfx1100),
            "s_mov_b32 vcc_lo, 0; s_cbranch_vccz @end; end:",
            "s_mov_b32 vcc_lo, 0; s_mov_b64 vcc, vcc; s_cbranch_vccz @end; end:",
        ),
        (UniformF16Constant, Gfx1201, None, "v_s_exp_f16 s0, 1.0", "v_s_exp_f16 s0, s1"),
    ];
    for (erratum, target, unaffected, wrong, right) in cases {
        assert_eq!(found(target, wrong, None), [erratum], "{wrong}");
        assert_eq!(found(target, right, None), [], "{right}");
        if let Some(other) = unaffected {
            assert_eq!(found(other, wrong, None), [], "{wrong} on {other}");
        }
    }
}

#[test]
fn a_shift_count_is_wrong_only_in_the_last_register_that_the_wave_has() {
    // The lowest field counts granules of 8 registers, less one.
    let with_granules = |count: u32| KernelDescriptor { rsrc1: count - 1, ..KernelDescriptor::default() };
    let shift = "v_lshlrev_b64 v[0:1], v7, v[2:3]";
    assert_eq!(found(Gfx90a, shift, Some(&with_granules(1))), [ShiftCountLast]);
    assert_eq!(found(Gfx90a, shift, Some(&with_granules(2))), []);
    assert_eq!(found(Gfx942, shift, Some(&with_granules(1))), []);
}

#[test]
fn a_wave32_needs_sixteen_input_registers() {
    const WAVE32: u16 = 1 << 10;
    const WORKGROUP_ID_X: u32 = 1 << 7;
    let descriptor = |users: u32, properties| KernelDescriptor {
        rsrc2: users << 1 | WORKGROUP_ID_X,
        properties,
        ..Default::default()
    };
    assert_eq!(found(Gfx1100, "s_nop 0", Some(&descriptor(14, WAVE32))), [FewInputSgprs]);
    assert_eq!(found(Gfx1100, "s_nop 0", Some(&descriptor(15, WAVE32))), []);
    assert_eq!(found(Gfx1100, "s_nop 0", Some(&descriptor(2, 0))), []);
    assert_eq!(found(Gfx1201, "s_nop 0", Some(&descriptor(2, WAVE32))), []);
}
