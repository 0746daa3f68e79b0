"""`tegula.dialects.aie` and `tegula.passes.aie`, as a user's pass would use them."""

import numpy as np
import pytest
from harness import ROOT, assert_round_trips, graph_module, listing_of, parse, run
from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, ModuleOp, i32
from xdsl.ir import Block, Region

import tegula
from tegula.dialects import aie
from tegula.dialects.aie import Dim, Direction, FifoPort, LockAction, Position
from tegula.passes import TegulaError, ops_in
from tegula.passes.aie import TileUsage, chains_of, core_on, ends_of, ends_on, position_of

DESIGN = """!half = memref<8xi32>
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %south = aie.tile(0, 2)
  %north = aie.tile(0, 3)
  %far = aie.tile(2, 2)
  %table = aie.buffer(%south) : memref<3xi8>
  aie.objectfifo @in(%shim, {%mem}, 3 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @left(%mem, {%south, %far}, 5 : i32) : !aie.objectfifo<!half>
  aie.objectfifo @right(%mem, {%far}, 1 : i32) : !aie.objectfifo<!half>
  aie.objectfifo.link [@in] -> [@left, @right]([] [0, 8])
  aie.objectfifo @shared(%south, {%north}, 4 : i32) : !aie.objectfifo<!half>
  aie.core(%south) {
    %a, %b = aie.objectfifo.acquire @left(Consume, 2) : !half, !half
    %c = aie.objectfifo.acquire @shared(Produce, 1) : !half
    aie.objectfifo.release @left(Consume, 1)
    aie.objectfifo.release @left(Consume, 1)
    aie.objectfifo.release @shared(Produce, 1)
    aie.end
  } {stack_size = 2048 : i32}
  aie.core(%north) {
    %a, %b, %c = aie.objectfifo.acquire @shared(Consume, 3) : !half, !half, !half
    aie.end
  }
}"""


def ends_in(module):
    return {fifo.sym_name.data: ends_of(fifo) for fifo in ops_in(module, aie.FifoOp)}


def depths(module):
    return {name: [end.depth for end in ends] for name, ends in ends_in(module).items()}


def test_the_ends_of_fifos():
    ends = ends_in(module := parse(DESIGN))
    assert depths(module) == {"in": [0, 3], "left": [3, 3, 5], "right": [3, 1], "shared": [4, 4]}
    producer, south, far = ends["left"]
    assert producer.link is ends["in"][1].link is ops_in(module, aie.LinkOp)[0]
    assert (producer.owner, south.owner, south.link) == (ends["in"][1], south, None)
    assert [len(each) for each in (south.acquires, south.releases, far.acquires)] == [1, 2, 0]
    assert south.acquires[0].resolve() is south.fifo
    assert [end.owner for end in ends["shared"]] == [ends["shared"][0]] * 2
    assert south.uses_dma and not ends["shared"][0].uses_dma
    assert ends_on(south.tile) == [south, ends["shared"][0]]
    assert core_on(far.tile) is None


@pytest.mark.parametrize(
    ("name", "number", "changed"),
    [
        ("left", 1, {"left": [3, 6, 5]}),
        ("right", 0, {"in": [0, 6], "left": [6, 3, 5], "right": [6, 1]}),
        ("shared", 1, {"shared": [6, 6]}),
    ],
)
def test_a_depth_changes_only_for_the_ends_that_share_buffers(name, number, changed):
    before = depths(module := parse(DESIGN))
    ends_in(module)[name][number].set_depth(6)
    assert depths(module) == before | changed
    assert_usage_is_foreseen(module)


@pytest.mark.parametrize(
    ("name", "number", "depth", "message"),
    [
        ("in", 0, 2, "the producer of @in is on a ShimTile"),
        ("left", 2, 0, "a consumer of @left needs a depth of at least 1, but is given 0"),
        ("shared", 0, 2, "needs a depth of at least 3"),
    ],
)
def test_a_wrong_depth_is_refused(name, number, depth, message):
    with pytest.raises(TegulaError, match=message):
        ends_in(parse(DESIGN))[name][number].set_depth(depth)


def test_a_tile_that_is_not_placed_says_so():
    module = parse(DESIGN.replace("aie.tile(2, 2)", "aie.logical_tile<CoreTile>(?, ?)"))
    with pytest.raises(TegulaError, match="until 'place-tiles' has run"):
        TileUsage(ends_in(module)["right"][1].tile).free_bytes  # noqa: B018
    with pytest.raises(
        TegulaError, match=r"test.mlir:7:3: .* needs 'place-tiles' to place this tile"
    ):
        tegula.apply(module, "lower-objectfifos")


def assert_usage_is_foreseen(module):
    """Only the counters of the cores are an upper bound."""
    usages = [TileUsage(tile.result) for tile in ops_in(module, aie.TileOp)]
    spare = [16 * sum(bool(x.acquires or x.releases) for x in ends_on(u.tile)) for u in usages]

    def figures():
        return [(u.free_bytes, *map(u.free_channels, Direction)) for u in usages]

    foreseen = figures()
    tegula.apply(module, "lower-objectfifos")
    for (free, *channels), (actual, *left), slack in zip(foreseen, figures(), spare, strict=True):
        assert free <= actual <= free + slack
        assert channels == left


def test_the_usage_of_a_tile():
    south = TileUsage(ends_in(module := parse(DESIGN))["left"][1].tile)
    assert south.used_bytes == 4 + 3 * 32 + 4 * 32 + 2 * 16 + 2048
    assert [south.free_channels(way) for way in (Direction.S2MM, Direction.MM2S)] == [1, 2]
    assert_usage_is_foreseen(module)


