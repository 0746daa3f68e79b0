"""A pipeline's text, named pipelines, conversions that users add to, and whose a name is."""

import dataclasses

import pytest
from harness import ROOT, parse, tegula_opt
from xdsl.utils import arg_spec

import tegula
from tegula.driver import registry
from tegula.driver.pipeline_text import parse_pipeline
from tegula.passes import Conversion, RewritePattern, op, register, rule
from tegula.passes.targets.declaration import Target

GRAPH = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = ccuo.exp %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
MEMORY = "hoist-scratch,update-in-place"


def names(passes):
    return ",".join(each.name for each in tegula.pipeline(passes))


@pytest.mark.parametrize(
    "text",
    ["", "a,b,", "a{}", "2d-slice{x y z=1 }", r'a{x=-1,+2,1.5,2.e3,1e5,-b,true,"c, \"d\"\t}"},b'],
)
def test_text_is_read_as_xdsl_reads_it(text):
    specs = [spec for spec, _ in parse_pipeline(text)]
    assert repr(specs) == repr(list(arg_spec.parse_pipeline(text)))


def test_text_may_have_anchors_spaces_and_dots():
    text = "\ufeff builtin.module(a ,\n func.func(b{f=./x.y, i.o}), func.func()), c"
    assert [str(spec) for spec, _ in parse_pipeline(text)] == ["a", 'b{f="./x.y","i.o"}', "c"]


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ("cse,  ,dce", 7, "the name of a pass"),
        ("cse dce", 4, "',' before the next pass"),
        ("func.func(cse", 14, r"',' or '\)'"),
        ("fuse{skip=}", 11, "a value"),
        ('fuse{skip="a}', 11, "a value"),
        ("fuse{skip=a;}", 12, "a space before the next option"),
    ],
)
def test_a_syntax_error_has_its_column(text, column, expected):
    with pytest.raises(tegula.TegulaError, match=f"1:{column}: error: expected {expected}"):
        tegula.pipeline(text)


@pytest.fixture
def memory(monkeypatch):
    """A named pipeline of two passes that follow one another in `cpu`."""
    monkeypatch.setitem(registry.NAMED_PIPELINES, "memory", tuple(MEMORY.split(",")))


def test_a_named_pipeline_is_an_insertion_point(memory):
    passes = tegula.pipeline("cse,memory,dce")
    assert names(passes) == f"cse,{MEMORY},dce"
    assert names(passes.stop(before="memory")) == "cse"
    assert names(passes.start(after="memory")) == "dce"
    assert names(passes.skip("memory")) == "cse,dce"
    assert names(passes.skip("update-in-place").stop(after="memory")) == "cse,hoist-scratch"
    assert names(passes.insert("fuse", after="memory")) == f"cse,{MEMORY},fuse,dce"
    with pytest.raises(tegula.TegulaError, match="'memory' has no rules"):
        passes.skip("memory.rule")
    with pytest.raises(tegula.TegulaError, match="'memory' has no option 'x'"):
        tegula.pipeline("memory{x=1}")


def test_registered_passes_run_once_in_and_around_a_named_pipeline(memory, monkeypatch):
    register(lambda module: None, name="first", before="memory")
    register(lambda module: None, name="within", after="hoist-scratch")
    register(lambda module: None, name="last", after="memory")
    expected = "first,hoist-scratch,within,update-in-place,last"
    assert names("memory") == expected
    monkeypatch.setattr(Target, "passes", lambda self, narrows: ["cse", "memory"])
    assert names("cpu") == f"set-target,cse,{expected}"


def test_the_command_line_knows_a_named_pipeline(memory, tmp_path):
    (path := tmp_path / "graph.mlir").write_text(GRAPH)
    printed = tegula_opt(path, "-p", "cpu", "--print-ir-after", "memory").err
    assert printed.startswith("// IR after 'update-in-place'")
    assert "ccuo.exp" in tegula_opt(path, "-p", "memory,ccuo-to-tile", "--stop-after", "memory").out
    line = "memory              hoist-scratch, update-in-place\n"
    assert line in tegula_opt("--list-passes").out
    assert tegula_opt("--help-pass", "memory").out == line


def test_only_the_names_of_the_first_release_are_reserved():
    lines = (ROOT / "tests/compatibility/0.1.0/surface.txt").read_text().splitlines()
    named = (line.split() for line in lines if line.startswith(("pass ", "target ")))
    assert {"auto", *(words[1] for words in named)} == registry.RESERVED_NAMES


@pytest.mark.parametrize("taken", ["memory", "hoist-scratch"])
def test_a_later_name_gives_way_but_the_standard_pipeline_keeps_ours(memory, monkeypatch, taken):
    monkeypatch.setattr(registry, "RESERVED_NAMES", registry.RESERVED_NAMES - {"hoist-scratch"})
    monkeypatch.setattr(Target, "passes", lambda self, narrows: ["cse", "memory"])
    ours = list(tegula.pipeline("cpu"))[2:]
    ran = []
    register(lambda module: ran.append(module), name=taken, before="cse")
    _, theirs, _, *displaced = passes = tegula.pipeline("cpu")
    assert [isinstance(x, type(y)) for x, y in zip(displaced, ours, strict=True)] == [True, True]
    assert list(map(registry.is_built_in, [theirs, *displaced])) == [False, True, True]
    assert names(str(passes)) == names(passes)
    assert names(passes.stop(after=taken)) == f"set-target,{taken}"
    assert names(passes.stop(before=f"tegula-{taken}")) == f"set-target,{taken},cse"
    tegula.apply(parse(""), taken)
    assert len(ran) == 1


@rule(op("exp", "x"))
def exp_to_abs(x):
    return x.op("abs")


@rule(op("exp", "x"))
def exp_to_neg(x):
    return x.op("neg")


@dataclasses.dataclass(frozen=True)
class NoExp(Conversion):
    name = "no-exp"
    helpless: bool = False

    def patterns(self, root):
        return [] if self.helpless else [exp_to_abs]

    def lowers(self, op):
        return op.name == "ccuo.exp"


def after(passes):
    tegula.apply(module := parse(GRAPH), passes)
    return str(module)


def test_an_added_pattern_comes_first_in_pipelines_that_are_made_afterwards():
    register(NoExp)
    earlier = tegula.pipeline("no-exp")
    register(exp_to_neg, into="no-exp")
    assert "ccuo.abs" in after(earlier)
    assert "ccuo.neg" in after("no-exp")
    assert "ccuo.neg" in after("no-exp{helpless=true}")


def test_what_is_left_illegal_is_named_with_how_to_lower_it():
    with pytest.raises(
        tegula.TegulaError, match=r"'no-exp' has left behind 1 'ccuo\.exp'"
    ) as caught:
        after(NoExp(helpless=True))
    assert 'register(pattern, into="no-exp")' in caught.value.notes[-1]


def test_patterns_go_only_into_conversions():
    class Idle(RewritePattern):
        def match_and_rewrite(self, op, rewriter):
            pass

    with pytest.raises(tegula.TegulaError, match="only patterns or rules can go into"):
        register(lambda module: None, into="no-exp")
    with pytest.raises(tegula.TegulaError, match="give only 'into'"):
        register(Idle, into="no-exp", before="fuse")
    register(Idle, into="fuse")
    with pytest.raises(tegula.TegulaError, match="cannot add a pattern to 'fuse': unknown conv"):
        tegula.pipeline("cpu")
