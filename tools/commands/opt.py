"""`tegula-opt`: read IR, run passes on it and print it."""

import argparse
import functools
import re
import sys
from collections.abc import Callable
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ...dialects.program.module import TARGET
from ...driver.context import new_context
from ...driver.opened import verify_for_any_sizes, with_dims
from ...driver.pipelines import Pipeline, pipeline, put_on_cluster, target_of
from ...driver.sources import is_model, read
from ...driver.text import parse_text, write_text
from ...passes.targets.set_target import SetTarget
from ...support.corrections.verifier import verify
from ...support.devices.cluster import description_of
from ...support.errors import TegulaError
from ...support.ir.records import get_text
from ...support.ir.watching import Remark
from ...support.storage.files import decode, read_bytes, write_bytes
from ..arrays import inputs_for_checks
from ..instruments import is_valid
from ..options import SPLIT_MARKER, by_name
from ..overwriting import refuse_overwriting
from ..pass_options import Instrumentation, edited
from ..reproducer import WriteReproducer, stored_pipeline
from ..shell import DONE, FAILED
from ..verify_diagnostics import unmet


def _chunks(text: str) -> list[str]:
    """The parts between markers, each after enough blank lines to keep its line numbers."""
    chunks: list[str] = []
    lines = 0
    for part in re.split(rf"(?m)^[ \t]*{SPLIT_MARKER}[ \t]*$", text):
        chunks.append("\n" * lines + part)
        lines += part.count("\n")
    return chunks


def _emitted(module: ModuleOp, options: argparse.Namespace, destination: Path | None) -> bytes:
    is_invalid = not options.verify_each and not is_valid(module)
    if options.spelling:
        from ...lowering.to_mlir_aie import mlir_aie_text

        verify(module)
        return mlir_aie_text(module, options.spelling).encode()
    if options.emit == "mlir":
        generic = options.print_op_generic or is_invalid
        form = {"generic": generic, "locations": options.print_debuginfo}
        return write_text(module, destination, options.weights, **form).encode()
    if is_invalid:
        verify(module)
    if options.emit not in ("dot", "svg"):
        from ...driver.emitting import code_of

        return code_of(module, options.emit)
    from ..reports.graph_view import to_dot, to_svg

    return (to_dot(module) if options.emit == "dot" else to_svg(module)).encode()


def _with_target(passes: Pipeline, module: ModuleOp, options: argparse.Namespace) -> Pipeline:
    if not (options.target or options.cpu or options.device):
        return passes
    own = target_of(passes) if options.device else None
    target = options.target or own or get_text(module, TARGET) or "cpu"
    return Pipeline((SetTarget(target, options.cpu, options.device), *passes))


def _files_read_by(passes: Pipeline) -> list[str]:
    """Those that options such as `file` and `pdl_file` name."""
    options = (item for each in passes for item in vars(each).items())
    return [x for name, x in options if name.split("_")[-1] == "file" and isinstance(x, str)]


def main(options: argparse.Namespace) -> int:
    if options.list_passes or options.help_pass:
        from ..pass_help import help_for, list_of_passes

        print(help_for(options.help_pass) if options.help_pass else list_of_passes())
        return DONE
    if options.show_dialects:
        print("Available Dialects:", ",".join(sorted(new_context().registered_dialect_names)))
        return DONE
    other_form = options.emit != "mlir" or options.print_op_generic or options.print_debuginfo
    if options.spelling and other_form:
        raise TegulaError("--spelling goes with no other form of output")
    path, name = Path(options.file), "<stdin>" if options.file == "-" else options.file

    @functools.cache
    def source() -> str:
        return decode(sys.stdin.buffer.read() if options.file == "-" else read_bytes(path), name)

    if options.run_reproducer:
        passes, verify_each = stored_pipeline("" if is_model(path) else source(), name)
        options.verify_each &= verify_each or options.check_each
    else:
        passes = Pipeline(tuple(each for text in options.passes for each in pipeline(text)))
    passes = edited(passes, options)
    options.pass_files = _files_read_by(passes)
    refuse_overwriting(options, writes_ir=options.emit == "mlir")
    cluster = description_of(options.cluster) if options.cluster else None
    destination = None if options.output == Path("-") else options.output
    diagnostics: list[TegulaError | Remark] = []
    listener = diagnostics.append if options.verify_diagnostics else None
    instrumentation = Instrumentation(
        options,
        verify_each=True,
        verifies=options.verify_each,
        others=[WriteReproducer(options)] if options.reproducer else [],
        on_remark=listener,
    )
    outputs: list[bytes] = []
    errors: list[TegulaError] = []

    def process(text: str, load: Callable[[], ModuleOp]) -> None:
        diagnostics.clear()
        try:
            own = _with_target(passes, module := load(), options)
            put_on_cluster(module, own, cluster)
            instrumentation.runner(inputs_for_checks(options.input, module)).run(module, own)
            outputs.append(_emitted(module, options, destination))
        except TegulaError as error:
            (diagnostics if options.verify_diagnostics else errors).append(error)
        if options.verify_diagnostics:
            errors.extend(unmet(text, name, diagnostics))

    dims, typical = by_name("--dim", options.dim), by_name("--typical", options.typical)

    def parsed(part: str) -> ModuleOp:
        module = parse_text(part, name, path.parent, options.allow_unregistered_dialect)
        return with_dims(module, dims, typical, verify_for_any_sizes(module))

    if is_model(path):
        process("", lambda: read(path, dims=dims, typical=typical))
    else:
        for part in _chunks(source()) if options.split_input_file else [source()]:
            process(part, lambda part=part: parsed(part))
    instrumentation.finish()
    for error in errors:
        print(error, file=sys.stderr)
    result = f"{SPLIT_MARKER}\n".encode().join(outputs)
    if destination is None:
        sys.stdout.write(result.decode())
    elif not errors:
        write_bytes(destination, result)
    return FAILED if errors else DONE
