"""Instructions on a device: their check, and the GEMM for tensor cores with and without those."""

import dataclasses

import numpy as np
import pytest
from gpu_gemm import Product
from gpu_harness import oclgrind_reports
from harness import graph_module, run
from hypothesis import given, settings
from nvrtc import ptx_of
from ptx_model import modelled
from tensor_cores import (
    EXAMPLES,
    instructions_of,
    products,
    reversed_by,
    reversing,
    stopped_before,
    subtracting,
    tiling,
)

import tegula
from tegula import TegulaError, kernel
from tegula.backends.gpu.code import compile_kernels, source_of
from tegula.backends.gpu.executor import program_in
from tegula.backends.gpu.instructions import INSTRUCTIONS, PRODUCTS, Mma
from tegula.backends.gpu.opencl import chosen_device
from tegula.backends.gpu.probes import require_passing
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.dialects.ccuo.tolerance import is_biased, worst_mismatch
from tegula.dialects.program.module import MAY_FLUSH
from tegula.dialects.tile.instructions.meaning import WindowLayout
from tegula.dialects.tile.instructions.selection import Use
from tegula.lowering.to_opencl.probes import probes_for
from tegula.passes.gpu.phases import gpu_kernels
from tegula.support.ir.ir_types import spec_of
from tegula.support.tensors.elements import BF16, F16, F32, convert

pytestmark = pytest.mark.full
WRONG = "the instruction '{}' does not compute its meaning"


@pytest.fixture
def with_tensor_cores():
    if not chosen_device().description.offers("sm_80"):
        pytest.skip("the device has no tensor cores")


def test_a_users_instructions_run_once_they_pass_their_check():
    a, b, c = np.arange(64, dtype="f4") * 3, np.arange(64, dtype="f4"), np.zeros(64, "f4")
    subtracting().compile(target="gpu")(a, b, c)
    assert c.tolist() == list(range(0, 128, 2))
    assert "31 - get_local_id(0)" in reversing().emit("opencl", device="generic")
    assert reversed_by(reversing().compile(target="gpu", device="generic"))


@pytest.mark.parametrize(
    "text, message",
    [
        ("$own[0] = $shared[get_local_id(0) % 32];", WRONG.format("reverse")),
        ("$own[0] = $shared[31 - get_local_id(0) % 32]++;", WRONG.format("reverse")),
        ("$own[0] = nonsense;", "cannot compile the lowering of 'reverse'"),
    ],
)
def test_a_wrong_lowering_is_an_error(text, message):
    with pytest.raises(TegulaError, match=message):
        reversed_by(reversing(text).compile(target="gpu", device="generic"))


def test_a_saved_model_checks_its_instructions_where_it_is_loaded(tmp_path):
    subtracting("for (int j = 0; j < 4; j++) $c[j] = fdim($a[j], $b[j]);")

    @kernel.schedule("sub", device="gpu")
    def with_the_instruction(loops, machine):
        (name,) = loops.loop_names
        loops = loops.tile({name: (8, 4)}).tensorize(f"{name}.2", "sub")
        return loops.bind(f"{name}.0", "workgroup").bind(f"{name}.1", "thread")

    module = graph_module(lambda a, b: a - b, "64xf32", "64xf32")
    model = tegula.compile(module, target="gpu", device="generic")
    assert instructions_of(model) == {"sub"}
    model.save(tmp_path / "m.tgm")
    with pytest.raises(TegulaError, match=WRONG.format("sub")):
        run(tegula.load(tmp_path / "m.tgm"), *[np.zeros(64, "f4")] * 2)


def test_without_tensor_cores_their_schedule_runs_as_loops_and_has_no_race():
    product = Product(17, 24, 20, element="bf16", parameters=tiling(32, 16, 16, 2, 4, 1))
    module = stopped_before(product.module(), "map-threads")
    assert 'instruction "mma.bf16"' in str(module)
    product.check(model := tegula.compile(module.clone(), target="gpu", device="generic"))
    assert not instructions_of(model)
    assert oclgrind_reports([(module, product.operands({}))], uninitialized=False) == [""]


@pytest.mark.parametrize("name", ["along K", "parts"])
def test_nvrtc_compiles_the_instructions(name):
    module = stopped_before(EXAMPLES[name].module(), "tile-to-vector")
    ptx = ptx_of(source_of(gpu_kernels(module), as_cuda=True))
    assert "mma.sync.aligned.m16n8k" in ptx and "ldmatrix.sync.aligned" in ptx
    assert ".local" not in ptx  # Which is what PTX calls private arrays that are not in registers.


