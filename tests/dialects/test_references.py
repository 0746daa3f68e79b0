"""A reference shares no logic with what it checks, and its samples show a mistake in either."""

import dataclasses
import inspect
import sys
import textwrap
from collections import defaultdict

import numpy as np
import pytest
from harness import graph_module, run
from sharing import is_empty, run_implementation, run_reference, used_by

import tegula
from tegula.dialects.ccuo import windows
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.ccuo.operators import (
    activations,
    attention,
    borders,
    casts,
    einsum,
    fourier,
    interpolation,
    layouts,
    random,
    recurrent,
    resizing,
    statistics,
    warping,
)
from tegula.dialects.ccuo.requirements import require_known
from tegula.support.errors import TegulaError
from tegula.support.tensors.elements import BF16, TensorSpec

CONTRACTS = tegula.contracts()


def samples_of(contract, element=None):
    draw = Draw(element or contract.elements[0], np.random.default_rng(0))
    return [sample for sample in contract.samples(draw) if not is_empty(*sample)]


def shared(samples):
    """Each name that some reference and some implementation use, with the references."""
    users = defaultdict(list)
    for operator, own in samples.items():
        for name in used_by(run_reference, own):
            users[name].append(operator)
    implementing = used_by(run_implementation, [x for own in samples.values() for x in own])
    return {name: users[name] for name in implementing & users.keys()}


@pytest.mark.full
def test_no_reference_shares_anything_with_any_implementation():
    """Any, since an implementation is also what the operators that it is made of do."""
    assert shared({name: samples_of(contract) for name, contract in CONTRACTS.items()}) == {}


@pytest.mark.full
def test_nothing_is_shared_for_other_types_either():
    def of_each_kind(contract):
        kinds = {(x.kind, x.is_narrow, x.bits < 32): x for x in contract.elements}
        return [sample for element in kinds.values() for sample in samples_of(contract, element)]

    assert shared({name: of_each_kind(contract) for name, contract in CONTRACTS.items()}) == {}


def edit(monkeypatch, owner, name, old, new):
    """Replace a piece of a function's source, for all that have imported it."""

    def plain(member):
        return inspect.unwrap(getattr(member, "fget", member))

    function, made = plain(getattr(owner, name)), {}
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    exec(f"from __future__ import annotations\n{source.replace(old, new)}", {}, made)
    monkeypatch.setattr(function, "__code__", plain(made[name]).__code__)


@pytest.mark.parametrize(
    ("contract", "old", "new", "name"),
    [
        (warping.GridSample, "return ", "self._coordinate(0, 2); return ", "GridSample._coordinate"),
        (activations.GeluTanh, "0.044715", "_CUBIC", "_CUBIC"),
        (statistics.ReduceVar, "(x,) = ", "self.length(operands[0].shape); (x,) = ", "Reduction.length"),
    ],
)  # fmt: skip
def test_sharing_is_found(contract, old, new, name, monkeypatch):
    edit(monkeypatch, contract, "reference", old, new)
    found = shared({contract.name: samples_of(contract)})
    assert [each.rpartition(":")[2] for each in found] == [name]


def test_a_shared_constant_of_a_class_is_found(monkeypatch):
    edit(monkeypatch, statistics.Combining, "reference", "self.ufunc", "COMBINING[self.combiner]")
    monkeypatch.setattr(statistics, "COMBINING", {"add": np.add}, raising=False)
    assert list(shared({"sum": samples_of(statistics.ReduceSum)})) == ["ReduceSum.combiner"]


def choices_of(samples):
    """For each list that `require_known` is given, the samples' attributes that it checks."""
    found = defaultdict(set)

    def on_call(frame, event, argument):
        given = frame.f_locals if frame.f_code is require_known.__code__ else None
        if given and given["value"] in vars(contract).values():
            found[frozenset(given["known"])].add(given["value"])

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        for contract, operands in samples:
            contract.results(list(map(TensorSpec.of, operands)))
    finally:
        sys.settrace(previous)
    return found


def test_samples_with_results_set_every_attribute_and_reach_every_choice():
    missing = []
    for name, contract in CONTRACTS.items():
        samples = samples_of(contract)
        drawn = {*contract.elements, *map(str, contract.elements)}  # Each has its own samples.
        for field in dataclasses.fields(contract):
            own = samples_of(contract, BF16) if field.name == "bfp16" else samples  # Needs bf16.
            values = {getattr(sample, field.name) for sample, _ in own}
            is_flag = isinstance(next(iter(values)), bool)
            if len(values) == 1 and (is_flag or field.default in values - drawn):
                missing.append(f"{name}: {field.name} is always {values.pop()}")
        for known, values in choices_of(samples).items():
            missing += [f"{name}: no sample has '{value}'" for value in known - values - drawn]
    assert not missing, "\n".join(missing)


