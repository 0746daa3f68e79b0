"""Draws a module's graphs and task programs with Graphviz."""

import shutil
import subprocess
from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from ...dialects.ccuo.constants import ConstantBase
from ...dialects.ccuo.folding import constant_source, known_scalar
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.program.module import DEVICE, functions, inputs_of, outputs_of
from ...dialects.task import ops as task
from ...dialects.task.events import RecordOp, WaitOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import error_at, source_location

_FRAME = 'style="rounded,dashed"; color="#888888"; labeljust=l; fontsize=9'
_PORT = 'shape=ellipse, fillcolor="#d9ead3"'
_CONSTANT = 'shape=note, fillcolor="#eeeeee", fontsize=9'
_ON_HOST = 'fillcolor="#dae8fc"'
_ON_NPU = 'fillcolor="#ffe0b2"'


def _quoted(text: str) -> str:
    """Users' names stay text: Graphviz gives backslashes and entities a meaning."""
    visible = "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("&", "&amp;"), ("\n", "\\n")):
        visible = visible.replace(plain, escaped)
    return f'"{visible}"'


class _Drawing:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.edges: list[str] = []  # Kept apart, for an edge would pull its ends into a cluster.
        self._source: dict[SSAValue, str] = {}
        self._outside: dict[SSAValue, SSAValue] = {}  # What the arguments of fusions are.

    def _node(self, label: str, style: str, origin: Operation) -> str:
        name, tooltip = f"n{len(self.lines)}", _quoted(source_location(origin) or "")
        self.lines.append(f"{name} [label={_quoted(label)}, tooltip={tooltip}, {style}];")
        return name

    def _edge(self, value: SSAValue, node: str) -> None:
        """A constant is drawn beside each of its users, which keeps the picture untangled."""
        root = task.root_of(value)
        source = constant_source(root) or root.owner
        if isinstance(source, ConstantBase):
            number = known_scalar(root)
            label = str(spec_of(source.result)) if number is None else f"{number:g}"
            self.edges.append(f"{self._node(label, _CONSTANT, source)} -> {node};")
        elif root in self._source:
            label = _quoted(f" {spec_of(value)}")
            self.edges.append(f"{self._source[root]} -> {node} [label={label}];")

    def _open_cluster(self, label: str, style: str) -> None:
        self.lines.append(f"subgraph cluster{len(self.lines)} {{ label={_quoted(label)}; {style};")

    def function(self, function: func.FuncOp) -> None:
        self._open_cluster(f"@{function.sym_name.data}", "color=none")
        for name, argument in zip(inputs_of(function), function.args, strict=True):
            self._source[argument] = self._node(name, _PORT, function)
        results = self._block(function.body.blocks[0])
        for name, result in zip(outputs_of(function), results, strict=False):
            self._edge(result, self._node(name, _PORT, function))
        self.lines.append("}")

    def _block(self, block: Block) -> list[SSAValue]:
        for op in block.ops:
            if op.has_trait(IsTerminator):
                return list(op.operands)
            if isinstance(op, FusionOp):
                self._fusion(op)
            elif op.regions:
                self._control(op)
            elif not _is_passive(op):
                reads, writes = _reads_and_writes(op)
                node = self._node(
                    "\n".join(_label(op)), _ON_NPU if _is_on_npu(op) else _ON_HOST, op
                )
                for value in dict.fromkeys(reads):
                    self._edge(self._outside.get(value, value), node)
                self._source.update((task.root_of(value), node) for value in writes)
        return []

    def _control(self, op: Operation) -> None:
        """One node stands for the decision: it takes what the regions yield, and gives the rest."""
        node = self._node(op.name, _ON_HOST, op)
        for value in op.operands:
            self._edge(value, node)
        for name, region in zip(("then", "else"), op.regions, strict=False):
            self._open_cluster(name if len(op.regions) > 1 else "each iteration", _FRAME)
            self._source.update(dict.fromkeys(region.block.args, node))
            for value in self._block(region.block):
                self._edge(value, node)
            self.lines.append("}")
        self._source.update(dict.fromkeys(op.results, node))

    def _fusion(self, fusion: FusionOp) -> None:
        self._open_cluster("fusion", _FRAME)
        self._outside.update(zip(fusion.block.args, fusion.operands, strict=True))
        for result, yielded in zip(fusion.results, self._block(fusion.block), strict=True):
            if (inner := self._outside.get(yielded, yielded)) in self._source:
                self._source[result] = self._source[inner]
        self.lines.append("}")


def _is_passive(op: Operation) -> bool:
    is_constant = bool(op.results) and constant_source(op.results[0]) is not None
    return is_constant or isinstance(
        op, ConstantBase | task.AllocOp | task.ViewOp | RecordOp | WaitOp
    )


def _is_on_npu(op: Operation) -> bool:
    return DEVICE in (op.resolve() if isinstance(op, task.LaunchOp) else op).attributes


def _reads_and_writes(op: Operation) -> tuple[list[SSAValue], list[SSAValue]]:
    if isinstance(op, task.LaunchOp):
        return list(op.reads), list(op.writes)
    if isinstance(op, task.CopyOp):
        return [op.source], [op.destination]
    return list(op.operands), list(op.results)


def _label(op: Operation) -> Iterator[str]:
    if isinstance(op, task.LaunchOp):
        yield str(op.callee)
    elif isinstance(op, OperatorOp):
        yield op.CONTRACT.name
        fields = vars(op.contract).items()
        yield from (f"{name} = {value}" for name, value in fields if name in op.attributes)
    else:
        yield op.name


def to_dot(module: ModuleOp) -> str:
    drawing, kernels = _Drawing(), task.kernels(module)
    drawn = [function for function in functions(module) if function not in kernels]
    if not drawn:
        raise error_at(module, "there is no graph or task program here to draw")
    for function in drawn:
        drawing.function(function)
    font = 'fontname="Helvetica"'
    defaults = [
        f"graph [{font}, ranksep=0.25];",
        f'node [{font}, fontsize=11, shape=box, style="filled,rounded", height=0.3];',
        f'edge [{font}, fontsize=9, color="#666666", arrowsize=0.6];',
    ]
    return "\n  ".join(["digraph {", *defaults, *drawing.lines, *drawing.edges]) + "\n}\n"


def to_svg(module: ModuleOp) -> str:
    dot = shutil.which("dot")
    if dot is None:
        raise TegulaError("SVG needs Graphviz's 'dot' on the PATH; --emit dot does not")
    drawn = subprocess.run([dot, "-Tsvg"], input=to_dot(module).encode(), capture_output=True)
    if drawn.returncode:
        raise TegulaError(f"Graphviz failed: {drawn.stderr.decode(errors='replace').strip()}")
    return drawn.stdout.decode()
