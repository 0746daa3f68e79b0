"""`state=` and `capacity=`: which outputs are the next run's inputs, and how far they may grow."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp

from ..dialects.ccuo.operators.scattering import DynamicUpdateSlice, Scattering
from ..dialects.ccuo.ops import contract_of
from ..dialects.program.module import UPDATES, entry_point, inputs_of, outputs_of
from ..dialects.program.signature import Port, bind, dimension_names
from ..dialects.program.state import Pair, StateLayout
from ..support.errors import TegulaError, require, suggestion, unknown
from ..support.ir.records import to_attribute
from ..support.ir.rewriting import fresh_name
from ..support.tensors.elements import is_whole_number
from .opened import Opened, WithDynamicDims

_MOST_POSITIONS = 2**20  # The import keeps tables with an entry for each length.


class Stateful:
    """A source whose programs take the whole of a state's buffers, and give them back."""

    def __init__(self, source: Opened, layout: StateLayout) -> None:
        self.plain, self.layout = source, layout
        self.inputs = layout.at_capacity(source.inputs)
        self.outputs, self.optional = source.outputs, source.optional

    def overriding(self, names: Collection[str]) -> Opened:
        return Stateful(self.plain.overriding(names), self.layout)

    def digest(self) -> str:
        return self.layout.model

    def completed(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        """Inputs for the plain source, with a new state's arrays for those that are not given."""
        held = {pair.input for pair in self.layout.pairs}
        given = {name: array for name, array in sample.items() if name not in held}
        dims = dict.fromkeys(self.layout.past, 0) | bind(self.layout.given(self.inputs), given)[1]
        ports = (port.given(dims) for port in self.plain.inputs if port.name in held)
        sized = (port for port in ports if not dimension_names([port]))
        return {x.name: np.zeros(tuple(map(int, x.shape)), x.dtype) for x in sized} | dict(sample)

    def check(self, buckets: Sequence[Mapping[str, Any]]) -> None:
        """One state must suit all buckets."""
        layout = self.layout
        for name in (*layout.past, *layout.total):
            if any(name in bucket for bucket in buckets):
                raise TegulaError(f"'{name}' grows with the state, so it takes no size in dims")
        held = {pair.input for pair in layout.pairs}
        for port in (port for port in self.inputs if port.name in held):
            for name in dimension_names([port]):
                if name not in buckets[0] or any(x.get(name) != buckets[0][name] for x in buckets):
                    message = f"'{name}' needs one size in dims, since it is of the state's {port}"
                    raise TegulaError(message, notes=[_if_it_grows(name)])

    def module(self, dims: Mapping[str, int], typical: Mapping[str, int] | None = None) -> ModuleOp:
        if self.layout.capacity:
            assert isinstance(self.plain, WithDynamicDims)  # Only such a one has named dimensions.
            module = self.plain.dynamic_step(self.layout, dims).whole()
        else:
            module = self.plain.module(dims, typical)
        for pair in self.layout.pairs:
            self._connect(entry_point(module), pair)
        return module

    def _connect(self, entry: func.FuncOp, pair: Pair) -> None:
        """What is written in part is written in place."""
        inputs, outputs = inputs_of(entry), outputs_of(entry)
        if (new := outputs[pair.output]) != (old := inputs[pair.input]):
            port = next(port for port in self.inputs if port.name == pair.input)
            sizes = zip(port.shape, old.shape, new.shape, strict=False)
            notes = [_if_it_grows(dim) for dim, m, n in sizes if isinstance(dim, str) and m < n]
            message = f"output {pair.output!r} is {new}, but its input {pair.input!r} is {old}"
            raise TegulaError(message, notes=notes)
        end, number = entry.get_return_op(), list(outputs).index(pair.output)
        assert end
        if isinstance(contract_of(end.operands[number]), DynamicUpdateSlice | Scattering):
            attributes = [dict(each.data) for each in entry.res_attrs or ()]
            attributes += [{} for _ in range(len(attributes), len(outputs))]
            attributes[number][UPDATES] = to_attribute(list(inputs).index(pair.input))
            entry.res_attrs = ArrayAttr(map(DictionaryAttr, attributes))


def _if_it_grows(dimension: str) -> str:
    options = f'capacity={{"{dimension}": N}}, or --capacity {dimension}=N'
    return f"if {dimension} grows from step to step, give it no size but {options}"


def with_state(source: Opened, state: Any, capacity: Any, *, has_padding: bool) -> Opened:
    """Either of `state` and `capacity` may be None."""
    if state is None:
        if capacity is not None:
            raise TegulaError(
                "a capacity is that of a state, but no outputs are paired with inputs"
            )
        return source
    if has_padding:
        notes = ["give the tokens in chunks of the buckets' sizes, with a bucket of 1 for the rest"]
        raise TegulaError("a model with a state cannot be padded: that would enter it", None, notes)
    layout = _layout(source, _paired(source, state), _capacities(source, capacity))
    return Stateful(source, dataclasses.replace(layout, model=source.digest()))


def _paired(source: Opened, state: Any) -> dict[str, Port]:
    """The inputs, by their outputs' names."""
    require(state, Mapping, "state must map outputs to inputs")
    inputs, paired = {port.name: port for port in source.inputs}, dict[str, Port]()
    if not state:
        raise TegulaError("state must pair at least one output with an input")
    for patterns in state.items():
        for output, input in _matches([port.name for port in source.outputs], *patterns):
            if input not in inputs:
                hint = suggestion(input, inputs)
                raise TegulaError(f"there is no input {input!r} for the output {output!r}{hint}")
            if output in paired or inputs[input] in paired.values():
                raise TegulaError(f"{output if output in paired else input!r} is paired twice")
            paired[output] = inputs[input]
    return paired


def _matches(outputs: Sequence[str], output: Any, input: Any) -> Iterator[tuple[str, str]]:
    """Each `*` of the input stands for what the same one of the output matches."""
    require(output, str, "a state's output must be a name")
    require(input, str, "a state's input must be a name")
    if output.count("*") != input.count("*"):
        raise TegulaError(f"{output!r} and {input!r} need the same number of *")
    pattern = re.compile("(.*)".join(map(re.escape, output.split("*"))))
    if not (matches := list(filter(None, map(pattern.fullmatch, outputs)))):
        some = ", ".join([*outputs[:3], "..."] if len(outputs) > 3 else outputs)
        raise TegulaError(f"no output matches {output!r}; the outputs are {some}")
    for match in matches:
        pieces = zip(input.split("*"), (*match.groups(), ""), strict=True)
        yield match[0], "".join(text + star for text, star in pieces)


def _capacities(source: Opened, capacity: Any) -> dict[str, int]:
    require(capacity, Mapping | None, "capacity must map dimensions to sizes")
    sizes: dict[str, Any] = dict(capacity or {})
    for name, size in sizes.items():
        if name not in dimension_names(source.inputs):
            raise unknown("dimension", name, dimension_names(source.inputs))
        if not (is_whole_number(size) and 0 < size <= _MOST_POSITIONS):
            limits = f"from 1 to {_MOST_POSITIONS}"
            raise TegulaError(f"the capacity of '{name}' must be {limits}, but is {size!r}")
    if len(set(sizes.values())) > 1:
        raise TegulaError("a state has one length, so all its dimensions need the same capacity")
    return {name: int(size) for name, size in sizes.items()}


def _layout(source: Opened, paired: Mapping[str, Port], sizes: Mapping[str, int]) -> StateLayout:
    """A dimension that the outputs declare for the axis that grows is the total length."""
    pairs = [Pair(name, port.name, _growing_axis(port, sizes)) for name, port in paired.items()]
    if not sizes:
        return StateLayout(pairs)
    if not (past := [name for name in dimension_names([*paired.values()]) if name in sizes]):
        raise TegulaError(f"no input of the state has the dimension '{min(sizes)}'")
    others = [port for port in source.inputs if port not in paired.values()]
    shapes = {port.name: port.shape for port in source.outputs}
    declared = {d for x in pairs if x.axis is not None for d in shapes[x.output][x.axis :][:1]}
    total = [d for d in dimension_names(others) if d not in past and (d in sizes or d in declared)]
    growing = [port for port in others if {*past, *total}.intersection(port.shape)]
    length = fresh_name("length", {*(port.name for port in source.inputs), *source.optional})
    return StateLayout(pairs, max(sizes.values()), length, past, total, growing)


def _growing_axis(port: Port, sizes: Mapping[str, int]) -> int | None:
    axes = [axis for axis, dim in enumerate(port.shape) if dim in sizes]
    if len(axes) > 1:
        raise TegulaError(
            f"a state grows along one axis, but {port} has a capacity for {len(axes)}"
        )
    return axes[0] if axes else None
