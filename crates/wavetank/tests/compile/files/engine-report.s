; compile: --pass codegen,engine-report,package --engine-stream memory
; Counts for each engine, and the stream of one.
.include "kernel.inc"
start
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    global_load_dword v1, v0, s[0:1]
    global_load_dword v2, v0, s[0:1] offset:512
    v_exp_f32 v1, v1
    v_add_f32 v1, v1, v2
    global_store_dword v0, v1, s[0:1]
    s_endpgm
finish
; expect:
; scalar: 1 instructions, 4 bytes
; vector: 3 instructions, 12 bytes
; matrix: 0 instructions, 0 bytes
; lds: 0 instructions, 0 bytes
; memory: 4 instructions, 32 bytes
;   0x1400  s_load_dwordx2 s[0:1], s[0:1], 0x0 ; engine-report.s:5:5
;   0x140c  global_load_dword v1, v0, s[0:1] ; engine-report.s:7:5
;   0x1414  global_load_dword v2, v0, s[0:1] offset:512 ; engine-report.s:8:5
;   0x1424  global_store_dword v0, v1, s[0:1] ; engine-report.s:11:5
