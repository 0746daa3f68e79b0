"""Prints designs for mlir-aie's own tools, in its spelling of April or of August 2026.

Tegula reads both, and a later one, also mixed. Each of mlir-aie's trees reads only its own.
"""

import io
from typing import Literal, TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.hints import isa

from ..dialects.aie.array import DeviceOp
from ..dialects.aie.attributes import SubviewType
from ..dialects.aie.bd import DmaBdOp
from ..dialects.aie.fifo_uses import AcquireOp, SubviewAccessOp
from ..dialects.aie.numbers import Deferring, int32
from ..dialects.aie.sequence import MemcpyOp, SequenceOp, SetLockOp
from ..dialects.aie.transfer import TransferOp
from ..support.corrections.printer import ExactPrinter
from ..support.devices.npu import npu_named
from ..support.ir.locations import error_at
from ..support.ir.rewriting import fresh_name, ops_in

Spelling: TypeAlias = Literal["april", "august"]

_OUR_PREFIXES = ("tegula.", "ccuo.", "tile.", "task.", "npu.")  # Of ops, and of attributes.

_OPERANDS_IN_AUGUST = {
    "aie.use_lock": ("value",),
    "aiex.npu.rtp_write": ("value",),
    "aiex.npu.sync": ("column", "row", "direction", "channel", "column_num", "row_num"),
    "aiex.npu.write32": ("address", "value"),
    "aiex.npu.maskwrite32": ("address", "value", "mask"),
    "aiex.npu.address_patch": ("arg_plus",),
    "aiex.npu.push_queue": ("bd_id", "repeat_count"),
}
"""The numbers that were attributes in April."""

_OPS_SINCE_APRIL = (
    *("aiex.core_reset", "aiex.dma_channel_reset"),
    *("aiex.scratchpad_parameter", "aiex.read_scratchpad_parameter"),
    *("aiex.sync_scratchpad_parameters_from_host", "aiex.npu.create_scratchpad"),
    "aiex.npu.update_from_scratchpad",
)
_FIELDS_SINCE_APRIL = {
    "aie.objectfifo": ("padValue", "prod_dma_channel", "cons_dma_channels", "consumer_type"),
    "aie.dma": ("pad_value",),
    "aie.dma_start": ("pad_value",),
    "aie.dma_bd": ("iteration", "offset_parameter"),
    "aiex.npu.dma_memcpy_nd": ("offset_parameter",),
    "aie.buffer": ("aligned",),
}


class _AugustPrinter(ExactPrinter):
    def print_op(self, op: Operation) -> None:
        if isinstance(op, DmaBdOp):
            self.print_string(op.name)
            op.print(self, names_numbers=True)
        else:
            super().print_op(op)


def _lacking(op: Operation, spelling: Spelling) -> str | None:
    """What that tree has no way to say."""
    if op.name.startswith(_OUR_PREFIXES) or isinstance(op, TransferOp):
        return "this op, which is Tegula's own"
    is_dynamic = isinstance(op, Deferring) and op.dynamic
    if is_dynamic and (spelling == "april" or isinstance(op, SetLockOp)):
        return "a number that is not a constant"
    if spelling == "august":
        return None
    if isinstance(op, MemcpyOp) and not op.is_constant:
        return "a number that is not a constant"
    is_control_flow = op.regions and op.dialect_name() in ("scf", "affine")
    if is_control_flow and isinstance(op.parent_op(), SequenceOp):
        return "control flow in a runtime sequence"
    if op.name in _OPS_SINCE_APRIL:
        return "this op"
    fields = _FIELDS_SINCE_APRIL.get(op.name, ())
    return next((f"'{name}'" for name in fields if op.get_attr_or_prop(name) is not None), None)


def _renamed(attribute: Attribute, names: dict[str, str]) -> Attribute:
    if isa(attribute, ArrayAttr):
        return ArrayAttr([_renamed(each, names) for each in attribute])
    if isinstance(attribute, SymbolRefAttr):
        parts = attribute.root_reference, *attribute.nested_references
        root, *nested = (names.get(part.data, part.data) for part in parts)
        return SymbolRefAttr(root, nested)
    return attribute


def _make_plain(module: ModuleOp) -> None:
    """Drop our annotations, and the dots in symbols, which become the names of C symbols."""
    symbols = (op.get_attr_or_prop("sym_name") for op in module.walk())
    given = dict.fromkeys(symbol.data for symbol in symbols if isinstance(symbol, StringAttr))
    taken, names = set(given), dict[str, str]()
    for name in (name for name in given if "." in name):
        names[name] = fresh_name(name.replace(".", "_"), taken)
        taken.add(names[name])
    for op in module.walk():
        op.attributes = {k: v for k, v in op.attributes.items() if not k.startswith(_OUR_PREFIXES)}
        for table in (op.attributes, op.properties):
            table.update({key: _renamed(value, names) for key, value in table.items()})
            if isinstance(own := table.get("sym_name"), StringAttr) and own.data in names:
                table["sym_name"] = StringAttr(names[own.data])


def _use_subview(acquire: AcquireOp) -> None:
    """An acquire gives the objects themselves only in trees after August's."""
    type = acquire.resolve().object_for(acquire.port.data)
    if acquire.held[0].type == type:
        new = AcquireOp(acquire.resolve(), acquire.port.data, acquire.count, [SubviewType(type)])
        accesses = [SubviewAccessOp(new.held[0], index, type) for index in range(acquire.count)]
        Rewriter.replace_op(acquire, [new, *accesses], [access.result for access in accesses])


def _defer_numbers(module: ModuleOp) -> None:
    """Each becomes a constant, which its block defines before its first use."""
    constants: dict[tuple[Block | None, IntegerAttr], SSAValue] = {}
    for op in ops_in(module, Deferring):
        for field in (x for x in _OPERANDS_IN_AUGUST.get(op.name, ()) if x not in op.pending):
            given = op.get_attr_or_prop(field)
            assert isa(given, IntegerAttr)
            key = op.parent, (number := int32(given.value.data))
            if key not in constants:
                Rewriter.insert_op(constant := arith.ConstantOp(number), InsertPoint.before(op))
                constants[key] = constant.result
            op.operands = [*op.operands, constants[key]]
            op.deferred = ArrayAttr([*(op.deferred or ()), StringAttr(field)])


def mlir_aie_text(module: ModuleOp, spelling: Spelling) -> str:
    """Refuses what that spelling cannot say. It does not check the tree's other limits."""
    for op in module.walk():
        if lacking := _lacking(op, spelling):
            tree = f"mlir-aie of {spelling.title()} 2026"
            raise error_at(op, f"'{op.name}' cannot be printed for {tree}: it lacks {lacking}")
    _make_plain(module := module.clone())
    for device in ops_in(module, DeviceOp):
        whole = npu_named(device.device.data.partition("_")[0])
        if device.npu.columns == whole.columns:  # Neither tree has a name such as npu1_4col.
            device.device = StringAttr(whole.name)
    for acquire in ops_in(module, AcquireOp):
        _use_subview(acquire)
    for constant in ops_in(module, arith.ConstantOp):
        if not constant.result.uses:  # The parser has made it an attribute of its users.
            Rewriter.erase_op(constant)
    if spelling == "august":
        _defer_numbers(module)
    stream = io.StringIO()
    (_AugustPrinter if spelling == "august" else ExactPrinter)(stream).print_op(module)
    return stream.getvalue() + "\n"
