; run: --pass dead-code,dump
; A value that feeds only itself round a loop is dead. The first write of %x is needed by the lanes that skip the second.
.include "kernel.inc"
begin
    .vreg x, y
    .sreg i, saved[2]
    v_mov_b32 %x, 1
    global_load_dword %y, %at, %out
    s_mov_b32 %i, 3
again:
    v_add_u32 %y, 1, %y
    s_sub_u32 %i, %i, 1
    s_cbranch_scc0 again
    v_cmp_gt_u32 vcc, 5, v0
    s_and_saveexec_b64 %saved, vcc
    v_mov_b32 %x, 2
    s_mov_b64 exec, %saved
    global_store_dword %at, %x, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg x
;     .sreg i
;     .sreg saved[2]
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     v_mov_b32_e32 %x, 1
;     s_mov_b32 %i, 3
; again:
;     s_sub_u32 %i, %i, 1
;     s_cbranch_scc0 again
;     v_cmp_gt_u32_e32 vcc, 5, v0
;     s_and_saveexec_b64 %saved, vcc
;     v_mov_b32_e32 %x, 2
;     s_mov_b64 exec, %saved
;     global_store_dword %at, %x, %out
;     s_endpgm
