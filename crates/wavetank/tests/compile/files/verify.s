; compile: --pass verify
; Only the dword that nothing writes is blamed.
.include "kernel.inc"
begin
    .vreg x[2]
    v_mov_b32 %x[0], 0
    global_store_dword %at, %x[0], %out
    global_store_dword %at, %x[1], %out ; error: %x[1] is read here, but nothing has written it
end
