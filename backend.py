"""Tegula behind the standard `onnx.backend` interface.

    outputs = tegula.backend.prepare(model, target="cpu").run([x])

Keywords are those of `tegula.compile`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import onnx
from onnx.backend import base

from .backends.runtime.model import Model
from .driver.entry import compile
from .support.errors import TegulaError

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_OF_THE_TEST_RUNNER = ("rtol", "atol")


class _Prepared(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a mapping, a list in the graph's order or one array. The result has names too."""
        if not isinstance(inputs, Mapping):
            arrays = cast(Sequence[Any], inputs if isinstance(inputs, list | tuple) else [inputs])
            names = [port.name for port in self.model.inputs]
            if len(arrays) != len(names):
                raise TegulaError(f"the model takes {len(names)} inputs, but has {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        outputs = self.model.run(cast(Mapping[str, Any], inputs), seed=kwargs.get("seed"))
        return base.namedtupledict("Outputs", list(outputs))(*outputs.values())


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> base.BackendRep:
    if not supports_device(device):
        raise TegulaError(f"the only device is 'CPU', not {device!r}; target= chooses an NPU")
    options = {name: value for name, value in kwargs.items() if name not in _OF_THE_TEST_RUNNER}
    return _Prepared(compile(model, **options))


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether Tegula has all of the model's operators and types."""
    from .lowering.from_onnx import OnnxModel

    try:
        OnnxModel.of(model)
    except TegulaError:
        return False
    return supports_device(device)


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: object = None,
    *,
    opset_version: int | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """`inputs` are those that the node names. Types are inferred, so `outputs_info` is not used."""
    helper = onnx.helper
    arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=False))
    infos = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    version = opset_version or (1 if node.domain else onnx.defs.onnx_opset_version())
    graph = helper.make_graph([node], node.op_type, infos, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
    return run_model(model, arrays, device, **kwargs)
