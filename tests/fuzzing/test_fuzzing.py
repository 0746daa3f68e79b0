"""Short runs of the random tests, and that they would notice what they are there for."""

import gc
import itertools
import threading
import time

import numpy as np
import onnxruntime
import pytest
from harness import model_of, run

import tegula
from fuzzing import campaign, differential, parsers
from fuzzing.guard_pages import guarded
from tegula.backends.runtime.threads import CpuExecutor


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 34), marks=pytest.mark.full)])
def test_random_graphs_agree_with_onnx_runtime(seeds):
    assert campaign.failures(differential.check_motifs, seeds, differential.SECONDS) == {}


@pytest.mark.parametrize(
    ("kind", "count"),
    [(kind, 10) for kind in parsers.CHECKS if kind != "operator"]
    + [pytest.param(kind, 150, marks=pytest.mark.full) for kind in parsers.CHECKS],
)
def test_mutated_input_is_read_or_refused(kind, count):
    assert campaign.failures(parsers.CHECKS[kind], range(count), parsers.SECONDS) == {}


def test_a_campaign_outlives_a_hang_and_a_glutton():
    def check(seed):
        return [lambda: sum(1 for _ in itertools.count()), lambda: bytes(campaign.MEMORY * 2), int][seed]()  # fmt: skip

    found = campaign.failures(check, range(3), 0.1)
    assert list(found) == [0, 1] and "took more" in found[0] and "MemoryError" in found[1]


def test_a_campaign_outlives_a_child_that_is_blocked(monkeypatch):
    monkeypatch.setattr(campaign, "STALL_SECONDS", 0.5)
    found = campaign.failures(lambda seed: seed or threading.Event().wait(), range(2), 10)
    assert found == {0: "stalled for 0.5 s"}


def test_a_child_leaves_the_garbage_of_earlier_tests_alone(monkeypatch):
    monkeypatch.setattr(campaign, "STALL_SECONDS", 20)
    model = model_of("(float[3] x) => (float[3] y) { y = Relu(x) }")
    garbage = [onnxruntime.InferenceSession(model.SerializeToString())]
    garbage.append(garbage)
    time.sleep(0.2)  # Until its threads wait.
    del garbage
    assert campaign.failures(lambda _: gc.collect(), range(1), 10) == {}


def test_a_seed_is_not_charged_for_shared_inputs():
    def work_for(seconds):
        end = time.process_time() + seconds
        while time.process_time() < end:
            pass

    def check(seed):
        with campaign.untimed():
            work_for(0.3)
        work_for([0, 60][seed])

    assert campaign.failures(check, range(2), 0.15) == {1: "took more than 0.15 s"}


def test_guard_pages_catch_one_element_too_far(monkeypatch):
    model = tegula.compile(model_of("(float[5] x) => (float[5] y) { y = Neg(x) }"), threads=1)
    strays = [("end", 0, 0), ("end", 0, 4), ("end", 1, 4), ("start", 0, -4), ("start", 1, -4)]

    def check(number):
        side, argument, distance = strays[number]

        def astray(executor, steps, frame, run=CpuExecutor.run):
            frame.addresses[steps[0].slots[argument]] += distance
            return run(executor, steps, frame)

        monkeypatch.setattr(CpuExecutor, "run", astray)
        with guarded(side):
            assert run(model, np.ones(5, np.float32))[0].tolist() == [-1] * 5

    found = campaign.failures(check, range(len(strays)), 10)
    assert found == dict.fromkeys([1, 2, 3, 4], "died of Segmentation fault")


@pytest.mark.full
def test_inferences_and_compiles_do_not_grow_the_process():
    def resident_after(numbers, inferences):
        for number in numbers:
            text = f"(float[4] x) => (float[4] y) {{ y = LeakyRelu<alpha = {number}.5>(x) }}"
            run(model := tegula.compile(model_of(text)), x)  # No cache has this kernel.
        for _ in range(inferences):
            run(model, x)
        gc.collect()
        return campaign.resident_and_mapped_bytes()[0]

    gc.set_threshold(700)  # As in Python. A command that ran in this process has raised it.
    x = np.ones(4, np.float32)
    warm = resident_after(range(10), 100)
    growth = resident_after(range(10, 210), 10_000) - warm
    assert growth < 20e6
