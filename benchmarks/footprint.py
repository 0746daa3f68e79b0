"""Compile times, and memory against ONNX Runtime. Each figure is from a new process.

    python benchmarks/footprint.py [times] [memory] [MODEL...]

Times are the CPU's, without imports: cold with an empty kernel cache, and warm with the one that
this has filled. Memory is the most that is resident while a model runs on one thread, with the
interpreter and its libraries. It needs Linux, where that mark can be reset after the compile.
"""

import importlib
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

MODELS = "minilm", "resnet50", "vit", "distilgpt2", "smollm2"
TOKENS = 128
RUNS = 3

Rows = Iterator[list[str]]


def path_of(name: str) -> str:
    import models

    return str(next(models.MODELS[name](name)).path)


def size_of(dimension: int | str) -> int:
    """One sequence, with an empty cache."""
    if isinstance(dimension, int):
        return dimension
    return 1 if "batch" in dimension else 0 if "past" in dimension else TOKENS


def dims_of(path: str) -> dict[str, int]:
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    names = (dim.dim_param for x in graph.input for dim in x.type.tensor_type.shape.dim)
    return {name: size_of(name) for name in names if name}


def compile_seconds(path: str, dims: dict[str, int]) -> float:
    import tegula

    for package in ("dialects", "passes", "lowering", "backends", "driver"):
        folders = importlib.import_module(f"tegula.{package}").__path__
        for module in pkgutil.walk_packages(folders, f"tegula.{package}."):
            importlib.import_module(module.name)
    importlib.import_module("llvmlite.binding")
    start = time.process_time()
    tegula.compile(path, dims=dims, threads=1)
    return time.process_time() - start


def peak_while(run) -> float:
    """In MB."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    for _ in range(RUNS):
        run()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def peak_of(model) -> float:
    inputs = {port.name: np.ones(port.shape, port.dtype) for port in model.inputs}
    return peak_while(lambda: model.run(inputs))


def compiled_peak(path: str, dims: dict[str, int], saved: str) -> float:
    import tegula

    peak = peak_of(model := tegula.compile(path, dims=dims, threads=1))
    model.save(saved)
    return peak


def loaded_peak(saved: str) -> float:
    import tegula

    return peak_of(tegula.load(saved, threads=1, mapped=True))


def peer_peak(path: str) -> float:
    from peer import peer_session

    session, types = peer_session(path), {"tensor(int64)": np.int64, "tensor(float)": np.float32}
    inputs = {
        x.name: np.ones([*map(size_of, x.shape)], types[x.type]) for x in session.get_inputs()
    }
    return peak_while(lambda: session.run(None, inputs))


def in_new_process(function, *arguments, cache: str) -> float:
    script = f"import footprint; print(footprint.{function.__name__}(*{arguments!r}))"
    paths = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"TEGULA_CACHE": cache, "PYTHONPATH": os.pathsep.join(paths)}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))


def times(names: Iterable[str] = MODELS) -> Rows:
    yield ["model", "cold compile, s", "warm, s"]
    for name in names:
        dims = dims_of(path := path_of(name))
        with tempfile.TemporaryDirectory() as cache:
            both = [in_new_process(compile_seconds, path, dims, cache=cache) for _ in range(2)]
        yield [name, *(f"{seconds:.1f}" for seconds in both)]


def memory(names: Iterable[str] = MODELS) -> Rows:
    yield ["MB resident while running", "after tegula.compile", "after tegula.load", "ONNX Runtime"]
    for name in names:
        dims = dims_of(path := path_of(name))
        with tempfile.TemporaryDirectory() as cache:
            saved = str(Path(cache) / "model.tgm")
            jobs = (compiled_peak, path, dims, saved), (loaded_peak, saved), (peer_peak, path)
            yield [name, *(f"{in_new_process(*job, cache=cache):.0f}" for job in jobs)]


def main() -> None:
    from measuring import print_table

    tables = [each for each in (times, memory) if each.__name__ in sys.argv] or [times, memory]
    names = [name for name in sys.argv[1:] if name not in ("times", "memory")] or MODELS
    for table in tables:
        headings, *rows = table(names)
        print_table(headings, rows)


if __name__ == "__main__":
    main()
