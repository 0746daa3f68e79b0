"""Common mistakes in designs that are written by hand, and what the simulator says of each."""

import numpy as np
import pytest

import tegula

X = np.arange(64, dtype=np.int32)
TYPE, OBJECT = "memref<64xi32>", "memref<16xi32>"
TILES = {"shim": (0, 0), "shim1": (1, 0), "mem": (0, 1), "core": (0, 2), "core1": (0, 3)}


def design(body, commands):
    tiles = " ".join(f"%{name} = aie.tile{position}" for name, position in TILES.items())
    sequence = f"aie.runtime_sequence(%x: {TYPE}, %y: {TYPE}) {{\n{commands}}}"
    return f"aie.device(npu2) {{ {tiles}\n{body}{sequence}\n}}"


def run(body, commands, **options):
    return tegula.simulate(design(body, commands), {"arg0": X}, **options)


def kinds(result):
    return [warning.kind for warning in result.warnings]


def copy(buffer, channel, bd, offset=0, length=64, more=""):
    access = f"%{buffer}[0, 0, 0, {offset}][1, 1, 1, {length}][0, 0, 0, 1]"
    return f"aiex.npu.dma_memcpy_nd({access}) {{id = {bd}, metadata = @{channel}{more}}} : {TYPE}\n"


def wait(channel):
    return f"aiex.npu.dma_wait {{symbol = @{channel}}}\n"


def fifo(name, producer, consumers, elements=16):
    type = f"!aie.objectfifo<memref<{elements}xi32>>"
    return f"aie.objectfifo @{name}(%{producer}, {{%{consumers}}}, 2 : i32) : {type}\n"


def copier(tile, source, destination):
    return f"""aie.core(%{tile}) {{
      affine.for %n = 0 to 1000 {{
        %a = aie.objectfifo.acquire @{source}(Consume, 1) : {OBJECT}
        %b = aie.objectfifo.acquire @{destination}(Produce, 1) : {OBJECT}
        affine.for %i = 0 to 16 {{
          %v = memref.load %a[%i] : {OBJECT}
          memref.store %v, %b[%i] : {OBJECT}
        }}
        aie.objectfifo.release @{source}(Consume, 1)
        aie.objectfifo.release @{destination}(Produce, 1)
      }}
      aie.end
    }}\n"""


FILL, DRAIN = copy("x", "in", 0), copy("y", "out", 1) + wait("out")
PASS = fifo("in", "shim", "mem") + fifo("out", "mem", "shim")
PASS += "aie.objectfifo.link [@in] -> [@out]([] [])\n"
RELAY = f"""aie.flow(%shim, DMA : 0, %mem, DMA : 0)
  aie.flow(%mem, DMA : 0, %shim, DMA : 0)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 0)
  %b = aie.buffer(%mem) : {TYPE}
  %free = aie.lock(%mem, 0) {{init = 0 : i32, sym_name = "free"}}
  %full = aie.lock(%mem, 1) {{init = 0 : i32, sym_name = "full"}}
  aie.memtile_dma(%mem) {{
    %0 = aie.dma(S2MM, 0) [{{
      aie.use_lock(%free, AcquireGreaterEqual, 1)
      aie.dma_bd(%b : {TYPE})
      aie.use_lock(%full, Release, 1)
    }}]
    %1 = aie.dma(MM2S, 0) [{{
      aie.use_lock(%full, AcquireGreaterEqual, 1)
      aie.dma_bd(%b : {TYPE})
      aie.use_lock(%free, Release, 0)
    }}]
    aie.end
  }}\n"""
OPEN, CLEAR = "aiex.set_lock(%free, 1)\n", "aiex.set_lock(%full, 0)\n"


def merge(between):
    """Two ShimTiles each send a half of the input to the same channel."""
    body, halves = "aie.shim_dma_allocation @out(%shim, S2MM, 0)\n", []
    for n, tile in enumerate(("shim", "shim1")):
        ends = f"aie.packet_source<%{tile}, DMA : 0> aie.packet_dest<%shim, DMA : 0>"
        body += f"aie.packet_flow({n}) {{ {ends} }}\n"
        body += f"aie.shim_dma_allocation @in{n}(%{tile}, MM2S, 0)\n"
        packet = f", issue_token = true, packet = #aie.packet_info<pkt_type = 0, pkt_id = {n}>"
        halves.append(copy("x", f"in{n}", 0, 32 * n, 32, packet))
    return body, copy("y", "out", 1) + between.join(halves) + wait("in1") + wait("out")


@pytest.mark.parametrize("jitter", [None, 1, 2])
def test_packets_of_two_sources_need_an_order(jitter):
    assert "packet-order" in kinds(run(*merge(""), jitter=jitter))
    ordered = run(*merge(wait("in0")), jitter=jitter, runs=2)
    assert not ordered.warnings
    np.testing.assert_array_equal(ordered.outputs["arg1"], X)


@pytest.mark.parametrize(
    "commands",
    [OPEN + FILL + CLEAR + DRAIN, OPEN + FILL + OPEN + DRAIN],
    ids=["against a release", "against an acquire"],
)
def test_setting_a_lock_races_with_its_count(commands):
    (race,) = run(RELAY, commands).warnings
    assert race.kind == "race"
    assert "the runtime sequence sets lock" in race.message
    assert "S2MM 0 of tile (0, 1) changes its count too" in race.notes[0]


def test_a_lock_may_be_set_once_its_users_are_known_to_be_done():
    assert not run(RELAY, (OPEN + CLEAR + FILL + DRAIN) * 2, runs=2).warnings


