"""Commands that load another design of the same file, and run its runtime sequences."""

from collections.abc import Iterator
from typing import Self, TypeVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import FlatSymbolRefAttr, IntegerAttr, SymbolRefAttr
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_attr_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, NoTerminator

from ...support.errors import TegulaError, suggestion
from ...support.ir.ir_types import is_buffer
from ...support.ir.locations import error_at, naming
from .array import DeviceOp, device_of
from .sequence import Command, SequenceOp
from .windows import ArgumentWindow, WindowOp, viewed_argument, window_of

NamedT = TypeVar("NamedT", DeviceOp, SequenceOp)

_EXPAND_MODES = "none", "write32", "ctrlpkt"


def name_of(op: DeviceOp | SequenceOp) -> str:
    """Its symbol, or the one that mlir-aie gives to an op without."""
    default = "main" if isinstance(op, DeviceOp) else "sequence"
    return op.sym_name.data if op.sym_name else default


def _find(symbol: SymbolRefAttr, kind: type[NamedT], parent: Operation | None, of: str) -> NamedT:
    ops = [op for op in parent.regions[0].ops if isinstance(op, kind)] if parent else []
    name = symbol.root_reference.data
    found = [op for op in ops if name_of(op) == name]
    if len(found) != 1:
        how_many = f"the name of {len(found)} of" if found else "no"
        hint = "" if found else suggestion(name, map(name_of, ops))
        raise TegulaError(f"names {symbol}, which is {how_many} '{kind.name}' of {of}{hint}")
    return found[0]


class DesignLoad(Command):
    """Resets the array and loads a design. Only the tiles' memories keep their contents.

    :meta private:
    """

    expand_mode = opt_attr_def(IntegerAttr)
    """How mlir-aie compiles it: 0 as a load, 1 as register writes, and 2 as control packets."""

    @property
    def reference(self) -> SymbolRefAttr:
        """The name of the design."""
        raise NotImplementedError

    @property
    def design(self) -> DeviceOp:
        """The device that it loads."""
        return _find(self.reference, DeviceOp, device_of(self).parent_op(), "this file")

    @property
    def is_expanded(self) -> bool:
        """Whether it becomes a reset and writes, which the firmware never skips."""
        return bool(self.expand_mode)

    def verify_(self) -> None:
        own, other = device_of(self).device.data, self.design.device.data
        if own != other:
            raise TegulaError(f"is in a design for {own}, but {self.reference} is for {other}")
        if self.expand_mode and self.expand_mode.value.data not in range(len(_EXPAND_MODES)):
            modes = ", ".join(f"{n} ({mode})" for n, mode in enumerate(_EXPAND_MODES))
            raise TegulaError(f"needs an expand_mode of {modes}")


@irdl_op_definition
class LoadPdiOp(DesignLoad):
    """Loads the design `device_ref`, unless the load before it was of the same design.

    A load resets cores, locks, BDs, channels and streams. Memory keeps its contents, by address.
    """

    name = "aiex.npu.load_pdi"
    device_ref = opt_attr_def(FlatSymbolRefAttr)
    id = opt_attr_def(IntegerAttr)
    size = opt_attr_def(IntegerAttr)
    address = opt_attr_def(IntegerAttr)
    """With `id` and `size`, where the design's image is. The tools fill them in."""
    assembly_format = "attr-dict"

    @property
    def reference(self) -> SymbolRefAttr:
        """The name of the design."""
        if self.device_ref is None:
            notes = ["name a design of this file, with {device_ref = @name}"]
            raise TegulaError("loads an image by its id, which is not modelled", notes=notes)
        return self.device_ref


@irdl_op_definition
class ReconfigureOp(DesignLoad):
    """Loads a design as `aiex.npu.load_pdi` does, and then runs the commands of its body."""

    name = "aiex.configure"
    symbol = prop_def(FlatSymbolRefAttr)
    body = region_def("single_block")
    traits = traits_def(HasParent(SequenceOp), NoTerminator())

    @property
    def reference(self) -> SymbolRefAttr:
        """The name of the design."""
        return self.symbol

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.symbol} ")
        printer.print_region(self.body, print_empty_block=False)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {"symbol": SymbolRefAttr(parser.parse_symbol_name())}
        body, attributes = parser.parse_region([]), parser.parse_optional_attr_dict()
        return cls.create(properties=properties, attributes=attributes, regions=[body])


@irdl_op_definition
class RunSequenceOp(Command):
    """Runs a runtime sequence of the design that the `aiex.configure` around it names.

    Its buffers are arguments of the sequence that it stands in, or contiguous views of those.
    """

    name = "aiex.run"
    symbol = prop_def(FlatSymbolRefAttr, prop_name="runtime_sequence_symbol")
    arguments = var_operand_def()
    traits = traits_def(HasParent(ReconfigureOp))
    assembly_format = (
        "$runtime_sequence_symbol `(` $arguments `)` `:` `(` type($arguments) `)` attr-dict"
    )

    @property
    def callee(self) -> SequenceOp:
        """The sequence that it runs."""
        load = self.parent_op()
        assert isinstance(load, ReconfigureOp)
        with naming(load):
            design = load.design
        return _find(self.symbol, SequenceOp, design, str(load.symbol))

    def verify_(self) -> None:
        given, taken = self.arguments.types, self.callee.block.arg_types
        if given != taken:
            own, theirs = (", ".join(map(str, types)) for types in (given, taken))
            raise TegulaError(f"gives ({own}), but {self.symbol} takes ({theirs})")
        if any(is_buffer(x) and viewed_argument(x) is None for x in self.arguments):
            raise TegulaError("needs arguments of its sequence as its buffers, or views of those")


def commands_of(parent: SequenceOp | ReconfigureOp) -> Iterator[Operation]:
    """What an unrolled sequence does, in order, with the commands of those that it runs."""
    for op in parent.body.ops:
        if isinstance(op, RunSequenceOp):
            yield from commands_of(op.callee)
        elif not isinstance(op, WindowOp | arith.ConstantOp):
            yield op
        if isinstance(op, ReconfigureOp):
            yield from commands_of(op)


def windows_of(sequence: SequenceOp) -> dict[SSAValue, ArgumentWindow]:
    """Where in its arguments each buffer is that it, or a sequence that it runs, has.

    The sequences are unrolled, and each is run only once.
    """
    windows = {x: ArgumentWindow(x, 0) for x in sequence.block.args if is_buffer(x)}
    found = dict[SSAValue, ArgumentWindow](windows.items())
    for op in _outer_ops(sequence):
        if isinstance(op, WindowOp):
            found[op.results[0]] = window_of(op.results[0])
        elif isinstance(op, RunSequenceOp):
            for value, (parameter, start) in windows_of(op.callee).items():
                if value in found:
                    raise error_at(op, f"{op.symbol} is run twice, which only a simulation can do")
                argument, base = found[op.arguments[parameter.index]]
                found[value] = ArgumentWindow(argument, base + start)
    return found


def _outer_ops(parent: SequenceOp | ReconfigureOp) -> Iterator[Operation]:
    """Without the BDs of its tasks, which are many."""
    for op in parent.body.ops:
        yield op
        if isinstance(op, ReconfigureOp):
            yield from _outer_ops(op)


def designs_of(sequence: SequenceOp) -> list[DeviceOp]:
    """Its own design, and those that it loads once it is unrolled."""
    loaded = (op.design for op in commands_of(sequence) if isinstance(op, DesignLoad))
    return list(dict.fromkeys([device_of(sequence), *loaded]))
