; run: --pass tidy-blocks,dump
; The skipped store goes, and then the branch and its label.
.include "kernel.inc"
begin
    s_branch .Lover
    global_store_dword %at, %at, %out
.Lover:
    global_store_dword %at, v0, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     global_store_dword %at, v0, %out
;     s_endpgm