def shared_lock(amount):
    """Two cores each release one lock, and a third acquires an amount before it answers."""
    body = "%lock = aie.lock(%core, 0) {init = 0 : i32}\n%side = aie.tile(1, 2)\n"
    for tile in ("core1", "side"):
        body += f"aie.core(%{tile}) {{ aie.use_lock(%lock, Release, 1) aie.end }}\n"
    acquire = f"aie.use_lock(%lock, AcquireGreaterEqual, {amount}) "
    waiting = copier("core", "in", "out").replace("affine.for", acquire + "affine.for", 1)
    return body + fifo("in", "shim", "core") + fifo("out", "core", "shim") + waiting


@pytest.mark.parametrize("jitter", [None, 1, 2])
def test_an_acquire_must_not_depend_on_who_releases_first(jitter):
    assert kinds(run(shared_lock(1), FILL + DRAIN, jitter=jitter)) == ["lock-order"]
    assert not run(shared_lock(2), FILL + DRAIN, jitter=jitter).warnings


def test_offsets_that_do_not_fit_the_parts_are_named():
    def split(offsets):
        body = fifo("in", "shim", "mem", 32) + fifo("out", "mem", "shim") + fifo("b", "mem", "core")
        body += f"aie.objectfifo.link [@in] -> [@out, @b]([] {offsets})\n"
        fill = copy("x", "in", 0, length=32, more=", issue_token = true")
        return run(body, fill + wait("in")).warnings

    assert not split([0, 16])
    (warning,) = split([0, 8])
    assert warning.message == "the offsets give @b a part of 24 elements, but its objects have 16"


def test_an_iteration_may_be_spread_over_several_starts():
    dims = ", ".join(f"<size = {n}, stride = {s}>" for n, s in ((4, 16), (1, 0), (1, 0), (16, 1)))
    task = f"""%t = aiex.dma_configure_task_for @in {{
      aie.dma_bd(%x : {TYPE}, 0, 16, [{dims}])
      aie.end
    }} {{repeat_count = 1 : i32}}\n"""
    start = "aiex.dma_start_task(%t)\n"
    twice = run(PASS, task + start * 2 + DRAIN, strict=True)
    np.testing.assert_array_equal(twice.outputs["arg1"], X)
    assert "length" in kinds(run(PASS, task + start + copy("y", "out", 1, length=32) + wait("out")))


def test_a_wrong_element_is_followed_through_patterns_and_shared_memory():
    transposing = "core dimensionsFromStream [<size = 4, stride = 1>, <size = 4, stride = 4>]"
    body = fifo("in", "shim", transposing) + fifo("mid", "core", "core1")
    body += fifo("out", "core1", "shim") + copier("core", "in", "mid")
    lines = run(body + copier("core1", "mid", "out"), FILL + DRAIN).origin_of("arg1", 17)
    expected = [
        "wrote it to element 17 of arg1",
        "MM2S 0 of tile (0, 3) read it from byte 4",
        "the core of tile (0, 3) stored it there",
        "it read buffer 'mid.",
        "the core of tile (0, 2) stored the start of that",
        "it read buffer 'in.cons0.buf1'",
        "(byte 0 of the transfer), through a pattern",
        "read the start of that from element 16 of arg0",
    ]
    assert all(part in line for part, line in zip(expected, lines, strict=True))


def test_an_error_in_a_lowered_fifo_names_the_fifo():
    beyond = "core dimensionsFromStream [<size = 4, stride = 1>, <size = 4, stride = 5>]"
    with pytest.raises(
        tegula.TegulaError, match=r"'aie\.dma_bd' reaches elements 0 to 18"
    ) as caught:
        run(fifo("in", "shim", beyond), FILL)
    assert caught.value.notes[-1] == "that op is among those that FIFO @in is lowered to"


def test_an_attribute_in_the_wrong_case_is_recognised():
    with pytest.raises(tegula.TegulaError, match="did you mean 'via_DMA'"):
        run(PASS.replace("2 : i32)", "2 : i32) {via_dma = true}"), FILL + DRAIN)


HANGS = {
    "no input": (PASS, DRAIN, "MM2S 0 of tile (0, 0), which was never started"),
    "too little input": (PASS, copy("x", "in", 0, length=32) + DRAIN, "which has finished its last task, started here"),
    "a wait without a task": (PASS, wait("out"), "will issue one: no task was started there"),
    "a wait too many": (PASS, FILL + DRAIN + wait("out"), "earlier waits have taken its tokens"),
    "no token": (PASS, FILL + DRAIN + wait("in"), "its last task lacks issue_token"),
    "the wrong channel": (RELAY.replace("MM2S, 0)\n", "MM2S, 1)\n"), OPEN + FILL + DRAIN, "MM2S 1 of tile (0, 0), at BD 0, waits for its stream, to send 256 bytes, but no flow"),
    "a broadcast": (RELAY + "aie.flow(%shim, DMA : 0, %core, DMA : 0)\n", OPEN + FILL + DRAIN, "another destination holds up the broadcast of MM2S 0 of tile (0, 0)"),
}  # fmt: skip


@pytest.mark.parametrize("case", HANGS)
def test_a_deadlock_names_its_cause(case):
    body, commands, cause = HANGS[case]
    with pytest.raises(tegula.DesignFault, match="deadlock") as caught:
        run(body, commands)
    assert any(cause in note for note in caught.value.notes)
