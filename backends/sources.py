"""The parts of Tegula that decide the code of its own targets, to which certificates are bound."""

from pathlib import Path

_ROOT = Path(__file__).parents[1]

_HOST = [
    *[
        "support/devices/abi.py",
        "support/maths/affine.py",
        "support/maths/constraints.py",
        "support/maths/injectivity.py",
        "support/maths/row_major.py",
        "support/maths/winograd.py",
        "support/tensors/elements.py",
    ],
    *[
        "support/maths/shapes.py",
        "support/sizes",
        "support/ir/size_attributes.py",
        "support/devices/cpu.py",
    ],
    *["dialects/ccuo", "dialects/tile", "dialects/vector", "dialects/task", "dialects/program"],
    *["passes/graph", "passes/loop", "passes/task", "passes/targets", "passes/conversion.py"],
    *["lowering/from_python", "lowering/ccuo_to_tile", "lowering/to_llvm"],
    *["lowering/tile_to_vector", "passes/vector", "passes/cse.py"],
    *["passes/gpu/__init__.py", "passes/gpu/phases.py"],  # `tile-to-vector` imports these.
    *[
        "lowering/from_users",
        "lowering/from_linalg/steps.py",
        "lowering/from_stablehlo/__init__.py",
    ],
    *["backends/runtime/objects.py", "backends/runtime/calls.py", "backends/cpu"],
]
_ARRAY = [
    *["support/devices/npu.py", "support/devices/aie2.toml", "support/maths/routing.py"],
    *["dialects/aie", "passes/aie", "lowering/tile_to_aie", "lowering/npu_offload", "backends/npu"],
]

CPU_SOURCES = [_ROOT / name for name in _HOST]


def npu_sources(name: str) -> list[Path]:
    """The simulator runs the cores' kernels as host code, so all that decides those counts too."""
    return [*CPU_SOURCES, *(_ROOT / each for each in (*_ARRAY, f"support/devices/{name}.toml"))]


# What the GPU shares with the host is left to the certificate of `cpu`.
_GPU = [
    *["support/devices/gpu.py", "support/devices/gpu_abi.py", "support/maths/known_integers.py"],
    *["support/maths/known_integers.py", "dialects/vector/gpu.py", "dialects/vector/grids.py"],
    *["lowering/tile_to_vector/launches.py", "lowering/tile_to_vector/assertions.py"],
    *["passes/gpu", "lowering/to_opencl", "backends/gpu"],
]
GPU_SOURCES = [_ROOT / name for name in _GPU]
