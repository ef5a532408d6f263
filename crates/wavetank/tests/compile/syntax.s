; The notations that need more than one line to read. LLVM assembles this file too.
.set BASE, 4
COUNT = BASE * 2 + 1
.equ MASK, (1 << COUNT) - 1 | 0x1000 & ~0
# A comment, /* and */ another
top:
    s_mov_b32 s0, MASK /* in the middle */ + 0b11 + 010 + 'a'
    s_mov_b32 s[BASE + 1], -COUNT % 4 + (3 > 2) + !0 + max(1, COUNT)
    .long later
    v_add_f32 v[BASE], -v[BASE + 1], |v2|
    v_fma_f32 v0, -|v1|, abs(v[BASE]), neg(0.5) mul:2
    v_mul_f32 v1, 1.5e3, v1
    v_pk_add_f32 v[BASE : BASE + 1], v[0:1], v[2:3] op_sel:[BASE - 3, 0]
    ds_read2_b32 v[0:1], v2 offset0:BASE offset1:BASE + COUNT
    buffer_load_dword v0, v1, s[BASE:BASE+3], 0 offen offset:COUNT*4 sc0
    v_mov_b32 v0, v1 row_shr:BASE row_mask:MASK & 3 bound_ctrl:1
    s_waitcnt vmcnt(COUNT - 1) & lgkmcnt(0)
    s_getreg_b32 s0, hwreg(HW_REG_MODE, BASE, 2)
.macro fill first:req, count=2, rest:vararg
    .if \count > 1
        fill \first + 1, \count - 1, \rest
    .elseif \count == 0
        .exitm
    .else
        .long \rest
    .endif
    .ifnb \rest
.Lhere\@: v_mov_b32 v[\first], \count
    .endif
.endm
    fill 3, 2, 7, 8
    fill count=0, first=1
.set i, 0
.irp op, add, sub
    .rept 2
        v_\op\()_f32 v[i], v0, v1
        .set i, i + 1
    .endr
.endr
.irpc digit, 12
    s_nop \digit
.endr
.ifndef later
1:  s_cbranch_scc0 1f
    s_branch 1b
1:  s_cbranch_execz top
.endif
    .byte 1, -1
    .short 0x1234
    .ascii "a;\x41\101"
    .float 1.5
    .fill 2, 2, 0xabcd
    .long . - top
    .p2align 4
    s_endpgm
.set later, 0x12345
; words: be8000ff fffff26b be850088 00012345 d1010204 20020505 d1cb0300 abc20901 0a0202ff 44bb8000 d3b24804 18020500
; words: d86e0d04 00000002 e0505024 80010001 7e0002fa 3f091401 bf8c0078 b8800901 00000007 00000008 7e080281 7e060282
; words: 02000300 02020300 04040300 04060300 bf800001 bf800002 bf840001 bf82fffe bf88ffdf 1234ff01 41413b61 3fc00000
; words: abcdabcd 00000094 bf800000 bf800000 bf810000
