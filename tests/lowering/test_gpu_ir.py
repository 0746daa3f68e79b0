"""GPU IR means what the mapped kernel that it came from means. None of this needs OpenCL."""

import itertools
import random

import numpy as np
import pytest
import random_kernels
from harness import graph_module, parse, passes_of, run, tegula_opt
from mlir import mlir_opt, needs_mlir
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.rewriter import InsertPoint, Rewriter

import tegula
from tegula.dialects.ccuo.contract import Draw
from tegula.dialects.tile import BufferOp, ForOp
from tegula.dialects.tile.interpreter import interpret
from tegula.dialects.tile.levels import MAPPED
from tegula.dialects.vector.gpu import GpuLaunchOp
from tegula.dialects.vector.specializing import specialize_arguments
from tegula.driver.checking.comparison import compare
from tegula.lowering.tile_to_vector import PIPELINE, STEPS
from tegula.lowering.tile_to_vector.standalone import lowered
from tegula.passes.loop import nest
from tegula.passes.vector import compiled_kernels
from tegula.support.corrections.printer import to_text
from tegula.support.devices.gpu import Gpu
from tegula.support.ir.rewriting import move, ops_in
from tegula.support.tensors.elements import BF16, BOOL, F8E4M3FN, F16, F32, F64, I4, I8, U8

FULL = pytest.mark.full
GPU = "gpu{device=sm_80}"


def mapped(arguments, groups, threads, body, where=""):
    return parse(f"""
    func.func @k({arguments}) attributes {{tile.mapped}} {{
      tile.for %g to {groups} {where} bind workgroup attributes {{gpu.threads = {threads}}} {{
        {body}
      }}
      return
    }}""")


def gpu_ir(module):
    return lowered(compiled_kernels(module)[0], Gpu())


def results(kernel, arrays):
    interpret(kernel, copies := [array.copy() for array in arrays])
    return copies


def names_in(kernel):
    return [op.name for op in kernel.walk()]


def stages(module):
    """The kernel as it is read back after each step that changes it."""
    text = to_text(module)
    for step in [*STEPS, "unroll-loops"]:
        tegula.apply(module := parse(text), step)
        if text != (text := to_text(module)):
            yield step, compiled_kernels(parse(text))[0]


def reversal(barrier="gpu.barrier", extent="?"):
    """Each row plus its reverse, through local memory, twice over."""
    rows = f"memref<{extent}x30xf32" + (', "n">' if extent == "?" else ">")
    return mapped(
        f"%x: {rows}, %y: {rows}",
        '"n"' if extent == "?" else extent,
        8,
        f"""
        %row = tile.buffer in "local" : memref<30xf32>
        %own = tile.buffer in "private" : memref<8x4xf32>
        tile.for %round to 2 unroll 2 {{
          tile.for %t to 8 bind thread {{
            tile.for %v to 4 where %t * 4 + %v < 30 vector 4 {{
              %a = tile.load %x[%g, %t * 4 + %v] : {rows}
              tile.store %a, %own[%t, %v] : memref<8x4xf32>
              tile.store %a, %row[%t * 4 + %v] : memref<30xf32>
            }}
          }}
          gpu.barrier
          tile.for %t to 8 bind thread {{
            tile.for %v to 4 where %t * 4 + %v < 30 vector 4 {{
              %a = tile.load %own[%t, %v] : memref<8x4xf32>
              %b = tile.load %row[29 - %t * 4 - %v] : memref<30xf32>
              %sum = arith.addf %a, %b : f32
              tile.store add %sum, %y[%g, %t * 4 + %v] : {rows}
            }}
          }}
          {barrier}
        }}""",
    )


@pytest.mark.parametrize("rows", [0, 3])
def test_every_stage_runs(rows):
    x = np.arange(rows * 30, dtype=np.float32).reshape(rows, 30)
    seen = []
    for step, kernel in stages(reversal()):
        assert np.array_equal(results(kernel, [x, 0 * x])[1], 2 * (x + x[:, ::-1])), step
        seen.append(step)
    assert {"tile-to-gpu", "vectorize-loops", "tile-to-scf", "unroll-loops"} <= set(seen)
    assert "cf.assert" not in names_in(kernel)  # The ids have kept their ranges.
    assert to_text(gpu_ir(ModuleOp([kernel.clone()]))) == to_text(kernel)


