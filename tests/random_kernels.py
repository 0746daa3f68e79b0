"""Random loop nests with real dependences, and random schedules for them.

A program is plain Python. It runs on NumPy arrays as it stands, which owes nothing to the compiler,
and is traced when it is given Tegula's loops.
"""

import re
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st

from tegula import TegulaError, kernel
from tegula.dialects.tile.memory import BufferOp
from tegula.support.ir.labels import label_of
from tegula.support.ir.rewriting import ops_in

SIDE = 31
EXTENTS = [1, 3, 5, 7, 9]


def _traced_when(condition):
    with kernel.when(condition):
        yield


TRACED = SimpleNamespace(loop=kernel.loop, buffer=kernel.buffer, when=_traced_when)
PLAIN = SimpleNamespace(
    loop=lambda name, extent: range(extent),
    buffer=lambda name, shape, dtype: np.empty(shape, dtype),
    when=lambda condition: range(bool(condition)),
)


def _index(rng, extents, own):
    """An expression that stays within `SIDE`. Mostly it is the loop `own`, a little shifted."""
    if not extents:
        return str(rng.randint(0, 2))
    x, y = rng.choice(list(extents)), rng.choice(list(extents))
    own, shift = own if own in extents else x, rng.choice([0, 0, 0, 1, 2, 4])
    unusual = [
        f"{x} + {y}", f"8 + {x} - {y}", f"2 * {x} + {shift}", f"{9 + shift} - {x}", f"{shift}",
        f"({x} * 3 + {y}) // 2", f"({x} + {y} * 5) % 7", f"g[{x}]", x,
    ]  # fmt: skip
    return rng.choice(unusual) if rng.random() < 0.3 else f"{own} + {shift}"


def _element(rng, buffer, extents):
    return f"{buffer}[{_index(rng, extents, 'i')}, {_index(rng, extents, 'j')}]"


def _value(rng, extents, readable):
    terms = [_element(rng, rng.choice(readable), extents) for _ in range(rng.randint(1, 3))]
    if extents and rng.random() < 0.2:
        terms.append(rng.choice(list(extents)))
    return rng.choice([" + ", " - "]).join(terms)


def _statement(rng, extents, readable):
    target, value = _element(rng, rng.choice("ccd"), extents), _value(rng, extents, readable)
    line = rng.choice([f"{target} = {value}"] * 2 + [f"{target} += {value}"] * 2 + [f"{target} = np.maximum({target}, {value})"])  # fmt: skip
    if rng.random() < 0.15:
        mask = rng.choice([_element(rng, "a", extents), _index(rng, extents, "j")])
        return [f"for _ in lib.when({mask} > 2):", f"  {line}"]
    return [line]


def _nest(rng, names, extents, readable):
    if not names:
        return [x for _ in range(rng.choice([1, 1, 2])) for x in _statement(rng, extents, readable)]
    name, extent = names[0], rng.choice(EXTENTS)
    bound = f"{rng.choice(list(extents))} + 1" if extents and rng.random() < 0.1 else extent
    inside = extents | {name: extent}
    if len(names) == 2 and rng.random() < 0.4:  # A sum in a scalar of the loop's own.
        term = _value(rng, inside | {names[1]: 7}, readable)
        body = [
            'total = lib.buffer("total", (), "int32")', "total[()] = 0",
            f'for {names[1]} in lib.loop("{names[1]}", 7):', f"  total += {term}",
            f"{_element(rng, 'c', inside)} = total",
        ]  # fmt: skip
    else:
        before, after = (
            [] if rng.random() < 0.8 else _statement(rng, inside, readable) for _ in "ba"
        )
        body = [*before, *_nest(rng, names[1:], inside, readable), *after]
    return [f'for {name} in lib.loop("{name}", {bound}):', *(f"  {line}" for line in body)]


def program(rng):
    """The text of `f(lib, a, g, c, d)`, which reads `a` and the indices `g`."""
    readable, lines = rng.choice(["a", "aac", "aacd"]), []
    if rng.random() < 0.4:
        lines += [
            f't = lib.buffer("t", ({SIDE}, {SIDE}), "int32")',
            f't[...] = {rng.choice(["a * 3", "a.T + a", "a + c", "np.pad(a, 1)[2:, :-2]"])}',
        ]  # fmt: skip
        readable += "ttt"
    for _ in range(rng.choice([1, 1, 1, 2])):
        lines += _nest(rng, rng.choice(["i", "ij", "ij", "ji", "ijk", "ikj"]), {}, readable)
    return "\n  ".join(["def f(lib, a, g, c, d):", *lines])


