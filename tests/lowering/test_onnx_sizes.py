"""One module for all sizes from an ONNX model, against ONNX Runtime."""

import itertools
import random

import numpy as np
import onnxruntime
import pytest
from decoders import SPELLINGS, decoder
from harness import model_of, run
from xdsl.ir import Block

import tegula
from tegula.dialects.ccuo.graph import Graph
from tegula.dialects.ccuo.size_folding import known_sizes
from tegula.lowering.importing import clamped_slice
from tegula.support.ir.assumptions import assumptions_of
from tegula.support.sizes import Size, evaluated
from tegula.support.sizes.guards import Assumptions, assuming

END = 2**63 - 1
_CONSTANTS = f"""<int64 i0 = {{0}}, int64 i1 = {{1}}, int64 i2 = {{2}}, int64[1] zero = {{0}},
    int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] minus = {{-1}}, int64[1] end = {{{END}}},
    int64[1] far = {{-{END}}}, float f2 = {{2}}, float f3 = {{3}}, float[6] table = {{1, 2, 3, 4, 5, 6}},
    float[1, 1, 3] taps = {{1, 2, 3}}>"""
_LENGTH = "s = Shape(x)  "
_FLOAT_LENGTH = _LENGTH + "f = Cast<to=1>(s)  "
_EXACT = "n <= 16777216"


def model(inputs, nodes, result="float"):
    made = model_of(f"({inputs}) => ({result} y) {_CONSTANTS} {{ {nodes} }}", opset=19)
    made.graph.output[0].type.tensor_type.ClearField("shape")
    return made


def guards(source):
    """With `!` after those that are requirements."""
    found = assumptions_of(tegula.read(source)).guards
    return [f"{guard.condition}{'!' if guard.message else ''}" for guard in found]


