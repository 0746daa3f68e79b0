"""Compiles kernels for a GPU to the bytes that its executor loads, and that a file holds."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from ...dialects.program.module import target_gpu
from ...lowering.tile_to_vector.standalone import lowered
from ...lowering.to_opencl.module import translate
from ...support.storage.plain_data import to_json


def compile_kernels(kernels: Sequence[func.FuncOp]) -> bytes:
    """A `GpuProgram` as JSON. The kernels may be at any stage of `tile-to-vector`."""
    module = kernels[0].parent_op()
    assert isinstance(module, ModuleOp)
    gpu = target_gpu(module)
    return to_json(translate([lowered(kernel, gpu) for kernel in kernels], gpu))
