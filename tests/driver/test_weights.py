"""A weight's way from its file to its kernel, on which no copy is left behind."""

import gc
import tracemalloc

import numpy as np
import onnx
import pytest
from harness import parse, run
from onnx import helper, numpy_helper

import tegula
from tegula.dialects.tile.interpreter import interpret
from tegula.dialects.tile.loops import ForOp
from tegula.lowering.from_onnx.external import beside
from tegula.lowering.from_onnx.reading import read_model
from tegula.passes.task.strided_copy import copy_strided
from tegula.support.ir.rewriting import ops_in

RNG = np.random.default_rng(0)


def product(weight):
    ports = (helper.make_tensor_value_info(name, 1, ["n", size]) for name, size in zip("xy", weight.shape, strict=True))  # fmt: skip
    nodes, weights = [helper.make_node("MatMul", ["x", "w"], ["y"])], [numpy_helper.from_array(weight, "w")]  # fmt: skip
    return helper.make_model(helper.make_graph(nodes, "g", *([x] for x in ports), weights))


@pytest.mark.full
@pytest.mark.parametrize("is_external", [False, True])
def test_a_model_keeps_one_copy_of_a_weight_whatever_is_done_with_it(is_external, tmp_path):
    weight = RNG.standard_normal((1024, 2000), np.float32)
    onnx.save(product(weight), tmp_path / "m.onnx", save_as_external_data=is_external)
    tegula.compile(product(weight[:8, :8]), dims={"n": 1})  # Imports.
    tracemalloc.start()
    try:
        model = tegula.compile(tmp_path / "m.onnx", threads=1)
        for rows in (32, 64):  # The second is packed from a weight that had been freed.
            np.testing.assert_allclose(run(model, np.eye(rows, 1024))[0], weight[:rows], rtol=1e-6)
        tegula.compile(tmp_path / "m.onnx", dims={"n": 32}).save(tmp_path / "m.tgm")
        gc.collect()
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        held = sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([arrays]).traces)  # fmt: skip
    finally:
        tracemalloc.stop()
    assert weight.nbytes <= held < 1.2 * weight.nbytes


def test_weights_are_read_apart_from_the_proto_and_damage_is_still_named(tmp_path):
    weight, path = RNG.standard_normal((40, 30), np.float32), tmp_path / "m.onnx"
    model = product(weight)
    nibbles = helper.make_tensor("nibbles", onnx.TensorProto.UINT4, [4096], bytes(2048), raw=True)
    model.graph.initializer.extend([nibbles, numpy_helper.from_array(np.int64([1]), "one")])
    path.write_bytes(data := model.SerializeToString())
    proto, stored, _ = read_model(path, beside(path))
    assert list(stored) == ["w"] and np.array_equal(stored["w"].weight.read(stored["w"].spec), weight)  # fmt: skip
    proto.graph.initializer[0].raw_data = weight.tobytes()
    assert proto == model
    for size in (5, 100, 3000, len(data) - 1):
        path.write_bytes(data[:size])
        with pytest.raises(tegula.TegulaError, match="not an ONNX model"):
            tegula.read(path, dims={"n": 1})
    model.graph.initializer[0].raw_data = weight.tobytes()[4:]
    onnx.save(model, path)
    with pytest.raises(tegula.TegulaError, match="the data of 'w' is damaged"):
        tegula.read(path, dims={"n": 1})


@pytest.mark.parametrize(
    ("where", "index", "stored", "place", "is_strided"),
    [
        ("where %j * 4 + %v < 10", "%k, %j * 4 + %v", "%x", "%j, %k, %v", True),
        ("where %j * 4 + %v < 10", "4 - %k, %j * 4 + %v", "%flipped", "%j, %k, 3 - %v", True),
        ("", "%k, %j * 2 + %v + 1", "%x", "%j, %k, %v", True),
        ("where %j * 4 + %v < 9", "%k, %j * 4 + %v", "%x", "%j, %k, %v", False),
        ("", "%k, (%j * 4 + %v) floordiv 2", "%x", "%j, %k, %v", False),
        ("", "%k, %j + %v", "%x", "0, %k, %v", False),
    ],
)
def test_a_strided_copy_is_what_the_interpreter_gives(where, index, stored, place, is_strided):
    module = parse(f"""func.func @k(%a: memref<5x10xui8>, %b: memref<3x5x4xi8>) {{
      %sign = arith.constant -128 : i8
      tile.for %j to 3 {{ tile.for %k to 5 {{ tile.for %v to 4 {where} {{
        %x = tile.load %a[{index}] : memref<5x10xui8>
        %flipped = arith.xori %x, %sign : i8
        tile.store {stored}, %b[{place}] : memref<3x5x4xi8>
      }} }} }}
      return
    }}""")
    source, (ours, expected) = RNG.integers(1, 255, (5, 10), np.uint8), np.zeros((2, 3, 5, 4), "i1")
    interpret(module.body.block.first_op, [source, expected])
    assert copy_strided(ops_in(module, ForOp)[0], source, ours) == is_strided
    assert np.array_equal(ours, expected * is_strided)
