"""Sequences that load other designs of their file, and run those designs' sequences."""

import re

import numpy as np
import pytest

import tegula
from tegula.support.devices.npu import npu_named

X = np.arange(32, dtype=np.int32)
ROW, ALL = "memref<4xi32>", "memref<32xi32>"


def copy(buffer, fifo, bd, type=ROW, count=4):
    access = f"%{buffer}[0, 0, 0, 0][1, 1, 1, {count}][0, 0, 0, 1]"
    return f"aiex.npu.dma_memcpy_nd({access}) {{id = {bd}, metadata = @{fifo}}} : {type}\n"


WAIT = "aiex.npu.dma_wait {symbol = @out}\n"
IN_PLACE = copy("row", "in", 0) + copy("row", "out", 1) + WAIT


def mapping(name, operation, *, rounds=1000, commands=IN_PLACE, arguments="", column=0):
    """Its core applies `operation` to each element `%x`, in its round `%round`."""
    return f"""aie.device(npu2) @{name} {{
      %shim = aie.tile({column}, 0)
      %core = aie.tile({column}, 2)
      aie.objectfifo @in(%shim, {{%core}}, 1 : i32) : !aie.objectfifo<{ROW}>
      aie.objectfifo @out(%core, {{%shim}}, 1 : i32) : !aie.objectfifo<{ROW}>
      aie.core(%core) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c4 = arith.constant 4 : index
        %rounds = arith.constant {rounds} : index
        %three = arith.constant 3 : i32
        scf.for %n = %c0 to %rounds step %c1 {{
          %round = arith.index_cast %n : index to i32
          %a = aie.objectfifo.acquire @in(Consume, 1) : {ROW}
          %b = aie.objectfifo.acquire @out(Produce, 1) : {ROW}
          scf.for %i = %c0 to %c4 step %c1 {{
            %x = memref.load %a[%i] : {ROW}
            %y = {operation} : i32
            memref.store %y, %b[%i] : {ROW}
          }}
          aie.objectfifo.release @in(Consume, 1)
          aie.objectfifo.release @out(Produce, 1)
        }}
        aie.end
      }}
      aie.runtime_sequence(%row: {ROW}{arguments}) {{\n{commands}}}
    }}\n"""


ADD, TRIPLE = mapping("add", "arith.addi %x, %three"), mapping("triple", "arith.muli %x, %three")
COUNT = mapping("count", "arith.addi %x, %round")
EMPTY = "aie.device(npu2) @empty {}\n"


def row(name, start):
    strided = f"memref<4xi32, strided<[1], offset: {start}>>"
    return f"""%{name}.0 = memref.subview %all[{start}] [4] [1] : {ALL} to {strided}
    %{name} = memref.reinterpret_cast %{name}.0 to offset: [0], sizes: [4], strides: [1]
      : {strided} to {ROW}\n"""


def run(design, *starts, options=""):
    runs = (
        f"{row(f'r{n}', at)}aiex.run @sequence(%r{n}) : ({ROW})\n" for n, at in enumerate(starts)
    )
    return f"aiex.configure @{design} {{\n{''.join(runs)}}} {options}\n"


def load(design):
    return f"aiex.npu.load_pdi {{device_ref = @{design}}}\n"


def main(*commands, declarations="", type=ALL):
    sequence = f"aie.runtime_sequence(%all: {type}) {{\n{''.join(commands)}}}"
    return f"aie.device(npu2) {{\n{declarations}\n{sequence}\n}}\n"


def simulate(text, **options):
    return tegula.simulate(text, {"arg0": X}, **options)


def added(text, **options):
    """To the first element of each row."""
    result = simulate(text, strict=True, **options)
    return list((result.outputs["arg0"] - X)[::4])


def failure(text, **options):
    with pytest.raises(tegula.TegulaError) as caught:
        simulate(text, **options)
    return caught.value


@pytest.mark.parametrize("jitter", [None, 1])
def test_designs_work_in_turn_on_views_of_one_argument(jitter):
    text = ADD + main(run("add", 0, 8), run("triple", 8, 20), run("add", 8)) + TRIPLE
    expected = X.copy()
    expected[0:4] += 3
    expected[8:12] = (X[8:12] + 3) * 3 + 3
    expected[20:24] *= 3
    result = simulate(text, strict=True, jitter=jitter)
    assert np.array_equal(result.outputs["arg0"], expected)
    assert result.dram_bytes == 5 * 2 * 16


