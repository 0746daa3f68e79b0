"""Pipelines: read from text, and edited at the insertion points that their passes' names give."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, ParameterType

from ..dialects.program.clusters import set_cluster
from ..dialects.program.precisions import KEEP, PRECISIONS
from ..lowering import inputs, tile_to_vector
from ..passes.conversion import with_added_patterns
from ..passes.plugins import PassLike, as_pass, members_of, patterns_in
from ..passes.targets.declaration import Target
from ..passes.targets.lookup import is_installed
from ..passes.targets.set_target import SetTarget, chosen_target
from ..support.devices.cluster import Description
from ..support.devices.cpu import cpu_named
from ..support.devices.npu import NPUS
from ..support.errors import TegulaError, suggestion, unknown
from ..support.python.annotations import expectation, fields_of
from ..support.python.arguments import checks_arguments
from .pipeline_text import parse_pipeline, print_pipeline
from .registered_schedules import JOINING, with_registered_schedules
from .registry import (
    added_patterns,
    is_built_in,
    is_target_pipeline,
    own_name,
    pass_named,
    passes_of,
    registered,
)

_Passes = tuple[ModulePass, ...]
_FOR_REFERENCE: dict[str, dict[str, tuple[ParameterType, ...]]] = {
    "lower-custom-ops": {"with_passes": (True,)}
}


@dataclass(frozen=True)
class Pipeline:
    """Passes in order. Each edit returns a new pipeline.

    An insertion point is the first pass of that name, or the passes of a named pipeline.
    """

    passes: tuple[ModulePass, ...] = ()

    def __iter__(self) -> Iterator[ModulePass]:
        return iter(self.passes)

    def __str__(self) -> str:
        return print_pipeline(each.pipeline_pass_spec() for each in self.passes)

    @checks_arguments
    def insert(
        self, passes: "PipelineLike", *, before: str | None = None, after: str | None = None
    ) -> "Pipeline":
        """With `passes` just before or just after an insertion point."""
        head, tail = self._split(before, after)
        return Pipeline((*head, *pipeline(passes), *tail))

    @checks_arguments
    def skip(self, *names: str) -> "Pipeline":
        """Without any pass of these names, and with each rule `PASS.RULE` switched off."""
        passes = list(self.passes)
        for name, _, rule in (name.partition(".") for name in names):
            self._position(name, None)
            if rule:
                passes = _without_rule(passes, name, rule)
            else:
                skipped = passes_of(name) or [name]
                passes = [each for each in passes if each.name not in skipped]
        return Pipeline(tuple(passes))

    @checks_arguments
    def stop(self, *, before: str | None = None, after: str | None = None) -> "Pipeline":
        """The passes up to an insertion point."""
        return Pipeline(self._split(before, after)[0])

    @checks_arguments
    def start(self, *, before: str | None = None, after: str | None = None) -> "Pipeline":
        """The passes from an insertion point on."""
        return Pipeline(self._split(before, after)[1])

    def positions_of(self, name: str) -> list[int]:
        """That of the first pass of this name, or those of a named pipeline's passes."""
        names = [each.name for each in self.passes]
        return sorted(names.index(each) for each in passes_of(name) or [name] if each in names)

    def _split(self, before: str | None, after: str | None) -> tuple[_Passes, _Passes]:
        whole = self
        if (before or after) in JOINING:  # Otherwise they join only as the pipeline runs.
            whole = Pipeline(tuple(with_registered_schedules(self.passes)))
        at = whole._position(before, after)
        return whole.passes[:at], whole.passes[at:]

    def _position(self, before: str | None, after: str | None) -> int:
        if (before is None) == (after is None):
            raise TegulaError("name one insertion point, with either before= or after=")
        name = before or after or ""
        if not (positions := self.positions_of(name)):
            names = [each.name for each in self.passes]
            hint = suggestion(name, names) or f"; it has: {', '.join(names) or 'none'}"
            raise TegulaError(f"the pipeline has no pass '{name}'{hint}")
        return positions[0] if after is None else positions[-1] + 1


