"""Keeps object code in the kernel cache, under the facts that decide it."""

from collections.abc import Callable

from ...support.storage.cache import kernel_cache, key_of
from ..runtime.objects import llvm_version


def cached_code(compile: Callable[[], bytes], *facts: object) -> bytes:
    if (cache := kernel_cache()) is None:
        return compile()
    if not (entry := cache.get(key := key_of("code", llvm_version(), *facts))):
        cache.put(key, entry := compile())
    return entry
