"""A kernel by itself on a back end's device: its passes, its code and its calls."""

import functools
import queue
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr

from ..backends.runtime.device_executor import DeviceExecutor
from ..dialects.program.module import DEVICE, GPU_DESCRIPTION, target_gpu
from ..dialects.tile.levels import MAPPED, first_lowered_op, is_for_gpu, is_mapped
from ..dialects.tile.overwriting import is_overwritten
from ..dialects.vector.arguments import given_arguments
from ..passes.loop import schedule
from ..passes.targets.declaration import Target
from ..passes.targets.set_target import SetTarget
from ..passes.task.hoist_scratch import HoistScratch
from ..support.devices.gpu import FP64
from ..support.devices.interface import Launcher, Queues
from ..support.errors import TegulaError
from ..support.tensors.arrays import raw_bytes
from ..support.tensors.elements import Array, TensorSpec
from .kernel_calls import Invoke, callable_kernel
from .kernel_signatures import KernelSignature
from .number_arguments import narrow_doubles
from .pipelines import Pipeline, stage_of
from .runner import Runner

_STREAM = "kernel"


def _require_lone_kernels(target: Target) -> None:
    """A back end that has no schedule for any loops may know only its own operators."""
    if not (target.compile and target.auto_schedule):
        advice = "make it a part of a program, as tegula.compile does with its text"
        raise TegulaError(f"the target '{target.name}' runs no kernel by itself", notes=[advice])


def module_for(
    function: func.FuncOp, target: Target, device: str | None, runner: Runner
) -> ModuleOp:
    """With a copy of the kernel, which is placed on the device that it describes."""
    _require_lone_kernels(target)
    module = ModuleOp([placed := function.clone()])
    placed.attributes[DEVICE] = StringAttr(target.device_name)
    if is_for_gpu(placed):
        placed.attributes[MAPPED] = UnitAttr()
    runner.run(module, Pipeline((SetTarget(target.name, None, device),)))
    return module


def prepare_for(module: ModuleOp, target: Target, runner: Runner) -> None:
    """What comes before `tile-to-vector`. Nests without marks get a schedule that keeps order."""
    (function,) = module.ops
    assert isinstance(function, func.FuncOp) and target.auto_schedule
    if GPU_DESCRIPTION in module.attributes and not target_gpu(module).offers(FP64):
        narrow_doubles(function)
    if not (is_mapped(function) or first_lowered_op(function)):
        result = target.auto_schedule(schedule.Kernel(function), module, reassociate=False)
        schedule.install(result, function, tier=2)
    stages = *stage_of(target, "schedule"), HoistScratch(), *stage_of(target, "finish")
    runner.run(module, Pipeline(stages))


def on_device(function: func.FuncOp, target: Target, device: str | None) -> Callable[..., Any]:
    """Each call copies its arrays there, and those that the kernel writes back."""
    assert target.compile and target.load
    executor = DeviceExecutor(target.name, target.compile([function]), target.load, device)
    (compiled,), signature = executor.loaded()[1], KernelSignature.of(function)
    arguments = given_arguments(function)[: len(signature.specs)]
    needed = [argument.index for argument in arguments if not is_overwritten(argument)]
    idle = queue.SimpleQueue[tuple[Queues, Launcher]]()  # Each concurrent call has its own.

    def run(
        sizes: Mapping[str, int], scratch: Sequence[TensorSpec], arrays: Sequence[Array], _: object
    ) -> None:
        memory = executor.memory()
        try:
            queues, launch = idle.get_nowait()
        except queue.Empty:
            queues = memory.device.queues(False)
            launch = queues.launcher(_STREAM, compiled, TegulaError)
        buffers = [memory.empty(spec) for spec in (*map(TensorSpec.of, arrays), *scratch)]
        memories = tuple(buffer.allocation.memory for buffer in buffers)
        try:
            for at in (at for at in needed if arrays[at].size):
                queues.copy_in(_STREAM, raw_bytes(arrays[at]), memories[at], 0)
            launch(memories, (0,) * len(memories), sizes)
            for at in (at for at in signature.written if arrays[at].size):
                queues.copy_out(_STREAM, memories[at], 0, raw_bytes(arrays[at]))
        finally:
            queues.synchronize([queues.record(_STREAM)])
        idle.put((queues, launch))

    def prepare(sizes: Mapping[str, int], scratch: Sequence[TensorSpec]) -> Invoke:
        return functools.partial(run, sizes, scratch)

    return callable_kernel(function, prepare)
