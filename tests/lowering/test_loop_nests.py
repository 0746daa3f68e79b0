"""Functions on buffers in `affine`, `scf` and `linalg`, against MLIR's own lowering and NumPy."""

import itertools
import re

import numpy as np
import pytest
from linalg_programs import (
    assert_alike,
    by_tegula,
    check_against_mlir,
    module_of,
    random_arrays,
    with_mlir,
)
from mlir import mlir_opt
from random_nests import random_nest

import tegula
from tegula import kernel
from tegula.driver.runnable import open_to_run
from tegula.passes.loop.matmul_nest import matmul_nest
from tegula.support.corrections.printer import to_text

TARGETS = ("reference", "cpu")


def product(form, element="f32", result="f32", m=32, k=16, n=24):
    """C += A B, as the op `linalg`, through `iter_args`, or in loops of the order `form`."""
    a, b, c = (
        f"memref<{m}x{k}x{element}>",
        f"memref<{k}x{n}x{element}>",
        f"memref<{m}x{n}x{result}>",
    )
    widen, kind = ("extsi", "i") if element == "i8" else ("extf", "f")
    term = f"%x = affine.load %a[%i, %k] : {a}\n%y = affine.load %b[%k, %j] : {b}\n"
    if element == result:
        term += f"%p = arith.mul{kind} %x, %y : {result}\n"
    else:
        term += "".join(f"%{v}w = arith.{widen} %{v} : {element} to {result}\n" for v in "xy")
        term += f"%p = arith.mul{kind} %yw, %xw : {result}\n"
    term += f"%new = arith.add{kind} %p, %old : {result}\n"
    load, store = f"affine.load %c[%i, %j] : {c}\n", f", %c[%i, %j] : {c}\n"

    def loops(order, body):
        heads = (f"affine.for %{x} = 0 to {(m, n, k)['ijk'.index(x)]} {{\n" for x in order)
        return "".join(heads) + body + "}" * len(order)

    if form == "linalg":
        body = f"linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})"
    elif form == "iter_args":
        head = f"%sum = affine.for %k = 0 to {k} iter_args(%old = %first) -> {result} {{\n"
        inner = f"{head}{term}affine.yield %new : {result} }}\n"
        body = loops("ji", f"%first = {load}{inner}affine.store %sum{store}")
    else:
        body = loops(form, f"%old = {load}{term}affine.store %new{store}")
    return f"func.func @product(%a: {a}, %b: {b}, %c: {c}) {{\n{body}\nreturn }}"


def launches_of(model):
    return [(launch.kernel, launch.device, launch.tier) for launch in model.report.launches]


@pytest.mark.parametrize(
    "form", ["linalg", "iter_args", *map("".join, itertools.permutations("ijk"))]
)
def test_a_product_in_any_form_is_the_gemm(form):
    a, b, c = random_arrays(text := product(form), np.random.default_rng(0))
    model = tegula.compile(text)
    assert launches_of(model) == [("matmul_add", "cpu", 3)]
    assert_alike([model.run({"a": a, "b": b, "c": c})["c"]], [c + a @ b])


@pytest.mark.parametrize("form", ["iter_args", "jki"])
def test_the_order_of_the_loops_transposes_nothing(form):
    pipeline = tegula.pipeline("cpu").stop(after="raise-kernels")
    module = open_to_run(product(form)).module({})
    assert "ccuo.matmul %a, %b" in (text := to_text(tegula.apply(module, pipeline))), text
    assert "transpose" not in text


@pytest.mark.parametrize(
    ("form", "element", "result"),
    [
        ("linalg", "i8", "i32"),
        pytest.param("kji", "bf16", "f32", marks=pytest.mark.full),
        pytest.param("iter_args", "f32", "f32", marks=pytest.mark.full),
    ],
)
def test_a_product_runs_on_the_array(form, element, result):
    text = product(form, element, result, 50, 70, 40)
    a, b, c = random_arrays(text, np.random.default_rng(0))
    model = tegula.compile(text, target="npu2", force_npu=True)
    assert any("matmul" in name and at == "npu2" for name, at, _ in launches_of(model))
    expected = c + a.astype(c.dtype) @ b.astype(c.dtype)
    assert_alike([model.run({"a": a, "b": b, "c": c})["c"]], [expected])


