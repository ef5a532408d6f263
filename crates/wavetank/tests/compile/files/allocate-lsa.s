; run: --max-vgprs 4 --max-agprs 0 --memory-analysis-dump spilling --memory-analysis-after allocate-lsa --pass allocate-lsa,assign-registers,dump
; What lives longest goes to scratch.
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
; ; memory of k after allocate-lsa
; spilled: 2 registers
;   %x: 1 vgpr to scratch
;   %at: 1 vgpr to scratch
; lds: 0 bytes
; scratch: 8 bytes
; k:
;     s_load_dwordx2 s[0:1], s[0:1], 0x0
;     v_lshlrev_b32_e32 v1, 2, v0
;     scratch_store_dword off, v1, off offset:4
;     v_mul_lo_u32 v1, v0, v0
;     v_add_u32_e32 v2, 7, v0
;     v_add_u32_e32 v0, 9, v0
;     v_mov_b32_e32 v3, 0
;     scratch_store_dword off, v3, off
;     s_mov_b32 s2, 3
; again:
;     scratch_load_dword v3, off, off
;     v_mad_u32_u24 v3, v3, v2, v1
;     scratch_store_dword off, v3, off
;     s_sub_u32 s2, s2, 1
;     s_cbranch_scc0 again
;     scratch_load_dword v1, off, off
;     v_add3_u32 v1, v1, v0, v2
;     scratch_store_dword off, v1, off
;     scratch_load_dword v0, off, off
;     scratch_load_dword v1, off, off offset:4
;     global_store_dword v1, v0, s[0:1]
;     s_endpgm
