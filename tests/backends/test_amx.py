"""The schedules for AMX. They run on it where the host has it, and elsewhere their meaning does."""

import re
import subprocess
import sys

import numpy as np
import pytest
from fuzzing.guard_pages import guarded
from harness import graph_module, run, tegula_command, tegula_opt

import tegula
from tegula.backends.cpu import amx
from tegula.backends.cpu.multiplying import product_rate
from tegula.backends.cpu.probes import probes_for
from tegula.backends.runtime.calls import LinkedCode
from tegula.backends.runtime.objects import Exports
from tegula.dialects.program.module import CPU, allow_flushing, target_cpu
from tegula.dialects.task.ops import kernels
from tegula.dialects.tile.instructions.meaning import WindowLayout
from tegula.dialects.tile.instructions.selection import Selection, Use, reported_names, uses_in
from tegula.support.corrections.printer import to_text
from tegula.support.devices import cpu as cpus
from tegula.support.devices.cpu import cpu_named, host_cpu
from tegula.support.ir.assumptions import assumptions_of, specialized
from tegula.support.ir.ir_types import spec_of
from tegula.support.sizes import Size, evaluated
from tegula.support.tensors.elements import BF16, F32, I8, U8, TensorSpec, convert

XEON = "sapphirerapids"
M, N, K = map(Size.named, "mnk")


def drawn(shape, element):
    """Whole numbers, whose sums are exact in any order. Bytes take all their values."""
    low, high = (-3, 3) if element.is_float else element.limits
    return convert(np.random.default_rng(sum(shape)).integers(low, high + 1, shape), element)


def weight(x, *shape, element=None):
    return x.graph.constant(drawn(shape, element or x.element))


def times(*shape, element=None):
    return lambda x: x.op("matmul", weight(x, *shape, element=element))


def product(a, b):
    return a.op("matmul", b)


