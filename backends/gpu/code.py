"""Compiles kernels for a GPU to the bytes that its executor loads, and that a file holds."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from ...dialects.program.module import target_gpu
from ...dialects.tile.instructions.catalog import is_own, known_instructions
from ...lowering.tile_to_vector.standalone import lowered
from ...lowering.to_opencl.cuda import cuda_source
from ...lowering.to_opencl.module import translate
from ...support.corrections.printer import to_text
from ...support.devices.gpu import Gpu
from ...support.devices.gpu_abi import GpuProgram
from ...support.ir.locations import source_location
from ...support.ir.snapshots import origins_of, snapshot
from ...support.storage.cache import kernel_cache, key_of
from ...support.storage.plain_data import to_json


def _gpu_of(kernels: Sequence[func.FuncOp]) -> Gpu:
    module = kernels[0].parent_op()
    assert isinstance(module, ModuleOp)
    return target_gpu(module)


def _program(kernels: Sequence[func.FuncOp]) -> GpuProgram:
    """The kernels may be at any stage of `tile-to-vector`."""
    gpu = _gpu_of(kernels)
    return translate([lowered(kernel, gpu) for kernel in kernels], gpu)


def compile_kernels(kernels: Sequence[func.FuncOp]) -> bytes:
    """A `GpuProgram` as JSON. No key could tell what a user's instruction is lowered to."""
    cache = kernel_cache() if all(map(is_own, known_instructions())) else None
    if cache is None:
        return to_json(_program(kernels))
    texts = [snapshot(x, origins_of(x)) or to_text(x, generic=True) for x in kernels]
    locations = [source_location(op) for kernel in kernels for op in kernel.walk()]
    if not (code := cache.get(key := key_of("gpu", _gpu_of(kernels), texts, locations))):
        cache.put(key, code := to_json(_program(kernels)))
    return code


def source_of(kernels: Sequence[func.FuncOp], *, as_cuda: bool) -> str:
    source = _program(kernels).source
    return cuda_source(source) if as_cuda else source
