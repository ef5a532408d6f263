"""Compile the cases for every GPU, and work out their answers with numpy. No GPU is needed.

Usage: build.py OUT [GLOB...]
`cargo xtask test` runs this with the packages and the clang that it needs.
"""

import fnmatch
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))

import casegen  # noqa: E402
import cdna5_cases  # noqa: E402
import clang_cases  # noqa: E402
import triton_cases  # noqa: E402

RECIPES = cdna5_cases.RECIPES | clang_cases.RECIPES | triton_cases.RECIPES


def build(destination: Path, name: str) -> None:
    seed = zlib.crc32(name.encode())
    casegen.write_case(destination / name, RECIPES[name](np.random.default_rng(seed)))


def main() -> None:
    destination = Path(sys.argv[1])
    globs = sys.argv[2:] or ["*"]
    names = [name for name in RECIPES if any(fnmatch.fnmatchcase(name, glob) for glob in globs)]
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(build, destination), names))


if __name__ == "__main__":
    main()
