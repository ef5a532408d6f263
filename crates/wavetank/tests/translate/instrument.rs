//! `wavetank instrument`.

use std::fs;

use wavetank::{Device, Gpu};

use crate::{assemble, assert_mentions, checking, command::wavetank, run};

const GPUS: [Gpu; 5] = [Gpu::Gfx90a, Gpu::Gfx942, Gpu::Gfx950, Gpu::Gfx1100, Gpu::Gfx1201];

/// Three times round a loop, the odd work-items add to their dwords. Its branch, a select and its last store rely on SCC,
/// VCC and M0 from before an access.
fn looping(gpu: Gpu) -> Vec<u8> {
    let is_rdna = matches!(gpu, Gpu::Gfx1100 | Gpu::Gfx1201);
    let (one, two, bits, exec, vcc) =
        if is_rdna { ("b32", "b64", 32, "exec_lo", "vcc_lo") } else { ("dword", "dwordx2", 64, "exec", "vcc") };
    let body = format!(
        ".file 1 \"loop.c\"\n.loc 1 1\ns_load_{two} s[4:5], s[0:1], 0\nv_lshlrev_b32 v2, 2, v0\ns_mov_b32 s6, 0\ns_mov_b32 m0, 10
        v_and_b32 v3, 1, v0\nv_cmp_eq_u32 {vcc}, 1, v3\ns_mov_b{bits} s[8:{}], {exec}\ns_mov_b{bits} {exec}, {vcc}\nv_cmp_lt_u32 {vcc}, 1, v0
        .Ltop:\n.loc 1 2\ns_lshl1_add_u32 s6, s6, 1\ns_cmp_lt_u32 s6, 7\nglobal_load_{one} v1, v2, s[4:5]\nv_cndmask_b32 v4, 1, v0, {vcc}
        v_xad_u32 v1, v1, 0, v4\nglobal_store_{one} v2, v1, s[4:5]\ns_cbranch_scc1 .Ltop
        .loc 1 3\ns_mov_b{bits} {exec}, s[8:{0}]\nv_or_b32 v3, m0, v3\nglobal_store_{one} v2, v3, s[4:5] offset:16\ns_endpgm",
        7 + bits / 32
    );
    let source = crate::kernel(&body, "", 1);
    assemble(gpu, &if is_rdna { source.replace(".amdhsa_accum_offset 56", "") } else { source })
}

const EXPECTED: [u32; 8] = [0, 3, 0, 9, 10, 11, 10, 11];

/// Overwrites the registers that the kernel uses, in every lane.
fn clobberer(gpu: Gpu) -> Vec<u8> {
    let each = |line: &str| (0..16).map(|number| line.replace('#', &number.to_string()) + "\n").collect::<String>();
    let vectors = each("v_mov_b32 v#, -1");
    let scalars = each("s_mov_b32 s#, -1");
    let body = format!(
        ".globl probe\n.type probe,@function\nprobe: s_mov_b32 exec_lo, -1\n{vectors}{scalars}s_not_b32 m0, 5
        s_mov_b32 vcc_lo, 0\ns_setpc_b64 s[30:31]"
    );
    assemble(gpu, &body)
}

fn instrumented(gpu: Gpu, flags: &str) -> Result<Vec<u8>, String> {
    with_probes(gpu, &looping(gpu), flags)
}

fn with_probes(gpu: Gpu, object: &[u8], flags: &str) -> Result<Vec<u8>, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in"), object).unwrap();
    fs::write(folder.path().join("clobber"), clobberer(gpu)).unwrap();
    let (status, text) = wavetank(folder.path(), &format!("instrument in -o out {flags}"));
    assert_eq!(status == 0, folder.path().join("out").exists());
    fs::read(folder.path().join("out")).map_err(|_| text)
}

/// The variable `name`, after a launch that must give what it gave without probes.
fn results(device: &Device, object: &[u8], name: &str) -> (Vec<u64>, u64) {
    let module = device.load(object).unwrap();
    let buffer = device.zeroed::<u32>(8).unwrap();
    module.kernel("k").unwrap().launch([1; 3], [4, 1, 1]).buffer(&buffer).run().unwrap();
    assert_eq!(buffer.to_vec(), EXPECTED);
    assert!(device.take_findings().is_empty());
    (module.variable(name).unwrap().to_vec(), buffer.address())
}

#[test]
fn all_that_a_probe_overwrites_comes_back() {
    for gpu in GPUS {
        let object = instrumented(gpu, "--probe clobber --at entry,all,after:memory").unwrap();
        assert_eq!(run(&checking(gpu).build().unwrap(), &object, [1; 3], 4, 0, 8).unwrap(), EXPECTED, "{gpu}");
    }
}

