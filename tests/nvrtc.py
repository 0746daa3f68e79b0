"""NVIDIA's compiler for CUDA C, from its wheel. It needs no GPU."""

import ctypes
import functools
from importlib import metadata

import pytest

_WHEEL = "nvidia-cuda-nvrtc"


@functools.cache
def _library():
    try:
        files = metadata.files(_WHEEL)
    except metadata.PackageNotFoundError:
        pytest.skip(f"needs {_WHEEL}")
    paths = {
        file.name.partition(".")[0]: str(file.locate())
        for file in files
        if ".so" in file.name and ".alt" not in file.name
    }
    ctypes.CDLL(paths["libnvrtc-builtins"], ctypes.RTLD_GLOBAL)  # It would not find that itself.
    return ctypes.CDLL(paths["libnvrtc"])


def _text(program, what):
    library, size = _library(), ctypes.c_size_t()
    getattr(library, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(library, f"nvrtcGet{what}")(program, text)
    return text.value.decode()


def ptx_of(source, architecture="compute_80"):
    """It must compile without a warning."""
    library, program = _library(), ctypes.c_void_p()
    library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None)
    try:
        options = [b"--fmad=false", f"--gpu-architecture={architecture}".encode()]
        status = library.nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(*options))
        assert (status, log := _text(program, "ProgramLog")) == (0, ""), log
        return _text(program, "PTX")
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))
