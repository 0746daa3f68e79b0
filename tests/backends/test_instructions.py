"""Instruction records: matching, lowering, registers, reports, and the check on the machine."""

import dataclasses
import re
import runpy

import numpy as np
import pytest
from harness import ROOT

import tegula
from tegula import TegulaError, kernel
from tegula.backends.cpu import instructions as dots
from tegula.backends.cpu import weight_dots
from tegula.backends.cpu.probes import probes_for
from tegula.backends.runtime.calls import LinkedCode
from tegula.backends.runtime.objects import Exports
from tegula.dialects.tile.instructions import catalog
from tegula.dialects.tile.instructions.meaning import WindowLayout
from tegula.dialects.tile.instructions.selection import Use
from tegula.kernel import Form, Instruction, Operand, Registers
from tegula.lowering.tile_to_vector.instructions import lower_instructions
from tegula.passes import register
from tegula.passes.aie.costs.core_cycles import cycles_of
from tegula.support.devices.cpu import cpu_named, host_cpu
from tegula.support.devices.npu import npu_named
from tegula.support.ir.ir_types import spec_of

EVERYWHERE = "sse2" if host_cpu().architecture == "x86-64" else "neon"


def lowered(scheduled, cpu="host"):
    """After `lower-instructions`, and by way of text."""
    lower_instructions(function := scheduled.function.clone(), cpu_named(cpu))
    return kernel.read(str(type(scheduled)(function)))


def difference(a, b, c):
    for j in kernel.loop("j", len(c)):
        c[j] = a[j] - b[j]


def subtract(code, a, b, c):
    c.store(a.load(4) - b.load(4))


def subtraction(lowering=subtract, element="i32", name="sub", **options):
    meaning = kernel.trace(difference, *[f"4x{element}"] * 3)
    return Instruction(name, meaning, [Form(EVERYWHERE, lowering)], **options)


def subtracting(instruction, element="i32"):
    loops = kernel.trace(difference, *[f"8x{element}"] * 3)
    return loops.tile({"j": 4}).tensorize("j.1", instruction)


def result_of(function, dtype=np.int32):
    a, b, c = np.arange(8, dtype=dtype) * 3, np.arange(8, dtype=dtype), np.zeros(8, dtype)
    function(a, b, c)
    return c.tolist()


def test_the_example_finds_its_block(capsys):
    runpy.run_path(str(ROOT / "examples/own_instruction/sad.py"), run_name="__main__")
    assert capsys.readouterr().out == "found the block at (5, 9) with sad.ui8\n"


def test_a_users_instruction_runs_by_record_and_by_name_and_in_the_interpreter():
    for scheduled in (subtracting(subtraction()), subtracting("sub")):
        assert scheduled.instructions() == lowered(scheduled).instructions() == ["sub"]
        assert 'tile.instruction "sub"' in str(lowered(scheduled))
        for run in (scheduled, lowered(scheduled), scheduled.lower().interpret):
            assert result_of(run) == list(range(0, 16, 2))


def test_the_cache_serves_no_code_of_an_earlier_record_of_that_name():
    def swapping_bytes(code, a, b, c):
        c.store(code.call("llvm.bswap.v4i32", a.load(4) - b.load(4), returns="4xi32"))

    subtracting(subtraction()).compile()
    with pytest.raises(TegulaError, match="'sub' does not compute its meaning"):
        subtracting(subtraction(swapping_bytes)).compile()
    assert result_of(subtracting(subtraction())) == list(range(0, 16, 2))


def saturating(code, a, b, c):
    c.store(code.call("llvm.ssub.sat.v4i32", a.load(4), b.load(4), returns="4xi32"))


def truncated(code, a, b, c):
    c.store(((a.load(4) - b.load(4)).bitcast("i32") & -256).bitcast("f32"))


def without_nan(code, a, b, c):
    least = code.constant(-np.inf, "f32").broadcast(4)
    c.store(code.call("llvm.maxnum.v4f32", a.load(4) - b.load(4), least, returns="4xf32"))


WRONG = "on this machine, the instruction 'sub' does not compute its meaning"


@pytest.mark.parametrize(
    ("element", "lowering", "message"),
    [
        ("i32", lambda code, a, b, c: c.store(b.load(4) - a.load(4)), WRONG),
        ("i32", lambda code, a, b, c: c.store(a.load(3) - b.load(3)), WRONG),
        ("i32", saturating, WRONG),
        ("i32", lambda code, a, b, c: subtract(code, a, b, c) or a.store(b.load(4)), WRONG),
        ("i32", lambda code, a, b, c: code.call("llvm.nonsense"), "'llvm.nonsense', which is no"),
        ("f32", truncated, WRONG),
        ("f32", without_nan, WRONG),
        ("i32", lambda code, a, b, c: a.load(8), "8 lanes of i32 at 0 are not within a window of 4"),
        ("i32", lambda code, a, b: None, "the lowering of 'sub' raised TypeError"),
        ("i32", lambda code, a, b, c: code.call("llvm.ctpop.i32", returns="f32"), "invalid LLVM IR"),
        ("i32", "psubd", "must be a function for a CPU, but is text"),
    ],
)  # fmt: skip
def test_a_wrong_lowering_is_an_error_and_no_result(element, lowering, message):
    with pytest.raises(TegulaError, match=message):
        subtracting(subtraction(lowering, element), element).compile()


