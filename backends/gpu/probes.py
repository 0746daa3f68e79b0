"""Runs the probes that check a program's instructions on a device."""

import base64
import functools
import zlib

import numpy as np

from ...support.devices.gpu_abi import PROBE_SYMBOL, GpuProbe
from ...support.errors import TegulaError
from .devices import pyopencl
from .opencl import OpenClDevice
from .queues import driver_error


@functools.cache
def require_passing(probe: GpuProbe, device: OpenClDevice) -> None:
    """A probe that has passed does not run again in this process."""
    cl, is_wrong = pyopencl(), np.zeros(1, np.int32)
    try:
        tables = zlib.decompress(base64.b64decode(probe.tables))
    except (ValueError, zlib.error):
        raise TegulaError(f"the probe of '{probe.instruction}' is damaged") from None
    try:
        program = device.build(probe.source)
    except TegulaError as error:
        problem = f"'{device.name}' cannot compile the lowering of '{probe.instruction}'"
        raise TegulaError(problem, notes=error.notes) from None
    try:
        queue, flags = cl.CommandQueue(device.context), cl.mem_flags.COPY_HOST_PTR
        flag = cl.Buffer(device.context, flags, hostbuf=is_wrong)
        function = cl.Kernel(program, PROBE_SYMBOL)
        function.set_args(operands := cl.Buffer(device.context, flags, hostbuf=tables), flag)
        cl.enqueue_nd_range_kernel(queue, function, [probe.groups * probe.threads], [probe.threads])
        cl.enqueue_copy(queue, is_wrong, flag)
        operands.release()
    except cl.Error as error:
        raise driver_error(device.name, error) from None
    if is_wrong[0]:
        raise TegulaError(probe.mismatch)
