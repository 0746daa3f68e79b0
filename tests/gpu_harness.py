"""Runs kernels and small graphs on an OpenCL device, or under Oclgrind.

A subject is a `kernel.Kernel` at any stage, its text, or a module with a graph. `device` is what it
is compiled for, such as `generic` or `sm_90`; by default the device that runs it.
"""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import run
from xdsl.dialects.builtin import ModuleOp

import tegula
from tegula import kernel
from tegula.driver.text import write_text

_OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
_CASE = "=== case"


def _as_kernel(subject):
    """A schedule's own `Kernel` cannot be called, and a `func.func` is none."""
    if isinstance(subject, str):
        return kernel.read(subject)
    return kernel.Kernel(getattr(subject, "function", subject))


def _after(call, arrays):
    """The arguments as a call leaves them, and then its results."""
    copies = [np.array(array) for array in arrays]
    results = call(*copies)
    results = [] if results is None else results if isinstance(results, tuple) else [results]
    return [*copies, *results]


def on_gpu(subject, *arrays, device=None):
    """A graph's outputs, or a kernel's arguments and results. The arrays stay as they are."""
    if isinstance(subject, ModuleOp):
        return run(tegula.compile(subject.clone(), target="gpu", device=device), *arrays)
    return _after(_as_kernel(subject).compile(target="gpu", device=device), arrays)


def interpreted(subject, *arrays):
    """What `on_gpu` must give."""
    if isinstance(subject, ModuleOp):
        return run(tegula.compile(subject.clone(), target="reference"), *arrays)
    return _after(_as_kernel(subject).interpret, arrays)


def assert_same(actual, expected):
    """Lists of arrays, bit for bit, but for which NaN they hold."""
    for ours, theirs in zip(actual, expected, strict=True):
        is_nan = ours != ours
        np.testing.assert_array_equal(is_nan, theirs != theirs)
        codes = (np.where(is_nan, 0, x.view(f"u{x.itemsize}")) for x in (ours, theirs))
        np.testing.assert_array_equal(*codes, strict=True)


def assert_matches_interpreter(subject, *arrays, rtol=0, atol=0, device=None):
    expected = interpreted(subject, *arrays)
    for ours, theirs in zip(on_gpu(subject, *arrays, device=device), expected, strict=True):
        assert ours.dtype == theirs.dtype
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)
        else:
            np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol, atol)


def oclgrind_reports(cases, *, device="generic", uninitialized=True):
    """For each `(subject, arrays)`, what Oclgrind says of it, which is "" if all is well.

    It finds races, accesses out of bounds or misaligned, divergent barriers and uses of
    uninitialised values from private or local memory. An error of Tegula's, such as a failed check, is reported too.
    """
    with tempfile.TemporaryDirectory() as name:
        folder, jobs = Path(name), []
        for number, (subject, arrays) in enumerate(cases):
            path, is_graph = folder / f"{number}.mlir", isinstance(subject, ModuleOp)
            if is_graph:
                path.write_text(write_text(subject, path))
            else:
                path.write_text(str(_as_kernel(subject).lower(target="gpu", device=device)))
            jobs.append((path, is_graph, list(arrays), device))
        (folder / "jobs").write_bytes(pickle.dumps(jobs))
        (folder / "oclgrind.icd").write_text(_OCLGRIND)
        settings = {
            "OCL_ICD_VENDORS": name,
            "OCLGRIND_DATA_RACES": "1",
            "OCLGRIND_UNINITIALIZED": str(int(uninitialized)),
            "OCLGRIND_MAX_ERRORS": "1000",
            "OCLGRIND_LOCAL_MEM_SIZE": str(64 * 1024),
            "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
            "TEGULA_GPU_DEVICE": "Oclgrind",
            "TEGULA_CACHE": str(folder / "cache"),
        }
        command = [sys.executable, __file__, str(folder / "jobs")]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    _, *reports = (part.strip() for part in re.split(f"(?m)^{_CASE}$", done.stderr))
    assert len(reports) == len(jobs)
    return reports


def _write_only_whole_buffers():
    """Oclgrind takes each write by the host for a new buffer, of which the rest is uninitialised."""
    import pyopencl as cl

    copy = cl.enqueue_copy

    def rewritten(write):
        def call(queue, destination, *arguments, **options):
            event = write(queue, destination, *arguments, **options)
            if isinstance(destination, cl.Buffer):
                copy(queue, whole := np.empty(destination.size, np.uint8), destination)
                copy(queue, destination, whole)
            return event

        return call

    cl.enqueue_copy, cl.enqueue_fill_buffer = rewritten(copy), rewritten(cl.enqueue_fill_buffer)


def _run_jobs(jobs):
    _write_only_whole_buffers()
    for path, is_graph, arrays, device in jobs:
        print(f"\n{_CASE}", file=sys.stderr, flush=True)
        try:
            if is_graph:
                run(tegula.compile(path, target="gpu", device=device), *arrays)
            else:
                on_gpu(kernel.read(path), *arrays, device=device)
        except tegula.TegulaError as error:
            print(error, file=sys.stderr, flush=True)


if __name__ == "__main__":
    _run_jobs(pickle.loads(Path(sys.argv[1]).read_bytes()))
