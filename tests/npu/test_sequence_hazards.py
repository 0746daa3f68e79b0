"""What a runtime sequence can do wrong: races in DRAM, tokens left over, and full queues."""

import pickle

import numpy as np
import pytest

import tegula

SIZE = 1 << 16
TYPE = f"memref<{SIZE}xi32>"


def copy(buffer, fifo, bd, offset=0, length=64, token=False, rows=1, pitch=0):
    access = f"%{buffer}[0, 0, 0, {offset}][1, 1, {rows}, {length}][0, 0, {pitch}, 1]"
    options = f"id = {bd}, metadata = @{fifo}, issue_token = {str(token).lower()}"
    return f"aiex.npu.dma_memcpy_nd({access}) {{{options}}} : {TYPE}\n"


def wait(fifo):
    return f"aiex.npu.dma_wait {{symbol = @{fifo}}}\n"


def design(*commands, words=16, device="npu2"):
    """Each of two columns passes objects from `@inN` to `@outN`."""
    fifo = f"1 : i32) : !aie.objectfifo<memref<{words}xi32>>"
    columns = "".join(
        f"""%shim{n} = aie.tile({n}, 0)
        %mem{n} = aie.tile({n}, 1)
        aie.objectfifo @in{n}(%shim{n}, {{%mem{n}}}, {fifo}
        aie.objectfifo @out{n}(%mem{n}, {{%shim{n}}}, {fifo}
        aie.objectfifo.link [@in{n}] -> [@out{n}]([] [])\n"""
        for n in range(2)
    )
    sequence = f"aie.runtime_sequence(%x: {TYPE}, %y: {TYPE}, %z: {TYPE}) {{\n{''.join(commands)}}}"
    return f"aie.device({device}) {{\n{columns}{sequence}\n}}"


def hazards(text, **options):
    found = tegula.simulate(text, **options).warnings
    return {hazard.kind: hazard for hazard in found if hazard.kind != "output-unwritten"}


def through(n, source, destination, **where):
    return copy(source, f"in{n}", 0) + copy(destination, f"out{n}", 1, **where)


BOTH = wait("out0") + wait("out1")
RACES = {
    "a read of what another column writes": (through(0, "x", "y"), through(1, "y", "z"), BOTH),
    "a write to what another column reads": (through(0, "x", "y"), through(1, "z", "x"), BOTH),
    "two writes that share one word": (through(0, "x", "y"), through(1, "x", "y", offset=63), BOTH),
    "a write ahead of its own read": (through(0, "x", "x", offset=16), wait("out0")),
}  # fmt: skip
SAFE = {
    "a read after the writer's token": (through(0, "x", "y"), wait("out0"), through(1, "y", "z"), wait("out1")),
    "two reads": (through(0, "x", "y"), through(1, "x", "z"), BOTH),
    "interleaved writes": (through(0, "x", "y", length=8, rows=8, pitch=16), through(1, "x", "y", offset=8, length=8, rows=8, pitch=16), BOTH),
    "in place": (through(0, "x", "x"), wait("out0")),
}  # fmt: skip


@pytest.mark.parametrize("jitter", [None, 1])
@pytest.mark.parametrize("case", RACES)
def test_a_race_in_dram_is_found_whichever_comes_first(case, jitter):
    found = hazards(design(*RACES[case]), jitter=jitter)
    assert list(found) == ["race"]
    assert "in DRAM" in found["race"].message


@pytest.mark.parametrize("case", SAFE)
def test_ordered_or_disjoint_accesses_to_dram_are_no_race(case):
    assert not hazards(design(*SAFE[case]), runs=2)


def test_tokens_that_nothing_awaits_are_counted():
    halves = copy("y", "out0", 1, 0, 32) + copy("y", "out0", 2, 32, 32)
    found = hazards(design(copy("x", "in0", 0), halves, wait("out0")))
    assert "2 tokens, of which the sequence awaits only 1" in found["tokens-left"].message
    assert not hazards(design(copy("x", "in0", 0), halves, wait("out0"), wait("out0")), runs=2)


def test_a_token_on_a_channel_that_is_never_awaited_is_mentioned_but_harmless():
    text = design(copy("x", "in0", 0, token=True), copy("y", "out0", 1, 0, SIZE), wait("out0"))
    text = text.replace(str(SIZE), "64")
    assert list(hazards(text, strict=True)) == ["tokens-unused"]


def pushes(count, words, device):
    sends = (copy("x", "in0", n, n * words, words) for n in range(count))
    receive = copy("y", "out0", 15, 0, count * words)
    return design(receive, *sends, wait("out0"), words=min(words, 256), device=device)


@pytest.mark.parametrize("device", ["npu1", "npu2"])
@pytest.mark.parametrize("jitter", [None, 3])
def test_a_full_queue_is_fatal_unless_some_timing_avoids_it(device, jitter):
    with pytest.raises(tegula.DesignFault, match=r"(?s)would drop this one.*range of --jitter"):
        tegula.simulate(pushes(14, 4096, device), jitter=jitter)
    assert list(hazards(pushes(8, 64, device), jitter=jitter)) == ["queue-full"]
    assert not hazards(pushes(5, 4096, device), jitter=jitter)


def test_a_bd_that_is_rewritten_behind_a_long_task_is_fatal():
    long = copy("x", "in0", 0, 0, SIZE - 32) + copy("y", "out0", 9, 0, SIZE)
    twice = copy("x", "in0", 1, SIZE - 32, 16) + copy("x", "in0", 1, SIZE - 16, 16)
    with pytest.raises(tegula.DesignFault, match=r"BD 1 of tile .* is rewritten while a task that"):
        tegula.simulate(design(long, twice, wait("out0"), words=1024))


def test_an_element_is_followed_back_to_the_input():
    gather = copy("x", "in0", 3, offset=5, length=8, rows=8, pitch=100)
    x = np.arange(SIZE, dtype=np.int32)
    result = tegula.simulate(design(gather, copy("y", "out0", 7, 1000), wait("out0")), {"arg0": x})
    for index in range(1000, 1064):
        first, *_, last = result.origin_of("arg1", index)
        assert f"BD 7 of S2MM 0 of tile (0, 0) wrote it to element {index} of arg1" in first
        assert f"BD 3 of MM2S 0 of tile (0, 0) read it from element {result.outputs['arg1'][index]} of arg0" in last  # fmt: skip
    assert result.origin_of("arg1", 0) == ["no transfer wrote element 0 of arg1"]


def test_a_result_and_a_fault_can_go_to_another_process():
    result = tegula.simulate(design(through(0, "x", "y"), wait("out0")))
    copy_of_result = pickle.loads(pickle.dumps(result))
    assert np.array_equal(copy_of_result.outputs["arg1"], result.outputs["arg1"])
    with pytest.raises(tegula.DesignFault) as hang:
        tegula.simulate(design(wait("out0")))
    assert str(pickle.loads(pickle.dumps(hang.value))) == str(hang.value)


def test_an_attribute_of_the_wrong_kind_is_named():
    text = design(through(0, "x", "y"), wait("out0")).replace("= false", '= "no"')
    with pytest.raises(tegula.TegulaError, match=r"is invalid: .*, for 'issue_token'"):
        tegula.simulate(text)
