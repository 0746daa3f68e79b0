"""Checks FIFOs and their uses against the device, before they are lowered."""

from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ancestors
from . import addressing
from .array import CoreOp
from .attributes import Direction, SubviewType
from .bd_limits import check_pad_value, suggesting, within
from .fifo import FifoOp
from .fifo_uses import FifoUse
from .flows import ChannelId
from .symbols import Symbols


def check_fifo(fifo: FifoOp, npu: Npu) -> None:
    size = spec_of(fifo.type.object).element.size
    for number, end in enumerate(fifo.endpoints):
        limits = npu.limits(end.position)
        if end.pattern and end.position.kind == "shim":
            raise TegulaError("has dimensions on a ShimTile; the runtime sequence gives those")
        if end.pattern:
            with suggesting(end.pattern, size, end.position, npu):
                addressing.check(end.pattern, size, limits)
        if (channel := fifo.pinned_channel(number)) is not None:
            within("the channel", channel, 0, limits.channels - 1, f"a {limits.title}")
    if fifo.iter_count is not None:
        within("an iter_count of", fifo.iter_count.value.data, 1, npu.max_repeat, "a task")
    if fifo.pad_value:
        check_pad_value(ChannelId(fifo.endpoints[0].position, Direction.MM2S, 0), npu)


def check_fifo_use(use: FifoUse, symbols: Symbols) -> None:
    fifo = symbols.find(use.fifo, FifoOp)
    core = next(op for op in ancestors(use) if isinstance(op, CoreOp))
    number = fifo.end_at(core.position, use.port.data)
    if fifo.stream_port(number) is not None:
        how = "use 'aie.put_stream' or 'aie.get_stream' there"
        raise TegulaError(f"uses {use.fifo} at the core's stream port, which has no objects; {how}")
    object = fifo.object_for(use.port.data)
    for type in use.result_types:
        if type not in (object, SubviewType(object)):
            given = type.object if isinstance(type, SubviewType) else type
            raise TegulaError(f"gives {given}, not {object}")
