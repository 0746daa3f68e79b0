"""The transposed convolution."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....support.maths.shapes import size_mismatch
from ....support.sizes import is_static, larger, require_at_most
from ....support.tensors.elements import Array, Shape, TensorSpec
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..folding import known_array
from ..graph import Tensor
from ..ops import operator
from ..phases import Polyphase
from ..references import windows
from ..requirements import require_counts, require_each
from ..windows import SlidingWindow, spatial
from .borders import Pad
from .convolution import Filter, require_groups
from .linear import Matmul
from .patches import Fold
from .polyphase import PhasedConvolution


@operator
class ConvTranspose(Filter, Composite):
    """Spreads x [N, C, *image] through filters w [C, M / groups, *kernel], giving [N, M, ...].

    On each axis, element p times tap t is added to element `p * stride + t * dilation`. `pads` are
    then cut off the start of each axis and off its end; a negative one adds zeros. Types are as
    for `conv`, of which this is the transpose.
    """

    name = "conv_transpose"
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    groups: int = 1

    def window(self, x: Sequence[int], w: Sequence[int]) -> SlidingWindow:
        """Over the result before it is cut, with a position for each element of x."""
        sweeps = SlidingWindow.over(tuple(x[2:]), w[2:], self.strides, self.dilations).sweeps
        return SlidingWindow(
            tuple(replace(s, extent=(s.extent - 1) * s.stride + s.span) for s in sweeps)
        )

    def cuts(self, whole: Shape) -> tuple[Shape, Shape, Shape]:
        """The extents that are left, the pads that cut, and the zeros that the others add."""
        rank = len(whole)
        require_each("pads", pads := self.pads or (0,) * 2 * rank, 2 * rank)
        cut, added = (tuple(larger(sign * pad, 0) for pad in pads) for sign in (1, -1))
        return tuple(n - sum(cut[axis::rank]) for axis, n in enumerate(whole)), cut, added

    def infer(self, operands: Specs) -> TensorSpec:
        x, w = operands
        element, whole = self.accumulator_type(x, w), self.window(x.shape, w.shape).extents
        require_groups(self.groups, input=x.shape[1])
        if w.shape[0] != x.shape[1]:
            message = f"needs filters for the {x.shape[1]} channels of {x}, but has {w}"
            raise size_mismatch(message, x.shape[1:2], w.shape[:1])
        for extent in spatial(x):
            require_at_most(1, extent, lambda: f"needs an image with elements, but has {x}")
        left, _, added = self.cuts(whole)
        require_counts(left, f"cannot cut {list(self.pads)} off a result of {list(whole)}")
        size = (n + sum(added[axis :: len(left)]) for axis, n in enumerate(left))
        return TensorSpec((x.shape[0], w.shape[1] * self.groups, *size), element)

    def terms(self, shapes: Sequence[Shape]) -> int:
        return shapes[1][0] // self.groups * math.prod(shapes[1][2:])

    def operations(self, operands: Specs) -> int:
        return 2 * operands[0].count * math.prod(operands[1].shape[1:])

    def reference(self, operands: Arrays) -> Array:
        x, w = operands
        rank = x.ndim - 2
        strides, dilations = (np.array(each or 1) for each in (self.strides, self.dilations))
        size = strides * np.subtract(x.shape[2:], 1) + dilations * np.subtract(w.shape[2:], 1) + 1
        axes = windows.axes_of(size.tolist(), w.shape[2:], replace(self, pads=()))
        matrices = x.reshape(len(x), self.groups, len(w) // self.groups, math.prod(x.shape[2:]))
        filters = windows.by_tap(w, self.groups).swapaxes(2, 3)
        taps = (Matmul().reference([each, matrices]) for each in filters)
        zero = np.zeros((), np.float64 if x.dtype.kind == "f" else np.int64)
        whole = windows.overlap_add(taps, (len(x), w.shape[1] * self.groups), axes, zero)
        pads = self.pads or (0,) * 2 * rank
        before, after = ((0, 0, *(-pad for pad in side)) for side in (pads[:rank], pads[rank:]))
        return Pad(before, after).reference([whole])

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        return self._by_phases(*operands) or self._by_folding(*operands)

    def _by_phases(self, x: Tensor, w: Tensor) -> Tensor | None:
        """This pads x with zeros, which only filters that are known to be finite may meet."""
        filters, rank = known_array(w.value), x.spec.rank - 2
        cuts = (self.pads or (0,) * rank)[:rank]
        if filters is None or not (
            filters.size and is_static(*cuts) and np.isfinite(filters).all()
        ):
            return None
        sweeps, results = self.window(x.shape, w.shape).sweeps, self.infer([x.spec, w.spec]).shape
        # With one element any stride will do, and the window's span needs no padding.
        axes = tuple(
            Polyphase(s.taps, s.span if extent == 1 else s.stride, s.dilation, cut, count)
            for s, extent, cut, count in zip(sweeps, x.shape[2:], cuts, results[2:], strict=True)
        )
        return PhasedConvolution(x, filters, axes, self.groups).written()

    def _by_folding(self, x: Tensor, w: Tensor) -> Tensor:
        window, rank = self.window(x.shape, w.shape), x.spec.rank - 2
        batch, depth = (x.shape[0], self.groups), w.shape[0] // self.groups
        a = w.reshape((self.groups, depth, w.shape[1] * window.taps)).transpose((0, 2, 1))
        b = x.reshape((*batch, depth, math.prod(x.shape[2:])))
        columns = x.graph.apply(Matmul(), a.broadcast((*batch, *a.shape[1:])), b)
        shape = x.shape[0], w.shape[1] * self.groups, *window.kernel, *x.shape[2:]
        left, cut, added = self.cuts(window.extents)
        y = columns.reshape(shape).apply(Fold(left, self.strides, self.dilations, cut))
        return y.apply(Pad((0, 0, *added[:rank]), (0, 0, *added[rank:]))) if any(added) else y

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 3), (2, 1), (1, 0, 2, -1), 2), [draw((2, 4, 3, 5)), draw((4, 3, 3, 2))]
        yield cls(), [draw.special((1, 2, 19)), draw.special((2, 1, 2))]
        yield cls(), [draw((0, 2, 3)), draw((2, 1, 3))]