def drawn(compiled, sizes):
    rng = np.random.default_rng(0)
    shapes = ([sizes.get(dim, dim) for dim in port.shape] for port in compiled.inputs)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def assert_right(source, compiled, **sizes):
    arrays = drawn(compiled, sizes)
    session = onnxruntime.InferenceSession(source.SerializeToString())
    names = [port.name for port in compiled.inputs]
    (expected,) = session.run(None, dict(zip(names, arrays, strict=True)))
    np.testing.assert_allclose(run(compiled, *arrays)[0], expected, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("inputs", "nodes", "expected", "least"),
    [
        ("float[n, 4] x", "a = Shape<end=1>(x)  s = Concat<axis=0>(a, two, minus)  y = Reshape(x, s)", [], 1),
        ("float[n, 4] x", "s = Concat<axis=0>(zero, two, two)  y = Reshape(x, s)", [], 0),
        ("float[n] x", _LENGTH + "t = Concat<axis=0>(s, minus)  is = Equal(t, minus)  u = Where(is, one, t)  y = Expand(x, u)", [], 0),
        ("float[n, 2] x", "k = Size(x)  r = Range(i1, k, i2)  y = Cast<to=1>(r)", [], 0),
        ("float[n] x", "k = Size(x)  f = Cast<to=1>(k)  y = Range(f2, f, f3)", [_EXACT], 0),
        ("float[n] x", _LENGTH + "y = Tile(x, s)", [], 0),
        ("float[n] x", _LENGTH + "m = Mod(s, two)  p = Concat<axis=0>(s, m)  y = Pad(x, p)", [], 1),
        ("float[n] x", "a, y = Split<num_outputs=2>(x)", [], 2),
        ("float[n] x", _LENGTH + "m = Mod(s, two)  is = Equal(m, zero)  k = Where(is, zero, two)  p = Concat<axis=0>(zero, k)  y = Pad(x, p)", [], 1),
        ("float[n] x", _LENGTH + "is = Greater(s, two)  k = Where(is, s, one)  y = ConstantOfShape(k)", [], 0),
        ("float[n] x", _LENGTH + "is = Greater(s, two)  d = Sub(s, two)  k = Where(is, d, zero)  y = Slice(x, k, end)", [], 0),
        ("float[n] x", "y = Slice(x, one, minus)", [], 0),
        ("float[n] x", "y = Slice(x, minus, far, zero, minus)", [], 0),
        ("float[n] x", _LENGTH + "k = Sub(s, two)  y = Slice(x, k, end)", [], 0),
        ("float[n] x", _LENGTH + "k = Sub(s, one)  y = Slice(x, k, end)", ["n >= 1"], 1),
        ("float[n] x", _LENGTH + "m = Mod(s, two)  k = Neg(m)  y = Slice(x, zero, k)", [], 0),
        ("float[n, 3] x", _LENGTH + "p = ReduceProd(s)  h = Div(p, two)  y = ConstantOfShape(h)", [], 0),
        ("float[n] x", _LENGTH + "i = Cast<to=6>(s)  j = Add(i, i)  k = Cast<to=7>(j)  y = ConstantOfShape(k)", [], 0),
        ("float[n] x", _FLOAT_LENGTH + "q = Div(f, f3)  c = Ceil(q)  k = Cast<to=7>(c)  y = ConstantOfShape(k)", [_EXACT], 0),
        ("float[n] x", _LENGTH + "is = Greater(s, two)  c = Cast<to=1>(is)  y = Mul(x, c)", [], 0),
        ("float[1, 1, n] x", 'y = Conv<auto_pad="SAME_LOWER", strides=[2]>(x, taps)', [], 1),
        ("float[1, 1, n] x", "y = MaxPool<kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1>(x)", [], 1),
        ("float[2, n] x", _LENGTH + 'k = Add(s, two)  y = Resize<mode="linear">(x, "", "", k)', ["n >= 1!", "n <= 2147483647!"], 1),
        ("float[n] x", 'k = Constant<value_floats=[1.5]>()  y = Resize(x, "", k)', [_EXACT, "3 * n <= 16777216"], 1),
        ("float[n, 1, 1] x", "k = Slice(taps, zero, one, two)  y = RNN<hidden_size=1>(x, k, k)", [], 1),
    ],
)  # fmt: skip
def test_one_program_serves_every_size(inputs, nodes, expected, least):
    source = model(inputs, nodes)
    assert guards(source) == expected
    compiled = tegula.compile(source, target="reference")
    first = compiled.report
    for n in (n for n in (0, 1, 2, 5, 8) if n >= least):
        assert_right(source, compiled, n=n)
        assert compiled.report.dims == {} and compiled.report.typical == first.typical


def test_a_slice_clamps_at_every_size():
    m = Size.named("m")
    ends = [-END, -3, -1, 0, 1, 4, END, m, -m - 1, m - 4, 4 - m]
    for start, end, step in itertools.product(ends, ends, (-2, -1, 1, 3)):
        general = clamped_slice(Size.named("n"), start, end, step)
        for n, other in itertools.product(range(6), (0, 3, 4, 7)):
            sizes = (*general, start, end)
            first, length, low, high = (evaluated(x, {"n": n, "m": other}) for x in sizes)
            assert range(first, first + length * step, step) == range(n)[max(low, -n) : high : step]


def test_arithmetic_on_sizes_gives_what_it_gives_on_numbers():
    """Random chains, in integers and through floats, against the folding of constants."""
    rng, folded = random.Random(0), 0
    on_both = ["add", "sub", "mul", "div", "minimum", "maximum"]

    def chain(graph, n, seed):
        rng = random.Random(seed)
        x = graph.sizes([n, 3 * n + 1, 5 - n]).cast(element := rng.choice(["i64", "i32", "f32"]))
        for _ in range(3):
            if element == "f32":
                x = x.op(rng.choice(on_both), rng.choice([0.5, 2, 3, -1.25]))
                x = x.op(rng.choice(["floor", "ceil", "trunc", "neg", "abs"]))
            else:
                other = rng.choice([2, 3, -4, x.op("flip", axes=[0])])
                x = x.op(rng.choice([*on_both, "mod", "rem", "floor_div"]), other)
        return known_sizes(x.cast("i64").value, may_guard=True)

    for seed in (rng.random() for _ in range(60)):
        with assuming(assumptions := Assumptions()):
            general = chain(Graph(Block().add_op), Size.named("n"), seed)
        folded += general is not None
        for n in (0, 1, 2, 7, 100) if general else ():
            if all(guard.condition.holds(lambda _, n=n: n) for guard in assumptions.guards):
                static = chain(Graph(Block().add_op), n, seed)
                assert [evaluated(size, {"n": n}) for size in general] == static
    assert folded > 30


