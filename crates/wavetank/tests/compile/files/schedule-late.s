; run: --pass schedule-late,dump
; The same, with physical registers.
.include "kernel.inc"
start
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    global_load_dword v1, v0, s[0:1]
    v_exp_f32 v1, v1
    global_load_dword v2, v0, s[0:1] offset:512
    v_add_f32 v1, v1, v2
    global_store_dword v0, v1, s[0:1]
    s_endpgm
finish
; expect:
; k:
;     s_load_dwordx2 s[0:1], s[0:1], 0x0
;     v_lshlrev_b32_e32 v0, 2, v0
;     global_load_dword v1, v0, s[0:1]
;     global_load_dword v2, v0, s[0:1] offset:512
;     v_exp_f32_e32 v1, v1
;     v_add_f32_e32 v1, v1, v2
;     global_store_dword v0, v1, s[0:1]
;     s_endpgm
