"""Emits LLVM IR, as text, for kernels of `tile` IR.

Every kernel becomes `i64 @symbol(ptr %arguments, ptr %team)`. The arguments are a table of 64-bit
slots, each a buffer's address or a scalar. The team, which may be null, is the threads to use. The
result is 0, or says which check failed.
"""

from .module import LlvmModule, emit_module

__all__ = ["LlvmModule", "emit_module"]
