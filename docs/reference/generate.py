"""Writes the pages in this folder. `make docs` runs it.

They come from each package's `__all__`, the ops' IRDL definitions, the registry of passes,
signatures and docstrings. The ops' examples are taken from `examples.mlir`.
"""

import functools
import importlib
import inspect
import re
import sys
import textwrap
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import python_names as names
from python_names import code, paragraphs, table
from xdsl.dialects.builtin import BoolAttr
from xdsl.ir import Operation
from xdsl.irdl import (
    IRDLOperation,
    OptionalDef,
    ParamAttrConstraint,
    VariadicDef,
    irdl_to_attr_constraint,
)
from xdsl.passes import get_pass_option_infos

import tegula
from tegula.dialects.ccuo import OperatorOp
from tegula.driver import registry
from tegula.passes.conversion import Conversion
from tegula.support.corrections.printer import to_text

HERE = Path(__file__).parent
_NOTICE = "<!-- Generated. Edit the docstrings or examples.mlir, and run `make docs`. -->"
_ABOUT_OPS = """\
Their classes are in `{}`. An operand or a result is an `SSAValue`, listed with the class of its
type. A property or an attribute is an xDSL attribute, or None if it is optional and absent. Further
below, the parameters of a record's constructor are also its members."""
_ABOUT_PASSES = """\
Run one with `tegula-opt FILE -p NAME`, and give it options as in `-p 'plan-memory{effort=high}'`.
Those called `loop-...` are the primitives of [schedules](../schedules.md). [Passes](../passes.md)
says how to write one and how to edit a pipeline, and
[xDSL's own](../commands.md#xdsls-passes-and-dialects) work too."""


class Level(NamedTuple):
    title: str
    packages: tuple[str, ...]
    guide: str


LEVELS = {
    "ccuo": Level(
        "ccuo",
        ("tegula.dialects.ccuo",),
        "[Graphs](../ccuo.md) describes the level, and the [operators](../operators.md) have a "
        "page of their own.",
    ),
    "tile": Level(
        "tile",
        ("tegula.dialects.tile", "tegula.passes.loop"),
        "[Kernels as loops](../tile.md) describes the level, and "
        "[Writing a loop pass](../writing-a-loop-pass.md) is the tutorial.",
    ),
    "task": Level(
        "task",
        ("tegula.dialects.task", "tegula.passes.task"),
        "[Programs](../task.md) describes the level, and has [a pass](../task.md#your-own-passes).",
    ),
    "vector": Level(
        "Vector IR",
        ("tegula.dialects.vector", "tegula.passes.vector"),
        "[Vector IR](../vector.md) lists all ops of the level, which are MLIR's. Here are those "
        "that xDSL lacks, or has only for scalars. Use xDSL's classes for the others.",
    ),
    "aie": Level(
        "aie and aiex",
        ("tegula.dialects.aie", "tegula.passes.aie"),
        "[NPU designs](../aie.md) describes the level, and "
        "[Writing an aie pass](../writing-an-aie-pass.md) is the tutorial.",
    ),
}


def packages_of(level: Level) -> list[ModuleType]:
    return list(map(importlib.import_module, level.packages))


def is_op(thing: object) -> bool:
    """False for a base class of several ops."""
    if not (inspect.isclass(thing) and issubclass(thing, IRDLOperation)):
        return False
    return hasattr(thing, "name") and all(x.name == thing.name for x in thing.__subclasses__())


@functools.cache
def examples() -> dict[str, Operation]:
    return {op.name: op for op in reversed(list(tegula.read(HERE / "examples.mlir").walk()))}


def _type_of(constraint: object) -> str:
    """The classes that a constraint allows, if it names any."""
    while inner := getattr(constraint, "constr", getattr(constraint, "constraint", None)):
        constraint = inner
    if constraint == irdl_to_attr_constraint(BoolAttr):
        return "BoolAttr"
    if isinstance(constraint, ParamAttrConstraint):
        return constraint.base_attr.__name__
    bases = constraint.get_bases() if hasattr(constraint, "get_bases") else None
    return " | ".join(sorted(base.__name__ for base in bases or ()))


def _fields(op: type[IRDLOperation]) -> Iterator[tuple[str, str]]:
    """Each field's name in Python, and its kind, type and meaning."""
    definition = op.get_irdl_definition()
    groups = {
        "operand": definition.operands,
        "result": definition.results,
        "region": definition.regions,
        "successor": definition.successors,
        "property": [],
        "attribute": [],
    }
    for name, (spelled, kind) in definition.accessor_names.items():
        own = definition.properties if kind == "property" else definition.attributes
        groups[kind].append((name, own[spelled]))
    for kind, fields in groups.items():
        for name, field in fields:
            is_optional, is_variadic = (isinstance(field, x) for x in (OptionalDef, VariadicDef))
            count = "optional " if is_optional else "variadic " if is_variadic else ""
            what = f"{count}{kind}, `{type}`" if (type := _type_of(field)) else count + kind
            yield f"`{name}`", ". ".join(filter(None, [what, names.field_docstring(op, name)]))


