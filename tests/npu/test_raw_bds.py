"""BDs that are written as words, and patched, do what the same BDs of a task do."""

import math
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from npu.raw_designs import (
    COMPUTE,
    LOCK_BASE,
    MEMORY,
    QUEUE,
    SHIM,
    WORDS,
    Bd,
    X,
    at,
    bd_address,
    configure,
    design,
    drain,
    fill,
    patch,
    push,
    run,
    start,
    sync,
    write,
    write_bd,
)

import tegula


def drawn_chain(rng, row):
    """One or two BDs that send, and how often they are repeated."""
    bds = []
    for id in rng.sample(range(12), rng.randint(1, 2)):
        dims = tuple((rng.randint(2, 3), rng.randint(1, 20)) for _ in range(rng.randint(1, 3)))
        pads = ()
        if row == MEMORY and rng.random() < 0.4:
            dims = dims[-2:]
            pads = tuple((rng.randint(0, 1), rng.randint(0, 1)) for _ in dims)
        length = math.prod(n + sum(p) for (n, _), p in zip(dims, pads or [()] * 3, strict=False))
        iteration = (2, rng.randint(1, 30)) if not pads and rng.random() < 0.4 else (1, 1)
        bds.append(Bd(id, rng.randint(0, 40), length, dims, pads, iteration))
    bds[0].next = bds[1].id if bds[1:] else None
    return bds, rng.randint(1, 2)


def sent_by(bds, repeats):
    """The stream's words, by NumPy."""
    parts = []
    for turn in range(repeats + 1):
        for bd in bds:
            first = bd.offset + turn % bd.iteration[0] * bd.iteration[1]
            sizes, strides = zip(*bd.dims, strict=True)
            block = np.lib.stride_tricks.as_strided(X[first:], sizes, [4 * n for n in strides])
            parts.append(np.pad(block, bd.pads or 0).ravel())
    return np.concatenate(parts)


def writebd(row, bd, **changes):
    dims, pads = (*bd.dims[::-1], *[(0, 1)] * 3), (*bd.pads[::-1], *[(0, 0)] * 3)
    address = {SHIM: 0, MEMORY: 0x20200 + bd.offset, COMPUTE: 0x800 + 4 * bd.offset}[row]
    zeros = "enable_packet out_of_order_id packet_id packet_type iteration_current lock_acq_enable"
    fields = dict.fromkeys(f"{zeros} lock_acq_id lock_acq_val lock_rel_id lock_rel_val".split(), 0)
    fields |= {"bd_id": bd.id, "buffer_length": bd.length, "buffer_offset": address, "valid_bd": 1}
    fields |= {"iteration_size": bd.iteration[0] - 1, "iteration_stride": bd.iteration[1] - 1}
    fields |= {"next_bd": bd.next or 0, "use_next_bd": int(bd.next is not None)}
    for n in range(3):
        fields |= {f"d{n}_size": dims[n][0] * (n < 2), f"d{n}_stride": dims[n][1] - 1}
        fields |= {f"d{n}_zero_before": pads[n][0], f"d{n}_zero_after": pads[n][1]}
    listed = ", ".join(f"{name} = {value} : i32" for name, value in (fields | changes).items())
    return f"aiex.npu.writebd {{{at(row)}, {listed}}}\n" + (
        "" if row else patch(bd.id, 0, bd.offset)
    )


def ways_to_send(row, bds, repeats):
    """As a task; as words; by fields; and as another task, which words then turn into this one."""
    tile, buffer, argument = ("shim", "x", 0) if row == SHIM else ("tile", "buffer", None)
    raw_push = write(row, QUEUE["MM2S"][row], repeats << 16 | bds[0].id)
    yield configure("send", tile, "MM2S", buffer, bds, repeats) + start("send")
    yield "".join(write_bd(row, bd, argument) for bd in bds) + raw_push
    yield "".join(writebd(row, bd) for bd in bds) + push(row, "MM2S", bds[0].id, repeats)
    others = [replace(bd, dims=(*bd.dims[:-1], (bd.dims[-1][0], 21))) for bd in bds]
    changes = (
        write(row, bd_address(row, bd.id, n), new, mask=new ^ old)
        for bd, other in zip(bds, others, strict=True)
        for n, (new, old) in enumerate(zip(bd.words(row), other.words(row), strict=True))
        if new != old
    )
    yield (
        configure("send", tile, "MM2S", buffer, others, repeats) + "".join(changes) + start("send")
    )


