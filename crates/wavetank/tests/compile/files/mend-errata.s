; run: --gpu gfx90a --pass mend-errata,dump
; The count leaves the last register for the shift, and VCCZ is brought up to date for the branch.
.include "kernel.inc"
start
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v4, 3, v0
    v_mov_b32 v1, 1
    v_and_b32 v7, 15, v0
    v_lshlrev_b64 v[0:1], v7, v[0:1]
    s_mov_b64 vcc, 0
    s_mov_b32 vcc_hi, 1
    s_waitcnt lgkmcnt(0)
    s_cbranch_vccz done
    global_store_dwordx2 v4, v[0:1], s[0:1]
done:
    s_endpgm
finish
; expect:
; k:
;     s_load_dwordx2 s[0:1], s[0:1], 0x0
;     v_lshlrev_b32_e32 v4, 3, v0
;     v_mov_b32_e32 v1, 1
;     v_and_b32_e32 v7, 15, v0
;     v_swap_b32 v6, v2
;     v_swap_b32 v7, v3
;     v_lshlrev_b64 v[0:1], v3, v[0:1]
;     v_swap_b32 v6, v2
;     v_swap_b32 v7, v3
;     s_mov_b64 vcc, 0
;     s_mov_b32 vcc_hi, 1
;     s_waitcnt lgkmcnt(0)
;     s_mov_b64 vcc, vcc
;     s_cbranch_vccz done
;     global_store_dwordx2 v4, v[0:1], s[0:1]
; done:
;     s_endpgm
