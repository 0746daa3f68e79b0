"""Arrays in files: .npy, .npz, safetensors or raw bytes, typed by the signature."""

import argparse
import io
import math
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from ..dialects.program.signature import Port, bind_expressions, bind_shape, conform
from ..support.errors import TegulaError, unknown
from ..support.storage.files import read_bytes, write_bytes
from ..support.storage.tensor_files import from_safetensors, to_safetensors
from ..support.tensors.arrays import raw_bytes
from ..support.tensors.elements import Array, Element, TensorSpec

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_CONTAINERS = (".npz", ".safetensors")


def _pick(names: list[str], port: Port) -> str:
    if port.name not in names and len(names) != 1:
        raise TegulaError(f"it has no array called {port.name!r}, only: {', '.join(names)}")
    return port.name if port.name in names else names[0]


def _from_numpy(data: bytes, port: Port) -> Array:
    if not data.startswith((b"\x93NUMPY", b"PK")):
        raise TegulaError("this is not a NumPy file")
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        array: Array = loaded[_pick(loaded.files, port)] if data.startswith(b"PK") else loaded
    except TegulaError:
        raise
    except Exception as error:  # Of many kinds: from zip, zlib, and the parser of the header.
        raise TegulaError(f"this NumPy file cannot be read: {error}") from None
    forgot_type = array.dtype.kind == "V" and array.dtype.itemsize == port.element.size
    return array.view(port.dtype) if forgot_type else array  # As it does for bf16.


def _from_safetensors(data: bytes, port: Port) -> Array:
    arrays = from_safetensors(data)
    return arrays[_pick(list(arrays), port)]


def _from_raw(data: bytes, port: Port) -> Array:
    shape = [extent for extent in port.shape if isinstance(extent, int)]
    if len(shape) < len(port.shape):
        raise TegulaError(f"raw bytes have no shape, so give --dim for each name in {port}")
    if len(data) != (needed := math.prod(shape) * port.element.size):
        raise TegulaError(f"it has {len(data)} bytes, but {port} has {needed}")
    return np.frombuffer(data, port.dtype).reshape(shape)


def read_array(path: Path, port: Port) -> Array:
    """From a container, the array with the port's name, or else the only one."""
    readers = {".npy": _from_numpy, ".npz": _from_numpy, ".safetensors": _from_safetensors}
    try:
        return readers.get(path.suffix.lower(), _from_raw)(read_bytes(path), port)
    except TegulaError as error:
        raise error.at(str(path)) from None


def require_room(path: Path, count: int) -> None:
    """Only a container holds several arrays."""
    if count != 1 and path.suffix.lower() not in _CONTAINERS:
        raise TegulaError(f"there are {count} outputs, so use .npz or .safetensors", str(path))


def _save(stream: IO[bytes], array: Array) -> None:
    """f8E5M2 would be written as a float of one byte, which NumPy cannot read back."""
    np.save(stream, array.view("V1") if Element.of(array.dtype).is_narrow else array)


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    require_room(path, len(arrays))
    stream = io.BytesIO()
    match path.suffix.lower():
        case ".npz":  # Written by hand, since `np.savez` reserves some names for itself.
            with zipfile.ZipFile(stream, "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        _save(member, array)
        case ".safetensors":
            stream.write(to_safetensors(arrays))
        case ".npy":
            _save(stream, next(iter(arrays.values())))
        case _:
            stream.write(raw_bytes(*arrays.values()).data)
    write_bytes(path, stream.getvalue())


def read_arrays(
    what: str, files: Iterable[tuple[str, str]], ports: Sequence[Port]
) -> dict[str, Array]:
    by_name = {port.name: port for port in ports}
    arrays: dict[str, Array] = {}
    for name, file in files:
        if name not in by_name:
            raise unknown(what, name, by_name)
        if name in arrays:
            raise TegulaError(f"{what} '{name}' is given twice")
        arrays[name] = read_array(Path(file), by_name[name])
    return arrays


def read_inputs(
    files: Sequence[tuple[str, str]], inputs: Sequence[Port], dims: dict[str, int]
) -> dict[str, Array]:
    """The arrays of `--input`, in the types of the `inputs`. Their shapes add to `dims`."""
    declared = [port.given(dims) for port in inputs]
    given = read_arrays("input", files, declared)
    for port in (port for port in declared if port.name in given):
        try:
            bind_shape(port, given[port.name].shape, dims)
            given[port.name] = conform(port, given[port.name])
        except TegulaError as error:
            raise error.at(dict(files)[port.name]) from None
    if any(port.expressions for port in declared) and len(given) == len(declared):
        bind_expressions(declared, [given[port.name].shape for port in declared], dims)
    return given


def inputs_for_checks(files: Sequence[tuple[str, str]], module: "ModuleOp") -> dict[str, Array]:
    if not files:
        return {}
    from ..driver.checking.given import checked_ports

    return read_inputs(files, checked_ports(module), {})


def inputs_to_draw(
    options: argparse.Namespace, needed: Iterable[str], given: Collection[str]
) -> list[str]:
    """The names that have no file. Beside real inputs, those were most likely forgotten."""
    missing = [name for name in needed if name not in given]
    if missing and given and not options.random_inputs:
        names = ", ".join(map(repr, missing))
        hint = "give each with --input NAME=FILE, or have them made up with --random-inputs"
        raise TegulaError(f"some inputs are given, but not {names}", notes=[hint])
    return missing


def drawn_rows(names: Sequence[str], seed: int) -> list[tuple[str, str]]:
    """The line of a report that says which inputs were made up."""
    return [("inputs", f"random, from seed {seed}: {', '.join(names)}")] if names else []


def describe(outputs: Mapping[str, Array]) -> dict[str, str]:
    return {name: str(TensorSpec.of(array)) for name, array in outputs.items()}
