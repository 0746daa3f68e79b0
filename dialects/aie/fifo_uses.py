"""How a core takes and gives up the objects of a FIFO."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    I32,
    FlatSymbolRefAttr,
    IntegerAttr,
    MemRefType,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    base,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_result_def,
)
from xdsl.traits import HasAncestor

from ...support.errors import TegulaError
from .array import CoreOp
from .attributes import FifoPort, FifoPortAttr, SubviewType
from .fifo import FifoOp, fifo_named
from .numbers import int32


def _properties(fifo: FifoOp | str, port: FifoPort, count: int) -> dict[str, Attribute]:
    symbol = SymbolRefAttr(fifo if isinstance(fifo, str) else fifo.sym_name)
    return {"fifo": symbol, "port": FifoPortAttr(port), "size": int32(count)}


class FifoUse(IRDLOperation):
    """The base of the acquire and the release."""

    fifo = prop_def(FlatSymbolRefAttr)
    port = prop_def(FifoPortAttr)
    size = prop_def(IntegerAttr[I32])
    traits = traits_def(HasAncestor(CoreOp))

    def resolve(self) -> FifoOp:
        """The FIFO that it names."""
        return fifo_named(self, self.fifo)

    @property
    def count(self) -> int:
        """`size` as a number."""
        return self.size.value.data

    def verify_(self) -> None:
        if self.count < 1:
            raise TegulaError(f"needs a positive number of objects, but has {self.count}")


@irdl_op_definition
class AcquireOp(FifoUse):
    """Waits until the core holds `size` objects in all, counting those that it holds already."""

    name = "aie.objectfifo.acquire"
    held = var_result_def(base(SubviewType) | base(MemRefType))
    """A subview of the objects, or in the later spelling the objects themselves."""
    assembly_format = "$fifo `(` $port `,` $size `)` attr-dict `:` type($held)"

    def __init__(
        self, fifo: FifoOp | str, port: FifoPort, count: int = 1, results: Sequence[Attribute] = ()
    ) -> None:
        """By default its results are the objects. Given a FIFO's name, it needs their types."""
        if not results:
            if isinstance(fifo, str):
                raise TegulaError(f"an acquire of @{fifo} needs the FifoOp, or its results' types")
            results = [fifo.object_for(port)] * count
        super().__init__(properties=_properties(fifo, port, count), result_types=[results])

    @property
    def objects(self) -> list[tuple[SSAValue, int]]:
        """Each value that stands for one, with its place among those that are held."""
        if not isinstance(self.held[0].type, SubviewType):
            return [(value, value.index) for value in self.held]
        users = (use.operation for use in self.held[0].uses)
        return [(op.result, op.index.value.data) for op in users if isinstance(op, SubviewAccessOp)]

    def verify_(self) -> None:
        FifoUse.verify_(self)
        is_subview = any(isinstance(type, SubviewType) for type in self.held.types)
        if len(self.held) != (1 if is_subview else self.count):
            raise TegulaError(f"must give one subview, or {self.count} objects")


@irdl_op_definition
class ReleaseOp(FifoUse):
    """Gives up the oldest `size` objects that the core holds."""

    name = "aie.objectfifo.release"
    assembly_format = "$fifo `(` $port `,` $size `)` attr-dict"

    def __init__(self, fifo: FifoOp | str, port: FifoPort, count: int = 1) -> None:
        super().__init__(properties=_properties(fifo, port, count))


@irdl_op_definition
class SubviewAccessOp(IRDLOperation):
    """One of the objects that an acquire holds, oldest first."""

    name = "aie.objectfifo.subview.access"
    subview = operand_def(SubviewType)
    index = prop_def(IntegerAttr[I32])
    result = result_def(MemRefType)
    assembly_format = "$subview `[` $index `]` attr-dict `:` type($subview) `->` type($result)"

    def __init__(self, subview: SSAValue, index: int, type: Attribute) -> None:
        properties = {"index": int32(index)}
        super().__init__(operands=[subview], properties=properties, result_types=[type])

    def verify_(self) -> None:
        acquire, index = self.subview.owner, self.index.value.data
        if not isinstance(acquire, AcquireOp):
            raise TegulaError("needs the result of an 'aie.objectfifo.acquire'")
        if not 0 <= index < acquire.count:
            raise TegulaError(f"takes object {index}, but only {acquire.count} were acquired")
        if SubviewType(self.result.type) != self.subview.type:
            raise TegulaError(
                f"gives {self.result.type}, which is not what {self.subview.type} holds"
            )
