"""What a run blames for its time is what a change of that thing gains, and nothing else does."""

import json
from dataclasses import replace

import pytest
from bottlenecks import OBJECTS, WORDS, Broadcast
from harness import tegula_command

import tegula
from tegula.support.devices.npu import npu_named

SLOW = 20_000  # Cycles of a kernel that nothing else keeps up with.
FASTER = 1.25
SHIPPED = vars(npu_named("npu2").timing) | {"dispatch_seconds": 10e-6, "stream_bytes_per_cycle": 8}
KEYS = {
    "dram": {"dram_bytes_per_second": FASTER, "dram_latency_seconds": 1 / FASTER},
    "stream": {"stream_bytes_per_cycle": FASTER},
    "dispatch": {"dispatch_seconds": 1 / FASTER},
    "commands": dict.fromkeys(["push_seconds", "bd_write_seconds", "token_seconds"], 1 / FASTER),
}
BOTTLENECKS = {
    "compute": Broadcast((SLOW,)),
    "dram": Broadcast((100, 100), timing={"dram_bytes_per_second": 1e9}),
    "stream": Broadcast(timing={"stream_bytes_per_cycle": 4, "clock_hz": 1e8}),
    "dispatch": Broadcast(timing={"dispatch_seconds": 1e-3}),
    "commands": Broadcast(rounds=8, timing={"push_seconds": 200e-6}),
}
# Neither its transfers nor its kernel are slow, but they take turns.
TURNS = Broadcast((4000,), {"a": 1}, timing={"stream_bytes_per_cycle": 4, "clock_hz": 1e8})


def sped_up(design, part):
    if part == "compute":
        return replace(design, cycles=tuple(n / FASTER for n in design.cycles))
    before = SHIPPED | design.timing
    changed = {key: type(before[key])(before[key] * factor) for key, factor in KEYS[part].items()}
    return replace(design, timing=design.timing | changed)


def saving(before, after):
    return 1 - after.cycles / before.cycles


@pytest.mark.parametrize(
    "name", [*(pytest.param(name, marks=pytest.mark.full) for name in BOTTLENECKS), "turns"]
)
def test_each_part_gains_its_share_when_it_is_made_faster(name, tmp_path):
    design = BOTTLENECKS.get(name, TURNS)
    result = design.run(tmp_path)
    assert sum(result.blame.parts.values()) == pytest.approx(1)
    if name in BOTTLENECKS:
        assert result.blame.parts[name] > 0.7
        assert result.bound == ("dispatch" if name == "commands" else name)
    for part in BOTTLENECKS:
        gained = saving(result, sped_up(design, part).run(tmp_path)) / (1 - 1 / FASTER)
        assert gained == pytest.approx(result.blame.parts.get(part, 0), abs=0.05), part


def test_the_bound_is_not_simply_the_busiest_resource():
    """One core works for longest, but nothing awaits it."""
    spinner = "%far = aie.tile(3, 5)\naie.core(%far) { affine.for %i = 0 to 1000000000 { func.call @spin() : () -> () }\naie.end }\nfunc.func private @spin()\n"

    def spin():
        pass

    spin.cycles = 50_000
    text = str(Broadcast()).replace("aie.runtime_sequence", spinner + "aie.runtime_sequence")
    result = tegula.simulate(text, kernels={"spin": spin}, timing_only=True)
    assert max(result.shares, key=result.shares.get) == "compute" and result.bound == "dispatch"


