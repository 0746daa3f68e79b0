"""Raw writes to memory, locks and controls, from the runtime sequence and by control packets."""

import re
from itertools import chain

import numpy as np
import pytest
from npu.raw_designs import (
    BUFFER_ADDRESS,
    COMPUTE,
    LOCK_BASE,
    MEMORY,
    SHIM,
    TYPE,
    WORDS,
    Bd,
    X,
    at,
    configure,
    design,
    drain,
    push,
    run,
    start,
    write,
    write_bd,
)

import tegula
from tegula.driver.text import read_module, write_text


def send(count, buffer="buffer", offset=0):
    task = configure("send", "tile", "MM2S", buffer, [Bd(0, offset, count)])
    return task + start("send") + drain(count)


def test_memory_is_written_by_each_kind_of_address_in_both_spellings():
    commands = f"""
      %words = memref.get_global @words : memref<3xi32>
      aiex.npu.blockwrite(%words) {{buffer = @data, address = 1 : ui32}} : memref<3xi32>
      {write(COMPUTE, BUFFER_ADDRESS + 12, 0xAB00, mask=0xFF00)}
      aiex.npu.write32 {{address = {2 << 20 | BUFFER_ADDRESS + 16} : ui32, value = 0xFFFFFFFF : ui32}}
      %five = arith.constant 5 : i32
      %seven = arith.constant 7 : i32
      %one = arith.constant 1 : i32
      scf.for %n = %five to %seven step %one : i32 {{
        %square = arith.muli %n, %n : i32
        aiex.npu.write32(%n, %square) {{buffer = @data}} : i32, i32
        aiex.npu.maskwrite32(%n, %one, %one) {{buffer = @data}} : i32, i32, i32
      }}
      aiex.control_packet {{address = {2 << 20 | BUFFER_ADDRESS + 28} : ui32, opcode = 0 : i32, stream_id = 0 : i32, data = array<i32: -7, 8>}}
      {send(10)}"""
    words = 'memref.global "private" constant @words : memref<3xi32> = dense<[-1, 20, 0x1234]>'
    text = design(COMPUTE, commands, words, is_filled=True)
    for spelling in (text, write_text(read_module(text, "design"))):
        y, kinds = run(spelling)
        assert (y[:10].tolist(), kinds) == ([1, -1, 20, 0xAB34, -1, 25, 37, -7, 8, 10], set())


def test_a_patch_and_a_push_take_values():
    commands = f"""{write_bd(SHIM, Bd(1, 0, 2))}
      %c = arith.constant 1 : i32
      %one = arith.muli %c, %c : i32
      %eight = arith.constant 8 : i32
      %plus = arith.muli %one, %eight : i32
      %base = arith.constant 0x1D01C : i32
      %word = arith.addi %base, %plus : i32
      aiex.npu.address_patch(%plus : i32) addr %word : i32 {{addr = 0 : ui32, arg_idx = 1 : i32}}
      aiex.npu.push_queue(0, 0, S2MM : 0) bd_id %one repeat %one {{issue_token = true}} : i32, i32
      {write_bd(COMPUTE, Bd(0, 0, 4))} {push(COMPUTE, "MM2S", 0)}
      aiex.npu.dma_wait {{symbol = @out}}"""
    text = design(COMPUTE, commands, "aie.shim_dma_allocation @out(%shim, S2MM, 0)", is_filled=True)
    assert run(write_text(read_module(text, "design")))[0][:5].tolist() == [0, 0, 3, 4, 0]


def test_free_memory_keeps_what_is_written_to_it():
    read = write_bd(COMPUTE, Bd(0, WORDS, 2)) + push(COMPUTE, "MM2S", 0) + drain(2)
    first, second = (write(COMPUTE, BUFFER_ADDRESS + 4 * (WORDS + n), 7 + n) for n in (0, 1))
    y, kinds = run(design(COMPUTE, first + second + read))
    assert (y[:2].tolist(), kinds) == ([7, 8], set())
    assert run(design(COMPUTE, first + read))[1] == {"never-written"}


