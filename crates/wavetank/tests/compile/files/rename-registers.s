; run: --pass rename-registers,dump
; A write under part of EXEC continues the value before it. The write after that starts a new one.
.include "kernel.inc"
start
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_lshlrev_b32 v2, 2, v0
    v_mov_b32 v1, 1
    v_cmp_gt_u32 vcc, 5, v0
    s_and_saveexec_b64 s[6:7], vcc
    v_mov_b32 v1, 2
    s_or_b64 exec, exec, s[6:7]
    global_store_dword v2, v1, s[4:5]
    v_mov_b32 v1, 3
    global_store_dword v2, v1, s[4:5] offset:512
    s_endpgm
finish
; expect:
; k:
;     .sreg 0[2]
;     .vreg 1
;     .vreg 2
;     .sreg 3[2]
;     .vreg 4
;     s_load_dwordx2 %0, s[0:1], 0x0
;     v_lshlrev_b32_e32 %1, 2, v0
;     v_mov_b32_e32 %2, 1
;     v_cmp_gt_u32_e32 vcc, 5, v0
;     s_and_saveexec_b64 %3, vcc
;     v_mov_b32_e32 %2, 2
;     s_or_b64 exec, exec, %3
;     global_store_dword %1, %2, %0
;     v_mov_b32_e32 %4, 3
;     global_store_dword %1, %4, %0 offset:512
;     s_endpgm
