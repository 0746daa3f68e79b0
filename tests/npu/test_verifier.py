"""Attributes are modelled or refused, and the rules are those of mlir-aie."""

import numpy as np
import pytest
from harness import assert_round_trips, parse

import tegula
from tegula import TegulaError
from tegula.dialects.aie import DeviceOp, MemTileDmaOp, TileOp
from tegula.dialects.aie.allocation import buffer_addresses, lock_ids, static_bd_ids
from tegula.dialects.aie.array import position_of
from tegula.dialects.aie.chains import chains_of
from tegula.support.ir.rewriting import ops_in

TILES = "%shim = aie.tile(0, 0)\n%mem = aie.tile(0, 1)\n%core = aie.tile(0, 2)"
ACQUIRE, RELEASE = "aie.use_lock(%l, AcquireGreaterEqual, 1)", "aie.use_lock(%l, Release, 1)"


def device(body, name="npu2", tiles=TILES):
    return f"aie.device({name}) {{\n{tiles}\n{body}\n}}"


def sequence(body, name="npu2", type="262144xi32"):
    allocation = "aie.shim_dma_allocation @in(%shim, MM2S, 0)\n%l = aie.lock(%shim)"
    return device(f"{allocation}\naie.runtime_sequence(%x: memref<{type}>) {{\n{body}\n}}", name)


def memcpy(attributes="", shape="[1, 1, 1, 8][0, 0, 0, 1]", name="npu2", type="262144xi32"):
    listed = ", ".join(filter(None, ["id = 0, metadata = @in", attributes]))
    op = f"aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0]{shape}) {{{listed}}} : memref<{type}>"
    return sequence(op, name, type)


def task(shape="len = 8", attributes="", before="", after=""):
    bd = f"aie.dma_bd(%x : memref<262144xi32> {shape}) {{{attributes}}}"
    return sequence(
        f"%t = aiex.dma_configure_task_for @in {{\n{before}\n{bd}\naie.end\n}}\n{after}"
    )


def program(shape="len = 8", attributes="", start="", tile="mem", name="npu2", way="MM2S", more=""):
    kind = "memtile_dma" if tile == "mem" else "mem"
    return device(
        f"""%b = aie.buffer(%{tile}) : memref<4096xi32>
        %l = aie.lock(%{tile})
        aie.{kind}(%{tile}) {{
          aie.dma_start({way}, 0, ^bd, ^end) {{{start}}}
        ^bd:
          aie.dma_bd(%b : memref<4096xi32> {shape}) {{{attributes}}}
          aie.next_bd ^bd
        {more}
        ^end:
          aie.end
        }}""",
        name,
    )


def core(attributes="", body="", more=""):
    return device(f"%l = aie.lock(%core)\n{more}\naie.core(%core) {{\n{body}\naie.end\n}} {{{attributes}}}")  # fmt: skip


def buffers(*each, scheme=None, stack=1024):
    option = f'{{allocation_scheme = "{scheme}"}}' if scheme else ""
    lines = [f"aie.buffer(%core) {{{attributes}}} : memref<{n}xi8>" for n, attributes in each]
    if stack:
        lines.append(f"aie.core(%core) {{\naie.end\n}} {{stack_size = {stack} : i32}}")
    return device("\n".join(lines), tiles=f"%core = aie.tile(0, 2) {option}")


def dims(sizes, strides, length=None):
    return f"len = {length or np.prod(sizes[-3:])} sizes = {sizes} strides = {strides}"


def packet(type, id):
    return f"packet = #aie.packet_info<pkt_type = {type}, pkt_id = {id}>"


def iteration(size, stride, current):
    return f"iteration = #aie.bd_iteration<size = {size}, stride = {stride}, current = {current}>"


SYNC = "aiex.npu.sync {{column = 0, row = 0, direction = {}, channel = 0, column_num = 1, row_num = 1}}"  # fmt: skip
FREE = "aiex.dma_free_task(%t)\n"
STRAY = "^lost:\naie.dma_bd(%b : memref<4096xi32>)\naie.next_bd ^bd"

