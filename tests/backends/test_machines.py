"""Each CPU's code: run where this machine can, and otherwise inspected or emulated."""

import re
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import BASELINE, graph_module, run, tegula_command, tegula_opt

import tegula
from tegula import kernel
from tegula.backends.cpu import native, probes
from tegula.dialects.ccuo.operators.linear import Matmul
from tegula.dialects.tile.loops import MAX_KERNEL_OPS, unrolled_size
from tegula.support.corrections.printer import to_text
from tegula.support.devices.cpu import Cpu, cpu_named, host_cpu
from tegula.support.tensors.elements import TensorSpec

RNG = np.random.default_rng(0)
BF16 = ml_dtypes.bfloat16
X86 = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "alderlake", "cascadelake", "znver4"]
PAIRS = [("f4", "f4"), ("i1", "i1"), ("u1", "i1"), ("i1", "u1"), ("u1", "u1"), ("i2", "i2"), (BF16, BF16)]  # fmt: skip


def operands(types, m=14, k=39, n=83):
    def draw(shape, dtype):
        if np.dtype(dtype).kind in "iu":
            return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)
        return RNG.standard_normal(shape).astype(dtype)

    return draw((m, k), types[0]), draw((k, n), types[1])


def product(a, b):
    total = Matmul().infer([TensorSpec.of(a), TensorSpec.of(b)]).element.dtype
    return kernel.trace(lambda a, b: a.astype(total) @ b.astype(total), a, b)


def _emulation(match):
    """A definition, after Intel's manual, for the declaration of a dot-product intrinsic."""
    total, name, factor = match["total"], match["name"], match["factor"]
    lanes, count = (int(re.match(r"<(\d+)", each)[1]) for each in (total, factor))
    scalar, group = total.split()[-1][:-1], count // lanes
    wide, is_float = f"<{count} x {scalar}>", scalar == "float"
    lines = [] if match["accumulates"] else [f"%c = add {total} zeroinitializer, zeroinitializer"]
    for x, extension in (("a", "zext" if "busd" in name else "sext"), ("b", "sext")):
        lines.append(f"%{x}.wide = {'fpext' if is_float else extension} {factor} %{x} to {wide}")
    lines.append(f"%products = {'f' if is_float else ''}mul {wide} %a.wide, %b.wide")
    for step in range(group):
        picks = ", ".join(f"i32 {lane * group + step}" for lane in range(lanes))
        lines.append(f"%part{step} = shufflevector {wide} %products, {wide} poison, <{lanes} x i32> <{picks}>")  # fmt: skip
        lines.append(f"%sum{step} = {'f' if is_float else ''}add {total} {f'%sum{step - 1}' if step else '%c'}, %part{step}")  # fmt: skip
    parameters = (f"{total} %c, " if match["accumulates"] else "") + f"{factor} %a, {factor} %b"
    body = "\n".join([*lines, f"ret {total} %sum{group - 1}"])
    return f"define internal {total} @{name}({parameters}) alwaysinline #0 {{\n{body}\n}}"


@pytest.fixture
def emulated(monkeypatch):
    """Runs any CPU's LLVM IR here, with its dot products in software and its vectors split up."""
    declaration = r"declare (?P<total><[^>]+>) @(?P<name>emulated\S+)\((?P<accumulates>(?P=total), )?(?P<factor><[^>]+>), (?P=factor)\)"  # fmt: skip
    own = native.emitted([], host_cpu(), "llvm").decode()
    runtime = native.runtime_code(cpu_named(BASELINE))

    def retargeted(text, compile=native.machine_code):
        text = re.sub(declaration, _emulation, re.sub(r"@llvm\.(x86|aarch64)", "@emulated", text))
        for line in ("target triple", "attributes #0"):
            text = re.sub(f"{line} .*", re.search(f"{line} .*", own)[0], text)
        return compile(text)

    monkeypatch.setenv("TEGULA_KERNEL_CACHE_MB", "0")
    monkeypatch.setattr(native, "machine_code", retargeted)
    monkeypatch.setattr(probes, "machine_code", retargeted)
    monkeypatch.setattr(native, "runtime_code", lambda cpu: runtime)
    monkeypatch.setattr(Cpu, "why_not_here", lambda cpu: None)


