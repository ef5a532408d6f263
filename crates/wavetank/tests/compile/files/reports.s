; run: --pass hash,json-round-trip,hash,estimate-cycles,statistics
; The passes that only look.
.include "kernel.inc"
begin
    .sreg i
    .vreg x
    v_mov_b32 %x, v0
    s_mov_b32 %i, 0
again:
    v_mad_u32_u24 %x, %x, 3, %i
    s_add_u32 %i, %i, 1
    s_cmp_lt_u32 %i, 9
    s_cbranch_scc1 again
    global_store_dword %at, %x, %out
end
; expect:
; c1784171e6906eeb  k
; c1784171e6906eeb  k
; k: about 188 cycles (a static estimate: one wave, every block, 8 trips of each loop, and loads that hit in L2)
; k: 10 instructions, 3 blocks, 0 waits, 0 padding; 3 sgprs, 1 vgprs, 0 agprs, 4 virtual
;        1 global_store_dword, 8 bytes
;        1 s_add_u32, 4 bytes
;        1 s_cbranch_scc1, 4 bytes
;        1 s_cmp_lt_u32, 4 bytes
;        1 s_endpgm, 4 bytes
;        1 s_load_dwordx2, 8 bytes
;        1 s_mov_b32, 4 bytes
;        1 v_lshlrev_b32, 4 bytes
;        1 v_mad_u32_u24, 8 bytes
;        1 v_mov_b32, 4 bytes
