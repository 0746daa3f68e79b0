"""What PyTorch is to decompose for us, with corrections where it would depart from its kernels."""

import contextlib
import functools
from collections.abc import Generator
from typing import Any, cast

import torch
from torch import _decomp

from ...support.python.locks import new_lock
from .corrections import CORRECTIONS, Decomposition
from .fused_layers import FUSED_LAYERS
from .importer import CONVERTERS
from .nodes import Overload, arguments_of

_aten: Any = torch.ops.aten
_KEYS: Any = cast(Any, torch)._C.DispatchKey
_tracing = new_lock()  # PyTorch's tables are global, and it changes them itself while it exports.

# Not among the decompositions to core ATen, though they lead there.
_ALSO_DECOMPOSED = (
    *("_native_batch_norm_legit_functional", "_euclidean_dist", "_weight_norm_interface"),
    *(
        "lerp",
        "multi_margin_loss",
        "multilabel_margin_loss_forward",
        "nll_loss2d_forward",
        "scatter",
    ),
)


def _corrected(op: Overload, rule: Decomposition) -> Decomposition:
    def corrected(*args: Any, **kwargs: Any) -> Any:
        return CORRECTIONS[op.name()](rule, *arguments_of(op, args, kwargs))

    return corrected if op.name() in CORRECTIONS else rule


def _with_message(condition: torch.Tensor) -> None:
    """PyTorch takes an assertion without one for dead code."""
    _aten._assert_async.msg(condition, "an assertion failed")


@functools.cache
def decompositions() -> dict[Overload, Decomposition]:
    """PyTorch's own, to core ATen, but for the operators that we take whole."""
    more = cast(Any, _decomp).get_decompositions([getattr(_aten, x) for x in _ALSO_DECOMPOSED])
    table = cast(dict[Overload, Any], {**more, **torch.export.default_decompositions()})
    table[_aten._assert_async.default] = _with_message
    table |= {getattr(_aten, name).default: rule for name, rule in FUSED_LAYERS.items()}
    return {op: _corrected(op, rule) for op, rule in table.items() if op.name() not in CONVERTERS}


def _with_each_scale(op: Overload, x: torch.Tensor, size: Any, *rest: Any) -> Any:
    """A `vec` overload of upsampling as the default one, for sizes that may be symbolic."""
    *aligned, scales = rest
    size = cast(Any, _decomp).decompositions.upsample_compute_output_size(x.shape, size, scales)
    return op(x, size, *aligned, *(scales or [None] * len(size)))


@functools.cache
def _early_rules() -> dict[Overload, Decomposition | None]:
    """What is to stand in for each rule that PyTorch applies before it looks at our table."""
    names = [x.removeprefix("aten::") for x in CONVERTERS if "upsample" in x and "." not in x]
    others = "dropout", "softshrink", "multi_margin_loss", "multilabel_margin_loss_forward"
    rules: dict[Overload, Decomposition | None] = {
        getattr(_aten, name).default: None for name in others
    }
    for packet in (getattr(_aten, name) for name in names):
        rules[packet.default] = None
        rules[packet.vec] = functools.partial(_with_each_scale, packet.default)
    return rules


@contextlib.contextmanager
def keeping_operators_whole() -> Generator[None]:
    """While tracing, PyTorch replaces a few operators by formulas that differ from their kernels.

    Its upsampling even reads other pixels. Eager calls never see these rules.
    """

    def install(op: Overload, kernels: dict[Any, Decomposition]) -> None:
        op.py_kernels.clear()
        op.py_kernels.update(kernels)
        op._dispatch_cache.clear()

    early = _KEYS.Autograd, _KEYS.CompositeImplicitAutograd
    decompositions()  # It is made of the rules that are about to be taken out.
    with _tracing:
        saved = {op: dict(op.py_kernels) for op in _early_rules()}
        for op, rule in _early_rules().items():
            kept = {key: kernel for key, kernel in saved[op].items() if key not in early}
            install(op, kept | dict.fromkeys(early, rule) if rule else kept)
        try:
            yield
        finally:
            for op, kernels in saved.items():
                install(op, kernels)
