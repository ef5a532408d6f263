"""Runs one of Triton's tutorials without its benchmark sweep, and fails unless its values are right.

Usage: tutorial.py FILE
"""

import runpy
import sys
from pathlib import Path

import torch
import triton.testing


def main(path: Path) -> None:
    # The sweeps check no value, and time sizes that are meant for hardware.
    triton.testing.Mark.run = lambda *_args, **_kwargs: None
    names = runpy.run_path(str(path), run_name="__main__")
    # Tutorials 02 and 05 assert. 01 and 03 only print, and 06 leaves its test to pytest.
    if path.name.startswith("01"):
        assert torch.equal(names["output_triton"], names["output_torch"])
    elif path.name.startswith("03"):
        torch.testing.assert_close(names["triton_output"], names["torch_output"], atol=1e-2, rtol=0)
    elif path.name.startswith("06"):
        for mode, provider in [("bwd", "triton-fp16"), ("fwd", "triton-fp8")]:
            names["test_op"](1, 2, 128, 64, True, False, mode, provider)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
