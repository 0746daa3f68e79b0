"""Checks the tables of a file, since native code will follow them without any check of its own."""

import graphlib
from collections.abc import Sequence

from ...dialects.program.signature import Port
from ...support.errors import TegulaError
from ...support.maths import stream_ordering
from ...support.maths.shapes import MAX_RANK
from ...support.sizes import Size, at_most, exact_quotient, is_static, lower_bound, upper_bound
from ...support.tensors.elements import I64, Array, TensorSpec
from .device_executor import COPY
from .plan import BIND_SIZE
from .slots import Slot, root_slot, sources_of
from .tables import Tables, Task, flattened, streams_of

_ADDRESSABLE = 1 << 47  # Bytes of a 64-bit process.
_RETURNED = ("fresh", "input")
_NAMED = ("arena", "stacked", "size")  # The kinds of slot whose `where` is no number.
_BODIES = {"if": 2, "while": 1}


def check_tables(
    tables: Tables, inputs: Sequence[Port], outputs: Sequence[Port], constants: Sequence[Array]
) -> None:
    """Every buffer must lie in the memory that it names, and every task name what exists.

    The streams must be free of races and cycles.
    """
    slots = tables.slots
    _check_slots(slots, inputs, constants)
    _check_devices(tables)
    for _, task in flattened(tables.tasks):
        if not _is_sound(task, tables):
            raise TegulaError(f"the task {_name(task)} names what does not exist")
        if not _has_its_memory(task, tables):
            raise TegulaError(f"the task {_name(task)} uses memory that it cannot reach")
    exist = all(0 <= number < len(slots) for number in tables.outputs)
    made = [
        slots[n].spec for n in tables.outputs if exist and root_slot(slots, n).kind in _RETURNED
    ]
    if len(made) != len(tables.outputs) or made != [port.spec for port in outputs]:
        raise TegulaError("the outputs are not those of the signature")
    _check_writes(tables)
    if streams_of(tables) != [stream_ordering.HOST]:
        _check_streams([_ordered(task, slots) for task in tables.tasks])


def _check_slots(slots: Sequence[Slot], inputs: Sequence[Port], constants: Sequence[Array]) -> None:
    """What depends on sizes is checked by each call."""
    sizes: dict[tuple[str, int | str], int] = {
        ("constant", number): constant.nbytes for number, constant in enumerate(constants)
    }
    for number, slot in enumerate(slots):
        spec, memory = slot.spec, (slot.kind, slot.where)
        fits = _is_possible(spec) and exact_quotient(slot.offset, spec.element.size) is not None
        fits = fits and isinstance(slot.where, str) == (slot.kind in _NAMED)
        fits = fits and not isinstance(slot.where, Size) and upper_bound(slot.offset) >= 0
        if fits and slot.kind == "input" and memory not in sizes:
            position = int(slot.where)
            fits = 0 <= position < len(inputs) and inputs[position].spec == spec
        if not fits:
            pass
        elif slot.kind == "view":
            fits = 0 <= int(slot.where) < number and slots[int(slot.where)].kind != "size"
        elif slot.kind == "stacked":
            fits = slot.offset == 0 and all(_is_beside(slots, n, slot) for n in slot.above)
        elif slot.kind == "arena":
            fits = lower_bound(slot.end) <= _ADDRESSABLE
        elif slot.kind != "size":
            if slot.kind != "constant":
                sizes.setdefault(memory, spec.nbytes)
            fits = at_most(0, slot.offset) and at_most(slot.end, sizes.get(memory, -1))
        if not fits:
            where = f"{slot.offset} of {slot.kind} {slot.where}"
            raise TegulaError(f"buffer {number}, {spec} at {where}, is impossible")
    try:
        graphlib.TopologicalSorter({n: slot.above for n, slot in enumerate(slots)}).prepare()
    except graphlib.CycleError:
        raise TegulaError("a buffer is stacked on itself") from None


def _check_devices(tables: Tables) -> None:
    """A buffer is in the host's memory or in the device's, together with all its views."""
    host, slots = stream_ordering.HOST, tables.slots
    if (tables.device is not None) != any(x.on_device for _, x in flattened(tables.tasks)):
        raise TegulaError("the tasks do not fit the device")
    known = (host, tables.device.name) if tables.device else (host,)
    for number, (slot, source) in enumerate(zip(slots, sources_of(slots), strict=True)):
        possible = (host,) if slot.kind in ("constant", "size") else known
        if slot.device not in possible or (
            source is not None and slots[source].device != slot.device
        ):
            raise TegulaError(f"buffer {number} cannot be in the memory of '{slot.device}'")


