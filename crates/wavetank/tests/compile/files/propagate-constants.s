; run: --pass propagate-constants,dump
; The branch is decided, and the sum becomes an inline constant.
.include "kernel.inc"
begin
    .sreg a, b
    .vreg x
    s_mov_b32 %a, 5
    s_lshl_b32 %b, %a, 3
    s_cmp_lt_i32 %b, %a
    s_cbranch_scc1 skip
    v_add_u32 %x, %b, v0
    global_store_dword %at, %x, %out
skip:
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .sreg a
;     .sreg b
;     .vreg x
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     s_mov_b32 %a, 5
;     s_mov_b32 %b, 40
;     s_cmp_lt_i32 40, 5
;     v_add_u32_e32 %x, 40, v0
;     global_store_dword %at, %x, %out
; skip:
;     s_endpgm
