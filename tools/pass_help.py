"""`--list-passes` and `--help-pass`."""

import dataclasses
import inspect
import sys
import textwrap

from xdsl.passes import get_pass_option_infos

from ..driver.pipelines import pipeline
from ..driver.registry import (
    OWN_PASSES,
    OWN_TARGETS,
    XDSL_SUMMARIES,
    is_target_pipeline,
    own_name,
    pass_named,
    pass_names,
    passes_of,
    pipeline_names,
    xdsl_pass_names,
)

_NAME_WIDTH = 20


def _description(name: str) -> str:
    kind = pass_named(name)
    written = inspect.cleandoc(kind.__doc__ or "")
    is_generated = dataclasses.is_dataclass(kind) and written.startswith(f"{kind.__name__}(")
    return XDSL_SUMMARIES.get(name) or ("" if is_generated else written)


def _pipeline_line(name: str) -> str:
    passes = ", ".join(each.name for each in pipeline(name))
    first, rest = f"{name:{_NAME_WIDTH - 1}} ", " " * _NAME_WIDTH
    return textwrap.fill(
        passes, 100, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def list_of_passes() -> str:
    summaries = ((name, _description(name).partition("\n")[0]) for name in pass_names())
    lines = [f"{name:{_NAME_WIDTH - 1}} {summary}".rstrip() for name, summary in summaries]
    pipelines = map(_pipeline_line, [*map(own_name, OWN_TARGETS), *pipeline_names()])
    stock = textwrap.fill(", ".join(xdsl_pass_names()), 100, break_on_hyphens=False)
    heading = "xDSL's own passes, which --help-pass describes:"
    return "\n".join([*lines, "", "Pipelines:", *pipelines, "", heading, stock])


def help_for(name: str) -> str:
    if is_target_pipeline(name):
        usage = f"Options, as {name}{{precision=bf16 cpu=x86-64-v3}}:"
        options = "  precision: keep, bf16, int8, int4 or auto", "  cpu: a name, as for --cpu"
        options += ("  device: as for --device",)
        return "\n".join([_pipeline_line(name), "", usage, *options])
    if passes_of(name):
        return _pipeline_line(name)
    kind = pass_named(name)
    parts = [f"{name}: {_description(name)}"]
    is_own = name in map(own_name, OWN_PASSES)
    module_doc = inspect.getdoc(sys.modules[kind.__module__]) if is_own else None
    if background := (module_doc or "").partition("\n\n")[2]:
        parts.append(background)
    if isinstance(precision := getattr(kind, "lowers_precision", None), str):
        parts.append(f"It lowers precision to {precision}.")
    options = [
        f"  {option.replace('_', '-')}: {type}{f' = {default}' if default is not None else ''}"
        for option, type, default in get_pass_option_infos(kind)
    ]
    if options:
        parts.append("\n".join([f"Options, as {name}{{NAME=VALUE}}:", *options]))
    return "\n\n".join(parts)
