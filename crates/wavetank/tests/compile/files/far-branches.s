; compile: --pass far-branches,codegen,statistics
; The branch hops through two islands, each with a branch round it.
.include "kernel.inc"
start
    s_cbranch_scc1 far
    .rept 20000
    s_mov_b32 s0, 1000
    .endr
far:
    s_endpgm
finish
; expect:
; k: 20006 instructions, 9 blocks, 0 waits, 0 padding; 3 sgprs, 1 vgprs, 0 agprs, 0 virtual
;        4 s_branch, 16 bytes
;        1 s_cbranch_scc1, 4 bytes
;        1 s_endpgm, 4 bytes
;    20000 s_mov_b32, 160000 bytes