def relay(count):
    """A CompTile that sends back what it gets."""
    bds = Bd(0, 0, count, release=(0, 1)), Bd(1, 0, count, acquire=(0, 1))
    pushes = push(COMPUTE, "S2MM", 0) + push(COMPUTE, "MM2S", 1)
    return "".join(write_bd(COMPUTE, bd) for bd in bds) + pushes


@pytest.mark.parametrize("row", [SHIM, MEMORY, COMPUTE])
@pytest.mark.parametrize(
    "seeds", [range(1), pytest.param(range(1, 11), marks=pytest.mark.full)], ids=["few", "more"]
)
def test_every_way_to_write_a_bd_sends_the_same(row, seeds):
    for seed in seeds:
        bds, repeats = drawn_chain(random.Random(3 * seed + row), row)
        expected = sent_by(bds, repeats)
        for commands in ways_to_send(row, bds, repeats):
            commands += relay(expected.size) * (row == SHIM) + drain(expected.size)
            y, kinds = run(design(row or COMPUTE, commands, is_filled=True))
            assert y[: expected.size].tolist() == expected.tolist(), commands
            assert not kinds, commands


def send(row, bd, count=None):
    commands = write_bd(row, bd) + push(row, "MM2S", bd.id) + drain(count or bd.length)
    return design(row, commands, is_filled=True)


def test_a_memtile_has_a_fourth_dimension():
    y, _ = run(send(MEMORY, Bd(0, 0, 16, ((2, 1), (2, 2), (2, 4), (2, 8)))))
    assert y[:16].tolist() == X[:16].reshape(2, 2, 2, 2).T.ravel().tolist()


def test_a_length_may_end_within_the_pattern():
    y, _ = run(send(COMPUTE, Bd(0, WORDS - 22, 10, ((3, 10), (4, 1)))))
    assert (y[:10] - (WORDS - 21)).tolist() == [0, 1, 2, 3, 10, 11, 12, 13, 20, 21]


@pytest.mark.parametrize("row", [MEMORY, COMPUTE])
def test_raw_bds_meet_at_locks_and_race_without_them(row):
    def through(**locks):
        receive = Bd(0, 0, WORDS, ((16, 1), (16, 16)), release=locks.get("lock"))
        bds = write_bd(row, receive) + write_bd(row, Bd(1, 0, WORDS, acquire=locks.get("lock")))
        return design(row, bds + push(row, "S2MM", 0) + push(row, "MM2S", 1) + fill() + drain())

    for lock in (1, 2), (9, 1):  # The second is not declared.
        y, kinds = run(through(lock=lock))
        assert (y.tolist(), kinds) == (X.reshape(16, 16).T.ravel().tolist(), set())
    assert "race" in run(through())[1]


def test_a_memcpys_bd_is_patched_and_pushed_again():
    sizes = "[0, 0, 0, 0][1, 1, 2, 4][0, 0, 10, 1]"
    memcpy = f"aiex.npu.dma_memcpy_nd(%x{sizes}) {{id = 3, metadata = @in, issue_token = true}}"
    again = patch(3, 0, 100) + write(SHIM, bd_address(SHIM, 3), 4) + push(SHIM, "MM2S", 3)
    commands = f"{relay(12)} {memcpy} : memref<256xi32>\n" + sync(SHIM, "MM2S") + again + drain(12)
    y, kinds = run(design(COMPUTE, commands, "aie.shim_dma_allocation @in(%shim, MM2S, 0)"))
    assert (y[:12].tolist(), kinds) == ([1, 2, 3, 4, 11, 12, 13, 14, 101, 102, 103, 104], set())


def test_an_iteration_goes_on_from_push_to_push_and_past_a_patch():
    bd, once = Bd(0, 0, 2, iteration=(4, 10)), push(COMPUTE, "MM2S", 0, token="true")
    shorter = write(COMPUTE, bd_address(COMPUTE, 0), 1, mask=0x3FFF)
    commands = configure("send", "tile", "MM2S", "buffer", [bd], 3) + once + once
    commands += sync(COMPUTE, "MM2S") * 2 + shorter + push(COMPUTE, "MM2S", 0, 2) + drain(7)
    y, _ = run(design(COMPUTE, commands, is_filled=True))
    assert y[:7].tolist() == [1, 2, 11, 12, 21, 31, 1]


