; run: --pass inline,tidy-blocks,dump
; Both returns of the callee become branches.
.include "kernel.inc"
begin
    v_mov_b32 v1, v0
    s_call_b64 s[30:31], twice
    global_store_dword %at, v1, %out
end
.type twice,@function
twice:
    s_cbranch_execnz 1f
    s_setpc_b64 s[30:31]
1:  v_add_u32 v1, v1, v1
    s_setpc_b64 s[30:31]
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     v_mov_b32_e32 v1, v0
;     s_cbranch_execnz .L5
;     s_branch .L4
; .L5:
;     v_add_u32_e32 v1, v1, v1
; .L4:
;     global_store_dword %at, v1, %out
;     s_endpgm
; twice:
;     s_cbranch_execnz .L1$1
;     s_setpc_b64 s[30:31]
; .L1$1:
;     v_add_u32_e32 v1, v1, v1
;     s_setpc_b64 s[30:31]
