"""The measurements, from files in the format of either calibration file."""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tegula.support.devices.npu import NPUS
from tegula.support.errors import TegulaError
from tegula.support.storage.files import decode, read_bytes

FILES = [Path(__file__).parents[1] / f"npu-{x}calibration.csv" for x in ("", "more-")]
_NEEDED = "device", "design", "metric", "value"


@dataclass(frozen=True)
class Row:
    """One measurement. A size that its file leaves empty is 0."""

    machine: str
    design: str
    metric: str
    value: float
    input: str = ""
    output: str = ""
    sizes: tuple[int, ...] = (0, 0, 0)
    """M, K and N."""
    tile: tuple[int, ...] = (0, 0, 0)
    k_mt: int = 0
    columns: int = 0
    b_layout: str = ""
    kernel_rate: float = 0
    """As measured apart from the design, on one core."""

    @property
    def device(self) -> str:
        return self.machine.partition(" ")[0]

    @property
    def is_microbenchmark(self) -> bool:
        return not any(self.sizes + self.tile)

    def __str__(self) -> str:
        sizes, tile = ("x".join(str(n) for n in x if n) for x in (self.sizes, self.tile))
        parts = [
            ",".join(filter(None, [self.input, self.output])) if any(self.tile) else "",
            sizes,
            tile and f"tile {tile}",
            self.k_mt and f"k_mt {self.k_mt}",
            self.columns and f"{self.columns} col",
        ]
        return " ".join([self.design, *filter(None, parts)])


def _shape(fields: dict[str, str]) -> dict:
    def size(key: str) -> int:
        if (number := int(fields.get(key) or 0)) < 0:
            raise ValueError(f"{key} is negative")
        return number

    return {
        "sizes": tuple(map(size, "MKN")),
        "tile": tuple(size(f"{side}_ct") for side in "mkn"),
        "k_mt": size("k_mt"),
        "columns": size("columns"),
    }


def _paper_rows(fields: dict[str, str]) -> Iterator[Row]:
    """Each line has a kernel's rate, and may have the speed of an array of those kernels."""
    device, rate, shape = fields["device"], float(fields["macs_per_cycle"]), _shape(fields)
    types = fields["in"], fields["out"]
    yield Row(device, "paper_kernel", "macs_per_cycle", rate, *types, tile=shape["tile"])
    if fields["run"] == "array":
        design = "paper_gemm" if fields["bd_overlap"] == "yes" else "paper_gemm_no_overlap"
        layout, tops = fields.get("b_layout") or "col", float(fields["tops"])
        yield Row(device, design, "tops", tops, *types, **shape, b_layout=layout, kernel_rate=rate)


def _rows(fields: dict[str, str]) -> Iterator[Row]:
    if "run" in fields:
        yield from _paper_rows(fields)
        return
    machine, design, metric, value = (fields[key] for key in _NEEDED)
    types = fields.get("dtype_in") or "", fields.get("dtype_out") or ""
    layout = fields.get("b_layout") or ""
    yield Row(machine, design, metric, float(value), *types, **_shape(fields), b_layout=layout)


def read_rows(file: Path) -> list[Row]:
    """Lines that start with # are comments. A row that is repeated counts once."""
    lines = enumerate(decode(read_bytes(file), str(file)).splitlines(), 1)
    kept = {number: line for number, line in lines if line.strip() and line[0] != "#"}
    rows: list[Row] = []
    for number, fields in zip(
        list(kept)[1:], csv.DictReader(kept.values(), restval=""), strict=False
    ):
        try:
            rows += _rows(fields)
        except KeyError as error:
            raise TegulaError(f"there is no column {error}", str(file)) from None
        except ValueError as error:
            raise TegulaError(str(error), f"{file}:{number}") from None
        if not (rows[-1].device in NPUS and 0 < rows[-1].value < math.inf):
            needs = f"a device that starts with {' or '.join(NPUS)}, and a value above 0"
            raise TegulaError(f"a row needs {needs}", f"{file}:{number}")
    return list(dict.fromkeys(rows))