def run_probe(probe):
    """A device without tensor cores runs the text on a model of them."""
    if not (device := chosen_device()).description.offers("sm_80"):
        probe = dataclasses.replace(probe, source=modelled(probe.source))
    require_passing(probe, device)


def check(instruction):
    layouts = [WindowLayout.dense(spec_of(x).shape) for x in instruction.nest.kernel.args]
    for number in instruction.fragments:
        layouts[number] = layouts[number]._replace(strides=(0, *layouts[number].strides[1:]))
    (probe,) = probes_for([Use(instruction, instruction.forms[0], tuple(layouts))])
    run_probe(probe)


def test_a_program_has_probes_for_its_own_layouts():
    module = stopped_before(EXAMPLES["tails"].module(), "tile-to-vector")
    probes = program_in(compile_kernels(gpu_kernels(module))).probes
    assert sorted(probe.instruction for probe in probes) == ["ldmatrix.bf16", "mma.bf16"]
    for probe in probes:
        run_probe(probe)


@pytest.mark.parametrize("instruction", INSTRUCTIONS, ids=lambda each: each.name)
def test_each_of_ours_passes_its_check(instruction):
    check(instruction)


@pytest.mark.parametrize(
    "right, wrong",
    [
        ("%4, %5, %6, %7", "%4, %6, %5, %7"),
        ("%8, %9", "%9, %8"),
        ("%0, %1, %2, %3", "%0, %2, %1, %3"),
    ],
)
def test_a_wrong_layout_fails_the_check(right, wrong):
    ours = PRODUCTS[Mma(BF16, BF16, F32)]
    forms = [kernel.Form("sm_80", ours.forms[0].lowering.replace(right, wrong))]
    with pytest.raises(TegulaError, match=WRONG.format("mma.bf16")):
        check(dataclasses.replace(ours, forms=forms))


def assert_right_with_tensor_cores(product):
    product.check(model := tegula.compile(product.module(), target="gpu"))
    assert f"mma.{product.element}" in instructions_of(model)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_on_tensor_cores(name, with_tensor_cores):
    assert_right_with_tensor_cores(EXAMPLES[name])


@settings(max_examples=10)
@given(product=products())
def test_drawn_products_on_tensor_cores(with_tensor_cores, product):
    assert_right_with_tensor_cores(product)


_LEAST = {BF16: 2.0**-133, F16: 2.0**-24}
_SPECIAL, _SHARES = (1, 0, np.inf, -np.inf, np.nan), (0.9, 0.097, 0.001, 0.001, 0.001)
_VALUES = {
    "normal": lambda rng, shape, _: rng.standard_normal(shape),
    "positive": lambda rng, shape, _: rng.uniform(0.5, 1, shape),
    "wide": lambda rng, shape, _: rng.standard_normal(shape) * 2.0 ** rng.integers(0, 12, shape),
    "subnormal": lambda rng, shape, element: rng.integers(-99, 99, shape) * _LEAST[element],
    "special": lambda rng, shape, _: rng.choice(_SPECIAL, shape, p=_SHARES),
}


@pytest.mark.parametrize("element", [BF16, F16], ids=str)
@pytest.mark.parametrize("k", [3, 16, 40, 1024, 32768])
def test_their_sums_keep_to_the_contract(element, k, with_tensor_cores):
    """Tensor cores truncate and lose bits of subnormal factors, so by default floats get none."""
    rng, shapes, matmul = np.random.default_rng(0), ((256, k), (k, 256)), Matmul()
    product = Product(256, k, 256, element=element.name, parameters={"parts": 1})
    (module := product.module()).attributes.pop(MAY_FLUSH)
    default, model = (tegula.compile(x, target="gpu") for x in (module, product.module()))
    assert bool(instructions_of(model)) == (k >= 16)
    for kinds in [(x, x) for x in _VALUES if x != "subnormal"] + [("subnormal", "wide")]:
        drawn = (_VALUES[x](rng, shape, element) for x, shape in zip(kinds, shapes, strict=True))
        operands = [convert(values, element) for values in drawn]
        assert matmul.violation(operands, run(default, *operands)) is None, kinds
        if "subnormal" in kinds:  # Which `may_flush` exempts.
            continue
        (result,), (expected,) = run(model, *operands), matmul.evaluate(operands)
        bound = matmul.error_bound(operands, expected)
        assert worst_mismatch(result, expected, bound) is None, kinds
        assert kinds[0] != "normal" or not is_biased(result, expected, bound)