def test_an_intrinsic_whose_feature_is_not_named_is_an_error_and_does_not_end_the_process():
    def with_ssse3(code, a, b, c):
        c.store(code.call("llvm.x86.ssse3.psign.d.128", a.load(4), b.load(4), returns="4xi32"))

    scheduled = subtracting(Instruction("sub", subtraction().meaning, [Form("sse2", with_ssse3)]))
    with pytest.raises(TegulaError, match="LLVM cannot compile the lowering of 'sub' for x86-64"):
        scheduled.emit("object", cpu="x86-64")


def test_a_record_may_declare_that_it_is_approximate():
    approximate = subtraction(truncated, "f32", tolerance=2**-15)
    assert result_of(subtracting(approximate, "f32"), np.float32) == list(range(0, 16, 2))


def test_a_saved_model_checks_its_instructions_where_it_is_loaded(tmp_path, monkeypatch, caplog):
    """The record is wrong, as a machine could be, and the machine that saves it is another."""
    register(subtraction(saturating))
    (source := tmp_path / "m.mlir").write_text("""
      func.func @main(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
        %c = ccuo.sub %a, %b : tensor<4xi32>
        return %c : tensor<4xi32>
      }""")

    @kernel.schedule("sub")
    def with_the_instruction(loops, machine):
        return loops.tensorize(re.search(r"tile.for %(\S+)", str(loops))[1], "sub")

    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(type(host_cpu()), "why_not_here", lambda _: "it is another machine")
        model = tegula.compile(source)
        assert [launch.instructions for launch in model.report.launches] == [("sub",)]
        model.save(tmp_path / "m.tgm")
    with pytest.raises(TegulaError, match=WRONG):
        tegula.load(tmp_path / "m.tgm")
    assert f"compiling again: {WRONG}" in caplog.text  # So the file's own probe has failed first.


@pytest.mark.parametrize(
    "instruction", [*dots.INSTRUCTIONS, *weight_dots.INSTRUCTIONS], ids=lambda each: each.name
)
def test_each_form_of_ours_compiles_and_is_right_if_this_machine_has_it(instruction):
    group, a = instruction.nest.loops[1].trips, spec_of(instruction.nest.kernel.args[0])
    layouts = tuple(map(WindowLayout.dense, [a.shape, (19, group), (19,)]))
    for form in instruction.forms:
        is_here = all(map(host_cpu().offers, form.features))
        other = cpu_named("neoverse-n1" if form.hardware == "dotprod" else "sapphirerapids")
        (probe,) = probes_for([Use(instruction, form, layouts)], host_cpu() if is_here else other)
        image = probe.image()
        if is_here:
            LinkedCode(Exports(probe.cpu, [probe.symbol], [[probe.check]]), [image])


def test_a_report_names_only_what_runs():
    def product(a, b, c):
        for j, k in kernel.grid(j=8, k=4):
            c[j] += a[k].astype(np.int32) * b[j, k].astype(np.int32)

    scheduled = kernel.trace(product, "4xui8", "8x4xi8", "8xi32").tensorize("j", "dot.ui8.i8")
    assert scheduled.instructions(cpu="cascadelake") == ["dot.ui8.i8"]
    assert scheduled.instructions(cpu="x86-64-v3") == []
    assert "vpdpbusd" not in scheduled.emit("asm", cpu="x86-64-v3")
    with pytest.raises(TegulaError, match=r"unknown instruction 'amx.nonsense'"):
        kernel.read(str(scheduled).replace("dot.ui8.i8", "amx.nonsense")).compile()
    with pytest.raises(TegulaError, match=r"x86-64-v3 on \w+ does not have the instruction"):
        lowered(scheduled, "cascadelake").emit("asm", cpu="x86-64-v3")


def test_a_users_name_wins_over_a_later_one_of_ours(monkeypatch):
    ours = subtraction()
    monkeypatch.setitem(catalog._OWN, "sub", ours)
    theirs = register(subtraction())
    assert catalog.instruction_named("sub") is theirs
    assert subtracting(ours).instructions() == ["tegula-sub"]
    with pytest.raises(TegulaError, match="that name is Tegula's own"):
        register(subtraction(name="dot.i16"))


def two_stores(a, b):
    for j in kernel.loop("j", 4):
        a[j], b[j] = 0, 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"meaning": difference}, "give kernel.trace of it"),
        ({"meaning": lambda: kernel.trace(two_stores, "4xi8", "4xi8")}, "with one store"),
        ({"meaning": lambda: kernel.trace(difference, "8xi8", "4xi8", "4xi8")}, "both ends of its argument 0"),
        ({"open_loops": ["k"]}, "unknown loop 'k'"),
        ({"operands": [Operand()]}, "has 3 arguments, for 1 operands"),
        ({"operands": [Operand(strided=[1])] * 3}, "needs one loop along axis 1"),
        ({"operands": [Operand(Registers("r", 4, 64))] * 3}, "one dense register of 'r'"),
    ],
)  # fmt: skip
def test_a_record_that_contradicts_itself_is_refused(changes, message):
    with pytest.raises(TegulaError, match=message):
        register(dataclasses.replace(subtraction(), **changes))


