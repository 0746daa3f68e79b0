"""`tegula.load`. Only a program that cannot run from its tables imports the compiler."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from ..backends.runtime.archive import DEVICE_CODE, Archive, Contents, stored_code
from ..backends.runtime.device_executor import DeviceExecutor
from ..backends.runtime.dispatch import Dispatcher
from ..backends.runtime.model import Model
from ..backends.runtime.programs import Program
from ..backends.runtime.report import Report
from ..backends.runtime.tables import Tables, flattened, plan_of
from ..backends.runtime.threads import CpuExecutor
from ..dialects.program.signature import listed
from ..passes.reserved_names import DISPLACED
from ..passes.targets.declaration import Target
from ..support.devices.cpu import checked_threads
from ..support.errors import TegulaError
from ..support.python.arguments import checks_arguments
from ..support.storage.signing import KeyFile
from ..support.storage.versions import CODE_VERSION, SCHEMA_VERSION

_log = logging.getLogger("tegula")


@checks_arguments
def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    device: str | int | None = None,
    check_weights: bool = True,
    trusted_key: KeyFile | None = None,
    mapped: bool = False,
) -> Model:
    """Load a `.tgm` file. It holds native code, so load only one that you trust.

    Args:
        path: A file from `Model.save` or `tegula compile`.
        threads: The number of host threads; by default one for each available core.
        device: Which of its target's devices: a number from `tegula.devices()`, or part of a name.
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
    choice = None if device is None else str(device)
    return saved_model(archive, [restored(archive, x, count, choice) for x in archive.programs])


def saved_model(archive: Archive, programs: Sequence[Program]) -> Model:
    manifest = archive.manifest
    dispatcher = Dispatcher(manifest.inputs, [x.report.dims for x in programs], programs)
    signature = manifest.inputs, manifest.outputs
    return Model(*signature, dispatcher, padding=manifest.padding, layout=manifest.state)


def restored(
    archive: Archive, contents: Contents, threads: int, choice: str | None = None
) -> Program:
    """From its tables, or else from its lowered IR, or else compiled again from its graph."""
    tables, bucket = archive.tables(contents), contents.bucket
    target = bucket.target
    if choice or (tables and tables.device):
        try:
            target = _owner(bucket.target, tables, choice).name
        except TegulaError as error:  # Compiling again would not help.
            raise error.at(archive.file.name) from error.__cause__
    try:
        if archive.manifest.code_version != CODE_VERSION:
            raise TegulaError(f"this release cannot use code from {archive.manifest.release}")
        if tables and tables.runs_alone:
            return _from_tables(tables, contents, threads, target, choice)
        from .recompiling import relinked

        return relinked(archive, contents, threads, choice)
    except TegulaError as obstacle:
        sizes = f" for {listed(bucket.dims)}" if bucket.dims else ""
        _log.warning("%s: compiling again%s: %s", archive.file.name, sizes, obstacle.message)
    from .recompiling import recompiled

    return recompiled(archive, contents, target, threads, choice)


def _owner(name: str, tables: Tables | None, choice: str | None) -> Target:
    """The back end that is to run a bucket, if this machine has a device for it."""
    from ..backends.targets import declare_own_targets
    from ..passes.targets.choice import device_of
    from ..passes.targets.lookup import target_named

    declare_own_targets()
    if tables and (stored := tables.device):
        name = DISPLACED + stored.name if stored.is_built_in else stored.name
    target = target_named(name)
    target.require_schema(SCHEMA_VERSION)
    if choice and not target.devices:
        problem = f"this model is compiled already for '{target.name}'"
        raise TegulaError(f"{problem}, which has no choice of devices, such as '{choice}'")
    if choice in target.descriptions:
        problem = f"this model is compiled already, and '{choice}' only describes a device"
        raise TegulaError(problem, notes=["choose one that 'tegula devices' lists"])
    device_of(target, choice)
    return target


def _on_device(tables: Tables, contents: Contents, name: str, choice: str | None) -> DeviceExecutor:
    from ..passes.targets.lookup import target_named

    if not (target := target_named(name)).load:
        raise TegulaError(f"the back end '{name}' no longer loads code")
    code = contents.members[DEVICE_CODE].tobytes()
    executor = DeviceExecutor(
        target.device_name, code, target.load, choice, simulated=target.simulated
    )
    _, kernels = executor.loaded()
    if any(task.on_device and task.kernel >= len(kernels) for _, task in flattened(tables.tasks)):
        raise TegulaError(f"the code for '{name}' lacks a kernel")
    return executor


def _from_tables(
    tables: Tables, contents: Contents, threads: int, target: str, choice: str | None
) -> Program:
    native, bucket = None, contents.bucket
    device = _on_device(tables, contents, target, choice) if tables.device else None
    if tables.exports:
        native = CpuExecutor(stored_code(contents, tables.exports, tables.fallback), threads)
        native.linked()
    plan = plan_of(
        tables,
        [contents.weights[digest] for digest in tables.constants],
        native,
        bucket.assumptions,
        device,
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
        device=device and device.device_name,
    )
    return Program(plan, bucket.outputs, report, lambda: contents, bucket.state_access)
