"""A user's program over the Python interface of 0.1.0."""

from dataclasses import dataclass

import numpy as np
import onnx.parser

import tegula
from tegula import kernel
from tegula.passes import (
    Composite,
    Decline,
    Elementwise,
    Graph,
    ModulePass,
    PatternRewriter,
    Pointwise,
    RewritePattern,
    Tolerance,
    apply_patterns,
    constant,
    dialects,
    each_rewrite,
    either,
    explain,
    op,
    op_type_rewrite_pattern,
    operator,
    register,
    remark,
    rule,
    scalar,
    value,
)

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def graph(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> g {text}')
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def close(actual, expected, share=1e-5):
    np.testing.assert_allclose(actual, expected, 0, share * np.abs(expected).max())


def refused(function, *arguments, kind=tegula.TegulaError, **named):
    try:
        function(*arguments, **named)
    except kind as error:
        assert error.message and error.message in str(error)
        return error
    raise AssertionError("it was not refused")


def names(module):
    return [each.name for each in module.walk()]


# Deploying a model.
w, x = normal(32, 16), normal(3, 32)
layer = graph(
    """(float[n, 32] x) => (float[n, 16] y, float[n, 16] h) <float four = {4}> {
        h = MatMul(x, w)  r = Relu(h)  y = Div(r, four) }""",
    w=w,
)
y = np.maximum(x @ w, 0) / 4

model = tegula.compile(layer, target="cpu", dims={"n": [2, 4]}, pad={"x": 0}, threads=1)
assert [(port.name, port.shape[1], port.dtype) for port in model.inputs] == [("x", 32, np.float32)]
assert [port.name for port in model.outputs] == list(model.run({"x": x})) == ["y", "h"]
assert [report.dims for report in model.reports] == [{"n": 2}, {"n": 4}]
report, profile = model.report, model.profile({"x": x})
assert (report.target, report.precision) == ("cpu", "keep")
assert report.compile_seconds > 0 and report.weight_bytes >= w.nbytes and report.arena_bytes >= 0
assert any("matmul" in launch.operators and launch.tier in (2, 3) for launch in report.launches)
assert all(launch.kernel and launch.device == "cpu" for launch in report.launches)
assert profile.host_seconds > 0 and profile.simulated_seconds == 0
assert all(each.seconds > 0 and each.tier for each in profile.kernels)
close(profile.outputs["y"], y)

model.save("layer.tgm")
loaded = tegula.load("layer.tgm", threads=2, check_weights=False)
(only,) = loaded.run({"x": x}, outputs=["y"]).values()
close(only, y)
refused(loaded.run, {"z": x})
refused(tegula.load, "missing.tgm")

close(tegula.compile(layer, target="reference").run({"x": x})["y"], y)
close(tegula.backend.prepare(layer, target="reference").run([x]).y, y)
precision = tegula.Precision("int8", samples=[{"x": x}])
narrow = tegula.compile(layer, dims={"n": 3}, precision=precision)
close(narrow.run({"x": x})["y"], y, 0.05)
assert narrow.report.accuracy
on_npu = tegula.compile(layer, target="npu2", dims={"n": 3}, force_npu=True).profile({"x": x})
close(on_npu.outputs["y"], y, 0.05)
assert on_npu.simulated_seconds > 0

summing = graph("""(float[1, 4] x, float[seen, 4] past) => (float[1, 4] y, float[all, 4] present)
    <int64[1] rows = {0}> { present = Concat<axis = 0>(past, x)  y = ReduceSum(present, rows) }""")
stateful = tegula.compile(summing, state={"present": "past"}, capacity={"seen": 4})
state, rows = stateful.state(), normal(3, 4)
for row in rows:
    total = stateful.run({"x": row[None]}, state=state)["y"]
close(total[0], rows.sum(0))
other = state.copy()
state.rewind(1)
assert (state.length, other.length, state.capacity) == (1, 3, 4)
close(stateful.state(other.arrays()).arrays()["past"], rows)
state.reset()
assert state.length == 0


# Writing passes.
@rule(op("div", value("x", element="f32"), either(scalar("divisor"), constant("divisor"))))
def times_reciprocal(x, divisor):
    if not divisor.stored.all():
        raise Decline("it would divide by zero")
    return x * (1 / divisor.stored)


@rule(op("div", "x", constant("divisor")))
def wrong(x, divisor):
    return x * divisor.stored


class Notice(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: dialects.ccuo.OperatorOp, rewriter: PatternRewriter):
        shapes.append(Graph(rewriter.insert).tensor(op.results[0]).shape)
        explain(op, "this only looks")


@dataclass(frozen=True)
class Survey(ModulePass):
    name = "survey"
    greeting: str = ""

    def apply(self, ctx, module):
        apply_patterns(module, [Notice()])
        for each in each_rewrite("survey", [module]):
            remark(each, self.greeting)


shapes = []
register(times_reciprocal)
register(Survey)
module = tegula.read(layer, dims={"n": 3})
tegula.apply(module, "times-reciprocal,survey{greeting=hello},cse", check_each=True)
assert "ccuo.div" not in names(module) and (3, 16) in shapes
assert "wrong" in str(
    refused(tegula.apply, tegula.read(layer, dims={"n": 3}), wrong, check_each=True)
)

passes = tegula.pipeline("cpu").insert(times_reciprocal, before="fuse").skip("cse")
tegula.apply(module, passes.stop(after="fuse"))
assert "ccuo.fusion" in names(module)
close(tegula.compile(module, passes=passes.start(after="fuse")).run({"x": x})["y"], y)


# Adding operators.
@operator
class Bump(Pointwise):
    """exp(-width x^2)."""

    name = "bump"
    elements = ("f32",)
    tolerance = Tolerance(relative=64, absolute=1)
    width: float = 1.0

    def reference(self, operands):
        return np.exp(-self.width * operands[0] ** 2)

    def scalar(self, values):
        return (values[0] * values[0] * -self.width).math("exp")


@operator
class Ripple(Elementwise, Composite):
    """x bump(x)."""

    name = "ripple"
    elements = ("f32",)
    tolerance = Tolerance(relative=64, absolute=8)

    def reference(self, operands):
        return operands[0] * np.exp(-(operands[0] ** 2))

    def decompose(self, tensors):
        return tensors[0] * tensors[0].op("bump", width=1.0)


with open("ripple.mlir", "w") as file:
    file.write("""func.func @main(%x: tensor<3x32xf32>) -> tensor<3x32xf32> {
      %y = ccuo.ripple %x : tensor<3x32xf32>
      return %y : tensor<3x32xf32>
    }""")
close(tegula.compile("ripple.mlir").run({"x": x})["out0"], x * np.exp(-x * x))
assert tegula.contracts()["bump"] is Bump and tegula.contracts()["softmax"].name == "softmax"


# Kernels.
def positive_sums(a, sums):
    for i in kernel.loop("i", len(a)):
        total = kernel.buffer("total", (), "f32", fill=0)
        for (j,) in kernel.grid(j=a.shape[1]):
            with kernel.when(a[i, j] > 0):
                total += a[i, j]
        sums[i] = total


@dataclass(frozen=True)
class Reverse(kernel.Primitive):
    name = "reverse"
    loop: str

    def rewrite(self, k):
        assert not k.dependences(self.loop)
        for loop in k.loops(self.loop):
            kernel.reindex(loop, lambda i, loop=loop: loop.trips - 1 - i)


sums = kernel.empty(3, "f32")
summed = kernel.trace(positive_sums, x, "3xf32")
summed.apply(Reverse("i"))(x, sums)
close(sums, np.maximum(x, 0).sum(1))
assert all(each.is_reduction and each.distance for each in summed.dependences("j"))
refused(summed.vectorize, "j", 8)

plain = kernel.trace(lambda a, b: a @ b, x, w)
fast = plain.tile({"i": 2, "j": 8}, tail="peel").reorder("k", "i.1").vectorize("j.1").unroll("i.1")
fast = fast.stage("b", at="j.0", layout=["k", "j.1"]).bind("i.0", "threads")
close(fast(x, w), x @ w)
close(fast.interpret(x, w), x @ w)
assert len(fast.steps) == 6 and fast.undo(6).loop_names == plain.loop_names
assert str(plain.apply(fast.schedule)) == str(kernel.read(str(fast))) == str(fast)
assert "define" in fast.emit("llvm") and all(each.message for each in plain.advice())
stored = """tile.schedule "any" {
  tile.step tile(loops = ["j"], sizes = [8], tail = "peel")
  tile.step vectorize(loop = "j.1", width = 8)
}"""
close(plain.apply(stored).compile(threads=1)(x, w), x @ w)

wave = kernel.trace(lambda a: kernel.erf(a) * 2, x)


@kernel.schedule(wave, space={"width": [8, 16]})
def in_vectors(k, cpu, width):
    assert cpu.vector_bytes and cpu.l1_bytes and cpu.cores
    return k.vectorize("j", width)


assert "vector 8" in str(wave.auto_schedule())

offsets = tegula.pack_buffers([(0, 2, 64), (1, 3, 64), (2, 4, 64)], effort="high")
assert offsets[0] == offsets[2] != offsets[1]

# An NPU programmer's design.
DESIGN = """aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%core}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%core, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  func.func private @triple(memref<16xi32>, memref<16xi32>)
  aie.core(%core) {
    affine.for %n = 0 to TURNS {
      %a = aie.objectfifo.acquire @in(Consume, 1) : memref<16xi32>
      %b = aie.objectfifo.acquire @out(Produce, 1) : memref<16xi32>
      func.call @triple(%a, %b) : (memref<16xi32>, memref<16xi32>) -> ()
      aie.objectfifo.release @in(Consume, 1)
      aie.objectfifo.release @out(Produce, 1)
    }
    aie.end
  }
  aie.runtime_sequence(%x: memref<64xi32>, %y: memref<64xi32>) {
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0, metadata = @in} : memref<64xi32>
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 1, metadata = @out} : memref<64xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}"""


def triple(a, b):
    b[:] = a * 3


numbers, right = np.arange(64, dtype=np.int32), DESIGN.replace("TURNS", "4")
result = tegula.simulate(
    right, {"arg0": numbers}, kernels={"triple": triple}, strict=True, jitter=1
)
assert result.outputs["arg1"].tolist() == (numbers * 3).tolist()
assert result.cycles > 0 and result.simulated_seconds > 0 and result.bound and not result.warnings
assert list(tegula.simulate(right, stub_kernels=True).unknown) == ["arg1"]
short = DESIGN.replace("TURNS", "3")
hang = refused(tegula.simulate, short, stub_kernels=True, kind=tegula.DesignFault)
assert hang.place and hang.notes

# A back end.
target = tegula.Target(name="mine", schema_version=1, operators={"matmul": ["f32"]}, priority=2)
assert (target.name, target.simulated, target.precision) == ("mine", False, "keep")