@pytest.mark.parametrize("relation", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_a_choice_between_sizes_takes_no_guard(relation):
    def chosen(n):
        x = Graph(Block().add_op).sizes([n])
        a, b = (each.op("compare", 2, relation=relation) for each in (x.op("mod", 4), x))
        flags = a, a.op("bit_not"), *(a.op(name, b) for name in ("bit_and", "bit_or", "bit_xor"))
        values = [*(flag.op("select", x, x - 7) for flag in flags), a.cast("i64")]
        values += [b.op("select", x, x * 0 + 2), b.op("select", x * 0, x - 2)]
        return [known_sizes(value.value, may_guard=True)[0] for value in values]

    with assuming(assumptions := Assumptions()):
        general = chosen(Size.named("n"))
    assert not assumptions.guards
    for n in range(12):
        assert [evaluated(size, {"n": n}) for size in general] == chosen(n)


def test_a_division_by_a_size_that_may_be_0_is_not_folded():
    n = Graph(Block().add_op).sizes([Size.named("n")])
    assert known_sizes((n / n).value) is None
    assert known_sizes(((n + 1) / (n + 1)).value) == [1]


def test_a_computed_zero_copies_an_extent():
    source = model("float[4, 6] x, float[n] z", "a = Shape(z)  s = Concat<axis=0>(a, minus)  y = Reshape(x, s)")  # fmt: skip
    compiled = tegula.compile(source, target="reference", typical={"n": 3})
    for n in (3, 0, 2):
        assert_right(source, compiled, n=n)


def test_a_comparison_takes_a_guard_only_where_a_shape_needs_it():
    source = model("float[n] x", _LENGTH + "is = Greater(s, two)  f = Where(is, f3, f2)  c = Cast<to=7>(f)  k = Mul(c, s)  y = ConstantOfShape(k)")  # fmt: skip
    (guard,) = assumptions_of(tegula.read(source)).guards
    assert (str(guard.condition), guard.origin) == ("n >= 3", "m: node 'make_y'")
    compiled = tegula.compile(source, target="reference")
    for n in (5, 2):
        assert_right(source, compiled, n=n)


def test_positions_from_a_table_are_a_requirement():
    source = model("float[n] x", _LENGTH + "some = Slice(table, zero, s)  y = Add(x, some)")
    assert guards(source) == ["n <= 6!"] and "min(" not in str(tegula.read(source))
    compiled = tegula.compile(source, target="reference")
    assert_right(source, compiled, n=6)
    with pytest.raises(tegula.TegulaError, match=r"make_y.* only 6 elements: n <= 6 .* n is 7"):
        run(compiled, np.zeros(7, np.float32))


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("k = Constant<value_ints=[0, -1, 5]>()  y = Reshape(x, k)", (2, 125, 128)),
        ("k = Constant<value_ints=[0, 14]>()  y = Reshape(x, k)  l = Constant<value_ints=[0, 9]>()  w = Reshape(z, l)", (2, 14, 9)),
        ("k = Constant<value_ints=[2000]>()  y, w = TopK(x, k)", (2, 2048, 128)),
    ],
)  # fmt: skip
def test_typical_sizes_move_one_by_one_to_where_the_model_is_valid(nodes, expected):
    found = assumptions_of(tegula.read(model("float[b, n] x, float[b, m] z", nodes))).typical
    assert tuple(found[name] for name in "bnm") == expected


