"""Reads an ONNX model, and converts its graph. A dimension that is given no size stays a name."""

import copy
import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import ModuleOp

from ...dialects.program.randomness import STREAM_PORT
from ...dialects.program.signature import Port, check_dims, typical_sizes
from ...support.errors import TegulaError
from ...support.ir.weights import digest_of
from ...support.sizes import Size
from ...support.tensors.arrays import raw_bytes
from ...support.tensors.elements import TensorSpec
from .coverage import refuse_unsupported
from .external import Locator, beside
from .main_graph import MainGraph
from .protos import array_of, element_of_code, names_in, used_weights
from .reading import ModelCopy, copy_model, read_model
from .streams import may_draw
from .structure import sort_and_check

# What exporters call a dimension that they know nothing about: two of those need not be equal.
_PLACEHOLDER = re.compile(r"[\W_]*(-\d+|none|null|unk|unknown|undefined|dynamic)?[\W_]*", re.I)


class OnnxModel:
    """A model whose operators are all supported. `name` is what messages call it.

    An input that has an initializer is a constant, unless it is `overridden`.
    """

    def __init__(self, snapshot: ModelCopy, name: str, overridden: Collection[str] = ()) -> None:
        self._snapshot, proto = snapshot, snapshot.proto
        self.name, self._proto, self._graph = name, proto, proto.graph
        self._binds = True
        if not self._graph.output:
            raise TegulaError("this is not an ONNX model: it has no graph with outputs", name)
        self._refuse_garbled_names()
        try:
            sort_and_check(proto)
            refuse_unsupported(proto)
        except TegulaError as error:
            raise error.at(name) from None
        weights = {tensor.name for tensor in self._graph.initializer}.difference(overridden)
        self.inputs = [self._input(info) for info in self._graph.input if info.name not in weights]
        if may_draw(proto, weights):
            self.inputs.append(STREAM_PORT)
        self.optional = [info.name for info in self._graph.input if info.name in weights]
        self.outputs = [self._port(info) for info in self._graph.output]

    def overriding(self, names: Collection[str]) -> "OnnxModel":
        return OnnxModel(self._snapshot, self.name, names)

    @property
    def files(self) -> Sequence[Path]:
        """The model's file and those of its external data. A `ModelProto` has none."""
        return self._snapshot.files

    def digest(self) -> str:
        """Of its nodes and weights, wherever they came from."""
        proto, total = self._proto, hashlib.sha256()
        for message in (*proto.opset_import, *proto.functions, *self._graph.node):
            total.update(message.SerializeToString(deterministic=True))
        for tensor in used_weights(self._graph):
            if stored := self._snapshot.stored.get(tensor.name):
                spec, data = stored.spec, stored.weight.digest
            else:
                spec, data = TensorSpec.of(array := array_of(tensor)), digest_of(raw_bytes(array))
            total.update(f"{tensor.name!r} {spec} {data}".encode())
        return total.hexdigest()

    @staticmethod
    def of(proto: onnx.ModelProto) -> "OnnxModel":
        return OnnxModel(copy_model(proto), proto.graph.name or "<model>")

    @staticmethod
    def load(path: Path, name: str | None = None, locate: Locator | None = None) -> "OnnxModel":
        """`locate` finds the files of external data, by default in the model's folder."""
        name = name or str(path)
        try:
            snapshot = read_model(path, locate or beside(path))
        except DecodeError:
            raise TegulaError("this is not an ONNX model, or it is cut short", name) from None
        except TegulaError as error:
            raise error.at(name) from None
        return OnnxModel(snapshot, name)

    def _refuse_garbled_names(self) -> None:
        """Protobuf gives bytes for a string that is not UTF-8."""
        for name in names_in(self._proto):
            if not isinstance(name, str):
                raise TegulaError(f"the model is damaged: the name {name!r} is not text", self.name)

    def _input(self, info: onnx.ValueInfoProto) -> Port:
        if not info.type.tensor_type.HasField("shape"):
            raise TegulaError(f"input {info.name!r} is not a tensor of known rank", self.name)
        return self._port(info)

    def _port(self, info: onnx.ValueInfoProto) -> Port:
        tensor = info.type.tensor_type
        dims = enumerate(tensor.shape.dim)
        shape = tuple(_dimension(dim, f"{info.name}.{axis}") for axis, dim in dims)
        # An output need not declare its type.
        return Port(info.name, shape, element_of_code(tensor.elem_type or onnx.TensorProto.FLOAT))

    def module(self, dims: Mapping[str, int], typical: Mapping[str, int] | None = None) -> ModuleOp:
        """`typical` answers the questions about those names that `dims` leaves open."""
        try:
            check_dims(self.inputs, dims)
        except TegulaError as error:
            raise error.at(self.name) from None
        specs = {port.name: _spec(port.given(dims)) for port in self.inputs}
        names = {name: n for name, n in typical_sizes(self.inputs).items() if name not in dims}
        parts = self._proto, self._snapshot.stored, self.name
        return MainGraph(*parts, specs, names, typical or {}, self._binds).module()

    def without_bindings(self) -> "OnnxModel":
        """One that is specialised on each value that decides a shape, so that all are static."""
        other = copy.copy(self)
        other._binds = False
        return other


def _spec(port: Port) -> TensorSpec:
    shape = (Size.named(dim) if isinstance(dim, str) else int(dim) for dim in port.shape)
    return TensorSpec(tuple(shape), port.element)


def _dimension(dim: onnx.TensorShapeProto.Dimension, default_name: str) -> int | str:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return default_name if _PLACEHOLDER.fullmatch(dim.dim_param) else dim.dim_param
