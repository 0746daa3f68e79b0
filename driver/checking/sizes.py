"""The sizes at which a general module is checked."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from ...dialects.tile.levels import scratch_count
from ...dialects.vector.arguments import declared_spec, given_arguments
from ...support.ir.assumptions import specialized
from ...support.ir.ir_types import UNNAMED, memref_type, spec_of
from ...support.sizes import evaluated, names_in
from ...support.sizes.guards import Assumptions
from ...support.tensors.arrays import sizes_in
from ...support.tensors.elements import Array, TensorSpec

SizeValues: TypeAlias = Mapping[str, int]

WITH_TAIL = 37  # Whole vectors, and then some lanes.
_ODD = 5, 7, 3, 11, 9  # Names differ, so that a mix-up of two shows.
_MOST_VARIED = 4  # Names that are each tried at 0, at 1 and with a tail, beside odd others.


def declared_specs(subject: Operation) -> list[TensorSpec]:
    is_function = isinstance(subject, func.FuncOp)
    arguments = given_arguments(subject) if is_function else subject.regions[0].block.args
    return list(map(declared_spec, arguments))


def checked_arguments(subject: Operation) -> Sequence[SSAValue]:
    """All but a kernel's sizes, and its scratch, whose contents mean nothing."""
    if not isinstance(subject, func.FuncOp):
        return subject.regions[0].block.args
    given = given_arguments(subject)
    return given[: len(given) - scratch_count(subject)]


def sizes_of(subject: Operation, inputs: Sequence[Array]) -> dict[str, int]:
    """`inputs` may lack a kernel's scratch."""
    return sizes_in(declared_specs(subject), inputs)


def is_allowed(sizes: SizeValues, assumptions: Assumptions) -> bool:
    conditions = (guard.condition for guard in assumptions.guards)
    known = (each for each in conditions if each.difference.names <= sizes.keys())
    return all(condition.holds(sizes.__getitem__) for condition in known)


def sample_sizes(subject: Operation, assumptions: Assumptions) -> list[SizeValues]:
    """The first is for all kinds of inputs, and the last is the typical. Each meets the guards."""
    extents = [extent for spec in declared_specs(subject) for extent in spec.shape]
    names = sorted(names_in(extents))
    typical = {name: assumptions.typical_of(name) for name in names}

    def is_valid(sizes: SizeValues) -> bool:
        return is_allowed(sizes, assumptions) and all(evaluated(x, sizes) >= 0 for x in extents)

    odd = dict(typical)
    for number, name in enumerate(names):
        choices = (odd | {name: size} for size in (_ODD[number % len(_ODD)], WITH_TAIL))
        odd = next(filter(is_valid, choices), odd)

    def candidates() -> Iterator[SizeValues]:
        yield odd
        for size in (0, 1):
            yield dict.fromkeys(names, size)
        for name in names[:_MOST_VARIED]:
            yield from (odd | {name: size} for size in (0, 1, WITH_TAIL))

    distinct = {tuple(sizes.values()): sizes for sizes in candidates() if is_valid(sizes)}
    return [*distinct.values(), *([] if tuple(typical.values()) in distinct else [typical])]


def arguments_at(subject: Operation, sizes: SizeValues) -> Sequence[SSAValue]:
    """Like those that a check gives it, at these sizes. Above vector IR they have their users."""
    arguments = checked_arguments(subject)
    if not sizes:
        return arguments
    is_typed = all(UNNAMED not in spec_of(argument).shape for argument in arguments)
    if isinstance(subject, func.FuncOp) and is_typed:
        return specialized(subject, sizes).args[: len(arguments)]
    specs = (
        spec_of(argument).reshaped(evaluated(extent, sizes) for extent in declared.shape)
        for argument, declared in zip(arguments, declared_specs(subject), strict=False)
    )
    return Block(arg_types=map(memref_type, specs)).args
