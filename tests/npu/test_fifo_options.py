"""The options of object FIFOs mean what they mean in mlir-aie."""

import numpy as np
import pytest
from harness import assert_round_trips, parse

import tegula
from tegula.dialects import aie
from tegula.driver.npu.fifo_diagnosis import fifo_warnings
from tegula.passes.aie import TileUsage, chains_of, ends_of
from tegula.passes.aie.lower_fifos import LowerObjectFifos
from tegula.support.corrections.verifier import verify
from tegula.support.ir.rewriting import ops_in

TILES = {"shim": (0, 0), "mem": (0, 1), "a": (0, 2), "b": (0, 3), "c": (0, 4), "far": (2, 4)}
TILES |= {f"{kind}{n}": (n, row) for n in (1, 2, 3) for row, kind in enumerate(("shim", "mem"))}
X = np.arange(1, 33, dtype=np.int32)
TRANSPOSE = "[<size = 2, stride = 1>, <size = 4, stride = 2>]"
PADS = "padDimensions = #aie<bd_pad_layout_array[<const_pad_before = 1, const_pad_after = 3>]>"


def fifo(name, producer, consumer, size=8, depth="2 : i32", options="", tail=""):
    type = f"!aie.objectfifo<memref<{size}xi32>>"
    ends = f"%{producer}, {{%{consumer}}}"
    return f"aie.objectfifo @{name}({ends}, {depth}) {{{options}}} : {type} {tail}"


def link(inputs, outputs, offsets="[] []"):
    return f"aie.objectfifo.link [{inputs}] -> [{outputs}]({offsets})"


def copying(tile, source, destination, size=8):
    type = f"memref<{size}xi32>"
    return f"""aie.core(%{tile}) {{
      affine.for %n = 0 to 1000 {{
        %from = aie.objectfifo.acquire @{source}(Consume, 1) : {type}
        %to = aie.objectfifo.acquire @{destination}(Produce, 1) : {type}
        affine.for %i = 0 to {size} {{
          %value = memref.load %from[%i] : {type}
          memref.store %value, %to[%i] : {type}
        }}
        aie.objectfifo.release @{source}(Consume, 1)
        aie.objectfifo.release @{destination}(Produce, 1)
      }}
      aie.end
    }}"""


def design(*lines):
    tiles = (f"%{name} = aie.tile{position}" for name, position in TILES.items())
    return "\n".join(["aie.device(npu2) {", *tiles, *lines, "}"])


def run(*lines, sent=32, received=32):
    """The sequence sends the start of `X` to @in, and gives what it receives from @out."""

    def memcpy(buffer, name, count, id):
        access = f"%{buffer}[0, 0, 0, 0][1, 1, 1, {count}][0, 0, 0, 1]"
        attributes = f"{{id = {id} : i64, metadata = @{name}}}"
        return f"aiex.npu.dma_memcpy_nd({access}) {attributes} : memref<{count}xi32>"

    text = design(
        *lines,
        f"aie.runtime_sequence(%x: memref<{sent or 1}xi32>, %y: memref<{received}xi32>) {{",
        memcpy("x", "in", sent, 0) if sent else "",
        memcpy("y", "out", received, 1),
        "aiex.npu.dma_wait {symbol = @out} }",
    )
    return tegula.simulate(text, {"arg0": X[: sent or 1]}).outputs["arg1"].tolist()


def device_of(*lines):
    return ops_in(parse(design(*lines)), aie.DeviceOp)[0]


def lowered(*lines):
    LowerObjectFifos().convert(device := device_of(*lines))
    verify(device.parent_op())
    return device


def placed(device, kind, prefix):
    """The tiles of the buffers or the locks whose names start so."""
    named = (op for op in ops_in(device, kind) if op.sym_name)
    return [tuple(op.position) for op in named if op.sym_name.data.startswith(prefix)]


