"""Past each limit of docs/limits.md comes a refusal, before the work that it would cost."""

import numpy as np
import pytest
from harness import model_of, parse, run, tegula_command

import tegula
from tegula import kernel
from tegula.dialects.ccuo import folding
from tegula.dialects.tile import dsl
from tegula.lowering.from_onnx.converters import control
from tegula.support import files, parser

FUNCTION = '<domain: "my", opset_import: ["": 18, "my": 1]>'


def test_functions_that_multiply_are_counted_without_being_written_out():
    halves = (
        f"{FUNCTION} f{n} (a) => (c) {{ b = my.f{n + 1}(a) c = my.f{n + 1}(b) }}" for n in range(30)
    )
    main = "(float[2] x) => (float[2] y) { y = my.f0(x) }"
    model = model_of(f"{main} {' '.join(halves)} {FUNCTION} f30 (a) => (b) {{ b = Sin(a) }}")
    with pytest.raises(tegula.TegulaError, match=r"may have 262144 nodes.* has 3221225471"):
        tegula.read(model)


def test_a_loop_that_is_written_out_has_a_budget(monkeypatch):
    monkeypatch.setattr(control, "MAX_UNROLLED_NODES", 20)
    model = model_of("""(float[1] x) => (float[n] y) <int64 turns = {100}> {
        y = Loop(turns, , x) <body = b (int64 i, bool go, float[n] a) => (bool on, float[m] longer) {
            on = Identity(go) longer = Concat<axis=0>(a, x) }> }""")
    with pytest.raises(tegula.TegulaError, match="may unroll to 20 nodes"):
        tegula.read(model)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "module attributes {t.a = " + "[" * 500 + "]" * 500 + "} {}",
            "attributes are nested more",
        ),
        ("!t = " + "tuple<" * 2000 + "i8" + ">" * 2000, "nested"),
        (
            "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(40)),
            "#a16 stands for",
        ),
    ],
    ids=["attributes", "types", "aliases"],
)
def test_text_that_nests_or_multiplies(text, message):
    with pytest.raises(tegula.TegulaError, match=message):
        parse(text)


def test_splats_share_a_budget(monkeypatch):
    monkeypatch.setattr(parser, "MAX_SPLAT_ELEMENTS", 2500)
    lines = [f"%c{n} = arith.constant dense<0> : tensor<1000xi8>\n" for n in range(3)]
    parse("".join(lines[:2]))
    with pytest.raises(tegula.TegulaError, match=r"test\.mlir:3:1: .*2500 elements together"):
        parse("".join(lines))


def test_text_has_a_size(monkeypatch, tmp_path):
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 10)
    (path := tmp_path / "long.mlir").write_text("// " * 4)
    with pytest.raises(tegula.TegulaError, match="may have 10 bytes, but this has 12"):
        tegula.read(path)


def test_a_huge_fill_is_left_to_run_time():
    model = model_of("""() => (float[1,1] y) <int64[2] s = {300000, 300000}> {
        c = ConstantOfShape<value = float[1] {1}>(s) y = ReduceSum(c) }""")
    assert any("reduce" in op.name for op in tegula.read(model).walk())


def test_constants_do_not_double_for_ever(monkeypatch):
    monkeypatch.setattr(folding, "MAX_EXPANDED", 8)
    doubling = " ".join(f"c{n + 1} = Concat<axis=0>(c{n}, c{n})" for n in range(4))
    module = tegula.read(model_of(f"() => (float[n] c4) <float[2] c0 = {{1, 2}}> {{ {doubling} }}"))
    assert sum(op.name == "ccuo.concat" for op in module.walk()) == 2
    assert run(tegula.compile(module, target="reference"))[0].tolist() == [1, 2] * 16


def test_an_arena_has_a_size():
    model = model_of("""(float[4] x) => (float[1,1,1] y) <int64[3] s = {1000000, 100000, 4}> {
        wide = Expand(x, s) p = Softmax<axis=0>(wide) y = ReduceSum(p) }""")
    with pytest.raises(tegula.TegulaError, match="buffers may take 1099511627776 bytes"):
        tegula.compile(model)


def test_unrolled_loops_multiply():
    nest = kernel.trace(lambda a: a + 1, "512x512x512xf32")
    with pytest.raises(tegula.TegulaError, match=r"unrolls to \d{9} ops"):
        nest.unroll("k").unroll("j").unroll("i").compile()


def test_a_python_loop_in_a_kernel_has_a_budget(monkeypatch):
    def copy(a, b):
        for i in range(len(a)):
            b[i] = a[i]

    monkeypatch.setattr(dsl, "MAX_KERNEL_OPS", 50)
    with pytest.raises(tegula.TegulaError, match=r"test_limits\.py:\d+:\d+: .*may have 50 ops"):
        kernel.trace(copy, *[np.zeros(1000, np.float32)] * 2)


def test_a_long_runtime_sequence_is_refused_before_it_is_unrolled():
    design = """aie.device(npu2) { aie.runtime_sequence(%a: memref<4xi32>) {
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %n = arith.constant 100000 : index
      scf.for %i = %0 to %n step %1 { scf.for %j = %0 to %n step %1 { } } } }"""
    with pytest.raises(tegula.TegulaError, match=r":5:7: .*may take 1048576 steps"):
        tegula.simulate(design, {})


def test_a_product_with_too_much_to_simulate():
    done = tegula_command("gemm", 8192, 8192, 8192, "--tile", "16,16,16", "--k-mt", 64)
    assert done.status == 1 and "kernel calls to simulate" in done.err
    done = tegula_command("gemm", 16384, 16384, 16384, "--tile", "64,64,64", "--k-mt", 64)
    assert done.status == 1 and "with data may have 1099511627776 multiply-adds" in done.err
    done = tegula_command("gemm", 65536, 64, 65536, "--tile", "64,64,64", "--k-mt", 64)
    assert done.status == 1 and "4294967296 bytes of matrices" in done.err


def test_buckets_are_counted_before_they_are_listed():
    model = model_of("(float[a,b] x) => (float[a,b] y) { y = Relu(x) }")
    with pytest.raises(tegula.TegulaError, match="10000000000 buckets, of at most 4096"):
        tegula.compile(model, dims={"a": range(10**5), "b": range(10**5)})
