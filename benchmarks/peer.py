"""ONNX Runtime and OpenVINO, as the benchmarks compare with them."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

sys.modules["openvino_telemetry"] = None  # OpenVINO then takes it as not installed.

_ERRORS_ONLY = 3


def peer_session(model: Path | bytes, threads: int = 1) -> onnxruntime.InferenceSession:
    """With all its optimisations."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _ERRORS_ONLY
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def openvino_has_bf16() -> bool:
    """Whether it finds instructions for that on this CPU, without which it only emulates."""
    import openvino

    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def openvino_engine(
    model: Path | bytes, inputs: Mapping[str, np.ndarray], threads: int = 1, precision: str = "f32"
) -> Callable[[], list[np.ndarray]]:
    """A run on these inputs, compiled for their shapes and for latency, with no copy in or out."""
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: array.shape for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "ENABLE_CPU_PINNING": False,  # It would pin the thread that the other engines run on too.
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(dict(inputs), share_inputs=True, share_outputs=True).values())
