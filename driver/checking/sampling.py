"""Seeded inputs, for when the user gives none."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import partial
from typing import TypeAlias

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ...dialects.ccuo.contract import View
from ...dialects.ccuo.folding import known_scalar
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.ccuo.tolerance import has_short_range
from ...dialects.program.module import inputs_of
from ...dialects.program.signature import Port, specialized
from ...dialects.tile.memory import LoadOp
from ...dialects.tile.ops import CheckedIndexOp
from ...support.ir.ir_types import spec_of
from ...support.ir.records import plain_value
from ...support.sizes import is_static
from ...support.sizes.guards import Assumptions
from ...support.tensors.arrays import random_integers, sizes_in
from ...support.tensors.elements import Array, Element, TensorSpec, convert
from .sizes import arguments_at, checked_arguments, sample_sizes

_LARGE = 40  # Times a standard normal value: enough for exp to overflow.
_LEAST_ELEMENTS = 32  # Smaller inputs are drawn several times.
_CHECKED = "check", 0  # The operator, and the operand that it passes on.
_WIDENINGS = "arith.extsi", "arith.extui"
_FAR_BELOW = -110  # From here down, exp gives 0 in f32.
_HALVES = -1.5, -0.5, 0.5, 1.5, 2.5
_TINY = 1e-4  # Its square is below the epsilon of a norm.
_TINY_OF_SHORT_RANGE = 2.0**-4


class Kind(Enum):
    """Of a set of inputs. The value is what messages call it."""

    GIVEN = "the given inputs"
    RANDOM = "random inputs"
    LARGE = "large inputs"
    BINARY = "inputs with integers of 0 and 1"
    NAN = "inputs with NaN"
    INFINITIES = "inputs with infinities"
    ZERO = "inputs of zeros"
    CONSTANT = "constant inputs"
    TINY = "tiny inputs"
    NEGATIVE = "negative inputs"
    POSITIVE = "positive inputs"
    FAR_BELOW = "inputs far below zero"
    BOUNDARY = "inputs on a boundary"
    OTHER_SIZES = "further random inputs"
    TYPICAL = "random inputs of typical sizes"


SampledInputs: TypeAlias = tuple[Kind, list[Array]]


def random_array(spec: TensorSpec, rng: np.random.Generator) -> Array:
    """Standard normal floats, or integers from the type's whole range."""
    if spec.element.is_float:
        return convert(np.asarray(rng.standard_normal(spec.shape, np.float32)), spec.element)
    return random_integers(rng, spec)


def _readers(value: SSAValue) -> Iterator[tuple[OperatorOp, int]]:
    """The operators that `value`'s elements reach, and as which of their operands."""
    for use in value.uses:
        user = use.operation
        if isinstance(user, FusionOp):
            yield from _readers(user.block.args[use.index])
        elif isinstance(user, OperatorOp):
            yield user, use.index
            contract = user.contract
            if isinstance(contract, View | Cast) or (contract.name, use.index) == _CHECKED:
                yield from _readers(user.results[0])


def index_limits(value: SSAValue) -> Iterator[int]:
    """The extents of the axes that `value`'s elements are indices into."""
    for user, position in _readers(value):
        if position in (limits := user.contract.index_limits(user.operand_specs)):
            yield limits[position]


def _index_checks(value: SSAValue) -> Iterator[CheckedIndexOp]:
    """Where a kernel makes indices of the elements of a buffer."""
    for user in (use.operation for use in value.uses):
        if isinstance(user, CheckedIndexOp):
            yield user
        elif user.name in _WIDENINGS or (isinstance(user, LoadOp) and user.buffer is value):
            yield from _index_checks(user.results[0])


def _integers(argument: SSAValue, low: int, high: int, rng: np.random.Generator) -> Array:
    """Valid indices if the argument is used as such, and otherwise from `low` to `high`."""
    spec = spec_of(argument)
    if limit := min(index_limits(argument), default=0):
        low, high = 0, limit - 1
    least, most = map(int, spec.element.limits)
    for check in _index_checks(argument):
        if is_static(extent := plain_value(check.extent)) and extent > 0:
            least, most = max(least, 0 if check.nonnegative else -extent), min(most, extent - 1)
    return random_integers(rng, spec, (min(max(low, least), most), max(min(high, most), least)))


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


def _drawn(
    arguments: Sequence[SSAValue],
    rng: np.random.Generator,
    low: int,
    high: int,
    change: Callable[[Array], Array] = np.asarray,
) -> list[Array]:
    """Integers from `low` to `high`, and standard normal floats after a `change`."""
    return [
        convert(np.asarray(change(random_array(spec, rng))), spec.element)
        if (spec := spec_of(argument)).element.is_float
        else _integers(argument, low, high, rng)
        for argument in arguments
    ]


