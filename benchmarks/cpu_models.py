"""Static programs in each precision, against ONNX Runtime, OpenVINO and each other.

All engines of a model run in turn in each round. Where there are several peers, the one with the
least median time counts.
"""

import statistics
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import machine
from measuring import PAUSE, Rows, Work, at_tier_3, interleaved, median_ms, ratios, with_quartiles
from models import SENTENCES, Case, cases_of, dims_of, encoded
from peer import openvino_engine, openvino_has_bf16, peer_session

import tegula

THREADS = 1, 2
_FACTORS = {"f32": "f32", "bf16": "bf16", "int8": "i8", "as stored": "i8"}
_NARROW = "f32", "bf16", "int8"


@dataclass(frozen=True)
class Row:
    """`shape` is MiniLM's. A decoder's `step` 0 is its prefill, and 1 its next token."""

    label: str
    model: str
    precisions: tuple[str, ...] = ("f32",)
    shape: tuple[int, int] | None = None
    step: int = 0

    def case(self) -> Case:
        case = cases_of(self.model)[self.step]
        if not self.shape:
            return case
        count, length = self.shape
        texts = [" ".join(SENTENCES[first:]) for first in range(count)]
        return replace(case, inputs=encoded(texts, length))


ROWS = [
    Row("MiniLM, 1x128", "minilm", _NARROW, (1, 128)),
    Row("MiniLM, 8x32", "minilm", shape=(8, 32)),
    Row("quantised MiniLM, 1x128", "minilm-quantised", ("as stored",), (1, 128)),
    Row("ViT-base", "vit", _NARROW),
    Row("ResNet-50", "resnet50", _NARROW),
    Row("MobileNetV2", "mobilenetv2", _NARROW),
    Row("distilgpt2, prefill", "distilgpt2"),
    Row("distilgpt2, decode", "distilgpt2", step=1),
    Row("SmolLM2, prefill", "smollm2"),
    Row("SmolLM2, decode", "smollm2", step=1),
]


def option_for(precision: str) -> str:
    return precision if precision in ("bf16", "int8") else "keep"


def _peers(row: Row, case: Case, threads: int) -> dict[str, Work]:
    peers = {"ONNX Runtime": partial(peer_session(case.path, threads).run, None, case.inputs)}
    peers["OpenVINO"] = openvino_engine(case.path, case.inputs, threads)
    if "bf16" in row.precisions and openvino_has_bf16():
        peers["OpenVINO, bf16"] = openvino_engine(case.path, case.inputs, threads, "bf16")
    return peers


def _rivals(precision: str) -> tuple[str, ...]:
    match precision:
        case "bf16":
            return ("OpenVINO, bf16",) if openvino_has_bf16() else ("our f32",)
        case "int8":
            return "our f32", "our bf16"
        case _:
            return "ONNX Runtime", "OpenVINO"


def _share_of_limit(model: tegula.Model, precision: str, threads: int, seconds: float) -> str:
    """Of the instruction's peak, or of memory's bandwidth if the matmuls alone need more of it."""
    operations = sum(launch.operations for launch in model.report.launches)
    of_peak = operations / seconds / machine.peak(_FACTORS[precision], threads)
    read = sum(x.bytes for x in model.report.launches if "matmul" in " ".join(x.operators))
    of_bandwidth = read / seconds / machine.bandwidth(threads)
    is_streamed = of_bandwidth > 2 * of_peak
    return f"{of_bandwidth:.0%} of bandwidth" if is_streamed else f"{of_peak:.0%} of peak"


def _cells(row: Row, files: dict[str, Path], threads: int, budget: float) -> list[list[str]]:
    """For each precision."""
    case = row.case()
    models = {precision: tegula.load(file, threads=threads) for precision, file in files.items()}
    engines = {f"our {name}": partial(model.run, case.inputs) for name, model in models.items()}
    engines |= _peers(row, case, threads)
    rounds = interleaved(list(engines.values()), budget, PAUSE if threads > 1 else 0)
    times = dict(zip(engines, rounds, strict=True))
    listed = ", ".join(f"{name} {median_ms(own)}" for name, own in times.items())
    print(f"{row.label}, ms on {threads}: {listed}", file=sys.stderr)

    def cells(precision: str) -> list[str]:
        ours = times[f"our {precision}"]
        rival = min(_rivals(precision), key=lambda name: statistics.median(times[name]))
        share = _share_of_limit(models[precision], precision, threads, statistics.median(ours))
        return [median_ms(ours), share, rival, with_quartiles(ratios(times[rival], ours))]

    return list(map(cells, row.precisions))


def rows(only: str, budget: float) -> Rows:
    each = "share", "against", "our speed as a multiple"
    yield ["model", "precision", "one thread: ms", *each, "two threads: ms", *each]
    for row in (row for row in ROWS if only in row.label):
        case = row.case()
        dims = dims_of(peer_session(case.path), case.inputs)
        with tempfile.TemporaryDirectory() as folder:
            files = {name: Path(folder) / f"{name}.tgm" for name in row.precisions}
            for name, file in files.items():
                model = tegula.compile(case.path, dims=dims, precision=option_for(name))
                at_tier_3(model).save(file)
            columns = [_cells(row, files, threads, budget) for threads in THREADS]
        for precision, one, two in zip(row.precisions, *columns, strict=True):
            yield [row.label, precision, *one, *two]
