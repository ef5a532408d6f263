; run: --gpu gfx1250 --pass set-high-bits,json-round-trip,set-resources,dump
; The bits are set where they are needed, for as many instructions as they can serve, and are zero between blocks.
.include "kernel.inc"
start
    s_load_b64 s[0:1], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    s_set_vgpr_msb 0x40
    v_mov_b32 v1, 7
    s_set_vgpr_msb 0x40
    s_cbranch_execz .Lstore
    s_set_vgpr_msb 0x44
    v_add_nc_u32 v1, v0, v1
    s_set_vgpr_msb 0x40
.Lstore:
    s_wait_kmcnt 0
    s_set_vgpr_msb 0x04
    global_store_b32 v1, v1, s[0:1]
    s_endpgm
finish vgprs=258
; expect:
; k:
;     s_load_b64 s[0:1], s[0:1], 0x0
;     v_lshlrev_b32_e32 v1, 2, v0
;     s_set_vgpr_msb 64
;     v_mov_b32_e32 v1 /*v257*/, 7
;     s_set_vgpr_msb 0x4000
;     s_cbranch_execz .Lstore
;     s_set_vgpr_msb 0x44
;     v_add_nc_u32_e32 v1 /*v257*/, v0, v1 /*v257*/
;     s_set_vgpr_msb 0x4400
; .Lstore:
;     s_wait_kmcnt 0x0
;     s_set_vgpr_msb 4
;     global_store_b32 v1, v1 /*v257*/, s[0:1]
;     s_endpgm
