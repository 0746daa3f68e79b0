"""Reads pipelines and runs them."""

import dataclasses
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from ..support.errors import TegulaError, unknown
from ..support.verifier import verify
from .context import new_context
from .registry import PIPELINES, pass_named


def _place(position: int) -> str:
    return f"<pipeline>:1:{position + 1}"


def _instantiate(spec: ArgSpec) -> ModulePass:
    kind = pass_named(spec.name)
    options = [field.name.replace("_", "-") for field in dataclasses.fields(kind)]
    for option in spec.parameters:
        if option.replace("_", "-") not in options:
            raise unknown("option", option, options)
    try:
        return kind.from_pass_spec(spec)
    except ValueError as error:
        raise TegulaError(f"'{spec.name}': {error}") from None


def read_pipeline(text: str) -> list[ModulePass]:
    """The passes of `a,b{option=value},...`, with the names of pipelines expanded."""
    try:
        specs = list(parse_pipeline(text))
    except ArgSpecParseError as error:
        # The error has only its text: a heading, a place, the pipeline, a caret and the message.
        *_, line, caret, message = str(error).rstrip().split("\n")
        raise TegulaError(message.strip(), _place(caret.find("^")), [line, caret]) from None
    passes: list[ModulePass] = []
    position = 0
    for spec in specs:
        position = text.find(spec.name, position)
        try:
            if spec.name in PIPELINES and not spec.parameters:
                passes += read_pipeline(",".join(PIPELINES[spec.name]))
            else:
                passes.append(_instantiate(spec))
        except TegulaError as error:
            raise error.at(_place(position)) from None
        position += len(spec.name)
    return passes


def run_passes(
    module: ModuleOp,
    passes: Sequence[ModulePass],
    after: Callable[[ModulePass], None] | None = None,
) -> None:
    """Run `passes` on a valid module, and verify the result."""
    context = new_context()
    for current in passes:
        current.apply(context, module)
        if after:
            after(current)
    if passes:
        verify(module)


def apply(module: ModuleOp, pipeline: str) -> None:
    """Run a pipeline such as `"fuse,cse"` on `module`, in place."""
    passes = read_pipeline(pipeline)
    verify(module)
    run_passes(module, passes)
