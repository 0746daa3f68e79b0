"""Kernels that are scheduled by hand for an overlay, against NumPy."""

import numpy as np
import pytest

import tegula
from tegula import kernel
from tegula.backends.runtime.profile import Layer
from tegula.dialects.task.ops import kernels
from tegula.lowering.tile_to_aie.overlay import OverlayPrograms, PhasePlan
from tegula.support.devices.npu import npu_named
from tegula.support.maths.shapes import ceil_div

OVERLAY = "npu.overlay = {{row_bytes = {}, column_bytes = {}, result_bytes = {}}}"


def blockwise(name, shape, tile, sizes, cores=(4, 4), scale="2.0"):
    """y = x * scale + v[j] + u[i], with tails, where the columns share `j` and the rows `i`."""
    (m, n), (tm, tn), (rows, columns) = shape, tile, cores
    i, j = f"%i * {rows * tm} + %row * {tm} + %a", f"%j * {columns * tn} + %column * {tn} + %b"
    down, across = f"tile.for %a to {tm} where {i} < {m}", f"tile.for %b to {tn} where {j} < {n}"
    whole, box = f"memref<{m}x{n}xf32>", f"memref<{tm}x{tn}xf32>"
    return f"""
    func.func private @{name}(%x: {whole}, %v: memref<{n}xf32>, %u: memref<{m}xf32>, %y: {whole})
        attributes {{tegula.device = "npu", {OVERLAY.format(*sizes)}}} {{
      %scale = arith.constant {scale} : f32
      tile.for %column to {columns} bind columns {{ tile.for %row to {rows} bind rows {{
        tile.for %j to {ceil_div(n, columns * tn)} {{
          %vs = tile.buffer in "l1" : memref<{tn}xf32>
          {across} {{
            %0 = tile.load %v[{j}] : memref<{n}xf32>
            tile.store %0, %vs[%b] : memref<{tn}xf32>
          }}
          tile.for %i to {ceil_div(m, rows * tm)} {{
            %us = tile.buffer in "l1" : memref<{tm}xf32>
            {down} {{
              %0 = tile.load %u[{i}] : memref<{m}xf32>
              tile.store %0, %us[%a] : memref<{tm}xf32>
            }}
            %xs = tile.buffer in "l1" : {box}
            {down} {{ {across} {{
              %0 = tile.load %x[{i}, {j}] : {whole}
              tile.store %0, %xs[%a, %b] : {box}
            }} }}
            %ys = tile.buffer in "l1" : {box}
            {down} {{ {across} vector 8 {{
              %0 = tile.load %xs[%a, %b] : {box}
              %1 = tile.load %vs[%b] : memref<{tn}xf32>
              %2 = tile.load %us[%a] : memref<{tm}xf32>
              %3 = arith.mulf %0, %scale : f32
              %4 = arith.addf %3, %1 : f32
              %5 = arith.addf %4, %2 : f32
              tile.store %5, %ys[%a, %b] : {box}
            }} }}
            {down} {{ {across} {{
              %0 = tile.load %ys[%a, %b] : {box}
              tile.store %0, %y[{i}, {j}] : {whole}
            }} }}
          }}
        }}
      }} }}
      return
    }}"""


def twice(shape, sizes, first, second):
    """A program that launches two such kernels, with a constant `v`."""
    m, n = shape
    whole, v, u = f"memref<{m}x{n}xf32>", f"memref<{n}xf32>", f"memref<{m}xf32>"
    return f"""
    func.func @main(%x: {whole}, %u: {u}) -> {whole} {{
      %v = task.constant dense<{np.arange(n, dtype="f4").tolist()}> : {v}
      %t = task.alloc : {whole}
      task.launch @first reads(%x, %v, %u : {whole}, {v}, {u}) writes(%t : {whole})
      %y = task.alloc : {whole}
      task.launch @second reads(%t, %v, %u : {whole}, {v}, {u}) writes(%y : {whole})
      return %y : {whole}
    }}
    {blockwise("first", shape, sizes=sizes, **first)}
    {blockwise("second", shape, sizes=sizes, **second)}
    """


