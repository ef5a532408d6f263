; compile: --pass allocate-coloring,inject-clobber,check-allocation
; The checker finds the clobber.
.include "kernel.inc"
begin
    .vreg x
    global_load_dword %x, %at, %out ; error: %x takes v1 while %at is live
    global_store_dword %at, %x, %out
end
