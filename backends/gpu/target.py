"""The declaration of `gpu`. It imports xDSL and pyopencl only when they are needed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...passes.targets.declaration import Schedules, Target, every_type
from ...support.devices.gpu import GPU, GPU_SPACES, NAMED_GPUS
from ...support.devices.listing import DeviceInfo, choice_for
from ...support.storage.versions import SCHEMA_VERSION
from ..sources import GPU_SOURCES

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.dialects.func import FuncOp

    from ...passes.loop.schedule import Kernel
    from ...support.devices.interface import Accelerator

_STAGES: dict[str, list[str]] = {
    "place": [],
    # OpenCL promises 1024 bytes of parameters. A buffer takes 16 of them, and a size 8.
    "fuse": ["fuse{skip=chains,sequels mask-pads=true max-buffers=40}"],
    "schedule": ["gpu-place", "gpu-schedule", "map-threads", "assign-memory-spaces"],
    "finish": ["place-barriers", "annotate-arguments"],
}


def _schedules() -> Schedules:
    from .schedules import SCHEDULES

    return SCHEDULES


def _devices() -> list[DeviceInfo]:
    from .opencl import all_devices

    devices = all_devices()
    devices[0].require_own_process()  # So that nothing chooses a device that cannot run.
    return [device.listed for device in devices]


def _describe(module: ModuleOp, given: str | None) -> None:
    """A module keeps the description that it has, unless another is asked for."""
    from ...dialects.program.module import GPU_DESCRIPTION
    from ...support.ir.records import set_record

    if given is None and GPU_DESCRIPTION in module.attributes:
        return
    if not (description := NAMED_GPUS.get(choice_for(GPU, given) or "")):
        from .opencl import chosen_device

        description = chosen_device(given).description
    set_record(module, GPU_DESCRIPTION, description)


def _compile(kernels: Sequence[FuncOp]) -> bytes:
    from .code import compile_kernels

    return compile_kernels(kernels)


def _source(kernels: Sequence[FuncOp], *, as_cuda: bool = False) -> str:
    from .code import source_of

    return source_of(kernels, as_cuda=as_cuda)


def _auto_schedule(kernel: Kernel, module: ModuleOp, *, reassociate: bool) -> Kernel:
    from ...passes.gpu.schedule import auto_schedule

    return auto_schedule(kernel, module, reassociate=reassociate)


def _load(code: bytes, choice: str | None) -> tuple[Accelerator, Sequence[Any]]:
    from .executor import load

    return load(code, choice)


GPU_TARGET = Target(
    name=GPU,
    schema_version=SCHEMA_VERSION,
    operators=every_type,
    stages=_STAGES,
    compile=_compile,
    load=_load,
    emit={"opencl": _source, "cuda": partial(_source, as_cuda=True)},
    auto_schedule=_auto_schedule,
    schedules=_schedules,
    bindings=GPU_SPACES.bindings,
    memory_spaces=GPU_SPACES.memory_spaces,
    takes_any_size=True,
    activations="float",  # OpenCL 1.2 has no dot product of bytes, and rounding costs a launch.
    sources=GPU_SOURCES,
    certificate=Path(__file__).with_name("gpu.json"),
    devices=_devices,
    descriptions=NAMED_GPUS,
    describe=_describe,
)
