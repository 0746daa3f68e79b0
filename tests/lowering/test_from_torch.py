"""Exported programs. PyTorch is imported inside the tests, so that collecting them stays quick."""

import functools

import numpy as np
import pytest
from harness import assert_round_trips

import tegula
from tegula import TegulaError

pytestmark = pytest.mark.full

GROUPS = "arithmetic", "activations", "shapes", "indexing", "reductions", "layers", "images", "ccuo"


def exported(function, *inputs, dims=None, **members):
    import torch

    module = type("Model", (torch.nn.Module,), {"forward": function})()
    for name, member in members.items():
        module.register_buffer(name, member) if torch.is_tensor(member) else module.add_module(name, member)  # fmt: skip
    return torch.export.export(module, inputs, dynamic_shapes=dims)


@pytest.mark.parametrize("group", GROUPS)
def test_converters_match_pytorch(group):
    import torch
    import torch_cases

    import tegula.pytorch
    from tegula.lowering.from_torch.tensors import array_of, tensor_of

    assert tuple(torch_cases.GROUPS) == GROUPS
    cases, operands = torch_cases.Cases(torch_cases.GROUPS[group]), torch_cases.operands()
    model = tegula.compile(torch.export.export(cases, (), operands), target="reference")
    ours = model.run({name: array_of(x) for name, x in operands.items()})
    theirs = {f"{line}.{n}": y for line, ys in cases(**operands).items() for n, y in enumerate(ys)}
    torch.testing.assert_close({k: tensor_of(y) for k, y in ours.items()}, theirs, equal_nan=True)


def test_named_dimensions_weights_origins_and_files(tmp_path):
    import torch

    def forward(self, x, y):
        return {"logits": self.head(x) + y.view(x.shape[0], -1).sum(1, True), "none": None}

    head, batch = torch.nn.Linear(4, 3), torch.export.Dim("batch", max=16)
    inputs, dims = (torch.ones(3, 4), torch.ones(6)), ({0: batch}, {0: 2 * batch})
    program = exported(forward, *inputs, dims=dims, head=head)
    torch.export.save(program, tmp_path / "model.pt2")
    model = tegula.compile(program, target="reference")
    ports = ["x: f32[batch, 4]", "y: f32[2 * batch]", "logits: f32[batch, 3]"]
    assert list(map(str, model.inputs + model.outputs)) == ports

    stored = tegula.compile(tmp_path / "model.pt2", dims={"x.0": 5})
    x, y = torch.randn(5, 4), torch.randn(10)
    expected = program.module()(x, y)["logits"].detach()
    head.weight.data.zero_()  # The weights were copied.
    for each in (model, stored):
        np.testing.assert_allclose(each.run({"x": x, "y": y})["logits"], expected, 1e-5, 1e-6)
    with pytest.raises(TegulaError, match=r"'y' has shape \[5\], but must be \[10\]"):
        model.run({"x": x, "y": y[:5]})
    with pytest.raises(TegulaError, match=r"'batch' was exported for at most 16.* is 17"):
        model.run({"x": torch.ones(17, 4), "y": torch.ones(34)})

    assert_round_trips(tegula.read(program, dims={"batch": 1}))
    (launch,) = (x for x in stored.report.launches if "matmul" in x.operators)
    assert "head/addmm" in launch.nodes
    assert launch.origin.startswith(f"{__file__}:{forward.__code__.co_firstlineno + 1}:")


def assert_runs_like(model, function, **inputs):
    import torch
    from torch.utils._pytree import tree_leaves

    ours = {name: torch.tensor(y) for name, y in model.run(inputs).items()}
    torch.testing.assert_close(ours, dict(zip(ours, tree_leaves(function(**inputs)), strict=True)), rtol=1e-4, atol=1e-4)  # fmt: skip


