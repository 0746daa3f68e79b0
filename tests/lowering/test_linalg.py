"""`linalg` and `tensor`, against MLIR's own lowering and against NumPy."""

import re

import numpy as np
import pytest
from harness import ROOT
from linalg_programs import (
    assert_alike,
    by_tegula,
    check_against_mlir,
    module_of,
    operators_of,
    random_arrays,
    with_mlir,
)
from mlir import mlir_opt
from random_nests import random_generic

import tegula
from tegula.dialects.structured.named import ROWS, WINDOWED
from tegula.support.corrections.printer import to_text
from tegula.support.maths.shapes import ceil_div


def named_op(name, element="f32", result=None):
    """A function of that op, with a stride and a dilation if it has windows."""
    row, result = ROWS[name], result or element
    has_steps = row.windows and not re.fullmatch(r"conv_\dd", name)
    stride, dilation = (2, 3) if has_steps else (1, 1)
    extents = dict(zip("bcfgijkmnp", (2, 3, 4, 2, 5, 6, 3, 2, 2, 3), strict=True))

    def type(operand, term):
        own = result if operand == len(row.terms) - 1 else element
        if name == "select" and operand == 0:
            own = "i1"
        if not term and operand < len(row.terms) - 1:
            return own if name == "fill" else result
        window = {0: 2 * stride + dilation + 1, 1: 2}.get(operand, 3)
        shape = (window if x in WINDOWED else extents[x] for x in term.replace("*", "ij"))
        return f"tensor<{''.join(f'{n}x' for n in shape)}{own}>"

    *types, output = (type(*each) for each in enumerate(row.terms))
    steps = f"dense<{{}}> : tensor<{len(row.windows)}xi64>"
    attributes = f"{{strides = {steps.format(stride)}, dilations = {steps.format(dilation)}}}"
    values = [f"%x{n}" for n in range(len(types))]
    arguments = ", ".join(f"{value}: {type}" for value, type in zip(values, types, strict=True))
    return f"""
    func.func @{name}({arguments}, %out: {output}) -> {output} {{
      %r = linalg.{name} {attributes if has_steps else ""}
        ins({", ".join(values)} : {", ".join(types)}) outs(%out : {output}) -> {output}
      return %r : {output}
    }}"""


def typical_op(name):
    if name.endswith("_q") or name.startswith("quantized"):
        return named_op(name, "i8", "i32")
    return named_op(name, "i32") if name.endswith("unsigned") else named_op(name)


@with_mlir
def test_every_named_op_has_the_body_and_the_maps_that_mlir_gives_it():
    texts = [typical_op(name) for name in ROWS]
    for n, (name, *elements) in enumerate([
        ("matmul", "i8", "i32"), ("matmul", "i1"), ("matmul", "bf16", "f32"), ("copy", "f32", "i8"),
        ("copy", "i32", "f16"), ("fill", "f64", "f32"), ("div", "i16"), ("max", "i8"),
        ("pooling_nhwc_max_unsigned", "i8", "i32"),
    ]):  # fmt: skip
        texts.append(named_op(name, *elements).replace(f"@{name}", f"@other{n}"))
    text = "\n".join(texts)
    generic = to_text(module := module_of(text), generic=True)
    assert mlir_opt(generic, "--linalg-generalize-named-ops") == mlir_opt(
        text, "--linalg-generalize-named-ops"
    )
    assert mlir_opt(to_text(module)) == mlir_opt(text)
    theirs = module_of(mlir_opt(text, "--linalg-generalize-named-ops"))
    again = module_of(mlir_opt(text, "--mlir-print-op-generic"))
    ops = (
        [op for op in x.walk() if hasattr(op, "get_indexing_maps")] for x in (module, theirs, again)
    )
    for ours, *others in zip(*ops, strict=True):
        for other in others:
            assert accesses_of(ours) == accesses_of(other), ours.name


@with_mlir
@pytest.mark.parametrize("options", [(), ("--mlir-print-op-generic",)])
def test_what_mlir_opt_prints_comes_back_to_it_unchanged(options):
    text = (ROOT / "tests/filecheck/dialects/structured.mlir").read_text()
    assert mlir_opt(to_text(module_of(mlir_opt(text, *options)))) == mlir_opt(text)


def accesses_of(op):
    """For each loop, in any order, what one step of it adds to each index."""
    maps = [attribute.data for attribute in op.get_indexing_maps()]
    steps = np.eye(maps[0].num_dims, dtype=int).tolist()
    return sorted([tuple(map.eval(step, [])) for map in maps] for step in steps)


