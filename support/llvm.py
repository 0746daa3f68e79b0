"""llvmlite's binding of LLVM, which is loaded when it is first needed."""

import functools
import importlib
from typing import Any

from .forking import at_fork


@functools.cache
def binding() -> Any:
    """It has no type annotations."""
    llvm: Any = importlib.import_module("llvmlite.binding")
    # llvmlite holds this lock in each call into LLVM, which a child must not find half done.
    lock = llvm.ffi.lib._lock._lock
    at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return llvm
