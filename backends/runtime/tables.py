"""A plan as plain data, which a file can hold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

from ...support.maths import stream_ordering
from ...support.sizes.guards import Assumptions
from ...support.tensors.elements import Array
from .device_executor import COPY, DeviceExecutor
from .host import BINDER, COPIER, Branch, Loop
from .objects import Exports, ObjectCode
from .plan import Executor, Plan, Step
from .report import Launch
from .slots import Slot
from .streams import RECORD, WAIT, routine_of
from .threads import CpuExecutor

_BUILT_IN: dict[str, Executor] = {"copy": COPIER, "record": RECORD, "wait": WAIT, "bind": BINDER}


@dataclass(frozen=True)
class Task:
    """`slots` are a kernel's arguments, a copy's source and destination, or a condition.

    It may write the last `writes` of them. The `kernel` of a record or a wait is its event.
    A launch or a copy that is `on_device` is enqueued on the device of the tables.
    """

    kind: Literal["launch", "copy", "record", "wait", "bind", "if", "while"]
    kernel: int
    slots: tuple[int, ...]
    writes: int
    launch: Launch
    bodies: Sequence[Sequence["Task"]]
    sizes: tuple[int, ...] = ()
    on_device: bool = False


@dataclass(frozen=True)
class StoredDevice:
    """A device with memory of its own. `name` is that of its memory and of its main stream."""

    name: str
    is_built_in: bool
    """Whether its back end is Tegula's, which an installed one of the same name must not get."""


@dataclass(frozen=True)
class Tables:
    """`constants` are weights' digests. With `exports`, the host's kernels are in object code."""

    slots: Sequence[Slot]
    constants: Sequence[str]
    tasks: Sequence[Task]
    outputs: Sequence[int]
    exports: Exports | None
    runs_alone: bool
    """Whether these and the stored code are enough, as they are unless a launch is simulated."""
    fallback: Exports | None = None
    """Of further object code, for a process that cannot use the CPU's extensions."""
    device: StoredDevice | None = None


def flattened(tasks: Sequence[Task], depth: int = 0) -> Iterator[tuple[int, Task]]:
    """Each task, and how many branches and loops are around it."""
    for task in tasks:
        yield depth, task
        for body in task.bodies:
            yield from flattened(body, depth + 1)


def streams_of(tables: Tables) -> list[str]:
    named = (task.launch.stream for _, task in flattened(tables.tasks))
    return list(dict.fromkeys([stream_ordering.HOST, *named]))


def _running_in(code: ObjectCode, kernel: int, launch: Launch) -> Launch:
    names = code.exports.instructions
    return replace(launch, instructions=names[kernel]) if kernel < len(names) else launch


def tables_of(
    plan: Plan, digest_of: Callable[[Array], str], device: StoredDevice | None = None
) -> tuple[Tables, ObjectCode | None]:
    launchers: set[Executor] = set()
    kinds: dict[Executor, Any] = {executor: kind for kind, executor in _BUILT_IN.items()}

    def task_of(step: Step) -> Task:
        match step.executor:
            case Branch(then, otherwise):
                kind, routines = "if", [then, otherwise]
            case Loop(body):
                kind, routines = "while", [body]
            case DeviceExecutor():
                kind, routines = "copy" if step.kernel == COPY else "launch", []
            case executor if executor in kinds:
                kind, routines = kinds[executor], []
            case executor:
                kind, routines = "launch", []
                launchers.add(executor)
        bodies = [list(map(task_of, routine.steps)) for routine in routines]
        launch = step.launch
        if isinstance(step.executor, CpuExecutor):
            launch = _running_in(step.executor.code, step.kernel, launch)
        on_device = isinstance(step.executor, DeviceExecutor)
        return Task(
            kind, step.kernel, step.slots, step.writes, launch, bodies, step.sizes, on_device
        )

    tasks, constants = list(map(task_of, plan.routine.steps)), list(map(digest_of, plan.constants))
    code = [each.code for each in launchers if isinstance(each, CpuExecutor)]
    runs_alone = len(code) == len(launchers)
    own = code[0] if code and runs_alone else None
    exports, fallback = own and own.exports, own and own.fallback and own.fallback().exports
    code_facts = exports, runs_alone, fallback, device
    return Tables(plan.slots, constants, tasks, plan.outputs, *code_facts), own


def plan_of(
    tables: Tables,
    constants: Sequence[Array],
    native: Executor | None,
    assumptions: Assumptions,
    device: DeviceExecutor | None = None,
) -> Plan:
    def step_of(task: Task) -> Step:
        bodies = [list(map(step_of, body)) for body in task.bodies]
        if task.kind in ("if", "while"):
            executor = (Branch if task.kind == "if" else Loop)(*map(routine_of, bodies))
        else:
            executor = device if task.on_device else _BUILT_IN.get(task.kind, native)
        assert executor
        launch = task.launch
        if isinstance(executor, CpuExecutor):
            launch = _running_in(executor.running, task.kernel, launch)
        return Step(
            executor,
            task.kernel,
            task.slots,
            launch,
            tuple(chain(*bodies)),
            task.writes,
            task.sizes,
        )

    routine = routine_of(list(map(step_of, tables.tasks)))
    return Plan(tables.slots, constants, routine, tables.outputs, assumptions=assumptions)
