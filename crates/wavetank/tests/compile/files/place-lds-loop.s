; run: --pass place-lds,dump
; A barrier in a loop keeps nothing apart.
.include "kernel.inc"
.amdgpu_lds first, 512
.amdgpu_lds second, 512
begin
    .sreg i
    s_mov_b32 %i, 2
again:
    ds_write_b32 %at, v0 offset:first
    s_barrier
    ds_write_b32 %at, v0 offset:second
    s_sub_u32 %i, %i, 1
    s_cmp_lg_u32 %i, 0
    s_cbranch_scc1 again
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .sreg i
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     s_mov_b32 %i, 2
; again:
;     ds_write_b32 %at, v0
;     s_barrier
;     ds_write_b32 %at, v0 offset:512
;     s_sub_u32 %i, %i, 1
;     s_cmp_lg_u32 %i, 0
;     s_cbranch_scc1 again
;     s_endpgm
