"""NVIDIA's tensor cores without a device: their fragments, and the GEMM's IR at every stage."""

import numpy as np
import pytest
from gpu_gemm import Product
from harness import assert_round_trips, graph_module, parse, run
from tensor_cores import EXAMPLES, reversed_by, reversing, stopped_before, subtracting, tiling

import tegula
from tegula import TegulaError, kernel
from tegula.backends.gpu.instructions import LOADS, PRODUCTS
from tegula.dialects.ccuo.operators.convolution import Conv
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.dialects.program.module import MAY_FLUSH
from tegula.dialects.tile.instructions.op import InstructionOp
from tegula.dialects.tile.interpreter import interpret
from tegula.support.ir.rewriting import ops_in
from tegula.support.tensors.elements import convert


def coordinates(formula, elements):
    """Of each element of each lane. PTX's manual calls the arguments groupID, threadID_in_group."""
    lanes = [[formula(lane >> 2, lane % 4, i) for i in range(elements)] for lane in range(32)]
    return tuple(np.moveaxis(np.array(lanes), -1, 0))


# As the PTX ISA gives them, under "Matrix Fragments for mma.m16n8k16" and "mma.m16n8k32".
A_OF_DEPTH = {
    16: coordinates(
        lambda g, t, i: (g if i < 2 or 4 <= i < 6 else g + 8, t * 2 + (i & 1) + 8 * (i >= 4)), 8
    ),
    32: coordinates(
        lambda g, t, i: (g if i < 4 or 8 <= i < 12 else g + 8, t * 4 + (i & 3) + 16 * (i >= 8)), 16
    ),
}
B_OF_DEPTH = {
    16: coordinates(lambda g, t, i: (t * 2 + (i & 1) + 8 * (i >= 2), g), 4),
    32: coordinates(lambda g, t, i: (t * 4 + (i & 3) + 16 * (i >= 4), g), 8),
}
C = coordinates(lambda g, t, i: (g if i < 2 else g + 8, t * 2 + (i & 1)), 4)


@pytest.mark.parametrize("mma", PRODUCTS, ids=lambda mma: PRODUCTS[mma].name)
def test_the_meaning_is_a_matmul_on_the_fragments_of_the_manual(mma):
    rng, depth = np.random.default_rng(0), mma.depth
    a, b, c = (
        convert(rng.integers(0 if element.kind == "unsigned" else -100, 128, shape), element)
        for shape, element in [
            ((16, depth), mma.a),
            ((depth, 8), mma.b),
            ((16, 8), mma.accumulator),
        ]
    )
    fragments = [
        a[A_OF_DEPTH[depth]].reshape(32, 2, 2, -1),
        b[B_OF_DEPTH[depth]].reshape(32, 2, -1),
        c[C].reshape(32, 2, 2),
    ]
    fragments = list(map(np.ascontiguousarray, fragments))
    interpret(PRODUCTS[mma].nest.kernel, fragments)
    expected = c + a.astype(np.float64) @ b.astype(np.float64)
    assert np.array_equal(fragments[2].reshape(32, 4), expected[C])


