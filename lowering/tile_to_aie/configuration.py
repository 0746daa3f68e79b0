"""What a kernel's configuration offers to other kernels, and whether one can be mapped."""

from dataclasses import dataclass

from xdsl.dialects import func

from ...support.devices.npu import Npu
from .dataflow import AXES, Dataflow, refusal
from .fabric import Fabric
from .multiplexing import Carrier, guests_of
from .programs import Library, program_of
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
        carriers = (Carrier(self.flow, route) for route in self.flow.routes)
        loads = {x.route.inwards: x.load for x in carriers if x.axes == ["columns"]}
        if len(loads) < 2:
            return None
        columns, rows = map(self.flow.extent, AXES)
        return Room(columns, rows, loads[True], loads[False], self._free)

    def require_room(self, guest: Dataflow) -> None:
        owner = f"the configuration of @{self.name.data}"
        for axis in AXES:
            if (needs := guest.extent(axis)) > (has := self.flow.extent(axis)):
                raise refusal(guest.kernel, f"it needs {needs} {axis}, but {owner} has {has}")
        if guest.is_guest and guest.own_bytes > self._free:
            needs = f"a core needs {guest.own_bytes} bytes"
            raise refusal(guest.kernel, f"{needs}, but {owner} leaves {self._free}")

    def check(self, kernel: func.FuncOp) -> None:
        """Refuse this one's own kernel, or a guest of it, if `tile-to-aie` would."""
        self.require_room(flow := Dataflow(kernel, self._npu))
        program_of(flow, guests := guests_of(flow, self.flow), Library())
        transfers_of(flow, self.fabric, guests, self._npu)
