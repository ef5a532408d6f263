; run: --pass remove-copies,dump
; The second copy stays, because its source changes before its use.
.include "kernel.inc"
begin
    .vreg x, y, z
    v_mov_b32 %y, v0
    v_add_u32 %x, %y, %y
    v_mov_b32 %z, %x
    v_add_u32 %x, 1, %x
    v_mul_lo_u32 %x, %x, %z
    global_store_dword %at, %x, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg x
;     .vreg z
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     v_add_u32_e32 %x, v0, v0
;     v_mov_b32_e32 %z, %x
;     v_add_u32_e32 %x, 1, %x
;     v_mul_lo_u32 %x, %x, %z
;     global_store_dword %at, %x, %out
;     s_endpgm