def test_one_program_takes_every_size():
    import torch
    import torch_cases

    cases, operands = torch_cases.Cases(torch_cases.SIZED), torch_cases.sized_operands(3, 7, 9, 11)
    auto = torch.export.Dim.AUTO
    dims = {0: auto, 1: auto}, {0: auto, 2: auto, 3: auto}
    program = exported(
        lambda self, x, image: cases(x=x, image=image), *operands.values(), dims=dims
    )
    model = tegula.compile(program, target="reference")
    for sizes in (2, 6, 7, 8), (1, 19, 70, 5), (4, 5, 6, 41):
        assert_runs_like(model, cases, **torch_cases.sized_operands(*sizes))
    assert [report.dims for report in model.reports] == [{}]


def test_sizes_at_which_pytorchs_formulas_are_wrong():
    import torch

    for forward in (lambda self, x: x[:2] * 2, lambda self, x: x.squeeze() * 2):
        program = exported(forward, torch.ones(5), dims=({0: torch.export.Dim.AUTO},))
        model = tegula.compile(program, target="reference")
        for size in (4, 1, 0, 3):
            assert_runs_like(model, functools.partial(forward, None), x=torch.randn(size))


def test_sizes_from_data(tmp_path):
    import torch

    def forward(self, x, n):
        count = n.item()
        torch._check(count >= 0)
        torch._check(count <= x.shape[0])
        return x.nonzero(), x.masked_select(x > 1).exp(), x[x[:, 0] > 0].sum(0), x[:count] + count

    inputs, dims = (torch.ones(4, 3), torch.tensor(2)), ({0: torch.export.Dim("rows")}, None)
    torch.export.save(program := exported(forward, *inputs, dims=dims), tmp_path / "model.pt2")
    tegula.compile(tmp_path / "model.pt2").save(tmp_path / "model.tgm")
    for model in tegula.compile(program, target="reference"), tegula.load(tmp_path / "model.tgm"):
        for x, n in (torch.arange(-7.0, 8).view(5, 3), 3), (torch.zeros(1, 3), 0):
            assert_runs_like(model, functools.partial(forward, None), x=x, n=torch.tensor(n))
        with pytest.raises(TegulaError, match="assertion failed"):
            model.run({"x": torch.ones(2, 3), "n": 3})


def test_a_cache_is_a_state():
    import torch

    def forward(self, x, past):
        present = torch.cat([past, self.keys(x)], 2)
        return torch.nn.functional.scaled_dot_product_attention(x, present, present), present

    dims = {2: torch.export.Dim("tokens")}, {2: torch.export.Dim("past", max=64)}
    inputs, keys = (torch.ones(1, 2, 3, 8), torch.ones(1, 2, 5, 8)), torch.nn.Linear(8, 8)
    program = exported(forward, *inputs, dims=dims, keys=keys.requires_grad_(False))
    model = tegula.compile(program, state={"out1": "past"})
    state, past = model.state(), torch.ones(1, 2, 0, 8)
    for tokens in (5, 1, 1, 2):
        expected, past = program.module()(x := torch.randn(1, 2, tokens, 8), past)
        np.testing.assert_allclose(model.run({"x": x}, state=state)["out0"], expected, 1e-5, 1e-5)
    assert len(model.reports) == 1


def test_one_message_lists_all_that_is_unsupported():
    import torch

    def forward(self, x):
        self.calls.add_(1)
        return (
            x.lgamma().lgamma(),
            torch.fft.fft(x).real,
            x.var(correction=0.5),
            x + x.long().sum().item(),
        )

    with pytest.raises(TegulaError) as caught:
        tegula.read(exported(forward, torch.ones(4), calls=torch.zeros(())))
    for part in (
        "aten::lgamma: Tegula has no such operator",
        "aten::_fft_r2c",
        "aten::var.correction: the correction must be a whole number",
        "a number from data must be a size",
        "it changes 'calls' in place",
    ):
        assert str(caught.value).count(part) == 1, part


def test_other_sources_are_refused(tmp_path, capfd):
    import torch

    with pytest.raises(TegulaError, match=r"torch\.export\.export"):
        tegula.compile(torch.nn.ReLU())
    torch.save({}, tmp_path / "state.pt2")
    (tmp_path / "empty.pt2").touch()
    for name in ("state.pt2", "empty.pt2"):
        with pytest.raises(TegulaError, match=f"{name}: error: PyTorch cannot read this"):
            tegula.compile(tmp_path / name)
    assert not capfd.readouterr().err
