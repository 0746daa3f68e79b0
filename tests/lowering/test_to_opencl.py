"""The text of OpenCL C, and the kernels that have none. `tests/gpu` runs it."""

import operator
import re

import pytest
from gpu_programs import launch
from harness import tegula_opt
from hypothesis import given, settings
from hypothesis import strategies as st

from tegula import TegulaError, kernel
from tegula.lowering.to_llvm.module import ENTRIES as LLVM_ENTRIES
from tegula.lowering.to_opencl.entries import ENTRIES
from tegula.lowering.to_opencl.module import translate
from tegula.lowering.to_opencl.names import Identifiers
from tegula.support.devices.gpu import Gpu
from tegula.support.maths.known_integers import KnownInteger

FILL = """%one = arith.constant 1.0 : {0}
    memref.store %one, %a[%thread] : memref<8x{0}>"""


def function_of(text):
    return kernel.read(text).function


def test_it_takes_each_op_that_the_host_does():
    assert LLVM_ENTRIES.keys() - ENTRIES.keys() <= {"scf.parallel", "tile.instruction"}


def test_equal_kernels_share_a_function_and_keep_their_own_checks():
    body = """%ok = arith.cmpi ult, %thread, %c4 : index
        cf.assert %ok, "{}" {{tile.guarded}}"""
    texts = [launch("%a: memref<8xf32>", body.format(x), 1, 8) for x in ("first", "second")]
    program = translate([*map(function_of, texts)], Gpu())
    assert program.source.count("__kernel") == 1
    assert len({each.launches[0].symbol for each in program.kernels}) == 1
    assert [each.checks[0].message for each in program.kernels] == ["first", "second"]


@pytest.mark.parametrize(("type", "features"), [("f32", []), ("f64", ["fp64"])])
def test_a_program_has_only_what_it_uses(type, features):
    function = function_of(launch(f"%a: memref<8x{type}>", FILL.format(type), 1, 8))
    program = translate([function], Gpu(features="fp64"))
    assert program.features == features
    assert ("cl_khr_fp64" in program.source, "inline" in program.source) == (bool(features), False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (launch("%a: memref<8xf64>", FILL.format("f64")), "needs f64, but .* lacks"),
        (launch("", "", threads=512), "needs 512 threads in a work-group, but .* has 256"),
        (launch("", "", groups=2**31), "needs 2147483648 work-groups"),
        (launch("", "", workgroup="workgroup(%b : memref<9000xf32, #gpu.address_space<workgroup>>)"), "needs 36000 bytes of local"),
        (launch("%x: f32", ""), "argument 0 of this kernel has the type f32"),
        (launch("%a: memref<8xf32> {tegula.alignment = 24}", FILL.format("f32")), "must be a power of two"),
        (launch("", "%x = arith.constant 1.0 : f16\n%y = arith.addf %x, %x : f16"), "'arith.addf' on f16 is not supported"),
        (launch("%a: memref<8xf32>", "").replace("return", "%x = memref.load %a[%c0] : memref<8xf32>\nreturn"), "must be inside a 'gpu.launch'"),
    ],
    ids=range(8),
)  # fmt: skip
def test_refusals(text, message):
    with pytest.raises(TegulaError, match=rf"<kernel>:\d+:\d+: error: .*{message}"):
        translate([function_of(text)], Gpu())


def test_any_label_becomes_an_identifier_of_its_own():
    labels = [
        "x",
        "X",
        "x_1",
        "x.1",
        "",
        "9",
        "größe",
        "*/",
        "__kernel",
        "int",
        "t1",
        None,
        "a" * 99,
    ]
    fresh = Identifiers().fresh
    names = [fresh(label) for label in labels * 2]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch("[a-z][a-z0-9]*(_[a-z0-9]+)*", name) for name in names)
    assert not {"kernel", "int"} & set(names)


@st.composite
def known_numbers(draw):
    multiple = draw(st.sampled_from([1, 2, 3, 4, 16]))
    low, number, high = sorted(draw(st.integers(-20, 40)) * multiple for _ in range(3))
    return number, KnownInteger(low, high, multiple)


