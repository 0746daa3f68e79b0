"""What the translator takes."""

from xdsl.dialects import func
from xdsl.ir import Operation

from ...dialects.tile.levels import is_mapped
from ...dialects.vector.arguments import given_arguments
from ...dialects.vector.gpu import GpuLaunchOp
from ...dialects.vector.values import value_type
from ...passes.vector.narrow_floats import narrow_floats_in
from ...support.devices.gpu import FP64, Gpu
from ...support.devices.gpu_abi import MAX_SIZE
from ...support.ir.ir_types import is_buffer, spec_of
from ...support.ir.locations import error_at
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static
from ...support.tensors.elements import F16, F32, F64, Element
from ..to_llvm import legality as vector_ir
from .entries import ENTRIES
from .memory import WIDEST_ACCESS

_KNOWN = {*ENTRIES, "gpu.launch", "gpu.terminator"}
_WITHOUT_EFFECT = ("arith.", "math.", "vector.", "memref.reinterpret_cast")
_HIDDEN_F64 = (
    "a traced kernel has f64 in arithmetic among Python's floats, and in a very long or"
    " symbolic sum; give it np.float32 numbers, and add into a kernel.buffer of f32"
)


def require_translatable(kernel: func.FuncOp) -> None:
    """For any GPU."""
    vector_ir.require_translatable(kernel, _KNOWN)
    for argument in (x for x in given_arguments(kernel) if not is_buffer(x)):
        problem = f"argument {argument.index} of this kernel has the type {argument.type}"
        raise error_at(kernel, problem, ["a GPU's kernel takes only buffers and sizes"])
    for op in kernel.body.ops:
        is_access = op.name.startswith("vector.") and any(map(is_buffer, op.operands))
        is_pure = op.name.startswith(_WITHOUT_EFFECT) and not is_access
        if not (is_pure or isinstance(op, GpuLaunchOp | func.ReturnOp)):
            notes = [] if is_mapped(kernel) else ["'map-threads' has not mapped this kernel"]
            raise error_at(op, f"'{op.name}' must be inside a 'gpu.launch'", notes)
    for op in kernel.body.walk():
        if (narrow := narrow_floats_in(op)) and not _only_moves_or_converts(op):
            problem = f"'{op.name}' on {min(map(str, narrow))} is not supported in a kernel"
            raise error_at(op, problem, ["'emulate-narrow-floats' must run first"])


def _only_moves_or_converts(op: Operation) -> bool:
    if op.name in ("arith.extf", "arith.truncf"):
        return _elements(op) == {F16, F32}
    return op.name in ("arith.constant", "arith.select", "vector.broadcast")


def _elements(op: Operation) -> set[Element]:
    values = *op.operands, *op.results
    return {spec_of(x).element if is_buffer(x) else value_type(x).element for x in values}


def first_use_of_f64(kernel: func.FuncOp) -> Operation | None:
    ops = kernel.body.walk()
    return next((op for op in ops if F64 in _elements(op) or _has_f64_array(op)), None)


def _has_f64_array(op: Operation) -> bool:
    buffers = op.workgroup_buffers if isinstance(op, GpuLaunchOp) else ()
    return any(spec_of(buffer).element == F64 for buffer in buffers)


def local_bytes(launch: GpuLaunchOp) -> int:
    """With the gaps that align its buffers."""
    sizes = (spec_of(buffer).nbytes for buffer in launch.workgroup_buffers)
    return sum(ceil_div(size, WIDEST_ACCESS) * WIDEST_ACCESS for size in sizes)


def require_runnable(kernel: func.FuncOp, gpu: Gpu) -> None:
    """On this GPU."""
    device = f"the GPU '{gpu.name}'"
    if not gpu.offers(FP64) and (op := first_use_of_f64(kernel)):
        problem = f"this needs f64, but {device} lacks the feature '{FP64}'"
        raise error_at(op, problem, [_HIDDEN_F64])
    for launch in (op for op in kernel.body.ops if isinstance(op, GpuLaunchOp)):
        for what, needed, most in (
            ("threads in a work-group", launch.threads, gpu.max_threads),
            ("bytes of local memory", local_bytes(launch), gpu.local_bytes),
            ("work-groups", launch.groups if is_static(launch.groups) else 0, MAX_SIZE),
        ):
            if needed > most:
                raise error_at(launch, f"this needs {needed} {what}, but {device} has {most}")
