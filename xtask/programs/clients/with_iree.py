"""An unmodified IREE program, checked against numpy. Its argument is the GPU to compile for."""

import sys

import iree.compiler
import iree.runtime
import numpy as np

MATMUL = """
func.func @matmul(%a: tensor<256x192xf32>, %b: tensor<192x128xf32>) -> tensor<256x128xf32> {
  %left = arith.truncf %a : tensor<256x192xf32> to tensor<256x192xbf16>
  %right = arith.truncf %b : tensor<192x128xf32> to tensor<192x128xbf16>
  %zero = arith.constant dense<0.0> : tensor<256x128xf32>
  %product = linalg.matmul ins(%left, %right : tensor<256x192xbf16>, tensor<192x128xbf16>)
                           outs(%zero : tensor<256x128xf32>) -> tensor<256x128xf32>
  return %product : tensor<256x128xf32>
}
"""


def main(gpu: str) -> None:
    built = iree.compiler.compile_str(MATMUL, extra_args=["--iree-hal-target-device=hip", f"--iree-rocm-target={gpu}"])
    module = iree.runtime.load_vm_flatbuffer(built, driver="hip")
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-8, 8, shape).astype(np.float32) for shape in ((256, 192), (192, 128)))
    np.testing.assert_array_equal(module.matmul(a, b).to_host(), a @ b)
    print("a bf16 matmul is exact")


main(sys.argv[1])
