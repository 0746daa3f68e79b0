"""Values of an input that a model may treat unlike others, such as a separator's token."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from xdsl.dialects import func
from xdsl.ir import BlockArgument

from ...dialects.ccuo.folding import known_array, known_scalar
from ...dialects.ccuo.operators.arithmetic import Compare
from ...dialects.ccuo.operators.indexing import Gather
from ...dialects.ccuo.ops import OperatorOp
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in, origins

_MOST_THRESHOLDS = 8
_SMALL_INTEGERS = 16


def landmarks(
    graph: func.FuncOp, argument: BlockArgument, table: int | None, spare: int
) -> list[float]:
    """The numbers that it is compared with, a table's extreme rows, and `spare` other integers."""
    thresholds = sorted(_thresholds(graph, argument))[:_MOST_THRESHOLDS]
    between = [(a + b) / 2 for a, b in pairwise(thresholds)]
    beside = [thresholds[0] - 1, thresholds[-1] + 1] if thresholds else []
    count = (table or _SMALL_INTEGERS) if spec_of(argument).element.is_integer else 0
    return [*thresholds, *between, *beside, *_extreme_rows(argument), *range(min(count, spare))]


def _thresholds(graph: func.FuncOp, argument: BlockArgument) -> set[float]:
    found = set[float]()
    for op in ops_in(graph, OperatorOp):
        if not isinstance(op.contract, Compare):
            continue
        for value, other in (op.operands, op.operands[::-1]):
            number = known_scalar(other)
            if number is not None and np.isfinite(number) and argument in origins(value)[1]:
                found.add(float(number))
    return found


def _extreme_rows(argument: BlockArgument) -> Iterator[int]:
    """Those with the least and the greatest element of each table that it indexes."""
    for use in argument.uses:
        if not (isinstance(op := use.operation, OperatorOp) and isinstance(op.contract, Gather)):
            continue
        if (table := known_array(op.operands[0])) is not None and table.size:
            for position in (table.argmin(), table.argmax()):
                yield int(np.unravel_index(position, table.shape)[op.contract.axis])
