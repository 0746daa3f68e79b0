"""Kernels that between them use every entry of the translator to OpenCL C, with their arrays."""

import itertools
import random
from functools import partial

import numpy as np

from tegula.dialects.tile.scalars import MATH_FUNCTIONS
from tegula.support.tensors.elements import Element, convert

INTEGERS = ["i1", "i4", "i8", "i16", "i32", "i64"]
FLOATS = ["f32", "f64", "f16", "bf16", "f8E4M3FN"]
INTEGER_OPS = ["addi", "subi", "muli", "divsi", "divui", "floordivsi", "remsi", "remui", "maxsi", "minsi", "maxui", "minui", "andi", "ori", "xori", "shli", "shrui", "shrsi"]  # fmt: skip
INTEGER_PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FLOAT_PREDICATES = ["false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"]  # fmt: skip
ON_GRID = 'attributes {tegula.device = "gpu", tile.mapped}'


def bits(type):
    return 64 if type == "index" else Element.named(type).bits


def edges(type):
    element = Element.named(type)
    if type == "i1":
        return np.array([False, True])
    if not element.is_float:
        low, high = element.limits
        numbers = [
            0,
            1,
            -1,
            2,
            -3,
            7,
            element.bits - 1,
            element.bits,
            high // 3,
            high,
            low,
            low + 1,
        ]
        return np.array(numbers).astype(element.dtype)
    numbers = [
        0.0,
        -0.0,
        1,
        -1,
        0.1,
        2.5,
        -3.5,
        1 + 2**-11,
        127.6,
        -129,
        65520,
        2.0**31,
        -(2.0**63),
    ]
    numbers += [2.0**64, 3e38, 6e-8, 1e-40, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        return convert(np.array(numbers), element)


def table(type, rows, *, mark=""):
    """Each row is ops on `%x` and `%y` that end in `%r`, and that one's type. It meets each two edges."""
    values = edges(type)
    count, by_type, lines = len(values), {}, []
    for _, result in rows:
        by_type[result] = by_type.get(result, 0) + 1
    outputs = {to: f"memref<{n}x{count}x{count}x{to}>" for to, n in by_type.items()}
    numbers = {to: itertools.count() for to in by_type}
    for number, (ops, to) in enumerate(rows):
        lines.append(ops.replace("%r", f"%r{number}").replace("%v", f"%v{number}_v"))
        lines.append(f"tile.store %r{number}, %{to}[{next(numbers[to])}, %i, %j] : {outputs[to]}")
    source, body = f"memref<{count}x{type}>", "\n".join(lines)
    text = f"""func.func @table(%a: {source}, {", ".join(f"%{to}: {x}" for to, x in outputs.items())}) {{
      tile.for %i to {count} bind workgroup {{ tile.for %j to {count} {mark or "bind thread"} {{
        %x = tile.load %a[%i] : {source}
        %y = tile.load %a[%j] : {source}
        {body}
      }} }}
      return
    }}"""
    zeros = [np.zeros((n, count, count), Element.named(to).dtype) for to, n in by_type.items()]
    return text, [values, *zeros]


def integer_table(type):
    rows = [(f"%r = arith.{name} %x, %y : {type}", type) for name in INTEGER_OPS]
    rows += [(f"%r = arith.cmpi {name}, %x, %y : {type}", "i1") for name in INTEGER_PREDICATES]
    for to in (to for to in INTEGERS if to != type):
        for name in ("extsi", "extui") if bits(to) > bits(type) else ("trunci",):
            rows.append((f"%r = arith.{name} %x : {type} to {to}", to))
    for name, to in itertools.product(("sitofp", "uitofp"), ("f32", "f64")):
        rows.append((f"%r = arith.{name} %x : {type} to {to}", to))
    return table(type, rows)


def float_table(type):
    """Of the ops that are exact."""
    rows = [(f"%r = arith.{x}f %x, %y : {type}", type) for x in ["add", "sub", "mul", "div", "rem"]]
    rows += [
        (f"%r = math.{x} %x : {type}", type)
        for x in ["absf", "sqrt", "floor", "ceil", "trunc", "roundeven"]
    ]
    rows += [(f"%r = arith.negf %x : {type}", type), (f"%r = math.copysign %x, %y : {type}", type)]
    rows += [(f"%r = arith.cmpf {name}, %x, %y : {type}", "i1") for name in FLOAT_PREDICATES]
    for name in "maximumf", "minimumf":  # Of 0 and -0 it is either.
        rows.append(
            (f"%v = arith.{name} %x, %y : {type}\n%r = arith.cmpf ueq, %v, %x : {type}", "i1")
        )
        rows.append((f"%v = arith.{name} %x, %y : {type}\n%r = math.absf %v : {type}", type))
    for name, to in itertools.product(("fptosi", "fptoui"), ("i8", "i32", "i64")):
        rows.append((f"%r = arith.{name} %x : {type} to {to}", to))
    for to in (to for to in FLOATS[:4] if bits(to) != bits(type)):
        name = "extf" if bits(to) > bits(type) else "truncf"
        rows.append((f"%r = arith.{name} %x : {type} to {to}", to))
    if bits(type) >= 32:
        rows.append((f"%r = math.fma %x, %y, %x : {type}", type))
        rows.append((f"%v = arith.mulf %x, %y : {type}\n%r = arith.subf %v, %y : {type}", type))
        rows.append((f"%r = arith.bitcast %x : {type} to i{bits(type)}", f"i{bits(type)}"))
        for number in edges(type):
            code = number.view(f"u{number.itemsize}")
            rows.append((f"%r = arith.constant {code:#x} : {type}", type))
    return table(type, rows)


def function_table(type):
    rows = [(f"%r = math.{name} %x : {type}", type) for name in MATH_FUNCTIONS]
    rows += [(f"%r = math.{name} %x, %y : {type}", type) for name in ("powf", "atan2")]
    return table(type, rows)


def random_integers(seed, count=150):
    """Chains of ops on data, constants, ids and a size, whose ranges decide the types in C."""
    rng, types = random.Random(seed), [*INTEGERS, "index"]
    values = {type: [] for type in types} | {"index": ["%group", "%thread", "%n"]}
    lines, stored = [], 0

    def define(type, text):
        lines.append(f"%v{len(lines)} = {text}")
        values[type].append(f"%v{len(lines) - 1}")
        return values[type][-1]

    def converted(value, source, to):
        if source == to:
            return value
        wider = rng.choice(["extsi", "extui"]) if bits(to) > bits(source) else "trunci"
        name = "index_cast" if "index" in (source, to) else wider
        return define(to, f"arith.{name} {value} : {source} to {to}")

    def operand(type):
        if rng.random() < 0.3:
            half, power = 1 << bits(type) - 1, 1 << rng.randrange(bits(type))
            number = rng.choice(
                [0, 1, -1, 3, 12, -5, power, power - 1, -power, rng.randrange(2 * half)]
            )
            number = (number + half) % (2 * half) - half
            text = ["false", "true"][number] if type == "i1" else f"{number} : {type}"
            return define(type, f"arith.constant {text}")
        source = (
            type
            if values[type] and rng.random() < 0.7
            else rng.choice([x for x in types if values[x]])
        )
        return converted(rng.choice(values[source][-6:] + values[source][:3]), source, type)

    for index in "%group", "%thread":
        define("i64", f"memref.load %a[{index}] : memref<?xi64>")
    for _ in range(count):
        type, kind = rng.choice([*types, "index", "i32"]), rng.random()
        a, b = operand(type), operand(type)
        if kind < 0.1:
            type, result = (
                "i1",
                define("i1", f"arith.cmpi {rng.choice(INTEGER_PREDICATES)}, {a}, {b} : {type}"),
            )
        elif kind < 0.2:
            result = define(type, f"arith.select {operand('i1')}, {a}, {b} : {type}")
        else:
            result = define(
                type, f"arith.{rng.choice(INTEGER_OPS + INTEGER_OPS[:3])} {a}, {b} : {type}"
            )
        if rng.random() < 0.6:
            row, wide = (
                define("index", f"arith.constant {stored} : index"),
                converted(result, type, "i64"),
            )
            lines.append(
                f"memref.store {wide}, %out[{row}, %group, %thread] : memref<{count}x12x12xi64>"
            )
            stored += 1
    arguments = f'%a: memref<?xi64> {{tegula.sizes = "n"}}, %out: memref<{count}x12x12xi64>, %n: index {{tegula.size = "n"}}'
    return launch(arguments, "\n".join(lines), 12, 12), [
        edges("i64"),
        np.zeros((count, 12, 12), np.int64),
    ]


def launch(arguments, body, groups=1, threads=1, workgroup=""):
    """GPU IR, in whose body `%group`, `%thread` and `%c0` to `%c16` are defined."""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(17))
    return f"""func.func @k({arguments}) {ON_GRID} {{
      {constants}
      %groups = arith.constant {groups} : index
      %threads = arith.constant {threads} : index
      gpu.launch blocks(%group, %by, %bz) in (%gx = %groups, %gy = %c1, %gz = %c1)
          threads(%thread, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {workgroup} {{
        {body}
        gpu.terminator
      }}
      return
    }}"""


