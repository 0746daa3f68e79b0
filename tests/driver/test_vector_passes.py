"""Users' passes on vector IR, and kernels that are read from it."""

import itertools
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import ROOT, parse, run, tegula_opt
from xdsl.dialects import arith
from xdsl.dialects.builtin import VectorType, f32, i8, i32

import tegula
from tegula import kernel
from tegula.passes import RewritePattern, dialects, op_type_rewrite_pattern, register

EXAMPLE = ROOT / "examples" / "vector_pass"
GRAPH = """func.func @main(%a: tensor<64xi32>, %b: tensor<64xi32>) -> tensor<64xi32> {
  %y = ccuo.div %a, %b : tensor<64xi32>
  return %y : tensor<64xi32>
}"""
A, B = np.arange(100, 164, dtype=np.int32), np.arange(1, 65, dtype=np.int32)


def quotients(element="i32", count=64):
    both = kernel.trace(lambda a, b: a // b, *[f"{count}x{element}"] * 2)
    return both.vectorize("i", 8)


class DivideToSubtract(RewritePattern):
    """Wrong on purpose, so that the numbers tell whether it ran."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.DivSIOp, rewriter):
        rewriter.replace(op, arith.SubiOp(op.lhs, op.rhs))


@pytest.mark.parametrize(
    "where",
    [{"after": "tile-to-scf"}, {"after": "tile-to-vector"}, {"into": "guard-arithmetic"}],
    ids=str,
)
def test_a_pass_takes_effect_although_the_kernel_is_in_the_cache(where):
    def results():
        (from_model,) = run(tegula.compile(parse(GRAPH)), A, B)
        return [from_model, quotients()(A, B)]

    np.testing.assert_array_equal(results(), [A // B] * 2)
    register(DivideToSubtract, **where)
    np.testing.assert_array_equal(results(), [A - B] * 2)


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_the_example_divides_exactly(dtype):
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 3, 49, limits.max - 1, limits.max]
    a, b = np.array(list(itertools.product(edges, edges)), dtype).T
    plain = quotients(f"i{limits.bits}", len(a))
    runpy.run_path(str(EXAMPLE / "divide.py"))
    assert "sdiv" not in plain.emit("llvm")
    np.testing.assert_array_equal(plain(a, b), plain.interpret(a, b))


def test_the_example_is_part_of_the_standard_pipeline(tmp_path):
    (path := tmp_path / "graph.mlir").write_text(GRAPH)
    assert "arith.divf" not in tegula_opt(path, "-p", "cpu").out
    assert "arith.divf" in tegula_opt(path, "-p", "cpu", "--load", EXAMPLE / "divide.py").out


@pytest.mark.full
def test_the_example_passes_lit_outside_the_checkout(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "my copy")
    lit = Path(sys.executable).parent / "lit"
    done = subprocess.run([lit, "-v", "."], cwd=folder, capture_output=True, text=True)
    assert "Passed: 1" in done.stdout, done.stdout + done.stderr


def test_the_public_classes_build_valid_vector_ops():
    module = parse("func.func @k(%x: vector<4xf32>, %n: vector<4xi32>) { return }")
    (x, n), ops = module.ops.first.args, dialects.vector
    floats, words, octets = (VectorType(element, [4]) for element in (f32, i32, i8))
    built = [mask := ops.CmpfOp(x, x, "olt"), ops.CmpiOp(n, n, "eq"), ops.SelectOp(mask, x, x)]
    built += [narrow := ops.TruncIOp(n, octets), ops.ExtSIOp(narrow, words)]
    built += [ops.ExtUIOp(narrow, words), ops.UIToFPOp(n, floats), ops.FPToUIOp(x, words)]
    built += [ops.ReductionOp(x, "add"), ops.ReductionOp(n, "maxsi")]
    for op in built:
        op.verify()
    assert all(hasattr(ops, name) for name in ops.__all__)


def mixed_types(codes, is_wanted, scale):
    return np.where(is_wanted, codes.astype(scale.dtype) * scale, scale), codes // 3, codes > 200


def with_scratch(x):
    return (x * 2).copy()[::-1] + x


def examples(function):
    rng = np.random.default_rng(0)
    if function is with_scratch:
        return [rng.random(150_000, np.float32)]  # Its buffer does not fit on the stack.
    scale = rng.random(20).astype(ml_dtypes.bfloat16)
    return [rng.integers(0, 256, 20, np.uint8), rng.random(20) < 0.5, scale]


@pytest.mark.parametrize("function", [mixed_types, with_scratch])
@pytest.mark.parametrize("way", ["lower", "tegula-opt"])
def test_a_kernel_is_read_from_vector_ir(function, way, tmp_path):
    arrays = examples(function)
    plain = kernel.trace(function, *arrays)
    if way == "lower":
        text = str(plain.auto_schedule().lower())
    else:
        (path := tmp_path / "kernel.mlir").write_text(str(plain))
        text = tegula_opt(path, "-p", "cpu").out
    assert "vector.load" in text and "tile.load" not in text
    assert ("tile.scratch" in text) == (function is with_scratch)
    read, expected = kernel.read(text), function(*arrays)
    for actual in (read(*arrays), read.interpret(*arrays)):
        pairs = (
            zip(actual, expected, strict=True) if function is mixed_types else [(actual, expected)]
        )
        for each, wanted in pairs:
            np.testing.assert_array_equal(each, wanted, strict=True)


def reading(index):
    """A kernel that loads at `%i`, which `index` defines. Nothing checks that."""
    return f"""func.func @f(%x: memref<8xf32>, %at: memref<i32>, %y: memref<f32>) {{
      %number = memref.load %at[] : memref<i32>
      {index}
      %a = memref.load %x[%i] : memref<8xf32>
      %b = math.exp %a : f32
      memref.store %b, %y[] : memref<f32>
      return
    }}"""


def test_check_each_refuses_vector_ir_that_is_always_out_of_bounds():
    module = parse(reading("%i = arith.constant 8 : index"))
    with pytest.raises(tegula.TegulaError, match=r"index 8 is out of range(?s:.*)before any pass"):
        tegula.apply(module, "expand-math", check_each=True)


def test_check_each_keeps_inputs_that_would_crash_from_native_code(tmp_path):
    far = """%wide = arith.index_cast %number : i32 to index
      %step = arith.constant 1099511627776 : index
      %i = arith.muli %wide, %step : index"""
    (path := tmp_path / "kernel.mlir").write_text(reading(far))
    assert (
        "not checked on random inputs" in tegula_opt(path, "-p", "expand-math", "--check-each").err
    )


REFUSED = {
    "a vector must have one dimension": "%r = arith.constant dense<1.0> : vector<2x2xf32>",
    "must have a static size": "%r = memref.alloca(%i) : memref<?xf32>",
    "expected a scalar or a vector": "%r = arith.select %yes, %x, %x : memref<8xf32>",
    "must have a positive step": "scf.for %j = %i to %i step %i {}",
}


@pytest.mark.parametrize(("message", "line"), REFUSED.items())
def test_what_has_no_translation_is_refused_at_its_own_line(message, line):
    text = reading(f"%i = arith.constant 0 : index %yes = arith.constant true\n{line}")
    with pytest.raises(tegula.TegulaError, match=f"<kernel>:4:1: .*{message}"):
        kernel.read(text).lower()


def test_a_kernel_of_several_blocks_is_refused():
    with pytest.raises(tegula.TegulaError, match="must have a single block"):
        kernel.read("func.func @f() { cf.br ^next ^next: return }")
