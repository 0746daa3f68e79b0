"""The timing model: against the published measurements, its settings, and the closed forms."""

import importlib
import json
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from harness import ROOT, tegula_command

import tegula
from tegula.dialects.program.npu_tiling import Tiling, instruction_for
from tegula.passes.aie.costs.balance import Problem, Sizes, dispatch_sizes, estimate
from tegula.passes.aie.costs.dram_time import Runs, mixed_seconds, service_seconds
from tegula.support.devices.npu import npu_named
from tegula.support.tensors.elements import I8, I32
from tegula.tools.gemm.design import with_tiling

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "benchmarks")
    calibrate, rows, designs, prediction, fitting = map(
        importlib.import_module,
        ["calibrate", *(f"calibration.{x}" for x in ("rows", "designs", "prediction", "fitting"))],
    )

Row = rows.Row
KERNELS = [row for row in rows.read_rows(rows.FILES[0]) if row.design == "paper_kernel"]
OTHERS = rows.read_rows(rows.FILES[1])
HEADER = "device,design,dtype_in,dtype_out,M,K,N,m_ct,k_ct,n_ct,k_mt,columns,b_layout,metric,value,source\n"


def case(row):
    is_long = np.prod([size or 1 for size in row.sizes]) > 300_000 or "gb_s" in row.metric
    return pytest.param(row, id=f"{row.device} {row}", marks=[pytest.mark.full] if is_long else [])


@pytest.mark.parametrize("row", list(map(case, OTHERS)))
def test_a_published_row_simulates_as_it_was_measured(row):
    assert abs(prediction.error(row, {})) < (0.15 if row.is_microbenchmark else 0.2)


def test_the_papers_kernels_have_their_measured_rates():
    assert len(KERNELS) == 16 and max(abs(prediction.error(row, {})) for row in KERNELS) < 0.05


def test_a_fit_finds_a_machines_dispatch_cost():
    row = Row("npu1 mine", "memcpy", "time_us", 300, "i32", sizes=(0, 0, 1024), columns=1)
    figures = {(key := ("npu1 mine", *prediction.DISPATCH)): 250e-6}
    for _ in range(2):
        figures = fitting.Linearisation.at([row], {key: 250e-6}, figures).improved()
    assert 285e-6 < figures[key] < 300e-6 and abs(prediction.error(row, figures)) < 0.01


def gemm_seconds(*arguments):
    outcome = tegula_command("gemm", *arguments, "--timing-only", "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)["simulated_seconds"]


STOCK = Row("npu2", "iron_gemm", "time_us", 1, "i8", "i32", (128, 64, 64), (16, 32, 16), columns=2)


@pytest.mark.parametrize(
    ("design", "layout", "columns"),
    [
        ("iron_gemm", "row", 2),
        pytest.param("iron_gemm_c_col_major", "col", 4, marks=pytest.mark.full),
    ],
)
def test_the_stock_design_multiplies(design, layout, columns):
    gemm = designs.stock_gemm_of(replace(STOCK, design=design, b_layout=layout, columns=columns))
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-99, 99, shape, np.int8) for shape in [(128, 64), (64, 64)])
    inputs = {"arg0": a.ravel(), "arg1": (b.T if layout == "col" else b).ravel()}
    c = tegula.simulate(gemm.text, inputs, defines=gemm.defines).outputs["arg2"]
    expected = a.astype(int) @ b.astype(int)
    assert np.array_equal(c, (expected.T if gemm.c_by_columns else expected).ravel())


@pytest.mark.full
@pytest.mark.parametrize(("device", "columns", "layout"), [("npu1", 1, "row"), ("npu2", 8, "col")])
def test_the_stock_design_and_tegula_gemm_agree(device, columns, layout):
    sizes = 256, 2048, 512
    row = Row(
        device, "iron_gemm", "time_us", 1, "bf16", "", sizes, (64, 64, 64), 0, columns, layout
    )
    options = f"--target {device} --types bf16,bf16 --exact --tile 64,64,64 --k-mt 64 --c-buffers 2"
    ours = gemm_seconds(*sizes, *options.split(), "--columns", columns, "--b-layout", layout)
    assert prediction.predicted(row, {}) == pytest.approx(ours * 1e6, rel=0.03)


@pytest.mark.parametrize(
    "options",
    [
        "--columns 1 --tile 8,16,8 --k-mt 32 --b-layout col",
        pytest.param("--columns 2 --tile 8,16,8 --swap-binds", marks=pytest.mark.full),
        pytest.param("--columns 3", marks=pytest.mark.full),
    ],
)
def test_rows_share_a_channel_on_few_columns(options):
    outcome = tegula_command("gemm", 70, 100, 70, *options.split())
    assert outcome.status == 0 and "C matches reference: bit-exact" in outcome.out


def test_the_dispatch_cost_is_a_setting(tmp_path):
    (file := tmp_path / "mine.toml").write_text("[timing]\ndispatch_seconds = 1e-3")
    gemm = designs.stock_gemm_of(replace(STOCK, sizes=(64, 32, 16), columns=1))

    def run(**options):
        return tegula.simulate(gemm.text, defines=gemm.defines, timing_only=True, **options)

    bare, given = run(dispatch_us=0), run(dispatch_us=200, device=file)
    assert given.simulated_seconds - bare.simulated_seconds == pytest.approx(200e-6, rel=1e-4)
    (design := tmp_path / "stock.mlir").write_text(gemm.text)
    defines = [f"-D{name}={value}" for name, value in gemm.defines.items()]
    outcome = tegula_command(
        "sim", design, *defines, "--dispatch-us", 200, "--timing-only", "--json"
    )
    assert json.loads(outcome.out)["cycles"] == given.cycles
    assert given.backing.errors["dispatch"] < npu_named("npu2").errors["dispatch"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dispatch-us=-1"], "a dispatch must take 0 or more microseconds"),
        (["--dispatch-us", "nan"], "but takes nan"),
        (["--columns", 9], "npu2 has only 8 columns"),
    ],
)
def test_a_wrong_setting_is_refused(options, message):
    outcome = tegula_command("gemm", 8, 8, 8, *options)
    assert outcome.status == 1 and message in outcome.err


