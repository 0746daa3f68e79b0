"""Wrong rewrites at every level are each traced to their pass and to the single rewrite."""

import numpy as np
import pytest
from harness import graph_module, parse, spec, transformer_block
from wrong_rules import V, W, once
from xdsl.dialects import arith
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, StringAttr, i64

import tegula
from tegula import kernel
from tegula.dialects.aie.attributes import DimsAttr
from tegula.dialects.aie.bd import DmaBdOp
from tegula.dialects.aie.fifo import FifoOp
from tegula.dialects.aie.fifo_uses import ReleaseOp
from tegula.dialects.ccuo.operators.norms import Layernorm
from tegula.dialects.program.npu_tiling import Tiling
from tegula.passes import (
    PatternRewriter,
    RewritePattern,
    constant,
    dialects,
    op,
    register,
    rule,
)
from tegula.tools.gemm.design import gemm_module

aie, task, tile = dialects.aie, dialects.task, dialects.tile


def graph():
    def write(x, y):
        weight = np.random.default_rng(0).standard_normal((8, 8))
        same = (x - x) + y
        hidden = (same - x).op("maximum", 0) @ weight
        ones = np.ones(8)
        return hidden.op("layernorm", ones, ones, axis=1).op("softmax", axis=1), hidden.op("exp")

    return graph_module(write, "8x8xf32", "8x8xf32")


def relu():
    return graph_module(lambda x: x.op("maximum", 0), "4x9xf32")


def program():
    module = graph_module(lambda x, y: ((x @ y) - x) @ y @ y, "9x72xf32", "72x72xf32")
    tegula.apply(module, tegula.pipeline("cpu").stop(after="cpu-schedule"))
    return module


def planned():
    def write(x):  # These kernels go wrong when their buffers overlap, whatever the vectors' width.
        for _ in range(3):
            x = x.transpose((1, 0)).op("softmax", axis=1)
        return x

    module = graph_module(write, "9x72xf32")
    tegula.apply(module, tegula.pipeline("cpu").skip("update-in-place", "fuse.chains"))
    return module


def matmul(a, b, c):
    for i, j in kernel.grid(i=7, j=11):
        c[i, j] = (a[i] * b[:, j]).sum(dtype="i32")


def centre(a, b, c):
    for i in kernel.loop("i", 7):
        peak = kernel.buffer("peak", (), "i32", -(2**31))
        for j in kernel.loop("j", 11):
            peak[()] = np.maximum(peak, a[i, j])
        c[i] = a[i] - peak + b[:, 0]


def running_sum(a, b, c):
    for i, j in kernel.grid(i=7, j=10):
        c[i, j + 1] = c[i, j] + a[i, j]


def bare_kernel(body):
    traced = kernel.trace(body, "7x11xi32", "11x11xi32", "7x11xi32")
    return lambda: ModuleOp([traced.tile({"j": 4}).function])


def design(last="tile-to-aie"):
    module = gemm_module(spec("64x48xi8"), spec("48x64xi8"), Tiling(16, 16, 16, 48))
    tegula.apply(module, tegula.pipeline("npu1").stop(after=last))
    return module


def on_each(kind, when):
    """Makes a plain xDSL pattern of a change, made once to each op of a kind for which `when` holds."""

    def pattern(change):
        seen = set()

        class Wrong(RewritePattern):
            def match_and_rewrite(self, op, rewriter: PatternRewriter):
                if isinstance(op, kind) and op not in seen and when(op):
                    seen.add(op)
                    rewriter.has_done_action = True
                    change(op, rewriter)

        return Wrong

    return pattern


@on_each(arith.SubfOp, lambda op: True)
def swap_subtraction(op, rewriter):
    op.operands = op.operands[::-1]


@on_each(tile.ForOp, lambda loop: loop.conditions)
def shorten_tail(loop, rewriter):
    loop.set_expressions([condition + 1 for condition in loop.conditions])


@on_each(tile.ForOp, lambda loop: loop.conditions)
def lengthen_tail(loop, rewriter):
    loop.set_expressions([condition - 1 for condition in loop.conditions])


@on_each(tile.ForOp, lambda loop: loop.label.data == "j.1")
def vectorize_blindly(loop, rewriter):
    loop.vector = IntegerAttr(4, i64)


