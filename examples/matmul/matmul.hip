// C = A B, with A and B in bf16 and C in f32, all row-major. Each size is a multiple of 32.
// A workgroup of four waves stages 32 x 32 tiles in LDS, and each wave keeps a 16 x 16 part of C.
// It uses compiler builtins in place of the HIP headers, so plain clang builds it: see fixtures/build.sh.
typedef short bf16;
typedef bf16 bf16x4 __attribute__((ext_vector_type(4)));
typedef float f32x4 __attribute__((ext_vector_type(4)));

constexpr unsigned TILE = 32, MFMA = 16;

static __attribute__((device)) void sync_threads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

extern "C" __attribute__((global, amdgpu_flat_work_group_size(256, 256))) void
matmul(const bf16 *a, const bf16 *b, float *c, unsigned n, unsigned k) {
    __attribute__((shared, aligned(8))) bf16 a_tile[TILE][TILE], b_transposed[TILE][TILE];
    unsigned thread = __builtin_amdgcn_workitem_id_x(), wave = thread / 64, lane = thread % 64;
    unsigned top = __builtin_amdgcn_workgroup_id_y() * TILE, left = __builtin_amdgcn_workgroup_id_x() * TILE;
    unsigned wave_top = wave / 2 * MFMA, wave_left = wave % 2 * MFMA;
    unsigned across = lane % MFMA, along = lane / MFMA * 4;

    f32x4 sum = 0;
    for (unsigned start = 0; start < k; start += TILE) {
        unsigned row = thread / 8, column = thread % 8 * 4;
        *(bf16x4 *)&a_tile[row][column] = *(const bf16x4 *)&a[(top + row) * k + start + column];
        bf16x4 from_b = *(const bf16x4 *)&b[(start + row) * n + left + column];
        for (unsigned i = 0; i < 4; i++) b_transposed[column + i][row] = from_b[i];
        sync_threads();
        for (unsigned step = 0; step < TILE; step += MFMA) {
            bf16x4 x = *(bf16x4 *)&a_tile[wave_top + across][step + along];
            bf16x4 y = *(bf16x4 *)&b_transposed[wave_left + across][step + along];
            sum = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, sum, 0, 0, 0);
        }
        sync_threads();
    }
    for (unsigned i = 0; i < 4; i++) c[(top + wave_top + along + i) * n + left + wave_left + across] = sum[i];
}
