"""What a design's FIFOs will do that their author may not expect, as their text shows."""

from collections.abc import Iterator

from xdsl.dialects import affine, scf
from xdsl.ir import Operation

from ...backends.npu.simulator.engine.hazards import Hazards
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.fifo_uses import AcquireOp, ReleaseOp
from ...passes.aie.conversion import is_foreign
from ...passes.aie.fifo_dma import sent_length, spans_of
from ...passes.aie.fifo_ends import FifoEnd, FifoGraph, FifoLink, adapted_depth
from ...support.ir.ir_types import spec_of


def length_mismatch(covered: int, moved: int, what: str) -> str:
    """For a pattern that covers another number of elements than its BD moves."""
    effect = "it is cut short" if covered > moved else "the BD goes on past its end"
    longer = "longer" if covered > moved else "shorter"
    return f"this pattern of {covered} elements is {longer} than {what}, {moved}: {effect}"


def _pattern_lengths(end: FifoEnd, graph: FifoGraph) -> Iterator[str]:
    link, covered = graph.links.get(end), sent_length(end)
    for length in sorted({span.length for span in spans_of(end, graph)} - {covered}):
        what = "an object"
        if link and len(link.parts) > 1:
            what = f"a part of @{link.whole.fifo.sym_name.data}, which is a BD by itself"
        elif link and length != spec_of(end.object).count:
            what = f"an object of the linked @{link.whole.fifo.sym_name.data}, which its BD moves"
        if not (end.is_producer and end.fifo.padding):
            yield length_mismatch(covered, length, what)
        elif covered > length:  # The verifier refuses the opposite.
            pads = f"this pattern pads to {covered} elements"
            yield f"{pads}, which mlir-aie refuses as longer than {what}, {length}"


def _skipped_data(end: FifoEnd, link: FifoLink, graph: FifoGraph) -> Iterator[str]:
    """A MemTile adapts the two sides of a link to each other, but a CompTile does not."""
    name, where = link.whole.fifo.sym_name.data, f"{end} is linked on a CompTile, so it"
    own, whole = (spec_of(x.object).count for x in (end, link.whole))
    if len(link.parts) == 1 and own < whole:
        yield f"{where} moves only {own} of the {whole} elements of each buffer of @{name}"
    if (depth := graph.own_depth(end)) < (buffers := graph.depth(end)):
        yield f"{where} goes round only {depth} of the {buffers} buffers of @{name}"


def _misfit_part(end: FifoEnd, link: FifoLink, graph: FifoGraph) -> Iterator[str]:
    """A part may be several of its FIFO's objects, or an object several parts."""
    (span,), fifo = spans_of(end, graph), end.fifo
    part, own = span.length * spec_of(link.whole.object).element.size, spec_of(end.object)
    if part % own.nbytes and own.nbytes % part and not (end.is_producer and fifo.padding):
        given = f"the offsets give @{fifo.sym_name.data} a part of {span.length} elements"
        yield f"{given}, but its objects have {own.count}"


def _excess_releases(end: FifoEnd) -> Iterator[tuple[Operation, str]]:
    """Those in a loop that holds all its uses of the end, which no number of trips makes right."""
    uses = [*end.acquires, *end.releases]
    for loop in dict.fromkeys(release.parent_op() for release in end.releases):
        if not isinstance(loop, scf.ForOp | affine.ForOp):
            continue
        inside = [use for use in uses if loop.is_ancestor(use)]
        acquired = sum(use.count for use in inside if isinstance(use, AcquireOp))
        released = sum(use.count for use in inside if isinstance(use, ReleaseOp))
        is_plain = all(use.parent_op() is loop for use in inside)
        # An op of a user's may stand for an acquire.
        if released > acquired and is_plain and not any(map(is_foreign, loop.walk())):
            counts = f"releases {released} objects of {inside[0].fifo}, but acquires {acquired}"
            yield inside[-1], f"each iteration {counts}, which mlir-aie refuses"


def _departures(end: FifoEnd, graph: FifoGraph) -> Iterator[str]:
    """Where Tegula does what the text says, and mlir-aie's pass something else."""
    link, is_core = graph.links.get(end), end.position.kind == "compute"
    repeats_whole = link and end == link.whole and end.is_producer and end.fifo.repeats > 1
    if link and repeats_whole and (is_core or len(link.parts) > 1):
        yield "mlir-aie does not count the locks right for a repeat_count on this side of a link"
    if is_core and end.pattern and not end.is_producer:
        depth = graph.own_depth(end)
        theirs = adapted_depth(depth, graph.acquired(end.tile)[end.fifo.sym_name.data])
        if theirs != depth:
            ignores = "mlir-aie ignores the listed depth of a core that has dimensionsFromStream"
            yield f"{ignores}: it gives {end.position} {theirs} buffers, and this run {depth}"


def fifo_warnings(device: DeviceOp) -> Iterator[tuple[str, Operation, str]]:
    """Each with its kind and its op. The tiles must be placed, and the FIFOs not yet lowered."""
    graph = FifoGraph(device)
    for end in (end for end in graph.ends if end.has_buffers):
        if end.pattern:
            yield from (("length", end.fifo, text) for text in _pattern_lengths(end, graph))
        if (link := graph.links.get(end)) and end.position.kind == "compute":
            yield from (("link", link.op, text) for text in _skipped_data(end, link, graph))
        if link and len(link.parts) > 1 and end != link.whole:
            yield from (("link", link.op, text) for text in _misfit_part(end, link, graph))
        yield from (("release", *found) for found in _excess_releases(end))
        yield from (("mlir-aie-differs", end.fifo, text) for text in _departures(end, graph))


def check_fifos(device: DeviceOp, hazards: Hazards) -> None:
    for warning in fifo_warnings(device):
        hazards.report(*warning)
