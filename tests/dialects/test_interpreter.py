"""The interpreter on vector IR that is written by hand."""

from fractions import Fraction

import numpy as np
import pytest
from harness import parse
from mlir import needs_mlir, run_with_mlir

from tegula.dialects.tile.interpreter import buffers, interpret
from tegula.support.errors import TegulaError
from tegula.support.maths.fma import fused_multiply_add

A, V, M = "memref<4x4xi32>", "vector<4xi32>", "vector<4xi1>"
PROLOGUE = f"""
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %c4 = arith.constant 4 : index
    %minus = arith.constant -1 : index
    %nine = arith.constant 9 : i32
    %nines = arith.constant dense<9> : {V}
    %later = arith.constant dense<[false, true, true, true]> : {M}
    %row = vector.load %a[%c1, %c0] : {A}, {V}
"""
NUMBERS = np.arange(16, dtype=np.int32).reshape(4, 4)


def kernel_of(body, arguments=f"%a: {A}", prologue=PROLOGUE):
    text = f"func.func @f({arguments}) {{ {' '.join(prologue.split())}\n{body}\nreturn }}"
    return parse(text).body.block.first_op


def outcome(body):
    """What `%a` holds afterwards, which must not depend on how the loops are run."""
    batched, sequential = NUMBERS.copy(), NUMBERS.copy()
    interpret(kernel := kernel_of(body), [batched])
    interpret(kernel, [sequential], sequential=True)
    np.testing.assert_array_equal(batched, sequential)
    return batched


def scalar(text):
    return f"%s = {text}\n%r = vector.broadcast %s : i32 to {V}"


VALUES = {
    "load past a row": (f"%r = vector.load %a[%c0, %c3] : {A}, {V}", [3, 4, 5, 6]),
    "masked before the start": (
        f"%r = vector.maskedload %a[%c0, %minus], %later, %nines : {A}, {M}, {V} into {V}",
        [9, 0, 1, 2],
    ),
    "gather": (
        f"""%o = arith.constant dense<[99, -4, 7, 0]> : {V}
        %r = vector.gather %a[%c1, %c1] [%o], %later, %nines : {A}, {V}, {M}, {V} into {V}""",
        [9, 1, 12, 5],
    ),
    "view": (
        f"""%flat = memref.reinterpret_cast %a to offset: [0], sizes: [16], strides: [1]
          : {A} to memref<16xi32>
        %r = vector.load %flat[%c4] : memref<16xi32>, {V}""",
        [4, 5, 6, 7],
    ),
    "poison": (
        "%own = memref.alloca() : memref<i32>\n" + scalar("memref.load %own[] : memref<i32>"),
        [-1] * 4,
    ),
    "shuffle": (f"%r = vector.shuffle %row, %nines [3, 4, 0, 0] : {V}, {V}", [7, 9, 4, 4]),
    "extract": (scalar(f"vector.extract %row[%c2] : i32 from {V}"), [6] * 4),
    "insert": (f"%r = vector.insert %nine, %row [1] : i32 into {V}", [4, 9, 6, 7]),
    "sum": (scalar(f"vector.reduction <add>, %row, %nine : {V} into i32"), [31] * 4),
    "sum of a splat": (
        f"%same = vector.splat %nine : {V}\n"
        + scalar(f"vector.reduction <add>, %same : {V} into i32"),
        [36] * 4,
    ),
    "least": (scalar(f"vector.reduction <minui>, %row : {V} into i32"), [4] * 4),
    "step": (
        f"""%n = vector.step : vector<4xindex>
        %m = vector.create_mask %c3 : {M}
        %k = arith.index_cast %n : vector<4xindex> to {V}
        %r = arith.select %m, %k, %nines : {M}, {V}""",
        [0, 1, 2, 9],
    ),
    "slices": (
        f"""%p = vector.extract_strided_slice %row {{offsets = [2], sizes = [2], strides = [1]}}
          : {V} to vector<2xi32>
        %r = vector.insert_strided_slice %p, %nines {{offsets = [1], strides = [1]}}
          : vector<2xi32> into {V}""",
        [9, 6, 7, 9],
    ),
    "bytes": (
        f"""%b = arith.constant dense<[1, 2, 0, 0]> : vector<4xi8>
        %w = vector.bitcast %b : vector<4xi8> to vector<1xi32>
        %r = vector.broadcast %w : vector<1xi32> to {V}""",
        [513] * 4,
    ),
    "bits": (
        f"""%m = vector.constant_mask [3] : vector<8xi1>
        %b = vector.bitcast %m : vector<8xi1> to vector<1xi8>
        %w = arith.extui %b : vector<1xi8> to vector<1xi32>
        %r = vector.broadcast %w : vector<1xi32> to {V}""",
        [7] * 4,
    ),
}


