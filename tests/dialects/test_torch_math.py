"""References that no ONNX case reaches, against PyTorch."""

import numpy as np
import pytest

import tegula

pytestmark = pytest.mark.full

X, Y = np.random.default_rng(0).normal(0, 3, (2, 4, 9))
X[0, :5], X[1, :4], Y[2, :2] = [np.nan, np.inf, -np.inf, 0, np.nan], 1.5, [0, np.inf]
WHOLE, DIVISORS, MASK = np.arange(-9, 9), np.resize([4, -4, 3], 18), np.abs(Y) > 2

# The operator, its attributes, its operands, and the same with `torch` and those operands.
CASES = [
    *((name, {}, [X], lambda t, x, name=name: getattr(t, name)(x))
      for name in ("trunc", "square", "rsqrt", "exp2", "log2", "isfinite")),
    ("atan2", {}, [X, Y], lambda t, y, x: t.atan2(y, x)),
    ("floor_div", {}, [X, Y], lambda t, a, b: a // b),
    ("floor_div", {}, [WHOLE, DIVISORS], lambda t, a, b: a // b),
    ("int_pow", {}, [WHOLE, DIVISORS], lambda t, a, b: a**b),
    ("masked_fill", {"value": -7.0}, [X, MASK], lambda t, x, mask: x.masked_fill(mask, -7)),
    ("reduce_sum", {"axes": (0,), "keepdims": True}, [X], lambda t, x: x.sum(0, keepdim=True)),
    ("reduce_prod", {"axes": (1,)}, [X], lambda t, x: x.prod(1)),
    ("reduce_max", {"axes": (0,)}, [X], lambda t, x: x.amax(0)),
    ("reduce_min", {"axes": (1,)}, [X], lambda t, x: x.amin(1)),
    ("reduce_var", {"axes": (1,), "correction": 1}, [X], lambda t, x: x.var(1)),
    ("logsumexp", {"axes": (0,)}, [X], lambda t, x: x.logsumexp(0)),
    ("scan", {"combiner": "max", "axis": 0}, [X], lambda t, x: x.cummax(0).values),
    ("argmin", {"axis": 1}, [X], lambda t, x: x.argmin(1)),
    ("argsort", {"axis": 1}, [X], lambda t, x: x.argsort(dim=1, stable=True)),
    ("argsort", {"axis": 1, "descending": True}, [X],
     lambda t, x: x.argsort(dim=1, descending=True, stable=True)),
    ("sort", {"axis": 0}, [X], lambda t, x: x.sort(0).values),
    ("masked_softmax", {"axis": 1}, [X[1:], MASK[1:]],
     lambda t, x, mask: x.masked_fill(~mask, -np.inf).softmax(1)),
]  # fmt: skip


@pytest.mark.parametrize(("name", "attributes", "arrays", "peer"), CASES, ids=[c[0] for c in CASES])
def test_reference_matches_pytorch(name, attributes, arrays, peer):
    import torch

    (ours,) = tegula.contracts()[name](**attributes).evaluate(arrays)
    theirs = peer(torch, *map(torch.from_numpy, arrays)).numpy()
    np.testing.assert_allclose(ours, theirs, 1e-12, strict=True)
