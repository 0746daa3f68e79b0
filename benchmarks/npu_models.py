"""Models on the simulated NPUs: what runs there, how right it is, and its time.

    python benchmarks/npu_models.py [NAME...] [--target npu1] [--precision P] [--forced]
        [--before CHECKOUT] [--layers]

Each model is compiled in bf16 (the precision `auto`) and on npu2 in bfp16, with the default
placement or `--forced`. With `--before`, another checkout of Tegula also compiles it, with its own
defaults, and today's simulator runs the designs that it saves.

The cosine is the least over the output's rows, against ONNX Runtime in f32. The host's time is
measured on one thread, in the faster of two runs. All other milliseconds are simulated, and none
has the first loading of a model's only configuration. "On the array" is a share of the operations,
"unbacked" is the share of the simulated time that no measurement backs, and "CPU s" is what
compiling and running take. The exit status is 1 if a cosine is too low.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import models
import numpy as np
from measuring import parser_for, print_table
from peer import peer_session
from rich.console import Console

import tegula
from tegula.backends.runtime.profile import Layer, Profile
from tegula.tools.reports.npu_time import layer_table

LEAST_COSINES = {
    "minilm": {"auto": 0.999, "bfp16": 0.997},
    "resnet50": {"auto": 0.9999, "bfp16": 0.997},
    "vit": {"auto": 0.999, "bfp16": 0.997},
}
PRECISIONS = {"npu1": ["auto"], "npu2": ["auto", "bfp16"]}
HEADINGS = [
    *("model", "precision", "on the array", "cosine", "dispatches", "reloads"),
    *("simulated, ms", "unbacked", "host, ms", "together, ms", "CPU s"),
]
_SAVE = """
import sys, tegula
source, saved, target, *dims = sys.argv[1:]
sizes = {name: int(size) for name, size in (each.split("=") for each in dims)}
tegula.compile(source, target=target, dims=sizes, threads=1).save(saved)
"""


class Measured(NamedTuple):
    row: list[str]
    profile: Profile
    is_right: bool


def case_of(name: str) -> models.Case:
    (case,), text = models.cases_of(name), " ".join(models.SENTENCES)
    if name != "minilm":
        return case
    return models.Case(f"{name} 1x{models.TOKENS}", case.path, models.encoded([text]))


def least_cosine(a: np.ndarray, b: np.ndarray) -> float:
    a, b = np.float64(a), np.float64(b)
    return float(((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)).min())


def dims_of(case: models.Case) -> dict[str, int]:
    ports = peer_session(case.path).get_inputs()
    pairs = (pair for x in ports for pair in zip(x.shape, case.inputs[x.name].shape, strict=True))
    return {name: size for name, size in pairs if isinstance(name, str)}


def compiled_by(checkout: Path, case: models.Case, target: str) -> tegula.Model:
    """The checkout's root is the package, so a link gives it that name."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "tegula").symlink_to(checkout.resolve())
        saved, dims = Path(folder) / "model.tgm", (f"{x}={n}" for x, n in dims_of(case).items())
        command = sys.executable, "-c", _SAVE, case.path, saved, target, *dims
        subprocess.run(command, check=True, cwd=folder, env=os.environ | {"PYTHONPATH": folder})
        return tegula.load(saved, threads=1)


def _measured(
    case: models.Case, label: str, make: Callable[[], tegula.Model], least: float
) -> Measured:
    expected, *_ = peer_session(case.path).run(None, case.inputs)
    start, model = time.process_time(), make()
    first = model.profile(case.inputs)
    seconds, profile = time.process_time() - start, model.profile(case.inputs)
    whole, host = (
        Layer.of(case.name, profile.timings),
        min(first.host_seconds, profile.host_seconds),
    )
    cosine = least_cosine(next(iter(profile.outputs.values())), expected)
    simulated = profile.simulated_seconds
    row = [
        *(case.name, label, f"{whole.array_operations / whole.operations:.1%}", f"{cosine:.6f}"),
        *(str(whole.dispatches), str(whole.loads), f"{simulated * 1e3:.2f}"),
        *(f"{profile.unbacked_share:.0%}", f"{host * 1e3:.2f}", f"{(simulated + host) * 1e3:.2f}"),
        f"{seconds:.0f}",
    ]
    return Measured(row, profile, cosine >= least)


def measured(
    names: Sequence[str],
    target: str,
    precisions: Sequence[str],
    *,
    forced: bool = False,
    before: Path | None = None,
) -> Iterator[Measured]:
    for name in names:
        case, least = case_of(name), LEAST_COSINES[name]
        if before:
            make = partial(compiled_by, before, case, target)
            yield _measured(case, f"auto, by {before.name}", make, least["auto"])
        for precision in precisions:
            options = {"target": target, "precision": precision, "force_npu": forced, "threads": 1}
            make = partial(tegula.compile, case.path, dims=dims_of(case), **options)
            yield _measured(case, precision, make, least[precision])


def rows(names: Sequence[str] = ("minilm", "resnet50"), target: str = "npu2") -> list[list[str]]:
    """Under `HEADINGS`."""
    return [each.row for each in measured(names, target, PRECISIONS[target])]


def main() -> int:
    parser = parser_for(__doc__, "model", LEAST_COSINES)
    parser.add_argument("--target", choices=PRECISIONS, default="npu2")
    parser.add_argument("--precision", choices=PRECISIONS["npu2"], help="by default each")
    parser.add_argument("--forced", action="store_true", help="compile with force_npu")
    parser.add_argument("--before", type=Path, metavar="CHECKOUT", help="compare with its pipeline")
    parser.add_argument("--layers", action="store_true", help="also give each run by layer")
    options = parser.parse_args()
    if options.before and not (options.before / "__init__.py").is_file():
        parser.error(f"{options.before} is not a checkout of Tegula")
    precisions = [options.precision] if options.precision else PRECISIONS[options.target]
    choices = {"forced": options.forced, "before": options.before}
    results = list(measured(options.names, options.target, precisions, **choices))
    for row, profile, _ in results if options.layers else ():
        Console(width=160).print(f"{row[0]}, {row[1]}", layer_table(profile))
    print_table(HEADINGS, (each.row for each in results))
    return 0 if all(each.is_right for each in results) else 1


if __name__ == "__main__":
    sys.exit(main())
