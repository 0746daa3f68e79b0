import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT, parse, tegula_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_ir_verifies_and_its_links_lead_somewhere(page):
    text = page.read_text()
    if page.parent.name != "reference":  # Its single ops are cut from a module that verifies.
        for listing in re.findall(r"```mlir\n(.*?)```", text, re.DOTALL):
            parse(listing)
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


def test_the_operator_reference_is_up_to_date():
    page = (ROOT / "docs" / "operators.md").read_text()
    is_current = page == tegula_command("ops", "--markdown").out  # A diff would take minutes.
    assert is_current, "docs/operators.md is stale: run 'make docs'"


def follow(tutorial, folder):
    """Write the files, run the commands, and find in their output what the page shows."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    blocks = re.findall(
        r"(?ms)^```(\w+)(?: title=(\S+))?\n(.*?)^```", (ROOT / "docs" / tutorial).read_text()
    )
    output, shown = "", 0
    (folder := folder / "my földer").mkdir()
    for language, file, text in blocks:
        if file:
            (folder / file).write_text(text)
        elif language == "sh":
            done = subprocess.run(
                ["bash", "-ec", text], cwd=folder, env=os.environ | {"PATH": path}, text=True,
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            )  # fmt: skip
            output = done.stdout
            assert (done.returncode != 0) == ("# fails" in text), text + output
        elif language == "text":
            for part in re.split(r"\.\.\.|\n", text):
                assert " ".join(part.split()) in " ".join(output.split()), output
            shown += 1
    assert shown


@pytest.mark.full
@pytest.mark.parametrize("page", sorted(x.name for x in (ROOT / "docs").glob("writing-*.md")))
def test_a_tutorial_on_passes(page, tmp_path):
    follow(page, tmp_path)


@pytest.mark.full
def test_the_guide_to_a_hanging_design(tmp_path):
    follow("debugging-a-design.md", tmp_path)


@pytest.mark.full
def test_the_tutorial_on_operators(tmp_path):
    follow("adding-an-operator.md", tmp_path)


@pytest.mark.full
def test_the_tutorial_on_schedules(tmp_path):
    follow("scheduling-a-kernel.md", tmp_path)


def test_the_examples_on_kernels_run():
    scope = {}
    for page in ("kernels.md", "schedules.md", "tuning.md", "barriers.md"):
        text = (ROOT / "docs" / page).read_text()
        for listing in re.findall(r"```python.*\n((?s:.*?))```", text):
            exec(listing, scope)
    assert "vector" in str(scope["fast"])
