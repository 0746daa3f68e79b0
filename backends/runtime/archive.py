"""What a `.tgm` file holds: a manifest, each bucket's members, and the weights that they share."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...dialects.program.precisions import LayerPrecision
from ...dialects.program.randomness import without_stream
from ...dialects.program.signature import Port, dimension_names
from ...dialects.program.state import StateAccess, StateLayout
from ...dialects.program.unpacking import Unpacking
from ...support.errors import TegulaError
from ...support.sizes import is_static, names_in
from ...support.sizes.guards import Assumptions
from ...support.sizes.text import parse_size
from ...support.storage.plain_data import from_plain, parse_json, to_json
from ...support.storage.signing import KeyFile, Signer
from ...support.storage.versions import (
    CODE_VERSION,
    FORMAT_VERSION,
    HOST_FORMAT_VERSION,
    SCHEMA_VERSION,
    STATIC_FORMAT_VERSION,
    version,
)
from ...support.tensors.elements import Array, TensorSpec
from .bucket_padding import Padding, filler
from .container import MANIFEST, Container, write_container
from .guards import GuardText
from .objects import Exports, ObjectCode
from .report import Accuracy
from .table_checks import check_tables
from .tables import Tables

# A bucket's members. A program that is still a graph has only the two forms of IR.
GRAPH, LOWERED, TABLES, RUNTIME = "graph.mlir", "lowered.mlir", "tables.json", "runtime.o"
DEVICE_CODE = "device.bin"
_WEIGHTS, _KERNELS, _FALLBACK = "weights/", "kernels", "fallback"


@dataclass(frozen=True)
class Packed:
    """A stored weight from which one of the graph's is unpacked."""

    weight: str
    spec: TensorSpec
    unpacking: Unpacking


@dataclass(frozen=True)
class Bucket:
    """One program. `weights` are the digests of all that it needs from the file."""

    dims: Mapping[str, int]
    target: str
    precision: str
    outputs: Sequence[Port]
    weights: Sequence[str]
    packed: Sequence[Packed]
    accuracy: Accuracy | None = None
    growth: int = 0
    """In a file of 0.1.0, how many positions a run appends to the state."""
    inputs: Sequence[Port] | None = None
    """None in a file of version 1, where they are the manifest's."""
    typical: Mapping[str, int] | None = None
    guards: Sequence[GuardText] = ()
    access: StateAccess | None = None
    precisions: Sequence[LayerPrecision] = ()

    @property
    def state_access(self) -> StateAccess:
        return self.access or StateAccess(growth=self.growth)

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(self.typical, (text.parsed() for text in self.guards))


@dataclass(frozen=True)
class Manifest:
    release: str
    schema_version: int
    code_version: int
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    padding: Padding | None
    state: StateLayout | None
    buckets: Sequence[Bucket]

    def inputs_of(self, bucket: Bucket) -> Sequence[Port]:
        return bucket.inputs or [port.given(bucket.dims) for port in self.inputs]

    def given(self) -> Sequence[Port]:
        """The inputs that a caller gives."""
        return without_stream(self.state.given(self.inputs) if self.state else self.inputs)

    def returned(self, outputs: Sequence[Port]) -> Sequence[Port]:
        return self.state.returned(outputs) if self.state else outputs


@dataclass(frozen=True)
class Contents:
    """A bucket with its bytes: its own members by name, and its weights by digest."""

    bucket: Bucket
    members: Mapping[str, Array]
    weights: Mapping[str, Array]


def write_archive(
    path: Path,
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    padding: Padding | None,
    state: StateLayout | None,
    programs: Sequence[Contents],
    sign: Signer | None = None,
) -> None:
    members = {
        _folder(number) + name: data
        for number, program in enumerate(programs)
        for name, data in program.members.items()
    }
    members |= {_WEIGHTS + name: x for program in programs for name, x in program.weights.items()}
    buckets = [program.bucket for program in programs]
    versions = version(), SCHEMA_VERSION, CODE_VERSION
    manifest = Manifest(*versions, inputs, outputs, padding, state, buckets)
    write_container(path, max(map(_format_for, programs)), manifest, members, sign)


