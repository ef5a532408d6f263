; run: --pass strip-waits,dump
; No register shows that the read needs the first load to LDS, so its counted wait stays.
.include "kernel.inc"
start
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    v_readfirstlane_b32 s2, v0
    s_mov_b32 m0, s2
    s_waitcnt lgkmcnt(0)
    global_load_lds_dword v0, s[0:1]
    global_load_lds_dword v0, s[0:1] offset:512
    s_waitcnt vmcnt(1)
    ds_read_b32 v1, v0
    s_waitcnt lgkmcnt(0)
    global_store_dword v0, v1, s[0:1] offset:2048
    s_endpgm
finish 1024
; expect:
; k:
;     s_load_dwordx2 s[0:1], s[0:1], 0x0
;     v_lshlrev_b32_e32 v0, 2, v0
;     v_readfirstlane_b32 s2, v0
;     s_mov_b32 m0, s2
;     s_waitcnt lgkmcnt(0)
;     global_load_lds_dword v0, s[0:1]
;     global_load_lds_dword v0, s[0:1] offset:512
;     s_waitcnt vmcnt(1)
;     ds_read_b32 v1, v0
;     s_waitcnt lgkmcnt(0)
;     global_store_dword v0, v1, s[0:1] offset:2048
;     s_endpgm
