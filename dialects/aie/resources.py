"""What a tile's memory holds: buffers, and the locks that guard them."""

from dataclasses import dataclass
from typing import Self

from xdsl.dialects.builtin import (
    I32,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasAncestor,
)
from xdsl.utils.hints import isa

from ...support.corrections.parser import parse_dense_literal
from ...support.devices.npu import WORD_BYTES
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import name_hint
from ...support.maths.shapes import round_up
from .array import DeviceOp, OnTile
from .attributes import LockAction, LockActionAttr
from .numbers import Deferring, int32, parse_entry


def stored_bytes(type: Attribute) -> int:
    """What a buffer of this type takes of a tile's memory, which is given out in words."""
    return round_up(spec_of(type).nbytes, WORD_BYTES)


class Resource(OnTile):
    sym_name = opt_attr_def(StringAttr)

    def named(self, name: str) -> Self:
        """Give it a symbol name, and return it."""
        self.sym_name = StringAttr(name)
        self.results[0].name_hint = name_hint(name)
        return self

    @property
    def title(self) -> str:
        """What messages call it.

        :meta private:
        """
        name = self.sym_name.data if self.sym_name else self.results[0].name_hint
        kind = self.name.removeprefix("aie.")
        return f"{kind} '{name}' of {self.position}" if name else f"a {kind} of {self.position}"


@irdl_op_definition
class BufferOp(Resource):
    """A buffer in a tile's memory, which may have a dense literal as its initial value."""

    name = "aie.buffer"
    initial_value = opt_prop_def(Attribute)
    address = opt_attr_def(IntegerAttr[I32])
    """Where it must start, in bytes."""
    mem_bank = opt_attr_def(IntegerAttr[I32])
    """The bank that it should be in."""
    aligned = opt_attr_def(BoolAttr)
    """Whether it starts where a core can load a whole vector. By default it does if it fits so."""
    result = result_def(MemRefType)

    def __init__(self, tile: SSAValue, type: Attribute, initial: Attribute | None = None) -> None:
        properties = {"initial_value": initial}
        super().__init__(operands=[tile], result_types=[type], properties=properties)

    @property
    def bank(self) -> int | None:
        """`mem_bank` as a number."""
        return None if self.mem_bank is None else self.mem_bank.value.data

    def verify_(self) -> None:
        OnTile.verify_(self)
        spec, initial = spec_of(self.result), self.initial_value
        if initial is not None and not (
            isa(initial, DenseIntOrFPElementsAttr) and len(initial.data.data) == spec.nbytes
        ):
            raise TegulaError(f"needs a dense literal of {spec} as its initial value")

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_ssa_value(self.tile)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.result.type}")
        if isa(self.initial_value, DenseIntOrFPElementsAttr):
            printer.print_string(" = ")
            self.initial_value.print_without_type(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            tile = parser.parse_operand(IndexType())
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        op = cls(tile, type := parser.parse_type())
        op.initial_value = attributes.pop("initial_value", None)
        op.attributes.update(attributes)
        if parser.parse_optional_punctuation("="):
            op.initial_value = parse_dense_literal(parser, type)
        return op


@irdl_op_definition
class LockOp(Resource):
    """A counting semaphore of a tile."""

    name = "aie.lock"
    id = opt_prop_def(IntegerAttr[I32], prop_name="lockID")
    init = opt_attr_def(IntegerAttr[I32])
    result = result_def(IndexType)
    assembly_format = "`(` $tile (`,` $lockID^)? `)` attr-dict"

    def __init__(self, tile: SSAValue, initial: int) -> None:
        attributes = {"init": int32(initial)}
        super().__init__(operands=[tile], attributes=attributes, result_types=[IndexType()])

    @property
    def initial(self) -> int:
        """Its value when the design is loaded."""
        return self.init.value.data if self.init is not None else 0


@dataclass(frozen=True)
class FifoRole:
    """What a lock that was made for a FIFO counts: its `free` or its `full` buffers."""

    fifo: str
    counts: str
    depth: int
    weight: int


FIFO_ROLE = "tegula.fifo"


_ACTIONS = {action: LockActionAttr(action) for action in LockAction}  # Attributes are slow to make.


def lock_of(value: SSAValue) -> LockOp:
    if not isinstance(value.owner, LockOp):
        raise TegulaError("needs an 'aie.lock' as its lock; any other value is not modelled")
    return value.owner


@irdl_op_definition
class UseLockOp(Deferring):
    """Acquires or releases a lock.

    `AcquireGreaterEqual` waits for the lock to have `value` and takes it, and `Release` adds it.
    `Acquire` waits for exactly that value, and leaves it.
    """

    name = "aie.use_lock"
    lock = operand_def(IndexType)
    action = prop_def(LockActionAttr)
    value = prop_def(IntegerAttr[I32], default_value=int32(1))
    acq_en = opt_attr_def(BoolAttr)
    """If it is false, a BD of a tile's DMA program skips this acquire."""
    traits = traits_def(HasAncestor(DeviceOp))

    def __init__(self, lock: SSAValue, action: LockAction, value: int = 1) -> None:
        properties = {"action": _ACTIONS[action], "value": int32(value)}
        super().__init__(operands=[lock, []], properties=properties)

    @property
    def acquires(self) -> bool:
        """False for a release."""
        return self.action.data != LockAction.RELEASE

    @property
    def amount(self) -> int:
        """`value` as a number."""
        return self.value.value.data

    @property
    def is_skipped(self) -> bool:
        """Whether it is an acquire that `acq_en` turns off."""
        return self.acquires and self.acq_en is not None and not self.acq_en

    def verify_(self) -> None:
        lock_of(self.lock)
        if isinstance(self.parent_op(), DeviceOp):
            raise TegulaError("must be in a core, in a function or beside a BD")
        if self.amount < 0 and not self.acquires:
            raise TegulaError(f"has the value {self.amount}; a release that lowers is not modelled")

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_ssa_value(self.lock)
            printer.print_string(f", {self.action.data}, ")
            self.print_entry(printer, "value", self.amount)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            lock = parser.parse_operand(IndexType())
            parser.parse_punctuation(",")
            op = cls(lock, parser.parse_str_enum(LockAction))
            if parser.parse_optional_punctuation(","):
                op.give("value", parse_entry(parser))
            if parser.parse_optional_punctuation(","):
                mode = parser.parse_identifier_or_str_literal()
                if mode != "Blocking":
                    raise TegulaError(f"a use of a lock that is '{mode}' is not modelled")
        op.attributes.update(parser.parse_optional_attr_dict())
        return op
