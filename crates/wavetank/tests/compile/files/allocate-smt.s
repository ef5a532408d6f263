; run: --smt-allocation --pass allocate-smt,check-allocation,assign-registers,statistics
.include "kernel.inc"
begin
    .vreg a, b, pair[2], c
    v_add_u32 %a, 1, v0
    v_add_u32 %b, 2, v0
    v_mul_lo_u32 %pair[0], %a, %b
    v_add_u32 %pair[1], %a, %b
    v_lshlrev_b64 %pair, 3, %pair
    v_xor_b32 %c, %pair[0], %pair[1]
    global_store_dword %at, %c, %out
end
; expect:
; k: 10 instructions, 1 blocks, 0 waits, 0 padding; 3 sgprs, 4 vgprs, 0 agprs, 0 virtual
;        1 global_store_dword, 8 bytes
;        1 s_endpgm, 4 bytes
;        1 s_load_dwordx2, 8 bytes
;        3 v_add_u32, 12 bytes
;        1 v_lshlrev_b32, 4 bytes
;        1 v_lshlrev_b64, 8 bytes
;        1 v_mul_lo_u32, 8 bytes
;        1 v_xor_b32, 4 bytes
; k: 2 sgprs (colouring: 2), proved the fewest; 4 vgprs (colouring: 4), proved the fewest; 8 waves on each SIMD (colouring: 8), the most that the GPU holds
