"""Decides which of a design's C++ sources a call goes to, and which others that one needs."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from xdsl.dialects import func

from ....support.devices.npu import Npu
from ....support.errors import TegulaError
from .compiler import KernelLibrary, compile_source
from .signatures import cpp_type
from .sources import CppSource


class KernelLibraries:
    """The sources of one design, compiled for the functions that it declares."""

    def __init__(
        self,
        sources: Sequence[CppSource],
        npu: Npu,
        defines: Mapping[str, str],
        declared: Iterable[func.FuncOp],
    ) -> None:
        types = {x.sym_name.data: cpp_type(x) for x in declared}
        self._types = {x: type for x, type in types.items() if type and x.isidentifier()}
        compiled = partial(compile_source, npu=npu, defines=defines, kernels=self._types)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            self._all = list(pool.map(compiled, dict.fromkeys(sources)))

    @property
    def names(self) -> list[str]:
        """Those that the sources define with `extern "C"`."""
        symbols = (name for library in self._all for name in library.defined)
        return [name for name in symbols if not name.startswith(("_", "tegula_"))]

    def _definer(self, symbol: str, objects: Sequence[str]) -> KernelLibrary | None:
        """`objects` are the names that the design links with, the most specific first."""
        found = [library for library in self._all if symbol in library.defined]
        named = ([x for x in found if x.source.is_named(name)] for name in objects)
        found = next(filter(None, named), found)
        if len(found) > 1:
            which = " and ".join(str(library.source) for library in found[:2])
            advice = (
                "name each as the design's 'link_with' does, as --kernels 'mm.cc -DN=8 -o mm8.o'"
            )
            raise TegulaError(f"both {which} define {found[0].defined[symbol]}", notes=[advice])
        return found[0] if found else None

    def defining(self, function: func.FuncOp, objects: Sequence[str]) -> KernelLibrary | None:
        name = function.sym_name.data
        if library := self._definer(name, objects):
            if name not in self._types:
                passes = "memrefs and scalars to a C++ kernel, and at most one scalar back"
                raise TegulaError(f"the simulator passes only {passes}, which @{name} does not")
            return library
        mangled = re.compile(rf"(\w+::)*{re.escape(name)}\(.*")
        for library in self._all:
            if written := next(filter(mangled.fullmatch, library.defined.values()), None):
                message = f'{library.source} defines {written} without extern "C"'
                raise TegulaError(f"{message}, so a core cannot call it as @{name}")
        return None

    def needed_by(self, library: KernelLibrary, objects: Sequence[str]) -> list[KernelLibrary]:
        """Those with what it uses and does not define, each before its users."""
        seen, order = {library}, list[KernelLibrary]()

        def visit(user: KernelLibrary) -> None:
            for symbol in user.undefined:
                if (other := self._definer(symbol, objects)) and other not in seen:
                    seen.add(other)
                    visit(other)
                    order.append(other)

        visit(library)
        return order
