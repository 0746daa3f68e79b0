"""The phases of one runtime sequence, which share a workspace, run as if one after another."""

import numpy as np
import pytest
from harness import parse, run

import tegula
from tegula.backends.npu.simulator import Settings, Simulator
from tegula.dialects.aie import SequenceOp
from tegula.dialects.aie.array import device_of
from tegula.support.ir.rewriting import ops_in

BLOCK, BLOCKS, COLUMNS = 16, 24, 2
TYPE = f"memref<{BLOCK * BLOCKS}xi32>"


def array(sequence):
    """Each column passes blocks from `@inN` to `@outN`."""
    fifo = f"2 : i32) : !aie.objectfifo<memref<{BLOCK}xi32>>"
    columns = "".join(
        f"""%shim{n} = aie.tile({n}, 0)
        %mem{n} = aie.tile({n}, 1)
        aie.objectfifo @in{n}(%shim{n}, {{%mem{n}}}, {fifo}
        aie.objectfifo @out{n}(%mem{n}, {{%shim{n}}}, {fifo}
        aie.objectfifo.link [@in{n}] -> [@out{n}]([] [])\n"""
        for n in range(COLUMNS)
    )
    return f"aie.device(npu1) @design {{\n{columns}{sequence}\n}}"


def design(phases):
    """Each phase is a list of copies of one block: through which column, from where, to where."""
    transfers = "".join(
        f"aiex.transfer %x at {block * BLOCK} sizes [{BLOCK}] strides [1] on @{fifo}{column}"
        f" group 0 {{npu.phase = {phase}}} : {TYPE}\n"
        for phase, copies in enumerate(phases)
        for column, *blocks in copies
        for fifo, block in zip(("in", "out"), blocks, strict=True)
    )
    return array(f"aie.runtime_sequence(%x: {TYPE}) {{\n{transfers}}}")


@pytest.mark.parametrize("seed", range(2))
def test_random_phases_have_no_hazard(seed):
    random, phases = np.random.default_rng(seed), []
    for count in random.choice([1, 2, 3, BLOCKS // 2], 16):
        blocks = random.permutation(BLOCKS)[: 2 * count].reshape(count, 2)
        phases.append([(random.integers(COLUMNS), *pair) for pair in blocks])
    given = np.arange(BLOCK * BLOCKS, dtype=np.int32)
    expected = given.reshape(BLOCKS, BLOCK).copy()
    for _, source, destination in (copy for copies in phases for copy in copies):
        expected[destination] = expected[source]
    result = tegula.simulate(design(phases), {"arg0": given})
    assert not result.warnings
    np.testing.assert_array_equal(result.outputs["arg0"], expected.ravel())


def sized_program(parts):
    """It copies `n` blocks twice. An iteration has `parts` tasks, of which the last may be short."""
    sized, step = f'memref<?x{BLOCK}xi32, "n">', 2 * BLOCK * parts

    def loop(phase, source, destination):
        transfers = "".join(
            f"""%skipped{part} = arith.constant {2 * BLOCK * part} : i64
            %left{part} = arith.subi %left, %skipped{part} : i64
            %most{part} = arith.minsi %left{part}, %two_blocks : i64
            %length{part} = arith.maxsi %most{part}, %zero : i64\n"""
            + "".join(
                f"aiex.transfer %{buffer} at {2 * BLOCK * part} plus %at sizes [{2 * BLOCK}]"
                f" strides [1] length %length{part} on @{fifo}{phase} group 0"
                f" {{npu.phase = {phase}}} : {sized}\n"
                for buffer, fifo in ((source, "in"), (destination, "out"))
            )
            for part in range(parts)
        )
        return f"""scf.for %at = %zero to %count step %step : i64 {{
            %left = arith.subi %count, %at : i64
            {transfers}}}"""

    sequence = f"""aie.runtime_sequence @twice(%x: {sized}, %t: {sized}, %y: {sized}, %count: i64)
        attributes {{task.sizes = [#ccuo.size<"{BLOCK} * n">]}} {{
      %zero = arith.constant 0 : i64
      %two_blocks = arith.constant {2 * BLOCK} : i64
      %step = arith.constant {step} : i64
      {loop(0, "x", "t")}
      {loop(1, "t", "y")}
    }}"""
    return f"""{array(sequence)}
    func.func @main(%x: {sized}) -> {sized} {{
      %t = task.alloc : {sized}
      %y = task.alloc : {sized}
      task.launch @design::@twice reads(%x : {sized}) writes(%t, %y : {sized}, {sized})
      return %y : {sized}
    }}"""


@pytest.mark.parametrize("parts", [1, pytest.param(7, marks=pytest.mark.full)])
def test_a_loop_serves_every_size(parts):
    module = parse(sized_program(parts))
    tegula.apply(module, "legalize-dma,allocate-bds,lower-objectfifos")
    (sequence,) = ops_in(parse(str(module)), SequenceOp)
    simulator = Simulator(device_of(sequence), Settings(checks=True))
    for blocks in (0, 1, 2 * parts, 4 * parts + 1, 9 * parts):
        x = np.arange(blocks * BLOCK, dtype=np.int32).reshape(blocks, BLOCK)
        simulator.dispatch(sequence, [x, np.zeros_like(x), y := np.zeros_like(x)], {"n": blocks})
        assert not simulator.hazards.found
        np.testing.assert_array_equal(y, x)


@pytest.mark.full
def test_a_launch_gives_the_sizes():
    model = tegula.compile(parse(sized_program(2)), target="npu1")
    for blocks in (3, 10):
        x = np.arange(blocks * BLOCK, dtype=np.int32).reshape(blocks, BLOCK)
        np.testing.assert_array_equal(run(model, x)[0], x)
