"""Public Python names as Markdown: their signatures, members and docstrings.

A member is public unless its name starts with an underscore, it is part of an op's syntax or
verifier, or its docstring or that of a class that defines it has Sphinx's `:meta private:`.
"""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import re
import textwrap
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Data, ParametrizedAttribute

_PRIVATE = ":meta private:"
_WIDTH = 100
_PROPERTIES = property, functools.cached_property


def is_ours(thing: object) -> bool:
    return getattr(thing, "__module__", "").startswith("tegula.")


def docstring(thing: object) -> str:
    """Only one that somebody wrote: none that is inherited, or that a dataclass makes up."""
    text = vars(thing).get("__doc__") if isinstance(thing, type) else thing.__doc__
    is_made_up = isinstance(thing, type) and (text or "").startswith(f"{thing.__name__}(")
    return "" if is_made_up or text == "An enumeration." else inspect.cleandoc(text or "")


def type_text(annotation: Any) -> str:
    """Without modules, and the same in every version of Python."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is np.ndarray:
        return "ndarray"
    if isinstance(annotation, list):
        return f"[{', '.join(map(type_text, annotation))}]"
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(type_text, arguments))
    if origin is typing.Literal:
        return " | ".join(f'"{value}"' for value in arguments)
    if origin is typing.Annotated:
        return type_text(arguments[0])
    if origin and arguments:
        return f"{type_text(origin)}[{', '.join(map(type_text, arguments))}]"
    if isinstance(annotation, str | typing.ForwardRef):
        return getattr(annotation, "__forward_arg__", annotation)
    special = {...: "...", None: "None", type(None): "None", typing.Self: "Self"}
    return special.get(annotation) or getattr(annotation, "__name__", str(annotation))


def _hints(thing: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(thing)
    except NameError:  # A name is imported only for type checking, so it stays as it is written.
        return inspect.get_annotations(thing)


def _default_text(value: object) -> str:
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, str):
        return f'"{value}"'
    is_plain = value is None or isinstance(value, int | float | tuple | dict)
    return repr(value) if is_plain else "..."


def signature(name: str, callee: Callable[..., Any], *, returns: bool = True) -> str:
    """`name(parameters) -> result`, in several lines if it is long."""
    hints, parts = _hints(callee if isinstance(callee, type) else inspect.unwrap(callee)), []
    for each in inspect.signature(callee).parameters.values():
        if each.name in ("self", "cls") or each.name.startswith("_"):
            continue
        if each.kind == each.KEYWORD_ONLY and not any(part[0] == "*" for part in parts):
            parts.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        hint = f": {type_text(hints[each.name])}" if each.name in hints else ""
        default = "" if each.default is each.empty else f" = {_default_text(each.default)}"
        parts.append(f"{stars}{each.name}{hint}{default}")
    result = f" -> {type_text(hints['return'])}" if returns and "return" in hints else ""
    if len(line := f"{name}({', '.join(parts)}){result}") <= _WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])


def code(text: str, language: str = "python") -> str:
    return f"```{language}\n{text}\n```"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing if there are no rows."""
    lines = [
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
        for row in (header, *rows)
    ]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if lines[1:] else ""