def meets_contract(sample):
    """As it is decomposed, and its kernels are interpreted."""
    contract, operands = sample
    module = graph_module(lambda *xs: xs[0].graph.apply_all(contract, xs), *operands)
    tegula.apply(module, "decompose,fuse,ccuo-to-tile")
    results = run(tegula.compile(module, target="reference"), *operands)
    return contract.violation(operands, results) is None


MISTAKES = [
    ("resize", resizing.Resize, "_coordinates", "tables.counting(self.size, F64)", "tables.counting(self.size, F64)[::-1]"),
    ("grid_sample", interpolation, "sampled", "else period - 1", "else period"),
    ("avg_pool", windows.Sweep, "counted", "(0, self.padded)", "(0, self.reach)"),
    ("unfold", windows.SlidingWindow, "over", "pads[:rank], pads[rank:]", "pads[rank:], pads[:rank]"),
    ("resize", resizing.Resize, "_coordinates", "unscaled(size)) / 2", "unscaled(size))"),
    ("resize", resizing.Resize, "_coordinates", "size > 1, unscaled", "size > 0, unscaled"),
    ("resize", resizing.Resize, "_coordinates", "steps, i + 0.5", "steps, i"),
    ("resize", resizing.Resize, "_nearest", "self.rounding", "'round_prefer_floor'"),
    ("resize", resizing.Resize, "decompose", "F32) < 0)", "F32) < -1)"),
    ("resize", resizing.Resize, "_filter", "if self.antialias", "if False"),
    ("resize", resizing.Resize, "_filter", "if self.exclude_outside", "if False"),
    ("resize", resizing.Resize, "_filter", "self.cubic_a", "-0.75"),
    ("grid_sample", warping.GridSample, "_coordinate", "(extent - 1)", "extent"),
    ("grid_sample", interpolation, "sampled", "extent - 1 if corners else extent", "extent"),
    ("grid_sample", interpolation, "_neighbours", "(_CUBIC_A + 3)", "(_CUBIC_A + 2)"),
    ("affine_grid", warping.AffineGrid, "_line", "+ 1) /", ") /"),
    ("deform_conv", warping, "_unmoved", "- sweep.before", "- sweep.after"),
    ("avg_pool", windows.Sweep, "counted", "(self.before, self.before + self.extent)", "(0, self.extent)"),
    ("max_pool", windows.SlidingWindow, "unfolded", "np.pad(image, 1)", "np.pad(image, 1, 'edge')"),
    ("conv", windows.SlidingWindow, "over", "pads[:rank], pads[rank:]", "pads[rank:], pads[:rank]"),
    ("fold", windows.SlidingWindow, "over", "pads[:rank], pads[rank:]", "pads[rank:], pads[:rank]"),
    ("reduce_window", windows.Sweep, "at", "tap * self.dilation", "tap"),
    ("adaptive_max_pool", resizing.AdaptivePool, "bins", "(n + divisor - 1)", "n"),
    ("pad", borders.Pad, "_brought_in", 'self.mode == "wrap"', 'self.mode != "edge"'),
    ("trans_data", layouts, "_blocked", "(2, 4, 5, 0, 1, 3)", "(4, 5, 2, 0, 1, 3)"),
    ("einsum", einsum._Term, "of", "side, side + 1", "side, side"),
    ("dft", fourier, "_by_convolution", "sign * 2 * n", "2 * n"),
    ("reduce_var", statistics.ReduceVar, "decompose", "- self.correction", "+ self.correction"),
    ("rnn_cell", recurrent, "_parsed", "else defaults", "else defaults[::-1]"),
    ("cast", casts, "finite_limits", "min(high, largest)", "min(high, largest / 2)"),
    ("attention", attention.Attending, "window", "0 if self.causal", "1 if self.causal"),
    ("random_bits", random, "_threefry", "if group % 2", "if group % 3"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "owner", "function", "old", "new"),
    [
        pytest.param(*row, id=f"{row[0]}-{row[2]}", marks=pytest.mark.full if n else ())
        for n, row in enumerate(MISTAKES)
    ],
)  # fmt: skip
def test_a_mistake_in_an_implementation_breaks_the_contract(
    name, owner, function, old, new, monkeypatch
):
    samples = samples_of(CONTRACTS[name])
    edit(monkeypatch, owner, function, old, new)
    assert not all(map(meets_contract, samples))


def test_a_mistake_in_the_number_of_windows_is_refused(monkeypatch):
    samples = samples_of(CONTRACTS["max_pool"])
    edit(monkeypatch, windows.Sweep, "positions", "self.before + self.extent", "self.padded")
    with pytest.raises(TegulaError, match="must return the shape"):
        all(map(meets_contract, samples))


def test_without_a_mistake_the_same_check_passes():
    assert all(map(meets_contract, samples_of(CONTRACTS["unfold"])))
