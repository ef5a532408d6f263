; `.altmacro` and other spellings of mnemonics, for gfx1100. The words are llvm-mc-22's.
.altmacro
.macro put name, value, text
name&_\value: s_mov_b32 s4, value
text
.endm
width = 3
put step, %width+1, <v_add_u32 v1, v0, v0>
put step, %width*2, <s_mov_b32 s5, 8 !>!> 1>
.noaltmacro
.macro plain value
value = 9
s_mov_b32 s6, \value + value
.endm
plain 1
s_load_dwordx4 s[4:7], s[0:1], 0
V_ADD_U32_e64 v1, v0, v0
s_cbranch_scc1 step_6
; words: be840084 4a020100 be840086 be850084 be86008a f4080100 f8000000 d5250001 00020100 bfa2fff8
