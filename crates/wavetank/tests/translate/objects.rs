//! What moves with the code, and what is refused.

use wavetank::{Device, ErrorKind, Gpu};

use crate::{HOSTS, assemble, assert_mentions, checking, kernel, on_hosts, run};

const START: &str = "s_load_dwordx2 s[4:5], s[0:1], 0\nv_lshlrev_b32 v2, 2, v0";
const END: &str = "global_store_dword v2, v1, s[4:5]\ns_endpgm";

#[test]
fn a_branch_that_expansion_makes_too_long_still_arrives() {
    // 16 KiB of these become over 128.
    let body = format!(
        "{START}\nv_mov_b32 v1, 0\ns_mov_b32 s6, 0\n.Ltop: s_cmp_eq_u32 s6, 1\ns_cbranch_scc1 .Lnext\nv_add_u32 v1, 1, v1
        .rept 700\nv_cvt_pk_fp8_f32 v3, v0, v0\n.endr\n.Lnext: s_add_u32 s6, s6, 1\ns_cmp_lt_u32 s6, 3\ns_cbranch_scc1 .Ltop\n{END}"
    );
    let (device, object) = on_hosts(&kernel(&body, "", 1)).next().unwrap();
    assert!(object.len() > 150_000);
    assert_eq!(run(&device, &object, [1; 3], 2, 0, 2).unwrap(), [2, 2]);
}

#[test]
fn hand_written_far_jumps_arrive() {
    let add = |distance: &str| format!("s_add_u32 s8, s8, {distance}\ns_addc_u32 s9, s9, 0\ns_setpc_b64 s[8:9]");
    let subtract = "s_abs_i32 s10, s10\ns_sub_u32 s8, s8, s10\ns_subb_u32 s9, s9, 0\ns_setpc_b64 s[8:9]";
    // Each is the jump to `label` from just after an `s_getpc_b64` that has the label `1`.
    let jumps: [&dyn Fn(&str) -> String; 3] = [
        &|label| {
            format!("s_add_i32 s10, {label} - 1b, 0\n{}", if label == ".Lback" { subtract.into() } else { add("s10") })
        },
        &|label| {
            format!(
                "s_add_i32 s10, {label} - 1b, 0\ns_cmp_ge_i32 s10, 0\ns_cbranch_scc1 2f\n{subtract}\n2: {}",
                add("s10")
            )
        },
        &|label| if label == ".Lback" { add(".Lback - 1b").replace("s9, 0", "s9, -1") } else { add(".Lon - 1b") },
    ];
    for jump in jumps {
        let [on, back] = [".Lon", ".Lback"].map(|label| format!("s_getpc_b64 s[8:9]\n1: {}", jump(label)));
        // The conversion grows, so that every distance changes.
        let grows = "v_cvt_pk_fp8_f32 v3, v0, v0";
        let body = format!(
            "{START}\nv_mov_b32 v1, 1\ns_cmp_eq_u32 s4, 1\ns_cbranch_scc1 .Lback\n{on}\n.Lback: {grows}\nv_add_u32 v1, 10, v1\n{END}
            .Lon: {grows}\nv_lshlrev_b32 v1, 1, v1\n{back}"
        );
        for (device, object) in on_hosts(&kernel(&body, "", 1)) {
            assert_eq!(run(&device, &object, [1; 3], 2, 0, 2).unwrap(), [12, 12], "{body}");
        }
    }
}

#[test]
fn function_tables_data_and_lines_follow_the_code() {
    let body = format!(
        "{START}\nv_prng_b32 v1, v0\ns_getpc_b64 s[6:7]\ns_add_u32 s6, s6, table@rel32@lo+4\ns_addc_u32 s7, s7, table@rel32@hi+12
        s_load_dwordx4 s[8:11], s[6:7], 0\ns_load_dword s8, s[8:9], 4\ns_swappc_b64 s[30:31], s[10:11]
        .file 1 \"source.c\"\n.loc 1 77\n{END}
        .type f,@function\nf: s_waitcnt 0\nv_bitop3_b32 v1, v1, s8, v0 bitop3:0x96\ns_setpc_b64 s[30:31]
        .data\n.p2align 3\ntable: .quad numbers, f\n.rodata\nnumbers: .long 5, 1024"
    );
    for (device, object) in on_hosts(&kernel(&body, "", 1)) {
        assert_eq!(run(&device, &object, [1; 3], 4, 0, 4).unwrap(), [0, 1, 2, 3].map(|lane| (lane << 1) ^ 1024 ^ lane));
        assert_mentions(run(&device, &object, [1; 3], 4, 0, 3).unwrap_err(), &["source.c:77"]);
    }
}