def test_all_options_round_trip():
    options = f"{PADS}, padValue = 7 : i32, cons_dma_channels = array<i32: 1>"
    tail = "-> !aie.objectfifo<memref<4xi32>> = [dense<1> : memref<8xi32>]"
    producer = "mem dimensionsToStream [<size = 4, stride = 1>]"
    text = design(
        fifo("f", producer, "a", depth="1 : i32", options=options, tail=tail),
        fifo("g", "a", "b"),
        "aie.objectfifo.allocate @g(%b)",
    )
    assert_round_trips(parse(text))


def test_an_allocation_moves_the_shared_buffers_and_locks():
    lines = [fifo("in", "shim", "b"), fifo("loop", "b", "b"), "aie.objectfifo.allocate @loop(%c)"]
    before = device_of(*lines)
    home = ends_of(ops_in(before, aie.FifoOp)[1])[1].home
    assert (home.name_hint, TileUsage(home).used_bytes) == ("c", 64)
    device = lowered(*lines)
    assert (
        placed(device, aie.BufferOp, "loop") == placed(device, aie.LockOp, "loop") == [(0, 4)] * 2
    )


def test_a_linked_fifo_with_an_allocation_shares_the_links_buffers():
    lines = [
        *(fifo("in", "shim", "a"), fifo("mid", "a", "b"), fifo("out", "b", "shim")),
        *(link("@in", "@mid"), "aie.objectfifo.allocate @mid(%a)", copying("b", "mid", "out")),
    ]
    assert run(*lines) == X.tolist()
    device = lowered(*lines)
    assert not placed(device, aie.BufferOp, "mid") and len(ops_in(device, aie.FlowOp)) == 2


def test_shared_memory_has_the_producers_depth():
    assert len(placed(lowered(fifo("f", "a", "b", depth="[2, 4]")), aie.BufferOp, "f")) == 2


def test_consumers_may_take_smaller_objects():
    smaller = "-> !aie.objectfifo<memref<2xi32>>"
    lines = [
        *(fifo("in", "shim", "a"), fifo("mid", "a", "b", tail=smaller)),
        *(fifo("out", "b", "shim", 2), copying("a", "in", "mid"), copying("b", "mid", "out", 2)),
    ]
    assert run(*lines) == X.tolist()


def test_padding_takes_the_pad_value():
    producer = "mem dimensionsToStream [<size = 4, stride = 1>]"
    padded = fifo("out", producer, "shim", options=f"{PADS}, padValue = -7 : i32")
    result = run(fifo("in", "shim", "mem", 4), padded, link("@in", "@out"), sent=8, received=16)
    assert (
        result == np.pad(X[:8].reshape(2, 4), [(0, 0), (1, 3)], constant_values=-7).ravel().tolist()
    )


CONSTANTS = "= [dense<[1, 2]> : memref<2xi32>, dense<[3, 4]> : memref<2xi32>]"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("iter_count = 3 : i32", [1, 2, 3, 4] * 3),
        ("iter_count = 2 : i32, repeat_count = 2 : i32", [1, 2, 1, 2, 3, 4, 3, 4] * 2),
        ("disable_synchronization = true", [1, 2, 3, 4] * 5),
    ],
)
def test_constants_are_sent_again_where_no_lock_holds_them_back(options, expected):
    constants = fifo("out", "mem", "shim", 2, options=options, tail=CONSTANTS)
    assert run(constants, sent=0, received=len(expected)) == expected


def test_without_synchronisation_cores_only_go_round_the_buffers():
    free = fifo("in", "a", "b", 2, options="disable_synchronization = true", tail=CONSTANTS)
    lines = free, fifo("out", "b", "shim", 2), copying("b", "in", "out", 2)
    assert run(*lines, sent=0, received=12) == [1, 2, 3, 4] * 3
    assert not placed(lowered(*lines), aie.LockOp, "in")


def test_a_links_output_with_initial_values_sends_those_first():
    lines = fifo("in", "shim", "mem", 2), fifo("out", "mem", "shim", 2, tail=CONSTANTS)
    assert run(*lines, link("@in", "@out"), sent=2, received=6) == [1, 2, 3, 4, 1, 2]


