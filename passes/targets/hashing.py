"""The hashes that bind a certificate to a back end's source."""

import ast
import functools
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

from ...support.storage.cache import kernel_cache
from ...support.storage.files import read_bytes
from .declaration import Target


def _texts(target: Target) -> Iterator[tuple[Path, bytes]]:
    for path in map(Path, target.sources):
        for file in path.rglob("*.py") if path.is_dir() else [path]:
            yield file, read_bytes(file).replace(b"\r\n", b"\n")


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _joint_hash(digests: Iterable[bytes]) -> str:
    return f"sha256:{_digest(b''.join(sorted(digests))).hex()}"


def source_hash(target: Target) -> str:
    """Of the files' texts, so it depends neither on their place nor on their line ends."""
    return _joint_hash(_digest(text) for _, text in _texts(target))


def syntax_hash(target: Target) -> str:
    """Of their syntax trees, without comments, docstrings or layout."""
    texts = _texts(target)
    return _joint_hash(_syntax_digest(x) if f.suffix == ".py" else _digest(x) for f, x in texts)


@functools.cache
def _syntax_digest(text: bytes) -> bytes:
    """Parsing all of Tegula takes a second, so each text is parsed once on a machine."""
    cache, key = kernel_cache(), _digest(read_bytes(Path(__file__)) + text).hex()
    if cache and (known := cache.get(key)):
        return known
    with suppress(SyntaxError, ValueError):
        text = _spelled(ast.parse(text)).encode()
    if cache:
        cache.put(key, _digest(text))
    return _digest(text)


def _spelled(node: object) -> str:
    """Unlike `ast.dump`, the same in every Python, since the fields that they add are empty."""
    match node:
        case ast.Constant(value):
            return ascii(value)
        case ast.JoinedStr(values):  # Some versions leave empty texts between the parts.
            parts = [x for x in values if not isinstance(x, ast.Constant) or x.value]
            return f"JoinedStr({_spelled(parts)})"
        case ast.AST():
            fields = ((name, _spelled(value)) for name, value in ast.iter_fields(node))
            return f"{type(node).__name__}({' '.join(f'{n}={x}' for n, x in fields if x)})"
        case list():
            return ",".join(_spelled(x) for x in cast(list[object], node) if not _is_docstring(x))
        case _:
            return "" if node is None else ascii(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
