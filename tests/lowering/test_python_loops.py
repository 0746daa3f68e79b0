"""A traced function gives what it gives on NumPy arrays with `range` for its loops, or is refused."""

import collections
import contextlib
import functools
import itertools
import logging
import queue
import random
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest

from tegula import TegulaError, kernel

X = np.arange(1, 7, dtype=np.int64)


def guarded(condition):
    with kernel.when(condition):
        yield


TRACED = SimpleNamespace(loop=kernel.loop, when=guarded)
PLAIN = SimpleNamespace(
    loop=lambda name, *bounds, within=None: range(*bounds), when=lambda x: range(bool(x))
)


def function_of(body):
    """Of `x` and `y`, from lines that are separated by '|'. It may return anything or nothing."""
    scope = {"np": np, "collections": collections, "itertools": itertools, "logging": logging}
    scope |= {"contextlib": contextlib, "kernel": kernel, "queue": queue, "random": random}
    scope |= {"functools": functools, "tempfile": tempfile}
    lines = "".join(f"\n {line}" for line in body.split("|"))
    exec(f"count = 0\nclass Box:\n n = 0\ndef f(loop, when, x, y):{lines}", scope)
    return scope["f"]


def outcome(run, *arrays):
    copies = [array.copy() for array in arrays]
    return [np.asarray(each).tolist() for each in (run(*copies), *copies)]


def plain_outcome(body, *arrays):
    return outcome(lambda x, y: function_of(body)(PLAIN.loop, PLAIN.when, x, y), *arrays)


def traced(body, *arrays):
    function = function_of(body)
    return kernel.trace(lambda x, y: function(TRACED.loop, TRACED.when, x, y), *arrays)


