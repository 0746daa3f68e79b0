"""Kernels and models on `gpu` beside PyTorch on the same device, in one interleaved run.

    python benchmarks/gpu_speed.py [--profile] [CASE...]

It needs PyTorch for the GPU and transformers, and downloads nothing. A case may be given by the
start of its name, as `gemm` or `minilm`. PyTorch runs without TF32. The error is the largest
difference from its result, relative to that one's largest magnitude; with narrow weights it is from
that of `cpu` with the same weights. The exit status is 1 if a result differs or a case fails.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
from gpu_cases import CASES, TOKENS, Case, DecoderStep, Tensors
from measuring import (
    at_tier_3,
    interleaved,
    median_ms,
    on_the_gpu,
    parser_for,
    print_table,
    ratios,
    with_quartiles,
)

import tegula

MOST_ERROR = {torch.float32: 1e-4, torch.bfloat16: 2**-6}
_KERNEL_ROUNDS = 15
_QUEUEING_CYCLES = 500_000  # The device waits this long, so that the events time no launch.
_PROFILED_KERNELS = 16

Engine = Callable[[], np.ndarray]


@dataclass
class Outcome:
    error: float
    matches: bool
    cells: list[str] = field(default_factory=list)


def to_numpy(x: torch.Tensor) -> np.ndarray:
    if x.dtype == torch.bfloat16:
        return x.cpu().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return x.cpu().numpy()


class Ours:
    """A call from host arrays to host arrays. A decoder takes its prompt first, and just once."""

    def __init__(self, model: tegula.Model, case: Case, inputs: Tensors) -> None:
        self.model, self._state = model, None
        names, arrays = [port.name for port in model.inputs], list(map(to_numpy, inputs))
        if case.kind == "decoder":
            self._state = model.state()
            model.run({names[0]: arrays.pop(0)}, state=self._state)
        self._inputs = dict(zip(names, arrays, strict=True))

    def _rewound(self) -> tegula.State | None:
        if self._state:
            self._state.rewind(TOKENS)
        return self._state

    def __call__(self) -> np.ndarray:
        return next(iter(self.model.run(self._inputs, state=self._rewound()).values()))

    def kernels(self) -> list:
        """Those of one run, the slowest first, without the copies."""
        kernels = self.model.profile(self._inputs, state=self._rewound()).kernels
        return [x for x in kernels if x.device == "gpu" and x.tier > 1]


def compile_to(folder: Path, name: str, target: str) -> None:
    """In a process of its own. For `gpu` this leaves the model, and for `cpu` its result."""
    case = CASES[name]
    module, inputs = case.made()
    if case.kind == "decoder":
        program, options = DecoderStep(module).exported(), {"state": {"present_*": "past_*"}}
    else:
        program, options = torch.export.export(module, inputs), {}
    narrow = case.has_codes and tegula.Precision(case.precision, activations="float")
    options["precision"] = narrow or case.precision
    model = tegula.compile(program, target=target, threads=1, **options)
    if target == "gpu":
        model.save(folder / f"{name}.tgm")
        tegula.load(folder / f"{name}.tgm", check_weights=False)  # The driver's build is cached.
    else:
        np.save(folder / f"{name}.npy", Ours(model, case, inputs)())


def eager(module: torch.nn.Module, case: Case, inputs: Tensors, device: str) -> Engine:
    if case.kind != "decoder":
        return lambda: to_numpy(module(*(x.to(device) for x in inputs)))
    prompt, token = inputs
    cache = module(prompt.to(device), use_cache=True).past_key_values

    def step() -> np.ndarray:
        logits = module(token.to(device), past_key_values=cache, use_cache=True).logits
        cache.crop(-1)
        return to_numpy(logits)

    return step


def in_cuda_graph(module: torch.nn.Module, inputs: Tensors) -> Engine:
    """All launches are recorded once, and then cost the host a single call."""
    operands, graph = [x.cuda() for x in inputs], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = module(*operands)

    def replay() -> np.ndarray:
        for operand, x in zip(operands, inputs, strict=True):
            operand.copy_(x)
        graph.replay()
        return to_numpy(result)

    return replay


def kernel_seconds(module: torch.nn.Module, operands: Tensors) -> float:
    if not operands[0].is_cuda:
        start = time.perf_counter()
        module(*operands)
        return time.perf_counter() - start
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(_QUEUEING_CYCLES)
    start.record()
    module(*operands)
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def kernel_cells(ours: Ours, module: torch.nn.Module, operands: Tensors) -> list[str]:
    own, theirs = [], []
    for _ in range(_KERNEL_ROUNDS):
        kernels = ours.kernels()
        own.append(sum(x.seconds for x in kernels))
        theirs.append(kernel_seconds(module, operands))
    seconds = statistics.median(own)
    operations, moved = sum(x.operations for x in kernels), sum(x.bytes for x in kernels)
    rates = f"{operations / seconds / 1e12:.1f}", f"{moved / seconds / 1e9:.0f}"
    times = (f"{statistics.median(each) * 1e6:.1f}" for each in (own, theirs))
    return [*rates, *times, with_quartiles(ratios(theirs, own))]


def model_cells(ours: Ours, peers: Sequence[Engine], budget: float) -> list[str]:
    own, *others = interleaved([ours, *peers], budget)
    cells = [f"{sum(x.seconds for x in ours.kernels()) * 1e3:.2f}", median_ms(own, 2)]
    for theirs in others:
        cells += median_ms(theirs, 2), with_quartiles(ratios(theirs, own))
    return cells


def print_profile(name: str, ours: Ours) -> None:
    def row(x) -> list[str]:
        rates = f"{x.operations / x.seconds / 1e12:.1f}", f"{x.bytes / x.seconds / 1e9:.0f}"
        return [x.kernel, str(x.tier), str(len(x.timings)), f"{x.seconds * 1e6:.0f}", *rates]

    kernels = [x for x in ours.kernels() if x.seconds][:_PROFILED_KERNELS]
    print_table([name, "tier", "calls", "us", "TFLOP/s", "GB/s"], map(row, kernels))


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


@torch.no_grad()
def measure(name: str, made: tuple[torch.nn.Module, Tensors], folder: Path, options) -> Outcome:
    case, (module, inputs) = CASES[name], made
    model = on_the_gpu(at_tier_3(tegula.load(folder / f"{name}.tgm", check_weights=False)))
    ours, module = Ours(model, case, inputs), module.to(options.peer)
    peers = [eager(module, case, inputs, options.peer)]
    expected = np.load(folder / f"{name}.npy") if case.has_codes else peers[0]()
    if case.with_graphs and options.peer == "cuda":
        peers.append(in_cuda_graph(module, inputs))
    error = float(np.max([relative_error(x(), expected) for x in (ours, *peers[1:])]))
    outcome = Outcome(error, error <= MOST_ERROR.get(inputs[0].dtype, MOST_ERROR[torch.float32]))
    if case.kind == "kernel":
        outcome.cells = kernel_cells(ours, module, tuple(x.to(options.peer) for x in inputs))
    else:
        outcome.cells = model_cells(ours, peers, options.seconds)
    if options.profile:
        print_profile(name, ours)
    return outcome


def print_outcomes(outcomes: dict[str, Outcome]) -> None:
    multiple = "our speed as a multiple"
    of_kernels = "kernel", "TFLOP/s", "GB/s", "us", "PyTorch, us", multiple
    of_models = "model", "kernels, ms", "ms", "eager, ms", multiple, "CUDA graphs, ms", multiple
    for what, *headings in of_kernels, of_models:
        rows = [
            [name, f"{x.error:.0e}" if x.matches else f"WRONG: {x.error:.0e}", *x.cells]
            for name, x in outcomes.items()
            if (CASES[name].kind == "kernel") == (what == "kernel")
        ]
        if rows:
            print_table([what, "error", *headings], rows)


def main() -> int:
    families = {name.partition("-")[0] for name in CASES}
    parser = parser_for(__doc__, "case", [*sorted(families), *CASES])
    parser.add_argument("--profile", action="store_true", help="print each case's slowest kernels")
    parser.add_argument("--peer", default="cuda", help="PyTorch's device; default: cuda")
    help = "the least time spent on timing each model; default: 0.5"
    parser.add_argument("--seconds", type=float, default=0.5, help=help)
    options = parser.parse_args()
    if options.peer == "cuda" and not torch.cuda.is_available():
        parser.error("this PyTorch finds no CUDA device")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    names = [x for x in CASES if {x, x.partition("-")[0]} & set(options.names)]
    # The slowest to compile are the last cases, and start first.
    jobs = [(name, "gpu") for name in reversed(names)]
    jobs[0:0] = [(name, "cpu") for name in reversed(names) if CASES[name].has_codes]

    outcomes, workers = dict[str, Outcome](), min(os.cpu_count() or 1, len(jobs))
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            compiles = [(x[0], pool.submit(compile_to, Path(folder), *x)) for x in jobs]
            alike = {CASES[name].make: CASES[name] for name in names}
            made = {make: case.made() for make, case in alike.items()}
        for name in names:
            try:
                for done in (done for own, done in compiles if own == name):
                    done.result()
                outcomes[name] = measure(name, made[CASES[name].make], Path(folder), options)
            except (tegula.TegulaError, RuntimeError) as error:  # PyTorch raises the second.
                print(f"{name}: {error}", file=sys.stderr)
    print_outcomes(outcomes)
    return 0 if len(outcomes) == len(names) and all(x.matches for x in outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
