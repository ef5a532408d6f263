//! `--check=nans`. What is and is not finite follows from IEEE 754.

use wavetank::Gpu;

use crate::{saved_launch, wavetank};

/// v8 starts as the work-item's id, and v9 is stored. It gives what the run reports.
fn report(flag: &str, lines: &str) -> String {
    let file =
        saved_launch(Gpu::Gfx950, &format!("v_cvt_f32_u32 v8, v0; {lines}; global_store_dword %at, v9, %out"), 1, 128);
    let output = wavetank().args(["replay", "--quiet", flag]).arg(file.path()).output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.success(), text.is_empty(), "{text}");
    text
}

#[track_caller]
fn assert_arises(lines: &str, parts: &[&str]) {
    let text = report("--check=nans", lines);
    let arises = text.lines().skip_while(|line| !line.contains("arises at")).take(3).collect::<String>();
    let story = format!("{} {arises}", text.lines().next().unwrap_or_default());
    assert!(text.matches("[non-finite]").count() == 1 && parts.iter().all(|part| story.contains(part)), "{text}");
}

#[test]
fn the_first_instruction_is_named_and_not_those_that_pass_it_on() {
    let lines = "v_rcp_f32 v9, v8; v_mul_f32 v9, 0, v9; v_add_f32 v9, 1.0, v9";
    assert_arises(lines, &["an infinity arises from 0.0", "v_rcp_f32", "wave 0, lane 0"]);
    assert_eq!(report("--check=all", lines), "");
    assert!(report("--check=all,nans", lines).contains("[non-finite]"));
}

#[test]
fn it_is_followed_through_lanes_lds_conversions_and_products() {
    let root = "v_sub_f32 v10, 0x42fd0000, v8; v_sqrt_f32 v10, v10";
    let ways = [
        "v_mov_b32_dpp v9, v10 row_mirror",
        "ds_write_b32 %at, v10; s_barrier; v_xor_b32 v11, 256, %at; ds_read_b32 v9, v11",
        "v_cvt_pk_bf16_f32 v9, v8, v10; v_alignbit_b32 v9, v9, v9, 16",
        "v_readlane_b32 s20, v10, 63; v_mov_b32 v9, s20",
        "v_mfma_f32_16x16x4_f32 v[12:15], v10, v8, 0; v_mov_b32 v9, v15",
    ];
    for way in ways {
        assert_arises(&format!("{root}; {way}"), &["a NaN arises from -0.5", "v_sqrt_f32", "wave 1, lane 63"]);
    }
}

#[test]
fn a_narrow_type_overflows() {
    assert_arises(
        "v_mul_f32 v9, 0x44000000, v8; v_add_f32 v9, 0x44000000, v9; v_cvt_f16_f32 v9, v9",
        &["from 65536.0", "v_cvt_f16_f32"],
    );
}

#[test]
fn a_mask_of_minus_infinity_is_no_cause_until_it_meets_itself() {
    let mask = "v_mov_b32 v10, 0xff800000; v_cmp_gt_u32 vcc, 5, v0; v_cndmask_b32 v10, v10, v8, vcc";
    assert_eq!(report("--check=nans", &format!("{mask}; v_add_f32 v9, v10, v8")), "");
    assert_arises(&format!("{mask}; v_sub_f32 v9, v10, v10"), &["a NaN arises from -inf, -inf", "lane 5"]);
}

#[test]
fn one_that_is_dropped_or_becomes_finite_is_not_reported() {
    let dropped =
        "v_rcp_f32 v10, v8; v_cmp_eq_u32 vcc, 0, v0; v_mov_b32 v11, 0xff800000; v_cndmask_b32 v9, v10, v11, vcc";
    for lines in [dropped, "v_rcp_f32 v9, v8; v_rcp_f32 v9, v9", "v_log_f32 v9, v8; v_mov_b32 v9, -1"] {
        assert_eq!(report("--check=nans", lines), "", "{lines}");
    }
}
