//! Exact matrix sums. The gfx942 values were captured on an MI300X, and published with AMD's rocjitsu.

use wavetank_isa::Target;
use wavetank_num::{Format, Overflow, Rounding};

use crate::harness::*;

/// The first element of the result, from a row of A, a column of B and C, as the bits of f32s.
fn first_element(target: Target, name: &'static str, formats: [Format; 2], words: &[u32]) -> u32 {
    let shape = target.opcode_named(name).unwrap().mfma().unwrap();
    let mut state = State { has_exact_sums: true, ..State::on(target) };
    state.v.fill([0; 64]);
    let bits = formats[0].bits() as usize;
    for (index, &word) in words[..2 * shape.depth].iter().enumerate() {
        let factor = index / shape.depth;
        let place = shape.input(0, 0, index % shape.depth, bits);
        let value = formats[factor].encode(f32::from_bits(word).into(), Rounding::NearestEven, Overflow::Escape) as u32;
        state.v[2 * factor + place.item * bits / 32][place.lane] |= value << (place.item * bits % 32);
    }
    state.v[32][0] = words[2 * shape.depth];
    let last = shape.input_items() * bits / 32 - 1;
    let result = format!("v[32:{}]", 31 + shape.result_items());
    state.run(&format!("{name} {result}, v[0:{last}], v[2:{}], {result}", last + 2)).v[32][0]
}

#[test]
fn gfx942_gives_the_captured_bits() {
    let halves = [Format::F16; 2];
    let brains = [Format::BF16; 2];
    let cases = [
        (
            "v_mfma_f32_32x32x8_f16",
            halves,
            "3e9c4 3ed32 3f694 bd542 3f116 3f168 be1a6 bc804 bef46 3ef6a bf5c be816 3f5c8 3e93e bd13c 3f36e bf0b5907 bf1bace5",
        ),
        (
            "v_mfma_f32_32x32x8_f16",
            halves,
            "bc904 46878 c6cbc 4013c 3bc3e 40628 3fbc c6af6 3885c 44abc bdcc8 c6b36 44ca2 c1424 469ec bcef 3ccc7c08 4bb5a950",
        ),
        ("v_mfma_f32_32x32x4_2b_f16", halves, "c4a6c 4551e 4656a 417ea 437e8 bb53c c21ce bc61a 304c0206 c95668ed"),
        ("v_mfma_f32_4x4x4_16b_f16", halves, "3b474 41fec 3906c 3f8c4 4032e bd192 bc4b bed48 a6abbed2 bfd17fc4"),
        ("v_mfma_f32_4x4x4_16b_f16", halves, "7fc 7fc 3f0ac 3f63a 3dfaa bd566 3e918 7f8 3f2e5bf6 ffc"),
        (
            "v_mfma_f32_16x16x16_f16",
            halves,
            "3e9c4 3ed32 3f694 bd542 befe 3d448 3c304 bf15c be408 3f2ac bf094 bebda bf692 3f22c bf37e 3f18 \
             bc766 beaa4 bf1b8 bf4a2 bf312 3e9fa bf186 3f7fe 3ee5e 3e01c bee42 3e484 3f6c8 3c9de 3f402 be5ac bec933b7 c026f0f5",
        ),
        (
            "v_mfma_f32_32x32x8_bf16",
            brains,
            "ce1 3587 a5cc 2294 5cc4 2562 5bbc d42f cf8a b92b 4af d724 4165 a8e4 c567 d122 c1c28f9f 65dcd64f",
        ),
        (
            "v_mfma_f32_32x32x16_bf8_bf8",
            [Format::E5M2_FNUZ; 2],
            "c6 c16 c7 3fc c72 c7 408 3a2 b94 bac c32 406 c38 be8 43e c1c \
             468 bb2 438 bdc 47 c72 bda 3d4 3fa 3d8 bea bd6 bd8 384 3f 3a4 3f5f3170 cd07fff4",
        ),
        (
            "v_mfma_f32_32x32x16_fp8_bf8",
            [Format::E4M3_FNUZ, Format::E5M2_FNUZ],
            "c2c c07 c34 3fa c35 c34 4 3cd bc6 bd2 c15 3ff c18 bf 41b c0a \
             3b ba8 3fe c12 382 3d2 c5c 464 38e 3bc c18 bf6 c5a bea 3c8 418 bf5f3df3 478828e5",
        ),
    ];
    for (name, formats, text) in cases {
        // Each word is written without its trailing zeros.
        let words: Vec<_> =
            text.split(' ').map(|word| u32::from_str_radix(&format!("{word:0<8}"), 16).unwrap()).collect();
        assert_eq!(Some(&first_element(Target::Gfx942, name, formats, &words)), words.last(), "{name}");
    }
}

#[test]
fn gfx90a_adds_products_in_pairs_first() {
    // Added to 2^24 one at a time, each 1 would be lost.
    let words = [[1f32.to_bits(); 8].as_slice(), &[16_777_216f32.to_bits()]].concat();
    assert_eq!(first_element(Target::Gfx90a, "v_mfma_f32_4x4x4f16", [Format::F16; 2], &words), 16_777_220f32.to_bits());
}