def test_an_address_that_depends_on_the_allocation_scheme_needs_it_named():
    buffers = "".join(f"%{x} = aie.buffer(%tile) : {TYPE} = dense<0>\n" for x in "ab")
    commands = write(COMPUTE, 4 * WORDS, 5) + send(1, "b")
    text = design(COMPUTE, commands, buffers)
    with pytest.raises(
        tegula.TegulaError, match="with basic-sequential it is byte 0 of buffer 'b'"
    ):
        run(text)
    assert run(text, alloc_scheme="basic-sequential")[0][0] == 5
    assert run(text, alloc_scheme="bank-aware")[0][0] == 0


def test_the_hardwares_trace_is_ignored_with_its_transfer():
    route = """aie.packet_flow(1) {
      aie.packet_source<%tile, Trace : 0>
      aie.packet_dest<%shim, DMA : 1>
    }"""
    timers = write(COMPUTE, 0x34000, 1) + write(MEMORY, 0x940D0, 2) + write(SHIM, 0x31000, 3)
    transfer = write_bd(SHIM, Bd(3, 0, 8192), 4) + push(SHIM, "S2MM", 3, channel=1)
    for commands, declarations in (timers, ""), (transfer, route):
        y, kinds = run(design(COMPUTE, commands + send(WORDS), declarations, is_filled=True))
        assert (y.tolist(), kinds) == (X.tolist(), {"ignored"})


COUNTER = f"""aie.core(%tile) {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %n = memref.load %buffer[%zero] : {TYPE}
  %more = arith.addi %n, %one : i32
  memref.store %more, %buffer[%zero] : {TYPE}
  aie.use_lock(%lock0, Release, 1)
  LAST
  aie.end
}}
aie.mem(%tile) {{
  %0 = aie.dma(MM2S, 0) [{{ {Bd(0, 0, 1, acquire=(0, 1)).text("buffer")} }}]
  aie.end
}}"""
ENDS = COUNTER.replace("LAST", "")
WAITS = COUNTER.replace(
    "LAST", "aie.use_lock(%lock1, AcquireGreaterEqual, 1)\naie.use_lock(%lock0, Release, 1)"
)
RESET = "aiex.core_reset(%tile)\n"
ENABLE, DISABLE = (write(COMPUTE, 0x32000, bit, mask=1) for bit in (1, 0))
RELEASE = write(COMPUTE, LOCK_BASE[COMPUTE] + 0x10, 1)


@pytest.mark.parametrize(
    ("core", "commands", "second"),
    [
        (ENDS, RESET + ENABLE, 3),
        (ENDS, RESET, None),
        (WAITS, RESET, 3),
        (WAITS, write(COMPUTE, 0x32000, 3), None),
        (WAITS, DISABLE + RELEASE, None),
        (WAITS, DISABLE + RELEASE + ENABLE, 2),
        (WAITS, DISABLE + RESET + ENABLE, 3),
    ],
    ids=range(7),
)
def test_a_core_is_stopped_and_reset(core, commands, second):
    text = design(COMPUTE, drain(1) + commands + drain(1, offset=1), core, is_filled=True)
    if second is None:
        with pytest.raises(tegula.DesignFault, match=r"enables it|end of its reset"):
            run(text)
    else:
        y, kinds = run(text)
        assert (y[:2].tolist(), kinds) == ([2, second], set())


def test_a_hang_knows_that_a_later_write_would_release_the_lock():
    with pytest.raises(tegula.DesignFault, match="the runtime sequence, which closes the circle"):
        run(design(COMPUTE, drain(2) + RELEASE, WAITS, is_filled=True))


def test_a_channels_reset_drops_its_tasks():
    stuck = write_bd(MEMORY, Bd(1, 9, 2, acquire=(0, 1))) + push(MEMORY, "MM2S", 1) * 5
    rest = write(MEMORY, LOCK_BASE[MEMORY], 5) + send(2)
    y, kinds = run(
        design(MEMORY, stuck + "aiex.dma_channel_reset(%tile, MM2S, 0)\n" + rest, is_filled=True)
    )
    assert (y[:2].tolist(), kinds) == ([1, 2], set())
    with pytest.raises(tegula.DesignFault, match="is held in reset"):
        run(design(MEMORY, write(MEMORY, 0xA0630, 2) + rest))


