"""llvmlite's binding of LLVM, which is loaded when it is first needed."""

import functools
import importlib
from typing import Any

from ..python.forking import hold_across_forks


@functools.cache
def binding() -> Any:
    """It has no type annotations."""
    llvm: Any = importlib.import_module("llvmlite.binding")
    hold_across_forks(llvm.ffi.lib._lock._lock)  # llvmlite holds it in each call into LLVM.
    return llvm
