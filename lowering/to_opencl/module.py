"""Puts kernels of GPU IR together in one program of OpenCL C."""

import re
from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr

from ...dialects.task.ops import OPERATORS
from ...dialects.tile.instructions.selection import reported_names, uses_in
from ...dialects.vector.arguments import size_arguments
from ...dialects.vector.checks import check_of
from ...dialects.vector.gpu import GpuLaunchOp
from ...support.devices.gpu import FP64, Gpu
from ...support.devices.gpu_abi import GpuKernel, GpuProgram, GridLaunch
from ...support.ir.locations import blaming
from ...support.sizes import is_static
from .arithmetic import element_of
from .entries import ENTRIES
from .frame import KernelState
from .functions import translate_launch
from .helpers import helpers_called_by
from .legality import first_use_of_f64, local_bytes, require_runnable, require_translatable
from .names import identifier
from .probes import probes_for

_NO_CONTRACTION = "#pragma OPENCL FP_CONTRACT OFF\n"
_ENABLE_FP64 = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
_NOT_OPTIMIZED_BY_POCL = """\
#ifdef POCL_DEVICE_ADDRESS_BITS  // PoCL 3.1 miscompiles a conditional barrier once it is optimized.
__attribute__((optnone))
#endif
"""


class _Functions:
    """Those of a program. Equal ones are defined once."""

    def __init__(self) -> None:
        self._symbols: dict[tuple[int, str], str] = {}
        self.definitions: list[str] = []

    def symbol_of(self, kernel: func.FuncOp, launch: GpuLaunchOp, text: str) -> str:
        threads = launch.threads
        if (symbol := self._symbols.get((threads, text))) is None:
            # No keyword, function or macro has this form, and no variable has a capital.
            symbol = f"{identifier(kernel.sym_name.data)}_K{len(self._symbols)}"
            self._symbols[threads, text] = symbol
            head = f"__kernel __attribute__((reqd_work_group_size({threads}, 1, 1)))"
            head = _NOT_OPTIMIZED_BY_POCL + head if _has_conditional_barrier(launch) else head
            self.definitions.append(f"// {_description(kernel)}\n{head}\nvoid {symbol}{text}")
        return symbol


def _has_conditional_barrier(launch: GpuLaunchOp) -> bool:
    branches = (op for op in launch.walk() if op.name == "scf.if")
    return any(op.name == "gpu.barrier" for branch in branches for op in branch.walk())


def translate(kernels: Sequence[func.FuncOp], gpu: Gpu) -> GpuProgram:
    """The program has a `GpuKernel` for each of these, in their order."""
    functions, translated = _Functions(), list[GpuKernel]()
    for kernel in kernels:
        with blaming(kernel):
            require_translatable(kernel)
            require_runnable(kernel, gpu)
            translated.append(_translate_kernel(kernel, gpu, functions))
    features = [FP64] if any(map(first_use_of_f64, kernels)) else []
    uses = [use for kernel in kernels for use in uses_in(kernel, gpu)]
    features += dict.fromkeys(x for use in uses for x in use.form.features if x not in features)
    pragmas = _NO_CONTRACTION + (_ENABLE_FP64 if FP64 in features else "")
    code = "\n".join(functions.definitions)
    source = "\n".join([pragmas, *helpers_called_by(code), code])
    return GpuProgram(source, translated, features, probes_for(uses))


def _translate_kernel(kernel: func.FuncOp, gpu: Gpu, functions: _Functions) -> GpuKernel:
    assertions = (cast(Any, op) for op in kernel.walk() if op.name == "cf.assert")
    state = KernelState(gpu, ENTRIES, [], {check_of(op)[1] for op in assertions})
    products = (op.results[0] for op in kernel.walk() if op.name == "arith.muli")
    state.multiplies_integers = any(element_of(product).bits <= 32 for product in products)
    launches: list[GridLaunch] = []
    for launch in (op for op in kernel.body.ops if isinstance(op, GpuLaunchOp)):
        symbol = functions.symbol_of(kernel, launch, translate_launch(kernel, launch, state))
        groups = launch.groups if is_static(launch.groups) else str(launch.groups)
        launches.append(GridLaunch(symbol, groups, launch.threads, local_bytes(launch)))
    instructions = list(reported_names(uses_in(kernel, gpu)))
    return GpuKernel(launches, list(size_arguments(kernel)), state.checks, instructions)


def _description(kernel: func.FuncOp) -> str:
    """Its operators, or else its name, with nothing that could end or extend a comment."""
    operators = kernel.attributes.get(OPERATORS)
    words = operators.data.split() if isinstance(operators, StringAttr) else [kernel.sym_name.data]
    return ", ".join(re.sub(r"[^A-Za-z0-9_.]", "_", word) for word in words)
