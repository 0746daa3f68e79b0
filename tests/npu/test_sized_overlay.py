"""Kernels with symbolic sizes, scheduled by hand for an overlay, against NumPy."""

import numpy as np
import pytest
from harness import parse

import tegula
from tegula.backends.runtime.frames import RunMode
from tegula.dialects.aie.addressing import Dim, as_task, offsets
from tegula.dialects.program.module import entry_point
from tegula.driver.linking import link
from tegula.lowering.tile_to_aie.overlay.address_streams import StreamPiece
from tegula.lowering.tile_to_aie.overlay.sized_addresses import SizedSource, within_buffer
from tegula.support.devices.npu import npu_named
from tegula.support.sizes import Size, evaluated

PASSES = "set-target{target=npu1},tile-to-aie,legalize-dma,allocate-bds,lower-objectfifos"
ROOM, WIDTH = '"past + spare + 1"', 8
OVERLAY = "npu.overlay = {row_bytes = 32, column_bytes = 128, result_bytes = 32}"
ON_NPU = f'attributes {{tegula.device = "npu", {OVERLAY}}}'
NEW, SUMS, WEIGHTS = "memref<2x8xf32>", "memref<2x2x8xf32>", 'memref<?xf32, "past + 1">'


def program(shape, subscript, stored="%d to 8", key="%block * 8 + %row * 4 + %j"):
    """Appends a row to each head's cache, and then sums the rows with weights, in two halves."""
    cache, valid = f"memref<{shape}xf32, {ROOM}>", f'{key} < "past + 1"'
    return f"""
    func.func @main(%cache: {cache}, %new: {NEW}, %w: {WEIGHTS})
        -> ({cache} {{tegula.updates = 0}}, {SUMS}) {{
      task.launch @append reads(%new : {NEW}) writes(%cache : {cache})
      %y = task.alloc : {SUMS}
      task.launch @sum reads(%cache, %w : {cache}, {WEIGHTS}) writes(%y : {SUMS})
      return %cache, %y : {cache}, {SUMS}
    }}
    func.func private @append(%new: {NEW}, %cache: {cache}) {ON_NPU} {{
      tile.for %column to 1 bind columns {{ tile.for %row to 1 bind rows {{
        %own = tile.buffer : {NEW}
        tile.for %h to 2 {{ tile.for %d to 8 {{
          %0 = tile.load %new[%h, %d] : {NEW}
          tile.store %0, %own[%h, %d] : {NEW}
        }} }}
        tile.for %h to 2 {{ tile.for {stored} {{
          %0 = tile.load %own[%h, %d] : {NEW}
          tile.store %0, %cache[{subscript.format('"past"')}] : {cache}
        }} }}
      }} }}
      return
    }}
    func.func private @sum(%cache: {cache}, %w: {WEIGHTS}, %y: {SUMS}) {ON_NPU} {{
      %zero = arith.constant 0.0 : f32
      tile.for %h to 2 bind columns {{ tile.for %row to 2 bind rows {{
        %total = tile.buffer : memref<8xf32>
        tile.for %d to 8 {{
          tile.store %zero, %total[%d] : memref<8xf32>
        }}
        tile.for %block to "(past + 8) // 8" {{
          %rows = tile.buffer : memref<4x8xf32>
          tile.for %j to 4 where {valid} {{ tile.for %d to 8 {{
            %0 = tile.load %cache[{subscript.format(key)}] : {cache}
            tile.store %0, %rows[%j, %d] : memref<4x8xf32>
          }} }}
          %ws = tile.buffer : memref<4xf32>
          tile.for %j to 4 where {valid} {{
            %0 = tile.load %w[{key}] : {WEIGHTS}
            tile.store %0, %ws[%j] : memref<4xf32>
          }}
          tile.for %j to 4 where {valid} {{ tile.for %d to 8 {{
            %0 = tile.load %rows[%j, %d] : memref<4x8xf32>
            %1 = tile.load %ws[%j] : memref<4xf32>
            %2 = arith.mulf %0, %1 : f32
            tile.store add %2, %total[%d] : memref<8xf32>
          }} }}
        }}
        tile.for %d to 8 {{
          %0 = tile.load %total[%d] : memref<8xf32>
          tile.store %0, %y[%h, %row, %d] : {SUMS}
        }}
      }} }}
      return
    }}"""


LAYOUTS = {
    "heads outermost": ("2x?x8", "%h, {}, %d", (0, 1, 2)),
    "positions outermost": ("?x2x8", "{}, %h, %d", (1, 0, 2)),
    "positions innermost": ("2x8x?", "%h, %d, {}", (0, 2, 1)),
}


FIRST, *OTHERS = LAYOUTS


@pytest.mark.parametrize(
    "layout", [FIRST, *(pytest.param(x, marks=pytest.mark.full) for x in OTHERS)]
)
def test_one_design_serves_every_length(layout):
    shape, subscript, order = LAYOUTS[layout]
    tegula.apply(module := parse(program(shape, subscript)), PASSES)
    assert "tegula.guards" not in module.attributes
    module = parse(str(module))
    plan, rng, seconds = (
        link(module, entry_point(module), native=False),
        np.random.default_rng(0),
        [],
    )
    for past, spare in (0, 0), (2, 20), (7, 0), (8, 1), (45, 0):
        cache, new, w = (
            rng.integers(-9, 9, shape).astype("f4")
            for shape in ((2, past + 1 + spare, WIDTH), (2, WIDTH), past + 1)
        )
        cache[:, past:] = np.nan
        inputs = cache.transpose(order).copy(), new, w
        (updated, sums), timings = plan.run(inputs, RunMode(timed=True, strict=True))
        cache[:, past] = new
        np.testing.assert_array_equal(updated.transpose(order), cache)
        halves = w * (np.arange(past + 1) // 4 % 2 == np.arange(2)[:, None])
        np.testing.assert_array_equal(sums, halves @ cache[:, : past + 1])
        seconds.append(sum(timing.seconds for timing in timings if timing.simulated))
    assert seconds[0] < seconds[3] < seconds[4]


REFUSED = {
    "the tail of %cache depends on a size": {"stored": '%d to 8 where %d < "spare"'},
    "only those of a loop around copies may vary": {"stored": '%d to "min(spare, 8)"'},
}


@pytest.mark.parametrize("reason", REFUSED)
def test_other_uses_of_sizes_are_refused(reason):
    with pytest.raises(tegula.TegulaError, match=reason):
        tegula.apply(parse(program(*LAYOUTS[FIRST][:2], **REFUSED[reason])), PASSES)


@pytest.mark.parametrize("seed", range(24))
def test_an_input_is_cut_exactly_where_its_buffer_ends(seed):
    rng, n = np.random.default_rng(seed), Size.named("n")
    dims = [Dim(2, int(rng.choice([0, 2, 32]))), Dim(3, int(rng.choice([4, 6, 8]))), Dim(2, 1)]
    pattern = as_task(dims[seed % 3 :], 4, npu_named("npu1"))
    source = SizedSource(0, 0, int(rng.choice([1, 4, 8])) * n + int(rng.integers(3)))
    parts = list(within_buffer(StreamPiece(source, start := int(rng.integers(4)), pattern)))
    words = np.concatenate([part.start + offsets(part.pattern) for part, _ in parts])
    np.testing.assert_array_equal(words, start + offsets(pattern))
    for size in range(12):
        for part, length in parts:
            inside = part.start + offsets(part.pattern) < evaluated(source.words, {"n": size})
            count = inside.size if length is None else evaluated(length, {"n": size})
            np.testing.assert_array_equal(inside, np.arange(inside.size) < count)
