"""`--check-each` on kernels and designs that nothing launches, whatever they take."""

from dataclasses import dataclass

import numpy as np
import pytest
from harness import parse
from xdsl.dialects import arith

import tegula
from tegula import kernel
from tegula.dialects import tile
from tegula.passes import ops_in, rule

NEST = """func.func @f(%a: memref<8xf32>, %b: memref<8xf32>{argument}){result} {{
  %zero = arith.constant 0.0 : f32
  {prologue}
  %sum = affine.for %i = 0 to 8 iter_args(%old = %zero) -> f32 {{
    %x = affine.load %a[%i] : memref<8xf32>
    %new = arith.addf %old, %x : f32
    %y = arith.mulf %new, {factor} : f32
    affine.store %y, {out}[7 - %i] : memref<8xf32>
    affine.yield %new : f32
  }}
  {epilogue}
}}"""
PLAIN = {
    "argument": "",
    "result": "",
    "prologue": "",
    "factor": "%x",
    "out": "%b",
    "epilogue": "return",
}
NESTS = {
    "number": {"argument": ", %s: f32", "factor": "%s"},
    "index": {
        "argument": ", %n: index",
        "prologue": "%m = arith.index_cast %n : index to i64\n%s = arith.sitofp %m : i64 to f32",
        "factor": "%s",
    },
    "result": {"result": " -> f32", "epilogue": "return %sum : f32"},
    "allocation": {
        "prologue": "%t = memref.alloc() : memref<8xf32>",
        "out": "%t",
        "epilogue": "memref.copy %t, %b : memref<8xf32> to memref<8xf32>\nreturn",
    },
}
DESIGN = """aie.device(npu2) @{device} {{
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {{%mem}}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo @out(%mem, {{%shim}}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])
  aie.runtime_sequence {sequence}(%x: memref<8xi32>, %y: memref<8xi32>) {{
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 8][0, 0, 0, 1]) {{id = 0, metadata = @in}} : memref<8xi32>
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 8][0, 0, 0, 1]) {{id = 1, metadata = @out}} : memref<8xi32>
    aiex.npu.dma_wait {{symbol = @out}}
  }}
}}
"""


@rule(arith.AddfOp)
def subtract(op):
    return arith.SubfOp(op.lhs, op.rhs)


def running(x, total, y):
    for i in kernel.loop("i", x.shape[0]):
        y[i] = total[0] + x[i]
        total[0] += x[i]


def with_scratch():
    return kernel.trace(running, "[n]xf32", "1xf32", "[n]xf32").distribute("i")


def test_a_kernel_stays_checked_once_its_sizes_are_arguments(capsys):
    module = parse(str(with_scratch().vectorize("i.part1", 8)))
    tegula.apply(module, "cpu", check_each=True)
    assert "tegula.size =" in str(module) and not capsys.readouterr().err
    with pytest.raises(tegula.TegulaError, match="'subtract' changes the numbers of @running"):
        tegula.apply(module, subtract, check_each={"x": np.ones(3, np.float32)})


def test_what_a_kernel_leaves_in_its_scratch_does_not_count():
    def clear(module):
        (function,) = module.ops
        scratch = tile.Buffer(function.args[-1])
        with tile.building(function.body.block.last_op):
            for i in tile.loop("clear", scratch.shape[0]):
                scratch[i] = 0

    module = tegula.apply(parse(str(with_scratch())), "hoist-scratch")
    assert "tile.scratch = 1" in str(module)
    tegula.apply(module, clear, check_each=True)


@pytest.mark.parametrize("name", NESTS)
def test_a_nest_is_checked_in_affine_and_in_scf(name, capsys):
    module = parse(NEST.format(**PLAIN | NESTS[name]))
    tegula.apply(module, "lower-affine", check_each=True)
    assert "scf.for" in str(module) and not capsys.readouterr().err
    with pytest.raises(tegula.TegulaError, match="'subtract' changes the numbers of @f"):
        tegula.apply(module, subtract, check_each=True)


def test_indices_from_data_are_drawn_in_range(capsys):
    def histogram(values, weights, bins):
        for i in kernel.loop("i", values.shape[0]):
            bins[values[i]] += weights[i]

    @rule(tile.CheckedIndexOp)
    def assume_positive(op):
        if op.nonnegative is None:
            return tile.CheckedIndexOp(op.value, 5, nonnegative=True)
        return None

    module = parse(str(kernel.trace(histogram, "[n]xi32", "[n]xf32", "5xf32")))
    with pytest.raises(tegula.TegulaError, match=r"(?s)makes @histogram fail.*index -[1-5] is"):
        tegula.apply(module, assume_positive, check_each=True)
    assert not capsys.readouterr().err


def test_the_diff_of_a_primitive_has_only_what_it_changed():
    @dataclass(frozen=True)
    class Shorten(kernel.Primitive):
        name = "shorten"

        def rewrite(self, k):
            k.loops("i")[0].trips -= 1

    module = parse(str(kernel.trace(running, "8xf32", "1xf32", "8xf32")))
    with pytest.raises(tegula.TegulaError, match=r"argument 1 \('total'\) has") as caught:
        tegula.apply(module, Shorten(), check_each=True)
    changes = [" ".join(line.split()) for line in caught.value.notes if line[0] in "+-"]
    assert changes == ["- tile.for %i to 8 {", "+ tile.for %i to 7 {"]


@pytest.mark.parametrize(
    ("sequence", "broken", "called"),
    [
        ("@run", 0, "@run fail"),
        ("@run", 1, r"@run \(number 2 in the module\) fail"),
        ("", 0, "the runtime sequence fail"),
    ],
)
def test_each_of_two_designs_is_checked(sequence, broken, called):
    def send_nothing(module):
        device = list(module.ops)[broken]
        transfer = next(op for op in device.walk() if op.name == "aiex.npu.dma_memcpy_nd")
        transfer.parent.erase_op(transfer)

    module = parse("".join(DESIGN.format(device=name, sequence=sequence) for name in "ab"))
    with pytest.raises(tegula.TegulaError, match=f"makes {called}"):
        tegula.apply(module, send_nothing, check_each=True)


def test_a_rule_sets_marks_and_an_unsafe_one_is_found():
    def mark(module):
        (loop,) = ops_in(module, tile.ForOp)
        loop.lanes, loop.binding = 4, "threads"
        assert "vector 4" in str(loop) and "bind threads" in str(loop)
        loop.binding = None

    module = parse(str(kernel.trace(lambda x: x + 1, "8xf32")))
    assert "to 8 vector 4 {" in str(tegula.apply(module, mark, check_each=True))
    module = parse(str(kernel.trace(running, "8xf32", "1xf32", "8xf32")))
    with pytest.raises(tegula.TegulaError, match=r"marks a loop unsafely|changes the numbers"):
        tegula.apply(module, mark, check_each=True)
