"""Reads an ONNX model, and converts its graph for given sizes of its named dimensions."""

import copy
from collections.abc import Mapping
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from xdsl.dialects import func
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.transforms.dead_code_elimination import region_dce

from ...dialects.ccuo.graph import Graph, Tensor
from ...support.errors import TegulaError
from ...support.files import read_bytes
from ...support.ir_types import tensor_type
from ...support.locations import describe, node_location
from ...support.parser import name_hint
from ...support.programs import ENTRY, named
from ...support.signature import Port, specialized
from . import computing, shaping
from .node import CONVERTERS, Node, array_of, element_of_code

FAMILIES = (computing, shaping)
FIRST_OPSET = 7  # Earlier ones broadcast by other rules.
_STANDARD_DOMAINS = ("", "ai.onnx")
_NAMES_SHOWN = 3


class OnnxModel:
    """A model whose operators are all supported. `name` is what messages call it."""

    def __init__(self, proto: onnx.ModelProto, name: str) -> None:
        self.name = name
        self._graph = proto.graph
        if not self._graph.output:
            raise TegulaError("this is not an ONNX model: it has no graph with outputs", name)
        self._refuse_garbled_names()
        versions = [o.version for o in proto.opset_import if o.domain in _STANDARD_DOMAINS]
        self._opset = max(versions, default=0)
        self._refuse_unsupported()
        weights = {tensor.name for tensor in self._graph.initializer}
        self.inputs = [self._input(info) for info in self._graph.input if info.name not in weights]
        self.outputs = [self._port(info) for info in self._graph.output]

    @staticmethod
    def load(path: Path) -> "OnnxModel":
        try:
            proto = onnx.load_model_from_string(read_bytes(path))
            onnx.load_external_data_for_model(proto, str(path.parent))
        except DecodeError:
            raise TegulaError("this is not an ONNX model, or it is cut short", str(path)) from None
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise TegulaError(f"cannot read its external data: {error}", str(path)) from None
        return OnnxModel(proto, str(path))

    def _refuse_garbled_names(self) -> None:
        """Protobuf gives bytes for a string that is not UTF-8."""
        graph = self._graph
        ports = [*graph.input, *graph.output]
        names: list[object] = [x.name for x in (graph, *ports, *graph.node, *graph.initializer)]
        names += [dim.dim_param for port in ports for dim in port.type.tensor_type.shape.dim]
        names += [name for n in graph.node for name in (n.op_type, n.domain, *n.input, *n.output)]
        for name in names:
            if not isinstance(name, str):
                raise TegulaError(f"the model is damaged: the name {name!r} is not text", self.name)

    def _refuse_unsupported(self) -> None:
        missing: dict[str, list[str]] = {}
        for position, node in enumerate(self._graph.node):
            standard = node.domain in _STANDARD_DOMAINS
            if not standard or node.op_type not in CONVERTERS:
                op_type = node.op_type if standard else f"{node.domain}.{node.op_type}"
                missing.setdefault(op_type, []).append(_name_of(node, position))
        if missing:
            listed = "; ".join(f"{op_type} ({_some(nodes)})" for op_type, nodes in missing.items())
            what = "operator" if len(missing) == 1 else "operators"
            raise TegulaError(f"unsupported ONNX {what}: {listed}", self.name)
        if not FIRST_OPSET <= self._opset <= (last := onnx.defs.onnx_opset_version()):
            message = (
                f"it uses opset {self._opset}, and those supported are {FIRST_OPSET} to {last}"
            )
            raise TegulaError(message, self.name)

    def _input(self, info: onnx.ValueInfoProto) -> Port:
        if not info.type.tensor_type.HasField("shape"):
            raise TegulaError(f"input {info.name!r} is not a tensor of known rank", self.name)
        return self._port(info)

    def _port(self, info: onnx.ValueInfoProto) -> Port:
        """A dimension with neither size nor name is named after its tensor and axis."""
        tensor = info.type.tensor_type
        shape = tuple(
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else dim.dim_param or f"{info.name}.{axis}"
            for axis, dim in enumerate(tensor.shape.dim)
        )
        try:
            return Port(info.name, shape, element_of_code(tensor.elem_type))
        except TegulaError as error:
            raise TegulaError(f"{info.name!r}: {error.message}", self.name) from None

    def convert(self, dims: Mapping[str, int]) -> ModuleOp:
        try:
            specs = specialized(self.inputs, dims)
        except TegulaError as error:
            raise error.at(self.name) from None
        conversion = _Conversion(self._graph, self.name, self._opset)
        for port, spec in zip(self.inputs, specs, strict=True):
            argument = conversion.block.insert_arg(tensor_type(spec), len(conversion.block.args))
            argument.name_hint = name_hint(port.name)
            conversion.tensors[port.name] = conversion.graph.tensor(argument)
        results = conversion.run()
        function = func.FuncOp(
            ENTRY,
            (conversion.block.arg_types, [result.value.type for result in results]),
            Region(conversion.block),
            arg_attrs=named([port.name for port in self.inputs]),
            res_attrs=named([port.name for port in self.outputs]),
        )
        region_dce(function.body)
        module = ModuleOp([function])
        module.location = function.location = node_location(self.name, self._graph.name)
        return module


