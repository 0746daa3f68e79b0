"""Reads a `.pt2` file without running code from it.

`torch.export.load` unpickles weights and sample inputs, loads shared libraries, evaluates sizes and
guards as Python, imports what pytrees name, and pastes names into Python that it generates. Here
only the graph and raw tensors reach PyTorch, and only after all their text has been checked.
"""

import ast
import io
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
from torch._export.serde import schema, serialize
from torch.export import ExportedProgram
from torch.export.pt2_archive import constants
from torch.export.pt2_archive._package import PT2ArchiveReader
from torch.utils import _pytree

from ...support.errors import TegulaError
from ...support.storage.files import read_bytes
from .guards import Guards
from .logs import quietly
from .trees import Tree

ALLOW_PICKLE = "TEGULA_ALLOW_PICKLE"

_MODEL = "model"
_FUNCTIONS = re.compile(
    r"_operator\.(getitem|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|abs|[lr]shift)"
    r"|_operator\.(eq|ne|[lg][te]|and_|or_|not_)"
    r"|math\.(ceil|floor|trunc)|torch\._?sym_[a-z]+"
    r"|torch\._functorch\.predispatch\.[a-z_]+"
    r"|torch\.ops\.higher_order\.(wrap_with_set_grad_enabled|wrap_with_autocast|cond|while_loop)"
)
_SYMPY_NAMES = re.compile(
    r"[a-z]{1,3}\d+|-?(int_)?oo|true|false|Symbol|Integer|Rational|Float|Add|Mul|Pow|Abs|Max|Min"
    r"|And|Or|Not|Eq|Ne|(Une|E)quality|(Strict)?(Less|Greater)Than|Piecewise|ExprCondPair|floor"
    r"|ceiling|(Python)?Mod|(Floor|Ceil|Clean|FloatTrue|IntTrue)Div|(Floor|Ceil|Trunc|Round)ToInt"
    r"|(Trunc)?ToFloat|RoundDecimal|PowByNatural|FloatPow|[LR]Shift|ModularIndexing|Where|Identity"
    r"|IsNonOverlappingAndDenseIndicator|OpaqueUnaryFn_[a-z0-9]+|BitwiseFn_bitwise_[a-z]+"
)


@dataclass(frozen=True)
class Exported:
    """A program, with the nesting of its results and the guards on its arguments."""

    program: ExportedProgram
    results: Tree
    guards: Guards

    @staticmethod
    def of(program: ExportedProgram) -> "Exported":
        signature: Any = program.module_call_graph[0].signature
        arguments, code = Tree.of(signature.in_spec), cast(Any, program)._guards_code
        guards = Guards(code, arguments, signature.forward_arg_names or ())
        return Exported(program, Tree.of(signature.out_spec), guards)


def load(path: Path) -> Exported:
    data = io.BytesIO(read_bytes(path))
    try:
        with quietly():
            if os.environ.get(ALLOW_PICKLE) == "1":
                return Exported.of(torch.export.load(data))
            return _read(PT2ArchiveReader(data))
    except TegulaError as error:
        raise error.at(str(path)) from None
    except Exception as error:  # Which it is depends on where the file goes wrong.
        cause = str(error.__context__ or error).partition("\n")[0]
        message = f"PyTorch cannot read this as an exported program: {cause}"
        raise TegulaError(message, str(path)) from None


def _refusal(what: str) -> TegulaError:
    notes = [f"if you trust the file, set {ALLOW_PICKLE}=1"]
    return TegulaError(f"reading this could run code from it: it has {what}", notes=notes)


def _read(reader: Any) -> Exported:
    if (
        version := reader.read_string(constants.ARCHIVE_VERSION_PATH)
    ) != constants.ARCHIVE_VERSION_VALUE:
        raise ValueError(f"its version is {version}")
    _check_tensors(reader)
    stored = json.loads(reader.read_string(constants.MODELS_FILENAME_FORMAT.format(_MODEL)))
    module = stored["graph_module"]
    module["module_call_graph"] = module["module_call_graph"][:1]
    signature = module["module_call_graph"][0]["signature"]
    fields = {k: v["field_names"] for k, v in module.get("treespec_namedtuple_fields", {}).items()}
    arguments, results = (Tree.read(signature[x], fields) for x in ("in_spec", "out_spec"))
    guards = Guards(
        stored.pop("guards_code", []), arguments, signature.get("forward_arg_names") or ()
    )
    signature["in_spec"] = _spec_of(((0,) * arguments.leaves, dict[str, int]()))
    signature["out_spec"], signature["forward_arg_names"] = _spec_of((0,) * results.leaves), None
    for key, value in _entries(stored):
        _check_entry(key, value)
    package, serde = cast(Any, torch.export).pt2_archive._package, cast(Any, serialize)
    program = serde.ExportedProgramDeserializer().deserialize(
        serde._dict_to_dataclass(schema.ExportedProgram, stored),
        package._load_state_dict(reader, _MODEL),
        package._load_constants(reader, _MODEL),
    )
    return Exported(program, results, guards)


