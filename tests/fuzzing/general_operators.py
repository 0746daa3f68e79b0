"""Makes each sample of an operator general, with no table: it tries which extents can vary."""

import dataclasses
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

import tegula
from tegula.dialects.ccuo.contract import Contract, Draw
from tegula.dialects.ccuo.graph import Graph
from tegula.support.ir.assumptions import assumptions_of, recording_guards, set_assumptions
from tegula.support.ir.ir_types import tensor_type
from tegula.support.sizes import Size
from tegula.support.sizes.guards import Assumptions, assuming
from tegula.support.tensors.elements import FLOATS, I64, TensorSpec

_LOWERINGS = "decompose{all=true},ccuo-to-tile", "decompose,ccuo-to-tile"


class Slot(NamedTuple):
    """An axis of the operand at a position, or an integer of the attribute with a name."""

    owner: int | str
    axis: int | None


@dataclass(frozen=True)
class Dimension:
    """Slots that vary together. Each is the size times its factor."""

    factors: dict[Slot, int]
    sampled: int


@dataclass(frozen=True)
class GeneralSample:
    contract: Contract
    arrays: list
    dimensions: dict[str, Dimension]

    @property
    def sampled(self):
        return {name: each.sampled for name, each in self.dimensions.items()}

    def at(self, sizes):
        """The contract and its operands' types."""
        numbers = {
            slot: factor * sizes[name]
            for name, dimension in self.dimensions.items()
            for slot, factor in dimension.factors.items()
        }
        return _replaced(self.contract, self.arrays, numbers)

    def without(self, names):
        kept = {name: each for name, each in self.dimensions.items() if name not in names}
        return dataclasses.replace(self, dimensions=kept)

    def owners(self, name):
        """The names of the operands and attributes that have this size."""
        operands = [operand.removeprefix("*") for operand in self.contract.operands]
        owners = (slot.owner for slot in self.dimensions[name].factors)
        return {x if isinstance(x, str) else operands[min(x, len(operands) - 1)] for x in owners}

    def operands_at(self, sizes, rng):
        """Of the sample's own elements, which suit the operator, but for indices."""
        contract, specs = self.at(sizes)
        limits, operands = contract.index_limits(specs), []
        for position, (array, spec) in enumerate(zip(self.arrays, specs, strict=True)):
            if position in limits:
                array = rng.integers(0, max(limits[position], 1), spec.shape).astype(array.dtype)
            elif not array.size:
                array = Draw(spec.element, rng)(spec.shape)
            for axis, (old, new) in enumerate(zip(array.shape, spec.shape, strict=True)):
                array = array if old == new else array.take(rng.integers(0, old, new), axis)
            if spec.element in FLOATS:  # Repeated terms would all round the same way.
                array = (array * rng.uniform(0.5, 1, spec.shape)).astype(array.dtype)
            operands.append(np.array(array))
        return operands


def _replaced(contract, arrays, numbers):
    def each(owner, values):
        return tuple(numbers.get(Slot(owner, axis), x) for axis, x in enumerate(values))

    fields = {
        name: each(name, x) if isinstance(x, tuple) else numbers.get(Slot(name, None), x)
        for name, x in vars(contract).items()
    }
    specs = [TensorSpec.of(x).reshaped(each(n, x.shape)) for n, x in enumerate(arrays)]
    return type(contract)(**fields), specs


def results_or_none(contract, specs):
    try:
        return contract.results(specs)
    except tegula.TegulaError:
        return None


def _slots(contract, arrays):
    slots = {Slot(n, axis): x for n, a in enumerate(arrays) for axis, x in enumerate(a.shape)}
    for name, field in vars(contract).items():
        entries = enumerate(field) if isinstance(field, tuple) else [(None, field)]
        slots |= {Slot(name, axis): x for axis, x in entries if type(x) is int and x >= 0}
    return slots


