"""The ops of `task`. A program is a `func.func` of these that returns its outputs' buffers."""

from collections.abc import Sequence
from typing import ClassVar, Self, cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    I64,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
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
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

from ...support.corrections.symbols import lookup
from ...support.errors import TegulaError
from ...support.ir.ir_types import is_buffer, memref_type, spec_of
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.ir.size_attributes import (
    ExtentAttr,
    SizeAttr,
    parse_extent,
    print_extent,
    size_attribute,
    size_in,
)
from ...support.maths.stream_ordering import HOST, ByteRange
from ...support.sizes import exact_quotient, lower_bound, upper_bound
from ...support.tensors.elements import Array, TensorSpec
from ..ccuo.constants import ConstantBase, constant_attribute
from ..program.module import DEVICE, functions, updated_inputs
from ..tile.levels import is_written
from ..vector.arguments import declared_spec, given_arguments

# Attributes of a kernel: the operators that it was composed of, the one that brought its loops,
# and the tier of its schedule once it has one.
OPERATORS = "task.operators"
ANCHOR = "task.anchor"
TIER = "task.tier"
BFP16 = "tegula.bfp16"  # Of a kernel whose products may round their factors to that format.
SIZE_ARGUMENTS = "task.sizes"  # Of a runtime sequence: what a launch gives its integer arguments.


@irdl_custom_directive
class Offset(CustomDirective):
    """An optional `at 64`, or `at "4 * n"`."""

    offset: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if parser.parse_optional_keyword("at"):
            self.offset.set(state, size_attribute(parse_extent(parser)))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        if (offset := self.offset.get(op)) is not None:
            state.print_whitespace(printer)
            printer.print_string("at ")
            print_extent(printer, size_in(cast(ExtentAttr, offset)))


@irdl_op_definition
class AllocOp(IRDLOperation):
    """A buffer for one run, on the host or `in` a device. An `offset` is into their arena.

    One that is `stacked` at a level gets its offset in each call: just above all those of lower
    levels that are live at the same time.
    """

    name = "task.alloc"
    offset = opt_prop_def(IntegerAttr[I64] | SizeAttr)
    stacked = opt_prop_def(IntegerAttr[I64])
    memory = opt_prop_def(StringAttr)
    result = result_def(MemRefType)
    custom_directives = (Offset,)
    assembly_format = (
        "(`in` $memory^)? custom<Offset>($offset) (`stacked` $stacked^)?"
        " attr-dict `:` type($result)"
    )

    def __init__(self, spec: TensorSpec, device: str = HOST) -> None:
        super().__init__(result_types=[memref_type(spec)])
        self.device = device

    @property
    def device(self) -> str:
        """The device whose memory it is in, by default `host`."""
        return HOST if self.memory is None else self.memory.data

    @device.setter
    def device(self, name: str) -> None:
        self.memory = None if name == HOST else StringAttr(name)

    @property
    def start(self) -> int | None:
        """Its offset in the arena in bytes, if it has one."""
        return None if self.offset is None else size_in(self.offset)

    @property
    def level(self) -> int | None:
        """The level at which it is stacked, if it is."""
        return None if self.stacked is None else self.stacked.value.data

    def verify_(self) -> None:
        if self.start is not None and self.stacked is not None:
            raise TegulaError("is either 'at' an offset or 'stacked', but not both")
        if self.start is not None:
            _require_aligned(self.start, self.result)


def _require_aligned(offset: int, buffer: SSAValue) -> None:
    size = spec_of(buffer).element.size
    if upper_bound(offset) < 0 or exact_quotient(offset, size) is None:
        raise TegulaError(f"needs an offset of 0, {size}, {2 * size}, ..., but has {offset}")


@irdl_op_definition
class ConstantOp(ConstantBase):
    """A read-only buffer, written like `ccuo.constant`."""

    name = "task.constant"
    IS_TENSOR: ClassVar[bool] = False

    @classmethod
    def of(cls, array: Array) -> Self:
        """A buffer with a copy of these elements. A large one is kept as a weight."""
        return cls(constant_attribute(np.array(array)), memref_type(TensorSpec.of(array)))


