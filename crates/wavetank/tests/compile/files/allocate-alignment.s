; compile: --pass allocate-coloring
; CDNA wants each pair to start at an even register.
.include "kernel.inc"
begin
    .vreg x[3]
    global_load_dwordx3 %x, %at, %out
    global_store_dwordx2 %at, %x[1:2], %out ; error: cannot be aligned
end