def _has_its_memory(task: Task, tables: Tables) -> bool:
    """The device has the constants too. Only its copies reach across."""
    roots = [root_slot(tables.slots, number) for number in task.slots]
    is_there = [slot.device != stream_ordering.HOST for slot in roots]
    if not task.on_device:
        return not any(is_there)
    if task.kind == "copy":
        return any(is_there)
    return all(x or slot.kind == "constant" for x, slot in zip(is_there, roots, strict=True))


def _is_beside(slots: Sequence[Slot], number: int, slot: Slot) -> bool:
    exists = is_static(number) and 0 <= number < len(slots)
    return exists and slots[number].arena == slot.arena


def _check_writes(tables: Tables) -> None:
    returned = {(x.kind, x.where) for x in (root_slot(tables.slots, n) for n in tables.outputs)}
    for _, task in flattened(tables.tasks):
        for number in task.slots[len(task.slots) - task.writes :]:
            slot = root_slot(tables.slots, number)
            if slot.kind in ("input", "constant") and (slot.kind, slot.where) not in returned:
                raise TegulaError(f"the task {_name(task)} writes {slot.kind} {slot.where}")


def _bytes_of(slots: Sequence[Slot], number: int) -> stream_ordering.ByteRange[str]:
    start, size = 0, slots[number].spec.nbytes
    while (slot := slots[number]).kind == "view":
        start, number = start + slot.offset, int(slot.where)
    memory = f"buffer {number}" if slot.kind == "stacked" else f"{slot.kind} {slot.where!r}"
    return stream_ordering.ByteRange(memory, start + slot.offset, start + slot.offset + size)


def _ordered(task: Task, slots: Sequence[Slot]) -> stream_ordering.OrderedTask[Task]:
    extents = [_bytes_of(slots, number) for number in task.slots]
    reads = len(extents) - task.writes
    return stream_ordering.OrderedTask(
        task,
        task.launch.stream,
        extents[:reads],
        extents[reads:],
        records=task.kernel if task.kind == "record" else None,
        awaits=task.kernel if task.kind == "wait" else None,
        bodies=[[_ordered(inner, slots) for inner in body] for body in task.bodies],
    )


def _check_streams(tasks: Sequence[stream_ordering.OrderedTask[Task]]) -> None:
    if early := stream_ordering.premature_wait(tasks):
        event = f"event {early.source.kernel} of stream '{early.stream}'"
        raise TegulaError(f"{event} is not recorded once and then awaited, so the run could hang")
    if race := stream_ordering.first_race(stream_ordering.moments_of(tasks)):
        names = _name(race.first.source), _name(race.second.source)
        raise TegulaError(race.described(*names, str(race.shared.memory)))


def _name(task: Task) -> str:
    return f"'{task.launch.kernel}'"


def _is_possible(spec: TensorSpec) -> bool:
    fixed = [extent for extent in spec.shape if is_static(extent)]
    if spec.rank > MAX_RANK or min(fixed, default=0) < 0:
        return False
    return spec.reshaped(max(n, 1) for n in fixed).nbytes < _ADDRESSABLE


def _is_sound(task: Task, tables: Tables) -> bool:
    exist = all(0 <= number < len(tables.slots) for number in (*task.slots, *task.sizes))
    exist = exist and 0 <= task.writes <= len(task.slots)
    if not exist or len(task.bodies) != _BODIES.get(task.kind, 0):
        return False
    if any((tables.slots[n].kind == "size") != (n in task.sizes) for n in task.slots + task.sizes):
        return False
    specs = [tables.slots[number].spec for number in task.slots]
    names = [tables.slots[number].where for number in task.sizes]
    if task.on_device and (task.kind not in ("launch", "copy") or names):
        return False
    if task.kind == "launch" and task.on_device:
        return task.kernel >= 0
    if task.kind == "launch":
        exports = tables.exports
        if exports and 0 <= task.kernel < exports.kernel_count:
            return names == list(exports.sizes_of(task.kernel))
        return not tables.runs_alone
    if (task.kind == "bind") != (task.launch.kernel == BIND_SIZE):
        return False
    if task.kind == "bind":
        return specs == [TensorSpec((), I64)] and len(names) == 1
    if task.kind == "copy":
        is_plain = (task.kernel, task.writes) == (COPY if task.on_device else 0, 1)
        return len(specs) == 2 and specs[0] == specs[1] and is_plain
    if task.kind in ("record", "wait"):
        return not specs
    return [spec.count for spec in specs] == [1] and task.launch.stream == stream_ordering.HOST