def copies(types=("i8", "f16", "f32", "i64")):
    """Vectors go through all three memories at each alignment, whole and under masks."""
    arguments, buffers, lines, arrays = [], [], [], []
    lines.append("%start = arith.muli %thread, %c16 : index\n%row = arith.muli %start, %c2 : index")
    for type in types:
        whole, out, lanes = f"memref<160x{type}>", f"memref<15x160x{type}>", f"vector<19x{type}>"
        shared = f"memref<160x{type}, #gpu.address_space<workgroup>>"
        arguments += [f"%in_{type}: {whole}", f"%out_{type}: {out}"]
        buffers.append(f"%local_{type} : {shared}")
        data = np.arange(160) * 0x0101_0101_0101 + 1 if type[0] == "i" else np.arange(160) - 80.5
        arrays += [x := data.astype(Element.named(type).dtype), np.zeros((15, 160), x.dtype)]
        for number, offset in enumerate([0, 1, 2, 4, 8]):
            v = f"%{type}_{offset}"
            lines.append(f"""{v}at = arith.addi %row, %c{offset} : index
              {v}own = memref.alloca() : memref<19x{type}>
              {v}a = vector.load %in_{type}[{v}at] : {whole}, {lanes}
              vector.store {v}a, {v}own[%c0] : memref<19x{type}>, {lanes}
              {v}b = vector.load {v}own[%c0] : memref<19x{type}>, {lanes}
              vector.store {v}b, %local_{type}[{v}at] : {shared}, {lanes}
              {v}c = vector.load %local_{type}[{v}at] : {shared}, {lanes}
              vector.store {v}c, %out_{type}[%c{number}, {v}at] : {out}, {lanes}""")
        v = f"%{type}_masked"
        lines.append(f"""{v}count = arith.muli %thread, %c5 : index
          {v}mask = vector.create_mask {v}count : vector<19xi1>
          {v}a = vector.maskedload %in_{type}[%c16], {v}mask, %{type}_1c : {whole}, vector<19xi1>, {lanes} into {lanes}
          vector.store {v}a, %out_{type}[%c5, %row] : {out}, {lanes}
          vector.maskedstore %out_{type}[%c6, %row], {v}mask, %{type}_0c : {out}, vector<19xi1>, {lanes}""")
    aligned = ", ".join(f"{x} {{tegula.alignment = 64}}" for x in arguments)
    return launch(aligned, "\n".join(lines), 1, 5, f"workgroup({', '.join(buffers)})"), arrays