def test_a_nest_is_a_kernel_that_can_be_scheduled():
    a, b, c = random_arrays(text := product("linalg"), np.random.default_rng(0))
    plain = kernel.read(text)
    assert list(plain.loop_names) == ["i", "j", "k"]
    scheduled = plain.tile({"j": 8}).reorder("i", "j.0", "k", "j.1").vectorize("j.1")
    scheduled(a, b, result := c.copy())
    assert_alike([result], [c + a @ b])


def test_a_stored_schedule_keeps_the_loops():
    schedule = 'tile.schedule "product" { tile.step reorder(loops = ["i", "k", "j"]) }'
    a, b, c = random_arrays(text := product("kji"), np.random.default_rng(0))
    model = tegula.compile(f"{text}\n{schedule}")
    assert ("product", "cpu", 3) in launches_of(model)
    assert_alike([model.run({"a": a, "b": b, "c": c})["c"]], [c + a @ b])


def test_a_registered_schedule_keeps_the_loops():
    @kernel.schedule("product")
    def interchanged(plain, cpu):
        return plain.reorder("i", "k", "j").vectorize("j")

    assert launches_of(tegula.compile(product("kji"))) == [("product", "cpu", 3)]


@pytest.mark.full
def test_check_each_allows_a_raised_sum_its_order():
    tegula.compile(product("iter_args"), check_each=True)


def test_vector_ir_stays_as_it_is():
    for lowered in (
        kernel.trace(lambda x: x * x, "20xf32").lower(),
        kernel.read(product("ijk")).vectorize("k", 4, reassociate=True).lower(),
        kernel.read(product("ijk")).lower(),
    ):
        module = module_of(str(lowered))
        assert to_text(tegula.apply(module.clone(), "convert-inputs")) == to_text(module)


@with_mlir
@pytest.mark.parametrize("seed", range(12))
def test_random_nests(seed):
    text = random_nest(np.random.default_rng(seed))
    check_against_mlir(mlir_opt(text, "--lower-affine") if seed % 3 == 2 else text)


@with_mlir
@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("ijk", ["--affine-loop-tile=tile-size=7"]),
        ("ijk", ["--affine-parallelize", "--lower-affine"]),
        ("iter_args", ["--affine-parallelize=parallel-reductions", "--mlir-print-op-generic"]),
        ("iter_args", ["--affine-parallelize=parallel-reductions", "--lower-affine"]),
        (
            "linalg",
            [
                "--convert-linalg-to-parallel-loops",
                "--scf-parallel-loop-tiling=parallel-loop-tile-sizes=5,7",
            ],
        ),
    ],
)
def test_what_mlir_opt_makes_of_a_product(form, options):
    a, b, c = random_arrays(text := product(form), np.random.default_rng(0))
    for target in TARGETS:
        model = tegula.compile(mlir_opt(text, *options), target=target)
        outputs = model.run({"arg0": a, "arg1": b, "arg2": c})
        assert_alike(list(outputs.values()), [c + a @ b])


SOLVE = """
func.func @solve(%l: memref<?x?xf64>, %b: memref<?xf64>, %scale: f64) -> (memref<?xf64>, f64) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %b, %c0 : memref<?xf64>
  %x = memref.alloc(%n) : memref<?xf64>
  affine.for %i = 0 to %n {
    %first = affine.load %b[%i] : memref<?xf64>
    %rest = affine.for %j = 0 to affine_map<(i) -> (i)>(%i) iter_args(%left = %first) -> f64 {
      %weight = affine.load %l[%i, %j] : memref<?x?xf64>
      %known = affine.load %x[%j] : memref<?xf64>
      %part = arith.mulf %weight, %known : f64
      %less = arith.subf %left, %part : f64
      affine.yield %less : f64
    }
    %pivot = affine.load %l[%i, %i] : memref<?x?xf64>
    %own = arith.divf %rest, %pivot : f64
    affine.store %own, %x[%i] : memref<?xf64>
  }
  %most = affine.parallel (%i) = (0) to (symbol(%n)) reduce ("maximumf") -> f64 {
    %v = affine.load %x[symbol(%n) - 1 - %i] : memref<?xf64>
    %scaled = arith.mulf %v, %scale : f64
    affine.yield %scaled : f64
  }
  return %x, %most : memref<?xf64>, f64
}"""


