"""`scf.parallel`: its body becomes a function of a range of iterations, for the thread pool."""

import functools
import operator
from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.dialects import func, scf
from xdsl.ir import SSAValue

from ...dialects.tile.instructions.op import SETUP, TEARDOWN, bracket_ops
from ...dialects.tile.work import MIN_THREADED_WORK, WORK
from ...dialects.vector.arguments import size_arguments
from ...support.ir.records import get_text
from ...support.ir.rewriting import ancestors, free_values
from ...support.maths.affine import Affine, Var
from ...support.sizes import Size
from ...support.sizes.polynomial import Functions
from ...support.sizes.text import parse_size
from .builder import Value
from .control import nth, trip_count
from .frame import Entry, Frame, with_range_of
from .instructions import emit_instruction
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


def _work(frame: Frame, loop: scf.ParallelOp) -> Value | None:
    """About how many operations the loop has in this call, if that varies."""
    work = parse_size(get_text(loop, WORK) or "0")
    sizes = size_arguments(next(op for op in ancestors(loop) if isinstance(op, func.FuncOp)))
    if not isinstance(work, Size) or not work.polynomial.names <= sizes.keys():
        return None
    like = frame.builder.literal(0, "i64").like
    functions: Functions = {
        "//": lambda a, b: like(a).op("sdiv", like(b).intrinsic("smax", 1)),
        "min": lambda a, b: like(a).intrinsic("smin", b),
        "max": lambda a, b: like(a).intrinsic("smax", b),
    }
    return work.polynomial.evaluate(lambda name: frame.value(sizes[name]), functions)


def _workers(frame: Frame, loop: scf.ParallelOp, items: Value) -> Value:
    """Null, which leaves the loop to the calling thread, if this call has little to share."""
    workers = Value(frame.builder, frame.workers or "null", "ptr")
    if (work := _work(frame, loop)) is None:
        return workers
    pays = work.compare("uge", MIN_THREADED_WORK).op("and", items.compare("sgt", 1))
    return pays.select(workers, Value(frame.builder, "null", "ptr"))


@contextmanager
def _bracketed(frame: Frame, loop: scf.ParallelOp) -> Generator[None]:
    for op in bracket_ops(loop, SETUP):
        emit_instruction(frame.builder, op, [])
    yield
    for op in bracket_ops(loop, TEARDOWN):
        emit_instruction(frame.builder, op, [])


def _parallel(frame: Frame, loop: scf.ParallelOp) -> None:
    builder, counts = frame.builder, _counts(frame, loop)
    if any(count.text == "0" for count in counts):
        return
    items = functools.reduce(operator.mul, counts)
    if frame.workers is None:
        with _bracketed(frame, loop), builder.counting(items) as item:
            _iteration(frame, loop, counts, item)
        return
    worker = Frame(frame.unit, workers=None)
    context = _pass_on(frame, worker, free_values([loop]))
    begin, end = (Value(worker.builder, name, "i64") for name in ("%begin", "%end"))
    its_counts = _counts(worker, loop)
    with _bracketed(worker, loop), worker.builder.loop(begin, end) as item:
        _iteration(worker, loop, its_counts, item)
    name = f"@range.{len(frame.unit.definitions)}"
    header = f"internal i64 {name}(ptr %context, {begin}, {end})"
    frame.unit.definitions.append(worker.builder.define(header))
    with builder.when(items.compare("sgt", 0)):
        arguments = f"{_workers(frame, loop, items)}, ptr {name}, {context}, {items}"
        status = builder.emit(f"call i64 @{PARALLEL}({arguments})", "i64")
        builder.return_if(status.compare("ne", 0), lambda: status)


ENTRIES: dict[str, Entry] = {"scf.parallel": _parallel}