def test_a_slow_neighbour_in_a_broadcast_is_the_root_of_the_others_waits(tmp_path):
    design = Broadcast((5000, SLOW, 5000))
    facts = json.loads(tegula_command("sim", *design.options(tmp_path), "--details", "--json").out)
    slow, result = "the core of tile (1, 2)", design.run(tmp_path)
    assert facts["blame"]["subjects"]["compute"] == pytest.approx({slow: OBJECTS * SLOW / result.cycles}, abs=0.01)  # fmt: skip
    fast = next(unit for unit in facts["units"] if unit["name"] == "the core of tile (0, 2)")
    root = max(fast["roots"], key=lambda root: root["cycles"])
    assert (root["cause"], root["part"], root["subject"]) == ("data in @a", "compute", slow)
    assert root["cycles"] == pytest.approx((OBJECTS - 3) * (SLOW - 5000), rel=0.05)
    assert saving(result, replace(design, cycles=(100, SLOW, 100)).run(tmp_path)) < 0.01
    assert result.blame.serialisations == []


def test_a_core_that_waits_for_a_fifo_is_told_that_dram_is_behind_it(tmp_path):
    out = tegula_command("sim", *BOTTLENECKS["dram"].options(tmp_path), "--details").out
    assert "bound   by DRAM; the critical path is" in out
    assert any("waiting for data in @a" in x and "% DRAM" in x for x in out.splitlines())
    assert ".cons" not in out and ".prod" not in out


def test_short_waits_are_put_down_to_the_late_producer_and_not_to_the_last_hop(tmp_path):
    """Each wait is shorter than the transfer that ends it, but a faster stream would not help."""
    design = Broadcast((5500, 6000))
    facts = json.loads(tegula_command("sim", *design.options(tmp_path), "--details", "--json").out)
    fast = next(unit for unit in facts["units"] if unit["name"] == "the core of tile (0, 2)")
    roots = {root["subject"]: root["cycles"] for root in fast["roots"] if root["part"] == "compute"}
    # It gains 500 cycles with each object, until it is the 5500 of one object ahead.
    assert roots["the core of tile (1, 2)"] == pytest.approx(OBJECTS * 500 - 5500, abs=1000)
    for cause, cycles in fast["cycles"].items():
        assert sum(x["cycles"] for x in fast["roots"] if x["cause"] == cause) <= cycles + 1e-6


def test_a_depth_of_one_is_named_with_what_more_would_save(tmp_path):
    result = TURNS.run(tmp_path)
    (found,) = result.blame.serialisations
    assert (found.cause, found.depth, found.count) == ("room in @a", 1, OBJECTS - 1)
    deeper = replace(TURNS, depths={}).run(tmp_path)
    assert saving(result, deeper) == pytest.approx(found.saving, abs=0.03) and found.saving > 0.25
    assert deeper.blame.serialisations == []
    assert saving(result, replace(TURNS, depths={"a": 1, "c0": 4}).run(tmp_path)) < 0.01
    told = tegula_command("sim", *TURNS.options(tmp_path)).out
    assert f"more depth may save {found.saving:.0%}: the path waits 23 times for room in @a" in told


def test_a_second_single_buffer_that_would_take_the_gain_is_named_too(tmp_path):
    both = replace(TURNS, depths={"a": 1, "c0": 1})
    result = both.run(tmp_path)
    (found,) = result.blame.serialisations
    other = "c0" if found.cause == "room in @a" else "a"
    assert saving(result, replace(both, depths={other: 1}).run(tmp_path)) < found.saving / 4
    assert saving(result, replace(both, depths={}).run(tmp_path)) == pytest.approx(found.saving, abs=0.03)  # fmt: skip
    told = tegula_command("sim", *both.options(tmp_path)).out
    assert f"you may also have to deepen @{other} (depth 1)" in told
    assert "also have to" not in tegula_command("sim", *TURNS.options(tmp_path)).out


