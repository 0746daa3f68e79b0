"""Draws matmuls, with what is fused around them and the parameters of the GPU's schedule."""

from dataclasses import dataclass, field

import numpy as np
from harness import graph_module, run
from hypothesis import strategies as st
from xdsl.dialects.builtin import DictionaryAttr
from xdsl.rewriter import InsertPoint, Rewriter

import tegula
from tegula.backends.gpu.gemm_tiling import GemmTiling, obstacle
from tegula.dialects.ccuo.operators.grouped import IndexedMatmul
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.dialects.ccuo.ops import OperatorOp
from tegula.dialects.program.module import allow_flushing
from tegula.dialects.task.ops import TIER, kernels
from tegula.dialects.tile.memory import BufferOp
from tegula.passes.graph.grouping import fusion_of
from tegula.passes.loop.schedule_catalog import PARAMETERS
from tegula.support.devices.gpu import Gpu
from tegula.support.ir.labels import label_of
from tegula.support.ir.records import to_attribute
from tegula.support.ir.rewriting import ops_in
from tegula.support.sizes import Size, evaluated
from tegula.support.tensors.elements import Element, TensorSpec

B, M, N, K = map(Size.named, "bmnk")
DEVICE = "sm_70"  # It has f64, and no instruction for products.
_WEIGHTS = 3  # Of an indexed matmul.


@dataclass
class Product:
    """Operands are small integers, so every order of a sum gives the same result."""

    m: int
    k: int
    n: int
    batch: tuple = ()
    element: str = "f32"
    transposed: str = ""
    """Which of `a`, `b` and the result `c` are."""
    fused: bool = False
    """With a prologue that makes 1 of 0, a bias and a maximum."""
    indexed: bool = False
    parameters: dict = field(default_factory=dict)
    sizes: tuple = ({},)

    @property
    def specs(self):
        a, b = (self.m, self.k), (self.k, self.n)
        a, b = (x[::-1] if name in self.transposed else x for name, x in (("a", a), ("b", b)))
        shapes = (*self.batch, *a), (*((_WEIGHTS,) if self.indexed else self.batch), *b)
        specs = [TensorSpec(shape, Element.named(self.element)) for shape in shapes]
        return specs + [TensorSpec(self.batch, Element.named("i32"))] * self.indexed

    def _turned(self, name, x):
        *batch, rows, columns = range(len(self.batch) + 2)
        return x.transpose((*batch, columns, rows)) if name in self.transposed else x

    def module(self):
        def write(a, b, *ids):
            a, b = self._turned("a", a + 1 if self.fused else a), self._turned("b", b)
            c = a.graph.apply(IndexedMatmul() if ids else Matmul(), a, b, *ids)
            return self._turned("c", (c + 2).op("maximum", c * 2) if self.fused else c)

        module = graph_module(write, *self.specs)
        allow_flushing(module)  # So that floats get tensor cores.
        ops = ops_in(module, OperatorOp)
        (product,) = (op for op in ops if op.CONTRACT in (Matmul, IndexedMatmul))
        if self.parameters:
            values = {name: to_attribute(value) for name, value in self.parameters.items()}
            product.attributes[PARAMETERS] = DictionaryAttr(values)
        if self.fused:  # `fuse` would leave the prologue out, since its elements are read again.
            *body, end = product.parent.ops
            Rewriter.insert_op(fusion := fusion_of(body), InsertPoint.before(end))
            end.operands = fusion.results
            for op in reversed(body):
                Rewriter.erase_op(op)
        return module

    def mapped(self, device=DEVICE):
        """Its kernel has the GEMM's schedule, and its barriers."""
        module, passes = self.module(), tegula.pipeline(f"gpu{{device={device}}}")
        tegula.apply(module, passes.stop(before="tile-to-vector"))
        assert any(map(is_gemm, kernels(module)))
        return module

    def operands(self, sizes):
        """One element of each is infinite, which zeros in a tail would turn into NaN."""
        rng, arrays = np.random.default_rng(0), []
        for spec in self.specs:
            shape = [evaluated(extent, sizes) for extent in spec.shape]
            least = 0 if spec.element.kind == "unsigned" else -2
            arrays.append(rng.integers(least, _WEIGHTS, shape).astype(spec.element.dtype))
            if spec.element.is_float and arrays[-1].size:
                arrays[-1].flat[-1] = np.inf
        return arrays

    def expected(self, a, b, ids=None):
        wide = np.float64 if self.specs[0].element.is_float else np.int64
        a, b = self._turned("a", a.astype(wide) + self.fused), self._turned("b", b.astype(wide))
        with np.errstate(invalid="ignore"):
            c = np.einsum("...ik,...kj->...ij", a, b if ids is None else b[np.maximum(ids, 0)])
            c = c if ids is None else np.where((ids >= 0)[:, None, None], c, 0)
            return self._turned("c", np.maximum(c + 2, c * 2) if self.fused else c)

    def check(self, model):
        for sizes in self.sizes:
            operands = self.operands(sizes)
            (result,) = run(model, *operands)
            expected = self.expected(*operands).astype(result.dtype).astype(np.float64)
            np.testing.assert_array_equal(result.astype(np.float64), expected, str(sizes))


