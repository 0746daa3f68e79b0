"""Whether a back end's certificates cover its source as that is now."""

import functools
import glob
import hashlib
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...support.errors import TegulaError
from ...support.storage.files import cache_directory
from .certificate import Certificate, read_certificate
from .choice import device_of
from .declaration import Target
from .gate import Uncertified
from .hashing import source_hash, syntax_hash

UNCERTIFIED, TRUSTED_KEY = "TEGULA_UNCERTIFIED", "TEGULA_CERTIFICATE_KEY"

_ROOT = Path(__file__).parents[2]
_log = logging.getLogger("tegula")


def local_certificate(target: Target, device: str | None = None) -> Path:
    """Where `tegula certify` leaves its result for later compiles: one for each device here."""
    own = f"@{hashlib.sha256(device.encode()).hexdigest()[:16]}" if device else ""
    return cache_directory() / "certificates" / f"{target.name}{own}.json"


def _local_paths(target: Target) -> list[Path]:
    try:
        path = local_certificate(target)
    except RuntimeError:  # A user without a home.
        return []
    return [path, *sorted(path.parent.glob(f"{glob.escape(target.name)}@*.json"))]


def covers(certificate: Certificate, target: Target) -> bool:
    """Whether it is of today's source, give or take comments and layout."""
    if certificate.source_hash == source_hash(target):
        return True
    return bool(certificate.syntax_hash) and certificate.syntax_hash == syntax_hash(target)


def is_current(path: Path, target: Target) -> bool:
    with suppress(TegulaError):
        return covers(read_certificate(path), target)
    return False


def _shipped_paths(target: Target) -> list[Path]:
    return [Path(target.certificate)] if target.certificate else []


def _read(target: Target, paths: Iterable[Path]) -> dict[Path, Certificate]:
    found: dict[Path, Certificate] = {}
    for path in filter(Path.exists, paths):
        try:
            found[path] = read_certificate(path, os.environ.get(TRUSTED_KEY) or None)
        except TegulaError as error:
            _log.warning("%s is not used: %s", error.place or path, error.message)
    return {path: each for path, each in found.items() if each.target == target.name}


def _certificates(target: Target, choice: str | None) -> dict[Path, Certificate]:
    """The shipped one and this machine's, but for those in which another device has failed."""
    local = _read(target, _local_paths(target))
    if any(each.device and each.failures for each in local.values()):
        with suppress(TegulaError):  # Without a driver, any of them may be meant.
            if device := device_of(target, choice):
                own = device.identity
                local = {path: x for path, x in local.items() if x.device == own or not x.failures}
    return _read(target, _shipped_paths(target)) | local


def certified_here(target: Target) -> list[Certificate]:
    """This machine's certificates of today's source."""
    return [each for each in _read(target, _local_paths(target)).values() if covers(each, target)]


def passed_here(target: Target) -> list[Certificate]:
    return [each for each in certified_here(target) if each.complete and not each.failures]


def has_passed_anywhere(target: Target) -> bool:
    found = _read(target, [*_shipped_paths(target), *_local_paths(target)]).values()
    return any(each.complete and not each.failures and covers(each, target) for each in found)


def _is_in_checkout(path: Path) -> bool:
    """Whether it is a file of Tegula's source tree, as opposed to an installed package."""
    is_own = path.is_relative_to(_ROOT / "backends")
    return is_own and (_ROOT / "pyproject.toml").exists()


@functools.cache
def _remind_to_certify(name: str, has_devices: bool) -> None:
    stale = f"this checkout has edits that the certificate of '{name}' does not cover"
    goal = f"certify-{name}" if has_devices else "certify"
    _log.warning("%s; tier 3 stays in use, and 'make %s' renews it", stale, goal)


def uncertified(target: Target, choice: str | None = None) -> Uncertified | None:
    """A kernel needs a full run of this source, and no failure in any run of it.

    A contributor's checkout goes by the certificate that it ships, even after an edit. Otherwise
    each edit would take away the very kernels that it is meant to change.
    """
    if target.stages is None or os.environ.get(UNCERTIFIED) == "1":
        return None
    if not (found := _certificates(target, choice)):
        return Uncertified(target.name, "it has no certificate")
    current = [each for each in found.values() if covers(each, target)]
    shipped = [each for path, each in found.items() if _is_in_checkout(path)]
    if shipped and not any(each.complete for each in current):
        _remind_to_certify(target.name, bool(target.devices))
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
