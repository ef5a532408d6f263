; `begin` and `end` enclose a kernel `k` with one argument, a buffer. `start` and `finish` do so without any code.

.macro start
    .globl k
    .p2align 8
    .type k,@function
k:
.endm

; %out is the buffer, and %at the offset of the work-item's own dword.
.macro begin
    start
    .sreg out[2]
    .vreg at
    .if .amdgcn.gfx_generation_number == 9
        s_load_dwordx2 %out, s[0:1], 0
    .else
        s_load_b64 %out, s[0:1], 0
    .endif
    v_lshlrev_b32 %at, 2, v0
.endm

.macro end lds=0
    s_endpgm
    finish \lds
.endm

.macro finish lds=0, vgprs=16
    .pushsection .rodata
    .p2align 6
    .amdhsa_kernel k
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_group_segment_fixed_size \lds
        .amdhsa_next_free_vgpr \vgprs
        .amdhsa_next_free_sgpr 32
        .if .amdgcn.gfx_generation_number == 9
            .amdhsa_accum_offset 16
        .endif
    .end_amdhsa_kernel
    .popsection
    .amdgpu_metadata
amdhsa.kernels:
  - {.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .args: [{.offset: 0, .size: 8, .value_kind: global_buffer}]}
    .end_amdgpu_metadata
.endm
