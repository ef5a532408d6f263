#include "cdna5.h"

static __shared__ __amdgpu_named_workgroup_barrier_t first_pair;
static __shared__ __amdgpu_named_workgroup_barrier_t second_pair;

INLINE void meet(void *barrier) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier_signal_var(barrier, 2);
    __builtin_amdgcn_s_barrier_wait(1);
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

INLINE u32 trade(void *barrier, u32 *staged, u32 value, int rounds) {
    __builtin_amdgcn_s_barrier_join(barrier);
    for (int round = 0; round < rounds; round++) {
        staged[local_id()] = value;
        meet(barrier);
        value = 3 * value + staged[local_id() ^ 32];
        meet(barrier);
    }
    return value;
}

// Two pairs of waves trade values, each at a barrier of its own, and for a different number of rounds.
KERNEL void named_barriers(u32 *values) {
    static __shared__ u32 staged[128];
    u32 i = local_id();
    __builtin_amdgcn_s_barrier_init(&first_pair, 2);
    __builtin_amdgcn_s_barrier_init(&second_pair, 2);
    sync_group();
    if (__builtin_amdgcn_readfirstlane((int)i) < 64) {
        values[i] = trade(&first_pair, staged, values[i], 2);
    } else {
        values[i] = trade(&second_pair, staged, values[i], 5);
    }
}