#[test]
fn the_built_in_probes_count_blocks_and_record_addresses() {
    for gpu in GPUS {
        let device = checking(gpu).build().unwrap();
        assert_eq!(
            results(&device, &instrumented(gpu, "--probe counts").unwrap(), "wavetank_counts").0,
            [1, 3, 1],
            "{gpu}"
        );
        let chosen = instrumented(gpu, "--probe counts --at entry,v_xad_*,after:v_or_b32").unwrap();
        assert_eq!(results(&device, &chosen, "wavetank_counts").0, [1, 3, 1], "{gpu}");
        let (trace, base) =
            results(&device, &instrumented(gpu, "--probe trace:8 --at store").unwrap(), "wavetank_trace");
        let in_loop = [[base + 4, 1 << 32], [base + 12, 3 << 32]].repeat(3);
        let expected = [&[[10, 0]], &in_loop[..], &[[base + 16, 1], [base + 20, 1 | 1 << 32]]].concat();
        assert_eq!(trace, expected.concat(), "{gpu}");
    }
}

#[test]
fn a_buffers_two_offsets_wrap_around_in_a_traced_address() {
    let body = "s_load_dwordx2 s[4:5], s[0:1], 0\ns_mov_b32 s6, 8\ns_mov_b32 s7, 0x20000\nv_mov_b32 v1, -4
        buffer_store_dword v1, v1, s[4:7], 0 offen offset:8\ns_endpgm";
    let gpu = Gpu::Gfx942;
    let object = with_probes(gpu, &assemble(gpu, &crate::kernel(body, "", 1)), "--probe trace:8 --at store").unwrap();
    let device = checking(gpu).build().unwrap();
    let module = device.load(&object).unwrap();
    let buffer = device.zeroed::<i32>(2).unwrap();
    module.kernel("k").unwrap().launch([1; 3], [1; 3]).buffer(&buffer).run().unwrap();
    assert_eq!(buffer.to_vec(), [0, -4]);
    let trace: Vec<u64> = module.variable("wavetank_trace").unwrap().to_vec();
    assert_eq!(trace[2], buffer.address() + 4);
}

#[test]
fn what_cannot_be_done_is_named() {
    let cases = [
        ("--probe counts --at v_nothing", "`v_nothing` is not entry"),
        ("--probe counts --at loop.c:9", "picks no instruction"),
        ("--probe counts --at after:branch", "after s_cbranch_scc1"),
        ("--probe clobber", "with --at"),
        ("--probe clobber:other --at loop.c:2", "no device function `other`"),
        ("--probe missing --at entry", "cannot read missing"),
    ];
    cases
        .into_iter()
        .for_each(|(flags, message)| assert_mentions(instrumented(Gpu::Gfx942, flags).unwrap_err(), &[message]));
}

#[test]
fn a_probe_for_the_other_size_of_wave_is_refused() {
    let refusal = instrumented(Gpu::Gfx1201, "--probe clobber+wave64 --at entry").unwrap_err();
    assert_mentions(refusal, &["waves of 64 lanes, and the kernels have 32", "without +wave64"]);
}

#[test]
fn a_site_with_no_free_scalar_register_borrows_some() {
    // Each scalar register holds its number, and their sum is stored after a store that SCC must outlast.
    let numbers = || (0..106).filter(|number| !matches!(number, 4 | 5));
    let set: String = numbers().map(|number| format!("s_mov_b32 s{number}, {number}\n")).collect();
    let add: String = numbers().map(|number| format!("v_add_nc_u32 v0, s{number}, v0\n")).collect();
    let body = format!(
        "s_load_b64 s[4:5], s[0:1], 0\nv_lshlrev_b32 v2, 2, v0\n{set}s_cmp_eq_u32 s0, 0\nglobal_store_b32 v2, v0, s[4:5] offset:8
        s_cselect_b32 s0, 1000, s0\n{add}global_store_b32 v2, v0, s[4:5]\ns_endpgm"
    );
    let source = crate::kernel(&body, "", 1).replace(".amdhsa_accum_offset 56", "");
    for gpu in [Gpu::Gfx1100, Gpu::Gfx1201] {
        let object = with_probes(gpu, &assemble(gpu, &source), "--probe clobber --at store").unwrap();
        let sum = 1000 + numbers().sum::<u32>();
        assert_eq!(run(&checking(gpu).build().unwrap(), &object, [1; 3], 2, 0, 4).unwrap(), [sum, sum + 1, 0, 1]);
    }
}
