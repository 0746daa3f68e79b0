"""Seeded inputs, for when the user gives none."""

from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.dialects import func
from xdsl.ir import SSAValue

from ..dialects.ccuo.contract import View
from ..dialects.ccuo.operators.arithmetic import Cast
from ..dialects.ccuo.operators.indexing import Gather
from ..dialects.ccuo.ops import FusionOp, OperatorOp
from ..support.elements import Array, TensorSpec, convert
from ..support.ir_types import spec_of
from ..support.programs import inputs_of


def random_array(spec: TensorSpec, rng: np.random.Generator) -> Array:
    """Standard normal floats, or integers from the type's whole range."""
    if spec.element.is_float:
        return convert(np.asarray(rng.standard_normal(spec.shape, np.float32)), spec.element)
    low, high = map(int, spec.element.limits)
    return np.asarray(rng.integers(low, high, spec.shape, spec.element.dtype, endpoint=True))


def _index_limits(value: SSAValue) -> Iterator[int]:
    """The extents of the axes that `value`'s elements are indices into."""
    for use in value.uses:
        user = use.operation
        if isinstance(user, FusionOp):
            yield from _index_limits(user.block.args[use.index])
        elif not isinstance(user, OperatorOp):
            continue
        elif isinstance(contract := user.contract, Gather) and use.index == 1:
            yield user.operand_specs[0].shape[contract.axis]
        elif isinstance(contract, View | Cast):
            yield from _index_limits(user.results[0])


def _integers(argument: SSAValue, low: int, high: int, rng: np.random.Generator) -> Array:
    """Valid indices if the argument feeds a gather, and otherwise from `low` to `high`."""
    spec = spec_of(argument)
    if limit := min(_index_limits(argument), default=0):
        low, high = 0, limit - 1
    least, most = map(int, spec.element.limits)
    bounds = max(low, least), min(high, most)
    return np.asarray(rng.integers(*bounds, spec.shape, spec.element.dtype, endpoint=True))


def sample_inputs(entry: func.FuncOp, seed: int = 0) -> dict[str, Array]:
    """Random floats. An integer is a valid index if it feeds a gather, and otherwise 1."""
    rng = np.random.default_rng(seed)
    return {
        name: random_array(spec, rng) if spec.element.is_float else _integers(argument, 1, 1, rng)
        for argument, (name, spec) in zip(entry.args, inputs_of(entry).items(), strict=True)
    }


def _with_special_values(array: Array, rng: np.random.Generator) -> Array:
    """Only a few, so that most results stay finite even where many elements meet."""
    specials = rng.permutation([np.inf, -np.inf, 0.0, -0.0])
    places = rng.permutation(array.size)[: min(len(specials) + 1, (array.size + 1) // 2)]
    array.flat[places] = [np.nan, *specials][: len(places)]
    return array


def probing_inputs(arguments: Sequence[SSAValue]) -> dict[str, list[Array]]:
    """Sets of inputs, by their description, that between them show most faults of a rewrite.

    An integer may be a mask, which needs 0 and 1, or a number, which needs variety.
    """
    rng = np.random.default_rng(0)

    def drawn(low: int, high: int) -> list[Array]:
        specs = zip(arguments, map(spec_of, arguments), strict=True)
        return [
            random_array(s, rng) if s.element.is_float else _integers(x, low, high, rng)
            for x, s in specs
        ]

    floats = [spec_of(argument).element.is_float for argument in arguments]
    probes = {"random inputs": drawn(-100, 100)}
    if not all(floats):
        probes["random inputs with integers of 0 and 1"] = drawn(0, 1)
    if any(floats):
        pairs = zip(drawn(0, 1), floats, strict=True)
        special = [_with_special_values(x, rng) if is_float else x for x, is_float in pairs]
        probes["inputs with NaN, infinities and zeros"] = special
    return probes