def scaled(factor, index=lambda j: j):
    def meaning(a, c):
        for j in kernel.loop("j", 4):
            c[j] = a[index(j)] * factor

    return kernel.trace(meaning, "4xi32", "4xi32")


@pytest.mark.parametrize(
    ("nest", "message"),
    [(scaled(5), "does not compute what 'triple' does"), (scaled(3, lambda j: 3 - j), "needs a stride of 1")],
)  # fmt: skip
def test_constants_and_directions_are_part_of_a_meaning(nest, message):
    triple = Instruction("triple", scaled(3), [])
    scaled(3).tensorize("j", triple)
    with pytest.raises(TegulaError, match=message):
        nest.tensorize("j", triple)


def test_the_simulator_takes_an_instructions_cost_from_its_record():
    on_the_array = dataclasses.replace(subtraction(), forms=[Form("npu2", rate=0.5)])
    function = subtracting(on_the_array).function
    assert cycles_of(function, npu_named("npu2")) == 16
    with pytest.raises(TegulaError, match="unknown npu1 instruction 'sub'"):
        cycles_of(function, npu_named("npu1"))


@pytest.fixture
def mock_registers():
    """Three registers, which are rows of an array. A fourth row says whether they are set up."""
    file = np.zeros((4, 4), np.int32)

    def row(code, number):
        return code.constant(file[number].ctypes.data, "i64")

    def write(code, number, source):
        code.call("memcpy", row(code, number), source.address(), code.constant(16, "i64"))

    def read(code, number, to=None):
        to = to or code.spill(code.constant([0] * 4, "i32"))
        code.call("memmove", to.address(), row(code, number), code.constant(16, "i64"))
        return to.load(4)

    def switch(value):
        return lambda code: write(code, 3, code.spill(code.constant([value] * 4, "i32")))

    def subtract(code, a, b, c):
        result = (read(code, a.register) - read(code, b.register)) * read(code, 3)
        write(code, c.register, code.spill(result))

    def copy(source, to):
        to[...] = source

    on, off = (Instruction(f"r.{n}", None, [Form(EVERYWHERE, switch(n))]) for n in (1, 0))
    held = Operand(Registers("r", 3, 16, setup=on, teardown=off))
    moves = {
        "r.load": (lambda code, a, r: write(code, r.register, a), [Operand(), held]),
        "r.store": (lambda code, r, a: read(code, r.register, a), [held, Operand()]),
    }
    for name, (lowering, operands) in moves.items():
        meaning = kernel.trace(copy, "4xi32", "4xi32")
        register(Instruction(name, meaning, [Form(EVERYWHERE, lowering)], operands=operands))
    register(subtraction(subtract, name="r.sub", operands=[held] * 3))
    return file


def in_registers(at="j.0", layout=("j.1",), stores=True):
    loops = kernel.trace(difference, *["8xi32"] * 3).tile({"j": 4})
    for name in "abc":
        loops = loops.stage(name, at=at, layout=layout, level="r", into=f"r{name}", own_loops=True)
    loops = loops.tensorize("ra.j.1", "r.load").tensorize("rb.j.1", "r.load")
    loops = loops.tensorize("rc.j.1", "r.store") if stores else loops
    return loops.tensorize("j.1", "r.sub")


def test_registers_are_numbered_and_set_up_and_run(mock_registers):
    scheduled = in_registers()
    assert scheduled.instructions() == ["r.load", "r.sub", "r.store"]
    assert result_of(scheduled) == result_of(lowered(scheduled).interpret) == list(range(0, 16, 2))
    assert sorted(mock_registers.tolist()) == [[0] * 4, [4, 5, 6, 7], [8, 10, 12, 14], [12, 15, 18, 21]]  # fmt: skip
    assert re.search(r'"r.1".*tile.for.*"r.0"', str(lowered(scheduled)), re.DOTALL)
    on_threads = scheduled.bind("j.0")
    assert re.search(r'tile.setup = \["r.1"\], tile.teardown = \["r.0"\]', str(lowered(on_threads)))
    assert result_of(lowered(on_threads).compile(threads=1)) == list(range(0, 16, 2))
    assert not mock_registers[3].any()


def test_a_buffer_that_cannot_be_in_registers_leaves_its_nests_as_loops(mock_registers):
    too_many = in_registers(at=None, layout=("j.0", "j.1"))
    for scheduled in (in_registers(stores=False), too_many):
        assert scheduled.instructions() == []
        assert result_of(scheduled) == list(range(0, 16, 2))
    assert not mock_registers.any()
    with pytest.raises(TegulaError, match="%a is not in 'r'; stage it there"):
        subtracting("r.sub")
