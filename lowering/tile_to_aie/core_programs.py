"""Converts a kernel whose compute is outlined into the program of a core.

Loops become `scf.for`, a buffer that DMA fills or empties becomes an acquire, and its copy a
release. The program names the FIFOs of the first core.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, func, scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.aie.attributes import FifoPort, SubviewType
from ...dialects.aie.fifo_uses import AcquireOp, ReleaseOp, SubviewAccessOp
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp
from ...dialects.tile.ops import CallOp
from ...passes.loop.editing import nest
from ...support.corrections.patterns import convert
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.rewriting import free_values, move
from .core_inputs import Coordinate, Inputs, Own, Parameter
from .dataflow import AXES, Dataflow, refusal
from .fabric import FIRST_CORE, Fabric
from .multiplexing import MultiplexedChannel


@dataclass(frozen=True)
class KernelScope:
    """What the patterns of one kernel look up."""

    flow: Dataflow
    fabric: Fabric
    inputs: Inputs
    copiers: Mapping[Operation, tuple[MultiplexedChannel, str]]
    """For each copy that has no FIFO, its channel and the function that unpacks it."""

    def acquire(self, route: int) -> tuple[AcquireOp, SubviewAccessOp]:
        buffer = self.fabric.flow.routes[route].hops[-1].buffer.result
        acquire = AcquireOp(*self._end(route), 1, [SubviewType(buffer.type)])
        access = SubviewAccessOp(acquire.held[0], 0, buffer.type)
        access.result.name_hint = label_of(buffer)
        return acquire, access

    def release(self, route: int) -> ReleaseOp:
        return ReleaseOp(*self._end(route), 1)

    def _end(self, route: int) -> tuple[str, FifoPort]:
        port = FifoPort.CONSUME if self.fabric.flow.routes[route].inwards else FifoPort.PRODUCE
        return self.fabric.core_fifos[route, FIRST_CORE], port


@dataclass
class AcquireBuffer(RewritePattern):
    """A buffer at the end of a route is an object of its FIFO."""

    scope: KernelScope
    op_names = (BufferOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: BufferOp, rewriter: PatternRewriter, /) -> None:
        for number, route in enumerate(self.scope.flow.routes):
            if op is route.hops[-1].buffer:
                rewriter.insert(ops := self.scope.acquire(number))
                rewriter.replace(op, [], [ops[-1].result])


@dataclass
class ViewBuffer(RewritePattern):
    """Any other buffer in L1 is a part of the core's own memory."""

    scope: KernelScope
    op_names = (BufferOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: BufferOp, rewriter: PatternRewriter, /) -> None:
        if (offset := self.scope.flow.offsets.get(op.result)) is not None:
            rewriter.replace(op, [], [self.scope.inputs.value_of(Own(offset, spec_of(op.result)))])


@dataclass
class MultiplexCopy(RewritePattern):
    """A copy without a FIFO goes through the objects of another's, one after another."""

    scope: KernelScope
    op_names = (ForOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ForOp, rewriter: PatternRewriter, /) -> None:
        scope, value_of = self.scope, self.scope.inputs.value_of
        if op not in scope.copiers:
            return
        channel, copier = scope.copiers[op]
        physical, offset = channel.physical, scope.flow.offsets[scope.flow.hops[op].buffer.result]
        loads, steps = nest([("mux.load", channel.loads), ("mux.step", physical.objects)])
        acquire, access = scope.acquire(physical.number)
        own = value_of(Own(offset, channel.as_sent))
        cores = [value_of(Coordinate(x)) for x in channel.shared_axes]
        call = CallOp(copier, [access.result, own, loads.index, steps.index, *cores])
        steps.block.add_ops([acquire, access, call, scope.release(physical.number)])
        rewriter.replace(op, loads)


