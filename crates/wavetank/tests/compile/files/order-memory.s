; run: --pass order-memory,dump
; The store and LDS are waited for at the first barrier. At the second, the written wait is all that is wanted.
.include "kernel.inc"
begin
    ds_write_b32 %at, v0
    global_store_dword %at, v0, %out
    s_barrier
    global_store_dword %at, v0, %out offset:512
    s_waitcnt lgkmcnt(0)
    s_barrier
end 512
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     ds_write_b32 %at, v0
;     global_store_dword %at, v0, %out
;     s_waitcnt vmcnt(0) lgkmcnt(0)
;     s_barrier
;     global_store_dword %at, v0, %out offset:512
;     s_waitcnt lgkmcnt(0)
;     s_barrier
;     s_endpgm
