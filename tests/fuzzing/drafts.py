"""An ONNX graph that is being made up. ONNX Runtime runs each node as it is added."""

import itertools
import random
from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import ModelProto, helper, numpy_helper

_MOST_ELEMENTS = 1_200_000


class Unfit(Exception):
    """What was tried does not suit its operands."""


@dataclass(eq=False)
class Value:
    name: str
    arrays: list  # One for each call of the model. Motifs look only at the first.

    @property
    def array(self):
        return self.arrays[0]

    @property
    def shape(self):
        return self.array.shape

    @property
    def shapes(self):
        return [array.shape for array in self.arrays]

    @property
    def rank(self):
        return self.array.ndim

    @property
    def dtype(self):
        return self.array.dtype


@dataclass
class Case:
    model: ModelProto
    dtype: np.dtype  # Of most of its values.
    calls: list  # The inputs of each.
    dims: list  # The sizes of the named dimensions in each.


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def model_from(graph):
    opsets = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def session_of(model):
    """It runs the nodes as they are, on the calling thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Draft(random.Random):
    """`draft.Add(x, 1.0)` adds a node. Operands that are no `Value` become initializers."""

    def __init__(self, seed, dtype, motifs):
        super().__init__(seed)
        self._numbers, self._arrays = itertools.count(), np.random.default_rng(seed)
        self.nodes, self.constants, self.values = [], {}, {}
        self.dtype = np.dtype(dtype)  # Of the pool, and of operands that are Python floats.
        self.motifs = motifs  # With their weights.
        self.pool = []  # The values in scope that later nodes may use.
        self.shown = []  # The values that must be outputs.
        self.dims = [{}]  # The sizes of the named dimensions in each call.
        self.is_large = self.chance(0.35)
        self.is_huge = self.is_large and self.chance(0.3)  # So that caches are blocked for.

    def chance(self, probability):
        return self.random() < probability

    def extent(self):
        if self.is_huge and self.chance(0.5):
            return self.choice([256, 384, 1024, self.randint(200, 1500)])
        if self.is_large and self.chance(0.6):
            return self.choice([16, 31, 32, 48, 64, 65, 96, 128, self.randint(17, 200)])
        return self.choice([1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17])

    def normal(self, shape, scale=1.0):
        """Of the pool's type. Integers are mostly small, and those of a byte or two may be any."""
        if np.prod(shape) > _MOST_ELEMENTS:
            raise Unfit
        if self.dtype.kind == "f":
            return np.asarray(self._arrays.standard_normal(shape) * scale, self.dtype)
        reach = 2 if self.dtype == bool else self.choice([2, 9, 9, 100, 2**15])
        lowest = -reach if self.dtype.kind == "i" else 0
        return self.integers(lowest, reach, shape).astype(self.dtype)

    def integers(self, low, high, shape):
        if np.prod(shape) > _MOST_ELEMENTS:
            raise Unfit
        return np.asarray(self._arrays.integers(low, high, shape))

    def coins(self, shape, heads=0.5):
        return self.integers(0, 100, shape) < 100 * heads

    def named(self, arrays):
        value = Value(f"v{next(self._numbers)}", arrays)
        return self.values.setdefault(value.name, value)

    def alike_in_all_calls(self, array):
        return self.named([np.asarray(array)] * len(self.dims))

    def input(self, array):
        return self.alike_in_all_calls(array)

    def start(self, shape):
        return self.input(self.normal(shape))

    def constant(self, array):
        dtype = self.dtype if isinstance(array, float) else None if np.size(array) else np.int64
        value = self.alike_in_all_calls(np.asarray(array).astype(dtype) if dtype else array)
        self.constants[value.name] = numpy_helper.from_array(value.array, value.name)
        return value

    def given(self, array, constant=0.5):
        return self.constant(array) if self.chance(constant) else self.input(array)

    def __getattr__(self, operator):
        return lambda *operands, **attributes: self.node(operator, *operands, **attributes)

    def cast(self, x, dtype):
        return self.Cast(x, to=code_of(dtype))

    def info(self, value):
        """An extent that differs between calls has its dimension's name, or none."""
        names = {tuple(dims[name] for dims in self.dims): name for name in self.dims[0]}
        extents = zip(*value.shapes, strict=True)
        shape = [sizes[0] if len(set(sizes)) == 1 else names.get(sizes) for sizes in extents]
        return helper.make_tensor_value_info(value.name, code_of(value.dtype), shape)

    def _model(self, nodes, outputs):
        """And its inputs in each call."""
        read = [self.values[name] for name in sorted(free_names(nodes))]
        stored = [self.constants[x.name] for x in read if x.name in self.constants]
        inputs = [x for x in read if x.name not in self.constants]
        graph = helper.make_graph(nodes, "random", list(map(self.info, inputs)), outputs, stored)
        calls = [{x.name: x.arrays[call] for x in inputs} for call in range(len(self.dims))]
        return model_from(graph), calls

    def results_of(self, model, calls):
        session = session_of(model)
        return [session.run(None, inputs) for inputs in calls]

    def node(self, operator, *operands, results=1, **attributes):
        values = [x if x is None or isinstance(x, Value) else self.constant(x) for x in operands]
        made = [self.named(None) for _ in range(results)]
        inputs, names = [x.name if x else "" for x in values], [x.name for x in made]
        node = helper.make_node(operator, inputs, names, names[0], **attributes)
        alone, calls = self._model([node], list(map(helper.make_empty_tensor_value_info, names)))
        try:
            outputs = self.results_of(alone, calls)
        except Exception as refusal:  # ONNX Runtime's errors have no base of their own.
            raise Unfit from refusal
        for value, *arrays in zip(made, *outputs, strict=True):
            value.arrays = arrays
            if not all(0 < x.size <= _MOST_ELEMENTS and x.ndim == value.rank for x in arrays):
                raise Unfit
        self.nodes.append(node)
        return made if results > 1 else made[0]

    def subgraph(self, write, *arguments):
        """The graph whose outputs are `write(*arguments)`."""
        outer = self.nodes, self.pool
        self.nodes, self.pool = [], list(self.pool)
        try:
            outputs = [self.info(self.Identity(x)) for x in write(*arguments)]
            return helper.make_graph(self.nodes, "body", list(map(self.info, arguments)), outputs)
        finally:
            self.nodes, self.pool = outer

    def attempt(self, x):
        """What a random motif makes of x, at a moderate size; or nothing."""
        (motif,) = self.choices(list(self.motifs), list(self.motifs.values()))
        count, shown = len(self.nodes), len(self.shown)
        try:
            made = motif(self, x)
            made = [self._moderate(y) for y in (made if isinstance(made, list) else [made])]
        except Unfit:
            del self.nodes[count:], self.shown[shown:]
            return []
        self.pool += made
        return made

    def _moderate(self, x):
        """ONNX does not say what an integer overflows to. Only narrow ones are let wrap around."""
        peak = np.max([np.abs(array.astype(np.float64)).max() for array in x.arrays])
        if not np.isfinite(peak) or not x.rank:
            raise Unfit
        if self.dtype.kind == "f":
            return self.Mul(x, float(3 / peak)) if peak > 12 else x
        return self.Mod(x, 1009.0) if peak > 2**16 else x

    def finished(self, outputs):
        model, calls = self._model(self.nodes, list(map(self.info, outputs)))
        names = {x.dim_param for port in model.graph.input for x in port.type.tensor_type.shape.dim}
        dims = [{name: each[name] for name in each if name in names} for each in self.dims]
        return Case(model, self.dtype, calls, dims)


def free_names(nodes):
    read = {name for node in nodes for name in node.input if name}
    for body in (each.g for node in nodes for each in node.attribute if each.HasField("g")):
        read |= free_names(body.node) - {port.name for port in body.input}
    return read - {name for node in nodes for name in node.output}
