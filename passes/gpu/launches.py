"""Cuts a kernel into launches, each of which is one loop over work-groups."""

from collections.abc import Sequence
from itertools import groupby, takewhile

from xdsl.dialects import arith, func
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp, is_pure
from ...support.devices.gpu import WORKGROUP
from ...support.ir.ir_types import element_of
from ...support.ir.locations import error_at, inherit_location
from ...support.ir.rewriting import move, ops_in
from ...support.sizes import larger, lower_bound, smaller, upper_bound
from ...support.tensors.elements import TensorSpec
from ..loop.flattening import flatten_into, free_label, iterations_of, nest_before, perfected_nest
from .phases import THREADS


def outline_launches(kernel: func.FuncOp) -> None:
    """Afterwards the kernel holds constants, buffers, and loops that are bound to work-groups.

    The statements between two grids run in one work-group. A scalar that a later launch needs is
    computed again there, or goes through a buffer if what it was read from may have changed.
    """
    block = kernel.body.block
    shared = [op for op in block.ops if isinstance(op, arith.ConstantOp | BufferOp)]
    move(shared, InsertPoint.before(next(op for op in block.ops if op not in shared)))
    for load in [op for op in block.ops if isinstance(op, LoadOp) and _is_overwritten(op)]:
        _keep(load)
    statements = [op for op in block.ops if not isinstance(op, arith.ConstantOp | BufferOp)][:-1]
    unchecked: list[Operation] = []
    for is_grid, run in [(key, list(ops)) for key, ops in groupby(statements, _has_grid)]:
        if is_grid:
            for op in run:
                assert isinstance(op, ForOp)
                _recompute(_launch_of_grid(op, must_run=bool(unchecked)), unchecked)
                unchecked = []
        elif all(map(_is_scalar, run)) and run[-1] is not statements[-1]:
            unchecked = [op for op in run if isinstance(op, CheckedIndexOp)]
        else:
            _recompute(_launch_of_statements(run), [])
    for op in reversed([op for op in block.ops if _is_scalar(op) and op not in shared]):
        Rewriter.erase_op(op)
    for buffer in [op for op in block.ops if isinstance(op, BufferOp)]:
        _sink_if_alone(buffer)


def _has_grid(op: Operation) -> bool:
    return any(loop.binding == WORKGROUP for loop in ops_in(op, ForOp))


def _is_scalar(op: Operation) -> bool:
    return isinstance(op, LoadOp | CheckedIndexOp) or is_pure(op)


def _is_overwritten(load: LoadOp) -> bool:
    """Whether a later statement stores to its buffer, and a grid may come between its users."""
    later: list[Operation] = []
    op = load
    while op := op.next_op:
        later.append(op)
    stores = (store for op in later for store in ops_in(op, StoreOp))
    return any(map(_has_grid, later)) and any(store.buffer is load.buffer for store in stores)


def _keep(load: LoadOp) -> None:
    """Pass its value on through a buffer that nothing else writes."""
    kept = BufferOp("kept", TensorSpec((), element_of(load.result.type)))
    again = LoadOp(kept.result, [])
    load.result.replace_all_uses_with(again.result)
    store = StoreOp(load.result, kept.result, [])
    for op in kept, store, again:
        inherit_location(op, load.location)
    assert load.parent
    Rewriter.insert_op(kept, InsertPoint.at_start(load.parent))
    Rewriter.insert_op([store, again], InsertPoint.after(load))


def _grid_of(outermost: ForOp) -> list[ForOp]:
    """The bound loops, with those of one iteration among them, as `specialize` makes."""

    def may_be_in_grid(loop: ForOp) -> bool:
        is_single = upper_bound(loop.trips) <= 1 and _has_grid(loop)
        return loop.binding == WORKGROUP or is_single

    grid: list[ForOp] = []
    for loop in takewhile(may_be_in_grid, perfected_nest(outermost)):
        grid.append(loop)
        if not any(map(_has_grid, loop.block.ops)):
            return grid
    stray = next(x for x in ops_in(outermost, ForOp) if x.binding == WORKGROUP and x not in grid)
    problem = f"'{stray.label.data}' is bound to '{WORKGROUP}' inside other statements"
    reason = "work-groups cannot wait for each other, so their loops must be the outermost"
    advice = "to launch them several times, as for time steps, repeat them with Python's range"
    is_repeated = outermost.binding is None
    raise error_at(stray, problem, [reason, advice] if is_repeated else [reason])


