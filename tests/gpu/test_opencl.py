"""Building programs with a real driver."""

import os
import warnings

import numpy as np
import pyopencl as cl
import pytest

import tegula
from tegula.backends.gpu.opencl import chosen_device
from tegula.support.storage.cache import kernel_cache

pytestmark = pytest.mark.full


def storing(value):
    return f"kernel void store(global int *a) {{ int unused = 1 << 40; a[0] = {value}; }}"


def result_of(device, source):
    queue, array = cl.CommandQueue(device.context), np.zeros(1, np.int32)
    buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, array.nbytes)
    cl.Kernel(device.build(source), "store")(queue, (1,), (1,), buffer)
    cl.enqueue_copy(queue, array, buffer)
    return array[0]


def test_a_binary_comes_from_the_cache_unless_the_driver_refuses_it(monkeypatch, capfd):
    monkeypatch.setattr(device := chosen_device(), "caches_binaries", True)
    cache, (one, two) = kernel_cache(), (device._key_of(storing(n)) for n in (1, 2))
    with warnings.catch_warnings(action="error"):
        assert result_of(device, storing(1)) == 1
    assert capfd.readouterr().err == ""
    cache.put(two, cache.get(one))
    assert result_of(device, storing(2)) == 1
    cache.put(two, b"the binary of another driver")
    assert result_of(device, storing(2)) == 2
    assert len(cache.get(two)) > 100


def test_a_failed_build_gives_the_drivers_complaint():
    with pytest.raises(tegula.TegulaError, match=r"(?s)cannot build the kernels.*missing"):
        chosen_device().build(storing("missing"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_gets_an_error_and_does_not_hang():
    device = chosen_device()
    if not (child := os.fork()):
        try:
            device.build(storing(3))
        except tegula.TegulaError as error:
            os._exit(7 if "fork" in error.message else 1)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
