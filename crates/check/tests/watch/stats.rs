use serde_json::{Value, json};
use wavetank_isa::Target;

use crate::harness::*;

fn counters<const N: usize>(launch: Launch, text: &str, names: [&str; N]) -> Value {
    let all = json!(Launch { checks: "memory", ..launch }.run(text).1);
    names.map(|name| all[name].clone()).to_vec().into()
}

#[test]
fn work_and_bytes_add_up_over_waves() {
    let text = "v_lshlrev_b32 v1, 3, v0; s_mov_b64 exec, 15; global_load_dwordx2 v[2:3], v1, s[0:1]; s_waitcnt vmcnt(0)
        v_mfma_f32_16x16x16_f16 a[0:3], v[2:3], v[2:3], 0; scratch_store_byte off, v0, s2";
    let names = [
        "instructions",
        "vector",
        "matrix",
        "scalar",
        "memory",
        "control",
        "matrix_flops",
        "global_bytes_read",
        "scratch_bytes_written",
    ];
    let each_wave = [7, 1, 1, 1, 2, 2, 2 * 16 * 16 * 16, 4 * 8, 4];
    assert_eq!(
        counters(Launch { workgroups: 3, waves: 2, ..LAUNCH }, text, names),
        json!(each_wave.map(|count| 6 * count))
    );
}

#[test]
fn a_stride_of_whole_rows_of_banks_takes_a_pass_for_each_lane() {
    let passes = |target, stride: u32| {
        let text = format!("v_and_b32 v1, 15, v0; v_mul_u32_u24 v1, {stride}, v1; ds_read_b32 v2, v1");
        counters(Launch { target, ..LAUNCH }, &text, ["lds_passes", "lds_bank_conflicts"])
    };
    assert_eq!(
        [0, 4, 128, 132].map(|stride| passes(Target::Gfx942, stride)),
        [json!([2, 0]), json!([2, 0]), json!([32, 30]), json!([2, 0])]
    );
    assert_eq!(passes(Target::Gfx950, 128), json!([8, 7]));
}

#[test]
fn a_call_counts_as_control() {
    assert_eq!(counters(LAUNCH, "s_call_b64 s[4:5], 0", ["control", "scalar"]), json!([2, 0]));
}
