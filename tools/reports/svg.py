"""SVG as text. Colours come from the page's style, by class."""

from collections.abc import Iterable
from html import escape


def element(tag: str, content: str = "", kind: str = "", **attributes: float | str) -> str:
    """`content` is markup, and `kind` the class. An attribute's `_` stands for `-`."""
    named = ({"class": kind} if kind else {}) | attributes
    texts = {name: escape(x) if isinstance(x, str) else round(x, 1) for name, x in named.items()}
    listed = "".join(f' {name.replace("_", "-")}="{text}"' for name, text in texts.items())
    return f"<{tag}{listed}>{content}</{tag}>"


def svg(width: float, height: float, parts: Iterable[str]) -> str:
    return element("svg", "".join(parts), width=width, viewBox=f"0 0 {width} {height}")


def svg_text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return element("text", escape(text), x=x, y=y, text_anchor=anchor)


def rect(x: float, y: float, width: float, height: float, kind: str) -> str:
    return element("rect", "", kind, x=x, y=y, width=width, height=height)


def tooltip(lines: Iterable[str]) -> str:
    return element("title", escape("\n".join(lines)))
