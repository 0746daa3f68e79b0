"""A certificate: what a back end was tried on, and how that went."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...support.errors import TegulaError
from ...support.storage.files import read_bytes, write_bytes
from ...support.storage.plain_data import from_plain, parse_json, to_plain
from ...support.storage.signing import BLANK, KeyFile, signer, verify

FORMAT = 1
FULL_RUN = 10_000  # Cases, at least.


@dataclass(frozen=True)
class CaseCount:
    """A case is one draw of inputs for a program: an operator or a graph, with its shapes."""

    suite: str
    subject: str
    type: str
    programs: int
    cases: int
    tier3_cases: int
    """Those that reached a kernel of the back end's own."""
    failures: int
    device_cases: int = 0
    host_cases: int = 0


@dataclass(frozen=True)
class Failure:
    """The first of a tally. `kernels` are the operators whose tier-3 kernels may be at fault."""

    suite: str
    subject: str
    type: str
    problem: str
    kernels: Sequence[str]


@dataclass(frozen=True)
class Speed:
    operator: str
    type: str
    shapes: str
    operations_per_second: float
    peak: str
    peak_operations_per_second: float
    floor: float | None

    def __post_init__(self) -> None:
        _require_positive(self.operations_per_second, self.peak_operations_per_second, self.floor)

    @property
    def share(self) -> float:
        return self.operations_per_second / self.peak_operations_per_second

    @property
    def verdict(self) -> str:
        if self.floor is None:
            return ""
        return f"{'meets' if self.share >= self.floor else 'misses'} the floor of {self.floor:.0%}"


@dataclass(frozen=True)
class Certificate:
    format: int
    target: str
    source_hash: str
    schema_version: int
    release: str
    machine: str
    simulated: bool
    watts: float | None
    """As given by whoever ran it."""
    seed: int
    complete: bool
    """Whether it is of a full run, without extensions."""
    programs: int
    cases: int
    tier3_cases: int
    speeds: Sequence[Speed]
    failures: Sequence[Failure]
    tallies: Sequence[str]
    """A line for each suite and subject, with `TYPE:PASSED/CASES` for each type."""
    syntax_hash: str | None = None
    """Of the source without its comments and layout. It counts where `source_hash` differs."""
    device: str | None = None
    """Its name and driver, if the target lists its devices."""
    device_kind: str | None = None
    device_cases: int | None = None
    """Those whose kernels all ran on the target's own device."""
    host_cases: int | None = None
    """Those with a kernel that was left to the host. The remaining cases need no kernel."""

    def __post_init__(self) -> None:
        _require_positive(self.watts)

    @property
    def verdict(self) -> str:
        return "failed" if self.failures else "passed" if self.complete else "passed in part"

    def text(self, key: KeyFile | None = None) -> bytes:
        fields = to_plain(self) | ({"signature": BLANK} if key else {})
        data = bytearray(f"{json.dumps(fields, indent=1)}\n".encode())
        if key:
            signer(key)(memoryview(data))
        return bytes(data)

    def write(self, path: Path, key: KeyFile | None = None) -> None:
        write_bytes(path, self.text(key))


@dataclass(frozen=True)
class _CertificateFormat:
    format: int


def _require_positive(*figures: float | None) -> None:
    for figure in figures:
        if figure is not None and not 0 < figure < math.inf:
            raise TegulaError(f"{figure} stands where a positive figure is expected")


def read_certificate(path: Path, trusted_key: KeyFile | None = None) -> Certificate:
    data = read_bytes(path)
    if trusted_key is not None:
        verify(memoryview(data), trusted_key, str(path))
    try:
        if (version := from_plain(_CertificateFormat, fields := parse_json(data)).format) > FORMAT:
            raise TegulaError(f"it has format {version}, from a later Tegula")
        return from_plain(Certificate, fields)
    except TegulaError as error:
        raise TegulaError(f"cannot read the certificate: {error.message}", str(path)) from None
