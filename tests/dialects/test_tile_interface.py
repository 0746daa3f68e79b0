"""The builder and the analyses of `tegula.dialects.tile`, as a pass uses them."""

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

import tegula.passes.loop
from tegula import TegulaError, kernel
from tegula.dialects import tile
from tegula.passes import PatternRewriter, apply_patterns, rule


def doubling(x, y):
    for i in kernel.loop("i", 4):
        y[i] = x[i] * 2


@pytest.mark.parametrize("module", [tile, tegula.passes.loop])
def test_every_name_resolves(module):
    assert all(getattr(module, name).__doc__ for name in module.__all__)


def test_the_builder_writes_through_a_rewriter():
    @rule(tile.StoreOp)
    def add_earlier(op: tile.StoreOp, rewriter: PatternRewriter):
        if len(tile.loops_around(op)) == 1:
            (i,), y = op.expressions, tile.Buffer(op.buffer)
            with tile.building(rewriter):
                for j in tile.loop("j", 4, below=i + 1):
                    y.update(j, "add", tile.Scalar.of(op.value) + 1)
            rewriter.erase(op)

    function = kernel.trace(doubling, "4xf32", "4xf32").function
    (store,) = tile.ops_in(function, tile.StoreOp)
    apply_patterns(module := ModuleOp([function]), [add_earlier])
    module.verify()
    assert {op.location for op in tile.ops_in(function, tile.ForOp)[1].walk()} == {store.location}
    kernel.Kernel(function.clone())(np.arange(4, dtype=np.float32), y := np.zeros(4, np.float32))
    assert y.tolist() == [16, 15, 12, 7]


def test_the_builder_inserts_nothing_after_an_error():
    plain = kernel.trace(doubling, "4xf32", "4xi32")
    before, x, y = str(plain), *map(tile.Buffer, plain.function.args)
    with pytest.raises(TegulaError, match="cannot store f32"), tile.building(plain.loops("i")[0]):
        y[0] = x[0]
    assert str(plain) == before
    with pytest.raises(TegulaError, match="within 'with building"):
        x[0]


def test_dependences_within_one_iteration_follow_the_program():
    def body(a, b):
        for i in kernel.loop("i", 4):
            a[i] = 1
            b[i] = a[i] + a[i + 1]

    (loop,) = kernel.trace(body, "5xf32", "4xf32").loops("i")
    assert list(map(str, tile.dependences({loop: "="}))) == [
        "the store to %a[i] and then the load from %a[i] reach the same element (distance 0 in 'i')"
    ]
