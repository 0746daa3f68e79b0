"""MiniLM at 1x128: latency against ONNX Runtime, and the times to compile, load and simulate.

    python benchmarks/minilm.py [--files]      with --files, only the saved models

Each latency ratio is the median over pairs of runs, one of each engine, taken in turn.
"""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from rich import box
from rich.console import Console
from rich.table import Table

import tegula

DIMS = {"batch_size": 1, "sequence_length": 128}
PAIRS = 60
SETTLE_SECONDS = 0.1  # Longer than either engine's idle threads keep spinning.
STARTS = 9
FIRST_RESULT = """
import sys, time, numpy, tegula
model, ones = tegula.load(sys.argv[1]), numpy.ones((1, 128), numpy.int64)
model.run({port.name: ones for port in model.inputs})
print(time.time())
"""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def warm_seconds(work: Callable[[], object]) -> float:
    """One run, with the other engine's threads asleep and this one's threads and caches warm."""
    time.sleep(SETTLE_SECONDS)
    work()
    return seconds(work)


def latency_row(path: str, inputs: dict[str, np.ndarray], threads: int) -> list[str]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    model = tegula.compile(path, dims=DIMS, threads=threads)
    error = np.abs(model.run(inputs)["last_hidden_state"] - session.run(None, inputs)[0]).max()
    engines = lambda: model.run(inputs), lambda: session.run(None, inputs)
    pairs = [[warm_seconds(engine) for engine in engines] for _ in range(PAIRS)]
    ours, theirs = (f"{statistics.median(times) * 1e3:.1f}" for times in zip(*pairs, strict=True))
    low, middle, high = statistics.quantiles(a / b for a, b in pairs)
    return [str(threads), ours, theirs, f"{middle:.2f} ({low:.2f} to {high:.2f})", f"{error:.1e}"]


def target_row(path: str, inputs: dict[str, np.ndarray], target: str) -> list[str]:
    script = f"import tegula; tegula.compile({path!r}, target={target!r}, dims={DIMS})"
    compiling = seconds(lambda: subprocess.run([sys.executable, "-c", script], check=True))
    model = tegula.compile(path, target=target, dims=DIMS)
    start = time.perf_counter()
    profile = model.profile(inputs)
    running = time.perf_counter() - start
    simulated = f"{profile.simulated_seconds * 1e3:.1f}" if profile.simulated_seconds else ""
    return [target, f"{compiling:.1f}", f"{running:.2f}", simulated]


def file_row(path: str, lengths: list[int], precision: str) -> list[str]:
    """The time counts from before Python starts, with the file in the system's cache."""
    model = tegula.compile(path, dims=DIMS | {"sequence_length": lengths}, precision=precision)
    with tempfile.TemporaryDirectory() as folder:
        model.save(file := Path(folder) / "minilm.tgm")
        command = [sys.executable, "-c", FIRST_RESULT, file]
        cached = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        child = functools.partial(subprocess.check_output, command, env=cached)
        child()  # Writes the bytecode, as pip does.
        spans = [(time.time(), float(child())) for _ in range(STARTS)]
        megabytes = f"{file.stat().st_size / 1e6:.1f}"
    times = [end - start for start, end in spans]
    spread = f"{statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f})"
    return [", ".join(map(str, lengths)), precision, megabytes, spread]


def main() -> None:
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    headings = "buckets", "precision", "file, MB", "first result in a new process, s"
    files = Table(*headings, box=box.MARKDOWN)
    for lengths, precision in (([128], "keep"), ([32, 64, 128], "keep"), ([128], "bf16")):
        files.add_row(*file_row(path, lengths, precision))
    Console(width=120).print(files)
    if "--files" in sys.argv:
        return

    ids = np.random.default_rng(0).integers(0, 30522, tuple(DIMS.values()))
    mask = (np.arange(ids.size) < 100).astype(np.int64).reshape(ids.shape)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}

    peer = f"ONNX Runtime {onnxruntime.__version__}, ms"
    latency = Table(
        "threads", "Tegula, ms", peer, "ratio (quartiles)", "max error", box=box.MARKDOWN
    )
    for threads in (1, 2):
        latency.add_row(*latency_row(path, inputs, threads))
    headings = "target", "compile in a new process, s", "first run, s", "NPU time, simulated ms"
    targets = Table(*headings, box=box.MARKDOWN)
    for target in ("cpu", "npu1", "npu2"):
        targets.add_row(*target_row(path, inputs, target))
    Console(width=120).print(latency, targets)


if __name__ == "__main__":
    main()
