"""The checks of a program that no single op can make.

Run in the order of its text, a program must leave each buffer alone while it is in use. Its events
must then order each two tasks that meet in some bytes, so that any other way to run it is the same.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at, source_location
from ...support.ir.rewriting import ops_in
from ...support.maths.stream_ordering import HOST, ByteRange, Moment, first_race, moments_of
from ..program.module import UPDATES, functions, updated_inputs
from ..program.state_attributes import fed_inputs
from ..tile.levels import first_lowered_op
from .aliasing import why_not_in_place
from .control import IfOp, WhileOp
from .exchanges import TransferOp, device_behind
from .ops import AllocOp, ConstantOp, LaunchOp, device_of, is_whole, programs, root_of
from .order import bytes_of, tasks_of, uses_of
from .sizes import BindSizeOp, verify_bindings


def verify_programs(module: ModuleOp) -> None:
    for function in functions(module):
        updated_inputs(function)
    obstacle_to = functools.cache(_obstacle_in_place)  # Many launches share a kernel.
    for function in programs(module):
        _verify_updates(function)
        _verify_devices(function)
        verify_bindings(function)
        for launch in ops_in(function, LaunchOp):
            for source, destination in launch.overlapping() if launch.in_place else ():
                if obstacle := obstacle_to(launch.resolve(), source, destination):
                    pair = f"operand {destination} over operand {source}"
                    raise error_at(launch, f"{launch.callee} cannot write {pair}: {obstacle}")
        moments = moments_of(tasks_of(function.body.block))
        _verify_arenas(moments)
        if race := first_race(moments):
            first, second = race.first.source, race.second.source
            message = race.described(_name(first), _name(second), _memory(race.shared.memory))
            raise error_at(second, message, _pointing_to(first))


def _obstacle_in_place(kernel: Operation, source: int, destination: int) -> str | None:
    """The proof needs the accesses of `tile`. Lowering keeps it true, but cannot repeat it."""
    return None if first_lowered_op(kernel) else why_not_in_place(kernel, source, destination)


def _verify_updates(function: func.FuncOp) -> None:
    end = function.body.block.last_op
    assert end is not None
    for output, position in updated_inputs(function).items():
        returned = end.operands[output]
        if root_of(returned) is not function.args[position] or not is_whole(returned):
            message = f"result {output} has '{UPDATES}', so it must be argument {position}"
            raise error_at(end, message)


def _verify_devices(function: func.FuncOp) -> None:
    """Only a copy or a whole exchange reaches another device's memory. All have the constants.

    A result that feeds the next call may stay where it is.
    """
    fed = fed_inputs(function)
    for op in function.walk():
        if isinstance(op, LaunchOp | TransferOp | BindSizeOp | IfOp | WhileOp | func.ReturnOp):
            here = op.stream if isinstance(op, LaunchOp | TransferOp) else HOST
            here = device_behind(here) if isinstance(op, TransferOp) else here
            for position, buffer in enumerate(op.operands):
                if isinstance(op, func.ReturnOp) and position in fed:
                    continue
                if device_of(buffer) != here and not isinstance(root_of(buffer).owner, ConstantOp):
                    there = f"its operand {position} is in the memory of '{device_of(buffer)}'"
                    raise error_at(op, f"{_name(op)} is on '{here}', but {there}")


def _verify_arenas(moments: Sequence[Moment[Operation]]) -> None:
    arenas = defaultdict[str, list[tuple[AllocOp, ByteRange[Hashable], Moment[Operation]]]](list)
    for alloc, uses in uses_of(moments).items():
        if alloc.offset is None:
            continue
        live, own = arenas[alloc.device], bytes_of(alloc.result)
        live[:] = [entry for entry in live if entry[2].position >= uses[0].position]
        for other, theirs, last in live:
            if own.overlaps(theirs):
                shared = own.shared_with(theirs)
                first, stop = shared.start, shared.stop
                user, later = uses[0].task.source, last.task.source
                taking = f"{_name(user)} takes bytes {first} to {stop - 1} of {_memory(own.memory)}"
                needing = f"{_name(later)} still needs {_memory(other.result)} there"
                raise error_at(user, f"{taking}, but {needing}", _pointing_to(later))
        live.append((alloc, own, uses[-1]))


def _name(op: Operation) -> str:
    return str(op.callee) if isinstance(op, LaunchOp) else f"'{op.name}'"


def _memory(memory: Hashable) -> str:
    if isa(memory, SSAValue):
        return f"%{memory.name_hint}" if memory.name_hint else f"a buffer of {spec_of(memory)}"
    return f"the arena of '{memory}'"


def _pointing_to(op: Operation) -> list[str]:
    return [
        f"{location}: that is this {_name(op)}" for location in filter(None, [source_location(op)])
    ]
