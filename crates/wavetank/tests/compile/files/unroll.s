; run: --pass unroll,propagate-constants,dead-code,dump
; Three trips are unrolled whole.
.include "kernel.inc"
begin
    .sreg i
    .vreg x
    v_mov_b32 %x, v0
    s_mov_b32 %i, 0
again:
    v_mad_u32_u24 %x, %x, 3, %i
    s_add_u32 %i, %i, 1
    s_cmp_lt_u32 %i, 3
    s_cbranch_scc1 again
    global_store_dword %at, %x, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg x
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     v_mov_b32_e32 %x, v0
; again:
;     v_mad_u32_u24 %x, %x, 3, 0
;     v_mad_u32_u24 %x, %x, 3, 1
;     v_mad_u32_u24 %x, %x, 3, 2
;     global_store_dword %at, %x, %out
;     s_endpgm
