; run: --gpu gfx1100 --pass avoid-errata,dump
; A factor that is half of the result gets a register of its own.
.include "kernel.inc"
begin
    .vreg product[2]
    v_add_nc_u32 %product[0], 3, v0
    v_mad_u64_u32 %product, null, %product[0], v0, 0
    global_store_b32 %at, %product[0], %out
end
; expect:
; k:
;     .sreg out[2]
;     .vreg at
;     .vreg product[2]
;     .vreg 3
;     s_load_b64 %out, s[0:1], null
;     v_lshlrev_b32_e32 %at, 2, v0
;     v_add_nc_u32_e32 %product[0], 3, v0
;     v_mov_b32_e32 %3, %product[0]
;     v_mad_u64_u32 %product, null, %3, v0, 0
;     global_store_b32 %at, %product[0], %out
;     s_endpgm
