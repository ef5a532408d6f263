; run: --pass simulate
; Each work-item stores its id.
.include "kernel.inc"
begin
    global_store_dword %at, v0, %out
end
; expect:
; argument 0: 4096 bytes: 00000000 00000001 00000002 00000003 00000004 00000005 00000006 00000007
