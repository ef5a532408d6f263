// For gfx950. The code has outgrown the registers that its descriptor asks for.
    .text
    .globl descriptor
    .p2align 8
    .type descriptor,@function
descriptor:
    s_load_dwordx2 s[2:3], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    v_mov_b32 v9, 1.0
    global_store_dword v0, v9, s[2:3]
    s_endpgm

    .rodata
    .p2align 6
    .amdhsa_kernel descriptor
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_kernarg_size 8
        .amdhsa_next_free_sgpr 4
        .amdhsa_next_free_vgpr 4
        .amdhsa_accum_offset 4
    .end_amdhsa_kernel
