"""The GEMM designs: their numbers, their timing against hardware, and the search for them."""

import csv
import json
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, assert_round_trips, graph_module, run, tegula_command
from hypothesis import given, settings
from hypothesis import strategies as st

import tegula
from tegula.dialects.program.npu_tiling import Tiling, instruction_for
from tegula.driver.checking.sampling import random_array
from tegula.passes.aie.costs.balance import Problem, Sizes, estimate, l1_bytes
from tegula.passes.aie.costs.tiling_search import ranked, single_core_tile
from tegula.support.corrections.verifier import verify
from tegula.support.devices import npu as devices
from tegula.support.devices.npu import npu_named
from tegula.support.tensors import bfp16
from tegula.support.tensors.elements import BF16, Element, TensorSpec, convert
from tegula.tools.gemm.check import checked
from tegula.tools.gemm.design import best_gemm, with_tiling

LINES = (ROOT / "benchmarks" / "npu-calibration.csv").read_text().splitlines()
ROWS = [row for row in csv.DictReader(x for x in LINES if x[0] != "#") if row["run"] == "array"]
KINDS = [("mac.i8", x) for x in ("i8", "i16", "i32")] + [(mac, x) for mac in ("mac.bf16", "mac.bf16.bfp16") for x in ("bf16", "f32")]  # fmt: skip


def problem(npu, size, mac, output, b_layout="col", batch=1):
    instruction = instruction_for(npu, Element.named(mac.split(".")[1]), mac)
    return Problem(*size, instruction, Element.named(output), b_layout, batch)


def operands(p):
    rng, shapes = np.random.default_rng(0), [(p.batch, p.m, p.k), (p.batch, p.k, p.n)]
    return [random_array(TensorSpec(shape, p.instruction.input), rng) for shape in shapes]


def assert_right(gemm):
    a, b = operands(gemm.problem)
    c, result = gemm.run(a, b)
    verify(gemm.design.device)
    assert checked(gemm, a, b, c).problem is None
    assert result.cycles == gemm.timing.cycles
    return a, b, c


@st.composite
def gemms(draw):
    mac, output = draw(st.sampled_from(KINDS))
    npu = npu_named("npu2" if "bfp" in mac else draw(st.sampled_from(["npu1", "npu2"])))
    size = [
        draw(st.sampled_from([1, 2]) | st.integers(3, 260) | st.integers(3, 260)) for _ in "MKN"
    ]
    p = problem(
        npu, size, mac, output, draw(st.sampled_from(["row", "col"])), draw(st.integers(1, 2))
    )
    if 1 in (p.m, p.n):
        return best_gemm(p, npu)
    m, k, n = (unit * draw(st.integers(1, 4)) for unit in p.instruction.shape)
    cores = {"along_m": draw(st.integers(1, 4)), "along_n": draw(st.integers(1, 4))}
    parts = draw(st.integers(1, 3))
    tiling = Tiling(m * parts, k, n, k * draw(st.integers(1, 3)), draw(st.integers(1, 2)), draw(st.booleans()), a_parts=parts, **cores)  # fmt: skip
    return with_tiling(p, npu, tiling, overlaps_bds=draw(st.booleans()))


@pytest.mark.parametrize("examples", [12, pytest.param(120, marks=pytest.mark.full)])
def test_any_design_verifies_ends_and_gives_the_right_numbers(examples):
    settings(max_examples=examples)(given(gemms())(lambda gemm: assert_right(gemm) and None))()


@pytest.mark.parametrize(("mac", "output"), [KINDS[0], KINDS[3], KINDS[6]])
def test_the_check_notices_one_wrong_element(mac, output):
    npu = npu_named("npu2")
    gemm = with_tiling(problem(npu, (9, 64, 9), mac, output), npu, Tiling(8, 16, 8, along_m=1, along_n=1))  # fmt: skip
    a, b, c = assert_right(gemm)
    assert_round_trips(gemm.module("aie"))
    c[0, 8, 3] += np.array(2, c.dtype)
    assert "at [8, 3]" in checked(gemm, a, b, c).problem


def test_bfp16_shares_an_exponent_among_eight_values():
    x = convert(np.float32([[1.99, 1, 1 / 64, 1 / 256, 3 / 128, -1.999, 0, 0.5, 1 / 256]]), BF16)
    assert list(bfp16.rounded(x, 1)[0, :8]) == [2, 1, 0, 0, 1 / 32, -2, 0, 0.5]
    assert bfp16.rounded(x, 1)[0, 8] == 1 / 256


