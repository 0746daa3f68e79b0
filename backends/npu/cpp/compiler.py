"""Compiles kernels into shared libraries, and the program that runs them, through the cache."""

import codecs
import functools
import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ....support.devices.npu import Npu
from ....support.errors import TegulaError
from ....support.storage.cache import kernel_cache, key_of
from .assembly import instrumented
from .diagnostics import HOME, compile_error
from .sources import CppSource

_ARCHITECTURES = {"npu1": 20, "npu2": 21}
_COMMON = "-std=c++20", "-w", "-fPIC", "-U_FORTIFY_SOURCE"
_COPIES = "memcpy", "memmove", "memset"
_KERNELS = (
    *("-O1", "-gdwarf-4", "-g1", "-fno-threadsafe-statics", "-fdiagnostics-color=never"),
    *("-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fsigned-char"),
    *("-fstack-protector-strong", "-fdata-sections"),
    *(["-mno-red-zone"] if platform.machine() == "x86_64" else []),  # For assembly.py's calls.
    # The sanitizers only call functions at each access, which host/main.cpp defines.
    "-fsanitize=thread,bounds,object-size,integer-divide-by-zero,return",
    *(f"-fno-builtin-{name}" for name in _COPIES),
)
_FOR_GCC = (
    *("-fpermissive", "-fno-gnu-unique", "-fno-semantic-interposition"),
    "--param=tsan-instrument-func-entry-exit=0",
)
_FOR_CLANG = (
    *("-mllvm", "-tsan-instrument-func-entry-exit=0"),
    *("-mllvm", "-tsan-instrument-read-before-write=1"),
    # Like code from several lines, once merged, has no line for a message.
    *("-mllvm", "-simplifycfg-sink-common=false", "-mllvm", "-simplifycfg-hoist-common=false"),
    *("-mllvm", "-enable-tail-merge=false"),
)
_LIBRARY = "-shared", "-Wl,-Bsymbolic,-z,lazy", *(f"-Wl,--wrap={name}" for name in _COPIES)
_WITHOUT_COMPILER = (
    "it is optional, and only this needs it: install g++ or clang++, or name one in CXX",
    "or give Python stand-ins with --kernels FILE.py, or use --stub-kernels",
)


@dataclass(frozen=True, eq=False)
class KernelLibrary:
    """A compiled source. Symbols map to their names as C++ writes them."""

    source: CppSource
    binary: bytes
    defined: Mapping[str, str]
    undefined: Mapping[str, str]

    def signature(self, name: str) -> str:
        match = re.search(rb"\x01%b (\w+)\x01" % re.escape(name.encode()), self.binary)
        assert match
        return match[1].decode()


def _run(command: Sequence[str], text: str = "") -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"LC_ALL": "C"}
    try:
        return subprocess.run(
            command, input=text, capture_output=True, errors="replace", env=environment
        )
    except (OSError, ValueError) as error:
        raise TegulaError(f"cannot run {command[0]} for the C++ kernels: {error}") from None


@functools.cache
def _version(command: tuple[str, ...]) -> str:
    return _run([*command, "--version"]).stdout


def _compiler() -> tuple[str, ...]:
    try:
        command = tuple(shlex.split(os.environ.get("CXX", ""))) or ("c++",)
    except ValueError as error:
        raise TegulaError(f"cannot split CXX: {error}") from None
    if not shutil.which(command[0]):
        message = f"C++ kernels need a C++ compiler, and '{command[0]}' is not installed"
        raise TegulaError(message, notes=_WITHOUT_COMPILER)
    return command


def _cached(
    text: str, flags: Sequence[str], subject: Path, finish: Callable[[str, Path], bytes]
) -> bytes:
    """What `finish` makes of the assembly, in a folder. The key has all the included files."""

    def compiled(mode: str) -> str:
        options = *_COMMON, f"-I{HOME / 'include'}", *flags, mode, "-o", "-"
        result = _run([*compiler, *options, "-x", "c++", "-"], text)
        if result.returncode:
            raise compile_error(result.stderr, subject, shlex.join(compiler))
        return result.stdout

    compiler, cache = _compiler(), kernel_cache()
    digest = hashlib.sha256(compiled("-E").encode()).hexdigest()
    key = key_of("c++", compiler, _version(compiler), flags, digest)
    if cache and (data := cache.get(key)):
        return data
    with tempfile.TemporaryDirectory(prefix="tegula-") as folder:
        data = finish(compiled("-S"), Path(folder))
    if cache:
        cache.put(key, data)
    return data