def test_a_design_that_another_loads_can_be_chosen_by_name():
    text = main(run("add", 0)) + ADD
    result = tegula.simulate(text, {"arg0": X[:4]}, design_name="add")
    assert np.array_equal(result.outputs["arg0"], X[:4] + 3)
    assert "choose a design" in failure(text + TRIPLE).message


def test_a_load_restarts_the_cores_unless_the_firmware_skips_it():
    def counts(*commands, **options):
        return added(main(*commands) + COUNT + EMPTY, **options)[:3]

    first, expanded = run("count", 0, 4), "{expand_mode = 1 : i32}"
    assert counts(first, run("count", 8)) == [0, 1, 2]
    assert counts(first, load("empty"), run("count", 8)) == [0, 1, 0]
    assert counts(first, run("count", 8, options=expanded)) == [0, 1, 0]
    assert counts(run("count", 0, 4, options=expanded), run("count", 8)) == [0, 1, 0]
    assert counts(load("empty"), first, runs=2) == [0, 1, 0]


def test_a_second_run_skips_the_load_and_says_so():
    text = main(run("count", 0)) + COUNT
    once, twice = simulate(text), simulate(text, runs=2)
    assert twice.outputs["arg0"][0] == once.outputs["arg0"][0] + 1
    assert "reconfiguration" in once.blame.parts and "reconfiguration" not in twice.blame.parts
    assert "@count is still loaded, so this is skipped" in twice.inherited[0]


def test_a_hang_names_the_loaded_design_and_a_skipped_load():
    once = mapping("once", "arith.addi %x, %three", rounds=1)
    error = failure(main(run("add", 0), run("once", 0), run("once", 4)) + ADD + once)
    notes = "\n".join(error.notes)
    assert "deadlock" in error.message and "the array has @once, loaded here" in notes
    assert "the firmware skipped this load" in notes
    assert error.simulation.blame.parts["reconfiguration"] > 0.9


def test_a_hang_in_a_loaded_design_gets_a_depth_that_cures_it():
    wide = "memref<16xi32>"
    send = copy("row", "in", 0, wide, 16).replace("}", ", issue_token = true}")
    commands = send + WAIT.replace("out", "in") + copy("row", "out", 1, wide, 16) + WAIT
    stuck = mapping("stuck", "arith.addi %x, %three", commands=commands)
    stuck = stuck.replace(f"%row: {ROW}", f"%row: {wide}").replace(ROW, "memref<64xi32>")
    stuck = stuck.replace(wide, "memref<512xi32>").replace("1, 16]", "1, 512]")
    call = "aiex.configure @stuck { aiex.run @sequence(%all) : (memref<512xi32>) }"
    with pytest.raises(tegula.DesignFault) as caught:
        tegula.simulate(main(load("add"), call, type="memref<512xi32>") + ADD + stuck)
    assert re.search(r"with a depth of \d+ for @\w+ the run ends", str(caught.value))


def test_each_load_takes_its_own_time_and_all_units_cover_the_run():
    timing = npu_named("npu2").timing
    far = mapping("far", "arith.muli %x, %three", column=1)
    text = main(run("add", 0), run("far", 4), run("add", 8)) + ADD + far
    result, loading = simulate(text), 3 * timing.configure_seconds * timing.clock_hz
    (sequence,) = (unit for unit in result.units if unit.kind == "sequence")
    assert sequence.cycles["reconfiguration"] == pytest.approx(loading)
    assert result.blame.parts["reconfiguration"] == pytest.approx(loading / result.cycles, 1e-4)
    assert "reconfiguration" in result.backing.unbacked
    assert sorted(unit.tile for unit in result.units if unit.kind == "core") == [(0, 2), (1, 2)]
    for unit in result.units:
        assert sum(unit.cycles.values()) == pytest.approx(result.cycles, abs=2)
    assert set(result.memories) == {(0, 2), (1, 2)} and result.l1_bytes == 32
    assert simulate(text, timing_only=True).cycles == result.cycles


def test_a_changed_device_applies_to_all_designs(tmp_path):
    (file := tmp_path / "slow.toml").write_text("[timing]\ntoken_seconds = 1e-3\n")
    text = main(run("add", 0, 4)) + ADD
    more = simulate(text, device=file).simulated_seconds - simulate(text).simulated_seconds
    assert more == pytest.approx(2e-3, rel=0.01)


def test_a_load_that_cuts_a_transfer_off_is_a_hazard():
    hasty = mapping("hasty", "arith.addi %x, %three", commands=IN_PLACE.removesuffix(WAIT))
    result = simulate(main(run("hasty", 0), load("empty")) + hasty + EMPTY)
    assert np.array_equal(result.outputs["arg0"], X)
    assert {hazard.kind for hazard in result.warnings} == {"in-flight"}
    assert "in flight when another design is loaded" in result.warnings[0].message