def derived_design(*, dedicated=False):
    """Of a matrix product, with its FIFOs."""
    module = graph_module(lambda a, b: a.op("matmul", b), "128x128xi8", "128x128xi8")
    passes = tegula.pipeline("force-npu,npu1")
    passes = passes.insert("npu-dedicate{always=true}", before="npu-pad") if dedicated else passes
    tegula.apply(module, passes.stop(before="lower-objectfifos"))
    return module


def test_usage_is_foreseen_for_designs_of_irons_and_of_ours():
    tegula.apply(module := tegula.read(ROOT / "tests/designs/iron.mlir"), "place-tiles")
    assert_usage_is_foreseen(module)
    module = derived_design(dedicated=True)
    assert len(ops_in(module, aie.LinkOp)) > 4
    assert_usage_is_foreseen(module)
    assert_usage_is_foreseen(derived_design())


def test_the_tutorials_pass_deepens_a_derived_design(monkeypatch):
    monkeypatch.setattr(tegula.passes, "register", lambda *_, **__: None, raising=False)
    double_buffer = listing_of("writing-an-aie-pass.md", "buffering.py")["double_buffer"]
    for ends in ends_in(module := derived_design()).values():
        for end in (end for end in ends if end.acquires):
            end.set_depth(1)
    tegula.apply(module, double_buffer)
    assert {end.depth for ends in ends_in(module).values() for end in ends if end.acquires} == {2}
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 128, 128), np.int8)
    (c,) = run(tegula.compile(module, target="npu1"), a, b)
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b)


ROW, X = MemRefType(i32, [8]), np.arange(8, dtype=np.int32)


def region(*ops):
    return Region(Block(ops))


def assert_gives(ops, commands, expected):
    """`commands` takes the sequence's input and output."""
    block = Block(arg_types=[ROW, ROW])
    block.add_ops(commands(*block.args))
    device = aie.DeviceOp("npu2", body=region(*ops, aie.SequenceOp("run", Region(block))))
    assert_round_trips(module := ModuleOp([device]))
    result = tegula.simulate(module, {"arg0": X}, strict=True)
    np.testing.assert_array_equal(result.outputs["arg1"], expected)


def test_a_design_of_fifos_is_built_with_the_constructors():
    shim, core = aie.TileOp(Position(0, 0)), aie.LogicalTileOp("compute", column=0)
    ends = [aie.Endpoint(shim.result, 2), aie.Endpoint(core.result, 2)]
    arriving, leaving = aie.FifoOp("in", ends, ROW), aie.FifoOp("out", ends[::-1], ROW)
    x, y = aie.AcquireOp(arriving, FifoPort.CONSUME), aie.AcquireOp(leaving, FifoPort.PRODUCE)
    releases = aie.ReleaseOp(arriving, FifoPort.CONSUME), aie.ReleaseOp("out", FifoPort.PRODUCE)
    body = region(x, y, memref.CopyOp(x.held[0], y.held[0]), *releases, aie.EndOp())

    def commands(x, y):
        task = aie.ConfigureForOp(
            "out", region(aie.DmaBdOp(y, 0, 8), aie.EndOp()), issue_token=True
        )
        send = aie.MemcpyOp(x, 0, (Dim(4, 1), Dim(2, 4)), "in", 5)
        return [send, task, aie.StartTaskOp(task.task), aie.AwaitTaskOp(task.task)]

    ops = [shim, core, arriving, leaving, aie.CoreOp(core.result, body)]
    assert_gives(ops, commands, X.reshape(2, 4).T.ravel())
    with pytest.raises(TegulaError, match="an acquire of @in needs the FifoOp"):
        aie.AcquireOp("in", FifoPort.CONSUME)


def test_a_design_of_channels_is_built_with_the_constructors():
    tiles = [aie.TileOp(Position(0, row)) for row in (0, 1)]
    shim, mem = (tile.result for tile in tiles)
    buffer, free, full = aie.BufferOp(mem, ROW).named("row"), aie.LockOp(mem, 1), aie.LockOp(mem, 0)

    def channel(direction, takes, gives):
        acquire = aie.UseLockOp(takes.result, LockAction.ACQUIRE)
        release = aie.UseLockOp(gives.result, LockAction.RELEASE)
        return aie.DmaOp(direction, 0, [region(acquire, aie.DmaBdOp(buffer.result, 0, 8), release)])

    channels = channel(Direction.S2MM, free, full), channel(Direction.MM2S, full, free)
    program = aie.MemTileDmaOp(mem, region(*channels, aie.EndOp()))
    route = aie.PacketFlowOp(3, [aie.PacketSourceOp(shim, 0), aie.PacketDestOp(mem, 0)])

    def commands(x, y):
        (bd := aie.DmaBdOp(x, 0, 8)).packet = aie.PacketAttr((0, 3))
        send = aie.ConfigureOp(shim, Direction.MM2S, 0, region(bd, aie.EndOp()))
        body = region(aie.DmaBdOp(y, 0, 8), aie.EndOp())
        receive = aie.ConfigureOp(shim, Direction.S2MM, 0, body, issue_token=True)
        starts = [aie.StartTaskOp(task.task) for task in (send, receive)]
        return [send, receive, *starts, aie.SyncOp(receive.channel), aie.FreeTaskOp(send.task)]

    flow = aie.FlowOp(mem, 0, shim, 0)
    assert_gives([*tiles, buffer, free, full, route, flow, program], commands, X)
    assert (
        chains_of(program)[1].channel
        == flow.channels[0]
        == aie.ChannelId(position_of(mem), Direction.MM2S, 0)
    )