@pytest.mark.full
@pytest.mark.parametrize("cpu", [*X86[:1], *X86[2:], "neoverse-n1"])
@pytest.mark.parametrize("types", PAIRS, ids=lambda pair: "x".join(np.dtype(x).name for x in pair))
def test_each_cpus_gemm_meets_the_contract(cpu, types, request):
    if cpu_named(cpu).why_not_here():
        request.getfixturevalue("emulated")
    a, b = operands(types)
    scheduled = product(a, b).auto_schedule(cpu=cpu, reassociate=True)
    assert "b.packed" in str(scheduled)
    assert Matmul().violation([a, b], [scheduled.compile(cpu=cpu)(a, b)]) is None


def test_a_tile_of_dot_products_is_far_below_the_largest_kernel():
    a, b = np.ones((128, 384), np.uint8), np.ones((384, 384), np.int8)
    scheduled = product(a, b).auto_schedule(cpu="cascadelake")
    assert unrolled_size(scheduled.function.body.block) < MAX_KERNEL_OPS // 4


def test_a_product_shorter_than_a_dot_instruction_is_still_packed():
    a, b = np.ones((3, 3), np.uint8), np.ones((3, 5), np.int8)
    assert "b.packed" in str(product(a, b).auto_schedule(cpu="cascadelake"))


@pytest.mark.parametrize(
    ("cpu", "types", "instruction"),
    [
        ("x86-64", PAIRS[0], r"\tmulps"),
        ("x86-64-v3", PAIRS[0], r"vfmadd\d+ps.*ymm"),
        ("x86-64-v4", PAIRS[0], r"vfmadd\d+ps.*zmm"),
        ("arm64", PAIRS[0], r"fmla\tv\d+\.4s"),
        ("x86-64", PAIRS[1], r"\tpmaddwd"),
        ("alderlake", PAIRS[1], r"vpdpbusd.*ymm"),
        ("cascadelake", PAIRS[2], r"vpdpbusd.*zmm"),
        ("znver4", PAIRS[5], r"vpdpwssd.*zmm"),
        ("znver4", PAIRS[6], r"vdpbf16ps.*zmm"),
        ("apple-m1", PAIRS[1], r"sdot"),
    ],
)
def test_the_inner_loop_has_the_cpus_instruction_and_keeps_to_registers(cpu, types, instruction):
    k = product(*operands(types, 48, 1024, 192)).auto_schedule(cpu=cpu, reassociate=True)
    blocks = re.split(r"(?m)^\.?LBB\w+:", k.emit("asm", cpu=cpu))
    inner = max(blocks, key=lambda block: len(re.findall(instruction, block)))
    inner = re.split(r"\t(?:j|b\.)\w+\t", inner)[0]
    assert len(re.findall(instruction, inner)) >= 8
    assert not re.search(r"mm\d+, -?\d*\(%r[sb]p\)|st[rp]\tq.*\[sp", inner), inner


@pytest.mark.parametrize(("columns", "tile"), [(96, "8x48"), (128, "6x64")])
def test_a_weight_that_streams_from_l2_gets_tall_tiles_if_they_fill_it(columns, tile, emulated):
    a, b = operands(PAIRS[0], 123, 300, columns)
    module = graph_module(lambda x: x.graph.apply(Matmul(), x, x.graph.constant(b)), a)
    tegula.apply(module, tegula.pipeline("cpu{cpu=sapphirerapids}").stop(before="tile-to-vector"))
    assert f"tile.buffer : memref<{tile}xf32>" in to_text(module)
    assert Matmul().violation([a, b], run(tegula.compile(module), a)) is None


