"""The outside of a `.tgm` file: an uncompressed zip, whose members are aligned and checksummed.

Members are used in place and never extracted, so their names are not paths, and none can be
larger than the file.
"""

import io
import mmap
import os
import struct
import zipfile
import zlib
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from ...support.errors import TegulaError
from ...support.storage.files import read_bytes, reading, replacing
from ...support.storage.plain_data import from_plain, parse_json, to_json, to_plain
from ...support.storage.signing import BLANK, KeyFile, Signer, verify
from ...support.storage.versions import FORMAT_VERSION
from ...support.tensors.arrays import ALIGNMENT
from ...support.tensors.elements import Array

SUFFIX = ".tgm"
MANIFEST = "manifest.json"

# From PKWARE's APPNOTE: a local header, of which only the lengths of what follows it matter here,
# and the field that zip64 adds. Android's zipalign has the id for a field that aligns.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ZIP64_BYTES = 20
_ALIGNING, _ALIGNING_ID = struct.Struct("<HHH"), 0xD935
_UNIX = 3
_LENGTH = struct.Struct("<H")


@dataclass(frozen=True)
class Checksum:
    size: int
    crc32: int


@dataclass(frozen=True)
class _Format:
    format_version: int
    release: str


@dataclass(frozen=True)
class _Index:
    members: Mapping[str, Checksum]


