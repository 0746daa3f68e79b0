"""`tegula leaderboard`: write a page that ranks the speeds in certificates."""

import argparse
from pathlib import Path
from typing import Any

from ...driver.registry import target_named, target_names
from ...passes.targets.certificate import Certificate, Speed, read_certificate
from ...support.errors import TegulaError
from ...support.storage.files import write_bytes
from ..reports.leaderboard_page import boards_of, page
from ..results import finish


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
    boards = {title: [_facts(*x) for x in own] for title, own in boards_of(certificates).items()}
    rows = [("page", f"{options.output}, of {', '.join(map(str, paths))}")]
    return finish(options, {"file": str(options.output), "boards": boards}, rows)
