"""StableHLO that JAX does not write, against NumPy."""

import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, assert_round_trips, parse, run

import tegula
from tegula.lowering.from_stablehlo import StablehloToCcuo
from tegula.passes import rule

X = np.random.default_rng(0).integers(-9, 9, (3, 7)).astype(np.int32)
SCALAR = "tensor<i32>"


def main(inputs, result, body):
    return f"func.func @main({inputs}) -> {result} {{\n{body}\nreturn %y : {result}\n}}"


def assert_gives(text, expected, *arrays):
    assert_round_trips(parse(text))
    for target in ("reference", "cpu"):
        np.testing.assert_array_equal(
            run(tegula.compile(text, target=target), *arrays)[0], expected
        )


@pytest.mark.parametrize("length", ["7", "?"])
def test_a_body_that_is_not_commutative_sees_the_elements_in_order(length):
    """It keeps the last that is not 0."""
    x = f"tensor<3x{length}xi32>"
    body = f"""
      %zero = stablehlo.constant dense<0> : {SCALAR}
      %y = stablehlo.reduce(%x init: %zero) across dimensions = [1] : ({x}, {SCALAR}) -> tensor<3xi32>
      reducer(%a: {SCALAR}, %b: {SCALAR}) {{
        %empty = stablehlo.compare EQ, %b, %zero : ({SCALAR}, {SCALAR}) -> tensor<i1>
        %last = stablehlo.select %empty, %a, %b : tensor<i1>, {SCALAR}
        stablehlo.return %last : {SCALAR}
      }}"""
    rows = np.array([[1, 2, 3, 4, 5, 6, 7], [1, 2, 3, 0, 0, 0, 0], [0] * 7], np.int32)
    assert_gives(main(f"%x: {x}", "tensor<3xi32>", body), [7, 3, 0], rows)


@pytest.mark.parametrize(("relation", "expected"), [("GE", [1, 0]), ("GT", [3, 3])])
def test_a_choice_of_positions_is_an_argmax_only_if_the_first_wins(relation, expected):
    body = f"""
      %at = stablehlo.iota dim = 1 : tensor<2x4xi32>
      %least = stablehlo.constant dense<-2147483648> : {SCALAR}
      %zero = stablehlo.constant dense<0> : {SCALAR}
      %peak, %y = stablehlo.reduce(%x init: %least), (%at init: %zero) across dimensions = [1]
        : (tensor<2x4xi32>, tensor<2x4xi32>, {SCALAR}, {SCALAR}) -> (tensor<2xi32>, tensor<2xi32>)
      reducer(%a: {SCALAR}, %b: {SCALAR}) (%i: {SCALAR}, %j: {SCALAR}) {{
        %stays = stablehlo.compare {relation}, %a, %b : ({SCALAR}, {SCALAR}) -> tensor<i1>
        %value = stablehlo.select %stays, %a, %b : tensor<i1>, {SCALAR}
        %position = stablehlo.select %stays, %i, %j : tensor<i1>, {SCALAR}
        stablehlo.return %value, %position : {SCALAR}, {SCALAR}
      }}"""
    text = main("%x: tensor<2x4xi32>", "tensor<2xi32>", body)
    assert_gives(text, expected, np.array([[1, 5, 2, 5], [4, 4, 4, 4]], np.int32))
    lowered = str(tegula.apply(tegula.read(text), "stablehlo-to-ccuo"))
    assert ("ccuo.argmax" in lowered) == (relation == "GE")


def test_a_scatter_applies_any_body_in_turn_and_drops_windows_that_do_not_fit():
    body = f"""
      %y = "stablehlo.scatter"(%x, %at, %updates) <{{scatter_dimension_numbers = #stablehlo.scatter<
        update_window_dims = [1], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}> ({{
      ^bb0(%a: {SCALAR}, %b: {SCALAR}):
        %twice = stablehlo.add %a, %a : {SCALAR}
        %next = stablehlo.subtract %twice, %b : {SCALAR}
        stablehlo.return %next : {SCALAR}
      }}) : (tensor<7xi32>, tensor<4xi32>, tensor<4x2xi32>) -> tensor<7xi32>"""
    inputs = "%x: tensor<7xi32>, %at: tensor<4xi32>, %updates: tensor<4x2xi32>"
    at, updates, expected = np.array([2, 6, 3, -1], np.int32), X[1:, :4].T.copy(), X[0].copy()
    for start, update in (2, updates[0]), (3, updates[2]):
        expected[start : start + 2] = 2 * expected[start : start + 2] - update
    assert_gives(main(inputs, "tensor<7xi32>", body), expected, X[0], at, updates)


def test_sizes_may_come_from_data():
    body = """
      %shape = stablehlo.reshape %n : (tensor<i64>) -> tensor<1xi64>
      %counts = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi64>) -> tensor<?xi32>
      %y = stablehlo.add %x, %counts : tensor<?xi32>"""
    text = main("%n: tensor<i64>, %x: tensor<?xi32>", "tensor<?xi32>", body)
    assert_gives(text, X[0] + np.arange(7), np.array(7), X[0])
    with pytest.raises(tegula.TegulaError, match="must have one shape"):
        run(tegula.compile(text), np.array(6), X[0])


@pytest.mark.parametrize("digits", ["0502", "01000100000000000001"])
def test_booleans_in_hexadecimal_are_bits_or_bytes(digits):
    body = f'%y = stablehlo.constant dense<"0x{digits}"> : tensor<2x5xi1> loc("a.py":3:4 to :9)'
    assert_gives(main("", "tensor<2x5xi1>", body), [[1, 0, 1, 0, 0], [0, 0, 0, 0, 1]])


