"""`tegula leaderboard`: one self-contained page that ranks the speeds in a set of certificates."""

import argparse
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from ...driver.certification.certificate import Certificate, Speed, read_certificate
from ...driver.registry import target_named, target_names
from ...support.errors import TegulaError
from ...support.files import write_bytes
from ..results import finish

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222 }
body { max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin: 2em 0 .3em } p, small { color: #555 }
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
    return f'<span class="{"bad" * bool(certificate.failures)}">{certificate.verdict}</span>'


def _back_end(certificate: Certificate) -> str:
    mark = " <mark>simulated</mark>" * certificate.simulated
    machine = f"{'simulated on ' * certificate.simulated}{escape(certificate.machine)}"
    return f"<td><b>{escape(certificate.target)}</b>{mark}<small>{machine}</small></td>"


def _number(text: str, note: str = "") -> str:
    return f'<td class="number">{text}<small>{escape(note)}</small></td>'


def _table(title: str, headings: Sequence[str], rows: Iterable[str]) -> str:
    """A heading that starts with `>` is that of a column of numbers."""
    cells = (f'<th class="{"number" * x.startswith(">")}">{x.lstrip(">")}</th>' for x in headings)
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
    return f'<tr class="{"simulated" * certificate.simulated}">{"".join(cells)}</tr>\n'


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


def _boards(certificates: Sequence[Certificate]) -> dict[str, list[tuple[Certificate, Speed]]]:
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
        for title, own in _boards(certificates).items()
    ]
    facts = "", "Back end", ">Cases", ">Compiled programs", "Source", "Result"
    return "\n".join([
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Tegula back ends</title><style>{_STYLE}</style>",
        f"<h1>Tegula back ends</h1><p>{_INTRODUCTION}</p>",
        *tables,
        _table("Certificates", facts, map(_certificate_row, certificates)),
        "</html>\n",
    ])  # fmt: skip


def _shipped() -> list[Path]:
    named = (target_named(name).certificate for name in target_names())
    if paths := [Path(path) for path in named if path and Path(path).exists()]:
        return paths
    raise TegulaError("no back end ships a certificate, so name some")


def _facts(certificate: Certificate, speed: Speed) -> dict[str, Any]:
    rate, watts = speed.operations_per_second, certificate.watts
    return {
        "target": certificate.target,
        "simulated": certificate.simulated,
        "result": certificate.verdict,
        "operations_per_second": rate,
        "share_of_peak": speed.share,
        "operations_per_second_per_watt": watts and rate / watts,
    }


def main(options: argparse.Namespace) -> int:
    paths: list[Path] = options.certificates or _shipped()
    certificates = [read_certificate(path, options.trusted_key) for path in paths]
    write_bytes(options.output, page(certificates).encode(errors="replace"))
    boards = {title: [_facts(*x) for x in own] for title, own in _boards(certificates).items()}
    rows = [("page", f"{options.output}, of {', '.join(map(str, paths))}")]
    return finish(options, {"file": str(options.output), "boards": boards}, rows, [])
