// What a random kernel computes with. Every function is defined for all inputs, and means the same on a GPU and a CPU.
#pragma once

#ifdef __HIP__
#define ANYWHERE __attribute__((device))
#else
#define ANYWHERE
#endif

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long;
using f16 = _Float16;
using f32 = float;
using f64 = double;

constexpr u32 INPUT_BYTES = 1 << 14;
constexpr u32 SLOTS = 8;
constexpr u32 CELLS = 16;

// Atomics of one kind commute, so each kind has its own cells.
struct Cells {
    u64 sums[CELLS];
    u32 small_sums[CELLS], parities[CELLS];
    i32 maxima[CELLS];
};

struct Memory {
    const u8 *__restrict__ input;
    // Each work-item has `SLOTS` of its own.
    u32 *slots;
    Cells *cells;
    u32 argument;
};

struct Item {
    u32 group, local, global;
};

// LLVM turns a comparison and a choice into a minimum, which treats a signalling NaN otherwise.
template <class T> ANYWHERE T load(const Memory &memory, u32 index) {
    const T value = ((const T *)memory.input)[index % (INPUT_BYTES / sizeof(T))];
    return value == value ? value : T(__builtin_nan(""));
}

template <class T> ANYWHERE T quotient(T a, T b) { return b == 0 || b == T(-1) ? a : T(a / b); }
template <class T> ANYWHERE T remainder_of(T a, T b) { return b == 0 || b == T(-1) ? b : T(a % b); }
template <class T> ANYWHERE T shift_left(T a, u32 count) { return T(u64(a) << count % (8 * sizeof a)); }
template <class T> ANYWHERE T shift_right(T a, u32 count) { return T(a >> count % (8 * sizeof a)); }
template <class T> ANYWHERE T high_product(T a, T b) { return T((__int128)a * b >> 8 * sizeof a); }
// In 64 bits, LLVM 22 drops these masks when it joins the product to a sum.
template <class T> ANYWHERE T short_product(T a, T b) { return T((u32(a) & 0xffffff) * (u32(b) & 0xffffff)); }
// LLVM makes a minimum or a maximum of these, which can give the other zero. Adding zero leaves only one.
template <class T> ANYWHERE T lesser(T a, T b) { return T((a < b ? a : b) + T(0)); }
template <class T> ANYWHERE T greater(T a, T b) { return T((a > b ? a : b) + T(0)); }
template <class T> ANYWHERE i32 truncated(T a) { return f64(a) > -2e9 && f64(a) < 2e9 ? i32(a) : 7; }

// A NaN's payload is the machine's choice.
ANYWHERE inline u64 bits(f16 a) { return a != a ? 1 : __builtin_bit_cast(u16, a); }
ANYWHERE inline u64 bits(f32 a) { return a != a ? 1 : __builtin_bit_cast(u32, a); }
ANYWHERE inline u64 bits(f64 a) { return a != a ? 1 : __builtin_bit_cast(u64, a); }
template <class T> ANYWHERE u64 bits(T a) { return u64(a); }

// LLVM would fuse the operation before a conversion with it, and a GPU then rounds once where the source rounds twice.
ANYWHERE inline f16 narrowed(f32 a) {
#ifdef __HIP__
    asm("" : "+v"(a));
#endif
    return f16(a);
}
