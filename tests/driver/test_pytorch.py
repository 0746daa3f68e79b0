"""`torch.compile` and `torch.ops.ccuo`. PyTorch is imported only if these tests run."""

import logging
import os

import numpy as np
import pytest

import tegula
from tegula import TegulaError
from tegula.dialects.ccuo.contract import Draw

pytestmark = pytest.mark.full

# One of each kind of schema. TEGULA_OPCHECK=all checks every operator, which takes minutes.
CHECKED = "softmax", "concat", "iota", "cast", "split", "max_pool", "rnn_cell", "attention"


@pytest.fixture
def torch():
    import torch

    import tegula.pytorch  # noqa: F401 (defines the operators)

    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch


@pytest.fixture
def compiled(torch):
    def compiled(model, dynamic=None, **options):
        backend = tegula.pytorch.backend
        return torch.compile(model, backend=backend, dynamic=dynamic, options=options)

    return compiled


def launched():
    reports = tegula.pytorch.reports()
    return {name for report in reports for launch in report.launches for name in launch.operators}


def test_every_contract_has_a_schema_and_a_shape_function(torch):
    from torch._subclasses.fake_tensor import FakeTensorMode

    for name, contract in tegula.contracts().items():
        sample, arrays, arguments, keywords = call_of(contract)
        with FakeTensorMode(allow_non_fake_inputs=True):
            fakes = getattr(torch.ops.ccuo, name)(*arguments, **keywords)
        shapes = [x.shape for x in (fakes if isinstance(fakes, list) else [fakes])]
        assert shapes == [x.shape for x in sample.evaluate(arrays)], name


def call_of(contract):
    """Its largest sample, and that as arguments."""
    from tegula.lowering.from_torch.tensors import DTYPES, tensor_of

    rng = np.random.default_rng(0)
    samples = list(contract.samples(Draw(contract.elements[0], rng)))
    # opcheck takes NaN for a mismatch, so the floats are drawn again where they lead to that.
    samples += [
        (sample, [rng.uniform(low, low + 1, x.shape).astype(x.dtype) if x.dtype.kind == "f" else x for x in arrays])
        for low in (0, 1)
        for sample, arrays in samples
    ]  # fmt: skip
    samples.sort(key=lambda sample: -sum(x.size for x in sample[1]))
    sample, arrays = next(s for s in samples if not any(np.isnan(y).any() for y in s[0].evaluate(s[1])))  # fmt: skip
    tensors = [tensor_of(np.array(x)) for x in arrays]
    keywords = {name: DTYPES.get(value, value) for name, value in vars(sample).items()}
    return sample, arrays, [tensors] if "*" in "".join(contract.operands) else tensors, keywords


@pytest.mark.parametrize(
    "name", tegula.contracts() if os.environ.get("TEGULA_OPCHECK") == "all" else CHECKED
)
def test_an_operator_passes_opcheck_and_meets_its_contract(torch, name):
    from tegula.lowering.from_torch.tensors import array_of

    operator = getattr(torch.ops.ccuo, name).default
    sample, arrays, arguments, keywords = call_of(tegula.contracts()[name])
    results = operator(*arguments, **keywords)
    results = results if isinstance(results, list) else [results]
    assert sample.violation(arrays, [array_of(x) for x in results]) is None
    checks = ["test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"]
    # The check of the schema compares operands with allclose, which PyTorch lacks for FP8.
    checks += ["test_schema"] if all("float8" not in x.dtype.name for x in arrays) else []
    torch.library.opcheck(operator, tuple(arguments), keywords, test_utils=checks)


def test_operators_take_any_strides_and_refuse_bad_operands(torch):
    x = torch.randn(4, 6).bfloat16()
    torch.testing.assert_close(torch.ops.ccuo.relu(x.t()[::2]), x.t()[::2].relu())
    with pytest.raises(TegulaError, match=r"'ccuo\.matmul' needs as many columns"):
        torch.ops.ccuo.matmul(x, x)


def test_an_mlp_with_dynamic_shapes(torch, compiled):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(16, 40), nn.GELU(), nn.LayerNorm(40), nn.Linear(40, 5))
    fast = compiled(model, dynamic=True, threads=1)
    for batch in (3, 7, 3):
        x = torch.randn(batch, 2, 16)
        torch.testing.assert_close(fast(x), model(x))
    assert len(tegula.pytorch.reports()) == 1
    assert not tegula.pytorch.unsupported()