def test_integers_reach_the_loops_and_views_of_a_sequence_that_is_run():
    part = "memref<4xi32, strided<[1], offset: ?>>"
    commands = f"""%c4 = arith.constant 4 : index
    scf.for %at = %first to %stop step %c4 {{
      %part = memref.subview %row[%at] [4] [1] : {ALL} to {part}
      {IN_PLACE.replace("%row", "%part").replace(ROW, part)}
    }}\n"""
    arguments = ", %first: index, %stop: index"
    looping = mapping("add", "arith.addi %x, %three", commands=commands, arguments=arguments)
    numbers = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (4, 12, 16))
    calls = "".join(
        f"aiex.run @sequence(%all, %c{first}, %c16) : ({ALL}, index, index)\n" for first in (4, 12)
    )
    text = main(numbers, f"aiex.configure @add {{\n{calls}}}\n")
    assert added(text + looping.replace(f"%row: {ROW}", f"%row: {ALL}")) == [0, 3, 3, 6, 0, 0, 0, 0]


def test_views_add_up_through_sequences_that_run_others():
    bytes, matrix = "memref<128xi8>", "memref<4x4xi32>"
    strided = "memref<4xi32, strided<[1], offset: 8>>"
    middle = f"""aie.device(npu2) @middle {{
      aie.runtime_sequence(%m: {matrix}) {{
        aiex.configure @add {{
          %s = memref.subview %m[2, 0] [1, 4] [1, 1] : {matrix} to {strided}
          %r = memref.reinterpret_cast %s to offset: [0], sizes: [4], strides: [1]
            : {strided} to {ROW}
          aiex.run @sequence(%r) : ({ROW})
        }}
      }}
    }}\n"""
    outer = f"""aiex.configure @middle {{
      %shift = arith.constant 48 : index
      %m = memref.view %all[%shift][] : {bytes} to {matrix}
      aiex.run @sequence(%m) : ({matrix})
    }}\n"""
    result = tegula.simulate(main(outer, type=bytes) + middle + ADD, {"arg0": X.view(np.int8)})
    assert list((result.outputs["arg0"].view(np.int32) - X)[::4]) == [0, 0, 0, 0, 0, 3, 0, 0]


SHIM = """%shim = aie.tile(0, 0)
aie.shim_dma_allocation @in(%shim, MM2S, 0)
aie.shim_dma_allocation @out(%shim, S2MM, 0)"""


def test_a_sequence_s_own_channels_serve_the_design_that_it_loads():
    text = main(load("add"), row("row", 4), IN_PLACE, declarations=SHIM) + ADD
    assert added(text)[:3] == [0, 3, 0]


def memtile(name, buffer, direction, wait=WAIT):
    """Its buffer is sent to `%row`, or filled from there."""
    task = f"""%t = aiex.dma_configure_task(%mem, {direction}, 0) {{
      aie.dma_bd(%kept : {ROW}, 0, 4)
      aie.end
    }} {{issue_token = true}}
    aiex.dma_start_task(%t)\n"""
    ends = ("%mem", "%shim") if direction == "MM2S" else ("%shim", "%mem")
    moving = copy("row", "out" if direction == "MM2S" else "in", 0)
    return f"""aie.device(npu2) @{name} {{
      {SHIM}
      %mem = aie.tile(0, 1)
      %kept = aie.buffer(%mem) {buffer}
      aie.flow({ends[0]}, DMA : 0, {ends[1]}, DMA : 0)
      aie.runtime_sequence(%row: {ROW}) {{\n{task}{moving}{wait}}}
    }}\n"""


AWAIT = "aiex.dma_await_task(%t)\n"
AT_64 = f"{{address = 64 : i32}} : {ROW}"


def recalled(buffer, wait=AWAIT):
    designs = memtile("keep", AT_64, "S2MM", wait) + memtile("recall", buffer, "MM2S", WAIT + AWAIT)
    result = simulate(main(run("keep", 8), load("empty"), run("recall", 0)) + designs + EMPTY)
    return list(result.outputs["arg0"][:4]), {hazard.kind for hazard in result.warnings}