@with_mlir
@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("dot", {"mul", "reduce", "add"}),
        ("vecmat", {"matmul", "add"}),
        ("batch_matmul_transpose_a", {"matmul", "add"}),
        ("mmt4d", {"matmul", "add"}),
        ("quantized_matmul", {"cast", "sub", "matmul", "add"}),
        ("conv_1d", {"conv", "add"}),
        ("conv_2d_nhwc_hwcf", {"conv", "add"}),
        ("conv_2d_ngchw_fgchw", {"conv", "add"}),
        ("depthwise_conv_2d_nhwc_hwcm_q", {"cast", "sub", "conv", "add"}),
        ("pooling_nhwc_max", {"reduce_window", "maximum"}),
        ("pooling_ncw_sum", {"reduce_window", "add"}),
        ("pooling_nwc_min_unsigned", {"kernel.call"}),
        ("select", {"select"}),
    ],
)
def test_a_named_op_becomes_operators_with_its_numbers(name, operators):
    assert operators_of(typical_op(name)) == operators
    check_against_mlir(typical_op(name))


@with_mlir
@pytest.mark.parametrize("seed", range(8))
def test_random_generics(seed):
    text = random_generic(rng := np.random.default_rng(seed), ("tensor", "memref")[seed % 2])
    arrays = random_arrays(text, rng)
    check_against_mlir(re.sub(r"\d+x", "?x", text) if seed % 4 > 1 else text, arrays)


def test_a_product_adds_to_what_its_output_holds():
    text = named_op("matmul_transpose_b", "i8", "i32")
    a, b, c = arrays = random_arrays(text, np.random.default_rng(0))
    assert operators_of(text) == {"matmul", "add"}
    for target in ("reference", "cpu"):
        assert_alike(by_tegula(text, arrays, target), [c + a.astype("i4") @ b.T.astype("i4")])


def test_a_sum_in_bf16_is_rounded_at_every_step():
    text = """
    func.func @main(%x: tensor<512xbf16>, %y: tensor<bf16>) -> tensor<bf16> {
      %r = linalg.reduce { arith.addf } ins(%x : tensor<512xbf16>) outs(%y : tensor<bf16>)
        dimensions = [0]
      return %r : tensor<bf16>
    }"""
    x, y = random_arrays(text, np.random.default_rng(0))
    assert by_tegula(text, [np.ones_like(x), np.zeros_like(y)]) == [256]  # 256 + 1 is a tie.


SIZED = """
func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %scale: f32) -> (tensor<?xf32>, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<?x?xf32>
  %n = tensor.dim %b, %c1 : tensor<?x?xf32>
  %empty = tensor.empty(%m, %n) : tensor<?x?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
  %c = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
    outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>
  %padded = tensor.pad %c low[0, 1] high[%c1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %scale : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>
  %flat = tensor.collapse_shape %padded [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  %count = arith.muli %m, %n : index
  return %flat, %count : tensor<?xf32>, index
}"""


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_one_program_takes_every_size(target):
    model, rng = tegula.compile(module_of(SIZED), target=target), np.random.default_rng(0)
    assert [port.shape for port in model.inputs] == [("a.0", "a.1"), ("a.1", "b.1"), ()]
    for m, k, n in (3, 4, 5), (1, 40, 33), (2, 0, 1), (0, 2, 2):
        a, b = (rng.integers(-4, 5, shape).astype("f4") for shape in ((m, k), (k, n)))
        outputs = model.run({"a": a, "b": b, "scale": np.float32(9)})
        padded = np.pad(a @ b, [(0, 1), (1, 0)], constant_values=9)
        assert_alike(list(outputs.values()), [padded.ravel(), m * n])
    assert len(model.reports) == 1
    with pytest.raises(tegula.TegulaError, match="'b'"):
        model.run({"a": np.ones((2, 3), "f4"), "b": np.ones((4, 2), "f4"), "scale": np.float32(0)})


