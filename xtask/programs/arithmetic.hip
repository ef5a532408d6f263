// Compiles each expression for the GPU and for the CPU, and compares the results on edge and random values.
// Every expression runs once per lane, on the vector unit, and once per workgroup, mostly on the scalar unit.
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <random>
#include <type_traits>

#pragma clang fp contract(off)

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
template <class T> constexpr bool is_float = !std::is_integral_v<T>;
template <class T> struct Scalar { using Type = T; };
template <class T, int N> struct Scalar<Vector<T, N>> { using Type = T; };

constexpr int COUNT = 1024;
static std::mt19937_64 generator;
static int checked, failed;
static char *memory;

template <class T> T edgy() {
    uint64_t bits = generator();
    const int width = 8 * sizeof(T);
    switch (generator() % 8) {
    case 0: bits = (1ull << bits % width) - generator() % 2; break;
    case 1: bits = ~0ull << bits % width >> (64 - width + generator() % 2) % 64; break;
    case 2: return T(int(bits % 141) - 70);
    case 3: case 4: if constexpr (is_float<T>) return T((int(bits % 20001) - 10000) / 1024.0f); break;
    case 5: bits >>= generator() % 64; break;
    }
    T value;
    memcpy(&value, &bits, sizeof value);
    // Whether a signalling NaN is quieted first is the compiler's choice.
    return value == value ? value : T(value + value);
}

// Zeros of either sign match only when some error is allowed.
template <class T> bool same(T got, T expected, double places) {
    if (!memcmp(&got, &expected, sizeof got) || (got != got && expected != expected)) return true;
    if constexpr (std::is_floating_point_v<T>) {
        T place = std::nextafter(std::abs(expected), T(INFINITY)) - std::abs(expected);
        return places > 0 && std::abs(got - expected) <= places * place;
    }
    return places > 0 && got == expected;
}

template <bool uniform, class T, class R, class F> __global__ void apply(const T *__restrict__ in, R *__restrict__ out, F f) {
    int i = uniform ? blockIdx.x : blockIdx.x * 64 + threadIdx.x;
    out[i] = f(in[i], in[COUNT + i], in[2 * COUNT + i]);
}

template <class T, class R, class Reference>
void compare(const char *text, const char *unit, const T *in, const R *out, Reference reference, double places) {
    using Element = typename Scalar<R>::Type;
    checked++;
    if (hipDeviceSynchronize() != hipSuccess) exit(2);
    for (int i = 0; i < COUNT; i++) {
        R expected = reference(in[i], in[COUNT + i], in[2 * COUNT + i]);
        for (size_t part = 0; part < sizeof(R) / sizeof(Element); part++) {
            Element got, wanted;
            memcpy(&got, (const char *)&out[i] + part * sizeof got, sizeof got);
            memcpy(&wanted, (const char *)&expected + part * sizeof got, sizeof got);
            if (same(got, wanted, places)) continue;
            auto shown = [&](int source) { return double(((const typename Scalar<T>::Type *)&in[source * COUNT + i])[part]); };
            printf("%s on the %s unit, %zu-byte operands %a %a %a: %a, not %a\n", text, unit, sizeof(T), shown(0), shown(1),
                   shown(2), double(got), double(wanted));
            failed++;
            return;
        }
    }
}

template <class T, class F, class Reference> void check(const char *text, F f, Reference reference, double places) {
    using Element = typename Scalar<T>::Type;
    using R = decltype(reference(T(), T(), T()));
    T *in = (T *)memory;
    R *out = (R *)(in + 3 * COUNT);
    for (size_t i = 0; i < 3 * COUNT * sizeof(T) / sizeof(Element); i++) ((Element *)memory)[i] = edgy<Element>();
    apply<false><<<COUNT / 64, 64>>>(in, out, f);
    compare(text, "vector", in, out, reference, places);
    if constexpr (std::is_integral_v<T>) {
        memset(out, 0x55, COUNT * sizeof(R));
        apply<true><<<COUNT, 1>>>(in, out, f);
        compare(text, "scalar", in, out, reference, places);
    }
}

#define FUNCTION(...) [](T a, T b, T c) { return __VA_ARGS__; }
#define CHECK_WITHIN(places, ...) { auto f = FUNCTION(__VA_ARGS__); check<T>(#__VA_ARGS__, f, f, places); }
#define CHECK(...) CHECK_WITHIN(0, __VA_ARGS__)
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max

template <class T> void integers_or_vectors() {
    constexpr typename Scalar<T>::Type TOP = 8 * sizeof(typename Scalar<T>::Type) - 1;
    CHECK(T(a * b + c)) CHECK(T(a - b + c)) CHECK(T((a & b) | (~a & c))) CHECK(T((a ^ ~b) | (c & ~a)))
    CHECK(T(a << (b & TOP))) CHECK(T(a >> (b & TOP))) CHECK(MIN(MAX(a, b), c)) CHECK(MAX(MAX(a, b), c))
    CHECK(__builtin_elementwise_add_sat(a, b)) CHECK(__builtin_elementwise_sub_sat(a, b))
    CHECK(T(a < b ? c : a)) CHECK(T(a >= b ? c : b))
}