def probing_inputs(arguments: Sequence[SSAValue]) -> list[SampledInputs]:
    """Sets of random inputs that between them show most faults of a rewrite.

    An integer may be a mask, which needs 0 and 1, a small number, or any bits at all.
    """
    rng, specs = np.random.default_rng(0), [spec_of(argument) for argument in arguments]
    drawn, floats = partial(_drawn, arguments, rng), [spec.element.is_float for spec in specs]
    probes: list[SampledInputs] = []
    for _ in range(math.ceil(_LEAST_ELEMENTS / max([4, *(spec.count for spec in specs)]))):
        probes.append((Kind.RANDOM, drawn(-100, 100)))
        probes.append((Kind.LARGE, drawn(-(2**64), 2**64, lambda x: x * _LARGE)))
        if not all(floats):
            probes.append((Kind.BINARY, drawn(0, 1)))
        if any(floats):
            nan, infinities = [np.nan, np.nan, 0.0, -0.0], [np.inf, -np.inf]
            probes.append((Kind.NAN, drawn(0, 1, partial(_sprinkled, values=nan, rng=rng))))
            infinite = drawn(0, 1, partial(_sprinkled, values=infinities, rng=rng))
            probes.append((Kind.INFINITIES, infinite))
    return probes


def random_inputs(arguments: Sequence[SSAValue]) -> list[Array]:
    return _drawn(arguments, np.random.default_rng(3), -100, 100)


def _tiny(array: Array) -> Array:
    return array * (_TINY_OF_SHORT_RANGE if has_short_range(Element.of(array.dtype)) else _TINY)


def _far_below(array: Array) -> Array:
    """A sum of such values would overflow in a type of short range."""
    return (0 if has_short_range(Element.of(array.dtype)) else _FAR_BELOW) - 10 * np.abs(array)


def extreme_inputs(arguments: Sequence[SSAValue]) -> list[SampledInputs]:
    """What chance never draws: these show a lost epsilon, a wrong tie or a wrong initial value."""
    if not arguments:
        return []
    rng = np.random.default_rng(1)
    drawn = partial(_drawn, arguments, rng)
    constant = drawn(1, 100, lambda x: np.abs(x) + 0.5)
    probes = [
        (Kind.ZERO, [np.zeros_like(x) for x in constant]),
        (Kind.CONSTANT, [np.full_like(x, x.flat[0] if x.size else 0) for x in constant]),
        (Kind.NEGATIVE, drawn(-100, -1, lambda x: -np.abs(x))),
        (Kind.POSITIVE, drawn(1, 100, np.abs)),
    ]
    if any(spec_of(argument).element.is_float for argument in arguments):
        probes.append((Kind.TINY, drawn(0, 1, _tiny)))
        probes.append((Kind.FAR_BELOW, drawn(0, 1, _far_below)))
    return probes


def _boundaries(value: SSAValue) -> Iterator[float]:
    """The numbers that `value`'s elements are compared with, or that are ties in rounding them."""
    for user, position in _readers(value):
        if user.contract.name == "round":
            yield from _HALVES
        elif user.contract.name == "compare":
            number = known_scalar(user.operands[1 - position])
            yield from () if number is None else (number,)


def boundary_inputs(arguments: Sequence[SSAValue]) -> list[SampledInputs]:
    """Only here does `>` differ from `>=`, or one way to round from another."""
    rng, probes = np.random.default_rng(2), list[SampledInputs]()
    for position, argument in enumerate(arguments):
        numbers = [x for x in dict.fromkeys(_boundaries(argument)) if math.isfinite(x)]
        if numbers and spec_of(argument).count:
            inputs = _drawn(arguments, rng, 0, 1)
            values = convert(np.array(numbers), spec_of(argument).element)
            inputs[position] = _sprinkled(np.array(inputs[position]), list(values), rng)
            probes.append((Kind.BOUNDARY, inputs))
    return probes


def input_specs(subject: Operation) -> dict[str, TensorSpec]:
    """Of a function, or of a runtime sequence, whose arguments are `arg0`, `arg1`, ..."""
    if isinstance(subject, func.FuncOp):
        return dict(list(inputs_of(subject).items())[: len(checked_arguments(subject))])
    return {f"arg{x.index}": spec_of(x) for x in subject.regions[0].block.args}


def given_inputs(subject: Operation, given: Mapping[str, Array]) -> list[SampledInputs]:
    """The user's arrays, if they fit. Other arguments, such as a kernel's outputs, are random."""
    specs = input_specs(subject) if given else {}
    own = {name: array for name, array in given.items() if name in specs}
    if not own:
        return []
    known = sizes_in((specs[name] for name in own), own.values())
    sizes = {**sample_sizes(subject, Assumptions())[0], **known}
    arguments = arguments_at(subject, sizes)
    drawn = dict(zip(specs, _drawn(arguments, np.random.default_rng(0), 1, 1), strict=True))
    if any(TensorSpec.of(array) != TensorSpec.of(drawn[name]) for name, array in own.items()):
        return []
    return [(Kind.GIVEN, list((drawn | own).values()))]
