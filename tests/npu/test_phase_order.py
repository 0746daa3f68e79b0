"""The phases of one runtime sequence, which share a workspace, run as if one after another."""

import numpy as np
import pytest

import tegula

BLOCK, BLOCKS, COLUMNS = 16, 24, 2
TYPE = f"memref<{BLOCK * BLOCKS}xi32>"


def design(phases):
    """Each phase is a list of copies of one block: through which column, from where, and to where."""
    fifo = f"2 : i32) : !aie.objectfifo<memref<{BLOCK}xi32>>"
    columns = "".join(
        f"""%shim{n} = aie.tile({n}, 0)
        %mem{n} = aie.tile({n}, 1)
        aie.objectfifo @in{n}(%shim{n}, {{%mem{n}}}, {fifo}
        aie.objectfifo @out{n}(%mem{n}, {{%shim{n}}}, {fifo}
        aie.objectfifo.link [@in{n}] -> [@out{n}]([] [])\n"""
        for n in range(COLUMNS)
    )
    transfers = "".join(
        f"aiex.transfer %x at {block * BLOCK} sizes [{BLOCK}] strides [1] on @{fifo}{column}"
        f" group 0 {{npu.phase = {phase}}} : {TYPE}\n"
        for phase, copies in enumerate(phases)
        for column, *blocks in copies
        for fifo, block in zip(("in", "out"), blocks, strict=True)
    )
    return f"aie.device(npu1) {{\n{columns}aie.runtime_sequence(%x: {TYPE}) {{\n{transfers}}}\n}}"


@pytest.mark.parametrize("seed", range(4))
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
