"""Writes the LLVM IR that Triton makes of three kernels for gfx950. Usage: triton_modules.py KERNELS.py FOLDER"""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any

SIGNATURES = {
    "add_kernel": {"left": "*fp32", "right": "*fp32", "out": "*fp32", "count": "i32", "BLOCK": "constexpr"},
    "peek_kernel": {"BLOCK": "constexpr", "out": "*fp32", "index": "i32", "source": "*fp32"},
    "follow_kernel": {"table": "*i64", "out": "*fp32"},
}


def main() -> None:
    triton: Any = importlib.import_module("triton")
    target = triton.backends.compiler.GPUTarget("hip", "gfx950", 64)
    kernels = runpy.run_path(sys.argv[1])
    for name, signature in SIGNATURES.items():
        constants = {"BLOCK": 256} if "BLOCK" in signature else {}
        source = triton.compiler.ASTSource(kernels[name], signature, constants)
        compiled = triton.compile(source, target=target)
        Path(sys.argv[2], f"{name}.ll").write_text(compiled.asm["llir"])


if __name__ == "__main__":
    main()
