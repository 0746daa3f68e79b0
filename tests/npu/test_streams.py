"""Streams hold a few words, and order only what those few words cannot hide."""

import random
from itertools import accumulate

import numpy as np
import pytest

import tegula

WORDS = 8
TYPE = "memref<256xi32>"
X = np.arange(1, 257, dtype=np.int32)


def task(name, tile, direction, buffer, offset, length, type=TYPE, token="true"):
    return f"""%{name} = aiex.dma_configure_task(%{tile}, {direction}, 0) {{
        aie.dma_bd(%{buffer} : {type}, {offset}, {length})
        aie.end
      }} {{issue_token = {token}}}
      aiex.dma_start_task(%{name})\n"""


def wait(name):
    return f"aiex.dma_await_task(%{name})\n"


def broadcast(receivers, commands):
    """From the ShimTile of column 0 to those of the next columns, each into its own argument."""
    ends = range(receivers + 1)
    return f"""aie.device(npu2) {{
      {" ".join(f"%t{n} = aie.tile({n}, 0)" for n in ends)}
      {" ".join(f"aie.flow(%t0, DMA : 0, %t{n}, DMA : 0)" for n in ends[1:])}
      aie.runtime_sequence({", ".join(f"%x{n}: {TYPE}" for n in ends)}) {{
        {commands}
      }}
    }}"""


def drawn_commands(rng, ends):
    """The text, the words in all, and whether a model that counts single words can finish it."""
    total = rng.randint(4, 30)
    cuts = [sorted({*rng.sample(range(1, total), rng.randint(0, 3)), total}) for _ in ends]
    starts, waits = [list(each) for each in cuts], [list(each) for each in cuts]
    started, text, finishes = [0 for _ in ends], "", True
    while any(waits):
        n = rng.choice(ends)
        if waits[n] and waits[n][0] <= started[n] and rng.random() < 0.4:
            sent = min(started[0], min(started[1:]) + WORDS)
            finishes &= waits[n][0] <= sent
            text += wait(f"e{n}_{waits[n].pop(0)}")
        elif starts[n]:
            end, direction = starts[n].pop(0), "S2MM" if n else "MM2S"
            text += task(f"e{n}_{end}", f"t{n}", direction, f"x{n}", started[n], end - started[n])
            started[n] = end
    return text, total, finishes


def test_a_broadcast_hangs_just_when_a_count_of_single_words_says_so():
    outcomes = []
    for seed in range(60):
        rng = random.Random(seed)
        ends = range(rng.randint(2, 4))
        commands, total, finishes = drawn_commands(rng, ends)
        design, jitter = broadcast(len(ends) - 1, commands), seed if seed % 2 else None
        outcomes.append(finishes)
        if not finishes:
            with pytest.raises(tegula.DesignFault, match="deadlock"):
                tegula.simulate(design, jitter=jitter)
            continue
        result = tegula.simulate(design, {"arg0": X}, jitter=jitter)
        assert {hazard.kind for hazard in result.warnings} == {"output-unwritten"}
        assert result.dram_bytes == 4 * total * len(ends)
        for output in result.outputs.values():
            assert np.array_equal(output, np.where(total >= X, X, 0))
        if jitter is None:
            assert tegula.simulate(design, timing_only=True).cycles == result.cycles
    assert 15 < sum(outcomes) < 45


@pytest.mark.parametrize("length", [WORDS, WORDS + 1])
def test_a_stream_holds_eight_words_and_no_more(length):
    commands = task("a", "t0", "MM2S", "x0", 0, length) + wait("a")
    design = broadcast(1, commands + task("b", "t1", "S2MM", "x1", 0, length) + wait("b"))
    if length > WORDS:
        with pytest.raises(tegula.DesignFault, match="deadlock"):
            tegula.simulate(design)
    else:
        assert np.array_equal(tegula.simulate(design, {"arg0": X}).outputs["arg1"][:8], X[:8])


@pytest.mark.parametrize(("second", "is_known"), [(WORDS, False), (WORDS + 1, True)])
def test_a_senders_token_tells_of_a_receiver_only_beyond_what_the_stream_holds(second, is_known):
    """The sequence learns that the first receiving task is done if the second had to begin."""
    lengths = [32, second]
    offsets = [0, *accumulate(lengths)]
    commands = task("a", "t0", "MM2S", "x0", 0, sum(lengths))
    commands += task("b", "t1", "S2MM", "x1", offsets[0], lengths[0], token="false")
    commands += task("c", "t1", "S2MM", "x1", offsets[1], lengths[1]) + wait("a")
    commands += task("d", "t0", "MM2S", "x1", 0, 4) + task("e", "t1", "S2MM", "x1", 100, 4)
    result = tegula.simulate(broadcast(1, commands + wait("c") + wait("d") + wait("e")))
    assert [hazard.kind for hazard in result.warnings] == ([] if is_known else ["race"])


def test_a_stream_that_moves_for_ever_does_not_hide_a_deadlock():
    def loop(tile, direction):
        return f"""%b{tile} = aie.buffer(%{tile}) : memref<64xi32> = dense<0>
          aie.mem(%{tile}) {{
            aie.dma({direction}, 0) [{{ aie.dma_bd(%b{tile} : memref<64xi32>) }}]
            aie.end
          }}\n"""

    spinning = "%a = aie.tile(0, 2) %b = aie.tile(0, 4) aie.flow(%a, DMA : 0, %b, DMA : 0)\n"
    spinning += loop("a", "MM2S") + loop("b", "S2MM") + "aie.runtime_sequence"
    receive, send = task("r", "t1", "S2MM", "x1", 0, 256), task("s", "t0", "MM2S", "x0", 0, 256)
    hangs, ends = (
        broadcast(1, commands + wait("r")).replace("aie.runtime_sequence", spinning)
        for commands in (receive, receive + send)
    )
    assert np.array_equal(tegula.simulate(ends, {"arg0": X}).outputs["arg1"], X)
    with pytest.raises(tegula.DesignFault, match="deadlock"):
        tegula.simulate(hangs)
