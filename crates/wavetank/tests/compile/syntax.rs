//! What the assembler reads, and how it refuses the rest.

use wavetank::Gpu;
use wavetank_object::CodeObject;

use crate::{assert_mentions, compile, kernel, run};

/// The dwords of `.text`.
#[track_caller]
fn words(source: &str, gpu: &str) -> Vec<u32> {
    let object = compile(source, &format!("--gpu {gpu}")).unwrap();
    let sections = CodeObject::parse(&object).unwrap().code_sections().unwrap();
    sections[0].bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

/// Those that a file lists in its comments.
fn listed_words(source: &str) -> Vec<u32> {
    let listed = source.lines().filter_map(|line| line.strip_prefix("; words:")).flat_map(str::split_whitespace);
    listed.map(|word| u32::from_str_radix(word, 16).unwrap()).collect()
}

#[test]
fn expressions_macros_and_labels_give_what_llvm_gives() {
    // `cargo xtask test assemble` checks that these words are llvm-mc's.
    let source = include_str!("syntax.s");
    assert_eq!(words(source, "gfx942"), listed_words(source));
}

#[test]
fn alternate_macros_and_other_spellings_give_what_llvm_gives() {
    let source = include_str!("alternative.s");
    assert_eq!(words(source, "gfx1100"), listed_words(source));
}

#[test]
fn other_ways_to_write_operands_give_what_llvm_gives() {
    let source = include_str!("operands.s");
    assert_eq!(words(source, "gfx1201"), listed_words(source));
    assert_mentions(compile("s_mov_b64 s[0:1], [s2, s4]", "--gpu gfx942").unwrap_err(), &["consecutive"]);
}

#[test]
fn line_ends_marks_tabs_and_case_make_no_difference() {
    let plain = kernel("top: s_add_u32 s4, s2, 1 + 2\ns_cbranch_scc1 top\nglobal_store_dword %at, v0, %out offset:4");
    let shouted = plain
        .replace("s_add_u32", "S_ADD_U32")
        .replace("s_cbranch_scc1", "S_CBranch_SCC1")
        .replace("global_store_dword", "GLOBAL_STORE_DWORD")
        .replace(".include", ".INCLUDE");
    let variants = [
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        format!("\u{feff}{plain}"),
        plain.replace(' ', "\t"),
        plain.replace(", ", ","),
        plain.replace(", ", " , "),
        plain.replace('\n', "  \n\n"),
        plain.trim_end().to_owned(),
        plain.replace('\n', " ; caf\u{e9} \"\n"),
        shouted,
    ];
    for variant in variants {
        assert_eq!(words(&variant, "gfx942"), words(&plain, "gfx942"), "{variant}");
    }
    let example = include_str!("../../../../examples/asm/matmul_bf16.s");
    assert_eq!(words(&format!("\u{feff}{}", example.replace('\n', "\r\n")), "gfx950"), words(example, "gfx950"));
}

#[test]
fn an_error_has_its_place_and_its_line() {
    // The caret stands before what is blamed.
    let cases = [
        ("^v_ad_f32 v0, v1, v2", "did you mean `v_add_f32`"),
        ("\tv_add_f32 v0, v1, ^v[2:3]", "must be 1 dwords wide"),
        ("v_add_f32 v0, v1, ^%nothing", "%nothing is not declared"),
        ("s_mov_b32 s0, 4 ^/ (2 - 2)", "division by zero"),
        ("s_mov_b32 s0, ^0x1ffffffffffffffff", "not a 64-bit integer"),
        ("v_mov_b32 v[^300], 0", "300 is above 255"),
        ("^s_branch .Lnowhere", "`.Lnowhere` is not defined"),
        ("^s_mov_b32 s0, typo", "`typo` is not defined"),
        ("x: ^x:", "already defined"),
        ("^.p2algn 4", "did you mean `.p2align`"),
        (".byte 1, ^256", "does not fit in 8 bits"),
        (".balign ^3", "power of two"),
        (".ascii ^\"open", "has no end"),
        ("^.endif", "has no .if"),
        ("^.if 1", "has no .endif"),
        ("^.macro m", "has no .endm"),
        ("^/* open", "has no end"),
        (".include ^\"missing.inc\"", "cannot include"),
        (".amdgcn_target \"amdgcn-amd-amdhsa--^gfx1010\"", "unknown GPU"),
        (".amdgcn_target \"amdgcn-amd-amdhsa--^gfx950\"", "but the GPU is gfx942"),
        ("^.amdhsa_next_free_vgpr 4", "must be inside"),
        ("^.error \"custom\"", "custom"),
        ("^v_add_f32 v0, s0, s1", "constant bus"),
    ];
    assert_mentions(compile("; nothing", "--gpu gfx942").unwrap_err(), &["in.s has no code and no data"]);
    for (marked, message) in cases {
        let line = marked.replace('^', "");
        let column = marked.find('^').unwrap() + 1;
        let error = compile(format!("s_nop 0\n{line}\n"), "--gpu gfx942").unwrap_err();
        assert_mentions(error, &[&format!("in.s:2:{column}: "), message, &format!("\n{line}\n")]);
    }
}

#[test]
fn runaway_input_hits_a_stated_limit() {
    let doubling: String = (1..40).map(|level| format!(".set a{level}, a{0} + a{0}\n", level - 1)).collect();
    let cases = [
        (".macro m\nm\n.endm\nm".to_owned(), "nest more than 64 deep"),
        (".macro m a\nm \\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\\a\n.endm\nm x".to_owned(), "more than 256 MiB"),
        (".rept 1 << 40\n.endr".to_owned(), "more than 4000000 lines"),
        (".rept 3000\n.rept 3000\n.endr\n.endr".to_owned(), "more than 4000000 lines"),
        (".include \"in.s\"".to_owned(), "nest more than 64 deep"),
        (format!(".long {}1", "(".repeat(100_000)), "more than 40 deep"),
        (".set a, b\n.set b, a".to_owned(), "depends on itself"),
        (doubling, "over 200 parts"),
        (".fill 1 << 32\n".to_owned(), "larger than 2 GiB"),
        (format!(".amdgpu_metadata\n{}\n.end_amdgpu_metadata", "- ".repeat(1000)), "nests too deeply"),
    ];
    for (source, limit) in cases {
        assert_mentions(compile(source, "--gpu gfx942").unwrap_err(), &[limit]);
    }
}

#[test]
fn a_constant_that_no_encoding_holds_goes_through_a_register() {
    let lines = ".vreg x\nv_mad_u32_u24 %x, v0, 1000, 70000\nglobal_store_dword %at, %x, %out";
    assert_eq!(run(Gpu::Gfx942, &compile(kernel(lines), "").unwrap(), 3, &[0; 3]), [70_000, 71_000, 72_000]);
}

#[test]
fn indexed_registers_stay_where_they_are_pinned() {
    let lines = ".pin v[4:7]\n.vreg x, y\n.irp i, 4, 5, 6, 7\nv_mov_b32 v\\i, 10 * \\i\n.endr\nv_mov_b32 %y, 1
        s_set_gpr_idx_on 2, gpr_idx(SRC0)\nv_mov_b32 %x, v4\ns_set_gpr_idx_off\nv_add_u32 %x, %x, %y\nglobal_store_dword %at, %x, %out";
    assert_eq!(run(Gpu::Gfx942, &compile(kernel(lines), "").unwrap(), 1, &[0]), [61]);
}

#[test]
fn damaged_text_is_refused_or_compiled_but_never_panics() {
    let assembly = include_bytes!("../../../../examples/asm/matmul_bf16.s").to_vec();
    let json = compile(&assembly, "--gpu gfx942 --emit json --pass link").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut outcomes = [0; 2];
    for original in [&assembly[..], &json, include_bytes!("syntax.s")].into_iter().cycle().take(900) {
        let mut text = original.to_vec();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..text.len() - 12);
            let from = random.usize(..text.len() - 12);
            let digit = text[at..].iter().position(u8::is_ascii_digit).map(|offset| at + offset);
            match (random.u8(..4), digit) {
                (0, _) => _ = text.drain(at..at + random.usize(..12)),
                (1, _) => _ = text.splice(at..at, text[from..from + random.usize(..12)].to_vec()),
                (2, Some(digit)) => text[digit] = random.u8(b'0'..=b'9'),
                _ => text[at] = b"%[]():,|-\\\"@\xc3.\n"[random.usize(..15)],
            }
        }
        outcomes[usize::from(compile(text, "--gpu gfx942").is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}
