"""NVIDIA's tensor cores: `mma.sync` adds a product of 16 rows and 8 columns to its accumulators.

The 32 threads of a subgroup hold the three matrices between them, as fragments. The meaning is
written on those, so it also says which thread holds what. With `w` elements in a 32-bit word:

    row = 8 * i.hi + i.lo      column = 2 * j.hi + j.lo      depth = w * (4 * k.hi + k.mid) + k.lo

`ldmatrix` loads a fragment from local memory: four matrices of 8 rows, each row a word for each
thread of a quad.
"""

from dataclasses import dataclass
from functools import partial

from xdsl.dialects import func

from ...dialects.tile import dsl
from ...dialects.tile.instructions.record import Form, Instruction, Operand
from ...support.devices.gpu import LOCAL
from ...support.tensors.elements import BF16, F16, F32, I8, I32, U8, Element, TensorSpec

SUBGROUP_THREADS = 32
QUAD = 4  # Neighbouring threads that share a row of A and of the result, and a column of B.
QUADS = SUBGROUP_THREADS // QUAD
ROWS, COLUMNS = 2 * QUADS, QUADS
_WORD_BYTES = 4
_PTX_TYPES = {BF16: "bf16", F16: "f16", F32: "f32", I8: "s8", U8: "u8", I32: "s32"}


@dataclass(frozen=True)
class Mma:
    """The types of a product."""

    a: Element
    b: Element
    accumulator: Element

    @property
    def group(self) -> int:
        """The elements of a factor in one word."""
        return _WORD_BYTES // self.a.size

    @property
    def depth(self) -> int:
        return 2 * QUAD * self.group

    def meaning(self) -> func.FuncOp:
        loops = {"i.lo": QUADS, "i.hi": 2, "j.hi": QUAD, "j.lo": 2}
        loops |= {"k.mid": QUAD, "k.hi": 2, "k.lo": self.group}

        def mma(a: dsl.Buffer, b: dsl.Buffer, c: dsl.Buffer) -> None:
            for i_lo, i_hi, j_hi, j_lo, k_mid, k_hi, k_lo in dsl.grid([*loops], [*loops.values()]):
                left = a[QUAD * i_lo + k_mid, k_hi, i_hi, k_lo].to(self.accumulator)
                right = b[QUAD * (2 * j_hi + j_lo) + k_mid, k_hi, k_lo].to(self.accumulator)
                c.update((QUAD * i_lo + j_hi, i_hi, j_lo), "add", left * right)

        specs = (
            TensorSpec((SUBGROUP_THREADS, 2, 2, self.group), self.a),
            TensorSpec((SUBGROUP_THREADS, 2, self.group), self.b),
            TensorSpec((SUBGROUP_THREADS, 2, 2), self.accumulator),
        )
        return dsl.trace("mma", mma, list(zip("abc", specs, strict=True)))

    def lowering(self) -> str:
        types = (_PTX_TYPES[x] for x in (self.accumulator, self.a, self.b, self.accumulator))
        opcode = f"mma.sync.aligned.m{ROWS}n{COLUMNS}k{self.depth}.row.col.{'.'.join(types)}"
        constraint = "+f" if self.accumulator.is_float else "+r"
        sums = ", ".join(f'"{constraint}"($c[{number}])' for number in range(4))
        words = [*map(partial(self._word, "a"), range(4)), *map(partial(self._word, "b"), range(2))]
        factors = ",\n      ".join(f'"r"({word})' for word in words)
        return (
            f'asm volatile("{opcode} "\n'
            '    "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"\n'
            f"    : {sums}\n"
            f"    : {factors});"
        )

    def _word(self, operand: str, number: int) -> str:
        """Packed from its elements, which a schedule may then keep in any order."""
        bits = self.a.bits
        unsigned = "ushort" if bits == 16 else "uchar"
        return " | ".join(
            f"(uint)({unsigned})${operand}[{number * self.group + at}] << {bits * at}"
            for at in range(self.group)
        )


def _product(name: str, mma: Mma) -> Instruction:
    operands = [Operand(strided=tuple(range(rank)), fragment=True) for rank in (4, 3, 3)]
    return Instruction(name, mma.meaning, [Form("sm_80", mma.lowering())], operands=operands)


def _load_meaning(element: Element) -> func.FuncOp:
    group = _WORD_BYTES // element.size
    loops = {"row": QUADS, "word": QUAD, "matrix.hi": 2, "matrix.lo": 2, "element": group}

    def ldmatrix(matrices: dsl.Buffer, fragment: dsl.Buffer) -> None:
        for row, word, hi, lo, at in dsl.grid([*loops], [*loops.values()]):
            fragment[QUAD * row + word, hi, lo, at] = matrices[hi, lo, row, group * word + at]

    shapes = {"matrices": (2, 2, QUADS, QUAD * group), "fragment": (SUBGROUP_THREADS, 2, 2, group)}
    return dsl.trace("ldmatrix", ldmatrix, [(x, TensorSpec(n, element)) for x, n in shapes.items()])


def _load_lowering(element: Element) -> str:
    """Each thread gives the address of one row."""
    group = _WORD_BYTES // element.size
    row = QUAD * group
    steps = {"Lane / 16": 2 * QUADS * row, "Lane / 8 % 2": QUADS * row, "Lane % 8": row}
    offset = " + ".join(f"{x} * (int)(&$matrices[{n}] - $matrices)" for x, n in steps.items())
    unpacking = (
        f"$fragment[{n}] = Words[{n // group}] >> {element.bits * (n % group)};"
        for n in range(4 * group)
    )
    return "\n".join([
        f"const int Lane = get_local_id(0) % {SUBGROUP_THREADS};",
        f"const int Row = {offset};",
        "uint Words[4];",
        'asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"',
        '    : "=r"(Words[0]), "=r"(Words[1]), "=r"(Words[2]), "=r"(Words[3])',
        "#ifndef __CUDACC__",
        '    : "r"((uint)(size_t)($matrices + Row)) : "memory");',
        "#else",
        '    : "r"((uint)__cvta_generic_to_shared($matrices + Row)) : "memory");',
        "#endif",
        *unpacking,
    ])  # fmt: skip


def _load(element: Element) -> Instruction:
    row = QUAD * _WORD_BYTES // element.size
    operands = Operand(LOCAL, (0, 1, 2), alignment=row), Operand(strided=(1, 2), fragment=True)
    forms, name = [Form("sm_75", _load_lowering(element))], f"ldmatrix.{element}"
    return Instruction(name, partial(_load_meaning, element), forms, operands=operands)


_NAMES = {
    Mma(BF16, BF16, F32): "mma.bf16",
    Mma(F16, F16, F32): "mma.f16",
    Mma(I8, I8, I32): "mma.i8",
    Mma(U8, U8, I32): "mma.ui8",
    Mma(I8, U8, I32): "mma.i8.ui8",
    Mma(U8, I8, I32): "mma.ui8.i8",
}
PRODUCTS = {mma: _product(name, mma) for mma, name in _NAMES.items()}
LOADS = {element: _load(element) for element in (BF16, F16, I8, U8)}
INSTRUCTIONS = *PRODUCTS.values(), *LOADS.values()
