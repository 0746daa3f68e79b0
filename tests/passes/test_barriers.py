import operator
import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest
from harness import parse

import tegula
from tegula import kernel
from tegula.dialects.tile.races import races
from tegula.lowering.tile_to_vector.barriers import LowerBarriers

THREADS, ROUNDS, SIZE = 3, 3, 8
TYPE = f"memref<{SIZE}xi32>"


def lowered(original):
    module = parse(str(original))
    tegula.apply(module, LowerBarriers())
    assert "tile.barrier" not in str(module)
    return kernel.read(str(module))


def random_body(rng, loops):
    """Statements: "barrier", (verb, buffer, index), and (loop, condition, body)."""
    body = []
    for _ in range(rng.randint(2, 4)):
        terms = [f"{name} * {rng.choice([0, 0, 1, 4])}" for name in loops]
        index = f"({' + '.join([*terms, f't * {rng.choice([1, 1, 2])}', str(rng.randrange(2))])}) % {SIZE}"  # fmt: skip
        kind = rng.choice(["barrier", "barrier", "load", "store", "loop"])
        if kind == "loop" and len(loops) < 2:
            name = "jk"[len(loops)]
            condition = rng.choice([None, None, f"{' + '.join([*loops, name])} < 2", f"{name} % 2 < 1"])  # fmt: skip
            body.append((name, condition, random_body(rng, [*loops, name])))
        elif kind in ("load", "store"):
            body.append((kind, rng.choice(["shared", "shared", "own"]), index))
        else:
            body.append("barrier")
    return body


def as_text(body, value, numbers):
    """A load adds to the latest value of its block or one around it, and a store stores that."""
    lines = []
    for statement in body:
        if statement == "barrier":
            lines.append("tile.barrier threads")
            continue
        kind, first, second = statement
        if kind in ("load", "store"):
            element, n = f"%{first}[{spelled(second)}] : {TYPE}", next(numbers)
        if kind == "load":
            lines += [f"%x{n} = tile.load {element}", f"%v{n} = arith.addi {value}, %x{n} : i32"]
            value = f"%v{n}"
        elif kind == "store":
            lines.append(f"tile.store add {value}, {element}")
        else:
            where = f"where {spelled(first)}" if first else ""
            lines += [f"tile.for %{kind} to {ROUNDS} {where} {{", as_text(second, value, numbers), "}"]  # fmt: skip
    return "\n".join(lines)


def spelled(expression):
    return expression.replace("%", "mod").translate({ord(x): f"%{x}" for x in "tjk"})


def thread(body, value, indices, memory, touched):
    """Runs up to each barrier in turn."""
    for statement in body:
        if statement == "barrier":
            yield
            continue
        kind, first, second = statement
        if kind not in ("load", "store"):
            for inner in ({**indices, kind: n} for n in range(ROUNDS)):
                if first is None or eval(first, inner):
                    yield from thread(second, value, inner, memory, touched)
            continue
        position = eval(second, indices)
        if first == "shared":
            touched[position].add((indices["t"], kind))
        if kind == "load":
            value = value + memory[first][position : position + 1]
        else:
            memory[first][position : position + 1] += value


def simulated(body, shared):
    """Whether two threads touch an element between the same barriers, and one of them stores."""
    touched, has_race = defaultdict(set), False
    memories = [{"shared": shared, "own": np.ones(SIZE, np.int32)} for _ in range(THREADS)]
    threads = [thread(body, np.int32([t]), {"t": t}, x, touched) for t, x in enumerate(memories)]
    while threads:
        touched.clear()
        threads = [each for each in threads if next(each, "ended") is None]
        for accesses in touched.values():
            has_race |= any(a != b and kind == "store" for a, kind in accesses for b, _ in accesses)
    return has_race


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 400), marks=pytest.mark.full)])
def test_random_kernels_race_or_do_what_threads_would(seeds):
    outcomes = defaultdict(int)
    for seed in seeds:
        body = [*random_body(rng := random.Random(seed), []), "barrier", *random_body(rng, [])]
        subject = kernel.read(f"""func.func @f(%shared: {TYPE}) {{
          %one = arith.constant 1 : i32
          tile.for %t to {THREADS} bind threads {{
            %own = tile.buffer : {TYPE}
            tile.for %n to {SIZE} {{ tile.store %one, %own[%n] : {TYPE} }}
            %start = arith.index_cast %t : index to i32
            {as_text(body, "%start", iter(range(1000)))}
          }}
          return
        }}""")
        given = np.arange(1, SIZE + 1, dtype=np.int32)
        has_race = simulated(body, expected := given.copy())
        is_refused = any(races(*subject.loops("t")))
        outcomes[has_race, is_refused] += 1
        if is_refused:
            with pytest.raises(tegula.TegulaError, match="the iterations of 't' race"):
                lowered(subject)
            continue
        assert not has_race, seed
        distributed = lowered(subject)
        for run in subject.interpret, distributed.interpret:
            run(actual := given.copy())
            np.testing.assert_array_equal(actual, expected, str(seed))
    assert min(outcomes[True, True], outcomes[False, False]) > len(seeds) / 8
    assert outcomes[False, True] <= len(seeds) / 10  # The analysis may be cautious, but rarely.


