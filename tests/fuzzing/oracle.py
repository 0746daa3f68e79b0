"""What ONNX Runtime or `onnx.reference` makes of a model, and how far off an output may be."""

import numpy as np
from onnx import ModelProto

from .drafts import session_of
from .near_misses import evaluate, roundoff

_QUANTIZERS = "QuantizeLinear", "DynamicQuantizeLinear"
_MARGIN = 16
_MODERATE = 50  # Beyond this a value is taken for a mask's, which has no noise.
_TRIES = 6
_SHAKES = 3
_GAP = 100  # Values this many times larger than all the smaller ones are of another kind.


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
        """Each value, and its elements' tolerances if a layer may lose `rounding` of a value.

        That is from its size, and from how much it moves when the inputs are rounded.
        """
        noise, taken = np.random.default_rng(0), {name: outputs[name] for name in self._taken}
        values = self._run(inputs | taken)
        moved = [
            self._run(_shaken(inputs, noise, rounding, np.inf) | taken) for _ in range(_SHAKES)
        ]
        return values, {
            name: tolerance_of(exact, [each[name] for each in moved], rounding)
            for name, exact in values.items()
            if exact.dtype.kind == "f"
        }

    def check(self, inputs, outputs, rounding, what):
        values, tolerances = self.expected(inputs, outputs, rounding)
        for *names, is_dynamic in self._quantizers:
            operands = *map(values.get, names), tolerances[names[0]]
            assert _are_nearest(*operands), f"the codes {names[1]} on {what}"
            assert not is_dynamic or _span(*operands), f"the range of {names[1]} on {what}"
        compare(outputs, values, tolerances, what)


def tolerance_of(exact, moved, rounding):
    """Elements of one kind share theirs, since sums cancel. So a mask's excuses only masks."""
    exact, moved = (np.nan_to_num(np.array(x, float), posinf=0, neginf=0) for x in (exact, moved))
    sizes, movement = np.maximum(np.abs(exact), 1), np.abs(moved - exact).mean(0)
    ordered = np.unique(sizes)
    kinds = np.searchsorted(ordered[:-1][ordered[1:] >= _GAP * ordered[:-1]], sizes)
    tolerance = np.zeros(exact.shape)
    for kind in np.unique(kinds):
        alike = kinds == kind
        tolerance[alike] = _MARGIN * (rounding * sizes[alike].max() + movement[alike].max())
    return tolerance


def _are_nearest(x, codes, scale, zero, tolerance):
    limits, scale = np.iinfo(codes.dtype), float(scale)
    unrounded = np.clip(x.astype(float) / scale + zero, limits.min, limits.max)
    return (np.abs(codes - unrounded) <= 0.5 + tolerance / scale).all()


def _span(x, codes, scale, zero, tolerance):
    """Whether the codes reach from the least of x and 0 to the greatest. Zeros have any scale."""
    low, high = float(x.min(initial=0)), float(x.max(initial=0))
    tolerance = tolerance.max(initial=0)  # The scale comes from the largest.
    is_wide = low == high or abs(255 * scale - (high - low)) <= 2 * tolerance
    return is_wide and abs(int(zero) * scale + low) <= scale / 2 + tolerance


def compare(outputs, expected, tolerances, what):
    """An output without a tolerance is exact."""
    for name, ours in outputs.items():
        options = {"err_msg": f"{name} on {what}", "strict": True}
        if name in tolerances and ours.shape == expected[name].shape:
            wide = (x.astype(float) for x in (ours, expected[name]))
            is_close = np.isclose(*wide, 1e-5, tolerances[name])
            ours = np.where(is_close, expected[name].astype(ours.dtype), ours)
        np.testing.assert_array_equal(ours, expected[name], **options)


def _shaken(inputs, noise, size, below=_MODERATE):
    def shake(x):
        factors = noise.uniform(1 - size, 1 + size, x.shape)
        return np.where(np.abs(x) < below, x.astype(float) * factors, x).astype(x.dtype)

    return {name: shake(x) if roundoff(x.dtype) else x for name, x in inputs.items()}


def _assert_close(ours, exact, moved, unit):
    """Each element has its own tolerance, so that none excuses another."""
    assert (ours.shape, ours.dtype) == (exact.shape, exact.dtype), "another type"
    if not roundoff(exact.dtype):
        np.testing.assert_array_equal(ours, exact)
        return
    ours, exact, moved = (np.asarray(x).astype(float) for x in (ours, exact, moved))
    np.testing.assert_array_equal(np.isfinite(ours), is_finite := np.isfinite(exact), "finite")
    assert not (ours == -exact)[~is_finite].any(), "an infinity has the wrong sign"
    movement = np.nan_to_num(np.abs(moved - exact), posinf=0).max(0)
    typical = np.abs(exact[np.abs(exact) < _MODERATE]).max(initial=0.1)
    excess = np.abs(ours - exact) / (_MARGIN * (unit * (np.abs(exact) + typical) + movement))
    assert (worst := excess[is_finite].max(initial=0)) <= 1, f"{worst:.3g} times the tolerance"


def check_node_by_node(case, run):
    """Against `onnx.reference`, closely enough to miss no rounding.

    A value near a tie may round either way, and differ by more. Unlike a fault, that does not
    happen again with slightly different inputs.
    """
    noise, (inputs,), unit = np.random.default_rng(0), case.calls, roundoff(case.dtype)
    for tries_left in reversed(range(_TRIES)):
        moved = [evaluate(case.model, _shaken(inputs, noise, 4 * unit)) for _ in range(2)]
        outputs = zip(run(inputs).values(), evaluate(case.model, inputs), *moved, strict=True)
        try:
            for ours, exact, *others in outputs:
                _assert_close(ours, exact, others, unit)
            return
        except AssertionError:
            if not tries_left:
                raise
        inputs = _shaken(case.calls[0], noise, 1 / 16)
