"""MiniLM and ResNet-50 on the simulated NPUs: what runs there, how right it is, and its time.

    python benchmarks/npu_models.py [NAME...] [--target npu1] [--layers]

Each model is compiled with the default placement, and with `force_npu`. The cosine is the least
over the output's rows, against ONNX Runtime in f32. The host's time is measured on one thread in a
first run, and includes conversions, padding, im2col and copies. All other milliseconds are
simulated. "On the array" is a share of the operations, without padding, and "CPU s" is what
compiling and running take. The exit status is 1 if a cosine is too low.
"""

import sys
import time
from collections.abc import Iterator, Sequence

import models
import numpy as np
from measuring import parser_for, print_table
from peer import peer_session
from rich.console import Console

import tegula
from tegula.backends.runtime.profile import Layer, Profile
from tegula.tools.reports.npu_time import layer_table

LEAST_COSINES = {"minilm": 0.999, "resnet50": 0.9999}
HEADINGS = [
    *("model", "placement", "on the array", "cosine", "dispatches", "loads"),
    *("compute, ms", "DRAM, ms", "dispatch, ms", "reconfig., ms", "host, ms"),
    "CPU s",
]


def case_of(name: str) -> models.Case:
    (case,), text = models.cases_of(name), " ".join(models.SENTENCES)
    if name != "minilm":
        return case
    return models.Case(f"{name} 1x{models.TOKENS}", case.path, models.encoded([text]))


def least_cosine(a: np.ndarray, b: np.ndarray) -> float:
    a, b = np.float64(a), np.float64(b)
    return float(((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)).min())


def measured(names: Sequence[str], target: str) -> Iterator[tuple[list[str], Profile, bool]]:
    """Each row, with its run and whether that is right."""
    for name in names:
        case = case_of(name)
        expected, *_ = peer_session(case.path).run(None, case.inputs)
        for is_forced in (False, True):
            start = time.process_time()
            model = tegula.compile(case.path, target=target, force_npu=is_forced, threads=1)
            profile = model.profile(case.inputs)
            seconds, whole = time.process_time() - start, Layer.of(name, profile.timings)
            cosine = least_cosine(next(iter(profile.outputs.values())), expected)
            others = whole.dram_seconds, whole.dispatch_seconds, whole.configure_seconds
            row = [
                *(case.name, "forced" if is_forced else "default"),
                *(f"{whole.array_operations / whole.operations:.1%}", f"{cosine:.6f}"),
                *(str(whole.dispatches), str(whole.loads)),
                f"{whole.compute_seconds * 1e3:.1f}" + ("*" if whole.assumed else ""),
                *(f"{each * 1e3:.1f}" for each in (*others, whole.host_seconds)),
                f"{seconds:.0f}",
            ]
            yield row, profile, cosine >= LEAST_COSINES[name]


def rows(names: Sequence[str] = tuple(LEAST_COSINES), target: str = "npu2") -> list[list[str]]:
    """Under `HEADINGS`. A star marks a time that rests partly on costs that nobody has measured."""
    return [row for row, _, _ in measured(names, target)]


def main() -> int:
    parser = parser_for(__doc__, "model", LEAST_COSINES)
    parser.add_argument("--target", choices=["npu1", "npu2"], default="npu2")
    parser.add_argument("--layers", action="store_true", help="also give each run by layer")
    options = parser.parse_args()
    results = list(measured(options.names, options.target))
    for row, profile, _ in results if options.layers else ():
        Console(width=160).print(f"{row[0]}, {row[1]}", layer_table(profile))
    print_table(HEADINGS, (row for row, _, _ in results))
    print("* rests partly on cycles that no measurement backs; --layers says which")
    return 0 if all(is_right for *_, is_right in results) else 1


if __name__ == "__main__":
    sys.exit(main())
