"""An ONNX graph that is being made up. ONNX Runtime runs each node as it is added."""

import itertools
import random
from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

_MOST_ELEMENTS = 1_200_000


class Unfit(Exception):
    """What was tried does not suit its operands."""


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray

    @property
    def shape(self):
        return self.array.shape

    @property
    def rank(self):
        return self.array.ndim

    @property
    def info(self):
        element = helper.np_dtype_to_tensor_dtype(self.array.dtype)
        return helper.make_tensor_value_info(self.name, element, self.shape)


def model_from(graph):
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 22)])


def session_of(model):
    """It runs the nodes as they are, on the calling thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Draft(random.Random):
    """`draft.Add(x, 1.0)` adds a node. Operands that are no `Value` become initializers."""

    def __init__(self, seed):
        super().__init__(seed)
        self._numbers, self._arrays = itertools.count(), np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.values = [], [], [], {}
        self.pool = []  # The f32 values in scope that later nodes may use.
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
        if np.prod(shape) > _MOST_ELEMENTS:
            raise Unfit
        return np.asarray(self._arrays.standard_normal(shape) * scale, np.float32)

    def integers(self, low, high, shape):
        return np.asarray(self._arrays.integers(low, high, shape))

    def named(self, array):
        value = Value(f"v{next(self._numbers)}", array)
        return self.values.setdefault(value.name, value)

    def input(self, array):
        self.inputs.append(value := self.named(np.asarray(array)))
        return value

    def constant(self, array):
        self.constants.append(value := self.named(np.asarray(array, _dtype_of(array))))
        return value

    def given(self, array, constant=0.5):
        return self.constant(array) if self.chance(constant) else self.input(array)

    def __getattr__(self, operator):
        return lambda *operands, **attributes: self.node(operator, *operands, **attributes)

    def node(self, operator, *operands, results=1, **attributes):
        values = [x if x is None or isinstance(x, Value) else self.constant(x) for x in operands]
        made = [self.named(None) for _ in range(results)]
        inputs, names = [x.name if x else "" for x in values], [x.name for x in made]
        node = helper.make_node(operator, inputs, names, names[0], **attributes)
        read = [self.values[name] for name in sorted(_free_names([node]))]
        outputs = list(map(helper.make_empty_tensor_value_info, names))
        alone = model_from(helper.make_graph([node], "node", [x.info for x in read], outputs))
        try:
            arrays = session_of(alone).run(None, {x.name: x.array for x in read})
        except Exception as refusal:  # ONNX Runtime's errors have no base of their own.
            raise Unfit from refusal
        for value, array in zip(made, arrays, strict=True):
            value.array = array
            if not 0 < array.size <= _MOST_ELEMENTS:
                raise Unfit
        self.nodes.append(node)
        return made if results > 1 else made[0]

    def subgraph(self, write, *arguments):
        """The graph whose outputs are `write(*arguments)`."""
        outer = self.nodes, self.pool
        self.nodes, self.pool = [], list(self.pool)
        try:
            outputs = [self.Identity(x).info for x in write(*arguments)]
            return helper.make_graph(self.nodes, "body", [x.info for x in arguments], outputs)
        finally:
            self.nodes, self.pool = outer

    def finished(self, outputs):
        """The model, and its inputs."""
        read = _free_names(self.nodes)
        inputs = [x for x in self.inputs if x.name in read]
        stored = [
            numpy_helper.from_array(x.array, x.name) for x in self.constants if x.name in read
        ]
        ports = [x.info for x in inputs], [x.info for x in outputs]
        graph = helper.make_graph(self.nodes, "random", *ports, stored)
        return model_from(graph), {x.name: x.array for x in inputs}


def _dtype_of(value):
    return np.float32 if isinstance(value, float) else None if np.size(value) else np.int64


def _free_names(nodes):
    read = {name for node in nodes for name in node.input if name}
    for body in (each.g for node in nodes for each in node.attribute if each.HasField("g")):
        read |= _free_names(body.node) - {port.name for port in body.input}
    return read - {name for node in nodes for name in node.output}
