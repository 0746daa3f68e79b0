"""Seeded inputs, for when the user gives none."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from xdsl.dialects import func
from xdsl.ir import SSAValue

from ...dialects.ccuo.contract import View
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...support.arrays import random_integers
from ...support.elements import Array, TensorSpec, convert
from ...support.ir_types import spec_of
from ...support.programs import inputs_of
from ...support.signature import Port, specialized

WITH_INFINITIES = "inputs with infinities"
_LARGE = 40  # Times a standard normal value: enough for exp to overflow.
_LEAST_ELEMENTS = 32  # Smaller inputs are drawn several times.


def random_array(spec: TensorSpec, rng: np.random.Generator) -> Array:
    """Standard normal floats, or integers from the type's whole range."""
    if spec.element.is_float:
        return convert(np.asarray(rng.standard_normal(spec.shape, np.float32)), spec.element)
    return random_integers(rng, spec)


def index_limits(value: SSAValue) -> Iterator[int]:
    """The extents of the axes that `value`'s elements are indices into."""
    for use in value.uses:
        user = use.operation
        if isinstance(user, FusionOp):
            yield from index_limits(user.block.args[use.index])
        elif not isinstance(user, OperatorOp):
            continue
        elif use.index in (limits := user.contract.index_limits(user.operand_specs)):
            yield limits[use.index]
        elif isinstance(user.contract, View | Cast):
            yield from index_limits(user.results[0])


def _integers(argument: SSAValue, low: int, high: int, rng: np.random.Generator) -> Array:
    """Valid indices if the argument is used as such, and otherwise from `low` to `high`."""
    spec = spec_of(argument)
    if limit := min(index_limits(argument), default=0):
        low, high = 0, limit - 1
    least, most = map(int, spec.element.limits)
    return random_integers(rng, spec, (max(low, least), min(high, most)))


def sample_inputs(entry: func.FuncOp, seed: int = 0) -> dict[str, Array]:
    """Random floats. An integer is a valid index if it is used as one, and otherwise 1."""
    rng = np.random.default_rng(seed)
    return {
        name: random_array(spec, rng) if spec.element.is_float else _integers(argument, 1, 1, rng)
        for argument, (name, spec) in zip(entry.args, inputs_of(entry).items(), strict=True)
    }


def plain_inputs(inputs: Sequence[Port], seed: int = 0) -> dict[str, Array]:
    """Random floats, and 1 for integers."""
    rng, specs = np.random.default_rng(seed), specialized(inputs, {})
    return {
        port.name: random_array(x, rng) if x.element.is_float else np.ones(x.shape, port.dtype)
        for port, x in zip(inputs, specs, strict=True)
    }


def _sprinkled(array: Array, values: Sequence[float], rng: np.random.Generator) -> Array:
    """Only a few, so that most results stay finite even where many elements meet."""
    places = rng.permutation(array.size)[: min(len(values), (array.size + 1) // 2)]
    array.flat[places] = rng.permutation(values)[: len(places)]
    return array


def probing_inputs(arguments: Sequence[SSAValue]) -> list[tuple[str, list[Array]]]:
    """Sets of inputs, each with its description, that between them show most faults of a rewrite.

    An integer may be a mask, which needs 0 and 1, a small number, or any bits at all.
    """
    rng, specs = np.random.default_rng(0), [spec_of(argument) for argument in arguments]

    def drawn(low: int, high: int, change: Callable[[Array], Array] = np.asarray) -> list[Array]:
        return [
            convert(np.asarray(change(random_array(spec, rng))), spec.element)
            if spec.element.is_float
            else _integers(argument, low, high, rng)
            for argument, spec in zip(arguments, specs, strict=True)
        ]

    floats = [spec.element.is_float for spec in specs]
    probes: list[tuple[str, list[Array]]] = []
    for _ in range(math.ceil(_LEAST_ELEMENTS / max([4, *(spec.count for spec in specs)]))):
        probes.append(("random inputs", drawn(-100, 100)))
        probes.append(("large inputs", drawn(-(2**64), 2**64, lambda x: x * _LARGE)))
        if not all(floats):
            probes.append(("inputs with integers of 0 and 1", drawn(0, 1)))
        if any(floats):
            nan, infinities = [np.nan, np.nan, 0.0, -0.0], [np.inf, -np.inf]
            probes.append(
                ("inputs with NaN", drawn(0, 1, partial(_sprinkled, values=nan, rng=rng)))
            )
            infinite = drawn(0, 1, partial(_sprinkled, values=infinities, rng=rng))
            probes.append((WITH_INFINITIES, infinite))
    return probes
