"""`tegula ops`: list the operators, explain their contracts, or export them."""

import argparse
import json
import shutil
import sys
import textwrap

from ...dialects.ccuo import contracts
from ...dialects.ccuo.contract import Contract
from ...dialects.ccuo.specification import SCHEMA_FILE, Facts, families, specification, summary_of
from ...driver.extensions import load_installed
from ...support.errors import TegulaError, suggestion
from ..reports import ops_page
from ..shell import DONE

_LABEL_WIDTH = 14
_WIDEST = 100  # Columns of wrapped text.


def main(options: argparse.Namespace) -> int:
    load_installed()
    chosen = [*map(_named, dict.fromkeys(options.names))] or list(contracts().values())
    if options.schema:
        sys.stdout.write(SCHEMA_FILE.read_text())
    elif options.markdown:
        print(ops_page.page(specification(chosen)))
    elif options.json:
        print(json.dumps(specification(set(chosen)), indent=2))
    elif options.names:
        print("\n\n".join(_explanation(specification([contract])) for contract in chosen))
    else:
        print(_listing(chosen))
    return DONE


def _named(name: str) -> type[Contract]:
    known, short = contracts(), name.removeprefix("ccuo.")
    if short not in known:
        hint = suggestion(short.lower(), known) or "; 'tegula ops' lists them"
        raise TegulaError(f"unknown operator '{name}'{hint}")
    return known[short]


def _listing(chosen: list[type[Contract]]) -> str:
    """Lines are cut short to fit a terminal, and left whole for a pipe."""
    width = max(len(contract.name) for contract in chosen)
    room = shutil.get_terminal_size().columns - width - 4 if sys.stdout.isatty() else sys.maxsize
    lines: list[str] = []
    for title, members in families(chosen):
        lines.append(title)
        for contract in members:
            summary = textwrap.shorten(summary_of(contract), max(room, 20), placeholder=" ...")
            lines.append(f"  {contract.name:{width}}  {summary}".rstrip())
        lines.append("")
    return "\n".join([*lines, f"{len(chosen)} operators; 'tegula ops NAME' explains one."])


def _explanation(whole: Facts) -> str:
    (facts,) = whole["operators"]
    floors = (f"{share:.0%} of peak in {element}" for element, share in facts["floors"].items())
    rows = {
        "family": whole["families"][facts["family"]],
        "operands": ops_page.operands(facts) + ", which commute" * facts["commutative"],
        "attributes": "\n".join(
            ops_page.attribute(each) + ", in the result's type" * each["in_result_type"]
            for each in facts["attributes"]
        ),
        "elements": f"{', '.join(facts['elements'])}, for {facts['typed_operand'] or 'the result'}",
        "fusion": f"{facts['fusion']}: {whole['fusion_classes'][facts['fusion']]}",
        "layout": whole["layouts"][facts["layout"]],
        "static axes": ops_page.static_axes(facts),
        "tolerance": ops_page.tolerance(facts),
        "floors": ", ".join(floors),
        "runs as": ops_page.implementation(facts),
    }
    lines = [f"ccuo.{facts['name']}", "", textwrap.indent(facts["meaning"], "  "), ""]
    lines += [_row(label, text or "none") for label, text in rows.items()]
    if facts["example"]:
        lines += ["", f"  {facts['example']}"]
    return "\n".join(lines)


def _row(label: str, text: str) -> str:
    lines = [x for line in text.splitlines() for x in textwrap.wrap(line, _WIDEST - _LABEL_WIDTH)]
    return f"  {label}".ljust(_LABEL_WIDTH) + f"\n{' ' * _LABEL_WIDTH}".join(lines)
