"""Times `wavetank compile` beside llvm-mc, and at two sizes: `cargo xtask bench compile`."""

from __future__ import annotations

import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import seconds

GPU = "gfx942"
SIZES = (100_000, 1_000_000)

Name = Callable[[str, int], str]
"""Gives an operand, from a register file's letter and a width."""

ENDING = """
s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_next_free_vgpr 512
.amdhsa_next_free_sgpr 100
.amdhsa_accum_offset 256
.end_amdhsa_kernel
"""


def instruction(rng: random.Random, read: Name, write: Name) -> str:
    """About the mix of a compiled kernel. Sources are chosen before the result is."""
    a, b, c, scalar = read("v", 1), read("v", 1), read("v", 1), read("s", 1)
    pair, other, four = read("v", 2), read("v", 2), read("v", 4)
    offset, literal = 4 * rng.randrange(1000), hex(rng.randrange(100, 1 << 32))
    makers: list[tuple[int, Callable[[], str]]] = [
        (20, lambda: f"{rng.choice(['v_add_f32', 'v_mul_f32', 'v_xor_b32'])}_e32 {write('v', 1)}, {a}, {b}"),
        (6, lambda: f"v_add_u32_e32 {write('v', 1)}, {scalar}, {b}"),
        (6, lambda: f"v_and_b32_e32 {write('v', 1)}, {literal}, {b}"),
        (10, lambda: f"v_fma_f32 {write('v', 1)}, {a}, -{b}, {c}"),
        (6, lambda: f"v_lshl_add_u32 {write('v', 1)}, {a}, {rng.randrange(1, 9)}, {b}"),
        (3, lambda: f"v_exp_f32_e32 {write('v', 1)}, {a}"),
        (5, lambda: f"v_pk_mul_f32 {write('v', 2)}, {pair}, {other} op_sel_hi:[1,0]"),
        (8, lambda: f"s_add_i32 {write('s', 1)}, {scalar}, {rng.randrange(1, 5000)}"),
        (4, lambda: f"ds_read_b64 {write('v', 2)}, {a} offset:{2 * offset}"),
        (3, lambda: f"ds_write_b32 {a}, {b} offset:{offset}"),
        (4, lambda: f"global_load_dwordx4 {write('v', 4)}, {a}, s[0:1] offset:{offset}"),
        (4, lambda: f"global_store_dwordx2 {a}, {pair}, s[0:1] offset:{offset}"),
        (5, lambda: f"v_mfma_f32_16x16x16_f16 {write('v', 4)}, {pair}, {other}, {four}"),
    ]
    return rng.choices([make for _, make in makers], [weight for weight, _ in makers])[0]()


def program(count: int, read: Name, write: Name, rng: random.Random) -> Iterator[str]:
    """One kernel of `count` instructions, with a loop or a divergent branch in every hundred."""
    for index in range(count // 100):
        body = [instruction(rng, read, write) for _ in range(96)]
        if index % 2:
            yield from [*body[:48], "s_mov_b32 s2, s4", f".L{index}:", *body[48:]]
            yield from ["s_add_i32 s2, s2, -1", "s_cmp_lg_u32 s2, 0", f"s_cbranch_scc1 .L{index}"]
        else:
            yield from [*body, f"v_cmp_gt_u32_e32 vcc, s4, {read('v', 1)}", "s_and_saveexec_b64 s[2:3], vcc"]
            yield from [f"s_cbranch_execz .L{index}", f"ds_write_b32 v0, {read('v', 1)}", f".L{index}:"]
            yield "s_or_b64 exec, exec, s[2:3]"


def numbered(count: int) -> str:
    rng = random.Random(1)

    def name(file: str, width: int) -> str:
        first = rng.randrange(8, 96 if file == "s" else 252, min(width, 2))
        return f"{file}{first}" if width == 1 else f"{file}[{first}:{first + width - 1}]"

    return "\n".join(["k:", *(f"\t{line}" for line in program(count, name, name, rng)), ENDING])


def virtual(count: int) -> str:
    """Each result has a register of its own, and is read among the next few of its shape."""
    rng, start = random.Random(1), ["k:", ".vreg v1, v2[2], v4[4]", ".sreg s1", "s_mov_b32 s4, s2", "s_mov_b32 %s1, s2"]
    start += ["v_mov_b32 %v1, v0", "ds_read_b64 %v2, v0", "ds_read_b128 %v4, v0"]
    recent = {(file, width): [f"%{file}{width}"] for file, width in [("v", 1), ("v", 2), ("v", 4), ("s", 1)]}

    def read(file: str, width: int) -> str:
        return rng.choice(recent[file, width][-24 // width :])

    def write(file: str, width: int) -> str:
        start.append(f".{file}reg r{len(start)}[{width}]")
        recent[file, width].append(f"%r{len(start) - 1}")
        return recent[file, width][-1]

    body = list(program(count, read, write, rng))
    return "\n".join([*start, *body, ENDING])


def main(wavetank: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "k.s"), Path(scratch, "out")

        def best(repeats: int, *command: str) -> float:
            call = [*command, str(source), "-o", str(out)]
            return min(seconds(lambda: subprocess.run(call, check=True)) for _ in range(repeats))

        ours = (wavetank, "compile", "--gpu", GPU)
        source.write_text(numbered(SIZES[1] // 2))
        llvm, own = best(3, "llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={GPU}", "-filetype=obj"), best(3, *ours)
        print(f"assembling {SIZES[1] // 2:,} instructions: {own:.2f} s, llvm-mc {llvm:.2f} s, ratio {llvm / own:.1f}")
        settings = [("--optlevel", level, "--allocator", name) for level in "02" for name in ("coloring", "lsa")]
        times: list[list[float]] = []
        for size in SIZES:
            source.write_text(virtual(size))
            times.append([best(3 if size == SIZES[0] else 1, *ours, *flags) for flags in settings])
        for flags, small, large in zip(settings, *times, strict=True):
            print(f"{' '.join(flags)}: {small:.2f} s, then {large:.2f} s for ten times as many: {large / small:.1f}x")


if __name__ == "__main__":
    main(sys.argv[1])