@pytest.mark.parametrize(("body", "expected"), VALUES.values(), ids=VALUES)
def test_a_vector(body, expected):
    assert outcome(f"{body}\nvector.store %r, %a[%c0, %c0] : {A}, {V}")[0].tolist() == expected


def rows(body, start="%c0"):
    return f"scf.for %i = {start} to %c4 step %c1 {{\n{body}\n}}"


ADD_THE_ROW_ABOVE = f"""
    %h = arith.subi %i, %c1 : index
    %x = vector.load %a[%h, %c0] : {A}, {V}
    %y = vector.load %a[%i, %c0] : {A}, {V}
    %z = arith.addi %x, %y : {V}
    vector.store %z, %a[%i, %c0] : {A}, {V}"""
LOOPS = {
    "a dependence": (rows(ADD_THE_ROW_ABOVE, "%c1"), NUMBERS.cumsum(0)),
    "a dependence that tile.for cannot see": (
        f"tile.for %n to 3 {{ %i = tile.apply [%n + 1] {ADD_THE_ROW_ABOVE} }}",
        NUMBERS.cumsum(0),
    ),
    "a false claim": (
        f"scf.parallel (%i) = (%c1) to (%c4) step (%c1) {{ {ADD_THE_ROW_ABOVE} }}",
        NUMBERS.cumsum(0),
    ),
    "a dependence that shows after a store": (
        rows(f"""tile.store add %nine, %a[%i, 1] : {A}
            tile.store add %nine, %a[0, 0] : {A}"""),
        NUMBERS + np.array([[36, 9, 0, 0], *[[0, 9, 0, 0]] * 3]),
    ),
    "an index that is in range only in order": (
        f"""memref.store %nine, %a[%c1, %c0] : {A}
        scf.for %i = %c0 to %c2 step %c1 {{
          %x = memref.load %a[%i, %c0] : {A}
          %j = arith.index_cast %x : i32 to index
          %y = memref.load %a[%c0, %j] : {A}
          memref.store %y, %a[%c1, %c0] : {A}
        }}""",
        np.where(NUMBERS == 4, 0, NUMBERS),
    ),
    "a triangle": (
        rows(f"""%sum = scf.for %j = %c0 to %i step %c1 iter_args(%s = %nine) -> (i32) {{
              %x = memref.load %a[%i, %j] : {A}
              %t = arith.addi %s, %x : i32
              scf.yield %t : i32
            }}
            memref.store %sum, %a[%i, %i] : {A}"""),
        np.where(np.eye(4), 9 + np.tril(NUMBERS, -1).sum(1), NUMBERS),
    ),
    "a branch": (
        f"""scf.parallel (%i, %j) = (%c0, %c0) to (%c4, %c4) step (%c1, %c2) {{
          %own = memref.alloca() : memref<i32>
          %h = arith.addi %i, %j : index
          %inside = arith.cmpi ult, %h, %c4 : index
          %x = scf.if %inside -> (i32) {{
            cf.assert %inside, "skipped iterations check nothing"
            %y = arith.index_cast %h : index to i32
            scf.yield %y : i32
          }} else {{
            scf.yield %nine : i32
          }}
          memref.store %x, %own[] : memref<i32>
          %z = tile.load %own[] : memref<i32>
          memref.store %z, %a[%i, %j] : {A}
        }}""",
        [[0, 1, 2, 3], [1, 5, 3, 7], [2, 9, 9, 11], [3, 13, 9, 15]],
    ),
    "masked stores": (
        rows(f"""%o = arith.constant dense<[-99, 3, 3, 2]> : {V}
            vector.scatter %a[%i, %c0] [%o], %later, %row : {A}, {V}, {M}, {V}
            %m = arith.constant dense<[false, true, false, false]> : {M}
            vector.maskedstore %a[%i, %minus], %m, %nines : {A}, {M}, {V}"""),
        [[9, first, 7, 6] for first in (1, 5, 9, 13)],
    ),
}


@pytest.mark.parametrize(("body", "expected"), LOOPS.values(), ids=LOOPS)
def test_a_loop(body, expected):
    np.testing.assert_array_equal(outcome(body), expected)


@pytest.mark.full
@needs_mlir
def test_mlir_computes_the_same():
    store = f"\nvector.store %r, %a[%c0, %c0] : {A}, {V}"
    bodies = [body + store for name, (body, _) in VALUES.items() if name != "poison"]
    bodies += [body for body, _ in LOOPS.values() if "tile." not in body]
    for body in bodies:
        (theirs,) = run_with_mlir(kernel_of(body), [NUMBERS])
        np.testing.assert_array_equal(outcome(body), theirs, body)


