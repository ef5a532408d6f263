; run: --gpu gfx1100 --pass strip-waits,dump
; The second store may be an atomic one, and the wait before it the whole of a release.
.include "kernel.inc"
start
    s_load_b64 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    global_store_b32 v0, v0, s[0:1]
    s_waitcnt_vscnt null, 0
    global_store_b32 v0, v0, s[0:1] offset:2048
    s_endpgm
finish
; expect:
; k:
;     s_load_b64 s[0:1], s[0:1], null
;     v_lshlrev_b32_e32 v0, 2, v0
;     global_store_b32 v0, v0, s[0:1]
;     s_waitcnt_vscnt null, 0x0
;     global_store_b32 v0, v0, s[0:1] offset:2048
;     s_endpgm
