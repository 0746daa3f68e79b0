"""The options that edit and watch a pipeline. The compiler is imported only once they are used."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from .options import add_repeated, assignment

if TYPE_CHECKING:
    from ..driver.pipelines import Pipeline
    from ..driver.runner import Runner
    from ..driver.single_pass import Instrument
    from ..support.ir.watching import Remark
    from ..support.tensors.elements import Array


def add_edit_options(parser: argparse.ArgumentParser, *, may_stop: bool = True) -> None:
    group = parser.add_argument_group(
        "editing the pipeline; a POINT is a pass or named pipeline in it"
    )
    add = group.add_argument
    parser.set_defaults(stop_before=None, stop_after=None, print_ir_before=[], print_ir_after=[])
    for side in ("before", "after"):
        help = f"run these passes just {side} that one"
        add_repeated(add, f"--insert-{side}", type=assignment, metavar="POINT=PASSES", help=help)
        add(f"--start-{side}", metavar="POINT", help=f"begin just {side} this pass")
        if may_stop:
            add(f"--stop-{side}", metavar="POINT", help=f"stop just {side} this pass")
    add_repeated(add, "--skip", metavar="PASSES", help="leave out these passes, or a PASS.RULE")


def add_watch_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("watching passes, on standard error").add_argument
    add("--check-each", action="store_true", help="run the module after each pass and compare")
    add("--explain", action="store_true", help="say why patterns and passes left ops alone")
    for side in ("before", "after"):
        flags = f"--print-ir-{side}", f"--mlir-print-ir-{side}"
        add_repeated(add, *flags, metavar="PASSES", help=f"print the IR {side} these")
    flags = "--print-ir-before-all", "--mlir-print-ir-before-all"
    add(*flags, action="store_true", help="print the IR before each pass")
    flags = "--print-ir-after-all", "--mlir-print-ir-after-all", "--print-between-passes"
    add(*flags, action="store_true", help="print the IR, then a diff for each pass")
    flags = "--print-ir-after-change", "--mlir-print-ir-after-change"
    add(*flags, action="store_true", help="print the IR after each pass that changes it")
    flags = "--print-ir-after-failure", "--mlir-print-ir-after-failure"
    add(*flags, action="store_true", help="print the IR that a failing pass leaves")
    add("--timing", "--mlir-timing", action="store_true", help="print each pass's time")
    help = "print each pattern's work"
    add("--statistics", "--mlir-pass-statistics", action="store_true", help=help)


def _names(lists: list[str]) -> list[str]:
    return [name.strip() for listed in lists for name in listed.split(",")]


def has_edits(options: argparse.Namespace) -> bool:
    points = (
        f"{edit}_{side}" for edit in ("insert", "start", "stop") for side in ("before", "after")
    )
    return any(getattr(options, name) for name in (*points, "skip"))


def edited(passes: "Pipeline", options: argparse.Namespace) -> "Pipeline":
    """A pass that is skipped can still be the point to insert, start or stop at."""
    for point, inserted in options.insert_before:
        passes = passes.insert(inserted, before=point)
    for point, inserted in reversed(options.insert_after):
        passes = passes.insert(inserted, after=point)
    skipped = _names(options.skip)
    for name in (*skipped, *_names(options.print_ir_before), *_names(options.print_ir_after)):
        passes.skip(name)  # Refuses a name that is not in the pipeline.
    if options.stop_before or options.stop_after:
        passes = passes.stop(before=options.stop_before, after=options.stop_after)
    if options.start_before or options.start_after:
        passes = passes.start(before=options.start_before, after=options.start_after)
    for name in skipped:
        if passes.positions_of(name.partition(".")[0]):
            passes = passes.skip(name)
    return passes


class Instrumentation:
    """The instruments that the options ask for. `finish` prints what it has added up."""

    def __init__(
        self,
        options: argparse.Namespace,
        *,
        verify_each: bool = False,
        verifies: bool = True,
        others: "Sequence[Instrument]" = (),
        on_remark: "Callable[[Remark], None] | None" = None,
    ) -> None:
        from ..driver.registry import passes_of
        from ..driver.single_pass import print_remark
        from .instruments import PrintChanges, PrintFailure, PrintIr, Statistics

        self._options, self._statistics = options, Statistics()
        before = [(passes_of(name) or [name])[0] for name in _names(options.print_ir_before)]
        after = [(passes_of(name) or [name])[-1] for name in _names(options.print_ir_after)]
        locations = getattr(options, "print_debuginfo", False)
        before_all, only_changes = options.print_ir_before_all, options.print_ir_after_change
        after_all = only_changes and (options.print_ir_after_all or not after)
        instruments = list(others)
        if options.timing or options.statistics:
            instruments.append(self._statistics)
        if before or after or before_all or after_all:
            chosen = None if before_all else before, None if after_all else after
            instruments.append(PrintIr(*chosen, only_changes, locations))
        if options.print_ir_after_all and not only_changes:
            instruments.append(PrintChanges())
        if options.print_ir_after_failure:
            instruments.append(PrintFailure(locations))
        self._instruments = instruments
        self._settings = options.explain, verify_each, on_remark or print_remark, verifies

    def runner(self, given: "Mapping[str, Array]") -> "Runner":
        """`--check-each` uses the `given` inputs too."""
        from ..driver.runner import Runner

        if not self._options.check_each:
            return Runner(self._instruments, *self._settings)
        from ..driver.checking.check_each import CheckEach

        return Runner([*self._instruments, CheckEach(given)], *self._settings)

    def finish(self) -> None:
        if self._options.timing:
            self._statistics.print_timing()
        if self._options.statistics:
            self._statistics.print_patterns()