@pytest.mark.parametrize(("side", "stride"), [(56, 1), (28, 2), (15, 1)])
def test_the_addresses_of_a_convolutions_rows_stay_in_registers(side, stride, tmp_path):
    w = RNG.standard_normal((64, 64, 3, 3), np.float32)

    def write(x):
        planes = x.transpose((0, 3, 1, 2))
        return planes.op("conv", w, strides=(stride, stride)).transpose((0, 2, 3, 1))

    module = graph_module(write, f"1x{side + 2}x{side + 2}x64xf32")
    (file := tmp_path / "m.mlir").write_text(to_text(module))
    assembly = tegula_opt(file, "-p", "cpu{cpu=x86-64-v4}", "--emit", "asm").out
    blocks = re.split(r"(?m)^\.?LBB\w+:|\tj\w+\t", assembly)
    inner = max(blocks, key=lambda block: block.count("vfmadd"))
    assert inner.count("vfmadd") >= 16 and "(%rsp)" not in inner, inner


@pytest.mark.parametrize("types", [PAIRS[0], PAIRS[1], PAIRS[6]], ids=["f32", "i8", "bf16"])
def test_a_weight_is_packed_and_converted_beforehand(types, emulated):
    a, b = operands(types, 9, 9001, 70)  # So deep that K is cut too.
    module = graph_module(lambda x: x.graph.apply(Matmul(), x, x.graph.constant(b)), a)
    tegula.apply(module, tegula.pipeline("cpu{cpu=znver4}").stop(before="tile-to-vector"))
    assert "b.packed.k" not in to_text(module) and "%registers" in to_text(module)
    assert Matmul().violation([a, b], run(tegula.compile(module), a)) is None


def test_halves_convert_without_the_instructions_for_it():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    wide = halves.astype(np.float32)
    with np.errstate(all="ignore"):
        ties = (wide[:-1] + wide[1:]) / 2
        singles = np.concatenate(
            [wide, ties, np.nextafter(ties, 0), np.float32([65520, 1e9, 1e-9])]
        )
        expected = wide, singles.astype(np.float16)
    convert = kernel.trace(lambda h, s: (h.astype("f32"), s.astype("f16")), halves, singles)
    for pair in zip(convert.vectorize("i", 8).compile(cpu=BASELINE)(halves, singles), expected, strict=True):  # fmt: skip
        np.testing.assert_array_equal(*pair)


def everything(x, h, n):
    wide = x.astype("f64")
    maths = sum(f(y) for f in (np.exp, np.log, np.tanh, np.sin, np.cos, kernel.erf, np.floor, np.ceil, np.trunc, np.rint) for y in (x, wide))  # fmt: skip
    return maths + x**x + wide**wide + h * h + x.astype("bf16") + x[n % 64] + n // 3, x @ x.T


def everything_scheduled(cpu):
    return kernel.trace(everything, "64x64xf32", "64xf16", "64xi64").auto_schedule(cpu=cpu)


def test_code_for_another_cpu_is_not_run(tmp_path):
    (tmp_path / "m.mlir").write_text(to_text(graph_module(lambda x: x + x, "8xf32")))
    other = "x86-64-windows" if host_cpu().system != "windows" else "arm64-linux"
    refused = tegula_command("run", tmp_path / "m.mlir", "--cpu", other, "--check-each")
    assert refused.status == 1 and "cannot run here" in refused.err
    assert tegula_command("run", tmp_path / "m.mlir", "--cpu", BASELINE, "--check").status == 0
    emit = "-p", "cpu", "--cpu", "x86-64-v3-windows", "--emit", "object", "-o", tmp_path / "m.obj"
    assert tegula_opt(tmp_path / "m.mlir", *emit).status == 0
    assert (tmp_path / "m.obj").read_bytes()[:2] == b"\x64\x86"  # COFF, for x86-64.


@pytest.mark.full
@pytest.mark.parametrize("system", ["linux", "macos", "windows"])
@pytest.mark.parametrize("name", ["x86-64", "x86-64-v4", "arm64"])
def test_an_object_needs_only_the_symbols_that_the_manual_lists(name, system, tmp_path):
    cpu, manual = f"{name}-{system}", (Path(__file__).parents[2] / "docs" / "cpu.md").read_text()
    (tmp_path / "k.o").write_bytes(everything_scheduled(cpu).emit("object", cpu=cpu))
    needed = subprocess.check_output(["llvm-nm-19", "-uj", tmp_path / "k.o"], text=True).split()
    needed = [symbol.removeprefix("_") if system == "macos" else symbol for symbol in needed]
    assert "erf" in needed
    assert [symbol for symbol in needed if f"`{symbol}`" not in manual] == []