@settings(max_examples=150)
@given(known_numbers(), known_numbers())
def test_what_is_known_of_a_result_is_true(first, second):
    (a, of_a), (b, of_b) = first, second
    meanings = {"plus": operator.add, "minus": operator.sub, "times": operator.mul}
    meanings |= {"least": min, "greatest": max, "either": lambda a, b: b}
    if b > 0:
        meanings["quotient"] = operator.floordiv
    if b > 0 and of_a.low >= 0:
        meanings["remainder"] = operator.mod
    results = [(meaning(a, b), getattr(of_a, name)(of_b)) for name, meaning in meanings.items()]
    results.append(((a + 8) % 16 - 8, of_a.wrapped_into(KnownInteger(-8, 7))))
    for number, (low, high, multiple) in results:
        assert low <= number <= high
        assert number % multiple == 0 if multiple else number == 0


DOUBLE = kernel.trace(lambda x: x * 2, "256xf32")
ON_GRID = DOUBLE.tile({"i": 64}).bind("i.0", "workgroup").bind("i.1", "thread")


def test_a_kernel_is_emitted_from_any_stage_without_a_driver():
    source = ON_GRID.emit("opencl", device="generic")
    assert "reqd_work_group_size(64, 1, 1)" in source
    lowered = ON_GRID.lower(target="gpu", device="generic")
    assert kernel.read(str(lowered)).emit("opencl", device="generic") == source
    assert lowered.emit("cuda", device="generic").endswith(source)


def test_a_sum_keeps_its_order_unless_it_may_be_reassociated():
    sums = kernel.trace(lambda x: x.sum(1), "4x4096xf32")
    parallel = sums.auto_schedule(target="gpu", device="generic", reassociate=True)
    assert "barrier(" in parallel.emit("opencl", device="generic")
    assert "barrier(" not in sums.emit("opencl", device="generic")
    assert str(sums.apply(parallel.schedule)) == str(parallel)


def test_only_a_device_with_tensor_cores_reports_them():
    def product(a, b):
        return a.astype("f32") @ b.astype("f32")

    traced = kernel.trace(product, "256x256xbf16", "256x256xbf16")
    for device, has_them in ("sm_80", True), ("generic", False):
        scheduled = traced.auto_schedule(target="gpu", device=device, reassociate=True)
        names = scheduled.instructions(target="gpu", device=device)
        assert any("mma" in name for name in names) == has_them


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: DOUBLE.emit("opencl2"), "unknown form of code 'opencl2'; did you mean 'opencl'"),
        (lambda: DOUBLE.emit("llvm", target="gpu", device="generic"), "form of code for 'gpu'"),
        (lambda: DOUBLE.emit("opencl", target="cpu"), "form of code for 'cpu'"),
        (lambda: DOUBLE.compile(target="npu1"), "'npu1' runs no kernel by itself"),
        (lambda: DOUBLE.auto_schedule(target="reference"), "schedules no kernel by itself"),
        (lambda: DOUBLE.lower(device="sm_80"), "'cpu' has no choice of devices"),
        (lambda: DOUBLE.bind("i", "threads").emit("opencl", device="generic"), "binding 'threads'"),
        (lambda: ON_GRID.lower(target="gpu", device="generic").compile(target="cpu"), "is lowered for a GPU"),
    ],
)  # fmt: skip
def test_a_wrong_target_is_an_error(action, message):
    with pytest.raises(TegulaError, match=message):
        action()


@pytest.mark.parametrize(
    ("passes", "form", "advice"),
    [("cpu", "cuda", "try -p gpu"), ("gpu{device=generic}", "llvm", "emit opencl or cuda")],
)
def test_code_for_another_target_is_an_error(passes, form, advice, tmp_path):
    (path := tmp_path / "kernel.mlir").write_text(str(DOUBLE))
    outcome = tegula_opt(path, "-p", passes, "--emit", form)
    assert outcome.status and advice in outcome.err