FIVE, NONE = "for i in loop('i', 5):", "for i in loop('i', 0):"
NEVER = "for _ in when(x[0] < 0):"
OWN = f"def own():| {FIVE} yield i"
CARRIED = {
    "expression": f"{FIVE} x = x * 2|return x",
    "updated expression": f"t = x * 0|{FIVE} t += x|return t",
    "view": f"{FIVE} x = x[::-1]|return x",
    "shrinking view": f"{FIVE} x = x[1:]|y[0] = len(x)",
    "swap": f"a, b = x, y|{FIVE} a, b = b, a|return a + 0",
    "rotation": f"a, b, c = x, x, y|{FIVE}| a[i] += 1| a, b, c = b, c, a",
    "delay": f"a, b, c = x, x, y|{FIVE} a, b = b, c|y[0] = a[0]|return a + 0",
    "list of expressions": f"t = [x]|{FIVE} t[0] = t[0] + x|return t[0]",
    "growing list": f"t = []|{FIVE} t.append(x)|return sum(t)",
    "shrinking list": f"t = [1, 1, 2, 3, 4]|{FIVE} y[i] = t.pop(0)",
    "dict": f"t = dict(n=0)|{FIVE} t['n'] += 1|y[0] = t['n']",
    "set": f"t = set()|{FIVE} t.add(len(t))|y[0] = len(t)",
    "deque": f"t = collections.deque([1, 1, 2])|{FIVE}| y[i] = t[0]| t.rotate(-1)",
    "queue": f"t = queue.SimpleQueue()|{FIVE} t.put(1)|y[0] = t.qsize()",
    "view of a dict": f"t = dict(n=[]).values()|{FIVE} next(iter(t)).append(1)|y[0] = len(*t)",
    "memoryview": f"t = memoryview(bytearray(1))|{FIVE} t[0] += 1|y[0] = t[0]",
    "cached list": f"g = functools.cache(lambda: [])|{FIVE} g().append(1)|y[0] = len(g())",
    "cached dict": f"g = functools.lru_cache(lambda k: dict(n=0))|{FIVE} g(1)['n'] += 1|y[0] = g(1)['n']",
    "cached object in a tuple": f"g = functools.cache(lambda: (Box(), 1))|{FIVE} g()[0].n += 1|y[0] = g()[0].n",
    "position in a file": f"with tempfile.TemporaryFile('w+') as t:| t.write('1123456')| t.seek(0)| {FIVE} y[i] = int(t.read(1))",
    "attribute": f"t = Box()|{FIVE} t.n += 1|y[0] = t.n",
    "class attribute": f"{FIVE} Box.n += 1|y[0] = Box.n",
    "global": f"global count|{FIVE} count += 1|y[0] = count",
    "global of a helper": f"def g():| global count| count += 1| return count|{FIVE} y[i] = g() // 3",
    "nonlocal": f"def make(n=0):| def g():|  nonlocal n|  n += 1|  return n // 3| return g|g = make()|{FIVE} y[i] = g()",
    "caller's variable": f"t = [0]|def g(step):| {FIVE} step()|g(lambda: t.append(1))|y[0] = len(t)",
    "NumPy scalar": f"n = np.int32(0)|{FIVE} n += 1|y[0] = n",
    "NumPy array": f"n = np.zeros(6, int)|{FIVE} n += 1|return x + n",
    "text": f"t = ''|{FIVE} t += 'a'|y[0] = len(t)",
    "iterator": f"t = iter([1, 1, 2, 3, 4])|{FIVE} y[i] = next(t)",
    "generator": f"t = (n // 2 for n in range(9))|{FIVE} y[i] = next(t)",
    "first iteration": f"first = True|{FIVE}| y[i] = first| first = False",
    "enumerate": "for n, i in enumerate(loop('i', 5)): y[i] = n // 2",
    "zip": "for n, i in zip([1, 1, 2, 3, 4], loop('i', 5)): y[i] = n",
    "zip of a generator": f"{OWN}|for n, i in zip([1, 1, 2, 3, 4], own()): y[i] = n",
    "enumerate of a generator": f"{OWN}|for t in enumerate(own()):| y[t[1]] = t[0] // 2| del t",
    "islice of a generator": f"{OWN}|for i in itertools.islice(own(), 3): y[i] = 1",
    "zip in a generator": f"{OWN}|def g(): yield from zip([1, 1, 2], own())|for n, i in g(): y[i] = n",
    "list in a generator": f"{OWN}|def g(): yield len(list(own()))|for n in g(): y[0] = n",
    "NumPy's random numbers": f"{FIVE} y[i] = np.random.rand() < 0.999",
    "random numbers of a helper": f"def g(): return random.random() < 0.999|{FIVE} y[i] = g()",
    "comprehension": "return sum([x for i in loop('i', 5)])",
    "generator expression": "y[0] = sum(1 for i in loop('i', 5))",
    "inner loop": f"step = 0|{FIVE}| n = 0| for j in loop('j', 4): n += step| y[i] = n // 2| n, step = 0, 1",
    "index afterwards": f"{FIVE} y[i] = 1|y[0] = i",
    "no iteration, number": f"n = 1|{NONE} n = 2|y[0] = n",
    "no iteration, name": f"t = x|{NONE} t = y|return t + 0",
    "no iteration, expression": f"t = x|{NONE} t = x * 2|return t",
    "no iteration, length": f"t = x|{NONE} t = x[:2]|y[0] = len(t)",
    "sometimes no iteration": f"{FIVE}| n = 1| for j in loop('j', i): n = 2| y[i] = n",
    "no iteration by data": "n = 1|for i in loop('i', x[0] - 1, within=4): n = 2|y[0] = n",
    "branch, number": f"n = 1|{NEVER} n = 2|y[0] = n",
    "branch, name": f"t = x|{NEVER} t = y|t[0] = 9",
    "branch, list": f"t = []|{NEVER} t.append(1)|y[0] = len(t)",
    "branch, queue": f"t = queue.SimpleQueue()|{NEVER} t.put(1)|y[0] = t.qsize()",
    "branch, cached list": f"g = functools.cache(lambda: [])|{NEVER} g().append(1)|y[0] = len(g())",
    "branch, attribute": f"t = Box()|{NEVER} t.n = 1|y[0] = t.n",
    "branch, None": f"t = None|{NEVER} t = x[0]|y[0] = t is None",
    "branch, written view": f"t = x[:2]|{NEVER} t = x[2:4]|t[0] = 9",
    "scalar under two names": f"s = x.sum()|{FIVE}| old = s| s += 1| y[i] = old",
    "named copy": "s = x.reshape(2, 3).sum(0)|t = s.copy(*'t' * (type(s) is not np.ndarray))|t += 1|return s + t",
    "source written later": f"t = x * 2|{FIVE} x[i + 1] = t[i]",
}  # fmt: skip
VALID = {
    "temporaries": f"{FIVE}| t = x * 2| d = dict(t=t[i])| y[i] = d['t']|{FIVE}| t = x[:3]| d = dict(t=t)| y[i] += t.sum()",
    "reused counter": f"for k in range(2): y[k] = k|for _ in when(x[0] > 0):| for k in range(4): y[k] += k|{NONE}| for k in range(3): y[k] = 9",
    "constant assigned": f"n = 1|{FIVE}| n = 2| y[i] = n|y[5] = n",
    "name assigned": f"t = x|{FIVE} t = y|return t + 1",
    "buffer": f"t = x.copy()|{FIVE} t += t|return t",
    "buffer in a list": f"t = [x.copy()]|{FIVE} t[0] *= 3|return t[0]",
    "sum as accumulator": f"s = x.sum()|{FIVE}| for _ in when(x[i] > 2): s += x[i]|return s",
    "copy in each iteration": f"s = x.reshape(2, 3).sum(0)|{FIVE}| t = s.copy(*'t' * (type(s) is not np.ndarray))| t += i| y[i] = t[1]",
    "range used twice": "r = loop('i', 3)|for i in r: y[i] += 1|for i in r: y[i] += 1",
    "generator of rows": "def rows():| for i in loop('i', 2): yield y.reshape(2, 3)[i]|for row in rows(): row += x[:3]",
    "yield from": "def some():| yield from loop('i', 4)|for i in (j + 1 for j in some()): y[i] = i",
    "chain of generators": f"{OWN}|for i in itertools.chain(own(), own()): y[i] += 1",
    "whole loop in a generator": f"def g():| for n in range(2):|  {FIVE} y[i] += n|  yield n|a, b = g()",
    "logging": "log = logging.getLogger('kernels')|for _ in when(x[0] > 0):| log.debug('a')| y[0] = 1|log.debug('b')",
    "printing to a file": f"with open('/dev/null', 'w') as log:| {FIVE}|  print('a', file=log)|  y[i] = 1",
    "cached numbers": "f, g = functools.cache(lambda n: n * 2), functools.lru_cache(lambda n: (n, 'a'))|for _ in when(x[0] > 0): y[0] = f(3) + g(4)[0]|y[1] = f(4) + g(5)[0]",
    "cached table": f"g = functools.lru_cache(lambda n: np.arange(n))|{FIVE} y[i] = g(3)[2]|for _ in when(x[0] > 0): y[5] = g(3)[1]|y[0] = g(3)[0]",
    "ravel copies": "t = y[::2].ravel()|t += 1|u = y[:4].ravel()|u += 2|return t.shape[0] + x",
    "take copies": "t = y.reshape(2, 3).take(0, 0)|t += 1|return t",
    "a view without axes": "t = y[2, ...]|t += 5",
    "negative stop": f"{FIVE}| for j in loop('j', x[i] - 3, within=6): y[i] += 1",
    "negative stop of an index": f"{FIVE}| for j in loop('j', i - 2, within=6): y[i] += 1",
    "empty beyond the range": f"{FIVE}| for j in loop('j', x[i] * 4, 6, within=6): y[i] += j",
    "empty below the range": "for j in loop('j', -x[1], -x[3], within=6): y[j] = 1",
    "window that overhangs": f"{FIVE} y[i] = x[1:][i : i + 3][0]",
    "guarded index": f"{FIVE}| for _ in when(i < 3): y[:3][i] = (x[2:5] * 2)[i]",
}  # fmt: skip


