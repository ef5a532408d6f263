; compile: --pass check-resources
; Without set-resources, it does not.
.include "kernel.inc"
start
    v_mov_b32 v40, 0 ; error: the code uses v40
    s_endpgm
finish
