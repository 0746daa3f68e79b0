"""`tegula certify`: hold a back end to the contracts, and write its certificate."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from ...driver.certification.certificate import Certificate
from ...driver.certification.certifier import Certifier, Journal, planned
from ...driver.certification.standing import is_current, local_certificate, source_hash
from ...driver.certification.trials import Trial
from ...driver.jobs.pools import cluster_pool, local_pool
from ...driver.jobs.worker import files_of
from ...driver.targets import chosen_target
from ...support.cache import key_of
from ...support.devices.cpu import available_cores
from ...support.errors import TegulaError
from ...support.files import make_directory
from ...support.signing import signer
from ..shell import DONE, FAILED

_FAILURES_SHOWN, _LINES_OF_PROGRESS = 10, 10


def _remark(message: str) -> None:
    print(f"remark: {message}", file=sys.stderr)


def _work_through(certifier: Certifier, trials: Sequence[Trial], journal: Journal) -> None:
    """A log gets a line for each tenth, where a terminal has a bar."""
    left, console = [x for x in trials if x.key not in journal.outcomes], Console(stderr=True)
    if earlier := len(trials) - len(left):
        _remark(f"resuming after {earlier} of {len(trials)} modules")
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=len(trials))
        for done, (trial, outcome) in enumerate(certifier.outcomes(left), start=earlier + 1):
            journal.record(trial, outcome)
            failed = sum(each.tally.failures for each in journal.outcomes.values())
            bar.update(task, completed=done, description=f"{trial.target}: {failed} cases failed")
            if not console.is_terminal and done % -(-len(trials) // _LINES_OF_PROGRESS) == 0:
                print(f"{done} of {len(trials)} modules; {failed} cases failed", file=sys.stderr)


def main(options: argparse.Namespace) -> int:
    target, files = chosen_target(options.target), files_of(options.load)
    trials, local = planned(target, options.cases, options.seed), local_certificate(target)
    if options.sign:
        signer(options.sign)  # A run takes minutes, so what would fail at its end fails now.
    if options.output and not options.output.parent.is_dir():
        raise TegulaError(
            "cannot write the file: its directory does not exist", str(options.output)
        )
    source = source_hash(target)
    with (
        cluster_pool(options.scheduler, "host", measures=True)
        if options.scheduler
        else local_pool(options.jobs or available_cores(), "host")
    ) as pool:
        certifier = Certifier(target, pool, files, options.timeout)
        certifier.require_source(source)
        run = key_of(source, files, options.seed, options.cases, pool.machine)[:16]
        journal = Journal(local.with_name(f"{target.name}-{run}.journal"))
        if options.restart:
            journal.discard()
        _work_through(certifier, trials, journal)
        speeds = list(certifier.speeds(_remark))
    if source_hash(target) != source:
        raise TegulaError(f"the source of '{target.name}' has changed during the run")
    outcomes = [journal.outcomes[trial.key] for trial in trials]
    facts = {"is_full": options.cases is None, "seed": options.seed, "watts": options.watts}
    certificate = certifier.certificate(outcomes, speeds, **facts)
    paths: list[Path] = [options.output] * bool(options.output)
    # Extensions are not the back end, and a partial run that passes adds nothing to a verdict.
    if not files and (
        certificate.complete or certificate.failures or not is_current(local, target)
    ):
        make_directory(local.parent)
        paths.append(local)
    for path in paths:
        certificate.write(path, options.sign)
    journal.discard()
    if options.json:
        sys.stdout.write(certificate.text(options.sign).decode())
    else:
        _print(certificate, paths)
    return FAILED if certificate.failures else DONE


def _print(certificate: Certificate, paths: Sequence[Path]) -> None:
    clock, failures = "simulated" if certificate.simulated else "measured", certificate.failures
    counts = f"{certificate.programs} compiled programs; {certificate.tier3_cases} reach tier 3"
    rows = [
        ("target", f"{certificate.target}, on {certificate.machine}"),
        ("source", certificate.source_hash),
        ("cases", f"{certificate.cases}, as draws of inputs for {counts}"),
        *(
            ("failed", f"{x.suite} of {x.subject} in {x.type}, {x.problem}")
            for x in failures[:_FAILURES_SHOWN]
        ),
        *[("failed", f"{len(failures) - _FAILURES_SHOWN} more")]
        * (len(failures) > _FAILURES_SHOWN),
    ]
    for x in certificate.speeds:
        rate = f"{x.operator} in {x.type}: {x.operations_per_second / 1e9:,.0f} GOP/s {clock}"
        rows.append(
            ("speed", "; ".join(filter(None, [f"{rate}, {x.share:.1%} of {x.peak}", x.verdict])))
        )
    rows += [("result", certificate.verdict), *(("kept in", str(path)) for path in paths)]
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    for label, value in rows:
        console.print(Text(label.ljust(9), "bold") + value)
