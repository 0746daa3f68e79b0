"""A convolution or a pooling, its tiles, and the boxes that those touch, as plain maths.

Loops go by their names. Each moves every operand in even steps.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....support.devices.npu import WORD_BYTES, MatrixInstruction
from ....support.maths.patches import PatchAxis, contiguous_axes, in_whole_words, patch_axes
from ....support.python.lazy import cached_property


@dataclass(frozen=True)
class WindowOperand:
    """An argument. For each of its `indices`, it has the strides of the loops, in elements."""

    indices: Sequence[Mapping[str, int]]
    size: int
    """Of an element, in bytes."""
    start: int = 0
    is_constant: bool = False
    cycles: float = 0
    """For each vector that the core converts or pads as it comes, and 0 for a plain copy."""
    converted_size: int = 0

    @cached_property
    def strides(self) -> dict[str, int]:
        return {loop: stride for index in self.indices for loop, stride in index.items()}


@dataclass(frozen=True)
class WindowProblem:
    """For each of the `batch`, `pixels` and `filters`, terms are combined over the `taps`.

    A product has a matrix instruction, and its channels are the last of its taps. Otherwise the
    channels are the filters, and a vector of terms takes `term_cycles`.
    """

    extents: Mapping[str, int]
    batch: Sequence[str]
    pixels: Sequence[str]
    filters: Sequence[str]
    taps: Sequence[str]
    image: WindowOperand
    weights: Sequence[WindowOperand]
    others: Sequence[WindowOperand]
    """Those that the epilogue reads."""
    results: Sequence[WindowOperand]
    epilogue_cycles: float
    mac: MatrixInstruction | None = None
    term_cycles: float = 0


class PatchTiling(NamedTuple):
    """A core finishes a tile of these `sizes` at a time.

    So many of the `columns` take neighbouring tiles along each of one or two loops, and so many of
    the `rows` along one. A `patch` of the image, with so many of each tap, comes to L1 at once. Its
    terms are combined in steps of the sizes `step`. With one tap, the DMA makes the windows. A
    step that has all taps may be multiplied in parts, of `depth` terms each.
    """

    sizes: Mapping[str, int]
    columns: Mapping[str, int]
    rows: Mapping[str, int]
    patch: Mapping[str, int]
    step: Mapping[str, int]
    depth: int = 0

    def cores_along(self, loop: str) -> int:
        return self.columns.get(loop, 1) * self.rows.get(loop, 1)


def product_of(sizes: Mapping[str, int], loops: Iterable[str] | None = None) -> int:
    """By default of all the sizes."""
    return math.prod(sizes[loop] for loop in (sizes if loops is None else loops))


class WindowBox(NamedTuple):
    """What one core gets or gives of an operand at once: `bytes`, in runs of `run` bytes."""

    axes: Sequence[PatchAxis]
    strided: Sequence[PatchAxis]
    """The axes along which its runs follow each other."""
    elements: int
    bytes: int
    run: int

    @staticmethod
    def of(operand: WindowOperand, sizes: Mapping[str, int], *, widened: bool) -> "WindowBox":
        axes = patch_axes(
            [PatchAxis.of(loop, stride, sizes.get(loop, 1)) for loop, stride in index.items()]
            for index in operand.indices
        )
        if widened and operand.size < WORD_BYTES:
            axes = in_whole_words(axes, operand.start, WORD_BYTES // operand.size)
        strided = axes[: len(axes) - contiguous_axes(axes)]
        elements, runs = (math.prod(axis.length for axis in own) for own in (axes, strided))
        size = elements * operand.size
        return WindowBox(axes, strided, elements, size, size // runs)
