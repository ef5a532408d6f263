; run: --pass number-values,dump
; The second product is a copy. The third has another source.
.include "kernel.inc"
begin
    .vreg x, y, z
    v_mul_lo_u32 %x, v0, %at
    v_mul_lo_u32 %y, v0, %at
    v_add_u32 v0, 1, v0
    v_mul_lo_u32 %z, v0, %at
    v_add3_u32 %x, %x, %y, %z
    global_store_dword %at, %x, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg x
;     .vreg y
;     .vreg z
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     v_mul_lo_u32 %x, v0, %at
;     v_mov_b32_e32 %y, %x
;     v_add_u32_e32 v0, 1, v0
;     v_mul_lo_u32 %z, v0, %at
;     v_add3_u32 %x, %x, %y, %z
;     global_store_dword %at, %x, %out
;     s_endpgm
