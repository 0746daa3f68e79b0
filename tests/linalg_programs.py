"""Runs `linalg` and loop nests with Tegula, and with MLIR's own tools as the judge."""

import re
from pathlib import Path

import numpy as np
import pytest
from mlir import RUNNER, TO_LLVM, mlir_opt, needs_mlir, output_of

import tegula
from tegula.driver.text import read_text
from tegula.support.tensors.elements import Element

_TO_BUFFERS = [
    "--convert-elementwise-to-linalg",
    "--empty-tensor-to-alloc-tensor",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops",
]
_TO_LOOPS = [
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
]
_TYPE = r"(?:tensor|memref)<\w*(?:\?\w*)*(?:, strided<[^>]*>)?>|\w+"


def with_mlir(test):
    return pytest.mark.full(needs_mlir(test))


def module_of(text):
    return read_text(text, "test.mlir", Path())


def operators_of(text):
    """The ops of the graph once its kernels are raised, other than views and constants."""
    module = tegula.apply(module_of(text), "convert-inputs,raise-kernels")
    names = {op.name.removeprefix("ccuo.") for op in module.walk() if "ccuo." in op.name}
    return names - {"broadcast", "constant", "reshape", "slice", "transpose"}


def signature(text):
    """The types of the arguments and of the results of the last function."""
    header = re.findall(r"func\.func @\w+\((.*?)\)\s*(?:->\s*(.*?))?\s*\{", text, re.S)[-1]
    return re.findall(rf":\s*({_TYPE})", header[0]), re.findall(_TYPE, header[1])


def element_of(type):
    name = re.search(r"(index|b?f\d+|u?i\d+)(?:[>,]|$)", type)[1]
    return Element.named(name.replace("index", "i64"))


def shape_of(type, size=7):
    return tuple(size if x == "?" else int(x) for x in re.findall(r"(?<=[<x])(\d+|\?)(?=x)", type))


def random_arrays(text, rng):
    """Floats are small multiples of a quarter, so that most sums are exact in any order."""

    def draw(type):
        element, shape = element_of(type), shape_of(type)
        if element.is_float:
            return np.asarray(rng.integers(-8, 9, shape) / 4).astype(element.dtype)
        high = 2 if element.bits == 1 else 128
        return np.asarray(rng.integers(0 if element.bits == 1 else -high, high, shape)).astype(
            element.dtype
        )

    return [draw(type) for type in signature(text)[0]]


def by_tegula(text, arrays, target="cpu", **options):
    """Each buffer afterwards, and then each result."""
    arguments, results = signature(text)
    names = re.findall(r"%(\w+)\s*:", re.findall(r"func\.func @\w+\((.*?)\)", text, re.S)[-1])
    given = dict(zip(names, arrays, strict=True))
    model = tegula.compile(module_of(text), target=target, **options)
    outputs = model.run({port.name: given[port.name] for port in model.inputs})
    buffers = [name for name, type in zip(names, arguments, strict=True) if "memref" in type]
    after = [outputs.pop(name, given[name]) for name in buffers]
    assert len(outputs) == len(results)
    return [*after, *outputs.values()]


def _static(type, shape, kind):
    element = re.search(r"(index|b?f\d+|u?i\d+)(?:[>,]|$)", type)[1]
    return f"{kind}<{''.join(f'{n}x' for n in shape)}{element}>"