# A design as a function of one thing, a value that is accepted, one that is not, and the message.
RULES = [
    (memcpy, "issue_token = true", "issue_tokn = true", "unknown attribute 'issue_tokn'; did you mean 'issue_token'"),
    (memcpy, "my.mark = 1", "mark = 1", "needs a prefix, such as 'my.mark'"),
    (memcpy, "d0_zero_before = 0", "d0_zero_before = 1", "'d0_zero_before', which is not modelled"),
    (memcpy, "burst_length = 512", "burst_length = 500", "npu2 has only 64, 128, 256, 512"),
    (lambda x: memcpy("burst_length = 512", name=x), "npu2", "npu1", "npu1 has only 64, 128, 256"),
    (lambda x: memcpy(packet(*x)), (7, 31), (8, 0), "a pkt_type of 0 to 7, not 8"),
    (lambda x: memcpy(packet(*x)), (7, 31), (0, 32), "a pkt_id of 0 to 31, not 32"),
    (lambda x: memcpy(type=x), "64xi32", "64xi64", "elements of 8 bytes"),
    (lambda x: memcpy(type=x), "64xi32", "*xi32", "without a size, memref<.xi32>, is not modelled"),
    (lambda x: memcpy(type=x), "64xi8", '64x!aiex.bfp<"v8bfp16ebs8">', "'!aiex.bfp' is not modelled"),
    (lambda x: memcpy(shape=x), "[2, 2048, 1, 32][32, 64, 0, 1]", "[2, 1, 2048, 32][32, 0, 64, 1]", "2048 steps .* wrap is 1023"),
    (lambda n: memcpy(shape=f"[{n}, 1, 2048, 32][32, 0, 64, 1]"), 1, 2, r"sizes \[2, 2048, 1, 32\]"),
    (lambda n: memcpy(shape=f"[{n}, 1, 1, 8][0, 0, 0, 1]"), 65, 66, "outermost size of 66"),
    (lambda n: memcpy(shape=f"[1, 1, 1, 8][0, 0, {n}, 1]", type="64xi8"), 4, 2, "a stride of 2 bytes"),
    (core, "stack_size = 2048 : i32", "stackSize = 2048 : i32", "did you mean 'stack_size'"),
    (core, "stack_size = 65535 : i32", "stack_size = 65536 : i32", "a stack of 65536"),
    (core, 'link_with = "a.o"', 'elf_file = "a.elf"', "'elf_file', which is not modelled"),
    (core, 'link_files = ["a.o"]', 'link_with = "a.o", link_files = ["b.o"]', "may have only one"),
    (lambda x: core(more=f"func.func private @f() attributes {{{x}}}"), 'link_with = "a.o"', 'link_wth = "a.o"', "did you mean 'link_with'"),
    (lambda x: core(more=f'func.func private @f() attributes {{link_with = "a", link_with_mode = "{x}"}}'), "merge", "inline", "link_with_mode"),
    (lambda x: core(body=f"func.call @f() {{{x}}} : () -> ()", more="func.func private @f()"), "a.b", "once", "'func.call' has the unknown attribute 'once'"),
    (lambda x: core(body=f"aie.use_lock(%l, Acquire, 1, {x})"), "Blocking", "NonBlocking", "'NonBlocking' is not modelled"),
    (lambda x: core(body=f"{ACQUIRE} {{acq_en = {x}}}"), "true", "false", "only a tile's DMA program"),
    (lambda n: core(body=f"aie.use_lock(%l, Release, {n})"), 0, -1, "that lowers is not modelled"),
    (lambda x: core(**{x: RELEASE}), "body", "more", "must be in a core"),
    (lambda x: device(f"aie.lock(%core, 1) {{{x}}}"), "init = 1 : i32", "lockID = 2 : i32", "lockID"),
    (lambda x: device(f"aie.shim_dma_allocation @a(%shim, MM2S, 0) {{plio = {x}}}"), "false", "true", "no programmable logic"),
    (lambda x: device("", tiles=f"aie.logical_tile<CoreTile>(?, ?) {{{x}}}"), "", "column = 1", "unknown attribute 'column'"),
    (lambda n: device("", tiles=f"aie.logical_tile<CoreTile>(?, {n})"), 2, 1, "row 1 has the MemTiles"),
    (lambda x: device(f"aie.flow(%shim, DMA : 0, %{x}, Core : 0)"), "core", "mem", "which a MemTile lacks"),
    (lambda n: device(f"aie.flow(%core, Trace : {n}, %shim, DMA : 0)"), 1, 2, "has Trace port 2"),
    (lambda n: sequence(SYNC.format(n)), 1, 2, "has the direction 2"),
    (lambda x: program(start="pad_value = 9 : i32", name=x), "npu2", "npu1", "npu1 pads only with zeros"),
    (lambda x: program(start="pad_value = 9 : i32", tile=x), "mem", "core", "only a MemTile pads"),
    (lambda x: program(start="pad_value = 9 : i32", way=x), "MM2S", "S2MM", "only when it sends"),
    (lambda n: program(f", 0, 8, pad_value = {n}"), 0, 1, "one for each channel"),
    (lambda n: program(attributes=f"burst_length = {n}"), 0, 64, "only a ShimTile's BDs"),
    (lambda n: program(attributes=f"next_bd_id = {n} : i32"), 0, 1, "not the BD that follows it"),
    (lambda n: program(attributes=iteration(4, 8, n)), 3, 4, "cannot be at step 4"),
    (lambda n: program(attributes=iteration(4, n, 0)), 1, 0, "a positive stride"),
    (lambda x: program(more=x), "", STRAY, "'aie.dma_bd' is never run"),
    (lambda n: program(dims([n], [1])), 1023, 1024, "one BD can do the same without dimensions"),
    (lambda n: program(dims([n, 2], [4, 1]), tile="core"), 255, 256, r"sizes \[2, 128, 2\]"),
    (lambda n: program(dims([1, 4], [n, 1])), 1, 0, "has a stride of 0"),
    (lambda n: program(dims([1] * n, [1] * n), tile="core"), 3, 4, "has 4 dimensions"),
    (lambda n: task(dims([2, 4], [8, 1], n)), 8, 16, "inner three dimensions have 8"),
    (lambda n: task(dims([1] * n, [1] * n)), 4, 5, "has 5 dimensions"),
    (lambda x: task(attributes=x), "", iteration(2, 8, 0), "outermost of four"),
    (lambda x: task(before=x), f"{ACQUIRE}\n{RELEASE}", ACQUIRE, "an acquire and a release, or none"),
    (lambda n: task(after=FREE * n), 1, 2, "is free already"),
    (lambda n: task(attributes=f"bd_id = 3 : i32, next_bd_id = {n} : i32"), 3, 4, "another chain is not modelled"),
    (lambda n: buffers((8, f"address = {n} : i32")), 1024, 1020, "the stack ends at 0x3ff"),
    (lambda n: buffers((8, f"address = {n} : i32")), 65528, 65532, "memory ends at 0xffff"),
    (lambda n: buffers((8, f"address = {n} : i32, aligned = true")), 2048, 2052, "not a multiple of 32"),
    (lambda n: buffers((64, "address = 2048 : i32"), (8, f"address = {n} : i32")), 2112, 2108, "overlaps a buffer"),
    (lambda n: buffers((8, "address = 32768 : i32"), (n, "")), 32760, 32764, "does not fit"),
    (lambda x: buffers((20000, ""), scheme=x), None, "bank-aware", "a bank has 16384"),
    (lambda n: buffers((8, f"mem_bank = {n} : i32"), scheme="bank-aware"), 3, 4, "asks for bank 4"),
    (lambda x: buffers((8, ""), scheme=x), "basic-sequential", "sequential", "there are only"),
]  # fmt: skip


