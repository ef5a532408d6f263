#include "cdna5.h"

// Independent chains with three sources, for the compiler to pair.
KERNEL void dual_issue(const float *x, const u32 *y, float *floats, u32 *integers, int rounds) {
    u32 i = local_id();
    float f[6];
    u32 n[6];
    for (int k = 0; k < 6; k++) {
        f[k] = x[64 * k + i];
        n[k] = y[64 * k + i];
    }
    float sums[3] = {};
    for (int round = 0; round < rounds; round++) {
        for (int k = 0; k < 3; k++) {
            sums[k] = __builtin_fmaf(-sums[k], f[k], f[k + 3]);
            asm volatile("" : "+v"(sums[k]));
            n[k] = (n[k] >> 3 ^ n[k + 3]) - n[(k + 1) % 3];
        }
    }
    for (int k = 0; k < 3; k++) {
        floats[64 * k + i] = sums[k];
        integers[64 * k + i] = n[k];
    }
}
