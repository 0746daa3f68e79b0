"""Describes a convolution's or a pooling's kernel, for the plain maths that chooses its tiles."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import IndexType, i1
from xdsl.ir import Operation

from ....dialects.tile.dependence import describe_access
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, LoadOp, StoreOp
from ....passes.aie.costs.issue import added_up, busiest_slot, issued_ops, issues_of
from ....passes.aie.costs.window_tiling import WindowOperand, WindowProblem
from ....passes.loop.patches import conversions, converted_element
from ....passes.loop.relabeling import with_labels
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import WORD_BYTES, MatrixInstruction, Npu
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import error_at
from ....support.maths.affine import Affine
from ....support.maths.shapes import row_major
from ....support.tensors.elements import Element
from .product_parts import argument_accesses, argument_position

TOTAL = "total"


class WindowLoops(NamedTuple):
    """Those around the update of the accumulator, outermost first, and the load of the image."""

    batch: Sequence[ForOp]
    pixels: Sequence[ForOp]
    filters: Sequence[ForOp]
    taps: Sequence[ForOp]
    image: LoadOp
    update: StoreOp
    factor: Element | None = None
    """The type in which a product multiplies."""


def has_windows(loops: WindowLoops) -> bool:
    """Whether a product's A is padded, or its rows overlap, are unevenly spaced or have seams."""
    (i,), (k,), image = loops.pixels, loops.taps, loops.image
    down, along = (image.position.stride(loop.index) for loop in (i, k))
    if down is None or along is None:
        return True
    step, length = min((abs(down), i.trips), (abs(along), k.trips))
    return image.mask is not None or 0 < max(abs(down), abs(along)) < step * length


def _along(index: Affine, loop: ForOp, iterations: int) -> np.ndarray:
    """In the first iterations of `loop`, and the first of all others."""
    steps = np.arange(iterations)
    return np.broadcast_to(
        index.evaluate(lambda x: steps if x.key is loop.index else 0), iterations
    )


def _digits(load: LoadOp, indices: Sequence[Affine], loop: ForOp) -> list[int]:
    """The extents of the loops that a flattened one stands for, in which indices move evenly."""
    values, extents = np.stack([_along(x, loop, loop.trips) for x in indices], 1), list[int]()
    while len(values) > 1:
        steps = np.diff(values, axis=0)
        seams = np.flatnonzero((steps != steps[0]).any(1))
        extents.insert(0, int(seams[0]) + 1 if len(seams) else len(values))
        if len(values) % extents[0]:
            raise error_at(load, f"{describe_access(load)} does not move as windows do")
        values = values[:: extents[0]]
    return extents


def _unflattened(
    kernel: Kernel, loops: WindowLoops, indices: Sequence[Affine], rank: int
) -> tuple[Kernel, list[list[str]]]:
    """With a loop for each axis of the batch, the pixels, the filters and the taps, and those.

    Loops of one iteration give the pixels and the taps at least `rank` axes each.
    """
    own = {"batch": loops.batch, "pixel": loops.pixels, "filter": loops.filters, "tap": loops.taps}
    labels = {x: f"{stem}{n}" for stem, group in own.items() for n, x in enumerate(group)}
    wanted = {loop.index: label for loop, label in labels.items()} | {loops.update.buffer: TOTAL}
    kernel = with_labels(kernel, wanted, ["patch", "windows", "weights"])
    names = [[labels[loop] for loop in loops.batch]]
    for group, least in (loops.pixels, rank), (loops.filters, 1), (loops.taps, rank):
        digits = [_digits(loops.image, indices, loop) or [1] for loop in group]
        missing = least - sum(map(len, digits))
        digits[0] = [1] * missing + digits[0]
        axes: list[str] = []
        for loop, extents in zip(group, digits, strict=True):
            label = labels[loop]
            if len(extents) == 1:
                axes.append(label)
            else:
                kernel = kernel.tile({label: extents[1:]})
                axes += (f"{label}.{n}" for n in range(len(extents)))
        names.append(axes)
    return kernel, names


def vector_cycles(ops: Iterable[Operation], npu: Npu) -> float:
    """Of scalar ops, once they are in a loop of vectors of 32 bits."""
    return max(busiest_slot(added_up(issues_of(op, npu) for op in issued_ops(ops))), 1)


