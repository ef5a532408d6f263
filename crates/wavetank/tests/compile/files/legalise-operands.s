; run: --pass legalise-operands,dump
; CDNA reads one scalar, which can be named twice.
.include "kernel.inc"
begin
    .vreg x
    .sreg a, b
    s_mov_b32 %a, 100
    s_mov_b32 %b, 200
    v_add3_u32 %x, %a, %a, v0
    v_add3_u32 %x, %a, %b, %x
    global_store_dword %at, %x, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .sreg a
;     .sreg b
;     .vreg x
;     .vreg 5
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     s_mov_b32 %a, 0x64
;     s_mov_b32 %b, 0xc8
;     v_add3_u32 %x, %a, %a, v0
;     v_mov_b32_e32 %5, %b
;     v_add3_u32 %x, %a, %5, %x
;     global_store_dword %at, %x, %out
;     s_endpgm
