"""Designs for mlir-aie's own tools: its two spellings, and the exported GEMM."""

import json
import re

import numpy as np
import pytest
from harness import ROOT, parse, tegula_command, tegula_opt

import tegula
from tegula.backends.npu.export_limits import check_spilling, fit_patterns
from tegula.dialects import aie
from tegula.dialects.aie import addressing
from tegula.lowering.to_mlir_aie import mlir_aie_text
from tegula.passes.aie.lower_fifos import LowerObjectFifos
from tegula.passes.aie.place_tiles import place_tiles
from tegula.support.ir.rewriting import ops_in

IRON, LATER = (
    (ROOT / "tests" / "designs" / f"{name}.mlir").read_text() for name in ("iron", "later")
)
SPELLINGS = "april", "august"
ONLY_IN = {
    "april": [r"use_lock\(.*, \d+\)", r"dma_bd\(.*>, \d+, \d+", r"rtp_write\(.*, \d+\)"],
    "august": [r"use_lock\(.*, %\w+\)", r"dma_bd\(.*> offset = \d+ len", r"rtp_write\(.*\) : i32"],
}


def scale(source, destination, factor):
    destination[:] = source * factor


def device(*lines):
    tiles = "%shim = aie.tile(0, 0)", "%mem = aie.tile(0, 1)", "%core = aie.tile(0, 2)"
    return parse("\n".join(["aie.device(npu2) {", *tiles, *lines, "}"]))


def export(folder, *arguments):
    outcome = tegula_command("gemm", *arguments, "--export", folder, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out), *((folder / x).read_text() for x in ("aie.mlir", "README.md"))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_lowered_design_has_one_spelling_and_the_same_result(spelling):
    (design,) = ops_in(module := parse(IRON), aie.DeviceOp)
    place_tiles(design)
    LowerObjectFifos().convert(design)
    text = mlir_aie_text(module, spelling)
    for own, patterns in ONLY_IN.items():
        assert all(bool(re.search(x, text)) == (own == spelling) for x in patterns)
    assert not re.search(r'tegula\.|sym_name = "\w+\.', text)
    original, printed = (tegula.simulate(x, kernels={"scale": scale}) for x in (IRON, text))
    assert np.array_equal(original.outputs["arg1"], printed.outputs["arg1"])


def test_acquires_of_the_latest_spelling_get_subviews():
    core = """aie.core(%core) {
      %old, %new = aie.objectfifo.acquire @f(Consume, 2) : memref<8xi32>, memref<8xi32>
      memref.copy %new, %old : memref<8xi32> to memref<8xi32>
      aie.end
    }"""
    fifo = "aie.objectfifo @f(%mem, {%core}, 2 : i32) : !aie.objectfifo<memref<8xi32>>"
    (acquire,) = ops_in(parse(mlir_aie_text(device(fifo, core), "august")), aie.AcquireOp)
    assert isinstance(acquire.held[0].type, aie.SubviewType)
    assert {(x.name_hint, index) for x, index in acquire.objects} == {("old", 0), ("new", 1)}


def test_tegula_opt_prints_any_design_for_august(tmp_path):
    (path := tmp_path / "later.mlir").write_text(LATER)
    text = tegula_opt(path, "--spelling", "august").out
    assert "npu1_4col" not in text and not re.search("|".join(ONLY_IN["april"]), text)
    assert mlir_aie_text(parse(text), "august") == text


def test_symbols_that_lose_their_dots_stay_apart():
    buffers = (f'aie.buffer(%core) {{sym_name = "{x}"}} : memref<1xi32>' for x in ("a.b", "a_b"))
    write = "aie.runtime_sequence() { aiex.npu.rtp_write(@a.b, 0, 1) }"
    text = mlir_aie_text(device(*buffers, write), "april")
    assert re.findall(r'"(\w+)"', text) == ["a_b_1", "a_b"] and "rtp_write(@a_b_1," in text


def test_what_a_spelling_cannot_say_is_refused():
    pinned = "aie.objectfifo @f(%mem, {%core}, 2 : i32) {prod_dma_channel = 1 : i32}"
    module = device(f"{pinned} : !aie.objectfifo<memref<8xi32>>")
    assert "prod_dma_channel" in mlir_aie_text(module, "august")
    with pytest.raises(tegula.TegulaError, match="April 2026: it lacks 'prod_dma_channel'"):
        mlir_aie_text(module, "april")
    with pytest.raises(tegula.TegulaError, match="cannot be printed for mlir-aie of April"):
        mlir_aie_text(parse(LATER), "april")


