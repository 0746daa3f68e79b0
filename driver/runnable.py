"""Opens a source as something that takes inputs and returns outputs."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp

from ..dialects.program.module import entry_point, is_graph
from ..dialects.task.ops import kernels, programs
from .opened import Opened, OpenedModule, with_dims
from .sources import Source, open_source


class _OpenedProgram(OpenedModule):
    """Its kernels may be vector IR, whose sizes are in no type."""

    def module(self, dims: Mapping[str, int], typical: Mapping[str, int] | None = None) -> ModuleOp:
        from ..dialects.vector.specializing import specialize_arguments  # Imports `arith`.

        module = self._module.clone()
        for kernel in kernels(module) if dims else ():
            specialize_arguments(kernel, dims)
        return with_dims(module, dims, typical, self._must_verify)


def open_to_run(source: Source) -> Opened:
    """A lone kernel, which returns nothing, gets a program that launches it."""
    if not isinstance(opened := open_source(source), OpenedModule):
        return opened
    if is_graph(entry := entry_point(module := opened.module({}))):
        return opened
    if entry not in programs(module):
        from .lone_kernels import add_program  # Imports the tracer of kernels.

        add_program(module)
    return _OpenedProgram(module)
