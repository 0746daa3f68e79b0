"""Seeded random `linalg.generic` ops and loop nests, as text.

Their integers wrap, so every order of a sum gives the same bits.
"""

import itertools

_BINARY = ("addi", "subi", "muli", "maxsi", "minsi", "minui", "xori", "andi")
_COMBINERS = ("addi", "addi", "addi", "maxsi", "minsi", "muli", "xori", "subi")


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _arithmetic(rng, values, lines, names):
    """Adds a few ops on `values`, and gives the last."""
    values = list(values)
    for _ in range(rng.integers(3)):
        a, b, name = _pick(rng, values), _pick(rng, values), next(names)
        lines.append(f"{name} = arith.{_pick(rng, _BINARY)} {a}, {b} : i32")
        values.append(name)
    return values[-1]


def _names():
    return (f"%v{n}" for n in itertools.count())


def random_generic(rng, kind):
    """`kind` is `tensor` or `memref`."""
    extents = [int(n) for n in rng.integers(1, 6, rng.integers(1, 6))]
    loops = range(len(extents))
    kept = [int(n) for n in rng.permutation(len(extents)) if rng.random() < 0.65]

    def operand():
        axes, waiting = [], [int(n) for n in rng.permutation(len(extents)) if rng.random() < 0.75]
        while waiting:
            n, form = waiting.pop(), rng.random()
            if form < 0.15 and waiting:
                other, (stride, dilation) = waiting.pop(), rng.integers(1, 3, 2)
                reach = (extents[n] - 1) * stride + (extents[other] - 1) * dilation + 1
                axes.append((f"d{n} * {stride} + d{other} * {dilation}", reach + rng.integers(2)))
            elif form < 0.22:
                axes.append((f"d{n} * 2 + 1", 2 * extents[n]))
            elif form < 0.25:
                axes += [(f"d{n}", extents[n])] * 2
            elif form < 0.28:
                axes.append((f"d{n} floordiv 2", (extents[n] + 1) // 2))
            else:
                axes += [(f"d{n}", extents[n]), ("0", 1)][: 1 + (form > 0.95)]
        return axes

    inputs, output = [operand(), operand()], [(f"d{n}", extents[n]) for n in kept]
    plain = {index for axes in (*inputs, output) for index, _ in axes}
    operands = [*inputs, [(f"d{n}", extents[n]) for n in loops if f"d{n}" not in plain], output]
    types = [f"{kind}<{''.join(f'{n}x' for _, n in axes)}i32>" for axes in operands]
    dimensions = ", ".join(f"d{n}" for n in loops)
    maps = [f"affine_map<({dimensions}) -> ({', '.join(x for x, _ in axes)})>" for axes in operands]
    kinds = ", ".join('"parallel"' if n in kept else '"reduction"' for n in loops)
    lines, names = [f"%at = linalg.index {_pick(rng, loops)} : index"], _names()
    lines += ["%n = arith.index_cast %at : index to i32", "%p = arith.muli %x, %y : i32"]
    term = "%p" if rng.random() < 0.5 else _arithmetic(rng, ["%n", "%y", "%x"], lines, names)
    if len(kept) < len(extents) or rng.random() < 0.5:
        lines.append(f"%sum = arith.{_pick(rng, _COMBINERS)} %old, {term} : i32")
        term = "%sum"
    result = f" -> {types[3]}" if kind == "tensor" else ""
    return "\n".join([
        f"func.func @main(%a: {types[0]}, %b: {types[1]}, %c: {types[2]}, %d: {types[3]}){result} {{",
        f"{'%r = ' if result else ''}linalg.generic",
        f"{{indexing_maps = [{', '.join(maps)}], iterator_types = [{kinds}]}}",
        f"ins(%a, %b, %c : {', '.join(types[:3])}) outs(%d : {types[3]}) {{",
        "^bb0(%x: i32, %y: i32, %z: i32, %old: i32):",
        *lines,
        f"linalg.yield {term} : i32 }}{result}",
        f"return %r : {types[3]} }}" if result else "return }",
    ])  # fmt: skip


class _Nest:
    """Every loop's index is below `_SIDE`, and every access is in bounds."""

    _SIDE = 6
    TYPE = f"memref<{_SIDE}x{_SIDE}xi32>"

    def __init__(self, rng, is_regular):
        self.rng, self.names, self.lines, self.is_regular = rng, _names(), [], is_regular

    def index(self, loops):
        i, j = _pick(self.rng, loops), _pick(self.rng, loops)
        others = (
            f"5 - {i}",
            f"({i} + {j}) floordiv 2",
            f"({i} * 2 - {j}) mod 6",
            f"{i} ceildiv 3",
            "2",
        )
        return i if self.rng.random() < 0.6 else _pick(self.rng, others)

    def element(self, loops, buffers):
        index = self.index(loops), self.index(loops)
        if self.is_regular:
            index = self.rng.permutation(loops if len(loops) > 1 else [*loops, "2"])[:2]
        return f"{_pick(self.rng, buffers)}[{', '.join(index)}] : {self.TYPE}"

    def load(self, element):
        self.lines.append(f"{(name := next(self.names))} = affine.load {element}")
        return name

    def bounds(self, loops):
        if self.is_regular or not loops:
            return "0 to 6" if self.rng.random() < 0.8 else "1 to 5"

        def bound(keyword, *choices):
            results, outer = _pick(self.rng, choices), (_pick(self.rng, loops) for _ in "ab")
            return f"{keyword} affine_map<(a, b) -> ({results})>({', '.join(outer)})"

        start = bound("max", "0", "0", "a", "a + 1", "a - 2, 0", "a, b", "a floordiv 2")
        stop = bound("min", "6", "6", "a", "a + 1", "a + 3, 6", "a * 2, b + 1", "6 - a")
        return f"{start} to {stop} step {_pick(self.rng, (1, 1, 1, 2, 3))}"

    def term(self, loops, values):
        loads = [self.load(self.element(loops, ["%a", "%a", "%b", "%b", "%c"])) for _ in "xy"]
        if self.rng.random() < 0.4:
            self.lines.append(f"{(name := next(self.names))} = arith.muli {', '.join(loads)} : i32")
            return name
        return _arithmetic(self.rng, [*values, *loads], self.lines, self.names)

    def combined(self, a, b):
        name = next(self.names)
        self.lines.append(f"{name} = arith.{_pick(self.rng, _COMBINERS)} {a}, {b} : i32")
        return name

    def statement(self, loops, values):
        value, element = self.term(loops, values), self.element(loops, ["%b", "%c", "%d", "%d"])
        if self.rng.random() < 0.6:
            value = self.combined(self.load(element), value)
        self.lines.append(f"affine.store {value}, {element}")

    def branch(self, loops, values):
        conditions = "a - b >= 0", "a - b == 0", "a - 2 >= 0, 3 - b >= 0", "(a + b) mod 2 == 0"
        operands = ", ".join(_pick(self.rng, loops) for _ in "ab")
        space = f"affine_set<(a, b) : ({_pick(self.rng, conditions)})>"
        self.lines.append(f"affine.if {space}({operands}) {{")
        self.statement(loops, values)
        if self.rng.random() < 0.5:
            self.lines.append("} else {")
            self.statement(loops, values)
        self.lines.append("}")

    def reduction(self, loops, values):
        first = self.load(self.element(loops, ["%d"]))
        index, total, result = itertools.islice(self.names, 3)
        carried = f"iter_args({total} = {first}) -> i32"
        self.lines.append(f"{result} = affine.for {index} = {self.bounds(loops)} {carried} {{")
        new = self.combined(total, self.term([*loops, index], values))
        self.lines.append(f"affine.yield {new} : i32 }}")
        self.lines.append(f"affine.store {result}, {self.element(loops, ['%d'])}")

    def loop(self, loops, values):
        index, number = itertools.islice(self.names, 2)
        self.lines.append(f"affine.for {index} = {self.bounds(loops)} {{")
        self.lines.append(f"{number} = arith.index_cast {index} : index to i32")
        parts = [self.statement, self.reduction, self.statement if self.is_regular else self.branch]
        if len(loops) < 2:
            parts += [self.loop] * (2 if loops else 9)
        for _ in range(1 + (self.rng.random() < 0.35)):
            _pick(self.rng, parts)([*loops, index], [*values, number])
        self.lines.append("}")


def random_nest(rng):
    """Half of them are rectangular with plain indices, and so close to being operators."""
    nest = _Nest(rng, is_regular=rng.random() < 0.5)
    for _ in range(rng.integers(1, 3)):
        nest.loop([], [])
    arguments = ", ".join(f"%{name}: {nest.TYPE}" for name in "abcd")
    return "\n".join([f"func.func @main({arguments}) {{", *nest.lines, "return }"])
