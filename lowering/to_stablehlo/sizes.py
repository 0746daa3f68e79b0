"""Where an exported function gets the values of its named sizes."""

from xdsl.dialects import func
from xdsl.ir import SSAValue

from ...dialects.ccuo.bindings import bound_in
from ...support.ir.ir_types import spec_of
from ...support.sizes import Size, is_static
from ...support.sizes.solving import solved


class SizeSources:
    """A name is bound to data, or is a formula in the extents of the function's arguments."""

    def __init__(self, function: func.FuncOp) -> None:
        self.bindings = bound_in(function)
        self.axes: dict[str, tuple[SSAValue, int]] = {}
        """Each dynamic axis of an argument, under a name that only the formulas use."""
        equations: list[tuple[int, int]] = []
        for argument in function.args:
            for axis, extent in enumerate(spec_of(argument).shape):
                if not is_static(extent):
                    self.axes[name := f"%{argument.index}[{axis}]"] = argument, axis
                    equations.append((extent, Size.named(name)))
        self.formulas = solved(equations)
