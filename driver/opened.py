"""A source that has been read, as the rest of the driver sees it."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol, runtime_checkable

from xdsl.dialects.builtin import IndexType, ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from ..dialects.program.module import TARGET, entry_point, inputs_of, outputs_of
from ..dialects.program.signature import Port, check_dims, ports
from ..support.corrections.printer import to_text
from ..support.corrections.verifier import verify
from ..support.errors import TegulaError
from ..support.ir.assumptions import assumptions_of, bindings_in, set_assumptions, specialize
from ..support.ir.records import get_text
from ..support.ir.size_attributes import size_names
from ..support.python.lazy import cached_property
from ..support.sizes.guards import Assumptions
from ..support.tensors.elements import I64
from .converting import convert_inputs, converted
from .unnamed_sizes import awaits_conversion


class WrongAtAnySize(TegulaError):
    """From `Opened.module`, if static sizes would not help."""


@runtime_checkable
class Opened(Protocol):
    """A source that has been read."""

    @property
    def inputs(self) -> Sequence[Port]: ...

    @property
    def outputs(self) -> Sequence[Port]: ...

    @property
    def optional(self) -> Sequence[str]:
        """The names of inputs that have a default value, and are not among `inputs`."""
        ...

    def overriding(self, names: Collection[str]) -> "Opened":
        """With these optional inputs as plain ones."""
        ...

    def module(self, dims: Mapping[str, int], typical: Mapping[str, int] | None = None) -> ModuleOp:
        """A new one, with these sizes for named dimensions. The other names stay symbolic."""
        ...

    def digest(self) -> str:
        """Of its graph and its weights, wherever they are stored."""
        ...


@runtime_checkable
class BindsSizes(Protocol):
    """A source whose modules may bind sizes to data, and need not."""

    def without_bindings(self) -> Opened:
        """Its `module` raises `NeedsValues` instead."""
        ...


class OpenedModule:
    optional = ()

    def __init__(self, module: ModuleOp, must_verify: bool = False) -> None:
        self._module, self._must_verify = module, must_verify

    @cached_property
    def _entry(self) -> FuncOp:
        """With the signature that it will run with."""
        entry = entry_point(module := self._module)
        types = *entry.function_type.inputs, *entry.function_type.outputs
        is_plain = all(map(_is_static_tensor, types))
        return (
            entry if is_plain or not awaits_conversion(module) else entry_point(converted(module))
        )

    @property
    def inputs(self) -> Sequence[Port]:
        return ports(inputs_of(self._entry))

    @property
    def outputs(self) -> Sequence[Port]:
        return ports(outputs_of(self._entry))

    @property
    def target(self) -> str | None:
        return get_text(self._module, TARGET)

    def overriding(self, names: Collection[str]) -> Opened:
        return self

    def digest(self) -> str:
        return hashlib.sha256(to_text(self._module).encode()).hexdigest()

    def module(self, dims: Mapping[str, int], typical: Mapping[str, int] | None = None) -> ModuleOp:
        return with_dims(self._module.clone(), dims, typical, self._must_verify)


def _is_static_tensor(type: Attribute) -> bool:
    return isa(type, TensorType) and type.has_static_shape() and type.element_type != IndexType()


def verify_for_any_sizes(module: ModuleOp) -> bool:
    """Whether a contract has asked about the sizes. If so, it must ask again once they are chosen.

    Its answers are then not kept, since no other program could be compiled with those guards.
    """
    stated = assumptions_of(module)
    verify(module)
    has_asked = not all(x.message for x in assumptions_of(module).guards[len(stated.guards) :])
    if has_asked:
        set_assumptions(module, stated)
    return has_asked


def with_dims(
    module: ModuleOp, dims: Mapping[str, int], typical: Mapping[str, int] | None, must_verify: bool
) -> ModuleOp:
    """IR with some of its names replaced by sizes, and typical sizes for others, in place."""
    if dims != {} or typical:
        if awaits_conversion(module):  # Only then have its sizes names.
            convert_inputs(module)
        check_dims([Port("", tuple(size_names(module)), I64)], dims)
        for name in (name for name, _ in bindings_in(module) if name in dims):
            raise TegulaError(f"the size '{name}' comes from data, so it can only be typical")
        own = assumptions_of(module)
        set_assumptions(module, Assumptions(own.typical | dict(typical or {}), own.guards))
    if dims:
        specialize(module, {name: int(size) for name, size in dims.items()})
    if dims or must_verify:
        verify(module)
    return module
