"""Platforms and devices that only describe themselves, to stand in for hardware that is not here."""

from types import SimpleNamespace

import pyopencl as cl
import pytest

from tegula.backends.gpu import opencl

KINDS = cl.device_type
_EXACT = cl.device_fp_config.DENORM | cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT


def device(name, platform, **changes):
    facts = {
        "type": KINDS.GPU, "driver_version": "1.0", "available": True, "compiler_available": True,
        "max_compute_units": 8, "max_clock_frequency": 1000, "host_unified_memory": False,
        "max_work_group_size": 256, "max_work_item_sizes": [256] * 3, "local_mem_size": 32 << 10,
        "global_mem_size": 1 << 30, "max_mem_alloc_size": 1 << 28, "extensions": "", "single_fp_config": 0,
    }  # fmt: skip
    return SimpleNamespace(name=name, platform=SimpleNamespace(name=platform), **facts | changes)


A10 = device(
    "NVIDIA A10", "NVIDIA CUDA", max_compute_units=72, max_work_group_size=1024, max_work_item_sizes=[1024, 1024, 64],
    local_mem_size=48 << 10, extensions="cl_khr_fp64 cl_nv_device_attribute_query", single_fp_config=_EXACT,
    compute_capability_major_nv=8, compute_capability_minor_nv=6, warp_size_nv=32,
)  # fmt: skip
IRIS = device("Intel(R) Iris(R) Xe", "Intel(R) OpenCL Graphics", max_compute_units=96, host_unified_memory=True)  # fmt: skip
POCL = device("cpu-znver4", "Portable Computing Language", type=KINDS.CPU, max_compute_units=192)
LLVMPIPE = device("llvmpipe (LLVM 15.0.6, 256 bits)", "rusticl", max_compute_units=128)
OCLGRIND = device("Oclgrind Simulator", "Oclgrind", type=KINDS.CPU | KINDS.GPU | KINDS.ACCELERATOR)


@pytest.fixture
def machine(monkeypatch):
    """Gives this process a platform for each device. None is a driver without its hardware."""

    def platform(own):
        def get_devices():
            if own is None:
                raise cl.LogicError("DEVICE_NOT_FOUND")
            return [own]

        return SimpleNamespace(name=own.platform.name if own else "Empty", get_devices=get_devices)

    def install(*devices):
        def get_platforms():
            if not devices:
                raise cl.LogicError("PLATFORM_NOT_FOUND_KHR")
            return list(map(platform, devices))

        monkeypatch.setattr(cl, "get_platforms", get_platforms)
        opencl._devices.cache_clear()

    monkeypatch.delenv("TEGULA_GPU_DEVICE", raising=False)
    yield install
    opencl._devices.cache_clear()