def _made(output: Path, *arguments: str, text: str = "") -> Path:
    """By the assembler or the linker."""
    result = _run([*_compiler(), *arguments, "-o", str(output)], text)
    if result.returncode or not output.exists():
        message = f"{shlex.join(_compiler())} cannot assemble and link the C++ kernels"
        raise TegulaError(message, notes=result.stderr.splitlines()[:5])
    return output


def _assembled(assembly: str, folder: Path) -> str:
    return str(_made(folder / "code.o", "-c", "-x", "assembler", "-", text=assembly))


def _program(assembly: str, folder: Path) -> bytes:
    flags = "-rdynamic", "-ldl", "-lstdc++"
    return _made(folder / "program", _assembled(assembly, folder), *flags).read_bytes()


def _library(assembly: str, folder: Path) -> bytes:
    """A line with its symbols, and then the library."""
    object_file = _assembled(instrumented(assembly), folder)

    def names(*flags: str) -> list[str]:
        listed = _run(["nm", "-gp", *flags, object_file])
        if listed.returncode:
            raise TegulaError("nm cannot read the C++ kernels", notes=listed.stderr.splitlines())
        return re.findall(r"^[0-9a-f ]+ [A-Za-z] (.+)$", listed.stdout, re.MULTILINE)

    kinds = "--defined-only", "--undefined-only"
    symbols = [dict(zip(names(kind), names(kind, "-C"), strict=True)) for kind in kinds]
    library = _made(folder / "library.so", object_file, *_LIBRARY)
    return json.dumps(symbols).encode() + b"\n" + library.read_bytes()


def compile_source(
    source: CppSource,
    npu: Npu,
    defines: Mapping[str, str] | None = None,
    kernels: Mapping[str, str] | None = None,
) -> KernelLibrary:
    """`kernels` has the C++ types of those that may be called. The source's own defines win."""
    if source.path.read_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise TegulaError("compilers cannot read UTF-16; save it as UTF-8", str(source.path))
    architecture = _ARCHITECTURES[npu.name.partition("_")[0]]
    macros = {"__AIE_ARCH__": architecture, "__AIEARCH__": architecture, "__AIENGINE__": 2}
    macros = {**macros, "__TEGULA__": 1, **(defines or {}), **dict(source.defines)}
    for name, value in macros.items():
        if not re.fullmatch(r"[A-Za-z_]\w*(\(.*\))?=.*(?<!\\)", f"{name}={value}"):
            raise TegulaError(f"cannot define the macro {name!r} as {value!r}")
    # The user's come after our headers, in which a name such as N means something else.
    early = [name for name in macros if name.startswith(("_", "AIE_API_"))]
    lines = [
        "#include <string.h>",
        *(f"#define __builtin_{name} ::{name}" for name in _COPIES),
        f'#include "{HOME / "host" / "entry.hpp"}"',
        f'#include "{HOME / "host" / "tables.hpp"}"',
        "TEGULA_ANNOUNCE_TABLES",
        "#include <tegula/prelude.hpp>",
        *(f"#define {name} {value}" for name, value in macros.items() if name not in early),
        f'#include "{source.path}"',
        *(f"#undef {x}\nTEGULA_ENTRY({x}, {type})" for x, type in sorted((kernels or {}).items())),
    ]
    flags = [
        *_KERNELS,
        *(_FOR_CLANG if "clang" in _version(_compiler()) else _FOR_GCC),
        *(f"-D{name}={macros[name]}" for name in early),
        *(f"-I{path}" for path in source.include_dirs),
    ]
    try:
        compiled = _cached("\n".join(lines), flags, source.path, _library)
    except TegulaError as error:
        if kernels and error.place == str(source.path):  # An open brace shows in what follows it.
            compile_source(source, npu, defines)
        raise
    symbols, _, binary = compiled.partition(b"\n")
    return KernelLibrary(source, binary, *json.loads(symbols))


@functools.cache
def host_program() -> bytes:
    """It serves the libraries of any compiler."""
    main = HOME / "host" / "main.cpp"
    return _cached(f'#include "{main}"', ["-O2"], main, _program)
