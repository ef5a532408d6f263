; run: --pass trap-on-nan,dump
; SCC survives the test.
.include "kernel.inc"
begin
    .vreg x
    global_load_dword %x, %at, %out
    v_add_f32 %x, 1.0, %x
    global_store_dword %at, %x, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg x
;     .sreg 3[2]
;     .sreg 4
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     global_load_dword %x, %at, %out
;     v_add_f32_e32 %x, 1.0, %x
;     v_cmp_u_f32_e64 %3, %x, %x
;     s_cselect_b32 %4, 1, 0
;     s_cmp_eq_u64 %3, 0
;     s_cbranch_scc1 .L2
;     s_trap 2
; .L2:
;     s_cmp_lg_u32 %4, 0
;     global_store_dword %at, %x, %out
;     s_endpgm