@pytest.mark.parametrize("target", TARGETS)
def test_a_triangular_nest_of_any_size_that_returns_values(target):
    model, rng = tegula.compile(SOLVE, target=target), np.random.default_rng(0)
    for n in 1, 9, 40:
        lower, b = np.tril(rng.random((n, n))) + n * np.eye(n), rng.random(n)
        x, outputs = np.linalg.solve(lower, b), model.run({"l": lower, "b": b, "scale": -2.0})
        assert_alike(list(outputs.values()), [x, (-2 * x).max()], tolerance=1e-12)


STEPS = """
func.func @smooth(%steps: i32, %n: index, %by: index, %x: memref<16xi32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %one = arith.constant 1 : index
  scf.for %t = %c0 to %steps step %c1 : i32 {
    affine.for %i = 1 to %n {
      %left = affine.load %x[%i - 1] : memref<16xi32>
      %own = affine.load %x[%i] : memref<16xi32>
      %sum = arith.addi %left, %own : i32
      affine.store %sum, %x[%i] : memref<16xi32>
    }
    scf.for %i = %one to %n step %by {
      %own = memref.load %x[%i] : memref<16xi32>
      %is_large = arith.cmpi sgt, %own, %t : i32
      %new = scf.if %is_large -> i32 { scf.yield %t : i32 } else { scf.yield %own : i32 }
      memref.store %new, %x[%i] : memref<16xi32>
    }
  }
  return
}"""


@pytest.mark.parametrize("target", TARGETS)
def test_bounds_and_steps_that_are_arguments(target):
    model, x = tegula.compile(STEPS, target=target), np.arange(-5, 11, dtype=np.int32)
    for steps, n, by in (3, 16, 4), (40, 7, 2), (0, 16, 1), (2, -3, 1):
        expected, end = x.copy(), max(n, 0)
        for t in range(steps):
            expected[:end] = np.cumsum(expected[:end])
            expected[1:end:by] = np.minimum(expected[1:end:by], t)
        assert_alike([model.run({"steps": steps, "n": n, "by": by, "x": x})["x"]], [expected])
    with pytest.raises(tegula.TegulaError, match="'i' has more iterations than its buffers"):
        model.run({"steps": 1, "n": 17, "by": 1, "x": x})


VIEWS = """
memref.global "private" constant @taps : memref<2x2xf32> = dense<[[1.0, -2.0], [0.5, 4.0]]>
func.func @main(%x: memref<4x6xf32, strided<[?, ?], offset: ?>>, %y: memref<24xf32>) {
  %c1 = arith.constant 1 : index
  %taps = memref.get_global @taps : memref<2x2xf32>
  %grid = memref.expand_shape %y [[0, 1]] output_shape [4, 6] : memref<24xf32> into memref<4x6xf32>
  %part = memref.subview %grid[%c1, 0] [3, 3] [1, 2]
    : memref<4x6xf32> to memref<3x3xf32, strided<[6, 2], offset: ?>>
  %image = memref.alloc() : memref<4x4xf32>
  %left = memref.subview %x[0, 1] [4, 4] [1, 1]
    : memref<4x6xf32, strided<[?, ?], offset: ?>> to memref<4x4xf32, strided<[?, ?], offset: ?>>
  memref.copy %left, %image : memref<4x4xf32, strided<[?, ?], offset: ?>> to memref<4x4xf32>
  linalg.conv_2d ins(%image, %taps : memref<4x4xf32>, memref<2x2xf32>)
    outs(%part : memref<3x3xf32, strided<[6, 2], offset: ?>>)
  %flat = memref.collapse_shape %image [[0, 1]] : memref<4x4xf32> into memref<16xf32>
  affine.for %i = 0 to 6 {
    %v = affine.load %flat[%i * 3] : memref<16xf32>
    affine.store %v, %y[%i] : memref<24xf32>
  }
  memref.dealloc %image : memref<4x4xf32>
  return
}"""


