"""What the importers of ONNX and PyTorch share."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Region
from xdsl.transforms.dead_code_elimination import region_dce

from ..dialects.ccuo.graph import Tensor
from ..dialects.ccuo.size_arithmetic import ENDLESS, greatest, least
from ..dialects.program.module import ENTRY, named
from ..support.maths.shapes import ceil_div
from ..support.sizes import at_most, evaluated, is_static, names_in, typical

_LOCATIONS_SHOWN = 3
_FAR = (1 << 31) - 1  # Exporters write this, or more, for an axis's end.
_SMALL_SIZES = 1, 2, 3


def graph_module(
    block: Block,
    inputs: Sequence[str],
    outputs: Sequence[tuple[str, Tensor]],
    location: LocationAttr,
) -> ModuleOp:
    """The module whose entry point is `block`, with these names for its arguments and results."""
    block.add_op(end := func.ReturnOp(*(tensor.value for _, tensor in outputs)))
    function = func.FuncOp(
        ENTRY,
        (block.arg_types, end.operand_types),
        Region(block),
        arg_attrs=named(inputs),
        res_attrs=named([name for name, _ in outputs]),
    )
    region_dce(function.body)
    module = ModuleOp([function])
    module.location = function.location = end.location = location
    return module


def clamped_slice(extent: int, start: int, end: int, step: int) -> tuple[int, int]:
    """The first index and the length of `[start:end:step]` on an axis.

    It clamps as Python does, except that it never starts before the first element.
    """
    start, end = _from_front(start, extent), _from_front(end, extent)
    if step > 0:
        first = greatest(start, 0)
        span = least(end, extent) - first
    else:
        first = least(greatest(start, 0), extent - 1)
        span = first - greatest(end, -1)
    return first, greatest(ceil_div(span, abs(step)), 0)


def _from_front(index: int, extent: int) -> int:
    is_far = is_static(index) and not is_static(extent) and abs(index) >= _FAR
    if is_far and (abs(index) >= ENDLESS // 2 or extent <= abs(index)):
        return extent if index > 0 else -1
    if _changes_sign(index):
        return index + extent * least(greatest(-index, 0), 1)
    return index + extent if index < 0 else index


def _changes_sign(index: int) -> bool:
    """At ordinary sizes, as `n - 4` does. For `n - 1` a guard is better: it keeps shapes plain."""
    if is_static(index) or at_most(0, index) or at_most(index, -1):
        return False
    small = (evaluated(index, dict.fromkeys(names_in([index]), size)) for size in _SMALL_SIZES)
    return any((value < 0) != (typical(index) < 0) for value in small)


def some_locations(locations: Sequence[str]) -> str:
    """The first few at which a model needs something that is not supported."""
    shown = list(dict.fromkeys(locations))[:_LOCATIONS_SHOWN]
    more = f" and {len(locations) - len(shown)} more" if len(locations) > len(shown) else ""
    return ", ".join(shown) + more
