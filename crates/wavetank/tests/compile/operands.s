; Lists of registers, a bare label, a distance, an offset that is left out and older names, for gfx1201. The words are llvm-mc-22's.
start: s_getpc_b64 [s4, s5]
s_add_i32 s6, ahead, 4
s_mov_b64 [exec_lo, exec_hi], [ttmp0, ttmp[1]]
s_load_b64 s[2:3], s[0:1]
s_getreg_b32 s2, hwreg(HW_REG_MODE)
s_getreg_b32 s2, hwreg(HW_REG_EXCP_FLAG_PRIV, 1, 2)
ahead:
s_endpgm
.rept (. - start) / 16
s_nop 1
.endr
; words: be844700 810684ff 00000018 befe016c f4002080 f8000000 b882f801 b8820851 bfb00000 bf800001 bf800001