def _spec_of(example: object) -> str:
    return _pytree.treespec_dumps(_pytree.tree_structure(example))


def _check_tensors(reader: Any) -> None:
    for folder, table, prefix in (
        (
            constants.WEIGHTS_DIR,
            constants.WEIGHTS_CONFIG_FILENAME_FORMAT,
            constants.WEIGHT_FILENAME_PREFIX,
        ),
        (
            constants.CONSTANTS_DIR,
            constants.CONSTANTS_CONFIG_FILENAME_FORMAT,
            constants.TENSOR_CONSTANT_FILENAME_PREFIX,
        ),
    ):
        if f"{folder}{_MODEL}.pt" in reader.get_file_names():
            raise _refusal("pickled weights")
        for name, entry in json.loads(reader.read_string(table.format(_MODEL)))["config"].items():
            _check_entry("fqn", name)
            if entry["use_pickle"] or not entry["path_name"].startswith(prefix):
                raise _refusal(f"a pickled object, {name!r}")


def _entries(data: Any) -> Iterator[tuple[str, Any]]:
    """Every field in JSON and its value. The keys of tables, such as `tensor_values`, are none."""
    waiting = [data]
    while waiting:
        if isinstance(each := waiting.pop(), list):
            waiting += cast(list[Any], each)
        elif isinstance(each, dict):
            for key, value in cast(dict[str, Any], each).items():
                if value is not None:
                    yield key, value
                    waiting += value.values() if key.endswith("_values") else [value]


def _check_entry(key: str, value: Any) -> None:
    if key in ("name", "as_name") and not re.fullmatch(r"\w*", value):
        raise _refusal(f"the name {value!r}")
    if key.endswith(("_name", "fqn")) and not re.fullmatch(r"[^'\"\\\r\n]*", value):
        raise _refusal(f"the name {value!r}")
    if key in ("target", "as_operator") and not _is_operator(value):
        raise _refusal(f"a call of {value!r}")
    if key == "expr_str" and not _is_size(value):
        raise _refusal(f"the expression {value!r}")


def _is_operator(target: str) -> bool:
    """Whether it is arithmetic on sizes, or an operator of the dispatcher that opens no file."""
    if _FUNCTIONS.fullmatch(target):
        return True
    parts = re.fullmatch(r"torch\.ops\.(\w+)\.(\w+)\.(\w+)", target)
    if not parts or parts[1] in ("higher_order", "debugprims") or parts[2] == "from_file":
        return False
    name = f"{parts[1]}::{parts[2]}.{parts[3]}".removesuffix(".default")
    if not cast(Any, torch)._C._dispatch_has_kernel(name):
        raise TegulaError(f"it calls {name}, which is not one of PyTorch's operators here")
    return True


def _is_size(text: str) -> bool:
    """Whether it is plain mathematics. SymPy evaluates any string that a function is given too."""

    def is_plain(node: ast.expr) -> bool:
        match node:
            case ast.Call(ast.Name("Symbol" | "Float"), [ast.Constant(str(word))], keywords):
                is_word = re.fullmatch(r"[a-z]+\d+|[-+.\de]+", word)
                return bool(is_word) and all(is_plain(each.value) for each in keywords)
            case ast.Call(ast.Name() as function, arguments, []):
                return all(map(is_plain, (function, *arguments)))
            case ast.Name(name):
                return bool(_SYMPY_NAMES.fullmatch(name))
            case ast.BinOp(a, _, b) | ast.Compare(a, _, [b]):
                return is_plain(a) and is_plain(b)
            case ast.UnaryOp(_, x):
                return is_plain(x)
            case _:
                return isinstance(node, ast.Constant) and isinstance(node.value, int | float)

    # SymPy has a tokenizer of its own, which must not see a comment or a second line.
    is_simple = re.fullmatch(r"[\w ()',.=<>!+*/%&|~-]+", text, re.ASCII)
    return bool(is_simple) and is_plain(ast.parse(text, mode="eval").body)