def test_the_factors_of_a_grid_are_known_to_be_positive():
    rows = 'memref<?x?xf32, "m, n">'
    body = f"""tile.for %t to 1 bind thread {{
      %one = arith.constant 1.0 : f32
      tile.store %one, %x[%g floordiv "n", %g mod "n"] : {rows}
    }}"""
    assert "cf.assert" not in names_in(gpu_ir(mapped(f"%x: {rows}", '"m * n"', 1, body)))


def test_the_grid_follows_a_size_that_is_fixed_later():
    specialize_arguments(kernel := gpu_ir(mapped("", '"2 * n + m"', 4, "")), {"n": 3})
    (launch,) = ops_in(kernel, GpuLaunchOp)
    assert str(launch.groups) == "m + 6"


@needs_mlir
@FULL
@pytest.mark.parametrize("options", [[], ["--canonicalize", "--cse"], ["--mlir-print-op-generic"]])
def test_what_mlir_prints_is_read_back_and_runs(options):
    x = np.arange(90, dtype=np.float32).reshape(3, 30)
    (kernel,) = compiled_kernels(parse(mlir_opt(to_text(gpu_ir(reversal())), *options)))
    assert np.array_equal(results(kernel, [x, 0 * x])[1], 2 * (x + x[:, ::-1]))


def test_a_missing_barrier_is_an_error():
    x = np.ones((2, 30), np.float32)
    with pytest.raises(tegula.TegulaError, match=r"two threads touch an element of 'row'") as error:
        results(gpu_ir(reversal(barrier="")), [x, x])
    assert error.value.place


ACCESS = {
    "read": "%v{n} = tile.load %x[{at}] : memref<64xf32>",
    "write": "tile.store %one, %x[{at}] : memref<64xf32>",
}


@pytest.mark.parametrize(
    ("first", "between", "second", "racers"),
    [
        (("write", "%g * 4 + %t"), "", ("read", "%g * 4 + %t"), None),
        (("write", "%g * 4 + %t"), "", ("read", "%g * 4 + 3 - %t"), "threads"),
        (("write", "%g * 4 + %t"), "gpu.barrier", ("read", "%g * 4 + 3 - %t"), None),
        (("write", "%g * 4 + %t"), "gpu.barrier", ("read", "4 - %g * 4 + %t"), "work-groups"),
        (("read", "%g * 4"), "", ("write", "%g * 4 + %t"), "threads"),
        (("read", "%g * 4 + 3"), "", ("write", "%g * 4 + %t"), "threads"),
        (("read", "%g * 4"), "gpu.barrier", ("write", "%g * 4 + %t"), None),
        (("read", "%t"), "gpu.barrier", ("write", "%g * 4 + %t"), "work-groups"),
        (("read", "8"), "", ("write", "%g * 4 + %t"), None),
        (("read", "8"), "", ("write", "%g"), "threads"),
    ],
)
@pytest.mark.parametrize("sequential", [False, True])
def test_races(first, between, second, racers, sequential):
    one, other = (
        f"tile.for %t to 4 bind thread {{ {ACCESS[kind].format(n=n, at=at)} }}"
        for n, (kind, at) in enumerate([first, second])
    )
    body = f"%one = arith.constant 1.0 : f32 \n {one} \n {between} \n {other}"
    tegula.apply(module := mapped("%x: memref<64xf32>", 2, 4, body), "tile-to-gpu")
    (kernel,), x = compiled_kernels(module), np.zeros(64, np.float32)
    if racers:
        with pytest.raises(tegula.TegulaError, match=f"data race: two {racers}"):
            interpret(kernel, [x], sequential=sequential)
    else:
        interpret(kernel, [x], sequential=sequential)
        assert list(np.flatnonzero(x)) == list(range(8))


def test_work_groups_may_pass_different_numbers_of_barriers():
    body = """
    %cell = tile.buffer in "local" : memref<4xi32>
    %count = tile.load %counts[%g] : memref<3xi32>
    %rounds = tile.checked_index %count in 9 : i32
    tile.for %k to 9 where %k < %rounds {
      tile.for %t to 4 bind thread {
        %a = tile.load %x[%g, %t] : memref<3x4xi32>
        tile.store %a, %cell[%t] : memref<4xi32>
      }
      gpu.barrier
      tile.for %t to 4 bind thread {
        %a = tile.load %cell[(%t + 1) mod 4] : memref<4xi32>
        tile.store %a, %x[%g, %t] : memref<3x4xi32>
      }
      gpu.barrier
    }"""
    kernel = gpu_ir(mapped("%counts: memref<3xi32>, %x: memref<3x4xi32>", 3, 4, body))
    counts, x = np.array([1, 0, 3], np.int32), np.arange(12, dtype=np.int32).reshape(3, 4)
    expected = [np.roll(row, -count) for row, count in zip(x, counts, strict=True)]
    assert np.array_equal(results(kernel, [counts, x])[1], expected)


