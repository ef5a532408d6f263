; run: --max-sgprs 4 --memory-analysis-dump spilling --memory-analysis-after allocate-coloring --pass allocate-coloring,assign-registers,dump
; Scalar registers go to the lanes of a vector register.
.include "kernel.inc"
begin
    .vreg x
    .sreg a, b, c
    s_add_u32 %a, s2, 1
    s_add_u32 %b, %a, 2
    s_add_u32 %c, %b, 3
    v_add_u32 %x, %a, v0
    v_add_u32 %x, %b, %x
    v_add_u32 %x, %c, %x
    global_store_dword %at, %x, %out
end
; expect:
; ; memory of k after allocate-coloring
; spilled: 2 registers
;   %out: 2 sgpr to lanes
; lds: 0 bytes
; scratch: 0 bytes
; k:
;     s_load_dwordx2 s[0:1], s[0:1], 0x0
;     v_writelane_b32 v1, s0, 0
;     v_writelane_b32 v1, s1, 1
;     v_lshlrev_b32_e32 v2, 2, v0
;     s_add_u32 s0, s2, 1
;     s_add_u32 s1, s0, 2
;     s_add_u32 s2, s1, 3
;     v_add_u32_e32 v0, s0, v0
;     v_add_u32_e32 v0, s1, v0
;     v_add_u32_e32 v0, s2, v0
;     v_readlane_b32 s0, v1, 0
;     v_readlane_b32 s1, v1, 1
;     global_store_dword v2, v0, s[0:1]
;     s_endpgm