@irdl_op_definition
class ViewOp(IRDLOperation):
    """Some of the source's bytes, from `offset` on, as another type."""

    name = "task.view"
    source = operand_def(MemRefType)
    offset = opt_prop_def(IntegerAttr[I64] | SizeAttr)
    result = result_def(MemRefType)
    traits = traits_def(Pure())
    custom_directives = (Offset,)
    assembly_format = (
        "$source custom<Offset>($offset) attr-dict `:` type($source) `->` type($result)"
    )

    def __init__(self, source: SSAValue, spec: TensorSpec, offset: int = 0) -> None:
        properties = {"offset": size_attribute(offset) if offset else None}
        super().__init__(operands=[source], result_types=[memref_type(spec)], properties=properties)

    @property
    def start(self) -> int:
        """Its offset in the source, in bytes."""
        return 0 if self.offset is None else size_in(self.offset)

    def verify_(self) -> None:
        _require_aligned(self.start, self.result)
        _require_aligned(extent_of(self.result).start, self.result)
        end, available = self.start + spec_of(self.result).nbytes, spec_of(self.source).nbytes
        if lower_bound(end - available) > 0:  # Where it depends on the sizes, a call checks it.
            raise TegulaError(f"ends after {end} bytes, but its source has {available}")


def root_of(buffer: SSAValue) -> SSAValue:
    """The argument, constant or allocation whose bytes `buffer` is."""
    while isinstance(buffer.owner, ViewOp):
        buffer = buffer.owner.source
    return buffer


def extent_of(buffer: SSAValue) -> ByteRange[SSAValue]:
    """Which bytes of its root a buffer is."""
    start, size = 0, spec_of(buffer).nbytes
    while isinstance(buffer.owner, ViewOp):
        start, buffer = start + buffer.owner.start, buffer.owner.source
    return ByteRange(buffer, start, start + size)


def device_of(buffer: SSAValue) -> str:
    """The device whose memory a buffer is in."""
    root = root_of(buffer)
    if isinstance(root, BlockArgument) and isinstance(owner := root.block.parent_op(), func.FuncOp):
        marks = owner.arg_attrs.data[root.index : root.index + 1] if owner.arg_attrs else ()
        device = marks[0].data.get(DEVICE) if marks else None
        return device.data if isinstance(device, StringAttr) else HOST
    return root.owner.device if isinstance(root.owner, AllocOp) else HOST


def is_whole(buffer: SSAValue) -> bool:
    """Whether a buffer is all the bytes of its root."""
    root = root_of(buffer)
    return root is buffer or spec_of(root).nbytes == spec_of(buffer).nbytes


def is_writable(root: SSAValue) -> bool:
    """Whether a root is an allocation, or an argument that a result updates."""
    if isinstance(root, BlockArgument) and isinstance(owner := root.block.parent_op(), func.FuncOp):
        return root.index in updated_inputs(owner).values()
    return isinstance(root.owner, AllocOp)


def require_writable(buffer: SSAValue) -> None:
    if not is_writable(root_of(buffer)):
        raise TegulaError("may write only to a 'task.alloc', or to an input that a result updates")


class QueuedOp(IRDLOperation):
    """The base of the tasks that are `on` a stream. A launch's stream names its device."""

    on = opt_prop_def(StringAttr)

    @property
    def stream(self) -> str:
        """The name of its stream, by default `host`."""
        return HOST if self.on is None else self.on.data

    @stream.setter
    def stream(self, name: str) -> None:
        self.on = None if name == HOST else StringAttr(name)


@irdl_op_definition
class CopyOp(QueuedOp):
    """Copies between buffers of one type, which may be on two devices."""

    name = "task.copy"
    source = operand_def(MemRefType)
    destination = operand_def(MemRefType)
    assembly_format = (
        "$source `to` $destination (`on` $on^)? attr-dict `:` type($source) `->` type($destination)"
    )

    def __init__(self, source: SSAValue, destination: SSAValue, stream: str = HOST) -> None:
        super().__init__(operands=[source, destination])
        self.stream = stream

    @property
    def reads(self) -> Sequence[SSAValue]:
        """The source."""
        return (self.source,)

    @property
    def writes(self) -> Sequence[SSAValue]:
        """The destination."""
        return (self.destination,)

    def verify_(self) -> None:
        if self.source.type != self.destination.type:
            raise TegulaError(f"cannot copy {self.source.type} to {self.destination.type}")
        require_writable(self.destination)
        source, destination = extent_of(self.source), extent_of(self.destination)
        if source != destination and source.overlaps(destination):
            raise TegulaError("writes over a part of its source")


