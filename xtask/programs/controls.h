// The constants that AMD's device libraries take from the oclc_* bitcode files, which the Triton wheel leaves out.
#ifdef __HIP_DEVICE_COMPILE__
#define CONTROL(type, name, value) \
    extern "C" __attribute__((device, constant, used)) const type __oclc_##name = value;
#if defined(__gfx90a__)
CONTROL(int, ISA_version, 9010)
#elif defined(__gfx942__)
CONTROL(int, ISA_version, 9402)
#elif defined(__gfx1100__)
CONTROL(int, ISA_version, 11000)
#elif defined(__gfx1201__)
CONTROL(int, ISA_version, 12001)
#else
CONTROL(int, ISA_version, 9500)
#endif
CONTROL(int, ABI_version, 600)
#ifdef __GFX9__
CONTROL(bool, wavefrontsize64, true)
#else
CONTROL(bool, wavefrontsize64, false)
#endif
CONTROL(bool, finite_only_opt, false)
CONTROL(bool, unsafe_math_opt, false)
CONTROL(bool, daz_opt, false)
CONTROL(bool, correctly_rounded_sqrt32, true)
#endif
