"""Past each limit of docs/limits.md comes a refusal, before the work that it would cost."""

import numpy as np
import onnx
import pytest
from harness import model_of, parse, run, tegula_command

import tegula
from tegula import kernel
from tegula.dialects.ccuo import folding
from tegula.lowering.from_onnx.converters import control
from tegula.support.corrections import parser
from tegula.support.storage import files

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
    model = model_of("""(float[1] x) => (float[n] y) <int64 iterations = {100}> {
        y = Loop(iterations, , x) <body = b (int64 i, bool go, float[n] a) => (bool on, float[m] longer) {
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


TABLE, WRITTEN_OUT = r"a table of \d+ entries, of at most 16777216", "at most 1024 are written out"
IMAGE, SIGNAL, HUGE = "float[1,1,8,8] x", "float[1,100000000,1] x", "100000000"
FILL = f"<int64[1] n = {{{HUGE}}}> {{ c = ConstantOfShape<value = int64[1] {{1}}>(n)"
RESIZED = f"<int64[4] s = {{1, 1, 8, {HUGE}}}>"
SPARSE_GRAMS = (
    'mode="TF", min_gram_length=2, max_gram_length=2, pool_int64s=[1,2], ngram_counts=[0,0]'
)
MEL = f"<int64 n = {{{HUGE}}}, int64 m = {{80}}, float a = {{0}}, float b = {{30}}>"
TOO_LARGE = {
    "resize": (IMAGE, f"{RESIZED} {{ y = Resize(x, , , s) }}", TABLE),
    "resize's filter": (f"float[{HUGE}] x", '<int64[1] s = {2}> { y = Resize<mode="linear", antialias=1>(x, , , s) }', TABLE),
    "dft": (SIGNAL, "{ y = DFT(x) }", TABLE),
    "dft of a prime": ("float[1,4194319,1] x", "{ y = DFT(x) }", TABLE),
    "inverse dft": ("float[1,50000001,2] x", "{ y = DFT<inverse=1, onesided=1>(x) }", TABLE),
    "stft": (SIGNAL, "<int64 step = {1}> { y = STFT(x, step) }", TABLE),
    "mel": (IMAGE, f"{MEL} {{ y = MelWeightMatrix(m, n, m, a, b) }}", TABLE),
    "average": (f"float[1,1,{HUGE}] x", "{ y = AveragePool<kernel_shape=[3], pads=[1,1]>(x) }", TABLE),
    "indices": (f"float[1,1,{HUGE}] x", "{ p, y = MaxPool<kernel_shape=[3]>(x) }", TABLE),
    "grid": ("float[1,2,3] x", f"{RESIZED} {{ y = AffineGrid(x, s) }}", TABLE),
    "deformed": ("float[1,1,9000,9000] x, float[1,1,1,1] w, float[1,2,9000,9000] d", "{ y = DeformConv(x, w, d) }", TABLE),
    "weights": ("int64[4] x", '{ y = TfIdfVectorizer<mode="IDF", min_gram_length=1, max_gram_length=1, max_skip_count=0, pool_int64s=[1], '
                f"ngram_counts=[0], ngram_indexes=[{HUGE}], weights=[1.0]>(x) }}", TABLE),
    "a computed shape": (IMAGE, f"{FILL} s = ReduceMax(c) y = Expand(x, s) }}", TABLE),
    "a long shape": (IMAGE, f"{FILL} y = Reshape(x, c) }}", "may have 65536 elements"),
    "channels": (f"float[1,{HUGE}] x", f"{{ y = LRN<size={HUGE}>(x) }}", WRITTEN_OUT),
    "skips": (f"int64[{HUGE}] x", f"{{ y = TfIdfVectorizer<{SPARSE_GRAMS}, ngram_indexes=[0], max_skip_count={HUGE}>(x) }}", WRITTEN_OUT),
}  # fmt: skip


@pytest.mark.parametrize(("inputs", "body", "message"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_sizes_alone_cannot_make_a_compile_long(inputs, body, message):
    model = model_of(f"({inputs}) => (float[] y) {body}", opset=20)
    with pytest.raises(tegula.TegulaError, match=f"node 'make_.': .*{message}"):
        tegula.apply(tegula.read(model), "decompose")


def with_axes(operator, count):
    return model_of(f"""(float[1] x) => (float[] y) <int64[1] n = {{{count}}}> {{
        ones = ConstantOfShape<value = int64[1] {{1}}>(n) z = {operator}(x, ones) y = Add(z, x) }}""")


@pytest.mark.parametrize("operator", ["Reshape", "Expand"])
def test_a_tensor_has_no_more_axes_than_numpy_broadcasts(operator):
    for target in ("reference", "cpu"):
        model = tegula.compile(with_axes(operator, 32), target=target)
        assert model.run({"x": [2.0]})["y"].reshape(-1) == 4
    with pytest.raises(tegula.TegulaError, match="may have 32 axes, but got one of 33"):
        tegula.compile(with_axes(operator, 33))


def test_a_sparse_constant_is_a_table():
    model = model_of("() => (float[] y) { y = Constant<value_float=1.0>() }")
    sparse = onnx.helper.make_sparse_tensor(
        *map(onnx.numpy_helper.from_array, (np.float32([1]), np.int64([0]))), [10**8]
    )
    model.graph.node[0].attribute[0].CopyFrom(onnx.helper.make_attribute("sparse_value", sparse))
    with pytest.raises(tegula.TegulaError, match=TABLE):
        tegula.read(model)


def test_a_huge_average_without_padding_needs_no_table():
    model = model_of(
        f"(float[1,1,{HUGE}] x) => (float[] y) {{ y = AveragePool<kernel_shape=[9000]>(x) }}"
    )
    tegula.apply(module := tegula.read(model), "decompose")
    assert "dense<9.000000e+03>" in str(module)


@pytest.mark.parametrize(
    "node",
    [f"Conv<pads=[{HUGE},{HUGE}], strides=[{HUGE}]>(one, one)", "Attention(few, many, many)"],
)
def test_costly_work_on_tiny_constants_is_left_to_run_time(node):
    model = model_of(f"""() => (float[] y)
        <float[1,1,1] one = {{1}}, int64[4] q = {{1, 1, 1000, 1}}, int64[4] k = {{1, 1, 10000000, 1}}>
        {{ few = Expand(one, q) many = Expand(one, k) y = {node} }}""", opset=23)  # fmt: skip
    assert f"ccuo.{node[:4].lower()}" in str(tegula.read(model))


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

    monkeypatch.setattr("tegula.dialects.tile.builder.MAX_KERNEL_OPS", 50)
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