_LANES = """
  %v = vector.load %a[%thread] : memref<12xi32>, vector<4xi32>
  %w = vector.load %a[%c8] : memref<12xi32>, vector<4xi32>
  %steps = vector.step : vector<4xindex>
  %some = vector.constant_mask [3] : vector<4xi1>
  %live = vector.create_mask %thread : vector<4xi1>
  %r0 = vector.shuffle %v, %w [7, 0, 5, 2] : vector<4xi32>, vector<4xi32>
  %lane = vector.extract %w[%thread] : i32 from vector<4xi32>
  %r1 = vector.insert %lane, %v[%thread] : i32 into vector<4xi32>
  %part = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : vector<4xi32> to vector<2xi32>
  %r2 = vector.insert_strided_slice %part, %w {offsets = [2], strides = [1]} : vector<2xi32> into vector<4xi32>
  %bytes = vector.bitcast %v : vector<4xi32> to vector<16xi8>
  %doubled = arith.addi %bytes, %bytes : vector<16xi8>
  %longs = vector.bitcast %doubled : vector<16xi8> to vector<2xi64>
  %squares = arith.muli %longs, %longs : vector<2xi64>
  %r3 = vector.bitcast %squares : vector<2xi64> to vector<4xi32>
  %r4, %r5 = arith.mulsi_extended %v, %w : vector<4xi32>
  %low, %high = arith.mului_extended %longs, %squares : vector<2xi64>
  %low2, %high2 = arith.mulsi_extended %longs, %squares : vector<2xi64>
  %r6 = vector.bitcast %high : vector<2xi64> to vector<4xi32>
  %r7 = vector.bitcast %high2 : vector<2xi64> to vector<4xi32>
  %offsets = arith.muli %steps, %steps : vector<4xindex>
  %r8 = vector.gather %a[%c1][%offsets], %live, %w : memref<12xi32>, vector<4xindex>, vector<4xi1>, vector<4xi32> into vector<4xi32>
  %sum = vector.reduction <add>, %v, %lane : vector<4xi32> into i32
  %most = vector.reduction <maxui>, %v : vector<4xi32> into i32
  %any = vector.reduction <or>, %live : vector<4xi1> into i1
  %chosen = arith.select %any, %sum, %most : i32
  %spread = vector.broadcast %chosen : i32 to vector<4xi32>
  %r9 = arith.select %some, %spread, %v : vector<4xi1>, vector<4xi32>
  %stop = arith.muli %thread, %c3 : index
  %r10, %r11 = scf.for %k = %c1 to %stop step %c2 iter_args(%p = %v, %q = %w) -> (vector<4xi32>, vector<4xi32>) {
    %turned = vector.shuffle %p, %p [1, 2, 3, 0] : vector<4xi32>, vector<4xi32>
    %next = arith.addi %turned, %q : vector<4xi32>
    scf.yield %next, %p : vector<4xi32>, vector<4xi32>
  } {tile.unroll = 2}
  %r12 = scf.if %any -> (vector<4xi32>) {
    scf.yield %r10 : vector<4xi32>
  } else {
    scf.yield %w : vector<4xi32>
  }
  STORES
  %back = arith.constant dense<[2, 0, 3, 1]> : vector<4xi32>
  vector.scatter %out[%c13, %thread, %c0][%back], %live, %v : memref<15x4x4xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32>
  %old = memref.load %out[%c0, %thread, %c0] : memref<15x4x4xi32>
  %stale = arith.addi %old, %lane : i32
  memref.store %sum, %out[%c0, %thread, %c0] : memref<15x4x4xi32>
  memref.store %stale, %out[%c14, %thread, %c0] : memref<15x4x4xi32>
"""


def lanes():
    """The ops of `vector` and `scf`, and a load that a store overtakes."""
    store = "vector.store %r{0}, %out[%c{0}, %thread, %c0] : memref<15x4x4xi32>, vector<4xi32>"
    body = _LANES.replace("STORES", "\n".join(map(store.format, range(13))))
    text = launch("%a: memref<12xi32>, %out: memref<15x4x4xi32>", body, 1, 4)
    return text, [edges("i32"), np.zeros((15, 4, 4), np.int32)]


EXACT = {
    **{type: partial(integer_table, type) for type in INTEGERS},
    **{type: partial(float_table, type) for type in FLOATS},
    "copies": copies,
    "lanes": lanes,
    "random": partial(random_integers, 2),
}
"""Each gives a kernel's text and its arrays. Every device must compute the same bits, but of NaN."""
