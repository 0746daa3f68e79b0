"""Turns our GEMM design into one for mlir-aie, whose cores call its stock matmul kernel."""

from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import BoolAttr, ModuleOp, StringAttr
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.array import CoreOp, DeviceOp
from ...dialects.aie.fifo_uses import AcquireOp, SubviewAccessOp
from ...dialects.aie.numbers import int32
from ...dialects.aie.sequence import SequenceOp
from ...dialects.aie.symbols import Symbols
from ...dialects.program.npu_tiling import Tiling
from ...dialects.tile.ops import CallOp
from ...lowering.to_mlir_aie import Spelling
from ...passes.aie.costs.balance import Problem
from ...passes.aie.costs.core_cycles import multiply_adds
from ...support.devices.npu import Npu
from ...support.ir.rewriting import ops_in
from .export_limits import STOCK_STACK_BYTES, check_offsets, check_spilling, fit_patterns
from .simulator.compute.stock import BFP16_DEFINE

KERNEL_OBJECT = "mm.o"


def stock_multiples(problem: Problem, npu: Npu) -> tuple[int, int, int]:
    """What the stock kernel needs of a tile's sides, as it runs several instructions at once."""
    r, s, t = problem.instruction.shape
    if npu.name != "npu1":
        return 2 * r, s, 2 * t
    return 4 * r, s, (4 if problem.instruction.input.is_float else 2) * t


def stock_defines(problem: Problem, tiling: Tiling) -> dict[str, str | None]:
    defines: dict[str, str | None] = {f"{problem.instruction.input}_{problem.output}_ONLY": None}
    defines |= {"DIM_M": str(tiling.m), "DIM_K": str(tiling.k), "DIM_N": str(tiling.n)}
    if problem.b_layout == "col":
        defines["B_COL_MAJ"] = None
    if problem.instruction.is_bfp16:
        defines[BFP16_DEFINE] = None
    return defines


def _matrix_of(value: SSAValue) -> str:
    """The sequence's argument that an object is a tile of, which its FIFO is named after."""
    assert isinstance(value.owner, SubviewAccessOp)
    return cast(AcquireOp, value.owner.subview.owner).fifo.string_value().partition(".")[0]


def _use_stock_kernels(device: DeviceOp, problem: Problem) -> None:
    """The stock matmul also shuffles and rounds its operands, so only it and the zeroing remain."""
    symbols, declared = Symbols(device), dict[str, func.FuncOp]()
    for call in ops_in(device, CallOp):
        operands = sorted(call.operands, key=_matrix_of)
        if multiply_adds(symbols.find(call.callee, func.FuncOp)):
            name = f"matmul_{problem.instruction.input}_{problem.output}"
        elif _matrix_of(operands[0]) == "arg2":
            name = f"zero_{problem.output}"
        else:
            Rewriter.erase_op(call)
            continue
        declared[name] = func.FuncOp.external(name, [x.type for x in operands], [])
        declared[name].attributes["link_with"] = StringAttr(KERNEL_OBJECT)
        Rewriter.replace_op(call, func.CallOp(name, operands, []))
    for function in ops_in(device, func.FuncOp):
        Rewriter.erase_op(function)
    Rewriter.insert_op(list(declared.values()), InsertPoint.at_start(device.block))


def exported(derived: DeviceOp, problem: Problem, spelling: Spelling) -> ModuleOp:
    """A copy of the design as that tree takes it, or an error that says why it would not."""
    module = ModuleOp([device := derived.clone()])
    device.attributes.clear()  # It is for the real device, whatever the search has assumed.
    for op in (device, *ops_in(device, SequenceOp)):
        op.sym_name = None  # So that they get the names that mlir-aie's tools look for.
    _use_stock_kernels(device, problem)
    for core in ops_in(device, CoreOp):
        core.stack_size = int32(STOCK_STACK_BYTES)
        # Trip counts come at run time, so the loops cannot be unrolled over the FIFOs' buffers.
        core.dynamic_objfifo_lowering = BoolAttr.from_bool(True)
    fit_patterns(device)
    check_spilling(device, spelling)
    check_offsets(device)
    return module
