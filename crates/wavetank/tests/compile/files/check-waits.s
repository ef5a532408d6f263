; compile: --pass insert-waits,pad-hazards,inject-missing-wait,inject-hazard,check-waits
; Both injected errors are found.
.include "kernel.inc"
start
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    global_load_dword v1, v0, s[0:1] ; error: lgkmcnt(0)
    v_exp_f32 v1, v1
    v_add_f32 v1, v1, v1 ; error: too soon
    global_store_dword v0, v1, s[0:1]
    s_endpgm
finish
