"""Python floats that vary from call to call, which PyTorch turns into tensors for its back ends."""

from typing import Any, cast

import torch
from torch import fx
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.symbolic_convert import TensorifyState
from torch.utils._pytree import tree_leaves

_SHORT = torch.float16, torch.bfloat16
_UNROUNDED = "mul", "imul", "mul_", "truediv", "itruediv", "div", "div_"


def specialize_rounded_floats(module: fx.GraphModule) -> None:
    """Has Dynamo trace again with constants for the floats that meet 16-bit tensors.

    Eager PyTorch rounds such a number, except as a factor or a divisor. Its tensor would not be.
    """
    names = set[str]()
    for node in module.graph.nodes:
        values: list[Any] = tree_leaves([x.meta.get("example_value") for x in node.all_input_nodes])
        is_short = any(isinstance(x, torch.Tensor) and x.dtype in _SHORT for x in values)
        if is_short and getattr(node.target, "__name__", node.target) not in _UNROUNDED:
            floats = (cast(Any, x).node.expr for x in values if isinstance(x, torch.SymFloat))
            names.update(str(symbol) for x in floats for symbol in x.free_symbols)
    varying = [x for x in names if x.startswith("zf") and not TensorifyState.should_specialize(x)]
    for name in varying:
        TensorifyState.specialize(name)
    if varying:
        raise TensorifyScalarRestartAnalysis
