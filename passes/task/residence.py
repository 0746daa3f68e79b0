"""Chooses the buffers that stay on a device with memory of its own.

Those are the ones that no task of the host's needs. A copy needs neither side anywhere, and nor
does the return of a state, which the next call takes wherever it is.
"""

from collections import defaultdict
from collections.abc import Iterable

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from ...dialects.program.state_attributes import fed_inputs
from ...dialects.task.control import WhileOp
from ...dialects.task.ops import (
    AllocOp,
    ConstantOp,
    CopyOp,
    LaunchOp,
    ViewOp,
    device_of,
    extent_of,
    root_of,
)
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.maths.stream_ordering import HOST
from .effects import writes_of
from .transfers import insert_for, needed_on, place_arguments


def _needs(scope: Operation) -> dict[SSAValue, set[str]]:
    """For each root but the constants, the devices on which tasks need it."""
    needs = defaultdict[SSAValue, set[str]](set)
    for op in (op for op in scope.walk() if not isinstance(op, ViewOp | func.ReturnOp)):
        for buffer, device in zip(op.operands, needed_on(op), strict=True):
            if not isinstance((root := root_of(buffer)).owner, ConstantOp):
                needs[root].update([] if isinstance(op, CopyOp) else [device])
    return needs


def _needs_with_callers(program: func.FuncOp) -> dict[SSAValue, set[str]]:
    needs, feeds, end = _needs(program), fed_inputs(program), program.get_return_op()
    assert end
    given = [arg for arg in program.args if arg.index not in feeds.values()]
    returned = [root_of(x) for number, x in enumerate(end.operands) if number not in feeds]
    for root in (*given, *returned):
        needs[root].add(HOST)
    return needs


def _copy_before(origin: Operation, source: SSAValue) -> SSAValue:
    insert_for(origin, alloc := AllocOp(spec_of(source)), InsertPoint.before(origin))
    insert_for(origin, CopyOp(source, alloc.result), InsertPoint.before(origin))
    return alloc.result


def _copy_outputs_once(program: func.FuncOp, device: str) -> None:
    """Rather than after each launch that writes a part, or in each branch."""
    needs, feeds, end = _needs(program), fed_inputs(program), program.get_return_op()
    assert end
    for number, output in enumerate(list(end.operands)):
        root = root_of(output)
        if number not in feeds and isinstance(root.owner, AllocOp) and needs[root] == {device}:
            end.operands[number] = _copy_before(end, output)


def _copy_inputs_once(program: func.FuncOp, device: str) -> None:
    """Each block would have mirrors of its own, and each copy would upload its source again."""
    needs, written = _needs_with_callers(program), set(map(root_of, writes_of(program)))
    copies = (x for x in ops_in(program, CopyOp) if needs[root_of(x.destination)] == {device})
    readers = defaultdict[SSAValue, list[Operation]](list)
    for task in (*_launches_in(program, device), *copies):
        for root in set(map(root_of, task.operands)):
            readers[root].append(task)
    body = program.body.block
    for arg in (arg for arg in program.args if HOST in needs[arg] and arg not in written):
        is_mirrored = all(isinstance(x, LaunchOp) and x.parent is body for x in readers[arg])
        if len(readers[arg]) > 1 and not is_mirrored:
            _redirect(readers[arg], arg, _copy_before(body.first_op or program, arg))


def _copy_around(loop: WhileOp, program: func.FuncOp, device: str) -> None:
    """What the host needs only outside a loop, or nobody writes there, moves once."""
    everywhere, written = _needs_with_callers(program), set(map(root_of, writes_of(loop)))
    for root, inside in _needs(loop).items():
        is_shared = inside != {device} and root in written
        is_outer = not loop.is_ancestor(root.owner)
        if device in inside and everywhere[root] != {device} and is_outer and not is_shared:
            tasks = *_launches_in(loop, device), *ops_in(loop, CopyOp)
            _redirect(tasks, root, own := _copy_before(loop, root))
            if root in written:
                insert_for(loop, CopyOp(own, root), InsertPoint.after(loop))


def _launches_in(scope: Operation, device: str) -> list[LaunchOp]:
    return [launch for launch in ops_in(scope, LaunchOp) if launch.stream == device]


def _redirect(tasks: Iterable[Operation], root: SSAValue, own: SSAValue) -> None:
    for task in tasks:
        for position, buffer in enumerate(list(task.operands)):
            if buffer is root:
                task.operands[position] = own
            elif (extent := extent_of(buffer)).memory is root:
                view = ViewOp(own, spec_of(buffer), extent.start)
                insert_for(task, view, InsertPoint.before(task))
                task.operands[position] = view.result


def _homes(program: func.FuncOp, device: str) -> dict[SSAValue, str]:
    """A buffer that is only copied goes to the device if it is copied to or from there."""
    needs, partners = _needs_with_callers(program), defaultdict[SSAValue, list[SSAValue]](list)
    homes = {root: min(own) if len(own) == 1 else HOST for root, own in needs.items()}
    for copy in ops_in(program, CopyOp):
        source, destination = map(root_of, copy.operands)
        partners[source].append(destination)
        partners[destination].append(source)
    resident = [root for root, home in homes.items() if home == device]
    while resident:
        for partner in partners[resident.pop()]:
            if homes.get(partner) == HOST and not needs[partner]:
                homes[partner] = device
                resident.append(partner)
    return homes


def _stream_for(copy: CopyOp, device: str) -> str:
    is_there = device_of(copy.source) == device
    if device_of(copy.destination) != device:
        return f"{device}.out" if is_there else HOST
    is_constant = isinstance(root_of(copy.source).owner, ConstantOp)
    return device if is_there or is_constant else f"{device}.in"


def keep_on_device(program: func.FuncOp, device: str) -> None:
    """Give each buffer its home, and each copy its stream. The launches must be on theirs."""
    _copy_outputs_once(program, device)
    _copy_inputs_once(program, device)
    for loop in ops_in(program, WhileOp):
        _copy_around(loop, program, device)
    homes = _homes(program, device)
    for alloc in ops_in(program, AllocOp):
        alloc.device = homes.get(alloc.result, HOST)
    place_arguments(program, {x.index: device for x in program.args if homes.get(x) == device})
    for copy in ops_in(program, CopyOp):
        copy.stream = _stream_for(copy, device)
