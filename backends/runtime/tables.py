"""A plan as plain data, which a file can hold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from ...support import ordering
from ...support.elements import U8, Array, TensorSpec
from ...support.errors import TegulaError
from ...support.signature import Port
from .host import COPIER, Branch, Loop
from .objects import Exports, ObjectCode
from .plan import Executor, Plan, Slot, Step
from .report import Launch
from .streams import RECORD, WAIT, routine_of
from .threads import CpuExecutor

_ADDRESSABLE = 1 << 47  # Bytes of a 64-bit process.
_MAX_RANK = 64  # NumPy's.
_RETURNED = ("fresh", "input")
_BODIES = {"if": 2, "while": 1}
_BUILT_IN: dict[str, Executor] = {"copy": COPIER, "record": RECORD, "wait": WAIT}


@dataclass(frozen=True)
class Task:
    """`slots` are a kernel's arguments, a copy's source and destination, or a condition.

    It may write the last `writes` of them. The `kernel` of a record or a wait is its event.
    """

    kind: Literal["launch", "copy", "record", "wait", "if", "while"]
    kernel: int
    slots: tuple[int, ...]
    writes: int
    launch: Launch
    bodies: Sequence[Sequence["Task"]]


@dataclass(frozen=True)
class Tables:
    """`constants` are weights' digests. With `exports`, all kernels are in that object code."""

    slots: Sequence[Slot]
    constants: Sequence[str]
    tasks: Sequence[Task]
    outputs: Sequence[int]
    exports: Exports | None
    runs_alone: bool
    """Whether these and the object code are enough, as they are unless a launch is simulated."""


def flattened(tasks: Sequence[Task], depth: int = 0) -> Iterator[tuple[int, Task]]:
    """Each task, and how many branches and loops are around it."""
    for task in tasks:
        yield depth, task
        for body in task.bodies:
            yield from flattened(body, depth + 1)


def streams_of(tables: Tables) -> list[str]:
    named = (task.launch.stream for _, task in flattened(tables.tasks))
    return list(dict.fromkeys([ordering.HOST, *named]))


def tables_of(plan: Plan, digest_of: Callable[[Array], str]) -> tuple[Tables, ObjectCode | None]:
    launchers: set[Executor] = set()
    kinds: dict[Executor, Any] = {executor: kind for kind, executor in _BUILT_IN.items()}

    def task_of(step: Step) -> Task:
        match step.executor:
            case Branch(then, otherwise):
                kind, routines = "if", [then, otherwise]
            case Loop(body):
                kind, routines = "while", [body]
            case executor if executor in kinds:
                kind, routines = kinds[executor], []
            case executor:
                kind, routines = "launch", []
                launchers.add(executor)
        bodies = [list(map(task_of, routine.steps)) for routine in routines]
        return Task(kind, step.kernel, step.slots, step.writes, step.launch, bodies)

    tasks, constants = list(map(task_of, plan.routine.steps)), list(map(digest_of, plan.constants))
    code = [each.code for each in launchers if isinstance(each, CpuExecutor)]
    runs_alone = len(code) == len(launchers)
    own = code[0] if code and runs_alone else None
    return Tables(plan.slots, constants, tasks, plan.outputs, own and own.exports, runs_alone), own


def plan_of(tables: Tables, constants: Sequence[Array], native: Executor | None) -> Plan:
    def step_of(task: Task) -> Step:
        bodies = [list(map(step_of, body)) for body in task.bodies]
        if task.kind in ("if", "while"):
            executor = (Branch if task.kind == "if" else Loop)(*map(routine_of, bodies))
        else:
            executor = _BUILT_IN.get(task.kind, native)
        assert executor
        return Step(
            executor, task.kernel, task.slots, task.launch, tuple(chain(*bodies)), task.writes
        )

    # Native code needs only addresses, and NumPy's narrow types take most of a second to import.
    seen = {n for _, task in flattened(tables.tasks) if task.kind != "launch" for n in task.slots}
    slots = [
        _as_bytes(slot) if slot.kind in ("arena", "constant") and number not in seen else slot
        for number, slot in enumerate(tables.slots)
    ]
    return Plan(slots, constants, routine_of(list(map(step_of, tables.tasks))), tables.outputs)