def _format_for(program: Contents) -> int:
    """The oldest that can hold it, so that as many releases as possible read the file."""
    if DEVICE_CODE in program.members:
        return FORMAT_VERSION
    return HOST_FORMAT_VERSION if program.bucket.typical else STATIC_FORMAT_VERSION


def _folder(bucket: int) -> str:
    return f"buckets/{bucket}/"


def _images(folder: str, exports: Exports) -> list[str]:
    return [f"{folder}/{number}.o" for number in range(len(exports.symbols))]


def code_members(code: ObjectCode) -> dict[str, bytes]:
    members = {RUNTIME: code.runtime}
    for folder, each in (_KERNELS, code), (_FALLBACK, code.fallback and code.fallback()):
        if each:
            members.update(zip(_images(folder, each.exports), each.kernels, strict=True))
    return members


def stored_code(program: Contents, exports: Exports, fallback: Exports | None) -> ObjectCode:
    code = _stored_in(_KERNELS, program, exports)
    if fallback is None:
        return code
    sizes = [list(map(each.sizes_of, range(each.kernel_count))) for each in (exports, fallback)]
    if sizes[0] != sizes[1]:
        raise TegulaError("the fallback has other kernels than the object code")
    other = _stored_in(_FALLBACK, program, fallback)
    return replace(code, fallback=lambda: other)


def _stored_in(folder: str, program: Contents, exports: Exports) -> ObjectCode:
    names = RUNTIME, *_images(folder, exports)
    if missing := [name for name in names if name not in program.members]:
        raise TegulaError(f"the object file {missing[0]} is missing")
    runtime, *kernels = (program.members[name].tobytes() for name in names)
    return ObjectCode(exports, kernels, runtime)


def is_weight(member: str) -> bool:
    return member.startswith(_WEIGHTS)


class Archive:
    """A file that has passed its checks."""

    def __init__(
        self,
        path: Path,
        *,
        check_weights: bool = True,
        trusted_key: KeyFile | None = None,
        mapped: bool = False,
    ) -> None:
        self.file = file = Container(path, trusted_key, mapped=mapped)
        with file.reading(MANIFEST):
            self.manifest = manifest = from_plain(Manifest, file.manifest)
            _check_manifest(manifest)
        if manifest.state and not manifest.state.model:  # Then only the file identifies its model.
            state = replace(manifest.state, model=hashlib.sha256(to_json(file.members)).hexdigest())
            self.manifest = replace(manifest, state=state)
        release = manifest.release
        file.refuse_newer("operator schema", manifest.schema_version, SCHEMA_VERSION, release)
        for name in file.members:
            if check_weights or not is_weight(name):
                file.check(name)
        self.programs = [self._contents(*pair) for pair in enumerate(manifest.buckets)]

    def _contents(self, number: int, bucket: Bucket) -> Contents:
        folder, listed = _folder(number), self.file.members
        own = [name.removeprefix(folder) for name in listed if name.startswith(folder)]
        for name in (folder + GRAPH, folder + LOWERED, *(_WEIGHTS + x for x in bucket.weights)):
            if name not in listed:
                raise self.file.damaged(f"{name!r} is missing")
        members = {name: self.file.member(folder + name) for name in own}
        weights = {digest: self.file.member(_WEIGHTS + digest) for digest in bucket.weights}
        return Contents(bucket, members, weights)

    def tables(self, program: Contents) -> Tables | None:
        """None for a graph, and where they are of another release's kind."""
        if TABLES not in program.members or self.manifest.code_version != CODE_VERSION:
            return None
        with self.file.reading(TABLES):
            tables = from_plain(
                Tables, parse_json(program.members[TABLES].tobytes(), with_sizes=True)
            )
            if missing := set(tables.constants).difference(program.weights):
                raise TegulaError(f"the weight {min(missing)} is unknown")
            if tables.exports:
                stored_code(program, tables.exports, tables.fallback)
            if tables.device and DEVICE_CODE not in program.members:
                raise TegulaError(f"the code for '{tables.device.name}' is missing")
            inputs = self.manifest.inputs_of(program.bucket)
            constants = [program.weights[digest] for digest in tables.constants]
            check_tables(tables, inputs, program.bucket.outputs, constants)
        return tables


