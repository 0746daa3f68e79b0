"""What `tegula sim` and `tegula gemm` say of a simulated run, and the files that they write."""

import argparse
import dataclasses
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ...backends.npu.simulator import Unit
from ...driver.npu.designs import Design
from ...driver.npu.results import AbortedRun, Simulation
from ...support.errors import DesignFault, TegulaError
from ...support.storage.files import write_bytes
from ...support.units import duration, size
from ..checks import OutputCheck
from ..results import finish
from .backing import backing_facts, backing_rows
from .blame import blame_facts, blame_rows, causes_text, roots_text
from .buffers import buffer_lines
from .design_trace import design_trace
from .roofline import Roofline
from .time_parts import name_of


def _unit_facts(unit: Unit) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "name": unit.name,
        "kind": unit.kind,
        "fifo": unit.fifo,
        "cycles": unit.cycles,
    }
    facts["stride"] = unit.stride and unit.stride._asdict()
    roots = [
        {"cause": cause, **culprit._asdict(), "cycles": cycles}
        for cause, culprits in unit.roots.items()
        for culprit, cycles in culprits.items()
    ]
    return facts | {"roots": roots} if unit.spans else facts


def facts_of(result: Simulation) -> dict[str, Any]:
    own = {
        name: value for name, value in vars(result).items() if name not in ("outputs", "origins")
    }
    return own | {
        "bound": result.bound,
        "blame": blame_facts(result.blame),
        "backing": backing_facts(result.backing),
        "units": list(map(_unit_facts, result.units)),
        "memories": {str(tile): sizes for tile, sizes in result.memories.items()},
        "warnings": [dataclasses.asdict(warning) for warning in result.warnings],
    }


def _time_text(result: Simulation) -> str:
    cycles = f"{result.cycles} cycles of {result.device}"
    return f"{duration(result.simulated_seconds)} simulated, {cycles}"


def _usage_rows(result: Simulation) -> list[tuple[str, str]]:
    names = {part: name_of(part) for part in result.shares} | {"dispatch": "dispatch and commands"}
    shares = ", ".join(f"{names[part]} {share:.0%}" for part, share in result.shares.items())
    on_chip = f"{size(result.l1_bytes)} of L1 in a core, {size(result.l2_bytes)} of L2 in all"
    cores = [unit for unit in result.units if unit.kind == "core"]
    program = f"an estimated {size(result.program_bytes)} in a core, besides external functions"
    return [
        ("busy", shares),
        *([("cores", causes_text(cores))] if cores else []),
        ("memory", f"{on_chip}, {size(result.dram_bytes)} of DRAM traffic"),
        *([("code", program)] if cores else []),
    ]


def rows_of(result: Simulation) -> list[tuple[str, str]]:
    errors = backing_rows(result.backing, "--dispatch-us")
    return [("time", _time_text(result)), *errors, *blame_rows(result), *_usage_rows(result)]


def _in_order(units: Sequence[Unit]) -> list[Unit]:
    """The sequence, and then column by column from the ShimTile up."""
    return sorted(units, key=lambda x: (x.tile or (-1, 0), x.kind != "core", x.name))


def _details(result: Simulation) -> Group:
    times = Table("unit", "simulated time, and the root causes of waits", box=box.SIMPLE_HEAD)
    for unit in _in_order(result.units):
        times.add_row(Text(unit.title), Text("\n".join(roots_text(unit))))
    memories = Table("memory", "bytes", "buffers", box=box.SIMPLE_HEAD)
    for tile, sizes in result.memories.items():
        memories.add_row(str(tile), str(sum(sizes.values())), Text("; ".join(buffer_lines(sizes))))
    return Group(times, memories)


def _write_files(
    options: argparse.Namespace,
    design: Design,
    dispatch: Simulation,
    rows: Sequence[tuple[str, str]],
    roofline: Roofline | None = None,
    fault: DesignFault | None = None,
) -> None:
    ordered = dataclasses.replace(dispatch, units=_in_order(dispatch.units))
    if options.trace:
        write_bytes(options.trace, design_trace(ordered, design.device.npu, fault))
    if options.report:
        from .simulation_page import page

        write_bytes(options.report, page(design.devices, ordered, rows, roofline, fault).encode())


@contextmanager
def reporting_faults(
    options: argparse.Namespace, design: Design, whole: Simulation | None = None
) -> Generator[None]:
    """Write the files that were asked for despite a fault: in a run, or found in a `whole` one."""
    try:
        yield
    except DesignFault as fault:
        try:
            if isinstance(fault, AbortedRun):
                time = "time", f"{_time_text(fault.simulation)}, until the fault"
                rows = [time, *_usage_rows(fault.simulation)]
                _write_files(options, design, fault.simulation, rows, fault=fault)
            elif whole:
                _write_files(options, design, whole, rows_of(whole), fault=fault)
        except TegulaError as error:  # The fault matters more.
            fault.notes += (str(error),)
        raise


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
    checked = [*rows, *(("check", check.line().plain) for check in checks)]
    _write_files(options, design, dispatch, checked, roofline)
    return finish(options, facts, rows, checks, _details(dispatch) if options.details else None)
