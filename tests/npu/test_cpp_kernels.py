"""A design's own C++ kernels. Most cases share one source, since each takes a while to compile."""

import os
import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from core_designs import BUFFER, design, line_of
from harness import ROOT, parse, tegula_command

import tegula
from tegula import DesignFault, TegulaError
from tegula.backends.npu.cpp import process
from tegula.backends.npu.cpp.signatures import check_signature
from tegula.support.devices.npu import npu_named

needs_compiler = pytest.mark.full

X = np.arange(64, dtype=np.int32) * 7 - 100
PROBE = Path(__file__).parent / "kernels" / "probe.cc"
DEEDS = re.findall(r"\w+", re.search(r"enum Deed \{(.*?)\}", PROBE.read_text(), re.S)[1])
SIGNATURE = f"({BUFFER}, {BUFFER}, i32)"
SHARED = f"%shared = aie.buffer(%one) : {BUFFER}"


def call(deed, source="%a", dest="%b"):
    constant = f"%{deed} = arith.constant {DEEDS.index(deed)} : i32"
    return f"{constant}\nfunc.call @probe({source}, {dest}, %{deed}) : {SIGNATURE} -> ()\n"


def probing(first, second=None, parts=""):
    return design(first, second, parts=f"func.func private @probe{SIGNATURE}\n{parts}")


def run(text, **options):
    return tegula.simulate(text, {"arg0": X}, PROBE, defines={"OFFSET": 5}, **options)


def output(text):
    return run(text, strict=True).outputs["arg1"]


@pytest.fixture(autouse=True)
def no_child_outlives_a_run(monkeypatch):
    children, popen = [], subprocess.Popen

    def recording(*arguments, **options):
        children.append(popen(*arguments, **options))
        return children[-1]

    monkeypatch.setattr(subprocess, "Popen", recording)
    yield
    assert [child.args for child in children if child.poll() is None] == []


@needs_compiler
def test_the_command_runs_a_kernel_and_lets_it_print(tmp_path):
    (tmp_path / "design.mlir").write_text(probing(call("PRINT") + call("ADD")))
    np.save(tmp_path / "x.npy", X)
    files = "--input", f"arg0={tmp_path / 'x.npy'}", "-o", tmp_path / "y.npy"
    outcome = tegula_command(
        "sim", tmp_path / "design.mlir", "--kernels", PROBE, "-DOFFSET=5", "--strict", *files
    )
    assert outcome.status == 0
    assert outcome.out.startswith("first is -100")
    assert "no measurement backs the cycles of the C++ kernel @probe" in outcome.out
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), X + 5)


