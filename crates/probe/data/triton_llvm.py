"""Compiles `probe.ll` to `probe.hsaco` with the LLVM inside Triton. With no GPU named, prints Triton's version."""

import sys
from pathlib import Path

# Triton looks for exactly one kernel, by these words. A module may have several, or none.
KERNEL = "define amdgpu_kernel void @"


def compile_for(gpu: str) -> None:
    from triton._C.libtriton import llvm
    from triton.backends.amd.compiler import HIPBackend
    from triton.backends.compiler import GPUTarget

    text = Path("probe.ll").read_text().replace(KERNEL, KERNEL.replace(" ", "  ", 1))
    llvm.init_targets()
    backend = HIPBackend(GPUTarget("hip", gpu, 64))
    options = backend.parse_options({})
    assembly = backend.make_amdgcn(f"{text}\n; {KERNEL}probe\n", {}, options)
    Path("probe.hsaco").write_bytes(backend.make_hsaco(assembly, {}, options))


def main() -> None:
    try:
        import triton

        if sys.argv[1:]:
            compile_for(sys.argv[1])
        else:
            print("Triton", triton.__version__)
    except Exception as error:
        sys.exit(f"error: {error}")


main()