@pytest.mark.parametrize(("tile", "expected"), [("mem", X[:16]), ("a", X.reshape(4, 8)[:, :4])])
def test_only_a_memtile_sends_a_larger_linked_object_whole(tile, expected):
    lines = fifo("in", "shim", tile), fifo("out", tile, "shim", 4), link("@in", "@out")
    assert run(*lines, sent=16 if tile == "mem" else 32, received=16) == expected.ravel().tolist()


def test_pinned_channels_are_reserved_before_others_are_chosen():
    pins = "prod_dma_channel = 0 : i32, cons_dma_channels = array<i32: 1>"
    device = lowered(fifo("first", "mem", "a"), fifo("pinned", "mem", "b", options=pins))
    flows = ops_in(device, aie.FlowOp)
    assert [[end.number for end in flow.channels] for flow in flows] == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("who", "bundles", "owners"),
    [(0, ["Core", "DMA"], {(2, 4)}), (1, ["DMA", "Core"], {(0, 2)}), (2, ["Core", "Core"], set())],
)
def test_an_end_at_a_stream_port_has_no_buffers(who, bundles, owners):
    options = f"aie_stream = {who} : i32, aie_stream_port = 0 : i32"
    device = lowered(fifo("f", "a", "far", options=options))
    (flow,) = ops_in(device, aie.FlowOp)
    assert [end.bundle for end in flow.channels] == bundles
    assert set(placed(device, aie.BufferOp, "f")) == owners


def test_a_core_reads_and_writes_fifos_at_its_stream_ports():
    def port(who):
        return f"aie_stream = {who} : i32, aie_stream_port = 0 : i32"

    core = """aie.core(%a) {
      %port = arith.constant 0 : i32
      affine.for %n = 0 to 32 {
        %word = aie.get_stream(%port : i32) : i32
        %twice = arith.addi %word, %word : i32
        aie.put_stream(%port : i32, %twice : i32)
      }
      aie.end
    }"""
    lines = fifo("in", "shim", "a", options=port(1)), fifo("mid", "a", "mem", options=port(0))
    lines += fifo("out", "mem", "shim"), link("@mid", "@out"), core
    assert run(*lines) == (2 * X).tolist()


def kilobytes(name, column, size, depth=1):
    return fifo(name, f"shim{column}", f"mem{column}", size * 256, f"{depth} : i32")


def test_the_largest_buffers_choose_their_neighbours_first():
    lines = kilobytes("small", 1, 250, 2), kilobytes("large", 2, 300, 2), kilobytes("wall", 3, 500)
    device = lowered(*lines)
    assert placed(device, aie.BufferOp, "large") == [(2, 1), (1, 1)]
    assert placed(device, aie.BufferOp, "small") == [(0, 1), (0, 1)]


def test_what_fits_only_in_program_order_fits():
    pools = ("shim", 256, 1), ("shim", 128, 2), ("shim1", 200, 1), ("shim1", 156, 2)
    device = lowered(
        *(fifo(f"f{size}", x, "mem", size * 256, f"{n} : i32") for x, size, n in pools)
    )
    assert placed(device, aie.BufferOp, "f") == [(0, 1)] * 3 + [(1, 1)] * 3


def test_ends_that_spill_get_the_channels_that_reach_a_neighbour():
    small = [fifo(f"small{n}", tile, "mem") for n, tile in enumerate(("a", "b", "c", "far"))]
    device = lowered(*small, fifo("large", "shim", "mem", 300 * 256))
    (program,) = ops_in(device, aie.MemTileDmaOp)
    assert [chain.channel.number for chain in chains_of(program)] == [1, 2, 3, 4, 0]


