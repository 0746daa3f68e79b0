"""The simulator on designs that are written by hand."""

import numpy as np
import pytest
from harness import parse

import tegula
from tegula.backends.npu.simulator.engine import events
from tegula.support.errors import DesignFault

X = np.arange(64, dtype=np.int32)
OBJECT = "memref<8xi32>"
VIEW = f"!aie.objectfifosubview<{OBJECT}>"


def memcpy(buffer, channel, bd, offset=0, sizes="1, 1, 1, 64", strides="0, 0, 0, 1"):
    access = f"%{buffer}[0, 0, 0, {offset}][{sizes}][{strides}]"
    return (
        f"aiex.npu.dma_memcpy_nd({access}) {{id = {bd}, metadata = @{channel}}} : memref<64xi32>\n"
    )


WAIT = "aiex.npu.dma_wait {symbol = @out}\n"
THROUGH = memcpy("x", "in", 0) + memcpy("y", "out", 1) + WAIT


def design(body, sequence=THROUGH, device="npu1"):
    return parse(f"""aie.device({device}) {{
      %shim = aie.tile(0, 0)
      %mem = aie.tile(0, 1)
      %core = aie.tile(0, 2)
      %above = aie.tile(0, 3)
      {body}
      aie.runtime_sequence(%x: memref<64xi32>, %y: memref<64xi32>) {{
        {sequence}
      }}
    }}""")


def fifo(name, source, destination, depth=2):
    return f"aie.objectfifo @{name}(%{source}, {{%{destination}}}, {depth} : i32) : !aie.objectfifo<{OBJECT}>\n"


def adder(tile, source, destination, window=1, trips=8):
    """Adds the oldest and the newest of a sliding window of objects."""
    return f"""aie.core(%{tile}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      %trips = arith.constant {trips} : index
      scf.for %n = %c0 to %trips step %c1 {{
        %ins = aie.objectfifo.acquire @{source}(Consume, {window}) : {VIEW}
        %old = aie.objectfifo.subview.access %ins[0] : {VIEW} -> {OBJECT}
        %new = aie.objectfifo.subview.access %ins[{window - 1}] : {VIEW} -> {OBJECT}
        %outs = aie.objectfifo.acquire @{destination}(Produce, 1) : {VIEW}
        %out = aie.objectfifo.subview.access %outs[0] : {VIEW} -> {OBJECT}
        scf.for %i = %c0 to %c8 step %c1 {{
          %a = memref.load %old[%i] : {OBJECT}
          %b = memref.load %new[%i] : {OBJECT}
          %sum = arith.addi %a, %b : i32
          memref.store %sum, %out[%i] : {OBJECT}
        }}
        aie.objectfifo.release @{source}(Consume, 1)
        aie.objectfifo.release @{destination}(Produce, 1)
      }}
      aie.end
    }}
    """


DOUBLER = fifo("in", "shim", "core") + fifo("out", "core", "shim") + adder("core", "in", "out")


def output(module):
    return tegula.simulate(module, {"arg0": X}).outputs["arg1"]


@pytest.mark.parametrize("device", ["npu1", "npu2", "npu1_1col"])
def test_a_core_between_two_fifos(device):
    assert np.array_equal(output(design(DOUBLER, device=device)), 2 * X)


def test_neighbours_share_memory():
    fifos = fifo("in", "shim", "core") + fifo("on", "core", "above") + fifo("out", "above", "shim")
    module = design(fifos + adder("core", "in", "on") + adder("above", "on", "out"))
    assert np.array_equal(output(module), 4 * X)
    tegula.apply(module, "lower-objectfifos")
    assert str(module).count("aie.flow") == 2


def test_acquire_means_hold_this_many_in_all():
    body = (
        fifo("in", "shim", "core", 3)
        + fifo("out", "core", "shim")
        + adder("core", "in", "out", 2, 7)
    )
    sequence = memcpy("x", "in", 0) + memcpy("y", "out", 1, sizes="1, 1, 1, 56") + WAIT
    assert np.array_equal(output(design(body, sequence))[:56], X[:56] + X[8:])


