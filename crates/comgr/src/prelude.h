// The functions of AMD's device libraries that tinygrad's kernels declare.
#define DEVICE extern "C" __attribute__((device, always_inline)) inline
#define HELPER static __attribute__((device)) inline
#define BY_AXIS(name, builtin) \
    DEVICE unsigned long __ockl_get_##name(unsigned axis) { \
        return axis == 0 ? builtin##_x() : axis == 1 ? builtin##_y() : builtin##_z(); \
    }
BY_AXIS(local_id, __builtin_amdgcn_workitem_id)
BY_AXIS(group_id, __builtin_amdgcn_workgroup_id)
BY_AXIS(local_size, __builtin_amdgcn_workgroup_size)

// 1 + x/d(1) * (1 + x/d(2) * (1 + ...)): a Taylor series, given the ratio of its terms.
#define SERIES(sum, x, terms, divisor) \
    double sum = 1; \
    _Pragma("unroll") for (int n = terms; n > 0; n--) sum = __builtin_fma(sum * (x), 1.0 / (divisor), 1.0);

DEVICE double __ocml_exp2_f64(double x) {
    double bounded = x < -1100 ? -1100 : x > 1100 ? 1100 : x, whole = __builtin_rint(bounded);
    SERIES(sum, (bounded - whole) * 0.6931471805599453, 14, n)
    return x == x ? __builtin_amdgcn_ldexp(sum, (int)whole) : x;
}

DEVICE double __ocml_log2_f64(double x) {
    double mantissa = __builtin_amdgcn_frexp_mant(x);
    int low = mantissa < 0.7071067811865476;
    mantissa *= 1 + low;
    double ratio = (mantissa - 1) / (mantissa + 1);
    SERIES(sum, ratio * ratio, 11, (2.0 * n + 1) / (2 * n - 1))
    double finite = __builtin_fma(2.8853900817779268 * ratio, sum, __builtin_amdgcn_frexp_exp(x) - low);
    return x == 0 ? -__builtin_inf() : x < 0 ? __builtin_nan("") : x == __builtin_inf() ? x : finite;
}

// Adds quarter turns to a sum that is kept as a whole number, modulo 4, and a small rest.
HELPER void wavetank_add_quarters(double quarters, int &whole, double &rest) {
    quarters -= 4 * __builtin_rint(quarters / 4);
    double nearest = __builtin_rint(quarters + rest);
    whole += (int)nearest;
    rest += quarters - nearest;
}

DEVICE double __ocml_sin_f64(double x) {
    double size = __builtin_fabs(x), scaled = size >= 0x1p945 ? size * 0x1p-128 : size, rest = 0;
    int whole = 0;
    for (int segment = 0; segment < 3; segment++) {
        double factor = __builtin_amdgcn_trig_preop(size, segment), product = scaled * factor;
        wavetank_add_quarters(product, whole, rest);
        wavetank_add_quarters(__builtin_fma(scaled, factor, -product), whole, rest);
    }
    double angle = size < 0.75 ? size : rest * 1.5707963267948966;
    int odd = whole & 1;
    SERIES(sum, -angle * angle, 9, (2.0 * n - odd) * (2 * n + 1 - odd))
    return (odd ? sum : angle * sum) * __builtin_copysign(1.0, x) * (whole & 2 ? -1 : 1);
}

DEVICE double __ocml_sqrt_f64(double x) { return __builtin_sqrt(x); }
DEVICE double __ocml_trunc_f64(double x) { return __builtin_trunc(x); }

#define NARROW(name, single) \
    DEVICE float __ocml_##name##_f32(float x) { return single(x); } \
    DEVICE _Float16 __ocml_##name##_f16(_Float16 x) { return single(x); }
NARROW(exp2, __builtin_exp2f)
NARROW(log2, __builtin_log2f)
NARROW(sqrt, __builtin_sqrtf)
NARROW(trunc, __builtin_truncf)
NARROW(sin, __ocml_sin_f64)

#undef DEVICE
#undef HELPER
#undef BY_AXIS
#undef SERIES
#undef NARROW
