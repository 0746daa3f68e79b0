"""Finds OpenCL's devices, and reads what each says of itself."""

import ctypes
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ...support.devices.gpu import FP64, ROUNDED_DIVIDE_SQRT, SUBNORMALS, Gpu, nvidia_features
from ...support.devices.listing import DeviceInfo
from ...support.errors import TegulaError
from ...support.python.forking import importing

POCL = "PoCL"
_KINDS = "gpu", "accelerator", "cpu", "simulator"  # From the best on.
_WITHOUT_A_DEVICE = "to compile for another machine, name a description: --device generic or sm_80"
_DRIVERS = (
    "install the vendor's: on Debian nvidia-opencl-icd, intel-opencl-icd or rocm-opencl-icd",
    "pocl-opencl-icd runs the same programs on the CPU",
)
_VENDORS, _NVIDIA_LIBRARY = Path("/etc/OpenCL/vendors"), "libnvidia-opencl.so.1"

# A CPU's driver allows thousands of threads and megabytes, which no schedule has a use for.
_MOST_THREADS, _MOST_LOCAL_BYTES = 1024, 64 * 1024

_log = logging.getLogger("tegula")


def pyopencl() -> Any:
    """The module, or an error that says how to get it."""
    try:
        with importing():
            import pyopencl
    except ImportError as error:
        is_absent = error.name == "pyopencl"
        problem = "needs pyopencl" if is_absent else f"cannot load pyopencl ({error})"
        message = f"the target 'gpu' {problem}: pip install 'tegula[gpu]'"
        raise TegulaError(message, notes=[_WITHOUT_A_DEVICE]) from None
    return pyopencl


def found_devices() -> list[Any]:
    """pyopencl's devices that can build programs, from the best on. There is at least one."""
    cl = pyopencl()
    try:
        platforms: list[Any] = cl.get_platforms()
    except cl.Error:
        platforms = []
    devices = [device for platform in platforms for device in _usable_devices(platform)]
    unregistered = _unregistered_driver(platforms)
    if not devices:
        names = ", ".join(platform.name.strip() for platform in platforms)
        problem = f"OpenCL has no device in its drivers ({names})" if platforms else None
        notes = [*([unregistered] if unregistered else _DRIVERS), _WITHOUT_A_DEVICE]
        raise TegulaError(problem or "this machine has no OpenCL driver", notes=notes)
    if unregistered:
        _log.warning("%s", unregistered)
    return sorted(devices, key=_rank)


def _usable_devices(platform: Any) -> list[Any]:
    try:
        return [
            each for each in platform.get_devices() if each.available and each.compiler_available
        ]
    except pyopencl().Error:  # A driver without its hardware must not hide the others.
        return []


def _unregistered_driver(platforms: Sequence[Any]) -> str | None:
    """A container often has NVIDIA's library, but not the file through which OpenCL finds it."""
    vendors = Path(os.environ.get("OCL_ICD_VENDORS") or _VENDORS)
    is_known = any("NVIDIA" in x.name for x in platforms) or any(vendors.glob("*nvidia*.icd"))
    if is_known or (platforms and vendors != _VENDORS):  # The user has chosen the drivers.
        return None
    try:
        ctypes.CDLL(_NVIDIA_LIBRARY)
    except OSError:
        return None
    advice = f"write {_NVIDIA_LIBRARY} into {_VENDORS / 'nvidia.icd'}, or set OCL_ICD_VENDORS to it"
    return f"NVIDIA's driver is installed but not registered: {advice}"


def kind_of(device: Any) -> str:
    """A simulator such as Oclgrind claims to be of every kind, and Mesa's llvmpipe to be a GPU."""
    kinds = pyopencl().device_type
    if device.type & kinds.CPU:
        return "simulator" if device.type & kinds.GPU else "cpu"
    if any(name in device.name.lower() for name in ("llvmpipe", "swiftshader", "basic render")):
        return "cpu"
    return "gpu" if device.type & kinds.GPU else "accelerator"


def _rank(device: Any) -> tuple[int, bool, int]:
    """By kind, then cards before what shares the host's memory, and then by size."""
    size = device.max_compute_units * device.max_clock_frequency
    return _KINDS.index(kind_of(device)), bool(device.host_unified_memory), -size


def description_of(device: Any) -> Gpu:
    extensions, config = device.extensions.split(), pyopencl().device_fp_config
    offered = {
        FP64: "cl_khr_fp64" in extensions,
        SUBNORMALS: device.single_fp_config & config.DENORM,
        ROUNDED_DIVIDE_SQRT: device.single_fp_config & config.CORRECTLY_ROUNDED_DIVIDE_SQRT,
    }
    features, subgroup = [name for name, has in offered.items() if has], Gpu.subgroup_threads
    if "cl_nv_device_attribute_query" in extensions and "NVIDIA" in device.platform.name:
        capability = 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv
        features, subgroup = [*features, *nvidia_features(capability)], device.warp_size_nv
    elif "cl_amd_device_attribute_query" in extensions and kind_of(device) == "gpu":
        subgroup = device.wavefront_width_amd
    return Gpu(
        device.name.strip(),
        device.max_compute_units,
        min(threads_of(device), _MOST_THREADS),
        subgroup,
        min(device.local_mem_size, _MOST_LOCAL_BYTES),
        " ".join(features),
    )


def threads_of(device: Any) -> int:
    """The most in a work-group of one dimension."""
    return min(device.max_work_group_size, device.max_work_item_sizes[0])


def listing_of(device: Any, description: Gpu, peak: Callable[[], tuple[str, float]]) -> DeviceInfo:
    platform, version = platform_name(device), device.driver_version.strip()
    return DeviceInfo(
        name=description.name,
        kind=kind_of(device),
        driver=version if platform in version else f"{platform} {version}",
        memory_bytes=device.global_mem_size,
        limits={
            "compute_units": description.compute_units,
            "threads": threads_of(device),
            "local_bytes": device.local_mem_size,
            "buffer_bytes": device.max_mem_alloc_size,
        },
        features=tuple(description.features.split()),
        peak=peak,
    )


def platform_name(device: Any) -> str:
    return device.platform.name.strip().replace("Portable Computing Language", POCL)
