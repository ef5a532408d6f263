; run: --pass strip-waits,dump
; Only the waits that order memory stay: before the barrier, and before the atomic that releases the store.
.include "kernel.inc"
start
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    global_load_dword v1, v0, s[0:1]
    s_waitcnt vmcnt(0)
    global_load_dword v2, v0, s[0:1] offset:512
    s_waitcnt vmcnt(0)
    ds_write_b32 v0, v2
    s_waitcnt lgkmcnt(0)
    s_barrier
    global_store_dword v0, v1, s[0:1] offset:1024
    s_waitcnt vmcnt(0)
    global_atomic_add v0, v1, s[0:1] offset:2048
    s_endpgm
finish 512
; expect:
; k:
;     s_load_dwordx2 s[0:1], s[0:1], 0x0
;     v_lshlrev_b32_e32 v0, 2, v0
;     global_load_dword v1, v0, s[0:1]
;     global_load_dword v2, v0, s[0:1] offset:512
;     s_waitcnt vmcnt(0)
;     ds_write_b32 v0, v2
;     s_waitcnt lgkmcnt(0)
;     s_barrier
;     global_store_dword v0, v1, s[0:1] offset:1024
;     s_waitcnt vmcnt(0)
;     global_atomic_add v0, v1, s[0:1] offset:2048
;     s_endpgm