def test_a_stand_in_reads_its_tiles_registers_once_the_bus_is_enabled():
    def peek(data, registers):
        data[:] = registers(LOCK_BASE[COMPUTE] + 0x50)

    core = f"""func.func private @peek({TYPE})
    %five = aie.lock(%tile, 5) {{init = 33 : i32}}
    aie.core(%tile) {{
      aie.use_lock(%lock1, AcquireGreaterEqual, 1)
      func.call @peek(%buffer) : ({TYPE}) -> ()
      aie.use_lock(%lock0, Release, 1)
      aie.end
    }}"""
    commands = RELEASE + write_bd(COMPUTE, Bd(0, 0, 1, acquire=(0, 1))) + push(COMPUTE, "MM2S", 0)
    text = design(COMPUTE, write(COMPUTE, 0x32038, 1) + commands + drain(1), core)
    assert run(text, kernels={"peek": peek})[0][0] == 33
    with pytest.raises(tegula.DesignFault, match="its processor bus is not enabled"):
        run(design(COMPUTE, commands + drain(1), core), kernels={"peek": peek})


def header(address, count=1, opcode=0, answer=0):
    word = answer << 24 | opcode << 22 | (count - 1) << 20 | address
    return word if word.bit_count() % 2 else word | 1 << 31


def route(id, source, dest):
    return f"aie.packet_flow({id}) {{\naie.packet_source<{source}>\naie.packet_dest<{dest}>\n}}\n"


INWARD = route(27, "%shim, DMA : 0", "%tile, TileControl : 0")
OUTWARD = route(9, "%tile, TileControl : 0", "%shim, DMA : 0")


def controlled(packets, count, routes=INWARD + OUTWARD, device="npu1", after="", **options):
    """Each of `packets` is sent by a BD of its own. The tile answers with `count` words."""
    commands, offset = "", 0
    for packet in packets:
        commands += f"""aiex.npu.dma_memcpy_nd(%x[0, 0, 0, {offset}][1, 1, 1, {len(packet)}][0, 0, 0, 1],
            packet = <pkt_id = 27, pkt_type = 0>) {{id = 0, metadata = @in, issue_token = true}} : {TYPE}
          aiex.npu.dma_wait {{symbol = @in}}\n"""
        offset += len(packet)
    routes += "aie.shim_dma_allocation @in(%shim, MM2S, 0)"
    text = design(COMPUTE, commands + after + drain(count), routes, device=device, is_filled=True)
    words = np.pad(np.array([*chain(*packets)], np.uint32), (0, WORDS - offset)).view(np.int32)
    y, kinds = run(re.sub(r"aie\.flow.*", "", text), {"arg0": words}, **options)
    return y[:count].tolist(), kinds


STORE = [header(BUFFER_ADDRESS + 4, 2), 70, 80]
LOAD = [header(BUFFER_ADDRESS, 4, opcode=1, answer=9)]


def test_control_packets_write_and_read():
    lock = LOCK_BASE[COMPUTE] + 0x10
    packets = [STORE, [header(lock), 41], LOAD, [header(lock, opcode=1, answer=9)]]
    assert controlled(packets, 5) == ([1, 70, 80, 4, 41], set())
    assert controlled(packets, 5, OUTWARD, ctrl_pkt_overlay=True) == ([1, 70, 80, 4, 41], set())


def test_npu2_takes_several_control_packets_from_one_bd():
    assert controlled([[*STORE, 27, *LOAD]], 4, device="npu2")[0] == [1, 70, 80, 4]


def test_control_packets_write_a_bd_and_push_it():
    words = Bd(2, 5, 3).words(COMPUTE)
    words[1] = 1 << 30 | 4 << 19  # As a packet with the id 4.
    packets = [
        [header(0x1D040, 4), *words[:4]],
        [header(0x1D050, 2), *words[4:]],
        [header(0x1DE14), 2],
    ]
    routes = INWARD + route(4, "%tile, DMA : 0", "%shim, DMA : 0")
    assert controlled(packets, 3, routes) == ([6, 7, 8], set())


