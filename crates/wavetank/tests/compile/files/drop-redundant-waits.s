; run: --pass drop-redundant-waits,dump
; Nothing is in flight at the first wait, and the last two become one.
.include "kernel.inc"
start
    s_waitcnt vmcnt(0)
    s_load_dwordx2 s[0:1], s[0:1], 0
    s_waitcnt vmcnt(0) lgkmcnt(0)
    v_lshlrev_b32 v0, 2, v0
    global_load_dword v1, v0, s[0:1]
    s_load_dword s2, s[0:1], 2048
    s_waitcnt vmcnt(0)
    s_waitcnt lgkmcnt(0)
    v_add_u32 v1, s2, v1
    global_store_dword v0, v1, s[0:1]
    s_endpgm
finish
; expect:
; k:
;     s_load_dwordx2 s[0:1], s[0:1], 0x0
;     s_waitcnt lgkmcnt(0)
;     v_lshlrev_b32_e32 v0, 2, v0
;     global_load_dword v1, v0, s[0:1]
;     s_load_dword s2, s[0:1], 0x800
;     s_waitcnt vmcnt(0) lgkmcnt(0)
;     v_add_u32_e32 v1, s2, v1
;     global_store_dword v0, v1, s[0:1]
;     s_endpgm