#[test]
fn spills_stay_clear_of_a_stack_that_has_no_known_end() {
    let each = |line: &str| (3..128).map(|number| line.replace('#', &number.to_string()) + "\n").collect::<String>();
    let body = format!(
        "{START}\ns_mov_b32 s32, 0\n{}s_call_b64 s[30:31], f\n{}{END}\n.type f,@function\nf: scratch_store_dword off, v0, s32
        v_prng_b32 v1, v0\nscratch_load_dword v0, off, s32\nv_add_u32 v1, v1, v0\ns_setpc_b64 s[30:31]",
        each("v_mov_b32 v#, #"),
        each("v_add_u32 v1, v#, v1")
    );
    let source = kernel(&body, ".amdhsa_enable_private_segment 1\n.amdhsa_uses_dynamic_stack 1", 1);
    // So many work-items leave each only 128 registers.
    for (device, object) in on_hosts(&source.replace(".name: k,", ".name: k, .max_flat_workgroup_size: 1024,")) {
        let expected: Vec<u32> = (0..1024).map(|item| 3 * item + (3..128).sum::<u32>()).collect();
        assert_eq!(run(&device, &object, [1; 3], 1024, 0, 1024).unwrap(), expected, "{device:?}");
    }
}

#[test]
fn a_fat_binary_gains_the_hosts_code_and_keeps_the_rest() {
    let file = wavetank::translate(include_bytes!("../../../../fixtures/small.hipfb"), Gpu::Gfx1201).unwrap();
    for gpu in [Gpu::Gfx950, Gpu::Gfx1201] {
        let device = Device::new(gpu).unwrap();
        let data = device.upload(&[1u32, 2]).unwrap();
        let scale = device.load(&file).unwrap().kernel("scale").unwrap();
        scale.launch([1; 3], [2, 1, 1]).buffer(&data).value(7u32).run().unwrap();
        assert_eq!(data.to_vec(), [7, 14]);
    }
}

#[test]
fn a_subroutine_can_be_chosen_long_before_its_call_and_lie_within_its_kernel() {
    let choose = |label| {
        format!("s_getpc_b64 s[8:9]\n1: s_add_i32 s10, {label} - 1b, 0\ns_add_u32 s8, s8, s10\ns_addc_u32 s9, s9, 0")
    };
    // The conversion grows, so that every distance changes.
    let grows = "v_cvt_pk_fp8_f32 v3, v0, v0";
    for (is_doubled, expected) in [(1, [12, 16]), (0, [23, 24])] {
        let body = format!(
            "{START}\nv_add_u32 v1, 3, v0\ns_cmp_eq_u32 1, {is_doubled}\ns_cbranch_scc1 .Lother\n{}\ns_branch .Lcall
            .Lother: {}\n.Lcall: {grows}\ns_swappc_b64 s[12:13], s[8:9]\ns_swappc_b64 s[12:13], s[8:9]\ns_branch .Lend
            .Ladd: {grows}\nv_add_u32 v1, 10, v1\ns_setpc_b64 s[12:13]
            .Ldouble: v_lshlrev_b32 v1, 1, v1\ns_setpc_b64 s[12:13]\n.Lend: {END}",
            choose(".Ladd"),
            choose(".Ldouble"),
        );
        // As it is, since the passes that would add waits cannot follow it in this form.
        let source = kernel(&body.replace("global_store", "s_waitcnt lgkmcnt(0)\nglobal_store"), "", 1);
        let source = source.replace(".args:", ".kernarg_segment_size: 8, .args:");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, source).unwrap();
        let mut object = Vec::new();
        wavetank::compile([file.path().to_str().unwrap(), "--gpu=gfx950", "-o", "-"], &mut object).unwrap();
        for host in HOSTS {
            let device = checking(Gpu::Gfx950).host(host).build().unwrap();
            assert_eq!(run(&device, &object, [1; 3], 2, 0, 2).unwrap(), expected);
        }
    }
}

#[test]
fn a_scalar_atomic_counts_each_wave_once_whatever_its_lanes() {
    let body = format!(
        "{START}\ns_mov_b64 exec, 0\ns_mov_b32 s6, 99\ns_atomic_dec s6, s[4:5], 4 glc\ns_mov_b64 exec, 1
        v_mov_b32 v1, s6\nv_mov_b32 v2, 0\nglobal_atomic_add v2, v1, s[4:5]\ns_endpgm"
    );
    for (device, object) in on_hosts(&kernel(&body, "", 1)) {
        // The three waves find 0, 99 and 98.
        assert_eq!(run(&device, &object, [1; 3], 192, 0, 2).unwrap(), [197, 97]);
    }
}

