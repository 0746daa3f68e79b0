"""Small changes to a spelling, after which a rule must keep the new meaning or decline.

A mutation edits the nodes of a draft, or raises `Unfit`. Only `onnx` judges and runs the result.
"""

import contextlib
import math
import random

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from . import basics
from .drafts import Draft, Unfit, free_names
from .spellings import SPELLINGS

_FLOATS = [np.dtype(x) for x in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
_LIKE = [("Add", "Sub", "Max"), ("Mul", "Div", "Add"), ("Erf", "Tanh", "Sigmoid", "Exp", "Neg", "Abs")]  # fmt: skip
_LIKE += [("ReduceMean", "ReduceSum", "ReduceMax"), ("Softmax", "LogSoftmax"), ("IsNaN", "IsInf")]
_LIKE += [("Sqrt", "Reciprocal", "Log")]


class Erf(OpRun):
    """The reference's own has only the digits of f32."""

    op_domain = ""

    def _run(self, x):
        return (np.vectorize(math.erf, otypes=[float])(x.astype(float)).astype(x.dtype),)


def evaluate(model, inputs):
    """Node by node, each in its own type."""
    with np.errstate(all="ignore"):
        return [np.asarray(x) for x in ReferenceEvaluator(model, new_ops=[Erf]).run(None, inputs)]


class SpellingDraft(Draft):
    """It knows bf16, and `coarsest` is the narrowest type that it does arithmetic in."""

    def __init__(self, seed, dtype):
        super().__init__(seed, dtype, {})
        self.coarsest, self.outputs = self.dtype, []

    def normal(self, shape, scale=1.0):
        if self.dtype in _FLOATS:
            return np.asarray(self._arrays.standard_normal(shape) * scale, self.dtype)
        return self.integers(-9, 9, shape).astype(self.dtype)

    def results_of(self, model, calls):
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        return [evaluate(model, inputs) for inputs in calls]

    @contextlib.contextmanager
    def writing_at(self, position):
        later, self.nodes = self.nodes[position:], self.nodes[:position]
        yield later
        self.nodes += later

    def pick(self, options):
        if not (options := list(options)):
            raise Unfit
        return self.choice(options)

    def floats(self, names):
        return [x for x in map(self.values.get, names) if x and x.dtype in _FLOATS]

    def inner_value(self):
        """A float that a node makes, and the position after that node."""
        made = enumerate(self.nodes, 1)
        inner = ((x, at) for at, node in made for x in self.floats(node.output))
        return self.pick((x, at) for x, at in inner if x not in self.outputs)

    def reroute(self, write):
        """Some users of an inner value get `write(value)` instead."""
        x, position = self.inner_value()
        with self.writing_at(position) as later:
            users = [node for node in later if x.name in free_names([node])]
            _rename(users if self.chance(0.8) else users[:1], {x.name: write(x).name})


def _rename(nodes, names):
    for node in nodes:
        node.input[:] = [names.get(name, name) for name in node.input]
        for body in (each.g for each in node.attribute if each.HasField("g")):
            _rename(body.node, names)


def another_type(g):
    """A few nodes in a row, such as a mask's addition, work in another type."""
    first, dtype = g.randrange(len(g.nodes)), g.choice(_FLOATS)
    span = g.nodes[first : first + g.choice([1, 1, 2, 4])]
    if any(node.op_type in ("Cast", "DequantizeLinear") for node in span):
        raise Unfit
    with g.writing_at(first):
        _rename(span, {x.name: g.cast(x, dtype).name for x in g.floats(sorted(free_names(span)))})
    with g.writing_at(g.nodes.index(span[-1]) + 1):
        for old in g.floats(name for node in span for name in node.output):
            new = g.named([old.array.astype(dtype)])
            _rename(span, {old.name: new.name})
            for node in span:
                node.output[:] = [new.name if name == old.name else name for name in node.output]
            g.cast(new, old.dtype)
            g.nodes[-1].output[0] = old.name
    g.coarsest = max(g.coarsest, dtype, key=roundoff)


def rounding(g):
    """Where arithmetic has few digits, a rounding to 8 bits would go either way too often."""
    dtypes = _FLOATS + ([np.float16, ml_dtypes.float8_e5m2] if g.coarsest.itemsize > 2 else [])
    g.reroute(lambda x: g.cast(g.cast(x, g.choice(dtypes)), x.dtype))


def another_constant(g):
    uses = ((node, x) for node in g.nodes for x in g.floats(node.input) if x.name in g.constants)
    node, old = g.pick(uses)
    array, row = old.array.astype(float), g.values[node.output[0]].shape[-1:]
    if g.chance(0.25) and node.op_type != "DequantizeLinear":  # In one place only.
        array = np.broadcast_to(array, array.shape or row).copy()
        array.flat[g.randrange(array.size)] += 0.25
    else:
        array = array * g.choice([1 + 1e-4, 1 - 1e-3, 1.03, 2, -1, 0]) + g.choice([0, 0, 0, 1e-3])
    if node.op_type in ("QuantizeLinear", "DequantizeLinear") and not array.all():
        raise Unfit
    _rename([node], {old.name: g.constant(np.asarray(array, old.dtype)).name})


def another_axis(g):
    node = g.pick(x for x in g.nodes if x.attribute or x.op_type[:6] in ("Reduce", "Slice", "Unsque"))  # fmt: skip
    rank = g.values[node.input[0]].rank or 1
    if node.op_type.startswith("Reduce") and g.chance(0.3):
        node.attribute.append(helper.make_attribute("keepdims", 0))
    elif not node.attribute:
        at = g.randrange(1, len(node.input))
        node.input[at] = g.constant(g.sample(range(rank), 1)).name
    elif (attribute := node.attribute[0]).name == "perm":
        attribute.ints[:] = g.sample(range(rank), rank)
    elif attribute.name == "axis":
        attribute.i = g.randrange(rank)
    else:
        raise Unfit


def swapped_operands(g):
    node = g.pick(x for x in g.nodes if x.op_type in ("Sub", "Div", "MatMul", "Concat", "Where"))
    node.input[-2:] = node.input[-2:][::-1]


def another_operator(g):
    node, like = g.pick((x, like) for x in g.nodes for like in _LIKE if x.op_type in like)
    node.op_type = g.choice([name for name in like if name != node.op_type])


def another_operand(g):
    """An input, or an earlier value, where the rule wants one value twice."""
    position = g.randrange(len(g.nodes))
    old = g.pick(g.floats((node := g.nodes[position]).input))
    earlier = g.floats(name for each in g.nodes[:position] for name in (*each.input, *each.output))
    alike = [x for x in earlier if (x.shape, x.dtype) == (old.shape, old.dtype)]
    new = g.choice([*alike, g.input(np.asarray(g.normal(old.shape), old.dtype))])
    node.input[list(node.input).index(old.name)] = new.name


def views(g):
    """A long chain of them, which ends in the shape that it began with."""

    def write(x):
        y = x if x.rank else g.Unsqueeze(x, [0])
        for _ in range(g.choice([2, 5, 20])):
            y = g.choice([basics.transpose, basics.reshape])(g, y)
        return g.Reshape(y, list(x.shape))

    g.reroute(write)


def another_user(g):
    x, _ = g.inner_value()
    if g.chance(0.5):
        branches = (g.subgraph(lambda: [g.Neg(x)]), g.subgraph(lambda: [x]))
        x = g.If(g.input(np.array(g.chance(0.5))), then_branch=branches[0], else_branch=branches[1])
    g.outputs.append(g.Identity(x))


def region(g):
    """The last nodes move into a branch, or into a loop in which one of their operands varies."""
    first = g.randrange(len(g.nodes))
    moved, g.nodes = g.nodes[first:], g.nodes[:first]
    inner = [x for x in g.outputs if any(x.name in node.output for node in moved)]
    old = g.pick(x for x in g.floats(sorted(free_names(moved))) if x.rank)
    varying = g.named(old.arrays)

    def body(*arguments):
        if arguments:
            _rename(moved, {old.name: varying.name})
        g.nodes += moved
        return inner

    def iteration(_, going, state):
        return [going, g.Neg(state), *body(state)]

    match g.randrange(3):
        case 0:
            otherwise = g.subgraph(lambda: [g.input(x.array) for x in inner])
            branches = {"then_branch": g.subgraph(body), "else_branch": otherwise}
            made = g.If(g.given(np.array(True), 0.2), **branches, results=len(inner))
        case 1:
            both = g.Concat(*(g.Unsqueeze(x, [0]) for x in (old, g.Neg(old))), axis=0)
            made = g.Scan(both, num_scan_inputs=1, body=g.subgraph(body, varying), results=len(inner))  # fmt: skip
        case _:
            counters = map(g.alike_in_all_calls, (0, True))
            loop = g.subgraph(iteration, *counters, varying)
            _, *stacks = g.Loop(2, np.array(True), old, body=loop, results=1 + len(inner))
            made = [g.Reshape(x, [-1]) for x in stacks]  # The reference joins their first axes.
    g.outputs = [x for x in g.outputs if x not in inner] + (made if isinstance(made, list) else [made])  # fmt: skip


def special_value(g):
    """NaN or infinity, which a mask may hide."""
    x = g.pick(x for x in g.floats(sorted(free_names(g.nodes))) if x.array.size > 1)
    if any(node.op_type == "DequantizeLinear" and x.name in node.input for node in g.nodes):
        raise Unfit
    if any(node.op_type == "QuantizeLinear" for node in g.nodes):
        raise Unfit  # ONNX gives NaN no code, and `onnx.reference` lets infinity wrap around.
    x.arrays = [x.array.copy()]
    x.array.flat[g.randrange(x.array.size)] = g.choice([np.nan, np.nan, np.inf, -np.inf])
    if x.name in g.constants:
        g.constants[x.name] = numpy_helper.from_array(x.array, x.name)


MUTATIONS = {another_type: 3, rounding: 3, another_constant: 2, another_axis: 2, swapped_operands: 1}  # fmt: skip
MUTATIONS |= {another_operator: 1, another_operand: 1, views: 1, another_user: 2, special_value: 4, region: 3}  # fmt: skip
"""With their weights, in the order in which they are applied."""


def roundoff(dtype):
    return float(ml_dtypes.finfo(dtype).eps) / 2 if dtype in _FLOATS else 0.0


def spelled(name, seed, dtype=None):
    """The draft of a spelling as it is."""
    write = SPELLINGS[name]
    dtypes = [np.float32] if write.only_singles else [*[np.float32] * 3, *_FLOATS]
    g = SpellingDraft(seed, dtype or random.Random(f"type {seed}").choice(dtypes))
    g.outputs = list(map(g.Identity, write(g)))
    return g


def near_miss(seed):
    """A `Case` whose `dtype` is its coarsest, and what was done to which spelling."""
    names = [*SPELLINGS, *["recognize.attention"] * 7, "merge-siblings"]
    name, rng = names[seed % len(names)], random.Random(f"mutations {seed}")
    while True:
        chosen = rng.choices(list(MUTATIONS), list(MUTATIONS.values()), k=rng.randint(0, 3))
        chosen.sort(key=list(MUTATIONS).index)
        dtype = rng.choice([np.int32, np.int64]) if rng.random() < 0.15 else None
        with contextlib.suppress(Unfit), np.errstate(all="ignore"):
            g = spelled(name, rng.getrandbits(32), dtype)
            for mutate in chosen:
                mutate(g)
            case = g.finished(g.outputs)
            case.dtype = g.coarsest
            _require_valid(case)
            return case, " with ".join([f"{name} in {g.dtype}", *(x.__name__ for x in chosen)])


def _require_valid(case):
    """A mutation may have changed the outputs' shapes, so they are left open."""
    for port in case.model.graph.output:
        port.type.tensor_type.ClearField("shape")
    try:
        onnx.shape_inference.infer_shapes(case.model, check_type=True, strict_mode=True)
        evaluate(case.model, case.calls[0])
    except Exception as refusal:  # NumPy raises errors of many kinds.
        raise Unfit from refusal
