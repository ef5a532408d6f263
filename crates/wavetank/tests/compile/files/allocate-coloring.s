; run: --max-vgprs 4 --memory-analysis-dump spilling --memory-analysis-after allocate-coloring --pass allocate-coloring,assign-registers,dump
; What the loop does not use goes to an accumulation register.
.include "kernel.inc"
begin
    .vreg x, cold, hot, step
    .sreg i
    v_mul_lo_u32 %hot, v0, v0
    v_add_u32 %step, 7, v0
    v_add_u32 %cold, 9, v0
    v_mov_b32 %x, 0
    s_mov_b32 %i, 3
again:
    v_mad_u32_u24 %x, %x, %step, %hot
    s_sub_u32 %i, %i, 1
    s_cbranch_scc0 again
    v_add3_u32 %x, %x, %cold, %step
    global_store_dword %at, %x, %out
end
; expect:
; ; memory of k after allocate-coloring
; spilled: 1 registers
;   %at: 1 vgpr to agprs
; lds: 0 bytes
; scratch: 0 bytes
; k:
;     s_load_dwordx2 s[0:1], s[0:1], 0x0
;     v_lshlrev_b32_e32 v1, 2, v0
;     v_accvgpr_write_b32 a0, v1
;     v_mul_lo_u32 v1, v0, v0
;     v_add_u32_e32 v2, 7, v0
;     v_add_u32_e32 v0, 9, v0
;     v_mov_b32_e32 v3, 0
;     s_mov_b32 s2, 3
; again:
;     v_mad_u32_u24 v3, v3, v2, v1
;     s_sub_u32 s2, s2, 1
;     s_cbranch_scc0 again
;     v_add3_u32 v3, v3, v0, v2
;     v_accvgpr_read_b32 v0, a0
;     global_store_dword v0, v3, s[0:1]
;     s_endpgm
