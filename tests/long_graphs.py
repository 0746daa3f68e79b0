"""Graphs that are long or wide, for the tests and the benchmark of how compile time grows.

Each function takes a size, and gives a model with the input `x0` of 6x10 and what it computes.
"""

import numpy as np
import onnx.parser

CONSTANTS = """
    int64[2] s0 = {4, 15}, int64[2] s1 = {12, 5}, int64[2] s2 = {3, 20}, int64[2] whole = {6, 10},
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] back = {-1}, int64[1] ten = {10},
    int64[1] far = {99}, int64[1] before = {-99}, int64[4] border = {0, 1, 0, 0},
    int64[2] twice = {1, 2}, int64[3] deeper = {2, 6, 10}, int64[6] order = {3, 0, 5, 1, 2, 4}
"""
SHAPES = (4, 15), (12, 5), (3, 20)


def model(nodes, outputs):
    results = ", ".join(f"float[?, ?] {name}" for name in outputs)
    head = '<ir_version: 10, opset_import: ["": 21]> g (float[6, 10] x0)'
    return onnx.parser.parse_model(f"{head} => ({results}) <{CONSTANTS}> {{ {nodes} }}")


def chain(text, step):
    """`text` makes `x#` of `x@`, in which `$` counts round three shapes. `step` does the same."""

    def build(size):
        def compute(x):
            for n in range(size):
                x = step(x, SHAPES[n % 3])
            return [x]

        steps = (
            text.replace("@", str(n)).replace("#", str(n + 1)).replace("$", str(n % 3))
            for n in range(size)
        )
        return model(" ".join(steps), [f"x{size}"]), compute

    return build


def _parts(size):
    """Each is another stretch of a long row."""
    names = [f"p{n}" for n in range(size)]
    nodes = f"""
        repeats = Constant<value = int64[2] {{1, {size}}}>()  long = Tile(x0, repeats)
        sums = CumSum(long, one)  {", ".join(names)} = Split<axis = 1, num_outputs = {size}>(sums)
    """
    return nodes, names, lambda x: np.split(np.tile(x, (1, size)).cumsum(1), size, 1)


def joined(operator, join):
    def build(size):
        nodes, names, parts = _parts(size)
        nodes += f"y = {operator}({', '.join(reversed(names))})"
        return model(nodes, ["y"]), lambda x: [join(parts(x)[::-1])]

    return build


def many_outputs(size):
    nodes, names, parts = _parts(size)
    return model(nodes, names), parts


GRAPHS = {
    "shuffles": chain("r@ = Reshape(x@, s$) x# = Transpose(r@)", lambda x, s: x.reshape(s).T),
    "shuffled sines": chain("r@ = Reshape(x@, s$) t@ = Transpose(r@) x# = Sin(t@)", lambda x, s: np.sin(x.reshape(s).T)),
    "shuffled residuals": chain(
        "r@ = Reshape(x@, s$) t@ = Transpose(r@) w@ = Reshape(t@, whole) x# = Max(w@, x@)",
        lambda x, s: np.maximum(x.reshape(s).T.reshape(6, 10), x),
    ),
    "pointwise": chain("t@ = Sin(x@) x# = Sub(t@, x@)", lambda x, s: np.sin(x) - x),
    "slices": chain("t@ = Slice(x@, back, before, one, back) x# = Transpose(t@)", lambda x, s: x[:, ::-1].T),
    "pads": chain('t@ = Pad<mode = "wrap">(x@, border) x# = Slice(t@, zero, ten, one)', lambda x, s: np.roll(x, 1, 1)),
    "gathers": chain("x# = Gather(x@, order)", lambda x, s: x[[3, 0, 5, 1, 2, 4]]),
    "concats": chain(
        "a@ = Slice(x@, one, far, one) b@ = Slice(x@, zero, one, one) x# = Concat<axis = 1>(a@, b@)",
        lambda x, s: np.roll(x, -1, 1),
    ),
    "tiles": chain("t@ = Tile(x@, twice) u@ = Slice(t@, one, far, one) x# = Slice(u@, zero, ten, one)", lambda x, s: np.roll(x, -1, 1)),
    "broadcasts": chain(
        "t@ = Expand(x@, deeper) u@ = Slice(t@, one, far, zero) r@ = Reshape(u@, s$) v@ = Transpose(r@) x# = Reshape(v@, whole)",
        lambda x, s: x.reshape(s).T.reshape(6, 10),
    ),
    "growing concat": chain(
        "c@ = Constant<value = float {@}>() t@ = Add(x0, c@) x# = Concat<axis = 0>(x@, t@)",
        lambda x, s: np.concatenate([x, x[:6] + (len(x) // 6 - 1)]),
    ),
    "wide concat": joined("Concat<axis = 1>", lambda parts: np.concatenate(parts, 1)),
    "wide sum": joined("Sum", sum),
    "wide max": joined("Max", np.maximum.reduce),
    "many outputs": many_outputs,
}  # fmt: skip
