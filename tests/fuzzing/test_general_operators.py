"""Every operator's general program is compared with its static ones, under guard pages.

Kernels run as native code. An operator without one is decomposed, and its parts run on `reference`.
With TEGULA_LONG_RUN=1 all is native, for each sample of an operator, and at many more sizes.
"""

import functools
import math
import os

import numpy as np
import pytest
from harness import graph_module, run
from hypothesis import given, settings
from hypothesis import strategies as st

import tegula
from fuzzing.general_operators import general_samples, module_of, results_or_none, unpinned
from fuzzing.guard_pages import guarded
from tegula.dialects.ccuo.contract import Anchor, Inlinable, Pointwise
from tegula.dialects.ccuo.operators.winograd import WinogradConv, planes_by_panel

_IS_LONG_RUN = bool(os.environ.get("TEGULA_LONG_RUN"))
_SIZES = 0, 1, 2, 3, 7, 17, 67, 131, 300
_MOST_ELEMENTS = 20_000
_OPERATORS_AT_ONCE = 12
_POINTWISE = (
    "add",
    "cast",
    "exp",
    "select",
)  # The others share their loops, and never see an extent.
# Its padding is explicit, so to its `conv` an empty image is one that the window does not fit.
_REFUSE_EMPTY_RESULTS = {"int8_conv"}
# A hidden key's value, which is in their third operand, may give NaN if it is not finite.
_ATTENTIONS = {"attention", "flash_attention", "mla_attention", "paged_attention"}


def _groups():
    by_target = {"cpu": [], "reference": []}
    for name, contract in sorted(tegula.contracts().items()):
        if issubclass(contract, Pointwise) and not (_IS_LONG_RUN or name in _POINTWISE):
            continue
        is_native = _IS_LONG_RUN or issubclass(contract, Anchor | Inlinable)
        by_target["cpu" if is_native else "reference"].append(name)
    for target, names in by_target.items():
        for start in range(0, len(names), _OPERATORS_AT_ONCE):
            group = names[start : start + _OPERATORS_AT_ONCE]
            yield pytest.param(group, target, id=f"{target}-{group[0]}-{group[-1]}")


def _rank(sample):
    return sum(array.size > 0 for array in sample.arrays), len(sample.dimensions)


@functools.cache
def _cases(name):
    samples = sorted(general_samples(tegula.contracts()[name]), key=_rank, reverse=True)
    return [(sample, *unpinned(sample)) for sample in samples[: None if _IS_LONG_RUN else 1]]


def _check_declaration(name):
    declared = dict(tegula.contracts()[name].static_axes).keys()
    pinned = [sample.owners(size) for sample, _, _, sizes in _cases(name) for size in sizes]
    assert all(owners & declared for owners in pinned), f"{name} needs static_axes for {pinned}"
    assert declared <= set().union(*pinned), f"{name} is more general than it says"


def _walk(sample, guards, wanted):
    """From the sampled sizes towards those wanted, one at a time, while they are valid.

    On the way, the guards must refuse just the sizes that the static operator does.
    """
    sizes = sample.sampled
    for name, size in wanted:
        contract, specs = sample.at(moved := sizes | {name: size})
        results = results_or_none(contract, specs)
        if failed := [guard for guard in guards if not guard.condition.holds(moved.__getitem__)]:
            is_known = contract.name in _REFUSE_EMPTY_RESULTS and results and not results[0].count
            assert is_known or not results, (contract, specs, failed[0].failure(moved))
            continue
        assert results, f"no guard refuses {contract} of {specs}"
        counts = (math.prod(extent or 1 for extent in spec.shape) for spec in (*specs, *results))
        sizes = moved if max(counts) <= _MOST_ELEMENTS else sizes
    return sizes


def _call(sample, guards, choose, rng):
    """Sizes and operands. They are the sample's own if the drawn ones are an error at run time."""
    wanted = [(name, choose()) for name in rng.permutation(list(sample.dimensions)).tolist()]
    sizes = _walk(sample, guards, wanted)
    operands = sample.operands_at(sizes, rng)
    contract, specs = sample.at(sizes)
    if isinstance(contract, WinogradConv):  # Its planes must follow from its filters.
        with np.errstate(all="ignore"):
            operands[2] = planes_by_panel(operands[1])
    if any(limit < 1 and operands[n].size for n, limit in contract.index_limits(specs).items()):
        return sample.sampled, sample.arrays
    try:
        contract.evaluate(operands)
    except tegula.TegulaError:
        return sample.sampled, sample.arrays
    return sizes, operands


def _is_same(a, b):
    return (a == b) | ((a != a) & (b != b))


def _ignores_non_finite(contract, operands, results):
    """For each result, the elements that are right whatever replaces values that are not finite."""
    verdicts = []
    for number in 0, 3:
        finite = list(operands)
        finite[2] = np.nan_to_num(operands[2], nan=number, posinf=number, neginf=number)
        pairs = zip(results, contract.evaluate(finite), strict=True)
        verdicts.append([abs(a - b) <= contract.error_bound(finite, b) for a, b in pairs])
    return [a & b for a, b in zip(*verdicts, strict=True)]


def _compare(contract, operands, results):
    """Each element is within the contract's tolerance, or just what the static program gives.

    The static one is off, too, where partial products overflow or tiny weights are flushed to 0.
    """
    if not contract.violation(operands, results):
        return
    static = graph_module(lambda *x: x[0].graph.apply_all(contract, x), *operands)
    settled = list(map(_is_same, results, run(tegula.compile(static), *operands)))
    expected = contract.evaluate(operands)
    if contract.name in _ATTENTIONS:
        with np.errstate(invalid="ignore"):
            ignored = _ignores_non_finite(contract, operands, results)
        settled = [a | b & np.isnan(x) for a, b, x in zip(settled, ignored, expected, strict=True)]
    violation = contract.violation(operands, list(map(np.where, settled, expected, results)))
    assert not violation, f"{contract} of {[operand.shape for operand in operands]}: {violation}"


@pytest.mark.full
@pytest.mark.parametrize(("names", "target"), list(_groups()))
def test_a_general_program_gives_what_the_static_ones_do(names, target, caplog):
    for name in names:
        _check_declaration(name)
    cases = [case[1:3] for name in names for case in _cases(name)]
    module = module_of([sample for sample, _ in cases])
    if target == "reference":
        tegula.apply(module, "decompose{all=true}")
    model = tegula.compile(module, target=target)

    def check(choose, seed):
        rng = np.random.default_rng(seed)
        calls = [
            _call(sample, guards, functools.partial(choose, rng), rng) for sample, guards in cases
        ]
        inputs = [np.empty((size, 0), np.int64) for sizes, _ in calls for size in sizes.values()]
        inputs += [operand for _, operands in calls for operand in operands]
        with guarded(("end", "start")[seed % 2]):
            outputs = iter(run(model, *inputs))
        for (sample, _), (sizes, operands) in zip(cases, calls, strict=True):
            contract, specs = sample.at(sizes)
            _compare(contract, operands, [next(outputs) for _ in contract.results(specs)])

    for size in (0, 1, 7, 131):
        check(lambda _, size=size: size, 0)

    @settings(max_examples=40 if _IS_LONG_RUN else 3)
    @given(st.lists(st.sampled_from(_SIZES), min_size=2, max_size=5), st.integers(0, 2**32))
    def at_mixed_sizes(sizes, seed):
        check(lambda rng: int(rng.choice(sizes)), seed)

    at_mixed_sizes()
    assert not caplog.messages, "static programs stood in for the general one"