@pytest.mark.parametrize(
    ("sizes", "strides", "expected"),
    [
        ("1, 1, 8, 8", "0, 0, 1, 8", X.reshape(8, 8).T.ravel()),
        ("4, 1, 1, 16", "0, 0, 0, 1", np.tile(X[:16], 4)),
        ("2, 2, 4, 4", "4, 32, 8, 1", X.reshape(2, 4, 2, 4).transpose(2, 0, 1, 3).ravel()),
    ],
)
def test_the_shims_dimensions_repeat_and_iteration(sizes, strides, expected):
    sequence = memcpy("x", "in", 0, 0, sizes, strides) + memcpy("y", "out", 1) + WAIT
    assert np.array_equal(output(design(DOUBLER, sequence)), 2 * expected)


def through_memtile(receive, send, repeat=""):
    return f"""
      %buffer = aie.buffer(%mem) : memref<64xi32>
      %free = aie.lock(%mem, 0) {{init = 1 : i32}}
      %full = aie.lock(%mem, 1)
      aie.flow(%shim, DMA : 0, %mem, DMA : 0)
      aie.flow(%mem, DMA : 0, %shim, DMA : 0)
      aie.shim_dma_allocation @in(%shim, MM2S, 0)
      aie.shim_dma_allocation @out(%shim, S2MM, 0)
      aie.memtile_dma(%mem) {{
        aie.dma_start(S2MM, 0, ^receive, ^next)
      ^receive:
        aie.use_lock(%free, AcquireGreaterEqual, 1)
        aie.dma_bd(%buffer : memref<64xi32>, {receive})
        aie.use_lock(%full, Release, 4)
        aie.next_bd ^end
      ^next:
        aie.dma_start(MM2S, 0, ^send, ^end{repeat})
      ^send:
        aie.use_lock(%full, AcquireGreaterEqual, 1)
        aie.dma_bd(%buffer : memref<64xi32>, {send})
        aie.next_bd ^end
      ^end:
        aie.end
      }}"""


def test_a_memtile_pads_what_it_sends():
    dims = "[<size = 6, stride = 8>, <size = 5, stride = 1>]"
    pads = (
        "[<const_pad_before = 2, const_pad_after = 0>, <const_pad_before = 1, const_pad_after = 2>]"
    )
    result = output(design(through_memtile("0, 64", f"1, 64, {dims}, {pads}")))
    assert np.array_equal(result.reshape(8, 8), np.pad(X.reshape(8, 8)[:6, 1:6], [(2, 0), (1, 2)]))


def test_a_repeat_count_of_three_means_four_runs():
    result = output(design(through_memtile("0, 64", "8, 16", ", repeat_count = 3")))
    assert np.array_equal(result, np.tile(X[8:24], 4))


def test_a_bd_that_is_rewritten_while_it_must_be_queued_is_fatal():
    def with_ids(*ids):
        stalled = memcpy("x", "in", 0, 0, "1, 1, 1, 56")  # More than FIFOs and streams hold.
        queued = [
            memcpy("x", "in", bd, at, "1, 1, 1, 4") for bd, at in zip(ids, (56, 60), strict=True)
        ]
        return output(design(DOUBLER, "".join([stalled, *queued, memcpy("y", "out", 9), WAIT])))

    assert np.array_equal(with_ids(1, 2), 2 * X)
    with pytest.raises(DesignFault, match=r"BD 1 of tile \(0, 0\) is rewritten while a task that"):
        with_ids(1, 1)


def test_a_wait_for_a_token_that_no_task_issues():
    with pytest.raises(DesignFault, match="where no task will issue one"):
        tegula.simulate(design(DOUBLER, THROUGH + "aiex.npu.dma_wait {symbol = @in}"))


