"""Defines `torch.ops.ccuo.NAME` for each contract."""

import functools
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch.autograd import forward_ad
from torch.fx.node import map_aggregate

from ...backends.runtime.model import Model
from ...dialects.ccuo import contracts
from ...dialects.ccuo.contract import Contract
from ...lowering.from_torch.importer import Function
from ...lowering.from_torch.schemas import (
    NAMESPACE,
    gives_list,
    instance_of,
    operands_of,
    schema_of,
)
from ...lowering.from_torch.tensors import array_of, dtype_of, spec_of, tensor_of
from ...support.errors import TegulaError
from ...support.ir.locations import node_location
from ...support.tensors.elements import TensorSpec
from ..compiler import compile_module
from .gradients import marked

MAX_PROGRAMS = 256  # Kept for the latest combinations of operator, attributes and operand types.

_TORCH: Any = cast(Any, torch)._C

_library: Any = torch.library.Library(NAMESPACE, "FRAGMENT")
_defined = set[str]()


def define_operators() -> None:
    """Those that are not defined yet, so a plug-in that is loaded later may call it again."""
    for name, contract in contracts().items():
        if name not in _defined:
            _define(contract)
            _defined.add(name)


def _define(kind: type[Contract]) -> None:
    as_list = gives_list(kind)

    def run(*arguments: Any, **keywords: Any) -> Any:
        tensors = operands_of(arguments)
        model = _compiled(instance_of(kind, keywords), tuple(map(spec_of, tensors)))
        arrays = model.run({f"arg{n}": array_of(x) for n, x in enumerate(tensors)})
        results = [tensor_of(array).clone() for array in arrays.values()]  # Resizable.
        return results if as_list else results[0]

    def shapes(*arguments: Any, **keywords: Any) -> Any:
        specs = [spec_of(x) for x in operands_of(arguments)]
        try:
            inferred = _inferred(instance_of(kind, keywords), specs)
        except TypeError:  # The contract needs plain numbers. PyTorch then specialises on them.
            contract = instance_of(kind, {name: _plain(x) for name, x in keywords.items()})
            inferred = _inferred(contract, [spec.reshaped(_plain(spec.shape)) for spec in specs])
        results = [torch.empty(x.shape, dtype=dtype_of(x.element), device="cpu") for x in inferred]
        return results if as_list else results[0]

    def undifferentiated(keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        tensors = operands_of(arguments)
        is_dual = any(cast(Any, forward_ad).unpack_dual(x).tangent is not None for x in tensors)
        is_tracked = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        if is_dual or (is_tracked and _TORCH._are_functorch_transforms_active()):
            raise TegulaError(f"'ccuo.{kind.name}' has no derivative")
        with _TORCH._AutoDispatchBelowAutograd():
            made = operator.redispatch(keys & _TORCH._after_autograd_keyset, *arguments, **keywords)
        for result in operands_of([made]) if is_tracked else ():
            if result.is_floating_point():
                marked(result, tensors)
        return made

    _library.define(
        kind.name + schema_of(kind, as_list=as_list), tags=[torch.Tag.pt2_compliant_tag]
    )
    operator: Any = getattr(getattr(torch.ops, NAMESPACE), kind.name).default
    _library.impl(kind.name, cast(Any, torch.compiler).disable(run), "CompositeExplicitAutograd")
    _library.impl(kind.name, undifferentiated, "Autograd", with_keyset=True)
    cast(Any, torch.library).register_fake(operator, shapes, lib=_library)


def _plain(value: Any) -> Any:
    return map_aggregate(value, lambda x: int(x) if isinstance(x, torch.SymInt) else x)


def _inferred(contract: Contract, operands: Sequence[TensorSpec]) -> Sequence[TensorSpec]:
    """Most contracts' arithmetic works on symbolic sizes too, which PyTorch then guards."""
    try:
        return contract.results(operands)
    except TegulaError as error:
        raise TegulaError(f"'ccuo.{contract.name}' {error.message}") from None


@functools.lru_cache(MAX_PROGRAMS)
def _compiled(contract: Contract, operands: tuple[TensorSpec, ...]) -> Model:
    function = Function(node_location("torch.ops", f"{NAMESPACE}.{contract.name}"))
    inputs = [function.input(f"arg{n}", spec) for n, spec in enumerate(operands)]
    results = function.graph.apply_all(contract, inputs)
    return compile_module(function.module({f"out{n}": x for n, x in enumerate(results)}))
