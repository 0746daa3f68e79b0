import numpy as np
import pytest
from harness import parse
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import ModuleOp

import tegula
from tegula.dialects.ccuo.constants import ConstantOp
from tegula.support.elements import BOOL, ELEMENTS
from tegula.support.printer import to_text

EDGES = [0, 1, 0x80, 0x7F, 0xFF, 0x4B]


@settings(max_examples=400)
@given(st.sampled_from(list(ELEMENTS.values())), st.integers(0, 3), st.booleans(), st.data())
def test_a_constant_round_trips_bit_for_bit(element, count, splat, data):
    one = st.lists(
        st.sampled_from(EDGES) | st.integers(0, 255), min_size=element.size, max_size=element.size
    )
    items = [data.draw(one)] * count if splat else [data.draw(one) for _ in range(count)]
    raw = np.array(items, np.uint8).reshape(-1)
    array = raw % 2 == 1 if element == BOOL else raw.view(element.dtype)
    (parsed,) = parse(to_text(ModuleOp([ConstantOp.of(array)]))).ops
    assert parsed.array.tobytes() == array.tobytes()


@pytest.mark.parametrize(
    "values", [[0.0, -0.0], [-np.inf], [16777216.0, 1.0], [np.nan, np.inf], [-0.0, -0.0]]
)
def test_floats_that_xdsl_would_corrupt(values):
    array = np.array(values, np.float32)
    (parsed,) = parse(to_text(ModuleOp([ConstantOp.of(array)]))).ops
    assert parsed.array.tobytes() == array.tobytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_read_the_same_in_any_encoding(encoding, tmp_path):
    text = "// Größe\r\nfunc.func @main(%x: tensor<f32>) -> tensor<f32> {\r\n\treturn %x : tensor<f32>\r\n}"
    (tmp_path / "a b.mlir").write_bytes(text.encode(encoding))
    assert to_text(tegula.read(tmp_path / "a b.mlir")) == to_text(parse(text))


def test_names_that_end_like_duplicates_stay_apart():
    lines = [f"%{name} = ccuo.constant dense<1> : tensor<i8>" for name in ("a", "a_1_1", "a_2")]
    text = to_text(parse("\n".join(lines)))
    assert to_text(parse(text)) == text


def test_deep_nesting_is_refused():
    with pytest.raises(tegula.TegulaError, match="nested more than 64 deep"):
        parse("module {" * 500 + "}" * 500)
