"""Values that a converter needs, since they decide a shape, and that only a run can give.

Asking for one is a graph break. `remainder.py` then has the value computed at run time, and starts
the node again with that value at hand.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ...dialects.ccuo.evaluate import evaluate_constant
from ...dialects.ccuo.folding import known_array
from ...dialects.ccuo.graph import Tensor
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.requirements import require_table
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in, origins
from ...support.ir.size_attributes import size_names
from ...support.tensors.elements import Array

_MOST_SETTINGS = 16  # Elements of an input that is taken for a shape, some axes or the like.
_MOST_ASKED = 1 << 16  # Elements of any value that is asked for, even of a constant.


class NeedsValue(Exception):
    """`subject` is what a message calls the value."""

    def __init__(self, subject: str) -> None:
        self.subject = subject


class NeedsInputs(NeedsValue):
    """The value follows from these small inputs alone, so they can be made constants."""

    def __init__(self, subject: str, inputs: Sequence[SSAValue]) -> None:
        self.subject, self.inputs = subject, inputs


class NeedsResult(NeedsValue):
    """The graph so far must run to give the value. It also gives `kept`, if there is one."""

    kept: Tensor | None = None

    def __init__(self, subject: str, tensor: Tensor) -> None:
        self.subject, self.tensor = subject, tensor


class NeedsUnrolling(NeedsValue):
    """The value is computed within a branch or a loop, which must therefore be unrolled."""


class RuntimeValues:
    """`known_values` are the first ones that the first node asks for."""

    def __init__(self, known_values: Sequence[Array]) -> None:
        self.binds = True
        self._left = list(reversed(known_values))
        self.kept: Tensor | None = None
        """What was computed along with the last known value."""

    def count(self, count: Tensor, padded: Tensor) -> tuple[int, Tensor]:
        """The count's value, and `padded` as the same run gave it, not to compute it twice."""
        is_last = len(self._left) == 1
        try:
            value = int(self.value_of(count, "its data", is_setting=False).item())
        except NeedsResult as need:
            need.kept = padded
            raise
        return value, self.kept if is_last and not self._left and self.kept else padded

    def is_bindable(self, tensor: Tensor) -> bool:
        """Whether its elements are to become sizes. Those of a constant are computed now."""
        ops, arguments = origins(tensor.value)
        return self.binds and bool(arguments or any(map(size_names, ops)))

    def value_of(self, tensor: Tensor, subject: str, *, is_setting: bool) -> Array:
        """A setting is a shape or the like, as opposed to a count that is found in data."""
        if tensor.spec.count > _MOST_ASKED:
            size = f"it may have {_MOST_ASKED} elements, but is {tensor.spec}"
            raise TegulaError(f"{subject} decides a shape, so {size}")
        if (array := known_array(tensor.value)) is not None:
            return array
        (ops, arguments), blocks = origins(tensor.value), tensor.graph.open_blocks
        if not arguments:
            for op in (x for outer in ops for x in ops_in(outer, OperatorOp)):
                require_table(sum(spec_of(result).count for result in op.results))
        if (array := evaluate_constant(tensor.value)) is not None:
            return array
        if is_setting and all(_is_small(x) and x.owner not in blocks for x in arguments):
            raise NeedsInputs(subject, arguments)
        if blocks:
            raise NeedsUnrolling(subject)
        if self._left:
            return self._left.pop()
        raise NeedsResult(subject, tensor)


def _is_small(argument: SSAValue) -> bool:
    return spec_of(argument).rank <= 1 and spec_of(argument).count <= _MOST_SETTINGS
