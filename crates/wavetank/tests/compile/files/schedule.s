; run: --pass schedule,dump
; The second load goes before the use of the first.
.include "kernel.inc"
begin
    .vreg x, y
    global_load_dword %x, %at, %out
    v_mul_f32 %x, %x, %x
    global_load_dword %y, %at, %out offset:512
    v_add_f32 %x, %x, %y
    global_store_dword %at, %x, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg x
;     .vreg y
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     global_load_dword %x, %at, %out
;     global_load_dword %y, %at, %out offset:512
;     v_mul_f32_e32 %x, %x, %x
;     v_add_f32_e32 %x, %x, %y
;     global_store_dword %at, %x, %out
;     s_endpgm
