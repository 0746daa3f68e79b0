"""Real models on `gpu` against ONNX Runtime, with their code judged by mlir-opt and NVRTC.

    pip install ".[benchmarks,dev]"
    python benchmarks/gpu_models.py [--device DEVICE] [NAME...]

Any OpenCL device will do, PoCL too. Each model is compiled for the sizes of one call, and for any
size. The decoder keeps its cache in a state, and takes a prompt, three tokens at once, and then
single ones. The error is that of `models.py`. The exit status is 1 if a result differs, a kernel
runs on the host, or a judge refuses the code.
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import exports
import numpy as np
from measuring import on_the_gpu, parser_for, print_table
from models import (
    MOST_ERROR,
    SENTENCES,
    Arrays,
    cases_of,
    dims_of,
    encoded,
    image,
    relative_error,
    tokenizer_of,
)
from peer import peer_session
from xdsl.dialects.builtin import ModuleOp

import tegula
from tegula.dialects.task.ops import kernels
from tegula.dialects.task.workload import OPERATIONS
from tegula.driver.emitting import code_of
from tegula.driver.pipelines import standard_pipeline
from tegula.support.corrections.printer import to_text

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from mlir import OPT, mlir_opt
from nvrtc import ptx_of

RESNET, SMOLLM2 = "microsoft/resnet-50", "HuggingFaceTB/SmolLM2-135M"
PROMPT, STEPS = 19, (3, 1, 1, 1, 1)


@dataclass(frozen=True)
class Case:
    """`calls` are the inputs of each, and `options` those of `tegula.compile`."""

    name: str
    path: Path
    calls: list[Arrays]
    options: dict = field(default_factory=dict)


def minilm() -> Iterator[Case]:
    (case,) = cases_of("minilm")
    dims = dims_of(peer_session(case.path), case.inputs)
    yield Case("static", case.path, [case.inputs], {"dims": dims})
    yield Case("any size", case.path, [case.inputs, encoded(["Yes."]), encoded(SENTENCES[6:8])])


def resnet50() -> Iterator[Case]:
    (case,) = cases_of("resnet50")
    yield Case("static", case.path, [case.inputs])
    path = exports.cached(
        "resnet50-any-size", partial(exports.export_classifier, RESNET, any_size=True)
    )
    crops = {"image": np.concatenate([image()[..., :70, :97], image()[..., -70:, -97:]])}
    yield Case("any size", path, [case.inputs, crops], {"typical": {"height": 224, "width": 224}})


def smollm2() -> Iterator[Case]:
    path = exports.cached("smollm2", partial(exports.export_decoder, SMOLLM2))
    ids = np.int64([tokenizer_of(SMOLLM2).encode(" ".join(SENTENCES)).ids])
    *parts, _ = np.split(ids, np.cumsum([PROMPT, *STEPS]), axis=1)
    calls, state = [{"input_ids": part} for part in parts], {"state": {"present.*": "past.*"}}
    yield Case("static", path, calls, state | {"dims": {"tokens": sorted({PROMPT, *STEPS})}})
    yield Case("any size", path, calls, state)


MODELS: dict[str, Callable[[], Iterator[Case]]] = {
    each.__name__: each for each in (minilm, resnet50, smollm2)
}


def largest_error(model: tegula.Model, case: Case) -> float:
    """ONNX Runtime is given its own cache back. Ours is compared with that at the end."""
    session, state = peer_session(case.path), model.state() if "state" in case.options else None
    past, errors = state.arrays() if state else {}, list[float]()
    for inputs in case.calls:
        ours = list(model.run(inputs, state=state).values())
        theirs = session.run(None, inputs | past)
        errors += map(relative_error, ours, theirs)
        past = dict(zip(past, theirs[len(ours) :], strict=True))
    errors += (
        relative_error(x, past[name]) for name, x in (state.arrays() if state else {}).items()
    )
    return float(np.max(errors))  # NaN wins, and fails.


def check(case: Case, device: str | None) -> tuple[bool, list[str]]:
    programs: list[tuple[str, str]] = []

    def keep_code(module: ModuleOp) -> None:
        copies = [kernel.clone() for kernel in kernels(module)]
        for copy in copies:  # This count may be a size, which is an attribute of Tegula's.
            copy.attributes.pop(OPERATIONS, None)
        programs.append((to_text(ModuleOp(copies)), code_of(module, "cuda").decode()))

    passes, start = [standard_pipeline("gpu", device=device), keep_code], time.perf_counter()
    model = tegula.compile(case.path, passes=passes, **case.options)
    seconds = time.perf_counter() - start
    error = largest_error(model, case)
    launches = [x for report in on_the_gpu(model).reports for x in report.launches]
    own = sum(x.operations for x in launches if x.tier == 3) / sum(x.operations for x in launches)
    verified = sum(mlir_opt(gpu_ir).count("gpu.launch") for gpu_ir, _ in programs)
    compiled = sum(ptx_of(cuda).count(".entry") for _, cuda in programs)
    cells = ["yes" if error <= MOST_ERROR else "NO", f"{error:.1e}", str(len(programs))]
    return error <= MOST_ERROR, [
        *cells,
        f"{seconds:.1f}",
        f"{own:.1%}",
        str(verified),
        str(compiled),
    ]


def main() -> int:
    parser = parser_for(__doc__, "model", MODELS)
    parser.add_argument("--device", help="as `tegula devices` lists it; by default the best")
    options, results = parser.parse_args(), list[tuple[bool, list[str]]]()
    if not OPT:
        parser.error("this needs mlir-opt-19")
    for name in options.names:
        for case in MODELS[name]():
            print(f"checking {name}, {case.name}", file=sys.stderr)
            try:
                matches, cells = check(case, options.device)
            except (tegula.TegulaError, AssertionError) as error:  # The judges assert.
                print(error, file=sys.stderr)
                matches, cells = False, ["REFUSED"]
            results.append((matches, [name, case.name, *cells]))
    headings = "model", "sizes", "matches", "error", "programs", "compile, s", "work at tier 3"
    print_table([*headings, "launches in mlir-opt", "functions in NVRTC"], (x for _, x in results))
    return 0 if all(matches for matches, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