def test_a_barrier_that_only_some_threads_reach_is_an_error():
    (kernel,) = compiled_kernels(parse("""
    func.func @k() attributes {tile.mapped} {
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      gpu.launch blocks(%g, %0, %1) in (%2 = %c8, %3 = %c1, %4 = %c1)
                 threads(%t, %5, %6) in (%7 = %c8, %8 = %c1, %9 = %c1) {
        scf.for %i = %c1 to %t step %c1 { gpu.barrier }
        gpu.terminator
      }
      return
    }"""))  # fmt: skip
    with pytest.raises(tegula.TegulaError, match="only 6 of a work-group's 8 threads reach"):
        interpret(kernel, [])


def copy(lanes, extent, mask=""):
    buffer = f"memref<{extent}xf32>" if isinstance(extent, int) else f'memref<?xf32, "{extent}">'
    bound, at = f'"{extent}"', f"(%g * 4 + %t) * {lanes} + %v"
    body = f"""
    tile.for %t to 4 bind thread {{
      %wanted = tile.load %flags[%t] : memref<4xi1>
      tile.for %v to {lanes} where {at} < {bound} vector {lanes} {{
        %a = tile.load %x[{at}] {mask} : {buffer}
        tile.store %a, %y[{at}] {mask} : {buffer}
      }}
    }}"""
    return mapped(f"%flags: memref<4xi1>, %x: {buffer}, %y: {buffer}", 3, 4, body)


