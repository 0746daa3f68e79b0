"""Lists the names that users can depend on, one to a line."""

import dataclasses
import functools
import importlib
import inspect
import re

from harness import ROOT, tegula_command, tegula_opt

import tegula
import tegula.backend
import tegula.kernel
import tegula.passes
from tegula.driver import context, registry


def _parameters(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if re.fullmatch(r"self|_.*", each.name) or "VAR_" in each.kind.name:
            continue
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{name}({each.name}=)"
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            yield f"{name}({each.name} at {position})"
        if each.default is not each.empty:
            yield f"{name}({each.name} optional)"


@functools.cache
def _quoted():
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", manual))))


def _members(name, cls):
    """Only those that the manual names are public."""
    fields = (
        [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tegula")]
    for member in {*fields, *(member for base in ours for member in vars(base))} & _quoted():
        if not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.isfunction(method := getattr(cls, member, None)):
                yield from _parameters(f"{name}.{member}", method)


def _python():
    levels = [f"tegula.passes.{level}" for level in ("loop", "task", "vector", "aie")]
    levels += [f"tegula.dialects.{level}" for level in tegula.passes.dialects.__all__]
    general = tegula, tegula.passes, tegula.kernel, tegula.backend
    for module in (*general, *map(importlib.import_module, levels)):
        for own in module.__all__:
            yield (name := f"{module.__name__}.{own}")
            if inspect.isclass(thing := getattr(module, own)):
                yield from _members(name, thing)
            elif inspect.isfunction(thing) and thing.__module__.startswith("tegula"):
                yield from _parameters(name, thing)
    for own in tegula.passes.dialects.__all__:
        for name in getattr(getattr(tegula.passes.dialects, own), "__all__", ()):
            yield f"tegula.passes.dialects.{own}.{name}"


def _commands():
    names = re.search(r"\{([a-z,]+)\}", tegula_command("--help").out)[1].split(",")
    helps = {f"tegula {name}": tegula_command(name, "--help").out for name in names}
    for command, text in (helps | {"tegula-opt": tegula_opt("--help").out}).items():
        for line in re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE):
            yield from (f"{command} {flag}" for flag in re.findall(r"(?<!\S)--?[\w-]+", line))


def _ir():
    yield from (f"target {name}" for name in registry.OWN_TARGETS)
    yield from (f"pass {name}" for name in registry.NAMED_PIPELINES)
    for name in registry.BUILT_IN:
        yield f"pass {name}"
        yield from (f"pass {name} {x.name}" for x in dataclasses.fields(registry.pass_named(name)))
    for dialect in context.OWN_DIALECTS.values():
        yield from (f"op {op.name}" for op in dialect().operations)
    for name, contract in tegula.contracts().items():
        yield from (f"op ccuo.{name} {each.name}" for each in dataclasses.fields(contract))


def surface():
    return sorted({*_python(), *_commands(), *_ir()})