@irdl_op_definition
class LaunchOp(QueuedOp):
    """Runs a kernel on the host, or `@device::@sequence` on an NPU.

    The callee's arguments are the buffers that it only reads, then its results and scratch. Only
    a launch that is `in_place` may write a buffer that it is also given to read.
    """

    name = "task.launch"
    callee = prop_def(SymbolRefAttr)
    reads = var_operand_def(MemRefType)
    writes = var_operand_def(MemRefType)
    in_place = opt_prop_def(UnitAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$callee (`reads` `(` $reads^ `:` type($reads) `)`)?"
        " (`writes` `(` $writes^ `:` type($writes) `)`)?"
        " (`in_place` $in_place^)? (`on` $on^)? attr-dict"
    )

    def __init__(
        self,
        callee: SymbolRefAttr | str,
        reads: Sequence[SSAValue],
        writes: Sequence[SSAValue],
        stream: str = HOST,
    ) -> None:
        symbol = SymbolRefAttr(callee) if isinstance(callee, str) else callee
        super().__init__(operands=[reads, writes], properties={"callee": symbol})
        self.stream = stream

    def replace(
        self, *, reads: Sequence[SSAValue] | None = None, writes: Sequence[SSAValue]
    ) -> "LaunchOp":
        """Put a launch with other destinations, or also other sources, in this one's place.

        :meta private:
        """
        new = LaunchOp(self.callee, self.reads if reads is None else reads, writes)
        new.location, new.attributes = self.location, self.attributes
        new.properties = self.properties | new.properties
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
        is_kernel = isinstance(callee, func.FuncOp)
        parameters = given_arguments(callee) if is_kernel else callee.regions[0].blocks[0].args
        if SIZE_ARGUMENTS in callee.attributes:
            parameters = list(filter(is_buffer, parameters))
        expected: list[Attribute] = [
            memref_type(declared_spec(x)) if is_buffer(x) else x.type for x in parameters
        ]
        if expected != list(self.operand_types):
            takes, given = (", ".join(map(str, types)) for types in (expected, self.operand_types))
            raise TegulaError(f"passes ({given}) to {self.callee}, which takes ({takes})")
        for position, parameter in enumerate(parameters[: len(self.reads)]):
            if is_written(parameter):
                raise TegulaError(f"lists operand {position} as read, but {self.callee} writes it")
        for buffer in self.writes:
            require_writable(buffer)
        for first, second in self.overlapping():
            pair = f"operands {first} and {second}"
            if first >= len(self.reads):
                raise TegulaError(f"writes the same bytes as {pair}")
            if self.in_place is None:
                raise TegulaError(f"reads and writes the same bytes as {pair}, without 'in_place'")
            if extent_of(self.operands[first]).start != extent_of(self.operands[second]).start:
                raise TegulaError(f"has {pair} overlap, but they do not start together")

    def overlapping(self) -> list[tuple[int, int]]:
        """The positions of each two operands that share bytes, of which the second is written."""
        extents = list(map(extent_of, self.operands))
        pairs = ((a, b) for b in range(len(self.reads), len(extents)) for a in range(b))
        return [(a, b) for a, b in pairs if extents[a].overlaps(extents[b])]


def launches_by_callee(module: ModuleOp) -> dict[Operation, list[LaunchOp]]:
    """Each kernel or runtime sequence that is launched, with its launches in program order."""
    by_name: dict[SymbolRefAttr, list[LaunchOp]] = {}
    for launch in ops_in(module, LaunchOp):
        by_name.setdefault(launch.callee, []).append(launch)
    return {launches[0].resolve(): launches for launches in by_name.values()}


def programs(module: ModuleOp) -> list[func.FuncOp]:
    """The module's functions of `task` IR."""
    simple = (function for function in functions(module) if len(function.body.blocks) == 1)
    return [f for f in simple if any(op.dialect_name() == "task" for op in f.body.ops)]


def has_streams(program: func.FuncOp) -> bool:
    return any(task.stream != HOST for task in ops_in(program, QueuedOp))


def kernels(module: ModuleOp) -> list[func.FuncOp]:
    """The module's functions of `tile` IR: those with a body that return and launch nothing."""
    return list(filter(_is_kernel, functions(module)))


def _is_kernel(function: func.FuncOp) -> bool:
    if function.function_type.outputs:
        return False
    if len(function.body.blocks) > 1:
        raise error_at(function, "a kernel must have a single block; branch with 'scf.if'")
    return not any(op.dialect_name() in ("task", "ccuo") for op in function.body.ops)