@pytest.mark.parametrize(
    ("lanes", "extent", "mask", "is_whole"),
    [
        (2, 18, "", True),
        (4, 36, "if %wanted", True),
        (8, "16 * n", "", True),
        (16, 144, "", True),
        (3, 27, "", True),
        (4, 37, "if %wanted", False),
        (4, "n", "", False),
    ],
)
def test_a_vector_is_masked_only_if_its_lanes_may_differ(lanes, extent, mask, is_whole):
    count = {"16 * n": 80, "n": 37}.get(extent, extent)
    kernel, flags = gpu_ir(copy(lanes, extent, mask)), np.array([True, False, True, True])
    x = np.arange(1, count + 1, dtype=np.float32)
    is_copied = flags[np.arange(count) // lanes % 4] if mask else True
    y = np.zeros_like(x)
    interpret(kernel, [flags, x, y], {"n": 5} if extent == "16 * n" else None)
    assert np.array_equal(y, x * is_copied)
    assert "vector.load" in names_in(kernel)
    assert any("masked" in name for name in names_in(kernel)) != is_whole


def test_a_thread_touches_nothing_between_its_lanes_or_under_a_false_mask():
    body = """
    tile.for %t to 2 bind thread {
      %wanted = tile.load %flags[%t] : memref<2xi1>
      %c = tile.load %x[%t] if %wanted : memref<8xf32>
      tile.for %v to 4 vector 4 {
        %a = tile.load %x[%v * 2 + %t] : memref<8xf32>
        %b = arith.addf %a, %c : f32
        tile.store %b, %x[%v * 2 + %t] : memref<8xf32>
      }
    }"""
    kernel = gpu_ir(mapped("%flags: memref<2xi1>, %x: memref<8xf32>", 1, 2, body))
    _, x = results(kernel, [np.array([True, False]), np.arange(1, 9, dtype=np.float32)])
    assert list(x) == [2, 2, 4, 4, 6, 6, 8, 8]


@pytest.mark.parametrize("trips", [4, 16])
def test_a_sum_of_products_is_fused(trips):
    body = f"""
    tile.for %t to 2 bind thread {{
      tile.for %v to {trips} vector 4 {{
        %a = tile.load %x[%t, %v] : memref<2x16xf32>
        %b = arith.mulf %a, %a : f32
        tile.store add %b, %y[%t] : memref<2xf32>
      }}
    }}"""
    kernel = gpu_ir(mapped("%x: memref<2x16xf32>, %y: memref<2xf32>", 1, 2, body))
    x = np.arange(32, dtype=np.float32).reshape(2, 16)
    assert list(results(kernel, [x, np.ones(2, np.float32)])[1]) == [
        1 + row[:trips] @ row[:trips] for row in x
    ]
    assert "arith.mulf" not in names_in(kernel)


LOOK_UP = """
%i{n} = tile.load %at[%t * 8 + %v] : memref<32xi32>
%j{n} = tile.checked_index %i{n} in 5 : i32
%a{n} = tile.load %x[%j{n}] : memref<5xf32>
"""
CHECKED = {
    "scalars": f"tile.for %v to 8 {{ {LOOK_UP} tile.store add %a{{n}}, %sums[%t] : memref<4xf32> }}",
    "a vector reduction": f"""tile.for %v to 8 where %t * 8 + %v < 31 vector 2 {{
      {LOOK_UP} %b{{n}} = arith.addf %a{{n}}, %a{{n}} : f32
      tile.store add %b{{n}}, %total[] : memref<f32> }}""",
    "a mask": """%i{n} = tile.load %at[%t * 8] : memref<32xi32>
      %j{n} = arith.index_cast %i{n} : i32 to index
      %wanted{n} = arith.cmpi sge, %i{n}, %zero : i32
      tile.for %v to 2 vector 2 {
        %a{n} = tile.load %x[%j{n} + %v] if %wanted{n} : memref<5xf32>
        tile.store add %a{n}, %total[] : memref<f32> }""",
    "the place of a reduction": """%i{n} = tile.load %at[%t * 8] : memref<32xi32>
      %j{n} = arith.index_cast %i{n} : i32 to index
      tile.for %v to 4 vector 2 {
        %a{n} = tile.load %x[%v] : memref<5xf32>
        tile.store add %a{n}, %bins[%j{n}] : memref<5xf32> }""",
    "many in a block": "tile.for %v to 8 {"
    + "".join(LOOK_UP.replace("{n}", f"{{n}}x{k}") for k in range(70))
    + "tile.store add %a{n}x0, %sums[%t] : memref<4xf32> }",
}


@pytest.mark.parametrize("case", CHECKED)
def test_a_thread_that_goes_on_after_a_failed_check_stays_in_bounds(case):
    body = f"""
    %sums = tile.buffer in "local" : memref<4xf32>
    %nothing = arith.constant 0.0 : f32
    %zero = arith.constant 0 : i32
    tile.for %t to 4 bind thread {{
      %total = tile.buffer : memref<f32>
      %bins = tile.buffer : memref<5xf32>
      tile.store %nothing, %total[] : memref<f32>
      tile.store %nothing, %sums[%t] : memref<4xf32>
      {CHECKED[case].replace("{n}", "")}
      %sum = tile.load %total[] : memref<f32>
      tile.store add %sum, %sums[%t] : memref<4xf32>
    }}
    gpu.barrier
    tile.for %t to 4 bind thread {{
      %sum = tile.load %sums[3 - %t] : memref<4xf32>
      tile.store %sum, %y[%t] : memref<4xf32>
    }}"""
    module = mapped("%at: memref<32xi32>, %x: memref<5xf32>, %y: memref<4xf32>", 1, 4, body)
    (kernel,) = compiled_kernels(parse(to_text(gpu_ir(module))))
    at, x, y = np.arange(32, dtype=np.int32) % 3, np.arange(5.0, dtype="f"), np.zeros(4, "f")
    expected = results(compiled_kernels(module)[0], [at, x, y])[2]
    assert np.array_equal(results(kernel, [at, x, y])[2], expected)
    at[8] = 1000
    with pytest.raises(tegula.TegulaError, match=r"100\d is out of range"):
        results(kernel, [at, x, y])
    for assertion in [op for op in kernel.walk() if op.name == "cf.assert"]:
        Rewriter.erase_op(assertion)  # As on a GPU, which only records it.
    others = [0, 1, 3]
    assert np.array_equal(results(kernel, [at, x, y])[2][others], expected[others])


def on_one_thread(scheduled):
    """With its vector loops, masks and buffers as the host's schedule has them."""
    kernel, (grid, phase) = scheduled.function.clone(), nest([("group", 1), ("thread", 1)])
    for loop in ops_in(kernel, ForOp):
        loop.binding = loop.instruction = None
    for buffer in ops_in(kernel, BufferOp):
        buffer.level = None
    grid.binding, phase.binding, kernel.attributes[MAPPED] = "workgroup", "thread", UnitAttr()
    move(list(kernel.body.ops)[:-1], InsertPoint.at_end(phase.block))
    Rewriter.insert_op(grid, InsertPoint.at_start(kernel.body.block))
    return ModuleOp([kernel])


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 24), marks=FULL)], ids=str)
def test_random_scheduled_kernels(seeds):
    for seed in seeds:
        made = random_kernels.case(random.Random(seed))
        made.plain.interpret(*(expected := random_kernels.inputs()))
        actual = results(gpu_ir(on_one_thread(made.scheduled)), random_kernels.inputs())
        assert all(map(np.array_equal, actual, expected)), made