@needs_compiler
def test_each_core_has_its_own_statics_and_modes():
    first = call("ROUND_UP", dest="%a") + call("COUNT", dest="%shared") + call("PUT", dest="%a")
    second = call("GET", "%b") + call("HALVE", "%b")
    np.testing.assert_array_equal(output(probing(first, second, SHARED)), X // 2)
    second = call("GET", "%b") + call("COUNT", "%b")
    np.testing.assert_array_equal(output(probing(first, second, SHARED)), X[0] + 1)
    np.testing.assert_array_equal(output(probing(call("ROUND_UP") + call("HALVE"))), (X + 1) // 2)


@needs_compiler
@pytest.mark.parametrize(("first", "second", "parts"), [
    (call("SEND", dest="%a"), call("RECEIVE", "%b"), "aie.flow(%one, Core : 0, %two, Core : 0)"),
    (call("GIVE", dest="%shared"), call("TAKE", "%shared"), f"{SHARED}\naie.lock(%one, 9)"),
], ids=["stream", "lock"])  # fmt: skip
def test_a_kernel_waits_in_the_middle_of_a_call(first, second, parts):
    np.testing.assert_array_equal(output(probing(first, second, parts)), X)


@needs_compiler
def test_a_deadlock_names_the_call_that_waits_for_a_cascade():
    text = probing("", call("GET", "%b"))
    with pytest.raises(DesignFault, match=line_of(text, "func.call") + r".* waits for the cascade"):
        run(text)


@needs_compiler
@pytest.mark.parametrize(("other", "races"), [("WRITE_ODD", False), ("WRITE_EVEN", True)])
def test_races_are_of_the_very_bytes_that_a_kernel_touches(other, races):
    parts = f"{SHARED}\n%own = aie.buffer(%two) : {BUFFER} = dense<1>"
    second = call(other, "%own", "%shared") + call("ADD", "%own")
    result = run(probing(call("WRITE_EVEN", dest="%shared"), second, parts))
    assert ("race" in [warning.kind for warning in result.warnings]) == races


@needs_compiler
def test_a_kernel_that_adds_to_unwritten_bytes_is_reported():
    (warning,) = run(probing(call("WRITE_EVEN") + call("ACCUMULATE"))).warnings
    assert warning.kind == "never-written"
    assert "reads byte 4 of" in warning.message


@needs_compiler
def test_a_read_just_past_a_buffer_warns_and_gets_garbage():
    result = run(probing(call("ADD") + call("READ_PAST")))
    (warning,) = result.warnings
    assert warning.kind == "out-of-bounds"
    assert "reads bytes 256 to 259 of" in warning.message
    assert result.outputs["arg1"].view(np.uint32)[0] == 0xA5A5A5A5


@needs_compiler
def test_a_read_just_past_a_kernels_own_table_warns():
    (warning,) = run(probing(call("ADD") + call("TABLE_READ"))).warnings
    assert warning.kind == "out-of-bounds"
    assert "reads bytes 64 to 127 of its own 'primes', which has 64" in warning.message


@needs_compiler
@pytest.mark.parametrize(("deed", "words", "has_line"), [
    ("READ_FAR", "reads bytes 4000 to 4003 of buffer .*, which has 256", True),
    ("WRITE_PAST", "writes bytes 256 to 259 of", True),
    ("WRITE_BEFORE", "writes bytes -4 to -1 of", True),
    ("WRITE_FAR", "accesses byte 2000000000 of", True),
    ("COPY_PAST", "writes bytes 244 to 259 of", True),
    ("FILL_PAST", "writes bytes 240 to 259 of", True),
    ("PRINT_PAST", "writes outside buffer", False),
    ("VECTOR_PAST", "writes bytes 256 to 319 of", True),
    ("MISALIGNED", "reads a vector at byte 4 of .* no multiple of", True),
    ("OWN_ARRAY", "index 4 is outside one of its own arrays", True),
    ("OWN_POINTER", "a pointer is outside one of its own arrays", True),
    ("TABLE_WRITE", "writes bytes 0 to 255 of its own 'history', which has 128", True),
    ("TABLE_MISALIGNED", "writes a vector at byte 4 of its own 'history'", True),
    ("SMASH_STACK", "one of its own arrays", False),
    ("NULL_POINTER", "crashes: it uses a bad pointer", True),
    ("ABORT", "crashes: it aborts", True),
    ("ASSERT", "the assertion 'in == out' does not hold", True),
    ("DIVIDE", "it divides by zero", True),
    ("EXIT", "exits with status 7", False),
    ("RECURSE", "overflows the stack", False),
    ("SPIN", "does not return", True),
])  # fmt: skip
def test_a_kernel_that_fails_gives_a_message_at_the_call(deed, words, has_line, monkeypatch):
    if deed == "SPIN":
        monkeypatch.setattr(process, "MAX_SECONDS", 0)
    text = probing(call(deed))
    with pytest.raises(DesignFault, match=f"the C\\+\\+ kernel @probe .*{words}") as caught:
        run(text)
    assert line_of(text, "func.call") in caught.value.place
    if has_line:
        assert f"probe.cc{line_of(PROBE.read_text(), f'case {deed}:')}" in str(caught.value)


@needs_compiler
def test_a_pointer_that_a_kernel_keeps_is_no_argument_of_the_next_call():
    with pytest.raises(DesignFault, match="is no argument of this call"):
        run(probing(call("KEEP") + call("USE_KEPT", "%b")))


@needs_compiler
def test_a_symbol_that_no_source_defines_is_named(capsys):
    with pytest.raises(TegulaError, match=r"uses elsewhere\(int\*\), which no source defines"):
        run(probing(call("UNDEFINED")))
    assert "symbol" not in capsys.readouterr().out


@needs_compiler
def test_a_buffer_is_aligned_only_as_well_as_in_its_tile(tmp_path):
    (source := tmp_path / "copy.cc").write_text("""#include <aie_api/aie.hpp>
      extern "C" void copy(int32_t *from, int32_t *to) {
        for (int i = 0; i < 64; i += 16) aie::store_v(to + i, aie::load_v<16>(from + i));
      }""")

    def through(address, device):
        parts = f"""func.func private @copy({BUFFER}, {BUFFER})
          %t = aie.buffer(%one) {{address = {address} : i32}} : {BUFFER}"""
        calls = (f"func.call @copy({x}) : ({BUFFER}, {BUFFER}) -> ()" for x in ("%a, %t", "%t, %b"))
        text = design("\n".join(calls), parts=parts, device=device)
        return tegula.simulate(text, {"arg0": X}, source).outputs["arg1"]

    assert np.array_equal(through(0xC040, "npu2"), X)
    assert np.array_equal(through(0xC020, "npu1"), X)
    with pytest.raises(DesignFault, match="at the address 0xc020, which is no multiple of 64"):
        through(0xC020, "npu2")


def busy_cycles(result):
    return max(unit.cycles["busy"] for unit in result.units if unit.kind == "core")


TIMING = npu_named("npu1").timing


@needs_compiler
@pytest.mark.skipif(platform.machine() != "x86_64", reason="scalar work is counted on x86-64")
@pytest.mark.parametrize(("deed", "each"), [
    ("FLOATS", 2 * TIMING.float_op_cycles),
    ("HALVES", TIMING.float_op_cycles),
    ("LOOP", TIMING.loop_cycles),
    ("QUOTIENTS", TIMING.function_ops),
    ("SHUFFLES", 2),
])  # fmt: skip
def test_work_besides_vector_arithmetic_takes_time(deed, each):
    assert busy_cycles(run(probing(call(deed)))) == pytest.approx(1000 * each, abs=40)


@needs_compiler
def test_matrix_products_take_the_cycles_of_the_devices_file(tmp_path):
    def busy(**options):
        result = run(probing(call("MULTIPLY")), **options)
        assert result.multiply_adds == {"mac.i8": 256_000}
        return busy_cycles(result)

    rate = npu_named("npu1").instructions[0].macs_per_cycle
    assert 256_000 / rate < busy() == busy(timing_only=True) < 256_000 / rate + 30
    (tmp_path / "device.toml").write_text("timing.kernel_rate = 100")
    assert 2560 < busy(device=tmp_path / "device.toml") < 2560 + 30


def write(folder, name, text):
    (folder / name).write_text(text)
    return str(folder / name)


@needs_compiler
def test_sources_link_by_name_and_follow_the_files_that_they_include(tmp_path):
    (tmp_path / "inc").mkdir()
    kernel = """extern const int table[];
    extern "C" float step(int32_t *a, int32_t *b, float f, bfloat16 h, int8_t n) {
      for (int i = 0; i < 64; ++i) b[i] = a[i] * N + table[1] + n;
      return f * float(h);
    }"""
    step = write(tmp_path, "step.cc", kernel)
    table = write(tmp_path, "table.cpp", '#include "last.h"\nextern const int table[] = {0, LAST};')
    type = f"({BUFFER}, {BUFFER}, f32, bf16, i8) -> f32"
    scalars = "%f = arith.constant 1.5 : f32\n%h = arith.constant -4.0 : bf16\n%n = arith.constant -1 : i8"
    first = f"{scalars}\nfunc.call @step(%a, %shared, %f, %h, %n) : {type}\naie.use_lock(%go, Release, 1)"
    second = f"""{scalars}\naie.use_lock(%go, AcquireGreaterEqual, 1)
      %r = func.call @step(%shared, %b, %f, %h, %n) : {type}
      %whole = arith.fptosi %r : f32 to i32\n%i = arith.constant 0 : index
      memref.store %whole, %b[%i] : {BUFFER}"""
    text = design(
        first, second, parts=f"func.func private @step{type}\n{SHARED}\n%go = aie.lock(%one)"
    )
    kernels = [f"{step} -DN=2 -o twice.o", f"{step} -D N=3 -othrice.o", table]
    options = {"include_dirs": [tmp_path / "inc"], "strict": True}
    write(tmp_path, "inc/last.h", "#define LAST 11")
    with pytest.raises(TegulaError, match=r"both .*twice\.o and .*thrice\.o define step"):
        tegula.simulate(text, {"arg0": X}, kernels, **options)
    for name in "twice", "thrice":
        text = text.replace("aie.end\n}\n", f'aie.end\n}} {{link_with = "{name}.o"}}\n', 1)
    for last in 11, 21:
        write(tmp_path, "inc/last.h", f"#define LAST {last}")
        result = tegula.simulate(text, {"arg0": X}, kernels, **options).outputs["arg1"]
        np.testing.assert_array_equal(result, [-6, *(X[1:] * 2 + last - 1) * 3 + last - 1])


@pytest.mark.parametrize(("type", "signature", "words"), [
    (f"({BUFFER})", "vpi", "has 2 parameters in k.cc, but 1 here"),
    (f"({BUFFER})", "vi", "argument 1 of @f is memref<64xi32> here, but an integer"),
    ("(i32, i64)", "vii", "argument 2 of @f is i64 here, but an integer of up to 32 bits"),
    ("(f32)", "vh", "is f32 here, but a bfloat16"),
    ("() -> i32", "v", "returns i32 here, but nothing in"),
])  # fmt: skip
def test_a_declaration_that_would_pass_garbage_is_refused(type, signature, words):
    with pytest.raises(TegulaError, match=words):
        check_signature(parse(f"func.func private @f{type}").body.block.first_op, signature, "k.cc")


@needs_compiler
def test_a_spare_argument_gets_a_warning_at_the_declaration():
    types = f"({BUFFER}, {BUFFER}, index, i32)"
    body = "%n = arith.constant 0 : index\n%spare = arith.constant 1 : i32\n"
    body += f"func.call @probe(%a, %b, %n, %spare) : {types} -> ()"
    result = run(text := design(body, parts=f"func.func private @probe{types}"))
    (warning,) = result.warnings
    assert f"has 3 parameters in {PROBE}, but 4 here" in warning.message
    assert line_of(text, "func.func") in warning.place
    np.testing.assert_array_equal(result.outputs["arg1"], X + 5)


@needs_compiler
@pytest.mark.parametrize(("code", "words"), [
    ("void probe(int *, int *, int) {}", r'defines probe\(int\*, int\*, int\) without extern "C"'),
    ('extern "C" void probes() {}', "is in none of the C.. files; did you mean 'probes'"),
    ("\nvoid f() { mac_9x9(1); }", "k.cc:2:.*'mac_9x9' is not declared; if it is an intrinsic"),
    ("#include <aie_api/aie.hpp>\nvoid f() { aie::frobnicate(1); }", "k.cc:2:.*API lacks 'aie::frobnicate'"),
    ('\n#include "gone.h"', "k.cc:2:.*cannot find gone.h to include"),
])  # fmt: skip
def test_a_source_that_does_not_serve_gets_a_short_message(code, words, tmp_path):
    with pytest.raises(TegulaError, match=words) as caught:
        tegula.simulate(probing(call("ADD")), kernels=write(tmp_path, "k.cc", code))
    assert len(caught.value.notes) <= 3


@needs_compiler
def test_an_include_directory_replaces_the_hints_but_not_the_api(tmp_path):
    (tmp_path / "inc" / "aie_api").mkdir(parents=True)
    write(tmp_path, "inc/aie_api/aie.hpp", "#error only for the device")
    write(tmp_path, "inc/aie_kernel_utils.h", "#define OWN_HINT 7")
    code = """#include <aie_api/aie.hpp>\n#include <aie_kernels/aie_kernel_utils.h>
      extern "C" void probe(int *, int *out, int) { std::fill_n(out, 64, OWN_HINT); }"""
    kernels = f"{write(tmp_path, 'k.cc', code)} -I{tmp_path / 'inc'}"
    assert (tegula.simulate(probing(call("ADD")), kernels=kernels).outputs["arg1"] == 7).all()


def test_a_source_in_utf16_is_named_as_that(tmp_path):
    (tmp_path / "k.cc").write_text("void f() {}", encoding="utf-16")
    with pytest.raises(TegulaError, match=r"k\.cc.*save it as UTF-8"):
        tegula.simulate(probing(call("ADD")), kernels=tmp_path / "k.cc")


def test_without_a_compiler_the_message_says_what_else_to_do(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", os.fspath(tmp_path / "none"))
    with pytest.raises(TegulaError, match=r"(?s)is not installed.*optional.*--kernels FILE\.py"):
        run(probing(call("ADD")))


@pytest.mark.parametrize(("kernels", "words"), [
    ("gone.cc", "no such file of kernels"),
    (f"{PROBE} -O3", "but not '-O3'"),
    (f"{PROBE} -Inowhere", "no directory nowhere"),
    ("kernel.o", "must be C.. sources"),
    ([3], "kernels must be a file"),
])  # fmt: skip
def test_bad_kernels_are_refused(kernels, words):
    with pytest.raises(TegulaError, match=words):
        tegula.simulate(probing(call("ADD")), kernels=kernels)


@pytest.mark.parametrize(("options", "kind"), [
    ({"kernels": {"probe": lambda a, b, deed: None}}, "the stand-in for @probe"),
    ({"stub_kernels": True}, "the stub for @probe"),
])  # fmt: skip
def test_stand_ins_and_stubs_are_work_that_no_measurement_backs(options, kind):
    store = f"%i = arith.constant 0 : index\nmemref.store %ADD, %b[%i] : {BUFFER}"
    text = probing(call("ADD") + store).replace("aie.end", "cf.br ^again")
    text = text.replace("aie.core(%one) {", "aie.core(%one) {\ncf.br ^again\n^again:")
    result = tegula.simulate(text, runs=2, **options)
    assert list(result.backing.assumed) == [kind, "scalar code in a core"]


@needs_compiler
def test_the_example_of_the_manual(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "cpp-kernels.md").read_text()
    monkeypatch.chdir(tmp_path)
    for name, text in re.findall(r"(?s)```\w+ title=(\S+)\n(.*?)```", page):
        Path(name).write_text(text)
    listings = dict(reversed(re.findall(r"(?s)```(\w+)\n(.*?)```", page)))
    exec(listings["python"], {})
    assert tegula_command(*listings["sh"].split()[1:]).status == 0
    outcome = tegula_command(*listings["sh"].replace("=64", "=80").split()[1:])
    assert outcome.status == 3
    assert listings["text"] in outcome.err
