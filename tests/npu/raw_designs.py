"""Small designs for the raw commands, and an encoder of BDs that shares nothing with Tegula's."""

from dataclasses import dataclass

import numpy as np

import tegula

SHIM, MEMORY, COMPUTE = 0, 1, 2  # Rows.
WORDS = 256
TYPE = f"memref<{WORDS}xi32>"
X = np.arange(1, WORDS + 1, dtype=np.int32)
BUFFER_ADDRESS = 0x800
BD_BASE = {SHIM: 0x1D000, MEMORY: 0xA0000, COMPUTE: 0x1D000}
QUEUE = {
    "S2MM": {SHIM: 0x1D204, MEMORY: 0xA0604, COMPUTE: 0x1DE04},
    "MM2S": {SHIM: 0x1D214, MEMORY: 0xA0634, COMPUTE: 0x1DE14},
}
LOCK_BASE = {SHIM: 0x14000, MEMORY: 0xC0000, COMPUTE: 0x1F000}
OWN_MEMORY, OWN_LOCKS = 0x20000, 64  # Where a MemTile's DMA has its own words and locks.


@dataclass
class Bd:
    """In words. `dims` and `pads` are outermost first. A lock is (id, amount)."""

    id: int
    offset: int
    length: int
    dims: tuple = ()
    pads: tuple = ()
    iteration: tuple = (1, 1)
    next: int | None = None
    acquire: tuple | None = None
    release: tuple | None = None

    def words(self, row):
        sizes, steps = ([*(dim[n] - n for dim in self.dims[::-1]), 0, 0, 0, 0] for n in (0, 1))
        before, after = ([*(pad[n] for pad in self.pads[::-1]), 0, 0, 0] for n in (0, 1))
        wrap, step = (n - 1 for n in self.iteration)
        linked, following = self.next is not None, self.next or 0
        taken, amount = self.acquire or (0, 0)
        given, added = self.release or (0, 0)
        takes, amount = bool(self.acquire), -amount & 0x7F
        address = BUFFER_ADDRESS // 4 + self.offset
        last = following << 27 | linked << 26 | 1 << 25 | added << 18 | given << 13
        last |= takes << 12 | amount << 5 | taken
        if row == SHIM:
            inner = [sizes[n] << 20 | steps[n] for n in (0, 1)]
            return [self.length, 0, 0, *inner, 2 << 24 | steps[2], wrap << 20 | step, last]
        if row == COMPUTE:
            return [
                address << 14 | self.length,
                0,
                steps[1] << 13 | steps[0],
                sizes[1] << 21 | sizes[0] << 13 | steps[2],
                wrap << 13 | step,
                last,
            ]
        locks = added << 24 | (OWN_LOCKS + given) << 16 | takes << 15 | amount << 8
        return [
            self.length,
            before[0] << 26 | following << 20 | linked << 19 | OWN_MEMORY + address,
            sizes[0] << 17 | steps[0],
            before[1] << 27 | sizes[1] << 17 | steps[1],
            before[2] << 27 | sizes[2] << 17 | steps[2],
            after[2] << 28 | after[1] << 23 | after[0] << 17 | steps[3],
            wrap << 17 | step,
            1 << 31 | locks | OWN_LOCKS + taken,
        ]

    def text(self, buffer):
        """As an op of a task or of a DMA program."""
        dims = self.dims
        if self.iteration[0] > 1:
            inner = dims or ((self.length, 1),)
            dims = (self.iteration, *[(1, 0)] * (3 - len(inner)), *inner)
        parts = [f"%{buffer} : {TYPE}", str(self.offset), str(self.length)]
        if dims:
            parts.append(f"[{', '.join(f'<size = {n}, stride = {step}>' for n, step in dims)}]")
        if self.pads:
            pads = (f"<const_pad_before = {a}, const_pad_after = {b}>" for a, b in self.pads)
            parts.append(f"[{', '.join(pads)}]")
        lines = [f"aie.dma_bd({', '.join(parts)}) {{bd_id = {self.id} : i32}}"]
        if self.acquire:
            lines.insert(0, "aie.use_lock(%lock{}, AcquireGreaterEqual, {})".format(*self.acquire))
        if self.release:
            lines.append("aie.use_lock(%lock{}, Release, {})".format(*self.release))
        return "\n".join(lines)


