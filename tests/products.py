"""Random products with few rows or packed weights, whose sums are exact in any order."""

from dataclasses import dataclass, replace

import numpy as np
from harness import graph_module, run
from hypothesis import strategies as st

import tegula
from tegula.backends.gpu.gemv_tiling import GemvTiling
from tegula.dialects.ccuo.operators.shape import Slice
from tegula.passes.loop.schedule_catalog import PARAMETERS
from tegula.support.ir.assumptions import set_assumptions
from tegula.support.ir.records import set_record
from tegula.support.sizes import Size
from tegula.support.sizes.guards import Assumptions
from tegula.support.tensors.elements import BF16, F16, F32, I8, U8, Element, TensorSpec, convert

MATMULS = "by columns", "by rows", "view", "batch", "matrix first"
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
    typical: int | None = None
    """The usual number of rows, if that is symbolic."""
    tiling: GemvTiling | None = None

    @property
    def depth(self):
        return self.groups * self.size * (32 // self.bits if self.kind in PACKED else 1)

    def _operands(self, rows):
        k, n, groups, element = self.depth, self.columns, self.groups, self.element
        codes = ((n, k * self.bits // 8), U8), ((n, groups), element), ((n, groups), U8)
        operands = {
            "by columns": [((rows, k), I8), ((k, n), element)],
            "view": [((rows, k + 1), element), ((k, n), element)],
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
            x = x.cast(self.element)
            x = (
                x.apply(Slice((x.shape[0], self.depth), (0, 1), (1, 1)))
                if self.kind == "view"
                else x
            )
            y = x @ (others[0].transpose((1, 0)) if self.kind == "by rows" else others[0])
        if self.tiling:
            ops = y.value.owner.parent.ops
            (product,) = (op for op in ops if op.name.endswith("matmul"))
            set_record(product, PARAMETERS, self.tiling)
        return y.cast(F32) + np.arange(y.shape[-1] if self.kind != "matrix first" else 1, dtype="f")

    def module(self):
        """With an epilogue. A cast or a view may be its prologue."""
        if self.typical is None:
            return graph_module(self._write, *self._operands(self.rows))
        module = graph_module(self._write, *self._operands(Size.named("m")))
        set_assumptions(module, Assumptions({"m": self.typical}))
        return module

    def inputs(self):
        rng = np.random.default_rng(self.rows)
        ranges = ((0, 256) if x.element == U8 else (-2, 3) for x in self._operands(self.rows))
        pairs = zip(ranges, self._operands(self.rows), strict=True)
        return [convert(rng.integers(*limits, x.shape), x.element) for limits, x in pairs]

    def assert_right(self, model):
        plain = tegula.compile(replace(self, typical=None).module(), target="reference")
        (ours,), (expected,) = (run(each, *self.inputs()) for each in (model, plain))
        np.testing.assert_array_equal(ours, expected, strict=True)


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
    is_packed = kind in PACKED
    typical = draw(st.sampled_from([None, 1, 4] + [128] * (kind not in ("batch", "matrix first"))))
    return Product(
        kind,
        rows=draw(st.integers(1, 19 if is_packed or typical else 8)),
        columns=draw(st.sampled_from([32, 9, 40, 67] + [1, 3] * (kind != "matrix first"))),
        groups=draw(st.sampled_from([4, 1, 3, 18])),
        size=draw(st.sampled_from([4, 1, 5, 8] + [24] * (kind != "blockwise"))),
        element=draw(st.sampled_from([F32, F16, BF16] if is_packed else [F32, F16, BF16, I8])),
        bits=draw(st.sampled_from([4, 8] + [2] * (kind == "weight only"))),
        typical=typical,
        tiling=draw(st.none() | tilings) if is_packed or typical != 128 else None,
    )
