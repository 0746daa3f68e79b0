"""A back end that gives matrix products to NumPy's BLAS, and leaves the rest to the host.

To ship a certificate with it: tegula certify --target blas -o tegula_blas/certificate.json
"""

from pathlib import Path

import numpy as np

import tegula


def matmul(buffers):
    a, b, c = buffers
    with np.errstate(all="ignore"):  # NaN and infinity are results like any other.
        c[...] = a.astype(c.dtype, copy=False) @ b.astype(c.dtype, copy=False)


KERNELS = {"matmul": matmul}

TARGET = tegula.Target(
    name="blas",
    schema_version=1,
    operators={"matmul": ["f32", "f64", "f16"]},
    link=lambda kernel: KERNELS[kernel.attributes["task.operators"].data],
    sources=[Path(__file__)],
    certificate=Path(__file__).with_name("certificate.json"),
)
