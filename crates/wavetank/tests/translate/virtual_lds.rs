//! Launches that have more LDS than the host.

use wavetank::{Device, ErrorKind, Gpu};

use crate::{assemble, assert_mentions, kernel, on_hosts, patched, run};

const LARGE: &str = ".amdhsa_group_segment_fixed_size 150000";

/// Each work-item of a grid of 3 by 2 by any writes its number far into LDS, and stores what the other wave's wrote.
/// Its buffer comes preloaded, and it reads the size of its LDS from the packet.
fn exchange(lds: &str) -> String {
    let body = "s_load_dwordx2 s[4:5], s[2:3], 0\ns_waitcnt 0\ns_branch .Lstart\n.p2align 8\n.Lstart: s_load_dword s9, s[0:1], 28
        s_lshl1_add_u32 s7, s8, s7\ns_mul_i32 s7, s7, 3\ns_add_u32 s6, s6, s7\nv_lshl_add_u32 v1, s6, 7, v0
        v_lshl_add_u32 v2, v0, 2, s9\nv_subrev_u32 v2, 512, v2\nds_write_b32 v2, v1\ns_waitcnt lgkmcnt(0)\ns_barrier\ns_sleep 1
        v_xor_b32 v2, 64, v0\nv_lshl_add_u32 v2, v2, 2, s9\nv_subrev_u32 v2, 60512, v2\nds_read_b32 v3, v2 offset:60000
        v_add_u32 v3, s9, v3\nv_lshlrev_b32 v1, 2, v1\nglobal_store_dword v1, v3, s[4:5]\ns_endpgm";
    let inputs = ".amdhsa_user_sgpr_dispatch_ptr 1\n.amdhsa_user_sgpr_kernarg_preload_length 2
        .amdhsa_system_sgpr_workgroup_id_y 1\n.amdhsa_system_sgpr_workgroup_id_z 1";
    kernel(body, &format!("{inputs}\n{lds}"), 1)
}

fn exchanged(groups: u32, lds_bytes: u32) -> Vec<u32> {
    (0..128 * groups).map(|item| (item ^ 64) + lds_bytes).collect()
}

#[test]
fn static_and_dynamic_sizes_around_the_limit_work_in_a_3d_grid() {
    for (fixed, dynamic) in
        [(0, 1024), (0, 65_536), (0, 65_540), (65_536, 0), (65_536, 4), (65_540, 0), (150_000, 13_840)]
    {
        for (device, object) in on_hosts(&exchange(&format!(".amdhsa_group_segment_fixed_size {fixed}"))) {
            let got = run(&device, &object, [3, 2, 2], 128, dynamic, 128 * 12).unwrap();
            assert_eq!(got, exchanged(12, fixed + dynamic), "{device:?}, {fixed} + {dynamic}");
            assert_eq!(device.load(&object).unwrap().kernel_names().collect::<Vec<_>>(), ["k"]);
        }
    }
}

#[test]
fn concurrent_launches_have_memory_of_their_own() {
    let object = wavetank::translate(&assemble(Gpu::Gfx950, &exchange("")), Gpu::Gfx942).unwrap();
    let device = Device::new(Gpu::Gfx942).unwrap();
    std::thread::scope(|scope| {
        for lds in [70_000, 70_004, 70_008] {
            let device = &device;
            let object = &object;
            scope.spawn(move || {
                (0..5).for_each(|_| {
                    assert_eq!(run(device, object, [3, 2, 9], 128, lds, 128 * 54).unwrap(), exchanged(54, lds))
                })
            });
        }
    });
}

#[test]
fn what_cannot_be_backed_is_rejected_with_its_size() {
    let object = wavetank::translate(&assemble(Gpu::Gfx950, &exchange(LARGE)), Gpu::Gfx1201).unwrap();
    let device = Device::builder(Gpu::Gfx1201).memory(4 << 20).build().unwrap();
    let refusal = |grid, lds| run(&device, &object, grid, 128, lds, 1).unwrap_err();
    assert_mentions(refusal([1; 3], 13_841), &["150000 bytes of static and 13841 of dynamic", "gfx950 has 163840"]);
    // 150,000 bytes are allotted in units of 1,280.
    assert_mentions(refusal([1000, 2, 1], 0), &["2000 workgroups need 302080000 bytes"]);
    assert_mentions(refusal([1, 65_537, 1], 0), &["at most 65536 workgroups along y and z"]);
    assert_eq!(refusal([u32::MAX, 65_536, 65_536], 0).kind(), ErrorKind::InvalidLaunch);
    assert_eq!(run(&device, &object, [3, 2, 2], 128, 0, 128 * 12).unwrap(), exchanged(12, 150_000));
}

