"""Translates vector IR to LLVM IR, with one entry for each op. It decides nothing.

A kernel becomes `i64 @kernel.N.NAME(ptr %arguments, ptr %workers)`. `arguments` has a 64-bit slot
for each: a buffer's address, or a scalar. `workers` is null, or those of the thread pool that its
parallel loops may use. It returns 0, or the status of a check that has failed.
"""