RING = f"""aie.mem(%tile) {{
  %0 = aie.dma(MM2S, 0) [{{ {Bd(4, 0, 4, acquire=(0, 1)).text("buffer")} }}]
  aie.end
}}"""
ONE_MORE = write(COMPUTE, LOCK_BASE[COMPUTE], 1)


def test_a_running_dma_program_gets_a_patched_bd_at_its_next_load():
    moved = write(COMPUTE, bd_address(COMPUTE, 4), Bd(4, 50, 4).words(COMPUTE)[0])
    commands = moved + ONE_MORE + drain(4) + ONE_MORE + drain(4, offset=4)
    y, kinds = run(design(COMPUTE, commands, RING, is_filled=True))
    assert (y[:8].tolist(), kinds) == ([1, 2, 3, 4, 51, 52, 53, 54], {"bd-rewritten"})


def test_a_channels_pad_value_is_a_register():
    commands = write_bd(MEMORY, Bd(0, 0, 5, ((2, 1),), ((1, 2),))) + write(MEMORY, 0xA06E0, 9)
    commands += push(MEMORY, "MM2S", 0) + drain(5)
    assert run(design(MEMORY, commands, is_filled=True))[0][:5].tolist() == [9, 1, 2, 9, 9]
    with pytest.raises(
        tegula.TegulaError, match=r"Constant_Pad_Value of tile \(0, 1\), which npu1"
    ):
        run(design(MEMORY, commands, device="npu1"))


def test_a_token_needs_the_id_of_its_route():
    def kinds(setup):
        task = write_bd(SHIM, Bd(0, 0, 4), 1) + write(SHIM, QUEUE["S2MM"][SHIM], 1 << 31)
        commands = ONE_MORE + setup + task + sync(SHIM, "S2MM")
        return run(design(COMPUTE, commands, RING, is_filled=True))[1]

    assert kinds("") == kinds(write(SHIM, 0x1D200, 3 << 8)) == {"token-route"}
    assert kinds(write(SHIM, 0x1D200, 15 << 8, mask=0x1F00)) == set()


def test_a_raw_push_makes_an_argument_an_input_or_an_output():
    commands = write_bd(SHIM, Bd(0, 0, 8, next=1), 1) + write_bd(SHIM, Bd(1, 0, 8), 1)
    commands += push(SHIM, "MM2S", 0) + write_bd(SHIM, Bd(2, 0, 16), 0) + relay(16)
    commands += push(SHIM, "S2MM", 2, token="true") + sync(SHIM, "S2MM")
    ((name, drawn),) = tegula.simulate(design(COMPUTE, commands)).outputs.items()
    assert name == "arg0"
    assert drawn[:8].any()
    assert drawn[:8].tolist() == drawn[8:16].tolist()


PLAIN, LOCKED = Bd(0, 0, 4), Bd(0, 0, 4, acquire=(0, 1))
GO = push(COMPUTE, "MM2S", 0)


