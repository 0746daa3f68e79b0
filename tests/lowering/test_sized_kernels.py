"""Kernels with sizes, compiled once, against NumPy at every length."""

from pathlib import Path

import numpy as np
import pytest

import tegula
from tegula.backends.cpu.native import NativeKernels
from tegula.dialects.task.ops import kernels
from tegula.dialects.tile.interpreter import interpret
from tegula.driver.text import read_text, write_text
from tegula.support.errors import TegulaError

A, FLAT = 'memref<?x?xf32, "m, n">', 'memref<?xf32, "m * n">'
ROWS = 'memref<?xf32, "m">'


def kernel_text(result, body):
    return f"func.func @k(%a: {A}, %out: {result}) {{\n{body}\nreturn\n}}"


def sums(marks):
    return kernel_text(
        ROWS,
        f"""tile.for %i to "m" bind threads {{
          tile.for %j to "n" {marks} {{
            %x = tile.load %a[%i, %j] : {A}
            tile.store add %x, %out[%i] : {ROWS}
        }} }}""",
    )


def copy(index, marks, result=FLAT):
    return kernel_text(
        result,
        f"""tile.for %i to "m * n" {marks} {{
          %x = tile.load %a[{index}] : {A}
          tile.store %x, %out[%i] : {result}
        }}""",
    )


CASES = {
    "reduction": (sums("vector 8 unroll 2"), lambda a: a.sum(1)),
    "unrolled": (sums("unroll 4"), lambda a: a.sum(1)),
    "odd width": (sums("vector 48"), lambda a: a.sum(1)),
    "triangle": (sums("where %j <= %i vector 8"), lambda a: np.tril(a).sum(1)),
    "late start": (sums("where %j >= %i, %j > 1 vector 4"), lambda a: np.triu(a)[:, 2:].sum(1)),
    "condition on a size": (sums('where "n" < 9 vector 4'), lambda a: a.sum(1) * (a.shape[1] < 9)),
    "reshape": (copy('%i floordiv "n", %i mod "n"', "bind threads vector 16"), np.ravel),
    "transpose": (copy('%i mod "m", %i floordiv "m"', "vector 8"), lambda a: a.T.ravel()),
    "reversed": (
        copy('"m - 1" - %i floordiv "n", "n - 1" - %i mod "n"', "vector 8"),
        lambda a: a.ravel()[::-1],
    ),
    "every second": (
        kernel_text(
            ROWS,
            f"""tile.for %i to "m" {{ tile.for %j to "(n + 1) // 2" vector 8 {{
              %x = tile.load %a[%i, "n - 1" - %j * 2] : {A}
              tile.store add %x, %out[%i] : {ROWS}
            }} }}""",
        ),
        lambda a: a[:, ::-2].sum(1),
    ),
    "columns": (
        kernel_text(
            ROWS,
            f"""tile.for %j to "n" {{ tile.for %i to "m" vector 8 {{
              %x = tile.load %a[%i, %j] : {A}
              tile.store add %x, %out[%i] : {ROWS}
            }} }}""",
        ),
        lambda a: a.sum(1),
    ),
    "masked": (
        kernel_text(
            ROWS,
            f"""%n = tile.apply ["n"]
            %zero = arith.constant 0 : index
            %any = arith.cmpi sgt, %n, %zero : index
            tile.for %i to "m" {{
              %x = tile.load %a[%i, "n - 1"] if %any : {A}
              tile.store %x, %out[%i] : {ROWS}
            }}""",
        ),
        lambda a: a[:, -1:].sum(1),
    ),
    "upstream": (
        """func.func @k(%a: memref<?x?xf32>, %out: memref<?xf32>) {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %m = memref.dim %a, %c0 : memref<?x?xf32>
          %n = memref.dim %a, %c1 : memref<?x?xf32>
          scf.for %i = %c0 to %m step %c1 {
            scf.for %j = %c0 to %n step %c1 {
              %x = memref.load %a[%i, %j] : memref<?x?xf32>
              memref.store %x, %out[%i] : memref<?xf32>
          } }
          return
        }""",
        lambda a: a[:, -1:].sum(1),
    ),
}


def native(kernel):
    code = NativeKernels([kernel])

    def run(a, out):
        sizes = dict(zip(["m", "n", "arg0.0", "arg0.1"], a.shape * 2, strict=True))
        values = [sizes[name] for name in code.exports.sizes_of(0)]
        code.call(0, [a.ctypes.data, out.ctypes.data, *values])

    return run


def forms(text):
    """Native, interpreted, and interpreted after it was lowered, printed and read again."""
    module = read_text(text, "k.mlir", Path())
    (kernel,) = kernels(module.clone())
    tegula.apply(module, "tile-to-vector")
    (lowered,) = kernels(read_text(write_text(module), "lowered.mlir", Path()))
    assert "tegula.guards" not in module.attributes
    return [native(kernel), *(lambda *x, k=k: interpret(k, x) for k in (kernel, lowered))]


@pytest.mark.parametrize("case", CASES)
def test_one_kernel_is_right_at_every_size(case):
    text, expected = CASES[case]
    for run in forms(text):
        for shape in [(0, 0), (0, 3), (3, 0), (1, 1), (2, 8), (5, 16), (11, 7), (19, 101)]:
            a = np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)
            out = np.zeros(len(expected(a)) + 64, np.float32)
            run(a, out[:-64])
            np.testing.assert_array_equal(out, [*expected(a), *[0] * 64], str(shape))


@pytest.mark.parametrize(
    ("index", "shape", "message"),
    [
        ("%i, 5", (2, 3), "index 5 is out of range for an axis of 3"),
        ('%i, %i mod "n"', (2, 0), "index 0 is out of range for an axis of 0"),
    ],
)
def test_an_access_that_only_some_sizes_allow_is_checked(index, shape, message):
    body = f"""tile.for %i to "m" vector 4 {{
      %x = tile.load %a[{index}] : {A}
      tile.store %x, %out[%i] : {ROWS}
    }}"""
    for run in forms(kernel_text(ROWS, body)):
        run(np.ones((2, 6), np.float32), np.zeros(2, np.float32))
        with pytest.raises(TegulaError, match=message):
            run(np.ones(shape, np.float32), np.zeros(2, np.float32))


@pytest.mark.parametrize(
    ("loop", "index"),
    [('2 where %i mod "n" < 1', "0"), ('"(n - 3) * (n - 3)" where %i < 2', '%i mod "n - 3"')],
)
def test_no_proof_rests_on_a_divisor_that_is_not_positive(loop, index):
    body = f"""tile.for %r to "m" {{
      tile.for %i to {loop} {{
        %x = tile.load %a[%r, {index}] : {A}
        tile.store %x, %out[%r] : {ROWS}
      }}
    }}"""
    for run in forms(kernel_text(ROWS, body)):
        run(np.ones((2, 6), np.float32), np.zeros(2, np.float32))
        with pytest.raises(TegulaError, match="index 0 is out of range"):
            run(np.ones((2, 0), np.float32), np.zeros(2, np.float32))
