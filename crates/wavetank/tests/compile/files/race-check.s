; compile: --pass race-check
; Both waves write the same bytes, with no barrier between.
.include "kernel.inc"
begin
    .vreg x
    v_and_b32 %x, 255, %at
    ds_write_b32 %x, v0 ; error: race
end 256
