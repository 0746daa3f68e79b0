"""IR for a notebook: highlighted HTML, cut to a size that a browser and a reader can take."""

import html
import re

from ..errors import printable

MOST_LINES, MOST_COLUMNS = 2000, 600

# The first that matches wins, so that nothing within a string or a comment is taken for code.
_TOKENS = re.compile(
    r"""(?P<comment>//.*)
    |(?P<op>"[A-Za-z_]\w*\.[\w.]+"(?=\())
    |(?P<symbol>@(?:"(?:\\.|[^"\\\n])*"|[\w$.-]+)|\^[\w$.-]+)
    |(?P<string>"(?:\\.|[^"\\\n])*")
    |(?P<value>%[\w$.-]+)
    |(?P<type>(?:tensor|memref|vector)<(?:[\w?]+>?)?|[!\#][\w$.]+
        |(?:[su]?i\d+|b?f\d+\w*|index)\b)
    |(?P<name>[A-Za-z_][\w$.]*(?=\ =))
    |(?P<dotted>[A-Za-z_]\w*\.[\w$.]+)
    |(?P<word>[A-Za-z_][\w$]*)
    |(?P<number>0x[\dA-Fa-f]+|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)""",
    re.VERBOSE,
)
_CLASS_OF = {"dotted": "op", "name": None, "word": None}
_HUES = {
    "comment": "#808080",
    "op": "#a040f0",
    "symbol": "#d07000",
    "string": "#109030",
    "value": "#2078f0",
    "type": "#009098",
    "number": "#e04048",
}
# A notebook's theme need not be the system's, so each hue is mixed with the colour of the text.
_STYLE = (
    "pre.tegula-ir{max-height:40em;overflow:auto;white-space:pre;line-height:1.35;"
    "color:inherit;background:none}"
    + "".join(
        f".tegula-ir .{name}{{color:color-mix(in srgb,{hue} 70%,currentColor)}}"
        for name, hue in _HUES.items()
    )
)


def abridged(text: str) -> str:
    """The start of a long text, and of each long line, saying how much is left out."""
    lines = text.rstrip("\n").split("\n")
    shown = [
        line if len(line) <= MOST_COLUMNS else f"{line[:MOST_COLUMNS]} ..."
        for line in lines[:MOST_LINES]
    ]
    if len(lines) > MOST_LINES:
        shown.append(f"// ... {MOST_LINES} of {len(lines)} lines; print() shows all")
    return printable("\n".join(shown))


def html_of(text: str) -> str:
    """IR as highlighted HTML that needs no other file, for a light or a dark page."""
    text, parts, end = abridged(text), list[str](), 0
    for token in _TOKENS.finditer(text):
        if kind := _CLASS_OF.get(token.lastgroup or "", token.lastgroup):
            parts.append(html.escape(text[end : token.start()]))
            parts.append(f'<span class="{kind}">{html.escape(token[0])}</span>')
            end = token.end()
    body = "".join(parts) + html.escape(text[end:])
    # Jupyter would otherwise typeset whatever lies between two dollar signs.
    classes = "tegula-ir tex2jax_ignore mathjax_ignore"
    return f'<style>{_STYLE}</style><pre class="{classes}">{body}</pre>'
