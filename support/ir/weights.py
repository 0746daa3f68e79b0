"""Large constants, named by the hash of their bytes and kept out of the IR.

A store is a directory with one safetensors file for each weight. The stages of one compile then
share the files that they have in common, and concurrent writers cannot disagree.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ClassVar
from weakref import WeakValueDictionary

from ..errors import TegulaError
from ..python.locks import new_lock
from ..storage.files import make_directory, read_bytes, write_bytes, write_to_cache
from ..storage.tensor_files import from_safetensors, to_safetensors
from ..tensors.arrays import ALIGNMENT, address_of, aligned_bytes, from_bytes, raw_bytes
from ..tensors.elements import Array, TensorSpec

_DIGEST_LENGTH = 32  # Hex digits of SHA-256 that make a name.
_MOST_COPIED = 1 << 18  # Bytes. Larger weights are packed, or are read at the speed of memory.


def _is_aligned(data: Array) -> bool:
    """Otherwise each vector of it straddles two cache lines, and takes twice as long to load."""
    return address_of(data) % ALIGNMENT == 0


def digest_of(data: Array) -> str:
    return hashlib.sha256(data.data).hexdigest()[:_DIGEST_LENGTH]


class Weight:
    """The bytes with one digest. Their shape and type belong to the op that uses them.

    There is one object for each digest, alive for as long as some IR refers to it.
    """

    _alive: ClassVar["WeakValueDictionary[str, Weight]"] = WeakValueDictionary()
    _lock = new_lock()

    def __init__(self, digest: str) -> None:
        self.digest = digest
        self.store: Path | None = None
        self._data: Array | None = None
        self._recipe: Callable[[], Array] | None = None

    @classmethod
    def named(cls, digest: str) -> "Weight":
        if not re.fullmatch(f"[0-9a-f]{{{_DIGEST_LENGTH}}}", digest):
            raise TegulaError(f"a weight's name is {_DIGEST_LENGTH} hex digits, not '{digest}'")
        with cls._lock:
            return cls._alive.setdefault(digest, cls(digest))

    @classmethod
    def of(cls, array: Array) -> "Weight":
        """Take over `array`, which nobody may change afterwards."""
        data = raw_bytes(array)
        weight = cls.named(digest_of(data))
        if data.size <= _MOST_COPIED and not _is_aligned(data):
            data, source = aligned_bytes(data.size), data
            data[:] = source
        # A weight that is packed into one panel has the digest of its plain form.
        if weight._data is None or (_is_aligned(data) and not _is_aligned(weight._data)):
            weight._data = data
        return weight

    @classmethod
    def bytes_held(cls) -> int:
        """By all weights that are alive."""
        with cls._lock:
            held = [weight._data for weight in cls._alive.values()]
        return sum(data.size for data in held if data is not None)

    def forget(self, recipe: Callable[[], Array]) -> None:
        """Free the bytes. If they are read again, `recipe` gives exactly the same."""
        self._recipe = recipe
        self._data = None

    def read(self, spec: TensorSpec) -> Array:
        if (data := self._data) is None:
            data = self._data = raw_bytes(self._recipe()) if self._recipe else self._load()
        if data.size != spec.nbytes:
            raise TegulaError(
                f"weight {self.digest} has {data.size} bytes, but {spec} has {spec.nbytes}"
            )
        array = from_bytes(data, spec)
        array.flags.writeable = False
        return array

    def save(self, store: Path, spec: TensorSpec, *, is_cache: bool = False) -> None:
        """A damaged file is written again."""
        with suppress(TegulaError):
            self._load_from(store)
            return
        data = to_safetensors({self.digest: self.read(spec)})
        if is_cache:
            write_to_cache(self._file_in(store), data)
        else:
            make_directory(store)
            write_bytes(self._file_in(store), data)

    def _file_in(self, store: Path) -> Path:
        return store / f"{self.digest}.safetensors"

    def _load(self) -> Array:
        if self.store is None:
            raise TegulaError(
                f"cannot find weight {self.digest}: the module has no 'tegula.weights' attribute"
            )
        return self._load_from(self.store)

    def _load_from(self, store: Path) -> Array:
        path = self._file_in(store)
        try:
            stored = [raw_bytes(array) for array in from_safetensors(read_bytes(path)).values()]
        except TegulaError as error:
            raise error.at(str(path)) from None
        if [digest_of(data) for data in stored] != [self.digest]:
            raise TegulaError("this weight is damaged: its bytes do not match its name", str(path))
        return stored[0]
