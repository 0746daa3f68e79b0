"""`tegula inspect`: what a `.tgm` file holds. None of its code is loaded."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import count

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ...backends.gpu.executor import program_in
from ...backends.runtime.archive import DEVICE_CODE, GRAPH, LOWERED, Archive, Contents, is_weight
from ...backends.runtime.bucket_padding import fixed_sizes
from ...backends.runtime.slots import Slot, arena_sizes
from ...backends.runtime.tables import StoredDevice, Tables, Task, flattened, streams_of
from ...dialects.program.signature import Port, listed
from ...dialects.program.state import StateAccess, StateLayout
from ...support.devices.gpu import GPU
from ...support.devices.gpu_abi import GpuProgram
from ...support.errors import TegulaError
from ...support.maths.stream_ordering import HOST
from ...support.sizes import is_static
from ...support.storage.files import decode
from ...support.storage.plain_data import to_plain
from ...support.storage.versions import CODE_VERSION
from ...support.units import size
from ..reports.accuracy import accuracy_rows, layer_rows
from ..reports.sizes import sizes_taken
from ..results import finish, print_ir


def main(options: argparse.Namespace) -> int:
    archive = Archive(options.file, trusted_key=options.trusted_key)
    file = archive.file
    if options.emit == "opencl":
        own = [_gpu_program(archive, each, archive.tables(each)) for each in archive.programs]
        if not any(own):
            raise TegulaError("this holds no OpenCL C that this release can read", file.name)
        return print_ir(options, "// -----\n".join(each.source for each in own if each))
    if options.emit:
        member = GRAPH if options.emit == "graph" else LOWERED
        texts = (decode(each.members[member].tobytes(), file.name) for each in archive.programs)
        return print_ir(options, "// -----\n".join(texts))
    programs = [(contents, archive.tables(contents)) for contents in archive.programs]
    buckets = [
        to_plain(each.bucket) | {"tables": to_plain(tables), "loads": _loading(archive, tables)}
        for each, tables in programs
    ]
    facts = to_plain(file.manifest) | {"file": file.name, "bytes": file.size, "buckets": buckets}
    rows = list(_rows(archive))
    for number, (contents, tables) in enumerate(programs):
        lines = list(_summary(contents, tables, archive.manifest.given()))
        lines += [*_device_code(archive, contents, tables), _loading(archive, tables)]
        rows += zip([f"bucket {number}", *[""] * len(lines)], lines, strict=False)
    details = [_members(archive, weights=options.details)]
    for number, (_, tables) in enumerate(programs) if options.details else ():
        details += [_buffers(number, tables), _tasks(number, tables)] if tables else []
    return finish(options, facts, rows, [], Group(*details))


def _rows(archive: Archive) -> Iterator[tuple[str, str]]:
    file, manifest = archive.file, archive.manifest
    yield "file", f"{file.name}, {size(file.size)}; all checksums match"
    versions = f"operator schema {manifest.schema_version}, code {manifest.code_version}"
    own = f"format {file.manifest['format_version']}, {versions}"
    yield "versions", f"Tegula {manifest.release}; {own}"
    first = manifest.buckets[0]
    fixed = fixed_sizes([bucket.dims for bucket in manifest.buckets], manifest.padding)
    yield from (("input", str(port.given(fixed))) for port in manifest.given())
    outputs = first.outputs if fixed == first.dims else [x.given(fixed) for x in manifest.outputs]
    yield from (("output", str(port)) for port in manifest.returned(outputs))
    if manifest.state:
        lines = list(_state(manifest.state, [port.given(fixed) for port in manifest.inputs]))
        yield from zip(["state", *[""] * len(lines)], lines, strict=False)
    if padding := manifest.padding:
        yield "padding", f"of {', '.join(padding.dimensions)}, with {listed(padding.values)}"
        for rule in padding.preconditions:
            yield "padding", f"to pad {rule.dimension}, {rule}"
    weights = [checksum.size for name, checksum in file.members.items() if is_weight(name)]
    packed = {each.weight for bucket in manifest.buckets for each in bucket.packed}
    yield "weights", f"{size(sum(weights))} in {len(weights)} arrays, {len(packed)} of them packed"
    yield from layer_rows(first.precisions)
    yield from accuracy_rows(first.accuracy)


def _state(layout: StateLayout, inputs: Sequence[Port]) -> Iterator[str]:
    types = [str(port).removeprefix(f"{port.name}: ") for port in layout.held(inputs)]
    limit = f" up to {layout.capacity}" if layout.capacity else ""
    growth = f"; {', '.join(layout.past)} grows{limit}" if layout.past else ""
    yield f"{len(types)} arrays{growth}"
    for type in dict.fromkeys(types):
        first, *alike = (pair for pair, own in zip(layout.pairs, types, strict=True) if own == type)
        more = f", and {len(alike)} more like it" if alike else ""
        yield f"{first.output} to {first.input}: {type}{more}"


def _access(access: StateAccess) -> Iterator[str]:
    if access.growth:
        yield f"a run appends {access.growth} to the state's length"
    for verb, parts in (
        ("appends in place to", access.appends),
        ("passes on", access.keeps),
        ("overwrites", access.overwrites),
    ):
        if parts:
            yield f"a run {verb} {len(parts)} of the state's arrays"


def _summary(contents: Contents, tables: Tables | None, given: Sequence[Port]) -> Iterator[str]:
    bucket = contents.bucket
    sizes = sizes_taken(bucket.dims, bucket.typical or {}, given)
    yield f"{sizes and f'{sizes}, '}for {bucket.target} with precision {bucket.precision}"
    yield from (f"needs {guard}" for guard in bucket.guards)
    yield from _access(bucket.state_access)
    if tables:
        kinds, streams = [task.kind for _, task in flattened(tables.tasks)], streams_of(tables)
        events = f", with {kinds.count('record')} events" if streams[1:] else ""
        yield f"{len(kinds)} tasks on {', '.join(streams)}{events}"
        arenas = [
            f", {size(n) if is_static(n) else f'{n} bytes'} of arena on {at}"
            for at, n in arena_sizes(tables.slots).items()
        ]
        buffers = [slot.kind for slot in tables.slots if slot.kind != "size"]
        if stacked := buffers.count("stacked"):
            arenas.append(f", {stacked} of them placed by each call")
        yield f"{len(buffers)} buffers{''.join(arenas)}"
    if exports := tables and tables.exports:
        yield f"{exports.kernel_count} native kernels for {exports.cpu}: {exports.cpu.features}"
    if fallback := tables and tables.fallback:
        yield f"the same again, without extensions: {fallback.cpu.features}"


def _gpu_program(archive: Archive, contents: Contents, tables: Tables | None) -> GpuProgram | None:
    if not tables or tables.device != StoredDevice(GPU, is_built_in=True):
        return None
    with archive.file.reading(DEVICE_CODE):
        return program_in(contents.members[DEVICE_CODE].tobytes())


def _device_code(archive: Archive, contents: Contents, tables: Tables | None) -> Iterator[str]:
    if program := _gpu_program(archive, contents, tables):
        source = f"{size(len(program.source))} of OpenCL C"
        yield f"{len(program.kernels)} kernels for {GPU}, in {source}"
        limits = f"{program.threads} threads and {size(program.local_bytes)} of local memory"
        features = "".join(f", and {feature}" for feature in program.features)
        yield f"they need work-groups of {limits}{features}"
    elif tables and tables.device:
        yield f"{size(contents.members[DEVICE_CODE].nbytes)} of code for {tables.device.name}"


def _loading(archive: Archive, tables: Tables | None) -> str:
    if archive.manifest.code_version != CODE_VERSION:
        return "is compiled again here: this release cannot use its code"
    if not (tables and tables.runs_alone):
        return "loads from its IR"
    reason = tables.exports and tables.exports.cpu.why_not_here()
    if reason and tables.fallback and not tables.fallback.cpu.why_not_here():
        return f"loads from its tables, with its slower kernels: {reason}"
    if reason:
        return f"is compiled again here: {reason}"
    return (
        f"loads from its tables{', on a device that can run its kernels' if tables.device else ''}"
    )


def _table(title: str | None, headings: str, rows: Iterator[tuple[object, ...]]) -> Table:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for heading in headings.split():
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    return table


def _members(archive: Archive, *, weights: bool) -> Table:
    members = ((n, x) for n, x in archive.file.members.items() if weights or not is_weight(n))
    rows = ((name, size(each.size), f"{each.crc32:08x}") for name, each in members)
    return _table(None, "member size CRC-32", rows)


def _buffers(bucket: int, tables: Tables) -> Table:
    rows = (
        (
            n,
            slot.spec,
            _kind(slot),
            where,
            f"above {list(slot.above)}" if slot.above else slot.offset,
        )
        for n, slot in enumerate(tables.slots)
        for where in [tables.constants[int(slot.where)] if slot.kind == "constant" else slot.where]
    )
    return _table(f"The memory of bucket {bucket}", "buffer type kind in at", rows)


def _kind(slot: Slot) -> str:
    return slot.kind if slot.device == HOST else f"{slot.kind} on {slot.device}"


def _tasks(bucket: int, tables: Tables) -> Table:
    rows = (
        (n, "  " * depth + _title(x), x.launch.device, x.launch.stream, *_reads_and_writes(x))
        for n, (depth, x) in zip(count(), flattened(tables.tasks))
    )
    return _table(f"The tasks of bucket {bucket}", "task kernel device stream reads writes", rows)


def _title(task: Task) -> str:
    return f"{task.kind} {task.kernel}" if task.kind in ("record", "wait") else task.launch.kernel


def _reads_and_writes(task: Task) -> tuple[str, str]:
    numbers, reads = list(map(str, task.slots)), len(task.slots) - task.writes
    return " ".join(numbers[:reads]), " ".join(numbers[reads:])
