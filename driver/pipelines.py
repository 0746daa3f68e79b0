"""Pipelines: read from text, and edited at the places that their passes' names give."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from ..dialects.program.clusters import set_cluster
from ..dialects.program.precisions import KEEP, PRECISIONS
from ..passes.plugins import PassLike, as_pass, members_of, patterns_in
from ..support.devices.cluster import Description
from ..support.devices.cpu import cpu_named
from ..support.devices.npu import NPUS
from ..support.errors import TegulaError, suggestion, unknown
from ..support.python.arguments import checks_arguments
from .registry import is_target, pass_named, registered
from .targets import SetTarget, chosen_target


@dataclass(frozen=True)
class Pipeline:
    """Passes in order. Each edit returns a new pipeline; a place is the first pass of that name."""

    passes: tuple[ModulePass, ...] = ()

    def __iter__(self) -> Iterator[ModulePass]:
        return iter(self.passes)

    def __str__(self) -> str:
        return ",".join(str(each.pipeline_pass_spec()) for each in self.passes)

    @checks_arguments
    def insert(
        self, passes: "PipelineLike", *, before: str | None = None, after: str | None = None
    ) -> "Pipeline":
        """With `passes` just before or just after a place."""
        at = self._position(before, after)
        return Pipeline((*self.passes[:at], *pipeline(passes), *self.passes[at:]))

    @checks_arguments
    def skip(self, *names: str) -> "Pipeline":
        """Without any pass of these names, and with each rule `PASS.RULE` switched off."""
        passes = list(self.passes)
        for name, _, rule in (name.partition(".") for name in names):
            self._position(name, None)
            kept = (each for each in passes if each.name != name or rule)
            passes = [_without(each, rule) if each.name == name else each for each in kept]
        return Pipeline(tuple(passes))

    @checks_arguments
    def stop(self, *, before: str | None = None, after: str | None = None) -> "Pipeline":
        """The passes up to a place."""
        return Pipeline(self.passes[: self._position(before, after)])

    @checks_arguments
    def start(self, *, before: str | None = None, after: str | None = None) -> "Pipeline":
        """The passes from a place on."""
        return Pipeline(self.passes[self._position(before, after) :])

    def _position(self, before: str | None, after: str | None) -> int:
        if (before is None) == (after is None):
            raise TegulaError("name one place, with either before= or after=")
        name, names = before or after or "", [each.name for each in self.passes]
        if name not in names:
            hint = suggestion(name, names) or f"; it has: {', '.join(names) or 'none'}"
            raise TegulaError(f"the pipeline has no pass '{name}'{hint}")
        return names.index(name) + (before is None)


def _without(own: ModulePass, rule: str) -> ModulePass:
    if not hasattr(own, "rule_names"):
        raise TegulaError(f"'{own.name}' has no rules to switch off")
    return dataclasses.replace(own, skip=(*cast(Any, own).skip, rule))


PipelineLike = str | Pipeline | ModulePass | PassLike
Narrowing = str | ModulePass | None
"""A precision's name, the pass that lowers to one, or None for the target's default."""


def pipeline(passes: PipelineLike) -> Pipeline:
    """A pipeline of text such as `"cpu"` or `"fuse,cse"`, passes, rules or functions, or a list."""
    if isinstance(passes, Pipeline):
        return passes
    if isinstance(passes, str):
        return Pipeline(tuple(_read(passes)))
    if isinstance(passes, ModulePass):
        return Pipeline((passes,))
    parts = members_of(passes)
    if parts is passes and not patterns_in(passes):
        return Pipeline(
            tuple(each for part in parts for each in pipeline(cast(PipelineLike, part)))
        )
    known = (entry.kind for entry in registered().values() if entry.source is passes)
    return Pipeline((_instance(next(known, None) or as_pass(passes)),))


def standard_pipeline(target: str, precision: Narrowing = None, cpu: str | None = None) -> Pipeline:
    """A target's passes, with those that users have registered for a place among them."""
    chosen = chosen_target(target)
    if cpu is not None:
        cpu_named(cpu)
    lowering = _lowering(chosen.precision if precision is None else precision)
    own = (
        lowering if lowering and text == lowering.name else next(_read(text))
        for text in chosen.passes(narrows=lowering is not None)
    )
    result = Pipeline((SetTarget(chosen.name, cpu), *own))
    entries = list(registered().values())
    # Those for the same place run in the order that they were registered in.
    for entry in [*(e for e in entries if e.before), *(e for e in entries[::-1] if e.after)]:
        place = entry.before or entry.after or ""
        try:
            pass_named(place)
        except TegulaError as error:
            raise TegulaError(f"'{entry.kind.name}' has no place: {error.message}") from None
        if any(each.name == place for each in result):
            result = result.insert(_instance(entry.kind), before=entry.before, after=entry.after)
    return result