def conv(filters, taps, stride=1):
    def write(x):
        w = weight(x, filters, x.shape[1], taps, taps)
        return x.op("conv", w, strides=(stride,) * 2, pads=(taps // 2,) * 4).op("relu")

    return write


def layer(x):
    return (times(96, 96)(x.cast(BF16)) + weight(x, 96)).op("relu") + x


def by_group(a):
    """Scales are powers of two, so the results are exact."""
    codes, zeros = weight(a, 70, 256, element=U8), weight(a, 70, 2, element=U8)
    a_scales = a.graph.scalar(0.5, F32).broadcast((a.shape[0], 2))
    scales = a.graph.constant(2.0 ** drawn((70, 2), F32).clip(0, 1))
    return a.op("int8_blockwise_matmul", a_scales, codes, scales, zeros, bits=8)


def specs(element, *shapes):
    return [TensorSpec(shape, element) for shape in shapes]


STATIC = {
    "tails": (times(70, 37), *specs(BF16, (49, 70))),
    "in place": (times(128, 48, element=I8), *specs(U8, (80, 128))),
    "signed": (times(200, 70), *specs(I8, (33, 200))),
    "unsigned": (product, *specs(U8, (45, 190), (190, 60))),
    "signed by unsigned": (times(250, 48, element=U8), *specs(I8, (600, 250))),
    "few rows": (times(64, 200), *specs(BF16, (12, 64))),
    "blocks of rows": (product, *specs(BF16, (300, 33), (33, 47))),
    "many matrices": (product, *specs(BF16, (70, 30, 60), (70, 60, 47))),
    "few matrices": (times(3, 60, 47), *specs(BF16, (3, 30, 60))),
    "transposed": (lambda a, b: a.transpose((1, 0)) @ b.transpose((1, 0)), *specs(BF16, (40, 64), (48, 40))),
    "fused": (layer, *specs(F32, (50, 96))),
    "fed by rows": (layer, *specs(F32, (1000, 96))),
    "groups": (by_group, *specs(I8, (48, 256))),
    "conv": (conv(48, 3), *specs(BF16, (1, 32, 7, 7))),
    "conv with odd seams": (conv(40, 3), *specs(I8, (2, 24, 19, 17))),
    "first conv": (conv(32, 7, 2), *specs(BF16, (1, 3, 50, 50))),
    "strided conv": (conv(64, 1, 2), *specs(BF16, (1, 64, 16, 16))),
}  # fmt: skip
SIZED = {
    "any rows": (times(70, 37), *specs(BF16, (M, 70))),
    "any sizes": (product, *specs(BF16, (M, K), (K, N))),
    "any bytes": (product, *specs(I8, (M, K), (K, N))),
    "any rows in groups": (by_group, *specs(I8, (M, 256))),
    "any batch": (product, *specs(BF16, (K, M, 64), (K, 64, N))),
    "any image": (conv(32, 3), *specs(BF16, (2, 16, M + 1, N + 1))),
}
SIZES = [(67, 97, 70), (0, 3, 3), (3, 0, 3), (3, 3, 0), (1, 1, 1), (16, 17, 32), (33, 48, 65)]
QUICK = "tails", "conv with odd seams", "any sizes"


def cases(table):
    return [pytest.param(x, marks=[] if x in QUICK else pytest.mark.full) for x in table]


def scheduled(write, *inputs, cpu=XEON):
    module = graph_module(write, *inputs)
    allow_flushing(module)
    tegula.apply(module, tegula.pipeline(f"cpu{{cpu={cpu}}}").stop(before="tile-to-vector"))
    return module


def instructions(module):
    uses = [use for each in kernels(module) for use in uses_in(each, target_cpu(module))]
    return reported_names(uses)


def on_this_host(module):
    assert any(name.startswith("amx.dot") for name in instructions(module))
    assert not any(Selection(each, target_cpu(module)).declined for each in kernels(module))
    assert all("require_positions" in guard.asker for guard in assumptions_of(module).guards)
    del module.attributes[CPU]
    return tegula.compile(module, threads=2)


def assert_is_right(model, graph, arrays):
    expected = run(tegula.compile(graph, target="reference"), *arrays)
    for side in "start", "end":
        with guarded(side):
            np.testing.assert_equal(run(model, *arrays), expected)


@pytest.mark.parametrize("name", cases(STATIC))
def test_a_product_in_tiles_is_exact_and_stays_within_its_buffers(name):
    write, *inputs = STATIC[name]
    arrays = [drawn(x.shape, x.element) for x in inputs]
    assert_is_right(on_this_host(scheduled(write, *inputs)), graph_module(write, *inputs), arrays)


@pytest.mark.parametrize("name", cases(SIZED))
def test_one_kernel_is_right_at_all_sizes_whatever_earlier_calls_leave(name):
    write, *inputs = SIZED[name]
    model = on_this_host(scheduled(write, *inputs))
    for sizes in SIZES:
        values = dict(zip("mnk", sizes, strict=True))
        arrays = [drawn([evaluated(n, values) for n in x.shape], x.element) for x in inputs]
        graph = specialized(graph_module(write, *inputs), values)
        if inputs[0].element.is_float:
            larger = {name: size + 9 for name, size in values.items()}
            shapes = ([evaluated(n, larger) for n in x.shape] for x in inputs)
            run(model, *(np.full(shape, np.nan, BF16.dtype) for shape in shapes))
            np.testing.assert_equal(run(model, *arrays), run(tegula.compile(graph, target="reference"), *arrays))  # fmt: skip
        assert_is_right(model, graph, arrays)


def test_infinity_reaches_only_its_own_row_and_column():
    inputs = specs(BF16, (33, 37), (37, 35))
    a, b = (np.ones(x.shape, BF16.dtype) for x in inputs)
    a[32, 36], b[36, 34] = np.inf, np.inf
    assert_is_right(on_this_host(scheduled(product, *inputs)), graph_module(product, *inputs), [a, b])  # fmt: skip


@pytest.mark.parametrize(
    ("cpu", "element", "shape", "expected"),
    [
        (XEON, BF16, (128, 384), ["amx.dot.bf16"]),
        (XEON, BF16, (1, 384), []),
        (XEON, I8, (1, 384), ["dot.i8.ui8"]),
        (XEON, I8, (128, 16), ["dot.i8.ui8"]),
        ("znver4", BF16, (128, 384), ["dot.bf16"]),
    ],
)
def test_an_instruction_is_chosen_by_its_throughput_at_these_sizes(cpu, element, shape, expected):
    module = scheduled(times(shape[1], 64), *specs(element, shape), cpu=cpu)
    assert [name for name in instructions(module) if "dot" in name] == expected


def test_graph_passes_are_told_which_types_pay():
    def gain(cpu, element):
        narrow, wide = (product_rate(cpu_named(cpu), x, x, 128, 384, 384) for x in (element, F32))
        return narrow / wide

    assert gain(XEON, I8) > gain(XEON, BF16) > gain("znver4", BF16) > 1 > gain("cascadelake", BF16)


def test_the_inner_loop_has_only_tile_instructions_prefetches_and_addresses(tmp_path):
    (source := tmp_path / "m.mlir").write_text(to_text(scheduled(times(384, 96), "128x384xbf16")))
    assembly = tegula_opt(source, "--emit", "asm").out
    (loop,) = re.findall(r"\n(\.LBB\w+):\n((?:\t[^j].*\n)*?\ttdp.*\n(?:\t[^j].*\n)*)\tj\w+\t\1", assembly)  # fmt: skip
    used = re.findall(r"^\t(\w+)", loop[1], re.MULTILINE)
    order = "".join(name[1] for name in used if name.startswith("t"))
    assert order == "iidididd"  # Of tileloadd and tdpbf16ps.
    assert all(re.match("t|prefetch|lea|add|sub|inc|cmp", name) for name in used)
    assert assembly.count("ldtilecfg") == assembly.count("tilerelease") == 1
    assert assembly.index("ldtilecfg") < assembly.index(".LBB0_1:")  # Outside the loop over items.


@pytest.mark.full
@pytest.mark.parametrize("instruction", amx.INSTRUCTIONS, ids=lambda each: each.name)
def test_each_instruction_compiles_and_is_right_if_this_machine_has_it(instruction):
    layouts = tuple(WindowLayout.dense(spec_of(x).shape) for x in instruction.nest.kernel.args)
    is_here = instruction.form_on(host_cpu()) is not None
    use = Use(instruction, *instruction.forms, layouts)
    (probe,) = probes_for([use], host_cpu() if is_here else cpu_named(XEON))
    image = probe.image()
    if is_here:
        LinkedCode(Exports(probe.cpu, [probe.symbol], [[probe.check]]), [image])


LOAD_WITHOUT_PERMISSION = """
import sys, numpy as np, tegula
from tegula.support.devices import cpu
offers = cpu._host_offers
cpu._host_offers = lambda feature: not feature.startswith("amx") and offers(feature)
model = tegula.load(sys.argv[1])
(y,) = model.run({"arg0": np.ones((60, 250), np.uint8)}).values()
print([x.instructions for x in model.report.launches], int(y.sum()), "xdsl" in sys.modules)
"""


@pytest.mark.skipif(host_cpu().architecture != "x86-64", reason="the file must be for this host")
def test_a_saved_file_runs_without_amx_and_without_the_compiler(tmp_path):
    module, path = scheduled(times(250, 60), "60x250xui8"), tmp_path / "m.tgm"
    described = re.sub(r'(?<= features = ")[^"]*', host_cpu().features, to_text(module))
    (source := tmp_path / "m.mlir").write_text(described)
    model = tegula.compile(source)
    assert bool(names := model.report.launches[0].instructions) == host_cpu().offers("amx-int8")
    model.save(path)
    assert "without extensions" in tegula_command("inspect", path).out
    assert tegula.load(path).report.launches[0].instructions == names
    command = [sys.executable, "-c", LOAD_WITHOUT_PERMISSION, path]
    child = subprocess.run(command, capture_output=True, text=True, check=True)
    assert child.stdout == f"[()] {60 * drawn((250, 60), U8).sum(dtype=int)} False\n"
    assert "lacks amx-" in child.stderr


@pytest.mark.parametrize(("answer", "has_amx"), [(0, True), (-1, False)])
def test_the_host_has_amx_only_if_linux_permits_it(monkeypatch, answer, has_amx):
    monkeypatch.setattr(cpus, "_host_features", lambda: {"amx-tile": True})
    monkeypatch.setattr(cpus, "_system", lambda: "linux")
    monkeypatch.setattr(cpus, "_request_tiles", lambda: answer)
    assert cpus._host_offers("amx-tile") == has_amx
