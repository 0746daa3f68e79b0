"""`tegula.dialects.task` and `tegula.passes.task`, as a user's pass would use them."""

import random
from itertools import combinations

import numpy as np
import pytest
from harness import assert_round_trips, listing_of, parse, run
from random_programs import random_program
from xdsl.dialects import func

import tegula
from tegula.dialects import task
from tegula.dialects.program.module import entry_point
from tegula.driver.linking import link
from tegula.passes import TegulaError, ops_in, spec_of
from tegula.passes.task import (
    Liveness,
    TaskOrder,
    conflicts,
    lifetimes,
    may_alias,
    programs,
    reads_of,
    writes_of,
)

PROGRAM = """!row = memref<4xf32>
func.func @main(%x: !row, %flag: memref<i1>) -> !row {
  %a = task.alloc : !row
  %b = task.alloc : !row
  %unread = task.alloc : !row
  %y = task.alloc : !row
  %low = task.view %a : !row -> memref<2xf32>
  %high = task.view %a at 8 : !row -> memref<2xf32>
  task.copy %x to %a : !row -> !row
  task.launch @negate reads(%a : !row) writes(%b : !row)
  task.launch @negate reads(%b : !row) writes(%unread : !row)
  task.copy %x to %y : !row -> !row
  task.if %flag {
    task.copy %a to %y : !row -> !row
  } else {
  ^empty:
  }
  return %y : !row
}
func.func private @negate(%in: !row, %out: !row) {
  tile.for %i to 4 {
    %v = tile.load %in[%i] : !row
    %w = arith.negf %v : f32
    tile.store %w, %out[%i] : !row
  }
  return
}"""


def analysed(text=PROGRAM):
    """The program, its values by name, and its ops that give none."""
    (program,) = programs(parse(text))
    values = [*program.args, *(value for op in program.walk() for value in op.results)]
    named = {value.name_hint: value for value in values}
    return program, named, [op for op in program.body.ops if not op.results]


def names(values):
    return {value.name_hint for value in values}


def results(module):
    plan = link(module, entry_point(module), native=False)
    plan.poisons = True
    return plan.run([np.array(x, np.int32) for x in ([1, 4, -2, 9], [3, 0, 8, 6])])[0]


def test_the_manuals_pass_erases_chains_of_dead_tasks():
    module = parse(PROGRAM)
    tegula.apply(
        module, listing_of("task.md", "dead_tasks.py")["erase_dead_tasks"], check_each=True
    )
    assert not ops_in(module, task.LaunchOp)
    assert len(ops_in(module, task.CopyOp)) == 3
    assert_round_trips(module)


def test_that_pass_changes_no_result_of_random_programs():
    erase, erased = listing_of("task.md", "dead_tasks.py")["erase_dead_tasks"], 0
    for seed in range(12):
        module = parse(random_program(random.Random(seed), 10))
        expected, before = results(module), len(ops_in(module, task.QueuedOp))
        tegula.apply(module, erase)
        np.testing.assert_array_equal(results(module), expected)
        erased += before - len(ops_in(module, task.QueuedOp))
    assert erased


def test_liveness():
    program, named, (fill, first, second, copy, branch, _) = analysed()
    liveness = Liveness(program)
    live = [names(liveness.live_after(op)) for op in (fill, first, second, copy, branch)]
    assert live == [{"a"}, {"a", "b"}, {"a"}, {"a", "y"}, {"y"}]
    assert liveness.is_live_after(named["low"], copy)
    assert not liveness.is_live_after(named["low"], branch)
    assert liveness.is_live_after(named["x"], branch)
    with pytest.raises(TegulaError, match="was not in the program that was analysed"):
        liveness.live_after(program)


def test_lifetimes_leave_out_the_outputs():
    program, _, _ = analysed()
    spans = {alloc.result.name_hint: span for alloc, span in lifetimes(program).items()}
    assert spans == {"a": range(6), "b": range(1, 3), "unread": range(2, 3)}


def test_reads_writes_and_aliases():
    _, named, (fill, first, second, copy, branch, end) = analysed()
    assert (names(reads_of(branch)), names(writes_of(branch))) == ({"flag", "a"}, {"y"})
    assert (names(reads_of(end)), writes_of(end)) == ({"y"}, [])
    assert may_alias(named["a"], named["high"])
    assert not may_alias(named["low"], named["high"])
    assert conflicts(fill, first) and conflicts(first, fill) and conflicts(copy, branch)
    assert (
        not conflicts(fill, copy) and not conflicts(first, branch) and not conflicts(fill, second)
    )


def test_a_task_conflicts_with_the_binding_of_its_size():
    _, _, (bind, sized, fixed, _) = analysed("""!k = memref<?xf32, "k">
    func.func @main(%x: memref<4xf32>, %count: memref<i64>) {
      %y = task.alloc : !k
      %z = task.alloc : memref<4xf32>
      task.bind_size "k" = %count : memref<i64>
      %head = task.view %x : memref<4xf32> -> !k
      task.copy %head to %y : !k -> !k
      task.copy %x to %z : memref<4xf32> -> memref<4xf32>
      return
    }""")
    assert conflicts(sized, bind) and not conflicts(bind, fixed)


@pytest.mark.parametrize("seed", range(3))
def test_the_events_order_all_tasks_that_conflict_but_not_all_others(seed):
    module = parse(random_program(random.Random(seed), 8))
    tegula.apply(module, "assign-streams,plan-memory")
    (program,) = programs(module)
    order, unordered = TaskOrder(program), 0
    tasks = [op for op in program.body.ops if writes_of(op)]
    for first, second in combinations(tasks, 2):
        assert not order.happens_before(second, first)
        assert order.happens_before(first, second) or not conflicts(first, second)
        unordered += not order.happens_before(first, second)
    assert unordered
    with pytest.raises(TegulaError, match="is no task of the program"):
        order.happens_before(tasks[0], program.body.block.last_op)


def test_a_program_is_built_with_the_constructors():
    module = parse(PROGRAM)
    (program,) = programs(module)
    x, weight = program.args[0], np.arange(4, dtype=np.float32)
    for op in reversed(list(program.body.ops)):
        program.body.block.erase_op(op)
    constant, y = task.ConstantOp.of(weight), task.AllocOp(spec_of(x))
    sent, far = task.RecordOp("npu.in"), task.AllocOp(spec_of(x), "npu")
    program.body.block.add_ops(
        [
            *(constant, y, far, task.CopyOp(x, far.result, "npu.in"), sent),
            task.WaitOp(sent.event, "host"),
            task.LaunchOp("negate", [constant.result], [y.result]),
            func.ReturnOp(y),
        ]
    )
    assert_round_trips(module)
    np.testing.assert_array_equal(run(tegula.compile(module), weight, np.array(True)), [-weight])
