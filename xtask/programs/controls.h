// The constants that AMD's device libraries take from the oclc_* bitcode files, which the Triton wheel leaves out.
#ifdef __HIP_DEVICE_COMPILE__
#define CONTROL(type, name, value) \
    extern "C" __attribute__((device, constant, used)) const type __oclc_##name = value;
#if defined(__gfx90a__)
CONTROL(int, ISA_version, 9010)
#elif defined(__gfx942__)
CONTROL(int, ISA_version, 9402)
#else
CONTROL(int, ISA_version, 9500)
#endif
CONTROL(int, ABI_version, 600)
CONTROL(bool, wavefrontsize64, true)
CONTROL(bool, finite_only_opt, false)
CONTROL(bool, unsafe_math_opt, false)
CONTROL(bool, daz_opt, false)
CONTROL(bool, correctly_rounded_sqrt32, true)
#endif
