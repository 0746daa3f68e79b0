"""Runs the C++ kernels of an mlir-aie checkout, unchanged, and compares them with NumPy.

    python benchmarks/mlir_aie_kernels.py CHECKOUT [NAME ...]

Each call goes through `tegula.simulate`, in a design that is written for it. NAME chooses some
files, and may have wildcards. A file for which kernel_oracles/ has nothing is only compiled.
"""

import fnmatch
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from kernel_oracles import ORACLES, Check, Expected
from measuring import print_table

import tegula
from tegula.backends.npu.cpp.compiler import compile_source
from tegula.backends.npu.cpp.sources import CppSource
from tegula.support.devices.npu import npu_named

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from kernel_calls import Call, call_kernels

FOLDERS = "aie_kernels", "programming_examples", "test/npu-xrt"
# For the Versal chips' first generation, and fragments that other files include.
LEFT_OUT = r"programming_examples/mlir/.*|.*/zero\.cc"
SIZES = "-DDIM_M=128 -DDIM_K=64 -DDIM_N=128"  # For the files that are only compiled.


def sources(checkout: Path, name: str, device: str, flags: str) -> list[str]:
    library = checkout / "aie_runtime_lib" / {"npu1": "AIE2", "npu2": "AIE2P"}[device]
    includes = (f"-I{path}" for path in (checkout, checkout / "aie_kernels", library))
    kernel = f"{shlex.join([str(checkout / name), *includes])} {flags}"
    has_tables = "lut_based_ops.h" in (checkout / name).read_text()
    return [kernel, str(library / "lut_based_ops.cpp")] if has_tables else [kernel]


def mismatch(checkout: Path, name: str, device: str, check: Check) -> str | None:
    calls = [
        Call(function, tuple(x.initial if isinstance(x, Expected) else x for x in arguments))
        for function, *arguments in check.calls
    ]
    results = call_kernels(device, sources(checkout, name, device, check.flags), *calls)
    arrays = [x for call in check.calls for x in call if isinstance(x, np.ndarray | Expected)]
    for result, expected in zip(results, arrays, strict=True):
        if isinstance(expected, Expected) and (problem := expected.mismatch(result)):
            return f"{calls[-1].function} {check.flags}: {problem}"
    return None


def verdict(checkout: Path, name: str) -> tuple[str, str]:
    oracle = next((x for x in ORACLES if re.fullmatch(x.files, name)), None)
    device = "npu2" if re.search("aie2p|block_datatypes", name) else "npu1"
    try:
        if oracle is None:
            source = CppSource.parse(sources(checkout, name, device, SIZES)[0])
            compile_source(source, npu_named(device))
            return "compiles", "there is no oracle for it"
        checks = list(oracle.checks(np.random.default_rng(0), device))
        for check in checks:
            if problem := mismatch(checkout, name, device, check):
                return "WRONG", problem
    except tegula.TegulaError as error:
        reason = f"{error.place or ''} {error.message}".replace(f"{checkout / name}:", "at ")
        return "FATAL" if oracle else "refused", reason.replace(f"{checkout}/", "")
    functions = dict.fromkeys(call[0] for check in checks for call in check.calls)
    return "right" if oracle.has_vectors else "right, scalar", ", ".join(functions)


def main(checkout: str, *patterns: str) -> int:
    root = Path(checkout).resolve()
    paths = (path for folder in FOLDERS for path in sorted((root / folder).rglob("*.cc")))
    names = [
        name
        for name in (path.relative_to(root).as_posix() for path in paths)
        if not re.fullmatch(LEFT_OUT, name)
        and any(fnmatch.fnmatch(name, pattern) for pattern in patterns or ["*"])
    ]
    if not names:
        sys.exit(f"{checkout} has no such kernels")
    rows = [(name, *verdict(root, name)) for name in names]
    print_table(("file", "result", "functions, or why"), rows)
    counts = Counter(row[1] for row in rows)
    print(f"{len(rows)} files:", "; ".join(f"{n} {what}" for what, n in counts.most_common()))
    return int(bool(counts["WRONG"] or counts["FATAL"]))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
