; run: --pass poison-registers,dump
; What the kernel starts with is spared.
.include "kernel.inc"
start
    v_mov_b32 v2, s4
    s_endpgm
finish
; expect:
; k:
;     s_mov_b32 s3, 0x7ffd7fed
;     s_mov_b32 s4, 0x7ffd7fed
;     v_mov_b32_e32 v1, 0x7ffd7fed
;     v_mov_b32_e32 v2, 0x7ffd7fed
;     v_mov_b32_e32 v2, s4
;     s_endpgm
