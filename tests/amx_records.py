"""Intel's AMX as instruction records, with only public names."""

import numpy as np

from tegula import kernel
from tegula.kernel import Form, Instruction, Operand, Registers

TILE_COUNT, ROWS, ROW_BYTES = 8, 16, 64


def configure(code):
    """Palette 1, with every tile at its largest. The layout is that of Intel's manual."""
    table = np.zeros(64, np.uint8)
    table[0] = 1
    table[16:32].view(np.uint16)[:] = ROW_BYTES
    table[48:56] = ROWS
    code.call("llvm.x86.ldtilecfg", code.spill(code.constant(table.tolist(), "ui8")).address())


def tile(code, window):
    return code.constant(window.register, "i8")


def rows(code, window):
    element_bytes = ROW_BYTES // np.prod(window.shape[1:])
    return window.address(), code.constant(window.strides[0] * element_bytes, "i64")


def load(code, source, to):
    code.call("llvm.x86.tileloadd64", tile(code, to), *rows(code, source))


def store(code, source, to):
    code.call("llvm.x86.tilestored64", tile(code, source), *rows(code, to))


def zero(code, c):
    code.call("llvm.x86.tilezero", tile(code, c))


def dot(code, a, b, c):
    code.call("llvm.x86.tdpbf16ps", tile(code, c), tile(code, a), tile(code, b))


def copy(source, to):
    for index in kernel.grid(**dict(zip("xyz", source.shape, strict=False))):
        to[index] = source[index]


def fill(c):
    for i, j in kernel.grid(i=16, j=16):
        c[i, j] = 0


def multiply(a, b, c):
    for i, j, k, pair in kernel.grid(i=16, j=16, k=16, pair=2):
        c[i, j] += a[i, k, pair].astype(np.float32) * b[k, j, pair].astype(np.float32)


def records(prefix, hardware, lowerings):
    """`lowerings` are those of set-up, tear-down, load, store, zero and the product."""
    setup, teardown, load, store, zero, dot = ([Form(hardware, each)] for each in lowerings)
    tiles = Registers(
        f"{prefix}.tile",
        TILE_COUNT,
        ROWS * ROW_BYTES,
        setup=Instruction(f"{prefix}.configure", None, setup),
        teardown=Instruction(f"{prefix}.release", None, teardown),
    )
    held, strided = Operand(tiles), Operand(strided=[0])
    factor, accumulator = "16x16x2xbf16", "16x16xf32"
    parts = {
        "load": (kernel.trace(copy, factor, factor), load, [strided, held]),
        "store": (kernel.trace(copy, accumulator, accumulator), store, [held, strided]),
        "zero": (kernel.trace(fill, accumulator), zero, [held]),
        "dot": (kernel.trace(multiply, factor, factor, accumulator), dot, [held] * 3),
    }
    return [
        Instruction(f"{prefix}.{name}", meaning, forms, operands=operands)
        for name, (meaning, forms, operands) in parts.items()
    ]


def release(code):
    code.call("llvm.x86.tilerelease")


AMX = records("amx", "amx-tile amx-bf16", (configure, release, load, store, zero, dot))
