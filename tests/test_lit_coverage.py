"""Every built-in pass has a lit file in which it fires and declines.

A comment `// fires: NAME` or `// declines: NAME` marks a case. It may list several passes, and give
a reason in brackets. The file must run the pass: by name, in a pipeline, or as a schedule's step.
"""

import re

from harness import ROOT

import tegula
from tegula.driver import registry


def marked(text, outcome):
    lists = re.findall(rf"^\s*// {outcome}: ([\w, -]+)", text, re.MULTILINE)
    return {name.strip() for listed in lists for name in listed.split(",")}


def run_by(text):
    names = set(re.findall(r"[\w-]+", " ".join(re.findall(r"// RUN:(.*)", text))))
    for pipeline in names & {*registry.OWN_TARGETS, *registry.NAMED_PIPELINES}:
        names.update(each.name for each in tegula.pipeline(pipeline))
    if "apply-schedules" in names:
        steps = re.findall(r"tile\.step (\w+)", text)
        names.update(f"loop-{step.replace('_', '-')}" for step in steps)
    return names


def test_every_pass_fires_and_declines_in_a_lit_file():
    covered = set()
    for path in (ROOT / "tests/filecheck").rglob("*.mlir"):
        text = path.read_text()
        if both := marked(text, "fires") & marked(text, "declines"):
            covered |= both & run_by(text)
    assert sorted(registry.BUILT_IN.keys() - covered) == []
