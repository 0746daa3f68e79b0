"""What the patterns of bufferization share, and the builder with which they write tasks."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from ...dialects.ccuo.constants import ConstantOp, constant_attribute
from ...dialects.task import ops as task
from ...dialects.task.workload import PRODUCTS
from ...support.ir.ir_types import memref_type, spec_of
from ...support.ir.locations import joint_location
from ...support.ir.records import set_record
from .devices import products_in
from .kernels import Group, Kernels
from .views import homes_in

Buffers: TypeAlias = Sequence[SSAValue]
OpT = TypeVar("OpT", bound=Operation)


class Yielded(NamedTuple):
    """Where a region's values go: the first into `buffers`, and the rest on top of `stacks`."""

    buffers: Buffers
    stacks: Buffers = ()
    heights: Buffers = ()


class Bufferization:
    """The analyses of a module's graphs, and what their patterns leave for later ones."""

    def __init__(
        self, module: ModuleOp, graphs: Sequence[func.FuncOp], called: Collection[func.FuncOp]
    ) -> None:
        self.ops = [op for graph in graphs for op in graph.walk()]
        self.kernels = Kernels(module)
        self.on_devices = {op for graph in called for op in graph.walk()}
        self.homes = homes_in(self.ops)
        self.wholes: dict[SSAValue, SSAValue] = {}
        """The buffers of the concatenations that their parts have been written into."""
        self.yielded: dict[Operation | None, Yielded] = {}
        """By the terminator of the region."""


@dataclass(frozen=True)
class Tasks:
    """Writes tasks before `origin`, with its location."""

    shared: Bufferization
    origin: Operation
    rewriter: PatternRewriter

    def add(self, new: OpT) -> OpT:
        new.location = self.origin.location
        return self.rewriter.insert(new)

    def allocate(self, like: SSAValue) -> SSAValue:
        return self.add(task.AllocOp(spec_of(like))).result

    def constant(self, op: ConstantOp) -> SSAValue:
        is_inline = op.value.name == "dense"
        value = constant_attribute(op.array) if is_inline else op.value
        new = self.add(task.ConstantOp(value, memref_type(spec_of(op.result))))
        new.location = op.location
        return new.result

    def view(self, like: SSAValue, source: SSAValue, offset: int) -> SSAValue:
        """A view is never of another, so that finding its root takes one step."""
        extent = task.extent_of(source)
        return self.add(task.ViewOp(extent.memory, spec_of(like), extent.start + offset)).result

    def results(self) -> list[SSAValue]:
        """Memory for the results of `origin`."""
        return [self._memory_for(result) for result in self.origin.results]

    def _memory_for(self, tensor: SSAValue) -> SSAValue:
        """New, or a part of the concatenation that it goes into, which may go into another."""
        homes, wholes = self.shared.homes, self.shared.wholes
        whole, parts = tensor, list[SSAValue]()
        while whole not in wholes and whole in homes:
            parts.append(whole)
            whole = homes[whole].whole
        buffer = wholes[whole] if whole in wholes else self.allocate(whole)
        for part in reversed(parts):
            wholes[homes[part].whole] = buffer
            buffer = self.view(part, buffer, homes[part].offset)
        return buffer

    def assign(self, sources: Buffers, destinations: Buffers) -> None:
        """As if all at once: a source that is another destination is saved first."""
        copies: list[task.CopyOp] = []
        for source, destination in zip(sources, destinations, strict=True):
            if task.root_of(source) is destination:
                continue
            if task.root_of(source) in destinations:
                source = self.add(task.CopyOp(source, self.allocate(source))).destination
            copies.append(task.CopyOp(source, destination))
        for copy in copies:
            self.add(copy)

    def launch(self, kernel: func.FuncOp, reads: Buffers, writes: Buffers) -> task.LaunchOp:
        return self.add(task.LaunchOp(SymbolRefAttr(kernel.sym_name), reads, writes))

    def launch_plain(self, body: Callable[..., None], reads: Buffers, writes: Buffers) -> Operation:
        specs = [spec_of(buffer) for buffer in (*reads, *writes)]
        return self.launch(self.shared.kernels.plain(body, specs, self.origin), reads, writes)

    def compute(self, group: Group, reads: Buffers) -> Buffers:
        """Launch the kernel of `group`, and give the buffers of its results."""
        writes = self.results()
        if not any(spec_of(buffer).count for buffer in writes):
            return writes
        launch = self.launch(self.shared.kernels.kernel_for(group, self.origin), reads, writes)
        working = (op for op in group.ops if op.operands and op.name != "ccuo.reshape")
        launch.location = joint_location([self.origin, *working])
        is_on_device = self.origin in self.shared.on_devices
        if is_on_device and (products := products_in(group.ops, group.inputs)):
            set_record(launch, PRODUCTS, products)
        return writes
