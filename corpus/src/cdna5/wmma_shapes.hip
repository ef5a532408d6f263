#include "cdna5.h"

typedef float f32x2 VECTOR(2);
typedef _Float16 f16x8 VECTOR(8);
typedef _Float16 f16x16 VECTOR(16);
typedef __bf16 bf16x16 VECTOR(16);

// Product n takes the operands 2n and 2n + 1.
KERNEL void wmma_shapes(const i32x16 *in, const f32x8 *start, f32x8 *result) {
    f32x8 c = start[local_id()];
    f32x8 *own = result + local_id();
    own[0] = __builtin_amdgcn_wmma_f32_16x16x4_f32(false, fragment<f32x2>(in, 0), false, fragment<f32x2>(in, 1), 0, c,
                                                   false, false);
    own[32] = __builtin_amdgcn_wmma_f32_16x16x32_bf16(false, fragment<bf16x16>(in, 2), false, fragment<bf16x16>(in, 3),
                                                      0, c, false, false);
    f16x8 halves = __builtin_amdgcn_wmma_f16_16x16x32_f16(false, fragment<f16x16>(in, 4), false, fragment<f16x16>(in, 5),
                                                          0, __builtin_convertvector(c, f16x8), false, false);
    own[64] = __builtin_convertvector(halves, f32x8);
    own[96] = __builtin_amdgcn_wmma_f32_16x16x64_fp8_bf8(fragment<i32x8>(in, 6), fragment<i32x8>(in, 7), 0, c, false, false);
    own[128] =
        __builtin_amdgcn_wmma_f32_16x16x128_bf8_fp8(fragment<i32x16>(in, 8), fragment<i32x16>(in, 9), 0, c, false, false);
    i32x8 integers = __builtin_amdgcn_wmma_i32_16x16x64_iu8(true, fragment<i32x8>(in, 10), false, fragment<i32x8>(in, 11),
                                                            __builtin_convertvector(c, i32x8), false, false);
    own[160] = __builtin_convertvector(integers, f32x8);
}