def test_the_op_for_a_control_packet_reads_too():
    fields = "opcode = 1 : i32, stream_id = 9 : i32, length = 2 : i32"
    read = f"aiex.control_packet {{address = {2 << 20 | BUFFER_ADDRESS + 8} : ui32, {fields}}}\n"
    assert controlled([], 2, OUTWARD, after=read) == ([3, 4], set())


@pytest.mark.parametrize(
    ("packet", "message"),
    [
        ([LOAD[0] ^ 1 << 31], "whose parity is not odd"),
        (STORE[:2], "ends before all the words that it needs have come"),
        ([*STORE, 0], "npu1 needs a BD for each packet"),
        ([header(0, opcode=3)], "has the opcode 3, which is not modelled"),
        ([header(0x20000), 0], "a control packet to tile (0, 2) addresses the program memory"),
        ([header(0x1D000, opcode=1)], "only reads of memory and locks are modelled"),
        ([header(BUFFER_ADDRESS, opcode=1, answer=3)], "sends the packet id 3, but has routes only for [9]"),
    ],
)  # fmt: skip
def test_a_bad_control_packet_is_named(packet, message):
    with pytest.raises(tegula.TegulaError, match=re.escape(message)):
        controlled([packet], 1)


FIFO = "aie.objectfifo @f(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<4xi32>>"


@pytest.mark.parametrize(
    ("commands", "declarations", "message"),
    [
        (write(COMPUTE, 0x3F004, 1), "", "addresses the stream switch's configuration, at 0x3f004"),
        (write(COMPUTE, 0x1D018, 0), "", "0x1d018 of tile (0, 2), where no memory or register"),
        (write(COMPUTE, 2, 0), "", "which is not a multiple of 4"),
        (write(COMPUTE, 0x1DE00, 1 << 16), "", "sets finish_on_tlast in DMA_S2MM_0_Ctrl of tile (0, 2)"),
        (write(COMPUTE, LOCK_BASE[COMPUTE], 64), "", "sets the bits 0x40 of Lock0_Value"),
        (write(6, 0, 0), "", "has row 6"),
        (write(COMPUTE, 0, 0).replace("column = 0 : i32,", ""), "", "needs both 'column' and 'row'"),
        (write(COMPUTE, WORDS, 0).replace(at(COMPUTE), "buffer = @data"), "", "writes words 256 to 256 of buffer 'data'"),
        (write(COMPUTE, 0x3FC, 0), ENDS, "in its core's stack of 0x400 bytes"),
        (ENABLE, "", "enables the core of tile (0, 2), which has no 'aie.core'"),
        ("aiex.core_reset(%shim)", "", "needs a CompTile"),
        ("aiex.dma_channel_reset(%shim, MM2S, 0)", "", "a ShimTile's channels have no reset"),
        (write(COMPUTE, 0x4000, 0), FIFO, "mlir-aie may put the tile's FIFOs elsewhere"),
        (write(COMPUTE, LOCK_BASE[COMPUTE] + 0x20, 0), FIFO, "may number the locks of a tile with FIFOs"),
        (write(COMPUTE, 0x1D000, 0), FIFO, "may number the BDs of a tile with FIFOs"),
        ("", "%far = aie.external_buffer : memref<4xi32>", "reaches only the runtime sequence's arguments"),
    ],
    ids=range(16),
)  # fmt: skip
def test_what_is_not_modelled_or_not_known_is_refused(commands, declarations, message):
    with pytest.raises(tegula.TegulaError, match=re.escape(message)) as caught:
        tegula.simulate(design(COMPUTE, commands, declarations))
    assert caught.value.place


def test_the_host_may_allocate_more_than_an_argument_declares():
    text = design(
        COMPUTE, send(4).replace("0, 4) {bd_id = 15", "300, 4) {bd_id = 15"), is_filled=True
    )
    with pytest.raises(tegula.TegulaError, match="reaches elements 300 to 303"):
        run(text)
    assert run(text, host_buffers={"arg1": 304})[0][300:].tolist() == [1, 2, 3, 4]
    with pytest.raises(tegula.TegulaError, match="unknown buffer argument 'arg7'"):
        run(text, host_buffers={"arg7": 304})
