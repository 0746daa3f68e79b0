"""Makes the update of a cache a kernel that only writes the new rows, which a DMA can do.

    reads(%cache, %new) writes(%next)    ->    reads(%new) writes(%cache)

Its indices become expressions, where they only count on from a size.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects.task.ops import LaunchOp, launches_by_callee
from ...dialects.tile.ops import ApplyOp, CheckedIndexOp
from ...support.ir.rewriting import ops_in
from ...support.ir.size_attributes import size_in
from ..loop.editing import facts_at, substitute
from .in_place import Coalescing, coalesce


def _fold_index(kernel: func.FuncOp, checked: CheckedIndexOp) -> None:
    cast = checked.value.owner
    if not (isinstance(cast, arith.IndexCastOp) and isinstance(apply := cast.input.owner, ApplyOp)):
        return
    (index,) = apply.expressions
    if index.is_within(size_in(checked.extent), facts_at(checked)):
        substitute(kernel, {checked.result: index})
        for op in (checked, cast, apply):
            if not op.results[0].uses:
                Rewriter.erase_op(op)


def _drop_source(kernel: func.FuncOp, launches: list[LaunchOp]) -> None:
    """The buffer that the launches update is no longer read, so it is only their result."""
    sources = {source for source, _ in launches[0].overlapping() if not kernel.args[source].uses}
    for source in sorted(sources, reverse=True):
        kernel.body.block.erase_arg(kernel.args[source])
        if kernel.arg_attrs:
            marks = kernel.arg_attrs.data
            kernel.arg_attrs = ArrayAttr([*marks[:source], *marks[source + 1 :]])
    kernel.update_function_type()
    for launch in launches:
        reads = [x for position, x in enumerate(launch.reads) if position not in sources]
        new = launch.replace(reads=reads, writes=launch.writes)
        if not new.overlapping():
            new.in_place = None


@dataclass(frozen=True)
class AppendInPlace(ModulePass):
    """Write new rows straight into the buffer that they update, before kernels are scheduled."""

    name = "append-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        before = launches_by_callee(op)
        coalesce(op, Coalescing.run_for_updates)
        for kernel, launches in launches_by_callee(op).items():
            if kernel not in before and isinstance(kernel, func.FuncOp):
                for checked in ops_in(kernel, CheckedIndexOp):
                    _fold_index(kernel, checked)
                _drop_source(kernel, launches)