def _check_manifest(manifest: Manifest) -> None:
    names, buckets = set(dimension_names(manifest.inputs)), manifest.buckets
    if not buckets:
        raise TegulaError("there is no bucket")
    for bucket in buckets:
        typical = bucket.typical or {}
        if not is_static(*bucket.dims.values(), *typical.values()):
            raise TegulaError("a bucket's sizes are not numbers")
        for text in bucket.guards:
            text.parsed()
        has_all = bucket.dims.keys() <= names <= {*bucket.dims, *typical}
        if not has_all or len(bucket.outputs) != len(manifest.outputs):
            raise TegulaError("a bucket does not fit the signature")
        if any(packed.weight not in bucket.weights for packed in bucket.packed):
            raise TegulaError("a packed weight is unknown")
    if manifest.state:
        _check_state(manifest, manifest.state)
    if manifest.padding:
        _check_padding(manifest, manifest.padding)


def _check_state(manifest: Manifest, state: StateLayout) -> None:
    inputs = {port.name: port for port in manifest.inputs}
    outputs = {port.name for port in manifest.outputs}
    lengths = (state.capacity,) if state.length else state.past
    for pair in state.pairs:
        if not (port := inputs.get(pair.input)) or pair.output not in outputs:
            raise TegulaError(f"the state's {pair.input!r} does not fit the signature")
        if pair.axis is not None and dict(enumerate(port.shape)).get(pair.axis) not in lengths:
            raise TegulaError(f"the state's {pair.input!r} does not grow along its axis")
    has_length = not state.length or (state.length in inputs and bool(state.past))
    has_totals = set(state.total) <= set(dimension_names(state.given(manifest.inputs)))
    if state.capacity < 0 or not (has_length and has_totals):
        raise TegulaError("the state's sizes do not fit the signature")
    ranks = {port.name: len(port.shape) for port in state.held(manifest.inputs)}
    for access in (bucket.state_access for bucket in manifest.buckets):
        sizes = map(parse_size, (*access.lengths, *(each.length for each in access.appends)))
        if not (
            all(0 <= each.axis < ranks.get(each.input, 0) for each in access.appends)
            and ranks.keys() >= {*access.keeps, *access.overwrites}
            and names_in(sizes) <= set(dimension_names(manifest.inputs))
            and 0 <= access.growth <= state.capacity
        ):
            raise TegulaError("a bucket's step does not fit the state")


def _check_padding(manifest: Manifest, padding: Padding) -> None:
    names, buckets = set(dimension_names(manifest.inputs)), manifest.buckets
    for port in manifest.inputs:
        if set(port.shape).intersection(padding.dimensions):
            filler(port, padding.values.get(port.name, ""))
    shapes = {port.name: port.shape for port in manifest.inputs}
    if not names.issuperset([*padding.dimensions, *(padding.least or ())]):
        raise TegulaError("a dimension to pad does not exist")
    for rule in padding.preconditions:
        has_rows = rule.occupancy == "none" or rule.dimension in shapes.get(rule.input, ())
        if not (rule.input in shapes and rule.dimension in names and has_rows):
            raise TegulaError("a precondition of the padding does not fit the signature")
    for trim in padding.trims:
        exists = 0 <= trim.output < len(manifest.outputs) and trim.dimension in names
        if not (
            exists and all(0 <= trim.axis < len(b.outputs[trim.output].shape) for b in buckets)
        ):
            raise TegulaError("an axis to trim does not exist")
