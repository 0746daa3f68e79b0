"""What a kernel's configuration offers to other kernels, and whether one can be mapped."""

from dataclasses import dataclass

from xdsl.dialects import func

from ...support.devices.npu import Npu
from .dataflow import AXES, Dataflow, refusal
from .fabric import Fabric
from .multiplexing import PhysicalChannel, multiplexed_channels
from .outlining import stretches_of
from .runtime_sequence import transfers_of

_CONTROL_BYTES = 128  # Of L1, for a core's parameters and its place in each FIFO.


@dataclass(frozen=True)
class Room:
    """A column's cores all get `load_in` bytes at a time, and each gives `load_out`."""

    columns: int
    rows: int
    load_in: int
    load_out: int
    free_bytes: int


class Configuration:
    """The FIFOs that a scheduled kernel sets the array up with, which others may share."""

    def __init__(self, kernel: func.FuncOp, npu: Npu) -> None:
        self.name, self._npu, self.flow = kernel.sym_name, npu, Dataflow(kernel, npu)
        self.fabric = Fabric(self.flow, npu)
        self.signature = self.fabric.signature
        self._free = npu.tiles["compute"].usable_bytes - self.flow.fifo_bytes - _CONTROL_BYTES

    @property
    def room(self) -> Room | None:
        channels = (PhysicalChannel(self.flow, route) for route in self.flow.routes)
        loads = {x.route.inwards: x.load for x in channels if x.axes == ["columns"]}
        if len(loads) < 2:
            return None
        columns, rows = map(self.flow.extent, AXES)
        return Room(columns, rows, loads[True], loads[False], self._free)

    def require_room(self, flow: Dataflow) -> None:
        owner = f"the configuration of @{self.name.data}"
        for axis in AXES:
            if (needs := flow.extent(axis)) > (has := self.flow.extent(axis)):
                raise refusal(flow.kernel, f"it needs {needs} {axis}, but {owner} has {has}")
        if flow.borrows_fifos and flow.own_bytes > self._free:
            needs = f"a core needs {flow.own_bytes} bytes"
            raise refusal(flow.kernel, f"{needs}, but {owner} leaves {self._free}")

    def check(self, kernel: func.FuncOp) -> None:
        """Refuse this one's own kernel, or one that borrows its FIFOs, if `tile-to-aie` would."""
        self.require_room(flow := Dataflow(kernel, self._npu))
        channels = multiplexed_channels(flow, self.flow)
        stretches_of(flow)
        for channel in channels:
            channel.copier()
        transfers_of(flow, self.fabric, channels, self._npu)
