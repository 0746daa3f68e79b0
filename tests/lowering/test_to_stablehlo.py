"""Exports run in XLA, which shares nothing with Tegula, and on `reference` by way of the importer.

With TEGULA_LONG_RUN=1 the importer takes every operator, in every type.
"""

import contextlib
import functools
import itertools
import os
import random
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import random_kernels
from fuzzing.general_operators import general_samples, module_of, unpinned
from harness import graph_module, model_of, parse, run, tegula_opt, to_text
from random_kernels import PLAIN, TRACED
from xdsl.dialects import test
from xla import run_in_xla

import tegula
from tegula import kernel
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.stablehlo import OPS
from tegula.passes import register, rule
from tegula.support.tensors.elements import F32, Element

_IS_LONG_RUN = bool(os.environ.get("TEGULA_LONG_RUN"))
CONTRACTS = tegula.contracts()
# Where StableHLO's own meaning differs, or is left open.
EDGES = [
    (name, Element.named(element))
    for names, elements in [
        ("div rem floor_div shift_left shift_right cast matmul conv", "i8 ui64"),
        ("reduce reduce_window cumsum scatter matmul conv softmax sort cast", "bf16"),
        ("scatter argsort compare bit_not", "i1"),
        ("cast gather pad", "f8E4M3FN i4"),
    ]
    for name in names.split()
    for element in elements.split()
]
DIVIDE_EXACTLY = "dynamic_quantize", "fp8_block_quantize"
FIRST_TYPES = [(name, contract.elements[0]) for name, contract in CONTRACTS.items()]
ALL_TYPES = [(name, x) for name, contract in CONTRACTS.items() for x in contract.elements]


def exported(module, options=""):
    tegula.apply(module, f"ccuo-to-stablehlo{options}")
    return to_text(module)


def run_on_reference(text, *arrays):
    return run(tegula.compile(parse(text), target="reference"), *arrays)


RUNNERS = [run_on_reference, pytest.param(run_in_xla, marks=pytest.mark.full)]


def samples_of(name, element):
    return list(CONTRACTS[name].samples(Draw(element, np.random.default_rng(0))))


def results_of(samples, runner):
    """Each sample with its results, from one module that has them all."""
    arrays = [array for _, operands in samples for array in operands] or [np.zeros(1)]

    def write(*tensors):
        remaining, graph = iter(tensors), tensors[0].graph
        calls = (graph.apply_all(x, [next(remaining) for _ in own]) for x, own in samples)
        return [result for results in calls for result in results]

    results = iter(runner(exported(graph_module(write, *arrays)), *arrays))
    return [(x, own, [next(results) for _ in x.evaluate(own)]) for x, own in samples]


@pytest.mark.parametrize(("name", "element"), ALL_TYPES if _IS_LONG_RUN else EDGES, ids=str)
def test_an_export_that_is_imported_again_meets_the_contract(name, element):
    for sample, operands, results in results_of(samples_of(name, element), run_on_reference):
        assert sample.violation(operands, results) is None, sample


def is_subnormal(array):
    element = Element.of(array.dtype)
    if not element.is_float:
        return np.zeros(array.shape, bool)
    magnitudes = np.abs(array.astype(np.float64))
    least = ml_dtypes.finfo((element if element.bits > F32.bits else F32).dtype).smallest_normal
    return (magnitudes > 0) & (magnitudes < least)


def suits_xla(sample, operands):
    """Its CPU has no floats of 6 bits, and takes subnormal numbers as 0."""
    arrays = *operands, *sample.evaluate(operands)
    has_six_bits = any(Element.of(array.dtype).bits == 6 for array in arrays)
    return not has_six_bits and not any(is_subnormal(array).any() for array in arrays)