@pytest.mark.parametrize("target", TARGETS)
def test_views_of_buffers(target):
    x, y = np.random.default_rng(0).integers(-9, 9, (2, 24)).astype("f4")
    image, expected = x.reshape(4, 6)[:, 1:5], y.copy()
    windows = np.lib.stride_tricks.sliding_window_view(image, (2, 2))
    expected.reshape(4, 6)[1:, ::2] += (windows * [[1, -2], [0.5, 4]]).sum((2, 3))
    expected[:6] = image.ravel()[::3]
    assert_alike(by_tegula(VIEWS, [x.reshape(4, 6), y], target)[1:], [expected])


@pytest.mark.parametrize("target", TARGETS)
def test_an_access_out_of_bounds_is_an_error_with_its_line(target):
    text = """
    func.func @main(%x: memref<8xf32>, %y: memref<8xf32>) {
      affine.for %i = 0 to 8 {
        %v = affine.load %x[%i - 1] : memref<8xf32>
        affine.store %v, %y[%i] : memref<8xf32>
      }
      return
    }"""
    with pytest.raises(tegula.TegulaError, match=r"test.mlir:4:.*-1"):
        by_tegula(text, np.zeros((2, 8), "f4"), target)


def test_a_product_of_any_size_is_the_gemm():
    text = re.sub(r"\d+x\d+x", "?x?x", product("kji"))
    extents = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"
    for number, buffer, axis in (32, "%c", 0), (24, "%b", 1), (16, "%a", 1):
        text = text.replace(f"to {number} ", f"to %n{number} ")
        extents += f"%n{number} = memref.dim {buffer}, %c{axis} : memref<?x?xf32>\n"
    model = tegula.compile(text.replace("{\n", "{\n" + extents, 1))
    a, b, c = random_arrays(product("kji"), np.random.default_rng(0))
    assert_alike([model.run({"a": a, "b": b, "c": c})["c"]], [c + a @ b])
    assert launches_of(model) == [("matmul_add", "cpu", 3)]


def test_an_assertion_in_a_nest():
    text = """
    func.func @main(%x: memref<8xi32>, %y: memref<8xi32>) {
      %zero = arith.constant 0 : i32
      affine.for %i = 0 to 8 {
        %v = affine.load %x[%i] : memref<8xi32>
        %is_positive = arith.cmpi sgt, %v, %zero : i32
        cf.assert %is_positive, "x must be positive"
        affine.store %v, %y[%i] : memref<8xi32>
      }
      return
    }"""
    model, x = tegula.compile(text), np.arange(1, 9, dtype=np.int32)
    assert_alike([model.run({"x": x})["y"]], [x])
    with pytest.raises(tegula.TegulaError, match="x must be positive"):
        model.run({"x": x - 1})


def test_a_graph_calls_a_kernel_in_linalg():
    text = """
    func.func private @twice(%x: memref<8xf32>, %y: memref<8xf32>) {
      linalg.add ins(%x, %x : memref<8xf32>, memref<8xf32>) outs(%y : memref<8xf32>)
      return
    }
    func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %0 = ccuo.kernel.call @twice(%x) : (tensor<8xf32>) -> tensor<8xf32>
      %1 = ccuo.neg %0 : tensor<8xf32>
      return %1 : tensor<8xf32>
    }"""
    assert_alike(by_tegula(text, [x := np.arange(8, dtype="f4")]), [-2 * x])


