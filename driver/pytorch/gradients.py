"""No derivative is lost: a backward pass through our results fails, and PyTorch does the rest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, cast

import torch
from torch import fx
from torch.autograd import forward_ad
from torch.multiprocessing.reductions import StorageWeakRef

from ...support.errors import TegulaError

_TORCH: Any = cast(Any, torch)._C
# What Dynamo records of torch.func, forward-mode AD and autograd, by the functions' names.
_DIFFERENTIATING = {
    *("_grad_increment_nesting", "_jvp_increment_nesting", "_enter_dual_level", "_make_dual"),
    *("_unpack_dual", "grad", "backward", "requires_grad_", "retain_grad", "register_hook"),
}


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


def is_transformed() -> bool:
    """Whether the caller is inside forward-mode AD or one of `torch.func`'s transforms."""
    return cast(Any, forward_ad)._current_level >= 0 or _TORCH._are_functorch_transforms_active()


def _example(node: fx.Node) -> torch.Tensor | None:
    return x if isinstance(x := node.meta.get("example_value"), torch.Tensor) else None


def needing_autograd(module: fx.GraphModule) -> Iterator[tuple[fx.Node, str]]:
    """Where a graph of Dynamo's has derivatives that a mark on its results would not catch."""
    graphs = [each.graph for each in module.modules() if isinstance(each, fx.GraphModule)]
    for node in (node for graph in graphs for node in graph.nodes if node.op.startswith("call")):
        if getattr(node.target, "__name__", node.target) in _DIFFERENTIATING:
            yield node, "it computes derivatives"
    examples = {node: x for node in module.graph.nodes if (x := _example(node)) is not None}
    tracked = {node: x for node, x in examples.items() if x.requires_grad}
    inputs = {node: x for node, x in examples.items() if node.op in ("placeholder", "get_attr")}
    for node, x in tracked.items():
        if node not in inputs and x.is_leaf and not any(x is y for y in inputs.values()):
            if x._base is None:  # pyright: ignore[reportPrivateUsage]
                yield node, "it makes a tensor that needs a gradient"
        elif node in inputs and not x.is_leaf and cast(Any, x)._version:
            yield node, "it changes an input that needs a gradient"
    memory = {_memory(x) for x in inputs.values() if x.grad_fn}
    for node in module.graph.output_node().all_input_nodes:
        if node in tracked and tracked[node].grad_fn and _memory(tracked[node]) in memory - {None}:
            yield node, "it returns a view of an input that needs a gradient"


def _memory(x: torch.Tensor) -> StorageWeakRef | None:
    return StorageWeakRef(x.untyped_storage()) if _TORCH._has_storage(x) else None


def for_inference(
    module: fx.GraphModule, compiler: Callable[[], Callable[..., Sequence[Any]]]
) -> Callable[..., Sequence[Any]]:
    """Runs a graph of Dynamo's by way of the function that `compiler` makes of it."""
    switches = module.graph.find_nodes(op="call_function", target=_TORCH._set_grad_enabled)
    final_mode = bool(switches[-1].args[0]) if switches else torch.is_grad_enabled()
    for node in switches:
        module.graph.erase_node(node)
    module.recompile()
    results = cast(Sequence[fx.Node], module.graph.output_node().args[0])
    tracked = [getattr(_example(x), "grad_fn", None) is not None for x in results]
    own = list(module.parameters())
    with torch.no_grad():
        compiled = compiler()

    def run(*arguments: Any) -> Sequence[Any]:
        with torch.no_grad():
            outputs = compiled(*arguments)
        with torch.enable_grad():
            pairs = zip(outputs, tracked, strict=True)
            # `data` has its own count of changes, so marking it is no change to an input.
            outputs = [marked(y.data, [*arguments, *own]) if needs else y for y, needs in pairs]
        torch.set_grad_enabled(final_mode)
        return outputs

    return run if switches or final_mode else compiled


def marked(result: torch.Tensor, operands: Sequence[Any]) -> torch.Tensor:
    """Makes a backward pass from the result to any of the operands fail."""
    sources = [x for x in operands if getattr(x, "requires_grad", False)]
    return cast(Any, _NoGradient).apply(result, *sources)
