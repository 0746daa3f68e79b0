"""Compiles kernels for a GPU to the bytes that its executor loads, and that a file holds."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from ...dialects.program.module import target_gpu
from ...lowering.tile_to_vector.standalone import lowered
from ...lowering.to_opencl.cuda import cuda_source
from ...lowering.to_opencl.module import translate
from ...support.devices.gpu_abi import GpuProgram
from ...support.storage.plain_data import to_json


def _program(kernels: Sequence[func.FuncOp]) -> GpuProgram:
    """The kernels may be at any stage of `tile-to-vector`."""
    module = kernels[0].parent_op()
    assert isinstance(module, ModuleOp)
    gpu = target_gpu(module)
    return translate([lowered(kernel, gpu) for kernel in kernels], gpu)


def compile_kernels(kernels: Sequence[func.FuncOp]) -> bytes:
    """A `GpuProgram` as JSON."""
    return to_json(_program(kernels))


def source_of(kernels: Sequence[func.FuncOp], *, as_cuda: bool) -> str:
    source = _program(kernels).source
    return cuda_source(source) if as_cuda else source
