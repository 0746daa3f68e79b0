"""`tegula.passes.vector`, as a user's pass would use it."""

import numpy as np
import pytest
from harness import listing_of, parse
from xdsl.dialects import arith, func

import tegula
from tegula import kernel
from tegula.passes import Decline, TegulaError, ops_in, rule
from tegula.passes.vector import OpBuilder, host_kernels

X = np.random.default_rng(0).standard_normal(20, np.float32)


def lowered(function):
    return parse(str(kernel.trace(function, X).vectorize("i", 8).lower()))


@pytest.mark.parametrize(("divisor", "remaining"), [(8.0, 0), (-0.25, 0), (3.0, 2), (2.0**-140, 2)])
def test_the_manuals_rule_fires_only_where_it_is_exact(divisor, remaining, capsys):
    module = lowered(lambda x: x / divisor)
    by_multiplying = listing_of("vector.md", "reciprocals.py")["divide_by_multiplying"]
    tegula.apply(module, by_multiplying, check_each=True, explain=True)
    assert len(ops_in(module, arith.DivfOp)) == remaining
    assert ("is not exact" in capsys.readouterr().err) == bool(remaining)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(kernel.read(str(module))(X), X / np.float32(divisor))


def test_what_a_declining_rule_has_built_is_erased():
    @rule(arith.MulfOp)
    def hesitate(op, builder):
        x = builder.of(op.lhs)
        builder.branch(builder.constant(1, "i1"), lambda: [-x + 5], like=[x])
        raise Decline("not yet")

    module = lowered(lambda x: x * x)
    before = str(module)
    tegula.apply(module, hesitate)
    assert str(module) == before


def test_a_kernel_is_built_of_loops_branches_and_accesses():
    module = parse("""func.func @f(%x: memref<20xf32>, %out: memref<1xf32>)
        attributes {tile.results = 1 : i64} { return }""")
    (function,) = host_kernels(module)
    builder, (x, out) = OpBuilder(function), function.args

    def add_negative_parts(i, sums):
        lanes = builder.load(x, [4 * i], lanes=4)
        return [sums + lanes.compare("olt", 0).select(-lanes, 0)]

    (sums,) = builder.repeat(0, 5, add_negative_parts, [builder.constant(0, "f32", 4)])
    total, first = sums.reduced("add"), builder.load(x, [0])
    (total,) = builder.branch(first.compare("ogt", 0), lambda: [2 * total], like=[total])
    builder.store(total, out, [0])
    for given in (X, -X):
        expected = -given[given < 0].sum() * (2 if given[0] > 0 else 1)
        np.testing.assert_allclose(kernel.read(str(module))(given), [expected], 1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: x.compare("slt", 0), "unknown comparison of floats 'slt'"),
        (lambda x: x.broadcast(8).reduced("sum"), "unknown kind of reduction 'sum'"),
        (lambda x: x.cast("fptosi", "int32"), "unknown element type 'int32'"),
        (lambda x: x.op("adf", 1), "unknown op of vector IR 'arith.adf'; did you mean 'arith.addf'"),
        (lambda x: x.op("maths.exp"), "unknown op of vector IR 'maths.exp'"),
        (lambda x: x.compare("olt", 0).select(1, 0), "'select' needs an Expr on at least one side"),
        (lambda x: x.cast("fptosi", "i32"), "replaces a value of vector<8xf32> by one of vector<8xi32>"),
    ],
)  # fmt: skip
def test_a_mistake_gets_one_message(build, message):
    mistaken = rule(arith.MulfOp)(lambda op, builder: build(builder.of(op.lhs)))
    with pytest.raises(TegulaError, match=message):
        tegula.apply(lowered(lambda x: x * x), mistaken)


def test_a_builder_needs_a_function_around_the_op():
    with pytest.raises(TegulaError, match=r"a builder writes in a 'func.func'"):
        tegula.apply(lowered(abs), rule(func.FuncOp)(lambda op, builder: None))


def test_python_cannot_branch_on_a_value_of_the_kernel():
    @rule("math.exp")
    def magnitude(op, builder):
        x = builder.of(op.operand)
        return -x if x.compare("olt", 0) else x

    with pytest.raises(tegula.TegulaError, match="an Expr has no value until the kernel runs"):
        kernel.trace(lambda x: np.exp(x), "8xf32").lower(magnitude)
