"""Where compiled code could quietly differ from eager PyTorch, which is the oracle throughout."""

import itertools
import math
import re

import numpy as np
import pytest

import tegula
from tegula import TegulaError

pytestmark = pytest.mark.full


@pytest.fixture
def torch():
    import torch

    import tegula.pytorch  # noqa: F401 (defines the operators)

    torch.compiler.reset()
    torch.manual_seed(0)
    return torch


def compiled(function, target="reference", dynamic=None):
    import torch

    options = {"target": target}
    return torch.compile(function, backend=tegula.pytorch.backend, dynamic=dynamic, options=options)


def exported(function, *inputs, target="reference"):
    """As a function of tensors, which returns a dict of them."""
    import torch

    from tegula.lowering.from_torch.tensors import array_of, tensor_of

    module = type("Model", (torch.nn.Module,), {"forward": lambda self, *xs: function(*xs)})()
    model = tegula.compile(torch.export.export(module, inputs), target=target)

    def run(*tensors):
        arrays = {port.name: array_of(x) for port, x in zip(model.inputs, tensors, strict=True)}
        return {name: tensor_of(y) for name, y in model.run(arrays).items()}

    return run


def expressions(lines, *names):
    """A function of tensors with these names, which returns each line's value under its text."""
    import torch

    body = ", ".join(f"{line!r}: {line}" for line in lines)
    scope = {"t": torch, "f": torch.nn.functional, "inf": math.inf}
    return eval(f"lambda {', '.join(names)}: {{{body}}}", scope)