def _launch_of_grid(outermost: ForOp, *, must_run: bool) -> ForOp:
    """One work-group runs even for an empty grid, if it has to make a check."""
    grid = _grid_of(outermost)
    groups = iterations_of(grid)
    for loop in grid:
        for condition in (x for x in loop.conditions if not x.terms):  # Only sizes decide it.
            groups *= smaller(larger(-condition.constant, 0), 1)
        loop.conditions = [x for x in loop.conditions if x.terms]
    may_be_empty = must_run and lower_bound(groups) < 1
    # Conditions may divide by an extent that is 0, or read data, so they get loops of their own.
    loops = [("group", larger(groups, 1) if may_be_empty else groups)]
    loops += [("needed", 1)] * may_be_empty
    loops += [("active", 1)] * (may_be_empty or any(loop.conditions for loop in grid))
    launch, *guards = nest_before(outermost, *loops)
    launch.binding = WORKGROUP
    launch.attributes.update(
        (THREADS, x.attributes[THREADS]) for x in grid if THREADS in x.attributes
    )
    if may_be_empty:
        guards[0].conditions = [variable(launch.index) - groups]
    host = guards[-1] if guards else launch
    flatten_into(host, grid, variable(launch.index))
    host.conditions = [x for x in host.conditions if x != variable(launch.index) - groups]
    return launch


def _launch_of_statements(statements: Sequence[Operation]) -> ForOp:
    """Its scalar ops also stay where they are, for later launches to copy."""
    launch = ForOp(free_label("group", statements), 1)
    launch.binding = WORKGROUP
    inherit_location(launch, statements[0].location)
    Rewriter.insert_op(launch, InsertPoint.after(statements[-1]))
    values: dict[SSAValue, SSAValue] = {}
    for op in statements:
        launch.block.add_op(op.clone(values))
        if THREADS in op.attributes:
            launch.attributes[THREADS] = op.attributes[THREADS]
    for op in statements:
        if not _is_scalar(op):
            Rewriter.erase_op(op)
    return launch


def _recompute(launch: ForOp, checks: Sequence[Operation]) -> None:
    """Start it with copies of these checks, and of the kernel's scalar ops that it needs."""
    needed: set[Operation] = set()
    waiting = [*checks, *launch.walk()]
    while waiting:
        op = waiting.pop()
        is_outside = op.parent is launch.parent and not isinstance(op, arith.ConstantOp)
        if op not in needed and (is_outside or launch.is_ancestor(op)):
            needed.add(op)
            waiting += (x.owner for x in op.operands if isinstance(x.owner, Operation))
    assert launch.parent
    values: dict[SSAValue, SSAValue] = {}
    copies = [op.clone(values) for op in launch.parent.ops if op in needed and _is_scalar(op)]
    for old, new in values.items():
        old.replace_uses_with_if(new, lambda use: launch.is_ancestor(use.operation))
    Rewriter.insert_op(copies, InsertPoint.at_start(launch.block))


def _sink_if_alone(buffer: BufferOp) -> None:
    """What one work-group alone uses need not be in global memory."""
    assert buffer.parent
    launches = (op for op in buffer.parent.ops if isinstance(op, ForOp))
    users = [x for x in launches if any(x.is_ancestor(use.operation) for use in buffer.result.uses)]
    if not users:
        Rewriter.erase_op(buffer)
    elif len(users) == 1 and upper_bound(users[0].trips) <= 1:
        move([buffer], InsertPoint.at_start(users[0].block))
