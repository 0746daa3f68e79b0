"""What the importers of ONNX and PyTorch share."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Region
from xdsl.transforms.dead_code_elimination import region_dce

from ..dialects.ccuo.graph import Tensor
from ..dialects.program.module import ENTRY, named

_LOCATIONS_SHOWN = 3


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


def some_locations(locations: Sequence[str]) -> str:
    """The first few at which a model needs something that is not supported."""
    shown = list(dict.fromkeys(locations))[:_LOCATIONS_SHOWN]
    more = f" and {len(locations) - len(shown)} more" if len(locations) > len(shown) else ""
    return ", ".join(shown) + more