def test_a_symbolic_graph_is_one_program(torch, compiled, caplog):
    def function(x, y, n):
        z = (x.t() * 2).flatten().lgamma()  # The next fragment gets only a product of sizes.
        scaled = torch.nn.functional.interpolate(x[None], scale_factor=2, mode="linear")
        return z.view(x.shape[1], -1) + n, torch.cat([x, y])[1:].t().exp(), torch.arange(n * n), scaled  # fmt: skip

    fast = compiled(function, dynamic=True, threads=1)
    for rows, columns, n in (3, 4, 5), (6, 19, 2), (2, 3, 7):
        x, y = torch.rand(columns, rows).t(), torch.rand(rows + 4, 2 * columns)[:, ::2]
        torch.testing.assert_close(fast(x, y, n), function(x, y, n), check_stride=True)
    assert [report.dims for report in tegula.pytorch.reports()] == [{}, {}]
    assert "each new size" not in caplog.text


def test_integers_of_any_sign_and_a_size_that_is_pinned(torch, compiled, caplog):
    fast, x = compiled(lambda x, n: x * n, dynamic=True, target="reference"), torch.arange(3)
    for n in (5, -4, -9, 7, 2**53 + 1):
        assert torch.equal(fast(x, n), x * n)
    assert len(tegula.pytorch.reports()) == 3

    def smoothed(x):
        return torch.nn.functional.interpolate(x, (3, 3), mode="bilinear", antialias=True)

    fast = compiled(smoothed, dynamic=True, target="reference")
    for x in torch.rand(1, 1, 7, 7), torch.rand(1, 1, 9, 9):
        torch.testing.assert_close(fast(x), smoothed(x))
    assert caplog.text.count("each new size") == 1


def test_a_float_that_varies_is_an_input(torch, compiled):
    fast, x = (
        compiled(lambda x, factor: x * factor, dynamic=True, target="reference"),
        torch.ones(3),
    )
    assert [fast(x, factor)[0] for factor in (0.5, 1.5)] == [0.5, 1.5]
    assert len(tegula.pytorch.reports()) == 1
    assert not tegula.pytorch.unsupported()


def test_a_resnet_block(torch, compiled):
    nn = torch.nn
    body = nn.Sequential(nn.Conv2d(8, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU(inplace=True), nn.Conv2d(16, 16, 3, 1, 1), nn.BatchNorm2d(16))  # fmt: skip
    shortcut, x = nn.Conv2d(8, 16, 1, 2), torch.randn(2, 8, 10, 10)
    body(x)  # Gives it statistics.
    body.eval()

    def block(x):
        y = (body(x) + shortcut(x)).relu_()
        return y, nn.functional.adaptive_avg_pool2d(y, 1).flatten(1) * 2

    x = x.to(memory_format=torch.channels_last)
    torch.testing.assert_close(compiled(block)(x), block(x), check_stride=True)
    assert not tegula.pytorch.unsupported()


def test_a_gpt_block(torch, compiled):
    nn, f = torch.nn, torch.nn.functional
    words, norm, qkv = nn.Embedding(50, 32), nn.LayerNorm(32), nn.Linear(32, 96)

    def block(ids):
        x = words(ids)
        q, k, v = (y.unflatten(2, (4, 8)).transpose(1, 2) for y in qkv(norm(x)).split(32, 2))
        mixed = f.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + mixed.transpose(1, 2).flatten(2)
        return f.linear(torch.ops.ccuo.rmsnorm(x, norm.weight, axis=2), words.weight), k

    ids = torch.randint(50, (2, 9))
    torch.testing.assert_close(compiled(block, dynamic=True)(ids), block(ids), check_stride=True)
    assert "attention" in launched()
    assert not tegula.pytorch.unsupported()


def test_unsupported_operators_run_in_pytorch_and_are_reported(torch, compiled, caplog):
    def function(x):
        y = (x.t() * 2).exp()
        z = y.lgamma() + torch.rand(x.shape[1], 1)
        return z.tanh().lgamma().sum(1), y[1:].as_strided((2, 2), (1, 2)) + 1, x[1], z.mT

    fast = compiled(function, dynamic=True, target="reference")
    for x in (torch.randn(3, 4), torch.randn(5, 6)):
        results = [(torch.manual_seed(1), each(x))[1] for each in (fast, function)]
        torch.testing.assert_close(*results, check_stride=True)
        assert results[0][2].data_ptr() == x[1].data_ptr()
    names = sorted(use.operator for use in tegula.pytorch.unsupported())
    assert names == ["aten::as_strided", "aten::lgamma", "aten::lgamma", "aten::rand"]
    assert all(use.place.startswith(__file__) for use in tegula.pytorch.unsupported())
    (warning,) = (x for x in caplog.records if x.name == "tegula" and x.levelno >= logging.WARNING)
    assert all(name in warning.message for name in names)
    torch.compiler.reset()
    assert not tegula.pytorch.unsupported()


def test_numbers_branches_and_sizes_that_depend_on_data(torch):
    def function(x, factor):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * factor,)) + torch.tensor([1.0, 2, 3])
        return y[y > 1.5].exp(), y.flatten()[: x.shape[0] + 1] * x.max().item()

    options = {"target": "reference"}
    fast = torch.compile(function, backend=tegula.pytorch.backend, fullgraph=True, dynamic=True, options=options)  # fmt: skip
    for rows, factor in (4, 0.5), (5, 1.5):
        x = torch.randn(rows, 3)
        torch.testing.assert_close(fast(x, factor), function(x, factor))
    assert "cond" in [use.operator for use in tegula.pytorch.unsupported()]


