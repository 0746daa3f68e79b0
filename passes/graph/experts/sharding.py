"""Writes graphs in which a tensor is in parts, one on each device."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from ....dialects.ccuo.devices import CallOp, ExchangeOp
from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.rearranging import sliced
from ....dialects.ccuo.operators.shape import Concat
from ....dialects.program.module import symbol_names
from ....support.ir.locations import inherit_location
from ....support.ir.rewriting import are_equivalent, fresh_name
from ..editing import operands_of, outlined
from .token_routing import with_rank_axis, without_rank_axis

Parts: TypeAlias = Sequence[Tensor]


class Ranks:
    """New ops go to `graph`, and the graphs that devices call go to the module."""

    def __init__(self, module: ModuleOp, devices: Sequence[str], graph: Graph) -> None:
        self.devices, self.graph, self._module = devices, graph, module
        self._callees: list[func.FuncOp] = []

    def parts(self, x: Tensor) -> Parts:
        """Along axis 0. What was joined from parts has them where they are."""
        pieces = operands_of(x) if x.contract == Concat(0) else []
        if [piece.shape[0] for piece in pieces] != [1] * len(self.devices):
            pieces = [sliced(x, 0, rank, 1) for rank in range(len(self.devices))]
        return [without_rank_axis(piece) for piece in pieces]

    def whole(self, parts: Parts) -> Tensor:
        return self.graph.apply(Concat(0), *map(with_rank_axis, parts))

    def numbers(self) -> Parts:
        """Each device's rank."""
        return [self.graph.constant(np.array(rank, np.int64)) for rank in range(len(self.devices))]

    def on_each(self, name: str, write: Callable[..., Parts], *operands: Parts) -> list[Parts]:
        """The results of `write` for each device's part of the operands. It is traced once."""
        block = Block(arg_types=[parts[0].value.type for parts in operands])
        inner = Graph(block.add_op, self.graph.location)
        results = write(*map(inner.tensor, block.args))
        callee = self._callee(name, block, [x.value for x in results])
        calls = (
            self.graph.add(CallOp(callee, [x.value for x in own], device))
            for device, *own in zip(self.devices, *operands, strict=True)
        )
        return list(zip(*calls, strict=True))

    def move(self, name: str, ops: Sequence[Operation], device: str) -> None:
        """Have a device run these ops, in a call that takes over their uses."""
        members = set(ops)
        made = (result for op in ops for result in op.results)
        results = [x for x in made if any(use.operation not in members for use in x.uses)]
        block, inputs, returned = outlined(ops, results)
        callee = self._callee(name, block, returned)
        for old, new in zip(results, self.graph.add(CallOp(callee, inputs, device)), strict=True):
            old.replace_all_uses_with(new.value)

    def exchanged(self, rows: Parts, outgoing: Parts, incoming: Parts, height: int) -> Parts:
        operands = [x.value for x in (*rows, *outgoing, *incoming)]
        result = rows[0].spec.reshaped((height, rows[0].shape[1]))
        return self.graph.add(ExchangeOp(self.devices, operands, result))

    def gathered(self, rows: Parts) -> Parts:
        """Each device gets the rows of all, in the order of their ranks."""
        count, height = len(self.devices), rows[0].shape[0]
        outgoing, incoming = (
            [self.graph.constant(np.array([[[first, height]] for first in firsts], np.int64))]
            for firsts in ([0] * count, height * np.arange(count))
        )
        return self.exchanged(rows, outgoing * count, incoming * count, count * height)

    def _callee(self, name: str, block: Block, results: Sequence[SSAValue]) -> func.FuncOp:
        block.add_op(func.ReturnOp(*results))
        signature = block.arg_types, [result.type for result in results]
        new = func.FuncOp(name, signature, Region(block), "private")
        for known in self._callees:
            if are_equivalent(known.body, new.body):
                new.erase()
                return known
        new.sym_name = StringAttr(fresh_name(name, symbol_names(self._module)))
        inherit_location(new, self.graph.location)
        self._module.body.block.add_op(new)
        self._callees.append(new)
        return new
