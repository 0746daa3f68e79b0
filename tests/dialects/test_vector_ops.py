"""Our ops are written as MLIR writes them."""

import numpy as np
import pytest
from harness import ROOT, assert_round_trips, parse
from mlir import mlir_opt, needs_mlir

from tegula.support.corrections.printer import to_text

OPS = (ROOT / "tests/filecheck/dialects/vector/ops.mlir").read_text()


def described(module):
    """Without the properties that only one side spells out when they are the default."""
    return [
        (op.name, op.operand_types, op.result_types, op.attributes, op.properties.get("value"))
        for op in module.walk()
    ]


@needs_mlir
@pytest.mark.parametrize("generic", [False, True])
def test_mlir_reads_our_text_and_we_read_its(generic):
    # MLIR 19 has another type for the mask of a shuffle, which only its generic form shows.
    lines = [line for line in OPS.splitlines() if not (generic and "vector.shuffle" in line)]
    module = parse("\n".join(lines))
    options = ["--mlir-print-op-generic"] if generic else []
    theirs = parse(mlir_opt(to_text(module, generic=generic), *options))
    assert described(theirs) == described(module)


@needs_mlir
@pytest.mark.parametrize("element", ["i1", "i8", "index", "f32"])
def test_a_wide_constant_survives(element):
    """Both sides print more than a hundred numbers as bytes."""
    numbers = np.random.default_rng(0).integers(0, 2, 130)
    words = {"i1": ("false", "true"), "f32": ("0xFF800000", "0x7FC00000")}.get(element, ("0", "-3"))
    literal = ", ".join(words[number] for number in numbers)
    module = parse(f"%0 = arith.constant dense<[{literal}]> : vector<130x{element}>")
    assert_round_trips(module)
    assert described(parse(mlir_opt(to_text(module)))) == described(module)
