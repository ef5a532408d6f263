; run: --pass inject-wrong-result
; The comparison names the pass.
.include "kernel.inc"
begin
    global_store_dword %at, v0, %out
end
; expect:
; the pass inject-wrong-result changes a result: byte 0 of argument 0 was 0x00, and is now 0xff
