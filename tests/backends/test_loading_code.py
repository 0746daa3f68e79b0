"""Code must load wherever a long-running process has room left for it."""

import subprocess
import sys

import pytest

# It leaves single pages free, 3 GB apart. The kernel has constants, which its code must reach.
SCRIPT = """import ctypes, mmap, numpy as np
from tegula import kernel

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_size_t
reserve = lambda size: libc.mmap(None, ctypes.c_size_t(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
x = np.linspace(0, 1, 64, dtype=np.float32)
kernel.trace(lambda x: x + 1, x)(x)
GAP, HOLES = 3 << 30, 200
start = reserve(GAP * HOLES)
while reserve(mmap.PAGESIZE) > start:  # Fills all that is free above.
    pass
for hole in range(1, HOLES):
    libc.munmap(ctypes.c_size_t(start + hole * GAP), ctypes.c_size_t(mmap.PAGESIZE))
print(np.allclose(kernel.trace(lambda x: np.exp(x) * 3, x)(x), np.exp(x) * 3))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="relies on where Linux puts a mapping")
def test_a_kernel_loads_into_a_fragmented_address_space():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr
