; run: --pass peephole,dump
; The last addition of zero stays, because its carry is read.
.include "kernel.inc"
begin
    .vreg x, y
    .sreg a
    v_mul_lo_u32 %y, v0, 8
    v_add_u32 %x, %y, %at
    v_or_b32 %x, 0, %x
    v_xor_b32_e64 %x, 7, %x
    s_add_u32 %a, s2, 0
    s_cselect_b32 %a, 1, 2
    v_add_u32 %x, %a, %x
    global_store_dword %at, %x, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg x
;     .sreg a
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     v_lshl_add_u32 %x, v0, 3, %at
;     v_mov_b32_e32 %x, %x
;     v_xor_b32_e32 %x, 7, %x
;     s_add_u32 %a, s2, 0
;     s_cselect_b32 %a, 1, 2
;     v_add_u32_e32 %x, %a, %x
;     global_store_dword %at, %x, %out
;     s_endpgm
