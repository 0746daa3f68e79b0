import re

import pytest
from harness import ROOT, parse

import tegula
from tegula.lowering.from_onnx.node import CONVERTERS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_ir_verifies_and_its_links_lead_somewhere(page):
    text = page.read_text()
    for listing in re.findall(r"```mlir\n(.*?)```", text, re.DOTALL):
        parse(listing)
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_operator_is_listed():
    manual = (ROOT / "docs" / "ccuo.md").read_text()
    assert [name for name in (*tegula.contracts(), *CONVERTERS) if f"`{name}`" not in manual] == []
