"""`tegula tune`: search for the parameters of schedules, and keep them for later compiles."""

import argparse
import json
import math
import sys
import time
from collections import Counter
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...driver.extensions import load_extension
from ...driver.jobs.pools import cluster_pool, local_pool
from ...driver.jobs.worker import files_of
from ...driver.npu.gemm import gemm_module
from ...driver.pipelines import standard_pipeline
from ...driver.runner import Runner
from ...driver.sources import read
from ...driver.tuning.bench import Setup
from ...driver.tuning.store import DamagedResults, Results
from ...driver.tuning.subjects import Subject, subject_of, tunable_ops
from ...driver.tuning.tuner import Tuner
from ...passes.loop.catalog import RECIPES
from ...support.devices.cpu import available_cores, checked_threads, cpu_named
from ...support.elements import Element, TensorSpec
from ...support.errors import TegulaError
from ...support.units import duration
from ..reports import heat_map
from ..reports.figures import new_figure
from ..shell import DONE

_PROBLEMS_SHOWN = 3


def _ops(options: argparse.Namespace) -> list[Operation]:
    if options.source and options.source.endswith(".py"):
        load_extension(options.source)
        return [recipe.example.function for recipe in RECIPES if recipe.example]
    module: ModuleOp
    if options.source:
        module = read(options.source, dims=dict(options.dim))
    else:
        (m, k, n), on_npu = options.matmul, options.target != "cpu"
        element = Element.named(options.element or ("i8" if on_npu else "f32"))
        module = gemm_module(
            TensorSpec((m, k), element), TensorSpec((k, n), element), on_npu=on_npu
        )
    passes = standard_pipeline(options.target, options.precision, options.cpu)
    Runner().run(module, passes.stop(before="use-tuning"))
    return tunable_ops(module)


def _subjects(options: argparse.Namespace) -> list[Subject]:
    device = "cpu" if options.target == "cpu" else "npu"
    found = (subject for op in _ops(options) if (subject := subject_of(op)))
    if subjects := list({each.key: each for each in found if each.device == device}.values()):
        return subjects
    needs = "a matmul, or a schedule that is registered with a space"
    raise TegulaError(
        f"there is nothing to tune for {options.target}: that needs {needs}", options.source
    )


def _setup(options: argparse.Namespace) -> Setup:
    names: list[str] = [*options.load, *[options.source] * (options.source or "").endswith(".py")]
    return Setup(options.target, options.cpu or "host", options.threads, files_of(names))


def _resumed(subject: Subject, machine: str, restart: bool) -> Results:
    try:
        return Results(subject, machine) if restart else Results(subject, machine).load()
    except DamagedResults as error:
        print(f"{error.place}: remark: {error.message}; starting afresh", file=sys.stderr)
        return Results(subject, machine)


def main(options: argparse.Namespace) -> int:
    measures, threads = options.target == "cpu", checked_threads(options.threads)
    if options.plot:
        new_figure(options.plot)
    subjects, setup = _subjects(options), _setup(options)
    if not options.scheduler and (reason := cpu_named(setup.cpu).why_not_here()):
        raise TegulaError(f"code for {setup.cpu} cannot be timed here: {reason}")
    jobs = options.jobs or max(available_cores() // (threads if measures else 1), 1)
    chosen = (
        cluster_pool(options.scheduler, setup.cpu, measures=measures)
        if options.scheduler
        else local_pool(jobs, setup.cpu)
    )
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    console, searches = Console(stderr=True), list[tuple[Results, int]]()
    with (
        chosen as pool,
        Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        ) as progress,
    ):
        start, bar = time.monotonic(), progress.add_task("", total=options.seconds)

        def show(results: Results) -> None:
            best = results.scores.get(results.best or (), 1)
            state = f"{results.subject.title}: {len(results.trials)} tried, best {best:.2f}x"
            progress.update(bar, description=state, completed=time.monotonic() - start)

        tuner = Tuner(pool, setup, options.timeout, show)
        for position, subject in enumerate(subjects):
            results = _resumed(
                subject, pool.machine if measures else options.target, options.restart
            )
            searches.append((results, len(results.trials)))
            share = (options.seconds - (time.monotonic() - start)) / (len(subjects) - position)
            tuner.tune(results, share, options.trials)
    maps = [heat_map.HeatMap.of(results) for results, _ in searches]
    facts = [_facts(*search) for search in searches]
    if options.json:
        print(json.dumps({"subjects": facts}, indent=2))
    else:
        _print(facts, maps)
    if options.plot:
        heat_map.plot(maps, options.plot)
    return DONE


def _facts(results: Results, resumed: int) -> dict[str, Any]:
    subject, best = results.subject, results.trials[results.best or ()]
    clock = "simulated_seconds" if subject.device == "npu" else "seconds"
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


def _print(subjects: list[dict[str, Any]], maps: list[heat_map.HeatMap]) -> None:
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    for facts, heat in zip(subjects, maps, strict=True):
        best, trials = facts["best"], facts["trials"]
        problems = Counter[str](trial["problem"] for trial in trials if trial["problem"])
        clock = "measured" if "seconds" in best else "simulated"
        spent = duration(best.get("seconds") or best["simulated_seconds"])
        earlier = f", {facts['resumed']} of them earlier" if facts["resumed"] else ""
        rows = [
            ("subject", facts["subject"]),
            ("tried", f"{len(trials)} of {facts['space']}{earlier}; {problems.total()} failed"),
            *(
                ("failed", f"{n} x {problem}")
                for problem, n in problems.most_common(_PROBLEMS_SHOWN)
            ),
            ("best", ", ".join(f"{name}={value}" for name, value in best["parameters"].items())),
            ("time", f"{spent} {clock}, {best['speedup']:.2f} times as fast as the defaults"),
            ("kept in", facts["file"]),
        ]
        for label, value in rows:
            console.print(Text(label.ljust(9), "bold") + value)
        console.print(heat.table(), soft_wrap=False)