def _without_rule(passes: Sequence[ModulePass], name: str, rule: str) -> list[ModulePass]:
    def without(own: ModulePass) -> ModulePass:
        return dataclasses.replace(own, skip=(*cast(Any, own).skip, rule))

    if passes_of(name) or any(x.name == name and not hasattr(x, "rule_names") for x in passes):
        raise TegulaError(f"'{name}' has no rules to switch off")
    return [without(each) if each.name == name else each for each in passes]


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


def standard_pipeline(
    target: str,
    precision: Narrowing = None,
    cpu: str | None = None,
    device: str | None = None,
    *,
    for_linking: bool = False,
) -> Pipeline:
    """A target's passes, with those that users have registered among them.

    If it is only `for_linking`, it may be `without_vector_steps`, which are then not even imported.
    """
    chosen = chosen_target(target, device)
    if cpu is not None:
        cpu_named(cpu)
    lowering = _lowering(chosen.precision if precision is None else precision)
    passes: list[ModulePass] = [SetTarget(chosen.name, cpu, device)]
    is_left_out = for_linking and not (
        is_installed(chosen.name) or registered() or added_patterns()
    )
    for text in chosen.passes(narrows=lowering is not None):
        if lowering and text == lowering.name:
            passes.append(lowering)
        elif text == inputs.PIPELINE and chosen.stages is None:
            passes += reference_conversion()
        elif not (is_left_out and text == tile_to_vector.PIPELINE):
            passes += _target_step(chosen, text)
    closed = (inputs.PIPELINE, *inputs.STEPS) if chosen.stages is None else ()
    return _with_registered(Pipeline(tuple(passes)), list(map(own_name, closed)))


def reference_conversion() -> Pipeline:
    """`convert-inputs`, with only those of users' passes that custom ops cannot do without."""
    steps = (
        _instance(pass_named(name), ArgSpec(name, _FOR_REFERENCE.get(step, {})))
        for step, name in zip(inputs.STEPS, passes_of(own_name(inputs.PIPELINE)), strict=True)
    )
    return Pipeline(tuple(steps))


def stage_of(target: Target, stage: str) -> Pipeline:
    """The passes that a target has put there."""
    texts = (target.stages or {}).get(stage, ())
    texts = [text.replace("$narrows", "false") for text in texts]
    return Pipeline(tuple(each for text in texts for each in _target_step(target, text)))


def _target_step(target: Target, text: str) -> Iterator[ModulePass]:
    """A name means Tegula's pass, unless an installed back end has put it into a stage."""
    stages = (target.stages or {}) if is_installed(target.name) else {}
    is_theirs = any(text in stage for stage in stages.values())
    for spec, location in parse_pipeline(text):
        name = spec.name if is_theirs else own_name(spec.name)
        try:
            yield from _expanded(ArgSpec(name, spec.parameters))
        except TegulaError as error:
            raise error.at(location) from error.__cause__


def _expanded(spec: ArgSpec) -> list[ModulePass]:
    """A pass, or Tegula's passes of a named pipeline."""
    if not (names := passes_of(spec.name)):
        return [_instance(pass_named(spec.name), spec)]
    _check_options(spec, [])
    return [_instance(pass_named(name)) for name in names]


def _with_registered(passes: Pipeline, closed: Collection[str] = ()) -> Pipeline:
    """Users' passes for the same insertion point run in the order that they were registered in.

    None joins at a point that is `closed`.
    """
    entries = [x for x in registered().values() if (x.before or x.after) not in closed]
    before = [entry for entry in entries if entry.before]
    after = [entry for entry in reversed(entries) if entry.after]
    for entry in [*before, *after]:
        point = entry.before or entry.after or ""
        if passes.positions_of(point):
            passes = passes.insert(_instance(entry.kind), before=entry.before, after=entry.after)
        elif not passes_of(point):
            try:
                pass_named(point)
            except TegulaError as error:
                problem = f"'{entry.kind.name}' has no insertion point: {error.message}"
                raise TegulaError(problem) from None
    return passes


