"""The operator reference, and the phrases that it shares with `tegula ops NAME`."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from ...dialects.ccuo.specification import Facts
from ...support.tensors.elements import ELEMENTS, FLOATS, INTEGERS, NUMBERS, ORDINARY

_WIDTH = 100
_GROUPS = {  # Larger ones first, since each takes its members from those after it.
    "all types": [*ELEMENTS],
    "ordinary types": [element.name for element in ORDINARY],
    "numbers": [element.name for element in NUMBERS],
    "integers": [element.name for element in INTEGERS],
    "floats": [element.name for element in FLOATS],
}

_INTRODUCTION = """\
# Operator reference

<!-- The output of `tegula ops --markdown`. Edit the contracts, and run `make docs`. -->

The {count} operators of [`ccuo`](ccuo.md), of which {primitives} are primitives, and the \
[ONNX operators](#onnx) that can be imported. `tegula ops NAME` adds an operator's layout \
constraint, its floors and an example. `tegula ops --json` exports the contracts, in the form \
that `tegula ops --schema` describes.

An entry has the operands, the attributes with their defaults, and the meaning. IR keeps the \
attributes `shape` and `element` in the result's type. The entry's last line has the element \
types of one operand, the tolerance, and how the operator runs. A tolerance counts roundoffs of \
the type that a float is computed in, such as 2^-24 for f32; integers are always exact.

Every operator takes [symbolic sizes](sizes.md) on every axis, and in the attributes that give a \
result's extents, except where its last line says `static`. Each value of a size there gets a \
program of its own. {static}"""


def operands(facts: Facts) -> str:
    return ", ".join(each["name"] + "..." * each["variadic"] for each in facts["operands"])


def attribute(facts: Facts) -> str:
    if "default" not in facts:
        return f"{facts['name']}: {facts['type']}"
    default = json.dumps(facts["default"])
    unquoted = default if facts["type"] == "str" else default.strip('"')
    return f"{facts['name']}: {facts['type']} = {unquoted}"


def tolerance(facts: Facts) -> str:
    bound = facts["tolerance"]
    if bound["depends_on_operands"]:
        return "an error bound that depends on the operands"
    parts = [f"{bound[kind]:g} {kind}" for kind in ("relative", "absolute") if bound[kind]]
    return f"{' and '.join(parts)} roundoffs" if parts else "exact"


def implementation(facts: Facts) -> str:
    if facts["primitive"]:
        return "a primitive with a kernel"
    decomposition = f"made of {', '.join(facts['decomposes_into']) or 'constants'}"
    return f"a kernel, or {decomposition}" if facts["has_kernel"] else decomposition


def static_axes(facts: Facts) -> str:
    return ", ".join(f"{name} ({where})" for name, where in facts["static_axes"].items())


def page(whole: Facts) -> str:
    operators: list[Facts] = whole["operators"]
    primitives = sum(each["primitive"] for each in operators)
    names = ", ".join(each["name"] for each in operators if each["static_axes"])
    static = f"That applies to {names}." if names else ""
    introduction = _INTRODUCTION.format(count=len(operators), primitives=primitives, static=static)
    families = {
        family: [each for each in operators if each["family"] == family]
        for family in whole["families"]
    }
    blocks = [*map(_filled, introduction.split("\n\n"))]
    groups = ((name, ", ".join(members)) for name, members in reversed(_GROUPS.items()))
    blocks.append(_table(("word", "element types"), groups))
    blocks.append(_table(("fusion class", "meaning"), whole["fusion_classes"].items()))
    links = (
        (f"[{family}](#{family.replace('_', '-')})", ", ".join(each["name"] for each in members))
        for family, members in families.items()
    )
    blocks.append(_table(("family", "operators"), links))
    for family, members in families.items():
        blocks += [f"## {family.replace('_', ' ').capitalize()}", f"{whole['families'][family]}."]
        blocks.append("\n".join(map(_entry, members)))
    return "\n\n".join([*blocks, *_onnx_section()])


def _entry(facts: Facts) -> str:
    signature = "; ".join(
        filter(None, [operands(facts), ", ".join(map(attribute, facts["attributes"]))])
    )
    types = _grouped(facts["elements"])
    if len(facts["operands"]) > 1:
        types += f" for {facts['typed_operand']}"
    fusion = f"{facts['fusion']}; " * facts["has_kernel"]
    static = f"; static: {static_axes(facts)}" if facts["static_axes"] else ""
    details = f"*{types}; {tolerance(facts)}; {fusion}{implementation(facts)}{static}*"
    paragraphs = [_paragraph(text) for text in facts["meaning"].split("\n\n")]
    meaning = "<br>\n".join([f"**`{facts['name']}`** `({signature})`", *paragraphs, details])
    return "-" + textwrap.indent(meaning, "  ")[1:]


def _paragraph(text: str) -> str:
    """An indented one is a formula or a table, whose lines stay apart."""
    if text.startswith(" "):
        return "<br>\n".join(f"`{line.strip().replace('`', '')}`" for line in text.splitlines())
    pieces = " ".join(text.split()).split("`")
    pieces[::2] = [re.sub(r"([*\\~$]|<(?=\S)|(?<=\])\(|\b_|_\b)", r"\\\1", x) for x in pieces[::2]]
    return re.sub(r"^(?=[-+>#] )", r"\\", "`".join(pieces))


def _grouped(elements: Sequence[str]) -> str:
    words, rest = list[str](), list(elements)
    for word, members in _GROUPS.items():
        if set(members) <= set(rest):
            words.append(word)
            rest = [element for element in rest if element not in members]
    return ", ".join([*words, *rest])


def _onnx_section() -> Iterator[str]:
    import onnx

    from ...lowering.from_onnx.coverage import FIRST_OPSET
    from ...lowering.from_onnx.inventory import inventories

    yield "## ONNX"
    yield f"Models may have opsets {FIRST_OPSET} to {onnx.defs.onnx_opset_version()}."
    for domain, inventory in inventories().items():
        yield f"### {domain or 'ai.onnx'}"
        for way, names in (
            ("By a converter", inventory.converted),
            ("By the function body that defines them", inventory.expanded),
            ("Not supported", inventory.missing),
        ):
            if names:
                yield _filled(f"{way} ({len(names)}): {', '.join(names)}.")


def _filled(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False)


def _table(headings: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = [f"| {first} | {second} |" for first, second in (headings, *rows)]
    return "\n".join([lines[0], "|---|---|", *lines[1:]])
