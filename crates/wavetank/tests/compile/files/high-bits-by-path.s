; compile: --gpu gfx1250 --rework
.include "kernel.inc"
start
    s_cbranch_scc0 .Ljoin
    s_set_vgpr_msb 0x40
.Ljoin:
    v_mov_b32 v1, 0 ; error: which registers this names depends on the path
    s_endpgm
finish vgprs=258
