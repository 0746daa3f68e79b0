"""`tegula tune`: search for the parameters of schedules, and keep them for later compiles."""

import argparse
import math
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects.program.precisions import ROUNDED_TO
from ...driver.extensions import load_extension
from ...driver.pipelines import standard_pipeline
from ...driver.registered_schedules import RECIPES, registered_declarations
from ...driver.runner import Runner
from ...driver.sources import read
from ...passes.loop.tuning.store import DamagedResults, Results
from ...passes.loop.tuning.tunables import Subject, subject_of, tunable_ops
from ...passes.targets.declaration import Target
from ...passes.targets.set_target import chosen_target
from ...support.devices.cpu import available_cores, checked_threads, cpu_named
from ...support.devices.listing import choice_for
from ...support.devices.npu import NPUS
from ...support.errors import TegulaError
from ...support.tensors.elements import Element, TensorSpec
from ...support.units import duration
from ..gemm.design import gemm_module
from ..jobs.pools import JobPool, open_pool
from ..jobs.worker import files_of
from ..options import by_name
from ..reports import heat_map
from ..reports.figures import new_figure
from ..results import print_json, print_rows, progress_bar
from ..shell import DONE
from ..tuning.bench import Setup
from ..tuning.tuner import Tuner

_PROBLEMS_SHOWN = 3


def _ops(options: argparse.Namespace, target: Target) -> list[Operation]:
    if options.source and options.source.endswith(".py"):
        load_extension(options.source)
        return [recipe.example.function for recipe in reversed(RECIPES) if recipe.example]
    module: ModuleOp
    if options.source:
        module = read(options.source, dims=by_name("--dim", options.dim))
    else:
        (m, k, n), on_npu = options.matmul, target.name in NPUS
        element = Element.named(options.element or ("i8" if on_npu else "f32"))
        module = gemm_module(
            TensorSpec((m, k), element), TensorSpec((k, n), element), on_npu=on_npu
        )
    passes = standard_pipeline(target.name, options.precision, options.cpu, options.device)
    Runner().run(module, passes.stop(before="use-tuning"))
    return tunable_ops(module)


def _target(options: argparse.Namespace) -> Target:
    target = chosen_target(options.target, options.device)
    if not target.schedules().device:
        raise TegulaError(f"the target '{target.name}' has no schedules to tune")
    if target.simulated and options.device:
        raise TegulaError(f"'{target.name}' is tuned as it is described, without --device")
    if (choice := choice_for(target.name, options.device)) in target.descriptions:
        notes = ["choose one that 'tegula devices' lists"]
        raise TegulaError(
            f"'{choice}' only describes a device, so nothing can be timed on it", notes=notes
        )
    return target


def _subjects(options: argparse.Namespace, target: Target) -> list[Subject]:
    ops, own = _ops(options, target), target.schedules()  # A file may register schedules.
    found = filter(None, (subject_of(op, registered_declarations(), target) for op in ops))
    if subjects := list({each.key: each for each in found if each.device == own.device}.values()):
        return subjects
    operators = ", ".join(dict.fromkeys(name for each in own.spaces for name in each.operators))
    needs = f"a schedule that is registered with a space, or one of these operators: {operators}"
    raise TegulaError(
        f"there is nothing to tune for {target.name}: that needs {needs}", options.source
    )


def _setup(options: argparse.Namespace, target: Target) -> Setup:
    names: list[str] = list(options.load)
    if options.source and options.source.endswith(".py"):
        names.append(options.source)
    cpu, may_flush = options.cpu or "host", options.precision in ROUNDED_TO
    device = choice_for(target.name, options.device) if target.devices else None
    return Setup(target.name, cpu, device, options.threads, files_of(names), may_flush)


def _resumed(subject: Subject, machine: str, restart: bool) -> Results:
    try:
        return Results(subject, machine) if restart else Results(subject, machine).load()
    except DamagedResults as error:
        print(f"{error.place}: remark: {error.message}; starting afresh", file=sys.stderr)
        return Results(subject, machine)


def _search(
    options: argparse.Namespace, subjects: list[Subject], setup: Setup, pool: JobPool
) -> list[tuple[Results, int]]:
    """Each subject's results, and how many of its trials are from earlier runs."""
    searches: list[tuple[Results, int]] = []
    with progress_bar() as progress:
        start, bar = time.monotonic(), progress.add_task("", total=options.seconds)

        def show(results: Results) -> None:
            best = results.scores.get(results.best or (), 1)
            state = f"{results.subject.title}: {len(results.trials)} tried, best {best:.2f}x"
            progress.update(bar, description=state, completed=time.monotonic() - start)

        tuner = Tuner(pool, setup, options.timeout, show)
        for position, subject in enumerate(subjects):
            results = _resumed(subject, pool.machine, options.restart)
            searches.append((results, len(results.trials)))
            seconds_left = options.seconds - (time.monotonic() - start)
            tuner.tune(results, seconds_left / (len(subjects) - position), options.trials)
    return searches


def main(options: argparse.Namespace) -> int:
    target, threads = _target(options), checked_threads(options.threads)
    if options.plot:
        new_figure(options.plot)
    subjects, setup = _subjects(options, target), _setup(options, target)
    if not options.scheduler and (reason := cpu_named(setup.cpu).why_not_here()):
        raise TegulaError(f"code for {setup.cpu} cannot be timed here: {reason}")
    measures, name = not target.simulated, setup.machine
    processes = options.jobs or max(available_cores() // (threads if measures else 1), 1)
    with open_pool(options.scheduler, processes, setup.cpu, measures=measures, name=name) as pool:
        searches = _search(options, subjects, setup, pool)
    maps = [heat_map.HeatMap.of(results) for results, _ in searches]
    facts = [_facts(*search) for search in searches]
    if options.json:
        print_json({"subjects": facts})
    else:
        for own, heat in zip(facts, maps, strict=True):
            print_rows(list(_rows(own)), heat.table())
    if options.plot:
        heat_map.plot(maps, options.plot)
    return DONE


def _facts(results: Results, resumed: int) -> dict[str, Any]:
    subject, best = results.subject, results.trials[results.best or ()]
    clock = "simulated_seconds" if subject.is_simulated else "seconds"
    trials = [
        {"parameters": x.parameters, clock: x.seconds, "speedup": x.speedup, "problem": x.problem}
        for x in (best, *results.trials.values())
    ]
    return {
        "subject": subject.title,
        "machine": results.machine,
        "file": str(results.path),
        "space": math.prod(map(len, subject.space.values())),
        "resumed": resumed,
        "best": trials[0],
        "trials": trials[1:],
    }


def _rows(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    best, trials = facts["best"], facts["trials"]
    problems = Counter[str](trial["problem"] for trial in trials if trial["problem"])
    earlier = f", {facts['resumed']} of them earlier" if facts["resumed"] else ""
    yield "subject", facts["subject"]
    yield "tried", f"{len(trials)} of {facts['space']}{earlier}; {problems.total()} failed"
    for problem, count in problems.most_common(_PROBLEMS_SHOWN):
        yield "failed", f"{count} x {problem}"
    yield "best", ", ".join(f"{name}={value}" for name, value in best["parameters"].items())
    clock = "measured" if "seconds" in best else "simulated"
    spent = duration(best.get("seconds") or best["simulated_seconds"])
    yield "time", f"{spent} {clock}, {best['speedup']:.2f} times as fast as the defaults"
    yield "kept in", facts["file"]
