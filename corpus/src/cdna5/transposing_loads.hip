#include "cdna5.h"

typedef short i16x8 VECTOR(8);

// One wave. Each lane names a row of eight elements.
KERNEL void transposing_loads(i16x8 *rows, i16x8 *result) {
    static __shared__ i16x8 staged[32];
    u32 lane = local_id();
    staged[31 - lane] = rows[lane];
    result[lane] = __builtin_amdgcn_global_load_tr16_b128_v8i16((GLOBAL i16x8 *)&rows[lane]);
    sync_group();
    result[32 + lane] = __builtin_amdgcn_ds_load_tr16_b128_v8i16((LDS i16x8 *)&staged[lane]);
}