@pytest.mark.parametrize("fifo", ["a", "c0"])
def test_short_runs_are_put_down_to_dram_and_named(fifo, tmp_path):
    """The same words move as in the plain design, but column by column of a matrix."""
    plain = f"(%{fifo}[0, 0, 0, 0][1, 1, 1, {WORDS * OBJECTS}][0, 0, 0, 1])"
    by_columns = f"(%{fifo}[0, 0, 0, 0][1, 48, 512, 2][0, 2, 96, 1])"
    design, *options = Broadcast().options(tmp_path)
    before = json.loads(tegula_command("sim", design, *options, "--json").out)
    design.write_text(design.read_text().replace(plain, by_columns))
    after = json.loads(tegula_command("sim", design, *options, "--json").out)
    assert (before["bound"], after["bound"]) == ("stream", "dram")
    assert after["blame"]["subjects"]["dram"][f"@{fifo}"] >= 1 - before["cycles"] / after["cycles"]
    strides = [(unit["fifo"], unit["stride"]) for unit in after["units"] if unit["stride"]]
    assert strides == [(f"@{fifo}", {"run": 8, "pitch": 384, "is_short_write": fifo == "c0"})]
    assert (after["backing"]["unbacked"].get("dram", 0) > 0.5) == (fifo == "c0")
    told = tegula_command("sim", design, *options).out
    assert f"@{fifo} has runs of 8 bytes, which start 384 apart" in told


def test_a_sequence_with_slow_commands_is_not_said_to_be_bound_by_the_host(tmp_path):
    assert "by commands; " in tegula_command("sim", *BOTTLENECKS["commands"].options(tmp_path)).out


def test_a_core_does_not_wait_for_its_fifo_during_the_dispatch_or_after_its_work(tmp_path):
    result = Broadcast((SLOW,)).run(tmp_path, runs=2)
    (core,) = (unit.cycles for unit in result.units if unit.kind == "core")
    one_object = WORDS * 4 / SHIPPED["stream_bytes_per_cycle"]
    assert core["dispatch"] == pytest.approx(10e-6 * SHIPPED["clock_hz"], rel=0.01)
    assert one_object <= core["finished"] < 3 * one_object
    assert core["data in @a"] < SLOW / 2 and sum(core.values()) == pytest.approx(
        result.cycles, abs=1
    )


def test_a_sequence_that_issues_too_late_is_named_with_what_that_costs(tmp_path):
    late = replace(TURNS, depths={}, rounds=OBJECTS)
    result, early = late.run(tmp_path), replace(late, rounds=1).run(tmp_path)
    (found,) = result.blame.serialisations
    assert (found.cause, found.depth, found.count) == ("token", None, OBJECTS)
    assert saving(result, early) == pytest.approx(found.saving, abs=0.05) and found.saving > 0.4


@pytest.mark.parametrize("options", [{"runs": 3}, {"jitter": 5}], ids=str)
def test_the_path_covers_a_run_without_a_gap(options, tmp_path):
    result = Broadcast((900, 1100), rounds=3).run(tmp_path, **options)
    starts, ends, culprits = zip(*result.blame.stretches, strict=True)
    assert starts == (0, *ends[:-1]) and ends[-1] == pytest.approx(result.cycles, abs=1)
    assert culprits[0].part == "dispatch" and "other" not in result.blame.parts


def gemm(*options):
    sizes = 512, 1024, 1024, "--target", "npu2", "--tile", "64,64,64", "--k-mt", 256
    return json.loads(tegula_command("gemm", *sizes, "--timing-only", "--json", *options).out)


@pytest.mark.full
def test_a_gemm_whose_channels_share_dram_gains_the_share_of_dram(tmp_path):
    def with_dram(factor):
        """All that DRAM takes is in the keys of its name, and in the time to write a run."""
        figures = {key: x for key, x in SHIPPED.items() if key.startswith(("dram", "shim_write_run")) and "second" in key}  # fmt: skip
        scaled = (f"timing.{key} = {x / factor if key.endswith('seconds') else x * factor}\n" for key, x in figures.items())  # fmt: skip
        (file := tmp_path / "dram.toml").write_text("".join(scaled))
        return gemm("--device", file)

    before, after = with_dram(1), with_dram(1.1)
    gained = (1 - after["cycles"] / before["cycles"]) / (1 - 1 / 1.1)
    assert gained == pytest.approx(before["blame"]["parts"]["dram"], abs=0.1)
