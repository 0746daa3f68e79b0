"""The passes. They run in every compile, so they import their patterns only if there is work."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr, TensorType, VectorType
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...dialects.program.module import functions, is_graph
from ...passes.conversion import Conversion
from . import IMPORTED

_STRUCTURED = ("affine.", "linalg.", "tensor.")
_LOWERED = ("aie", "task.", "vector.", "memref.prefetch", "tile.instruction")
_OF_NESTS = ("scf.for", "scf.parallel", "memref.alloc", "memref.copy", "memref.subview")
_OUR_MARKS = ("cf.assert", "task.", "tegula.", "tile.")
_NAMES = ("tegula.name", "tile.label")


def _is_structured(op: Operation) -> bool:
    if op.name.startswith(("arith.", "math.", "scf.")):
        return any(isinstance(type, TensorType) for type in op.result_types)
    return op.name.startswith(_STRUCTURED)


def _shows_our_work(function: func.FuncOp, ops: list[Operation]) -> bool:
    """Whether it has passed through `tile`, or was written for the level below."""
    tables = [*(op.attributes for op in ops), *(entry.data for entry in function.arg_attrs or ())]
    keys = (key for table in tables for key in table if key not in _NAMES)
    marks = (*keys, *(op.name for op in ops))
    return any(mark.startswith(_OUR_MARKS) for mark in marks)


def is_source(function: func.FuncOp) -> bool:
    """Whether it is for these passes. Vector IR is not, though it too has `scf` and `memref`."""
    if len(function.body.blocks) != 1:
        return False
    ops = list(function.walk())
    foreign = [op for op in ops if not op.name.startswith(("ccuo.", "tile.", "func."))]
    if not foreign or any(op.name.startswith(_LOWERED) for op in foreign):
        return False
    if any(isinstance(type, VectorType) for op in foreign for type in op.result_types):
        return False
    if any(map(_is_structured, foreign)):
        return True
    return any(op.name in _OF_NESTS for op in foreign) and not _shows_our_work(function, ops)


def sources_in(module: ModuleOp) -> list[func.FuncOp]:
    """What a task launches or a core calls has been lowered already, or is to run as it is."""
    sources = list(filter(is_source, functions(module)))
    calls = [op for op in module.walk() if "callee" in op.properties] if sources else []

    def stays(function: func.FuncOp) -> bool:
        name = SymbolRefAttr(function.sym_name)
        callers = {call.name for call in calls if call.properties["callee"] == name}
        is_clear = any(map(_is_structured, function.walk()))
        return bool(callers - {"ccuo.kernel.call"} if is_clear else callers)

    return [function for function in sources if not stays(function)]


@dataclass(frozen=True)
class TensorsToCcuo(Conversion):
    """Replace `linalg`, `tensor` and loops on tensors with views and with calls of kernels."""

    name = "tensors-to-ccuo"

    def roots(self, module: ModuleOp) -> Iterable[Operation]:
        return sources_in(module) if any(map(is_graph, functions(module))) else ()

    def convert(self, root: Operation) -> bool:
        assert isinstance(root, func.FuncOp)
        if not is_graph(root):
            return False
        from .graphs import convert_graph

        convert_graph(root, self.added)
        return True


@dataclass(frozen=True)
class LoopsToTile(Conversion):
    """Make a `tile` kernel of each function on buffers that has `linalg`, `affine` or `scf`."""

    name = "loops-to-tile"

    def roots(self, module: ModuleOp) -> Iterable[Operation]:
        return [function for function in sources_in(module) if not is_graph(function)]

    def convert(self, root: Operation) -> bool:
        from .kernels import convert_kernel

        assert isinstance(root, func.FuncOp)
        convert_kernel(root, self.added)
        return True


@dataclass(frozen=True)
class RaiseKernels(ModulePass):
    """Replace each call of a kernel from `linalg` or a loop nest with the operators that it is."""

    name = "raise-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(IMPORTED in function.attributes for function in functions(op)):
            from .raising.calls import raise_calls

            raise_calls(op)


def import_loops(module: ModuleOp) -> None:
    """Convert its functions on buffers, for whoever will schedule them by hand."""
    conversion = LoopsToTile()
    for function in conversion.roots(module):
        conversion.convert(function)
    for function in functions(module):
        function.attributes.pop(IMPORTED, None)
