"""A matrix product from `linalg` and from affine loops, as a share of the speed of `ccuo.matmul`.

    python benchmarks/linalg.py [FORM ...] [--threads N]

Each form computes C = A B in f32 under the default schedule, timed in turn with the operator. A
form that ends in `+=` also reads C and adds it, which the operator does not.
"""

import functools
import itertools
import statistics
from collections.abc import Callable

import numpy as np
from measuring import at_tier_3, interleaved, parser_for, print_table, ratios, with_quartiles

import tegula

SIZES = (128, 128, 128), (384, 384, 1536), (1000, 500, 700), (1024, 1024, 1024)  # M, K and N.

Form = Callable[[int, int, int], str]


def _types(kind: str, m: int, k: int, n: int) -> list[str]:
    return [f"{kind}<{rows}x{columns}xf32>" for rows, columns in ((m, k), (k, n), (m, n))]


def operator(m: int, k: int, n: int) -> str:
    a, b, c = _types("tensor", m, k, n)
    return f"""
    func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %c = ccuo.matmul %a, %b : ({a}, {b}) -> {c}
      return %c : {c}
    }}"""


def on_tensors(m: int, k: int, n: int) -> str:
    a, b, c = _types("tensor", m, k, n)
    return f"""
    func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty() : {c}
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : {c}) -> {c}
      %c = linalg.matmul ins(%a, %b : {a}, {b}) outs(%zeros : {c}) -> {c}
      return %c : {c}
    }}"""


def _on_buffers(body: str, m: int, k: int, n: int) -> str:
    a, b, c = _types("memref", m, k, n)
    function = f"""
    func.func @main(%a: {{a}}, %b: {{b}}, %c: {{c}}) {{{{
      %zero = arith.constant 0.0 : f32
      {body}
      return
    }}}}"""
    return function.format(a=a, b=b, c=c, i=m, k=k, j=n)


def _loops(order: str, body: str) -> str:
    return (
        "".join(f"affine.for %{x} = 0 to {{{x}}} {{{{\n" for x in order) + body + "}}" * len(order)
    )


_MATMUL = "linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})\n"
_FILL = "linalg.fill ins(%zero : f32) outs(%c : {c})\n"
_CLEAR = _loops("ij", "affine.store %zero, %c[%i, %j] : {c}\n")
_PRODUCT = """
    %x = affine.load %a[%i, %k] : {a}
    %y = affine.load %b[%k, %j] : {b}
    %product = arith.mulf %x, %y : f32
    %sum = arith.addf %old, %product : f32
"""
_UPDATE = f"%old = affine.load %c[%i, %j] : {{c}}{_PRODUCT}affine.store %sum, %c[%i, %j] : {{c}}\n"
_CARRIED = f"""
    %total = affine.for %k = 0 to {{k}} iter_args(%old = %zero) -> f32 {{{{{_PRODUCT}
      affine.yield %sum : f32
    }}}}
    affine.store %total, %c[%i, %j] : {{c}}
"""
_ORDERS = ["".join(order) for order in itertools.permutations("ijk")]
_BODIES = {
    "buffers": _FILL + _MATMUL,
    "buffers+=": _MATMUL,
    **{order: _CLEAR + _loops(order, _UPDATE) for order in _ORDERS},
    "ijk+=": _loops("ijk", _UPDATE),
    **{f"{order}-iter_args": _loops(order, _CARRIED) for order in ("ij", "ji")},
}
FORMS: dict[str, Form] = {
    "tensors": on_tensors,
    **{name: functools.partial(_on_buffers, body) for name, body in _BODIES.items()},
}


def column(forms: list[str], size: tuple[int, int, int], threads: int) -> list[str]:
    """The operator's GFLOP/s, and then each form's share of that."""
    (m, k, n), rng = size, np.random.default_rng(0)
    shapes = {"a": (m, k), "b": (k, n), "c": (m, n)}
    arrays = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    def engine(form: Form) -> Callable[[], object]:
        model = at_tier_3(tegula.compile(form(m, k, n), threads=threads))
        inputs = {port.name: arrays[port.name] for port in model.inputs}
        (product,) = model.run(inputs).values()
        expected = arrays["a"] @ arrays["b"] + inputs.get("c", 0)
        np.testing.assert_allclose(product, expected, atol=1e-5 * k)
        return lambda: model.run(inputs)

    engines = [engine(form) for form in (operator, *(FORMS[name] for name in forms))]
    own, *others = interleaved(engines, budget=3)
    rate = 2 * m * k * n / statistics.median(own) / 1e9
    return [f"{rate:.0f} GFLOP/s", *(with_quartiles(ratios(own, times)) for times in others)]


def main() -> None:
    parser = parser_for(__doc__ or "", "form", FORMS)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    columns = [column(options.names, size, options.threads) for size in SIZES]
    headings = ["form", *("x".join(map(str, size)) for size in SIZES)]
    print_table(headings, zip(["ccuo.matmul", *options.names], *columns, strict=True))


if __name__ == "__main__":
    main()