def _candidates(slots):
    """Equal extents that become a size, and then sets of extents that become its multiples."""
    alike = [[slot for slot in slots if slots[slot] == x] for x in sorted(set(slots.values()))]
    equal = [
        group
        for count in range(1, max(map(len, alike), default=0) + 1)
        for members in alike
        for group in itertools.islice(itertools.combinations(members, count), 500)
    ]
    for group in equal:
        yield Dimension(dict.fromkeys(group, 1), slots[group[0]])
    leading = tuple(slot for slot in slots if slot.axis == 0 and isinstance(slot.owner, int))
    with_leading = [(*leading, slot) for slot in slots if slot not in leading]
    for group in (*equal, *with_leading, *itertools.combinations(slots, 2)):
        if any(slots[slot] > 1 for slot in group) and all(slots[slot] for slot in group):
            yield Dimension({slot: slots[slot] for slot in group}, 1)


def _varies(contract, arrays, dimension):
    """Whether other values are valid. An attribute counts only if a result grows as it does."""

    def extents(size):
        numbers = {slot: factor * size for slot, factor in dimension.factors.items()}
        results = results_or_none(*_replaced(contract, arrays, numbers))
        return results and [0, *(extent for result in results for extent in result.shape)]

    size = dimension.sampled
    tried = (x for x in (size + 37, size + 1, size - 1, 1, 0) if x >= 0 and x != size)
    valid = list(itertools.islice(filter(extents, dict.fromkeys(tried)), 2))
    if len(valid) < 2 or any("ax" in str(slot.owner) for slot in dimension.factors):
        return False
    if valid[0] != size + 37:  # Another extent limits it, or it only stays within a block.
        with assuming(Assumptions({"n": size})):
            if not extents(Size.named("n")):
                return False
    growth = [a - b for a, b in zip(*map(extents, valid), strict=False)]
    attributes = [x for slot, x in dimension.factors.items() if isinstance(slot.owner, str)]
    return all(factor * (valid[0] - valid[1]) in growth for factor in attributes)


def general_samples(contract):
    """Their names differ, also from those of other operators."""
    samples = contract.samples(Draw(contract.elements[0], np.random.default_rng(0)))
    for number, (instance, arrays) in enumerate(samples):
        sample, taken = GeneralSample(instance, list(arrays), {}), set()
        for dimension in _candidates(_slots(instance, arrays)):
            if taken.isdisjoint(dimension.factors) and _varies(instance, arrays, dimension):
                sample.dimensions[f"{contract.name}_{number}_{len(sample.dimensions)}"] = dimension
                taken.update(dimension.factors)
        yield sample


def module_of(samples, typical=None):
    """Its inputs are an empty tensor for each size, which gives its value, and the operands."""
    sizes = {name: Size.named(name) for sample in samples for name in sample.dimensions}
    calls = [sample.at(sizes) for sample in samples]
    specs = [TensorSpec((size, 0), I64) for size in sizes.values()]
    specs += [spec for _, own in calls for spec in own]
    block, module = Block(arg_types=map(tensor_type, specs)), ModuleOp([])
    set_assumptions(module, Assumptions(typical))
    graph, results = Graph(block.add_op), []
    operands = map(graph.tensor, block.args[len(sizes) :])
    with recording_guards(module):
        for contract, own in calls:
            results += graph.apply_all(contract, [next(operands) for _ in own])
    block.add_op(func.ReturnOp(*(result.value for result in results)))
    signature = block.arg_types, [result.value.type for result in results]
    module.body.block.add_op(func.FuncOp("main", signature, Region(block)))
    return module


def guards_of(sample):
    """From its decomposition, and from its kernel if it has both."""
    module, guards = module_of([sample], sample.sampled), []
    has_both = hasattr(sample.contract, "kernel") and hasattr(sample.contract, "decompose")
    for lowering in _LOWERINGS[not has_both :]:
        tegula.apply(lowered := module.clone(), lowering)
        guards += assumptions_of(lowered).guards
    return guards


def unpinned(sample):
    """Without the sizes that get other guards than requirements; its guards; and those sizes."""
    general = sample
    while True:
        guards = guards_of(general)
        if not (asked := [guard for guard in guards if not guard.message]):
            return general, guards, sample.dimensions.keys() - general.dimensions.keys()
        general = general.without({min(asked[0].condition.difference.names)})
