"""Registered schedules reach passes through the IR, so its text carries them to other processes."""

from dataclasses import dataclass

import numpy as np
import pytest
from harness import graph_module, parse, run

import tegula
from tegula import kernel
from tegula.driver.registered_schedules import RECIPES
from tegula.support.corrections.printer import to_text

A = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)
TO_TILE = tegula.pipeline("cpu").stop(before="tile-to-vector")


def products():
    """Two kernels of one operator, the first of which has the operator's name."""
    return graph_module(lambda a: [a @ a, (a.transpose((1, 0)) @ a).op("exp")], A)


def resumed_without_registrations(module, passes, last):
    """The text after all passes: in one go, and from the text after `last` in a fresh process."""
    tegula.apply(whole := module.clone(), passes)
    tegula.apply(module, passes.stop(after=last))
    RECIPES.clear()
    tegula.apply(module := parse(to_text(module, generic=True)), passes.start(after=last))
    return to_text(whole), to_text(module)


@pytest.mark.parametrize("last", ["ccuo-to-tile", "apply-schedules"])
def test_the_text_carries_each_kernels_steps(last):
    @kernel.schedule("matmul", space={"rows": [2, 4], "wide": [True, False]})
    def tiled(k, cpu, rows, wide):
        return k.tile({"i": rows}).vectorize("j", 4 if "math.exp" in str(k) and wide else 2)

    whole, resumed = resumed_without_registrations(products(), TO_TILE, last)
    assert whole == resumed
    assert "vector 4" in whole and "vector 2" in whole and whole.count("task.tier = 3") == 2
    assert "schedule" not in whole


def test_the_passes_that_join_a_pipeline_are_insertion_points():
    kernel.schedule("matmul")(lambda k, cpu: k.unroll("k"))
    for last, text in ("declare-schedules", "tegula.schedules"), ("write-schedules", "tile.step"):
        tegula.apply(module := products(), TO_TILE.stop(after=last))
        assert text in to_text(module)


def test_a_users_own_primitive_leaves_its_result_in_the_text():
    @dataclass(frozen=True)
    class Reverse(kernel.Primitive):
        name = "reverse"

        def rewrite(self, k):
            kernel.reindex(k.loops("i")[0], lambda i: 7 - i)

    kernel.schedule("matmul")(lambda k, cpu: k.apply(Reverse()))
    whole, resumed = resumed_without_registrations(products(), TO_TILE, "ccuo-to-tile")
    assert whole == resumed and "-%i + 7" in whole


def test_an_npus_schedule_is_carried_too():
    seen = []
    kernel.schedule("matmul", device="npu")(
        lambda k, npu: seen.append(npu.columns) or k.unroll("k")
    )
    passes = tegula.pipeline("npu2").insert("force-npu", before="npu-place")
    module = graph_module(lambda a: a @ a, "64x64xi8")
    whole, resumed = resumed_without_registrations(
        module, passes.stop(after="npu-schedule"), "ccuo-to-tile"
    )
    assert whole == resumed and "unroll" in whole and "bind" not in whole and seen == [8, 8]


def test_fusion_heeds_the_declaration_and_a_lost_schedule_is_reported(capsys):
    module = graph_module(lambda a: a.op("softmax", axis=1) @ a, A)
    assert len(tegula.compile(module.clone()).report.launches) == 1

    @kernel.schedule("softmax")
    def narrow(k, cpu):
        return k.vectorize("k", 4, reassociate=True)

    tegula.apply(module, TO_TILE.stop(after="use-tuning"))
    RECIPES.clear()
    model = tegula.compile(parse(to_text(module)))
    assert [launch.tier for launch in model.report.launches] == [2, 3]
    assert "the schedule 'narrow' is not used: load the file" in capsys.readouterr().err
    np.testing.assert_allclose(run(model, A)[0], np.exp(A) / np.exp(A).sum(1)[:, None] @ A, 1e-4)


def test_any_pipeline_that_schedules_gets_them_and_written_schedules_come_first(tmp_path):
    kernel.schedule("matmul")(lambda k, cpu: k.unroll("k", 2))
    tegula.apply(module := products(), "ccuo-to-tile,cpu-schedule")
    assert to_text(module).count("unroll 2") == 2

    (file := tmp_path / "own.mlir").write_text(
        'tile.schedule "matmul" { tile.step unroll(loop = "k", factor = 4) }'
    )
    own = f'apply-schedules{{file="{file}"}}'
    tegula.apply(module := products(), TO_TILE.insert(own, before="cpu-schedule"))
    assert to_text(module).count("unroll 4") == 2 and "unroll 2" not in to_text(module)
