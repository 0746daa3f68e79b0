"""`tegula certify`: hold a back end to the contracts, and write its certificate."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.progress import MofNCompleteColumn

from ...passes.targets.certificate import Certificate
from ...passes.targets.choice import device_of
from ...passes.targets.hashing import source_hash
from ...passes.targets.set_target import chosen_target
from ...passes.targets.standing import is_current, local_certificate
from ...support.devices.cpu import available_cores
from ...support.devices.listing import choice_for
from ...support.errors import TegulaError
from ...support.maths.shapes import ceil_div
from ...support.storage.cache import key_of
from ...support.storage.files import write_to_cache
from ...support.storage.signing import signer
from ..certification.certifier import Certifier, Journal, planned
from ..certification.trials import Trial
from ..jobs.pools import open_pool
from ..jobs.worker import files_of
from ..options import require_directories
from ..results import print_rows, progress_bar
from ..shell import DONE, FAILED

_FAILURES_SHOWN, _LINES_OF_PROGRESS = 10, 10


def _remark(message: str) -> None:
    print(f"remark: {message}", file=sys.stderr)


def _work_through(certifier: Certifier, trials: Sequence[Trial], journal: Journal) -> None:
    """A log gets a line for each tenth, where a terminal has a bar."""
    left = [trial for trial in trials if trial.key not in journal.outcomes]
    if earlier := len(trials) - len(left):
        _remark(f"resuming after {earlier} of {len(trials)} modules")
    with progress_bar(MofNCompleteColumn()) as bar:
        task = bar.add_task("", total=len(trials))
        for done, (trial, outcome) in enumerate(certifier.outcomes(left), start=earlier + 1):
            journal.record(trial, outcome)
            failed = sum(each.tally.failures for each in journal.outcomes.values())
            bar.update(task, completed=done, description=f"{trial.target}: {failed} cases failed")
            if bar.disable and done % ceil_div(len(trials), _LINES_OF_PROGRESS) == 0:
                print(f"{done} of {len(trials)} modules; {failed} cases failed", file=sys.stderr)


def main(options: argparse.Namespace) -> int:
    target, files = chosen_target(options.target), files_of(options.load)
    if options.device and not target.devices:
        raise TegulaError(f"the target '{target.name}' has no choice of devices to certify")
    choice = choice_for(target.name, options.device) if target.devices else None
    if choice in target.descriptions:
        raise TegulaError(f"'{choice}' is only a description; see 'tegula devices' for real ones")
    if not options.scheduler:
        device_of(target, choice)  # A worker's answer would lack the advice.
    trials = planned(target, options.cases, options.seed, choice)
    if options.sign:
        signer(options.sign)  # A run takes minutes, so what would fail at its end fails now.
    require_directories(options.output)
    source = source_hash(target)
    processes = options.jobs or available_cores()
    with open_pool(options.scheduler, processes, "host", measures=True) as pool:
        certifier = Certifier(target, pool, files, options.timeout, choice)
        certifier.require_source(source)
        device = certifier.device()
        local = local_certificate(target, device and device.identity)
        run = key_of(source, files, options.seed, options.cases, pool.machine, device)[:16]
        journal = Journal(local.with_name(f"{target.name}-{run}.journal"))
        if options.restart:
            journal.discard()
        _work_through(certifier, trials, journal)
        speeds = list(certifier.speeds(_remark))
    if source_hash(target) != source:
        raise TegulaError(f"the source of '{target.name}' has changed during the run")
    outcomes = [journal.outcomes[trial.key] for trial in trials]
    facts = {"is_full": options.cases is None, "seed": options.seed, "watts": options.watts}
    certificate = certifier.certificate(outcomes, speeds, device=device, **facts)
    paths: list[Path] = [options.output] if options.output else []
    # Extensions are not the back end, and a partial run that passes adds nothing to a verdict.
    is_news = certificate.complete or certificate.failures or not is_current(local, target)
    if is_news and not files:
        write_to_cache(local, certificate.text(options.sign))
        paths.append(local)
    if options.output:
        certificate.write(options.output, options.sign)
    journal.discard()
    if options.json:
        sys.stdout.write(certificate.text(options.sign).decode())
    else:
        print_rows([*_rows(certificate), *(("kept in", str(path)) for path in paths)])
    return FAILED if certificate.failures else DONE


def _rows(certificate: Certificate) -> Iterator[tuple[str, str]]:
    yield "target", f"{certificate.target}, on {certificate.machine}"
    if certificate.device:
        yield "device", f"{certificate.device}, of the kind {certificate.device_kind}"
    yield "source", certificate.source_hash
    counts = f"{certificate.programs} compiled programs; {certificate.tier3_cases} reach tier 3"
    yield "cases", f"{certificate.cases}, as draws of inputs for {counts}"
    if certificate.target not in ("cpu", "reference"):
        on_device, on_host = certificate.device_cases or 0, certificate.host_cases or 0
        rest = f"{certificate.cases - on_device - on_host} ran no kernel"
        yield "", f"{on_device} ran wholly on the device, {on_host} needed the host, and {rest}"
    for failure in certificate.failures[:_FAILURES_SHOWN]:
        yield "failed", f"{failure.suite} of {failure.subject} in {failure.type}, {failure.problem}"
    if others := certificate.failures[_FAILURES_SHOWN:]:
        yield "failed", f"{len(others)} more"
    clock = "simulated" if certificate.simulated else "measured"
    for speed in certificate.speeds:
        rate = f"{speed.operations_per_second / 1e9:,.0f} GOP/s {clock}"
        text = f"{speed.operator} in {speed.type}: {rate}, {speed.share:.1%} of {speed.peak}"
        yield "speed", f"{text}; {speed.verdict}" if speed.verdict else text
    yield "result", certificate.verdict
