"""How well the partitions of whole models would suit more cores. These are estimates, not times."""

from cpu_models import ROWS, Row, option_for
from measuring import Rows
from models import dims_of
from peer import peer_session
from xdsl.passes import ModulePass

import tegula
from tegula.dialects.program.module import target_cpu
from tegula.dialects.task.ops import launches_by_callee
from tegula.passes.loop.balance import Balance, balance_of

MODELS = "MiniLM, 1x128", "ViT-base", "ResNet-50", "MobileNetV2"
CORES = 2, 8, 64


def _speedups(row: Row, precision: str, cores: int) -> dict[int, float]:
    """On each number of threads, if it is compiled for so many cores."""
    case, totals = row.case(), dict.fromkeys(CORES, Balance())

    class Estimate(ModulePass):
        name = "estimate"

        def apply(self, ctx, op) -> None:
            for kernel, launches in launches_by_callee(op).items():
                for threads in totals:
                    own = balance_of(kernel, target_cpu(op), threads)
                    totals[threads] = sum([own] * len(launches), totals[threads])

    standard = tegula.pipeline(f"cpu{{precision={option_for(precision)} cpu=host-{cores}cores}}")
    dims = dims_of(peer_session(case.path), case.inputs)
    tegula.compile(case.path, dims=dims, passes=standard.insert(Estimate(), after="hoist-scratch"))
    return {threads: total.speedup for threads, total in totals.items()}


def rows() -> Rows:
    yield ["model", "precision", *(f"{n} cores" for n in CORES), "64 cores, compiled for 2"]
    for row in (row for row in ROWS if row.label in MODELS):
        for precision in "f32", "int8":
            by_cores = {cores: _speedups(row, precision, cores) for cores in CORES}
            figures = *(by_cores[cores][cores] for cores in CORES), by_cores[2][64]
            yield [row.label, precision, *(f"{figure:.1f}" for figure in figures)]