ARM_PROGRAM = """
.globl _start, sin, cos, memset
_start: adr x0, table; mov x1, 0; bl {symbol}; mov x19, x0
  mov x0, 1; ldr x1, =array{last}; ldr x2, ={size}; mov x8, 64; svc 0
  mov x0, x19; mov x8, 93; svc 0
memset: cbz x2, 1f; sub x2, x2, 1; strb w1, [x0, x2]; b memset
1: ret
sin: cos: udf 0
.balign 8
table: .quad {table}
.data
"""


def run_on_arm(k, cpu, arrays, folder):
    """Link the kernel with its arrays, run it under QEMU, and return the last of them."""
    symbol = re.search(r"@(kernel\S+)\(", k.emit("llvm", cpu=cpu))[1]
    names, last = [f"array{n}" for n in range(len(arrays))], arrays[-1]
    text = ARM_PROGRAM.format(symbol=symbol, last=len(arrays) - 1, size=last.nbytes, table=", ".join(names))  # fmt: skip
    for name, array in zip(names, arrays, strict=True):
        (folder / name).write_bytes(array.tobytes())
        text += f'.balign 64\n{name}: .incbin "{name}"\n'
    (folder / "start.s").write_text(text)
    (folder / "k.o").write_bytes(k.emit("object", cpu=cpu))
    for command in ("as start.s -o start.o", "ld start.o k.o -o program"):
        subprocess.run(f"aarch64-linux-gnu-{command}".split(), cwd=folder, check=True)
    output = subprocess.check_output(
        [shutil.which("qemu-aarch64"), "-cpu", "max", folder / "program"]
    )
    return np.frombuffer(output, last.dtype).reshape(last.shape)


@pytest.mark.full
def test_arm64_code_runs_under_qemu(tmp_path):
    cpu = "neoverse-n1-linux"
    for types in (PAIRS[0], PAIRS[1], PAIRS[6]):
        a, b = operands(types)
        k, (c,) = product(a, b).auto_schedule(cpu=cpu), Matmul().evaluate([a, b])
        assert Matmul().violation([a, b], [run_on_arm(k, cpu, [a, b, c * 0], tmp_path)]) is None
    x = np.float32([*np.linspace(-50, 50, 1001), np.nan, 0])
    for name in ("exp", "log", "tanh", "sin", "cos"):
        k = kernel.trace((lambda f: lambda x: f(x))(getattr(np, name)), x).auto_schedule(cpu=cpu)
        assert (
            tegula.contracts()[name]().violation([x], [run_on_arm(k, cpu, [x, x], tmp_path)])
            is None
        )


@pytest.mark.full
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("cpu", ["neoverse-n1-linux", "arm64-linux"])
def test_packed_codes_times_bytes_run_under_qemu(cpu, bits, tmp_path):
    rng, contract = np.random.default_rng(0), tegula.contracts()["int8_blockwise_matmul"](bits)
    a, codes = rng.integers(-128, 128, (7, 64), np.int8), rng.integers(0, 256, (19, 8 * bits), np.uint8)  # fmt: skip
    a_scales, scales = (rng.random((rows, 2), np.float32) for rows in (7, 19))
    given = [a, a_scales, codes, scales, rng.integers(0, 16, (19, 2), np.uint8)]
    module = graph_module(lambda *xs: xs[0].graph.apply(contract, *xs), *given)
    tegula.apply(module, "ccuo-to-tile")
    k = kernel.read(to_text(module)).auto_schedule(cpu=cpu)
    assert bool(k.instructions(cpu=cpu)) == cpu.startswith("neoverse")
    result = run_on_arm(k, cpu, [*given, np.zeros((7, 19), np.float32)], tmp_path)
    assert contract.violation(given, [result]) is None
