"""`scf.for`, `scf.if`, `cf.assert` and `gpu.barrier`."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from ...dialects.vector.checks import check_of
from ...dialects.vector.values import unroll_factor
from ...support.maths.known_integers import KnownInteger
from ...support.maths.shapes import ceil_div
from ...support.tensors.elements import BOOL
from . import integers
from .arithmetic import element_of, lane_count
from .expressions import Code, cast, integer, narrowest, negation, stored_type, variable
from .frame import Entry, FunctionWriter, Lanes

if TYPE_CHECKING:
    from xdsl.dialects import cf


def _declared(writer: FunctionWriter, result: SSAValue, initial: Lanes | None = None) -> Lanes:
    """A variable for each lane of what a region yields."""
    element = element_of(result)
    type = "bool" if element == BOOL else stored_type(element)
    names = [writer.identifiers.fresh(result.name_hint) for _ in range(lane_count(result))]
    if initial is None:
        writer.line(f"{type} {', '.join(names)};")
    else:
        for name, x in zip(names, initial, strict=True):
            writer.line(f"{type} {name} = {x};")
    return [variable(name, type) for name in names]


def _yielded(writer: FunctionWriter, value: SSAValue) -> Lanes:
    lanes = writer.lanes(value)
    return [integers.unsigned(1, x) for x in lanes] if element_of(value) == BOOL else lanes


def _assign(writer: FunctionWriter, variables: Sequence[Lanes], values: Sequence[SSAValue]) -> None:
    """All at once, so a value that needs a variable's old one is computed before that changes."""
    targets = [x for lanes in variables for x in lanes]
    sources = [x for value in values for x in _yielded(writer, value)]
    assignments: dict[str, Code] = {}
    for target, x in zip(targets, sources, strict=True):
        if x.text != target.text:
            is_stale = any(name in assignments for name in re.findall(r"\w+", x.text))
            assignments[target.text] = writer.constant(x) if is_stale else x
    for name, x in assignments.items():
        writer.line(f"{name} = {x};")


def _index(name: str, start: KnownInteger, stop: KnownInteger, step: KnownInteger) -> Code:
    """Its type also holds the value that ends the loop."""
    multiple = math.gcd(start.multiple, step.multiple) or 1
    last = max(start.low, (stop.high - 1) // multiple * multiple)
    ends = KnownInteger(start.low, max(start.high, last + max(step.high, 1)))
    type = "int" if narrowest(ends, step) == "int" else "long"
    return Code(name, type, KnownInteger(start.low, last, multiple))


def _with_sign(x: Code) -> Code:
    return cast(x, "int" if narrowest(x.known) == "int" else "long")


def _for(writer: FunctionWriter, loop: scf.ForOp) -> None:
    bounds = (integers.signed(64, writer.scalar(x)) for x in (loop.lb, loop.ub, loop.step))
    start, stop, step = (_with_sign(writer.named(x)) for x in bounds)
    counter, *carried = loop.body.block.args
    pairs = zip(loop.results, loop.iter_args, strict=True)
    variables = [_declared(writer, result, _yielded(writer, x)) for result, x in pairs]
    name = writer.identifiers.fresh(counter.name_hint or "i")
    index = _index(name, start.known, stop.known, step.known)
    writer.values.update(zip([counter, *carried], [[index], *variables], strict=True))
    writer.values.update(zip(loop.results, variables, strict=True))
    test = f"{name} < {stop}" if step.known.low > 0 else f"{name} < {stop} && {step} > 0"
    advance = f"++{name}" if step.known.constant == 1 else f"{name} += {step}"
    if (copies := unroll_factor(loop)) > 1:
        most = ceil_div(stop.known.high - start.known.low, max(step.known.low, 1))
        is_whole = most <= copies and None not in (x.known.constant for x in (start, stop, step))
        writer.statement("#pragma unroll" if is_whole else f"#pragma unroll {copies}")
    with writer.braces(f"for ({index.type} {name} = {start}; {test}; {advance})"):
        _assign(writer, variables, writer.run(loop.body.block))


def _if(writer: FunctionWriter, branch: scf.IfOp) -> None:
    condition = integers.unsigned(1, writer.scalar(branch.cond))
    variables = [_declared(writer, result) for result in branch.results]
    for header, region in (f"if ({condition})", branch.true_region), ("else", branch.false_region):
        if region.blocks and (variables or header != "else" or len(region.block.ops) > 1):
            with writer.braces(header):
                _assign(writer, variables, writer.run(region.block))
                # After the last barrier of a branch, PoCL 3.1 has all threads branch as the first.
                if any(op.name == "gpu.barrier" for op in region.walk()):
                    _barrier(writer, branch)
    writer.values.update(zip(branch.results, variables, strict=True))


def _assert(writer: FunctionWriter, op: "cf.AssertOp") -> None:
    """It records a failure and goes on. What depends on it is under an `scf.if`."""
    (check, shown), checks = check_of(op), writer.kernel.checks
    checks.append(check)
    index = integers.signed(element_of(shown).bits, writer.scalar(shown)) if shown else integer(0)
    fails = negation(integers.unsigned(1, writer.scalar(op.operands[0])))
    if fails.known.constant != 0:
        writer.line(f"if ({fails}) fail_check({writer.status}, {len(checks)}, {index});")


def _barrier(writer: FunctionWriter, op: Operation) -> None:
    writer.statement("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")


ENTRIES: dict[str, Entry] = {
    "scf.for": _for,
    "scf.if": _if,
    "cf.assert": _assert,
    "gpu.barrier": _barrier,
}
