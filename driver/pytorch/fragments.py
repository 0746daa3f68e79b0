"""Runs a fragment of a graph, with a model for each set of weights and of numbers but sizes."""

import logging
import weakref
from collections.abc import Container, Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import fx

from ...backends.runtime.dispatch import MAX_ON_DEMAND
from ...backends.runtime.model import Model
from ...lowering.from_torch.nodes import traced
from ...lowering.from_torch.partition import Fragment
from ...lowering.from_torch.tensors import array_of, snapshot_of, tensor_of
from ...support.python.locks import OnDemand, new_lock
from ...support.tensors.arrays import raw_bytes
from ..entry import compile
from .fragment_source import FragmentSource, constant_part

_Models = OnDemand[tuple[object, ...], tuple[FragmentSource, Model]]

_log = logging.getLogger("tegula")


class _Weight:
    """A parameter or a buffer, as it was compiled in."""

    def __init__(self, tensor: torch.Tensor, *, has_changed: bool) -> None:
        self.array, self.has_changed = snapshot_of(tensor), has_changed
        self._seen = weakref.ref(tensor)
        self._last: tuple[int, int] | None = _stamp(tensor)

    def is_still(self, tensor: torch.Tensor, *, trusting: bool) -> bool:
        """PyTorch does not count what is written through `.data` or NumPy, so this compares."""
        stamp = _stamp(tensor)
        if trusting and self._seen() is tensor and stamp and stamp == self._last:
            return True
        self._seen, self._last = weakref.ref(tensor), stamp
        if tensor.shape != self.array.shape:
            return False
        words = np.uint64 if self.array.nbytes % 8 == 0 else np.uint8
        then, now = (raw_bytes(x).view(words) for x in (self.array, array_of(tensor)))
        return np.array_equal(then, now)


def _stamp(tensor: torch.Tensor) -> tuple[int, int] | None:
    """A tensor from inference mode has no count of its changes."""
    return None if tensor.is_inference() else (tensor.data_ptr(), cast(Any, tensor)._version)


class FragmentRunner(torch.nn.Module):
    """Inputs that are `weights` are constants of its programs, which are thus packed and folded.

    One that changes is compiled in anew. If it changes again, it is an input from then on.
    """

    def __init__(
        self,
        fragment: Fragment,
        weights: Container[fx.Node],
        options: Mapping[str, Any],
        *,
        trusting: bool,
        is_first: bool,
    ) -> None:
        super().__init__()
        self._subgraph = "first" if is_first else "later"
        self._fragment, self._options, self._trusting = fragment, options, trusting
        self._weights: dict[fx.Node, _Weight | None] = {
            node: None for node in fragment.inputs if node in weights
        }
        self._layouts = [_Layout(node.meta.get("val")) for node in fragment.outputs]
        self._lock = new_lock()
        self.models = _Models(MAX_ON_DEMAND)

    def forward(self, *arguments: Any) -> list[torch.Tensor]:
        given = dict(zip(self._fragment.inputs, arguments, strict=True))
        with self._lock:
            self._refresh(given)
            models, weights = self.models, dict(self._weights)
        key = tuple(map(constant_part, given, arguments))
        source, model = models.get(key, lambda: self._compiled(given, weights))
        results = map(tensor_of, model.run(source.arrays(given)).values())
        return [layout.copy(x) for x, layout in zip(results, self._layouts, strict=True)]

    def _refresh(self, given: Mapping[fx.Node, Any]) -> None:
        restless = 0
        for node, weight in list(self._weights.items()):
            tensor = given[node]
            if weight and weight.is_still(tensor, trusting=self._trusting):
                continue
            self.models = _Models(MAX_ON_DEMAND)
            if weight and weight.has_changed:
                del self._weights[node]
                restless += 1
            else:
                self._weights[node] = _Weight(tensor, has_changed=weight is not None)
        if restless:
            _log.warning(
                "%d weights keep changing, so they are inputs from now on: they are not packed,"
                " keep their precision, and their layers stay on the host",
                restless,
            )

    def _compiled(
        self, given: Mapping[fx.Node, Any], weights: Mapping[fx.Node, _Weight | None]
    ) -> tuple[FragmentSource, Model]:
        arrays = {node: weight.array for node, weight in weights.items() if weight}
        source = FragmentSource(self._fragment, given, arrays, self._subgraph)
        _log.info("compiling a graph of PyTorch for %s", ", ".join(map(str, source.inputs)))
        return source, compile(cast(Any, source), typical=source.typical, **self._options)


class _Layout:
    """The strides that PyTorch gives a result, on which later views rely."""

    def __init__(self, example: torch.Tensor | None) -> None:
        shape, strides = ((), ()) if example is None else (example.shape, example.stride())
        self._shape: tuple[int, ...] = tuple(map(traced, shape))
        self._strides: tuple[int, ...] = tuple(map(traced, strides))
        self._inside_out = sorted(range(len(self._shape)), key=self._strides.__getitem__)

    def copy(self, x: torch.Tensor) -> torch.Tensor:
        """In memory of PyTorch's own, since no other can be resized."""
        strides = self._strides_for(x.shape)
        return torch.empty_strided(x.shape, strides, dtype=x.dtype, device="cpu").copy_(x)

    def _strides_for(self, shape: Sequence[int]) -> Sequence[int]:
        if shape == self._shape and 0 not in self._strides:
            return self._strides
        strides, count, scaled = list(self._strides), 1, {1: 1}
        for axis in self._inside_out:
            if self._shape[axis] == shape[axis] == 1:
                continue
            strides[axis], count = count, count * max(shape[axis], 1)
            scaled[self._strides[axis] * self._shape[axis]] = count
        # An axis of one element may have any stride, which is usually that of the next one out.
        pairs = zip(self._shape, shape, strides, strict=True)
        return [scaled.get(x, x) if then == now == 1 else x for then, now, x in pairs]
