#include "cdna5.h"

constexpr int kFp4 = 4;
constexpr int kE8m0 = 0;
constexpr int kE4m3 = 2;

// Each product takes A, B and their scales.
KERNEL void wmma_scaled(const i32x16 *in, const f32x8 *start, f32x8 *result) {
    f32x8 c = start[local_id()];
    f32x8 *own = result + local_id();
    own[0] = __builtin_amdgcn_wmma_scale16_f32_16x16x128_f8f6f4(
        kFp4, fragment<i32x16>(in, 0), kFp4, fragment<i32x16>(in, 1), 0, c, 0, kE4m3, fragment<i64>(in, 2), 0, kE4m3,
        fragment<i64>(in, 3), false, false);
    f32x16 twice = __builtin_shufflevector(c, c, 0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7);
    f32x16 tall = __builtin_amdgcn_wmma_scale_f32_32x16x128_f4(fragment<i32x16>(in, 4), fragment<i32x8>(in, 5), 0, twice, 0,
                                                               kE8m0, fragment<int>(in, 6), 0, kE8m0, fragment<int>(in, 7),
                                                               false, false);
    own[32] = tall.lo;
    own[64] = tall.hi;
}