def long_bodies(rng):
    """The same, with several statements in a loop, which share values and the loop's buffers."""
    readable = rng.choice(["a", "aac", "aacd"])

    def loop(names, outside):
        extents = outside | {names[0]: rng.choice(EXTENTS)}
        bound = f"{rng.choice(list(outside))} + 1" if outside and rng.random() < 0.15 else extents[names[0]]  # fmt: skip
        body, shared = [], [_value(rng, outside, readable)]
        for number in range(rng.randint(0, 2)):
            name, value = f"{names[0]}{number}", _value(rng, extents, readable)
            if rng.random() < 0.5:
                body += [f"{name} = {value} + {rng.choice(shared)}"]
                shared += [name, name]
            else:
                body += [
                    f'{name} = lib.buffer("{name}", (3,), "int32")',
                    f'for n in lib.loop("n", 3): {name}[n] = {value} + n',
                ]
                shared += [f"{name}[{rng.randrange(3)}]"] * 2
        for _ in range(rng.randint(1, 2)):
            target = _element(rng, rng.choice("cd"), extents)
            body += [f"{target} {rng.choice(['=', '+='])} {rng.choice(shared)} + 1"]
            body += _statement(rng, extents, readable) if rng.random() < 0.3 else []
        if names[1:]:
            body += loop(names[1:], extents)
        return [f'for {names[0]} in lib.loop("{names[0]}", {bound}):', *(f"  {x}" for x in body)]

    return "\n  ".join(["def f(lib, a, g, c, d):", *loop(rng.choice(["i", "ij", "ji"]), {})])


def any_step(rng, k):
    names = k.loop_names
    name, other = rng.choice(names), rng.choice(names)
    local = rng.choice([label_of(op.result) for op in ops_in(k.function, BufferOp)] or ["t"])
    buffer, size = rng.choice(["a", "c", "d", local]), rng.randint(1, 5)
    tail, some = (
        rng.choice(["mask", "peel", "pad"]),
        rng.sample(names, rng.randint(1, min(len(names), 4))),
    )
    steps = [
        lambda: k.tile({name: size}, tail=tail),
        lambda: k.tile({name: size, other: rng.choice([2, 4, (2, 2)])}, tail=tail),
        lambda: k.reorder(*some),
        lambda: k.reorder(name, other),
        lambda: k.fuse(local, at=name),
        lambda: k.stage(buffer, at=name if size > 1 else None, own_loops=size == 2),
        lambda: k.vectorize(name, rng.choice([None, 2, 3, 4, 8])),
        lambda: k.stage(buffer, at=name, layout=some),
        lambda: k.peel(name, at=other),
        lambda: k.pad(name),
        lambda: k.unroll(name, rng.choice([None, 2, 3])),
        lambda: k.unroll_and_jam(name, size, tail=tail),
        lambda: k.bind(name),
        lambda: k.accumulate_in_place(local),
        lambda: k.widen(local, "i64"),
        lambda: k.prefetch(buffer, name, size, spread=size == 1),
        lambda: k.precompute(local),
        lambda: k.merge(name, into=other),
        lambda: k.stage(buffer, at=name, into=local),
        lambda: k.tensorize(name, "dot.i16"),
        lambda: k.auto_schedule(),
    ]
    return rng.choice(steps[:7] + steps)()


@dataclass
class Case:
    text: str
    plain: kernel.Kernel
    scheduled: kernel.Kernel
    refusals: list

    def __repr__(self):
        return f"{self.text}\n{self.scheduled.schedule}"


def inputs(p=0, q=0):
    rng, side = np.random.default_rng(0), SIDE + p + q
    a, c, d = rng.integers(-9, 9, (3, side, side), np.int32)
    return a, rng.integers(-3, 3, SIDE + p, np.int32), c, d


def _with_sizes(text):
    """Some extents become `p` and `q`, which may be from 0 to 9. The buffers grow with them."""
    text = text.replace(f"({SIDE}, {SIDE})", "a.shape")
    sizes = {"5": f"g.size - {SIDE}", "7": "a.shape[0] - g.size", "9": f"g.size - {SIDE}"}
    return re.sub(r"(?<=\", )[579](?=\):)", lambda extent: sizes[extent[0]], text)


def function_of(text):
    exec(text, scope := {"np": np})
    return scope["f"]


def case(rng, *, sized=False, program=program, step=any_step, steps=9):
    f = function_of(text := _with_sizes(program(rng)) if sized else program(rng))
    square = f"[p + q + {SIDE}]x" * 2 + "i32"
    examples = (square, f"[p + {SIDE}]xi32", square, square) if sized else inputs()
    plain = scheduled = kernel.trace(lambda a, g, c, d: f(TRACED, a, g, c, d), *examples)
    refusals = []
    for _ in range(steps):
        if len(list(scheduled.function.walk())) < 150 and scheduled.loop_names:
            try:
                scheduled = step(rng, scheduled)
            except TegulaError as refusal:
                refusals.append(refusal.message)
    return Case(text, plain, scheduled, refusals)


def schedules():
    """A kernel, and the same after some random steps, of which many are refused."""
    return st.randoms(use_true_random=True).map(case)
