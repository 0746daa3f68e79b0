"""What `tegula sim` and `tegula gemm` say of a simulated run, and the files that they write."""

import argparse
import dataclasses
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ...backends.npu.simulator import Unit
from ...driver.npu.designs import Design, Simulation
from ...support.storage.files import write_bytes
from ...support.units import duration, size
from ..checks import OutputCheck
from ..results import finish
from .perfetto import design_trace
from .roofline import Roofline

_LEAST_SHARE = 0.005  # Of a cause that is worth a mention.
_NUMBERING = re.compile(r"\.(c\d+|r\d+|c\d+r\d+|cons\d+|prod)\b")  # In the name of a lock.


def facts_of(result: Simulation) -> dict[str, Any]:
    own = {name: value for name, value in vars(result).items() if name != "outputs"}
    units = [{"name": unit.name, "kind": unit.kind, "cycles": unit.cycles} for unit in result.units]
    memories = {str(tile): sizes for tile, sizes in result.memories.items()}
    warnings = [dataclasses.asdict(warning) for warning in result.warnings]
    return own | {"bound": result.bound, "units": units, "memories": memories, "warnings": warnings}


def _causes(units: Sequence[Unit], *, merged: bool = False) -> str:
    """If `merged`, locks whose names differ only in a tile's or a buffer's number count as one."""
    cycles = Counter[str]()
    for unit in units:
        for cause, count in unit.cycles.items():
            cycles[_NUMBERING.sub("", cause) if merged else cause] += round(count)
    shares = ((cause, count / max(cycles.total(), 1)) for cause, count in cycles.most_common())
    return ", ".join(f"{share:.0%} {cause}" for cause, share in shares if share >= _LEAST_SHARE)


def rows_of(result: Simulation) -> list[tuple[str, str]]:
    cycles = f"{result.cycles} cycles of {result.device}"
    shares = ", ".join(f"{name} {share:.0%}" for name, share in result.shares.items())
    on_chip = f"{size(result.l1_bytes)} of L1 in a core, {size(result.l2_bytes)} of L2 in all"
    cores = [unit for unit in result.units if unit.kind == "core"]
    return [
        ("time", f"{duration(result.simulated_seconds)} simulated, {cycles}"),
        ("bound", f"by {result.bound}; busy: {shares}"),
        *([("cores", _causes(cores, merged=True))] if cores else []),
        ("memory", f"{on_chip}, {size(result.dram_bytes)} of DRAM traffic"),
    ]


def _details(result: Simulation) -> Group:
    times = Table("unit", "simulated time", box=box.SIMPLE_HEAD)
    for unit in sorted(result.units, key=lambda unit: (unit.tile or (-1, 0), unit.name)):
        times.add_row(Text(unit.name), Text(_causes([unit])))
    memories = Table("memory", "bytes", "buffers", box=box.SIMPLE_HEAD)
    for tile, sizes in result.memories.items():
        buffers = ", ".join(f"{name} {count}" for name, count in sizes.items())
        memories.add_row(str(tile), str(sum(sizes.values())), Text(buffers))
    return Group(times, memories)


def report_simulation(
    options: argparse.Namespace,
    design: Design,
    dispatch: Simulation,
    facts: Mapping[str, Any],
    rows: Sequence[tuple[str, str]],
    checks: Sequence[OutputCheck],
    roofline: Roofline | None = None,
) -> int:
    """Write the files that were asked for, and print the results."""
    # The sequence, and then column by column from the ShimTile up.
    units = sorted(dispatch.units, key=lambda x: (x.tile or (-1, 0), x.kind != "core", x.name))
    if options.trace:
        write_bytes(options.trace, design_trace(units, design.device.npu))
    if options.report:
        from .simulation_page import page

        ordered = dataclasses.replace(dispatch, units=units)
        write_bytes(options.report, page(design.device, ordered, rows, roofline).encode())
    return finish(options, facts, rows, checks, _details(dispatch) if options.details else None)
