"""Values that a converter needs as numbers, such as axes, and that only a run can give.

Asking for one ends the import. It starts again for each value that a call has.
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
from ...support.sizes import at_most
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
    """The graph so far must run to give the value."""

    def __init__(self, subject: str, tensor: Tensor) -> None:
        self.subject, self.tensor = subject, tensor


class NeedsUnrolling(NeedsValue):
    """The value is computed within a branch or a loop, which must therefore be unrolled."""


class RuntimeValues:
    """`answers` are the first values that are asked for. If it `binds`, extents need none."""

    def __init__(self, answers: Sequence[Array], *, binds: bool) -> None:
        self.binds, self._left = binds, list(reversed(answers))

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
        if not (arguments or any(map(size_names, ops))):
            for op in (x for outer in ops for x in ops_in(outer, OperatorOp)):
                require_table(sum(spec_of(result).count for result in op.results))
        if (array := evaluate_constant(tensor.value)) is not None:
            return array
        are_settings = all(_is_small(x) and x.owner not in blocks for x in arguments)
        if is_setting and arguments and are_settings:
            raise NeedsInputs(subject, arguments)
        if blocks:
            raise NeedsUnrolling(subject)
        if self._left:
            return self._left.pop()
        raise NeedsResult(subject, tensor)


def _is_small(argument: SSAValue) -> bool:
    spec = spec_of(argument)
    return spec.rank <= 1 and at_most(spec.count, _MOST_SETTINGS)