def at(row):
    return f"column = 0 : i32, row = {row} : i32"


def write(row, address, value, mask=None):
    if mask is None:
        return (
            f"aiex.npu.write32 {{{at(row)}, address = {address} : ui32, value = {value} : ui32}}\n"
        )
    numbers = f"address = {address} : ui32, value = {value} : ui32, mask = {mask} : ui32"
    return f"aiex.npu.maskwrite32 {{{at(row)}, {numbers}}}\n"


def bd_address(row, id, word=0):
    return BD_BASE[row] + 0x20 * id + 4 * word


def patch(id, argument, words=0):
    where = f"addr = {bd_address(SHIM, id, 1)} : ui32"
    return f"aiex.npu.address_patch {{{where}, arg_idx = {argument} : i32, arg_plus = {4 * words} : i32}}\n"


def write_bd(row, bd, argument=None):
    """Word by word."""
    words = (write(row, bd_address(row, bd.id, n), x) for n, x in enumerate(bd.words(row)))
    return "".join(words) + ("" if argument is None else patch(bd.id, argument, bd.offset))


def push(row, direction, id, repeats=0, token="false", channel=0):
    fields = f"bd_id = {id} : i32, repeat_count = {repeats} : i32, issue_token = {token}"
    return f"aiex.npu.push_queue(0, {row}, {direction} : {channel}) {{{fields}}}\n"


def sync(row, direction):
    fields = f"direction = {int(direction == 'MM2S')} : i32, channel = 0 : i32"
    return f"aiex.npu.sync {{{at(row)}, {fields}, column_num = 1 : i32, row_num = 1 : i32}}\n"


def configure(name, tile, direction, buffer, bds, repeats=0, token="false"):
    blocks = (f"{bd.text(buffer)}\n" for bd in bds)
    body = "".join(f"aie.next_bd ^b{n}\n^b{n}:\n" * bool(n) + x for n, x in enumerate(blocks))
    return f"""%{name} = aiex.dma_configure_task(%{tile}, {direction}, 0) {{
      {body} aie.end
    }} {{repeat_count = {repeats} : i32, issue_token = {token}}}\n"""


def start(name):
    return f"aiex.dma_start_task(%{name})\n"


def fill(count=WORDS):
    """From arg0 into the array."""
    return configure("fill", "shim", "MM2S", "x", [Bd(14, 0, count)]) + start("fill")


def drain(count=WORDS, offset=0):
    """From the array into arg1, to the end."""
    name = f"drain{offset}"
    task = configure(name, "shim", "S2MM", "y", [Bd(15, offset, count)], token="true")
    return task + start(name) + f"aiex.dma_await_task(%{name})\n"


def design(row, commands, declarations="", *, device="npu2", is_filled=False):
    """A tile between a ShimTile's two channels. Its buffer has `X` if it `is_filled`."""
    value = f" = dense<{X.tolist()}>" if is_filled else ""
    return f"""aie.device({device}) {{
      %shim = aie.tile(0, 0)
      %tile = aie.tile(0, {row})
      %buffer = aie.buffer(%tile) {{sym_name = "data", address = {BUFFER_ADDRESS} : i32}} : {TYPE}{value}
      %lock0 = aie.lock(%tile, 0) {{init = 0 : i32}}
      %lock1 = aie.lock(%tile, 1) {{init = 0 : i32}}
      aie.flow(%shim, DMA : 0, %tile, DMA : 0)
      aie.flow(%tile, DMA : 0, %shim, DMA : 0)
      {declarations}
      aie.runtime_sequence(%x: {TYPE}, %y: {TYPE}) {{
        {commands}
      }}
    }}"""


def run(text, inputs=None, **options):
    """The words of arg1, and the kinds of the warnings but for what is left unwritten of it."""
    result = tegula.simulate(text, {"arg0": X} if inputs is None else inputs, **options)
    kinds = {warning.kind for warning in result.warnings}
    return result.outputs["arg1"], kinds - {"output-unwritten"}
