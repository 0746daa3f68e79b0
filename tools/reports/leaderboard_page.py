"""One self-contained HTML page that ranks the speeds in certificates."""

from collections.abc import Iterable, Sequence
from html import escape

from ...passes.targets.certificate import Certificate, Speed
from .pages import document

_STYLE = """
section { overflow-x: auto } small { display: block }
table { border-collapse: collapse; table-layout: fixed; width: 100%; min-width: 760px }
th, td { padding: .4em .7em; border-bottom: 1px solid #ddd; overflow-wrap: anywhere }
th, td { text-align: left; vertical-align: top } th:first-child { width: 3em }
.number { text-align: right; font-variant-numeric: tabular-nums }
.bar { height: 6px; background: #eee } .bar div { height: 6px; background: #2166ac }
.simulated .bar div { background: #e08214 } .bad { color: #b2182b }
mark { background: #fee0b6; border-radius: 3px; padding: 0 .35em; font-size: .85em }
"""

_INTRODUCTION = """Rates count a multiply-add as two operations. A host's figures are for one core.
<mark>simulated</mark> figures come from a model of the device, and not from hardware. The power is
what was given for the run. A back end that has not passed a full run has no rank."""


def _verdict(certificate: Certificate) -> str:
    style = "bad" if certificate.failures else ""
    return f'<span class="{style}">{certificate.verdict}</span>'


def _back_end(certificate: Certificate) -> str:
    mark = " <mark>simulated</mark>" if certificate.simulated else ""
    machine = escape(certificate.device or certificate.machine)
    if certificate.simulated:
        machine = f"simulated on {machine}"
    return f"<td><b>{escape(certificate.target)}</b>{mark}<small>{machine}</small></td>"


def _number(text: str, note: str = "") -> str:
    return f'<td class="number">{text}<small>{escape(note)}</small></td>'


def _table(title: str, headings: Sequence[str], rows: Iterable[str]) -> str:
    """A heading that starts with `>` is that of a column of numbers."""
    styles = {x: "number" if x.startswith(">") else "" for x in headings}
    cells = (f'<th class="{styles[x]}">{x.lstrip(">")}</th>' for x in headings)
    table = f"<table><tr>{''.join(cells)}</tr>\n{''.join(rows)}</table>"
    return f"<h2>{escape(title)}</h2><section>{table}</section>"


def _is_ranked(certificate: Certificate) -> bool:
    return certificate.complete and not certificate.failures


def _speed_row(place: int, certificate: Certificate, speed: Speed) -> str:
    rate, watts = speed.operations_per_second / 1e9, certificate.watts
    bar = f'<div class="bar"><div style="width: {min(speed.share, 1):.1%}"></div></div>'
    peak = f"of {escape(speed.peak)}, {speed.peak_operations_per_second / 1e9:,.0f} GOP/s"
    cells = [
        f"<td>{place if _is_ranked(certificate) else ''}</td>",
        _back_end(certificate),
        _number(f"{rate:,.0f}", speed.shapes),
        f"<td>{speed.share:.1%}{bar}<small>{peak}</small></td>",
        _number(f"{rate / watts:,.1f}", f"at {watts:g} W") if watts else _number("&ndash;"),
        f"<td>{_verdict(certificate)}<small>{speed.verdict}</small></td>",
    ]
    style = "simulated" if certificate.simulated else ""
    return f'<tr class="{style}">{"".join(cells)}</tr>\n'


def _certificate_row(certificate: Certificate) -> str:
    source = certificate.source_hash[: len("sha256:") + 12]
    cells = [
        _back_end(certificate),
        _number(f"{certificate.cases:,}", f"{certificate.tier3_cases:,} in tier 3"),
        _number(f"{certificate.programs:,}"),
        f"<td>{escape(source)}<small>Tegula {escape(certificate.release)}</small></td>",
        f"<td>{_verdict(certificate)}</td>",
    ]
    return f"<tr><td></td>{''.join(cells)}</tr>\n"


def boards_of(certificates: Sequence[Certificate]) -> dict[str, list[tuple[Certificate, Speed]]]:
    """By operator and type, the fastest first. Those without a rank come last."""
    entries = [(each, speed) for each in certificates for speed in each.speeds]
    entries.sort(key=lambda x: (not _is_ranked(x[0]), -x[1].operations_per_second))
    boards: dict[str, list[tuple[Certificate, Speed]]] = {}
    for certificate, speed in entries:
        boards.setdefault(f"{speed.operator} in {speed.type}", []).append((certificate, speed))
    return boards


def page(certificates: Sequence[Certificate]) -> str:
    speeds = "Rank", "Back end", ">GOP/s", "Share of peak", ">GOP/s per watt", "Certificate"
    tables = [
        _table(title, speeds, (_speed_row(n, *entry) for n, entry in enumerate(own, start=1)))
        for title, own in boards_of(certificates).items()
    ]
    facts = "", "Back end", ">Cases", ">Compiled programs", "Source", "Result"
    tables.append(_table("Certificates", facts, map(_certificate_row, certificates)))
    return document("Tegula back ends", _STYLE, [f"<p>{_INTRODUCTION}</p>", *tables])