@pytest.mark.parametrize("element", LOADS, ids=str)
def test_a_load_gives_each_quad_one_row_of_each_matrix(element):
    """As the PTX ISA says under "ldmatrix": register n of a lane has a word of matrix n."""
    words = np.random.default_rng(0).integers(0, 1 << 30, (4, 8, 4), np.uint32) & 0x3F3F3F3F
    fragment = np.zeros((32, 4), np.uint32)
    windows = words.reshape(2, 2, 8, 4), fragment.reshape(32, 2, 2, 1)
    interpret(LOADS[element].nest.kernel, [x.view(element.dtype) for x in windows])
    assert fragment.tolist() == [words[:, lane // 4, lane % 4].tolist() for lane in range(32)]


def issued(module):
    return {op.callee.data for op in ops_in(module, InstructionOp)}


def lowered(module, device="sm_90"):
    tegula.apply(module, tegula.pipeline(f"gpu{{device={device}}}"))
    return module


def test_the_gemm_is_right_at_every_stage():
    product = EXAMPLES["tails"]
    module = product.module()
    for step in "map-threads", "tile-to-vector", "tile-to-gpu":
        product.check(tegula.compile(stopped_before(module, step).clone(), target="reference"))
    assert_round_trips(lowered(module))
    product.check(tegula.compile(module.clone(), target="reference"))
    assert issued(module) == {"ldmatrix.bf16", "mma.bf16"}


@pytest.mark.full
@pytest.mark.parametrize("name", list(EXAMPLES)[1:])
def test_the_gemm_is_right_as_gpu_ir(name):
    module = lowered(EXAMPLES[name].module())
    assert f"mma.{EXAMPLES[name].element}" in issued(module)
    EXAMPLES[name].check(tegula.compile(module, target="reference"))


@pytest.mark.full
@pytest.mark.parametrize("axes, name", [((0, 1), "mma.ui8.i8"), ((1, 0), "mma.i8.ui8")])
def test_each_factor_keeps_its_sign(axes, name):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 256, (20, 40), np.uint8), rng.integers(-128, 128, (40, 24), np.int8)

    def write(a, b):
        return a.graph.apply(Matmul(), a, b).transpose(axes)

    module = lowered(graph_module(write, "20x40xui8", "40x24xi8"))
    assert name in issued(module)
    (result,) = run(tegula.compile(module, target="reference"), a, b)
    assert np.array_equal(result, (a.astype(np.int32) @ b).transpose(axes))


@pytest.mark.full
def test_a_convolution_gets_them_with_a_lower_precision():
    rng = np.random.default_rng(0)
    image, filters = (rng.integers(-2, 3, x).astype("f4") for x in ((1, 8, 6, 6), (16, 8, 3, 3)))

    def write(x):
        return x.graph.apply(Conv((1, 1), (1, 1), (1,) * 4, 1), x, x.graph.constant(filters))

    module = graph_module(write, "1x8x6x6xf32")
    expected = run(tegula.compile(module.clone(), target="reference"), image)
    tegula.apply(module, tegula.pipeline("gpu{device=sm_90 precision=bf16}"))
    assert "mma.bf16" in issued(module)
    assert np.array_equal(run(tegula.compile(module, target="reference"), image), expected)


@pytest.mark.parametrize(
    "element, device, k, depth",
    [
        ("f32", "sm_90", 16, 16),
        ("bf16", "sm_75", 16, 16),
        ("bf16", "sm_90", 16, 8),
        ("f16", "sm_90", 15, 16),
    ],
)
def test_other_types_devices_and_slabs_get_no_tensor_cores(element, device, k, depth):
    product = Product(16, k, 16, element=element, parameters=tiling(16, 16, depth, 2, 4, 1))
    assert 'instruction "' not in str(stopped_before(product.module(), "map-threads", device))


@pytest.mark.parametrize("element", ["bf16", "f16", "i8"])
def test_floats_get_them_only_if_they_may_lose_subnormal_numbers(element):
    (module := Product(16, 32, 16, element=element).module()).attributes.pop(MAY_FLUSH)
    assert ('instruction "' in str(stopped_before(module, "map-threads"))) == (element == "i8")


def test_a_subgroup_issues_a_users_instruction_together():
    in_launch = reversing().lower(target="gpu", device="generic")
    assert "[32] [0] : memref<i32>" in str(in_launch)
    assert reversed_by(in_launch.interpret)


def test_fragments_that_other_threads_read_leave_the_nest_as_loops():
    text = str(reversing()).replace("%own[%row_1, %column_1]", "%own[%row_1, 31 - %column_1]")
    text = text.replace("%y[%row_1, %column_1]", "%y[%row_1, 31 - %column_1]")
    in_launch = kernel.read(text).lower(target="gpu", device="generic")
    assert not issued(in_launch.function)
    assert reversed_by(in_launch.interpret)


def test_a_subgroup_must_reach_an_instruction_whole():
    reversing()
    module = parse("""
      func.func @some(%x: memref<32xi32>) attributes {tile.mapped} {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c32 = arith.constant 32 : index
        gpu.launch blocks(%g, %gy, %gz) in (%a = %c1, %b = %c1, %c = %c1)
                   threads(%t, %ty, %tz) in (%d = %c32, %e = %c1, %f = %c1) {
          %own = memref.alloca() : memref<i32>
          %is_some = arith.cmpi sgt, %t, %c1 : index
          scf.if %is_some {
            tile.instruction "reverse"(%x[%c0] [32] [1] : memref<32xi32>,
                                       %own[%c0] [32] [0] : memref<i32>)
          }
          gpu.terminator
        }
        return
      }""")
    with pytest.raises(TegulaError, match="only some of a subgroup's threads reach"):
        interpret(module.body.block.first_op, [np.zeros(32, np.int32)])


@pytest.mark.parametrize(
    "text, message",
    [
        ("$d[0] = 0;", "the lowering of 'sub' has an unknown operand 'd'"),
        ("$c[4] = 0;", r"uses \$c\[4\], but a thread has 4 elements of 'c'"),
        (print, "must be text for a GPU"),
    ],
)
def test_a_mistake_in_a_lowering_is_named(text, message):
    with pytest.raises(TegulaError, match=message):
        subtracting(text).emit("opencl", device="generic")


def test_a_device_gets_only_the_text_that_it_has_the_features_for():
    scheduled = subtracting("its_own($a, $b, $c);", "sm_86")
    assert "its_own((&a[" in scheduled.emit("opencl", device="sm_90")
    assert "its_own" not in scheduled.emit("opencl", device="sm_80")


def test_a_window_must_be_aligned_as_the_record_says():
    def copy(x, y):
        for j in kernel.loop("j", 4):
            y[j] = x[j + len(x) - 4]

    operands = [kernel.Operand(alignment=4), kernel.Operand()]
    record = kernel.Instruction("copy", kernel.trace(copy, "4xf32", "4xf32"), [], operands=operands)
    kernel.trace(copy, "8xf32", "4xf32").tensorize("j", record)
    with pytest.raises(TegulaError, match="the window of %x may not be aligned to 4 elements"):
        kernel.trace(copy, "6xf32", "4xf32").tensorize("j", record)