CASES = {
    "whole objects": ((32, 32), (32, 512, 128), {"tile": (4, 8)}, {"tile": (4, 8)}),
    "tails": ((37, 45), (32, 512, 128), {"tile": (4, 8)}, {"tile": (2, 8)}),
    "several objects": ((37, 45), (32, 96, 32), {"tile": (5, 8)}, {"tile": (9, 3)}),
    "filler": ((16, 16), (256, 1024, 256), {"tile": (2, 2)}, {"tile": (3, 4)}),
    "idle cores": ((23, 20), (32, 256, 64), {"tile": (2, 8), "cores": (3, 2)}, {"tile": (2, 4)}),
    "one core": (
        (5, 7),
        (32, 64, 32),
        {"tile": (2, 4), "cores": (1, 1)},
        {"tile": (5, 7), "cores": (1, 1)},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_two_kernels_are_one_dispatch(case):
    (m, n), *_ = CASES[case]
    model = tegula.compile(twice(*CASES[case]), target="npu1")
    for seed in range(2):
        rng = np.random.default_rng(seed)
        x, u = (rng.integers(-9, 9, shape).astype("f4") for shape in ((m, n), m))
        profile = model.profile({"x": x, "u": u}, strict=True)
        added = np.arange(n) + u[:, None]
        np.testing.assert_array_equal(profile.outputs["out0"], (x * 2 + added) * 2 + added)
        assert profile.dispatches == 1


def test_a_lone_kernel_keeps_its_arguments_first_and_passes_check_each():
    alone = blockwise("alone", (3, 7), (2, 4), (32, 64, 32), cores=(2, 2))
    module = tegula.read(f'builtin.module attributes {{tegula.target = "npu1"}} {{{alone}}}')
    tegula.apply(module, "tile-to-aie", check_each=True)
    x, v, u = (np.arange(n, dtype="f4") for n in (21, 7, 3))
    outputs = tegula.simulate(module, {"arg0": x, "arg1": v, "arg2": u}).outputs
    assert list(outputs) == ["arg3", "arg5"]  # The filler is between the result and the workspace.
    np.testing.assert_array_equal(outputs["arg3"], 2 * x.reshape(3, 7) + v + u[:, None])


def test_objects_that_exceed_a_cores_memory_are_refused():
    shape, _, *tiles = CASES["one core"]
    with pytest.raises(tegula.TegulaError, match="objects take 69760 bytes more than a core has"):
        tegula.compile(twice(shape, (32, 65536, 32), *tiles), target="npu1")


def doubling(count, box):
    whole, at = f"memref<{count}xi8>", f"(%column * 4 + %row) * {box} + %a"
    nest, local = f"tile.for %a to {box} where {at} < {count}", f"memref<{box}xi8>"
    return f"""
    func.func @main(%x: {whole}) -> {whole} {{
      %t = task.alloc : {whole}
      task.launch @double reads(%x : {whole}) writes(%t : {whole})
      %y = task.alloc : {whole}
      task.launch @double reads(%t : {whole}) writes(%y : {whole})
      return %y : {whole}
    }}
    func.func private @double(%x: {whole}, %y: {whole}) attributes {{{OVERLAY.format(32, 32, 32)}}} {{
      tile.for %column to 2 bind columns {{ tile.for %row to 4 bind rows {{
        %xs = tile.buffer : {local}
        {nest} {{
          %0 = tile.load %x[{at}] : {whole}
          tile.store %0, %xs[%a] : {local}
        }}
        {nest} {{
          %0 = tile.load %xs[%a] : {local}
          %1 = arith.addi %0, %0 : i8
          tile.store %1, %y[{at}] : {whole}
        }}
      }} }}
      return
    }}"""


@pytest.mark.parametrize(("count", "box"), [(1, 4), (61, 8)])
def test_a_buffer_may_end_within_a_word(count, box):
    x = np.arange(1, count + 1, dtype="i1") % 31
    profile = tegula.compile(doubling(count, box), target="npu1").profile({"x": x}, strict=True)
    np.testing.assert_array_equal(profile.outputs["out0"], 4 * x)
    assert profile.dispatches == 1


def test_cores_cannot_share_a_word():
    with pytest.raises(tegula.TegulaError, match="the DMA for %x needs runs of whole 32-bit words"):
        tegula.compile(doubling(48, 6), target="npu1")


def test_a_kernel_that_lacks_channels_gets_an_overlay():
    def doubled(x, y):
        for i, j, k in kernel.grid(i=2, j=4, k=8):
            y[i, j, k] = 2 * x[i, j, k]

    spread = kernel.trace(doubled, "2x4x8xf32", "2x4x8xf32").bind("i", "columns").bind("j", "rows")
    staged = spread.stage("x", at="j", level="l1").stage("y", at="j", level="l1")
    x = np.arange(64, dtype="f4").reshape(2, 4, 8)
    profile = tegula.compile(str(staged), target="npu1").profile({"x": x}, strict=True)
    np.testing.assert_array_equal(profile.outputs["y"], 2 * x)
    assert profile.dispatches == 1


def test_a_column_without_work_is_awaited_before_the_next_dispatch():
    text = twice((8, 8), (32, 256, 64), {"tile": (2, 8), "cores": (4, 1)}, {"tile": (2, 2)})
    whole = "memref<8x8xf32>"
    on_host = (
        f"%h = task.alloc : {whole}\n task.copy %t to %h : {whole} -> {whole}\n %y = task.alloc"
    )
    text = text.replace("%y = task.alloc", on_host).replace("reads(%t", "reads(%h")
    model, ones = tegula.compile(text, target="npu1"), np.ones((8, 8), "f4")
    for _ in range(2):
        profile = model.profile({"x": ones, "u": 0 * ones[0]}, strict=True)
        np.testing.assert_array_equal(profile.outputs["out0"], 4 * ones + 3 * np.arange(8))
        assert profile.dispatches == 2


def test_loops_get_slower_where_the_program_would_not_fit(tmp_path):
    text = twice((32, 256), (32, 2048, 512), {"tile": (2, 64)}, {"tile": (2, 64)})
    ones = np.ones((32, 256), "f4")
    module = tegula.read(text)
    size = OverlayPrograms(
        [PhasePlan(x, npu_named("npu1")) for x in kernels(module)], npu_named("npu1")
    )

    def compute_seconds(room):
        (device := tmp_path / f"{room}.toml").write_text(f"program_bytes = {room}")
        model = tegula.compile(text, target="npu1", device=str(device))
        profile = model.profile({"x": ones, "u": 0 * ones[:, 0]})
        np.testing.assert_array_equal(profile.outputs["out0"], 4 * ones + 3 * np.arange(256))
        assert Layer.of("all", profile.timings).loads == 1
        return Layer.of("all", profile.timings).compute_seconds

    assert compute_seconds(size.program_bytes() - 64) > compute_seconds(size.program_bytes())
