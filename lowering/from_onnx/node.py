"""One ONNX node, as the converters see it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias, TypeVar, cast

import numpy as np
import onnx

from ...dialects.ccuo.folding import known_array
from ...dialects.ccuo.graph import Graph, Tensor
from ...dialects.ccuo.operators.shape import Slice
from ...dialects.ccuo.size_folding import known_sizes
from ...support.errors import TegulaError, unknown
from ...support.maths.shapes import normalized_axis, with_axis
from ...support.tensors.elements import Array
from .data_sizes import DataSizes, Entry
from .functions import schema_of
from .protos import array_of, qualified
from .runtime_values import RuntimeValues
from .streams import DrawSite
from .values import TensorSequence, Value, as_tensor

REQUIRED: Any = object()

Outputs: TypeAlias = Sequence[Value | None]
"""In the node's order. Those that the node does not name may be None, or left off the end."""


class Surroundings(Protocol):
    """What a node needs of the scope that it is in."""

    @property
    def graph(self) -> Graph: ...

    @property
    def runtime_values(self) -> RuntimeValues: ...

    @property
    def converted_nodes(self) -> int: ...

    def inline(
        self, proto: onnx.GraphProto, arguments: Sequence[Value], site: DrawSite
    ) -> list[Value]: ...

    def call(self, node: Node) -> Outputs: ...

    def are_equal(self, a: int, b: int) -> bool: ...