def test_arith_on_tensors_and_an_assertion_on_their_sizes():
    text = """
    func.func @main(%a: tensor<?xf32>, %at: tensor<?xindex>) -> tensor<?xf32> {
      %c0 = arith.constant 0 : index
      %c9 = arith.constant 9 : index
      %n = tensor.dim %a, %c0 : tensor<?xf32>
      %is_short = arith.cmpi sle, %n, %c9 : index
      cf.assert %is_short, "a is too long"
      %twice = arith.addi %at, %at : tensor<?xindex>
      %narrow = arith.index_cast %twice : tensor<?xindex> to tensor<?xi32>
      %b = arith.sitofp %narrow : tensor<?xi32> to tensor<?xf32>
      %is_less = arith.cmpf olt, %a, %b : tensor<?xf32>
      %r = arith.select %is_less, %a, %b : tensor<?xi1>, tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    a, at = np.linspace(-3, 30, 10, dtype="f4"), np.arange(10)
    assert_alike(by_tegula(text, [a[:9], at[:9]]), [np.minimum(a, 2 * at)[:9]])
    with pytest.raises(tegula.TegulaError, match="a is too long"):
        by_tegula(text, [a, at])


VIEWS = """
func.func @main(%x: tensor<4x6xf32>, %y: tensor<3xf32>, %at: tensor<5xi8>, %s: f32)
    -> (tensor<2x3x4xf32>, tensor<4x6xf32>, tensor<4x6xf32>, tensor<5xf32>, tensor<7x6xf32>, f32) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %row = tensor.extract_slice %x[2, 1] [1, 3] [1, 2] : tensor<4x6xf32> to tensor<3xf32>
  %table = arith.constant dense<[1.0, -2.0, 0.5]> : tensor<3xf32>
  %scaled = arith.mulf %row, %table : tensor<3xf32>
  %strided = tensor.insert_slice %scaled into %x[0, 0] [1, 3] [1, 2]
    : tensor<3xf32> into tensor<4x6xf32>
  %column = tensor.insert_slice %y into %x[1, 4] [3, 1] [1, 1] : tensor<3xf32> into tensor<4x6xf32>
  %one = tensor.insert %s into %column[%c1, %c3] : tensor<4x6xf32>
  %none = tensor.empty() : tensor<6x4xf32>
  %turned = linalg.transpose ins(%one : tensor<4x6xf32>) outs(%none : tensor<6x4xf32>)
    permutation = [1, 0]
  %cube = tensor.expand_shape %turned [[0, 1], [2]] output_shape [2, 3, 4]
    : tensor<6x4xf32> into tensor<2x3x4xf32>
  %gathered = tensor.generate {
  ^bb0(%i: index):
    %byte = tensor.extract %at[%i] : tensor<5xi8>
    %wide = arith.index_castui %byte : i8 to index
    %j = arith.remui %wide, %c3 : index
    %v = tensor.extract %y[%j] : tensor<3xf32>
    tensor.yield %v : f32
  } : tensor<5xf32>
  %blank = tensor.empty() : tensor<3x6xf32>
  %rows = linalg.broadcast ins(%y : tensor<3xf32>) outs(%blank : tensor<3x6xf32>) dimensions = [1]
  %tall = tensor.pad %rows low[4, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    %v = tensor.extract %x[%c1, %j] : tensor<4x6xf32>
    tensor.yield %v : f32
  } : tensor<3x6xf32> to tensor<7x6xf32>
  %corner = tensor.extract %strided[%c3, %c1] : tensor<4x6xf32>
  %sum = arith.addf %corner, %s : f32
  return %cube, %strided, %column, %gathered, %tall, %sum
    : tensor<2x3x4xf32>, tensor<4x6xf32>, tensor<4x6xf32>, tensor<5xf32>, tensor<7x6xf32>, f32
}"""


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_slices_views_and_scalars(target):
    x, y, at, s = arrays = random_arrays(VIEWS, np.random.default_rng(1))
    strided, column = x.copy(), x.copy()
    strided[0, ::2], column[1:, 4] = x[2, 1::2] * [1, -2, 0.5], y
    one = column.copy()
    one[1, 3] = s
    tall = np.concatenate([np.tile(x[1], (4, 1)), np.tile(y[:, None], 6)])
    expected = one.T.reshape(2, 3, 4), strided, column, y[at.view("u1") % 3], tall, x[3, 1] + s
    assert_alike(by_tegula(VIEWS, arrays, target), expected)


TILED = """
#rest = affine_map<(i) -> (4, 10 - i)>
func.func @main(%a: tensor<10x3xi32>, %b: tensor<3x5xi32>, %c: tensor<10x5xi32>)
    -> (tensor<10x5xi32>, tensor<10x5xi32>, tensor<20x5xi32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c10 = arith.constant 10 : index
  %r:2 = scf.for %i = %c0 to %c10 step %c4 iter_args(%p = %c, %q = %c)
      -> (tensor<10x5xi32>, tensor<10x5xi32>) {
    %n = affine.min #rest(%i)
    %rows = tensor.extract_slice %a[%i, 0] [%n, 3] [1, 1] : tensor<10x3xi32> to tensor<?x3xi32>
    %old = tensor.extract_slice %p[%i, 0] [%n, 5] [1, 1] : tensor<10x5xi32> to tensor<?x5xi32>
    %new = linalg.matmul ins(%rows, %b : tensor<?x3xi32>, tensor<3x5xi32>)
      outs(%old : tensor<?x5xi32>) -> tensor<?x5xi32>
    %all = tensor.insert_slice %new into %p[%i, 0] [%n, 5] [1, 1]
      : tensor<?x5xi32> into tensor<10x5xi32>
    scf.yield %q, %all : tensor<10x5xi32>, tensor<10x5xi32>
  }
  %both = tensor.concat dim(0) %r#1, %c : (tensor<10x5xi32>, tensor<10x5xi32>) -> tensor<20x5xi32>
  return %r#0, %r#1, %both : tensor<10x5xi32>, tensor<10x5xi32>, tensor<20x5xi32>
}"""


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_loop_that_carries_and_swaps_tensors(target):
    a, b, c = arrays = random_arrays(TILED, np.random.default_rng(0))
    p, q = c.copy(), c.copy()
    for i in range(0, 10, 4):
        p[i : i + 4] += a[i : i + 4] @ b
        p, q = q, p
    assert_alike(by_tegula(TILED, arrays, target), [p, q, np.concatenate([q, c])])


def mapped(ops, element, arity):
    """A function with a result for each op, applied to `arity` tensors."""
    type, values = f"tensor<64x{element}>", ["%a", "%b"][:arity]
    ins = f"ins({', '.join(values)} : {', '.join([type] * arity)}) outs(%a : {type})"
    scalars = ", ".join(f"{value}1" for value in values)
    lines = [
        f"%r{n} = linalg.map {ins} ({', '.join(f'{x}1: {element}' for x in values)}) {{\n"
        + (op if "%" in op else f"%y = {op} {scalars} : T").replace("T", element)
        + f"\nlinalg.yield %y : {element} }}"
        for n, op in enumerate(ops)
    ]
    results, types = ", ".join(f"%r{n}" for n in range(len(ops))), ", ".join([type] * len(ops))
    header = f"func.func @main({', '.join(f'{x}: {type}' for x in values)}) -> ({types}) {{"
    return "\n".join([header, *lines, f"return {results} : {types} }}"])


@with_mlir
@pytest.mark.parametrize("element", ["i8", "i64"])
def test_integer_ops_that_tile_lacks(element):
    rng, limits = np.random.default_rng(0), np.iinfo(element.replace("i", "int"))
    a, b = rng.integers(limits.min + 1, limits.max, (2, 64), limits.dtype, endpoint=True)
    a[:8], b[:8] = [0, 1, -1, 7, -7, 7, -7, limits.max], [3, 1, 1, 2, 2, -2, -2, -1]
    b[b == 0], b[8:24] = 1, b[8:24] % 5 + 1
    ops = [f"arith.{name}" for name in ("ceildivui", "divui", "remui", "minui", "floordivsi")]
    halves = "%low, %high = arith.mul{}_extended %a1, %b1 : T\n%y = arith.subi %high, %low : T"
    ops += [halves.format(sign) for sign in ("si", "ui")]
    ops += [f"%y = math.{name} %a1 : T" for name in ("absi", "ctlz", "cttz", "ctpop")]
    ops += ["%s, %c = arith.addui_extended %a1, %b1 : T, i1\n%y = arith.extui %c : i1 to T"]
    ops += ["%c = arith.cmpi ult, %a1, %b1 : T\n%y = arith.extsi %c : i1 to T"]
    check_against_mlir(mapped(ops, element, 2), [a, b])
    (ceiling,) = by_tegula(mapped(["arith.ceildivsi"], element, 2), [a, b])
    assert ceiling.tolist() == [ceil_div(x, y) for x, y in zip(a.tolist(), b.tolist(), strict=True)]


def test_float_ops_that_tile_lacks():
    a, b = np.random.default_rng(0).normal(0, 3, (2, 64)).astype("f4")
    a[:10] = [np.nan, 1, np.nan, 0.5, -2.5, 0.49999997, np.inf, 0, -27, 8388609]
    b[:3] = [1, np.nan, np.nan]
    functions = {
        "arith.maxnumf": np.fmax,
        "arith.minnumf": np.fmin,
        "arith.maximumf": np.maximum,
        "%y = math.rsqrt %a1 : T": lambda x, _: 1 / np.sqrt(x),
        "%y = math.round %a1 : T": lambda x, _: np.trunc(x + np.copysign(0.5, x)),
        "%y = math.cbrt %a1 : T": lambda x, _: np.cbrt(x),
        "%y = math.log10 %a1 : T": lambda x, _: np.log10(x),
        "%y = math.atan %a1 : T": lambda x, _: np.arctan(x),
        "%n = arith.constant -3 : i32\n%y = math.fpowi %a1, %n : T, i32": lambda x, _: x**-3,
        "%c = arith.cmpf ugt, %a1, %b1 : T\n%y = arith.uitofp %c : i1 to T": lambda x, y: ~(x <= y),
    }
    with np.errstate(all="ignore"):
        expected = [function(a.astype("f8"), b.astype("f8")) for function in functions.values()]
    assert_alike(by_tegula(mapped(functions, "f32", 2), [a, b]), expected, tolerance=1e-6)


def test_fused_operators_keep_each_rounding():
    a, b = np.random.default_rng(0).normal(0, 3, (2, 64)).astype("f4")
    body = """
      %p = arith.truncf %a1 : f32 to f16
      %q = arith.truncf %b1 : f32 to f16
      %s = arith.addf %p, %q : f16
      %t = arith.mulf %s, %p : f16
      %y = arith.extf %t : f16 to f32"""
    there_and_back = "%p = arith.truncf %a1 : f32 to f16\n%y = arith.extf %p : f16 to f32"
    text, (p, q) = mapped([body, there_and_back], "f32", 2), (x.astype("f2") for x in (a, b))
    assert "kernel.call" not in operators_of(text)
    assert_alike(by_tegula(text, [a, b]), [(p + q) * p, p])


def test_the_examples_in_the_manual_run():
    scope = {}
    for listing in re.findall(r"```python\n(.*?)```", (ROOT / "docs/linalg.md").read_text(), re.S):
        exec(listing, scope)
    assert "vector 16" in str(scope["product"])


@with_mlir
def test_mlir_opt_reads_the_generic_form():
    text = (ROOT / "tests/filecheck/dialects/structured.mlir").read_text()
    assert "affine.if" in text
    printed = mlir_opt(to_text(module_of(text), generic=True))
    assert re.sub(r' \{tile.label = "\w+"\}', "", printed) == mlir_opt(text)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_an_extent_that_is_a_quotient_as_tosa_writes_it(target):
    text = """
    func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %n = tensor.dim %x, %c0 : tensor<?xf32>
      %rest = arith.subi %n, %c3 : index
      %steps = arith.divui %rest, %c2 : index
      %count = arith.addi %steps, %c1 : index
      %empty = tensor.empty(%count) : tensor<?xf32>
      %r = linalg.generic {
        indexing_maps = [affine_map<(i) -> (2 * i + 2)>, affine_map<(i) -> (i)>],
        iterator_types = ["parallel"]
      } ins(%x : tensor<?xf32>) outs(%empty : tensor<?xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    model = tegula.compile(text, target=target)
    for x in (np.arange(n, dtype="f4") for n in (3, 8, 41)):
        assert_alike(list(model.run({"x": x}).values()), [x[2::2]])
    with pytest.raises(tegula.TegulaError, match="may not be negative"):
        model.run({"x": np.ones(2, "f4")})


@pytest.mark.parametrize("in_loop", [False, True])
def test_hints_for_bufferization_change_no_value(in_loop):
    body = """
      %copy = bufferization.alloc_tensor() copy(%p) : T
      %new = bufferization.alloc_tensor() : T
      %negated = linalg.negf ins(%copy : T) outs(%new : T) -> T
      %placed = bufferization.materialize_in_destination %negated in %copy : (T, T) -> T
      %r = linalg.sub ins(%placed, %p : T, T) outs(%placed : T) -> T"""
    if in_loop:
        body = (
            f"%s = affine.for %i = 0 to 3 iter_args(%p = %x) -> T {{{body}\naffine.yield %r : T }}"
        )
    else:
        body = body.replace("%p)", "%x)").replace("%p :", "%x :").replace("%r =", "%s =")
    text = f"func.func @main(%x: T) -> T {{\n{body}\nreturn %s : T }}".replace("T", "tensor<5xf32>")
    x = np.arange(5, dtype="f4")
    assert_alike(by_tegula(text, [x]), [x * (-8 if in_loop else -2)])
