"""Replaces `mma.sync` and `ldmatrix` in a probe by plain OpenCL C, so that any device can run it.

It follows the PTX ISA, and knows only an instruction's opcode and registers.
"""

import re

_ASM = re.compile(r'asm volatile\("(.*?);"\s*:(.*?)\);(?=\s*(?:#else|\}))', re.S)
_OTHER_BRANCH = re.compile(r"#else.*?#endif", re.S)
_OPERAND = re.compile(r'"[+=]?[rf]"\((.*?)\)(?=,\s*"|\s*:|\s*$)', re.S)
_WAIT = "barrier(CLK_LOCAL_MEM_FENCE);"
_ELEMENTS = {
    "bf16": "as_float({word} >> 16 * {at} << 16)",
    "f16": "vload_half({at}, (__local half *)&{word})",
    "s8": "(uint)(char)({word} >> 8 * {at})",
    "u8": "(uint)(uchar)({word} >> 8 * {at})",
}


def _mma(opcode, d, a, b, c):
    """Register r of A is 8 rows down if r is odd, and has the later half of K from 2 on."""
    sums, a_type, b_type, _ = opcode.split(".")[-4:]
    group, type = (2, "float") if sums == "f32" else (4, "uint")
    lines = [f"Registers[Me][{n}] = {word};" for n, word in enumerate(a + b)]
    lines += [_WAIT, f"{type} Sums[4] = {{{', '.join(c)}}};"]
    quad, half, at = f"K / {group} % 4", f"K / {4 * group}", f"(K % {group})"
    left = f"Registers[Me / 4 * 4 + {quad}][N / 2 + {half} * 2]"
    right = f"Registers[(Me % 4 * 2 + N % 2) * 4 + {quad}][4 + {half}]"
    factors = (
        _ELEMENTS[x].format(word=word, at=at) for x, word in ((a_type, left), (b_type, right))
    )
    loops = f"for (int N = 0; N < 4; N++) for (int K = 0; K < {8 * group}; K++)"
    lines.append(f"{loops} Sums[N] += {' * '.join(factors)};")
    return lines + [f"{result} = Sums[{n}];" for n, result in enumerate(d)]


def _ldmatrix(results, address):
    """The lanes from 8 * n on give the rows of matrix n."""
    pointer = address.removeprefix("(uint)(size_t)")
    words = (f"{x} = Rows[{8 * n} + Me / 4][Me % 4];" for n, x in enumerate(results))
    return [f"Rows[Me] = (__local uint *){pointer};", _WAIT, *words]


def _modelled(match):
    text, operands = match[1], _OPERAND.findall(match[2])
    lists = re.findall(r"\{(.*?)\}|\[(.*?)\]", text)
    groups = [[operands[int(n)] for n in re.findall(r"\d+", a + b)] for a, b in lists]
    if text.startswith("mma.sync.aligned"):
        return "\n".join(_mma(text.split()[0], *groups))
    assert text.startswith("ldmatrix.sync.aligned.m8n8.x4.shared.b16")
    return "\n".join(_ldmatrix(groups[0], *groups[1]))


def modelled(source):
    shared = "__local uint Registers[32][6]; __local uint *__local Rows[32];"
    source = source.replace("is_wrong) {", f"is_wrong) {{ {shared} int Me = get_local_id(0);")
    source, count = _ASM.subn(_modelled, source.replace("#ifndef __CUDACC__", ""))
    assert count == 1
    return _OTHER_BRANCH.sub("", source)
