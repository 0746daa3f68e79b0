"""Works out how padding shows in a model's outputs, and tries whether it changes their values.

The model is read with each dimension at other sizes. The outputs' shapes then say what to trim,
and a short input, run on the reference both as it is and padded, says whether padding is harmless.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from xdsl.dialects import func

from ..backends.runtime.padding import Padding, Trim, filler
from ..dialects.ccuo.evaluate import evaluate
from ..support.elements import Array, Element
from ..support.errors import TegulaError, require, unknown
from ..support.programs import entry_point, outputs_of
from ..support.signature import Port, dimension_names
from .checking.comparison import compare
from .checking.sampling import sample_inputs
from .sources import Opened

_ROOMY = 3  # The least size that has two smaller ones to be compared with.


class PaddingWarning(UserWarning):
    """Padding changes a model's results, or could not be tried."""


def padding_for(source: Opened, buckets: Sequence[Mapping[str, int]], pad: Any) -> Padding:
    values = _values(source.inputs, pad)
    names = dimension_names(source.inputs)
    sizes = {name: {bucket[name] for bucket in buckets if name in bucket} for name in names}
    padded = _padded_dimensions(source.inputs, values, [name for name in names if sizes[name]])
    padded = [name for name in padded if max(sizes[name]) > 1]
    base = {name: _size_to_try(sizes[name]) for name in names}
    if not padded or not (graph := _graph(source, base)):
        if padded:
            _warn("padding could not be tried, since values decide the model's shapes")
        return Padding(values, padded, _declared_trims(source.outputs, padded))

    trims, shortest = list[Trim](), dict[str, tuple[int, func.FuncOp]]()
    for name in padded:
        others = dict(_shorter(source, base, name))
        if others:
            trims += _measured_trims(graph, base[name], others, name)
            shortest[name] = min(others), others[min(others)]
        else:
            _warn(f"padding could not be tried, since the model takes no {name} below {base[name]}")
            trims += _declared_trims(source.outputs, [name])
    for name in (name for name in names if name not in padded and len(sizes[name]) != 1):
        if other := _graph(source, base | {name: base[name] + 1}):
            trims += [Trim(*axis, name, 0) for axis in _growth(other, graph)]
    _refuse_shared_axes(source.outputs, trims, padded)
    padding = Padding(values, padded, [trim for trim in trims if trim.dimension in padded])
    for name, (size, short) in shortest.items():
        for problem in _changes(source, padding, short, base | {name: size}, graph, base):
            _warn(f"padding {name} from {size} to {base[name]} {problem}")
    return padding


def _warn(message: str) -> None:
    warnings.warn(message, PaddingWarning, stacklevel=4)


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


def _size_to_try(sizes: set[int]) -> int:
    return min((size for size in sizes if size >= _ROOMY), default=max(sizes, default=2))


def _graph(source: Opened, dims: Mapping[str, int]) -> func.FuncOp | None:
    try:
        return entry_point(source.first_part(dims).whole())
    except TegulaError:
        return None


def _shorter(source: Opened, base: dict[str, int], name: str) -> Iterator[tuple[int, func.FuncOp]]:
    """The model at a size just below the base, and at the least that it takes of a few."""
    size = base[name]
    for choices in ([size - 1], [n for n in (1, 2, size // 2) if 0 < n < size - 1]):
        graphs = ((n, _graph(source, base | {name: n})) for n in choices)
        yield from islice(((n, graph) for n, graph in graphs if graph), 1)


def _growth(long: func.FuncOp, short: func.FuncOp) -> dict[tuple[int, int], int]:
    """By output and axis, where it is not 0."""
    growth: dict[tuple[int, int], int] = {}
    pairs = zip(outputs_of(long).items(), outputs_of(short).values(), strict=True)
    for number, ((name, a), b) in enumerate(pairs):
        if a.rank != b.rank:
            raise TegulaError(f"output {name!r} cannot be trimmed: it is {a} or {b}, by the size")
        axes = enumerate(zip(a.shape, b.shape, strict=True))
        growth |= {(number, axis): m - n for axis, (m, n) in axes if m != n}
    return growth


def _measured_trims(
    graph: func.FuncOp, size: int, others: Mapping[int, func.FuncOp], name: str
) -> Iterator[Trim]:
    growths = {size - other: _growth(graph, short) for other, short in others.items()}
    for output, axis in sorted({key for growth in growths.values() for key in growth}):
        factors = {growth.get((output, axis), 0) / step for step, growth in growths.items()}
        if len(factors) > 1 or (factor := min(factors)) < 1 or not factor.is_integer():
            which = f"axis {axis} of output {list(outputs_of(graph))[output]!r}"
            message = f"{which} cannot be trimmed: it does not grow in step with {name}"
            raise TegulaError(message, notes=["leave out pad, and call with a bucket's sizes"])
        yield Trim(output, axis, name, int(factor))


def _declared_trims(outputs: Sequence[Port], names: Sequence[str]) -> list[Trim]:
    return [
        Trim(number, axis, str(dim), 1)
        for number, port in enumerate(outputs)
        for axis, dim in enumerate(port.shape)
        if dim in names
    ]


def _refuse_shared_axes(
    outputs: Sequence[Port], trims: Sequence[Trim], padded: Sequence[str]
) -> None:
    first: dict[tuple[int, int], str] = {}
    for trim in trims:
        earlier = first.setdefault((trim.output, trim.axis), trim.dimension)
        if earlier != trim.dimension and earlier in padded:
            which = f"axis {trim.axis} of output {outputs[trim.output].name!r}"
            cause = f"it grows with both {earlier} and {trim.dimension}"
            raise TegulaError(f"{which} cannot be trimmed: {cause}")


def _trials(graph: func.FuncOp) -> Iterator[list[Array]]:
    """Floats of one sign show a padding that only wins a maximum or a minimum."""
    drawn = list(sample_inputs(graph).values())
    floats = [Element.of(array.dtype).is_float for array in drawn]
    yield drawn
    for sign in (np.positive, np.negative) if any(floats) else ():
        yield [np.asarray(sign(abs(x))) if f else x for x, f in zip(drawn, floats, strict=True)]


def _changes(
    source: Opened,
    padding: Padding,
    short: func.FuncOp,
    dims: Mapping[str, int],
    long: func.FuncOp,
    sizes: Mapping[str, int],
) -> list[str]:
    problems: dict[str, str] = {}
    for inputs in _trials(short):
        try:
            expected = evaluate(short.body.block, inputs)
        except TegulaError as error:
            return [f"could not be tried on random inputs: {error.message}"]
        try:
            outputs = evaluate(long.body.block, padding.padded(source.inputs, inputs, sizes))
        except TegulaError as error:
            return [f"fails at {error.place}: {error.message}"]
        actual = padding.trimmed(outputs, dims, sizes)
        for port, ours, theirs in zip(source.outputs, actual, expected, strict=True):
            if problem := compare(ours, theirs).problem:
                problems.setdefault(port.name, f"changes output {port.name!r}: {problem}")
    return list(problems.values())
