; run: --pass poison-lds,dump
; The first wave fills it.
.include "kernel.inc"
begin
    global_store_dword %at, v0, %out
end 1000
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .sreg 2[2]
;     .sreg 3[2]
;     .sreg 4
;     .vreg 5
;     .vreg 6
;     s_mov_b64 %2, exec
;     v_readfirstlane_b32 %4, v0
;     s_cmp_lg_u32 %4, 0
;     s_cbranch_scc1 .L3
;     s_mov_b64 exec, -1
;     s_mov_b32 %4, 0x3e8
;     v_mov_b32_e32 %6, 0x7ffd7fed
;     v_mbcnt_lo_u32_b32 %5, -1, 0
;     v_mbcnt_hi_u32_b32 %5, -1, %5
;     v_lshlrev_b32_e32 %5, 2, %5
;     v_cmp_gt_u32_e64 %3, %4, %5
;     s_and_b64 exec, exec, %3
; .L2:
;     ds_write_b32 %5, %6
;     v_add_u32_e32 %5, 0x100, %5
;     v_cmp_gt_u32_e64 %3, %4, %5
;     s_and_b64 exec, exec, %3
;     s_cbranch_execnz .L2
; .L3:
;     s_mov_b64 exec, %2
;     s_waitcnt lgkmcnt(0)
;     s_barrier
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     global_store_dword %at, v0, %out
;     s_endpgm
