import html
import re

import numpy as np
from harness import graph_module
from IPython.core.formatters import DisplayFormatter

import tegula
from tegula.support.ir.highlighting import MOST_COLUMNS, MOST_LINES, html_of


def shown(page):
    return html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", page))


def test_all_text_is_kept_and_escaped():
    text = (
        '%a = "x.y"(%b) {n = "</pre><script>&amp;"} : tensor<4xf32> // <b>\n@"<i>" <img src=x> "<'
    )
    page = html_of(text)
    assert shown(page) == text
    assert set(re.findall(r"</?(\w+)", page)) == {"style", "pre", "span"}
    assert '<span class="value">%a</span>' in page


def test_a_large_text_is_cut():
    lines = shown(html_of("x" * 10**6 + "\n%a\n" * MOST_LINES)).split("\n")
    assert (len(lines), len(lines[0])) == (MOST_LINES + 1, MOST_COLUMNS + len(" ..."))
    assert f"of {2 * MOST_LINES} lines" in lines[-1]


def test_ipython_shows_a_module_and_no_weight_is_written(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    module = tegula.read(graph_module(lambda x: x + np.arange(32, dtype=np.float32), "32xf32"))
    forms, _ = DisplayFormatter().format(tegula.apply(module, "fuse"))
    assert forms["text/plain"].startswith("builtin.module {\n  func.func @main(")
    assert "#ccuo.weight<" in forms["text/plain"]
    assert shown(forms["text/html"]) == forms["text/plain"]
    assert list(tmp_path.iterdir()) == []
