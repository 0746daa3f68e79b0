"""The checks of a program that no single op can make."""

import functools

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from ...support.locations import error_at
from ...support.programs import UPDATES, functions, updated_inputs
from ...support.rewriting import ops_in
from .aliasing import why_not_in_place
from .ops import LaunchOp, is_whole, programs, root_of


def verify_programs(module: ModuleOp) -> None:
    for function in functions(module):
        updated_inputs(function)
    obstacle_to = functools.cache(why_not_in_place)  # Many launches share a kernel.
    for function in programs(module):
        _verify_updates(function)
        for launch in ops_in(function, LaunchOp):
            for source, destination in launch.overlapping() if launch.in_place else ():
                if obstacle := obstacle_to(launch.resolve(), source, destination):
                    pair = f"operand {destination} over operand {source}"
                    raise error_at(launch, f"{launch.callee} cannot write {pair}: {obstacle}")


def _verify_updates(function: func.FuncOp) -> None:
    end = function.body.block.last_op
    assert end is not None
    for output, position in updated_inputs(function).items():
        returned = end.operands[output]
        if root_of(returned) is not function.args[position] or not is_whole(returned):
            raise error_at(
                end, f"result {output} has '{UPDATES}', so it must be argument {position}"
            )
