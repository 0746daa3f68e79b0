"""The pass that divides mixtures of experts among the devices of a cluster."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....dialects.program.clusters import cluster_of
from ....dialects.program.size_scopes import require_static


@dataclass(frozen=True)
class PartitionExperts(ModulePass):
    """Give each device of the module's cluster its tokens and experts, with exchanges between."""

    name = "partition-experts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if cluster := cluster_of(op):
            from .partition import partition  # Loads the operators.

            require_static(op, "a cluster")
            partition(op, cluster)
