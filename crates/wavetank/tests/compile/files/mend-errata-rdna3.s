; run: --gpu gfx1100 --pass mend-errata,dump
; The workgroup's id arrives after the padding, and a trap that does nothing still halts the wave.
.include "kernel.inc"
start
    s_load_b64 s[0:1], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    v_add_nc_u32 v0, s2, v0
    s_waitcnt lgkmcnt(0)
    global_store_b32 v1, v0, s[0:1]
    s_cmp_eq_u32 s2, 0
    s_cbranch_scc1 done
    s_trap 2
done:
    s_endpgm
finish
; expect:
; k:
;     s_mov_b32 s2, s15
;     s_load_b64 s[0:1], s[0:1], null
;     v_lshlrev_b32_e32 v1, 2, v0
;     v_add_nc_u32_e32 v0, s2, v0
;     s_waitcnt lgkmcnt(0)
;     global_store_b32 v1, v0, s[0:1]
;     s_cmp_eq_u32 s2, 0
;     s_cbranch_scc1 done
;     s_trap 2
;     s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL)
;     s_and_b32 s0, s0, 0x3ff
;     s_or_b32 m0, s0, 0x400
;     s_sendmsg sendmsg(MSG_INTERRUPT)
; .L3:
;     s_sethalt 5
;     s_branch .L3
; done:
;     s_endpgm
