"""Kernels that can be called on NumPy arrays."""

import dataclasses
import functools
import inspect
import logging
import queue
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ..backends.cpu.native import emitted, object_code
from ..backends.runtime.threads import CpuExecutor
from ..dialects.program.module import CPU as CPU_RECORD
from ..dialects.program.module import DEVICE
from ..dialects.task import ops as task
from ..dialects.tile.instructions.selection import reported_names, uses_in
from ..dialects.tile.interpreter import interpret
from ..dialects.tile.levels import is_for_gpu
from ..dialects.tile.loops import ForOp
from ..dialects.tile.spaces import declared_in, used_in
from ..dialects.vector.arguments import given_arguments
from ..lowering.from_linalg.steps import import_loops, sources_in
from ..lowering.from_python import tracing
from ..lowering.from_python.elementwise import element_for
from ..lowering.from_python.storing import checked_shape
from ..lowering.tile_to_vector import PIPELINE as TILE_TO_VECTOR
from ..passes.loop import schedule
from ..passes.loop.advice import advice
from ..passes.loop.apply_schedules import replayed, schedule_text, schedules_in
from ..passes.loop.cpu_schedule import has_own_schedule, scheduled_for
from ..passes.loop.marking import drop_unsafe_marks
from ..passes.loop.primitive import Primitive, answers_to, kernels_called
from ..passes.loop.recipes import apply_first, recipes_for
from ..passes.loop.tuning.store import with_tuned_parameters
from ..passes.targets.declaration import Target
from ..passes.targets.installed_spaces import checked_spaces
from ..passes.targets.set_target import chosen_target
from ..passes.targets.standing import uncertified
from ..passes.task.hoist_scratch import hoist_scratch
from ..support.devices.cpu import checked_threads, cpu_named
from ..support.devices.gpu import GPU
from ..support.errors import TegulaError, require, unknown
from ..support.ir.assumptions import assumptions_of, set_assumptions
from ..support.ir.highlighting import html_of
from ..support.ir.locations import error_at, source_location
from ..support.ir.records import get_text, set_record
from ..support.ir.size_attributes import size_names
from ..support.ir.watching import Remark
from ..support.python.arguments import checks_arguments
from ..support.python.lazy import cached_property
from ..support.sizes.guards import Assumptions
from ..support.tensors.arrays import address_of, poisoned
from ..support.tensors.arrays import empty as aligned_empty
from ..support.tensors.elements import Array, TensorSpec
from .device_kernels import module_for, on_device, prepare_for
from .emitting import HOST_FORMS, target_emitting
from .kernel_calls import Invoke, callable_kernel
from .pipelines import PipelineLike, pipeline
from .registered_schedules import RECIPES, registered_declarations
from .registry import is_extended, own_name, target_named
from .runner import Runner
from .text import read_module

_log = logging.getLogger("tegula")


def _runner() -> Runner:
    return Runner(on_remark=lambda remark: _log.warning("%s: %s", remark.place, remark.message))


def _lowered(function: func.FuncOp, cpu: str, passes: PipelineLike) -> func.FuncOp:
    hoist_scratch(lowered := function.clone(), [])
    set_record(module := ModuleOp([lowered]), CPU_RECORD, cpu_named(cpu))
    _runner().run(module, pipeline(passes))
    (result,) = kernels_called(module, function.sym_name.data)
    result.detach()
    return result


def _device_target(function: func.FuncOp, name: str | None, device: str | None) -> Target | None:
    """None for the host. By default, a kernel that was lowered for a device stays with that."""
    own = (get_text(function, DEVICE) or GPU) if is_for_gpu(function) else "cpu"
    target = chosen_target(name or own, device)
    if target.name != "cpu":
        return target
    if is_for_gpu(function):
        raise error_at(function, "this kernel is lowered for a GPU, so it is not for 'cpu'")
    return None


def _on_target(
    function: func.FuncOp, target: Target, device: str | None, passes: PipelineLike | None = None
) -> func.FuncOp:
    """In a module that describes the device. By default it has been through `tile-to-vector`."""
    module = module_for(function, target, device, runner := _runner())
    prepare_for(module, target, runner)
    runner.run(module, pipeline(own_name(TILE_TO_VECTOR) if passes is None else passes))
    return kernels_called(module, function.sym_name.data)[0]


def _to_compile(function: func.FuncOp, cpu: str) -> func.FuncOp:
    """The back end runs the steps that remain, unless it has the kernel in its cache."""
    if is_extended(TILE_TO_VECTOR):
        return _lowered(function, cpu, own_name(TILE_TO_VECTOR))
    for loop, message in drop_unsafe_marks(proved := function.clone()):
        _log.warning("%s: %s", source_location(loop), message)
    hoist_scratch(proved, [])
    return proved


def _runs_on_threads(op: Operation) -> bool:
    return op.name == "scf.parallel" or (isinstance(op, ForOp) and op.binding == "threads")