def _as_bytes(slot: Slot) -> Slot:
    return Slot(TensorSpec((slot.spec.nbytes,), U8), slot.kind, slot.where, slot.offset)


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
            place = f"{slot.offset} of {slot.kind} {slot.where}"
            raise TegulaError(f"buffer {number}, {spec} at {place}, is impossible")
    for _, task in flattened(tables.tasks):
        if not _is_sound(task, tables):
            raise TegulaError(f"the task {_name(task)} names what does not exist")
    made = [slots[n] for n in tables.outputs if 0 <= n < len(slots) and slots[n].kind in _RETURNED]
    if len(made) != len(tables.outputs) or [x.spec for x in made] != list(map(_spec, outputs)):
        raise TegulaError("the outputs are not those of the signature")
    _check_writes(tables)
    if streams_of(tables) != [ordering.HOST]:
        _check_streams([_ordered(task, slots) for task in tables.tasks])


def _check_writes(tables: Tables) -> None:
    returned = {(tables.slots[n].kind, tables.slots[n].where) for n in tables.outputs}
    for _, task in flattened(tables.tasks):
        for slot in (tables.slots[n] for n in task.slots[len(task.slots) - task.writes :]):
            if slot.kind in ("input", "constant") and (slot.kind, slot.where) not in returned:
                raise TegulaError(f"the task {_name(task)} writes {slot.kind} {slot.where}")


def _ordered(task: Task, slots: Sequence[Slot]) -> ordering.Task[Task]:
    used = (slots[number] for number in task.slots)
    extents = [ordering.Extent(f"{x.kind} {x.where!r}", x.offset, x.end) for x in used]
    reads = len(extents) - task.writes
    return ordering.Task(
        *(task, task.launch.stream, extents[:reads], extents[reads:]),
        records=task.kernel if task.kind == "record" else None,
        awaits=task.kernel if task.kind == "wait" else None,
        bodies=[[_ordered(inner, slots) for inner in body] for body in task.bodies],
    )


def _check_streams(tasks: Sequence[ordering.Task[Task]]) -> None:
    if early := ordering.premature_wait(tasks):
        event = f"event {early.source.kernel} of stream '{early.stream}'"
        raise TegulaError(f"{event} is not recorded once and then awaited, so the run could hang")
    if race := ordering.first_race(ordering.moments_of(tasks)):
        names = _name(race.first.source), _name(race.second.source)
        raise TegulaError(race.described(*names, str(race.shared.memory)))


def _name(task: Task) -> str:
    return f"'{task.launch.kernel}'"


def _spec(port: Port) -> TensorSpec:
    return TensorSpec(tuple(n if isinstance(n, int) else -1 for n in port.shape), port.element)


def _is_possible(spec: TensorSpec) -> bool:
    if spec.rank > _MAX_RANK or min(spec.shape, default=0) < 0:
        return False
    return spec.reshaped(max(n, 1) for n in spec.shape).nbytes < _ADDRESSABLE


def _is_sound(task: Task, tables: Tables) -> bool:
    exist = all(0 <= number < len(tables.slots) for number in task.slots)
    exist = exist and 0 <= task.writes <= len(task.slots)
    if not exist or len(task.bodies) != _BODIES.get(task.kind, 0):
        return False
    specs = [tables.slots[number].spec for number in task.slots]
    if task.kind == "launch":
        kernels = len(tables.exports.symbols) if tables.exports else 0
        return 0 <= task.kernel < kernels or not tables.runs_alone
    if task.kind == "copy":
        return len(specs) == 2 and specs[0] == specs[1] and (task.kernel, task.writes) == (0, 1)
    if task.kind in ("record", "wait"):
        return not specs
    return [spec.count for spec in specs] == [1] and task.launch.stream == ordering.HOST