def is_gemm(kernel):
    labels = (label_of(buffer.result) or "" for buffer in ops_in(kernel, BufferOp))
    return kernel.attributes[TIER].value.data == 3 and any(x.endswith("a.local") for x in labels)


EXAMPLES = {
    "tails": Product(19, 21, 37, fused=True, parameters={"depth": 8, "slices": 1}),
    "slices": Product(12, 72, 20, transposed="b", parameters={"depth": 16, "slices": 4}),
    "parts": Product(12, 70, 20, (2,), fused=True, parameters={"depth": 8, "parts": 4}),
    "all transposed": Product(36, 24, 12, (2, 1), "bf16", "abc"),
    "bytes": Product(17, 64, 32, element="ui8"),
    "one slab": Product(9, 3, 9, element="f64"),
    "indexed": Product(10, 20, 12, (5,), "f16", fused=True, indexed=True),
    "indexed, any rows": Product(M, 20, 12, (B,), indexed=True, sizes=({"b": 4, "m": 11},)),
    "any sizes": Product(
        M,
        K,
        N,
        (B,),
        fused=True,
        sizes=(
            {"b": 2, "m": 33, "k": 41, "n": 18},
            {"b": 1, "m": 9, "k": 0, "n": 1},
            {"b": 1, "m": 10, "k": 1, "n": 9},
            {"b": 0, "m": 9, "k": 5, "n": 9},
        ),
    ),
}


def _is_possible(parameters):
    return not obstacle(GemmTiling(**parameters), 8, Gpu())


@st.composite
def _parameters(draw):
    slices, parts = draw(st.sampled_from([(1, 1), (2, 1), (8, 1), (1, 2), (1, 5)]))
    sizes = {name: draw(st.sampled_from([16, 4, 32, 64])) for name in ("rows", "columns")}
    sizes |= {f"thread_{name}": draw(st.sampled_from([4, 1, 2, 8])) for name in ("rows", "columns")}
    return sizes | {"depth": draw(st.sampled_from([8, 2, 16])), "slices": slices, "parts": parts}


@st.composite
def products(draw):
    extents = st.integers(9, 70) | st.sampled_from([12, 16, 32, 64, 80])
    m, k, n = draw(extents), draw(extents | st.integers(2, 8)), draw(extents)
    element = draw(st.sampled_from(["f32", "f32", "f16", "bf16", "f64", "i8", "ui8", "i32", "i64"]))
    batch = draw(st.sampled_from([(), (), (2,), (1, 3)]))
    product = Product(
        *(m, k, n, batch, element),
        transposed="".join(name for name in "abc" if draw(st.booleans())),
        fused=draw(st.booleans()),
        indexed=len(batch) == 1 and "f" in element and draw(st.booleans()),
        parameters=draw(st.just({}) | _parameters().filter(_is_possible)),
    )
    if names := draw(st.sampled_from(["", "", "", "m", "k", "n", "mkn"])):
        for name in names:
            setattr(product, name, Size.named(name))
        product.sizes = {"m": m, "k": k, "n": n}, {"m": 9, "k": 1, "n": 13}
    return product
