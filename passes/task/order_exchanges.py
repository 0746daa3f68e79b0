"""Turns each all-to-all into sends and receives, in an order that cannot deadlock.

All transfers of a program are in one sequence, that of its text, where each has its send and its
receive side by side. Every stream follows the text, and every event points back in it. So when all
before a transfer is done, both its ends are running, and it finishes through a buffer of any size.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects.program.exchanges import by_device
from ...dialects.task.exchanges import ExchangeOp, ReceiveOp, SendOp
from ...dialects.task.ops import has_streams, programs
from ...support.ir.locations import error_at, inherit_location
from ...support.ir.watching import each_rewrite
from .assign_streams import renew_events


def transfer_order(devices: int) -> list[tuple[int, int]]:
    """Senders and receivers. In round n each rank r sends to r + n, so none has to take turns."""
    return [(rank, (rank + n) % devices) for n in range(devices) for rank in range(devices)]


def _transfers(exchange: ExchangeOp) -> Iterator[Operation]:
    names = exchange.names
    buffers = by_device(exchange.buffers, len(names))
    for sender, receiver in transfer_order(len(names)):
        (source, outgoing, _, _), (_, _, incoming, destination) = buffers[sender], buffers[receiver]
        yield SendOp(source, outgoing, receiver, names[receiver], f"{names[sender]}.out")
        yield ReceiveOp(destination, incoming, sender, names[sender], f"{names[receiver]}.in")


def order_exchanges(program: func.FuncOp) -> None:
    if not (exchanges := [op for op in program.body.ops if isinstance(op, ExchangeOp)]):
        return
    if not has_streams(program):
        raise error_at(exchanges[0], "this exchange has no streams yet: run 'assign-streams' first")
    for exchange in exchanges:
        for transfer in (transfers := list(_transfers(exchange))):
            inherit_location(transfer, exchange.location)
        Rewriter.replace_op(exchange, transfers)
    renew_events(program.body.block)


@dataclass(frozen=True)
class OrderExchanges(ModulePass):
    """Replace each `task.exchange` by its devices' sends and receives, in one order for all."""

    name = "order-exchanges"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for program in each_rewrite("program", programs(op)):
            order_exchanges(program)
