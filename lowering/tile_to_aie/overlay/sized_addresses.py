"""Addresses that depend on symbolic sizes, as a static access pattern from a symbolic offset.

A BD's steps are limited, and sizes are not. So each index that has a symbolic stride gets tasks of
its own. The static part is enumerated like that of any other copy, with a stride for those indices
that no buffer has, by which the words can be told apart again.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ....dialects.aie import addressing
from ....dialects.aie.addressing import AccessPattern
from ....support.devices.npu import WORD_BYTES
from ....support.errors import TegulaError
from ....support.ir.ir_types import spec_of
from ....support.ir.labels import label_of
from ....support.maths.affine import Affine, Atom
from ....support.maths.shapes import ceil_div
from ....support.sizes import at_most, exact_quotient, is_static, larger, smaller
from ....support.sizes.size import polynomial_of
from ..dataflow import refusal
from .address_streams import JUNK, StreamPiece
from .copies import BoxCopy, OverlayChannel
from .core_functions import separated
from .sized_kernels import is_sized
from .statements import CoreView, Message

_FAR = 1 << 40  # Words.
_MOST_PARTS = 1 << 12  # Of one box.


class SizedSource(NamedTuple):
    """The argument at `position`, which has `words`, from `offset` words on."""

    position: int
    offset: int
    words: int


def _constant_of(size: int) -> int:
    return polynomial_of(size).constant


class SizedCopy:
    """`static` stands for the copy where addresses are enumerated."""

    def __init__(self, copy: BoxCopy, view: CoreView) -> None:
        self._copy, spec = copy, spec_of(copy.argument)
        self._per_word = WORD_BYTES // spec.element.size
        self._words = ceil_div(spec.count, self._per_word)
        box = {loop.index for loop in copy.axes}
        box.update([] if copy.channel is OverlayChannel.ROW else [view.bound["rows"].index])
        outer, inner = separated(copy.position.substitute(copy.unused), lambda x: x.key not in box)
        known = {x: c for x, c in outer.terms.items() if not is_sized(Affine.of(x))}
        static = Affine(known, outer.constant).with_numbers(_constant_of)
        self._offset = outer - static
        self._strides: list[tuple[int, int]] = []
        """For each index of the box with a symbolic stride, how many values it has, and that."""
        for atom, stride in inner.terms.items():
            static += Affine.of(atom) * self._static_stride(atom, stride)
        self.static = replace(copy, position=static)

    def _refusal(self, problem: str) -> TegulaError:
        return refusal(self._copy.nest, f"the DMA for %{label_of(self._copy.argument)} {problem}")

    def _in_words(self, elements: int) -> int:
        if (words := exact_quotient(elements, self._per_word)) is None:
            raise self._refusal(f"needs whole 32-bit words, but starts at element {elements}")
        return words

    def _static_stride(self, atom: Atom, stride: int) -> int:
        if is_sized(index := Affine.of(atom)):
            raise self._refusal("has an index that divides a size, or by one")
        if is_static(stride):
            return stride
        parts = math.prod(count for count, _ in self._strides)
        if index.minimum() < 0 or parts * (index.maximum() + 1) > _MOST_PARTS:
            raise self._refusal(f"needs a task for each of too many steps of {stride}")
        self._strides.append((int(index.maximum()) + 1, stride - _constant_of(stride)))
        return parts * _FAR * self._per_word + _constant_of(stride)

    def placed(
        self, stretches: Iterable[StreamPiece], indices: Mapping[Hashable, Any]
    ) -> Iterator[StreamPiece]:
        """Those of the copy itself, given those of `static` for the same indices of outer loops."""
        offset = self._offset.evaluate(lambda var: indices[var.key])
        for source, first, whole in stretches:
            if source == JUNK:
                yield StreamPiece(source, first, whole)
                continue
            for start, pattern in _near(first, whole):
                part, start = divmod(start + _FAR // 2, _FAR)
                own = self._in_words(offset + self._offset_of(part))
                start += _constant_of(own) - _FAR // 2
                if not at_most(0, (own := own - _constant_of(own)) + start):
                    raise self._refusal("may start before its buffer")
                source = SizedSource(self._copy.argument.index, own, self._words)
                yield StreamPiece(source, start, pattern)

    def _offset_of(self, part: int) -> int:
        offset = 0
        for count, stride in self._strides:
            part, index = divmod(part, count)
            offset += index * stride
        return offset


def sized_copy(copy: BoxCopy, message: Message, view: CoreView) -> SizedCopy | None:
    """None if the addresses that it touches are static."""
    if copy.channel is OverlayChannel.RESULT and any(
        map(is_sized, (*copy.conditions, *message.masks))
    ):
        name = f"%{label_of(copy.argument)}"
        raise refusal(copy.nest, f"the tail of {name} depends on a size, as only an input's may")
    is_fixed = spec_of(copy.argument).is_static and not is_sized(copy.position)
    return None if is_fixed else SizedCopy(copy, view)


def _near(start: int, pattern: AccessPattern) -> Iterator[tuple[int, AccessPattern]]:
    """The same words in patterns without a step that stands for a symbolic one."""
    if addressing.reach(pattern) < _FAR // 2:
        yield start, pattern
        return
    (size, stride), *inner = pattern
    for step in range(size):
        yield from _near(start + step * stride, tuple(inner))


def within_buffer(task: StreamPiece) -> Iterator[tuple[StreamPiece, int | None]]:
    """Tasks for the same words of an input, each with how many of its first lie in the buffer.

    That is None where all do, at every size.
    """
    source, start, pattern = task.source, task.start, addressing.merged(task.pattern)
    assert isinstance(source, SizedSource)
    room, ((size, stride), *inner) = source.words - source.offset - start, pattern
    if at_most(addressing.reach(pattern), room):
        yield task, None
        return
    # The buffer can end only at these places within a step.
    grain = math.gcd(polynomial_of(room).content, stride)
    if stride and (_constant_of(room) % grain or grain) >= addressing.reach(inner):
        steps = (room - addressing.reach(inner)) // stride + 1
        yield task, smaller(larger(steps, 0), size) * addressing.length(inner)
        return
    axis = addressing.outermost_axis(task.pattern)
    (size, stride), rest = task.pattern[axis], task.pattern[axis + 1 :]
    for step in range(size):
        part = addressing.with_all_dimensions(addressing.Dim(1, 0), rest)
        yield from within_buffer(StreamPiece(source, start + step * stride, part))
