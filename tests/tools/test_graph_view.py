import shutil
from xml.etree import ElementTree

import pytest
from harness import tegula_opt

GRAPH = r"""func.func @main(%x: tensor<4x4xf32> {tegula.name = "a\22 <b>&amp; \\N"}) -> tensor<4x4xf32> {
  %w = ccuo.constant dense<0.5> : tensor<4x4xf32>
  %m = ccuo.matmul %x, %w : tensor<4x4xf32>
  %e = ccuo.exp %m : tensor<4x4xf32>
  %y = ccuo.softmax %e {axis = 1} : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}"""


@pytest.fixture
def draw(tmp_path):
    (tmp_path / "g.mlir").write_text(GRAPH)
    return lambda passes, form: tegula_opt(tmp_path / "g.mlir", "-p", passes, "--emit", form).out


@pytest.mark.parametrize(
    ("passes", "edges", "label"),
    [("dce", 5, "softmax\\naxis = 1"), ("fuse", 5, "fusion"), ("cpu", 4, "@matmul_exp_packed")],
)
def test_each_level_is_drawn_with_its_edges(draw, passes, edges, label):
    dot = draw(passes, "dot")
    assert dot.count(" -> ") == edges
    assert f'label="{label}"' in dot


@pytest.mark.skipif(shutil.which("dot") is None, reason="needs Graphviz")
def test_a_users_name_stays_text(draw):
    picture = ElementTree.fromstring(draw("fuse", "svg"))
    assert 'a" <b>&amp; \\N' in [text.text for text in picture.findall(".//{*}text")]
