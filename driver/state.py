"""`state=` and `capacity=`: which outputs are the next run's inputs, and how far they may grow."""

import dataclasses
import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from ..dialects.program.module import entry_point, inputs_of, outputs_of
from ..dialects.program.signature import Port, bind, dimension_names
from ..dialects.program.state import Pair, StateLayout
from ..dialects.program.state_attributes import FEEDS, state_access, with_entries
from ..passes.graph.layers import exposed_layers
from ..support.errors import TegulaError, require, suggestion, unknown
from ..support.ir.assumptions import assumptions_of, set_assumptions
from ..support.ir.records import to_attribute
from ..support.sizes import evaluated, is_static, names_in
from ..support.sizes.guards import Assumptions, Guard, SizeCondition
from ..support.sizes.size import polynomial_of, size_of
from ..support.sizes.text import parse_size
from ..support.tensors.elements import is_whole_number
from .converting import converted
from .opened import Opened, WrongAtAnySize
from .pipelines import pipeline
from .runner import Runner

_MOST_POSITIONS = 2**31 - 1  # Attention counts keys in 32 bits.

_log = logging.getLogger("tegula")


class Stateful:
    """A source whose programs return as much of a state as they can in its own memory."""

    def __init__(self, source: Opened, layout: StateLayout) -> None:
        self.plain, self.layout = source, layout
        self.inputs, self.outputs, self.optional = source.inputs, source.outputs, source.optional

    def overriding(self, names: Collection[str]) -> Opened:
        return Stateful(self.plain.overriding(names), self.layout)

    def digest(self) -> str:
        return self.layout.model

    def completed(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        """Inputs for the plain source, with a new state's arrays for those that are not given."""
        held = self.layout.held(self.inputs)
        names = {port.name for port in held}
        given = {name: array for name, array in sample.items() if name not in names}
        dims = dict.fromkeys(dimension_names(held), 0)
        dims |= bind(self.layout.given(self.inputs), given)[1]
        return {x.name: np.zeros(x.given(dims).spec.shape, x.dtype) for x in held} | dict(sample)

    def module(self, dims: Mapping[str, int], typical: Mapping[str, int] | None = None) -> ModuleOp:
        """Its signature changes here, since no pass of a pipeline may do that."""
        entry = entry_point(module := converted(self.plain.module(dims, typical)))
        for pair in self.layout.pairs:
            self._check(entry, pair)
        inputs, outputs = list(inputs_of(entry)), list(outputs_of(entry))
        feeds = {
            outputs.index(pair.output): {FEEDS: to_attribute(inputs.index(pair.input))}
            for pair in self.layout.pairs
        }
        entry.res_attrs = with_entries(entry.res_attrs, len(outputs), feeds)
        runner = Runner(explains=True, on_remark=lambda remark: _log.info("%s", remark.message))
        runner.run(module, pipeline("keep-state-in-place"))
        self._require_totals(module)
        return module

    def lengths(self, bucket: Mapping[str, int]) -> set[str]:
        """The dimensions that may differ in each step of this bucket.

        A mask's length may have a name of its own, which no layer, output or state then has.
        """
        declared = {*self.layout.past, *self.layout.total}
        known = {*declared, *bucket, *dimension_names(self.layout.held(self.inputs))}
        others = set(dimension_names(self.inputs)) - known
        if not (declared and others):
            return declared
        try:
            module = converted(self.plain.module(bucket))
        except TegulaError:  # It needs sizes as numbers, or else its compile reports this.
            return declared
        operands = (spec for layer in exposed_layers(module) for spec in layer.op.operand_specs)
        outputs = outputs_of(entry_point(module))
        specs = *operands, *(outputs[port.name] for port in self.layout.returned(self.outputs))
        return declared | (others - names_in(extent for spec in specs for extent in spec.shape))

    def _require_totals(self, module: ModuleOp) -> None:
        """A mask of another length than the state's is an error, and needs no other program."""
        lengths = {parse_size(append.length) for append in state_access(module).appends}
        if len(lengths) != 1 or not self.layout.total:
            return
        totals = dict.fromkeys(self.layout.total, lengths.pop())

        def required(guard: Guard) -> Guard:
            difference = polynomial_of(evaluated(size_of(guard.condition.difference), totals))
            follows = Assumptions().decide(SizeCondition(difference, guard.condition.relation))
            message = guard.message or "an input that grows must have the state's length"
            return dataclasses.replace(guard, message=message) if follows else guard

        own = assumptions_of(module)
        set_assumptions(module, Assumptions(own.typical, map(required, own.guards)))

    def _check(self, entry: func.FuncOp, pair: Pair) -> None:
        """Extents that vary are left to each call."""
        old, new = inputs_of(entry)[pair.input], outputs_of(entry)[pair.output]
        port = next(port for port in self.inputs if port.name == pair.input)
        extents = enumerate(zip(port.shape, old.shape, new.shape, strict=False))
        off = [
            (dim, m < n)
            for axis, (dim, m, n) in extents
            if axis != pair.axis and is_static(m, n) and m != n
        ]
        if off or (old.rank, old.element) != (new.rank, new.element):
            notes = [_if_it_grows(dim) for dim, grows in off if grows and isinstance(dim, str)]
            message = f"output {pair.output!r} is {new}, but its input {pair.input!r} is {old}"
            raise WrongAtAnySize(message, notes=notes)


def _if_it_grows(dimension: str) -> str:
    return f"if {dimension} grows from step to step, give it no size in dims"


def with_state(
    source: Opened,
    state: Any,
    capacity: Any,
    buckets: Sequence[Mapping[str, int]],
    *,
    has_padding: bool,
) -> Opened:
    """Either of `state` and `capacity` may be None."""
    if state is None:
        if capacity is not None:
            raise TegulaError(
                "a capacity is that of a state, but no outputs are paired with inputs"
            )
        return source
    if has_padding:
        notes = ["give the tokens no size in dims: a prompt of any length is then one call"]
        raise TegulaError("a model with a state cannot be padded: that would enter it", None, notes)
    sized = {name for bucket in buckets for name in bucket}
    layout = _layout(source, _paired(source, state), _capacities(source, capacity), sized)
    if fixed := sized.intersection((*layout.past, *layout.total)):
        raise TegulaError(f"'{min(fixed)}' grows with the state, so it takes no size in dims")
    return Stateful(source, layout)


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


def _layout(
    source: Opened, paired: Mapping[str, Port], limits: Mapping[str, int], sized: Collection[str]
) -> StateLayout:
    """A dimension that the outputs declare for the axis that grows is the total length."""
    others = dimension_names([port for port in source.inputs if port not in paired.values()])
    declared = {port.name: port.shape for port in source.outputs}
    if limits:
        axes = {name: _limited_axis(port, limits) for name, port in paired.items()}
    else:
        known = {*others, *sized}
        axes = {name: _open_axis(port, declared[name], known) for name, port in paired.items()}
    growing = {name: axis for name, axis in axes.items() if axis is not None}
    past = list(dict.fromkeys(str(paired[name].shape[axis]) for name, axis in growing.items()))
    if limits and not past:
        raise TegulaError(f"no input of the state has the dimension '{min(limits)}'")
    after = {dim for name, axis in growing.items() for dim in declared[name][axis : axis + 1]}
    total = [dim for dim in others if dim not in past and (dim in limits or dim in after)]
    pairs = [Pair(name, port.name, axes[name]) for name, port in paired.items()]
    capacity = max(limits.values(), default=0)
    return StateLayout(pairs, capacity, past=past, total=total, model=source.digest())


def _limited_axis(port: Port, limits: Mapping[str, int]) -> int | None:
    axes = [axis for axis, dim in enumerate(port.shape) if dim in limits]
    if len(axes) > 1:
        raise TegulaError(
            f"a state grows along one axis, but {port} has a capacity for {len(axes)}"
        )
    return axes[0] if axes else None


def _open_axis(port: Port, output: Sequence[int | str], known: Collection[str]) -> int | None:
    """The last whose size only the state tells, and that the output does not declare the same."""
    names = set(dimension_names([port])).difference(known)
    dims = reversed(list(enumerate(port.shape)))
    return next((n for n, dim in dims if dim in names and dim not in output[n : n + 1]), None)
