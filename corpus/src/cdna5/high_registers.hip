#include "cdna5.h"

constexpr int kCount = 600;

// Each lane keeps 600 values through a loop.
KERNEL __attribute__((amdgpu_flat_work_group_size(32, 32))) void high_registers(u32 *state, int rounds) {
    u32 *own = state + local_id();
    u32 held[kCount];
#pragma unroll
    for (int i = 0; i < kCount; i++) held[i] = own[i * 32];
    for (int round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < kCount; i++) held[i] = (held[i] ^ held[(i + 257) % kCount]) + held[(i + 1) % kCount];
    }
#pragma unroll
    for (int i = 0; i < kCount; i++) own[i * 32] = held[i];
}
