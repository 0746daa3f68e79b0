"""A source that has been read, as the rest of the driver sees it."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol, runtime_checkable

from xdsl.dialects.builtin import ModuleOp

from ..dialects.program.module import entry_point, inputs_of, outputs_of
from ..dialects.program.signature import Port, check_dims, ports
from ..dialects.program.state import StateLayout
from ..lowering.graph_breaks import Subgraph
from ..support.corrections.printer import to_text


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

    def first_subgraph(self, dims: Mapping[str, int]) -> Subgraph:
        """Usually the only one: a new module, with these sizes for the named dimensions."""
        ...

    def digest(self) -> str:
        """Of its graph and its weights, wherever they are stored."""
        ...


@runtime_checkable
class WithDynamicDims(Protocol):
    """A source whose named dimensions can be left to run time."""

    def dynamic_step(self, layout: StateLayout, dims: Mapping[str, int]) -> Subgraph: ...


class OpenedModule:
    optional = ()

    def __init__(self, module: ModuleOp) -> None:
        self._module = module

    @property
    def inputs(self) -> Sequence[Port]:
        return ports(inputs_of(entry_point(self._module)))

    @property
    def outputs(self) -> Sequence[Port]:
        return ports(outputs_of(entry_point(self._module)))

    def overriding(self, names: Collection[str]) -> Opened:
        return self

    def digest(self) -> str:
        return hashlib.sha256(to_text(self._module).encode()).hexdigest()

    def first_subgraph(self, dims: Mapping[str, int]) -> Subgraph:
        check_dims([], dims)
        return Subgraph(self._module.clone())
