"""Bufferization within a kernel: each tensor gets a buffer, which no other tensor shares.

An op that updates a tensor does so in place if it is the last to use it, and else in a copy.
"""

import itertools
from collections.abc import Callable

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import IndexType, MemRefType, TensorType, i64
from xdsl.ir import Operation, Region, SSAValue
from xdsl.utils.hints import isa

from ...dialects.structured.linalg_syntax import element_type
from ...dialects.structured.tensor import GenerateOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import is_buffer
from ...support.maths.affine import Affine
from .builder import NestBuilder, Patterns
from .indices import Index, index_of, mixed
from .memory import allocate_result, declared_element, table
from .views import RESHAPES, MemrefView, declared_shape, reshaped, sliced, view_of

PATTERNS = Patterns()
HINTS = "bufferization.alloc_tensor", "bufferization.materialize_in_destination"


def hinted_tensor(op: Operation) -> SSAValue | None:
    """The first operand, if the result of this one of the `HINTS` has its elements."""
    if not op.results:
        raise TegulaError("needs a tensor as its destination")
    is_empty = not op.operands or isinstance(op.operands[0].type, IndexType)
    return None if is_empty else op.operands[0]


def last_uses(kernel: func.FuncOp) -> set[tuple[Operation, int]]:
    """Operands that are tensors of their op's own block, and that nothing reads then or later."""
    order = {op: position for position, op in enumerate(kernel.walk())}

    def is_last(op: Operation, value: SSAValue) -> bool:
        home = value.owner.parent if isinstance(value.owner, Operation) else value.owner
        if not isa(value.type, TensorType) or home is not op.parent or value in kernel.args:
            return False
        return sum(order[use.operation] >= order[op] for use in value.uses) == 1

    return {(op, n) for op in order for n, value in enumerate(op.operands) if is_last(op, value)}


def _fill(
    builder: NestBuilder, buffer: SSAValue, element: Callable[[NestBuilder, Index], SSAValue]
) -> None:
    inside, index = builder.points("fill", (view := view_of(buffer)).shape)
    inside.store(element(inside, index), view, index)


def _generated(builder: NestBuilder, body: Region, index: Index) -> SSAValue:
    end = builder.inline(body.block, [builder.value(position) for position in index])
    (value,) = end.operands
    builder.rewriter.erase(end)
    return value


def _shifted(view: MemrefView, offsets: Index) -> MemrefView:
    return view.through(view.shape, lambda x: [a + b for a, b in zip(x, offsets, strict=True)])


@PATTERNS.of("arith.constant")
def tensor_constant(op: arith.ConstantOp, builder: NestBuilder) -> None:
    if isa(op.result.type, TensorType):
        builder.replace(table(builder, op.value))


@PATTERNS.of("tensor.cast")
def tensor_cast(op: Operation, builder: NestBuilder) -> None:
    builder.replace(builder.writable(0))


@PATTERNS.of(*HINTS)
def bufferization_hint(op: Operation, builder: NestBuilder) -> None:
    is_copy = hinted_tensor(op) is not None
    builder.replace(builder.writable(0) if is_copy else allocate_result(builder, op.operands))


@PATTERNS.of("tensor.insert")
def insert(op: tensor.InsertOp, builder: NestBuilder) -> None:
    buffer = builder.writable(1)
    builder.store(op.scalar, view_of(buffer), [index_of(x) for x in op.indices])
    builder.replace(buffer)


@PATTERNS.of("tensor.extract_slice")
def extract_slice(op: tensor.ExtractSliceOp, builder: NestBuilder) -> None:
    part = sliced(view_of(op.source), op, declared_shape(op.result))
    builder.replace(builder.duplicate("slice", part))


@PATTERNS.of("tensor.insert_slice")
def insert_slice(op: tensor.InsertSliceOp, builder: NestBuilder) -> None:
    def part(whole: SSAValue) -> MemrefView:
        return sliced(view_of(whole), op, declared_shape(op.source))

    for axis in range(len(view_of(op.source).shape)):
        builder.equate(view_of(op.source).shape[axis], part(op.dest).shape[axis], f"axis {axis}")
    buffer = builder.writable(1)
    builder.copy(view_of(op.source), part(buffer))
    builder.replace(buffer)


