"""Compares CuPy with numpy, and names each part that agrees."""

import cupy
import numpy as np
from numpy.typing import ArrayLike

RAW_KERNEL = """
extern "C" __global__ void scale_and_add(const float* x, const float* y, float* out, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) out[index] = 2 * x[index] + y[index];
}
"""


def compare(name: str, found: cupy.ndarray, expected: ArrayLike, tolerance: float) -> None:
    np.testing.assert_allclose(cupy.asnumpy(found), np.asarray(expected), rtol=tolerance, atol=tolerance, err_msg=name)
    print(name, "agrees", flush=True)


random = np.random.default_rng(1)
for kind, tolerance in [(np.float32, 1e-4), (np.float64, 1e-12)]:
    left, right = random.standard_normal((2, 67, 67)).astype(kind)
    compare(f"matmul of {kind.__name__}", cupy.asarray(left) @ cupy.asarray(right), left @ right, tolerance)

values = random.standard_normal((50, 200)).astype(np.float32)
on_device = cupy.asarray(values)
compare("sum", on_device.sum(), values.sum(), 1e-4)
compare("max along an axis", on_device.max(axis=0), values.max(axis=0), 0)
compare("argmin", on_device.argmin(axis=1), values.argmin(axis=1), 0)
compare("sort", cupy.sort(on_device.ravel()), np.sort(values.ravel()), 0)
compare("FFT", cupy.fft.fft(on_device), np.fft.fft(values), 1e-3)

# The generators differ from numpy's, so their distributions are compared, by the deciles of large samples.
DECILES = np.linspace(0.1, 0.9, 9)
COUNT = 100_000
state = cupy.random.RandomState(1)
for name, drawn, expected in [
    ("uniform numbers", state.random_sample(COUNT), random.random(COUNT)),
    ("normal numbers", state.standard_normal(COUNT), random.standard_normal(COUNT)),
]:
    compare(name, cupy.asarray(np.quantile(cupy.asnumpy(drawn), DECILES)), np.quantile(expected, DECILES), 0.02)

out = cupy.empty(200, cupy.float32)
cupy.RawKernel(RAW_KERNEL, "scale_and_add")((2,), (128,), (on_device[0], on_device[1], out, np.int32(200)))
compare("a raw kernel", out, 2 * values[0] + values[1], 0)