@on_each(tile.StoreOp, lambda store: isinstance(store.value.owner, arith.ConstantOp))
def drop_initial_store(store, rewriter):
    rewriter.erase(store)


@on_each(task.AllocOp, lambda alloc: alloc.offset is not None)
def overlap_buffers(alloc, rewriter):
    alloc.offset = IntegerAttr(0, i64)


@on_each(FifoOp, lambda fifo: fifo.sym_name.data == "arg0.l1.r2")
def wrong_stride(fifo, rewriter):
    sent, *received = fifo.dimensions
    (size, stride), *inner = sent.data
    fifo.dimensions = ArrayAttr([DimsAttr(((size, stride // 2), *inner)), *received])


@on_each(ReleaseOp, lambda release: release.fifo.string_value() == "arg2.l1.c1r1")
def drop_release(release, rewriter):
    rewriter.erase(release)


@on_each(DmaBdOp, lambda bd: bd.offset.value.data)
def shift_offset(bd, rewriter):
    bd.offset = IntegerAttr(0, bd.offset.type)


# The module, the rewrite, and what the message must say.
WRONG = {
    "swapped operands": (graph, once(op("sub", "a", "b"), lambda a, b: b - a), r"changes the numbers of @main, in its rewrite 2 of 2: 'wrong' on this 'ccuo.sub'"),
    "a lost NaN": (relu, once(op("maximum", "a", "b"), lambda a, b: a.op("compare", b, relation="gt").op("select", a, b)), r"inputs with NaN, output 'out0' has 0 where nan is expected"),
    "a transposed weight": (graph, once(op("matmul", "a", constant("b")), lambda a, b: a @ b.array.T), r"rewrite 1 of 1: 'wrong' on this 'ccuo.matmul'"),
    "a wrong axis": (graph, once(op("softmax", op("layernorm", "b", "_", "__", name="a")), lambda a, b: a.op("softmax", axis=0)), r"on this 'ccuo.softmax'"),
    "an undeclared rounding": (graph, once(op("matmul", "a", "b"), lambda a, b: a.cast("f16").op("matmul", b.cast("f16"))), r"on this 'ccuo.matmul'"),
    "a slightly wrong constant": (relu, once(op("maximum", "a", "b"), lambda a, b: (a * 1.0001).op("relu")), r"on this 'ccuo.maximum'"),
    "a narrow product": (lambda: graph_module(lambda x, y: x * y, "64xi32", "64xi32"), once(op("mul", "a", "b", element="i32"), lambda a, b: (a.cast("i16") * b.cast("i16")).cast("i32")), r"on large inputs"),
    "a dropped relu of one element": (lambda: graph_module(lambda x: x.op("maximum", 0), "f32"), once(op("maximum", "a", "b"), lambda a, b: a + 0), r"on this 'ccuo.maximum'"),
    "a softmax that overflows": (lambda: graph_module(lambda x: x.op("softmax", axis=0), "256xf32"), once(op("softmax", "a", name="b"), lambda a, b: a.op("exp") / a.op("exp").op("reduce", combiner="add", axes=[0])), r"on large inputs"),
    "swapped scalars": (program, swap_subtraction, r"rewrite 1 of \d+: 'Wrong' on this 'arith.subf'"),
    "a tail one short": (bare_kernel(centre), shorten_tail, r"changes the numbers of @centre, in its rewrite \d of 2: 'Wrong' on this 'tile.for'"),
    "a tail one long": (bare_kernel(matmul), lengthen_tail, r"makes @matmul fail.*index 11 is out of range"),
    "a dependence ignored": (bare_kernel(running_sum), vectorize_blindly, r"changes the numbers of @running_sum.*vector 4"),
    "a missing initialisation": (program, drop_initial_store, r"rewrite 1 of \d+: 'Wrong' on this 'tile.store'"),
    "live buffers overlapping": (planned, overlap_buffers, r"rewrite [2-9] of \d+: 'Wrong' on this 'task.alloc'"),
    "a wrong DMA stride": (design, wrong_stride, r"changes the numbers.*on this 'aie.objectfifo'.*\+ +aie.objectfifo @arg0.l1.r2"),
    "a missing release": (design, drop_release, r"makes @main fail.*deadlock.*- +aie.objectfifo.release @arg2.l1.c1r1"),
    "a wrong BD offset": (lambda: design("lower-objectfifos"), shift_offset, r"changes the numbers.* of 24: 'Wrong' on this 'aie.dma_bd'"),
}  # fmt: skip


@pytest.mark.parametrize(("module", "rewrite", "blame"), WRONG.values(), ids=WRONG)
def test_a_wrong_rewrite_is_blamed(module, rewrite, blame):
    passes = tegula.pipeline("dce").insert(rewrite, after="dce").insert("cse", after="wrong")
    with pytest.raises(tegula.TegulaError, match=f"(?s)the pass 'wrong' .*{blame}"):
        tegula.apply(module(), passes, check_each=True)


def test_the_message_has_the_worst_element_and_only_that_rewrites_lines():
    with pytest.raises(tegula.TegulaError) as caught:
        tegula.apply(graph(), WRONG["swapped operands"][1], check_each=True)
    worst, _, *diff = caught.value.notes
    assert " is expected at [" in worst
    changed = [line.split()[3:6] for line in diff if line[0] in "-+" and "ccuo.sub" in line]
    assert changed == [["ccuo.sub", "%3,", "%0"], ["ccuo.sub", "%0,", "%3"]]


def test_a_pass_without_patterns_is_blamed_as_a_whole():
    def by_hand(module):
        for each in module.walk():
            if each.name == "ccuo.sub":
                each.operands = each.operands[::-1]

    with pytest.raises(
        tegula.TegulaError, match="the pass 'by-hand' changes the numbers of @main\n"
    ):
        tegula.apply(graph(), by_hand, check_each=True)


def test_invalid_ir_is_traced_too():
    retype = on_each(tile.LoadOp, lambda load: True)(lambda load, _: load.set_expressions([]))
    with pytest.raises(
        tegula.TegulaError, match=r"(?s)makes the IR invalid, in its rewrite 1 .*has 0 indices"
    ):
        tegula.apply(bare_kernel(running_sum)(), retype, check_each=True)


def test_a_declared_rounding_passes_but_is_still_held_to_its_type():
    register(WRONG["an undeclared rounding"][1], name="halve", lowers_precision="f16")
    register(WRONG["a transposed weight"][1], name="worse", lowers_precision="f16")
    tegula.apply(graph(), "halve,cpu", check_each=True)
    with pytest.raises(tegula.TegulaError, match="the pass 'worse' changes the numbers"):
        tegula.apply(graph(), "worse", check_each=True)


def test_cancellation_raises_no_false_alarm():
    distribute = rule(op("mul", op("sub", "a", "b"), "c"))(lambda a, b, c: a * c - b * c)
    module = graph_module(lambda x: ((x + 1000) - 1000) * 0.3, "64x64xf32")
    tegula.apply(module, tegula.pipeline("cpu").insert(distribute, before="fuse"), check_each=True)
    assert str(module).count("arith.mulf") == 2


@pytest.mark.full
@pytest.mark.parametrize("target", ["cpu", "npu1"])
def test_our_own_pipelines_raise_no_false_alarm(target):
    options = {"dims": {"tokens": 7}, "check_each": True, "force_npu": target != "cpu"}
    model = tegula.compile(transformer_block(), target=target, **options)
    assert model.report.target == target


def test_folding_weights_raises_no_false_alarm():
    @rule(op("matmul", op("matmul", "x", constant("w")), constant("v")))
    def chained(x, w, v):
        return x @ (w.array @ v.array)

    @rule(op("add", op("matmul", "x", constant("w")), op("matmul", "x", constant("v"))))
    def summed(x, w, v):
        return x @ (w.array + v.array)

    module = graph_module(lambda x: ((x @ W) @ V, (x @ W + x @ V).op("relu")), W)
    tegula.apply(module, [chained, summed], check_each=True)
    assert str(module).count("ccuo.matmul") == 2


def test_an_amplified_rounding_raises_no_false_alarm():
    module = graph_module(lambda x: (x / (x @ W), (x @ V).op("sqrt"), (x @ V).op("exp")), W)
    tegula.apply(module, "cpu{precision=bf16}", check_each=True)
    assert "bf16" in str(module)


def test_a_declaration_follows_the_rule_however_it_is_passed():
    def rounding():
        return once(op("matmul", "a", "b"), lambda a, b: a.cast("f16").op("matmul", b.cast("f16")))

    marked = rounding()
    marked.lowers_precision = "f16"
    for passes in (marked, register(rounding(), lowers_precision="f16")):
        tegula.apply(module := graph(), passes, check_each=True)
        assert "f16" in str(module)


def test_a_rule_with_state_is_blamed_as_a_whole():
    seen = []

    @rule(op("sub", op("add"), "b"))
    def flip(match):
        seen.append(match)
        return None if seen[1:] else match.root.graph.constant(W[:8, :8])

    with pytest.raises(tegula.TegulaError, match="the pass 'flip' changes the numbers of @main\n"):
        tegula.apply(graph(), flip, check_each=True)


def test_checking_begins_once_a_users_ops_are_lowered(capsys):
    text = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = "test.op"(%x) : (tensor<4xf32>) -> tensor<4xf32>
      %z = ccuo.relu %y : tensor<4xf32>
      return %z : tensor<4xf32>
    }"""
    lower = on_each(object, lambda op: op.name == "test.op")(
        lambda op, r: r.replace(op, [], op.operands)
    )
    wrong = rule(op("relu", "x"))(lambda x: x + 1)
    with pytest.raises(tegula.TegulaError, match="changes the numbers"):
        tegula.apply(
            parse(text), tegula.pipeline(lower).insert(wrong, after="wrong"), check_each=True
        )
    assert "remark: the pass 'wrong' is not checked: 'test.op' cannot be" in capsys.readouterr().err
    with pytest.raises(tegula.TegulaError, match="cannot be checked"):
        tegula.apply(parse(text), "dce", check_each=True)


@pytest.mark.parametrize("mark", [{"bind": StringAttr("threads")}, {"vector": IntegerAttr(4, i64)}])
def test_an_unsafe_mark_is_blamed_although_the_numbers_stay(mark):
    def keeps_zeros(c):
        for j in kernel.loop("j", 10):
            c[j + 1] = c[j + 1] + c[j] * 0

    def marked(module):
        next(x for x in module.walk() if isinstance(x, tile.ForOp)).properties.update(mark)

    module = ModuleOp([kernel.trace(keeps_zeros, "11xi32").function])
    with pytest.raises(tegula.TegulaError, match=r"(?s)marks a loop unsafely.*the loop 'j'"):
        tegula.apply(module, marked, check_each=True)
    tegula.apply(module, "loop-unroll{loop=j factor=2}", check_each=True)  # It was there before.


def test_a_new_hazard_is_blamed_although_the_numbers_stay():
    def hasty(module):
        release = next(x for x in module.walk() if isinstance(x, ReleaseOp) and "arg0" in str(x))
        reader = next(x for x in reversed(list(release.parent.ops)) if x.name == "tile.call")
        release.detach()
        reader.parent.insert_op_before(release, reader)

    with pytest.raises(tegula.TegulaError, match="the pass 'hasty' gives a design a hazard"):
        tegula.apply(design(), hasty, check_each=True)


@pytest.mark.parametrize(("element", "precision"), [("f32", "keep"), ("f32", "bf16"), ("f16", "keep")])  # fmt: skip
def test_cancellation_within_a_composite_is_blamed_on_no_pass(element, precision):
    def write(x):
        ones, weight = np.ones(384), np.random.default_rng(0).standard_normal((384, 8))
        normal = (x.cast("f32") * 1.1).op("layernorm", ones, 0 * ones, axis=1)
        return normal.cast(element) @ weight

    asked = tegula.Precision(precision, overrides={"matmul": precision})
    model = tegula.compile(graph_module(write, f"3x384x{element}"), precision=asked, check_each=True)  # fmt: skip
    assert model.report.precision == precision


def test_a_wrong_decomposition_does_not_widen_its_own_bound(monkeypatch):
    right = Layernorm.decompose
    monkeypatch.setattr(Layernorm, "decompose", lambda self, xs: right(self, xs) * 1.01)
    with pytest.raises(tegula.TegulaError, match="'decompose' changes the numbers"):
        tegula.apply(graph(), "decompose{all=true}", check_each=True)


def test_a_function_that_cannot_be_run_is_said_to_be_unchecked(capsys):
    text = "func.func @f(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }\n"
    tegula.apply(parse(text + "func.func @g(%n: index) { return }"), "cse", check_each=True)
    assert "test.mlir:2:1: remark: @g is not checked" in capsys.readouterr().err
