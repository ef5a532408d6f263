; run: --gpu gfx1201 --pass strip-padding,dump
; Hints and padding go, and a sleep stays.
.include "kernel.inc"
begin
    s_clause 1
    s_nop 3
    s_delay_alu instid0(VALU_DEP_1)
    s_wait_alu 0xfffe
    s_sleep 1
    global_store_b32 %at, v0, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     s_load_b64 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     s_sleep 1
;     global_store_b32 %at, v0, %out
;     s_endpgm