def assert_same(ours, theirs, **tolerances):
    import torch

    wrong = []
    for key, expected in theirs.items():
        assert ours[key].dtype == expected.dtype, key
        a, b = (x.float() if "float8" in str(x.dtype) else x for x in (ours[key], expected))
        try:
            torch.testing.assert_close(
                a, b, equal_nan=True, **(tolerances or {"rtol": 0, "atol": 0})
            )
        except AssertionError as error:
            wrong.append(f"{key}: {' '.join(str(error).split())}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_casts_to_bytes_and_fp8(torch, target):
    halves = torch.arange(-(2**15), 2**15, dtype=torch.int32).short()
    x = torch.cat([halves.view(kind).float() for kind in (torch.float16, torch.bfloat16)])
    kinds = "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"
    lines = [f"{source}.to(t.float8_{kind})" for kind in kinds for source in ("x", "n")]
    lines += [f"y.to(t.{kind})" for kind in ("uint8", "int8", "int16", "int32", "int64", "bool")]
    lines += ["y.half().byte()", "y.double().byte()", "t.empty_like(n, dtype=t.uint8).copy_(n * 0.75)"]  # fmt: skip
    function = expressions(lines, "x", "y", "n")
    inputs = x, x[x.abs() < 2**31], halves.long()  # C++ defines no integer for the others.
    assert_same(compiled(function, target)(*inputs), function(*inputs))
    assert not tegula.pytorch.unsupported()


@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_numbers_beside_16_bit_tensors(torch, kind):
    forms = """x + N; x - N; N - x; x * N; x / N; x % N; N % x; x.fmod(N); x // N; x < N; x == N; x >= N
        t.div(x, N, rounding_mode='trunc'); t.mul(N, x); t.div(N, x); t.sub(N, x); t.add(x, x, alpha=N).sign()
        x.clamp(max=N); t.where(x > 1, x, N); x.masked_fill(x > 1, N); f.threshold(x, N, 5); f.hardshrink(x, N)
        f.hardtanh(x, -N, N); f.leaky_relu(x, N); f.pad(x, (1, 1), value=N); t.full_like(x, N); t.isin(x, N)
        x.nan_to_num(N); f.softshrink(x, N)"""
    forms = [form.strip() for form in forms.replace("\n", ";").split(";")]
    lines = [form.replace("N", number) for form in forms for number in ("0.1", "2049")]
    lines += [f"{a} {op} {b}" for op in "+*/%<" for a, b in ("xs", "sx", "xn", "nx")]
    lines += ["t.xlogy(x, 1.0001)", "t.special.xlog1py(x, -1.0001)"]
    lines += ["x.abs() ** 1.1", "t.maximum(x, s)", "t.div(x, x.flip(0), rounding_mode='trunc')"]
    function = expressions(lines, "x", "s", "n")
    x = torch.cat([torch.tensor([0.1, 0.2, -0.1, 2048, -2048, 0.3]), torch.randn(58) * 4])
    inputs = x.to(getattr(torch, kind)), torch.tensor(0.1), torch.arange(2049, 2049 + 64)
    assert_same(compiled(function)(*inputs), function(*inputs))


def test_a_float_that_varies_is_rounded_as_in_eager(torch):
    def function(x, a):
        return {"sum": x + a, "product": x * a, "less": x < a}

    fast, x = compiled(function), torch.tensor([-256.0, 256, 3]).bfloat16()
    for number in (0.5, 257.0, 256.5):
        assert_same(fast(x, number), function(x, number))


def test_large_integers_never_pass_through_a_float(torch):
    forms = """n + N; n * N; n // N; n % N; N - n; n == N; n < N; n & N; n.clamp(max=N); n.clamp(-N, N)
        f.pad(n, (1, 2), value=N); t.full_like(n, N); n.masked_fill(n > 0, N); t.where(n > 0, n, N)
        t.arange(N, N + 4); t.arange(0, 3 * N, N); n.scatter(0, n[:1] * 0, N); n.index_fill(0, n[:1] * 0, N)
        t.add(n, n, alpha=N); f.threshold(n, N, -N); f.hardtanh(n, -N, N); t.addcmul(n, n, n, value=N)
        n.sum(); n.cumsum(0); n.prod(); n.max(); n.argmax(); n.sort().values; n.topk(2).values; n @ n; n**3
        n.abs(); n.relu(); n.sign(); n.floor(); n.triu() if n.dim() > 1 else n.diag(); t.isin(n, N); n.float()
        n.scatter_reduce(0, n * 0, n, 'amax', include_self=False); f.max_pool2d(n[None, None], (1, 2))
        n.int() + N; n.int() < N; n.byte() < 300; n.byte() == -1; n.byte() + 300; n << 70; n >> 70; n << -n"""
    lines = [
        re.sub(r"\bN\b", str(2**53 + 1), x.strip()) for x in forms.replace("\n", ";").split(";")
    ]
    function, n = (
        expressions(lines, "n"),
        torch.tensor([2**53, 2**53 + 1, -(2**62) - 1, 2**53 + 3, -1]),
    )
    for target in ("reference", "cpu"):
        assert_same(compiled(function, target)(n), function(n))


def test_a_number_that_overflows_is_refused_as_in_eager(torch):
    x = torch.ones(2).half()
    for line in ("x.masked_fill(x > 0, -1e9)", "x.char().clamp(max=300)", "f.pad(x.byte(), (1, 1), value=256)", "x.long() ** -1"):  # fmt: skip
        for wrap in (lambda f: f, compiled, lambda f: exported(f, x)):
            with pytest.raises((RuntimeError, TegulaError), match=r"overflow|negative"):
                wrap(expressions([line], "x"))(x)


BAD_INDICES = (
    "f.embedding(i, x)",
    "x.index_select(0, i)",
    "x.gather(0, i[None])",
    "x.scatter(0, i[None], 1.0)",
    "x.scatter_add(0, i[None], x)",
    "x.scatter_reduce(0, i[None], x, 'amax')",
    "x.index_add(0, i, x[:2])",
    "x.index_copy(0, i, x[:2])",
    "f.one_hot(i, 3)",
    "f.nll_loss(x[:2], i)",
    "f.cross_entropy(x[:2, :, None, None], i[:, None, None], x[0])",
    "f.multi_margin_loss(x[:2], i)",
    "f.max_unpool2d(x[:2, :1, None], i[:, None, None], (1, 3))",
)


def test_bad_indices_are_errors(torch):
    x, good = torch.rand(3, 3), torch.tensor([0, 2])
    for number, line in enumerate(BAD_INDICES):
        torch.compiler.reset()
        function = expressions([line], "x", "i")
        ways = [compiled(function, "cpu" if number < 2 else "reference")]
        ways += [] if number % 3 else [exported(function, x, good)]
        for way in ways:
            torch.testing.assert_close(way(x, good), function(x, good))
        for way, bad in itertools.product([function, *ways], ([-1, 0], [0, 3], [0, -3])):
            with pytest.raises((IndexError, RuntimeError) if way is function else TegulaError):
                way(x, torch.tensor(bad))
                pytest.fail(f"{line} took {bad}")
    lines = ["x[i]", "x.take(i)", "x.index_fill(0, i, 2)", "x.index_put((i,), x[0])", "f.nll_loss(x[:2], i, ignore_index=-1)"]  # fmt: skip
    function, ends = expressions(lines, "x", "i"), torch.tensor([-1, 0])
    assert_same(compiled(function)(x, ends), function(x, ends))


def test_integer_division_by_zero_and_bad_probabilities_are_errors(torch):
    a, good, bad = torch.tensor([7, -7]), torch.tensor([1, 1]), torch.tensor([1, 0])
    for line in ("a // b", "a % b", "a.fmod(b)", "t.div(a, b, rounding_mode='trunc')", "5 % b", "f.binary_cross_entropy(2.0 - b, a * 0.0)"):  # fmt: skip
        function = expressions([line], "a", "b")
        fast = compiled(function, "cpu")
        assert_same(fast(a, good), function(a, good))
        with pytest.raises(TegulaError, match=r"division by zero|out of range"):
            fast(a, bad)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(lambda a: a // 0)(a)
    with pytest.raises(TegulaError, match="an assertion failed"):
        compiled(lambda b: (torch._assert_async(b[1]), b + 1))(bad)


def interpolations(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        mode = str(rng.choice(["nearest", "nearest-exact", "linear", "bicubic"]))
        rank = 2 if mode == "bicubic" else int(rng.integers(1, 4))
        options = {
            "mode": ("linear", "bilinear", "trilinear")[rank - 1] if mode == "linear" else mode
        }
        if "nearest" not in mode:
            options |= {
                "align_corners": rng.random() < 0.3,
                "antialias": rank == 2 and rng.random() < 0.3,
            }
        if rng.random() < 0.5:
            options["scale_factor"] = tuple(
                rng.choice([0.6, 1.0, 1.05, 1.1, 1.7, 2.05], rank).tolist()
            )
        else:
            options["size"] = tuple(rng.integers(1, (400, 120, 20)[rank - 1], rank).tolist())
        image = rng.integers(2, (200, 90, 14)[rank - 1], rank).tolist()
        source = f"x[:{4 * math.prod(image)}].{rng.choice(['float', 'double'])}()"
        last = f"view(1, *{image}, 4).movedim(-1, 1)"
        yield f"f.interpolate({source}.{rng.choice([f'view(1, 4, *{image})', last])}, **{options})"


def test_interpolate_reads_the_pixels_that_eager_does(torch):
    function, x = expressions(list(interpolations(24)), "x"), torch.rand(4 * 90 * 90)
    for way in (compiled(function), exported(function, x)):
        assert_same(way(x), function(x), rtol=0, atol=1e-5)
    assert not tegula.pytorch.unsupported()


def test_interpolate_with_sizes_that_vary(torch):
    lines = [f"f.interpolate(x, scale_factor=2.05, mode='{x}')" for x in ("nearest", "bilinear")]
    function = expressions(lines, "x")
    fast = compiled(function, dynamic=True)
    for size in (10, 23):
        x = torch.rand(1, 2, size, size + 1)
        assert_same(fast(x), function(x), rtol=0, atol=1e-5)


def test_masks_and_weights_of_zero_hide_no_nan(torch):
    attend = "f.scaled_dot_product_attention(x, x.where(m[0, :, None], t.nan), x, {})"
    lines = [attend.format(mask) for mask in ("m", "t.zeros(4, 4).where(m, -inf)")]
    lines += ["f.scaled_dot_product_attention(x, x, x, m.t())", "(x / 0 * m).sign()"]
    lines += ["f.max_pool2d(x.where(m, t.nan), 2, return_indices=True)[1]"]
    lines += ["f.interpolate(x.where(m, inf), (7, 7), mode='bilinear', align_corners=True)"]
    lines += [
        f"f.grid_sample({image}, {grid}, '{mode}', '{padding}', {mode == 'bicubic'})"
        for image, grid in [("x.where(m, inf)", "g[..., :2]"), ("x[None]", "g[None]")]
        for mode in ("bilinear", "nearest", "bicubic")[: 2 if "None" in grid else 3]
        for padding in ("zeros", "border", "reflection")
    ]
    function, grid = expressions(lines, "x", "m", "g"), torch.randn(1, 4, 5, 3)
    grid[0, 0, :, 0], grid[0, 1, 0] = torch.tensor([math.nan, math.inf, -math.inf, 1, 0]), -1
    inputs = torch.randn(1, 2, 4, 4), torch.tensor([True, False, True, True]).repeat(4, 1), grid
    assert_same(compiled(function, "cpu")(*inputs), function(*inputs), rtol=1e-5, atol=1e-5)
    assert not tegula.pytorch.unsupported()


def test_dropout_that_drops_nothing_gives_the_tensor_itself(torch):
    def function(x):
        y = x + 1
        torch.nn.functional.dropout(y, training=False).mul_(2)
        return {"y": y}

    x = torch.ones(2)
    for way in compiled(function), exported(function, x):
        assert_same(way(x), function(x))


def test_memory_around_an_input(torch):
    def changing(x):
        return x.add_(1).as_strided((2,), (1,), 0) * 2

    functions = [
        lambda x: x.as_strided((2, 2), (2, 1), 0) * 2,
        lambda x: x.as_strided((2,), (1,)) * 2,
        lambda x: torch.as_strided_copy(x, (2,), (1,), 1),
        lambda x: torch.as_strided_scatter(x, -x[0], (2,), (1,), 1),
        lambda x: torch.diagonal_scatter(x, -x[0]),
        changing,
    ]
    views = [lambda b: b[:4].clone().view(2, 2), lambda b: b[5:9].view(2, 2), lambda b: b[1:9:2].view(2, 2)]  # fmt: skip
    for function, order in itertools.product(functions, (views, views[1::-1])):
        torch.compiler.reset()
        fast = compiled(function)
        for view in order:
            ours, theirs = (each(view(torch.arange(12.0))) for each in (fast, function))
            assert torch.equal(ours, theirs)
    with pytest.raises(TegulaError, match="where an input is in memory"):
        exported(functions[0], torch.ones(2, 2))


def test_results_are_ordinary_tensors(torch):
    def function(x):
        return x + 1, (x * 2).t(), x.t().exp(), x[:, None].exp()

    fast = compiled(function, dynamic=True)
    for x in (torch.ones(2, 3), torch.ones(5, 4)):
        results = fast(x)
        assert [y.stride() for y in results] == [y.stride() for y in function(x)]
        for y in (*results, torch.ops.ccuo.relu(x), x):
            assert y.resize_(100).shape == (100,)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_derivatives_inside_and_around_a_compiled_function(torch):
    from torch.autograd import forward_ad
    from torch.func import grad, hessian, jacfwd, jacrev, jvp, vjp, vmap

    def cube(x):
        return (x**3).sum()

    def dual(function, x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x))).tangent

    transforms = [
        lambda f, x: grad(f)(x),
        lambda f, x: jacrev(f)(x),
        lambda f, x: jacfwd(f)(x),
        lambda f, x: hessian(f)(x),
        lambda f, x: jvp(f, (x,), (x,))[1],
        lambda f, x: vjp(f, x)[1](x[0])[0],
        lambda f, x: vmap(grad(f))(x),
        lambda f, x: vmap(f)(x),
        dual,
    ]
    x = torch.tensor([1.0, 2.0])
    for transform in transforms:
        torch.compiler.reset()
        expected, fast = transform(cube, x), compiled(cube)
        torch.testing.assert_close(compiled(lambda x, t=transform: t(cube, x))(x), expected)
        fast(x)
        torch.testing.assert_close(transform(fast, x), expected)
    for transform in (*transforms[:7], dual):
        with pytest.raises(TegulaError, match="no derivative"):
            transform(lambda x: torch.ops.ccuo.square(x).sum(), x)
    with pytest.raises(TegulaError, match="no gradients"):
        torch.ops.ccuo.split(x.requires_grad_(), axis=0, sizes=[1, 1])[0].sum().backward()


def test_gradients_through_changes_in_place_are_right_or_refused(torch):
    def accumulate(total, w):
        total.add_(w * 3)

    def write_part(total, w):
        total[1:] = w[1:] * 3

    def scale(total, w):
        w.mul_(3)

    def erase(total, w):
        w.zero_()

    def hook(total, w):
        w.register_hook(lambda gradient: gradient * 5)
        total.add_(1)

    def gradient(function):
        leaf, total = torch.ones(2, requires_grad=True), torch.zeros(2)
        w = leaf * 2
        if (view := function(total, w)) is not None:
            view.mul_(7)
        (total + w + leaf).sum().backward()
        return leaf.grad.tolist()

    for function in (accumulate, write_part, scale, erase, hook, lambda total, w: w[:1]):
        assert gradient(compiled(function)) == gradient(function)
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(TegulaError, match="no gradients"):
        torch.autograd.grad(compiled(lambda x: x**3)(x).sum() + x.sum(), x, create_graph=True)


@pytest.mark.parametrize("way", [compiled, exported])
def test_fused_transformer_layers_of_inference_compile_whole(torch, way):
    nn = torch.nn
    attention = nn.MultiheadAttention(8, 2, batch_first=True)
    post = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, layer_norm_eps=0.1)
    pre = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, activation="gelu", norm_first=True)
    for weight in nn.ModuleList([attention, post, pre]).eval().requires_grad_(False).parameters():
        weight.normal_(std=0.5)

    def function(x, padding, order):
        results = post(x), post(x, None, padding), pre(x, order), pre(x, order, padding)
        results += attention(x, x, x) + attention(x, x, x, average_attn_weights=False)
        results += attention(x, x, x, need_weights=False)[:1]
        return {f"y{n}": y for n, y in enumerate(results)}

    padding = torch.tensor([[False, False, False], [False, False, True], [False, True, True]])
    inputs = torch.randn(3, 3, 8), padding, torch.ones(3, 3).triu(1).bool()
    with torch.no_grad():
        fast = compiled(function) if way is compiled else exported(function, *inputs)
        assert_same(fast(*inputs), function(*inputs), rtol=1e-4, atol=1e-5)
    assert not tegula.pytorch.unsupported()