#[test]
fn a_function_reaches_either_kind_of_lds_by_any_pointer() {
    let body = "s_load_dwordx2 s[4:5], s[0:1], 0\nv_lshlrev_b32 v2, 2, v0\ns_call_b64 s[30:31], add\nds_read_b32 v1, v2 offset:256
        global_store_dword v2, v1, s[4:5]\ns_endpgm
        .type add,@function\nadd: ds_write_b32 v2, v0 offset:256\ns_mov_b64 s[6:7], src_shared_base\nv_mov_b32 v3, s7
        v_mov_b32 v4, 1000\ns_waitcnt 0\nflat_atomic_add v[2:3], v4 offset:256\ns_waitcnt 0\ns_setpc_b64 s[30:31]";
    for ((device, object), lds) in
        on_hosts(&kernel(body, "", 1)).flat_map(|host| [(host.clone(), 512), (host, 100_000)])
    {
        assert_eq!(
            run(&device, &object, [1; 3], 64, lds, 64).unwrap(),
            Vec::from_iter(1000..1064),
            "{device:?}, {lds}"
        );
    }
}

#[test]
fn float_atomics_of_many_lanes_and_waves_on_one_word_all_count() {
    let body = "s_load_dwordx2 s[4:5], s[0:1], 0\nv_mov_b32 v1, 140000\nv_mov_b32 v2, 0\nds_write_b32 v1, v2\ns_waitcnt 0\ns_barrier
        v_cvt_f32_u32 v3, v0\nds_add_f32 v1, v3\ns_waitcnt 0\ns_barrier\nds_read_b32 v3, v1\nv_lshlrev_b32 v0, 2, v0
        global_store_dword v0, v3, s[4:5]\ns_endpgm";
    for (device, object) in on_hosts(&kernel(body, LARGE, 1)) {
        assert_eq!(run(&device, &object, [1; 3], 128, 0, 128).unwrap(), [f32::to_bits(127.0 * 64.0); 128]);
    }
}

#[test]
fn an_oversized_kernel_fails_under_a_runtime_that_ignores_the_note() {
    let (device, object) = on_hosts(&exchange(LARGE)).next().unwrap();
    let unnoted = patched(&object, b"wavetank.translation", b"X");
    assert_eq!(run(&device, &unnoted, [1; 3], 128, 0, 128).unwrap_err().kind(), ErrorKind::Trap);
    // With no handler, `s_trap 2` does no more than `s_nop 2`.
    let unhandled = patched(&unnoted, &0xbf92_0002_u32.to_le_bytes(), &0xbf80_0002_u32.to_le_bytes());
    assert_eq!(run(&device, &unhandled, [1; 3], 128, 0, 128).unwrap_err().kind(), ErrorKind::MemoryFault);
}

#[test]
fn a_damaged_note_is_refused() {
    let (device, object) = on_hosts(&exchange(LARGE)).next().unwrap();
    let cases: [(&[u8], &[u8], &str); 5] = [
        (b"\x01\0\0\0wavetank.translation", b"\x02", "has version 2"),
        (b"\"static_lds\":150000", b"\"static_lds\": 50000", "contradicts the descriptors"),
        (b"\"virtual\":\"k.", b"\"virtual\":\"j.", "`j.virtual_lds` is not a kernel"),
        (b"\"host\":\"gfx942", b"\"host\":\"gfx90a", "no translation from gfx950 to gfx90a"),
        (b"\"kernels\":[", b"\"kernels\":{", "bad translation note"),
    ];
    for (old, new, message) in cases {
        let damaged = patched(&object, old, new);
        assert_mentions(device.load(&damaged).unwrap_err(), &[message]);
        assert_mentions(wavetank::translate(&damaged, Gpu::Gfx942).unwrap_err(), &[message]);
    }
}
