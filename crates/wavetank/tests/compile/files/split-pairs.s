; run: --gpu gfx1100 --pass split-pairs,dump
; A half that reads the other's register goes first. A swap stays a pair.
.include "kernel.inc"
start
    s_load_b64 s[0:1], s[0:1], 0
    v_lshlrev_b32 v4, 3, v0
    v_dual_mov_b32 v0, 5 :: v_dual_add_nc_u32 v1, 1, v0
    v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0
    global_store_b64 v4, v[0:1], s[0:1]
    s_endpgm
finish
; expect:
; k:
;     s_load_b64 s[0:1], s[0:1], null
;     v_lshlrev_b32_e32 v4, 3, v0
;     v_add_nc_u32_e32 v1, 1, v0
;     v_mov_b32_e32 v0, 5
;     v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0
;     global_store_b64 v4, v[0:1], s[0:1]
;     s_endpgm