def sending(dims):
    ends = f"%mem dimensionsToStream {dims}, {{%core}}"
    line = f"aie.objectfifo @f({ends}, 1 : i32) : !aie.objectfifo<memref<8192xi8>>"
    return ops_in(device(line), aie.DeviceOp)[0]


def test_long_dimensions_are_split_where_there_is_one_to_spare():
    design = sending("[<size = 2, stride = 4>, <size = 1000, stride = 8>, <size = 4, stride = 1>]")
    (fifo,) = ops_in(design, aie.FifoOp)
    before = addressing.offsets(fifo.endpoints[0].pattern)
    fit_patterns(design)
    assert [dim.size for dim in fifo.endpoints[0].pattern] == [2, 2, 500, 4]
    assert np.array_equal(addressing.offsets(fifo.endpoints[0].pattern), before)
    with pytest.raises(tegula.TegulaError, match=r"sizes \[521, 4\] has no form .* up to 512"):
        fit_patterns(sending("[<size = 521, stride = 8>, <size = 4, stride = 1>]"))


def test_each_tree_spills_by_its_own_rule():
    pools = ("shim", 256, 1), ("shim", 128, 2), ("core", 200, 1), ("core", 156, 2)
    fifos = (
        f"aie.objectfifo @f{size}(%{tile}, {{%mem}}, {depth} : i32)"
        f" : !aie.objectfifo<memref<{size * 1024}xi8>>"
        for tile, size, depth in pools
    )
    (design,) = ops_in(device(*fifos), aie.DeviceOp)
    check_spilling(design, "april")
    with pytest.raises(tegula.TegulaError, match="no room in the MemTiles"):
        check_spilling(design, "august")


@pytest.mark.parametrize(
    ("spelling", "flag"), [("april", "--aie-generate-xclbin"), ("august", "--get-xclbin")]
)
def test_an_export_multiplies_and_names_its_trees_tools(spelling, flag, tmp_path):
    options = "--target", "npu1", "--spelling", spelling
    facts, text, guide = export(tmp_path, 32, 48, 16, *options)
    cores = ops_in(parse(text), aie.CoreOp)
    assert all(x.stack_bytes == 0xD00 and x.dynamic_objfifo_lowering for x in cores)
    assert re.search(ONLY_IN[spelling][0], text) and flag in guide and "never built" in guide
    assert "-M 32 -K 48 -N 16 --b_col_maj 0" in guide
    a, b = (np.random.default_rng(0).integers(-128, 128, x, np.int8) for x in ((32, 48), (48, 16)))
    result = tegula.simulate(text, {"arg0": a, "arg1": b}, defines=facts["defines"], strict=True)
    assert np.array_equal(result.outputs["arg2"], a.astype(np.int32) @ b)


@pytest.mark.full
def test_an_export_says_which_schedule_it_has(tmp_path):
    out = tegula_command("gemm", 64, 64, 64, "--tile", "16,32,16", "--k-mt", 32, "--export", tmp_path).out  # fmt: skip
    assert "schedule  16x32x16 in each of 4x8 cores, k_mt 32" in out


def test_a_tile_with_no_room_for_the_stack_is_refused_with_the_numbers(tmp_path):
    gemm = "gemm", 576, 72, 576, "--target", "npu1", "--types", "i8,i8", "--tile", "144,72,144"
    assert tegula_command(*gemm, "--timing-only").status == 0
    error = tegula_command(*gemm, "--export", tmp_path).err
    assert re.search("needs 62208 bytes .* has 62208: .* stack takes 3328 of its 65536", error)
    assert not list(tmp_path.iterdir())


@pytest.mark.full
def test_less_of_k_is_kept_in_l2_where_a_pattern_would_be_too_long(tmp_path):
    gemm = 384, 768, 64, "--target", "npu1", "--types", "i8,i16", "--tile", "96,16,16"
    error = tegula_command("gemm", *gemm, "--k-mt", 384, "--export", tmp_path).err
    assert "k_mt 384 cannot be exported" in error and "sizes [576, 2, 4, 8]" in error
    facts, text, _ = export(tmp_path, 2048, 768, 4096, *gemm[3:])
    assert facts["schedule"]["k_mt"] < 384
    assert max(map(int, re.findall(r"<size = (\d+)", text))) <= 512


@pytest.mark.full
def test_the_sequence_stays_within_the_wraps_and_repeats_that_mlir_aie_takes(tmp_path):
    _, text, _ = export(tmp_path, 64, 2048, 6400, "--target", "npu1", "--tile", "16,32,16")
    for memcpy in ops_in(parse(text), aie.MemcpyOp):
        repeat, _, *wrapped = (dim.size for dim in memcpy.access[1])
        assert repeat <= 64 and wrapped[0] <= 1023
