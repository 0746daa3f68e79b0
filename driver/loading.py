"""`tegula.load`. Only a program that cannot run from its tables imports the compiler."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from ..backends.runtime.archive import Archive, Contents, stored_code
from ..backends.runtime.dispatch import Dispatcher
from ..backends.runtime.model import Model
from ..backends.runtime.programs import Program
from ..backends.runtime.report import Report
from ..backends.runtime.tables import Tables, plan_of
from ..backends.runtime.threads import CpuExecutor
from ..dialects.program.signature import listed
from ..support.devices.cpu import checked_threads
from ..support.errors import TegulaError
from ..support.python.arguments import checks_arguments
from ..support.storage.signing import KeyFile
from ..support.storage.versions import CODE_VERSION

_log = logging.getLogger("tegula")


@checks_arguments
def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    check_weights: bool = True,
    trusted_key: KeyFile | None = None,
    mapped: bool = False,
) -> Model:
    """Load a `.tgm` file. It holds native code, so load only one that you trust.

    Args:
        path: A file from `Model.save` or `tegula compile`.
        threads: The number of host threads; by default one for each available core.
        check_weights: Compare the weights with their checksums.
        trusted_key: The PEM file of an Ed25519 public key. Unless the file is as it was signed with
            that key's private one, it is refused before any of it is parsed.
        mapped: Map the weights rather than copy them, so that processes share their memory. Nobody
            may then write into the file while the model is in use.
    """
    count = checked_threads(threads)
    archive = Archive(
        Path(path), check_weights=check_weights, trusted_key=trusted_key, mapped=mapped
    )
    return saved_model(archive, [restored(archive, each, count) for each in archive.programs])


def saved_model(archive: Archive, programs: Sequence[Program]) -> Model:
    manifest = archive.manifest
    dispatcher = Dispatcher(manifest.inputs, [x.report.dims for x in programs], programs)
    signature = manifest.inputs, manifest.outputs
    return Model(*signature, dispatcher, padding=manifest.padding, layout=manifest.state)


def restored(archive: Archive, contents: Contents, threads: int) -> Program:
    """From its tables, or else from its lowered IR, or else compiled again from its graph."""
    tables, bucket = archive.tables(contents), contents.bucket
    try:
        if archive.manifest.code_version != CODE_VERSION:
            raise TegulaError(f"this release cannot use code from {archive.manifest.release}")
        if tables and tables.runs_alone:
            return _from_tables(tables, contents, threads)
        from .recompiling import relinked

        return relinked(archive, contents, threads)
    except TegulaError as obstacle:
        sizes = f" for {listed(bucket.dims)}" if bucket.dims else ""
        _log.warning("%s: compiling again%s: %s", archive.file.name, sizes, obstacle.message)
    from .recompiling import recompiled

    return recompiled(archive, contents, bucket.target, threads)


def _from_tables(tables: Tables, contents: Contents, threads: int) -> Program:
    native, bucket = None, contents.bucket
    if tables.exports:
        native = CpuExecutor(stored_code(contents, tables.exports, tables.fallback), threads)
        native.linked()
    plan = plan_of(
        tables,
        [contents.weights[digest] for digest in tables.constants],
        native,
        bucket.assumptions,
    )
    sizes = plan.arena_bytes, plan.weight_bytes
    report = Report(
        bucket.target,
        bucket.precision,
        dict(bucket.dims),
        0,
        plan.launches,
        *sizes,
        bucket.accuracy,
        dict(bucket.typical or {}),
        bucket.guards,
        precisions=tuple(bucket.precisions),
    )
    return Program(plan, bucket.outputs, report, lambda: contents, bucket.state_access)
