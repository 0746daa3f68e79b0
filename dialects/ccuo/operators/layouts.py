"""Operators that move elements between the channels, the image and blocks."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import ceil_div, inverse_permutation
from ....support.tensors.elements import Array, Shape, TensorSpec
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..references.layouts import stored_index
from ..requirements import require_counts, require_divisible
from .borders import Pad
from .rearranging import Rearrangement
from .shape import Slice

# The axes of [N, C, H, row, W, column], in the order that they have once blocks are channels.
_DEPTH_ORDERS = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}


class _BlockShuffle(Rearrangement):
    block: int
    mode: str

    @abstractmethod
    def _reshaped(self, x: TensorSpec) -> Shape: ...

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        if self.mode not in _DEPTH_ORDERS:
            raise TegulaError(f"knows {' and '.join(_DEPTH_ORDERS)}, but not '{self.mode}'")
        if x.rank != 4 or self.block < 1:
            raise TegulaError(
                f"needs [N, C, H, W] and a block above 0, but has {x} and {self.block}"
            )
        return x.reshaped(self._reshaped(x))

    def _places(self, spatial: Shape) -> tuple[Array, ...]:
        """Where each element of the image is, once blocks are channels."""
        n, c, h, w = np.indices(spatial, sparse=True)
        cell = h % self.block * self.block + w % self.block
        channel = cell * spatial[1] + c if self.mode == "DCR" else c * self.block**2 + cell
        return n, channel, h // self.block, w // self.block

    def _split(self, spatial: Shape) -> Shape:
        n, c, h, w = spatial
        return n, c, h // self.block, self.block, w // self.block, self.block


@operator
class DepthToSpace(_BlockShuffle):
    """Spreads the channels of [N, C, H, W] over squares of `block` by `block` pixels.

    In the mode DCR a channel's number gives the row in the square, the column and the new channel,
    in falling order of significance. In CRD, which is a pixel shuffle, the new channel comes first.
    """

    name = "depth_to_space"
    block: int
    mode: str = "DCR"

    def _reshaped(self, x: TensorSpec) -> Shape:
        n, c, h, w = x.shape
        square = self.block**2
        require_divisible(c, square, lambda: f"needs a multiple of {square} channels, but has {x}")
        return n, c // self.block**2, h * self.block, w * self.block

    def reference(self, operands: Arrays) -> Array:
        (x,), (n, c, h, w), side = operands, operands[0].shape, self.block
        return x[self._places((n, c // side**2, h * side, w * side))]

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,), order = operands, _DEPTH_ORDERS[self.mode]
        shape = self._reshaped(x.spec)
        split = x.reshape(self._split(shape)[axis] for axis in order)
        return split.transpose(inverse_permutation(order)).reshape(shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(2), [draw.special((2, 12, 3, 5))]
        yield cls(3, "CRD"), [draw((1, 18, 2, 7))]
        yield cls(2), [draw((1, 4, 0, 1))]


@operator
class SpaceToDepth(_BlockShuffle):
    """Gathers squares of `block` by `block` pixels into channels, undoing `depth_to_space`."""

    name = "space_to_depth"
    block: int
    mode: str = "DCR"

    def _reshaped(self, x: TensorSpec) -> Shape:
        n, c, h, w = x.shape
        rule = f"a height and a width that {self.block} divides"
        for extent in (h, w):
            require_divisible(extent, self.block, lambda: f"needs {rule}, but has {x}")
        return n, c * self.block**2, h // self.block, w // self.block

    def reference(self, operands: Arrays) -> Array:
        (x,), (n, c, h, w), side = operands, operands[0].shape, self.block
        result = np.empty((n, c * side**2, h // side, w // side), x.dtype)
        result[self._places(x.shape)] = x
        return result

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,) = operands
        split = x.reshape(self._split(x.shape))
        return split.transpose(_DEPTH_ORDERS[self.mode]).reshape(self._reshaped(x.spec))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(2), [draw.special((2, 3, 6, 10))]
        yield cls(3, "CRD"), [draw((1, 2, 6, 21))]
        yield cls(2), [draw((1, 1, 0, 2))]


FRACTAL_ROWS = 16
PLAIN, CHANNELS_LAST, BLOCKED = "ND", "NHWC", "NC1HWC0"


@dataclass(frozen=True)
class _Blocked:
    """How a layout stores a plain shape: axes are split in two, reordered, and maybe joined."""

    padded: Shape
    split: Shape
    order: Shape
    stored: Shape


def _blocked(layout: str, shape: Shape, c0: int) -> _Blocked:
    rows = FRACTAL_ROWS
    match layout, shape:
        case "ND", _:
            return _Blocked(shape, shape, tuple(range(len(shape))), shape)
        case "NHWC", (n, c, *image) if image:
            order = 0, *range(2, len(shape)), 1
            return _Blocked(shape, shape, order, (n, *image, c))
        case "NC1HWC0", (n, c, *image) if image:
            c1 = ceil_div(c, c0)
            return _Blocked(
                padded=(n, c1 * c0, *image),
                split=(n, c1, c0, *image),
                order=(0, 1, *range(3, len(shape) + 1), 2),
                stored=(n, c1, *image, c0),
            )
        case "FRACTAL_NZ", (*batch, m, n):
            m1, n1, first = ceil_div(m, rows), ceil_div(n, c0), len(batch)
            return _Blocked(
                padded=(*batch, m1 * rows, n1 * c0),
                split=(*batch, m1, rows, n1, c0),
                order=(*range(first), first + 2, first, first + 1, first + 3),
                stored=(*batch, n1, m1, rows, c0),
            )
        case "FRACTAL_Z", (n, c, h, w):
            n1, c1 = ceil_div(n, rows), ceil_div(c, c0)
            return _Blocked(
                padded=(n1 * rows, c1 * c0, h, w),
                split=(n1, rows, c1, c0, h, w),
                order=(2, 4, 5, 0, 1, 3),
                stored=(c1 * h * w, n1, rows, c0),
            )
        case _:
            known = (
                "ND, FRACTAL_NZ of 2 axes or more, NHWC and NC1HWC0 of 3 or more, FRACTAL_Z of 4"
            )
            raise TegulaError(f"knows {known}, but not '{layout}' of {list(shape)}")


@operator
class TransData(Rearrangement):
    """Stores a tensor in another layout, from `source` to `target`. `block` is the width C0.

    ND is the plain layout. NHWC stores [N, C, *image] as [N, *image, C], and NC1HWC0 as
    [N, C1, *image, C0]. FRACTAL_NZ stores [..., M, N] as [..., N1, M1, 16, C0]. FRACTAL_Z stores
    weights of [N, C, H, W] as [C1 H W, N1, 16, C0]. Ragged blocks are filled up with zeros, and
    what fills those of x is ignored. `plain` is the shape in ND, which only a blocked x needs.
    """

    name = "trans_data"
    source: str
    target: str
    block: int = 16
    plain: tuple[int, ...] = ()

    def _plain(self, shape: Shape) -> Shape:
        if self.source == CHANNELS_LAST and not self.plain:
            return shape[:1] + shape[-1:] + shape[1:-1]
        return shape if self.source == PLAIN and not self.plain else self.plain

    def _layouts(self, shape: Shape) -> Iterator[_Blocked]:
        return (_blocked(x, self._plain(shape), self.block) for x in (self.source, self.target))

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands

        def refusal() -> str:
            return f"cannot cut {list(self._plain(x.shape))} into blocks of {self.block}"

        require_counts((self.block - 1, *self.plain), refusal)
        source, target = self._layouts(x.shape)
        if source.stored != x.shape:
            stored = f"{list(self.plain)} in {self.source} is {list(source.stored)}"
            raise TegulaError(f"has {x}, but {stored}")
        return x.reshaped(target.stored)

    def reference(self, operands: Arrays) -> Array:
        (x,) = operands
        if self.source == "NHWC":
            x = np.moveaxis(x, -1, 1)
        elif self.source != "ND":
            x = x[*stored_index(self.source, self.plain, self.block)]
        result = np.zeros(self.infer([TensorSpec.of(operands[0])]).shape, x.dtype)
        result[*stored_index(self.target, x.shape, self.block)] = x
        return result

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,), (source, target) = operands, self._layouts(operands[0].shape)
        plain = self._plain(x.shape)
        x = x.reshape(source.split[axis] for axis in source.order).transpose(
            inverse_permutation(source.order)
        )
        x = x.reshape(source.padded)
        x = x if x.shape == plain else x.apply(Slice.leading(plain))
        filling = tuple(padded - own for padded, own in zip(target.padded, plain, strict=True))
        x = x.apply(Pad((0,) * len(plain), filling)) if any(filling) else x
        return x.reshape(target.split).transpose(target.order).reshape(target.stored)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(PLAIN, "FRACTAL_NZ", 8), [draw.special((2, 19, 11))]
        yield cls("NC1HWC0", "FRACTAL_Z", 4, (17, 5, 2, 3)), [draw((17, 2, 2, 3, 4))]
        yield cls("FRACTAL_Z", PLAIN, 4, (3, 5, 1, 2)), [draw((4, 1, 16, 4))]
        yield cls(PLAIN, "NC1HWC0"), [draw((1, 0, 2, 2))]
        yield cls("NHWC", "NC1HWC0", 2), [draw((2, 7, 3))]
        yield cls("FRACTAL_NZ", "NHWC", 4, (2, 17, 5)), [draw((2, 2, 2, 16, 4))]
