"""Each of the device's limits: a design right at it verifies, and one just past it is refused."""

import pytest
from harness import parse

from tegula import TegulaError

TILES = {
    "shim": (0, 0),
    "mem": (0, 1),
    "mem1": (1, 1),
    "core": (0, 2),
    "east": (1, 2),
    "up": (0, 3),
}


def device(body, name="npu1"):
    tiles = "".join(f"%{tile} = aie.tile{position}\n" for tile, position in TILES.items())
    return f"aie.device({name}) {{\n{tiles}{body}\n}}"


def dma(tile, bd, channel="MM2S, 0", type="8192xi32", home=None, repeat=0, bds=1, extra=""):
    chain = "".join(
        f"^bd{n}:\n{extra}\naie.dma_bd(%b : memref<{type}>, {bd})\naie.next_bd ^bd{n + 1}\n"
        for n in range(bds)
    )
    return device(f"""%b = aie.buffer(%{home or tile}) : memref<{type}>
      %l = aie.lock(%{tile})
      aie.{"memtile_dma" if tile == "mem" else "mem"}(%{tile}) {{
        aie.dma_start({channel}, ^bd0, ^bd{bds}, repeat_count = {repeat})
        {chain}^bd{bds}:
        aie.end
      }}""")


def dims(*pairs):
    return str([f"<size = {size}, stride = {stride}>" for size, stride in pairs]).replace("'", "")


def pads(*counts):
    return str([f"<const_pad_before = {n}, const_pad_after = 0>" for n in counts]).replace("'", "")


def memcpy(sizes, strides, bd=0, offset=0, type="4194304xi32"):
    return device(f"""aie.shim_dma_allocation @in(%shim, MM2S, 0)
      aie.runtime_sequence(%x: memref<{type}>) {{
        aiex.npu.dma_memcpy_nd(%x[0, 0, 0, {offset}]{sizes}{strides}) {{id = {bd}, metadata = @in}} : memref<{type}>
      }}""")


def locks(tile, count):
    return device("".join(f"aie.lock(%{tile})\n" for _ in range(count)))


def tasks(count):
    starts = "".join(f"aie.dma_start(MM2S, 0, ^end, ^s{n})\n^s{n}:\n" for n in range(count))
    return device(f"aie.mem(%core) {{\n{starts}aie.end\n^end:\naie.end\n}}")


def core_using(tile):
    use = "aie.use_lock(%l, Release, 1)"
    return device(f"%l = aie.lock(%{tile})\naie.core(%core) {{\n{use}\naie.end\n}}")


def flows_down(count):
    flows = (f"aie.flow(%c{n // 2}, DMA : {n % 2}, %mem, DMA : {n})\n" for n in range(count))
    cores = "".join(f"%c{n} = aie.tile(0, {n + 2})\n" for n in range(3))
    return f"aie.device(npu1_1col) {{\n%mem = aie.tile(0, 1)\n{cores}{''.join(flows)}}}"


ACQUIRE = "aie.use_lock(%l, AcquireGreaterEqual, 1)\n"
ONE = [0, 0, 0, 1]

