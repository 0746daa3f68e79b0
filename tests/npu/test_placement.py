"""What goes on an overlay, what is divided for it, and what is left to the host."""

import itertools

import numpy as np
import pytest
from harness import graph_module, run
from hypothesis import given
from hypothesis import strategies as st

import tegula
from tegula.backends.runtime.profile import Layer
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.dialects.ccuo.region_ops import FusionOp
from tegula.dialects.ccuo.regions import fused
from tegula.dialects.program.npu_overlay import Overlay
from tegula.dialects.task.ops import LaunchOp
from tegula.driver.single_pass import run_pass
from tegula.lowering.npu_offload import offers
from tegula.passes.aie.costs.overlay_choice import Demand, best_overlay
from tegula.passes.graph.cutting import cut_fusion, cutting_points
from tegula.support.ir.rewriting import ops_in
from tegula.support.ir.watching import Watch
from tegula.support.maths.alternation import fewest_alternations
from tegula.support.tensors.elements import BF16, F32, F64, I8

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def product(a, b):
    return a.graph.apply(Matmul(), a, b)


def checked(write, *inputs, **options):
    """The run on npu1, which gives what the reference does."""
    module = graph_module(write, *inputs)
    expected = run(tegula.compile(module, target="reference"), *inputs)
    model = tegula.compile(module, target="npu1", precision="keep", **options)
    profile = model.profile({f"arg{n}": x for n, x in enumerate(inputs)}, strict=True)
    for actual, wanted in zip(profile.outputs.values(), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 0, 1e-5 * np.abs(wanted).max())
    return profile


def on_array(profile):
    return [name for x in profile.timings if x.simulated for name in x.launch.operators]


def placed(module, target="npu1"):
    """Each launch's operators and its configuration, or None on the host; and the remarks."""
    remarks = []
    for each in tegula.pipeline(target).stop(after="npu-configure"):
        run_pass(each, module, watch := Watch(explains=True))
        remarks += (remark.message for remark in watch.all_remarks())
    kernels = (launch.resolve().attributes for launch in ops_in(module, LaunchOp))
    launches = [
        (x["task.operators"].data, x["npu.overlay"].data["number"].value.data if "npu.overlay" in x else None)
        for x in kernels
    ]  # fmt: skip
    return launches, "\n".join(remarks)


def test_a_product_runs_on_the_array_although_its_fusion_is_refused():
    a, b = normal(2, 16, 16).astype(BF16.dtype)
    profile = checked(lambda a, b: product(a, b).cast(F64).op("tanh"), a, b, force_npu=True)
    assert on_array(profile) == ["matmul"]


@pytest.mark.full
def test_rows_that_are_not_whole_words_are_padded_for_the_array():
    a, b = (RNG.integers(-99, 99, shape, np.int8) for shape in [(9, 1201), (1201, 67)])
    profile = checked(lambda a, b: product(a, b) * 3, a, b, force_npu=True)
    assert "matmul" in on_array(profile) and any(
        "pad" in x.launch.operators for x in profile.timings
    )


@pytest.mark.full
def test_a_fusion_means_the_same_wherever_it_is_cut():
    def write(operands):
        x, w, scale = operands
        normed = (x + 1).op("rmsnorm", scale, axis=1)
        c = product(normed.transpose((1, 0)).transpose((1, 0)), w.transpose((1, 0))) + scale
        return c, c.op("relu") * 2

    inputs = normal(3, 8), normal(8, 8), normal(8)
    module = graph_module(lambda *operands: fused(operands, write), *inputs)
    expected = run(tegula.compile(module, target="reference"), *inputs)
    (fusion,) = ops_in(module, FusionOp)
    points = cutting_points(fusion)
    assert len(points) >= 4
    for chosen in itertools.product([False, True], repeat=len(points)):
        cuts, copy = list(itertools.compress(points, chosen)), module.clone()
        assert len(cut_fusion(*ops_in(copy, FusionOp), cuts)) == len(cuts) + 1
        copy.verify()
        assert all(map(np.array_equal, run(tegula.compile(copy, target="reference"), *inputs), expected))  # fmt: skip


