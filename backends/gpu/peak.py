"""The most that a device can multiply and add in f32: independent chains, and no memory.

The kernel is written here in OpenCL C, so that it owes nothing to the compiler that it measures.
"""

from typing import Any

import numpy as np

from .devices import pyopencl

_LANES, _CHAINS = 16, 8  # Enough to hide the latency on a CPU too, in half of a GPU's registers.
_THREADS, _GROUPS_PER_UNIT = 256, 8
_LEAST_SECONDS, _TRIES = 0.02, 5  # The best counts.

PEAK_SOURCE = f"""
kernel void peak(global float *result, float factor, int iterations) {{
  float{_LANES} chains[{_CHAINS}], total = 0;
  const float{_LANES} lanes = (float{_LANES})({", ".join(map(str, range(_LANES)))});
  _Pragma("unroll") for (int n = 0; n < {_CHAINS}; n++)
    chains[n] = lanes + (float)(get_global_id(0) + n * {_LANES});
  _Pragma("unroll 4") for (int i = 0; i < iterations; i++)
    _Pragma("unroll") for (int n = 0; n < {_CHAINS}; n++) chains[n] = chains[n] * factor + factor;
  _Pragma("unroll") for (int n = 0; n < {_CHAINS}; n++) total += chains[n];
  result[get_global_id(0)] = {" + ".join(f"total.s{lane:x}" for lane in range(_LANES))};
}}
"""


def multiply_add_rate(context: Any, program: Any, compute_units: int, max_threads: int) -> float:
    """In operations per second, where a multiply-add counts as two. `program` is `PEAK_SOURCE`."""
    cl, group = pyopencl(), min(_THREADS, max_threads)
    threads = group * _GROUPS_PER_UNIT * compute_units
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    kernel = cl.Kernel(program, "peak")
    result = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4 * threads)

    def seconds(iterations: int) -> float:
        kernel.set_args(result, np.float32(0.5), np.int32(iterations))
        event = cl.enqueue_nd_range_kernel(queue, kernel, (threads,), (group,))
        event.wait()
        return (event.profile.end - event.profile.start) * 1e-9

    iterations = 4
    seconds(iterations)  # A driver may compile at the first launch.
    while seconds(iterations) < _LEAST_SECONDS and iterations < 1 << 24:
        iterations *= 4
    best = min(seconds(iterations) for _ in range(_TRIES))
    return 2 * _LANES * _CHAINS * iterations * threads / best
