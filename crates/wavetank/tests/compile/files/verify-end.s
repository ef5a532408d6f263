; compile: --pass verify
; A kernel must end.
.include "kernel.inc"
start
    s_nop 0 ; error: is s_endpgm missing?
finish