def test_a_full_memtile_spills_into_its_neighbour():
    npu = npu_named("npu2")
    tiling = Tiling(144, 72, 144, 864, along_m=4, along_n=1)
    assert_right(gemm := with_tiling(problem(npu, (150, 900, 150), "mac.i8", "i8"), npu, tiling))
    assert any(name.startswith("arg2.l2.c0") for name in gemm.timing.memories[1, 1])


@pytest.mark.full
def test_a_long_product_is_cut_to_stay_under_the_watchdog(tmp_path):
    (device := tmp_path / "hasty.toml").write_text("[timing]\nwatchdog_seconds = 400e-6")
    arguments = "gemm", 100, 2048, 40, "--target", "npu1", "--tile", "4,8,8", "--device", device
    facts = json.loads(tegula_command(*arguments, "--json").out)
    assert facts["schedule"]["dispatches"] > 1 and facts["checks"][0]["passed"]
    assert facts["simulated_seconds"] / facts["schedule"]["dispatches"] < 400e-6

    x, w = np.random.default_rng(0).integers(-9, 9, (2, 600, 600), np.int8)
    module = graph_module(lambda x: x.op("matmul", x.graph.constant(w)), x)
    passes = tegula.pipeline("npu1").insert(f'set-target{{target=npu1 device="{device}"}}', after="set-target")  # fmt: skip
    model = tegula.compile(module, passes=passes)
    assert sum(launch.device == "npu1" for launch in model.report.launches) > 1
    assert np.array_equal(run(model, x)[0], x.astype(int) @ w.astype(int))


def published(row, b_layout="col", **changes):
    npu = npu_named(row["device"])
    mac = f"mac.{row['in']}" + (".bfp16" if (row["device"], row["in"]) == ("npu2", "bf16") else "")
    p = problem(npu, [int(row[side]) for side in "MKN"], mac, row["out"], b_layout)
    sizes = {side: int(row[f"{side}_ct"]) for side in "mkn"} | {"k_mt": int(row["k_mt"])}
    return with_tiling(p, npu, Tiling(**sizes | changes), row["bd_overlap"] == "yes")


def tops(gemm):
    return gemm.problem.operations / gemm.seconds / 1e12


def name_of(row):
    return "-".join(row[key] for key in ("device", "in", "out", "k_mt", "bd_overlap"))


@pytest.mark.parametrize(
    "row",
    [pytest.param(row, marks=[pytest.mark.full] if n != 4 else []) for n, row in enumerate(ROWS)],
    ids=name_of,
)
def test_a_published_design_simulates_as_it_was_measured(row):
    result = (gemm := published(row)).timing
    assert tops(gemm) == pytest.approx(float(row["tops"]), rel=0.05)
    assert f"{result.l1_bytes / 1024:.1f}" == row["l1_kb"]
    assert not row["l2_kb"] or f"{result.l2_bytes / 1024:.0f}" == row["l2_kb"]
    if row["bd_overlap"] == "yes":
        model = estimate(gemm.problem, Sizes.of(gemm.tiling), gemm.npu).seconds
        assert model == pytest.approx(gemm.seconds, rel=0.06)


@pytest.mark.full
def test_the_known_effects_come_out_of_the_events():
    assert 0.2 < 1 - tops(published(ROWS[9])) / tops(published(ROWS[5])) < 0.33
    assert tops(published(ROWS[4], k_mt=72)) < tops(published(ROWS[4])) / 2
    losses = []
    for row in (ROWS[0], ROWS[4]):
        balanced = published(row)
        m, k, n = single_core_tile(balanced.problem, balanced.npu)
        narrow = published(row, m=m, k=k, n=n, k_mt=2 * k)
        assert narrow.timing.bound == "dram" and tops(narrow) < 0.8 * tops(balanced)
        losses.append(1 - tops(published(row, "row")) / tops(balanced))
    assert 0 < losses[0] < losses[1]


@pytest.mark.full
@pytest.mark.parametrize("row", ROWS[:8], ids=name_of)
def test_the_search_simulates_at_least_as_fast_as_the_paper(row):
    theirs = published(row)
    gain = 1.05 if row["device"] == "npu2" else 1
    assert gain * best_gemm(theirs.problem, theirs.npu).seconds <= theirs.seconds


