#include "cdna5.h"

// The four workgroups of a cluster load one row together. Each scales it, and then reads what its neighbour has stored.
KERNEL __attribute__((cluster_dims(4))) void clusters(int *rows, int *scaled, int *passed_on) {
    static __shared__ int staged[32];
    u32 lane = local_id();
    u32 cluster = __builtin_amdgcn_cluster_id_x();
    u32 member = __builtin_amdgcn_cluster_workgroup_id_x();
    const int every_member = 15;
    __builtin_amdgcn_cluster_load_async_to_lds_b32((GLOBAL int *)&rows[32 * cluster + lane], (LDS int *)&staged[lane], 0, 0,
                                                   every_member);
    __builtin_amdgcn_s_wait_asynccnt(0);
    scaled[32 * group_id() + lane] = staged[31 - lane] * (int)(member + 1);
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "cluster");
    __builtin_amdgcn_s_cluster_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "cluster");
    passed_on[32 * group_id() + lane] = scaled[32 * (4 * cluster + (member + 1) % 4) + lane];
}
