; run: --pass set-resources,check-resources,statistics
; The descriptor grows to what the code uses.
.include "kernel.inc"
start
    v_mov_b32 v40, 0
    v_accvgpr_write_b32 a3, v40
    s_endpgm
finish
; expect:
; k: 3 instructions, 1 blocks, 0 waits, 0 padding; 3 sgprs, 41 vgprs, 4 agprs, 0 virtual
;        1 s_endpgm, 4 bytes
;        1 v_accvgpr_write_b32, 8 bytes
;        1 v_mov_b32, 4 bytes
