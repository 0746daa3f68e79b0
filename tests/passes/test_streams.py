import dataclasses
import random
from itertools import combinations

import numpy as np
import pytest
from harness import assert_round_trips, parse
from hypothesis import given
from hypothesis import strategies as st
from random_programs import interleaved, program_with_a_gpu, random_program
from xdsl.rewriter import InsertPoint, Rewriter

import tegula
from tegula.backends.runtime.table_checks import check_tables
from tegula.backends.runtime.tables import flattened, tables_of
from tegula.dialects.program.module import entry_point, inputs_of, outputs_of
from tegula.dialects.program.signature import ports
from tegula.dialects.task import WaitOp
from tegula.dialects.task.safety import verify_programs
from tegula.driver.linking import link
from tegula.passes.task.list_scheduling import fewest_waits, list_schedule
from tegula.support.ir.rewriting import ops_in

PASSES = "update-in-place,assign-streams,plan-memory"
RACE = r"on stream '.*' \w+ bytes \d+ to \d+ of .*, which .* and no event orders the two"


def linked(module):
    plan = link(module, entry_point(module), native=False)
    plan.poisons = True
    return plan


def results(plan):
    return np.array(plan.run([np.array(x, np.int32) for x in ([1, 4, -2, 9], [3, 0, 8, 6])])[0])


def check_a_random_plan(seed, tasks, interleavings, write=random_program):
    rng = random.Random(seed)
    module = parse(write(rng, tasks))
    expected = results(linked(module))
    tegula.apply(module, PASSES)
    plan = linked(module)
    np.testing.assert_array_equal(results(plan), expected)  # On threads.
    steps = plan.routine.steps
    plan.routine = lambda frame: list(interleaved(steps, frame, rng))
    for _ in range(interleavings):
        np.testing.assert_array_equal(results(plan), expected)
    for wait in ops_in(module, WaitOp):
        following = wait.next_op
        wait.detach()
        with pytest.raises(tegula.TegulaError, match=RACE):
            verify_programs(module)
        Rewriter.insert_op(wait, InsertPoint.before(following))
    return module


@pytest.mark.parametrize("seed", range(6))
def test_a_random_plan_gives_one_result_and_needs_every_event(seed):
    assert ops_in(check_a_random_plan(seed, 6, 4), WaitOp)


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 6), marks=pytest.mark.full)])
def test_so_does_one_for_a_device_with_memory_of_its_own(seeds):
    for seed in seeds:
        assert_round_trips(check_a_random_plan(seed, 7, 2, program_with_a_gpu))


@pytest.mark.full
def test_many_larger_ones_do():
    for seed in range(100, 130):
        module = check_a_random_plan(seed, 9, 6)
    assert_round_trips(module)


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 80), marks=pytest.mark.full)])
def test_sharing_memory_on_one_stream_changes_no_result(seeds):
    in_place = 0
    for seed in seeds:
        module = parse(random_program(random.Random(seed), 8, ["host"]).replace('{tegula.device = "host"}', ""))  # fmt: skip
        expected = results(linked(module))
        tegula.apply(module, PASSES)
        np.testing.assert_array_equal(results(linked(module)), expected)
        in_place += sum("in_place" in op.properties for op in module.walk())
    assert in_place >= len(seeds)


def test_the_tables_of_a_file_need_every_event_too():
    tegula.apply(module := parse(random_program(random.Random(1), 5)), PASSES)
    plan, entry = linked(module), entry_point(module)
    tables, _ = tables_of(plan, str)
    assert {x.launch.stream for _, x in flattened(tables.tasks)} >= {"host", "a", "a.in", "a.out"}

    def check(tasks):
        signature = ports(inputs_of(entry)), ports(outputs_of(entry))
        check_tables(dataclasses.replace(tables, tasks=tasks), *signature, plan.constants)

    check(tables.tasks)
    for event in (task for task in tables.tasks if task.kind in ("record", "wait")):
        others = [task for task in tables.tasks if task is not event]
        with pytest.raises(
            tegula.TegulaError, match=RACE if event.kind == "wait" else "could hang"
        ):
            check(others)
        with pytest.raises(tegula.TegulaError, match="could hang"):
            check([event, *others] if event.kind == "wait" else [*others, event])


@st.composite
def graphs(draw):
    streams = draw(st.lists(st.sampled_from("abc"), max_size=9))
    return streams, [
        draw(st.sets(st.integers(0, n - 1))) if n else set() for n in range(len(streams))
    ]


def before(streams, edges):
    """For each task, all that end before it starts."""
    known = []
    for task, stream in enumerate(streams):
        direct = {*edges[task], *(n for n in range(task) if streams[n] == stream)}
        known.append(direct.union(*(known[n] for n in direct)))
    return known


@given(graphs())
def test_the_waits_are_the_transitive_reduction(graph):
    streams, after = graph
    waits = fewest_waits(streams, after)
    assert before(streams, waits) == before(streams, after)
    for task, own in enumerate(waits):
        for fewer in combinations(own, len(own) - 1) if own else ():
            assert before(streams, [*waits[:task], fewer, *waits[task + 1 :]]) != before(
                streams, after
            )


def test_what_another_stream_needs_goes_first():
    order = list_schedule(["host", "host", "npu", "host"], [9, 1, 9, 1], [[], [], [1], [0, 2]])
    assert order == [1, 2, 0, 3]