@dataclass(frozen=True)
class Node:
    """`opset` is the version of the node's own domain."""

    proto: onnx.NodeProto
    name: str
    opset: int
    inputs: Sequence[Value | None]
    scope: Surroundings
    site: DrawSite
    consumed: set[int | str] = field(default_factory=set[int | str])
    """The positions of the inputs, and the names of the attributes, that have been asked for."""

    @property
    def graph(self) -> Graph:
        return self.scope.graph

    def __getitem__(self, position: int) -> Tensor:
        return as_tensor(self.value(position), f"input {position}")

    def optional(self, position: int) -> Tensor | None:
        self.consumed.add(position)
        return self[position] if any(self.inputs[position : position + 1]) else None

    def value(self, position: int) -> Value:
        """An input that may be a tensor or a sequence."""
        self.consumed.add(position)
        if position >= len(self.inputs) or (value := self.inputs[position]) is None:
            raise TegulaError(f"input {position} is missing")
        return value

    def sequence(self, position: int) -> TensorSequence:
        if isinstance(value := self.value(position), Tensor):
            raise TegulaError(f"input {position} must be a sequence, but is {value.spec}")
        return value

    def ranked(self, position: int, *ranks: int) -> Tensor:
        """An input that must have one of these ranks."""
        if (x := self[position]).spec.rank not in ranks:
            wanted = " or ".join(map(str, ranks))
            raise TegulaError(f"input {position} must have {wanted} axes, but it is {x.spec}")
        return x

    @property
    def all_inputs(self) -> list[Tensor]:
        return [self[position] for position in range(max(len(self.inputs), 1))]

    def attribute(self, name: str, default: Any = REQUIRED, *, like: Any = None) -> Any:
        """It must be of the kind of `like` or else of `default`: not every node has a schema."""
        self.consumed.add(name)
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value: Any = onnx.helper.get_attribute_value(attribute)
                if kind := _unmet_kind(value, default if like is None else like):
                    raise TegulaError(f"the attribute '{name}' must be {kind}")
                return array_of(value) if isinstance(value, onnx.TensorProto) else value
        if default is REQUIRED:
            raise TegulaError(f"the attribute '{name}' is missing")
        return default

    def text(self, name: str, default: Any = REQUIRED) -> str:
        """An attribute that is a string."""
        value = self.attribute(name, default, like="")
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def choice(self, name: str, known: Collection[str], default: Any = REQUIRED) -> str:
        """An attribute that is one of a few strings."""
        if (value := self.text(name, default)) not in known:
            raise unknown(name, value, known)
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        """An attribute that is 0 or 1."""
        return bool(self.attribute(name, default))

    def refuse_options(self, inputs: Mapping[int, str], *flags: str) -> None:
        """If it has any of these optional inputs, given by position, or of these flags."""
        used = [name for position, name in inputs.items() if self.optional(position)]
        if used := used + list(filter(self.flag, flags)):
            raise TegulaError(f"is not supported with {' or '.join(used)}")

    def ignore(self, *parts: int | str) -> None:
        """These inputs and attributes have no effect on the results."""
        self.consumed.update(parts)

    def widened(self) -> Node:
        """With its floats in the type that kernels compute in."""
        inputs = [
            x.widened() if isinstance(x, Tensor) and x.element.is_float else x for x in self.inputs
        ]
        return replace(self, inputs=inputs)

    def converted(self) -> Outputs:
        """By the operator's converter. What the node has and that did not ask for is refused."""
        made = CONVERTERS[qualified(self.proto)](self)
        left = [f"the attribute {x.name!r}" for x in self.proto.attribute if self._is_missed(x)]
        inputs = enumerate(self.proto.input)
        left += [
            f"input {n} ({x!r})" for n, x in inputs if n not in self.consumed and self.inputs[n]
        ]
        if left:
            raise TegulaError(f"is not supported with {' or '.join(left)}")
        return (made,) if isinstance(made, Value) else made

    def _is_missed(self, attribute: onnx.AttributeProto) -> bool:
        """One that has the standard's default says no more than if it were left out.

        ONNX keeps the names that start with two underscores for tools' own notes.
        """
        if attribute.name in self.consumed or attribute.name.startswith("__"):
            return False
        schema, value_of = schema_of(self.proto, self.opset), onnx.helper.get_attribute_value
        declared = schema and schema.attributes.get(attribute.name)
        return not declared or value_of(declared.default_value) != value_of(attribute)

    def wants(self, position: int) -> bool:
        """Whether the node names this output."""
        return any(self.proto.output[position : position + 1])

    def known(self, position: int) -> Array:
        """The numbers in an input that decides a shape. The model may be specialised on them."""
        x = self[position]
        if known_array(x.value) is None and (sizes := known_sizes(x.value, may_guard=True)):
            return np.array(list(map(int, sizes)), x.element.dtype).reshape(x.shape)
        return self.scope.runtime_values.value_of(x, self._subject(position), is_setting=True)

    @property
    def data(self) -> DataSizes:
        return DataSizes(self.scope.runtime_values, f"{self.proto.op_type.lower()}_size")

    def entries(self, position: int) -> list[Entry]:
        """The integers in an input, in row-major order: tensors where they depend on data."""
        return self.data.entries(self[position], self._subject(position))

    def sizes_in(self, position: int) -> list[int]:
        """Like `entries`, for extents. Unlike `known`, it pins no size."""
        return list(map(self.data.extent, self.entries(position)))

    def _subject(self, position: int) -> str:
        return repr("".join(self.proto.input[position : position + 1]))

    def number(self, position: int) -> float:
        """Like `known`, for an input of one element."""
        self._require_one(position)
        return self.known(position).item()

    def size(self, position: int) -> int:
        """Like `sizes_in`, for an input of one element."""
        self._require_one(position)
        return self.sizes_in(position)[0]

    def size_or_number(self, position: int) -> float:
        """Like `size`, but a float keeps its fraction."""
        if not (x := self[position]).element.is_float:
            return self.size(position)
        self._require_one(position)
        whole = known_sizes(x.value, may_guard=True)
        return whole[0] if whole and whole[0] else self.number(position)

    def scalar(self, position: int) -> Tensor:
        """An input of one element, without its axes."""
        self._require_one(position)
        return self[position].reshape(())

    def is_computed(self, position: int) -> bool:
        """Whether the numbers in an input are left to run time."""
        is_known = known_sizes((x := self[position]).value, may_guard=True) is not None
        return not is_known and self.scope.runtime_values.is_bindable(x)

    def _require_one(self, position: int) -> None:
        if (spec := self[position].spec).count != 1:
            raise TegulaError(f"input {position} must be one number, but is {spec}")

    def measured(self, tensor: Tensor) -> Array:
        """The value of a tensor that is found in data. The model is specialised on it."""
        return self.scope.runtime_values.value_of(tensor, "its data", is_setting=False)

    def trimmed(self, padded: Tensor, count: Tensor, axis: int = 0) -> Tensor:
        """The first `count` slices along `axis`."""
        return padded.apply(Slice.leading(with_axis(padded.shape, axis, self.data.extent(count))))

    def inline(
        self, proto: onnx.GraphProto, arguments: Sequence[Tensor], iteration: Tensor | None = None
    ) -> list[Tensor]:
        """The outputs of a graph that is one of its attributes. A loop gives its `iteration`."""
        outputs = self.scope.inline(proto, arguments, self.site.during(iteration))
        return [as_tensor(output, "each output of its graph") for output in outputs]

    def expanded(self) -> Outputs:
        """By the function that defines the operator, and so says what its attributes do."""
        self.ignore(*range(len(self.inputs)), *(each.name for each in self.proto.attribute))
        return self.scope.call(self)

    def integers(self, name: str, position: int, default: Any = REQUIRED) -> list[int]:
        """A list that early opsets give as an attribute and later ones as an input."""
        if self.optional(position) is None:
            return self.attribute(name, default, like=[0])
        return [int(value) for value in self.known(position).flat]

    def sizes(self, name: str, position: int, default: Any = REQUIRED) -> list[int]:
        """Like `integers`, for extents and the like, which may be sizes."""
        if self.optional(position) is None:
            return self.attribute(name, default, like=[0])
        return self.sizes_in(position)

    def listed(self, name: str, position: int, default: Any = REQUIRED) -> list[Entry]:
        """Like `sizes`, for numbers that may be negative."""
        if self.optional(position) is None:
            return self.attribute(name, default, like=[0])
        return self.entries(position)

    def axis(self, default: Any = REQUIRED) -> int:
        """The attribute `axis`, as an axis of the first input."""
        return normalized_axis(self.attribute("axis", default, like=0), self[0].spec.rank)


def _unmet_kind(value: Any, example: Any) -> str | None:
    match example:
        case int():
            return None if isinstance(value, int) else "an integer"
        case float():
            return None if isinstance(value, int | float) else "a number"
        case str() | bytes():
            return None if isinstance(value, bytes) else "a string"
        case onnx.GraphProto():
            return None if isinstance(value, onnx.GraphProto) else "a graph"
        case [first, *_]:
            kind = _unmet_kind(None, first)
            fits = type(value) is list and not any(_unmet_kind(x, first) for x in cast(Any, value))
            return None if fits else f"a list, of which each is {kind}"
        case _:
            return None


Converter: TypeAlias = Callable[[Node], Value | Outputs]
ConverterT = TypeVar("ConverterT", bound=Converter)
CONVERTERS: dict[str, Converter] = {}


def converts(*op_types: str) -> Callable[[ConverterT], ConverterT]:
    """An operator of another domain has that in front, as in `com.microsoft.FastGelu`."""

    def register(converter: ConverterT) -> ConverterT:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        return converter

    return register