#[test]
fn one_refused_instruction_refuses_the_object() {
    let cases = [
        (Gpu::Gfx942, "v_mfma_ld_scale_b32 v0, v1", "not followed by the product"),
        (Gpu::Gfx942, "s_getreg_b32 s0, hwreg(HW_REG_LDS_ALLOC)", "changes the allocation"),
        (Gpu::Gfx942, "s_setreg_b32 hwreg(HW_REG_MODE), s0\nv_cvt_pk_fp8_f32 v0, v0, v0", "known only at run time"),
        (Gpu::Gfx942, "s_set_gpr_idx_on s0, gpr_idx(SRC0)\nv_prng_b32 v0, v0\ns_set_gpr_idx_off", "may be indexed"),
        (
            Gpu::Gfx942,
            "s_getpc_b64 s[0:1]\ns_add_u32 s0, s0, 12\ns_addc_u32 s1, s1, 0\ns_add_u32 s0, s0, s2",
            "kept for later",
        ),
        (Gpu::Gfx942, "s_getpc_b64 s[0:1]\ns_load_dword s0, s[0:1], 64", "cannot be moved"),
        (Gpu::Gfx1201, "s_store_dword s2, s[0:1], 0", "cannot write memory"),
        (Gpu::Gfx1100, "s_mov_b32 s0, ttmp8", "trap temporaries"),
        (Gpu::Gfx90a, "s_nop 0", "no translation from gfx950 to gfx90a"),
    ];
    for (host, lines, message) in cases {
        let error = wavetank::translate(&assemble(Gpu::Gfx950, &kernel(&format!("{lines}\ns_endpgm"), "", 1)), host)
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Untranslatable);
        assert_mentions(error, &[message]);
    }
}

#[test]
fn a_resource_that_rdna_would_read_otherwise_ends_the_launch() {
    let body =
        format!("{START}\ns_mov_b32 s6, -1\ns_mov_b32 s7, 0x820000\nbuffer_load_dword v1, off, s[4:7], 0\n{END}");
    for (device, object) in on_hosts(&kernel(&body, "", 1)).skip(1) {
        assert_eq!(run(&device, &object, [1; 3], 1, 0, 1).unwrap_err().kind(), ErrorKind::Trap);
    }
}

#[test]
fn a_resource_means_on_every_host_what_it_does_on_the_guest() {
    // Each lane stores 7 through the resource: lane 0 at byte 0, and lane 1 at byte 4.
    let cases = [
        ("0", "0x20000", "v2, s[4:7], 0 offen", [7, 7]),
        ("0", "0x7000", "v2, s[4:7], 0 offen", [0, 0]),
        ("0xc4000000", "0x110000", "v2, s[4:7], 0 offen", [7, 7]),
        ("0xc0040000", "0x20000", "v0, s[4:7], 0 idxen", [7, 7]),
        ("0x40000", "0", "v0, s[4:7], 0 idxen", [0, 0]),
    ];
    for (stride_and_swizzle, flags, address, expected) in cases {
        let body = format!(
            "{START}\ns_or_b32 s5, s5, {stride_and_swizzle}\ns_mov_b32 s6, 8\ns_mov_b32 s7, {flags}
            v_mov_b32 v1, 7\nbuffer_store_dword v1, {address}\ns_endpgm"
        );
        for (device, object) in on_hosts(&kernel(&body, "", 1)) {
            assert_eq!(run(&device, &object, [1; 3], 2, 0, 2).unwrap(), expected, "{body}");
        }
    }
}

#[test]
fn damaged_objects_are_refused_or_translated_but_never_panic() {
    let body =
        format!("{START}\nv_cvt_pk_bf16_f32 v1, v0, v0\nds_write_b32 v2, v1\nds_read_b64_tr_b16 v[4:5], v2\n{END}");
    let object = assemble(Gpu::Gfx950, &kernel(&body, "", 1));
    let mut random = fastrand::Rng::with_seed(1);
    let mut outcomes = [0; 2];
    let used: Vec<usize> = (4..object.len())
        .filter(|&at| object[at - 3..=at] != [0; 4] && object[at - at % 4..].get(..4) != Some(&[0, 0, 0x80, 0xbf]))
        .collect();
    for host in HOSTS.into_iter().cycle().take(600) {
        let mut damaged = object.clone();
        (0..2).for_each(|_| damaged[used[random.usize(..used.len())]] = [0, 0xff, random.u8(..)][random.usize(..3)]);
        outcomes[usize::from(wavetank::translate(&damaged, host).is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}