def without_vector_steps(passes: Pipeline) -> Pipeline:
    """Linking runs a final, unchanged `tile-to-vector` itself, unless a kernel is in the cache."""
    names = passes_of(own_name(tile_to_vector.PIPELINE))
    head, tail = passes.passes[: -len(names)], passes.passes[-len(names) :]
    if [each.name for each in tail] != names or not all(map(is_built_in, tail)):
        return passes
    return Pipeline(head)


def proving_marks(passes: Pipeline) -> Pipeline:
    """Linking trusts the marks on loops, so those from the text or a user's pass need a proof."""
    proof = own_name("prove-marks")
    for each in reversed(passes.passes):
        if not is_built_in(each):
            break
        if each.name in (proof, "cpu-schedule"):
            return passes
    return Pipeline((*passes, _instance(pass_named(proof))))


def forcing_npu(passes: Pipeline) -> Pipeline:
    """So that all goes to the NPU that can run there."""
    if not any(each.name == "npu-place" for each in passes):
        raise TegulaError(f"only a compile for {' or '.join(NPUS)} can force work onto the NPU")
    return passes.insert("force-npu", before="npu-place")


def target_of(passes: Pipeline) -> str | None:
    return next((each.target for each in passes if isinstance(each, SetTarget)), None)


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


def _check_options(spec: ArgSpec, options: Sequence[str]) -> None:
    for option in spec.parameters:
        if option.replace("_", "-") not in options:
            hint = suggestion(option, options) or f"; it has: {', '.join(options) or 'none'}"
            raise TegulaError(f"'{spec.name}' has no option '{option}'{hint}")


def _check_types(kind: type[ModulePass], spec: ArgSpec) -> None:
    """xDSL's message does not say which option is wrong."""
    for option, values in spec.parameters.items():
        expected = expectation(fields_of(kind)[option.replace("-", "_")][0])
        is_lone = len(values) == 1 and tuple not in expected.classes
        try:
            if values:
                expected.read(values[0] if is_lone else values)
        except TegulaError:
            needs = f"'{spec.name}' needs '{option}' to be {expected.name}"
            raise TegulaError(f"{needs}, but it is {','.join(map(str, values))}") from None


def _instance(kind: type[ModulePass], spec: ArgSpec | None = None) -> ModulePass:
    spec = spec or ArgSpec(kind.name, {})
    fields = dataclasses.fields(kind)
    _check_options(spec, [field.name.replace("_", "-") for field in fields])
    # xDSL evaluates a class's annotations anew for each spec.
    is_plain = not spec.parameters and all(x.default is not dataclasses.MISSING for x in fields)
    try:
        made = kind() if is_plain else kind.from_pass_spec(ArgSpec(kind.name, spec.parameters))
    except ValueError as error:
        _check_types(kind, spec)
        raise TegulaError(f"'{spec.name}': {error}") from None
    return with_added_patterns(made, added_patterns())


def _read(text: str) -> Iterator[ModulePass]:
    for spec, location in list(parse_pipeline(text)):
        try:
            if is_target_pipeline(spec.name):
                _check_options(spec, ["precision", "cpu", "device"])
                options = {key: ",".join(map(str, x)) for key, x in spec.parameters.items() if x}
                yield from standard_pipeline(
                    spec.name, options.get("precision"), options.get("cpu"), options.get("device")
                )
            elif passes_of(spec.name):
                yield from _with_registered(Pipeline(tuple(_expanded(spec))))
            else:
                yield from _expanded(spec)
        except TegulaError as error:
            raise error.at(location) from error.__cause__