def test_memory_survives_loads_by_address():
    assert recalled(AT_64) == ([8, 9, 10, 11], set())
    assert recalled(f"{{address = 128 : i32}} : {ROW}") == ([0, 0, 0, 0], {"never-written"})
    assert recalled(f"{AT_64} = dense<7>") == ([7, 7, 7, 7], set())
    attribute = "initial_value = dense<5> : tensor<4xi32>"
    assert recalled(AT_64.replace("}", f", {attribute}}}")) == ([5, 5, 5, 5], set())


def test_a_buffer_that_mlir_aie_may_put_elsewhere_cannot_be_relied_on():
    def warnings(buffer):
        designs = memtile("keep", buffer, "S2MM", AWAIT)
        designs += memtile("recall", buffer, "MM2S", WAIT + AWAIT)
        result = simulate(main(run("keep", 8), run("recall", 0)) + designs)
        assert list(result.outputs["arg0"][:4]) == [8, 9, 10, 11]
        return result.warnings

    assert not warnings(f": {ROW}")
    (read,) = warnings(f": {ROW}\n%larger = aie.buffer(%mem) : {ALL}")
    assert read.kind == "never-written" and "an 'address'" in read.notes[-1]


def test_raw_writes_between_buffers_survive_a_load():
    word = "column = 0 : i32, row = 1 : i32, value = 9 : ui32"
    writes = [f"aiex.npu.write32 {{{word}, address = {at} : ui32}}\n" for at in range(64, 80, 4)]
    recall = memtile("recall", AT_64, "MM2S", WAIT + AWAIT)
    result = simulate(main(*writes, load("empty"), run("recall", 0)) + recall + EMPTY)
    assert [hazard.kind for hazard in result.warnings] == ["output-unwritten"]
    assert list(result.outputs["arg0"][:4]) == [9, 9, 9, 9]


def test_a_write_that_only_happened_to_end_before_a_load_is_not_relied_on():
    delay = "aiex.npu.rtp_write(@other, 0, 1)\n" * 1000
    other = f'%other = aie.buffer(%mem) {{sym_name = "other"}} : {ROW}\naie.flow'
    designs = memtile("keep", AT_64, "S2MM", delay).replace("aie.flow", other)
    designs += memtile("recall", AT_64, "MM2S", WAIT + AWAIT)
    result = simulate(main(run("keep", 8), run("recall", 0)) + designs)
    assert list(result.outputs["arg0"][:4]) == [8, 9, 10, 11]
    (read,) = (hazard for hazard in result.warnings if hazard.kind == "never-written")
    assert "before this load" in read.notes[0]


TASK = f"""%t = aiex.dma_configure_task_for @in {{
  aie.dma_bd(%all : {ALL}, 0, 4)
  aie.end
}}\n"""
LOCK = "%mem = aie.tile(0, 1)\n%lock = aie.lock(%mem)"
GAPS = "memref<4xi32, strided<[2]>>"
REFUSED = {
    "@ad, which is no 'aie.device' of this file; did you mean 'add'": main(load("ad")),
    "loads an image by its id": main("aiex.npu.load_pdi {id = 1 : i32}\n"),
    "is in a design for npu1, but @add is for npu2": main(load("add")).replace("npu2", "npu1"),
    "needs an expand_mode of": main(run("add", 0, options="{expand_mode = 3 : i32}")),
    "@other, which is no 'aie.runtime_sequence' of @add": main(
        run("add", 0).replace("@sequence", "@other")
    ),
    f"gives ({ALL}), but @sequence takes ({ROW})": main(
        f"aiex.configure @add {{ aiex.run @sequence(%all) : ({ALL}) }}"
    ),
    "@sequence runs itself": main(f"aiex.configure @main {{ aiex.run @sequence(%all) : ({ALL}) }}"),
    "has elements 30 to 33 of an axis of 32": main(run("add", 30)),
    "has an offset of 2, which mlir-aie ignores": main(
        f"""%late = memref.reinterpret_cast %all to offset: [2], sizes: [4], strides: [1]
          : {ALL} to memref<4xi32, strided<[1], offset: 2>>\n"""
    ),
    "must be contiguous": main(f"%gaps = memref.subview %all[0] [4] [2] : {ALL} to {GAPS}\n"),
    "uses a task whose BDs a load has reset": main(
        TASK, load("add"), "aiex.dma_start_task(%t)\n", declarations=SHIM
    ),
    "uses lock 'lock' of tile (0, 1) in @main, which is not loaded": main(
        load("add"), "aiex.set_lock(%lock, 1)\n", declarations=LOCK
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_say_where_and_why(words):
    error = failure(REFUSED[words] + ADD, design_name="main")
    assert words in error.message and error.place
