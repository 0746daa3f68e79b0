"""`tegula ops`."""

import json
import re

import jsonschema
import pytest
from harness import parse, tegula_command

import tegula
from tegula.lowering.from_onnx.inventory import inventories
from tegula.tools.reports.ops_page import page

OWN_OPERATOR = '''"""Operators of my own."""
from tegula.passes import Composite, Elementwise, operator

@operator
class Capped(Elementwise, Composite):
    """min(x*x, top). For a <b> of x[i](j).

        y = x*x

    NaN stays.
    """
    name = "capped"
    elements = ("f32",)
    top: float = float("inf")
    reference = lambda self, operands: operands[0] ** 2
    decompose = lambda self, operands: operands[0] * operands[0]
'''


def ops(*arguments):
    result = tegula_command("ops", *arguments)
    assert (result.status, result.err) == (0, "")
    return result.out


@pytest.fixture(scope="module")
def exported():
    return json.loads(ops("--json"))


@pytest.fixture(scope="module")
def validator():
    jsonschema.Draft202012Validator.check_schema(schema := json.loads(ops("--schema")))
    return jsonschema.Draft202012Validator(schema)


def test_the_list_has_one_line_for_each_operator_under_its_family():
    listing = ops()
    assert sorted(re.findall(r"(?m)^  (\w+) +\S", listing)) == list(tegula.contracts())
    assert re.search(r"(?m)^Linear algebra.*\n(  .*\n)*  matmul +The matrix product", listing)


def test_a_contract_is_explained():
    matmul, layernorm = (" ".join(ops(name).split()) for name in ("ccuo.matmul", "layernorm"))
    for fact in ("operands a, b", "attributes bfp16: bool = false", "fusion contraction", "85% of peak in i8", "a primitive with a kernel", "= ccuo.matmul %a, %b"):  # fmt: skip
        assert fact in matmul
    assert "attributes none" in " ".join(ops("relu").split())
    assert re.search(r"epsilon: float = .* a kernel, or made of .*mul", layernorm)
    assert re.findall(r"(?m)^ccuo\.(\w+)", ops("relu", "add")) == ["relu", "add"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["add", "MatMull"], 1, "unknown operator 'MatMull'; did you mean 'matmul'?"),
        (["zzzz"], 1, "'tegula ops' lists them"),
        (["add", "--schema"], 2, "not allowed with"),
        (["--markdown", "--json"], 2, "cannot go with"),
    ],
)
def test_wrong_requests_are_refused(arguments, status, message):
    result = tegula_command("ops", *arguments)
    assert (result.status, result.out) == (status, "")
    assert message in result.err


def test_the_export_meets_its_schema_which_describes_all_of_it(exported, validator):
    validator.validate(exported)
    assert not validator.is_valid(exported | {"operators": [{"name": "add"}]})
    assert [*exported] == validator.schema["required"]
    for facts in exported["operators"]:
        assert [*facts] == validator.schema["$defs"]["operator"]["required"]


def test_every_contract_is_whole(exported):
    by_name = {facts["name"]: facts for facts in exported["operators"]}
    assert sorted(by_name) == list(tegula.contracts())
    for name, facts in by_name.items():
        assert facts["meaning"] and f"ccuo.{name} " in facts["example"], name
        assert facts["has_kernel"] or not facts["primitive"], name
        assert facts["family"] in exported["families"]
    assert by_name["relu"]["decomposes_into"] == ["broadcast", "maximum"]
    assert json.loads(ops("--json", "softmax"))["operators"] == [by_name["softmax"]]


def test_an_example_is_valid_ir():
    example = json.loads(ops("--json", "matmul"))["operators"][0]["example"]
    a, b, _ = re.findall(r"tensor<\w+>", example)
    parse(f"func.func @main(%a: {a}, %b: {b}) {{\n{example}\nreturn\n}}")


def test_a_loaded_operator_appears_too(validator, tmp_path):
    (file := tmp_path / "capped.py").write_text(OWN_OPERATOR)
    assert re.search(r"Operators of my own\n  capped +min\(x\*x, top\).\n", ops("--load", file))
    assert "top: float = inf" in ops("capped")
    validator.validate(exported := json.loads(ops("capped", "--json")))
    assert exported["operators"][0]["decomposes_into"] == ["mul"]
    entry = "min(x\\*x, top). For a \\<b> of x[i]\\(j).<br>\n  `y = x*x`<br>\n  NaN stays.<br>\n  *f32; exact; made of mul*"
    assert entry in page(exported)


def test_onnx_operators_are_listed_by_how_they_are_imported():
    standard = inventories()[""]
    assert "MatMul" in standard.converted
    assert {"Optional", "StringSplit"} <= set(standard.missing)
    assert standard.expanded
