"""Random products with few rows or packed weights, whose sums are exact in any order."""

from dataclasses import dataclass, replace

import numpy as np
from harness import graph_module
from hypothesis import strategies as st

from tegula.backends.gpu.gemv_tiling import GemvTiling
from tegula.passes.loop.schedule_catalog import PARAMETERS
from tegula.support.ir.records import set_record
from tegula.support.sizes import Size
from tegula.support.tensors.elements import BF16, F16, F32, I8, U8, Element, TensorSpec, convert

MATMULS = "by columns", "by rows", "batch", "matrix first"
PACKED = "weight only", "blockwise"


@dataclass(frozen=True)
class Product:
    """K is `groups` times `size`, which for packed weights counts words of 4 bytes."""

    kind: str
    rows: int
    columns: int
    groups: int
    size: int
    element: Element = F32
    bits: int = 4
    is_symbolic: bool = False
    tiling: GemvTiling | None = None

    @property
    def depth(self):
        return self.groups * self.size * (32 // self.bits if self.kind in PACKED else 1)

    def _operands(self, rows):
        k, n, groups, element = self.depth, self.columns, self.groups, self.element
        codes = ((n, k * self.bits // 8), U8), ((n, groups), element), ((n, groups), U8)
        operands = {
            "by columns": [((rows, k), element), ((k, n), element)],
            "by rows": [((rows, k), element), ((n, k), element)],
            "batch": [((2, rows, k), element), ((2, k, n), element)],
            "matrix first": [((n, k), element), ((k, rows), element)],
            "weight only": [((rows, k), element), *codes],
            "blockwise": [((rows, k), I8), ((rows, groups), F32), *codes],
        }
        return [TensorSpec(*each) for each in operands[self.kind]]

    def _write(self, x, *others):
        if self.kind in PACKED:
            name = "weight_only_matmul" if self.kind == "weight only" else "int8_blockwise_matmul"
            y = x.op(name, *others, bits=self.bits)
        else:
            x = x if self.element == I8 else -x
            y = x @ (others[0].transpose((1, 0)) if self.kind == "by rows" else others[0])
        if self.tiling:
            set_record(y.value.owner, PARAMETERS, self.tiling)
        return y.cast(F32) + np.arange(y.shape[-1] if self.kind != "matrix first" else 1, dtype="f")

    def module(self):
        """With a pointwise operator on each side."""
        rows = Size.named("m") if self.is_symbolic else self.rows
        return graph_module(self._write, *self._operands(rows))

    def inputs(self):
        rng = np.random.default_rng(self.rows)
        ranges = ((0, 256) if x.element == U8 else (-2, 3) for x in self._operands(self.rows))
        pairs = zip(ranges, self._operands(self.rows), strict=True)
        return [convert(rng.integers(*limits, x.shape), x.element) for limits, x in pairs]

    def with_rows(self, rows):
        return replace(self, rows=rows, is_symbolic=False, tiling=None)


tilings = st.builds(
    GemvTiling,
    rows=st.integers(0, 4),
    columns=st.integers(0, 4),
    column_threads=st.integers(1, 4),
    slices=st.sampled_from([1, 2, 3, 8, 17, 24, 32]),
    adjacent=st.sampled_from([0, 1, 2, 8]),
    unroll=st.integers(0, 3),
)


@st.composite
def products(draw, kind):
    is_packed, is_symbolic = kind in PACKED, draw(st.booleans())
    return Product(
        kind,
        rows=draw(st.integers(1, 19 if is_packed else 8)),
        columns=draw(st.sampled_from([32, 9, 40, 67] + [1, 3] * (kind != "matrix first"))),
        groups=draw(st.sampled_from([4, 1, 3, 18])),
        size=draw(st.sampled_from([4, 1, 5, 8] + [24] * (kind != "blockwise"))),
        element=draw(st.sampled_from([F32, F16, BF16] + [I8] * (not is_packed))),
        bits=draw(st.sampled_from([4, 8] + [2] * (kind == "weight only"))),
        is_symbolic=is_symbolic and kind not in ("batch", "matrix first"),
        tiling=draw(st.none() | tilings) if is_packed or not is_symbolic else None,
    )
