"""The generated pages in docs/reference/."""

import importlib

import pytest
from harness import ROOT


@pytest.fixture(scope="module")
def generate():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "docs" / "reference")
        yield importlib.import_module("generate")


def test_the_pages_are_up_to_date(generate):
    pages = generate.pages()
    assert sorted(pages) == sorted(generate.HERE.glob("*.md"))
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale, "run 'make docs'"


def test_every_public_name_member_and_pass_has_a_docstring(generate):
    assert list(generate.undocumented()) == []


def test_a_missing_docstring_is_noticed(generate, monkeypatch):
    from tegula.passes.aie import FifoEnd, ends_of

    monkeypatch.setattr(ends_of, "__doc__", None)
    monkeypatch.setattr(FifoEnd.set_depth, "__doc__", None)
    expected = {"tegula.passes.aie.ends_of", "tegula.passes.aie.FifoEnd.set_depth"}
    assert expected <= set(generate.undocumented())


def test_every_op_that_can_be_written_has_an_entry(generate):
    from tegula.dialects import aie, task, tile
    from tegula.dialects.aie.foreign import FOREIGN_OPS

    text = "".join(generate.pages().values())
    for dialect in (tile.Tile, task.Task, aie.Aie, aie.Aiex):
        for op in (op for op in dialect.operations if op not in FOREIGN_OPS):
            assert f"### {op.name}\n" in text