@pytest.mark.full
@pytest.mark.parametrize(("name", "element"), FIRST_TYPES + EDGES, ids=str)
def test_an_export_meets_the_contract_in_xla(name, element):
    samples = samples_of(name, element)
    xla = functools.partial(run_in_xla, literally=name in DIVIDE_EXACTLY)
    for runner, suits in (xla, True), (run_on_reference, False):
        own = [sample for sample in samples if suits_xla(*sample) == suits]
        for sample, operands, results in results_of(own, runner) if own else ():
            assert sample.violation(operands, results) is None, sample


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *itertools.product(
            ["reshape", "slice", "pad", "gather", "scatter", "topk", "conv", "roll"],
            ["", "{for_iree=true}"],
        ),
        ("cumsum", ""),  # It is a loop, which is refused for IREE.
    ],
)
def test_symbolic_sizes_in_xla(name, options):
    general = general_samples(CONTRACTS[name])
    samples = [unpinned(x)[0] for x in general if all(array.size for array in x.arrays)][:3]
    sizes = {name: size for sample in samples for name, size in sample.sampled.items()}
    text = exported(module_of(samples, sizes), options)
    assert "get_dimension_size" in text
    assert not options or not any(f"dynamic_{x} " in text for x in ("reshape", "gather", "pad"))
    text = re.sub(r"tensor.reshape (%\w+)\((%\w+)\)", r"stablehlo.dynamic_reshape \1, \2", text)
    arrays = [np.zeros((size, 0), np.int64) for size in sizes.values()]
    results = iter(run_in_xla(text, *arrays, *(x for sample in samples for x in sample.arrays)))
    for sample in samples:
        own = [next(results) for _ in sample.contract.evaluate(sample.arrays)]
        assert sample.contract.violation(sample.arrays, own) is None, sample.contract


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_size_is_solved_from_an_inputs_extent(runner):
    module = parse("""
        func.func @main(%x: tensor<?xf32, "2 * n + 1">) -> tensor<?xi64, "n"> {
          %y = ccuo.iota {axis = 0} : tensor<?xi64, "n">
          return %y : tensor<?xi64, "n">
        }""")
    assert runner(exported(module), np.zeros(7, np.float32))[0].tolist() == [0, 1, 2]


def test_a_size_may_come_from_data():
    module = parse("""
        func.func @main(%count: tensor<i64>) -> tensor<?xi64, "2 * n"> {
          ccuo.size.bind "n" = %count : tensor<i64>
          %y = ccuo.iota {axis = 0} : tensor<?xi64, "2 * n">
          return %y : tensor<?xi64, "2 * n">
        }""")
    assert run_on_reference(exported(module), np.array(2))[0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(("limit", "rows"), [(5, [1, 2, 4, 0]), (0, [0, 0, 0, 0])])
def test_a_loop_stacks_what_a_branch_chooses(runner, limit, rows):
    module = parse("""
        func.func @main(%first: tensor<i32>, %limit: tensor<i32>) -> (tensor<i32>, tensor<4xi32>) {
          %start = ccuo.compare %first, %limit {relation = "lt"} : (tensor<i32>, tensor<i32>) -> tensor<i1>
          %_, %last, %all = ccuo.while(%go = %start : tensor<i1>, %x = %first : tensor<i32>)
              -> tensor<i1>, tensor<i32>, tensor<4xi32> {
            %is_first = ccuo.compare %x, %first {relation = "eq"} : (tensor<i32>, tensor<i32>) -> tensor<i1>
            %next = ccuo.if %is_first -> tensor<i32> {
              %sum = ccuo.add %x, %first : tensor<i32>
              ccuo.yield %sum : tensor<i32>
            } else {
              %square = ccuo.mul %x, %x : tensor<i32>
              ccuo.yield %square : tensor<i32>
            }
            %more = ccuo.compare %next, %limit {relation = "lt"} : (tensor<i32>, tensor<i32>) -> tensor<i1>
            ccuo.yield %more, %next, %x : tensor<i1>, tensor<i32>, tensor<i32>
          }
          return %last, %all : tensor<i32>, tensor<4xi32>
        }""")
    last, stacked = runner(exported(module), np.array(1, np.int32), np.array(limit, np.int32))
    assert (last, stacked.tolist()) == (16 if limit else 1, rows)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("seed", range(100 if _IS_LONG_RUN else 6))
def test_a_users_kernel_keeps_its_dependences(runner, seed):
    rng = random.Random(seed)
    nest = random_kernels.function_of(random_kernels.program(rng))

    def function(library, a, g, c, d):
        c, d = c.copy(), d.copy()
        nest(library, a, g, c, d)
        return c, d

    @rule(test.TestOp)
    def to_kernel(op, rewriter):
        traced = kernel.trace(lambda a, g, c, d: function(TRACED, a, g, c, d), *op.operands)
        for _ in range(seed % 6 if traced.loop_names else 0):
            with contextlib.suppress(tegula.TegulaError):  # Many random steps are refused.
                traced = random_kernels.any_step(rng, traced)
        kernel.replace_with_kernel(op, traced, rewriter)

    def write(*tensors):
        values = [tensor.value for tensor in tensors]
        return tensors[0].graph.add(test.TestOp(values, [value.type for value in values[2:]]))

    register(to_kernel, into="ccuo-to-tile")
    arrays = random_kernels.inputs()
    actual = runner(exported(graph_module(write, *arrays)), *arrays)
    np.testing.assert_array_equal(actual, function(PLAIN, *arrays))


def test_a_users_pattern_overrides_a_decomposition():
    @rule("ccuo.relu")
    def relu_as_custom_call(op):
        return OPS["stablehlo.custom_call"](op.operands, op.result_types, call_target_name="relu")

    register(relu_as_custom_call, into="ccuo-to-stablehlo")
    text = exported(graph_module(lambda x: x.op("relu").op("exp"), "4xf32"))
    assert "stablehlo.custom_call @relu" in text
    assert "maximum" not in text


def test_checking_each_pass_blames_a_wrong_pattern():
    @rule("ccuo.exp")
    def exp_as_tanh(op):
        return OPS["stablehlo.tanh"](op.operands, op.result_types)

    def check():
        module = graph_module(lambda x: x.op("softmax", axis=1).op("exp"), "3x4xf32")
        tegula.apply(module, "ccuo-to-stablehlo", check_each=True)

    check()
    register(exp_as_tanh, into="ccuo-to-stablehlo")
    with pytest.raises(tegula.TegulaError, match="exp_as_tanh"):
        check()


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_symbolic_image_is_resized_by_a_float(runner):
    model = model_of("""(float[1, 1, h, w] x) => (float[1, 1, a, b] y)
        <float[4] scales = {1, 1, 2, 2}> { y = Resize(x, , scales) }""")
    x = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)
    (y,) = runner(exported(tegula.read(model)), x)
    np.testing.assert_array_equal(y, x.repeat(2, 2).repeat(2, 3))


