"""An unmodified tinygrad program, checked against numpy."""

import numpy as np
from tinygrad import Device, Tensor, dtypes


def main() -> None:
    assert Device.DEFAULT == "HIP"
    rng = np.random.default_rng(1)
    a, b = rng.integers(-8, 8, (2, 256, 256)).astype(np.float32)
    left, right = (Tensor(matrix).cast(dtypes.bfloat16).realize() for matrix in (a, b))
    np.testing.assert_array_equal(left.matmul(right, dtype=dtypes.float32).numpy(), a @ b)

    # These come from wavetank's stand-in for AMD's device libraries.
    for kind, top in ((np.float16, 15), (np.float32, 127), (np.float64, 1023)):
        edges = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, np.pi, np.finfo(kind).smallest_subnormal]
        x = np.concatenate([edges, rng.normal(0, 5, 124), 2.0 ** rng.uniform(-top, top, 124)]).astype(kind)
        for name in ("exp2", "log2", "sin", "sqrt", "trunc"):
            with np.errstate(all="ignore"):
                expected = getattr(np, name)(x.astype(np.longdouble)).astype(kind)
            np.testing.assert_allclose(
                getattr(Tensor(x), name)().numpy(), expected, 4 * np.finfo(kind).eps, 0, err_msg=name
            )
    print("a bf16 matmul is exact, and five functions are right in three precisions")


main()
