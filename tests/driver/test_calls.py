"""Graphs that call functions."""

import numpy as np
import pytest
from harness import parse, run, tegula_command

import tegula
from tegula.dialects.program.state_attributes import state_access
from tegula.driver.sources import open_source
from tegula.driver.state import with_state
from tegula.passes import op, rule
from tegula.passes.graph import inline

V = "tensor<?xf32>"
TWICE = f"""func.func private @twice(%a: {V}) -> {V} {{
  %b = ccuo.add %a, %a : {V}
  return %b : {V}
}}"""
# Doubles once, or else until the sum of the squares is at least 100.
NESTED = f"""func.func @main(%x: {V}, %once: tensor<i1>) -> {V} {{
  %y = ccuo.if %once -> {V} {{
    %a = func.call @twice(%x) : ({V}) -> {V}
    ccuo.yield %a : {V}
  }} else {{
    %b = func.call @grow(%x) : ({V}) -> {V}
    ccuo.yield %b : {V}
  }}
  return %y : {V}
}}
func.func private @grow(%first: {V}) -> {V} {{
  %start = ccuo.constant dense<true> : tensor<i1>
  %limit = ccuo.constant dense<100.0> : tensor<f32>
  %again, %last = ccuo.while(%go = %start : tensor<i1>, %x = %first : {V}) -> tensor<i1>, {V} {{
    %next = func.call @twice(%x) : ({V}) -> {V}
    %squares = ccuo.mul %next, %next : {V}
    %sum = ccuo.reduce %squares {{combiner = "add", axes = [0]}} : ({V}) -> tensor<f32>
    %more = ccuo.compare %sum, %limit {{relation = "lt"}} : (tensor<f32>, tensor<f32>) -> tensor<i1>
    ccuo.yield %more, %next : tensor<i1>, {V}
  }}
  return %last : {V}
}}
{TWICE}"""
PLAIN = f"""func.func @main(%x: {V}) -> {V} {{
  %y = func.call @twice(%x) : ({V}) -> {V}
  return %y : {V}
}}
{TWICE}"""
X = np.array([1, 2, 0], np.float32)
each_target = pytest.mark.parametrize("target", ["reference", "cpu"])


@each_target
def test_calls_in_branches_and_loops_run_and_are_saved(target, tmp_path):
    tegula.compile(parse(NESTED), target=target).save(path := tmp_path / "calls.tgm")
    model = tegula.load(path)
    assert run(model, X, np.True_)[0].tolist() == [2, 4, 0]
    assert run(model, X[:2], np.False_)[0].tolist() == [8, 16]
    assert "matches reference" in tegula_command("run", path, "--check").out


def test_inlining_is_checked_and_an_endless_loop_in_a_callee_is_left_out(capsys, monkeypatch):
    tegula.apply(parse(NESTED), "convert-inputs", check_each=True)
    assert capsys.readouterr().err == ""

    def skip(call, callee, caller):
        call.results[0].replace_all_uses_with(call.operands[0])
        call.parent.erase_op(call)

    monkeypatch.setattr(inline, "_inline", skip)
    with pytest.raises(tegula.TegulaError, match="'inline' changes the numbers of @main"):
        tegula.apply(parse(PLAIN), "inline", check_each=True)


def test_a_wrong_rewrite_in_a_callee_is_blamed_and_reduced(tmp_path):
    wrong = rule(op("add", "a", "b"))(lambda a, b: a * b)
    tegula.passes.register(wrong, name="wrong")
    with pytest.raises(tegula.TegulaError, match=r"test.mlir:6:3: error: the pass 'wrong' changes"):
        tegula.apply(parse(PLAIN), "wrong", check_each=True)
    (path := tmp_path / "calls.mlir").write_text(PLAIN)
    assert "ccuo.add" in tegula_command("reduce", path, "-p", "wrong").out