def _native(function: func.FuncOp, cpu: str, threads: int) -> Callable[..., Any]:
    lowered = _to_compile(function, cpu)
    is_threaded = any(map(_runs_on_threads, lowered.walk()))
    executor = CpuExecutor(object_code([lowered], cpu_named(cpu)), threads if is_threaded else 1)
    names = executor.code.exports.sizes_of(0)
    call = executor.function(0, len(given_arguments(lowered)) + len(names))
    # So each concurrent call has scratch of its own. It is kept with the types it was made for.
    idle = queue.SimpleQueue[tuple[Sequence[TensorSpec], list[Array]]]()

    def prepare(sizes: Mapping[str, int], specs: Sequence[TensorSpec]) -> Invoke:
        values = [sizes[name] for name in names]

        def run(arrays: Sequence[Array], addresses: list[int]) -> None:
            try:
                made_for, scratch = idle.get_nowait()
            except queue.Empty:
                made_for, scratch = None, []
            if made_for is not specs:
                scratch = list(map(aligned_empty, specs))
            try:
                call([*addresses, *map(address_of, scratch), *values])
            finally:
                idle.put((specs, scratch))

        return run if specs else lambda _, addresses: call(addresses + values)

    return callable_kernel(lowered, prepare)


def _interpreted(function: func.FuncOp) -> Callable[..., Any]:
    def prepare(sizes: Mapping[str, int], specs: Sequence[TensorSpec]) -> Invoke:
        scratch = [poisoned(aligned_empty(spec)) for spec in specs]
        return lambda given, _: interpret(function, [*given, *scratch], sizes)

    return callable_kernel(function, prepare)


@dataclass(frozen=True, eq=False, repr=False)
class Kernel(schedule.Kernel):
    """Loops over buffers, to print, schedule and call. Each step returns a new kernel."""

    _examples: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        return f"<the kernel {self.function.sym_name.data}, after {len(self.steps)} steps>"

    def _repr_html_(self) -> str:
        """For a notebook: the IR, and then the schedule if there is one."""
        texts = [str(self), self.schedule] if self.steps else [str(self)]
        return "".join(map(html_of, texts))

    def __call__(self, *arrays: Any, out: Any = None, **named: Any) -> Any:
        """Run as native code, which the first call compiles."""
        return self._compiled(*arrays, out=out, **named)

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        return self.compile()

    @checks_arguments
    def compile(
        self,
        *,
        cpu: str = "host",
        threads: int | None = None,
        target: str | None = None,
        device: str | None = None,
    ) -> Callable[..., Any]:
        """A function that is called as the kernel is. By default it has a thread for each core.

        With a `target` such as `gpu` it runs on that one's `device`.
        """
        if chosen := _device_target(self.function, target, device):
            return on_device(_on_target(self.function, chosen, device), chosen, device)
        return _native(self.function, cpu, checked_threads(threads))

    def interpret(self, *arrays: Any, out: Any = None, **named: Any) -> Any:
        """Run with NumPy, ignoring the marks on loops."""
        return _interpreted(self.function)(*arrays, out=out, **named)

    @checks_arguments
    def lower(
        self,
        passes: "PipelineLike | None" = None,
        *,
        cpu: str = "host",
        target: str | None = None,
        device: str | None = None,
    ) -> Self:
        """As vector IR, to print or to call. By default the passes are `tile-to-vector`.

        Those that a `target` needs come first.
        """
        passes = own_name(TILE_TO_VECTOR) if passes is None else passes
        if chosen := _device_target(self.function, target, device):
            (function := _on_target(self.function, chosen, device, passes)).detach()
        else:
            function = _lowered(self.function, cpu, passes)
        return dataclasses.replace(self, function=function, _history=())

    @checks_arguments
    def emit(
        self, form: str, *, cpu: str = "host", target: str | None = None, device: str | None = None
    ) -> str | bytes:
        """The kernel as text, which is `llvm`, `asm`, `opencl` or `cuda`, or as an `object` file.

        Only another package's form of code needs its `target`.
        """
        if form not in HOST_FORMS:
            chosen = target_emitting(form, target)
            if target not in (None, chosen.name):
                forms = target_named(target).emit or HOST_FORMS
                raise unknown(f"form of code for '{target}'", form, forms)
            return chosen.emit[form]([_on_target(self.function, chosen, device)])
        if chosen := _device_target(self.function, target, device):
            raise unknown(f"form of code for '{chosen.name}'", form, chosen.emit)
        code = emitted([_to_compile(self.function, cpu)], cpu_named(cpu), form)
        return code if form == "object" else code.decode()

    @checks_arguments
    def instructions(
        self, *, cpu: str = "host", target: str | None = None, device: str | None = None
    ) -> list[str]:
        """The names of those that really run there. Other marked nests run as loops."""
        if chosen := _device_target(self.function, target, device):
            lowered = _on_target(self.function, chosen, device)
            machine = chosen.schedules().machine(cast(ModuleOp, lowered.parent_op()))
            return list(reported_names(uses_in(lowered, machine)))
        return list(reported_names(uses_in(_to_compile(self.function, cpu), cpu_named(cpu))))

    @checks_arguments
    def advice(self, *, cpu: str = "host") -> list[Remark]:
        """Remarks on working sets, strides and code size: a `message` at the location `place`."""
        found = advice(self.function, cpu_named(cpu))
        return list(dict.fromkeys(Remark(message, source_location(op)) for op, message in found))

    @checks_arguments
    def auto_schedule(
        self,
        *,
        cpu: str = "host",
        reassociate: bool = False,
        target: str | None = None,
        device: str | None = None,
    ) -> Self:
        """With the schedule that is registered for it, or else the one that a model's would get."""
        if not (chosen := _device_target(self.function, target, device)):
            return self._scheduled_for_cpu(cpu, reassociate)
        if not chosen.auto_schedule:
            raise TegulaError(f"the target '{chosen.name}' schedules no kernel by itself")
        module = module_for(self.function, chosen, device, _runner())
        tuned, result = self._registered(chosen, chosen.schedules().machine(module))
        return self._own(result or chosen.auto_schedule(tuned, module, reassociate=reassociate))

    def _registered(self, target: Target, machine: Any) -> tuple[Self, schedule.Kernel | None]:
        """It with its tuned parameters, and with a user's schedule if one takes it."""
        function = with_tuned_parameters(self.function, target, machine, registered_declarations())
        tuned = dataclasses.replace(self, function=function)
        recipes = recipes_for(function, target.schedules().device, RECIPES)
        return tuned, apply_first(recipes, tuned, machine)

    def _own(self, result: schedule.Kernel) -> Self:
        return result if isinstance(result, type(self)) else type(self)(result.function)

    def _scheduled_for_cpu(self, cpu: str, reassociate: bool) -> Self:
        target = cpu_named(cpu)
        tuned, result = self._registered(target_named("cpu"), target)
        if result is None:
            # Plain loops do not say which operator they are, so any gap in the certificate counts.
            if refused := uncertified(target_named("cpu")) if has_own_schedule(tuned) else None:
                refused.warn()
            result, _ = scheduled_for(tuned, target, reassociate=reassociate, certified=not refused)
        return self._own(result)

    @property
    def schedule(self) -> str:
        """The steps so far as IR text, which `apply` and the pass `apply-schedules` take."""
        return schedule_text(self.function, self.steps)

    def apply(self, steps: Primitive | str | Path, /) -> Self:
        """After a primitive of your own, or after a schedule that is given as text or as a file."""
        require(steps, Primitive | str | Path, "apply takes a primitive, a schedule or a path")
        if isinstance(steps, Primitive):
            result = super().apply(steps)
            checked_spaces(result.function, used_in(self.function))
            return result
        file = None if "{" in str(steps) else str(steps)
        found = schedules_in(read_module(steps, "schedule"), file)
        own = [each for each in found if answers_to(self.function, each.subject.data)]
        if not own and len(found) > 1:
            raise TegulaError(f"none of these schedules is for '{self.function.sym_name.data}'")
        return functools.reduce(replayed, own or found, self)