@pytest.mark.parametrize(("design", "good", "bad", "message"), RULES, ids=[row[3] for row in RULES])
def test_a_rule(design, good, bad, message):
    assert_round_trips(parse(design(good)))
    with pytest.raises(TegulaError, match=rf"(?s)^test\.mlir:\d+:\d+: error: .*{message}"):
        parse(design(bad))


def only(kind, text):
    [op] = ops_in(parse(text), kind)
    return op


@pytest.mark.parametrize(
    ("text", "addresses"),
    [
        # The largest goes first, and each to the next bank. The fifth is aligned behind the first.
        (buffers(*[(n, "") for n in (8, 100, 40, 30, 20)]), [0x480, 0x400, 0x4000, 0x8000, 0xC000]),
        (buffers((8, ""), stack=0), [0]),
        (buffers((8, "mem_bank = 2 : i32"), (8, "address = 32768 : i32")), [0x8020, 0x8000]),
        # One is larger than a bank, so all are packed.
        (buffers((8, ""), (20001, ""), stack=2048), [2048 + 20032, 2048]),
        (buffers((8, "aligned = false"), (9, ""), scheme="basic-sequential"), [1033, 1024]),
        # Only without the alignment for vectors do they fit.
        (buffers((64484, ""), (28, "")), [1024, 65508]),
    ],
)
def test_buffers_get_the_addresses_that_mlir_aie_gives(text, addresses):
    design = only(DeviceOp, text)
    found = buffer_addresses(design)
    assert [found[op] for op in design.block.ops if op in found] == addresses


def test_locks_and_bds_get_the_lowest_ids_that_are_free():
    bd = "{{\naie.dma_bd(%b : memref<8xi32>) {{{}}}\n}}".format
    design = only(
        DeviceOp,
        device(f"""aie.lock(%mem)\naie.lock(%mem, 0)\naie.lock(%mem)
        %b = aie.buffer(%mem) : memref<8xi32>
        aie.memtile_dma(%mem) {{
          %0 = aie.dma(S2MM, 1) [{bd("")}]
          %1 = aie.dma(S2MM, 0) [{bd("")}, {bd("bd_id = 0 : i32")}]
          aie.end
        }}"""),
    )
    ids = lock_ids(design) | static_bd_ids(design)
    assert [ids[op] for op in design.walk() if op in ids] == [1, 0, 2, 24, 1, 0]


