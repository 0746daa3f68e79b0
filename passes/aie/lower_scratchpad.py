"""Puts the host's words into the ops that use the scratchpad, as mlir-aie's lowering has them act.

A core gets a buffer for each parameter, and waits at its start for a lock that the sequence sets
once it has filled those.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, cast

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    BFloat16Type,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.hints import isa

from ...dialects.aie.array import CoreOp, DeviceOp
from ...dialects.aie.attributes import LockAction
from ...dialects.aie.bd import DmaBdOp
from ...dialects.aie.numbers import int32
from ...dialects.aie.resources import BufferOp, LockOp, UseLockOp
from ...dialects.aie.scratchpad import (
    DROPPED_BITS,
    CreateScratchpadOp,
    ReadParameterOp,
    SyncParametersOp,
    UpdateFromScratchpadOp,
    parameter_named,
)
from ...dialects.aie.sequence import MemcpyOp, RtpWriteOp, SequenceOp, SetLockOp
from ...dialects.aie.symbols import Symbols
from ...dialects.aie.windows import viewed_argument
from ...support.devices.npu import WORD_BYTES
from ...support.errors import TegulaError
from ...support.ir.locations import inherit_location, naming
from ...support.ir.rewriting import fresh_name, ops_in

HostWords: TypeAlias = Callable[[int], int]
"""From a position in the scratchpad to the word there, unsigned."""


def lower_scratchpad(device: DeviceOp, words: HostWords) -> None:
    """Its sequences have been unrolled."""
    symbols = Symbols(device)
    sending = [x for core in ops_in(device, CoreOp) for x in _lower_core(core, symbols, words)]
    for sequence in ops_in(device, SequenceOp):
        _lower_sequence(sequence, sending, words)


def _insert(ops: Sequence[Operation], point: InsertPoint, origin: Operation) -> None:
    for op in ops:
        inherit_location(op, origin.location)
    Rewriter.insert_op(ops, point)


def _lower_core(core: CoreOp, symbols: Symbols, words: HostWords) -> Iterator[Operation]:
    """The commands that send it its parameters."""
    tile = cast(Operation, core.tile.owner)
    buffers, reads = dict[str, BufferOp](), ops_in(core, ReadParameterOp)
    for read in reads:
        parameter = parameter_named(read.parameter, read)
        if (name := parameter.sym_name.data) not in buffers:
            symbol = fresh_name(f"parameter_{name}", symbols)
            buffers[name] = BufferOp(core.tile, MemRefType(i32, [2])).named(symbol)
            symbols.add(symbol, buffers[name])
            _insert([buffers[name]], InsertPoint.after(tile), read)
            yield RtpWriteOp(symbol, 0, words(parameter.word))
        ops = list(_decoded(buffers[name].result, read.result.type))
        _insert(ops, InsertPoint.before(read), read)
        Rewriter.replace_op(read, [], ops[-1].results)
    if reads if (wish := core.emit_parameter_sync_preamble) is None else wish:
        lock = LockOp(core.tile, 0)
        lock.result.name_hint = "parameters_sent"
        _insert([lock], InsertPoint.after(tile), core)
        start = InsertPoint.at_start(core.body.blocks[0])
        _insert([UseLockOp(lock.result, LockAction.EQUAL)], start, core)
        yield SetLockOp(lock.result, 1)


def _decoded(buffer: SSAValue, type: Attribute) -> Iterator[Operation]:
    yield (first := arith.ConstantOp(IntegerAttr(0, IndexType())))
    yield (shift := arith.ConstantOp(int32(DROPPED_BITS)))
    yield (word := memref.LoadOp.get(buffer, [first]))
    yield (bits := arith.ShRUIOp(word, shift))
    if isinstance(type, BFloat16Type):
        yield (half := arith.TruncIOp(bits, i16))
        yield arith.BitcastOp(half, type)
    elif isa(type, IntegerType) and type != i32:
        yield arith.TruncIOp(bits, type)


def _lower_sequence(sequence: SequenceOp, sending: Sequence[Operation], words: HostWords) -> None:
    markers, wish = ops_in(sequence, SyncParametersOp), sequence.emit_parameter_sync_preamble
    if not markers if wish is None else wish:
        _insert([op.clone() for op in sending], InsertPoint.at_start(sequence.block), sequence)
    for marker in markers:
        _insert([op.clone() for op in sending], InsertPoint.before(marker), marker)
        Rewriter.erase_op(marker)
    fetched = 0
    for op in sequence.walk():
        with naming(op):
            match op:
                case CreateScratchpadOp():
                    fetched = op.size.value.data // WORD_BYTES
                case UpdateFromScratchpadOp():
                    if (word := op.state_table_idx.value.data) >= fetched:
                        has = f"'{CreateScratchpadOp.name}' has fetched {fetched} before it"
                        raise TegulaError(f"reads word {word} of the scratchpad, but {has}")
                    op.addend = IntegerAttr(op.apply(words(word)), i64, truncate_bits=True)
                case DmaBdOp() | MemcpyOp():
                    _add_offset(op, words)
                case _:
                    pass


def _add_offset(op: DmaBdOp | MemcpyOp, words: HostWords) -> None:
    if op.offset_parameter is None:
        return
    parameter = parameter_named(op.offset_parameter, op)
    if parameter.type != i32 or viewed_argument(op.buffer) is None:
        raise TegulaError("needs an i32 as its offset_parameter, and a buffer in DRAM")
    elements, op.offset_parameter = int32(words(parameter.word)).value.data, None
    if isinstance(op, DmaBdOp):
        op.offset = int32(op.offset.value.data + elements)
        return
    start, pattern = op.access
    sizes, strides = (list(part) for part in zip(*pattern, strict=True))
    if strides[-1] != 1 and 1 not in sizes:
        raise TegulaError("needs an innermost stride or a size of 1 for its offset_parameter")
    axis = len(sizes) - 1 if strides[-1] == 1 else sizes.index(1)
    offsets, strides[axis] = [0] * len(sizes), 1
    offsets[axis] = start + elements
    op.static = DenseArrayBase.from_list(i64, [*offsets, *sizes, *strides])