class WindowParts:
    """`kernel` has a loop for each axis. `image` and the like are positions of its arguments."""

    def __init__(
        self, kernel: Kernel, loops: WindowLoops, constants: Container[int], rank: int
    ) -> None:
        load, image = loops.image, argument_position(loops.image)
        is_plain = loops.factor is not None and len(conversions(load, narrow=True)) == 1
        self.is_matrix = is_plain and not load.mask and _has_whole_rows(loops)
        """Whether the image's rows are the windows."""
        indices = [load.position] if self.is_matrix and not has_windows(loops) else load.expressions
        self.kernel, names = _unflattened(kernel, loops, indices, rank)
        self._names, self._constants = names, constants
        self._loops = {name: self.kernel.loops(name)[0] for group in names for name in group}
        taps = [self._loops[name] for name in names[-1]]
        self._terms, outer = list(taps[-1].block.ops), loops_around(taps[0])[-1]
        self._epilogue = [op for op in outer.block.ops if op is not taps[0]]
        reads = _distinct(argument_accesses(taps[:1]))
        self.image, self.weights = image, [key for key in reads if key != image]
        self._reads = {key: load for key, load in reads.items() if isinstance(load, LoadOp)}
        self._finishing = _distinct(argument_accesses(self._epilogue))
        self.others = [key for key, x in self._finishing.items() if isinstance(x, LoadOp)]
        self.results = [key for key in self._finishing if key not in self.others]

    def problem(self, mac: MatrixInstruction | None, npu: Npu) -> WindowProblem:
        image, *weights = (self._converted(x, mac, npu) for x in (self.image, *self.weights))
        others, results = (
            [self._operand(self._finishing[key]) for key in keys]
            for keys in (self.others, self.results)
        )
        converting = {op for load in self._reads.values() for op in conversions(load)[1:]}
        terms = (op for op in self._terms if op not in converting and not _is_test(op))
        batch, pixels, filters, taps = self._names
        return WindowProblem(
            extents={name: loop.trips for name, loop in self._loops.items()},
            batch=batch,
            pixels=pixels,
            filters=filters,
            taps=taps,
            image=image,
            weights=weights,
            others=others,
            results=results,
            epilogue_cycles=vector_cycles(self._epilogue, npu),
            mac=mac,
            term_cycles=vector_cycles(terms, npu),
        )

    def _converted(self, key: int, mac: MatrixInstruction | None, npu: Npu) -> WindowOperand:
        load = self._reads[key]
        ops = conversions(load, narrow=mac is not None)
        cycles = vector_cycles(ops, npu) if load.mask or ops[1:] else 0
        operand = self._operand(load, by_axis=key == self.image and not self.is_matrix)
        return replace(operand, cycles=cycles, converted_size=converted_element(ops).size)

    def _operand(self, access: AccessOp, *, by_axis: bool = False) -> WindowOperand:
        spec, indices = spec_of(access.buffer), {loop.index for loop in self._loops.values()}
        if any(var.key not in indices for var in access.position.variables()):
            raise error_at(access, f"data decide where {describe_access(access)} is")
        if spec.element.size > WORD_BYTES:
            raise error_at(access, f"the cores have no vectors of {spec.element}")
        axes = zip(access.expressions, row_major(spec.shape), strict=True)
        terms = [index * pitch for index, pitch in axes] if by_axis else [access.position]
        strides = [_strides(term, self._loops) for term in terms]
        start = access.position.evaluate(lambda _: 0)
        return WindowOperand(
            strides, spec.element.size, start, argument_position(access) in self._constants
        )


def _has_whole_rows(loops: WindowLoops) -> bool:
    """Whether each row of a product's A is contiguous, and ends before the next starts."""
    (i,), (k,), position = loops.pixels, loops.taps, loops.image.position
    return position.stride(k.index) == 1 and bool(
        (np.diff(_along(position, i, i.trips)) >= k.trips).all()
    )


def _strides(index: Affine, loops: Mapping[str, ForOp]) -> dict[str, int]:
    """From the first iteration of each loop to the second."""
    used = {name: loop for name, loop in loops.items() if index.uses(loop.index)}
    return {name: int(np.diff(_along(index, loop, 2))[0]) for name, loop in used.items()}


def _is_test(op: Operation) -> bool:
    """Whether it is part of a mask."""
    return any(x.type in (i1, IndexType()) for x in (*op.results, *op.operands[:1]))


def _distinct(accesses: Iterable[AccessOp]) -> dict[int, AccessOp]:
    first: dict[int, AccessOp] = {}
    for access in accesses:
        if first.setdefault(argument_position(access), access).position != access.position:
            raise error_at(access, f"{describe_access(access)} is that argument's second element")
    return first