# The design as a function of one figure, its last legal value, the first illegal one, the message.
LIMITS = [
    (lambda n: device(f"aie.tile({n}, 5)"), 3, 4, "has column 4, but npu1 allows 0 to 3"),
    (lambda n: device(f"aie.tile({n}, 5)", "npu2"), 7, 8, "has column 8, but npu2 allows 0 to 7"),
    (lambda n: device(f"aie.tile(0, {n})"), 5, 6, "has row 6"),
    (lambda n: device(f"aie.buffer(%core) : memref<{n}xi8>\naie.core(%core) {{aie.end}}"), 64512, 64513, "64516 bytes, but a CompTile has 64512"),
    (lambda n: device(f"aie.buffer(%core) : memref<{n}xi8>"), 65536, 65537, "a CompTile has 65536"),
    (lambda n: device(f"aie.buffer(%mem) : memref<{n}xi32>"), 2**17, 2**17 + 1, "a MemTile has 524288"),
    (lambda n: locks("core", n), 16, 17, r"is lock 17 of tile \(0, 2\), which has 16"),
    (lambda n: locks("mem", n), 64, 65, "which has 64"),
    (lambda n: device(f"aie.lock(%shim, {n})"), 15, 16, "has the id 16, but a ShimTile allows 0 to 15"),
    (lambda n: device(f"aie.lock(%core) {{init = {n} : i32}}"), 63, 64, "a lock allows 0 to 63"),
    (lambda n: dma("core", "0, 4", f"S2MM, {n}"), 1, 2, "has channel 2, but a CompTile allows 0 to 1"),
    (lambda n: dma("mem", "0, 4", f"S2MM, {n}"), 5, 6, "a MemTile allows 0 to 5"),
    (lambda n: device(f"aie.flow(%shim, DMA : {n}, %mem, DMA : 0)"), 1, 2, "a ShimTile allows 0 to 1"),
    (lambda n: device(f"aie.flow(%shim, DMA : 0, %mem, DMA : 0)\naie.flow(%core, DMA : 0, %mem, DMA : {n})"), 1, 0, "already receives a flow"),
    (flows_down, 4, 5, "5 streams need the way from tile .0, 2. to tile .0, 1., which carries 4"),
    (lambda n: dma("core", "0, 4", bds=n), 16, 17, "to 17 BDs, of 16"),
    (lambda n: dma("mem", "0, 4", "MM2S, 3", bds=n), 24, 25, "odd channels of .* to 25 BDs, of 24"),
    (tasks, 5, 6, "is task 6 of MM2S 0"),
    (lambda n: dma("core", "0, 4", repeat=n), 255, 256, "a repeat count of 256"),
    (lambda n: dma("core", "0, 4", extra=ACQUIRE * n), 1, 2, "a BD has at most one acquire"),
    (lambda n: dma("core", f"0, {2**n}, {dims(*[(2, 3)] * n)}"), 3, 4, "has 4 dimensions, but a CompTile's BD has 3"),
    (lambda n: dma("mem", f"0, {2**n}, {dims(*[(2, 3)] * n)}"), 4, 5, "has 5 dimensions"),
    (lambda n: dma("core", f"0, {2 * n}, {dims((2, 300), (n, 1))}"), 255, 256, "largest wrap is 255"),
    (lambda n: dma("core", f"0, {2 * n}, {dims((2, 2000), (n, 1))}", type="8192xi8"), 1020, 1024, "of 256 steps"),
    (lambda n: dma("mem", f"0, {2 * n}, {dims((2, 2000), (n, 1))}"), 1023, 1024, "largest wrap is 1023"),
    (lambda n: dma("core", f"0, 2, {dims((2, n))}", type="9000xi32"), 8192, 8193, "largest is 8192"),
    (lambda n: dma("core", f"0, 2, {dims((2, n))}"), 1, 0, "has a stride of 0"),
    (lambda n: dma("mem", f"0, {n}", type="131072xi32"), 2**17 - 1, 2**17, "moves at most 131071"),
    (lambda n: dma("core", f"{n}, 8", type="64xi8"), 4, 2, "has an offset of 2 bytes"),
    (lambda n: dma("core", f"0, {n}", type="64xbf16"), 2, 3, "has a contiguous run of 6 bytes"),
    (lambda n: dma("core", f"{n}, 8"), 8184, 8185, "reaches elements 8185 to 8192 of a buffer of 8192"),
    (lambda n: dma("mem", f"0, {4 + n}, {dims((4, 1))}, {pads(n)}"), 63, 64, "dimension 0 allows 0 to 63"),
    (lambda n: dma("mem", f"0, {8 + 4 * n}, {dims((2, 8), (4, 1))}, {pads(n, 0)}"), 31, 32, "dimension 1 allows 0 to 31"),
    (lambda t: dma(t, f"0, 5, {dims((4, 1))}, {pads(1)}"), "mem", "core", "only a MemTile adds"),
    (lambda n: dma("mem", "0, 4", f"MM2S, {n}", home="mem1"), 3, 4, r"which MM2S 4 of tile \(0, 1\) cannot reach"),
    (core_using, "up", "east", "reaches only its own tile and the CompTiles north, south and west"),
    (core_using, "core", "mem", "reaches only"),
    (lambda t: device(f"aie.core(%{t}) {{\naie.end\n}}"), "core", "mem", "needs a CompTile"),
    (lambda n: memcpy([1, 1, 1, 4], ONE, bd=n), 15, 16, "has the id 16"),
    (lambda n: memcpy([n, 1, 1, 4], [4, 0, 0, 1]), 64, 65, "has an iteration of 65"),
    (lambda n: memcpy([n, 1, 2, 4], [0, 0, 8, 1]), 256, 257, "has a repeat of 257"),
    (lambda n: memcpy([1, 2, n, 4], [0, 9000, 8, 1]), 1023, 1024, "a ShimTile's largest wrap is 1023"),
    (lambda n: memcpy([1, 1, 2, 4], [0, 0, n, 1]), 2**20, 2**20 + 1, "a ShimTile's largest is 1048576"),
    (lambda n: memcpy([2, 1, 1, 4], [n, 0, 0, 1], type="64xi32"), 60, 61, "of a buffer of 64"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("design", "legal", "illegal", "message"), LIMITS, ids=[row[3] for row in LIMITS]
)
def test_a_limit(design, legal, illegal, message):
    parse(design(legal))
    with pytest.raises(TegulaError, match=rf"^test\.mlir:\d+:\d+: error: .*{message}"):
        parse(design(illegal))