def test_sizes_that_broadcast_are_one_until_a_call_has_a_1():
    source = model("float[past] a, float[n] b, float[total] c", "j = Concat<axis=0>(a, b)  y = Add(j, c)")  # fmt: skip
    assert guards(source) == ["n + past == total"]
    compiled = tegula.compile(source, target="reference")
    for past, n, total in ((2, 3, 5), (2, 3, 1), (0, 1, 4), (0, 0, 0)):
        assert_right(source, compiled, past=past, n=n, total=total)
    with pytest.raises(tegula.TegulaError, match="do not broadcast together"):
        run(compiled, *drawn(compiled, {"past": 2, "n": 3, "total": 4}))


@pytest.mark.parametrize(
    ("inputs", "nodes", "expected"),
    [
        ("float[?, 2] a, float[?, 3] b", "y = Concat<axis=1>(a, b)", ["'a.0' == 'b.0'!"]),
        ("float[1, c, 9] x", "y = Conv(x, taps)", ["c == 1!"]),
        ("float[1, 1, m] a, float[1, 1, n] b", "p = Conv<strides=[2], pads=[1, 1]>(a, taps)  q = Conv<strides=[2], pads=[1, 1]>(b, taps)  y = Add(p, q)", ["m == n"]),
        ('float[n] a, float["n + 1"] b', "y = Concat<axis=0>(a, b)", []),
        ("float[n, m] x", "y = Squeeze(x)", ["n != 1", "m != 1"]),
    ],
)  # fmt: skip
def test_what_the_import_assumes(inputs, nodes, expected):
    assert guards(model(inputs, nodes)) == expected


def test_a_requirement_does_not_outlive_the_answer_that_it_rests_on():
    nodes = "is = Greater(s, two)  e = Where(is, end, one)  a = Where(is, s, two)  k = Min(a, e)"
    nodes += "  c = ConstantOfShape(k)  y = MatMul(c, z)"
    source = model("float[n] x, float[m] z", _LENGTH + nodes)
    assert guards(source) == ["n >= 3", "n == m!"]
    assert_right(source, tegula.compile(source, target="reference"), n=2, m=1)


def test_many_unnamed_axes_become_one():
    """More than the import starts again for."""
    inputs = ", ".join(f"float[?, 2] x{n}" for n in range(5))
    source = model(inputs, "a = Add(x0, x1)  b = Mul(a, x2)  c = Sub(b, x3)  y = Add(c, x4)")
    assert len(guards(source)) == 4
    compiled = tegula.compile(source, target="reference")
    for last in (3, 1):
        assert_right(source, compiled, **{f"x{n}.0": 3 for n in range(4)}, **{"x4.0": last})


def test_the_declared_name_of_an_output_is_not_trusted():
    source = model_of("(float[n] x) => (float[n] y) { y = Concat<axis=0>(x, x) }")
    compiled = tegula.compile(source, target="reference")
    assert run(compiled, np.ones(3, np.float32))[0].shape == (6,)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_no_decoder_pins_a_size(spelling):
    found = assumptions_of(tegula.read(decoder(spelling))).guards
    allowed = {"past + tokens == total", "tokens <= total", "tokens >= 1", "past + tokens >= 1"}
    assert {str(guard.condition) for guard in found if not guard.message} <= allowed


@pytest.mark.parametrize(
    ("entries", "a", "b"),
    [("minus, a", 0, 3), ("b, minus", 3, 0), ("ab, minus", 3, 0), ("ab, four", 0, 3)],
)
def test_a_size_of_zero_in_a_reshape_copies_an_extent(entries, a, b):
    source = model_of(f"""(float[a, b, 4] x) => (float[?, ?] y) {{
      a = Shape<end=1>(x)  b = Shape<start=1, end=2>(x)  ab = Mul(a, b)
      minus = Constant<value_ints=[-1]>()  four = Constant<value_ints=[4]>()
      s = Concat<axis=0>({entries})  y = Reshape(x, s) }}""")
    compiled = tegula.compile(source, target="reference")
    assert_right(source, compiled, a=2, b=5)
    assert_right(source, compiled, a=a, b=b)
