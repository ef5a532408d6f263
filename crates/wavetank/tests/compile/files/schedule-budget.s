; run: --max-vgprs 16 --pass schedule,dump
; There is room for only two of the wide loads at a time.
.include "kernel.inc"
begin
    .vreg x
    global_load_dword %x, %at, %out
    .rept 4
    .vreg y[4]
    global_load_dwordx4 %y, %at, %out offset:1024 + 16 * \+
    v_add3_u32 %x, %x, %y[0], %y[1]
    v_add3_u32 %x, %x, %y[2], %y[3]
    .endr
    global_store_dword %at, %x, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg x
;     .vreg y[4]
;     .vreg y_4[4]
;     .vreg y_5[4]
;     .vreg y_6[4]
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     global_load_dword %x, %at, %out
;     global_load_dwordx4 %y, %at, %out offset:1024
;     global_load_dwordx4 %y_4, %at, %out offset:1040
;     v_add3_u32 %x, %x, %y[0], %y[1]
;     global_load_dwordx4 %y_5, %at, %out offset:1056
;     v_add3_u32 %x, %x, %y[2], %y[3]
;     v_add3_u32 %x, %x, %y_4[0], %y_4[1]
;     global_load_dwordx4 %y_6, %at, %out offset:1072
;     v_add3_u32 %x, %x, %y_4[2], %y_4[3]
;     v_add3_u32 %x, %x, %y_5[0], %y_5[1]
;     v_add3_u32 %x, %x, %y_5[2], %y_5[3]
;     v_add3_u32 %x, %x, %y_6[0], %y_6[1]
;     v_add3_u32 %x, %x, %y_6[2], %y_6[3]
;     global_store_dword %at, %x, %out
;     s_endpgm
