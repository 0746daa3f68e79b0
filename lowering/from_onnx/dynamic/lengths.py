"""A graph that knows, for each length of the state, the values that follow from that alone."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import SSAValue

from ....dialects.ccuo.contract import Contract, Elementwise, View
from ....dialects.ccuo.folding import constant_source, known_array
from ....dialects.ccuo.graph import Graph, Tensor
from ....dialects.ccuo.operators.indexing import Gather
from ....dialects.ccuo.operators.rearranging import Split
from ....dialects.ccuo.operators.shape import Concat
from ....dialects.ccuo.ops import OperatorOp
from ....support.errors import TegulaError
from ....support.tensors.elements import Array

_SHAPE_SIZE = 16  # Elements of a tensor that is taken for a shape.
_MOST_ENTRIES = 2**26  # Of the table of any larger tensor.


@dataclass(eq=False)
class Lengths(Graph):
    """A table's first axis is the length. A shape that is the same at all lengths is folded."""

    _length: Tensor = field(init=False)
    _tables: dict[SSAValue, Array | None] = field(default_factory=dict[SSAValue, Array | None])
    """Of all that follows from the length alone; None until it is asked for."""
    _made: dict[tuple[int, bytes], Tensor] = field(default_factory=dict[tuple[int, bytes], Tensor])

    def start(self, length: Tensor, most: int) -> None:
        self._length, self._tables[length.value] = length, np.arange(most + 1)

    @property
    def lengths(self) -> Array:
        """0, 1, ..., the longest with which the step still fits."""
        return self.table(self._length.value)

    def varies(self, tensor: Tensor) -> bool:
        """Whether it follows from the length, and from nothing else that is given at run time."""
        return tensor.value in self._tables

    def apply_all(self, contract: Contract, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        results = super().apply_all(contract, operands)
        unknown = [x for x in operands if not constant_source(x.value)]
        if not unknown or not all(map(self.varies, unknown)):
            return results
        room = max(_SHAPE_SIZE, _MOST_ENTRIES // len(self.lengths))
        self._tables.update((x.value, None) for x in results if x.spec.count <= room)
        return tuple(map(self._folded, results))

    def _folded(self, x: Tensor) -> Tensor:
        if x.spec.rank > 1 or x.spec.count > _SHAPE_SIZE:
            return x
        try:
            table = self.table(x.value)
        except TegulaError:  # An index is out of range at a length that a run may never have.
            del self._tables[x.value]
            return x
        return self.constant(table[0, ...]) if (table == table[0]).all() else x

    def table(self, value: SSAValue) -> Array:
        """Of a constant, or of a tensor that `varies`."""
        if (array := known_array(value)) is not None:
            return np.broadcast_to(array, (len(self.lengths), *array.shape))
        waiting = [value]  # No recursion: a chain of tables may be as long as the graph.
        while (table := self._tables[value]) is None:
            op = waiting[-1].owner
            assert isinstance(op, OperatorOp)
            lacking = (x for x in op.operands if x in self._tables and self._tables[x] is None)
            if (operand := next(lacking, None)) is None:
                made = waiting.pop()
                self._tables[made] = self._evaluated(op)[op.results.index(made)]
            else:
                waiting.append(operand)
        return table

    def _evaluated(self, op: OperatorOp) -> Sequence[Array]:
        contract, tables = op.contract, [self.table(operand) for operand in op.operands]
        if isinstance(contract, Elementwise):
            return contract.evaluate(tables)
        if isinstance(contract, View | Concat | Split):
            return _moved(contract, tables)
        if isinstance(contract, Gather) and constant_source(op.operands[1]):
            return _moved(contract, tables[:1], tables[1][0, ...])
        rows = (contract.evaluate([x[n, ...] for x in tables]) for n in self.lengths)
        return [np.stack(column) for column in zip(*rows, strict=True)]

    def tabulated(self, table: Array) -> Tensor:
        """The tensor that has this table of integers. Equal tables give the same one."""
        if (table == table[0]).all():
            return self.constant(table[0, ...])
        if made := self._made.get(key := (table.ndim, table.tobytes())):
            return made
        slopes = np.diff(table, axis=0)
        if (slopes == slopes[0]).all():
            scaled = self._length if (slopes == 1).all() else self._length * slopes[0, ...]
            made = scaled + table[0, ...] if table[0].any() else scaled.broadcast(table.shape[1:])
        else:
            (made,) = super().apply_all(Gather(0), [self.constant(table), self._length])
        self._tables[made.value] = table
        if not self.open_blocks:
            self._made[key] = made
        return made


def _moved(contract: Contract, tables: Sequence[Array], *settings: Array) -> list[Array]:
    """An operator that only moves elements is run once, on their positions."""
    rows = [table.reshape(len(table), table[0].size) for table in tables]
    starts = itertools.accumulate((row.shape[1] for row in rows), initial=0)
    spans = zip(itertools.pairwise(starts), tables, strict=True)
    positions = [np.arange(start, end).reshape(x.shape[1:]) for (start, end), x in spans]
    pool = np.concatenate(rows, axis=1)
    return [pool[:, taken] for taken in contract.evaluate([*positions, *settings])]
