"""Simulated devices and the links between them, as data. The figures are the user's assumptions."""

import dataclasses
import os
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import TegulaError, require, unknown
from ..maths.stream_ordering import HOST
from ..storage.files import decode, read_bytes
from .npu import NPUS, Host, npu_named

KINDS = ("cpu", *NPUS)
SIZES = range(2, 17)
_RATES = "operations_per_second", "bytes_per_second"
_FIGURES = "bytes_per_second", "latency_seconds", "buffer_bytes"
_LARGEST = 1e18

Description: TypeAlias = Mapping[str, Any]
ClusterLike: TypeAlias = str | os.PathLike[str] | Description


@dataclass(frozen=True)
class Device:
    """`cpu` is the processor itself, or the one beside an NPU's array."""

    kind: str
    cpu: Host


@dataclass(frozen=True)
class Link:
    """One direction. No more than `buffer_bytes` are sent and not yet known to be taken."""

    bytes_per_second: float
    latency_seconds: float
    buffer_bytes: int


@dataclass(frozen=True)
class Cluster:
    """The devices are in the order of their ranks. Each two have links, and each has the host's."""

    devices: Mapping[str, Device]
    links: Mapping[tuple[str, str], Link]

    def device(self, name: str) -> Device:
        if name != HOST and name not in self.devices:
            raise unknown("device", name, self.devices)
        return self.devices.get(name) or Device("cpu", npu_named(NPUS[-1]).host)

    def link(self, source: str, destination: str) -> Link:
        """From a device to itself it is a copy in memory, which reads and writes each byte."""
        if source == destination:
            return Link(self.device(source).cpu.bytes_per_second / 2, 0, int(_LARGEST))
        return self.links[source, destination]


def description_of(cluster: ClusterLike) -> Description:
    """That in a TOML file, or the mapping itself, once it is checked."""
    require(cluster, str | os.PathLike | Mapping, "cluster must be a path or a mapping")
    if isinstance(cluster, Mapping):
        cluster_from(cluster)
        return cluster
    path = Path(cluster)
    try:
        return description_of(tomllib.loads(decode(read_bytes(path), str(path))))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TegulaError(f"this is not TOML: {error}", str(path)) from None
    except TegulaError as error:
        raise error.at(str(path)) from None


def cluster_from(description: Description) -> Cluster:
    _check_keys(description, ("devices", "links"), "a cluster")
    devices: dict[str, Device] = {}
    for entry in _entries(description, "devices", ("name", "kind", *_RATES)):
        name = entry.get("name")
        if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise TegulaError(f"a device needs a name of letters and digits, but has {name!r}")
        if name in (HOST, *devices):
            raise TegulaError(f"the name '{name}' is taken, so a device cannot have it")
        devices[name] = _device(entry)
    if len(devices) not in SIZES:
        rule = f"from {SIZES[0]} to {SIZES[-1]} devices"
        raise TegulaError(f"a cluster needs {rule}, but has {len(devices)}")
    entries = _entries(description, "links", ("from", "to", *_FIGURES))
    return Cluster(devices, _links(entries, [HOST, *devices]))


def _check_keys(table: Description, keys: Collection[str], owner: str) -> None:
    for key in table:
        if key not in keys:
            raise unknown(f"key of {owner},", key, keys)


def _entries(description: Description, name: str, keys: Collection[str]) -> Sequence[Description]:
    require(description.get(name, []), list | tuple, f"a cluster's '{name}' must be a list")
    for entry in (entries := description.get(name, [])):
        require(entry, Mapping, f"each of a cluster's '{name}' must be a table")
        _check_keys(entry, keys, f"'{name}'")
    return entries


def _figures(entry: Description, keys: Collection[str]) -> dict[str, Any]:
    figures = {key: entry[key] for key in keys if key in entry}
    for key, value in figures.items():
        least, is_whole = int(key != "latency_seconds"), key == "buffer_bytes"
        is_number = isinstance(value, int if is_whole else int | float) and type(value) is not bool
        if not is_number or not least <= value <= _LARGEST:
            noun = "whole number" if is_whole else "number"
            rule = f"a {noun} from {least} to {_LARGEST:g}"
            raise TegulaError(f"'{key}' must be {rule}, but is {value!r}")
    return figures


def _device(entry: Description) -> Device:
    if (kind := entry.get("kind", "")) not in KINDS:
        raise unknown("kind of device", kind, KINDS)
    usual = npu_named(kind if kind in NPUS else NPUS[-1]).host
    return Device(kind, dataclasses.replace(usual, **_figures(entry, _RATES)))


def _links(entries: Sequence[Description], ends: Sequence[str]) -> dict[tuple[str, str], Link]:
    """An entry without `from` or `to` is for all such ends, and later entries win."""
    known: dict[tuple[str, str], dict[str, Any]] = {pair: {} for pair in permutations(ends, 2)}
    for entry in entries:
        sources, destinations = ([entry[key]] if key in entry else ends for key in ("from", "to"))
        for name in (*sources, *destinations):
            if name not in ends:
                raise unknown("device", name, ends)
        if sources == destinations != ends:
            raise TegulaError(f"there is no link from '{sources[0]}' to itself")
        figures = _figures(entry, _FIGURES)
        for pair in ((a, b) for a in sources for b in destinations if a != b):
            known[pair] |= figures
    for (source, destination), figures in known.items():
        if missing := [key for key in _FIGURES if key not in figures]:
            message = f"the link from '{source}' to '{destination}' has no '{missing[0]}'"
            raise TegulaError(message, notes=["an entry without 'from' and 'to' is for all links"])
    return {pair: Link(**figures) for pair, figures in known.items()}
