"""Stores that accumulate. In a vector loop, each lane keeps a partial result."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects import arith

from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import StoreOp
from ...support.ir.ir_types import spec_of
from ...support.tensors.elements import F32, F64
from .arithmetic import combine, combine_lanes, neutral
from .builder import Value
from .formats import register_type
from .frame import Frame, Place


class Reductions:
    def __init__(self, frame: Frame) -> None:
        self._frame, self._builder = frame, frame.builder
        self._partials: dict[StoreOp, tuple[Value, int]] = {}

    @contextmanager
    def in_lanes(self, loop: ForOp, lanes: int) -> Generator[None]:
        """Within it, each of the loop's reductions to one element has a result in each lane."""
        stores = [op for op in loop.block.ops if isinstance(op, StoreOp) and op.combiner]
        stores = [op for op in stores if lanes > 1 and self._is_always_safe(op, loop)]
        lanes = 1 << lanes.bit_length() - 1  # The most that run at once.
        for store in stores:
            start = self._neutral(store).widened(max(lanes, self._frame.unit.cpu.vector_bytes // 4))
            self._partials[store] = self._builder.stack(start.type), start.lanes
            self._builder.store(start, self._partials[store][0])
        yield
        for store in stores:
            self._combine_into(self._frame.place(store), self._partial(store))
            del self._partials[store]

    def _partial(self, store: StoreOp) -> Value:
        slot, lanes = self._partials[store]
        return self._builder.load(slot, register_type(spec_of(store.buffer).element), lanes)

    def _is_always_safe(self, store: StoreOp, loop: ForOp) -> bool:
        """Whether it has one element, which may be updated even if no iteration ran."""
        may_be_skipped = store.mask or self._frame.unit.expressions(loop)
        is_own = store.buffer in self._frame.private
        axes = zip(store.expressions, spec_of(store.buffer).shape, strict=True)
        is_safe = is_own and all(index.is_within(extent) for index, extent in axes)
        return store.is_invariant_in(loop) and (is_safe or not may_be_skipped)

    def accumulate(self, store: StoreOp) -> None:
        frame = self._frame
        if store in self._partials:
            whole = self._partial(store)
            total = whole.shuffled(range(frame.lanes))
            updated = self._updated(store, total)
            updated = frame.mask.select(updated, total) if frame.mask else updated
            self._builder.store(
                whole.overlaid(updated, range(frame.lanes)), self._partials[store][0]
            )
            return
        place = frame.place(store)
        if place.stride != 0 or frame.lanes == 1:
            frame.store(place, self._updated(store, frame.read(place)))
            return
        value = frame.values[store.value].widened(frame.lanes)
        self._combine_into(
            place, frame.mask.select(value, self._neutral(store)) if frame.mask else value
        )

    def _neutral(self, store: StoreOp) -> Value:
        return neutral(self._builder, store.combiner or "", spec_of(store.buffer).element)

    def _combine_into(self, place: Place, vector: Value) -> None:
        store = place.access
        assert isinstance(store, StoreOp)
        combiner, element = store.combiner or "", spec_of(store.buffer).element
        value = combine_lanes(combiner, element, vector)
        self._frame.store(place, combine(combiner, element, self._frame.read(place), value))

    def _updated(self, store: StoreOp, total: Value) -> Value:
        """`total` with the store's value combined in. A product is added without being rounded."""
        values, element = self._frame.values, spec_of(store.buffer).element
        source = store.value.owner
        if store.combiner == "add" and isinstance(source, arith.MulfOp) and element in (F32, F64):
            return values[source.lhs].intrinsic("fmuladd", values[source.rhs], total)
        return combine(store.combiner or "", element, total, values[store.value])
