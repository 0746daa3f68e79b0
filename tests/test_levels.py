"""Properties of random modules at each level."""

import shutil
import subprocess

import pytest
from harness import assert_round_trips, parse
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import MODULES

import tegula
from tegula.driver.checking.baseline import Baseline
from tegula.support.corrections.printer import to_text

MLIR_OPT = shutil.which("mlir-opt-19") or shutil.which("mlir-opt")
EXAMPLES = {"ccuo": 25, "tile": 25, "task": 15, "aie": 2}


def for_modules(level, check):
    settings(max_examples=EXAMPLES[level])(
        given(st.data())(lambda data: check(data.draw(MODULES[level])))
    )()


@pytest.mark.full
@pytest.mark.parametrize("level", ["ccuo", "tile", "task", "aie"])
def test_modules_round_trip_and_the_standard_pipeline_keeps_their_meaning(level):
    def check(module):
        assert_round_trips(module)
        tegula.apply(module, "npu1" if level == "aie" else "cpu", check_each=True)

    for_modules(level, check)


@pytest.mark.full
@pytest.mark.skipif(MLIR_OPT is None, reason="needs mlir-opt")
@pytest.mark.parametrize("level", MODULES)
def test_mlir_opt_reads_our_generic_form_and_we_read_its_output(level):
    def check(module):
        ours = to_text(module, generic=True, locations=True)
        command = [MLIR_OPT, "--allow-unregistered-dialect", "--mlir-print-debuginfo"]
        theirs = subprocess.run(command, input=ours, capture_output=True, text=True)
        assert theirs.returncode == 0, theirs.stderr
        back = parse(theirs.stdout)
        assert [op.name for op in back.walk()] == [op.name for op in module.walk()]
        assert Baseline(module).difference(back) is None  # It rewrites affine maps its own way.

    for_modules(level, check)


@pytest.mark.skipif(MLIR_OPT is None, reason="needs mlir-opt")
def test_a_shuffle_goes_through_mlir_opt_in_generic_form():
    shuffle = "vector.shuffle %v, %v [3, 1, 4] : vector<4xf32>, vector<4xf32>"
    module = parse(f"func.func @k(%v: vector<4xf32>) {{ %s = {shuffle} return }}")
    command = [MLIR_OPT, "--mlir-print-op-generic"]
    theirs = subprocess.check_output(command, input=to_text(module, generic=True), text=True)
    assert "[3, 1, 4] : vector<4xf32>" in to_text(parse(theirs))
