; run: --gpu gfx90a --pass strip-waits,dump
; The second store may be an atomic one, and the wait before it the whole of a release.
.include "kernel.inc"
start
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    global_store_dword v0, v0, s[0:1]
    s_waitcnt vmcnt(0)
    global_store_dword v0, v0, s[0:1] offset:2048
    s_endpgm
finish
; expect:
; k:
;     s_load_dwordx2 s[0:1], s[0:1], 0x0
;     v_lshlrev_b32_e32 v0, 2, v0
;     global_store_dword v0, v0, s[0:1]
;     s_waitcnt vmcnt(0)
;     global_store_dword v0, v0, s[0:1] offset:2048
;     s_endpgm