def test_work_that_needs_the_host_moves_out_from_between_launches():
    def write(x, wide):
        first = x.op("exp").op("softmax", axis=1)
        aside = first.cast(F64).op("sort", axis=1)
        return aside, first + wide.op("cumsum", axis=1).cast(F32)

    profile = checked(write, normal(4, 16), normal(4, 16).astype(np.float64), force_npu=True)
    assert {"softmax", "add"} <= set(on_array(profile)) and profile.dispatches == 1


def test_a_cheap_kernel_goes_to_the_array_only_between_products():
    def write(a, b):
        hidden = product(a, b).cast(F32).op("softmax", axis=1)
        return product((hidden * 100).cast(I8), b)

    launches, _ = placed(graph_module(write, "128x512xi8", "512x512xi8"))
    assert {number for _, number in launches} == {0}
    alone = graph_module(lambda x: x.op("softmax", axis=1), "8x512xf32")
    assert placed(alone)[0] == [("softmax", None)]


def test_a_kernel_whose_schedule_is_refused_goes_back_to_the_host(monkeypatch):
    def refuse(*_, **__):
        raise tegula.TegulaError("no run is a whole word")

    monkeypatch.setattr(offers, "PhasePlan", refuse)
    launches, remarks = placed(graph_module(product, *["32x32xi8"] * 2), "force-npu,npu1")
    assert launches == [("matmul", None)]
    assert "the kernel matmul stays on the host: no run is a whole word" in remarks


@pytest.fixture
def small_cores(tmp_path):
    """The file of a device with room for so many bytes of program."""

    def device(size):
        (path := tmp_path / "small.toml").write_text(f"program_bytes = {size}")
        return str(path)

    return device


def three_functions(x, y, z):
    return [
        x.op(f).op(f).op(f).op(f) for x, f in zip((x, y, z), ("tanh", "erf", "sin"), strict=True)
    ]


def test_programs_that_do_not_fit_get_further_configurations(small_cores):
    inputs = normal(3, 64)
    profile = checked(three_functions, *inputs, force_npu=True, device=small_cores(2700))
    assert on_array(profile)[::4] == ["tanh", "erf", "sin"]
    assert 1 < Layer.of("", profile.timings).loads == profile.dispatches


@pytest.mark.full
@pytest.mark.parametrize(("count", "is_reloaded"), [(1 << 16, False), (1 << 24, True)])
def test_a_reload_is_chosen_only_if_the_host_is_slower(count, is_reloaded, small_cores):
    module = graph_module(three_functions, *[f"{n}xf32" for n in (2 * count, 2 * count, count)])
    launches, remarks = placed(module, f"npu2{{device={small_cores(2700)}}}")
    numbers = {number for _, number in launches}
    assert 0 in numbers and (1 in numbers) == is_reloaded == (None not in numbers)
    assert ("loaded again" if is_reloaded else "no room for its program") in remarks


@st.composite
def graphs(draw):
    sides = draw(st.lists(st.sampled_from([False, True, None]), max_size=6))
    return sides, [[m for m in range(n) if draw(st.booleans())] for n in range(len(sides))]


@given(graphs())
def test_no_order_has_fewer_dispatches(graph):
    sides, after = graph

    def dispatches(order):
        fixed = (sides[step] for step in order if sides[step] is not None)
        return sum(side for side, _ in itertools.groupby(fixed))

    def is_valid(order):
        return all(order.index(m) < order.index(n) for n in order for m in after[n])

    order = fewest_alternations(sides, after)
    orders = filter(is_valid, itertools.permutations(range(len(sides))))
    assert sorted(order) == list(range(len(sides))) and is_valid(order)
    assert dispatches(order) == min(map(dispatches, orders))


def test_an_overlay_may_combine_what_two_kernels_propose():
    wide, deep = Overlay(row_bytes=8192), Overlay(result_bytes=4096)
    rows = Demand([wide], lambda x: 8192 / x.row_bytes, launches=2, otherwise=9)
    results = Demand([deep], lambda x: 4096 / x.result_bytes, launches=1, otherwise=9)
    assert best_overlay([rows, results]) == Overlay(row_bytes=8192, result_bytes=4096)
    # Where they exclude each other, the kernel that loses less is left to the host.
    jealous = rows._replace(seconds=lambda x: 1 if x == wide else np.inf, otherwise=2)
    assert best_overlay([jealous, results]) == deep
    assert best_overlay([jealous._replace(otherwise=3), results]) == wide
