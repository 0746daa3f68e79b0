"""A user's program over the PyTorch interface of 0.1.0."""

import torch

import tegula
import tegula.pytorch

torch.manual_seed(0)
net, x = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.GELU()).eval(), torch.randn(3, 8)
with torch.no_grad():
    fast = torch.compile(net, backend=tegula.pytorch.backend, options={"threads": 1})
    torch.testing.assert_close(fast(x), expected := net(x))
assert tegula.pytorch.reports() and not tegula.pytorch.unsupported()

model = tegula.compile(torch.export.export(net, (x,)))
(y,) = model.run({model.inputs[0].name: x.numpy()}).values()
torch.testing.assert_close(torch.from_numpy(y), expected)
torch.testing.assert_close(torch.ops.ccuo.softmax(x, axis=1), x.softmax(1))
