"""Seeded inputs, for when the user gives none."""

from collections.abc import Iterator

import numpy as np
from xdsl.dialects import func
from xdsl.ir import SSAValue

from ..dialects.ccuo.contract import View
from ..dialects.ccuo.operators.arithmetic import Cast
from ..dialects.ccuo.operators.indexing import Gather
from ..dialects.ccuo.ops import FusionOp, OperatorOp
from ..support.elements import Array, TensorSpec, convert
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


def sample_inputs(entry: func.FuncOp, seed: int = 0) -> dict[str, Array]:
    """Random floats. An integer is a valid index if it feeds a gather, and otherwise 1."""
    rng = np.random.default_rng(seed)
    inputs: dict[str, Array] = {}
    for argument, (name, spec) in zip(entry.args, inputs_of(entry).items(), strict=True):
        if spec.element.is_float:
            inputs[name] = random_array(spec, rng)
        elif limit := min(_index_limits(argument), default=0):
            most = min(limit - 1, int(spec.element.limits[1]))
            inputs[name] = np.asarray(rng.integers(0, most, spec.shape, spec.element.dtype, True))
        else:
            inputs[name] = np.ones(spec.shape, spec.element.dtype)
    return inputs
