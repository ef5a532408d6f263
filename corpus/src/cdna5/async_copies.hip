#include "cdna5.h"

// Four waves reverse 128 rows, far into the LDS. Each wave stores what another has loaded.
KERNEL void async_copies(i32x4 *rows, i32x4 *reversed) {
    extern __shared__ i32x4 whole[];
    i32x4 *staged = whole + 300 * 1024 / 16;
    u32 i = local_id();
    __builtin_amdgcn_global_load_async_to_lds_b128((GLOBAL i32x4 *)&rows[i], (LDS i32x4 *)&staged[i], 0, 0);
    __builtin_amdgcn_s_wait_asynccnt(0);
    sync_group();
    __builtin_amdgcn_global_store_async_from_lds_b128((GLOBAL i32x4 *)&reversed[i], (LDS i32x4 *)&staged[127 - i], 0, 0);
    __builtin_amdgcn_s_wait_asynccnt(0);
    // The row is free again.
    staged[127 - i] = 0;
    asm volatile("" ::: "memory");
}
