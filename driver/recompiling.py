"""Makes programs of the IR in a `.tgm` file."""

import dataclasses
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ..backends.runtime.archive import GRAPH, LOWERED, Archive, Contents
from ..backends.runtime.programs import Program
from ..dialects.program.module import CHOSEN_DEVICE, CPU, GPU_DESCRIPTION, target_cpu
from ..support.errors import TegulaError
from ..support.ir.weights import Weight
from ..support.storage.files import decode
from .compiler import compiled, finished
from .pipelines import standard_pipeline
from .runner import Runner
from .specializing import Attempt
from .text import read_text


def stored_graph(archive: Archive, contents: Contents) -> ModuleOp:
    """Without its weights."""
    return _parsed(archive, contents, GRAPH)


def _parsed(archive: Archive, contents: Contents, member: str) -> ModuleOp:
    name = f"{archive.file.name}/{member}"
    return read_text(decode(contents.members[member].tobytes(), name), name, Path())


def _with_weights(archive: Archive, contents: Contents, member: str) -> ModuleOp:
    """The graph or the lowered IR, with its weights."""
    # Other models may come to share a weight, and they must not depend on this file.
    is_mapped = archive.file.is_mapped
    arrays = {digest: x.copy() if is_mapped else x for digest, x in contents.weights.items()}
    with archive.file.reading(member):
        for packed in contents.bucket.packed if member == GRAPH else ():
            data = contents.weights[packed.weight]
            arrays[packed.unpacking.plain] = packed.unpacking.applied(data, packed.spec)
    weights = {digest: Weight.of(array) for digest, array in arrays.items()}  # Alive until read.
    for digest, weight in weights.items():
        if weight.digest != digest:
            raise archive.file.damaged(f"the weight {digest} does not match its name")
    return _parsed(archive, contents, member)


def relinked(
    archive: Archive, contents: Contents, threads: int, choice: str | None = None
) -> Program:
    """No pass runs."""
    attempt, bucket = Attempt(contents.bucket.dims), contents.bucket
    module = _with_weights(archive, contents, LOWERED)
    module.attributes.pop(CHOSEN_DEVICE, None)
    module.attributes.update({CHOSEN_DEVICE: StringAttr(choice)} if choice else {})
    if bucket.target != "reference" and (reason := (cpu := target_cpu(module)).why_not_here()):
        raise TegulaError(f"code for {cpu} cannot run here: {reason}")
    program = finished(
        module, module, bucket.precision, attempt, threads, bucket.accuracy, bucket.precisions
    )
    return dataclasses.replace(program, contents=lambda: contents)


def recompiled(
    archive: Archive, contents: Contents, target: str, threads: int, choice: str | None = None
) -> Program:
    """For this machine. The graph's precision has been lowered already."""
    attempt, bucket = Attempt(contents.bucket.dims), contents.bucket
    module = _with_weights(archive, contents, GRAPH)
    for key in (CPU, GPU_DESCRIPTION, CHOSEN_DEVICE):
        module.attributes.pop(key, None)
    passes = standard_pipeline(target, "keep", device=choice, for_linking=True)
    return compiled(
        module,
        passes,
        Runner(),
        attempt,
        threads,
        bucket.precision,
        lambda _: bucket.accuracy,
        bucket.precisions,
    )
