"""Draws attentions, with their operands and the parameters of the GPU's schedule."""

from dataclasses import dataclass, field

import numpy as np
from harness import graph_module, run
from hypothesis import strategies as st
from xdsl.dialects.builtin import DictionaryAttr

import tegula
from tegula.dialects.ccuo.operators.attention import NO_MASK, Attention, FlashAttention
from tegula.dialects.ccuo.ops import OperatorOp
from tegula.dialects.task.ops import TIER, kernels
from tegula.passes.loop.schedule_catalog import PARAMETERS
from tegula.support.ir.records import to_attribute
from tegula.support.ir.rewriting import ops_in
from tegula.support.sizes import Size, evaluated
from tegula.support.tensors.elements import BF16, F16, F32, F64, Element, TensorSpec

M, N = map(Size.named, "mn")
STREAM = np.array([3, 1000])


@dataclass
class Case:
    """`mask` is its type and, for each of the scores' axes, whether it has that one."""

    contract: object
    queries: int
    keys: int
    width: int = 8
    value_width: int = 8
    heads: tuple = (1, 2, 1)
    """The batch, the heads, and those of the keys."""
    element: Element = F32
    mask: tuple | None = None
    parameters: dict = field(default_factory=dict)
    sizes: tuple = ({},)

    @property
    def specs(self):
        (batch, heads, key_heads), scores = self.heads, (*self.heads[:2], self.queries, self.keys)
        shapes = [(batch, heads, self.queries, self.width)]
        shapes += [(batch, key_heads, self.keys, n) for n in (self.width, self.value_width)]
        specs = [TensorSpec(shape, self.element) for shape in shapes]
        specs += [TensorSpec((batch,), Element.named("i64"))] * 2
        if self.mask:
            shape = tuple(n if has else 1 for n, has in zip(scores, self.mask[1], strict=True))
            specs.append(TensorSpec(shape, Element.named(self.mask[0])))
        return specs

    @property
    def _further(self):
        return [STREAM] if isinstance(self.contract, FlashAttention) else []

    def module(self):
        def write(q, k, v, offsets, lengths, mask=None):
            mask, further = mask or q.graph.constant(NO_MASK), map(q.graph.constant, self._further)
            return q.graph.apply_all(self.contract, [q, k, v, mask, offsets, lengths, *further])

        module = graph_module(write, *self.specs)
        if self.parameters:
            values = {name: to_attribute(value) for name, value in self.parameters.items()}
            ops_in(module, OperatorOp)[-1].attributes[PARAMETERS] = DictionaryAttr(values)
        return module

    def mapped(self, device="generic"):
        """Its kernel has the schedule for attention, and its barriers."""
        module, passes = self.module(), tegula.pipeline(f"gpu{{device={device}}}")
        tegula.apply(module, passes.stop(before="tile-to-vector"))
        assert [each.attributes[TIER].value.data for each in kernels(module)] == [3]
        return module

    def operands(self, sizes):
        """What the lengths hide is not finite."""
        rng = np.random.default_rng(0)
        shapes = [[evaluated(extent, sizes) for extent in spec.shape] for spec in self.specs]
        q, k, v = (rng.standard_normal(x).astype(self.element.dtype) for x in shapes[:3])
        queries, keys = q.shape[2], k.shape[2]
        offsets = keys - queries - np.arange(len(q)) * 3
        lengths = keys - rng.integers(0, keys // 4 + 1, len(q))
        for sequence, length in enumerate(lengths):
            k[sequence, :, length:], v[sequence, :, length:] = np.nan, np.inf
        if not self.mask:
            return [q, k, v, offsets, lengths]
        mask, dtype = rng.random(shapes[-1]) < 0.8, self.specs[-1].element.dtype
        terms = np.where(mask, rng.standard_normal(mask.shape), -np.inf)
        return [q, k, v, offsets, lengths, mask if dtype == np.bool_ else terms.astype(dtype)]

    def check(self, model):
        for sizes in self.sizes:
            q, k, v, offsets, lengths, *mask = inputs = self.operands(sizes)
            operands = [q, k, v, *(mask or [NO_MASK]), offsets, lengths, *self._further]
            assert self.contract.violation(operands, run(model, *inputs)) is None, sizes


EXAMPLES = {
    "tiles with tails": Case(
        Attention(0.3, causal=True), 19, 41, 12, 6, mask=("f32", (1, 0, 1, 1))
    ),
    "decoding": Case(Attention(0.3), 1, 70, 16, 16, parameters={"keys": 32, "threads": 16}),
    "one query in a block": Case(
        Attention(0.3, causal=True), 1, 9, heads=(2, 1, 1), parameters={"queries": 8}
    ),
    "a cache of any length": Case(
        Attention(0.3, causal=True),
        M,
        M + N,
        mask=("i1", (0, 0, 1, 1)),
        sizes=({"m": 21, "n": 0}, {"m": 1, "n": 300}, {"m": 7, "n": 2}, {"m": 8, "n": 130}),
    ),
}


@st.composite
def _contracts(draw, mask):
    rules = {
        "scale": 0.3,
        "causal": draw(st.booleans()),
        "left_window": draw(st.sampled_from([-1, -1, 0, 13])),
        "right_window": draw(st.sampled_from([-1, -1, 5])),
        "softcap": draw(st.sampled_from([0.0, 0.0, 2.0])),
        "softmax": draw(st.sampled_from(["masked", "plain", "guarded"])),
    }
    if draw(st.integers(0, 3)) == 3:
        return FlashAttention(**rules, dropout=draw(st.sampled_from([0.0, 0.25])))
    is_added = mask and mask[0] != "i1" and draw(st.booleans())
    return Attention(**rules, sum_type="f32" * bool(is_added), rounds_weights=draw(st.booleans()))


@st.composite
def _parameters(draw):
    threads = draw(st.sampled_from([4, 16, 24, 64]))
    return {
        "queries": draw(st.sampled_from([0, 1, 2, 8, 12, 16])),
        "keys": draw(st.sampled_from([0, 2, 7, 16, 32])),
        "threads": threads,
        "across": draw(st.sampled_from([0, *(n for n in (1, 2, 3, 4, 8) if threads % n == 0)])),
    }


@st.composite
def cases(draw, most=80):
    """`most` bounds the keys and the widths."""
    axes = st.tuples(*[st.booleans()] * 4)
    mask = draw(st.none() | st.tuples(st.sampled_from(["i1", "f32"]), axes))
    queries, keys = draw(st.integers(1, most // 2)), draw(st.integers(1, most))
    widths = st.sampled_from([n for n in (8, 1, 3, 6, 16, 20, 32, 64, 80) if n <= most])
    case = Case(
        draw(_contracts(mask)),
        queries,
        keys,
        draw(widths),
        draw(widths),
        draw(st.sampled_from([(1, 1, 1), (2, 2, 1), (1, 4, 2)])),
        draw(st.sampled_from([F32, F32, F16, BF16, F64])),
        mask,
        draw(st.just({}) | _parameters()),
    )
    if draw(st.integers(0, 2)) == 2:
        case.queries, case.keys = M, M + N
        case.sizes = {"m": queries, "n": keys}, {"m": 1, "n": keys}, {"m": 9, "n": 0}
    return case
