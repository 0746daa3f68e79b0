"""Exported programs. PyTorch is imported inside the tests, so that collecting them stays quick."""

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
    cases, operands = torch_cases.Cases(group), torch_cases.operands()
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
    ports = ["x: f32[batch, 4]", "y: f32[2*batch]", "logits: f32[batch, 3]"]
    assert list(map(str, model.inputs + model.outputs)) == ports

    stored = tegula.compile(tmp_path / "model.pt2", dims={"x.0": 5})
    x, y = torch.randn(5, 4), torch.randn(10)
    expected = program.module()(x, y)["logits"].detach()
    head.weight.data.zero_()  # Nothing is compiled for this size yet, but the weights were copied.
    for each in (model, stored):
        np.testing.assert_allclose(each.run({"x": x, "y": y})["logits"], expected, 1e-5, 1e-6)
    with pytest.raises(TegulaError, match=r"dimension '2\*batch' must be 10, but is 5"):
        model.run({"x": x, "y": y[:5]})
    with pytest.raises(TegulaError, match="'batch' was exported for at most 16, but is 17"):
        model.run({"x": torch.ones(17, 4), "y": torch.ones(34)})

    assert_round_trips(tegula.read(program, dims={"batch": 1}))
    (launch,) = (x for x in stored.report.launches if "matmul" in x.operators)
    assert "head/addmm" in launch.nodes
    assert launch.origin.startswith(f"{__file__}:{forward.__code__.co_firstlineno + 1}:")


def test_one_message_lists_all_that_is_unsupported():
    import torch

    def forward(self, x):
        self.calls.add_(1)
        return x.lgamma().lgamma(), torch.fft.fft(x).real, x.var(correction=0.5), x.nonzero() + 1

    with pytest.raises(TegulaError) as caught:
        tegula.read(exported(forward, torch.ones(4), calls=torch.zeros(())))
    for part in (
        "aten::lgamma: Tegula has no such operator",
        "aten::_fft_r2c",
        "aten::var.correction: the correction must be a whole number",
        "aten::nonzero",
        "aten::add.Tensor: it needs a size or a number that depends on data",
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
