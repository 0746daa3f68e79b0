"""Decides what a padded call trims and what it must meet, or refuses to pad the model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects import func

from ...backends.runtime.bucket_padding import Padding, Trim, filler
from ...backends.runtime.preconditions import Precondition
from ...dialects.program.module import outputs_of
from ...dialects.program.signature import Port, dimension_names, listed
from ...passes.graph.precision import LowerPrecision
from ...support.errors import TegulaError, require, unknown
from ..opened import Opened
from .graphs import Graphs
from .sizes import DRAWS, least_size, sizes_to_try
from .trial import PaddingTrial, refusal
from .weakening import weakest_preconditions

_MOST_TRIALS = 4  # That the search for one dimension's preconditions runs in full.
_GUESSES = 3, 8, 64, 256, 1024, 1  # For a dimension that has no buckets.


def padding_for(
    source: Opened,
    buckets: Sequence[Mapping[str, int]],
    pad: Any,
    narrowing: LowerPrecision | None = None,
) -> Padding:
    values, names = _values(source.inputs, pad), dimension_names(source.inputs)
    sizes = {name: sorted({x[name] for x in buckets if name in x}) for name in names}
    padded = _padded_dimensions(source.inputs, values, [name for name in names if sizes[name]])
    if not (padded := [name for name in padded if sizes[name][-1] > 1]):
        return Padding(values, [], [])
    graphs = Graphs(source, narrowing)
    base = _smallest_bucket(graphs, names, buckets)
    least = {name: least_size(graphs, base, name) for name in padded}
    if not (padded := [name for name in padded if least[name] < sizes[name][-1]]):
        return Padding(values, [], [])
    # Three positions are the fewest that leave a mask something to hide beside the padding.
    small = base | {name: min(max(least[name], 2) + 1, sizes[name][-1]) for name in padded}
    trims = [trim for name in padded for trim in _trims(graphs, small, name, sizes[name][-1])]
    padding = Padding(values, padded, trims)
    for name in padded:
        preconditions = _preconditions(graphs, padding, small, name, sizes[name], least[name])
        padding = replace(padding, preconditions=(*padding.preconditions, *preconditions))
        if least[name] == 1 and _pads_nothing(graphs, padding, small, name):
            least[name] = 0
    padding = replace(padding, least={name: least[name] for name in padded})
    _verify(graphs, padding, padding.just_below(small), small)
    for name in (name for name in names if name not in padded):
        for size in sizes[name][1:] if sizes[name] else [small[name] + 1]:
            if graphs.takes(other := small | {name: size}):
                _verify(graphs, padding, padding.just_below(other), other)
    for bucket in buckets:
        _fitting(graphs, padding, padding.just_below(base | dict(bucket)), base | dict(bucket))
    return padding


def _preconditions(
    graphs: Graphs,
    padding: Padding,
    small: Mapping[str, int],
    name: str,
    buckets: Sequence[int],
    least: int,
) -> list[Precondition]:
    """They are found at a small size, and strengthened by each other size that they fail at."""
    trials = [_fitting(graphs, padding, {**small, name: small[name] - 1}, small)]
    rules, largest = weakest_preconditions(trials), graphs.at({**small, name: buckets[-1]})
    for size, bucket, draws in sizes_to_try(largest, buckets, least):
        trial = _fitting(graphs, padding, {**small, name: size}, {**small, name: bucket})
        if problem := trial.value_problem(rules, draws):
            if len(trials) == _MOST_TRIALS:
                raise refusal(trial, problem)
            rules = weakest_preconditions(trials := [*trials, trial])
    return rules


def verify_bucket(source: Opened, padding: Padding, sizes: Mapping[str, int]) -> None:
    """For sizes that a call has chosen, in a dimension that has no buckets."""
    graphs = Graphs(source)
    shortest = {name: min(max(n, 1), sizes[name]) for name, n in (padding.least or {}).items()}
    for dims in (padding.just_below(sizes), {**sizes, **shortest}):
        _verify(graphs, padding, dims, sizes)


def _values(inputs: Sequence[Port], pad: Any) -> dict[str, str]:
    require(pad, Mapping, "pad must map inputs to values")
    by_name = {port.name: port for port in inputs}
    for name, value in pad.items():
        if name not in by_name:
            raise unknown("input", name, by_name)
        filler(by_name[name], str(value))
    return {name: str(pad[name]) for name in by_name if name in pad}


def _padded_dimensions(
    inputs: Sequence[Port], values: Mapping[str, str], sized: Sequence[str]
) -> list[str]:
    """Those that have buckets, and a value for each of their inputs."""
    lacking = {
        name: [port.name for port in inputs if name in port.shape and port.name not in values]
        for name in sized
    }
    for port in (port for port in inputs if port.name in values):
        own = [name for name in sized if name in port.shape]
        if not own:
            raise TegulaError(f"there is nothing to pad in {port}: no dimension has buckets")
        if missing := lacking[name := min(reversed(own), key=lambda name: len(lacking[name]))]:
            raise TegulaError(f"to pad {name}, give a value for {', '.join(missing)} too")
    return [name for name in sized if not lacking[name]]


def _smallest_bucket(
    graphs: Graphs, names: Sequence[str], buckets: Sequence[Mapping[str, int]]
) -> dict[str, int]:
    """With a size that the model takes for each dimension, also for those without buckets."""
    bucket = min(buckets, key=lambda sizes: (0 in sizes.values(), sum(sizes.values())))
    guesses = [dict.fromkeys(names, size) | dict(bucket) for size in _GUESSES]
    graphs.at(dims := next(filter(graphs.takes, guesses), guesses[0]))
    return dims


def _trims(graphs: Graphs, dims: Mapping[str, int], name: str, size: int) -> Iterator[Trim]:
    """What the outputs lose if the largest bucket loses one position."""
    long = outputs_of(graphs.at({**dims, name: size}))
    short = outputs_of(_graph_to_pad(graphs, {**dims, name: size - 1}))
    for number, (a, b) in enumerate(zip(long.values(), short.values(), strict=True)):
        for axis, (m, n) in enumerate(zip(a.shape, b.shape, strict=False)):
            if m > n:
                yield Trim(number, axis, name, m - n)


def _graph_to_pad(graphs: Graphs, dims: Mapping[str, int]) -> func.FuncOp:
    try:
        return graphs.at(dims)
    except TegulaError as error:
        message = f"this model cannot be padded: it does not take {listed(dims)}"
        raise TegulaError(message, error.place, [error.message]) from None


def _fitting(
    graphs: Graphs, padding: Padding, dims: Mapping[str, int], sizes: Mapping[str, int]
) -> PaddingTrial:
    """A trial whose trimmed outputs have the true shapes."""
    for each in (sizes, dims):
        _graph_to_pad(graphs, each)
    if problem := (trial := PaddingTrial(graphs, padding, dims, sizes)).shape_problem():
        raise refusal(trial, problem)
    return trial


def _verify(
    graphs: Graphs,
    padding: Padding,
    dims: Mapping[str, int],
    sizes: Mapping[str, int],
) -> None:
    trial = _fitting(graphs, padding, dims, sizes)
    if trial.padded and (problem := trial.value_problem(padding.preconditions, DRAWS)):
        raise refusal(trial, problem)


def _pads_nothing(graphs: Graphs, padding: Padding, sizes: Mapping[str, int], name: str) -> bool:
    """Whether an empty call can be padded too. Few models take one, and fewer users make one."""
    try:
        _verify(graphs, padding, {**sizes, name: 0}, sizes)
    except TegulaError:
        return False
    return True