def _op_entry(op: type[IRDLOperation], *, is_public: bool) -> str:
    if op.name not in examples():
        sys.exit(f"error: {HERE / 'examples.mlir'} needs an example of '{op.name}'")
    example = code(to_text(examples()[op.name]).strip(), "mlir")
    syntax = paragraphs(f"### {op.name}", _prose(names.docstring(op)), example)
    if not is_public:
        return paragraphs(syntax, "Its class is not public.")
    members = ((f"`{member.spelling}`", member.text) for member in names.members_of(op))
    constructor = names.constructor(op) or f"Its class is `{op.__name__}`."
    return paragraphs(syntax, constructor, table(["member", "meaning"], [*_fields(op), *members]))


def _prose(text: str) -> str:
    """Without the paragraphs that only show syntax, since an example follows."""
    is_syntax = re.compile(r"\s*%|\s+[a-z]+\.[a-z]").match
    return paragraphs(*(part for part in text.split("\n\n") if not is_syntax(part)))


def _links(titles: Iterable[str]) -> str:
    anchors = ((title, re.sub(r"[^\w-]", "", title).lower()) for title in titles)
    text = ", ".join(f"[`{title}`](#{anchor})" for title, anchor in anchors)
    return textwrap.fill(text, 120, break_on_hyphens=False, break_long_words=False)


def level_page(level: Level) -> str:
    dialect, *_ = packages = packages_of(level)
    public = list(filter(is_op, (getattr(dialect, name) for name in dialect.__all__)))
    shown = (type(op) for op in examples().values() if not isinstance(op, OperatorOp))
    own = [op for op in shown if op.__module__.startswith(f"{dialect.__name__}.")]
    ops = sorted({*public, *own}, key=lambda op: op.name)
    parts = [f"# {level.title}: reference", _NOTICE, level.guide]
    parts += ["## Ops", _ABOUT_OPS.format(dialect.__name__)]
    parts += [_links(op.name for op in ops), *(_op_entry(x, is_public=x in public) for x in ops)]
    for package in packages:
        others = sorted(
            (x for x in package.__all__ if getattr(package, x) not in ops), key=str.lower
        )
        if others:
            title = f"Other names in {package.__name__}" if package is dialect else package.__name__
            parts += [f"## {title}", _links(others), *(names.entry(package, x) for x in others)]
    return paragraphs(*parts) + "\n"


_PASS_GROUPS = {
    "passes.graph": "On graphs",
    "passes.loop": "On loops",
    "passes.task": "On programs",
    "passes.vector": "On vector IR",
    "passes.aie": "On designs",
    "lowering": "Between levels",
    "": "At any level",
}


def pass_description(name: str) -> str:
    bases = (base for base in registry.pass_named(name).__mro__ if names.is_ours(base))
    own = names.docstring(next(bases, object)) if name in registry.BUILT_IN else ""
    return registry.XDSL_SUMMARIES.get(name) or own


def _pass_entry(name: str) -> str:
    kind = registry.pass_named(name)
    types, shown = typing.get_type_hints(kind), {None: "required", "": "empty", "()": "empty"}
    options = [
        (
            f"`{option.replace('_', '-')}`",
            f"`{names.type_text(types[option])}`",
            shown.get(default, f"`{default}`"),
        )
        for option, _, default in get_pass_option_infos(kind)
    ]
    rules = getattr(kind, "rule_names", list)()
    return paragraphs(
        f"### {name}",
        pass_description(name),
        "It is a [conversion](../passes.md#conversions)." if issubclass(kind, Conversion) else "",
        table(["option", "type", "default"], options),
        textwrap.fill(f"Rules: {', '.join(f'`{x}`' for x in rules)}.", 120) if rules else "",
    )


def passes_page() -> str:
    groups: dict[str, list[str]] = {title: [] for title in _PASS_GROUPS.values()}
    for name in sorted(registry.BUILT_IN):
        home = registry.pass_named(name).__module__.removeprefix("tegula.")
        groups[next(title for x, title in _PASS_GROUPS.items() if home.startswith(x))].append(name)
    parts = [
        "# Passes: reference",
        _NOTICE,
        _ABOUT_PASSES,
        "## Pipelines",
        "A target's name stands for its passes, and so does that of a named pipeline.",
    ]
    for name in (*registry.OWN_TARGETS, *registry.NAMED_PIPELINES):
        parts += [f"### The pipeline {name}", _links(each.name for each in tegula.pipeline(name))]
    for title, members in groups.items():
        parts += [f"## {title}", _links(members), *map(_pass_entry, members)]
    return paragraphs(*parts) + "\n"


def pages() -> dict[Path, str]:
    of_levels = {HERE / f"{name}.md": level_page(level) for name, level in LEVELS.items()}
    return of_levels | {HERE / "passes.md": passes_page()}


def undocumented() -> Iterator[str]:
    """The public names, members and passes that have no docstring."""
    for package in (package for level in LEVELS.values() for package in packages_of(level)):
        for name in package.__all__:
            if not names.description(package, name):
                yield f"{package.__name__}.{name}"
            if inspect.isclass(thing := getattr(package, name)):
                bare = (member.name for member in names.members_of(thing) if not member.text)
                yield from (f"{package.__name__}.{name}.{member}" for member in bare)
    yield from (f"the pass {name}" for name in registry.BUILT_IN if not pass_description(name))


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
