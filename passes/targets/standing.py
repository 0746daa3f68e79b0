"""Whether a back end's certificates cover its source as that is now."""

import functools
import logging
import os
from contextlib import suppress
from pathlib import Path

from ...support.errors import TegulaError
from ...support.storage.files import cache_directory
from .certificate import Certificate, read_certificate
from .declaration import Target
from .gate import Uncertified
from .hashing import source_hash, syntax_hash

UNCERTIFIED, TRUSTED_KEY = "TEGULA_UNCERTIFIED", "TEGULA_CERTIFICATE_KEY"

_ROOT = Path(__file__).parents[2]
_log = logging.getLogger("tegula")


def local_certificate(target: Target) -> Path:
    """Where `tegula certify` leaves its result for later compiles on this machine."""
    return cache_directory() / "certificates" / f"{target.name}.json"


def covers(certificate: Certificate, target: Target) -> bool:
    """Whether it is of today's source, give or take comments and layout."""
    if certificate.source_hash == source_hash(target):
        return True
    return bool(certificate.syntax_hash) and certificate.syntax_hash == syntax_hash(target)


def is_current(path: Path, target: Target) -> bool:
    with suppress(TegulaError):
        return covers(read_certificate(path), target)
    return False


def _certificates(target: Target) -> dict[Path, Certificate]:
    paths = [Path(target.certificate)] if target.certificate else []
    with suppress(RuntimeError):  # A user without a home.
        paths.append(local_certificate(target))
    found: dict[Path, Certificate] = {}
    for path in filter(Path.exists, paths):
        try:
            found[path] = read_certificate(path, os.environ.get(TRUSTED_KEY) or None)
        except TegulaError as error:
            _log.warning("%s is not used: %s", error.place or path, error.message)
    return {path: each for path, each in found.items() if each.target == target.name}


def _is_in_checkout(path: Path) -> bool:
    """Whether it is a file of Tegula's source tree, as opposed to an installed package."""
    is_own = path.is_relative_to(_ROOT / "backends")
    return is_own and (_ROOT / "pyproject.toml").exists()


@functools.cache
def _remind_to_certify(name: str) -> None:
    stale = f"this checkout has edits that the certificate of '{name}' does not cover"
    _log.warning("%s; tier 3 stays in use, and 'make certify' renews it", stale)


def uncertified(target: Target) -> Uncertified | None:
    """A kernel needs a full run of this source, and no failure in any run of it.

    A contributor's checkout goes by the certificate that it ships, even after an edit. Otherwise
    each edit would take away the very kernels that it is meant to change.
    """
    if target.stages is None or os.environ.get(UNCERTIFIED) == "1":
        return None
    if not (found := _certificates(target)):
        return Uncertified(target.name, "it has no certificate")
    current = [each for each in found.values() if covers(each, target)]
    shipped = [each for path, each in found.items() if _is_in_checkout(path)]
    if shipped and not any(each.complete for each in current):
        _remind_to_certify(target.name)
        current += shipped
    if not current:
        return Uncertified(target.name, "its source has changed since it was certified")
    failed = {name for each in current for failure in each.failures for name in failure.kernels}
    if not any(each.complete for each in current):
        reason = "it has failed certification" if failed else "it has had only a partial run"
        return Uncertified(target.name, reason)
    if failed:
        return Uncertified(target.name, "they have failed certification", " ".join(sorted(failed)))
    return None
