"""Compile corpus cases again, keeping each compile's assembly beside its code object.

Usage: corpus_assembly.py SOURCES OUT CASE/TARGET...
Writes OUT/CASE-TARGET.s and OUT/CASE-TARGET.hsaco, unless they are there already.
"""

import importlib
import os
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np


def build_with_clang(case: Any, target: str) -> tuple[bytes, bytes]:
    """The corpus keeps only the object, so its command is run a second time with -S."""
    run, listings = subprocess.run, []

    def run_twice(command: list[str], **options: Any) -> Any:
        if "-S" not in command:
            listings.append(run([*command[:-1], "-", "-S"], stdout=subprocess.PIPE, **options).stdout)
        return run(command, **options)

    with mock.patch("subprocess.run", run_twice):
        image = case.compile(target).image
    return listings[0], image


def build_with_triton(case: Any, target: str) -> tuple[bytes, bytes]:
    triton: Any = importlib.import_module("triton")
    compile_, built = triton.compile, []

    def keep(*arguments: Any, **options: Any) -> Any:
        built.append(compile_(*arguments, **options))
        return built[-1]

    with mock.patch("triton.compile", keep):
        image = case.compile(target).image
    return built[0].asm["amdgcn"].encode(), image


def main() -> None:
    sys.path.insert(0, str(Path(sys.argv[1]).resolve()))
    out = Path(sys.argv[2]).resolve()
    os.environ["TRITON_CACHE_DIR"] = str(out / "triton-cache")
    for name, target in (word.split("/") for word in sys.argv[3:]):
        stem = out / f"{name}-{target}"
        if stem.with_suffix(".hsaco").exists():
            continue
        compiler = name.partition("_")[0]
        recipe = importlib.import_module(f"{compiler}_cases").RECIPES[name]
        # Users' assembly has line tables, which the corpus turns off.
        os.environ.pop("TRITON_DISABLE_LINE_INFO", None)
        case = recipe(np.random.default_rng(zlib.crc32(name.encode())))
        listing, image = (build_with_triton if compiler == "triton" else build_with_clang)(case, target)
        stem.with_suffix(".s").write_bytes(listing)
        stem.with_suffix(".hsaco").write_bytes(image)


if __name__ == "__main__":
    main()
