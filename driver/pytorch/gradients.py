"""Runs a graph without autograd, and makes asking for its gradients an error rather than wrong."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, cast

import torch
from torch import fx

from ...support.errors import TegulaError


class _NoGradient(torch.autograd.Function):
    """Marks a tensor, in place, as depending on others in a way that cannot be differentiated."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
        ctx.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> NoReturn:
        refuse_gradients()


def refuse_gradients(*_: object) -> NoReturn:
    notes = ["train the model without torch.compile, or with another back end"]
    raise TegulaError("Tegula does inference only, and has no gradients", "backward", notes)


def for_inference(
    module: fx.GraphModule, compiler: Callable[[], Callable[..., Sequence[Any]]]
) -> Callable[..., Sequence[Any]]:
    """Runs a graph of Dynamo's by way of the function that `compiler` makes of it."""
    switch: Any = cast(Any, torch)._C._set_grad_enabled
    switches = module.graph.find_nodes(op="call_function", target=switch)
    final_mode = bool(switches[-1].args[0]) if switches else torch.is_grad_enabled()
    for node in switches:
        module.graph.erase_node(node)
    module.recompile()
    results = cast(Sequence[fx.Node], module.graph.output_node().args[0])
    tracked = [getattr(x.meta.get("example_value"), "requires_grad", False) for x in results]
    is_plain = not switches and not final_mode
    with torch.no_grad():
        compiled = compiler()

    def run(*arguments: Any) -> Sequence[Any]:
        sources = [x for x in arguments if getattr(x, "requires_grad", False)]
        versions = [x._version for x in sources]
        with torch.no_grad():
            outputs = compiled(*arguments)
        mark: Any = cast(Any, _NoGradient).apply
        with torch.enable_grad():
            for x, version in zip(sources, versions, strict=True):
                if x._version != version and not x.is_leaf:
                    mark(x)
            # `data` has its own count of changes, so marking it is no change to an input.
            pairs = zip(outputs, tracked, strict=True)
            outputs = [mark(y.data, *sources) if needs else y for y, needs in pairs]
        torch.set_grad_enabled(final_mode)
        return outputs

    return compiled if is_plain else run