@PATTERNS.of(*(f"tensor.{name}" for name in RESHAPES))
def reshape(op: Operation, builder: NestBuilder) -> None:
    builder.replace(builder.duplicate("reshaped", reshaped(view_of(op.operands[0]), op)))


@PATTERNS.of("tensor.pad")
def pad(op: tensor.PadOp, builder: NestBuilder) -> None:
    source, before = view_of(op.source), mixed(op.static_low.get_values(), op.low)
    after = mixed(op.static_high.get_values(), op.high)
    shape = [sum(parts, Affine()) for parts in zip(before, source.shape, after, strict=True)]
    buffer = builder.allocate("padded", shape, source.element)
    _fill(builder, buffer, lambda inside, index: _generated(inside, op.region, index))
    builder.copy(source, _shifted(view_of(buffer), before))
    builder.replace(buffer)


def equate_parts(op: tensor.ConcatOp, builder: NestBuilder) -> None:
    axes = [n for n in range(op.result.type.get_num_dims()) if n != op.dim.value.data]
    for part, axis in itertools.product(op.inputs[1:], axes):
        builder.equate(view_of(op.inputs[0]).shape[axis], view_of(part).shape[axis], f"axis {axis}")


@PATTERNS.of("tensor.concat")
def concat(op: tensor.ConcatOp, builder: NestBuilder) -> None:
    equate_parts(op, builder)
    parts, axis = [view_of(part) for part in op.inputs], op.dim.value.data
    *starts, length = itertools.accumulate((x.shape[axis] for x in parts), initial=Affine())
    shape = [length if n == axis else extent for n, extent in enumerate(parts[0].shape)]
    buffer = builder.allocate("joined", shape, parts[0].element)
    for part, start in zip(parts, starts, strict=True):
        offsets = [start if n == axis else Affine() for n in range(len(shape))]
        builder.copy(part, _shifted(view_of(buffer), offsets))
    builder.replace(buffer)


@PATTERNS.of("tensor.generate")
def generate(op: GenerateOp, builder: NestBuilder) -> None:
    buffer = allocate_result(builder, op.extents)
    _fill(builder, buffer, lambda inside, index: _generated(inside, op.body, index))
    builder.replace(buffer)


@PATTERNS.of("tensor.splat")
def splat(op: tensor.SplatOp, builder: NestBuilder) -> None:
    _fill(
        builder, buffer := allocate_result(builder, op.dynamicSizes), lambda inside, index: op.input
    )
    builder.replace(buffer)


@PATTERNS.of("tensor.from_elements")
def from_elements(op: tensor.FromElementsOp, builder: NestBuilder) -> None:
    buffer = allocate_result(builder, ())
    positions = list(itertools.product(*map(range, declared_shape(op.result))))
    if len(positions) != len(op.operands):
        raise TegulaError(f"needs {len(positions)} elements, but has {len(op.operands)}")
    for value, position in zip(op.operands, positions, strict=True):
        builder.store(value, view_of(buffer), [Affine.of(n) for n in position])
    builder.replace(buffer)


@PATTERNS.of()
def elementwise(op: Operation, builder: NestBuilder) -> None:
    """An op of `arith` or `math` on tensors."""
    tensors = [operand for operand in op.operands if is_buffer(operand)]
    if op.dialect_name() not in ("arith", "math") or not tensors or len(op.results) != 1:
        return
    if isa(op.results[0].type, MemRefType):  # A copy would not alias the one that is chosen.
        raise TegulaError("cannot choose between buffers; put their accesses in an 'scf.if'")
    for other, axis in itertools.product(tensors[1:], range(len(view_of(tensors[0]).shape))):
        builder.equate(view_of(tensors[0]).shape[axis], view_of(other).shape[axis], f"axis {axis}")

    def element(inside: NestBuilder, index: Index) -> SSAValue:
        type = element_type(op.results[0].type)
        operands = [inside.load(view_of(x), index) if is_buffer(x) else x for x in op.operands]
        if isinstance(type, IndexType) != op.name.startswith("arith.index_cast"):
            operands = [inside.cast(x, IndexType()) if x.type == i64 else x for x in operands]
        scalar = op.create(operands=operands, result_types=[type], properties=op.properties)
        return inside.add(scalar).results[0]

    shape = view_of(tensors[0]).shape
    _fill(
        builder, buffer := builder.allocate("each", shape, declared_element(op.results[0])), element
    )
    builder.replace(buffer)
