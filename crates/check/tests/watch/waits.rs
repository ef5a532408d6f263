//! The counters. The cases on saturation and on one wave's LDS come from reports against other checkers.

use wavetank_isa::Target;

use crate::harness::*;

const WAITS: Launch = Launch { checks: "waits", ..LAUNCH };

#[test]
fn vector_loads_return_in_order() {
    let text = |count| {
        format!(
            "global_load_dword v1, v0, s[0:1]; global_load_dword v2, v0, s[0:1]; s_waitcnt vmcnt({count}); v_mov_b32 v3, v1"
        )
    };
    assert_eq!(WAITS.kinds(&text(1)), "");
    let found = WAITS.run(&text(2)).0;
    assert_eq!((found.len(), &*found[0].fix), (1, "put `s_waitcnt vmcnt(1)` before the read"));
    assert_eq!(found[0].message, "v1 is read before the load into it has finished");
}

#[test]
fn scalar_and_flat_loads_do_not() {
    let scalar = "s_load_dword s4, s[0:1], 0; s_load_dword s5, s[0:1], 0; s_waitcnt lgkmcnt(1); !s_waitcnt lgkmcnt(0); s_mov_b32 s6, s4";
    WAITS.needs_each("missing-wait", scalar);
    let flat = "v_mov_b64 v[2:3], s[0:1]; flat_load_dword v1, v[2:3]; !s_waitcnt vmcnt(0); !s_waitcnt lgkmcnt(0); v_mov_b32 v4, v1";
    WAITS.needs_each("missing-wait", flat);
}

#[test]
fn a_counter_saturates() {
    let text = |more| format!("ds_read_b32 v1, v0; {} v_mov_b32 v3, v1", "ds_read_b32 v2, v0;".repeat(more));
    assert_eq!([15, 14].map(|more| WAITS.kinds(&text(more))), ["", "missing-wait"]);
}

#[test]
fn only_a_load_of_the_same_sort_may_overwrite() {
    assert_eq!(WAITS.kinds("global_load_dword v1, v0, s[0:1]; global_load_dword v1, v0, s[0:1]"), "");
    assert_eq!(WAITS.kinds("global_load_dword v1, v0, s[0:1]; ds_read_b32 v1, v0"), "missing-wait");
    assert_eq!(WAITS.kinds("global_load_dword v1, v0, s[0:1]; v_mov_b32 v1, 0"), "missing-wait");
}

#[test]
fn a_load_owns_only_its_lanes() {
    let text =
        |exec| format!("s_mov_b64 exec, 3; global_load_dword v1, v0, s[0:1]; s_mov_b64 exec, {exec}; v_mov_b32 v1, 0");
    assert_eq!([12, 6].map(|exec| WAITS.kinds(&text(exec))), ["", "missing-wait"]);
}

#[test]
fn matrix_instructions_are_seen() {
    let text = "ds_read_b64 v[2:3], v0; !s_waitcnt lgkmcnt(0); v_mfma_f32_16x16x16_f16 a[0:3], v[2:3], v[4:5], 0";
    WAITS.needs_each("missing-wait", text);
}

#[test]
fn a_waves_own_lds_is_in_order_except_for_loads_into_it() {
    assert_eq!(WAITS.kinds("v_lshlrev_b32 v0, 2, v0; ds_write_b32 v0, v0; ds_read_b32 v1, v0"), "");
    let text =
        "v_lshlrev_b32 v0, 2, v0; s_mov_b32 m0, 0; global_load_lds_dword v0, s[0:1]; ds_read_b32 v2, v0 offset:256
        s_mov_b32 m0, 512; global_load_lds_dword v0, s[0:1]; !s_waitcnt vmcnt(1); ds_read_b32 v1, v0";
    WAITS.needs_each("missing-wait", text);
}

#[test]
fn gfx12_has_a_counter_for_each_sort() {
    let text = "s_load_b32 s4, s[0:1], 0; ds_load_b32 v1, v0; global_load_b32 v2, v0, s[0:1]; s_wait_storecnt 0
        !s_wait_kmcnt 0; !s_wait_dscnt 0; !s_wait_loadcnt 0; v_add3_u32 v3, v1, v2, s4";
    Launch { target: Target::Gfx1201, ..WAITS }.needs_each("missing-wait", text);
}