def test_a_stencil_at_sizes_that_leave_it_no_iteration():
    model = tegula.compile("""
    func.func @main(%x: memref<?xf32>) {
      %c0 = arith.constant 0 : index
      %n = memref.dim %x, %c0 : memref<?xf32>
      %old = memref.alloc(%n) : memref<?xf32>
      memref.copy %x, %old : memref<?xf32> to memref<?xf32>
      affine.for %i = 1 to affine_map<()[n] -> (n - 1)>()[%n] {
        %left = affine.load %old[%i - 1] : memref<?xf32>
        %right = affine.load %old[%i + 1] : memref<?xf32>
        %sum = arith.addf %left, %right : f32
        affine.store %sum, %x[%i] : memref<?xf32>
      }
      return
    }""")
    for n in 40, 3, 2, 1, 0:
        expected = (x := np.arange(n, dtype="f4")).copy()
        expected[1:-1] = x[:-2] + x[2:]
        assert_alike([model.run({"x": x})["x"]], [expected])


LU = """
#same = affine_map<(i) -> (i)>
func.func @main(%n: index, %a: memref<20x20xf32>) {
  affine.for %i = 0 to %n {
    affine.for %j = #same(%i) to %n {
      affine.for %k = 0 to #same(%i) {
        %x = affine.load %a[%i, %k] : memref<20x20xf32>
        %y = affine.load %a[%k, %j] : memref<20x20xf32>
        %old = affine.load %a[%i, %j] : memref<20x20xf32>
        %term = arith.mulf %x, %y : f32
        %new = arith.subf %old, %term : f32
        affine.store %new, %a[%i, %j] : memref<20x20xf32>
      }
    }
  }
  return
}"""


def test_a_triangle_that_data_bound_gets_the_extents_of_its_buffer():
    text = LU.replace("%j = #same(%i) to %n", "%j = 0 to #same(%i)")
    assert re.findall(r"tile.for %\w+ to (\d+)", str(kernel.read(text))) == ["20", "19", "19"]
    a = np.random.default_rng(0).uniform(-0.3, 0.3, (20, 20)).astype("f4")
    expected = a.copy()
    for i in range(17):
        expected[i, i:17] -= expected[i, :i] @ expected[:i, i:17]
    assert_alike(by_tegula(LU, [np.int64(17), a])[:1], [expected], 1e-5)
    with pytest.raises(tegula.TegulaError, match="more iterations than its buffers have room"):
        by_tegula(text, [np.int64(21), a])


FLAT = """
func.func @main(%a: memref<?xf32>, %b: memref<?xf32>, %m: index, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  scf.for %i = %c0 to %m step %c1 {
    %row = arith.muli %i, %n : index
    %sum = scf.for %j = %c0 to %n step %c1 iter_args(%old = %zero) -> f32 {
      %at = arith.addi %row, %j : index
      %x = memref.load %a[%at] : memref<?xf32>
      %new = arith.addf %old, %x : f32
      scf.yield %new : f32
    }
    %is_positive = arith.cmpf ogt, %sum, %zero : f32
    scf.if %is_positive {
      memref.store %sum, %b[%i] : memref<?xf32>
    }
  }
  return
}"""


@pytest.mark.parametrize(
    "schedule",
    [
        lambda k: k.auto_schedule(reassociate=True),
        lambda k: k.tile({"i": 4}).bind("i.0").tile({"j": 16}),
        lambda k: k.bind("i").unroll("j", 4),
    ],
)
def test_a_scheduled_loop_ends_where_its_data_end_it(schedule):
    scheduled = schedule(kernel.read(FLAT))
    lowered = str(scheduled.lower())
    stops = re.findall(r"scf\.(?:for|parallel) .*? to \(?(%\w+)", lowered)
    assert stops and not [stop for stop in stops if re.fullmatch(r"%c\d{5,}", stop)]
    for m, n in (5, 70), (-2, 3), (3, 0):
        a, b = np.arange(350, dtype="f4"), np.zeros(5, "f4")
        scheduled(a, b, m, n)
        assert b.tolist() == (a.reshape(5, 70).sum(1) * (n == 70)).tolist()


