; C = A * transpose(B), with A (m by k) and B (n by k) in bf16 and C (m by n) in f32. All three sizes are multiples of 32.
; Launch n/32 by m/32 workgroups of 256. Only the inputs have numbered registers, and no wait is written:
;   wavetank compile matmul_bf16.s --gpu gfx942 -o matmul_bf16.hsaco       (or gfx90a, or gfx950)
;
; Each workgroup makes a 32 by 32 tile of C, and each of its four waves a quarter of that. The slices of A and B go
; through LDS, and the next ones are fetched while the present ones are multiplied.

.set TILE, 32
.set ROW_BYTES, 2 * TILE + 8                    ; the padding spreads the rows over the LDS banks

.amdgpu_lds a_slice, TILE * ROW_BYTES, 8
.amdgpu_lds b_slice, TILE * ROW_BYTES, 8

.macro multiply_add sums, a, b
    .if .amdgcn.gfx_generation_minor == 0
        v_mfma_f32_16x16x16bf16_1k \sums, \a, \b, \sums
    .else
        v_mfma_f32_16x16x16_bf16 \sums, \a, \b, \sums
    .endif
.endm

matmul_bf16:
    .sreg a[2], b[2], c[2], n, k, left, first_row, first_column
    s_load_dwordx2 %a, s[0:1], 0
    s_load_dwordx2 %b, s[0:1], 8
    s_load_dwordx2 %c, s[0:1], 16
    s_load_dword %n, s[0:1], 24
    s_load_dword %k, s[0:1], 28
    s_mul_i32 %first_column, s2, TILE
    s_mul_i32 %first_row, s3, TILE

    ; Each work-item copies four elements of each slice.
    .vreg row, column, a_offset, b_offset, put
    v_lshrrev_b32 %row, 3, v0
    v_and_b32 %column, 7, v0
    v_lshlrev_b32 %column, 2, %column
    .irp name, a, b
        .ifc \name, a
            v_add_u32 %a_offset, %first_row, %row
        .else
            v_add_u32 %b_offset, %first_column, %row
        .endif
        v_mul_lo_u32 %\name\()_offset, %\name\()_offset, %k
        v_add_lshl_u32 %\name\()_offset, %\name\()_offset, %column, 1
    .endr
    v_lshlrev_b32 %put, 1, %column
    v_mad_u32_u24 %put, %row, ROW_BYTES, %put

    ; Lane l holds four elements of row l % 16, from element 4 * (l / 16) on.
    .vreg lane, group, wave_row, wave_column, get_a, get_b
    v_and_b32 %lane, 15, v0
    v_bfe_u32 %group, v0, 4, 2
    v_bfe_u32 %wave_row, v0, 7, 1
    v_bfe_u32 %wave_column, v0, 6, 1
    v_lshl_add_u32 %get_a, %wave_row, 4, %lane
    v_lshl_add_u32 %get_b, %wave_column, 4, %lane
    .irp get, %get_a, %get_b
        v_mul_u32_u24 \get, ROW_BYTES, \get
        v_lshl_add_u32 \get, %group, 3, \get
    .endr

    .areg sums[4]
    .irp i, 0, 1, 2, 3
        v_accvgpr_write_b32 %sums[\i], 0
    .endr

    .vreg next_a[2], next_b[2], a_part[2], b_part[2]
    global_load_dwordx2 %next_a, %a_offset, %a
    global_load_dwordx2 %next_b, %b_offset, %b
    s_mov_b32 %left, %k
.Lslice:
    ds_write_b64 %put, %next_a offset:a_slice
    ds_write_b64 %put, %next_b offset:b_slice
    s_barrier
    s_sub_u32 %left, %left, TILE
    s_cmp_eq_u32 %left, 0
    s_cbranch_scc1 .Lmultiply
    v_add_u32 %a_offset, 2 * TILE, %a_offset
    v_add_u32 %b_offset, 2 * TILE, %b_offset
    global_load_dwordx2 %next_a, %a_offset, %a
    global_load_dwordx2 %next_b, %b_offset, %b
.Lmultiply:
    .rept TILE / 16
        ds_read_b64 %a_part, %get_a offset:a_slice + 32 * \+
        ds_read_b64 %b_part, %get_b offset:b_slice + 32 * \+
        multiply_add %sums, %a_part, %b_part
    .endr
    s_barrier
    s_cmp_lg_u32 %left, 0
    s_cbranch_scc1 .Lslice

    ; Lane l has column l % 16 of the four rows from 4 * (l / 16) on.
    .vreg c_offset
    v_lshl_add_u32 %row, %wave_row, 2, %group
    v_lshl_add_u32 %row, %row, 2, %first_row
    v_lshl_add_u32 %column, %wave_column, 4, %lane
    v_mul_lo_u32 %c_offset, %row, %n
    v_add3_u32 %c_offset, %c_offset, %column, %first_column
    v_lshlrev_b32 %c_offset, 2, %c_offset
    .irp i, 0, 1, 2, 3
        global_store_dword %c_offset, %sums[\i], %c
        v_lshl_add_u32 %c_offset, %n, 2, %c_offset
    .endr
    s_endpgm

.amdhsa_kernel matmul_bf16
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_system_sgpr_workgroup_id_y 1
    .amdhsa_float_denorm_mode_32 3
.end_amdhsa_kernel

.amdgpu_metadata
amdhsa.kernels:
  - .name: matmul_bf16
    .symbol: matmul_bf16.kd
    .max_flat_workgroup_size: 256
    .args:
      - {.name: a, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: b, .offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: c, .offset: 16, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: n, .offset: 24, .size: 4, .value_kind: by_value}
      - {.name: k, .offset: 28, .size: 4, .value_kind: by_value}
.end_amdgpu_metadata
