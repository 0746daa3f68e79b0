"""What the HTML pages share. Each is one file, which loads nothing."""

from collections.abc import Iterable
from html import escape

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222 }
body { max-width: 1080px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin: 2em 0 .3em } p, small { color: #555 }
"""


def document(title: str, style: str, body: Iterable[str]) -> str:
    """`title` is plain text, `style` CSS, and `body` HTML."""
    return "\n".join([
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}{style}</style>",
        f"<h1>{escape(title)}</h1>",
        *body,
        "</html>\n",
    ])  # fmt: skip
