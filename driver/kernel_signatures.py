"""What a kernel takes and gives, and the sizes that a call's arrays give to its names."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr

from ..dialects.program.signature import Port, listed
from ..dialects.tile.levels import is_written, scratch_count
from ..dialects.vector.arguments import declared_spec, given_arguments, sizes_used
from ..lowering.from_python.tracing import RESULTS
from ..support.errors import TegulaError
from ..support.ir.assumptions import assumptions_of
from ..support.ir.labels import label_of
from ..support.ir.locations import blaming
from ..support.sizes import evaluated, is_static, names_in
from ..support.sizes.guards import Guard
from ..support.sizes.solving import solved
from ..support.tensors.elements import Shape, TensorSpec


@dataclass(frozen=True)
class KernelSignature:
    name: str
    labels: Sequence[str]
    specs: Sequence[TensorSpec]
    """Of the `inputs`, and then of the results."""
    inputs: int
    written: Sequence[int]
    scratch: Sequence[TensorSpec]
    names: Sequence[str]
    guards: Sequence[Guard]

    @staticmethod
    def of(function: func.FuncOp) -> "KernelSignature":
        with blaming(function):
            arguments = given_arguments(function)
            specs = [declared_spec(argument) for argument in arguments]
        count = max(len(specs) - scratch_count(function), 0)
        attribute: Any = function.attributes.get(RESULTS)
        results = attribute.value.data if isinstance(attribute, IntegerAttr) else 0
        guards = assumptions_of(function).guards
        names = names_in(extent for spec in specs for extent in spec.shape).union(
            sizes_used(function), *(guard.condition.difference.names for guard in guards)
        )
        return KernelSignature(
            function.sym_name.data,
            [label_of(x) or f"arg{x.index}" for x in arguments[:count]],
            specs[:count],
            count - min(max(results, 0), count),
            [x.index for x in arguments[:count] if is_written(x)],
            specs[count:],
            sorted(names),
            guards,
        )

    @property
    def ports(self) -> list[Port]:
        def shown(shape: Shape) -> tuple[int | str, ...]:
            return tuple(extent if is_static(extent) else str(extent) for extent in shape)

        pairs = zip(self.labels, self.specs, strict=True)
        return [Port(label, shown(spec.shape), spec.element) for label, spec in pairs]

    def error(self, message: str) -> TegulaError:
        return TegulaError(message, notes=list(map(str, self.ports)))

    def check_call(self, arrays: int, named: Mapping[str, Any]) -> None:
        if named:
            by_name = f"but has {', '.join(named)} by name"
            raise self.error(f"{self.name} takes its arrays by position, {by_name}")
        if arrays not in (self.inputs, len(self.specs)):
            raise self.error(f"{self.name} takes {self.inputs} arrays, but has {arrays}")

    def sizes_for(self, shapes: Sequence[Shape]) -> dict[str, int]:
        """The value of each name. Refuses shapes that contradict each other or a guard."""
        given = list(zip(self.labels, self.specs, shapes, strict=False))
        equations = (axis for _, x, shape in given for axis in zip(x.shape, shape, strict=False))
        sizes = {name: size for name, size in solved(equations).items() if size >= 0}
        for label, spec, shape in given:
            needed = tuple(evaluated(extent, sizes) for extent in spec.shape)
            pairs = zip(needed, shape, strict=False)
            if len(needed) != len(shape) or any(a != b for a, b in pairs if is_static(a)):
                since = f", since {listed(sizes)}" if needed != spec.shape else ""
                differing = f"has the shape {shape}, but must have {needed}{since}"
                raise self.error(f"'{label}' of {self.name} {differing}")
        if missing := [name for name in self.names if name not in sizes]:
            raise self.error(f"the shapes given to {self.name} fit no value of {missing[0]}")
        for guard in self.guards:
            if not guard.condition.holds(sizes.__getitem__):
                raise guard.failure(sizes)
        return sizes

    def at(self, sizes: Mapping[str, int]) -> "KernelSignature":
        def static(spec: TensorSpec) -> TensorSpec:
            return spec.reshaped(evaluated(extent, sizes) for extent in spec.shape)

        specs, scratch = (list(map(static, each)) for each in (self.specs, self.scratch))
        if any(extent < 0 for spec in (*specs, *scratch) for extent in spec.shape):
            raise self.error(f"{self.name} would have a negative extent with {listed(sizes)}")
        return dataclasses.replace(self, specs=specs, scratch=scratch, names=(), guards=())