def test_a_property_may_stand_among_the_attributes():
    start = "pad_value = -1 : i32, repeat_count = 2 : i32"
    [chain] = chains_of(only(MemTileDmaOp, program(start=start)))
    assert (chain.pad_value, chain.runs) == (2**32 - 1, 3)


def sent(shape, acquire=""):
    """What a MemTile's BD sends of the numbers 0 to 15."""
    text = device(f"""%b = aie.buffer(%mem) {{initial_value = dense<{[*range(16)]}> : tensor<16xi32>}} : memref<16xi32>
      %l = aie.lock(%mem)
      aie.flow(%mem, DMA : 0, %shim, DMA : 0)
      aie.shim_dma_allocation @out(%shim, S2MM, 0)
      aie.memtile_dma(%mem) {{
        %0 = aie.dma(MM2S, 0) {{loop = false}} [{{
          {acquire}
          aie.dma_bd(%b : memref<16xi32> {shape})
        }}]
        aie.end
      }}
      aie.runtime_sequence(%y: memref<8xi32>) {{
        aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 8][0, 0, 0, 1]) {{id = 0, metadata = @out}} : memref<8xi32>
        aiex.npu.dma_wait {{symbol = @out}}
      }}""")
    return tegula.simulate(text).outputs["arg0"].tolist()


def test_a_short_pattern_starts_again_unless_it_has_all_dimensions():
    assert sent(dims([4], [2], 8)) == [0, 2, 4, 6, 1, 3, 5, 7]
    assert sent(dims([1, 1, 1, 4], [8, 1, 1, 2], 8)) == [0, 2, 4, 6, 8, 10, 12, 14]


def test_an_acquire_that_is_turned_off_does_not_wait():
    assert sent("len = 8", f"{ACQUIRE} {{acq_en = false}}") == [*range(8)]
    with pytest.raises(tegula.DesignFault, match="deadlock"):
        sent("len = 8", ACQUIRE)


def placed(body, name="npu1", **kinds):
    """The position of the tile of each lock, after placement."""
    tiles = [f"%{x} = aie.logical_tile<{kind}\n%{x}_lock = aie.lock(%{x})" for x, kind in kinds.items()]  # fmt: skip
    module = parse(device(body, name, "\n".join(tiles)))
    tegula.apply(module, "place-tiles,lower-objectfifos")
    locks = [op for op in module.walk() if op.name == "aie.lock" and op.sym_name is None]
    return {x: tuple(position_of(lock.tile)) for x, lock in zip(kinds, locks, strict=False)}


OPEN = "CoreTile>(?, ?)"


def fifos(*pairs):
    line = "aie.objectfifo @f{}(%{}, {{%{}}}, 2 : i32) : !aie.objectfifo<memref<8xi32>>\n".format
    return "".join(line(n, *pair) for n, pair in enumerate(pairs))


def test_a_core_is_placed_within_reach_of_what_it_uses():
    body = "aie.core(%b) {\naie.use_lock(%a_lock, Release, 1)\naie.end\n}"
    assert placed(body, a="CoreTile>(2, 3)", b=OPEN)["b"] == (2, 2)


def test_a_cascade_is_placed_south_or_east():
    assert placed("aie.cascade_flow(%a, %b)", a=OPEN, b=OPEN) == {"a": (0, 2), "b": (1, 2)}


def test_a_core_without_channels_to_spare_is_placed_beside_its_peer():
    kinds = {"a": OPEN, "b": OPEN, "c": OPEN, "m": "MemTile>(?, ?)"}
    assert placed(fifos("ac", "mc", "mc"), **kinds)["c"] == (1, 2)


def test_memtiles_are_shared_so_that_all_fit():
    kinds = dict.fromkeys("wxyz", "MemTile>(?, ?)") | dict.fromkeys("abcdef", OPEN)
    body = fifos("wa", "xa", "yb", "yb", "yc", "yc", "yd", "zd", "ze", "ze", "zf", "zf")
    found = placed(body, "npu1_2col", **kinds)
    assert found["y"] != found["z"]


def test_a_length_among_a_bd_s_attributes_must_agree_with_its_syntax():
    assert_round_trips(parse(program("", "len = 4096 : i32")))
    with pytest.raises(TegulaError, match="has 'len' twice"):
        parse(program("", "len = 8 : i32"))


def test_a_tile_that_is_declared_twice_is_one_and_keeps_its_attributes():
    scheme = '{allocation_scheme = "basic-sequential"}'
    module = parse(device(f"%again = aie.tile(0, 2) {scheme}\naie.lock(%again)"))
    tegula.apply(module, "place-tiles")
    assert [op.scheme for op in ops_in(module, TileOp)] == [None, None, "basic-sequential"]
