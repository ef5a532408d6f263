//! Operands as matrices. The product of the A and B that are shown must be the D that the engine computes.

use wavetank::Gpu;

use crate::{Transcript, saved_launch, words};

/// The matrix after the line that starts with `letter`.
fn matrix(text: &str, letter: char) -> Vec<Vec<f64>> {
    let rows =
        text.lines().skip_while(|line| !line.starts_with(letter)).skip(1).take_while(|line| line.starts_with(' '));
    rows.map(|row| row.split_whitespace().map(|value| value.parse().unwrap()).collect()).collect()
}

/// `mask` leaves small whole numbers in random dwords, so that every sum is exact.
fn assert_is_product(gpu: Gpu, lanes: u32, product: &str, mask: u32, [size, depth]: [usize; 2]) {
    let fill = |register: u32| {
        format!(
            "v_mov_b32 v{register}, {}; v_mul_lo_u32 v{register}, v24, v{register}; v_alignbit_b32 v{register}, v{register}, v{register}, 13; v_and_b32 v{register}, {mask}, v{register}; ",
            0x9e37_79b1u32.wrapping_mul(2 * register + 1)
        )
    };
    // gfx11 needs a copy of A and B in each 16 lanes.
    let seed = if gpu == Gpu::Gfx1100 { "v_and_or_b32 v24, v0, 15, 16" } else { "v_or_b32 v24, 0x100, v0" };
    let store = if lanes == 64 { "global_store_dword" } else { "global_store_b32" };
    let lines = format!("{seed}; {}{product}; {store} %at, v8, %out", (32..64).map(fill).collect::<String>());
    let file = saved_launch(gpu, &lines, 1, lanes);
    let text = Transcript::of("", &words(&file), "start\nfinish\nreverse-stepi 2\nmatrix").next("matrix");
    let [a, b, d] = ['A', 'B', 'D'].map(|letter| matrix(&text, letter));
    assert_eq!([a.len(), a[0].len(), b.len(), d.len()], [size, depth, depth, size], "{text}");
    let element = |row: usize, column: usize| (0..depth).map(|k| a[row][k] * b[k][column]).sum::<f64>();
    let expected: Vec<Vec<_>> = (0..size).map(|row| (0..size).map(|column| element(row, column)).collect()).collect();
    assert!(d == expected && d[0] != d[1], "{product}\n{text}");
}

#[test]
fn what_is_shown_multiplies_out() {
    // An f16 of 0 or 2, with either sign, and likewise for the others.
    const F16: u32 = 0xc000_c000;
    const BYTES: u32 = 0xc0c0_c0c0;
    assert_is_product(Gpu::Gfx942, 64, "v_mfma_f32_32x32x8_f16 v[8:23], v[32:33], v[48:49], 0", F16, [32, 8]);
    assert_is_product(Gpu::Gfx950, 64, "v_mfma_i32_16x16x64_i8 v[8:11], v[32:35], v[48:51], 0", BYTES, [16, 64]);
    assert_is_product(
        Gpu::Gfx950,
        64,
        "v_mfma_f32_16x16x128_f8f6f4 v[8:11], v[32:39], v[48:51], 0 blgp:4",
        0xc0c0_c0c0,
        [16, 128],
    );
    assert_is_product(Gpu::Gfx1100, 32, "v_wmma_f16_16x16x16_f16 v[8:15], v[32:39], v[48:55], 0", F16, [16, 16]);
    assert_is_product(Gpu::Gfx1201, 32, "v_wmma_f32_16x16x16_bf16 v[8:15], v[32:35], v[48:51], 0", F16, [16, 16]);
    assert_is_product(
        Gpu::Gfx1250,
        32,
        "v_wmma_f32_16x16x128_f8f6f4 v[8:15], v[32:47], v[48:55], 0 matrix_b_fmt:MATRIX_FMT_FP4",
        BYTES,
        [16, 128],
    );
}

#[test]
fn a_row_of_a_is_in_the_lanes_that_the_manual_says() {
    let lines = "v_cvt_f32_u32 v8, v0; v_mfma_f32_16x16x4_f32 v[12:15], v8, v8, 0; global_store_dword %at, v12, %out";
    let file = saved_launch(Gpu::Gfx942, lines, 1, 64);
    let text = Transcript::of("", &words(&file), "break k.s:6\nrun\nmatrix v8").next("matrix");
    assert_eq!(matrix(&text, 'A')[5], [5.0, 21.0, 37.0, 53.0], "{text}");
}