def trace(function: Callable[..., Any], /, *examples: Any, **named: Any) -> Kernel:
    """The kernel that `function` writes when it is run on arrays like these.

    An example is an array, a number, or a type such as `"64x32xf32"`. In `"[n]x?xf32"` both
    extents vary by call. What the function returns becomes further arguments, which a call
    allocates unless it is given `out`.
    """
    traced = tracing.trace(function, examples, named)
    given = inspect.signature(function).bind(*examples, **named).arguments.values()
    return Kernel(traced, _examples=tuple(given))


def examples_of(kernel: schedule.Kernel) -> dict[int, Array]:
    """The arrays and numbers that it was traced with, by position."""
    given: Sequence[Any] = getattr(kernel, "_examples", ())
    return {at: np.array(x, order="C") for at, x in enumerate(given) if not isinstance(x, str)}


@checks_arguments
def read(source: str | Path, name: str = "") -> Kernel:
    """A kernel from IR, as text or in a file. If there are several, give its name."""
    require(source, str | Path, "read takes IR text or a path")
    import_loops(module := read_module(source, "kernel"))
    if (graphs := sources_in(module)) and not task.kernels(module):
        advice = "bufferize it with mlir-opt, or give it to tegula.compile"
        raise error_at(graphs[0], "a kernel is on buffers, but this is on tensors", [advice])
    first, *others = kernels_called(module, name)
    if others:
        names = ", ".join(each.sym_name.data for each in (first, *others))
        raise TegulaError(f"there are several kernels, so name one of: {names}")
    checked_spaces(first, declared_in(module))
    kernel, names = first.clone(), set(size_names(first))
    guards = [guard for op in (module, first) for guard in assumptions_of(op).guards]
    own = (guard for guard in guards if guard.condition.difference.names <= names)
    set_assumptions(kernel, Assumptions(guards=own))
    return Kernel(kernel)


def empty(shape: int | Sequence[int], dtype: Any) -> Array:
    """An uninitialised NumPy array that starts at a multiple of 64 bytes, as vectors prefer."""
    return aligned_empty(TensorSpec(checked_shape(shape), element_for(dtype)))