@pytest.mark.parametrize("bias", [True, False])
def test_an_lstm_compiles_whole(torch, bias):
    lstm = torch.nn.LSTM(5, 4, 2, bias=bias, batch_first=True, bidirectional=True).eval()

    def function(x):
        y, (hidden, cell) = lstm(x)
        return {"y": y, "hidden": hidden, "cell": cell}

    x = torch.randn(2 if bias else 1, 3, 5)
    with torch.no_grad(), torch._dynamo.config.patch(allow_rnn=True):
        assert_same(compiled(function)(x), function(x), rtol=1e-4, atol=1e-5)
    assert len(tegula.pytorch.reports()) == 1
    assert not tegula.pytorch.unsupported()


@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_16_bit_logit_and_roots_at_their_edges(torch, kind):
    lines = ["x.logit()", "x.logit(1e-6)", "x.logit(0.1)", "x.logit(0.7)"]
    function = expressions([*lines, "edges ** 0.5", "edges ** -0.5"], "x", "edges")
    edges = torch.tensor(
        [0, -0.0, 1, 4, -1, -math.inf, math.inf, math.nan], dtype=getattr(torch, kind)
    )
    inputs = torch.cat([edges, torch.rand(56, dtype=edges.dtype)]), edges
    assert_same(compiled(function, "cpu")(*inputs), function(*inputs))


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated", "ignore:A model attribute")
def test_an_exported_derivative_is_right_or_refused_by_name(torch):
    x = torch.randn(3)
    with pytest.raises(TegulaError, match=r"this derivative of torch\.func"):
        exported(torch.func.grad(lambda x: x.sin().sum()), x)
    forward = exported(lambda x: torch.func.jvp(torch.sin, (x,), (torch.ones_like(x),))[1], x)
    torch.testing.assert_close(forward(x)["out0"], x.cos())


def test_scaled_updates_in_place_compile_whole(torch):
    lines = ["x.clone().addcmul_(x, y, value=3)", "x.clone().addcdiv_(x, y, value=0.1)"]
    lines += ["x.clone().add_(y, alpha=0.3)", "n.clone().addcmul_(n, n, value=3)"]
    function = expressions(lines, "x", "y", "n")
    inputs = torch.randn(2, 3), torch.randn(3), torch.tensor([2**30 + 1, -7])
    assert_same(compiled(function)(*inputs), function(*inputs), rtol=1e-6, atol=1e-6)
    assert not tegula.pytorch.unsupported()


def test_a_symbolic_size_that_tracing_fixes(torch):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    x = torch.randn(1, 1, 8)  # The width starts as a symbol, and is the only one.
    with torch.no_grad():
        torch.testing.assert_close(compiled(layer, dynamic=True)(x), layer(x))