def tiled_product(a, b, c):
    """As on a GPU: the threads of a group load a tile of each factor together."""
    for row, column in kernel.grid(row=2, column=3):
        left, right = (kernel.buffer(name, (4, 4), "f32") for name in ("left", "right"))
        for x, y in kernel.grid(x=4, y=4):
            total = kernel.buffer("total", (), "f32", fill=0)
            for k in kernel.loop("k", 5):
                left[x, y] = a[row * 4 + x, k * 4 + y]
                right[x, y] = b[k * 4 + x, column * 4 + y]
                kernel.barrier("x", "y")
                for n in kernel.loop("n", 4):
                    total += left[x, n] * right[n, y]
                kernel.barrier("x", "y")
            c[row * 4 + x, column * 4 + y] = total


@pytest.fixture(scope="module")
def product():
    return kernel.trace(tiled_product, "8x20xf32", "20x12xf32", "8x12xf32")


@pytest.mark.parametrize(
    "schedule",
    [
        lambda k: k,
        lambda k: k.auto_schedule(),
        lambda k: k.bind("row").unroll("k").vectorize("n", reassociate=True),
        lambda k: k.bind("x", "rows").bind("y", "columns").reorder("column", "row").bind("column"),
        lambda k: k.tile({"column": 2}).stage("left", at="n").tile({"n": 3}),
    ],
)
def test_a_product_through_shared_tiles(product, schedule):
    a, b = (np.random.default_rng(0).integers(-9, 9, x).astype("f4") for x in ((8, 20), (20, 12)))
    scheduled = schedule(product)
    for run in scheduled.interpret, scheduled.compile(threads=2):
        run(a, b, c := np.zeros((8, 12), "f4"))
        np.testing.assert_array_equal(c, a @ b)


@dataclass(frozen=True)
class Overlap(kernel.Primitive):
    """Wrongly has all rows of threads store to the same place."""

    name = "overlap"

    def rewrite(self, kernel):
        store = next(op for op in kernel.loops("k")[0].walk() if op.name == "tile.store")
        store.set_expressions([store.expressions[1]] * 2)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (lambda k: k.reorder("y", "x"), "cannot move 'y' outside 'x'"),
        (lambda k: k.stage("right", at="y"), "cannot stage"),
        (lambda k: k.stage("a", at="y"), "cannot stage: it would move an access across"),
        (lambda k: k.tile({"k": 2}), "cannot tile: .* change a loop that holds it"),
        (lambda k: k.apply(Overlap()), "cannot overlap: then the iterations of 'x' race"),
        (lambda k: k.vectorize("y"), "cannot vectorize"),
        (lambda k: k.bind("k"), "cannot bind 'k': the store to %left"),
    ],
)
def test_a_primitive_that_would_change_a_barriers_meaning_is_refused(product, schedule, message):
    with pytest.raises(tegula.TegulaError, match=message):
        schedule(product)


def rotation(waits):
    def rotate(x):
        for t in kernel.loop("t", 64):
            following = x[(t + 1) % 64]
            if waits:
                kernel.barrier("t")
            x[t] = following
            kernel.barrier("t")

    return kernel.trace(rotate, "64xi32")


def test_a_value_outlives_a_barrier_and_a_missing_barrier_is_an_error():
    for run in rotation(waits=True), rotation(waits=True).interpret:
        run(x := np.arange(64, dtype=np.int32))
        np.testing.assert_array_equal(x, np.roll(np.arange(64), -1))
    for run in rotation(waits=False), rotation(waits=False).interpret:
        with pytest.raises(tegula.TegulaError, match=r"test_barriers.py:\d+.*of 't' race: the"):
            run(x)


