; run: --pass place-lds,dump
; `second` takes the bytes of `first`, since a barrier lies between them. `whole` spans it.
.include "kernel.inc"
.amdgpu_lds whole, 1024
.amdgpu_lds first, 512
.amdgpu_lds second, 512
begin
    .vreg x, y, address
    ds_write_b32 %at, v0 offset:whole
    ds_write_b32 %at, %at offset:first
    ds_read_b32 %x, %at offset:first
    s_barrier
    v_add_u32 %address, second, %at
    ds_write_b32 %address, %x
    ds_read_b32 %x, %address
    ds_read_b32 %y, %at offset:whole
    v_add_u32 %x, %x, %y
    global_store_dword %at, %x, %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg x
;     .vreg address
;     .vreg y
;     s_load_dwordx2 %out, s[0:1], 0x0
;     v_lshlrev_b32_e32 %at, 2, v0
;     ds_write_b32 %at, v0
;     ds_write_b32 %at, %at offset:1024
;     ds_read_b32 %x, %at offset:1024
;     s_barrier
;     v_add_u32_e32 %address, 1024, %at
;     ds_write_b32 %address, %x
;     ds_read_b32 %x, %address
;     ds_read_b32 %y, %at
;     v_add_u32_e32 %x, %x, %y
;     global_store_dword %at, %x, %out
;     s_endpgm