def test_a_literal_that_is_spelled_out_may_be_large():
    table = (np.arange(5 << 20) % 251).astype(np.uint8)
    body = f'%y = stablehlo.constant dense<"0x{table.tobytes().hex()}"> : tensor<{table.size}xui8>'
    (constant,) = (
        tegula.compile(main("", f"tensor<{table.size}xui8>", body), target="reference")
        .run({})
        .values()
    )
    assert np.array_equal(constant, table)


def test_a_rule_lowers_a_custom_call_within_a_branch():
    @rule("stablehlo.custom_call")
    def lower_double(op, inputs):
        return inputs[0] * 2 if op.get("call_target_name") == "double" else None

    body = """
      %y = "stablehlo.if"(%go) ({
        %z = stablehlo.custom_call @double(%x) : (tensor<7xi32>) -> tensor<7xi32>
        stablehlo.return %z : tensor<7xi32>
      }, {
        stablehlo.return %x : tensor<7xi32>
      }) : (tensor<i1>) -> tensor<7xi32>"""
    text = main("%go: tensor<i1>, %x: tensor<7xi32>", "tensor<7xi32>", body)
    with pytest.raises(tegula.TegulaError, match='no operator for the custom call "double"'):
        tegula.compile(text)
    model = tegula.compile(
        tegula.apply(tegula.read(text), StablehloToCcuo().extended([lower_double]))
    )
    for go in (0, 1):
        np.testing.assert_array_equal(run(model, np.array(bool(go)), X[0])[0], X[0] * (1 + go))


@pytest.mark.full
@pytest.mark.parametrize(("root", "outcome"), [("3.0", "passed"), ("3.001", "wrong")])
def test_the_runner_of_upstreams_programs_fails_on_another_value(tmp_path, root, outcome):
    (folder := tmp_path / "stablehlo" / "testdata").mkdir(parents=True)
    body = f"""
      %x = call @inputs() : () -> tensor<2xf32>
      %y = stablehlo.sqrt %x : tensor<2xf32>
      %z = stablehlo.constant dense<[2.0, {root}]> : tensor<2xf32>
      stablehlo.custom_call @check.expect_close(%y, %z) : (tensor<2xf32>, tensor<2xf32>) -> ()"""
    inputs = main("", "tensor<2xf32>", "%y = stablehlo.constant dense<[4.0, 9.0]> : tensor<2xf32>")
    (folder / "sqrt.mlir").write_text(
        main("", "tensor<2xf32>", body) + inputs.replace("@main", "private @inputs")
    )
    command = [sys.executable, ROOT / "benchmarks" / "stablehlo_testdata.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert f"| {outcome} | 1 |" in " ".join(done.stdout.split()), done.stderr
    assert done.returncode == (outcome == "wrong")


def test_a_file_that_ends_within_a_literal_is_refused_at_once():
    with pytest.raises(tegula.TegulaError, match=r"2:31: .* before closing string"):
        tegula.read('func.func @main() {\n%c = stablehlo.constant dense<"0x' + "AB" * 1000)


@pytest.mark.parametrize("rows", [1, 3])
def test_whether_a_broadcast_repeats_may_vary_by_call(rows):
    body = "%y = stablehlo.dynamic_broadcast_in_dim %x, %shape, dims = [0, 1] : (tensor<?x7xi32>, tensor<2xi32>) -> tensor<?x7xi32>"
    text = main("%x: tensor<?x7xi32>, %shape: tensor<2xi32>", "tensor<?x7xi32>", body)
    assert_gives(text, np.broadcast_to(X[:rows], (3, 7)), X[:rows], np.array([3, 7], np.int32))
    with pytest.raises(tegula.TegulaError, match="cannot broadcast"):
        run(tegula.compile(text), X[:2], np.array([3, 7], np.int32))


def test_a_rule_may_replace_a_value_whose_sizes_have_no_names_yet():
    @rule("stablehlo.custom_call")
    def lower_double(op, inputs):
        return inputs[0] * 2

    body = "%y = stablehlo.custom_call @double(%x) : (tensor<?xi32>) -> tensor<?xi32>"
    module = tegula.read(main("%x: tensor<?xi32>", "tensor<?xi32>", body).replace("\n", " "))
    model = tegula.compile(tegula.apply(module, StablehloToCcuo().extended([lower_double])))
    np.testing.assert_array_equal(run(model, X[0])[0], 2 * X[0])


def test_a_comparator_may_select_the_next_key():
    body = f"""
      %keys, %y = "stablehlo.sort"(%x, %z) ({{
      ^bb0(%a: {SCALAR}, %b: {SCALAR}, %c: {SCALAR}, %d: {SCALAR}):
        %less = stablehlo.compare LT, %a, %b : ({SCALAR}, {SCALAR}) -> tensor<i1>
        %tie = stablehlo.compare EQ, %a, %b : ({SCALAR}, {SCALAR}) -> tensor<i1>
        %next = stablehlo.compare LT, %d, %c : ({SCALAR}, {SCALAR}) -> tensor<i1>
        %first = stablehlo.select %tie, %next, %less : tensor<i1>, tensor<i1>
        stablehlo.return %first : tensor<i1>
      }}) : (tensor<7xi32>, tensor<7xi32>) -> (tensor<7xi32>, tensor<7xi32>)"""
    text = main("%x: tensor<7xi32>, %z: tensor<7xi32>", "tensor<7xi32>", body)
    assert_gives(text, X[1][np.lexsort((-X[1], X[0] % 2))], X[0] % 2, X[1])