@functools.cache
def assignment_docstrings(home: type | types.ModuleType) -> dict[str, str]:
    """The strings that follow assignments in the source of a class or a module."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(home)))
    found = {}
    for first, second in pairwise(tree.body[0].body if isinstance(home, type) else tree.body):
        if isinstance(first, ast.Assign | ast.AnnAssign) and isinstance(second, ast.Expr):
            target = first.targets[0] if isinstance(first, ast.Assign) else first.target
            if isinstance(second.value, ast.Constant):
                found[ast.unparse(target)] = inspect.cleandoc(second.value.value)
    return found


def field_docstring(cls: type, name: str) -> str:
    texts = (assignment_docstrings(base).get(name) for base in cls.__mro__ if is_ours(base))
    return next(filter(None, texts), "")


class Member(NamedTuple):
    name: str
    spelling: str
    text: str


def _function_of(member: Any) -> Callable[..., Any] | None:
    if isinstance(member, _PROPERTIES):
        return member.fget if isinstance(member, property) else member.func
    function = getattr(member, "__func__", member)
    function = inspect.unwrap(function) if callable(function) else function
    return function if inspect.isfunction(function) and is_ours(function) else None


def _needs_note(member: object, text: str) -> bool:
    """Whether it is a property with a setter that its docstring does not mention."""
    return bool(text and getattr(member, "fset", None) and not re.search(r"\bset\b", text))


def members_of(cls: type) -> Iterator[Member]:
    """Its public methods and properties, with those that it inherits from Tegula's classes."""
    ours = [base for base in cls.__mro__ if is_ours(base)]
    foreign = [base for base in cls.__mro__ if not is_ours(base)]
    for name in dict.fromkeys(name for base in ours for name in vars(base)):
        member = inspect.getattr_static(cls, name)
        is_hook = any(name in vars(base) for base in foreign if base is not tuple)
        if (
            name.startswith(("_", "parse", "print", "verify"))
            or is_hook
            or not (function := _function_of(member))
        ):
            continue
        homes = [base for base in ours if name in vars(base)]
        texts = [docstring(each) for base in homes if (each := _function_of(vars(base)[name]))]
        if any(_PRIVATE in text for text in (*texts, *map(docstring, homes))):
            continue
        text = next(filter(None, texts), "")
        if isinstance(member, _PROPERTIES):
            text += " It can be set." if _needs_note(member, text) else ""
            yield Member(name, f"{name}: {type_text(_hints(function)['return'])}", text)
        else:
            owner = f"{cls.__name__}." if isinstance(member, classmethod | staticmethod) else ""
            line = re.sub(r",\n(?=\))|(?<=\()\n +", "", signature(owner + name, function))
            yield Member(name, line, text)


def _is_record(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or hasattr(cls, "_fields")


def constructor(cls: type) -> str:
    """The signature, and what its docstring adds. Nothing if only xDSL's generic one exists."""
    if issubclass(cls, enum.Enum):
        return "Values: " + ", ".join(f"`{value.name}`" for value in cls) + "."
    if issubclass(cls, Data):
        bases = (base for each in cls.__mro__ for base in vars(each).get("__orig_bases__", ()))
        (data,) = typing.get_args(next(base for base in bases if typing.get_origin(base) is Data))
        return code(f"{cls.__name__}(data: {type_text(data)})")
    if issubclass(cls, ParametrizedAttribute):
        fields = (f"{x}: {type_text(type)}" for x, type in inspect.get_annotations(cls).items())
        return code(f"{cls.__name__}({', '.join(fields)})")
    written = next((b for b in cls.__mro__ if "__init__" in vars(b) and b is not object), None)
    if written and inspect.unwrap(written.__init__).__code__.co_filename[0] != "<":
        if not written.__module__.startswith(("tegula.", "xdsl.dialects.")):
            return ""
        call = code(signature(cls.__name__, written.__init__, returns=False))
        return paragraphs(call, docstring(written.__init__) if is_ours(written) else "")
    return code(signature(cls.__name__, cls, returns=False)) if _is_record(cls) else ""


def member_table(cls: type) -> str:
    """A record's fields are in its constructor, so only those with a docstring are repeated."""
    fields = inspect.get_annotations(cls) if _is_record(cls) else {}
    rows = [(f"`{name}`", text) for name in fields if (text := field_docstring(cls, name))]
    rows += [(f"`{member.spelling}`", member.text) for member in members_of(cls)]
    return table(["member", "meaning"], rows)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def description(module: types.ModuleType, name: str) -> str:
    """A constant is described by the string after it, in the module that it is imported from."""
    thing = getattr(module, name)
    if inspect.isclass(thing) or inspect.isroutine(thing) or hasattr(thing, "__wrapped__"):
        return docstring(thing)
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            home = importlib.import_module("." * node.level + node.module, module.__name__)
            return assignment_docstrings(home).get(name, "")
    return ""


def entry(module: types.ModuleType, name: str) -> str:
    """Of a class, a function or a constant."""
    thing, text = getattr(module, name), description(module, name)
    if inspect.isclass(thing) and not typing.get_origin(thing):
        return paragraphs(f"### {name}", text, constructor(thing), member_table(thing))
    if typing.get_origin(thing):
        return paragraphs(f"### {name}", code(f"{name} = {type_text(thing)}"), text)
    return paragraphs(f"### {name}", code(signature(name, thing)) if callable(thing) else "", text)
