; run: --gpu gfx1100 --pass make-pairs,dump
; The last two depend on each other, and stay apart.
.include "kernel.inc"
start
    s_load_b64 s[0:1], s[0:1], 0
    v_lshlrev_b32 v4, 3, v0
    v_mov_b32 v2, 1.0
    v_mov_b32 v3, 2.0
    v_add_f32 v0, v2, v3
    v_mul_f32 v1, v0, v3
    global_store_b64 v4, v[0:1], s[0:1]
    s_endpgm
finish
; expect:
; k:
;     s_load_b64 s[0:1], s[0:1], null
;     v_lshlrev_b32_e32 v4, 3, v0
;     v_dual_mov_b32 v2, 1.0 :: v_dual_mov_b32 v3, 2.0
;     v_add_f32_e32 v0, v2, v3
;     v_mul_f32_e32 v1, v0, v3
;     global_store_b64 v4, v[0:1], s[0:1]
;     s_endpgm