def test_a_size_that_must_be_a_number_is_named():
    model = model_of(
        "(float[1, 1, 2, d] q) => (float[1, 1, 2, d] y) { y = Attention(q, q, q) }", 23
    )
    with pytest.raises(tegula.TegulaError, match="needs the size 'd' as a number"):
        exported(tegula.read(model))


@pytest.mark.full
def test_the_manuals_way_to_run_an_export_keeps_nan(tmp_path, monkeypatch):
    import jax

    manual = (Path(__file__).parents[2] / "docs/stablehlo-export.md").read_text()
    model = model_of("(float[2, 4] x) => (float[1, 1] y) { y = ReduceMax(x) }")
    (tmp_path / "static.mlir").write_text(exported(tegula.read(model)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)  # It would outlast this test.
    names = {"inputs": [np.array([[np.nan, 1, 2, 3], [4, 5, 6, 7]], np.float32)]}
    exec(manual.split("```python\n")[1].split("```")[0], names)
    assert np.isnan(names["outputs"][0]).all()


@pytest.mark.full
def test_minilm_gives_the_embeddings_of_onnx_runtime(minilm, tmp_path):
    assert tegula_opt(minilm, "-p", "ccuo-to-stablehlo", "-o", tmp_path / "model.mlir").status == 0
    (written,) = tmp_path.iterdir()  # Its weights are in it.
    ids = np.random.default_rng(1).integers(0, 30522, (3, 37))
    mask = (np.arange(37) < np.array([[37], [5], [20]])).astype(np.int64)
    inputs = {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": ids % 2 * mask}
    (expected,) = onnxruntime.InferenceSession(minilm).run(None, inputs)
    (actual,) = run_in_xla(written.read_text(), *inputs.values())
    assert np.abs(actual - expected).max() < 1e-4