def _harness(name, arguments, results, arrays):
    """Calls the function, and writes the bytes of `arrays` to the standard output."""
    data, before, after = [], [], []
    for n, (type, array) in enumerate(zip(arguments + results, arrays, strict=True)):
        raw, view = f"memref<{array.nbytes}xi8>", _static(type, array.shape, "memref")
        whole = _static(type, array.shape, "tensor")
        content = f'dense<"0x{array.tobytes().hex()}">' if array.size else "uninitialized"
        data.append(f"memref.global @data{n} : {raw} = {content} {{alignment = 64}}")
        before += [
            f"%raw{n} = memref.get_global @data{n} : {raw}",
            f"%view{n} = memref.view %raw{n}[%start][] : {raw} to {view}",
        ]
        ways_in = {
            "memref": f"%x{n} = memref.cast %view{n} : {view} to {type}",
            "tensor": f"%t{n} = bufferization.to_tensor %view{n} restrict : {view}\n"
            f"%x{n} = tensor.cast %t{n} : {whole} to {type}",
        }
        ways_out = {
            "memref": f"memref.copy %x{n}, %view{n} : {type} to {view}",
            "tensor": f"bufferization.materialize_in_destination %x{n} in restrict writable "
            f"%any{n} : ({type}, {type.replace('tensor', 'memref')}) -> ()",
        }
        if n < len(arguments):
            before.append(ways_in.get(type[:6], f"%x{n} = memref.load %view{n}[] : {view}"))
        else:
            if "tensor" in type:
                cast = f"memref.cast %view{n} : {view} to {type.replace('tensor', 'memref')}"
                after.append(f"%any{n} = {cast}")
            after.append(ways_out.get(type[:6], f"memref.store %x{n}, %view{n}[] : {view}"))
        after += [
            f"%at{n} = memref.extract_aligned_pointer_as_index %raw{n} : {raw} -> index",
            f"%size{n} = arith.constant {array.nbytes} : index",
            f"func.call @write(%stdout, %at{n}, %size{n}) : (i32, index, index) -> ()",
        ]
    values = [f"%x{n}" for n in range(len(arrays))]
    given, taken = ", ".join(values[: len(arguments)]), ", ".join(values[len(arguments) :])
    call = f"func.call @{name}({given}) : ({', '.join(arguments)}) -> ({', '.join(results)})"
    return "\n".join([
        *data,
        "func.func private @write(i32, index, index)",
        "func.func @harness() {",
        "%start = arith.constant 0 : index",
        "%stdout = arith.constant 1 : i32",
        *before,
        f"{taken} = {call}" if results else call,
        *after,
        "return }",
    ])  # fmt: skip


def by_mlir(text, arrays, like):
    """As `by_tegula`, which has given `like`. Only the shapes of `?` are taken from that."""
    arguments, results = signature(text)
    blanks = [np.zeros_like(x) for x in like[len(like) - len(results) :]]
    for type, blank in zip(results, blanks, strict=True):
        assert blank.dtype == element_of(type).dtype
    name, arrays = re.findall(r"func\.func @(\w+)", text)[-1], [*arrays, *blanks]
    functions = re.sub(r"(?s)\bmodule \{(.*)\}", r"\1", text)
    program = functions + "\n" + _harness(name, arguments, results, arrays)
    # A strided `memref.copy` would call a library that Debian does not ship.
    copy = r"memref\.copy (%\S+), (%\S+) : (.*) to (.*)", r"linalg.copy ins(\1 : \3) outs(\2 : \4)"
    program = re.sub(*copy, mlir_opt(program, *_TO_BUFFERS))
    command = [RUNNER, "-e", "harness", "--entry-point-result=void"]
    output = output_of(command, mlir_opt(program, *_TO_LOOPS, *TO_LLVM))
    ends = np.cumsum([array.nbytes for array in arrays])
    assert len(output) == ends[-1]
    kept = ["memref" in type for type in arguments] + [True] * len(results)
    return [
        np.frombuffer(output[end - array.nbytes : end], array.dtype).reshape(array.shape)
        for array, end, is_kept in zip(arrays, ends, kept, strict=True)
        if is_kept
    ]


def assert_alike(actual, expected, tolerance=0.0):
    assert len(actual) == len(expected)
    for a, b in zip(actual, expected, strict=True):
        b = np.asarray(b)
        assert a.shape == b.shape
        if Element.of(a.dtype).is_float:
            np.testing.assert_allclose(a.astype("f8"), b.astype("f8"), tolerance, tolerance)
        else:
            np.testing.assert_array_equal(a, b)


def check_against_mlir(text, arrays=None, tolerance=0.0, targets=("reference", "cpu")):
    arrays = random_arrays(text, np.random.default_rng(0)) if arrays is None else arrays
    results = [by_tegula(text, arrays, target) for target in targets]
    expected = by_mlir(text, arrays, results[0])
    for actual in results:
        assert_alike(actual, expected, tolerance)
