// A probe that overwrites, in every lane, the registers below v96 that the calling convention lets a function change.
// With those above, a workgroup of 1,024 would no longer fit.
#pragma clang diagnostic ignored "-Winline-asm"
#define TENS(r, t) r t "0", r t "1", r t "2", r t "3", r t "4", r t "5", r t "6", r t "7", r t "8", r t "9"
#define THIRTY(r) TENS(r, ""), TENS(r, "1"), TENS(r, "2")
#define FILL(first, count, line) ".set n, " #first "\n.rept " #count "\n" line "\n.set n, n + 1\n.endr\n"
#define VECTORS(first, count) FILL(first, count, "v_mov_b32 v[n], -1")
#if defined __GFX9__
#define EVERY_LANE(code) "s_or_saveexec_b64 vcc, -1\n" code FILL(0, 32, "v_accvgpr_write_b32 a[n], -1") "s_mov_b64 exec, vcc\n"
#define MORE , THIRTY("a"), "a30", "a31"
#elif WAVE == 64
#define EVERY_LANE(code) "s_or_saveexec_b64 vcc, -1\n" code "s_mov_b64 exec, vcc\n"
#define MORE
#else
#define EVERY_LANE(code) "s_or_saveexec_b32 vcc_lo, -1\n" code "s_mov_b32 exec_lo, vcc_lo\n"
#define MORE
#endif

void probe(unsigned long address, unsigned site) {
    __asm__ volatile(EVERY_LANE(VECTORS(0, 40) VECTORS(48, 8) VECTORS(64, 8) VECTORS(80, 8))
                     FILL(0, 30, "s_mov_b32 s[n], -1") "s_mov_b32 vcc_lo, 5\ns_not_b32 m0, 7"
                     ::: THIRTY("v"), TENS("v", "3"), "v48", "v49", "v50", "v51", "v52", "v53", "v54", "v55", "v64", "v65",
                     "v66", "v67", "v68", "v69", "v70", "v71", "v80", "v81", "v82", "v83", "v84", "v85", "v86", "v87",
                     THIRTY("s"), "vcc", "scc" MORE);
}
