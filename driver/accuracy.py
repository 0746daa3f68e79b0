"""Runs sample inputs on the reference, to calibrate a precision and to measure what it costs."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ..backends.runtime.report import Accuracy, LayerError, OutputError
from ..dialects.ccuo.contract import Arrays
from ..dialects.ccuo.evaluate import Observer, evaluate
from ..dialects.ccuo.operators.indexing import Gather
from ..dialects.program.module import entry_point, is_graph, outputs_of
from ..dialects.program.precisions import LayerPrecision
from ..dialects.program.randomness import with_stream
from ..dialects.program.signature import bind
from ..passes.graph.layers import exposed_layers, node_name
from ..passes.graph.precision import LowerPrecision
from ..support.errors import TegulaError, require
from ..support.ir.locations import error_at
from ..support.tensors.elements import Array
from .checking.comparison import row_cosines
from .converting import converted
from .opened import Opened
from .pipelines import Pipeline
from .precision import Measure, Precision, as_pass
from .runner import Runner
from .state import Stateful

Before: TypeAlias = Callable[[ModuleOp], Pipeline]


@dataclass
class _Batch:
    """A module for one set of sizes, and the samples that have those."""

    module: ModuleOp
    samples: dict[int, Arrays]

    def run(self, observe: Observer | None = None) -> list[list[Array]]:
        block, outputs = entry_point(self.module).body.block, list[list[Array]]()
        for number, inputs in self.samples.items():
            try:
                outputs.append(evaluate(block, inputs, observe=observe))
            except TegulaError as error:
                error.notes += (f"in sample {number}",)
                raise
        return outputs


@dataclass
class _Tally:
    """The differences between two versions of a tensor, over all samples."""

    squared_error: float = 0
    squared_size: float = 0
    max_error: float = 0
    cosines: list[Array] = field(default_factory=list[Array])

    def add(self, actual: Array, expected: Array) -> None:
        finite = np.isfinite(expected)
        wanted = expected[finite].astype(np.float64)
        errors = np.nan_to_num(
            abs(actual[finite].astype(np.float64) - wanted), False, np.inf, np.inf
        )
        self.squared_error += float(errors @ errors)
        self.squared_size += float(wanted @ wanted)
        self.max_error = max(self.max_error, float(errors.max(initial=0)))
        self.cosines.append(row_cosines(actual, expected).ravel())

    @property
    def error(self) -> float:
        return (self.squared_error / (self.squared_size or 1)) ** 0.5

    def of_output(self, name: str) -> OutputError:
        cosines = np.concatenate(self.cosines)
        mean, least = (cosines.mean(), cosines.min()) if cosines.size else (1, 1)
        return OutputError(name, self.error, self.max_error, float(mean), float(least))


def measured(
    source: Opened, precision: Precision, before: Before
) -> tuple[LowerPrecision, Measure]:
    """The pass with its ranges, and its cost. `before` gives the passes that it comes after.

    What a layer gets depends on a program's sizes, which need not be those of any sample.
    """
    lowering, batches = as_pass(precision), _batches(source, precision, before)
    if lowering.saturates:
        lowering = dataclasses.replace(lowering, ranges=_ranges(batches))
    # The likeliest choices are measured at once, so that a faulty sample is refused at once.
    likely = _without_reasons(lowering.plan(batches[0].module.clone()).layers)
    known = {likely: _accuracy(batches, lowering, likely)}

    def measure(layers: Sequence[LayerPrecision]) -> Accuracy:
        if (chosen := _without_reasons(layers)) not in known:
            known[chosen] = _accuracy(_batches(source, precision, before), lowering, chosen)
        return known[chosen]

    return lowering, measure


def _without_reasons(layers: Sequence[LayerPrecision]) -> tuple[LayerPrecision, ...]:
    return tuple(dataclasses.replace(layer, reason="") for layer in layers)


def _accuracy(
    batches: Sequence[_Batch], lowering: LowerPrecision, chosen: Sequence[LayerPrecision]
) -> Accuracy:
    outputs, layers = defaultdict[str, _Tally](_Tally), defaultdict[tuple[str, str], _Tally](_Tally)
    for batch in batches:
        _compare(batch, lowering, chosen, outputs, layers)
    costs = [LayerError(*key, tally.error) for key, tally in layers.items()]
    return Accuracy(
        sum(len(batch.samples) for batch in batches),
        tuple(tally.of_output(name) for name, tally in outputs.items()),
        tuple(sorted(costs, key=lambda layer: -layer.error)),
    )


def _batches(source: Opened, precision: Precision, before: Before) -> list[_Batch]:
    stateful = source if isinstance(source, Stateful) else None
    source = stateful.plain if stateful else source  # Whose tensors have nothing past a length.
    by_sizes = defaultdict[frozenset[tuple[str, int]], dict[int, Arrays]](dict)
    for number, sample in enumerate(precision.samples):
        require(sample, Mapping, "a sample must map names to arrays")
        try:
            sample = with_stream(source.inputs, sample, seed=number, offset=number)
            arrays, dims = bind(source.inputs, stateful.completed(sample) if stateful else sample)
        except TegulaError as error:
            raise TegulaError(f"sample {number}: {error.message}", notes=error.notes) from None
        by_sizes[frozenset(dims.items())][number] = arrays
    batches = [_Batch(source.module(dict(x)), each) for x, each in by_sizes.items()]
    for batch in batches:
        if not is_graph(entry := entry_point(batch.module)):
            raise error_at(entry, "samples need a graph, but this function is lowered already")
        Runner(on_remark=lambda _: None).run(batch.module, before(batch.module))
        batch.module = converted(batch.module)  # A custom op's pass may come later.
    return batches


def _ranges(batches: Sequence[_Batch]) -> tuple[str, ...]:
    """The least and the greatest finite activation that each layer takes."""
    bounds = defaultdict[str, tuple[float, float]](lambda: (0, 0))
    readers = defaultdict[SSAValue, list[str]](list)

    def observe(value: SSAValue, array: Array) -> None:
        for name in readers.get(value, ()):
            finite, (low, high) = array[np.isfinite(array)].astype(np.float32), bounds[name]
            bounds[name] = float(finite.min(initial=low)), float(finite.max(initial=high))

    for batch in batches:
        probed = dataclasses.replace(batch, module=batch.module.clone())
        for layer in (x for x in exposed_layers(probed.module) if x.op.CONTRACT is not Gather):
            readers[layer.op.operands[1 - layer.weight_position]].append(layer.name)
        probed.run(observe)
    return tuple(f"{name}={low!r}:{high!r}" for name, (low, high) in bounds.items())


def _compare(
    batch: _Batch,
    lowering: LowerPrecision,
    chosen: Sequence[LayerPrecision],
    outputs: Mapping[str, _Tally],
    layers: Mapping[tuple[str, str], _Tally],
) -> None:
    """At first each narrow layer runs beside the exact one, so that its error is only its own."""
    plan = lowering.plan(batch.module, like=chosen)
    written = [(choice, choice.written()) for choice in plan.operators]
    twins: dict[SSAValue, tuple[SSAValue, _Tally]] = {
        choice.op.results[0]: (values[0], layers[node_name(choice.op), choice.precision])
        for choice, values in written
    }
    narrow, waiting = {value for value, _ in twins.values()}, dict[SSAValue, Array]()

    def observe(value: SSAValue, array: Array) -> None:
        if value in narrow:
            waiting[value] = array
        if value in twins:
            twin, tally = twins[value]
            tally.add(waiting.pop(twin), array)

    expected = batch.run(observe)
    for choice, values in written:
        Rewriter.replace_op(choice.op, [], values)
    lowering.connect_layers(batch.module)
    names = outputs_of(entry_point(batch.module))
    for actual, wanted in zip(batch.run(), expected, strict=True):
        for name, *pair in zip(names, actual, wanted, strict=True):
            outputs[name].add(*pair)
