; run: --gpu gfx942 --pass strip-waits,dump
; The read of LDS may be an atomic one, and the wait after it the whole of an acquire.
.include "kernel.inc"
start
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    ds_read_b32 v1, v0
    s_waitcnt lgkmcnt(0)
    global_load_dword v2, v0, s[0:1]
    s_endpgm
finish
; expect:
; k:
;     s_load_dwordx2 s[0:1], s[0:1], 0x0
;     v_lshlrev_b32_e32 v0, 2, v0
;     ds_read_b32 v1, v0
;     s_waitcnt lgkmcnt(0)
;     global_load_dword v2, v0, s[0:1]
;     s_endpgm