@dataclass
class OffloadCopy(RewritePattern):
    """DMA does any other copy. All that the core does is to release an object that leaves it."""

    scope: KernelScope
    op_names = (ForOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ForOp, rewriter: PatternRewriter, /) -> None:
        if (hop := self.scope.flow.hops.get(op)) is None:
            return
        for number, route in enumerate(self.scope.flow.routes):
            if hop is route.hops[-1] and not hop.inwards:
                rewriter.insert(self.scope.release(number))
        rewriter.erase(op)


def _inline(loop: ForOp, index: SSAValue, rewriter: PatternRewriter) -> None:
    rewriter.inline_block(loop.block, InsertPoint.before(loop), [index])
    rewriter.erase(loop)


@dataclass
class DistributeLoop(RewritePattern):
    """Each core runs one iteration of a bound loop."""

    scope: KernelScope
    op_names = (ForOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ForOp, rewriter: PatternRewriter, /) -> None:
        if op.binding is not None and op.binding in AXES:
            _inline(op, self.scope.inputs.value_of(Coordinate(op.binding)), rewriter)


@dataclass
class LowerLoop(RewritePattern):
    """A loop that walks over DRAM gets its trip count from the runtime sequence."""

    scope: KernelScope
    op_names = (ForOp.name,)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ForOp, rewriter: PatternRewriter, /) -> None:
        value_of, sized = self.scope.inputs.value_of, self.scope.flow.sized_loops
        trips = Parameter(sized.index(op)) if op in sized else op.trips
        if trips == 1:
            _inline(op, value_of(0), rewriter)
            return
        op.index.name_hint = op.label.data
        op.block.add_op(scf.YieldOp())
        body = rewriter.move_region_contents_to_new_regions(op.body)
        rewriter.replace(op, scf.ForOp(value_of(0), value_of(trips), value_of(1), [], body))


# A pattern may rely on those before it having declined.
_PATTERNS = (AcquireBuffer, ViewBuffer, MultiplexCopy, OffloadCopy, DistributeLoop, LowerLoop)


def _hold_arriving(scope: KernelScope) -> None:
    """An arriving object is held from its copy to the end of that block."""
    for number, route in enumerate(scope.flow.routes):
        hop = route.hops[-1]
        if not hop.inwards:
            continue
        block = hop.op.parent
        assert block is not None
        for use in hop.buffer.result.uses:
            user = block.find_ancestor_op_in_block(use.operation)
            if user is None or user.is_before_in_block(hop.op):
                name = f"%{label_of(hop.buffer.result)}"
                raise refusal(
                    use.operation, f"{name} is used where its copy has not just filled it"
                )
        move([hop.buffer], InsertPoint.before(hop.op))
        release = scope.release(number)
        release.location = hop.op.location
        block.add_op(release)


def _hold_leaving(flow: Dataflow) -> None:
    """A leaving object is held from its first use to its copy."""
    buffers = [route.hops[-1].buffer for route in flow.routes if not route.inwards]
    for block in dict.fromkeys(filter(None, (buffer.parent for buffer in buffers))):
        waiting: dict[SSAValue, BufferOp] = {x.result: x for x in buffers if x.parent is block}
        for op in list(block.ops):
            used = [waiting.pop(value) for value in free_values([op]) if value in waiting]
            move(used, InsertPoint.before(op))


def program_of(scope: KernelScope, added: Sequence[RewritePattern]) -> Region:
    """This takes the kernel's body. The values that it does not define are `scope.inputs`."""
    kernel = scope.flow.kernel
    body = kernel.body.block
    if isinstance(end := body.last_op, func.ReturnOp):
        Rewriter.erase_op(end)
    _hold_arriving(scope)
    _hold_leaving(scope.flow)
    convert(kernel, [*added, *(pattern(scope) for pattern in _PATTERNS)])
    for op in list(body.walk()):
        if isinstance(op, arith.ConstantOp | BufferOp) and not op.result.uses:
            Rewriter.erase_op(op)  # Only copies and outlined compute had used these.
    program = Block()
    move(list(body.ops), InsertPoint.at_end(program))
    return Region(program)