def test_independent_iterations_run_at_once(monkeypatch):
    stores, store = [], buffers.DenseBuffer.store
    monkeypatch.setattr(buffers.DenseBuffer, "store", lambda *x: stores.append(store(*x)))
    interpret(kernel_of(rows(ADD_THE_ROW_ABOVE.replace("%a[%h", "%a[%i"))), [a := NUMBERS.copy()])
    assert len(stores) == 1
    np.testing.assert_array_equal(a, 2 * NUMBERS)


ERRORS = {
    f"%x = vector.load %a[%c0, %c4] : {A}, {V}": "index 4 is out of range for an axis of 4",
    f"memref.store %nine, %a[%minus, %c0] : {A}": "index -1 is out of range",
    f"vector.store %row, %a[%c3, %c1] : {A}, {V}": "element 16 of a buffer that has 16",
    f"vector.maskedstore %a[%minus, %c2], %later, %row : {A}, {M}, {V}": "element -1 of",
    f"vector.scatter %a[%c2, %c2] [%row], %later, %row : {A}, {V}, {M}, {V}": "element 16 of",
    f"%x = vector.extract %row[%c4] : i32 from {V}": "index 4 is out of range",
    '%no = arith.constant false cf.assert %no, "never"': "never",
    "scf.for %i = %c0 to %c4 step %c0 {}": "must be positive, but is 0",
    "%x = vector.broadcast %nine : i32 to vector<2x2xi32>": "vectors have one axis",
    f"%x = math.absi %row : {V}": "'math.absi' is not supported in a kernel",
    "scf.for %i = %c0 to %c4 step %c1 { %ok = arith.cmpi ult, %i, %c2 : index "
    'cf.assert %ok, "bounds" {tile.extent = 2} }': "index 2 is out of range for an axis of 2",
}


@pytest.mark.parametrize(("body", "message"), ERRORS.items(), ids=range(len(ERRORS)))
def test_an_error_has_its_location(body, message):
    with pytest.raises(TegulaError, match=rf"test.mlir:2:\d+: .*{message}"):
        interpret(kernel_of(body), [NUMBERS.copy()])


def test_an_argument_is_viewed_as_the_type_that_the_kernel_stores():
    body = """%x = memref.load %a[] : memref<i8>
        %y = builtin.unrealized_conversion_cast %x : i8 to ui8
        memref.store %y, %b[] : memref<ui8>"""
    kernel = kernel_of(body, "%a: memref<i8>, %b: memref<ui8>", prologue="")
    interpret(kernel, [np.array(200, np.uint8), b := np.zeros((), np.int8)])
    assert b == -56


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fma_rounds_once(dtype):
    rng, bits = np.random.default_rng(0), np.finfo(dtype).nmant + 1
    a, b, c = rng.standard_normal((3, 600)).astype(dtype)
    c[:200] = -a[:200] * b[:200]
    # Just short of a tie, which a sum that is rounded twice would hit.
    steps = rng.integers(1, 50, 200) * 2.0 ** (1 - bits)
    a[-200:], b[-200:], c[-200:] = (1 + steps) * 2.0**-bits, 1 - steps, 1 + steps
    for x, y, z, ours in zip(a, b, c, fused_multiply_add(a, b, c).astype(dtype), strict=True):
        exact = Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z))
        near = (ours, np.nextafter(ours, dtype(np.inf)), np.nextafter(ours, dtype(-np.inf)))
        own, *others = (abs(Fraction(float(each)) - exact) for each in near)
        assert own <= min(others)
    with np.errstate(all="ignore"):
        edges = np.array([[np.inf, 1, 1], [0, np.inf, 1], [-0.0, 1, -0.0], [1, 1, -1]], dtype)
        assert list(map(str, fused_multiply_add(*edges.T))) == ["inf", "nan", "-0.0", "0.0"]


def test_one_result_of_a_loop_or_a_branch_needs_no_parentheses():
    body = f"""%yes = arith.constant true
      %r = scf.for %i = %c0 to %c1 step %c1 iter_args(%x = %row) -> {V} {{
        %y = scf.if %yes -> {V} {{ scf.yield %nines : {V} }} else {{ scf.yield %x : {V} }}
        scf.yield %y : {V}
      }}
      vector.store %r, %a[%c0, %c0] : {A}, {V}"""
    assert outcome(body)[0].tolist() == [9] * 4


def test_a_condition_may_include_its_bound():
    body = f"tile.for %i to 4 where %i >= 1, %i <= 2 {{ tile.store %nine, %a[0, %i] : {A} }}"
    assert outcome(body)[0].tolist() == [0, 9, 9, 3]
