"""Whether a back end's certificates cover its source as that is now."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path

from ...backends.gate import Uncertified
from ...backends.interface import Target
from ...support.errors import TegulaError
from ...support.files import cache_directory, read_bytes
from .certificate import Certificate, read_certificate

UNCERTIFIED, TRUSTED_KEY = "TEGULA_UNCERTIFIED", "TEGULA_CERTIFICATE_KEY"

_log = logging.getLogger("tegula")


def source_hash(target: Target) -> str:
    """Of the files' texts, so it depends neither on their place nor on their line ends."""
    paths = map(Path, target.sources)
    files = (file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path]))
    texts = (read_bytes(file).replace(b"\r\n", b"\n") for file in files)
    digests = sorted(hashlib.sha256(text).digest() for text in texts)
    return f"sha256:{hashlib.sha256(b''.join(digests)).hexdigest()}"


def local_certificate(target: Target) -> Path:
    """Where `tegula certify` leaves its result for later compiles on this machine."""
    return cache_directory() / "certificates" / f"{target.name}.json"


def is_current(path: Path, target: Target) -> bool:
    with suppress(TegulaError):
        return read_certificate(path).source_hash == source_hash(target)
    return False


def _certificates(target: Target) -> list[Certificate]:
    paths = [Path(target.certificate)] if target.certificate else []
    with suppress(RuntimeError):  # A user without a home.
        paths.append(local_certificate(target))
    found: list[Certificate] = []
    for path in filter(Path.exists, paths):
        try:
            found.append(read_certificate(path, os.environ.get(TRUSTED_KEY) or None))
        except TegulaError as error:
            _log.warning("%s is not used: %s", error.place or path, error.message)
    return [each for each in found if each.target == target.name]


def uncertified(target: Target) -> Uncertified | None:
    """A kernel needs a full run of this source, and no failure in any run of it."""
    if target.stages is None or os.environ.get(UNCERTIFIED) == "1":
        return None
    if not (found := _certificates(target)):
        return Uncertified(target.name, "it has no certificate")
    now = source_hash(target)
    if not (current := [each for each in found if each.source_hash == now]):
        return Uncertified(target.name, "its source has changed since it was certified")
    failed = {name for each in current for failure in each.failures for name in failure.kernels}
    if not any(each.complete for each in current):
        reason = "it has failed certification" if failed else "it has had only a partial run"
        return Uncertified(target.name, reason)
    if failed:
        return Uncertified(target.name, "they have failed certification", " ".join(sorted(failed)))
    return None