STREAM = "aie_stream = 0 : i32, aie_stream_port = 0 : i32"
SPLIT = fifo("in", "shim", "mem"), fifo("g", "mem", "b", 4), link("@in", "@f, @g", "[] [0, 4]")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([fifo("f", "shim", "a", options="repeat_count = 2 : i32")], "its producer is a ShimTile"),
        ([fifo("f", "a", "far", options="iter_count = 2 : i32")], "only a MemTile follows"),
        ([fifo("f", "mem", "a", options="iter_count = 257 : i32")], "allows 1 to 256"),
        ([fifo("f", "mem", "a", options="padValue = 1 : i32")], "but no padDimensions"),
        ([fifo("f", "mem", "a", options=PADS)], "a MemTile with dimensionsToStream"),
        ([fifo("f", "shim", "a", options="plio = true")], "plio"),
        ([fifo("f", "a", "b", tail="-> !aie.objectfifo<memref<3xi32>>")], "no whole number"),
        ([fifo("f", "a", "far", options="prod_dma_channel = 2 : i32")], "allows 0 to 1"),
        ([fifo(x, "mem", "a", options="prod_dma_channel = 3 : i32") for x in "fg"], "is in use"),
        ([fifo(x, "a", "far", options=STREAM) for x in "fg"], "Core output 0 .* is in use"),
        ([fifo("f", "mem", "a", options=STREAM)], "of a CompTile's core"),
        ([fifo("f", "a", "far", options="aie_stream = 0 : i32")], "or neither"),
        ([fifo("in", "shim", "a"), fifo("f", "a", "b", options=STREAM), copying("a", "in", "f")], "has no objects"),
        ([fifo("f", "a", "b"), "aie.objectfifo.allocate @f(%c)"], "do not both reach"),
        ([fifo("f", "a", "b"), *["aie.objectfifo.allocate @f(%a)"] * 2], "is the second for @f"),
        ([fifo("f", "a", "b", options="via_DMA = true"), "aie.objectfifo.allocate @f(%a)"], "has via_DMA"),
        ([fifo("f", "mem", "a", 2, tail=CONSTANTS), *SPLIT], "FIFOs with initial values"),
        ([kilobytes("f", 1, 400, 4)], "does not fit"),
    ],
)  # fmt: skip
def test_what_would_have_no_effect_or_cannot_be_is_refused(lines, message):
    with pytest.raises(tegula.TegulaError, match=message):
        lowered(*lines)


SENDS = f"mem dimensionsToStream {TRANSPOSE}"
JOIN = fifo("f", "a", "mem"), fifo("g", "b", "mem"), link("@f, @g", "@out", "[0, 8] []")


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ([fifo("in", "shim", "mem"), fifo("f", SENDS, "a"), link("@in", "@f")], None),
        ([fifo("in", "shim", "mem", 4), fifo("f", SENDS, "a"), link("@in", "@f")], None),
        ([fifo("in", "shim", "mem", 32), fifo("f", SENDS, "a"), link("@in", "@f")], "8 elements is shorter than an object of the linked @in, which its BD moves, 32"),
        ([fifo("out", SENDS, "shim", 16), *JOIN], None),
        ([fifo("out", SENDS, "shim", 12), *JOIN], "longer than a part of @out, which is a BD by itself, 4"),
        ([fifo("f", SENDS, "a"), *SPLIT], "longer than a part of @in"),
        ([fifo("f", SENDS, "a", 16, options=PADS)], None),
        ([fifo("f", SENDS, "a", 8, options=PADS)], "pads to 16 elements"),
        ([fifo("out", "mem", "shim", 16, options="repeat_count = 2 : i32"), *JOIN], "locks right"),
        ([fifo("in", "shim", "a"), fifo("f", "a", "far", 4), link("@in", "@f")], "only 4 of the 8 elements"),
        ([fifo("in", "shim", "a"), fifo("f", "a", "far", depth="1 : i32"), link("@in", "@f")], "only 1 of the 2 buffers"),
        ([fifo("in", "shim", f"a dimensionsFromStream {TRANSPOSE}", depth="[2, 4]"), fifo("f", "a", "b"), copying("a", "in", "f")], "2 buffers, and this run 4"),
        ([fifo("in", "shim", "a"), fifo("f", "a", "b"), copying("a", "in", "f").replace("release @f(Produce, 1", "release @f(Produce, 2")], "releases 2 objects of @f, but acquires 1"),
    ],
)  # fmt: skip
def test_warnings_go_by_the_bds_that_mlir_aie_makes(lines, warning):
    messages = [message for _, _, message in fifo_warnings(device_of(*lines))]
    assert len(messages) == (warning is not None) and all(warning in x for x in messages)
