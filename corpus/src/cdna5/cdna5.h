// Types and descriptors for the kernels that only gfx1250 runs.
#pragma once

#include "../prelude.h"

#define LDS __attribute__((address_space(3)))
#define GLOBAL __attribute__((address_space(1)))

typedef int i32x2 VECTOR(2);
typedef int i32x4 VECTOR(4);
typedef int i32x8 VECTOR(8);
typedef int i32x16 VECTOR(16);
typedef float f32x8 VECTOR(8);
typedef float f32x16 VECTOR(16);

// The lane's part of the operand with this number. Each operand has room for 16 dwords a lane.
template <typename T> INLINE T fragment(const i32x16 *operands, int number) {
    return *(const T *)&operands[32 * number + local_id()];
}

template <typename T> INLINE u32 lds_offset(T *shared) { return (u32)(u64)(LDS T *)shared; }

// A tile of dwords, from the corner of a two-dimensional tensor.
struct Tile {
    const void *corner;
    u32 lds;
    u32 tensor_rows, tensor_columns, stride;
    u32 rows, columns;
};

constexpr u32 kGathers = 1U << 31;
constexpr u32 kArrives = 1 << 18;
constexpr u32 kPads = 1 << 20;

INLINE i32x4 place_of(Tile tile, u32 flags) {
    u64 address = (u64)tile.corner;
    return {(int)(1 | flags), (int)tile.lds, (int)address, (int)(address >> 32 | 2U << 30)};
}

INLINE i32x8 shape_of(Tile tile, u32 flags, u32 barrier) {
    const u32 dword_elements = 2 << 16;
    i32x8 shape = {};
    shape[0] = (int)(dword_elements | flags);
    shape[1] = (int)(barrier / 8 | tile.tensor_columns << 16);
    shape[2] = (int)(tile.tensor_rows << 16);
    shape[3] = (int)(tile.columns << 16);
    shape[4] = (int)tile.rows;
    shape[5] = (int)tile.stride;
    return shape;
}
