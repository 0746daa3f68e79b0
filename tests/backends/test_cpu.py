import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from harness import graph_module, parse, run, run_natively, spec
from xdsl.dialects import func

import tegula
from tegula import kernel
from tegula.dialects.ccuo.graph import matmul
from tegula.dialects.ccuo.operators.indexing import Gather
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.dialects.ccuo.operators.softmax import Softmax
from tegula.dialects.program.module import CPU
from tegula.dialects.tile.dsl import Buffer, loop, trace
from tegula.dialects.tile.interpreter import interpret
from tegula.support.corrections.printer import to_text
from tegula.support.devices.cpu import Cpu
from tegula.support.ir.records import set_record
from tegula.support.ir.rewriting import ops_in

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


@pytest.mark.parametrize("cpu", [Cpu(), Cpu(32, 16), Cpu(64, 32, l2_bytes=8192)], ids=str)
@pytest.mark.parametrize(
    "shapes",
    [
        ((97, 130), (130, 203)),
        ((1, 300), (300, 65)),
        ((9, 50, 33), (9, 33, 70)),
        ((2, 70, 300), (2, 300, 90)),
    ],
)
def test_the_gemm_has_tails_on_every_vector_width(cpu, shapes):
    a, b = (normal(*shape) for shape in shapes)
    module = graph_module(lambda x, y: (matmul(x, y), matmul(x, x.graph.constant(b))), a, b)
    set_record(module, CPU, cpu)
    for result in run(tegula.compile(module, threads=2), a, b):
        assert Matmul().violation([a, b], [result]) is None


def test_a_matrix_times_its_own_transpose():
    x = normal(37, 20)
    (result,) = run(tegula.compile(graph_module(lambda x: matmul(x, x.transpose((1, 0))), x)), x)
    assert Matmul().violation([x, x.T], [result]) is None


def test_threads_get_scratch_of_their_own():
    x = normal(6, 40_000)
    module = graph_module(lambda x: x.apply(Softmax(1)), x)
    assert Softmax(1).violation([x], run(tegula.compile(module, threads=3), x)) is None


@pytest.mark.parametrize(("target", "threads"), [("reference", 1), ("cpu", 1), ("cpu", 2)])
@pytest.mark.parametrize("index", [50, -51, 2**40])
def test_an_index_out_of_range_is_an_error(target, threads, index):
    table, indices = normal(50, 512), np.zeros(200, np.int64)
    module = graph_module(lambda x, i: x.graph.apply(Gather(0), x, i), table, indices)
    model = tegula.compile(module, target=target, threads=threads)
    with pytest.raises(
        tegula.TegulaError, match=f"index {index} is out of range for an axis of 50"
    ):
        run(model, table, np.where(np.arange(200) == 170, index, indices))
    assert np.array_equal(run(model, table, indices)[0], table[indices])


@pytest.mark.parametrize("execute", [interpret, run_natively])
@pytest.mark.parametrize("mark", ["", "vector 4"])
def test_an_access_that_is_not_proved_safe_is_checked(execute, mark):
    module = parse(f"""func.func @k(%a: memref<8xf32>) {{
      %one = arith.constant 1.0 : f32
      tile.for %i to 8 {mark} {{
        tile.store %one, %a[%i + 1] : memref<8xf32>
      }}
      return
    }}""")
    memory = np.zeros(9, np.float32)
    with pytest.raises(tegula.TegulaError, match=r"test\.mlir:4:9: error: index 8 is out of range"):
        execute(*ops_in(module, func.FuncOp), [memory[:8]])
    assert memory[8] == 0


BINARY = (
    "addi subi muli divsi divui remsi remui maxsi minsi maxui minui andi ori xori shli shrui shrsi"
)


@pytest.mark.parametrize("name", BINARY.split())
def test_no_integer_op_traps_or_differs_from_the_interpreter(name):
    module = parse(f"""func.func @k(%a: memref<9xi32>, %c: memref<9x9xi32>) {{
      tile.for %i to 9 {{ tile.for %j to 9 vector 8 {{
        %x = tile.load %a[%i] : memref<9xi32>
        %y = tile.load %a[%j] : memref<9xi32>
        %z = arith.{name} %x, %y : i32
        tile.store %z, %c[%i, %j] : memref<9x9xi32>
      }} }}
      return
    }}""")
    edges = np.int32([0, 1, -1, 7, -7, 31, 32, 2**31 - 1, -(2**31)])
    native, interpreted = np.zeros((2, 9, 9), np.int32)
    run_natively(*ops_in(module, func.FuncOp), [edges, native])
    interpret(*ops_in(module, func.FuncOp), [edges, interpreted])
    assert np.array_equal(native, interpreted)


@pytest.fixture(scope="module")
def threaded():
    x = normal(200, 200)
    return tegula.compile(graph_module(lambda x: matmul(matmul(x, x), x), x), threads=2)


def test_one_model_serves_many_threads(threaded):
    inputs = [normal(200, 200) for _ in range(24)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda x: run(threaded, x)[0], inputs))
    assert all(
        np.array_equal(run(threaded, x)[0], y) for x, y in zip(inputs, together, strict=True)
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_model_works_after_a_fork(threaded):
    x = normal(200, 200)
    (expected,) = run(threaded, x)
    if (child := os.fork()) == 0:
        os._exit(0 if np.array_equal(run(threaded, x)[0], expected) else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("m", "n", "shape"),
    [(12, 20, (20, 12)), (64, 100, (100, 64)), (2, 33, (22, 3)), (7, 90, (630,))],
)
@pytest.mark.full
def test_a_reshape_across_a_gemms_tail_keeps_its_schedule(m, n, shape, transposed):
    def write(a, b):
        reshaped = (a @ b).reshape(shape)
        return reshaped.transpose(range(len(shape))[::-1]) if transposed else reshaped.op("relu")

    module = graph_module(write, f"{m}x8xf32", f"8x{n}xf32")
    assert [x.tier for x in tegula.compile(module, check_each=True).report.launches] == [3]


def test_many_buffers_do_not_overflow_the_stack():
    def body(x, y):
        buffers = [Buffer.local("row", x.spec) for _ in range(200)]
        for source, destination in pairwise([x, *buffers, y]):
            for i in loop("i", x.shape[0]):
                destination[x.shape[0] - 1 - i] = source[i]

    kernel = to_text(trace("k", body, [("x", spec("16384xi32")), ("y", spec("16384xi32"))]))
    module = parse(f"""!m = memref<16384xi32>
      func.func @main(%x: !m) -> !m {{
        %y = task.alloc : !m
        task.launch @k reads(%x : !m) writes(%y : !m)
        return %y : !m
      }}
      {kernel}""")
    x = np.arange(16384)
    assert np.array_equal(run(tegula.compile(module), x)[0], x[::-1])


def test_a_division_in_an_unrolled_body_leaves_the_loop_around_it():
    strided = kernel.read("""func.func @rows(%a: memref<6x15x64xf32>, %sums: memref<8x5xf32>) {
      tile.for %i to 8 {
        tile.for %k to 64 {
          tile.for %r to 5 unroll 5 {
            %x = tile.load %a[(%i * 5 + %r) floordiv 7, ((%i * 5 + %r) mod 7) * 2, %k] : memref<6x15x64xf32>
            tile.store add %x, %sums[%i, %r] : memref<8x5xf32>
          }
        }
      }
      return
    }""")
    text = strided.emit("llvm")
    assert 0 < text.rindex("udiv") < text.rindex(" phi ")
