"""A back end with bindings and a memory space of its own."""

import numpy as np
import pytest
from back_ends import keep, layer, made_up
from harness import run
from xdsl.dialects.builtin import StringAttr

import tegula
from tegula import kernel

SCHEDULE = [
    "loop-tile{kernel=matmul loops=i sizes=3}",
    "loop-bind{kernel=matmul loop=i.0 to=workgroup}",
    "loop-bind{kernel=matmul loop=i.1 to=thread}",
    "loop-stage{kernel=matmul buffer=0 at=i.0 level=local}",
]


@pytest.fixture
def grid(offer):
    """Installs the back end with this schedule, and gives the kernels that it is asked to link."""

    def install(steps=SCHEDULE):
        declaration = f'bindings=["workgroup", "thread"], memory_spaces=["local"], stages={{"schedule": {steps}}}'
        offer(
            "grid",
            ("schema_version=1", f"schema_version=1, {declaration}"),
            ("link=lambda kernel: KERNELS", "link=lambda kernel: LINKED.append(kernel) or KERNELS"),
            ("KERNELS = ", "LINKED = []\nKERNELS = "),
        )
        keep(made_up("grid"))
        return tegula.driver.registry.target_named("grid").link.__globals__["LINKED"]

    return install


def negate(x):
    return -x


def test_a_back_end_links_kernels_with_its_own_names(grid):
    linked = grid()
    module, operands, expected = layer()
    np.testing.assert_array_equal(run(tegula.compile(module, target="grid"), *operands)[0], expected)  # fmt: skip
    text = str(scheduled := kernel.Kernel(*linked))
    assert all(mark in text for mark in ("bind workgroup", "bind thread", 'in "local"'))
    scheduled.interpret(*operands, product := np.empty_like(expected))
    np.testing.assert_allclose(product, -expected, atol=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("to=thread}", "to=threads}", "unknown binding 'threads'; did you mean 'thread'.*'grid' declares workgroup, thread"),
        ("level=local", "level=l1", "unknown memory space 'l1'.*'grid' declares local"),
    ],
)  # fmt: skip
def test_a_name_that_it_does_not_declare_is_refused(grid, old, new, message):
    grid([step.replace(old, new) for step in SCHEDULE])
    with pytest.raises(tegula.TegulaError, match=f"(?s){message}"):
        tegula.compile(layer()[0], target="grid")


def test_its_lowered_module_runs_on_reference_but_not_on_another_device(grid, tmp_path):
    grid()
    module, operands, expected = layer()
    tegula.apply(module, "grid")
    assert 'tegula.bindings = ["workgroup", "thread"], tegula.memory_spaces = ["local"]' in str(module)  # fmt: skip
    (actual,) = run(tegula.compile(module, target="reference"), *operands)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    with pytest.raises(tegula.TegulaError, match="unknown binding 'workgroup'"):
        tegula.apply(module, "set-target{target=cpu}")


def test_a_kernel_by_itself_takes_the_names_of_any_installed_back_end(grid):
    plain, x = kernel.trace(negate, "8xf32"), np.arange(8, dtype=np.float32)
    with pytest.raises(tegula.TegulaError, match=r"test_spaces.py:\d+.*did you mean 'threads'"):
        plain.bind("i", "threds")
    with pytest.raises(tegula.TegulaError, match="unknown binding 'threds'"):
        kernel.read(str(plain.bind("i")).replace("threads", "threds"))
    grid()
    with pytest.raises(tegula.TegulaError, match="memory space 'locl'; did you mean 'local'"):
        plain.stage("x", level="locl")
    for binding, space in ("thread", "local"), ("rows", "l1"):
        np.testing.assert_array_equal(plain.stage("x", level=space).bind("i", binding)(x), -x)


def test_a_users_pass_is_blamed_for_a_name():
    class Misbind(tegula.passes.ModulePass):
        name = "misbind"

        def apply(self, ctx, op):
            next(x for x in op.walk() if x.name == "tile.for").bind = StringAttr("cores")

    tegula.apply(module := layer()[0], "set-target,ccuo-to-tile")
    with pytest.raises(tegula.TegulaError, match=r"(?s)binding 'cores'.*after the pass 'misbind'"):
        tegula.apply(module, Misbind())


def test_a_declaration_lists_names():
    with pytest.raises(tegula.TegulaError, match="bindings must be a list of names"):
        tegula.Target(name="mine", schema_version=1, operators={}, bindings="thread")
