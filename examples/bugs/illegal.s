// For gfx950. The product's result overlaps its addend in part, which the assembler lets through.
    .text
    .globl illegal
    .p2align 8
    .type illegal,@function
illegal:
    s_load_dwordx2 s[2:3], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    v_mfma_f32_32x32x64_f8f6f4 v[2:17], v[24:31], v[32:39], v[4:19]
    s_nop 15
    s_nop 3
    global_store_dword v0, v2, s[2:3]
    s_endpgm

    .rodata
    .p2align 6
    .amdhsa_kernel illegal
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_kernarg_size 8
        .amdhsa_next_free_sgpr 4
        .amdhsa_next_free_vgpr 40
        .amdhsa_accum_offset 40
    .end_amdhsa_kernel