def test_a_hang_is_followed_to_the_core_that_has_stopped():
    body = (
        fifo("in", "shim", "core")
        + fifo("out", "core", "shim")
        + adder("core", "in", "out", trips=7)
    )
    with pytest.raises(DesignFault) as caught:
        tegula.simulate(design(body))
    assert "to receive 32 bytes" in caught.value.notes[1]
    *_, core, result, _ = caught.value.notes
    assert core.endswith("the core of tile (0, 2), which has nothing more to do")
    assert result == "FIFO @out on tile (0, 2), of depth 2: 7 produced, 7 consumed"


FOREVER = """
  %lock = aie.lock(%above)
  aie.core(%above) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %forever = arith.constant 9223372036854775807 : index
    scf.for %n = %c0 to %forever step %c1 {
      aie.use_lock(%lock, Release, AMOUNT)
    }
    aie.end
  }"""


def test_a_lock_holds_at_most_63():
    with pytest.raises(DesignFault, match="it is at 60 and holds at most 63"):
        tegula.simulate(design(DOUBLER + FOREVER.replace("AMOUNT", "10")))


SPINNING_DMA = """
  %b = aie.buffer(%above) : memref<64xi32>
  %own = aie.lock(%above) {init = 1 : i32}
  aie.flow(%shim, DMA : 1, %above, DMA : 0)
  aie.mem(%above) {
    aie.dma_start(S2MM, 0, ^bd, ^end)
  ^bd:
    aie.use_lock(%own, AcquireGreaterEqual, 1)
    aie.dma_bd(%b : memref<64xi32>, 0, 64)
    aie.use_lock(%own, Release, 1)
    aie.next_bd ^bd
  ^end:
    aie.end
  }"""
ENDLESS_TASK = """
  %task = aiex.dma_configure_task(%shim, MM2S, 1) {
    aie.dma_bd(%x : memref<64xi32>, 0, 64)
    aie.next_bd ^bd
  ^bd:
    aie.dma_bd(%x : memref<64xi32>, 0, 64)
    aie.next_bd ^bd
  }
  aiex.dma_start_task(%task)
"""


@pytest.mark.parametrize(
    ("limit", "body", "sequence", "message"),
    [
        ("MAX_IDLE_OPS", FOREVER.replace("aie.use_lock", "//"), WAIT, "10000 ops of its cores"),
        ("MAX_IDLE_EVENTS", FOREVER.replace("AMOUNT", "0"), WAIT, "10000 events"),
        ("MAX_IDLE_EVENTS", SPINNING_DMA, ENDLESS_TASK + WAIT, "10000 events"),
    ],
    ids=["loop", "lock", "DRAM"],
)
def test_a_design_that_never_ends_hits_the_budget(monkeypatch, limit, body, sequence, message):
    monkeypatch.setattr(events, limit, 10_000)
    with pytest.raises(DesignFault, match=f"does not seem to end: it has taken {message}"):
        tegula.simulate(design(DOUBLER + body, sequence))


def test_timing_only_gives_the_same_cycles_and_refuses_to_guess():
    module = design(DOUBLER)
    assert tegula.simulate(module, timing_only=True).cycles == tegula.simulate(module).cycles
    indirect = DOUBLER.replace(
        "%b = memref.load %new[%i]",
        "%at = arith.index_cast %a : i32 to index\n%b = memref.load %new[%at]",
    )
    with pytest.raises(tegula.TegulaError, match="depends on data"):
        tegula.simulate(design(indirect), timing_only=True)
    with pytest.raises(DesignFault, match="index 8 is out of range for an axis of 8"):
        output(design(indirect))


def test_an_external_kernel_is_refused_by_name():
    body = "func.func private @scale()\n" + DOUBLER.replace(
        "aie.end", "func.call @scale() : () -> ()\naie.end"
    )
    with pytest.raises(
        tegula.TegulaError, match=r"test\.mlir:29:7: error: .*@scale, which has no body"
    ):
        tegula.simulate(design(body))
