// For gfx950. The wait covers the first load, but the sum needs the second too.
    .text
    .globl short_wait
    .p2align 8
    .type short_wait,@function
short_wait:
    s_load_dwordx2 s[2:3], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    global_load_dword v1, v0, s[2:3]
    global_load_dword v2, v0, s[2:3] offset:256
    s_waitcnt vmcnt(1)
    v_add_f32 v1, v1, v2
    global_store_dword v0, v1, s[2:3]
    s_endpgm

    .rodata
    .p2align 6
    .amdhsa_kernel short_wait
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_kernarg_size 8
        .amdhsa_next_free_sgpr 4
        .amdhsa_next_free_vgpr 4
        .amdhsa_accum_offset 4
    .end_amdhsa_kernel
