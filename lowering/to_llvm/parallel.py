"""`scf.parallel`: its body becomes a function of a range of iterations, for the thread pool."""

import functools
import operator
from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from ...support.ir.rewriting import free_values
from ...support.maths.affine import Affine, Var
from .builder import Value
from .control import nth, trip_count
from .frame import Entry, Frame, with_range_of
from .work_stealing import PARALLEL


def _counts(frame: Frame, loop: scf.ParallelOp) -> list[Value]:
    axes = zip(loop.lowerBound, loop.upperBound, loop.step, strict=True)
    counts = [trip_count(frame, *axis) for axis in axes]
    return [
        frame.computed(count).intrinsic("smax", 0)
        if count.terms
        else frame.builder.literal(max(count.constant, 0), "i64")
        for count in counts
    ]


def _iteration(frame: Frame, loop: scf.ParallelOp, counts: Sequence[Value], item: Value) -> None:
    """The `item`th in row-major order."""
    numbers: list[Affine] = []
    for count in reversed(counts[1:]):
        numbers.append(_opaque(frame, item.op("urem", count), count))
        item = item.op("udiv", count)
    numbers.append(_opaque(frame, item, counts[0]))
    axes = zip(loop.lowerBound, loop.step, reversed(numbers), strict=True)
    frame.run(loop.body.block, [nth(frame, *axis) for axis in axes])


def _opaque(frame: Frame, number: Value, count: Value) -> Affine:
    """A number that LLVM cannot see into, or it would take a remainder apart in inner loops."""
    if count.text == "1":
        return Affine()
    frame.builder.store(number, slot := frame.builder.stack("i64"))
    loaded = frame.builder.emit(f"load volatile i64, {slot}", "i64")
    return Affine.of(Var(loaded, int(count.text) if count.is_literal else None))


def _pass_on(frame: Frame, worker: Frame, values: Sequence[SSAValue]) -> Value:
    """Give the worker these values, of which the constants need no room in the context."""
    ours = {value: frame.value(value) for value in values}
    passed = [value for value in values if not ours[value].is_literal]
    layout = f"{{{', '.join(ours[value].type for value in passed)}}}"
    context = frame.builder.stack(layout)
    for value, own in ours.items():
        theirs = Value(worker.builder, own.text, own.scalar, own.lanes)
        if value in passed:
            field = f"i32 0, i32 {passed.index(value)}"
            slot = frame.builder.emit(f"getelementptr {layout}, {context}, {field}", "ptr")
            frame.builder.store(own, slot)
            slot = worker.builder.emit(f"getelementptr {layout}, ptr %context, {field}", "ptr")
            theirs = worker.builder.load(slot, own.scalar, own.lanes)
        known = frame.values[value]
        if isinstance(known, Affine) and known.terms:
            worker.values[value] = with_range_of(known, theirs)
        else:
            worker.values[value] = theirs
    return context


def _parallel(frame: Frame, loop: scf.ParallelOp) -> None:
    builder, counts = frame.builder, _counts(frame, loop)
    if any(count.text == "0" for count in counts):
        return
    items = functools.reduce(operator.mul, counts)
    if frame.workers is None:
        with builder.counting(items) as item:
            _iteration(frame, loop, counts, item)
        return
    worker = Frame(frame.unit, workers=None)
    context = _pass_on(frame, worker, free_values([loop]))
    begin, end = (Value(worker.builder, name, "i64") for name in ("%begin", "%end"))
    its_counts = _counts(worker, loop)
    with worker.builder.loop(begin, end) as item:
        _iteration(worker, loop, its_counts, item)
    name = f"@range.{len(frame.unit.definitions)}"
    header = f"internal i64 {name}(ptr %context, {begin}, {end})"
    frame.unit.definitions.append(worker.builder.define(header))
    with builder.when(items.compare("sgt", 0)):
        arguments = f"ptr {frame.workers}, ptr {name}, {context}, {items}"
        status = builder.emit(f"call i64 @{PARALLEL}({arguments})", "i64")
        builder.return_if(status.compare("ne", 0), lambda: status)


ENTRIES: dict[str, Entry] = {"scf.parallel": _parallel}
