"""Ed25519 signatures inside a file, which are checked without parsing any of it.

A signed file has `ed25519:` and 128 hexadecimal digits within its last bytes. They sign the SHA-256
of all the other bytes. Keys are PEM files, as OpenSSL writes them.
"""

import hashlib
import importlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import TegulaError, require
from .files import read_bytes

KeyFile: TypeAlias = str | os.PathLike[str]
Signer: TypeAlias = Callable[[memoryview], None]

BLANK = "ed25519:" + "0" * 128  # What a writer leaves for `sign` to fill.
_SIGNATURE = re.compile(rb"ed25519:([0-9a-f]{128})")
_TAIL_BYTES = len(BLANK) + 8
_CONTEXT = b"tegula signed file\0"  # So that what the key signs elsewhere cannot pass for this.


def _library(name: str) -> Any:
    try:
        return importlib.import_module(f"cryptography.{name}")
    except ImportError:
        raise TegulaError("signatures need cryptography: pip install 'tegula[sign]'") from None


def _key(path: KeyFile, kind: str) -> Any:
    require(path, str | os.PathLike, "a key must be the path of a PEM file")
    pem, data = _library("hazmat.primitives.serialization"), read_bytes(Path(path))
    expected = getattr(_library("hazmat.primitives.asymmetric.ed25519"), f"Ed25519{kind}Key")
    try:
        is_public = kind == "Public"
        key = pem.load_pem_public_key(data) if is_public else pem.load_pem_private_key(data, None)
    except (ValueError, TypeError, _library("exceptions").UnsupportedAlgorithm):
        key = None
    if not isinstance(key, expected):
        message = f"this is not an Ed25519 {kind.lower()} key in PEM form, without a password"
        raise TegulaError(message, str(path))
    return key


def _digits(data: memoryview) -> slice | None:
    start = max(len(data) - _TAIL_BYTES, 0)
    found = _SIGNATURE.search(bytes(data[start:]))
    return slice(start + found.start(1), start + found.end(1)) if found else None


def _message(data: memoryview, digits: slice) -> bytes:
    digest = hashlib.sha256(data[: digits.start])
    digest.update(data[digits.stop :])
    return _CONTEXT + digest.digest()


def signer(key: KeyFile) -> Signer:
    """What fills in the signature of a file's bytes, which end in `BLANK` or an older one."""
    private = _key(key, "Private")

    def sign(data: memoryview) -> None:
        digits = _digits(data)
        assert digits
        data[digits] = private.sign(_message(data, digits)).hex().encode()

    return sign


def verify(data: memoryview, trusted_key: KeyFile, name: str) -> None:
    public = _key(trusted_key, "Public")
    if not (digits := _digits(data)):
        raise TegulaError("a trusted key is required, but the file is not signed", name)
    try:
        public.verify(bytes.fromhex(bytes(data[digits]).decode()), _message(data, digits))
    except _library("exceptions").InvalidSignature:
        message = f"the file has been altered, or was not signed with the key of {trusted_key}"
        raise TegulaError(message, name) from None
