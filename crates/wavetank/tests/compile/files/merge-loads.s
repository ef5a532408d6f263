; run: --pass merge-loads,remove-copies,dump
; Three loads become one. The fourth comes after a store, and stays.
.include "kernel.inc"
begin
    .vreg x, y, z, w
    global_load_dword %y, %at, %out offset:1028
    global_load_dword %x, %at, %out offset:1024
    global_load_dword %z, %at, %out offset:1032
    v_add3_u32 %x, %x, %y, %z
    global_store_dword %at, %x, %out
    global_load_dword %w, %at, %out offset:1036
    global_store_dword %at, %w, %out offset:512
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg x
;     .vreg w
;     .vreg 7[3]
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     global_load_dwordx3 %7, %at, %out offset:1024
;     v_add3_u32 %x, %7[0], %7[1], %7[2]
;     global_store_dword %at, %x, %out
;     global_load_dword %w, %at, %out offset:1036
;     global_store_dword %at, %w, %out offset:512
;     s_endpgm