def test_a_in_parts_lets_a_larger_tile_fit_and_the_model_knows_its_time():
    npu = npu_named("npu2")
    p = problem(npu, (512, 576, 192), "mac.i8", "i8", "col")
    whole = Tiling(256, 144, 96, 288, along_m=1, along_n=1)
    with pytest.raises(tegula.TegulaError, match="a core needs 125952 bytes"):
        _ = with_tiling(p, npu, whole).design
    gemm = with_tiling(p, npu, replace(whole, a_parts=8))
    assert gemm.timing.l1_bytes == pytest.approx(l1_bytes(p, Sizes.of(gemm.tiling)), abs=64)
    assert estimate(p, Sizes.of(gemm.tiling), npu).seconds == pytest.approx(gemm.seconds, rel=0.06)
    with pytest.raises(tegula.TegulaError, match="256 rows cannot be divided into 3 parts"):
        with_tiling(p, npu, replace(whole, a_parts=3))


def test_the_search_counts_padding_and_keeps_to_what_it_is_given():
    npu = npu_named("npu2")
    flat = problem(npu, (40, 4096, 4096), "mac.i8", "i32")
    best, *_ = ranked(flat, npu, 3)
    assert math.ceil(40 / best.block[0]) * best.block[0] <= 48
    for tiling in ranked(flat, npu, 3, k_mt=192, c_buffers=2):
        assert (tiling.k_mt, tiling.c_buffers, 192 % tiling.k) == (192, 2, 0)
        assert l1_bytes(flat, Sizes.of(tiling)) < 63 * 1024


SMALL = "gemm", 64, 512, 64, "--target", "npu1", "--tile", "16,64,16", "--timing-only"


def facts(*options):
    outcome = tegula_command(*SMALL, "--json", *options)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def test_a_device_file_and_a_kernel_rate_change_the_time(tmp_path):
    plain, file = facts(), tmp_path / "mine.toml"
    text = (Path(devices.__file__).parent / "npu1.toml").read_text()
    file.write_text(text)
    assert facts("--device", file) == plain
    file.write_text(re.sub(r"(?m)^dram_bytes_per_second.*", "dram_bytes_per_second = 1e8", text))
    assert facts("--device", file)["bound"] == "dram" and plain["bound"] == "dispatch"
    slow = facts("--kernel-rate", 0.5)
    assert slow["bound"] == "compute" and slow["cycles"] == pytest.approx(2 * 16 * 512 * 16 + plain["cycles"], rel=0.05)  # fmt: skip
    for unit in slow["units"]:
        assert sum(unit["cycles"].values()) == pytest.approx(slow["cycles"], abs=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[timing]\nclock = 1", "unknown key 'timing.clock'; did you mean 'timing.clock_hz'"),
        ("[timing]\nclock_hz = 0", "'timing.clock_hz' must be like"),
        ("[timing]\nclock_hz = nan", "'timing.clock_hz' must be like"),
        ("columns = 'four'", "'columns' must be like 4"),
        ("columns =", "this is not TOML"),
    ],
)
def test_a_wrong_device_file_is_refused(text, message, tmp_path):
    (file := tmp_path / "mine.toml").write_text(text)
    outcome = tegula_command(*SMALL, "--device", file)
    assert outcome.status == 1 and outcome.err.startswith(f"{file}: error: {message}")


def test_the_trace_the_page_and_the_details_tell_the_same_run(tmp_path):
    trace, page = tmp_path / "t.json", tmp_path / "r.html"
    told = facts("--trace", trace, "--report", page)
    events = json.loads(trace.read_text())["traceEvents"]
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    core = next(unit for unit in told["units"] if unit["kind"] == "core")
    busy = sum(
        e["dur"] for e in events if e["name"] == "busy" and threads[e["tid"]] == core["name"]
    )
    assert busy * 1000 == pytest.approx(core["cycles"]["busy"], rel=0.01)
    html = page.read_text()
    assert f"{told['simulated_tops']:.3g} TOPS simulated</text>" in html and core["name"] in html
    assert not re.search(r"src=|href=|url\(", html)
    assert re.search(r"tile \(0, 1\) +\d+ +@arg", tegula_command(*SMALL, "--details").out)


@pytest.mark.full
def test_a_sweep_has_both_layouts(tmp_path):
    points = facts("--sweep", tmp_path / "roof.svg")["sweep"]
    assert {point["b_layout"] for point in points} == {"row", "col"} and len(points) == 14
    assert "TOPS, simulated" in (tmp_path / "roof.svg").read_text()