def test_a_sequential_loop_carries_what_passes_between_threads():
    def sweep(x):
        for t in kernel.loop("t", 4):
            for k in kernel.loop("k", 3):
                x[k + 1, t] = x[k, t + 1]
                kernel.barrier("t")

    (dependence,) = kernel.trace(sweep, "4x5xf32").dependences("k")
    assert dependence.distance == {"t": -1, "k": 1}


def test_a_loop_that_only_seems_parallel_does_not_join_a_barrier():
    def chain(x):
        for i in kernel.loop("i", 3):
            for t in kernel.loop("t", 4):
                previous = x[i, 3 - t]
                kernel.barrier("t")
                x[i + 1, t] = previous

    plain = kernel.trace(chain, "4x4xf32")
    with pytest.raises(tegula.TegulaError, match="cannot bind 'i': the store"):
        plain.bind("i")
    by_hand = kernel.read(str(plain).replace("%i to 3", "%i to 3 bind rows"))
    with pytest.raises(tegula.TegulaError, match="'i' has that binding too, and the store"):
        by_hand.bind("t", "rows")


def test_an_npus_cores_have_no_barrier():
    module = parse(str(rotation(waits=True).bind("t", "rows")).replace("to 64", "to 4"))
    with pytest.raises(tegula.TegulaError, match="cannot wait for each other at a barrier"):
        tegula.apply(module, "set-target{target=npu2},tile-to-aie")


def test_a_misplaced_barrier_is_refused():
    def masked(x):
        for t in kernel.loop("t", 4):
            with kernel.when(t > 0):
                kernel.barrier("t")

    def triangular(x):
        for t in kernel.loop("t", 4):
            for _ in kernel.loop("k", t):
                x[t] = 0
                kernel.barrier("t")

    cases = {masked: "in a kernel.when", triangular: "condition of 'k' may differ", lambda x: kernel.barrier("t"): "unknown open loop 't'"}  # fmt: skip
    for function, message in cases.items():
        with pytest.raises(tegula.TegulaError, match=message):
            kernel.trace(function, "4xf32")


def tree_sums(x, sums):
    for row in kernel.loop("row", len(x)):
        partial = kernel.buffer("partial", 8, "i32")
        for t in kernel.loop("t", 8):
            partial[t] = x[row, t]
            for half in 4, 2, 1:
                kernel.barrier("t")
                with kernel.when(t < half):
                    partial[t] += partial[t + half]
            with kernel.when(t == 0):
                sums[row] = partial[0]


@pytest.mark.parametrize(
    "schedule",
    [
        lambda k: k.stage("x", at="row", level="l1"),
        lambda k: k.tile({"row": 2}, tail="peel"),
        lambda k: k.tile({"row": 2}, tail="pad"),
    ],
)
def test_a_tree_reduction_under_a_schedule_of_its_outer_loop(schedule):
    x = np.random.default_rng(0).integers(-99, 99, (3, 8), np.int32)
    scheduled = schedule(kernel.trace(tree_sums, x, "3xi32"))
    for run in scheduled.interpret, scheduled.compile(threads=2):
        run(x, sums := np.zeros(3, np.int32))
        np.testing.assert_array_equal(sums, x.sum(1))


def test_lowering_a_tree_reduction_is_not_blamed_for_a_race():
    module = parse(str(kernel.trace(tree_sums, "1x8xi32", "1xi32")))
    tegula.apply(module, "lower-barriers", check_each=True)


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq"])
def test_a_mask_rules_out_just_the_races_that_it_prevents(name):
    compare = getattr(operator, name)

    def shift(x):
        for t in kernel.loop("t", 6):
            kernel.barrier("t")
            with kernel.when(compare(t, limit) & (t != 9)):
                x[t] = x[t + 2]

    for limit in range(7):
        active = {t for t in range(6) if compare(t, limit)}
        function = kernel.trace(shift, "8xi32").function
        loop = next(op for op in function.walk() if op.name == "tile.for")
        assert any(races(loop)) == any(t + 2 in active for t in active)


def test_a_load_races_if_any_store_of_its_value_is_outside_the_mask():
    def shift(x, seen):
        for t in kernel.loop("t", 6):
            kernel.barrier("t")
            following = x[t + 2]
            with kernel.when(t < 2):
                x[t] = following
            with kernel.when(t == 5):
                x[t] = 0
            seen[t] = following

    with pytest.raises(tegula.TegulaError, match="the iterations of 't' race"):
        kernel.trace(shift, "8xi32", "6xi32").compile()