def samples_of(name, element):
    samples = list(tegula.contracts()[name].samples(Draw(element, np.random.default_rng(0))))[:3]
    arrays = [array for _, operands in samples for array in operands]

    def graph(*tensors):
        remaining, apply = iter(tensors), tensors[0].graph.apply_all
        calls = (apply(sample, [next(remaining) for _ in given]) for sample, given in samples)
        return list(itertools.chain(*calls))

    return graph_module(graph, *arrays), arrays


@FULL
@needs_mlir
@pytest.mark.parametrize(
    ("name", "element"),
    [("softmax", BF16), ("matmul", F16), ("layernorm", F64), ("div", I8), ("maximum", U8), ("select", BOOL), ("transpose", I4), ("pad", F8E4M3FN), ("gather", F32)],
    ids=str,
)  # fmt: skip
def test_operators_on_each_kind_of_element(name, element):
    module, arrays = samples_of(name, element)
    tegula.apply(module, tegula.pipeline(GPU).stop(before=PIPELINE))
    expected = run(tegula.compile(module, target="reference"), *arrays)
    tegula.apply(module, PIPELINE)
    kernels = ModuleOp([x.clone() for x in compiled_kernels(module)])
    is_generic = "tile.instruction" in names_in(kernels)  # Upstream has no such op.
    options = ["--allow-unregistered-dialect"] if is_generic else []
    printed = mlir_opt(to_text(kernels, generic=is_generic), *options)
    assert "gpu.launch" in names_in(parse(printed))
    actual = run(tegula.compile(module, target="reference"), *arrays)
    for ours, theirs in zip(actual, expected, strict=True):
        assert compare(ours, theirs).problem is None


MODEL = """
func.func @main(%x: tensor<?x96xf32, "n">, %i: tensor<5xi64>) -> tensor<5x96xf32> {
  %0 = ccuo.softmax %x {axis = 1} : tensor<?x96xf32, "n">
  %1 = ccuo.gather %0, %i {axis = 0} : (tensor<?x96xf32, "n">, tensor<5xi64>) -> tensor<5x96xf32>
  return %1 : tensor<5x96xf32>
}"""


@FULL
def test_the_pipeline_resumes_from_every_stage_and_each_runs(tmp_path):
    (stage := tmp_path / "stage.mlir").write_text(MODEL)
    rng, direct = np.random.default_rng(0), tegula_opt(stage, "-p", GPU).out
    inputs = rng.normal(size=(7, 96)).astype("f"), np.array([6, 0, -1, 3, 3])
    (expected,) = run(tegula.compile(stage, target="reference"), *inputs)
    for step in passes_of(GPU):
        before = stage.read_text()
        assert tegula_opt(stage, "-p", step, "-o", stage).status == 0
        if stage.read_text() == before:
            continue
        tegula.apply(resumed := tegula.read(stage), GPU)
        for version in stage, resumed:
            (actual,) = run(tegula.compile(version, target="reference"), *inputs)
            assert compare(actual, expected).problem is None, step
    assert tegula_opt(stage, "-p", GPU).out == direct
    assert stage.read_text() == direct


@FULL
def test_check_each_passes_the_pipeline_and_finds_the_race_without_barriers(tmp_path):
    (path := tmp_path / "model.mlir").write_text(MODEL)
    checked = tegula_opt(path, "-p", GPU, "--check-each")
    assert (checked.status, checked.err) == (0, "")
    without = ",".join(step for step in passes_of(GPU) if step != "place-barriers")
    checked = tegula_opt(path, "-p", without, "--check-each")
    assert checked.status != 0
    assert "data race: two threads" in checked.err