def test_a_kernel_rate_holds_for_a_gemv():
    options = "--types", "bf16,bf16", "--columns", 1, "--dispatch-us", 0, "--kernel-rate", 0.125
    assert gemm_seconds(32, 512, 1, *options) == pytest.approx(32 * 512 * 8 / 1.8e9, rel=0.1)


def test_dram_is_slower_only_for_short_runs_that_are_whole_pages_apart():
    timing = npu_named("npu2").timing

    def rate(*runs):
        return 1 / service_seconds(timing, 1, Runs(*runs)) / timing.dram_bytes_per_second

    assert rate(512, 512, 4096 + 512) == rate(512, 1024, 8192) == rate(1024, 1024, 4096) == pytest.approx(1)  # fmt: skip
    assert rate(512, 512, 8192) == pytest.approx(2 * rate(256, 256, 4096)) and rate(512, 512, 8192) < 0.6  # fmt: skip
    assert mixed_seconds(timing, 0, 1) == mixed_seconds(timing, 1, 0) == 1 < mixed_seconds(timing, 1, 1) < 2  # fmt: skip


@pytest.mark.full
@pytest.mark.parametrize(
    ("sizes", "tiling", "bound"),
    [
        ((512, 4096, 512), Tiling(64, 64, 64, 256), "dram"),  # At strides of whole pages.
        ((1024, 64, 1024), Tiling(64, 64, 32, 64), "dram"),  # By the runs that it writes.
        ((64, 64, 64), Tiling(16, 64, 8, 64), "dispatch"),
    ],
)
def test_the_balance_model_follows_the_simulator(sizes, tiling, bound):
    npu = npu_named("npu2")
    gemm = with_tiling(Problem(*sizes, instruction_for(npu, I8), I32, "col"), npu, tiling)
    model = estimate(gemm.problem, Sizes.of(gemm.tiling), npu).seconds
    assert gemm.timing.bound == bound and model == pytest.approx(gemm.seconds, rel=0.08)


@pytest.mark.parametrize("watchdog", [300e-6, 400e-6, 700e-6, 2e-3])
def test_a_dispatch_is_not_cut_again(watchdog):
    npu = npu_named("npu1", f"timing.watchdog_seconds = {watchdog}")
    whole = Problem(500, 2048, 200, instruction_for(npu, I8), I32)
    gemm = with_tiling(whole, npu, Tiling(4, 8, 8))
    part = gemm.dispatched
    assert gemm.dispatches > 1 and dispatch_sizes(part, gemm.tiling, npu) == (part.m, part.n)


FIRST_RELEASE = {
    "clock_hz": 1.7e9, "stream_bytes_per_cycle": 4, "float_op_cycles": 4.13, "kernel_rate": 100,
    "output_byte_cycles": 0.0188, "dram_bytes_per_second": 60.3e9, "dram_write_share": 0.6,
    "dram_run_seconds": 5e-9, "dram_burst_bytes": 32, "dram_latency_seconds": 0.5e-6,
    "restart_seconds": 31e-6, "dispatch_seconds": 85e-6, "configure_seconds": 5e-3,
    "bd_write_seconds": 0.1e-6, "push_seconds": 0.2e-6, "word_write_seconds": 10e-9,
    "token_seconds": 0.4e-6, "watchdog_seconds": 1.0, "vector_bits": 256, "loop_cycles": 2,
    "function_ops": 10,
}  # fmt: skip


def test_a_device_file_of_the_first_release_is_read():
    text = 'family = "aie2"\nmeasured = "mac.i8, mac.bf16.bfp16, float sums and products"\n'
    text += '[instructions."mac.bf16"]\nmacs_per_cycle = 128\n[timing]\n'
    npu = npu_named("npu2", text + "".join(f"{k} = {v}\n" for k, v in FIRST_RELEASE.items()))
    assert {key: getattr(npu.timing, key) for key in FIRST_RELEASE} == FIRST_RELEASE


def predictions(text, tmp_path, monkeypatch, *options):
    (file := tmp_path / "rows.csv").write_text(text)
    monkeypatch.setattr(sys, "argv", ["calibrate.py", "--rows", str(file), *options])
    return calibrate.main()


def test_other_rows_are_predicted_or_named(tmp_path, monkeypatch, capsys):
    text = f"{HEADER}npu1 mine,memcpy,i32,,,,64,,,,,1,,time_us,1000,\nnpu2,fft,,,,,8,,,,,,,time_us,1,\n"
    assert predictions(text, tmp_path, monkeypatch, "--dispatch-us", "1500") == 1
    output = capsys.readouterr()
    assert re.search(r"\| \+50\.\d% ", output.out) and "npu2, fft 8: no prediction" in output.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("device,design\nnpu1,memcpy", "there is no column 'metric'"),
        (
            f"{HEADER}npu1,memcpy,i32,,,,many,,,,,1,,time_us,1,",
            "rows.csv:2: error: invalid literal",
        ),
        (
            f"{HEADER}# note\ngpu,memcpy,i32,,,,64,,,,,1,,time_us,1,",
            "rows.csv:3: error: a row needs",
        ),
    ],
)
def test_wrong_rows_are_refused(text, message, tmp_path, monkeypatch):
    with pytest.raises(tegula.TegulaError, match=message):
        predictions(text, tmp_path, monkeypatch)
