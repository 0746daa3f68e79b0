"""What PyTorch is to decompose for us, with corrections where it would depart from its kernels."""

import contextlib
import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias, cast

import torch
from torch import _decomp

from .conversion import CONVERTERS
from .nodes import Overload, arguments_of

Rule: TypeAlias = Callable[..., Any]

_aten: Any = torch.ops.aten
_KEYS: Any = cast(Any, torch)._C.DispatchKey

# Not among the decompositions to core ATen, though they lead there.
_ALSO_DECOMPOSED = (
    *("_native_batch_norm_legit_functional", "_euclidean_dist", "_weight_norm_interface"),
    *("lerp", "nll_loss2d_forward", "scatter"),
)


def _within(x: torch.Tensor, low: float, high: float, what: str) -> None:
    _aten._assert_async.msg(((x >= low) & (x <= high)).all(), f"{what} is out of range")


def _indices(x: torch.Tensor, dim: int, index: torch.Tensor, *_: object) -> None:
    _aten._assert_async.msg((index >= 0).all(), "an index is negative")


def _probabilities(x: torch.Tensor, target: torch.Tensor, *_: object) -> None:
    _within(x, 0, 1, "a probability of the input")
    _within(target, 0, 1, "a probability of the target")


def _pixels(x: torch.Tensor, indices: torch.Tensor, size: Sequence[int], *_: object) -> None:
    _within(indices, 0, functools.reduce(lambda a, b: a * b, size) - 1, "an index")


# What an operator's kernel checks, and its decomposition does not.
_PRECONDITIONS: dict[str, Rule] = {
    "aten::index_add": _indices,
    "aten::index_copy": _indices,
    "aten::binary_cross_entropy": _probabilities,
    "aten::max_unpool2d": _pixels,
    "aten::max_unpool3d": _pixels,
}


def _checking(op: Overload, rule: Rule) -> Rule:
    def checked(*args: Any, **kwargs: Any) -> Any:
        _PRECONDITIONS[op.name()](*arguments_of(op, args, kwargs))
        return rule(*args, **kwargs)

    return checked if op.name() in _PRECONDITIONS else rule


@functools.cache
def decompositions() -> dict[Overload, Rule]:
    """PyTorch's own, to core ATen, but for the operators that we take whole."""
    more = cast(Any, _decomp).get_decompositions([getattr(_aten, x) for x in _ALSO_DECOMPOSED])
    table = cast(dict[Overload, Any], {**more, **torch.export.default_decompositions()})
    return {op: _checking(op, rule) for op, rule in table.items() if op.name() not in CONVERTERS}


def _with_each_scale(op: Overload, x: torch.Tensor, size: Any, *rest: Any) -> Any:
    """A `vec` overload of upsampling as the default one, for sizes that may be symbolic."""
    *aligned, scales = rest
    size = cast(Any, _decomp).decompositions.upsample_compute_output_size(x.shape, size, scales)
    return op(x, size, *aligned, *(scales or [None] * len(size)))


@functools.cache
def _early_rules() -> dict[Overload, Rule | None]:
    """What is to stand in for each rule that PyTorch applies before it looks at our table."""
    names = [x.removeprefix("aten::") for x in CONVERTERS if "upsample" in x and "." not in x]
    rules: dict[Overload, Rule | None] = {_aten.softshrink.default: None}
    for packet in (getattr(_aten, name) for name in names):
        rules[packet.default] = None
        rules[packet.vec] = functools.partial(_with_each_scale, packet.default)
    return rules


@contextlib.contextmanager
def keeping_operators_whole() -> Generator[None]:
    """While tracing, PyTorch replaces a few operators by formulas that differ from their kernels.

    Its upsampling even reads other pixels. Eager calls never see these rules.
    """

    def install(op: Overload, kernels: dict[Any, Rule]) -> None:
        op.py_kernels.clear()
        op.py_kernels.update(kernels)
        op._dispatch_cache.clear()

    early = _KEYS.Autograd, _KEYS.CompositeImplicitAutograd
    saved = {op: dict(op.py_kernels) for op in _early_rules()}
    for op, rule in _early_rules().items():
        kept = {key: kernel for key, kernel in saved[op].items() if key not in early}
        install(op, kept | dict.fromkeys(early, rule) if rule else kept)
    try:
        yield
    finally:
        for op, kernels in saved.items():
            install(op, kernels)