def test_a_triangle_that_nothing_bounds_still_ends_after_an_interchange():
    text = FLAT.replace("%j = %c0 to %n", "%j = %c0 to %i")
    assert re.search(r"%j to \d+ where %j - %i < 0, %j - %\d+ < -1", str(kernel.read(text)))
    a, b = np.arange(25, dtype="f4"), np.zeros(5, "f4")
    kernel.read(text)(a, b, 5, 5)
    assert_alike([b], [np.tril(a.reshape(5, 5), -1).sum(1)])


def test_a_choice_of_buffers_is_refused():
    text = """
    func.func @main(%a: memref<8xf32>, %b: memref<8xf32>, %c: memref<8xf32>, %p: i1) {
      %chosen = arith.select %p, %a, %b : memref<8xf32>
      linalg.negf ins(%c : memref<8xf32>) outs(%chosen : memref<8xf32>)
      linalg.exp ins(%a : memref<8xf32>) outs(%c : memref<8xf32>)
      return
    }"""
    with pytest.raises(tegula.TegulaError, match=r"3:\d+: .* cannot choose between buffers"):
        tegula.compile(text)


@pytest.mark.parametrize("target", TARGETS)
def test_views_as_expand_strided_metadata_leaves_them(target):
    part, whole = "memref<?x2xf32, strided<[?, 2], offset: ?>>", "memref<?x?xf32>"
    text = f"""
    func.func @main(%a: {whole}) {{
      memref.assume_alignment %a, 4 : {whole}
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %m = memref.dim %a, %c0 : {whole}
      %part = memref.subview %a[0, 1] [%m, 2] [1, 2] : {whole} to {part}
      %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %part
        : {part} -> memref<f32>, index, index, index, index, index
      %same = memref.reinterpret_cast %base to offset: [%offset], sizes: [%sizes#0, 2],
        strides: [%strides#0, 2] : memref<f32> to {part}
      scf.for %i = %c0 to %sizes#0 step %c1 {{
        %x = memref.load %same[%i, %c0] : {part}
        memref.store %x, %same[%i, %c1] : {part}
      }}
      return
    }}"""
    a = np.arange(15, dtype="f4").reshape(3, 5)
    assert_alike(by_tegula(text, [a], target), [a[:, [0, 1, 2, 1, 4]]])


def test_a_product_in_place_of_any_size_gets_the_gemm_schedule():
    scheduled = kernel.read(re.sub(r"\d+x", "?x", product("linalg"))).auto_schedule()
    assert "b.packed.j.1" in scheduled.loop_names
    rng = np.random.default_rng(0)
    for m, k, n in (33, 70, 91), (1, 5, 3), (7, 0, 9):
        a, b, c = (rng.integers(-4, 5, x).astype("f4") for x in ((m, k), (k, n), (m, n)))
        expected = c + a @ b
        scheduled(a, b, c)
        assert_alike([c], [expected])


@pytest.mark.parametrize("change", [("%a[%i, %k]", "%c[%i, %k]"), ("%c[%i, %j]", "%c[%i, %i]")])
def test_a_near_miss_is_not_taken_for_a_matmul(change):
    text = product("ijk", m=8, k=8, n=8)
    assert matmul_nest(kernel.read(text).function)
    assert not matmul_nest(kernel.read(text.replace(*change)).function)


def test_a_function_on_tensors_is_no_kernel():
    text = """func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
      %r = math.exp %a : tensor<4xf32>
      return %r : tensor<4xf32>
    }"""
    with pytest.raises(tegula.TegulaError, match="on buffers, but this is on tensors"):
        kernel.read(text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scf.forall (%i) in (4) {}", "'scf.forall' is not supported; run mlir-opt"),
        ("#map = affine_map<(i)[n] -> (i mod n)>", "multiply and divide only by constants"),
    ],
)
def test_what_is_not_read_is_named_with_its_line(line, message):
    with pytest.raises(tegula.TegulaError, match=rf"test.mlir:2:\d+: .*{message}"):
        module_of(f"#first = affine_map<(i) -> (i)>\n{line}")