@each_target
def test_one_callee_serves_calls_of_different_sizes(target):
    text = f"""func.func @main(%x: {V}, %y: {V}) -> ({V}, {V}) {{
      %a = func.call @twice(%x) : ({V}) -> {V}
      %b = func.call @twice(%y) : ({V}) -> {V}
      return %a, %b : {V}, {V}
    }}
    {TWICE}"""
    a, b = run(tegula.compile(parse(text), target=target), X, X[:2])
    assert (a.tolist(), b.tolist()) == ([2, 4, 0], [2, 4])


@each_target
def test_a_size_that_a_callee_binds_leaves_the_callers_alone(target):
    text = """func.func @main(%x: tensor<?xf32, "n">, %count: tensor<i64>) -> (tensor<?xf32, "n">, tensor<i64>) {
      %sum = func.call @triangle(%count) : (tensor<i64>) -> tensor<i64>
      %y = ccuo.neg %x : tensor<?xf32, "n">
      return %y, %sum : tensor<?xf32, "n">, tensor<i64>
    }
    func.func private @triangle(%count: tensor<i64>) -> tensor<i64> {
      ccuo.size.bind "n" = %count : tensor<i64>
      %all = ccuo.iota {axis = 0} : tensor<?xi64, "n">
      %sum = ccuo.reduce %all {combiner = "add", axes = [0]} : (tensor<?xi64, "n">) -> tensor<i64>
      return %sum : tensor<i64>
    }"""
    y, total = run(tegula.compile(parse(text), target=target), X, np.int64(5))
    assert (y.tolist(), total) == ([-1, -2, 0], 10)


def test_a_model_with_calls_is_padded():
    model = tegula.compile(parse(PLAIN), dims={"x.0": 8}, pad={"x": 0})
    assert run(model, X)[0].tolist() == [2, 4, 0]


def test_a_callee_appends_to_a_state_in_place():
    past, new, both = 'tensor<?x4xf32, "past">', "tensor<1x4xf32>", 'tensor<?x4xf32, "past + 1">'
    text = f"""func.func @main(%past: {past}, %new: {new}) -> ({both}, tensor<4xf32>) {{
      %all = func.call @append(%past, %new) : ({past}, {new}) -> {both}
      %sum = ccuo.reduce %all {{combiner = "add", axes = [0]}} : ({both}) -> tensor<4xf32>
      return %all, %sum : {both}, tensor<4xf32>
    }}
    func.func private @append(%past: {past}, %new: {new}) -> {both} {{
      %all = ccuo.concat %past, %new {{axis = 0}} : ({past}, {new}) -> {both}
      return %all : {both}
    }}"""
    model = tegula.compile(parse(text), state={"out0": "past"})
    state, row = model.state(), np.ones((1, 4), np.float32)
    sums = [model.run({"new": row}, state=state)["out1"][0] for _ in range(3)]
    assert sums == [1, 2, 3]
    stateful = with_state(open_source(parse(text)), {"out0": "past"}, None, [], has_padding=False)
    assert len(state_access(stateful.module({})).appends) == 1


def test_a_kernel_may_call_another():
    text = """func.func @main(%a: memref<4xf32>) {
      func.call @double(%a) : (memref<4xf32>) -> ()
      func.call @double(%a) : (memref<4xf32>) -> ()
      return
    }
    func.func private @double(%a: memref<4xf32>) {
      tile.for %i to 4 {
        %x = tile.load %a[%i] : memref<4xf32>
        tile.store add %x, %a[%i] : memref<4xf32>
      }
      return
    }"""
    tegula.apply(parse(text), "cpu", check_each=True)
    assert run(tegula.compile(parse(text)), np.ones(4, np.float32))[0].tolist() == [4] * 4


@each_target
def test_a_call_of_a_declaration_is_refused(target):
    text = PLAIN.replace(TWICE, f"func.func private @twice({V}) -> {V}").replace("?", "3")
    with pytest.raises(tegula.TegulaError, match=r"test.mlir:2:3: error: .*'func.call'"):
        tegula.compile(parse(text), target=target)
