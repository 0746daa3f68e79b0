"""Checks the tables of a file, since native code will follow them without any check of its own."""

from collections.abc import Sequence

from ...dialects.program.signature import Port
from ...support.errors import TegulaError
from ...support.maths import stream_ordering
from ...support.maths.shapes import MAX_RANK
from ...support.tensors.elements import Array, TensorSpec
from .slots import Slot
from .tables import Tables, Task, flattened, streams_of

_ADDRESSABLE = 1 << 47  # Bytes of a 64-bit process.
_RETURNED = ("fresh", "input")
_BODIES = {"if": 2, "while": 1}


def check_tables(
    tables: Tables, inputs: Sequence[Port], outputs: Sequence[Port], constants: Sequence[Array]
) -> None:
    """Every buffer must lie in the memory that it names, and every task name what exists.

    The streams must be free of races and cycles.
    """
    slots = tables.slots
    sizes: dict[tuple[str, int | str], int] = {
        **{("input", number): _spec(port).nbytes for number, port in enumerate(inputs)},
        **{("constant", number): constant.nbytes for number, constant in enumerate(constants)},
    }
    for number, slot in enumerate(slots):
        spec, memory = slot.spec, (slot.kind, slot.where)
        fits = _is_possible(spec) and slot.offset >= 0 and not slot.offset % spec.element.size
        if slot.kind == ("arena" if isinstance(slot.where, str) else "fresh"):
            sizes.setdefault(memory, _ADDRESSABLE if slot.kind == "arena" else spec.nbytes)
        if not fits or slot.end > sizes.get(memory, -1):
            where = f"{slot.offset} of {slot.kind} {slot.where}"
            raise TegulaError(f"buffer {number}, {spec} at {where}, is impossible")
    for _, task in flattened(tables.tasks):
        if not _is_sound(task, tables):
            raise TegulaError(f"the task {_name(task)} names what does not exist")
    made = [slots[n] for n in tables.outputs if 0 <= n < len(slots) and slots[n].kind in _RETURNED]
    if len(made) != len(tables.outputs) or [x.spec for x in made] != list(map(_spec, outputs)):
        raise TegulaError("the outputs are not those of the signature")
    _check_writes(tables)
    if streams_of(tables) != [stream_ordering.HOST]:
        _check_streams([_ordered(task, slots) for task in tables.tasks])


def _check_writes(tables: Tables) -> None:
    returned = {(tables.slots[n].kind, tables.slots[n].where) for n in tables.outputs}
    for _, task in flattened(tables.tasks):
        for slot in (tables.slots[n] for n in task.slots[len(task.slots) - task.writes :]):
            if slot.kind in ("input", "constant") and (slot.kind, slot.where) not in returned:
                raise TegulaError(f"the task {_name(task)} writes {slot.kind} {slot.where}")


def _ordered(task: Task, slots: Sequence[Slot]) -> stream_ordering.OrderedTask[Task]:
    used = (slots[number] for number in task.slots)
    extents = [stream_ordering.ByteRange(f"{x.kind} {x.where!r}", x.offset, x.end) for x in used]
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


def _spec(port: Port) -> TensorSpec:
    return TensorSpec(tuple(n if isinstance(n, int) else -1 for n in port.shape), port.element)


def _is_possible(spec: TensorSpec) -> bool:
    if spec.rank > MAX_RANK or min(spec.shape, default=0) < 0:
        return False
    return spec.reshaped(max(n, 1) for n in spec.shape).nbytes < _ADDRESSABLE


def _is_sound(task: Task, tables: Tables) -> bool:
    exist = all(0 <= number < len(tables.slots) for number in task.slots)
    exist = exist and 0 <= task.writes <= len(task.slots)
    if not exist or len(task.bodies) != _BODIES.get(task.kind, 0):
        return False
    specs = [tables.slots[number].spec for number in task.slots]
    if task.kind == "launch":
        kernels = tables.exports.kernel_count if tables.exports else 0
        return 0 <= task.kernel < kernels or not tables.runs_alone
    if task.kind == "copy":
        return len(specs) == 2 and specs[0] == specs[1] and (task.kernel, task.writes) == (0, 1)
    if task.kind in ("record", "wait"):
        return not specs
    return [spec.count for spec in specs] == [1] and task.launch.stream == stream_ordering.HOST
