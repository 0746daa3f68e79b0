"""All that one launch of a kernel needs on an overlay. Making it checks that the kernel can run."""

import functools
from collections import Counter
from collections.abc import Collection, Sequence

from xdsl.dialects import func

from ....dialects.aie import addressing
from ....dialects.program.npu_overlay import OVERLAY, Overlay
from ....passes.aie.costs.core_cycles import cycles_of
from ....passes.aie.costs.overlay_time import OBJECT_CYCLES, PhaseWork, Traffic, phase_seconds
from ....support.devices.npu import WORD_BYTES, Npu
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import blaming
from ....support.ir.records import get_record
from ....support.maths.shapes import ceil_div, round_up
from ....support.sizes import typical
from ..dataflow import refusal
from .copies import OverlayChannel
from .core_functions import mover
from .core_memory import CoreMemory
from .packed_constants import PackedMessage
from .shim_tasks import ShimStream, TaskPlanner
from .statements import Compute, CoreStatement, CoreView, Message, Repeat, leaves, object_bytes


def overlay_of(kernel: func.FuncOp) -> Overlay:
    return get_record(kernel, OVERLAY, Overlay) or Overlay()


class PhasePlan:
    """The kernel stays as it is.

    `constants` are the positions of the arguments that are known. All others get margins to read
    junk from, but for those that are `unpadded`.
    """

    def __init__(
        self,
        kernel: func.FuncOp,
        npu: Npu,
        constants: Collection[int] = (),
        unpadded: Collection[int] = (),
    ) -> None:
        self.kernel, self._npu, self.overlay = kernel, npu, overlay_of(kernel)
        if npu.columns < npu.compute_rows:
            raise refusal(kernel, "an overlay needs a ShimTile for each row of cores")
        if (excess := -self.overlay.own_bytes(npu)) > 0:
            raise refusal(kernel, f"its overlay's objects take {excess} bytes more than a core has")
        self.view = view = CoreView(kernel.clone(), self.overlay, npu, constants)
        self.columns = view.bound["columns"].trips
        # Kernels that take no views of objects can all share one program.
        self.memory = CoreMemory(view.statements, views=not self.overlay.window_tile)
        if self.memory.own_bytes > self.overlay.own_bytes(npu):
            self.memory = CoreMemory(view.statements)
        if (needs := self.memory.own_bytes) > (has := self.overlay.own_bytes(npu)):
            raise refusal(kernel, f"a core needs {needs} bytes, but the overlay leaves {has}")
        self.messages = [x for x in leaves(view.statements) if isinstance(x, Message)]
        self.packed = {x: PackedMessage(x, view) for x in self.messages if x.copies[0].is_constant}
        copies = (copy for x in self.messages if x not in self.packed for copy in x.copies)
        self.streamed = sorted({copy.argument.index for copy in copies})
        """The positions of the arguments that the DMAs reach as they are."""
        padded = {position for position in self.streamed if position not in unpadded}
        with blaming(kernel):
            self.tasks = TaskPlanner(view, self.packed, padded, npu).tasks(view.statements)
        self._words = Counter[ShimStream]()
        for task in self.tasks:
            self._words[task.stream] += addressing.length(task.stretch.pattern) * task.runs

    @functools.cached_property
    def margins(self) -> dict[int, tuple[int, int]]:
        """For each argument that is read beyond its ends, the bytes before and after it."""
        margins: dict[int, tuple[int, int]] = {}
        for source, start, pattern in (task.stretch for task in self.tasks):
            if isinstance(source, int):
                end = (start + addressing.reach(pattern)) * WORD_BYTES
                beyond = (
                    -start * WORD_BYTES,
                    end - round_up(spec_of(self.kernel.args[source]).nbytes, WORD_BYTES),
                )
                before, after = map(max, margins.get(source, (0, 0)), beyond)
                margins[source] = before, after
        return {position: margin for position, margin in margins.items() if any(margin)}

    def objects(self, channel: OverlayChannel) -> int:
        """How many each stream of the channel carries."""
        return (
            self._words[ShimStream(channel, 0)] * WORD_BYTES // object_bytes(self.overlay, channel)
        )

    @functools.cached_property
    def work(self) -> PhaseWork:
        """At the typical sizes. Iterations that are skipped count in its cycles."""
        row, column, results = map(self._traffic, OverlayChannel)
        return PhaseWork(self._cycles(self.view.statements), row, column, results, self.columns)

    @property
    def seconds(self) -> float:
        return phase_seconds(self.work, self._npu)

    def _traffic(self, channel: OverlayChannel) -> Traffic:
        tasks = Counter[ShimStream]()
        for task in (task for task in self.tasks if task.stream.channel is channel):
            tasks[task.stream] += typical(task.runs)
        if not tasks:
            return Traffic()
        own = [x for x in self.messages if x.channel is channel]
        exposed = own[0].objects * own[0].object_bytes
        if channel is OverlayChannel.RESULT:
            exposed = own[-1].objects * own[-1].object_bytes * self._npu.compute_rows
        size = typical(self._words[ShimStream(channel, 0)]) * WORD_BYTES
        return Traffic(size, tasks.total() / len(tasks), exposed)

    def _cycles(self, body: Sequence[CoreStatement]) -> float:
        return sum(map(self._statement_cycles, body))

    def _statement_cycles(self, statement: CoreStatement) -> float:
        match statement:
            case Repeat():
                return typical(statement.loop.trips) * self._cycles(statement.body)
            case Compute():
                return cycles_of(statement.function, self._npu)
            case Message() if statement in self.memory.held:
                return OBJECT_CYCLES
            case Message():
                size = statement.object_bytes
                moves = sum(ceil_div(copy.box_bytes, size) for copy in statement.copies)
                moving = cycles_of(mover(size, size, inwards=True), self._npu)
                return statement.objects * OBJECT_CYCLES + moves * moving
