#include "cdna5.h"

// The arguments arrive in registers.
KERNEL void wide_literals(const u64 *x, const double *y, u64 *integers, double *floats, u64 seed) {
    u32 i = local_id();
    integers[i] = x[i] + 0x123456789abcdef1;
    integers[64 + i] = x[i] * 0xfedcba9876543211 + (seed ^ 0x0f1e2d3c4b5a6978);
    floats[i] = y[i] * 0.1;
    floats[64 + i] = y[i] + 3.141592653589793;
}