def as_member(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


def write_container(
    path: Path,
    version: int,
    manifest: Any,
    members: Mapping[str, Array],
    sign: Signer | None = None,
) -> None:
    """The same arguments give the same bytes. `manifest` is a dataclass that has a `release`."""
    if path.exists() and not path.is_file():
        raise TegulaError("cannot write the file: this is not a regular file", str(path))
    if _is_another_kind(path):
        message = f"this file is not a {SUFFIX} file, so a model is not saved over it"
        raise TegulaError(message, str(path), ["name another file, or delete this one first"])
    sums = {name: Checksum(data.size, zlib.crc32(data.data)) for name, data in members.items()}
    text = to_json({"format_version": version, **to_plain(manifest), "members": sums})
    with replacing(path, durably=True) as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            for name, data in {MANIFEST: as_member(text), **members}.items():
                with archive.open(_aligned(name, stream.tell()), "w", force_zip64=True) as member:
                    member.write(data.data)
        if sign:
            _append_signature(stream, sign)


def _is_another_kind(path: Path) -> bool:
    """Such as the model's own source, or the key that signs it."""
    if path.suffix.lower() == SUFFIX or not path.exists():
        return False
    with reading(path) as file:
        start = file.read(_LOCAL_HEADER.size + len(MANIFEST))
    return bool(start) and not start.endswith(MANIFEST.encode())


def sign_container(path: Path, sign: Signer) -> None:
    data = read_bytes(path)
    with replacing(path, durably=True) as stream:
        stream.write(memoryview(data)[: len(data) - len(zipfile.ZipFile(io.BytesIO(data)).comment)])
        _append_signature(stream, sign)


def _append_signature(stream: IO[bytes], sign: Signer) -> None:
    """The signature is the zip's comment, which ends the file and follows its own length."""
    stream.seek(-_LENGTH.size, os.SEEK_END)
    stream.write(_LENGTH.pack(len(BLANK)) + BLANK.encode())
    stream.flush()
    with mmap.mmap(stream.fileno(), 0) as mapping, memoryview(mapping) as data:
        sign(data)


def _private_copy(file: io.BufferedReader, name: str) -> mmap.mmap:
    """A mapping of the file itself would show whatever is written to it later."""
    before = os.fstat(file.fileno())
    copy = mmap.mmap(-1, max(before.st_size, 1), access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # Fewer page faults, where the system has huge pages.
            copy.madvise(mmap.MADV_HUGEPAGE)
    file.seek(0)
    file.readinto(copy)
    after = os.fstat(file.fileno())
    if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
        raise TegulaError("the file changed while it was read", name)
    return copy


def _aligned(name: str, position: int) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name)  # Dated 1980.
    header = _LOCAL_HEADER.size + len(name) + _ALIGNING.size + _ZIP64_BYTES
    gap = -(position + header) % ALIGNMENT
    info.extra = _ALIGNING.pack(_ALIGNING_ID, 2 + gap, ALIGNMENT) + bytes(gap)
    info.create_system, info.external_attr = _UNIX, 0o644 << 16
    return info


class Container:
    """A file's bytes: a private copy, or if `mapped` the file itself. Its arrays keep them."""

    def __init__(
        self, path: Path, trusted_key: KeyFile | None = None, *, mapped: bool = False
    ) -> None:
        self.name, self.is_mapped = str(path), mapped
        if mapped and trusted_key is not None:
            message = "a mapped file could change after its signature is checked"
            raise TegulaError(message, self.name, ["leave out either mapped or trusted_key"])
        with reading(path) as file:
            if trusted_key is None:
                self._entries = self._directory(file)  # What is no model is not even copied.
            if mapped:
                self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            else:
                self._mapping = _private_copy(file, self.name)
                if trusted_key is not None:
                    verify(memoryview(self._mapping), trusted_key, self.name)
                self._entries = self._directory(cast(IO[bytes], self._mapping))
        self._bytes = np.frombuffer(memoryview(self._mapping).toreadonly(), np.uint8)
        self.size = self._bytes.size
        self.check(MANIFEST)
        text = self.member(MANIFEST).tobytes()
        with self.reading(MANIFEST):
            self.manifest = parse_json(text, with_sizes=True)
            own = from_plain(_Format, self.manifest)
        self.refuse_newer("format version", own.format_version, FORMAT_VERSION, own.release)
        with self.reading(MANIFEST):
            self.members = from_plain(_Index, self.manifest).members
        for name, expected in self.members.items():
            if Checksum(self.member(name).size, self._entries[name].CRC) != expected:
                raise self.damaged(f"{name!r} is not what the manifest describes")

    def _directory(self, file: IO[bytes]) -> dict[str, zipfile.ZipInfo]:
        is_zip = file.read(2) == b"PK"
        try:
            entries = {entry.filename: entry for entry in zipfile.ZipFile(file).infolist()}
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError, struct.error):
            if is_zip:
                raise self.damaged("it is cut short, or its directory is broken") from None
            entries = {}
        if MANIFEST not in entries:
            cause = f"it has no {MANIFEST}" if entries else "it is not a zip"
            notes = ["make one with tegula compile, or with model.save"]
            raise TegulaError(f"this is not a {SUFFIX} file: {cause}", self.name, notes)
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries.values()):
            message = "its members are compressed, but are used in place; zip them with -0"
            raise TegulaError(message, self.name)
        file.seek(0, os.SEEK_END)
        if sum(entry.file_size for entry in entries.values()) > file.tell():
            raise self.damaged("its members claim more bytes than it has")
        return entries

    def member(self, name: str) -> Array:
        """Its bytes, in place."""
        if name not in self._entries:
            raise self.damaged(f"{name!r} is missing")
        entry = self._entries[name]
        if 0 <= (at := entry.header_offset) <= self.size - _LOCAL_HEADER.size:
            start = at + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(self._bytes.data, at))
            if start + entry.file_size <= self.size:
                return self._bytes[start : start + entry.file_size]
        raise self.damaged(f"{name!r} lies outside it")

    def check(self, name: str) -> None:
        if zlib.crc32(self.member(name).data) != self._entries[name].CRC:
            raise self.damaged(f"{name!r} does not match its checksum")
        # Runs may never touch most of it, as of an embedding.
        if hasattr(mmap, "MADV_DONTNEED") and self.is_mapped:
            with suppress(OSError):  # It is locked in memory.
                self._mapping.madvise(mmap.MADV_DONTNEED)

    def damaged(self, cause: str) -> TegulaError:
        return TegulaError(f"the file is damaged: {cause}", self.name)

    @contextmanager
    def reading(self, name: str) -> Generator[None]:
        """Take an error without a location as damage to this member."""
        try:
            yield
        except TegulaError as error:
            raise error if error.place else self.damaged(f"in {name}, {error.message}") from None

    def refuse_newer(self, what: str, theirs: int, ours: int, release: str) -> None:
        if theirs > ours:
            message = f"this file is from Tegula {release} and has {what} {theirs}"
            notes = ["upgrade Tegula, or compile the model again with this release"]
            raise TegulaError(f"{message}, but this release reads up to {ours}", self.name, notes)