template <class T> void integers() {
    using U = std::make_unsigned_t<T>;
    integers_or_vectors<T>();
    CHECK(T(b == 0 || b == T(-1) ? c : a / b + a % b * c)) CHECK(T(a / 7 + b % 10)) CHECK(T((__int128)a * b >> 8 * sizeof(T)))
    CHECK(__builtin_popcountg(U(a)) + 64 * __builtin_clzg(U(b), 77) + 8192 * __builtin_ctzg(U(c), 78))
    CHECK(__builtin_elementwise_bitreverse(a)) CHECK(__builtin_bswap64(a)) CHECK(__builtin_elementwise_fshr(a, b, c))
    CHECK(__builtin_add_overflow(a, b, &c) + 2 * __builtin_mul_overflow(a, b, &c) + 4 * __builtin_sub_overflow(a, b, &c))
    CHECK(T(T(a << 2) >> 5)) CHECK(int8_t(a >> 8) * int16_t(b) + uint8_t(c)) CHECK(T(a * 8 + b)) CHECK(T(a > b ? a - b : b - a))
    CHECK((uint32_t(a) & 0xffffff) * uint64_t(uint32_t(b) & 0xffffff)) CHECK(int64_t(int32_t(a) >> 8) * (int32_t(b) >> 8))
    CHECK(float(a)) CHECK(double(a)) CHECK(_Float16(int16_t(a)))
}

template <class T> void floats_or_vectors() {
    CHECK(T(a + b)) CHECK(T(-a * __builtin_elementwise_abs(b))) CHECK(T(a / b)) CHECK(__builtin_elementwise_fma(a, -b, c))
    CHECK(__builtin_elementwise_floor(a)) CHECK(__builtin_elementwise_ceil(a)) CHECK(__builtin_elementwise_trunc(a))
    CHECK(__builtin_elementwise_roundeven(a)) CHECK(__builtin_elementwise_round(a)) CHECK(__builtin_elementwise_sqrt(a))
    CHECK(__builtin_elementwise_copysign(a, b)) CHECK(__builtin_elementwise_maximum(__builtin_elementwise_maximum(a, b), c))
    CHECK_WITHIN(1e-9, __builtin_elementwise_minnum(__builtin_elementwise_maxnum(a, b), c))
}

template <class T> void floats() {
    floats_or_vectors<T>();
    CHECK((a < b) + 2 * !(a <= c) + 4 * (b == c) + 8 * (a < c || a > c) + 16 * __builtin_isunordered(b, c) + 32 * !(b > a))
    CHECK(__builtin_fpclassify(0, 1, 2, 3, 4, a)) CHECK(float(a)) CHECK(double(a)) CHECK(_Float16(float(a)))
    CHECK(__builtin_elementwise_abs(double(a)) < 2e9 ? int(a) : 1) CHECK(a > T(0) && double(a) < 4e9 ? unsigned(a) : 1)
    CHECK(__builtin_elementwise_abs(double(a)) < 9e18 ? int64_t(a) : 1) CHECK(__builtin_fmaf(float(a), float(b), float(c)))
}

// AMD's maths library, within the bounds that OpenCL sets, against the host's in higher precision.
template <class T> void library() {
#define AGAINST(places, name, ...) \
    check<T>(#name, [] __device__(T a, T b, T c) -> T { return name(__VA_ARGS__); }, \
             [](long double a, long double b, long double c) { return T(std::name(__VA_ARGS__)); }, places);
    AGAINST(4, sin, a) AGAINST(4, cos, a) AGAINST(5, tan, a) AGAINST(3, exp, a) AGAINST(3, log, a) AGAINST(3, expm1, a)
    AGAINST(5, tanh, a) AGAINST(16, erf, a) AGAINST(2, cbrt, a) AGAINST(4, asinh, a) AGAINST(6, atan2, a, b)
    AGAINST(16, pow, a, b) AGAINST(4, hypot, a, b) AGAINST(0, fmod, a, b) AGAINST(0, remainder, a, b) AGAINST(0, logb, a)
}

int main(int, char **argv) {
    generator.seed(atol(argv[1]));
    if (hipMallocManaged(&memory, 4 * COUNT * 16) != hipSuccess) return 2;
    integers<int8_t>(), integers<int16_t>(), integers<int32_t>(), integers<int64_t>();
    integers<uint16_t>(), integers<uint32_t>(), integers<uint64_t>();
    integers_or_vectors<Vector<int16_t, 2>>(), integers_or_vectors<Vector<uint16_t, 4>>(), integers_or_vectors<Vector<uint8_t, 4>>();
    floats<_Float16>(), floats<float>(), floats<double>();
    floats_or_vectors<Vector<_Float16, 2>>(), floats_or_vectors<Vector<float, 2>>();
    library<float>(), library<double>();
    printf("%d of %d expressions agree with the CPU", checked - failed, checked);
    return failed != 0;
}