@pytest.mark.parametrize("body", CARRIED.values(), ids=CARRIED)
def test_python_state_that_a_kernel_cannot_keep_is_refused(body):
    plain_outcome(body, X, -X)  # The program itself is valid.
    reasons = "carries|changes the Python|uses a value|for statement|written since"
    with pytest.raises(TegulaError, match=reasons):
        traced(body, X, -X)


@pytest.mark.parametrize("body", VALID.values(), ids=VALID)
def test_a_program_gives_what_python_gives(body):
    made = traced(body, X, -X)
    assert outcome(made.interpret, X, -X) == outcome(made, X, -X) == plain_outcome(body, X, -X)


BIG = "with kernel.when(x[k] > 1):"
HELPER = f"@contextlib.contextmanager|def big(k):| {BIG} yield"


@pytest.mark.parametrize(
    "body",
    [
        f"for k in range(3):| {BIG} continue| y[k] = 0",
        f"for k in range(3):| {BIG} break",
        f"k = 0|{BIG} return x * 2",
        f"k = 0|{BIG} return 1|return 2",
        f"def g(k):| {BIG} return| y[k] = 0|for i in loop('i', 3): g(i)",
        "for k in range(3):| with kernel.when(x[0] > 0), kernel.when(x[k] > 1): continue| y[k] = 0",
        f"{HELPER}|for k in range(3):| with big(k): continue| y[k] = 0",
        "for k in range(3):| with contextlib.ExitStack() as stack:|  stack.enter_context(kernel.when(x[k] > 1))|  continue| y[k] = 0",
        f"{NEVER} break|y[0] = 1",
    ],
)  # fmt: skip
def test_a_jump_out_of_a_condition_is_refused_without_a_source_file(body):
    with pytest.raises(TegulaError, match=r"leaves (this|a) kernel\.when"):
        traced(f"{body}|y[5] = 1", X, X)