def forcing_npu(passes: Pipeline) -> Pipeline:
    """So that all goes to the NPU that can run there."""
    if not any(each.name == "npu-place" for each in passes):
        raise TegulaError(f"only a compile for {' or '.join(NPUS)} can force work onto the NPU")
    return passes.insert("force-npu", before="npu-place")


def put_on_cluster(module: ModuleOp, passes: Pipeline, description: Description | None) -> None:
    if description is None:
        return
    if any(isinstance(each, SetTarget) and each.target != "cpu" for each in passes):
        raise TegulaError("a cluster names the kinds of its devices, so the target must be 'cpu'")
    set_cluster(module, description)


def _lowering(precision: str | ModulePass) -> ModulePass | None:
    if isinstance(precision, ModulePass):
        return precision
    if precision not in PRECISIONS:
        raise unknown("precision", str(precision), PRECISIONS)
    spec = ArgSpec("lower-precision", {"to": (precision,)})
    return None if precision == KEEP else _instance(pass_named(spec.name), spec)


def _place(position: int) -> str:
    return f"<pipeline>:1:{position + 1}"


def _check_options(spec: ArgSpec, options: Sequence[str]) -> None:
    for option in spec.parameters:
        if option.replace("_", "-") not in options:
            hint = suggestion(option, options) or f"; it has: {', '.join(options) or 'none'}"
            raise TegulaError(f"'{spec.name}' has no option '{option}'{hint}")


def _instance(kind: type[ModulePass], spec: ArgSpec | None = None) -> ModulePass:
    spec = spec or ArgSpec(kind.name, {})
    _check_options(spec, [field.name.replace("_", "-") for field in dataclasses.fields(kind)])
    try:
        return kind.from_pass_spec(spec)
    except ValueError as error:
        raise TegulaError(f"'{spec.name}': {error}") from None


def _read(text: str) -> Iterator[ModulePass]:
    # mlir-opt's users wrap passes in their anchors, and anyone may put spaces after commas.
    text = re.sub(r"\s*[\r\n]\s*", " ", text.removeprefix("\ufeff"))
    while anchored := re.fullmatch(r"(.*?)\b(?:builtin\.module|func\.func)\(([^()]*)\)(.*)", text):
        text = "".join(anchored.groups())
    text = re.sub(r"(\{[^}]*\})|\s*(,)\s*", lambda match: match[1] or match[2], text.strip())
    # xDSL wants quotes around a name with a dot, such as a loop's or a file's.
    dotted = r'"[^"]*"|(?<=[=,])([A-Za-z_./][\w./-]*[./][\w./-]*)'
    text = re.sub(dotted, lambda match: f'"{match[1]}"' if match[1] else match[0], text)
    try:
        specs = list(parse_pipeline(text))
    except ArgSpecParseError as error:
        # The error has only its text: a heading, a place, the pipeline, a caret and the message.
        *_, line, caret, message = str(error).rstrip().split("\n")
        raise TegulaError(message.strip(), _place(caret.find("^")), [line, caret]) from None
    position = 0
    for spec in specs:
        position = text.find(spec.name, position)
        try:
            if is_target(spec.name):
                _check_options(spec, ["precision", "cpu"])
                options = {key: ",".join(map(str, x)) for key, x in spec.parameters.items() if x}
                yield from standard_pipeline(spec.name, **options)
            else:
                yield _instance(pass_named(spec.name), spec)
        except TegulaError as error:
            raise error.at(_place(position)) from error.__cause__
        position += len(spec.name)