@pytest.mark.parametrize(
    ("row", "commands", "message"),
    [
        (COMPUTE, GO, "needs BD 0 of tile (0, 2), which nothing has written"),
        (COMPUTE, write(COMPUTE, 0x1D000, 4) + GO, "BD 0 of tile (0, 2) is not marked as valid"),
        (COMPUTE, write_bd(COMPUTE, Bd(0, 0, 4, next=7)) + GO, "needs BD 7 of tile (0, 2)"),
        (COMPUTE, write_bd(COMPUTE, Bd(0, 250, 7)) + GO, "bytes 1000 to 1027 of buffer 'data'"),
        (COMPUTE, write_bd(COMPUTE, Bd(0, -2, 4)) + GO, "of the free memory of tile (0, 2), which ends at 2047"),
        (COMPUTE, write_bd(COMPUTE, Bd(0, 0, 4, iteration=(2, 253))) + GO, "bytes 0 to 1027"),
        (COMPUTE, write_bd(COMPUTE, LOCKED) + GO * 6, "the hardware would drop this one"),
        (COMPUTE, write_bd(COMPUTE, LOCKED) + GO * 2 + write_bd(COMPUTE, PLAIN), "is rewritten while a task that has yet to load it"),
        (COMPUTE, write_bd(COMPUTE, Bd(0, 0, 1, release=(0, 40))) + GO * 2 + drain(2), "releasing 40 overflows"),
        (COMPUTE, write_bd(SHIM, PLAIN) + push(SHIM, "MM2S", 0), "has no address in DRAM"),
        (COMPUTE, write_bd(SHIM, PLAIN, 5) + push(SHIM, "MM2S", 0), "has no address in DRAM"),
        (COMPUTE, write_bd(SHIM, PLAIN, 0) + write(SHIM, 0x1D008, 0) + push(SHIM, "MM2S", 0), "has no address in DRAM"),
        (COMPUTE, write_bd(SHIM, Bd(0, 254, 4), 0) + push(SHIM, "MM2S", 0), "of arg0, which ends at 1023"),
        (MEMORY, write_bd(MEMORY, PLAIN) + push(MEMORY, "MM2S", 0, channel=1), "reaches only BDs 24 to 47"),
        (MEMORY, write_bd(MEMORY, Bd(0, -0x20000, 4)) + push(MEMORY, "MM2S", 0), "uses tile (-1, 1), which it cannot reach"),
        (MEMORY, write_bd(MEMORY, Bd(0, 0x20000, 4)) + push(MEMORY, "MM2S", 0, channel=4), "which MM2S 4 of tile (0, 1) cannot reach"),
    ],
    ids=range(16),
)  # fmt: skip
def test_a_raw_task_gets_the_checks_of_any_other(row, commands, message):
    with pytest.raises(tegula.DesignFault, match=re.escape(message)):
        tegula.simulate(design(row, commands, is_filled=True))


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        (writebd(COMPUTE, PLAIN, d0_size=256), "has d0_size = 256, but on this tile that field holds 0 to 255"),
        (writebd(COMPUTE, PLAIN, d0_zero_after=1), "on this tile that field does not exist"),
        (writebd(COMPUTE, PLAIN, d0_size=1, d1_size=1, d2_size=2), "which mlir-aie does not write"),
        (writebd(SHIM, PLAIN, d2_size=1), "has d2_size = 1, but on this tile that field does not exist"),
        (write(COMPUTE, 0x1D004, 1 << 31), "sets enable_compression in BD 0 of tile (0, 2), which is not modelled"),
        (write(COMPUTE, 0x1D004, 1), "sets the bits 0x1 of word 1 of BD 0 of tile (0, 2), which are in no field"),
        (write(COMPUTE, 0x1D080, 0, mask=1 << 14), "changes only some bits of the address"),
        (write(COMPUTE, 0x1D094, 0, mask=1 << 26) + ONE_MORE + drain(4), "gets another next BD while MM2S 0"),
        (write_bd(COMPUTE, Bd(0, 0, 0)) + GO, "has a length of 0, which is not modelled"),
        (patch(0, 0).replace(str(0x1D004), str(0x1D008)), "only a ShimTile's BDs address DRAM, in word 1"),
        (push(COMPUTE, "MM2S", 0, repeats=256), "has repeat_count = 256"),
        (push(COMPUTE, "MM2S", 0, channel=2), "has channel 2"),
    ],
    ids=range(12),
)  # fmt: skip
def test_what_a_bd_cannot_hold_or_is_not_modelled_is_refused(commands, message):
    with pytest.raises(tegula.TegulaError, match=re.escape(message)) as caught:
        tegula.simulate(design(COMPUTE, commands, RING, is_filled=True))
    assert caught.value.place
    assert not isinstance(caught.value, tegula.DesignFault)


@pytest.mark.parametrize("step", [0, 8])
def test_the_advice_for_too_many_equal_tasks_works(step):
    def fills(count, **changes):
        bds = (replace(Bd(0, n * step, 4), **changes) for n in range(count))
        texts = (configure(f"t{n}", "shim", "MM2S", "x", [bd]) for n, bd in enumerate(bds))
        return "".join(texts).replace("{bd_id = 0 : i32}", "")

    with pytest.raises(tegula.DesignFault, match="20 tasks of MM2S 0") as caught:
        run(design(COMPUTE, fills(20)))
    advice = re.search(
        r"\{(repeat_count = \d+) : i32}(?: and the dimensions (.*]))?", str(caught.value)
    )
    task = fills(1).replace("repeat_count = 0", advice[1])
    task = task.replace(", 0, 4)", f", 0, 4, {advice[2]})") if step else task
    y, _ = run(design(COMPUTE, task + start("t0") + relay(80) + drain(80)))
    assert y[:80].tolist() == [n * step + k + 1 for n in range(20) for k in range(4)]
