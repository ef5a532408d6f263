#include "cdna5.h"

// One wave. The tensor has 6 rows of 12 dwords, 20 apart, so a tile of 8 by 16 reaches beyond it both ways.
KERNEL void tensor_copies(const u32 *tensor, u32 *padded, u32 *gathered, u32 *stored) {
    static __shared__ u32 first[8 * 18];
    static __shared__ u32 second[4 * 8];
    u32 lane = local_id();

    // Two dwords are left free after every 16.
    Tile tile = {tensor, lds_offset(first), 6, 12, 20, 8, 16};
    const u32 padding = kPads | 3 << 22 | 1 << 25;
    __builtin_amdgcn_tensor_load_to_lds_d2(place_of(tile, 0), shape_of(tile, padding, 0), 0);

    // The rows 5, 0, 7 and 2.
    Tile picks = {tensor, lds_offset(second), 6, 12, 20, 4, 8};
    i32x4 indices = {5 | 0 << 16, 7 | 2 << 16, 0, 0};
    __builtin_amdgcn_tensor_load_to_lds(place_of(picks, kGathers), shape_of(picks, 0, 0), indices, i32x4{}, 0);

    __builtin_amdgcn_s_wait_tensorcnt(1);
    for (u32 i = lane; i < 8 * 16; i += 32) padded[i] = first[i / 16 * 18 + i % 16];
    __builtin_amdgcn_s_wait_tensorcnt(0);
    gathered[lane] = second[lane % 32];

    // Only 3 rows of 5 are stored.
    Tile corner = {stored, lds_offset(second), 3, 5, 8, 4, 8};
    __builtin_amdgcn_tensor_store_from_lds_d2(place_of(corner, 0), shape_of(corner, 0, 0), 0);
}
