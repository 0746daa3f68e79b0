"""A transfer of a runtime sequence, before it has buffer descriptors (BDs)."""

from collections.abc import Callable
from functools import lru_cache

from xdsl.dialects import scf
from xdsl.dialects.builtin import (
    I64,
    DenseArrayBase,
    FlatSymbolRefAttr,
    IntegerAttr,
    MemRefType,
    i64,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
)

from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.sizes import is_static
from .addressing import AccessPattern, Dim, length, merged, reach
from .numbers import Entry
from .sequence import Command, SequenceOp, int64, symbol_named


@lru_cache(maxsize=1024)
def _int64s(*values: int) -> DenseArrayBase[I64]:
    return DenseArrayBase.from_list(i64, values)


@irdl_op_definition
class TransferOp(Command):
    """Tegula's own: a transfer of any shape, which has no BD yet and which nothing waits for.

    Neighbours of one `group` are consumed side by side, so their parts must be interleaved. It
    stands in a runtime sequence, or in one of its loops.
    """

    name = "aiex.transfer"
    buffer = operand_def(MemRefType)
    offset = opt_operand_def(i64)
    """It is added to `start`."""
    length = opt_operand_def(i64)
    """Only so many elements move: none, or some whole steps of the outermost dimension."""
    channel = prop_def(FlatSymbolRefAttr)
    start = prop_def(IntegerAttr[I64])
    sizes = prop_def(DenseArrayBase[I64])
    strides = prop_def(DenseArrayBase[I64])
    group = prop_def(IntegerAttr[I64])
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$buffer `at` $start (`plus` $offset^)? `sizes` $sizes `strides` $strides"
        " (`length` $length^)? `on` $channel `group` $group attr-dict `:` type($buffer)"
    )

    def __init__(
        self,
        buffer: SSAValue,
        start: int,
        pattern: AccessPattern,
        channel: str,
        group: int,
        *,
        offset: SSAValue | None = None,
        length: SSAValue | None = None,
    ) -> None:
        properties = {
            "channel": symbol_named(channel),
            "start": int64(start),
            "sizes": _int64s(*(dim.size for dim in pattern)),
            "strides": _int64s(*(dim.stride for dim in pattern)),
            "group": int64(group),
        }
        super().__init__(operands=[buffer, offset, length], properties=properties)

    @property
    def pattern(self) -> AccessPattern:
        """Its dimensions, outermost first."""
        return tuple(map(Dim, self.sizes.get_values(), self.strides.get_values()))

    @pattern.setter
    def pattern(self, pattern: AccessPattern) -> None:
        self.sizes = _int64s(*(dim.size for dim in pattern))
        self.strides = _int64s(*(dim.stride for dim in pattern))

    def at(self, number_of: Callable[[Entry], int]) -> "TransferOp | None":
        """The static transfer that it is when its operands have those numbers, if there is one."""
        start, pattern = self.start.value.data + number_of(self.offset or 0), self.pattern
        if self.length:
            (_, stride), *inner = merged(pattern)
            pattern = Dim(number_of(self.length) // length(inner), stride), *inner
        if not length(pattern):
            return None
        channel, group = self.channel.string_value(), self.group.value.data
        static = TransferOp(self.buffer, start, pattern, channel, group)
        static.attributes, static.location = dict(self.attributes), self.location
        return static

    def verify_(self) -> None:
        pattern, start, count = self.pattern, self.start.value.data, spec_of(self.buffer).count
        if len(self.sizes) != len(self.strides) or any(n < 1 or step < 0 for n, step in pattern):
            raise TegulaError("needs a positive size and a stride for each dimension")
        owner = self.parent_op()
        owner = owner.parent_op() if isinstance(owner, scf.ForOp) else owner
        if not isinstance(owner, SequenceOp) or self.buffer.owner is not owner.block:
            where = "directly in a runtime sequence or in one loop of it"
            raise TegulaError(f"must stand {where}, and use its argument")
        is_static_access = len(self.operands) == 1 and is_static(count)
        if is_static_access and (start < 0 or start + reach(pattern) > count):
            raise TegulaError(f"starts at {start} and reaches beyond a buffer of {count}")
