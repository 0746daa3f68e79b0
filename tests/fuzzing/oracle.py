"""What ONNX Runtime makes of a model, and how far from that an output may be."""

import numpy as np
from onnx import ModelProto

from .drafts import session_of

_QUANTIZERS = "QuantizeLinear", "DynamicQuantizeLinear"
_MARGIN = 16


class Oracle:
    """Where the codes of a float are an output, it checks ours, and then goes on from ours."""

    def __init__(self, model):
        model = ModelProto.FromString(model.SerializeToString())
        graph, ports = model.graph, {port.name: port for port in model.graph.output}
        self._quantizers, self._taken = [], []
        for node in [x for x in graph.node if x.op_type in _QUANTIZERS and x.output[0] in ports]:
            is_dynamic = len(node.output) > 1
            self._quantizers.append((node.input[0], *node.output, *node.input[1:], is_dynamic))
            self._taken += node.output
            graph.input.extend(ports[name] for name in node.output)
            graph.node.remove(node)
        for name in {name for each in self._quantizers for name in each[:-1]} - set(ports):
            graph.output.add(name=name)
        self._names, self._session = [port.name for port in graph.output], session_of(model)

    def _run(self, inputs):
        return dict(zip(self._names, self._session.run(None, inputs), strict=True))

    def expected(self, inputs, outputs, rounding):
        """Each value, and its tolerance if a layer may lose `rounding` of a value.

        That is from its size, and from how much it moves when the inputs are rounded.
        """
        noise, taken = np.random.default_rng(0), {name: outputs[name] for name in self._taken}
        shaken = {
            name: np.asarray(x * noise.uniform(1 - rounding, 1 + rounding, x.shape), x.dtype) if x.dtype.kind == "f" else x
            for name, x in inputs.items()
        }  # fmt: skip
        values, moved, tolerances = self._run(inputs | taken), self._run(shaken | taken), {}
        for name, exact in values.items():
            if exact.dtype.kind == "f":
                is_moderate = np.abs(exact.astype(float)) < 1e20  # Unlike what a mask hides.
                exact, other = (x[is_moderate].astype(float) for x in (exact, moved[name]))
                movement = np.abs(other - exact).max(initial=0)
                tolerances[name] = _MARGIN * (rounding * np.abs(exact).max(initial=1) + movement)
        return values, tolerances

    def check(self, inputs, outputs, rounding, what):
        values, tolerances = self.expected(inputs, outputs, rounding)
        for *names, is_dynamic in self._quantizers:
            operands = *map(values.get, names), tolerances[names[0]]
            assert _are_nearest(*operands), f"the codes {names[1]} on {what}"
            assert not is_dynamic or _span(*operands), f"the range of {names[1]} on {what}"
        compare(outputs, values, tolerances, what)


def _are_nearest(x, codes, scale, zero, tolerance):
    limits, scale = np.iinfo(codes.dtype), float(scale)
    unrounded = np.clip(x.astype(float) / scale + zero, limits.min, limits.max)
    return np.abs(codes - unrounded).max() <= 0.5 + tolerance / scale


def _span(x, codes, scale, zero, tolerance):
    """Whether the codes reach from the least of x and 0 to the greatest. Zeros have any scale."""
    low, high = float(x.min(initial=0)), float(x.max(initial=0))
    is_wide = low == high or abs(255 * scale - (high - low)) <= 2 * tolerance
    return is_wide and abs(int(zero) * scale + low) <= scale / 2 + tolerance


def compare(outputs, expected, tolerances, what):
    """An output without a tolerance is exact."""
    for name, ours in outputs.items():
        options = {"err_msg": f"{name} on {what}", "strict": True}
        if name in tolerances:
            np.testing.assert_allclose(ours, expected[name], 1e-5, tolerances[name], **options)
        else:
            np.testing.assert_array_equal(ours, expected[name], **options)