class _Conversion:
    def __init__(self, proto: onnx.GraphProto, file: str, opset: int) -> None:
        self.block = Block()
        self.graph = Graph(self._insert)
        self.tensors: dict[str, Tensor] = {}
        self._proto, self._file, self._opset = proto, file, opset
        self._initializers = {tensor.name: tensor for tensor in proto.initializer}
        self._location: LocationAttr = node_location(file, proto.name)

    def _insert(self, op: Operation) -> None:
        op.location = self._location
        self.block.add_op(op)

    def _tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            if name not in self._initializers:
                raise TegulaError(f"{name!r} is not an input, a weight or an earlier node's output")
            self.tensors[name] = self.graph.constant(array_of(self._initializers[name]))
        return self.tensors[name]

    def run(self) -> list[Tensor]:
        for position, node in enumerate(self._proto.node):
            self._location = node_location(self._file, _name_of(node, position))
            try:
                self._convert(node)
            except TegulaError as error:
                message = f"{node.op_type}: {error.message}"
                raise TegulaError(message, describe(self._location)) from None
            except (ValueError, OverflowError, MemoryError) as error:  # From NumPy, when folding.
                message = f"{node.op_type}: its constant inputs are not valid: {error}"
                raise TegulaError(message, describe(self._location)) from None
        try:
            results = [self._tensor(output.name) for output in self._proto.output]
        except TegulaError as error:
            raise error.at(self._file) from None
        self._insert(func.ReturnOp(*(result.value for result in results)))
        return results

    def _convert(self, node: onnx.NodeProto) -> None:
        if node.domain:  # Of the standard domain's two names, the checker knows only the empty one.
            node = copy.deepcopy(node)
            node.domain = ""
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": self._opset}
        try:
            onnx.checker.check_node(node, context)
        except onnx.checker.ValidationError as error:
            raise TegulaError(str(error).partition("\n")[0]) from None
        inputs = [self._tensor(name) if name else None for name in node.input]
        made = CONVERTERS[node.op_type](Node(node, self._opset, self.graph, inputs))
        results = made if isinstance(made, tuple) else (made,)
        if any(node.output[len(results) :]):
            raise TegulaError(f"only the first {len(results)} of its outputs can be computed")
        self.tensors.update(zip(node.output, results, strict=False))


def _name_of(node: onnx.NodeProto, position: int) -> str:
    return node.name or f"#{position}"


def _some(nodes: list[str]) -> str:
    shown = ", ".join(map(repr, nodes[:_NAMES_SHOWN]))
    more = f" and {len(nodes) - _NAMES_SHOWN} more" if len(nodes) > _NAMES_SHOWN else ""
    return f"node{'s' * (len(nodes) > 1)} {shown}{more}"
