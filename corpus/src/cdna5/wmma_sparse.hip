#include "cdna5.h"

typedef _Float16 f16x16 VECTOR(16);
typedef _Float16 f16x32 VECTOR(32);

// The operands are A, B and A's indices.
KERNEL void wmma_sparse(const i32x16 *in, const f32x8 *start, f32x8 *result) {
    result[local_id()] =
        __builtin_amdgcn_swmmac_f32_16x16x64_f16(false, fragment<f16x16>(in, 0), false, fragment<f16x32>(in, 1),
                                                 start[local_id()], fragment<int>(in, 2), false, false);
}
