"""One comparison of a model at its true sizes with the model padded to larger ones."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
from xdsl.dialects import func

from ...backends.runtime.bucket_padding import Padding
from ...backends.runtime.preconditions import Precondition
from ...dialects.ccuo.evaluate import evaluate
from ...dialects.program.module import outputs_of
from ...dialects.program.signature import listed
from ...support.errors import TegulaError
from ...support.python.lazy import cached_property
from ...support.tensors.arrays import raw_bytes
from ...support.tensors.elements import Array
from ..checking.comparison import compare
from ..checking.sampling import index_limits
from .graphs import BUDGET, Graphs, comparing_work
from .inputs import Input, hard_inputs
from .landmarks import landmarks


class PaddingTrial:
    """Of a call with `dims`, which is padded to `sizes`. A problem continues `subject`."""

    def __init__(
        self, graphs: Graphs, padding: Padding, dims: Mapping[str, int], sizes: Mapping[str, int]
    ) -> None:
        self._source, self._padding, self.dims, self._sizes = graphs.source, padding, dims, sizes
        self._short, self._long = graphs.at(dims), graphs.at(sizes)
        self.is_quantized = graphs.has_quantized
        self.padded = [name for name in dims if dims[name] != sizes[name]]
        self._known: dict[bytes, tuple[bool, str | None]] = {}

    @property
    def subject(self) -> str:
        steps = (f"{name} from {self.dims[name]} to {self._sizes[name]}" for name in self.padded)
        others = listed({name: n for name, n in self.dims.items() if name not in self.padded})
        return f"padding {' and '.join(steps)}" + (f", with {others}," if others else "")

    @cached_property
    def inputs(self) -> list[Input]:
        return list(map(self._input, range(len(self._source.inputs))))

    def _input(self, number: int) -> Input:
        port, graphs = self._source.inputs[number], (self._short, self._long)
        short, long = (min(index_limits(graph.args[number]), default=None) for graph in graphs)
        table = short if short == long else None
        filler = self._padding.filler_of(port) if set(self.padded) & set(port.shape) else None
        is_position = port.element.is_integer and not table and (filler is None or short != long)
        spare = BUDGET // comparing_work(self._long) // len(self._source.inputs)
        special = landmarks(self._long, self._long.args[number], table, spare)
        return Input(port, filler, table, is_position, special)

    def shape_problem(self) -> str | None:
        padded = [np.broadcast_to(0, spec.shape) for spec in outputs_of(self._long).values()]
        trimmed = self._padding.trimmed_views(padded, self.dims, self._sizes)
        for (name, true), got in zip(outputs_of(self._short).items(), trimmed, strict=True):
            if got.shape != true.shape:
                return f"gives output {name!r} the shape {list(got.shape)}, not {list(true.shape)}"
        return None

    def value_problem(
        self, preconditions: Sequence[Precondition], draws: int | None = None
    ) -> str | None:
        """On that many inputs which meet the preconditions; by default on all the hard ones."""
        if draws == 0:
            return None
        stated = {(x.dimension, x.input): x for x in preconditions}
        pairs = ((name, each.port.name) for name in self.padded for each in self.inputs)
        rules = [stated.get(pair) or Precondition(*pair) for pair in pairs]
        drawn = hard_inputs(self.inputs, self.dims, rules, thorough=draws is None)
        allowed = (arrays for arrays in drawn if self._meet(arrays, rules))
        failures: list[str] = []
        tried = 0
        for arrays in islice(allowed, draws):
            is_valid, problem = self._outcome(arrays)
            if is_valid and problem:
                return problem
            tried += is_valid
            failures += [problem] if problem else []
        if draws is None and not tried:
            return f"cannot be tried: {failures[0] if failures else 'no input is allowed'}"
        return None

    def _meet(self, arrays: Sequence[Array], rules: Sequence[Precondition]) -> bool:
        given = {each.port.name: (each, x) for each, x in zip(self.inputs, arrays, strict=True)}
        for rule in rules:
            each, array = given[rule.input]
            if not rule.holds(each.port, array, self.dims, each.filler):
                return False
        return True

    def _outcome(self, arrays: Sequence[Array]) -> tuple[bool, str | None]:
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(raw_bytes(array).data)
        if (key := digest.digest()) not in self._known:
            self._known[key] = self._compared(arrays)
        return self._known[key]

    def _compared(self, arrays: Sequence[Array]) -> tuple[bool, str | None]:
        """Whether either run succeeds, and the problem or else the error."""
        padded = self._padding.padded(self._source.inputs, arrays, self._sizes)
        expected, actual = _results(self._short, arrays), _results(self._long, padded)
        if isinstance(expected, TegulaError):
            if isinstance(actual, TegulaError):
                return False, expected.message
            return True, f"hides an error at {expected.place}: {expected.message}"
        if isinstance(actual, TegulaError):
            return True, f"fails at {actual.place}: {actual.message}"
        trimmed = self._padding.trimmed(actual, self.dims, self._sizes)
        for port, ours, theirs in zip(self._source.outputs, trimmed, expected, strict=True):
            if problem := compare(ours, theirs).problem:
                return True, f"changes output {port.name!r}: {problem}"
        return True, None


def _results(graph: func.FuncOp, arrays: Sequence[Array]) -> list[Array] | TegulaError:
    try:
        return evaluate(graph.body.block, arrays)
    except TegulaError as error:
        return error


def refusal(trial: PaddingTrial, problem: str) -> TegulaError:
    notes = ["pad with a value that the model ignores, or leave out pad and call with exact sizes"]
    if trial.is_quantized:
        notes.append("padding enters the range of an int8 convolution, unless that is calibrated")
    return TegulaError(f"{trial.subject} {problem}", notes=notes)
