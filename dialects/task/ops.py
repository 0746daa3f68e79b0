"""The ops of `task`. A program is a `func.func` of these that returns its outputs' buffers."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects import func
from xdsl.dialects.builtin import I64, IntegerAttr, MemRefType, ModuleOp, SymbolRefAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

from ...support.elements import TensorSpec
from ...support.errors import TegulaError
from ...support.ir_types import memref_type, spec_of
from ...support.rewriting import ops_in
from ...support.symbols import lookup
from ..ccuo.constants import ConstantBase
from ..tile.memory import StoreOp

# Attributes of a kernel: the operators that it was composed of, the one that brought its loops,
# and the tier of its schedule once it has one.
OPERATORS = "task.operators"
ANCHOR = "task.anchor"
TIER = "task.tier"


@irdl_op_definition
class AllocOp(IRDLOperation):
    """A buffer for one run. With an `offset` it is that part of the run's arena."""

    name = "task.alloc"
    offset = opt_prop_def(IntegerAttr[I64])
    result = result_def(MemRefType)
    assembly_format = "(`at` $offset^)? attr-dict `:` type($result)"

    def __init__(self, spec: TensorSpec) -> None:
        super().__init__(result_types=[memref_type(spec)])

    def verify_(self) -> None:
        size = spec_of(self.result).element.size
        if self.offset is not None and ((offset := self.offset.value.data) < 0 or offset % size):
            raise TegulaError(f"needs an offset of 0, {size}, {2 * size}, ..., but has {offset}")


@irdl_op_definition
class ConstantOp(ConstantBase):
    """A read-only buffer, written like `ccuo.constant`."""

    name = "task.constant"
    IS_TENSOR: ClassVar[bool] = False


@irdl_op_definition
class ViewOp(IRDLOperation):
    """The same bytes as another type."""

    name = "task.view"
    source = operand_def(MemRefType)
    result = result_def(MemRefType)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `->` type($result)"

    def __init__(self, source: SSAValue, spec: TensorSpec) -> None:
        super().__init__(operands=[source], result_types=[memref_type(spec)])

    def verify_(self) -> None:
        source, result = spec_of(self.source), spec_of(self.result)
        if source.nbytes != result.nbytes:
            raise TegulaError(f"has {result.nbytes} bytes, but its source has {source.nbytes}")


def root_of(buffer: SSAValue) -> SSAValue:
    """The argument, constant or allocation whose bytes `buffer` is."""
    while isinstance(buffer.owner, ViewOp):
        buffer = buffer.owner.source
    return buffer


def _require_writable(buffer: SSAValue, reads: Sequence[SSAValue]) -> None:
    if not isinstance(root_of(buffer).owner, AllocOp):
        raise TegulaError("may write only to a 'task.alloc', not to an input or a constant")
    if root_of(buffer) in map(root_of, reads):
        raise TegulaError("writes a buffer that it is also given as another operand")


@irdl_op_definition
class CopyOp(IRDLOperation):
    name = "task.copy"
    source = operand_def(MemRefType)
    destination = operand_def(MemRefType)
    assembly_format = (
        "$source `to` $destination attr-dict `:` type($source) `->` type($destination)"
    )

    def __init__(self, source: SSAValue, destination: SSAValue) -> None:
        super().__init__(operands=[source, destination])

    def verify_(self) -> None:
        if self.source.type != self.destination.type:
            raise TegulaError(f"cannot copy {self.source.type} to {self.destination.type}")
        _require_writable(self.destination, [self.source])


@irdl_op_definition
class LaunchOp(IRDLOperation):
    """Runs a kernel on the host, or `@device::@sequence` on an NPU.

    The callee's arguments are the buffers that it only reads, then its results and scratch.
    """

    name = "task.launch"
    callee = prop_def(SymbolRefAttr)
    reads = var_operand_def(MemRefType)
    writes = var_operand_def(MemRefType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$callee (`reads` `(` $reads^ `:` type($reads) `)`)?"
        " (`writes` `(` $writes^ `:` type($writes) `)`)? attr-dict"
    )

    def __init__(
        self, callee: SymbolRefAttr, reads: Sequence[SSAValue], writes: Sequence[SSAValue]
    ) -> None:
        super().__init__(operands=[reads, writes], properties={"callee": callee})

    def replace(self, *, writes: Sequence[SSAValue]) -> "LaunchOp":
        """Put a launch with other destinations in this one's place."""
        new = LaunchOp(self.callee, self.reads, writes)
        new.location, new.attributes = self.location, self.attributes
        Rewriter.replace_op(self, new)
        return new

    def resolve(self) -> Operation:
        """The kernel or runtime sequence that this launches."""
        callee = lookup(self, self.callee)
        if callee is None or not callee.regions or callee.regions[0].first_block is None:
            raise TegulaError(f"launches {self.callee}, which is not defined")
        return callee

    def verify_(self) -> None:
        callee = self.resolve()
        parameters = callee.regions[0].blocks[0].args
        expected: list[Attribute] = [parameter.type for parameter in parameters]
        if expected != list(self.operand_types):
            takes, given = (", ".join(map(str, types)) for types in (expected, self.operand_types))
            raise TegulaError(f"passes ({given}) to {self.callee}, which takes ({takes})")
        for position, parameter in enumerate(parameters[: len(self.reads)]):
            if any(isinstance(use.operation, StoreOp) for use in parameter.uses):
                raise TegulaError(f"lists operand {position} as read, but {self.callee} writes it")
        for position, buffer in enumerate(self.writes):
            _require_writable(buffer, [*self.reads, *self.writes[:position]])


def launches_by_callee(module: ModuleOp) -> dict[Operation, list[LaunchOp]]:
    by_name: dict[SymbolRefAttr, list[LaunchOp]] = {}
    for launch in ops_in(module, LaunchOp):
        by_name.setdefault(launch.callee, []).append(launch)
    return {launches[0].resolve(): launches for launches in by_name.values()}


def kernels(module: ModuleOp) -> list[func.FuncOp]:
    """The module's functions of `tile` IR: those with a body that return and launch nothing."""
    functions = (op for op in module.ops if isinstance(op, func.FuncOp) and not op.is_declaration)
    return [
        function
        for function in functions
        if not function.function_type.outputs
        and not any(op.dialect_name() in ("task", "ccuo") for op in function.body.ops)
    ]
