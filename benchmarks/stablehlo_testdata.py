"""Runs the self-checking programs of an openxla/stablehlo checkout, and counts their outcomes.

    python benchmarks/stablehlo_testdata.py CHECKOUT [--target cpu] [--every 10] [--alter]

The programs are stablehlo/testdata/*.mlir, less those with a complex type. Each calls `@inputs`,
computes, and gives a `check.*` call its result and the expected one. Here the inputs become
arguments, so that nothing is computed at compile time, and the checks' operands become results.
They are then compared by the rules of StableHLO's interpreter.

Those allow 3 ULPs for each element, which a sum in another order misses where it cancels. A program
that fails is therefore run again in f64. It has "rounded otherwise" if both our result and the
stored one are within 4 ULPs of the greatest element of that. It does not count as passed.
"""

import argparse
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
from measuring import print_table
from xdsl.dialects import func
from xdsl.rewriter import Rewriter

import tegula
from tegula.dialects.stablehlo.base import dense_literal
from tegula.driver.text import read_module
from tegula.support.corrections.printer import to_text

OUTCOMES = "passed", "rounded otherwise", "refused", "wrong"
MOST_ULPS, ABSOLUTE_TOLERANCE = 3, 1e-3


def with_open_ends(module):
    """Rewrites `@main`, and gives its inputs and the names of its checks."""
    functions = {function.sym_name.data: function for function in module.ops}
    main, inputs, checks = functions["main"], [], []
    for op in list(main.body.ops):
        if isinstance(op, func.CallOp) and op.callee.string_value() == "inputs":
            for result, made in zip(
                op.results, functions["inputs"].get_return_op().operands, strict=True
            ):
                inputs.append(made.owner.get("value"))
                result.replace_all_uses_with(
                    main.body.block.insert_arg(result.type, len(main.args))
                )
            Rewriter.erase_op(op)
        elif op.name == "stablehlo.custom_call" and op.get("call_target_name").startswith("check."):
            checks.append((op.get("call_target_name"), tuple(op.operands)))
            Rewriter.erase_op(op)
    Rewriter.replace_op(
        main.get_return_op(), func.ReturnOp(*(x for _, pair in checks for x in pair))
    )
    main.res_attrs = None
    main.update_function_type()
    return inputs, [name for name, _ in checks]


def ulps_between(a, b):
    def ordinal(x):
        magnitude = np.abs(x).view(f"u{x.itemsize}").astype(object)
        return np.where(np.signbit(x), -magnitude, magnitude)

    return np.abs(ordinal(a) - ordinal(b))


def mismatches(check, actual, expected):
    """How many elements fail the check."""
    actual, expected = actual.ravel(), expected.ravel()
    with np.errstate(invalid="ignore"):
        passes = (actual == expected) | ((actual != actual) & (expected != expected))
        if check == "check.expect_close":
            are_finite = np.isfinite(actual) & np.isfinite(expected)
            passes |= are_finite & (ulps_between(actual, expected) <= MOST_ULPS)
        elif check == "check.expect_almost_eq":
            passes |= np.abs(actual.astype(float) - expected.astype(float)) <= ABSOLUTE_TOLERANCE
    return np.count_nonzero(~passes)


def altered(expected):
    """With another first element."""
    changed = expected.copy()
    changed.flat[:1] = 0 if changed.size and abs(float(changed.flat[0])) >= 1 else 2
    return changed


def results_of(module, inputs, target):
    model = tegula.compile(module, target=target, threads=1)
    names = [port.name for port in model.inputs]
    return list(model.run(dict(zip(names, inputs, strict=True))).values())


def in_f64(module, inputs):
    """The results of the same program, with all its floats widened."""

    def wide(array):
        return array.astype(np.float64) if "float" in array.dtype.name else array

    for op in list(module.walk()):
        if op.name == "stablehlo.constant":
            op.properties["value"] = dense_literal(wide(op.get("value")))
    text = re.sub(r"(?<=[x<])b?f(16|32)>", "f64>", to_text(module))
    return results_of(read_module(text, "widened"), list(map(wide, inputs)), "reference")


def error_in_ulps(array, exact):
    """The greatest, in units of the last place of the greatest finite element."""
    finite = np.isfinite(exact)
    if mismatches("check.expect_eq", array[~finite].astype(float), exact[~finite]):
        return np.inf
    limits = ml_dtypes.finfo(array.dtype)
    unit = float(limits.eps) * np.abs(exact[finite]).max(initial=float(limits.tiny))
    return np.abs(array[finite].astype(float) - exact[finite]).max(initial=0) / unit


def outcome(path, target, alter):
    """One of OUTCOMES, and why."""
    try:
        inputs, checks = with_open_ends(module := tegula.read(path))
        results = results_of(module, inputs, target)
    except tegula.TegulaError as error:
        return "refused", error.message
    for position, check in enumerate(checks):
        actual, expected = results[2 * position : 2 * position + 2]
        expected = altered(expected) if alter else expected
        if count := mismatches(check, actual, expected):
            why = f"{count} of {actual.size} elements fail {check}"
            if check == "check.expect_eq":
                return "wrong", why
            exact = in_f64(module, inputs)[2 * position]
            ours, theirs = error_in_ulps(actual, exact), error_in_ulps(expected, exact)
            why += f"; from f64, ours is {ours:.2f} ULPs off and the stored result {theirs:.2f}"
            return ("rounded otherwise" if max(ours, theirs) <= MOST_ULPS + 1 else "wrong"), why
    return ("passed", "") if checks else ("wrong", "it checks nothing")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--target", default="reference")
    parser.add_argument("--every", type=int, default=1, help="take every Nth file, in sorted order")
    parser.add_argument("--only", default="", help="take the files whose names match this")
    parser.add_argument("--alter", action="store_true", help="change an expected value in each")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    paths = sorted((options.checkout / "stablehlo" / "testdata").glob("*.mlir"))
    paths = [path for path in paths if "complex" not in path.name][:: options.every]
    paths = [path for path in paths if re.search(options.only, path.name)]
    if not paths:
        sys.exit(f"there is no such program in {options.checkout}/stablehlo/testdata")
    counts = Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        outcomes = pool.map(partial(outcome, target=options.target, alter=options.alter), paths)
        for path, (kind, why) in zip(paths, outcomes, strict=True):
            counts[kind] += 1
            if kind != "passed":
                print(f"{kind} {path.name}: {why}", flush=True)
    rows = [[kind, str(counts[kind]), f"{counts[kind] / len(paths):.1%}"] for kind in OUTCOMES]
    print_table([options.target, "programs", "share"], rows)
    sys.exit(bool(counts["wrong"]))


if __name__ == "__main__":
    main()
