#include "cdna5.h"

// The first of two waves starts a copy, and both wait until that has arrived at a barrier in LDS.
KERNEL void lds_barrier(const u32 *x, u32 *reversed) {
    static __shared__ u32 staged[64];
    static __shared__ u64 barrier;
    u32 i = local_id();
    // It waits for one arrival, and is in phase 0.
    if (i == 0) barrier = 0;
    sync_group();
    if (__builtin_amdgcn_readfirstlane((int)i) == 0) {
        Tile tile = {x, lds_offset(staged), 1, 64, 64, 1, 64};
        __builtin_amdgcn_tensor_load_to_lds_d2(place_of(tile, 0), shape_of(tile, kArrives, lds_offset(&barrier)), 0);
    }
    while ((u32)__scoped_atomic_load_n(&barrier, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP) >> 29 == 0) {
        __builtin_amdgcn_s_sleep(1);
    }
    reversed[i] = staged[63 - i];
}
