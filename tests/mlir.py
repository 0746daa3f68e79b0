"""MLIR's own tools, as judges of vector IR."""

import shutil
import subprocess

import numpy as np
import pytest

from tegula.support.corrections.printer import to_text

OPT = shutil.which("mlir-opt-19")
RUNNER = shutil.which("mlir-cpu-runner-19")
needs_mlir = pytest.mark.skipif(not (OPT and RUNNER), reason="needs mlir-19-tools")

TO_LLVM = [
    "--convert-scf-to-cf",
    "--arith-expand",
    "--convert-vector-to-llvm",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def output_of(command, text):
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[:4000]
    return done.stdout


def mlir_opt(text, *options):
    """It refuses any op that is not upstream's."""
    return output_of([OPT, *options], text).decode()


def _program(kernel, arrays):
    """Calls `kernel` and then writes the bytes of all its arguments to the standard output."""
    data, before, after = [], [], []
    for n, (argument, array) in enumerate(zip(kernel.args, arrays, strict=True)):
        raw = f"memref<{array.nbytes}xi8>"
        content = f'dense<"0x{array.tobytes().hex()}">' if array.size else "uninitialized"
        data.append(f"memref.global @data{n} : {raw} = {content} {{alignment = 64}}")
        before += [
            f"%raw{n} = memref.get_global @data{n} : {raw}",
            f"%view{n} = memref.view %raw{n}[%start][] : {raw} to {argument.type}",
        ]
        after += [
            f"%at{n} = memref.extract_aligned_pointer_as_index %raw{n} : {raw} -> index",
            f"%size{n} = arith.constant {array.nbytes} : index",
            f"func.call @write(%stdout, %at{n}, %size{n}) : (i32, index, index) -> ()",
        ]
    views = ", ".join(f"%view{n}" for n in range(len(arrays)))
    return "\n".join([
        *data,
        "func.func private @write(i32, index, index)",
        to_text(kernel),
        "func.func @harness() {",
        "%start = arith.constant 0 : index",
        "%stdout = arith.constant 1 : i32",
        *before,
        f"func.call @{kernel.sym_name.data}({views}) : {kernel.function_type}",
        *after,
        "return }",
    ])  # fmt: skip


def run_with_mlir(kernel, arrays):
    """What `arrays` would hold after `kernel`, as MLIR lowers it and its runner computes it."""
    lowered = mlir_opt(_program(kernel, arrays), *TO_LLVM)
    output = output_of([RUNNER, "-e", "harness", "--entry-point-result=void"], lowered)
    ends = np.cumsum([array.nbytes for array in arrays])
    assert len(output) == ends[-1]
    return [
        np.frombuffer(output[end - array.nbytes : end], array.dtype).reshape(array.shape)
        for array, end in zip(arrays, ends, strict=True)
    ]
