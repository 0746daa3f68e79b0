"""The GEMM's search against the designs of Taka et al., arXiv 2512.13282, all simulated.

    python benchmarks/npu_gemm_search.py [IN,OUT...] [--target npu1]

Each problem has the sizes at which the paper ran its design, of about 4K cubed, with B by columns.
Those are multiples of that design's tiles, so only the search pays for padding. "Whole tiles" is
the search without asymmetric tile buffering. "Busy" is the share of the time for which the cores,
and DRAM, work in the search's design.
"""

import sys
from collections.abc import Iterator, Sequence

from calibration.designs import problem_of
from calibration.rows import FILES, Row, read_rows
from measuring import parser_for, print_table

from tegula.dialects.program.npu_tiling import Tiling
from tegula.support.devices.npu import npu_named
from tegula.tools.gemm.design import GemmDesign, best_gemm, with_tiling

TYPES = "i8,i8", "i8,i16", "i8,i32", "bf16,bf16"
HEADINGS = [
    *("types", "paper, TOPS", "whole tiles", "search", "gain", "tile", "parts of A", "k_mt"),
    *("cores busy", "DRAM busy", "unbacked"),
]


def _published(types: str, target: str) -> Row:
    """The fastest with those types."""
    own = (x for x in read_rows(FILES[0]) if (x.device, x.design) == (target, "paper_gemm"))
    return max((x for x in own if f"{x.input},{x.output}" == types), key=lambda x: x.value)


def _tops(gemm: GemmDesign) -> str:
    return f"{gemm.problem.operations / gemm.seconds / 1e12:.2f}"


def rows(names: Sequence[str] = TYPES, target: str = "npu2") -> Iterator[list[str]]:
    """Under `HEADINGS`."""
    for types in names:
        row, npu = _published(types, target), npu_named(target)
        problem = problem_of(row)
        paper = with_tiling(problem, npu, Tiling(*row.tile, k_mt=row.k_mt))
        whole, best = best_gemm(problem, npu, a_parts=1), best_gemm(problem, npu)
        tiling, run = best.tiling, best.timing
        yield [
            *(types, *map(_tops, (paper, whole, best)), f"{paper.seconds / best.seconds - 1:+.1%}"),
            *(f"{tiling.m}x{tiling.k}x{tiling.n}", str(tiling.a_parts), str(tiling.k_mt)),
            *(f"{x:.0%}" for x in (run.shares["compute"], run.shares["dram"])),
            f"{max(1 - run.backing.share, 0):.0%}",
        ]


def main() -> int:
    parser = parser_for(__doc__, "pair of types", TYPES)
    parser.add_argument("--target", choices=["npu1", "npu2"], default="npu2")
    options = parser.parse_args()
    print_table(HEADINGS, rows(options.names, options.target))
    print("all figures are simulated")
    return 0


if __name__ == "__main__":
    sys.exit(main())