@pytest.mark.parametrize(
    "body",
    [
        f"for k in range(3):| {BIG}|  for n in range(3):|   y[k] = 0|   break",
        f"for k in range(3):| {BIG}|  if len(x) < 2: return|  y[k] = 0",
        f"for k in range(3):| {BIG}|  y[k] = 0|  continue",
        f"def g(k):| {BIG} y[k] = 0| return k|for k in range(3): g(k)",
        f"{HELPER}|for k in range(3):| with big(k): y[k] = 0",
    ],
)
def test_a_jump_that_skips_nothing_after_a_condition_is_allowed(body):
    traced(body, X, X).interpret(X, y := X.copy())
    assert y.tolist() == [1, 0, 0, 4, 5, 6]


@pytest.mark.parametrize(
    ("body", "index", "extent"),
    [
        (f"{FIVE} y[:4][i] = 1", 4, 4),
        (f"{FIVE} y[i] = x[1:][i - 1]", -1, 5),
        (f"{FIVE} y[i] = (x[:1] + 1)[i]", 1, 1),
        (f"{FIVE} y[i] = np.broadcast_to(x[0], 4)[i]", 4, 4),
        (f"{FIVE} y[i] = np.pad(x[:2], 1)[i]", 4, 4),
        (f"{FIVE} y[i] = x[None][i, 0]", 1, 1),
        (f"{FIVE} y[i] = x[:5][i : i + 2].sum()", 5, 5),
        ("for i in loop('i', 3): y[i] = x.reshape(3, 2)[0, i]", 2, 2),
        ("for i in loop('i', 3): y.reshape(3, 2)[i:i + 1][i, x[:1]] = 0", 1, 1),
        ("y[0] = x[:3][x[3]]", 4, 3),
        ("y[0] = x[(-x[0]).astype('uint64')]", -1, 6),
        ("for i in loop('i', -x[0], 2, within=4): y[0] += 1", -1, 5),
        ("for i in loop('i', 5, within=4): y[0] += 1", 5, 5),
    ],
)
def test_an_index_is_checked_against_its_view(body, index, extent):
    made = traced(body, X, X)
    for run in (made.interpret, kernel.read(str(made))):
        with pytest.raises(TegulaError, match=f"index {index} is out .* axis of {extent}"):
            run(X.copy(), X.copy())


def test_an_index_that_its_buffer_checks_gets_no_check_of_its_own():
    body = "for i in loop('i', 6):| for _ in when(i < 5): y[i + 1] = x[...][i + 1]"
    assert "checked_index" not in str(traced(body, X, X))


def test_a_chain_of_reshapes_stays_a_view():
    x, shapes = np.arange(120).reshape(4, 6, 5), [(2, 60), (60, 2), (8, 15), (40, 3), (15, 8)] * 8
    body = f"for shape in {shapes}: y = y.reshape(shape)|y[1:3] += 5"
    assert outcome(traced(body, x, x).interpret, x, -x) == plain_outcome(body, x, -x)


def random_view(rng, shape):
    """Text for what follows an array's name."""
    array, text = np.zeros(shape), ""
    for _ in range(rng.randint(1, 6)):
        first = rng.choice([n for n in range(1, array.size + 1) if array.size % n == 0])
        parts = [rng.choice([":", "1:", ":-1", "::2", "::-1", "1::3"]) for _ in array.shape]
        step = rng.choice([
            f"[{', '.join(parts)}]", f"[{', '.join(parts)}]", ".T", ".ravel()", "[None]", "[-1]",
            f".reshape({first}, -1)", f".reshape(-1, {first})", ".swapaxes(0, -1)",
        ])  # fmt: skip
        if (viewed := eval(f"array{step}")).ndim and viewed.size:
            array, text = viewed, text + step
    return text, array


@pytest.mark.parametrize("seed", range(40))
def test_a_random_view_reads_writes_and_fails_as_numpy_does(seed):
    rng, x = random.Random(seed), np.arange(120).reshape(4, 6, 5)
    view, array = random_view(rng, x.shape)
    axis = rng.randrange(array.ndim)
    part, count = ":, " * axis + "i", array.shape[axis] + rng.choice([0, 0, 1])
    body = rng.choice([
        f"v = x{view}|for i in loop('i', {count}): y[0, 0, 0] = y[0, 0, 0] % 99 * 3 + v[{part}].sum()",
        f"v = y{view}|v += x{view}",
        *([f"v = y{view}|for i in loop('i', {count}): v[{part}] = i"] if "ravel" not in view and "reshape" not in view else []),
    ])  # fmt: skip
    try:
        expected = plain_outcome(body, x, -x)
    except IndexError:
        with pytest.raises(TegulaError, match="out of range"):
            outcome(traced(body, x, x).interpret, x, -x)
    else:
        assert outcome(traced(f"{body}|y[0] += 1|y[0] -= 1", x, x).interpret, x, -x) == expected
