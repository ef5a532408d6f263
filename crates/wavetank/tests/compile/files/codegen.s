; compile: --pass inject-illegal,codegen
; Legality is checked on the bytes.
.include "kernel.inc"
start
    s_nop 0 ; error: constant bus
    v_mfma_f32_32x32x8_f16 v[0:15], v[20:21], v[22:23], v[2:17] ; error: overlaps its result
    s_endpgm
finish
