import numpy as np
import pytest
from harness import parse
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr

import tegula
from tegula.dialects.ccuo.constants import ConstantOp
from tegula.support.corrections.printer import to_text
from tegula.support.corrections.symbols import lookup
from tegula.support.ir.locations import source_location
from tegula.support.tensors.elements import ELEMENTS

EDGES = [0, 1, 0x80, 0x7F, 0xFF, 0x4B]


@settings(max_examples=400)
@given(st.sampled_from(list(ELEMENTS.values())), st.integers(0, 3), st.booleans(), st.data())
def test_a_constant_round_trips_bit_for_bit(element, count, splat, data):
    one = st.lists(
        st.sampled_from(EDGES) | st.integers(0, 255), min_size=element.size, max_size=element.size
    )
    items = [data.draw(one)] * count if splat else [data.draw(one) for _ in range(count)]
    raw = np.array(items, np.uint8).reshape(-1)
    array = (raw % 2**element.bits if element.bits < 8 else raw).view(element.dtype)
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


def test_a_huge_splat_is_refused_before_it_is_expanded():
    with pytest.raises(tegula.TegulaError, match="broadcast a scalar"):
        parse("%c = ccuo.constant dense<0.0> : tensor<100000x100000xf32>")


def test_location_aliases_may_follow_their_uses():
    module = parse("""#first = loc("a.py":1:2)
      %a = ccuo.constant dense<1> : tensor<i8> loc(#first)
      %b = ccuo.add %a, %a : tensor<i8> loc(#both)
#both = loc(fused[#named, #first])
#named = loc("sum"(#last))
#last = loc("b.py":3:4)""")
    assert [source_location(op) for op in module.ops] == ["a.py:1:2", "b.py:3:4"]


def test_an_alias_that_is_its_own_definition_is_refused():
    with pytest.raises(tegula.TegulaError):
        parse("%a = ccuo.constant dense<1> : tensor<i8> loc(#a)\n#a = loc(#a)")


def test_an_empty_file_is_an_empty_module():
    assert not list(parse("// Nothing.").ops)


def test_a_name_is_not_visible_after_its_region():
    with pytest.raises(tegula.TegulaError, match="%a is used but never defined"):
        parse(
            "module {\n%a = ccuo.constant dense<1> : tensor<i8>\n}\n%b = ccuo.add %a, %a : tensor<i8>"
        )


def test_a_verifier_error_does_not_print_the_module():
    lines = ["%c0 = ccuo.constant dense<1> : tensor<i8>", "func.func @f() -> i8 { return }"]
    with pytest.raises(tegula.TegulaError) as caught:
        parse("\n".join(lines))
    assert "ccuo" not in str(caught.value)


def test_a_dense_resource_is_refused_for_it_would_be_shared_between_modules():
    with pytest.raises(tegula.TegulaError, match="needs a dense literal or a weight"):
        parse("%c = ccuo.constant dense_resource<blob> : tensor<2xf32> : tensor<2xf32>")


def test_a_symbol_is_found_again_after_the_table_has_changed():
    module = parse("func.func private @a()\nfunc.func private @b()")
    first, second = module.ops
    assert lookup(first, SymbolRefAttr("b")) is second
    first.sym_name, second.sym_name = second.sym_name, first.sym_name
    assert lookup(first, SymbolRefAttr("b")) is first
    module.body.block.detach_op(first)
    assert lookup(second, SymbolRefAttr("b")) is None