def test_results_share_no_memory_that_they_would_not_in_pytorch(torch, compiled):
    def function(x):
        y = x + 1
        return x.clone(), y, y.clone(), torch.zeros(40), torch.zeros(40)

    fast, x = compiled(function), torch.randn(40)
    for _ in range(2):
        results = [[y.add_(n + 1) for n, y in enumerate(each(x))] for each in (fast, function)]
        torch.testing.assert_close(*results)


def test_weights_never_go_stale(torch, compiled, caplog):
    model, x = torch.nn.Linear(8, 8), torch.randn(2, 8)
    fast, shared = compiled(model, target="reference"), model.bias.detach().numpy()
    for change in (
        lambda: None,
        lambda: model.weight.data[3, 4].add_(1),
        lambda: shared.fill(2),
        lambda: model.weight.mul_(2),
        lambda: setattr(model, "weight", torch.nn.Parameter(torch.randn(8, 8))),
    ):
        change()
        torch.testing.assert_close(fast(x), model(x))
    assert caplog.text.count("keep changing") == 1


def test_unchecked_weights_still_follow_what_pytorch_counts(torch, compiled):
    model, x = torch.nn.Linear(8, 8), torch.randn(2, 8)
    fast = compiled(model, target="reference", check_weights=False)
    fast(x)
    model.load_state_dict(torch.nn.Linear(8, 8).state_dict())
    torch.testing.assert_close(fast(x), model(x))


def test_changes_in_place_reach_buffers_and_inputs(torch, compiled):
    ours, theirs, x = torch.nn.BatchNorm1d(4), torch.nn.BatchNorm1d(4), torch.randn(5, 4)
    fast, copy = compiled(lambda x: ours(x.mul_(2)), target="reference"), x.clone()
    for _ in range(2):
        torch.testing.assert_close(fast(x), theirs(copy.mul_(2)))
    torch.testing.assert_close([x, ours.state_dict()], [copy, theirs.state_dict()])


def test_the_forward_pass_runs_with_gradients_on_and_the_backward_pass_refuses(torch, compiled):
    model, x = torch.nn.Linear(8, 8), torch.randn(2, 8)

    def function(x):
        with torch.no_grad():
            fixed = model(x)
        return model(x) + fixed, fixed

    with torch.enable_grad():
        y, fixed = compiled(function, target="reference")(x)
        assert torch.is_grad_enabled()
        assert (y.requires_grad, fixed.requires_grad) == (True, False)
        torch.testing.assert_close(y, function(x)[0])
        with pytest.raises(TegulaError, match="inference only"):
            (y.relu_() + model(x)).sum().backward()


@pytest.mark.parametrize("gap", ["graph break", "unsupported operator"])
def test_an_override_need_not_match_in_every_part(torch, compiled, gap, capsys):
    conv, linear, x = torch.nn.Conv1d(4, 4, 3), torch.nn.Linear(6, 6), torch.randn(2, 4, 8)

    def model(x):
        h = linear(x[..., :6])
        if gap == "graph break":
            torch._dynamo.graph_break()
        return h, conv(x if gap == "graph break" else torch.fft.fft(h).real)

    precision = tegula.Precision("int8", overrides={"conv": "keep"})
    h, y = compiled(model, precision=precision)(x)
    assert 1e-4 < (h - linear(x[..., :6])).abs().max() < 0.05
    torch.testing.assert_close(y, conv(x if gap == "graph break" else torch.fft.fft(h).real))
    assert "in this subgraph, the override 'conv' matches no" in capsys.readouterr().err


def test_options(torch, compiled):
    model, x = torch.nn.Linear(64, 64), torch.randn(8, 64)
    error = (compiled(model, precision="int8")(x) - model(x)).abs().max()
    assert 1e-4 < error < 0.05
    assert [report.precision for report in tegula.pytorch.reports()] == ["int8"]
    for options, message in ({"thread": 1}, "did you mean 'threads'"), ({"target": "tpu"}, "tpu"):
        with pytest.raises(TegulaError, match=message):
            tegula.pytorch.backend(None, [], options=options)
