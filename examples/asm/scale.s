; Multiplies each work-item's float by a factor. It assembles for gfx90a, gfx942 and gfx950:
;   wavetank compile scale.s --gpu gfx942 -o scale.hsaco

scale:
    .sreg data[2], factor
    .vreg offset, x
    s_load_dwordx2 %data, s[0:1], 0
    s_load_dword %factor, s[0:1], 8
    v_lshlrev_b32 %offset, 2, v0
    global_load_dword %x, %offset, %data
    v_mul_f32 %x, %factor, %x
    global_store_dword %offset, %x, %data
    s_endpgm

.amdhsa_kernel scale
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
.end_amdhsa_kernel

.amdgpu_metadata
amdhsa.kernels:
  - .name: scale
    .symbol: scale.kd
    .args:
      - {.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.offset: 8, .size: 4, .value_kind: by_value}
.end_amdgpu_metadata
